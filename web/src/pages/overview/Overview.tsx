import { useLive } from "../../api/live";
import type { Report } from "../../api/types";
import type { Overview as Answer } from "../../api/views";
import { bytesOf, count, hours, MIB, mib, number, percent, sentence, sum, UNKNOWN } from "../../lib/format";
import { withQuery } from "../../lib/router";
import { gpuSummary, workloadPage } from "../../lib/workloads";
import { Ago, Badge, Meter, Stat } from "../../ui/figures";
import { Card, Empty, Loaded, Page } from "../../ui/layout";
import { FirstWorkload, NEW_WORKLOAD } from "../workloads/Workloads";
import { Gpus } from "./Gpus";
import { bookedShare } from "./parts";

const LISTED = 6;

function Figures({ overview: { nodes, workloads }, week }: { overview: Answer; week?: Report }) {
  const gpus = nodes.flatMap((node) => node.gpus);
  const booked = sum(gpus, bookedShare);
  const measured = gpus.flatMap((gpu) => gpu.tenants ?? []).filter((tenant) => tenant.used_mib != null);
  const [used, asked] = [
    sum(measured, (tenant) => tenant.used_mib),
    sum(measured, (tenant) => tenant.request_mib),
  ];
  const lent = sum(gpus, (gpu) => gpu.lent_mib);
  // Real hours are never added to simulated ones.
  const total = week?.totals.find(({ simulated }) => !simulated) ?? week?.totals[0];
  return (
    <div class="stats">
      <Stat
        label="GPUs booked"
        value={number(booked, booked < 100 ? 2 : 0)}
        unit={`of ${number(gpus.length)}`}
      >
        <Meter part={booked} whole={gpus.length}>
          On {count(nodes.length, "node")}
        </Meter>
      </Stat>
      <Stat label="Booked GPU memory in use" value={asked ? percent((100 * used) / asked) : UNKNOWN}>
        <Meter part={used} whole={asked}>
          {asked ? bytesOf(used * MIB, asked * MIB) : booked ? "Not measured" : "Nothing is booked"}
          {lent > 0 && ` · ${mib(lent)} borrowed`}
        </Meter>
      </Stat>
      <Stat label="Workloads" value={number(workloads.running)} unit="running">
        {workloads.pending ? (
          <a href="/workloads?state=Pending">{number(workloads.pending)} waiting</a>
        ) : (
          "None waiting"
        )}
      </Stat>
      <Stat
        label="Wasted in the last 7 days"
        value={hours(week && (total ? total.wasted_gpu_hours : 0))}
        unit="GPU-hours"
      >
        {total && (
          <Meter tone="warning" part={total.wasted_percent ?? 0} whole={100}>
            {total.wasted_percent == null
              ? "Not measured yet"
              : `${percent(total.wasted_percent)} of the booked hours`}
          </Meter>
        )}
      </Stat>
    </div>
  );
}

const Queue = ({ queue, workloads }: Answer) => (
  <Card
    flush
    title="Queue"
    actions={
      workloads.pending > 0 && <a href="/workloads?state=Pending&sort=id">All {number(workloads.pending)}</a>
    }
  >
    {!queue.length && (
      <Empty icon="check" title="Nothing is waiting">
        Workloads that find no room appear here, with the reason.
      </Empty>
    )}
    <ol class="list">
      {queue.map((row) => (
        <li key={row.id}>
          <div class="row between">
            <span>
              <a class="name" href={workloadPage(row)}>
                {row.name}
              </a>{" "}
              <span class="muted small">
                {gpuSummary(row.resources.gpu)} · {row.project} · <Ago time={row.created_at} />
              </span>
            </span>
            {row.reason && <Badge tone="warning">{row.reason}</Badge>}
          </div>
          <p class="muted small">{sentence(row.message)}</p>
        </li>
      ))}
    </ol>
  </Card>
);

function Waste({ week }: { week: Report }) {
  const most = week.rows[0]?.wasted_gpu_hours ?? 0;
  // The most waste comes first, and what is a hundredth of that is only noise.
  const rows = week.rows.filter((row) => (row.wasted_gpu_hours ?? 0) > most / 100).slice(0, LISTED);
  if (!rows.length)
    return (
      <Empty icon="check" title="Nothing has been wasted">
        Workloads that book more than they use appear here.
      </Empty>
    );
  return (
    <ol class="list">
      {rows.map(({ name, project, user, simulated, wasted_gpu_hours: wasted, wasted_percent }) => (
        <li key={`${name} ${project} ${user} ${simulated}`}>
          <Meter tone="warning" part={wasted ?? 0} whole={most}>
            <div class="row between">
              <span>
                <a class="name" href={withQuery("/workloads", { q: name, project, owner: user })}>
                  {name}
                </a>{" "}
                <span class="muted small">
                  {project} · {user}
                  {simulated && week.totals.length > 1 && " · simulated"}
                </span>
              </span>
              <span>
                {hours(wasted)} h <span class="muted small">({percent(wasted_percent)})</span>
              </span>
            </div>
          </Meter>
        </li>
      ))}
    </ol>
  );
}

export function Overview() {
  const live = useLive<Answer>(`/api/v1/overview?queue=${LISTED}`, { everyMs: 2000 });
  const week = useLive<Report>("/api/v1/report?since=7d", { restMs: 10_000 });
  return (
    <Page title="Overview" actions={NEW_WORKLOAD}>
      <Loaded from={live}>
        {(overview) => (
          <>
            <Figures overview={overview} week={week.data} />
            <Gpus nodes={overview.nodes} />
            {!overview.workloads.running && !overview.workloads.pending && !week.data?.rows.length ? (
              <Card flush>
                <FirstWorkload title="Nothing is running" />
              </Card>
            ) : (
              <div class="pair">
                <Queue {...overview} />
                <Card flush title="Most wasted GPU-hours" actions={<a href="/report?since=7d">Report</a>}>
                  <Loaded from={week}>{(report) => <Waste week={report} />}</Loaded>
                </Card>
              </div>
            )}
          </>
        )}
      </Loaded>
    </Page>
  );
}
