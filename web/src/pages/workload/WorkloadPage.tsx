import type { VNode } from "preact";
import { useLive } from "../../api/live";
import { useCaller } from "../../api/session";
import type { Workload } from "../../api/types";
import { capitalized, sentence } from "../../lib/format";
import { isFinished, mayActOn, workloadPage } from "../../lib/workloads";
import { Badge, StateBadge } from "../../ui/figures";
import { Card, Empty, Loaded, Notice, Page, Tabs } from "../../ui/layout";
import { Members } from "../workloads/WorkloadTable";
import { Actions } from "./Actions";
import { AdviceCard } from "./AdviceCard";
import { Attempts } from "./Attempts";
import { Charts } from "./Charts";
import { Details } from "./Details";
import { Events } from "./Events";
import { Logs } from "./Logs";
import { Tasks } from "./Tasks";

const BACK = (
  <a class="small" href="/workloads">
    Workloads
  </a>
);

function Summary({ workload }: { workload: Workload }) {
  const mine = mayActOn(workload, useCaller());
  return (
    <div class="split">
      <div class="stack">
        {workload.members ? <Members array={workload} /> : <Charts workload={workload} />}
      </div>
      <div class="stack">
        {mine && <AdviceCard workload={workload} />}
        <Details workload={workload} />
      </div>
    </div>
  );
}

function viewsOf(workload: Workload): Record<string, (props: { workload: Workload }) => VNode> {
  if (workload.members) return { summary: Summary, events: Events };
  return {
    summary: Summary,
    ...(workload.task.name ? { tasks: Tasks } : {}),
    logs: Logs,
    events: Events,
    attempts: Attempts,
  };
}

function Shown({ workload, tab }: { workload: Workload; tab: string }) {
  const { id, name, state, reason, message } = workload;
  const views = viewsOf(workload);
  const View = (Object.hasOwn(views, tab) && views[tab]) || Summary;
  const firing = isFinished(state) ? [] : workload.alerts.filter((alert) => alert.state === "firing");
  const tabs = Object.entries(views).map(([key, view]) => ({
    name: capitalized(key),
    href: workloadPage(workload) + (view === Summary ? "" : `/${key}`),
    current: view === View,
  }));
  return (
    <Page
      title={name}
      above={BACK}
      beside={
        <>
          <StateBadge state={state} />
          {workload.over_quota && <Badge tone="warning">Above quota</Badge>}
        </>
      }
      about={`#${id} · ${workload.type ?? "training"} · ${workload.project} · ${workload.owner}`}
      actions={<Actions workload={workload} />}
    >
      {message && (
        <Notice tone={state === "Failed" ? "bad" : state === "Pending" ? "warning" : "neutral"}>
          {reason && <strong>{reason}: </strong>}
          {sentence(message)}
        </Notice>
      )}
      {firing.map((alert) => (
        <Notice key={alert.kind} tone="warning">
          <strong>{alert.kind}: </strong>
          {sentence(alert.message)}
        </Notice>
      ))}
      <Tabs label="Views of the workload" tabs={tabs} />
      <View workload={workload} />
    </Page>
  );
}

/** The reference is an id or a name, as it stands in the address. */
export function WorkloadPage({ reference, tab = "summary" }: { reference: string; tab?: string }) {
  const live = useLive<Workload>(`/api/v1/workloads/${reference}`, { everyMs: 2000 });
  if (live.problem?.status !== 404)
    return <Loaded from={live}>{(workload) => <Shown workload={workload} tab={tab} />}</Loaded>;
  return (
    <Page title="No such workload" above={BACK}>
      <Card flush>
        <Empty icon="search" title="It may have been deleted">
          {sentence(live.problem.message)}
        </Empty>
      </Card>
    </Page>
  );
}
