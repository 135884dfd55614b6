---
tag: Targets and configs

path_parameters:
  namespace: &namespace {type: string, pattern: "^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$", examples: [default]}
  name: &name {type: string, pattern: "^[A-Za-z0-9][A-Za-z0-9._@+:-]{0,254}$"}

paths:
  /v1/customization/targets:
    get:
      operationId: listTargets
      summary: List the targets, which are models
      query:
        <<: &paging
          page: PageNumber
          page_size: PageSize
          filter[name]: string
          filter[namespace]: string
        sort: {type: string, pattern: "^-?(created_at|updated_at|name|namespace|num_parameters)$"}
        filter[base_model]: string
        filter[enabled]: boolean
        filter[status]: string
      responses:
        200: TargetPage A page
    post:
      operationId: createTarget
      summary: Make a target
      query: &dry_run
        dry_run: boolean Check everything, and store nothing
      body: TargetChange It needs `num_parameters` and `precision`
      responses:
        200: Target What a dry run would have made
        201: Target The new target
        409: &taken The name is in use
        422: &full There are 2,000 already

  /v1/customization/targets/{namespace}/{name}:
    get:
      operationId: getTarget
      summary: Show a target
      responses:
        200: Target The target
    patch:
      operationId: updateTarget
      summary: Change a target
      query: *dry_run
      body: TargetChange
      responses:
        200: Target The target
    put:
      operationId: putTarget
      summary: Make or replace a target
      query: *dry_run
      body: TargetChange
      responses:
        200: Target The target
        201: Target The new target
        422: *full
    delete:
      operationId: deleteTarget
      summary: Delete a target
      responses:
        200: Receipt It is deleted
        409: A config uses it

  /v1/customization/configs:
    get:
      operationId: listConfigs
      summary: List the configs, which are the shapes of job on offer
      query:
        <<: *paging
        sort: {type: string, pattern: "^-?(created_at|updated_at|name|namespace|target_enabled|num_parameters)$"}
        filter[training_type]: TrainingType
        filter[finetuning_type]: FinetuningType
        filter[target_name]: string
        filter[target_base_model]: string
        filter[target_enabled]: boolean
        filter[enabled]: boolean The same as the one before
      responses:
        200: ConfigPage A page
    post:
      operationId: createConfig
      summary: Make a config
      query: *dry_run
      body: ConfigChange
      responses:
        200: Config What a dry run would have made
        201: Config The new config
        409: *taken
        422: &no_target Its target does not exist, or there are 2,000 already

  /v1/customization/configs/{namespace}/{name}:
    get:
      operationId: getConfig
      summary: Show a config
      responses:
        200: Config The config
    patch:
      operationId: updateConfig
      summary: Change a config, which leaves accepted jobs as they are
      query: *dry_run
      body: ConfigChange
      responses:
        200: Config The config
        409: A target that comes with it differs from the one of that name
        422: *no_target
    put:
      operationId: putConfig
      summary: Make or replace a config
      query: *dry_run
      body: ConfigChange
      responses:
        200: Config The config
        201: Config The new config
        409: A target that comes with it differs from the one of that name
        422: *no_target
    delete:
      operationId: deleteConfig
      summary: Delete a config
      responses:
        200: Receipt It is deleted
        409: It is a project's default

