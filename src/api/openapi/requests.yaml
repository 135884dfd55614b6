---
tag: Requests for configs

path_parameters:
  request: {type: string, minLength: 1, description: "Its id, or the config's name"}

paths:
  /api/v1/config-requests:
    get:
      operationId: listConfigRequests
      summary: List the caller's requests, or for an admin all
      query:
        pending: boolean Only those that wait for an admin
      responses:
        200: ConfigRequest[] The requests
    post:
      operationId: requestConfig
      summary: Ask for a new config
      body:
        additionalProperties: false
        required: [config]
        properties: {config: ConfigChange It needs a name, reason: Remark}
      responses:
        201: ConfigRequest The request
        409: The name is in use or has been asked for, or too many requests are pending
        422: &no_target The config's target does not exist

  /api/v1/config-requests/{request}:
    get:
      operationId: getConfigRequest
      summary: Show one of the caller's requests, or for an admin any
      responses:
        200: &request ConfigRequest The request

  /api/v1/config-requests/{request}/approve:
    post:
      operationId: approveConfigRequest
      summary: Make the config
      body:
        additionalProperties: false
        properties: {config: ConfigChange Changes to what was asked for, message: Remark}
      requestBody: &optional {required: false}
      responses:
        200: *request
        409: It is not pending, or the name is in use
        422: *no_target

  /api/v1/config-requests/{request}/decline:
    post:
      operationId: declineConfigRequest
      summary: Turn a request down
      body: &message {additionalProperties: false, properties: {message: Remark}}
      requestBody: *optional
      responses: &closed
        200: *request
        409: It is not pending

  /api/v1/config-requests/{request}/withdraw:
    post:
      operationId: withdrawConfigRequest
      summary: Take back one's own request
      body: *message
      requestBody: *optional
      responses: *closed

schemas:
  Remark: {type: [string, "null"], maxLength: 2000}
  ConfigRequest:
    optional: [warnings]
    properties:
      id: integer
      name: string The config's
      user: string
      state: {type: string, enum: [Pending, Approved, Declined, Withdrawn]}
      reason: string?
      config: ConfigChange What was asked for, or once it is approved, granted
      created_at: Time
      closed_at: Time?
      closed_by: string?
      message: string?
      warnings: string[]
