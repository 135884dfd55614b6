---
tag: Fine-tuning jobs

path_parameters:
  job: {type: string, pattern: "^cust-[0-9a-f]{20}$"}

paths:
  /v1/customization/jobs:
    get:
      operationId: listJobs
      summary: List your fine-tuning jobs, or as an admin all, without the history of their metrics
      query:
        page: PageNumber
        page_size: PageSize
        sort: {type: string, enum: [created_at, -created_at]}
        filter[status]: JobStatus
        filter[namespace]: string
        filter[project]: string
        filter[base_model]: string
        filter[dataset]: string Its `files_url` or, without one, its name
        filter[training_type]: TrainingType
        filter[finetuning_type]: FinetuningType
        filter[epochs]: Count
        filter[batch_size]: Count
        filter[log_every_n_steps]: Count
      responses:
        200: JobPage A page
    post:
      operationId: createJob
      summary: Run a config's trainer
      headers:
        Idempotency-Key: {type: string, pattern: "^[!-~]{1,255}$", description: Makes it safe to repeat}
        wandb-api-key: {type: string, pattern: "^[!-~]*$", description: Becomes the trainer's `WANDB_API_KEY`}
      body: NewJob
      responses:
        201: Job The new job
        409: The job of that key has been deleted
        422: The config has no target or trainer, or can never run here; or the key was used for another request

  /v1/customization/jobs/{job}:
    get:
      operationId: getJob
      summary: Show a fine-tuning job
      responses:
        200: Job The job

  /v1/customization/jobs/{job}/status:
    get:
      operationId: getJobStatus
      summary: Show its state, steps and losses
      responses:
        200: JobStatusDetails Its status

  /v1/customization/jobs/{job}/container-logs:
    get:
      operationId: getJobLogs
      summary: Show the last 2,000 lines of its trainer's output, up to 1 MiB
      responses:
        200: JobLogs Its output

  /v1/customization/jobs/{job}/cancel:
    post:
      operationId: cancelJob
      summary: Cancel a fine-tuning job
      responses:
        200: Job The job, which may still be stopping

schemas:
  JobStatus: {type: string, enum: [pending, running, cancelling, cancelled, failed, completed]}
  JobPage:
    optional: []
    properties: {object: string, pagination: Pagination, sort: string, filter: object, data: "Job[]"}

  Hyperparameters:
    additionalProperties: false
    required: [finetuning_type]
    properties:
      training_type: TrainingType
      finetuning_type: FinetuningType
      epochs: &positive {type: integer, minimum: 1, maximum: 2147483647}
      max_steps: {type: integer, minimum: -1, maximum: 2147483647}
      batch_size: *positive
      seed: {type: integer, minimum: 0, maximum: 9007199254740992}
      optimizer:
        type: string
        enum: [adam_with_cosine_annealing, adam_with_flat_lr, adamw_with_cosine_annealing, adamw_with_flat_lr]
      learning_rate: &real {type: number, minimum: 0, maximum: 1000000000000000}
      min_learning_rate: *real
      warmup_steps: &count {type: integer, minimum: 0, maximum: 2147483647}
      weight_decay: *real
      adam_beta1: &fraction {type: number, minimum: 0, maximum: 1}
      adam_beta2: *fraction
      log_every_n_steps: *count
      val_check_interval: *real
      sequence_packing_enabled: boolean
      lora:
        additionalProperties: false
        properties: {adapter_dim: *positive, alpha: *positive, adapter_dropout: *fraction, target_modules: "string[]"}
      sft:
        additionalProperties: false
        properties: {attention_dropout: *fraction, hidden_dropout: *fraction}
      dpo: object
      grpo: object
      distillation: object

  Dataset:
    description: It has `files_url`, `name` or both
    additionalProperties: false
    properties: {files_url: string, name: string, namespace: string, hf_endpoint: string,
                 format: string, split: string, limit: *positive}

  NewJob:
    additionalProperties: false
    required: [config, dataset, hyperparameters]
    examples: [{config: llama, dataset: /data/faq, hyperparameters: {finetuning_type: lora, epochs: 2}}]
    properties:
      <<: &asked
        hyperparameters: Hyperparameters
        name: string
        namespace: string
        description: string
        project: string Whose quota it counts against, if there is such a project
        output_model: string
        dataset_parameters: object
        integrations: object[]
        custom_fields: object
        ownership:
          additionalProperties: false
          properties: {created_by: "string?", updated_by: "string?", access_policies: "TextMap?"}
      config: {anyOf: [string NAME or NAMESPACE/NAME, object Only its name and namespace count]}
      dataset: {anyOf: ["string A path, a URL, or NAMESPACE/NAME", Dataset]}

  Job:
    optional: [description, dataset_parameters, integrations, custom_fields, ownership]
    properties:
      <<: *asked
      id: string Also the name of its workload
      workload: integer The id of its workload
      config: string
      dataset: Dataset
      output_path: string Where the trainer is to write, as it sees that
      config_snapshot:
        optional: []
        properties: {base_model: string, max_seq_length: integer, precision: Precision,
                     training_option: TrainingOption, prompt_template: "string?"}
      status: JobStatus
      status_details: JobStatusDetails
      warnings: {type: array, items: {optional: [], properties: {message: string}}}
      created_at: Time
      updated_at: Time

  JobStatusDetails:
    optional: []
    properties:
      status: JobStatus
      created_at: Time
      updated_at: Time
      elapsed_time: number The seconds that it has run
      percentage_done: number
      steps_completed: integer
      steps_per_epoch: integer?
      epochs_completed: integer
      best_epoch: integer?
      train_loss: number? The latest
      val_loss: number? The latest
      metrics: JobMetrics?
      status_logs: {type: array, items: {optional: [], properties: {updated_at: Time, message: string, detail: string}}}

  JobMetrics:
    optional: []
    properties:
      keys: string[] Those that it has reported
      metrics:
        type: object
        additionalProperties:
          type: array
          items: {optional: [], properties: {step: integer, timestamp: Time, value: "number?"}}

  JobLogs:
    optional: []
    properties:
      entries:
        description: One, under the job's id
        type: object
        additionalProperties:
          optional: []
          properties:
            object: string
            status: object Of its workload
            events: object[]
            logs: {optional: [], properties: {trainer: string}}
      error: object? If it failed, its `exception_type`, `message` and `timestamp`
