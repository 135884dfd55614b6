---
tag: Streams

paths:
  /api/v1/workloads/{workload}/logs:
    get:
      operationId: getLogs
      summary: Read a workload's output
      query:
        follow: boolean Go on until it has finished
        format: {type: string, enum: [text, frames], default: text}
        attempt: {type: integer, minimum: 1, description: The default is the latest}
        offset: Count Where to resume
        tail: Count Start this many lines before the end
        keep_up: boolean The job waits for this reader, rather than cut what it has yet to read
      responses:
        200:
          description: Its output, as it was written or in frames
          content: {text/plain: {}, application/octet-stream: {}}
        429: &streams The caller has too many streams open, or asks too often

  /api/v1/workloads/{workload}/watch:
    get:
      operationId: watchWorkload
      summary: Follow a workload's state until it has finished
      responses:
        200:
          description: A Workload on a line of its own, now and at each change of state
          content: {application/x-ndjson: {}}
        429: *streams

  /api/v1/workloads/{workload}/attach:
    post:
      operationId: attachWorkload
      summary: Feed a running job's input
      headers: &upgrade
        Upgrade: {type: string, enum: [gpuslice], description: It must be given}
      responses:
        101: The connection now carries input frames
        409: It is not running, or takes no input

  /api/v1/workloads/{workload}/exec:
    post:
      operationId: execInWorkload
      summary: Run a command beside a running job
      headers: *upgrade
      body:
        additionalProperties: false
        properties:
          command: Bytes[]
          env: Bytes[]
          stdin: boolean
          separate_stderr: boolean
          terminal:
            additionalProperties: false
            properties:
              stdin: boolean
              stdout: boolean
              stderr: boolean
              rows: {type: integer, minimum: 0, maximum: 65535}
              columns: {type: integer, minimum: 0, maximum: 65535}
      responses:
        101: The connection now carries frames both ways
        409: It is not running
