openapi: 3.1.0
info:
  title: hutch runner
  version: "1"
  description: |
    HTTP and JSON on `api.sock` in the runner's runtime directory. The two operations tagged `agent` are
    instead on each agent's own socket, `/run/hutch/agent.sock` inside its sandbox.
    Later releases may add members to replies, and event types.
  license: {name: MIT, identifier: MIT}
paths:
  /v1/agents:
    get:
      operationId: listAgents
      summary: List the agents
      responses:
        "200":
          description: Every agent, by id
          content:
            application/json:
              schema:
                type: object
                required: [agents]
                properties:
                  agents: {type: array, items: {$ref: "#/components/schemas/Agent"}}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: provisionAgent
      summary: Provision an idle sandbox and its socket
      parameters: [{$ref: "#/components/parameters/IdempotencyKey"}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [id]
              additionalProperties: false
              properties:
                id: {type: string, description: One safe path element of at most 64 bytes}
                project: {type: string, description: "Absolute, or relative to the first --projects, which is the default"}
                profiles: {type: array, maxItems: 64, items: {type: string}}
      responses:
        "201": {$ref: "#/components/responses/Agent"}
        default: {$ref: "#/components/responses/Error"}
  /v1/agents/{id}:
    parameters: [{$ref: "#/components/parameters/Id"}]
    get:
      operationId: getAgent
      summary: One agent's status
      responses:
        "200": {$ref: "#/components/responses/Agent"}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: removeAgent
      summary: End the sandbox and remove the agent; an unknown id is no error
      parameters: [{$ref: "#/components/parameters/IdempotencyKey"}]
      requestBody: {$ref: "#/components/requestBodies/Grace"}
      responses:
        "200":
          description: The agent is gone
          content:
            application/json:
              schema:
                type: object
                required: [id, removed, report]
                properties:
                  id: {type: string}
                  removed: {type: boolean, description: False if there was no such agent}
                  report: {type: [object, "null"], description: As `hutch run --report` writes it}
        default: {$ref: "#/components/responses/Error"}
  /v1/agents/{id}/start:
    parameters: [{$ref: "#/components/parameters/Id"}]
    post:
      operationId: startAgent
      summary: Start the one main command; a second is 409
      parameters: [{$ref: "#/components/parameters/IdempotencyKey"}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [command]
              additionalProperties: false
              properties:
                command: {$ref: "#/components/schemas/Command"}
                env: {$ref: "#/components/schemas/Environment"}
                cwd: {type: string, description: Relative to the project}
      responses:
        "200": {$ref: "#/components/responses/Agent"}
        default: {$ref: "#/components/responses/Error"}
  /v1/agents/{id}/exec:
    parameters: [{$ref: "#/components/parameters/Id"}]
    post:
      operationId: execInAgent
      summary: Run a command to its end
      parameters: [{$ref: "#/components/parameters/IdempotencyKey"}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [command]
              additionalProperties: false
              properties:
                command: {$ref: "#/components/schemas/Command"}
                env: {$ref: "#/components/schemas/Environment"}
                cwd: {type: string, description: Relative to the project}
                stdin: {type: string}
                timeout_ms: {type: integer, minimum: 0, default: 600000, description: 0 means none}
      responses:
        "200":
          description: The command has ended
          content:
            application/json:
              schema:
                type: object
                required: [exit_code, signal, error, stdout, stderr, timed_out, truncated]
                properties:
                  exit_code: {type: integer}
                  signal: {type: [integer, "null"]}
                  error: {type: [string, "null"], description: Why it could not be started}
                  stdout: {type: string}
                  stderr: {type: string}
                  stdout_base64: {type: string, description: "The exact bytes, if they are not UTF-8"}
                  stderr_base64: {type: string, description: "The exact bytes, if they are not UTF-8"}
                  timed_out: {type: boolean}
                  truncated: {type: boolean, description: A stream was cut at 4 MiB}
        default: {$ref: "#/components/responses/Error"}
  /v1/agents/{id}/stop:
    parameters: [{$ref: "#/components/parameters/Id"}]
    post:
      operationId: stopAgent
      summary: End the main command, if it is running; the sandbox stays
      parameters: [{$ref: "#/components/parameters/IdempotencyKey"}]
      requestBody: {$ref: "#/components/requestBodies/Grace"}
      responses:
        "200": {$ref: "#/components/responses/Agent"}
        default: {$ref: "#/components/responses/Error"}
  /v1/agents/{id}/messages:
    parameters: [{$ref: "#/components/parameters/Id"}]
    post:
      operationId: sendMessage
      summary: Send the agent a control message
      parameters: [{$ref: "#/components/parameters/IdempotencyKey"}]
      requestBody:
        required: true
        description: Any JSON value of up to 64 KiB. The agent reads it as `data`.
        content:
          application/json:
            schema: {}
      responses:
        "201": {$ref: "#/components/responses/Stored"}
        default: {$ref: "#/components/responses/Error"}
  /v1/events:
    get:
      operationId: readEvents
      summary: Read or follow all events
      parameters: [{$ref: "#/components/parameters/After"}, {$ref: "#/components/parameters/Follow"}]
      responses:
        "200": {$ref: "#/components/responses/Events"}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: publishEvent
      tags: [agent]
      summary: Publish an event of up to 64 KiB, as the agent whose socket this is
      parameters: [{$ref: "#/components/parameters/IdempotencyKey"}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [type]
              additionalProperties: false
              properties:
                type: {type: string, description: Plain text of up to 64 bytes that does not start with `hutch.`}
                data: {}
      responses:
        "201": {$ref: "#/components/responses/Stored"}
        default: {$ref: "#/components/responses/Error"}
  /v1/messages:
    get:
      operationId: readMessages
      tags: [agent]
      summary: Read or follow the messages for the agent whose socket this is
      parameters: [{$ref: "#/components/parameters/After"}, {$ref: "#/components/parameters/Follow"}]
      responses:
        "200": {$ref: "#/components/responses/Events"}
        default: {$ref: "#/components/responses/Error"}
  /v1/health:
    get:
      operationId: getHealth
      summary: 200, or 503 while the store can't be written
      responses:
        "200":
          description: The runner works
          content:
            application/json:
              schema:
                type: object
                required: [ok, version, runner, last_seq, broker]
                properties:
                  ok: {const: true}
                  version: {type: string}
                  runner: {type: string, description: Its name in a fleet}
                  last_seq: {type: integer}
                  broker: {enum: [none, connected, disconnected]}
        default: {$ref: "#/components/responses/Error"}
  /metrics:
    get:
      operationId: getMetrics
      summary: Metrics for Prometheus
      responses:
        "200":
          description: The text exposition format
          content:
            text/plain:
              schema: {type: string}
        default: {$ref: "#/components/responses/Error"}
components:
  parameters:
    Id: {name: id, in: path, required: true, schema: {type: string}}
    After:
      name: after
      in: query
      description: The last `seq` already seen. 0 starts at the oldest that is kept.
      schema: {type: integer, minimum: 0, default: 0}
    Follow:
      name: follow
      in: query
      description: 1 keeps the reply open for new lines.
      schema: {enum: [0, 1], default: 0}
    IdempotencyKey:
      name: Idempotency-Key
      in: header
      description: "A repeat of a request that succeeded does nothing, and gets the first reply with `Idempotent-Replayed: true`."
      schema: {type: string, minLength: 1, maxLength: 255}
  requestBodies:
    Grace:
      content:
        application/json:
          schema:
            type: object
            additionalProperties: false
            properties:
              grace_ms: {type: integer, minimum: 0, default: 5000, description: Between TERM and KILL}
  responses:
    Agent:
      description: The agent's status
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Agent"}
    Stored:
      description: It is on disk
      content:
        application/json:
          schema:
            type: object
            required: [seq]
            properties:
              seq: {type: integer}
    Events:
      description: One event on each line
      content:
        application/x-ndjson:
          schema: {$ref: "#/components/schemas/Event"}
    Error:
      description: A refusal, or a failure of the runner
      content:
        application/json:
          schema:
            type: object
            required: [error]
            properties:
              error:
                type: object
                required: [code, message]
                properties:
                  code:
                    enum: [bad_request, bad_json, bad_id, socket_path_too_long, forbidden, project_not_offered,
                           profile_not_offered, not_found, timeout, agent_exists, already_started, agent_lost,
                           sandbox_ended, cursor_expired, too_large, sandbox_refused, key_reused, rate_limited,
                           too_many_connections, header_too_large, internal, store_unavailable, shutting_down]
                  message: {type: string}
  schemas:
    Command: {type: array, minItems: 1, items: {type: string}}
    Environment: {type: object, additionalProperties: {type: string}}
    Agent:
      type: object
      required: [id, state, project, profiles, sandbox, socket, command, exit_code]
      properties:
        id: {type: string}
        state:
          enum: [idle, running, exited, ended, lost]
          description: "`ended`: the sandbox is gone, as after a timeout. `lost`: it went with a runner that crashed."
        project: {type: string}
        profiles: {type: array, items: {type: string}}
        sandbox: {type: string, description: "Its name for `hutch exec`, and its draft's"}
        socket: {type: string}
        command: {type: [array, "null"], items: {type: string}}
        exit_code: {type: [integer, "null"]}
        job: {type: string}
    Event:
      type: object
      required: [seq, time_ms, agent, type, data]
      properties:
        seq: {type: integer}
        time_ms: {type: integer, description: Since the Unix epoch}
        agent: {type: [string, "null"]}
        job: {type: string}
        type: {type: string, description: The runner's own start with `hutch.`}
        data: {}
