import type { Caller, Resources, State, Workload } from "../api/types";
import { bytes, cores, count } from "./format";

export const isFinished = (state: State): boolean => ["Succeeded", "Failed", "Cancelled"].includes(state);

export const mayActOn = (workload: Workload, caller: Caller): boolean =>
  caller.admin || caller.user === workload.owner;

export const workloadPage = (workload: { id: number }): string => `/workloads/${workload.id}`;

export const workloadRoute = (workload: { id: number }): string => `/api/v1/workloads/${workload.id}`;

/** "0.25 GPU, up to 0.5", "2 × 8 GiB of A100", "4 H100". A config states only some of the fields. */
export function gpuSummary(gpu: Resources["gpu"]): string {
  const { model, mig_profile, portion_request: portion, memory_request_bytes: size } = gpu ?? {};
  const cards = gpu?.count ?? (model || mig_profile || portion || size ? 1 : 0);
  const times = cards > 1 ? `${cards} × ` : "";
  if (!gpu || !cards) return "No GPU";
  if (mig_profile) return `${times}${mig_profile} of ${model ?? "MIG"}`;
  if (size) {
    const limit = gpu.memory_limit_bytes ?? size;
    return `${times}${bytes(size)} of ${model ?? "GPU"}${limit > size ? `, up to ${bytes(limit)}` : ""}`;
  }
  if (portion && portion < 1) {
    const limit = gpu.portion_limit ?? portion;
    return `${times}${portion} ${model ?? "GPU"}${limit > portion ? `, up to ${limit}` : ""}`;
  }
  return model ? `${cards} × ${model}` : count(cards, "GPU");
}

export function resourceSummary({ gpu, cpu, memory }: Resources = {}): string {
  const amounts = [
    cpu?.request_millis && cores(cpu.request_millis),
    memory?.request_bytes && bytes(memory.request_bytes),
  ];
  return [gpuSummary(gpu), ...amounts].filter(Boolean).join(" · ");
}
