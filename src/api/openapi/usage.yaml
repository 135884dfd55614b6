---
tag: Usage

paths:
  /api/v1/workloads/{workload}/usage:
    get:
      operationId: getUsage
      summary: Show what an attempt has used over time
      query:
        attempt: Count The default is the latest
        since: Count In milliseconds since 1970
      responses:
        200: History Its history

  /api/v1/workloads/{workload}/manifests:
    get:
      operationId: getManifests
      summary: Show the objects of Kubernetes that run it, or would
      responses:
        200: object[] Its pods, their reservations and its Service

  /api/v1/workloads/{workload}/advice:
    get:
      operationId: getAdvice
      summary: Say what the runs of this name should ask for
      responses:
        200: Advice The advice
        409: No run has been measured yet

  /api/v1/report:
    get:
      operationId: getReport
      summary: Sum up the GPU hours that were booked, used and wasted
      query:
        since: Moment The default is 30 days ago
        until: Moment
        by:
          description: Any of project, user, name, model and day, joined by commas
          type: string
          default: project,user,name
        project: Pattern
        user: Pattern
        name: Pattern
        price: {type: array, items: string, description: "Of a GPU hour: `2.50`, or `A100=2.50`"}
      responses:
        200: Report The report

  /api/v1/metrics:
    get:
      operationId: getMetrics
      summary: Show the metrics
      description: They are also at `/metrics`.
      query:
        format: {type: string, enum: [text, json], default: text}
      responses:
        200:
          schema: Metric[] In Prometheus's form, or as JSON
          content: {text/plain: {}}

schemas:
  Usage:
    optional: []
    properties:
      sampled_at: Time?
      cpu:
        optional: []
        properties: {millis: "integer?", mean_millis: "integer?", busy_millis: "integer?", total_ms: "integer?"}
      memory: &bytes {optional: [], properties: {bytes: "integer?", peak_bytes: "integer?"}}
      disk: *bytes
      gpu:
        type: [object, "null"]
        optional: []
        properties:
          memory_bytes: integer?
          peak_memory_bytes: integer?
          utilization: integer? In percent
          mean_utilization: integer?

  History:
    optional: []
    properties:
      id: integer
      name: string
      attempt: integer
      simulated: boolean
      points:
        type: array
        items:
          optional: []
          properties:
            at: Time
            span_ms: integer
            cpu_millis: integer?
            memory_bytes: integer?
            disk_bytes: integer?
            gpu_memory_bytes: integer?
            gpu_utilization: integer?

  Advice:
    optional: []
    properties:
      name: string
      project: string
      owner: string
      simulated: boolean
      resources: Resources What to ask for
      flags: string The same, for the command line
      confidence: string
      confidence_reason: string
      follows_slice: boolean It takes whatever GPU memory it is given
      lower_bound: boolean A run ran out of memory, so it may need more
      notes: string[]
      alternatives:
        type: array
        items:
          optional: []
          properties: {kind: string, gpu: "string?", flags: "string?", available: boolean}
      gpu_hours: {optional: [], properties: {booked: number, saved: number, saved_per_run: number}}
      asked: Resources
      used:
        optional: []
        properties:
          cpu: {optional: [], properties: {busy_millis: "integer?"}}
          memory: &peak {optional: [], properties: {peak_bytes: "integer?"}}
          disk: *peak
          gpu:
            type: [object, "null"]
            optional: []
            properties: {peak_memory_bytes: "integer?", mean_utilization: "integer?"}
      gpu_memory_bytes: integer?
      runs:
        type: array
        items:
          optional: []
          properties:
            id: integer
            complete: boolean
            ran_out: boolean
            gpu_limit_bytes: integer?
            gpu_peak_bytes: integer?
            memory_peak_bytes: integer?
            cpu_busy_millis: integer?

  Report:
    optional: []
    properties:
      since: Time
      until: Time
      simulated: boolean Whether any hours are
      by: string[]
      prices: {type: array, items: {optional: [], properties: {model: "string?", per_gpu_hour: number}}}
      rows: ReportRow[]
      totals: ReportRow[] One for real hours and one for simulated ones, where there are any
      warnings: string[]

  ReportRow:
    optional: [project, user, name, model, day]
    properties:
      project: string
      user: string
      name: string
      model: string
      day: string
      simulated: boolean
      booked_gpu_hours: number
      used_gpu_hours: number?
      wasted_gpu_hours: number?
      unmeasured_gpu_hours: number
      busy_gpu_hours: number?
      wasted_percent: number?
      cost: number?
      wasted_cost: number?

  Metric:
    optional: []
    properties:
      name: string
      type: {type: string, enum: [gauge, counter]}
      help: string
      samples:
        type: array
        items:
          optional: []
          properties: {labels: TextMap, value: number}
