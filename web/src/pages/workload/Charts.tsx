import { useLive } from "../../api/live";
import type { UsagePoint, Workload } from "../../api/types";
import { bytes, MIB, number, percent } from "../../lib/format";
import { ordinal, useQuery } from "../../lib/router";
import { isFinished, workloadRoute } from "../../lib/workloads";
import { Chart, type Series } from "../../ui/Chart";
import { QuerySelect } from "../../ui/controls";
import { Card, Empty, Loaded } from "../../ui/layout";
import { AttemptSelect, useAttempt } from "./AttemptSelect";

const PERIODS: [string, string][] = [
  ["", "Whole attempt"],
  ["15", "Last 15 minutes"],
  ["60", "Last hour"],
  ["1440", "Last day"],
];
const MOST_METRICS = 8;

function UseCharts({
  workload,
  attempt,
  points,
}: {
  workload: Workload;
  attempt: number;
  points: UsagePoint[];
}) {
  // What is measured is the first node, and of that the fullest GPU.
  const first = workload.attempts.find(({ number }) => number === attempt)?.members[0];
  const gpus = first?.gpus ?? [];
  const where = (workload.nodes ?? 1) > 1 ? " of rank 0" : "";
  const { cpu, memory } = workload.resources;
  const x = points.map((point) => Date.parse(point.at) / 1000);
  const bound = (label: string, colour: string, value: number): Series => ({
    label,
    colour,
    dashed: true,
    values: x.map(() => value),
  });
  const against = (key: Exclude<keyof UsagePoint, "at">, request = 0, limit = 0): Series[] => [
    { label: "Used", colour: "--accent", values: points.map((point) => point[key]) },
    ...(request ? [bound(limit === request ? "Request and limit" : "Request", "--good-solid", request)] : []),
    ...(limit > request ? [bound("Limit", "--bad-solid", limit)] : []),
  ];
  const gpuMemory = against(
    "gpu_memory_bytes",
    (gpus[0]?.request_mib ?? 0) * MIB,
    (gpus[0]?.limit_mib ?? 0) * MIB,
  );
  const gpuTitle = `GPU memory${where}${gpus.length > 1 ? ", on the fullest card" : ""}`;
  const cores = against("cpu_millis", first?.cpu_millis, cpu?.limit_millis ?? 0);
  const host = against("memory_bytes", first?.memory_bytes, memory?.limit_bytes ?? 0);
  return (
    <div class="charts">
      {gpus.length > 0 && <Chart binary title={gpuTitle} x={x} series={gpuMemory} format={bytes} />}
      {points.some((point) => point.gpu_utilization != null) && (
        <Chart title="GPU compute" x={x} series={against("gpu_utilization")} format={percent} top={100} />
      )}
      <Chart title={`CPU cores${where}`} x={x} series={cores} format={(millis) => number(millis / 1000)} />
      <Chart binary title={`Memory${where}`} x={x} series={host} format={bytes} />
    </div>
  );
}

function Metrics({ workload }: { workload: Workload }) {
  type History = { history: Record<string, { step: number; value: number | null }[]> };
  const history =
    useLive<History>(`${workloadRoute(workload)}/progress`, { everyMs: 5000, restMs: 2000 }).data?.history ??
    {};
  return (
    <div class="charts">
      {Object.entries(history)
        .slice(0, MOST_METRICS)
        .map(([name, points]) => (
          <Chart
            steps
            key={name}
            title={name}
            x={points.map(({ step }) => step)}
            series={[{ label: "Value", colour: "--accent", values: points.map(({ value }) => value) }]}
            format={(value) => String(Number(value.toPrecision(4)))}
          />
        ))}
    </div>
  );
}

export function Charts({ workload }: { workload: Workload }) {
  const attempt = useAttempt(workload);
  const minutes = ordinal(useQuery().minutes) ?? Number.POSITIVE_INFINITY;
  const finished = isFinished(workload.state);
  const usage = useLive<{ points: UsagePoint[] }>(
    attempt ? `${workloadRoute(workload)}/usage?attempt=${attempt}` : null,
    { everyMs: finished ? 60_000 : 2000, restMs: 1000 },
  );
  const nothing = (
    <Card flush>
      <Empty icon="chart" title={finished ? "Nothing was measured" : "Nothing has been measured yet"}>
        {finished
          ? "It ended too soon, or its history has expired."
          : "Its use of GPU, CPU and memory appears here once it runs."}
      </Empty>
    </Card>
  );
  if (!attempt) return nothing;
  return (
    <>
      <div class="row between">
        <h2>Use against request and limit</h2>
        <div class="row">
          <AttemptSelect workload={workload} />
          <QuerySelect name="minutes" label="Period" choices={PERIODS} />
        </div>
      </div>
      <Loaded from={usage}>
        {({ points }) => {
          const since = Date.parse(points.at(-1)?.at ?? "") - minutes * 60_000;
          return points.length < 2 ? (
            nothing
          ) : (
            <UseCharts
              workload={workload}
              attempt={attempt}
              points={points.filter(({ at }) => Date.parse(at) >= since)}
            />
          );
        }}
      </Loaded>
      {workload.progress && <Metrics workload={workload} />}
    </>
  );
}
