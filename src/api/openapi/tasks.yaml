---
tag: Tasks

path_parameters:
  sha256: Digest

paths:
  /api/v1/workloads/{workload}/tree:
    get:
      operationId: getTree
      summary: List a workload and its descendants
      query:
        since: Count The `now_ms` of an earlier answer, to leave out what had finished by then
      responses:
        200:
          schema:
            description: The tree
            optional: []
            properties: {now_ms: integer, tasks: "Task[]"}

  /api/v1/task/result:
    put:
      operationId: putTaskResult
      summary: Give the result of the task whose token this is
      body:
        required: [blob]
        properties:
          blob: Digest
          blobs: Digest[] Those that it refers to
          final: boolean A failure that is not to be retried
      responses:
        204: It is stored
        409: The task is not running

  /api/v1/task/ends:
    get:
      operationId: watchTaskEnds
      summary: Hear of the children of the task whose token this is
      responses:
        200:
          description: A Task on a line of its own for each child that finishes from now on
          content: {application/x-ndjson: {}}
        429: The caller has too many streams open, or asks too often

  /api/v1/blobs/{sha256}:
    put:
      operationId: putBlob
      summary: Store one of the caller's blobs, or a piece of at most 4 MiB
      query:
        size: Count Of the whole blob. The default is the body's length
        offset: Count Of this piece
      requestBody:
        content: {application/octet-stream: {schema: {type: string, format: binary}}}
      responses:
        200: Blob It was there already
        201: Blob It is complete, verified and on disk
        202:
          schema: {description: Go on at `received`, optional: [], properties: {received: integer}}
    get:
      operationId: getBlob
      summary: Read one of the caller's blobs
      query:
        offset: Count Where to start
      responses:
        200: {description: Its bytes, content: {application/octet-stream: {}}}

schemas:
  Digest: {type: string, pattern: "^[0-9a-f]{64}$", description: The SHA-256 of a blob}
  Blob: {optional: [], properties: {digest: Digest, size: integer}}
  Task:
    optional: []
    properties:
      id: integer
      parent: integer?
      name: string
      task: string? The function's name
      state: State
      reason: string
      message: string
      exit_code: integer?
      result: Digest?
      attempt: integer
      gpu: string
      created_at: Time
      started_at: Time?
      finished_at: Time?
