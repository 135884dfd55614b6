import type { OverviewGpu, OverviewNode } from "../../api/views";
import { bytesOf, mib, number, percent, sentence, share } from "../../lib/format";
import { workloadPage } from "../../lib/workloads";
import { Badge } from "../../ui/figures";
import { usePaged } from "../../ui/Table";
import { describe, type Part, partsOf, troubleOf } from "./parts";

const HUES = 7;
const NODES_ON_A_PAGE = 8;

function Segment({ part }: { part: Part }) {
  const { kind, title, detail, size, used = 0, borrowed = 0, tenant } = part;
  const style = { flexGrow: size };
  const label = (
    <span class="label">
      <strong>{title}</strong>
      <span>{detail}</span>
    </span>
  );
  if (!tenant)
    return (
      <div class={`segment ${kind}`} style={style} title={`${title} ${detail}`.trim()}>
        {label}
      </div>
    );
  return (
    <a
      class={`segment workload hue${tenant.id % HUES}`}
      style={style}
      href={workloadPage(tenant)}
      title={describe(tenant)}
    >
      <i class="used" style={{ width: share(used, size) }} />
      {borrowed > 0 && <i class="borrowed" style={{ width: share(borrowed, size) }} />}
      {label}
    </a>
  );
}

function Bar({ gpu }: { gpu: OverviewGpu }) {
  const trouble = troubleOf(gpu);
  return (
    <li class="gpu">
      <div>
        <strong>GPU {gpu.index}</strong> {gpu.mig && <Badge>MIG</Badge>}
        <div class="muted small">{gpu.model}</div>
      </div>
      <div class={trouble ? "bar troubled" : "bar"}>
        {partsOf(gpu).map((part) => (
          <Segment key={part.key} part={part} />
        ))}
      </div>
      <div class="readings small">
        <div>
          {gpu.used_mib == null
            ? `${mib(gpu.usable_mib)}, use unknown`
            : bytesOf(gpu.used_mib * 2 ** 20, gpu.usable_mib * 2 ** 20)}
        </div>
        {gpu.utilization != null && <div class="muted">{percent(gpu.utilization)} compute</div>}
      </div>
      {trouble && <div class="trouble error small">{sentence(trouble)}</div>}
    </li>
  );
}

export function GpuBars({ nodes }: { nodes: OverviewNode[] }) {
  const [shown, pager] = usePaged(nodes, NODES_ON_A_PAGE);
  return (
    <>
      {shown.map(({ name, cpu, memory, gpus }) => (
        <div key={name} class="node">
          <div class="row between">
            <h3>
              {name} {name.includes("#") && <Badge>Autoscaled</Badge>}
            </h3>
            <span class="muted small">
              {number(cpu.booked_millis / 1000, 1)} of {number(cpu.total_millis / 1000, 1)} cores and{" "}
              {bytesOf(memory.booked_bytes, memory.total_bytes)} booked
            </span>
          </div>
          <ul>
            {gpus.map((gpu) => (
              <Bar key={gpu.index} gpu={gpu} />
            ))}
          </ul>
        </div>
      ))}
      {pager}
    </>
  );
}
