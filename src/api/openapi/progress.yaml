---
tag: Progress

paths:
  /api/v1/progress:
    post:
      operationId: reportProgress
      summary: Report the steps and metrics of the job whose token this is
      body: {anyOf: [ProgressReport, {type: array, items: ProgressReport, minItems: 1, maxItems: 100}]}
      responses:
        204: It is stored
        409: The job is not running
        429: It reports or asks too often

  /api/v1/workloads/{workload}/progress:
    get:
      operationId: getProgress
      summary: Show what a job has reported
      responses:
        200: ProgressHistory Its progress

schemas:
  ProgressReport:
    description: What is left out stays as it was
    additionalProperties: false
    properties: &report
      step: Count?
      total_steps: Count?
      steps_per_epoch: Count?
      epochs_completed: Count?
      best_epoch: Count?
      metrics: {type: object, additionalProperties: "number?", description: One that is not finite is null}
      message: {type: string, maxLength: 500}

  Progress: {optional: [], properties: {<<: *report, attempt: integer, at: Time}}

  ProgressHistory:
    optional: []
    properties:
      latest: Progress?
      history:
        description: By the metric's name
        type: object
        additionalProperties:
          type: array
          items: {optional: [], properties: {step: integer, at: Time, value: "number?"}}
