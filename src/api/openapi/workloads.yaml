---
tag: Workloads

path_parameters:
  workload:
    description: An id, a name, `OWNER/NAME`, or `NAME[7]` for an array's member
    type: string
    minLength: 1
workload_project: string Tells workloads of one name apart

paths:
  /api/v1/workloads:
    get:
      operationId: listWorkloads
      summary: List workloads, by rising id
      query:
        unfinished: boolean Leave out those that have finished
        name: Pattern
        owner: Pattern
        mine: boolean Only the caller's
        project: string
        parent: Count Only the members or tasks of this id
        brief: boolean Of arrays, only the members that run or have failed
        summary: boolean Only the fields of a Summary, which is quicker
        after: Count Only higher ids
        limit: {type: integer, minimum: 1, maximum: 5000, default: 500}
        latest: boolean The last page, rather than the first
      responses:
        200:
          description: A page
          schema: {anyOf: ["Workload[]", "Summary[]"]}
          headers:
            Link: {description: "The next page, if there may be one. A page ends early after about 4 MiB", schema: {type: string}}
    post:
      operationId: submitWorkload
      summary: Submit a workload, or a list of them
      description: A list is stored whole or not at all, and is answered by a list.
      query:
        dry_run: boolean Check everything, and store nothing
      headers:
        Idempotency-Key: IdempotencyKey
      body: {anyOf: [NewWorkload, "NewWorkload[]"]}
      responses:
        200:
          schema: {description: What a dry run would have made, anyOf: [Workload, "Workload[]"]}
        201:
          schema: {description: It is stored, anyOf: [Workload, "Workload[]"]}
          headers:
            Location: {description: Of a single workload, schema: {type: string}}
            Idempotent-Replayed: {description: It was made by an earlier request, schema: {type: string}}
        409: The name is in use, or what the key made has been deleted
        422: It can never run here, or the key came with another request before

  /api/v1/workloads/{workload}:
    get:
      operationId: getWorkload
      summary: Show a workload
      responses:
        200: Workload The workload
    patch:
      operationId: updateWorkload
      summary: Change a workload that has not finished
      query:
        restart: boolean If it cannot be resized as it runs, stop it and queue it again
      body: WorkloadChange
      responses:
        200: Workload The workload
        409: It has finished, or cannot be resized as it runs
        422: It could never run here
    delete:
      operationId: deleteWorkload
      summary: Delete a finished workload, with its logs
      responses:
        204: It is deleted
        409: It has not finished

  /api/v1/workloads/{workload}/cancel:
    post:
      operationId: cancelWorkload
      summary: End a workload for good
      responses:
        200: Workload The workload, which may still be stopping

  /api/v1/workloads/{workload}/suspend:
    post:
      operationId: suspendWorkload
      summary: Stop a workload, and keep it for later
      responses:
        200: Workload The workload, which may still be stopping

  /api/v1/workloads/{workload}/resume:
    post:
      operationId: resumeWorkload
      summary: Queue a suspended workload again
      responses:
        200: Workload The workload

  /api/v1/workloads/{workload}/signal:
    post:
      operationId: signalWorkload
      summary: Send a signal to the job's process group
      body:
        required: [signal]
        additionalProperties: false
        properties:
          signal: {type: integer, minimum: 1, maximum: 64}
      responses:
        200: Workload The workload
        409: It is not running

