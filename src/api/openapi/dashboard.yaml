---
tag: Dashboard

paths:
  /api/v1/sign-in-links:
    post:
      operationId: createSignInLink
      summary: Make a code that signs a browser in as the caller
      description: >-
        The link is `ORIGIN/#signin=CODE`. On the Unix socket, this also opens the dashboard's port on 127.0.0.1.
        A session may not ask.
      body:
        additionalProperties: false
        properties:
          port: {type: integer, minimum: 1, maximum: 65535, description: "For admins, on the Unix socket"}
          own_account: boolean On the Unix socket, only the caller's Unix account may use the code
          expires: {type: string, examples: [30s], description: "At most 5m, which is the default"}
          environment: Bytes[] For the session's workloads that have no `inherit`
      responses:
        201:
          schema:
            description: The code, which is good once
            optional: []
            properties:
              code: string
              expires_at: Time
              origin: string? Null over TCP, where the dashboard is at the address of this request
        404: The server was built without its dashboard
        409: The port cannot be had

  /api/v1/sessions:
    post:
      operationId: signIn
      summary: Exchange a code for a session's token
      security: []
      body:
        required: [code]
        additionalProperties: false
        properties: {code: string}
      responses:
        201: Token The session, which lasts for 7 days
        401: The code is unknown, used or expired

  /api/v1/sessions/current:
    delete:
      operationId: signOut
      summary: End the session whose token is sent
      responses:
        204: It has ended
        404: The token is not a session's
