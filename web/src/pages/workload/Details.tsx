import type { Kubernetes, Workload } from "../../api/types";
import { bytes, cores, duration, elapsed, mib, moment, number } from "../../lib/format";
import { withQuery } from "../../lib/router";
import { commandText, textOf } from "../../lib/shell";
import { gpuSummary, workloadPage } from "../../lib/workloads";
import { Meter } from "../../ui/figures";
import { Card, Facts } from "../../ui/layout";
import { isWebAddress } from "./Actions";

const MOST_CHARACTERS = 1000;
const shortened = (text: string) =>
  text.length > MOST_CHARACTERS ? `${text.slice(0, MOST_CHARACTERS)}…` : text;

function Address({ url }: { url: string }) {
  if (!isWebAddress(url)) return <div>{url}</div>;
  const port = /^http:\/\/(?:127\.0\.0\.1|localhost):(\d+)/.exec(url)?.[1];
  return (
    <div>
      <a href={url} target="_blank" rel="noopener noreferrer">
        {url}
      </a>
      {port && (
        <div class="muted small">
          From another machine: <code>ssh -L {`${port}:127.0.0.1:${port}`} HOST</code>
        </div>
      )}
    </div>
  );
}

function Progress({ progress }: { progress: NonNullable<Workload["progress"]> }) {
  const { step, total_steps: total, message } = progress;
  const text = [step != null && `Step ${number(step)}${total ? ` of ${number(total)}` : ""}`, message]
    .filter(Boolean)
    .join(" · ");
  return step != null && total ? (
    <Meter part={Math.min(step, total)} whole={total}>
      {text}
    </Meter>
  ) : (
    text
  );
}

const Pods = ({ namespace, pods, service }: Kubernetes) => (
  <Card title="Kubernetes">
    <Facts
      facts={[
        ["Namespace", namespace],
        [
          "Pods",
          pods.length > 0 &&
            pods.map(({ name, node, ip }) => (
              <div key={name}>
                <code>{name}</code>
                <div class="muted small">{[node || "Not scheduled yet", ip].filter(Boolean).join(" · ")}</div>
              </div>
            )),
        ],
        [
          "Service",
          service &&
            [service.name, service.type, service.address || service.cluster_ip].filter(Boolean).join(" · "),
        ],
      ]}
    />
  </Card>
);

export function Details({ workload }: { workload: Workload }) {
  const { resources, gpus, command, parent, kubernetes } = workload;
  const { cpu, memory } = resources;
  const bounds = (format: typeof bytes, request?: number | null, limit?: number | null) =>
    format(request) + (limit ? `, at most ${format(limit)}` : "");
  return (
    <>
      <Card title="Details">
        <Facts
          facts={[
            [
              "Address",
              workload.urls.length > 0 && workload.urls.map((url) => <Address key={url} url={url} />),
            ],
            ["Progress", workload.progress && <Progress progress={workload.progress} />],
            ["Command", command?.length ? <code>{shortened(commandText(command))}</code> : null],
            ["Image", workload.image && <code>{workload.image}</code>],
            ["Folder", workload.working_dir && <code>{textOf(workload.working_dir)}</code>],
            ["Config", [workload.config, workload.config_option].filter(Boolean).join(", ")],
            ["GPU", gpuSummary(resources.gpu)],
            ["CPU", bounds(cores, cpu?.request_millis, cpu?.limit_millis)],
            ["Memory", bounds(bytes, memory?.request_bytes, memory?.limit_bytes)],
            ["Nodes", workload.nodes > 1 && workload.nodes],
            [
              "Placed on",
              gpus.length
                ? gpus.map((gpu) => (
                    <div key={gpu.mig?.uuid ?? gpu.uuid}>
                      <a href={withQuery("/", { node: gpu.node })}>{gpu.node}</a>, GPU {gpu.index}
                      <span class="muted">
                        {" "}
                        · {mib(gpu.request_mib)} of {gpu.model}
                      </span>
                    </div>
                  ))
                : workload.node,
            ],
            ["Part of", parent && <a href={workloadPage({ id: parent })}>#{parent}</a>],
            ["Priority", workload.priority],
            ["Submitted", moment(workload.created_at)],
            [
              "Run time",
              workload.state !== "Pending" &&
                workload.started_at &&
                duration(
                  elapsed(workload.started_at, workload.finished_at ?? workload.attempts.at(-1)?.ended_at),
                ),
            ],
            ["Exit status", workload.exit_code],
          ]}
        />
      </Card>
      {kubernetes && <Pods {...kubernetes} />}
    </>
  );
}