# The fields of a spec come from model/field.c.
schemas:
  IdempotencyKey:
    description: For a day, the same request with the same key makes nothing new
    type: string
    pattern: "^[ -~]{1,255}$"
  Resources: {optional: []}
  NewResources: {additionalProperties: false}

  NewWorkload:
    additionalProperties: false
    examples:
      - {name: bert, command: [python3, train.py], resources: {gpu: "A100:0.25", memory: 4Gi}}
    properties:
      resources: NewResources
      inherit:
        description: What the job takes from its submitter. It is never shown
        additionalProperties: false
        properties:
          environment: Bytes[] Without one, the job gets PATH, HOME and USER
          current_dir: Bytes
          snapshot_dir: Bytes
          umask: {type: integer, minimum: 0, maximum: 511}
          max_open_files: Count
          max_stack_bytes: Count
          max_core_bytes: Count
          max_locked_bytes: Count

  WorkloadChange:
    additionalProperties: false
    minProperties: 1
    properties:
      resources: NewResources
      config: string In place of `resources`
      config_option: string

  State:
    type: string
    enum: [Pending, Starting, Running, Suspended, Succeeded, Failed, Cancelled]

  Summary:
    description: The fields of a Workload that a table shows
    optional: []
    properties:
      id: integer
      name: string
      parent: integer?
      owner: string
      project: string
      task: {type: object}
      members: {type: [object, "null"]}
      state: State
      reason: string
      message: string
      exit_code: integer?
      over_quota: boolean
      alerts: Alert[]
      resources: Resources
      nodes: integer?
      node: string?
      gpus: Booking[]
      simulated: boolean
      url: string?
      created_at: Time
      started_at: Time?
      finished_at: Time?
  Workload:
    description: In another user's workload, the command, the variables, the paths and the result are null
    optional: [warnings, notes, unchanged, kubernetes, starts_now]
    properties:
      id: integer? Null in a dry run
      resources: Resources
      interactive: boolean Whether it is a workspace with a terminal
      series: string Its name without the suffix
      owner: string
      uid: integer
      state: State
      reason: string One word for programs, such as OOMKilled
      message: string A sentence that says what to do
      parent: integer? The array of a member, or the caller of a task
      array_index: integer?
      root: integer? The first task of its run
      result: string? The blob that a task has returned
      members:
        description: Of an array
        type: [object, "null"]
        optional: [pending, running, suspended]
        properties: {total: integer, pending: integer, running: integer, suspended: integer,
                     succeeded: integer, failed: integer, cancelled: integer}
      exit_code: integer? Of the latest attempt
      signal: integer?
      pid: integer?
      node: string?
      gpus: Booking[]
      usage: Usage?
      progress: Progress? What the job has reported
      attempt: integer How many there have been
      attempts: Attempt[] The latest 100
      failures: integer The retries used
      retry_at: Time?
      preemptions: integer
      over_quota: boolean
      asked: Resources? With `auto_size`, what it was submitted with
      snapshot_dir: Bytes?
      url: string? The first of `urls`
      urls: string[] Where its ports are while it runs
      kubernetes:
        description: Only on a cluster, its `namespace`, and while it is placed its `pods` and `service`
        type: object
      enforced:
        description: Until it finishes, how `cpu`, `memory`, `disk`, `shm` and `devices` are held
        type: [object, "null"]
        additionalProperties: string?
      compute_shares: {type: [string, "null"], enum: ["off", fair, strict, exempt, null]}
      alerts: Alert[] The latest 20
      simulated: boolean Whether its GPUs are
      created_at: Time
      started_at: Time?
      finished_at: Time?
      warnings: string[] In the answer to a submission or a change
      notes: string[] In the answer to a submission
      unchanged: boolean It was there already
      starts_now: boolean In a dry run. If not, `reason` and `message` say why

  Booking:
    optional: [used_mib, utilization]
    properties:
      node: string
      index: integer
      uuid: string
      model: string
      whole: boolean
      request_mib: integer
      limit_mib: integer
      usable_mib: integer
      peak_mib: integer?
      used_mib: integer? While it runs
      utilization: integer? While it runs, in percent
      mig:
        type: [object, "null"]
        optional: []
        properties: {profile: string, uuid: string, start: "integer?"}

  Attempt:
    optional: []
    properties:
      number: integer
      started_at: Time?
      ended_at: Time?
      exit_code: integer?
      reason: string
      usage: Usage?
      members:
        description: One for each node
        type: array
        items:
          optional: [extended]
          properties:
            rank: integer
            node: string
            cpu_millis: integer
            memory_bytes: integer
            disk_bytes: integer
            gpus: Booking[]
            extended: string[]
            ports: {type: array, items: {optional: [], properties: {host: integer, job: integer}}}
            own_network: boolean

  Alert:
    optional: [state, resolved_at]
    properties:
      kind: string
      message: string
      at: Time
      attempt: integer
      state: {type: string, enum: [firing, resolved], description: Of an alert on a condition}
      resolved_at: Time?
