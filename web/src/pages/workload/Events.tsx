import type { Alert, Attempt, Workload } from "../../api/types";
import { moment, sentence } from "../../lib/format";
import { resourceSummary } from "../../lib/workloads";
import { Ago, Badge, STATE_TONES } from "../../ui/figures";
import { Card, Empty, type Tone } from "../../ui/layout";
import { Table } from "../../ui/Table";
import { placeOf } from "./Attempts";

interface Happening {
  at: string | null | undefined;
  title: string;
  text?: string;
  tone: Tone;
}

const ofAttempt = (attempt: Attempt): Happening[] => [
  {
    at: attempt.started_at,
    title: `Attempt ${attempt.number} started`,
    text: `On ${placeOf(attempt)}`,
    tone: "info",
  },
  {
    at: attempt.ended_at,
    title: `Attempt ${attempt.number} ended`,
    text: [attempt.reason, attempt.exit_code != null && `Exit status ${attempt.exit_code}`]
      .filter(Boolean)
      .join(" · "),
    tone: attempt.exit_code === 0 ? "good" : "neutral",
  },
];

const ofAlert = (alert: Alert): Happening[] => [
  { at: alert.at, title: `Alert: ${alert.kind}`, tone: "warning" },
  { at: alert.resolved_at, title: `Resolved: ${alert.kind}`, tone: "good" },
];

/** The latest first. */
function historyOf(workload: Workload) {
  const all: Happening[] = [
    {
      at: workload.created_at,
      title: `Submitted by ${workload.owner}`,
      text: workload.asked ? resourceSummary(workload.asked) : "",
      tone: "neutral",
    },
    ...workload.attempts.flatMap(ofAttempt),
    ...workload.alerts.flatMap(ofAlert),
    {
      at: workload.finished_at,
      title: workload.state,
      text: sentence(workload.message),
      tone: STATE_TONES[workload.state],
    },
  ];
  return all
    .flatMap(({ at, ...rest }) => (at ? [{ at, ...rest }] : []))
    .sort((a, b) => a.at.localeCompare(b.at))
    .reverse();
}

const Alerts = ({ alerts }: { alerts: Alert[] }) => (
  <Table
    label="Alerts"
    rows={alerts.toReversed()}
    keyOf={(alert) => alert.at + alert.kind}
    columns={[
      {
        title: "Alert",
        cell: (alert) => (
          <Badge tone={alert.state === "resolved" ? "good" : "warning"}>
            {alert.kind}
            {alert.state && `, ${alert.state}`}
          </Badge>
        ),
      },
      { title: "Message", class: "prose", cell: (alert) => sentence(alert.message) },
      { title: "When", cell: (alert) => <Ago time={alert.at} /> },
    ]}
  />
);

export const Events = ({ workload }: { workload: Workload }) => (
  <>
    <Card title="Events">
      <ol class="events">
        {historyOf(workload).map(({ at, title, text, tone }) => (
          <li key={at + title} class={tone}>
            <div>
              <strong>{title}</strong>
              <div class="muted">{text}</div>
            </div>
            <time class="muted small" dateTime={at}>
              {moment(at)}
            </time>
          </li>
        ))}
      </ol>
    </Card>
    <Card flush title="Alerts">
      {workload.alerts.length ? (
        <Alerts alerts={workload.alerts} />
      ) : (
        <Empty icon="check" title="It has raised no alert" />
      )}
    </Card>
  </>
);
