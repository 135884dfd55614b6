/** A workload's fields apart from its GPU, CPU and memory, each with its flag of `gpuslice submit`. */
import type { FieldSpec } from "../../lib/fields";

export const BASICS: FieldSpec[] = [
  { name: "image", flag: "--image", label: "Image", hint: "Without one, the default image or else the host" },
  {
    name: "working_dir",
    flag: "--working-dir",
    label: "Working folder",
    hint: "The default is the image's, or your home",
  },
];

export const PORTS: FieldSpec[] = [
  {
    name: "ports",
    flag: "--port",
    kind: "list",
    label: "Ports",
    hint: "One on each line: 8888, 8080:80 or auto:80",
  },
  {
    name: "service_type",
    flag: "--service-type",
    label: "Open to",
    choices: [
      ["", "This machine only"],
      ["ClusterIP", "The cluster (ClusterIP)"],
      ["NodePort", "Others (NodePort)"],
      ["LoadBalancer", "Others (LoadBalancer)"],
    ],
  },
];

export const DETAILS: FieldSpec[] = [
  { name: "env", flag: "--env", kind: "list", label: "Variables", hint: "NAME=VALUE, one on each line" },
  {
    name: "volumes",
    flag: "--volume",
    kind: "list",
    label: "Volumes",
    hint: "HOST:INSIDE[:ro], one on each line",
  },
  { name: "labels", flag: "--label", kind: "list", label: "Labels", hint: "KEY=VALUE, one on each line" },
  {
    name: "secrets",
    flag: "--secret",
    kind: "list",
    label: "Secrets",
    hint: "Of Kubernetes, one on each line",
  },
  {
    name: "after",
    flag: "--after",
    kind: "list",
    label: "Start after",
    hint: "Workloads that must succeed first",
  },
  { name: "array", flag: "--array", label: "Array", hint: "1-1000%8 runs 8 at a time" },
  {
    name: "priority",
    flag: "--priority",
    label: "Priority",
    placeholder: "50",
    hint: "0 to 100, within the project",
  },
  { name: "retries", flag: "--retries", label: "Retries" },
  { name: "timeout", flag: "--timeout", kind: "duration", label: "Timeout", hint: "30m, 2h" },
  {
    name: "idle_timeout",
    flag: "--idle-timeout",
    kind: "duration",
    label: "Idle timeout",
    hint: "Suspend it when its GPU is idle this long",
  },
  {
    name: "alert_on_gpu_utilization_low",
    flag: "--alert-on-gpu-utilization-low",
    label: "Alert below this GPU use (%)",
  },
  {
    name: "alert_on_memory_usage_high",
    flag: "--alert-on-memory-usage-high",
    label: "Alert above this memory use (%)",
  },
  {
    name: "grace_period",
    flag: "--grace-period",
    kind: "duration",
    label: "Grace period",
    placeholder: "10s",
  },
  { name: "reclaim_signal", flag: "--reclaim-signal", label: "Signal when a loan is recalled" },
  {
    name: "resources.gpu.view",
    flag: "--gpu-view",
    label: "GPU size that it sees",
    choices: [
      ["", "Its slice"],
      ["card", "The whole card"],
    ],
  },
  { name: "suffix", flag: "--suffix", kind: "switch", label: "Add the id to the name" },
  { name: "preemptible", flag: "--preemptible", kind: "switch", label: "May be preempted within quota" },
  { name: "no_preemptible", flag: "--no-preemptible", kind: "switch", label: "Never run above quota" },
];

/** A project that takes only configs refuses these. */
export const PLACEMENT: FieldSpec[] = [
  { name: "resources.disk.size", flag: "--disk", kind: "bytes", label: "Scratch space" },
  {
    name: "resources.shm.size",
    flag: "--shm",
    kind: "bytes",
    label: "Shared memory",
    hint: "The size of /dev/shm",
  },
  { name: "nodes", flag: "--nodes", label: "Nodes", placeholder: "1" },
  {
    name: "resources.extended",
    flag: "--resource",
    kind: "list",
    label: "Other devices",
    hint: "NAME=COUNT, one on each line",
  },
  {
    name: "node_selectors",
    flag: "--node-selector",
    kind: "list",
    label: "Node selectors",
    hint: "KEY=VALUE, one on each line",
  },
  {
    name: "tolerations",
    flag: "--toleration",
    kind: "list",
    label: "Tolerations",
    hint: "KEY[=VALUE], one on each line",
  },
  { name: "resources.shm.auto", flag: "--large-shm", kind: "switch", label: "Size shared memory by itself" },
  { name: "auto_size", flag: "--auto-size", kind: "switch", label: "Ask for what earlier runs needed" },
];
