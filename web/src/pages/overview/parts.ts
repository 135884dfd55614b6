/** How a card is cut into the parts of its bar. */
import type { OverviewGpu, Tenant } from "../../api/views";
import { bytesOf, MIB, mib, percent, sum } from "../../lib/format";

export interface Part {
  key: string | number;
  kind: "workload" | "outside" | "instance" | "free";
  title: string;
  detail: string;
  /** In MiB. A workload's is the sum of `used`, `borrowed` and what it leaves idle. */
  size: number;
  used?: number;
  borrowed?: number;
  tenant?: Tenant;
}

export const bookedShare = (gpu: { booked_mib: number; usable_mib: number }): number =>
  gpu.usable_mib ? Math.min(gpu.booked_mib / gpu.usable_mib, 1) : 0;

/** "8 × A100 40G, 1 × T4" */
export function modelsOf({ gpus }: { gpus: { model: string }[] }): string {
  const models = [...new Set(gpus.map((gpu) => gpu.model))];
  return models.map((model) => `${gpus.filter((gpu) => gpu.model === model).length} × ${model}`).join(", ");
}

export const troubleOf = (gpu: OverviewGpu): string =>
  gpu.problem || (gpu.excluded ? "Excluded by an admin" : "");

const idleOf = (tenant: Tenant) => Math.max(tenant.request_mib - (tenant.used_mib ?? 0), 0);
const borrowedOf = (tenant: Tenant) => Math.max((tenant.used_mib ?? 0) - tenant.request_mib, 0);

export function describe(tenant: Tenant): string {
  return [
    `${tenant.name} (${tenant.project}, ${tenant.owner}): ${mib(tenant.request_mib)} booked`,
    tenant.mig && `as ${tenant.mig.profile}`,
    tenant.used_mib != null && `${mib(tenant.used_mib)} used`,
    borrowedOf(tenant) && `${mib(borrowedOf(tenant))} borrowed`,
    tenant.utilization != null && `${percent(tenant.utilization)} compute`,
  ]
    .filter(Boolean)
    .join(", ");
}

function tenantPart(tenant: Tenant, idleKept = 1): Part {
  const { id, name, request_mib, used_mib, mig } = tenant;
  const [used, borrowed] = [Math.min(used_mib ?? 0, request_mib), borrowedOf(tenant)];
  const memory =
    used_mib == null
      ? `${mib(request_mib)} booked`
      : borrowed
        ? `${mib(request_mib)} + ${mib(borrowed)} borrowed`
        : bytesOf(used * MIB, request_mib * MIB);
  const detail = mig ? `${mig.profile} · ${memory}` : memory;
  return {
    key: mig?.uuid ?? id,
    kind: "workload",
    title: name,
    detail,
    size: used + borrowed + idleOf(tenant) * idleKept,
    used,
    borrowed,
    tenant,
  };
}

function outsidePart(gpu: OverviewGpu, free: number): Part[] {
  const processes = gpu.foreign_processes ?? [];
  if (!processes.length && !gpu.foreign_mib) return [];
  const names = processes
    .map(({ name, pid }) => (pid == null ? name : `${name || "process"} (pid ${pid})`))
    .join(", ");
  // Somebody else's pod has the whole card, and what it uses may be unknown.
  const size = processes.some(({ pid }) => pid == null) ? free : (gpu.foreign_mib ?? 0);
  return [
    {
      key: "outside",
      kind: "outside",
      title: names || "Outside",
      detail: `Outside${gpu.foreign_mib ? ` · ${mib(gpu.foreign_mib)}` : ""}`,
      size,
    },
  ];
}

function sharedParts(gpu: OverviewGpu): Part[] {
  const tenants = gpu.tenants ?? [];
  const unbooked = gpu.usable_mib - sum(tenants, (tenant) => tenant.request_mib + borrowedOf(tenant));
  const outside = outsidePart(gpu, Math.max(unbooked, 0));
  const free = unbooked - sum(outside, (part) => part.size);
  // On a full card, what is borrowed comes out of what the others leave idle.
  const idleKept = free < 0 ? Math.max(1 + free / (sum(tenants, idleOf) || 1), 0) : 1;
  const rest: Part = {
    key: "free",
    kind: "free",
    title: "",
    detail: troubleOf(gpu) ? "" : `${mib(free)} free`,
    size: free,
  };
  return [
    ...tenants.map((tenant) => tenantPart(tenant, idleKept)),
    ...outside,
    ...(free > gpu.usable_mib / 500 ? [rest] : []),
  ];
}

/** Each instance stands where it lies on the card, since the gaps decide what else fits. */
function migParts(gpu: OverviewGpu): Part[] {
  const instances = (gpu.instances ?? []).toSorted((a, b) => a.start - b.start);
  const [first] = instances;
  // A profile's name has its size, so one instance tells whether the card has four slices or eight.
  const sliceGiB = first ? Number(/(\d+)gb/.exec(first.profile)?.[1]) / first.memory_slices : 0;
  const slices = gpu.usable_mib / 1024 / sliceGiB < 6 ? 4 : 8;
  const sliceMib = gpu.usable_mib / slices;
  const parts: Part[] = [];
  let next = 0;
  const gapUpTo = (start: number) => {
    if (start > next)
      parts.push({
        key: `gap ${next}`,
        kind: "free",
        title: "",
        detail: "Unpartitioned",
        size: (start - next) * sliceMib,
      });
  };
  for (const { uuid, profile, start, memory_slices, busy } of instances) {
    const tenant = gpu.tenants?.find(({ mig }) => mig?.uuid === uuid);
    const size = memory_slices * sliceMib;
    gapUpTo(start);
    parts.push(
      tenant
        ? { ...tenantPart(tenant), size }
        : {
            key: uuid,
            kind: busy ? "outside" : "instance",
            title: profile,
            detail: busy ? "Outside" : "Free instance",
            size,
          },
    );
    next = start + memory_slices;
  }
  gapUpTo(slices);
  return parts;
}

export function partsOf(gpu: OverviewGpu): Part[] {
  // Until its instance is known, a tenant can only be shown by its size.
  const placed = (gpu.tenants ?? []).every(({ mig }) =>
    gpu.instances?.some(({ uuid }) => uuid === mig?.uuid),
  );
  return gpu.mig && placed ? migParts(gpu) : sharedParts(gpu);
}
