---
tag: Server

path_parameters:
  token: {type: string, minLength: 1, description: The token's id}

paths:
  /api/v1/openapi.json:
    get:
      operationId: getOpenApi
      summary: Show this document
      description: It is also at `/openapi.json`.
      responses:
        200: object The document

  /api/v1/server:
    get:
      operationId: getServer
      summary: Show the server, and who it takes the caller for
      responses:
        200: Server The server

  /api/v1/server/backup:
    post:
      operationId: backUpServer
      summary: Get the server's state as a tar archive. Of a system server, only root may
      responses:
        200:
          description: In chunks, as it is made. If that fails, the connection ends before the last
          content: {application/x-tar: {}}

  /api/v1/server/stop:
    post:
      operationId: stopServer
      summary: Stop the server, and leave its jobs running
      responses:
        200: Server It stops once this is sent

  /api/v1/doctor:
    get:
      operationId: getDoctor
      summary: Check what the machine can enforce
      responses:
        200: Check[] The checks

  /api/v1/settings:
    get:
      operationId: getSettings
      summary: Show the settings
      responses:
        200: Settings Only admins see the webhook's URL
    patch:
      operationId: updateSettings
      summary: Change settings
      body: SettingsChange
      responses:
        200: Settings The settings

  /api/v1/audit:
    get:
      operationId: listAudit
      summary: List what admins have done, the latest first
      query:
        since: Moment
        until: Moment
        user: Pattern
        action: Pattern
        before: Count Only lower ids
        limit: {type: integer, minimum: 1, maximum: 1000, default: 100}
      responses:
        200: AuditEntry[] A page

  /api/v1/webhook:
    get:
      operationId: getWebhook
      summary: Show how the alert webhook fares
      responses:
        200: Webhook Its state

  /api/v1/webhook/test:
    post:
      operationId: testWebhook
      summary: Post a test message to the alert webhook
      responses:
        200:
          schema:
            description: What the receiver said
            optional: []
            properties: {delivered: boolean, status: "integer?", message: string}
        409: No webhook is set, or a test is under way

  /api/v1/tokens:
    get:
      operationId: listTokens
      summary: List the caller's tokens, or for an admin all
      responses:
        200: Token[] The tokens, without their secrets
    post:
      operationId: createToken
      summary: Make a token
      description: Only admins make them over TCP, for others, or for admins.
      body:
        additionalProperties: false
        properties:
          user: {type: string, pattern: "^[A-Za-z0-9._@][A-Za-z0-9._@-]{0,63}$"}
          admin: boolean
          expires: {type: [string, "null"], examples: [30d, never]}
          note: {type: string, maxLength: 200}
      responses:
        201: Token The new token
        409: The user has 100 already

  /api/v1/tokens/{token}:
    delete:
      operationId: deleteToken
      summary: Revoke one of the caller's tokens, or for an admin any
      responses:
        204: It is revoked

schemas:
  # The rest comes from model/settings.c.
  Settings:
    optional: []
    properties: &excluded
      excluded_gpus: {type: object, additionalProperties: boolean, description: By UUID}
  SettingsChange: {additionalProperties: false, properties: *excluded}

  Server:
    optional: []
    properties:
      running: boolean
      pid: integer
      kubernetes: boolean Whether its jobs are pods
      version: string
      home: string Its state folder
      system: boolean
      admin_group: string?
      started_at: Time
      simulated: boolean
      simulate: string? Its GPUSLICE_SIMULATE
      listen: string? The URL of its TCP port
      workloads: WorkloadCounts
      caller: {optional: [], properties: {user: string, admin: boolean}}
      blobs:
        optional: []
        properties: {count: integer, size_bytes: integer, own_size_bytes: integer, own_limit_bytes: integer}

  Check:
    optional: []
    properties: {name: string, status: {type: string, enum: [ok, warning, failed]}, detail: string}

  AuditEntry:
    optional: []
    properties:
      id: integer
      at: Time
      user: string
      token_id: string?
      action: string Such as project.create
      subject: string?
      workload_id: integer?
      outcome: {type: string, enum: [done, refused, failed, unknown]}
      details: any The request, without its secrets

  Webhook:
    optional: []
    properties:
      receiver: string?
      problem: string
      waiting: integer
      next_try_at: Time?
      messages:
        optional: []
        properties: {delivered: integer, refused: integer, expired: integer, dropped: integer}
      failed_posts: integer
      last_success_at: Time?
      last_failure:
        type: [object, "null"]
        optional: []
        properties: {at: Time, status: "integer?", message: string}

  Token:
    optional: [token]
    properties:
      id: string
      user: string
      admin: boolean
      note: string
      created_at: Time
      expires_at: Time?
      expired: boolean
      session: boolean It is a browser's, from signing in to the dashboard
      token: string The secret, which is shown only when it is made
