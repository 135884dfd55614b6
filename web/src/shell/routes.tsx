import type { VNode } from "preact";
import { Configs } from "../pages/admin/Configs";
import { Nodes } from "../pages/admin/Nodes";
import { Projects } from "../pages/admin/Projects";
import { Requests } from "../pages/admin/Requests";
import { Targets } from "../pages/admin/Targets";
import { Usage } from "../pages/admin/Usage";
import { Overview } from "../pages/overview/Overview";
import { NewWorkload } from "../pages/submit/NewWorkload";
import { WorkloadPage } from "../pages/workload/WorkloadPage";
import { Workloads } from "../pages/workloads/Workloads";
import type { IconName } from "../ui/Icon";
import { Card, Empty, Page } from "../ui/layout";

export interface Section {
  path: string;
  name: string;
  icon: IconName;
  Page: () => VNode;
}

export const WORK: Section[] = [
  { path: "/", name: "Overview", icon: "overview", Page: Overview },
  { path: "/workloads", name: "Workloads", icon: "list", Page: Workloads },
  { path: "/new", name: "New workload", icon: "plus", Page: NewWorkload },
];

export const ADMIN: Section[] = [
  { path: "/projects", name: "Projects", icon: "folder", Page: Projects },
  { path: "/configs", name: "Configs", icon: "sliders", Page: Configs },
  { path: "/targets", name: "Targets", icon: "target", Page: Targets },
  { path: "/requests", name: "Requests", icon: "inbox", Page: Requests },
  { path: "/nodes", name: "Nodes", icon: "server", Page: Nodes },
  { path: "/report", name: "Usage report", icon: "chart", Page: Usage },
];

const NotFound = () => (
  <Page title="Not found">
    <Card flush>
      <Empty icon="search" title="There is no page at this address">
        <a href="/">Go to the overview</a>
      </Empty>
    </Card>
  </Page>
);

/** Paths with one key are views of one page, which keeps its state between them. */
export function pageAt(path: string): { key: string; page: VNode } {
  const [, reference, tab] = /^\/workloads\/([^/]+)(?:\/([a-z]+))?$/.exec(path) ?? [];
  if (reference)
    return { key: `workload ${reference}`, page: <WorkloadPage reference={reference} tab={tab} /> };
  const Shown = [...WORK, ...ADMIN].find((section) => section.path === path)?.Page ?? NotFound;
  return { key: path, page: <Shown /> };
}
