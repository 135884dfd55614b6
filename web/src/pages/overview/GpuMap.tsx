import type { OverviewGpu, OverviewNode } from "../../api/views";
import { number, share, sum } from "../../lib/format";
import { here } from "../../lib/router";
import { bookedShare, describe, modelsOf, partsOf, troubleOf } from "./parts";

/** A card's bar, stood upright. At this size its workloads are added up, or they would be only noise. */
function Upright({ gpu }: { gpu: OverviewGpu }) {
  const parts = partsOf(gpu);
  const sizeOf = (...kinds: string[]) => sum(parts, (part) => (kinds.includes(part.kind) ? part.size : 0));
  const used = sum(parts, (part) => part.used);
  const tops = {
    "--used-top": share(used, gpu.usable_mib),
    "--borrowed-top": share(used + sum(parts, (part) => part.borrowed), gpu.usable_mib),
    "--idle-top": share(sizeOf("workload"), gpu.usable_mib),
    "--outside-top": share(sizeOf("workload", "outside"), gpu.usable_mib),
  };
  // Written only for the card under the pointer, of a thousand.
  const explain = ({ currentTarget }: { currentTarget: HTMLElement }) => {
    const lines = [`GPU ${gpu.index}: ${gpu.model}`, troubleOf(gpu), ...(gpu.tenants ?? []).map(describe)];
    currentTarget.title = lines.filter(Boolean).join("\n");
  };
  return (
    <span class={troubleOf(gpu) ? "upright troubled" : "upright"} style={tops} onPointerEnter={explain} />
  );
}

export const GpuMap = ({ nodes }: { nodes: OverviewNode[] }) => (
  <ul class="map">
    {nodes.map((node) => (
      <li key={node.name}>
        <a href={here({ node: node.name, view: null, page: null })} title={`${node.name}: ${modelsOf(node)}`}>
          <span class="small">{node.name}</span>
          <span class="unseen">
            {number(sum(node.gpus, bookedShare))} of {modelsOf(node)} booked
          </span>
          <span class="uprights" aria-hidden="true">
            {node.gpus.map((gpu) => (
              <Upright key={gpu.index} gpu={gpu} />
            ))}
          </span>
        </a>
      </li>
    ))}
  </ul>
);