schemas:
  PageNumber: {type: integer, minimum: 1, maximum: 2147483647, default: 1}
  PageSize: {type: integer, minimum: 1, maximum: 1000, default: 10}
  Pagination:
    optional: []
    properties: {page: integer, page_size: integer, current_page_size: integer,
                 total_pages: integer, total_results: integer}
  TargetPage:
    optional: []
    properties:
      <<: &page {object: string, pagination: Pagination, sort: string, filter: object}
      data: Target[]
  ConfigPage: {optional: [], properties: {<<: *page, data: "Config[]"}}
  Receipt: {optional: [], properties: {id: string, deleted_at: Time, message: string}}

  Precision: {type: string, enum: [int8, bf16, fp16, fp32, fp8-mixed, bf16-mixed]}
  TrainingType: {type: string, enum: [sft, dpo, distillation, grpo]}
  FinetuningType: {type: string, enum: [lora, lora_merged, all_weights]}
  Positive: {type: integer, minimum: 1, maximum: 1048576}

  TargetChange:
    description: &change Keys may also be in camelCase. In a change, null removes a field
    additionalProperties: false
    examples: [{name: llama-8b, num_parameters: 8000000000, precision: bf16}]
    properties: &target
      <<: &entry
        name: *name
        namespace: *namespace
        description: string?
        project: string?
        custom_fields: object?
      base_model: string?
      enabled: boolean?
      num_parameters: {type: integer, minimum: 0, maximum: 1000000000000000}
      precision: Precision
      model_path: string?
      model_uri: string?
      hf_endpoint: string?
      tokenizer: object?

  Target:
    required: [name, namespace, base_model, enabled, num_parameters, precision, model_path, status]
    properties:
      <<:
        - *target
        - &kept
          id: string
          created_at: Time
          updated_at: Time
          warning_message: string?
          outcome: {type: string, enum: [created, changed, unchanged], description: In the answer to a PUT}
      status: string

  ConfigChange:
    description: *change
    additionalProperties: false
    examples: [{name: small, resources: {gpu: 0.25, cpu: 2, memory: 8Gi}}]
    properties:
      <<: &config
        <<:
          - *entry
          - &runs
            resources: NewResources?
            image: Bytes?
            command: {description: The trainer, anyOf: ["Bytes[]?", "Bytes A line for the shell"]}
            env: Bytes[]?
        volumes: Bytes[]?
        output_dir: string? The folder in which each fine-tuning job gets one of its own
        num_nodes: Positive?
        max_seq_length: Count?
        training_precision: Precision?
        prompt_template: string?
        chat_prompt_template: string?
        dataset_schemas: object[]?
        ownership:
          additionalProperties: false
          properties: {created_by: "string?", updated_by: "string?", access_policies: "TextMap?"}
        pod_spec:
          additionalProperties: false
          properties:
            <<: &placement {node_selectors: "TextMap?", tolerations: "Toleration[]?"}
            node_affinity: object? As Kubernetes has it
            annotations: TextMap?
      target: {description: Its name or its document, anyOf: ["string?", TargetChange]}
      training_options: TrainingOptionChange[]
      add_training_options: TrainingOptionChange[]
      remove_training_options: TrainingOptionChange[]
      node_selectors: TextMap? In place of the one in `pod_spec`
      tolerations: Toleration[]? In place of those in `pod_spec`

  Config:
    required: [name, namespace, training_options, max_seq_length]
    properties:
      <<:
        - *config
        - *kept
        - &verdict
          runnable: boolean Whether the present hardware can run it
          reason: string? Why it cannot
      target: Target
      training_options: TrainingOption[]

  TrainingOptionChange:
    additionalProperties: false
    required: [training_type, finetuning_type]
    properties: &option
      <<: [*runs, *placement]
      training_type: TrainingType
      finetuning_type: FinetuningType
      num_gpus: Count On each node
      num_nodes: Positive
      micro_batch_size: {type: integer, minimum: 1, maximum: 2147483647}
      tensor_parallel_size: Positive
      pipeline_parallel_size: Positive
      data_parallel_size: {type: integer, minimum: 1}
      expert_model_parallel_size: Positive
      use_sequence_parallel: boolean

  TrainingOption:
    required: [training_type, finetuning_type, num_gpus, num_nodes, micro_batch_size]
    properties: {<<: [*option, *verdict]}

  Toleration:
    additionalProperties: false
    properties:
      key: string
      operator: {type: string, enum: [Equal, Exists]}
      value: string
      effect: {type: string, enum: [NoSchedule, PreferNoSchedule, NoExecute, ""]}
      tolerationSeconds: {type: integer, minimum: 0, maximum: 2147483647}
