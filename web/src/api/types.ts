/** The parts of the API's answers that the dashboard reads. /openapi.json describes them in full. */

/** A string, or its bytes if it is not UTF-8. */
export type Bytes = string | { base64: string };
type Stated<T> = { [Key in keyof T]?: T[Key] | null };

export const STATES = [
  "Pending",
  "Starting",
  "Running",
  "Suspended",
  "Succeeded",
  "Failed",
  "Cancelled",
] as const;
export type State = (typeof STATES)[number];

export interface Caller {
  user: string;
  admin: boolean;
}

export interface Server {
  version: string;
  simulated: boolean;
  caller: Caller;
}

export interface Resources {
  gpu?: Stated<{
    count: number;
    model: string;
    portion_request: number;
    portion_limit: number;
    memory_request_bytes: number;
    memory_limit_bytes: number;
    mig_profile: string;
    view: string;
  }>;
  cpu?: Stated<{ request_millis: number; limit_millis: number }>;
  memory?: Stated<{ request_bytes: number; limit_bytes: number }>;
  disk?: Stated<{ size_bytes: number }>;
  shm?: Stated<{ size_bytes: number; auto: boolean }>;
  extended?: string[];
}

export interface Booking {
  node: string;
  index: number;
  uuid: string;
  model: string;
  request_mib: number;
  limit_mib: number;
  mig: { uuid: string } | null;
}

export interface Usage {
  cpu: { mean_millis: number | null };
  memory: { peak_bytes: number | null };
  gpu: { peak_memory_bytes: number | null; mean_utilization: number | null } | null;
}

export interface Attempt {
  number: number;
  started_at: string | null;
  ended_at: string | null;
  exit_code: number | null;
  reason: string;
  usage: Usage | null;
  members: { node: string; cpu_millis: number; memory_bytes: number; gpus: Booking[] }[];
}

export interface Alert {
  kind: string;
  message: string;
  at: string;
  attempt: number;
  state?: "firing" | "resolved";
  resolved_at?: string | null;
}

export interface Kubernetes {
  namespace: string;
  pods: { name: string; node: string; ip: string }[];
  service: { name: string; type: string; cluster_ip: string; address: string } | null;
}

export interface Workload {
  id: number;
  name: string;
  series: string;
  project: string;
  owner: string;
  type: string | null;
  state: State;
  reason: string;
  message: string;
  command: Bytes[] | null;
  replace_entrypoint: boolean;
  image: string | null;
  working_dir: Bytes | null;
  job_file: unknown;
  snapshot: boolean;
  config: string | null;
  config_option: string | null;
  resources: Resources;
  asked: Resources | null;
  nodes: number;
  priority: number;
  parent: number | null;
  root: number | null;
  task: { name: string | null };
  members: { total: number; pending?: number; running?: number; succeeded: number; failed: number } | null;
  exit_code: number | null;
  node: string | null;
  gpus: Booking[];
  attempt: number;
  attempts: Attempt[];
  alerts: Alert[];
  over_quota: boolean;
  progress: { step: number | null; total_steps: number | null; message: string | null } | null;
  urls: string[];
  kubernetes?: Kubernetes | null;
  created_at: string;
  started_at: string | null;
  finished_at: string | null;
  warnings?: string[];
  notes?: string[];
}

export interface UsagePoint {
  at: string;
  cpu_millis: number | null;
  memory_bytes: number | null;
  gpu_memory_bytes: number | null;
  gpu_utilization: number | null;
}

export interface Advice {
  resources: Resources;
  asked: Resources;
  used: {
    cpu: { busy_millis: number | null };
    memory: { peak_bytes: number | null };
    gpu: { peak_memory_bytes: number | null } | null;
  };
  flags: string;
  confidence: string;
  confidence_reason: string;
  notes: string[];
  gpu_hours: { saved: number };
}

export interface Task {
  id: number;
  parent: number | null;
  name: string;
  task: string | null;
  state: State;
  reason: string;
  gpu: string;
  created_at: string;
  started_at: string | null;
  finished_at: string | null;
}

export interface Gpu {
  index: number;
  uuid: string;
  model: string;
  usable_mib: number;
  booked_mib: number;
  excluded: boolean;
  problem: string;
  mig: boolean;
  partitions: { profiles: { name: string; memory_mib: number }[] } | null;
}

export interface Node {
  name: string;
  cpu: { total_millis: number; booked_millis: number };
  memory: { total_bytes: number; booked_bytes: number };
  driver_version: string | null;
  gpu_problem: string | null;
  labels: Record<string, string>;
  taints: string[];
  autoscaled: boolean;
  gpus: Gpu[];
}

export interface Cluster {
  workloads: { running: number; pending: number };
  nodes: Node[];
}

export interface Amounts {
  gpus: number | null;
  cpu_millis: number | null;
  memory_bytes: number | null;
}

export interface Project {
  name: string;
  configs_only: boolean;
  default_config: string | null;
  default_for: string[];
  members: string[];
  quota: Amounts;
  use: Amounts;
  waiting: Amounts;
  workloads: { running: number; pending: number };
  users: { name: string; use: Amounts }[];
}

export interface Target {
  name: string;
  namespace: string;
  description?: string | null;
  enabled: boolean;
  num_parameters: number;
  precision: string;
  model_uri?: string | null;
}

export interface TrainingOption {
  training_type: string;
  finetuning_type: string;
  num_gpus: number;
  num_nodes?: number;
  runnable?: boolean;
}

export interface Config {
  name: string;
  namespace?: string;
  description?: string | null;
  resources?: Resources;
  target?: Target | string;
  training_options?: TrainingOption[];
  runnable?: boolean;
  reason?: string | null;
}

export interface ConfigRequest {
  id: number;
  name: string;
  user: string;
  state: "Pending" | "Approved" | "Declined" | "Withdrawn";
  reason: string | null;
  config: Config;
  created_at: string;
  closed_by: string | null;
  message: string | null;
}

export type ReportKey = "project" | "user" | "name" | "model" | "day";

export interface ReportRow extends Partial<Record<ReportKey, string>> {
  simulated: boolean;
  booked_gpu_hours: number;
  used_gpu_hours: number | null;
  wasted_gpu_hours: number | null;
  unmeasured_gpu_hours: number;
  busy_gpu_hours: number | null;
  wasted_percent: number | null;
  cost: number | null;
  wasted_cost: number | null;
}

export interface Report {
  since: string;
  until: string;
  by: ReportKey[];
  rows: ReportRow[];
  totals: ReportRow[];
  warnings: string[];
}
