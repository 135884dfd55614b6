import { useQuery } from "../../lib/router";
import { textOf } from "../../lib/shell";
import { CommandLine, QuerySelect, QueryText } from "../../ui/controls";
import { Icon } from "../../ui/Icon";
import { Card, Empty, Loaded, Page } from "../../ui/layout";
import { StateTabs, useSearch, WorkloadTable } from "./WorkloadTable";

export const NEW_WORKLOAD = (
  <a class="button primary" href="/new">
    <Icon name="plus" />
    New workload
  </a>
);

export const FirstWorkload = ({ title }: { title: string }) => (
  <Empty icon="list" title={title}>
    <p>
      <a href="/new">Start a workload here</a>, or from a terminal:
    </p>
    <CommandLine text="gpuslice run --gpu 0.25 -- python train.py" />
  </Empty>
);

const TYPES: [string, string][] = [
  ["", "Any type"],
  ["training", "Training"],
  ["workspace", "Workspace"],
  ["inference", "Inference"],
];

export function Workloads() {
  const { q, project, owner, type } = useQuery();
  // Members and tasks stand under their parents, until somebody looks for one.
  const live = useSearch({ q: q?.trim(), project, owner, type, top_level: !q?.trim() });
  const { projects = [], owners = [] } = live.data ?? {};
  const none = live.data && !projects.length;
  return (
    <Page title="Workloads" actions={NEW_WORKLOAD}>
      {!none && (
        <div class="row filters">
          <QueryText label="Search name, owner, project, id" />
          <QuerySelect name="project" label="Project" choices={[["", "Any project"], ...projects]} />
          <QuerySelect name="owner" label="Owner" choices={[["", "Any owner"], ...owners.map(textOf)]} />
          <QuerySelect name="type" label="Type" choices={TYPES} />
        </div>
      )}
      <Card flush>
        <Loaded from={live}>
          {(found) =>
            none ? (
              <FirstWorkload title="There are no workloads yet" />
            ) : (
              <div aria-busy={live.stale}>
                <StateTabs {...found} />
                <WorkloadTable found={found} />
              </div>
            )
          }
        </Loaded>
      </Card>
    </Page>
  );
}
