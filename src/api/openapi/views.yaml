---
tag: Views

paths:
  /api/v1/search:
    get:
      operationId: searchWorkloads
      summary: Find workloads, and give one page of them in brief
      query:
        q:
          type: string
          maxLength: 256
          description: Up to 8 words. Each is in the name, owner or project, in either case, or is the id
        state: {type: string, examples: ["Pending,Running"], description: "States, with commas between"}
        type: {type: string, examples: [workspace], description: "Types, with commas between"}
        project: string
        owner: string
        mine: boolean Only the caller's
        parent: Count Only the members or tasks of this id
        top_level: boolean Leave out members and tasks that have a parent
        sort:
          type: string
          pattern: "^-?(id|name|state|owner|project|type|started_at|finished_at|duration)$"
          default: "-id"
        offset: Count
        limit: {type: integer, minimum: 0, maximum: 500, default: 50}
      responses:
        200:
          schema:
            description: A page
            optional: []
            properties:
              total: integer Of all pages
              rows: Row[]
              states: {type: object, additionalProperties: integer, description: The totals that each state would give}
              owners: Bytes[] Of all workloads
              projects: string[] Of all workloads

  /api/v1/overview:
    get:
      operationId: getOverview
      summary: Show every GPU with who is on it, and the head of the queue
      query:
        node: string Only this one's GPUs
        brief: boolean Leave out each GPU's tenants, instances and foreign processes
        queue: {type: integer, minimum: 0, maximum: 500, default: 20, description: The most rows}
      responses:
        200: Overview The overview

  /api/v1/changes:
    get:
      operationId: awaitChanges
      summary: Wait until something has changed
      query:
        after: Count The latest answer's revision. Without it, the answer comes at once
        topics: {type: string, examples: ["workloads,admin"], description: "With commas between. The default is all"}
        wait_ms: {type: integer, minimum: 0, maximum: 25000, default: 25000}
      responses:
        200:
          schema:
            description: What to ask for again, which is nothing if the time ran out
            optional: []
            properties:
              revision: integer
              changed: {type: array, items: {type: string, enum: [workloads, usage, cluster, admin]}}
        429: The caller has too many streams open

schemas:
  Row:
    description: A workload in brief. Its GPU memory is summed over its GPUs
    optional: []
    properties:
      id: integer
      name: string
      project: string
      owner: string
      type: string
      state: State
      reason: string
      message: string
      exit_code: integer?
      parent: integer?
      root: integer?
      array_index: integer?
      members: {type: [object, "null"], additionalProperties: integer}
      task: string? The name of its task
      priority: integer?
      over_quota: boolean
      resources: Resources
      gpu: string What it asks for, for people
      request_mib: integer?
      limit_mib: integer?
      used_mib: integer?
      peak_mib: integer?
      utilization: integer? In percent. Now, or once it has ended its mean
      alerts_firing: integer
      node: string?
      url: string?
      attempt: integer
      created_at: Time
      started_at: Time?
      finished_at: Time?

  Overview:
    optional: []
    properties:
      simulated: boolean
      workloads: WorkloadCounts
      queue: Row[] By priority and then age. Of an array, only the first member that waits
      nodes:
        type: array
        items:
          optional: [gpu_problem]
          properties:
            name: string
            cpu: {optional: [], properties: {total_millis: integer, booked_millis: integer}}
            memory: {optional: [], properties: {total_bytes: integer, booked_bytes: integer}}
            gpu_problem: string
            gpus: OverviewGpu[]

  OverviewGpu:
    description: As a Gpu, less what is zero, false or empty
    optional: [lent_mib, foreign_mib, excluded, problem, mig, foreign_processes, instances, tenants]
    properties:
      index: integer
      model: string
      usable_mib: integer
      booked_mib: integer
      used_mib: integer?
      utilization: integer?
      lent_mib: integer
      foreign_mib: integer
      excluded: boolean
      problem: string
      mig: boolean
      foreign_processes: ForeignProcess[]
      instances: MigInstance[]
      tenants:
        type: array
        items:
          optional: [mig]
          properties:
            id: integer
            name: string
            project: string
            owner: string
            request_mib: integer
            limit_mib: integer
            used_mib: integer? What is above the request is borrowed
            utilization: integer?
            mig: {optional: [], properties: {profile: string, uuid: string}}
