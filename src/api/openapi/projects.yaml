---
tag: Projects

path_parameters:
  project: {type: string, minLength: 1}

paths:
  /api/v1/projects:
    get:
      operationId: listProjects
      summary: List the projects
      responses:
        200: Project[] The projects
    post:
      operationId: createProject
      summary: Make a project
      query: &consent
        "yes": boolean Go ahead, though running workloads are put at risk
        dry_run: boolean Check everything, and store nothing
      body: ProjectChange It needs a name
      responses:
        200: Project What a dry run would have made
        201: Project The new project
        409: The name is in use, or running workloads would be at risk
        422: &promised More would be promised than there is

  /api/v1/projects/{project}:
    get:
      operationId: getProject
      summary: Show a project
      responses:
        200: Project The project
    patch:
      operationId: updateProject
      summary: Change a project
      query: *consent
      body: ProjectChange
      responses:
        200: Project The project
        409: Running workloads would be at risk
        422: *promised
    delete:
      operationId: deleteProject
      summary: Delete a project
      responses:
        204: It is deleted
        409: It has unfinished workloads

schemas:
  ProjectChange:
    description: Null takes a rule back
    additionalProperties: false
    examples: [{name: vision, gpu_quota: 0.5}]
    properties:
      <<: &rules
        name: {type: string, pattern: "^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$"}
        gpu_quota: number?
        gpu_limit: number?
        cpu_quota_millis: Count?
        cpu_limit_millis: Count?
        memory_quota_bytes: Count?
        memory_limit_bytes: Count?
        weight: number? Its share of what is above all quotas
        max_priority: Count?
        idle_timeout_ms: Count?
        members: string[] Without any, it is open to everybody
        default_for: string[] The users whose workloads go here unless they name another
        default_image: string?
        configs_only: boolean Resources come from configs alone
        default_config: string?
        default_gpu: string? As `--gpu` takes it
        default_cpu_millis: Count?
        default_memory_bytes: Count?
        default_disk_bytes: Count?
        max_gpu: number? Of one workload, on all of its nodes together
        max_cpu_millis: Count?
        max_memory_bytes: Count?
        max_disk_bytes: Count?
        max_nodes: Count?
      cpu_quota: Quantity?
      cpu_limit: Quantity?
      memory_quota: Quantity?
      memory_limit: Quantity?
      idle_timeout: Quantity?
      default_cpu: Quantity?
      default_memory: Quantity?
      default_disk: Quantity?
      max_cpu: Quantity?
      max_memory: Quantity?
      max_disk: Quantity?
      add_members: string[]
      remove_members: string[]

  Project:
    optional: [exposed, warnings]
    properties:
      <<: *rules
      quota: Amounts
      use: Amounts
      fair_share: Amounts
      borrowed: Amounts
      waiting: Amounts
      workloads: {optional: [], properties: {running: integer, over_quota: integer, pending: integer}}
      users:
        type: array
        items:
          optional: []
          properties: {name: string, use: Amounts, recent_share: number, pending: integer}
      exposed: Workload[] In the answer to a change, those that it puts at risk
      warnings: string[]

  Amounts:
    optional: []
    properties: {gpus: "number?", cpu_millis: "integer?", memory_bytes: "integer?"}
