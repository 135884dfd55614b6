import type { OverviewGpu, OverviewNode } from "../../api/views";
import { count, number, sentence, sum } from "../../lib/format";
import { here, useQuery } from "../../lib/router";
import { CommandLine, QuerySelect, QueryText } from "../../ui/controls";
import { Card, Empty } from "../../ui/layout";
import { GpuBars } from "./GpuBars";
import { GpuMap } from "./GpuMap";
import { bookedShare, troubleOf } from "./parts";

/** Beyond these, the bars would be too long a page, and the filters earn their room. */
const MOST_BARS = 32;
const FEW_GPUS = 8;

const FILTERS: [value: string, label: string, keeps: (gpu: OverviewGpu) => boolean][] = [
  ["", "All GPUs", () => true],
  [
    "room",
    "With room",
    (gpu) =>
      bookedShare(gpu) < 0.95 && !troubleOf(gpu) && !gpu.foreign_processes?.some(({ pid }) => pid == null),
  ],
  [
    "idle",
    "Using under half of what is booked",
    (gpu) => gpu.used_mib != null && gpu.used_mib < gpu.booked_mib / 2,
  ],
  ["loans", "With loans", (gpu) => Boolean(gpu.lent_mib)],
  ["outside", "With outside processes", (gpu) => Boolean(gpu.foreign_mib || gpu.foreign_processes?.length)],
  ["trouble", "Unhealthy or excluded", (gpu) => Boolean(troubleOf(gpu))],
];

function matching(
  nodes: OverviewNode[],
  { q = "", show, node: only }: Record<string, string | undefined>,
): OverviewNode[] {
  const words = q.toLowerCase().split(/\s+/).filter(Boolean);
  const keeps = FILTERS.find(([value]) => value === show)?.[2] ?? (() => true);
  const named = (node: OverviewNode, gpu: OverviewGpu) =>
    words.every((word) =>
      [
        node.name,
        gpu.model,
        ...(gpu.tenants ?? []).flatMap(({ name, project, owner }) => [name, project, owner]),
      ].some((text) => text.toLowerCase().includes(word)),
    );
  return nodes
    .filter((node) => !only || node.name === only)
    .map((node) => ({ ...node, gpus: node.gpus.filter((gpu) => keeps(gpu) && named(node, gpu)) }))
    .filter((node) => node.gpus.length);
}

const LEGEND = [
  ["used", "Used"],
  ["idle", "Booked, not used"],
  ["borrowed", "Borrowed"],
  ["outside", "Outside processes"],
  ["free", "Free"],
];

const NoGpus = ({ nodes }: { nodes: OverviewNode[] }) => (
  <Card flush title="GPUs">
    <Empty icon="overview" title="There is no GPU here">
      <p>{sentence(nodes.find((node) => node.gpu_problem)?.gpu_problem ?? "No node offers one")}</p>
      <p>Workloads without a GPU still run. To find out more:</p>
      <CommandLine text="gpuslice doctor" />
    </Empty>
  </Card>
);

export function Gpus({ nodes }: { nodes: OverviewNode[] }) {
  const query = useQuery();
  const shown = matching(nodes, query);
  const [all, kept] = [nodes, shown].map((some) => sum(some, (node) => node.gpus.length)) as [number, number];
  if (!all) return <NoGpus nodes={nodes} />;
  const asMap = query.view ? query.view === "map" : kept > MOST_BARS;
  const filters = (all > FEW_GPUS || kept < all) && (
    <>
      <QueryText label="Node, card, workload, user" />
      <QuerySelect
        name="show"
        label="GPUs to show"
        choices={FILTERS.map(([value, label]) => [value, label])}
      />
      {kept > FEW_GPUS && (
        <a class="button" href={here({ view: asMap ? "bars" : "map", page: null })}>
          {asMap ? "Show bars" : "Show map"}
        </a>
      )}
    </>
  );
  return (
    <Card flush title="GPUs" actions={filters}>
      <div class="row between key">
        <div class="legend">
          {LEGEND.map(([kind, name]) => (
            <span key={kind}>
              <i class={kind} />
              {name}
            </span>
          ))}
          {asMap && (
            <span>
              <i class="troubled" />
              Unhealthy
            </span>
          )}
        </div>
        {kept < all && (
          <span class="small">
            {number(kept)} of {count(all, "GPU")} · <a href="/">Show all</a>
          </span>
        )}
      </div>
      {!kept ? (
        <Empty icon="search" title="No GPU matches" />
      ) : asMap ? (
        <GpuMap nodes={shown} />
      ) : (
        <GpuBars nodes={shown} />
      )}
    </Card>
  );
}
