import { useLive } from "../../api/live";
import type { Cluster, Gpu } from "../../api/types";

/** One card of each model and mode, or undefined until they are known. */
export function useCards(): Gpu[] | undefined {
  const cluster = useLive<Cluster>("/api/v1/cluster", { restMs: 60_000 }).data;
  const usable = cluster?.nodes.flatMap((node) => node.gpus).filter((gpu) => !gpu.excluded);
  return usable && [...new Map(usable.map((gpu) => [`${gpu.model} ${gpu.mig}`, gpu])).values()];
}

/** "A100" stands for both sizes of that card. */
export const isModel = (gpu: Gpu, model?: string): boolean =>
  !model || `${gpu.model} `.startsWith(`${model} `);
