"""A runner under test. Every reply is checked against the OpenAPI file."""

import base64
import contextlib
import http.client
import json
import re
import socket
import sys
from pathlib import Path

import jsonschema
import pytest
import yaml
from harness import CLIENTS, HUTCH, PREFIX, SOURCE, free_port, wait_until

SPEC = yaml.safe_load((PREFIX / "share/hutch/openapi.yaml").read_text())


def close_objects(schema):
    """A member that the file doesn't describe fails a test, though clients must put up with one."""
    for part in schema.values() if isinstance(schema, dict) else []:
        close_objects(part)
    if isinstance(schema, dict) and schema.get("type") == "object" and "properties" in schema:
        schema.setdefault("additionalProperties", False)


close_objects(SPEC)


def check_reply(method, path, response, text):
    route = re.sub(r"^/v1/agents/[^/]+", "/v1/agents/{id}", path.partition("?")[0])
    route = re.sub("/requests/.*", "/requests/{request}", re.sub("/secrets/.*", "/secrets/{name}", route))
    responses = SPEC["paths"].get(route, {}).get(method.lower(), {}).get("responses")
    described = {"$ref": "/Error"} if response.status >= 400 else responses[str(response.status)]
    if "$ref" in described:
        described = SPEC["components"]["responses"][described["$ref"].rpartition("/")[2]]
    kind = response.headers.get_content_type()
    validator = jsonschema.Draft202012Validator(
        {**described["content"][kind]["schema"], "components": SPEC["components"]}
    )
    values = [text] if kind.startswith("text/") else [json.loads(line) for line in text.split("\n")[:-1]]
    for value in values[:200]:
        validator.validate(value)
    return values if kind == "application/x-ndjson" else values[0]


def print_log(path):
    """pytest shows it if the test has failed."""
    if path.exists():
        print(f"{path.name}:", path.read_text(errors="replace")[-6000:], sep="\n", file=sys.stderr)


def dial(path):
    connection = http.client.HTTPConnection("hutch")
    connection.sock = socket.socket(socket.AF_UNIX)
    connection.sock.connect(str(path))
    return connection


class Runner:
    def __init__(self, host, *flags, name="r", runtime=None, prefix=()):
        self.host, self.flags, self.prefix = host, flags, prefix
        self.runtime, self.state = runtime or host.root / name, host.root / f"{name}-state"
        self.api = self.runtime / "api.sock"
        self.log = host.root / f"{name}.log"
        host.cleanup.callback(print_log, self.log)
        self.start()

    def command(self):
        return [HUTCH, "serve", "--runtime-dir", self.runtime, "--state-dir", self.state, *self.flags]

    def start(self):
        print_log(self.log)
        with self.log.open("w") as log:
            self.process = self.host.spawn([*self.prefix, *self.command()], stderr=log)
        self.host.cleanup.callback(self.shut_down, self.process)
        wait_until(lambda: "serving on" in self.log.read_text() or self.process.poll() is not None)
        assert self.process.poll() is None, self.log.read_text()

    def shut_down(self, process):
        if process.poll() is None:
            process.terminate()
        assert process.wait(90) in (0, -9), self.log.read_text()

    def crash(self):
        self.process.kill()
        self.process.wait()

    def socket_of(self, agent):
        return self.runtime / "agents" / agent / "agent.sock"

    def open(self, method, path, body=None, key=None, agent=None):
        connection = dial(self.socket_of(agent) if agent else self.api)
        self.host.cleanup.callback(connection.close)
        connection.sock.settimeout(90)
        data = body if body is None or isinstance(body, bytes) else json.dumps(body)
        headers = {"Connection": "close", **({"Idempotency-Key": key} if key else {})}
        # A refusal waits only briefly for the rest of the body, and can be read all the same.
        with contextlib.suppress(BrokenPipeError):
            connection.request(method, path, data, headers)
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

    def status(self, agent):
        return self.call("GET", f"/v1/agents/{agent}")

    def output(self, agent):
        events = self.call("GET", f"/v1/events?agent={agent}&type=hutch.output")
        return "".join(event["data"].get("text", "") for event in events)


class Broker:
    def __init__(self, host, *flags, name="nats", settings="", patience=90):
        self.host, self.port, self.store, self.patience = host, free_port(), host.root / name, patience
        self.url = f"nats://127.0.0.1:{self.port}"
        # By default, a client has 2 s to log in.
        config = host.write(host.root / f"{name}.conf", "authorization { timeout: 90 }\n" + settings)
        self.flags = ["-c", config, *flags]
        host.cleanup.callback(print_log, self.store.with_suffix(".log"))
        self.start()

    def start(self):
        log = self.store.with_suffix(".log")
        with log.open("w") as stream:
            command = ["nats-server", "-js", "-sd", self.store, "-a", "127.0.0.1", "-p", self.port, *self.flags]
            self.process = self.host.spawn(command, stderr=stream)
        wait_until(lambda: "Server is ready" in log.read_text() or self.process.poll() is not None)
        assert self.process.poll() is None, log.read_text()

    def crash(self):
        self.process.kill()
        self.process.wait()

    def ask(self, subject, body=None):
        return self.ask_each(subject, [body])[0]

    def ask_each(self, subject, bodies):
        with socket.create_connection(("127.0.0.1", self.port), self.patience) as peer, peer.makefile("rb") as lines:
            peer.sendall(b'CONNECT {"verbose": false}\r\nSUB answer 1\r\n')
            answers = []
            for body in bodies:
                data = json.dumps(body) if body else ""
                peer.sendall(f"PONG\r\nPUB {subject} answer {len(data)}\r\n{data}\r\n".encode())
                header = next(line for line in lines if line.startswith(b"MSG"))
                answers.append(json.loads(lines.read(int(header.split()[-1]))))
            return answers

    def count(self, stream):
        return self.ask(f"$JS.API.STREAM.INFO.{stream}")["state"]["messages"]

    def events(self):
        places = [{"seq": seq + 1} for seq in range(self.count("HUTCH_EVENTS"))]
        stored = self.ask_each("$JS.API.STREAM.MSG.GET.HUTCH_EVENTS", places)
        return [json.loads(base64.b64decode(entry["message"]["data"])) for entry in stored]


def example_clients(host):
    """The commands that run them. The one in TypeScript is compiled first."""
    examples = SOURCE / "examples"
    flags = ["--strict", "--module", "nodenext", "--target", "es2022", "--types", "node", "--skipLibCheck"]
    places = ["--typeRoots", CLIENTS / "@types", "--outDir", host.root]
    host.call(["node", CLIENTS / "typescript/bin/tsc", *flags, *places, examples / "runner-client.mts"])
    return ["python3", examples / "runner_client.py"], ["node", host.root / "runner-client.mjs"]


def small_disk(host, name, size):
    """Runs later commands in a mount namespace in which `name` is that small. Returns the path by which we reach it."""
    (host.root / name).mkdir()
    script = f"mount -t tmpfs -o size={size},mode=700 none {host.root / name}; echo ready; exec sleep infinity"
    holder = host.spawn(["unshare", "--map-current-user", "--keep-caps", "--mount", "sh", "-ec", script])
    assert holder.stdout.readline() == "ready\n"
    prefix = ["nsenter", "-t", str(holder.pid), "-U", "-m", "--preserve-credentials", f"--wd={host.project}"]
    return prefix, Path(f"/proc/{holder.pid}/root{host.root / name}")


def fill_up(directory):
    with pytest.raises(OSError, match="No space"), open(directory / "filler", "wb", buffering=0) as filler:
        while True:
            filler.write(bytes(4096))
