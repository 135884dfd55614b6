---
tag: Cluster

path_parameters:
  node: {type: string, minLength: 1}

paths:
  /api/v1/cluster:
    get:
      operationId: getCluster
      summary: Show the nodes and their GPUs
      responses:
        200: Cluster The cluster

  /api/v1/top:
    get:
      operationId: getTop
      summary: Show the cluster, freshly sampled, with what runs on it
      responses:
        200: Cluster The cluster, with `running`

  /api/v1/nodes/{node}:
    patch:
      operationId: updateNode
      summary: Change a node's labels and taints
      query:
        "yes": boolean Go ahead, though running workloads have to leave
        dry_run: boolean Check everything, and store nothing
      body:
        additionalProperties: false
        minProperties: 1
        properties:
          labels: {type: object, additionalProperties: "string?", description: Null removes one}
          add_taints: string[] Each is KEY[=VALUE]:EFFECT
          remove_taints: string[]
      responses:
        200: Node The node
        409: Running workloads would have to leave

schemas:
  Cluster:
    optional: [running]
    properties:
      simulated: boolean
      workloads: WorkloadCounts
      nodes: Node[]
      running: Workload[]

  WorkloadCounts: {optional: [], properties: {running: integer, pending: integer}}

  Node:
    optional: [exposed]
    properties:
      name: string
      simulated: boolean
      cpu: {optional: [], properties: {total_millis: integer, booked_millis: integer}}
      memory: &bytes {optional: [], properties: {total_bytes: integer, booked_bytes: integer}}
      disk: *bytes
      driver_version: string?
      gpu_problem: string?
      labels: TextMap
      taints: string[]
      gpus: Gpu[]
      autoscaled: boolean
      extended:
        description: Its other devices, by name
        type: object
        additionalProperties: {optional: [], properties: {total: integer, booked: integer}}
      exposed: Workload[] In the answer to a change, those that have to leave

  Gpu:
    optional: []
    properties:
      index: integer
      uuid: string
      minor: integer?
      model: string
      name: string
      total_mib: integer
      reserved_mib: integer The driver's
      usable_mib: integer
      booked_mib: integer
      used_mib: integer? Null where it is not known
      lent_mib: integer
      utilization: integer? In percent
      workloads: integer
      foreign_mib: integer Used by processes that gpuslice did not start
      foreign_compute: integer How many of those compute
      foreign_processes: ForeignProcess[]
      display: boolean
      exclusive: boolean
      excluded: boolean
      problem: string
      mig: boolean
      partitions: Partitions?

  Partitions:
    description: Of a card in MIG mode
    optional: []
    properties:
      may_configure: boolean
      profiles:
        type: array
        items:
          optional: []
          properties: {name: string, memory_mib: integer, compute_slices: integer,
                       memory_slices: integer, most: integer, starts: "integer[]"}
      instances: MigInstance[]

  MigInstance:
    optional: []
    properties: {profile: string, uuid: string, start: integer, memory_slices: integer,
                 ours: boolean, busy: boolean}

  ForeignProcess:
    optional: []
    properties: {pid: "integer?", name: string, used_mib: "integer?", graphics: boolean}
