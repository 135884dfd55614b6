/** GPU, CPU and memory in a form. The value of "resources.gpu" is the kind of GPU request. */
import type { Resources } from "../../api/types";
import { type FieldSpec, type Values, valuesOf } from "../../lib/fields";

const gpu = (key: string, label: string, more: Partial<FieldSpec> = {}): FieldSpec => ({
  name: `resources.gpu.${key}`,
  label,
  ...more,
});

export const COUNT = gpu("count", "GPUs", { placeholder: "1" });
export const MODEL = gpu("model", "Card");
export const PORTION = gpu("portion_request", "Portion");
export const PORTION_LIMIT = gpu("portion_limit", "Portion limit", { flag: "--gpu-portion-limit" });
export const SIZE = gpu("memory_request", "GPU memory", { kind: "bytes" });
export const SIZE_LIMIT = gpu("memory_limit", "GPU memory limit", {
  kind: "bytes",
  flag: "--gpu-memory-limit",
});
export const PROFILE = gpu("mig_profile", "MIG profile");

export const HOST: FieldSpec[] = [
  { name: "resources.cpu.request", flag: "--cpu", kind: "cores", label: "CPU cores" },
  {
    name: "resources.cpu.limit",
    flag: "--cpu-limit",
    kind: "cores",
    label: "CPU limit",
    placeholder: "None",
  },
  { name: "resources.memory.request", flag: "--memory", kind: "bytes", label: "Memory" },
  {
    name: "resources.memory.limit",
    flag: "--memory-limit",
    kind: "bytes",
    label: "Memory limit",
    placeholder: "None",
  },
];

/** For each kind of request, its amount and then its limit. */
export const AMOUNTS: Record<string, FieldSpec[] | undefined> = {
  whole: [],
  portion: [PORTION, PORTION_LIMIT],
  memory: [SIZE, SIZE_LIMIT],
  mig: [PROFILE],
};

export const FIRST_VALUES: Values = {
  "resources.gpu": "portion",
  [PORTION.name]: "0.25",
  [SIZE.name]: "8Gi",
};

const typed = (values: Values, field?: FieldSpec) => (field && values[field.name]?.trim()) || "";

/** Paths and their values. An empty amount is sent too, so that the server refuses it and books no whole GPU. */
export function resourcesOf(values: Values): [string, string][] {
  const [amount, limit] = AMOUNTS[values["resources.gpu"] ?? ""] ?? [];
  const none = values["resources.gpu"] === "none";
  const optional = [...(none ? [] : [MODEL, limit]), ...HOST].filter((field) => field !== undefined);
  const fields = [...(amount ? [amount] : []), ...optional.filter((field) => typed(values, field))];
  return [
    [COUNT.name, none ? "0" : typed(values, COUNT) || "1"],
    ...fields.map((field): [string, string] => [field.name, typed(values, field)]),
  ];
}

export function resourceFlags(values: Values): string[] {
  const kind = values["resources.gpu"] ?? "";
  const [amount, limit] = AMOUNTS[kind] ?? [];
  const cards = typed(values, COUNT) || "1";
  const request = [typed(values, MODEL), amount ? typed(values, amount) : cards].filter(Boolean).join(":");
  return [
    ...["--gpu", kind === "none" ? "0" : request],
    ...(amount && cards !== "1" ? ["--gpu-devices-request", cards] : []),
    ...[limit, ...HOST].flatMap((field) =>
      field?.flag && typed(values, field) ? [field.flag, typed(values, field)] : [],
    ),
  ];
}

function kindOf({ gpu }: Resources): string {
  if (gpu?.mig_profile) return "mig";
  if (gpu?.memory_request_bytes) return "memory";
  if ((gpu?.portion_request ?? 1) < 1) return "portion";
  return (gpu?.count ?? (gpu?.model || gpu?.portion_request)) ? "whole" : "none";
}

export function resourceValues(resources: Resources): Values {
  const kind = kindOf(resources);
  const fields = kind === "none" ? [] : [COUNT, MODEL, ...(AMOUNTS[kind] ?? [])];
  const values = valuesOf([...fields, ...HOST], { resources });
  const [amount, limit] = AMOUNTS[kind] ?? [];
  // A limit that was never stated is shown as the request, and should go on following it.
  if (limit && typed(values, limit) === typed(values, amount)) values[limit.name] = "";
  return { ...FIRST_VALUES, ...values, "resources.gpu": kind };
}
