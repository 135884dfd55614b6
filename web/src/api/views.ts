/** The answers of the routes that are made for pages: /search and /overview. */
import type { Bytes, Resources, State, Workload } from "./types";

export interface Row {
  id: number;
  name: string;
  project: string;
  owner: string;
  type: string;
  state: State;
  reason: string;
  message: string;
  members: Workload["members"];
  over_quota: boolean;
  resources: Resources;
  request_mib: number | null;
  used_mib: number | null;
  peak_mib: number | null;
  utilization: number | null;
  alerts_firing: number;
  created_at: string;
  started_at: string | null;
  finished_at: string | null;
}

export interface Found {
  total: number;
  rows: Row[];
  states: Partial<Record<State, number>>;
  owners: Bytes[];
  projects: string[];
}

export interface Tenant {
  id: number;
  name: string;
  project: string;
  owner: string;
  request_mib: number;
  limit_mib: number;
  used_mib: number | null;
  utilization: number | null;
  mig?: { profile: string; uuid: string };
}

export interface OverviewGpu {
  index: number;
  model: string;
  usable_mib: number;
  booked_mib: number;
  used_mib: number | null;
  utilization: number | null;
  lent_mib?: number;
  foreign_mib?: number;
  excluded?: boolean;
  problem?: string;
  mig?: boolean;
  foreign_processes?: { pid: number | null; name: string; used_mib: number | null }[];
  instances?: {
    profile: string;
    uuid: string;
    start: number;
    memory_slices: number;
    ours: boolean;
    busy: boolean;
  }[];
  tenants?: Tenant[];
}

export interface OverviewNode {
  name: string;
  cpu: { total_millis: number; booked_millis: number };
  memory: { total_bytes: number; booked_bytes: number };
  gpu_problem?: string;
  gpus: OverviewGpu[];
}

export interface Overview {
  workloads: { running: number; pending: number };
  queue: Row[];
  nodes: OverviewNode[];
}
