import { asProblem } from "../../api/client";
import { useLive } from "../../api/live";
import type { Advice, Workload } from "../../api/types";
import { bytes, capitalized, cores, hours, sentence, UNKNOWN } from "../../lib/format";
import { navigate } from "../../lib/router";
import { gpuSummary, isFinished, resourceSummary, workloadRoute } from "../../lib/workloads";
import { Button, CommandLine } from "../../ui/controls";
import { confirm } from "../../ui/dialogs";
import { Badge } from "../../ui/figures";
import { Card } from "../../ui/layout";
import { Table } from "../../ui/Table";
import { RESTART, resize } from "./ResizeDialog";

async function apply(workload: Workload, { resources }: Advice): Promise<void> {
  if (isFinished(workload.state)) return navigate(`/new?clone=${workload.id}&advice=true`);
  try {
    await resize(workload, { resources }, false);
  } catch (error) {
    const { status, message } = asProblem(error);
    if (status !== 409 || !message.includes(RESTART.flag)) throw error;
    const why = message.replace(/ [^.]*--restart.*/, "");
    confirm(`Restart ${workload.name}?`, RESTART.label, why, () => resize(workload, { resources }, true));
  }
}

export function AdviceCard({ workload }: { workload: Workload }) {
  const advice = useLive<Advice>(
    workload.attempt || workload.members ? `${workloadRoute(workload)}/advice` : null,
    { everyMs: 3000, restMs: 1000 },
  ).data;
  if (!advice || advice.confidence === "none") return null;
  const { resources: advised, used } = advice;
  const now = workload.resources;
  const followed = resourceSummary(now) === resourceSummary(advised);
  const rows = [
    [
      "GPU",
      gpuSummary(now.gpu),
      used.gpu ? bytes(used.gpu.peak_memory_bytes) : UNKNOWN,
      gpuSummary(advised.gpu),
    ],
    ["CPU", cores(now.cpu?.request_millis), cores(used.cpu.busy_millis), cores(advised.cpu?.request_millis)],
    [
      "Memory",
      bytes(now.memory?.request_bytes),
      bytes(used.memory.peak_bytes),
      bytes(advised.memory?.request_bytes),
    ],
  ];
  const columns = ["Resource", "Asked", "Used", "Advice"].map((title, index) => ({
    title,
    cell: (row: string[]) => (index === 3 ? <strong>{row[index]}</strong> : row[index]),
  }));
  return (
    <Card
      flush
      title="Advice"
      actions={
        <Badge tone={advice.confidence === "low" ? "warning" : "good"}>
          {capitalized(advice.confidence)} confidence
        </Badge>
      }
    >
      <div class="compact">
        <Table label="Advised resources" columns={columns} rows={rows} keyOf={(row) => row[0] ?? ""} />
      </div>
      <div class="card-body stack">
        <p class="muted small">
          {[advice.confidence_reason, ...advice.notes].map(sentence).join(" ")}
          {advice.gpu_hours.saved >= 0.01 &&
            ` It would have saved ${hours(advice.gpu_hours.saved)} GPU-hours.`}
        </p>
        {followed ? (
          <p>It asks for just that.</p>
        ) : (
          <>
            <CommandLine text={advice.flags} />
            {!(workload.task.name && isFinished(workload.state)) && (
              <Button kind="primary" onClick={() => apply(workload, advice)}>
                {isFinished(workload.state) ? "Apply to a new run" : "Apply"}
              </Button>
            )}
          </>
        )}
      </div>
    </Card>
  );
}
