---
head:
  openapi: 3.1.0
  info:
    title: gpuslice
    summary: Gives every job exactly the GPU, CPU and memory that it needs
    description: |
      On its Unix socket the server knows each caller by their account. Over TCP every operation but a `public` one needs a token.

      An operation's `x-access` says who may use it: `anyone` who is known, the workload's `owner` and admins, or
      `admins`. With `x-job-token`, so may a job, with the token in its `GPUSLICE_JOB_TOKEN`.

      The schemas of requests give the plain forms. The server also takes what a template or a YAML file would
      leave, such as `"500"` for a number, `"yes"` for true, or one value for a list, and it ignores the fields
      that only it sets. Later versions may add fields to answers.
    license: {name: Apache-2.0, identifier: Apache-2.0}
  servers: [{url: /}]
  security: [{token: []}]
  components:
    securitySchemes:
      token: {type: http, scheme: bearer, description: From `gpuslice token create`}

# Every operation has these, unless it describes them itself.
common_errors:
  400: Bad input, or an unknown field or parameter
  401: The token is missing, unknown, revoked or expired
  403: The caller has no right to this
  404: There is no such thing
  408: The request did not arrive in time
  413: The request is too large
  429: The caller's requests are too many or too large. Try again
  503: The server has too many connections, or holds too much for them. Try again
  507: The server's disk is full

schemas:
  Problem:
    description: An error, as in RFC 9457
    optional: [field, index]
    properties:
      type: string
      title: string
      status: integer
      detail: string What is wrong, and what would work
      field: string The path of the value at fault
      index: integer Which document of a list is at fault, from 0
  Time: {type: string, format: date-time}
  Count: {type: integer, minimum: 0}
  Quantity:
    description: Written as in a flag
    type: [string, number]
    examples: [4Gi, 500m, 0.25, 30m]
  Pattern:
    description: A name, or a pattern with `*`, `?` and `[…]`
    type: string
    maxLength: 256
  Moment:
    description: A date, a time, or how long ago
    type: string
    examples: [7d, now, "2026-01-31"]
  TextMap: {type: object, additionalProperties: string}
  Bytes:
    description: A string, or if it is not UTF-8, its bytes
    anyOf:
      - string
      - {properties: {base64: string}, required: [base64], additionalProperties: false}
