import type { Attempt, Workload } from "../../api/types";
import { bytes, duration, elapsed, percent, UNKNOWN } from "../../lib/format";
import { workloadPage } from "../../lib/workloads";
import { Ago, Badge } from "../../ui/figures";
import { Card, Empty } from "../../ui/layout";
import { type Column, Table } from "../../ui/Table";

export const placeOf = ({ members }: Attempt): string =>
  members
    .map(({ node, gpus }) => (gpus.length ? `${node}, GPU ${gpus.map((gpu) => gpu.index).join(", ")}` : node))
    .join("; ") || UNKNOWN;

function Outcome({ ended_at, exit_code, reason }: Attempt) {
  if (!ended_at) return <Badge tone="info">Running</Badge>;
  if (exit_code === 0 && !reason) return <Badge tone="good">Succeeded</Badge>;
  return (
    <Badge tone="bad">
      {[reason, exit_code != null && `status ${exit_code}`].filter(Boolean).join(", ") || "Ended"}
    </Badge>
  );
}

export function Attempts({ workload }: { workload: Workload }) {
  const page = workloadPage(workload);
  const columns: Column<Attempt>[] = [
    { title: "Attempt", cell: ({ number }) => <a href={`${page}?attempt=${number}`}>Attempt {number}</a> },
    { title: "Outcome", cell: (attempt) => <Outcome {...attempt} /> },
    { title: "Where", class: "prose", cell: placeOf },
    { title: "Started", cell: ({ started_at }) => <Ago time={started_at} /> },
    {
      title: "Ran for",
      class: "end",
      cell: ({ started_at, ended_at }) => duration(elapsed(started_at, ended_at)),
    },
    { title: "Peak GPU memory", class: "end", cell: ({ usage }) => bytes(usage?.gpu?.peak_memory_bytes) },
    { title: "Mean GPU compute", class: "end", cell: ({ usage }) => percent(usage?.gpu?.mean_utilization) },
    { title: "Peak memory", class: "end", cell: ({ usage }) => bytes(usage?.memory.peak_bytes) },
    { title: "", class: "end", cell: ({ number }) => <a href={`${page}/logs?attempt=${number}`}>Logs</a> },
  ];
  return (
    <Card flush>
      {workload.attempts.length ? (
        <Table
          label="Attempts"
          columns={columns}
          rows={workload.attempts.toReversed()}
          keyOf={({ number }) => number}
        />
      ) : (
        <Empty icon="clock" title="It has not started yet" />
      )}
    </Card>
  );
}
