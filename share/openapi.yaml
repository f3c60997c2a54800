openapi: 3.1.0
info:
  title: hutch runner
  version: "1"
  description: |
    HTTP and JSON on `api.sock` in the runner's runtime directory, and with a bearer token on `--listen`. The two operations tagged `agent` are
    instead on each agent's own socket, `/run/hutch/agent.sock` inside its sandbox.
    Later releases may add members to replies, and event types.
  license: {name: MIT, identifier: MIT}
security: [{}, {token: []}]
paths:
  /v1/agents:
    get:
      operationId: listAgents
      summary: List the agents
      parameters:
        - {$ref: "#/components/parameters/Label"}
        - {$ref: "#/components/parameters/Limit"}
        - {name: state, in: query, description: Any of these, schema: {type: array, items: {type: string}}}
        - {name: after, in: query, description: The last page's `next`, schema: {type: string}}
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
                  next: {type: string, description: Set if there are more}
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
                policy: {type: object, description: "A profile as JSON, within the operator's --ceiling"}
                labels: {$ref: "#/components/schemas/Labels"}
                from:
                  description: Start in a draft that is a copy of another agent's. What is left out is as in that one.
                  type: object
                  required: [agent]
                  additionalProperties: false
                  properties:
                    agent: {type: string}
                    checkpoint: {type: string, description: "By default, as it is now"}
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
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                grace_ms: {type: integer, minimum: 0, default: 5000, description: Between TERM and KILL}
                discard: {type: boolean, default: false, description: Also discard its draft}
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
                  truncated: {type: boolean, description: "A stream was cut at 4 MiB, or where the runner's disk was full"}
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
  /v1/agents/{id}/files:
    parameters:
      - {$ref: "#/components/parameters/Id"}
      - name: path
        in: query
        required: true
        description: A regular file in the sandbox, absolute or relative to where its commands start
        schema: {type: string}
    get:
      operationId: readFile
      summary: Read a file of any size, with the sandbox's own view and rights
      responses:
        "200":
          description: Its bytes
          content:
            application/octet-stream:
              schema: {type: string, contentMediaType: application/octet-stream}
        default: {$ref: "#/components/responses/Error"}
    put:
      operationId: writeFile
      summary: Write a file of any size in place, with the sandbox's own view and rights, and make its folders
      requestBody:
        description: Its bytes. If they are cut short, the file keeps those that came.
        content:
          application/octet-stream:
            schema: {type: string, contentMediaType: application/octet-stream}
      responses:
        "200":
          description: All of it is written
          content:
            application/json:
              schema:
                type: object
                required: [path, size]
                properties: {path: {type: string}, size: {type: integer}}
        default: {$ref: "#/components/responses/Error"}
  /v1/agents/{id}/diff:
    parameters: [{$ref: "#/components/parameters/Id"}]
    get:
      operationId: getDiff
      summary: What it has changed in its project, or in a folder of its image
      description: |
        The project's patch is as `hutch diff` prints it, and needs a draft or `files.undo`. A folder of the image is compared
        with what the image has there. That patch's paths are relative to the folder; it has ignored files too, and no `.git`.
      parameters:
        - {name: from, in: query, description: Only what changed after this checkpoint, schema: {type: string}}
        - {name: all, in: query, description: Also ignored and very large files, schema: {enum: [0, 1]}}
        - name: path
          in: query
          description: Only these paths of the project. Or one absolute path of a folder of the image, such as `/testbed`, without `from`.
          schema: {type: array, items: {type: string}}
      responses:
        "200":
          description: A patch for `git apply`
          headers:
            Hutch-Notes: {description: What the patch leaves out, schema: {type: string}}
          content:
            text/x-diff:
              schema: {type: string}
        default: {$ref: "#/components/responses/Error"}
  /v1/agents/{id}/apply:
    parameters: [{$ref: "#/components/parameters/Id"}]
    post:
      operationId: applyDraft
      summary: Land its draft in the project. A conflict or a protected file is 409, and changes nothing.
      parameters: [{$ref: "#/components/parameters/IdempotencyKey"}]
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                paths: {$ref: "#/components/schemas/Texts"}
                merge: {type: boolean}
                markers: {type: boolean, description: "Merge, and write conflict markers where that fails"}
      responses:
        "200":
          description: It has landed
          content:
            application/json:
              schema:
                type: object
                required: [files, merged, with_markers, notes]
                properties:
                  files: {type: integer}
                  merged: {type: integer}
                  with_markers: {$ref: "#/components/schemas/Texts"}
                  incomplete: {type: boolean, description: "Some of the draft still waits, such as commits on a branch."}
                  notes: {$ref: "#/components/schemas/Texts"}
        default: {$ref: "#/components/responses/Error"}
  /v1/agents/{id}/checkpoints:
    parameters: [{$ref: "#/components/parameters/Id"}]
    get:
      operationId: listCheckpoints
      summary: Its checkpoints, the oldest first
      responses:
        "200":
          description: The checkpoints
          content:
            application/json:
              schema:
                type: object
                required: [checkpoints]
                properties:
                  checkpoints:
                    type: array
                    items:
                      type: object
                      required: [label, time, by]
                      properties: {label: {type: string}, time: {type: string}, by: {enum: [hutch, user, command]}}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: takeCheckpoint
      summary: Save its files as they are now
      parameters: [{$ref: "#/components/parameters/IdempotencyKey"}]
      requestBody:
        content:
          application/json:
            schema: {type: object, additionalProperties: false, properties: {label: {type: string}}}
      responses:
        "201":
          description: It is saved
          content:
            application/json:
              schema: {type: object, required: [label], properties: {label: {type: string}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/agents/{id}/grants:
    parameters: [{$ref: "#/components/parameters/Id"}, {$ref: "#/components/parameters/IdempotencyKey"}]
    post:
      operationId: grant
      summary: As `hutch grant`, within the ceiling. It answers the requests that it covers.
      requestBody: {$ref: "#/components/requestBodies/Options"}
      responses:
        "200": {$ref: "#/components/responses/Notes"}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: revoke
      summary: As `hutch revoke`
      requestBody: {$ref: "#/components/requestBodies/Options"}
      responses:
        "200": {$ref: "#/components/responses/Notes"}
        default: {$ref: "#/components/responses/Error"}
  /v1/agents/{id}/requests:
    parameters: [{$ref: "#/components/parameters/Id"}]
    get:
      operationId: listRequests
      summary: What an agent whose policy has `ask` waits for
      responses:
        "200":
          description: The requests
          content:
            application/json:
              schema:
                type: object
                required: [requests]
                properties:
                  requests:
                    type: array
                    items:
                      type: object
                      required: [id, options, reason]
                      properties:
                        id: {type: integer}
                        options: {$ref: "#/components/schemas/Texts"}
                        reason: {type: string, description: It may be the agent's own words}
        default: {$ref: "#/components/responses/Error"}
  /v1/agents/{id}/requests/{request}:
    parameters: [{$ref: "#/components/parameters/Id"}, {name: request, in: path, required: true, schema: {type: integer}}]
    delete:
      operationId: refuseRequest
      summary: Say no
      parameters: [{$ref: "#/components/parameters/IdempotencyKey"}]
      responses:
        "200":
          description: The agent has heard
          content:
            application/json:
              schema: {type: object, required: [id], properties: {id: {type: integer}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/agents/{id}/secrets/{name}:
    parameters: [{$ref: "#/components/parameters/Id"}, {name: name, in: path, required: true, schema: {type: string}}]
    put:
      operationId: setSecret
      summary: Set or rotate the secret of the relay of this name
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, required: [secret], properties: {secret: {type: string, maxLength: 16384}}}
      responses:
        "200":
          description: The relay's next request has it
          content:
            application/json:
              schema: {type: object, required: [name], properties: {name: {type: string}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/events:
    get:
      operationId: readEvents
      summary: Read or follow the events
      parameters:
        - {$ref: "#/components/parameters/After"}
        - {$ref: "#/components/parameters/Follow"}
        - {$ref: "#/components/parameters/Label"}
        - {$ref: "#/components/parameters/Limit"}
        - {name: agent, in: query, description: Any of these, schema: {type: array, items: {type: string}}}
        - name: type
          in: query
          description: Any of these, where a `*` at the end stands for the rest. `hutch.gap` always passes.
          schema: {type: array, items: {type: string}}
        - name: gaps
          in: query
          description: 1 reads on where an agent's events gave way to a `hutch.gap`, instead of a 410. A filter or limit implies it.
          schema: {enum: [0, 1], default: 0}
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
      summary: 200, or 503 while the store can't be written or the runner drains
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
                  takes_jobs: {type: boolean, description: "False outside a fleet, and while it is unfit"}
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
  securitySchemes:
    token: {type: http, scheme: bearer}
  parameters:
    Label:
      name: label
      in: query
      description: KEY=VALUE; an agent must have all of them.
      schema: {type: array, items: {type: string}}
    Limit: {name: limit, in: query, schema: {type: integer, minimum: 1}}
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
    Options:
      required: true
      content:
        application/json:
          schema:
            type: object
            required: [options]
            additionalProperties: false
            properties:
              options: {$ref: "#/components/schemas/Texts", description: 'Such as ["--allow", "example.org"]'}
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
    Notes:
      description: Running commands see the change
      content:
        application/json:
          schema: {type: object, required: [notes], properties: {notes: {$ref: "#/components/schemas/Texts"}}}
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
                           too_many_connections, header_too_large, internal, store_unavailable, shutting_down,
                           unauthorized, bad_policy, beyond_ceiling, too_many_agents, no_history, conflict, agent_paused,
                           too_many]
                  message: {type: string}
  schemas:
    Command: {type: array, minItems: 1, items: {type: string}}
    Texts: {type: array, items: {type: string}}
    Environment: {type: object, additionalProperties: {type: string}}
    Labels: {type: object, maxProperties: 64, additionalProperties: {type: string}}
    Agent:
      type: object
      required: [id, state, project, profiles, sandbox, socket, command, exit_code]
      properties:
        id: {type: string}
        state:
          enum: [idle, running, exited, ended, lost, paused]
          description: "`ended`: the sandbox is gone, as after a timeout. `lost`: it went with a runner that crashed."
        project: {type: string, description: Empty for a sandbox that was made through E2B's protocol}
        profiles: {type: array, items: {type: string}}
        labels: {$ref: "#/components/schemas/Labels"}
        draft: {type: boolean}
        sandbox: {type: string, description: "Its name for `hutch exec`, and its draft's"}
        socket: {type: string}
        command: {type: [array, "null"], items: {type: string}}
        exit_code: {type: [integer, "null"]}
        signal: {type: integer}
        timed_out: {const: true, description: "The policy's time limit ended the main command, whose `exit_code` is then 124"}
        job: {type: string}
        usage:
          description: Missing if the agent has no sandbox any more
          type: object
          required: [cpu_ms, memory_bytes, processes, sent_bytes, received_bytes, output_bytes]
          properties:
            cpu_ms: {type: integer}
            memory_bytes: {type: integer, description: "Resident, and not backed by a file"}
            processes: {type: integer}
            sent_bytes: {type: integer, description: Through the gateway}
            received_bytes: {type: integer}
            output_bytes: {type: integer, description: Of the main command}
            disk_bytes: {type: integer, description: Under --agent-disk}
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
