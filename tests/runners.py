"""A runner under test. Every reply is checked against the OpenAPI file."""

import http.client
import json
import re
import socket

import jsonschema
import yaml

from harness import HUTCH, PREFIX, wait_until

SPEC = yaml.safe_load((PREFIX / "share/hutch/openapi.yaml").read_text())


def check_reply(method, path, response, text):
    route = re.sub(r"^/v1/agents/[^/]+", "/v1/agents/{id}", path.partition("?")[0])
    responses = SPEC["paths"].get(route, {}).get(method.lower(), {}).get("responses")
    described = {"$ref": "/Error"} if response.status >= 400 else responses[str(response.status)]
    if "$ref" in described:
        described = SPEC["components"]["responses"][described["$ref"].rpartition("/")[2]]
    kind = response.headers.get_content_type()
    validator = jsonschema.Draft202012Validator(
        {**described["content"][kind]["schema"], "components": SPEC["components"]}
    )
    values = [text] if kind == "text/plain" else [json.loads(line) for line in text.split("\n")[:-1]]
    for value in values[:200]:
        validator.validate(value)
    return values if kind == "application/x-ndjson" else values[0]


def dial(path):
    connection = http.client.HTTPConnection("hutch")
    connection.sock = socket.socket(socket.AF_UNIX)
    connection.sock.connect(str(path))
    return connection


class Runner:
    def __init__(self, host, *flags, name="r", runtime=None):
        self.host, self.flags = host, flags
        self.runtime, self.state = runtime or host.root / name, host.root / f"{name}-state"
        self.api = self.runtime / "api.sock"
        self.log = host.root / f"{name}.log"
        self.start()

    def command(self):
        return [HUTCH, "serve", "--runtime-dir", self.runtime, "--state-dir", self.state, *self.flags]

    def start(self):
        with self.log.open("w") as log:
            self.process = self.host.spawn(self.command(), stderr=log)
        self.host.cleanup.callback(self.shut_down, self.process)
        wait_until(lambda: "serving on" in self.log.read_text() or self.process.poll() is not None)
        assert self.process.poll() is None, self.log.read_text()

    def shut_down(self, process):
        if process.poll() is None:
            process.terminate()
        assert process.wait(30) in (0, -9), self.log.read_text()

    def crash(self):
        self.process.kill()
        self.process.wait()

    def socket_of(self, agent):
        return self.runtime / "agents" / agent / "agent.sock"

    def open(self, method, path, body=None, key=None, agent=None):
        connection = dial(self.socket_of(agent) if agent else self.api)
        self.host.cleanup.callback(connection.close)
        data = body if body is None or isinstance(body, bytes) else json.dumps(body)
        connection.request(method, path, data, {"Connection": "close", **({"Idempotency-Key": key} if key else {})})
        return connection.getresponse()

    def call(self, method, path, body=None, status=200, **options):
        response = self.open(method, path, body, **options)
        text = response.read().decode()
        assert response.status == status, text
        return check_reply(method, path, response, text)

    def error(self, method, path, body, status, **options):
        return self.call(method, path, body, status, **options)["error"]

    def provision(self, agent, **fields):
        return self.call("POST", "/v1/agents", {"id": agent, **fields}, 201)

    def run(self, agent, script):
        return self.call("POST", f"/v1/agents/{agent}/start", {"command": ["sh", "-c", script]})

    def exec(self, agent, script, **fields):
        return self.call("POST", f"/v1/agents/{agent}/exec", {"command": ["sh", "-c", script], **fields})

    def publish(self, agent, data, **options):
        return self.call("POST", "/v1/events", {"type": "note", "data": data}, 201, agent=agent, **options)["seq"]

    def events(self, kind=None, after=0):
        return [event for event in self.call("GET", f"/v1/events?after={after}") if kind in (None, event["type"])]
