import type { OverviewGpu, OverviewNode } from "../../api/views";
import { number, share, sum } from "../../lib/format";
import { here } from "../../lib/router";
import { bookedShare, describe, modelsOf, partsOf, troubleOf } from "./parts";

/** The same bar as in GpuBars, stood upright and without words. */
function Upright({ gpu }: { gpu: OverviewGpu }) {
  const title = [`GPU ${gpu.index}: ${gpu.model}`, troubleOf(gpu), ...(gpu.tenants ?? []).map(describe)]
    .filter(Boolean)
    .join("\n");
  return (
    <span class={troubleOf(gpu) ? "upright troubled" : "upright"} title={title}>
      {partsOf(gpu).map(({ key, kind, size, used = 0, borrowed = 0 }) => (
        <i
          key={key}
          class={kind}
          style={{ flexGrow: size, "--used": share(used, size), "--held": share(used + borrowed, size) }}
        />
      ))}
    </span>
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
