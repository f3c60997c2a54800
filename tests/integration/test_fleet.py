import base64
import binascii
import hashlib
import json
import socket

import pytest

from harness import HUTCH, free_port, wait_until
from runners import Runner
from servers import certificate


class Broker:
    def __init__(self, host, *flags):
        self.host, self.flags, self.port = host, flags, free_port()
        self.url = f"nats://127.0.0.1:{self.port}"
        self.start()

    def start(self):
        self.process = self.host.spawn(
            ["nats-server", "-js", "-sd", self.host.root / "nats", "-a", "127.0.0.1", "-p", self.port, *self.flags]
        )
        assert any("Server is ready" in line for line in self.process.stderr)

    def crash(self):
        self.process.kill()
        self.process.wait()

    def ask(self, subject, body=None):
        with socket.create_connection(("127.0.0.1", self.port)) as peer, peer.makefile("rb") as lines:
            data = json.dumps(body) if body else ""
            peer.sendall(
                b'CONNECT {"verbose": false}\r\nSUB answer 1\r\n'
                + f"PUB {subject} answer {len(data)}\r\n{data}\r\n".encode()
            )
            header = next(line for line in lines if line.startswith(b"MSG"))
            return json.loads(lines.read(int(header.split()[-1])))

    def count(self, stream):
        return self.ask(f"$JS.API.STREAM.INFO.{stream}")["state"]["messages"]

    def events(self):
        stored = [
            self.ask("$JS.API.STREAM.MSG.GET.HUTCH_EVENTS", {"seq": seq + 1})
            for seq in range(self.count("HUTCH_EVENTS"))
        ]
        return [json.loads(base64.b64decode(entry["message"]["data"])) for entry in stored]


@pytest.fixture
def broker(host):
    return Broker(host)


def join(host, broker, name, *flags):
    return Runner(host, "--nats", broker.url, "--job-lease", "2s", *flags, name=name)


def submit(host, broker, script):
    return host.spawn([HUTCH, "submit", "--nats", broker.url, "-p", "workspace", "--", "sh", "-c", script])


def busy(runners):
    return [
        runner for runner in runners if runner.process.poll() is None and runner.call("GET", "/v1/agents")["agents"]
    ]


def test_a_job_waits_for_a_runner_and_its_output_and_status_come_back(host, broker):
    job = host.spawn(
        [HUTCH, "submit", "--nats", broker.url, "sh", "-c", r"printf 'a\377'; echo e >&2; exit 7"], text=False
    )
    wait_until(lambda: broker.ask("$JS.API.STREAM.INFO.HUTCH_JOBS").get("state", {}).get("messages"))
    join(host, broker, "r")
    assert job.communicate() == (b"a\xff", b"e\n") and job.returncode == 7
    wait_until(lambda: broker.count("HUTCH_JOBS") == 0)


def test_a_job_can_name_only_what_is_offered(host, broker):
    join(host, broker, "r", "--profiles", "workspace")
    broker.ask("hutch.jobs", ["not a job"])
    for flags in (["-C", "/etc"], ["-p", "maintenance"], ["-p", host.write("own.toml")]):
        assert "hutch: " in host.hutch("submit", "--nats", broker.url, *flags, "touch", "ran", check=125).stderr
    assert not host.path("ran").exists()
    assert "not found" in host.hutch("submit", "--nats", broker.url, "no-such-command", check=127).stderr
    wait_until(lambda: broker.count("HUTCH_JOBS") == 0)


def test_three_runners_survive_the_death_of_one_and_then_of_the_broker(host, broker):
    runners = [join(host, broker, name) for name in "abc"]
    wait = (
        "echo begun; until [ -e go ]; do sleep 0.05; done; for i in $(seq 30); do echo $i; sleep 0.01; done; touch done"
    )
    job = submit(host, broker, wait + "; exit 6")
    assert job.stdout.readline() == "begun\n"
    (first,) = busy(runners)
    first.crash()
    assert job.stdout.readline() == "begun\n" and "starts again" in job.stderr.readline()
    (second,) = busy(runners)
    broker.crash()
    host.write("go")
    wait_until(
        lambda: second.events("hutch.job_finished") and second.call("GET", "/v1/health")["broker"] == "disconnected"
    )
    broker.start()
    assert job.wait() == 6 and job.stdout.read().split()[:30] == [str(number + 1) for number in range(30)]
    wait_until(lambda: broker.count("HUTCH_JOBS") == 0 and not busy(set(runners) - {first}))
    for runner in set(runners) - {first}:
        name = runner.call("GET", "/v1/health")["runner"]
        wait_until(lambda: [event for event in broker.events() if event.pop("runner") == name] == runner.events())


def test_events_are_copied_exactly_once_when_the_broker_dies_in_the_middle(host, broker):
    # A short window for duplicates stands for an outage that outlasts it.
    config = {"name": "HUTCH_EVENTS", "subjects": ["hutch.events.>"], "duplicate_window": 10**8}
    assert "error" not in broker.ask("$JS.API.STREAM.CREATE.HUTCH_EVENTS", config)
    runner = join(host, broker, "r", "--agent-rate", "100000")
    runner.provision("a")
    runner.run("a", "until [ -e done ]; do echo line; sleep 0.002; done")
    for _ in range(2):
        seen = broker.count("HUTCH_EVENTS")
        wait_until(lambda: broker.count("HUTCH_EVENTS") > seen + 50)
        broker.crash()
        broker.start()
    host.write("done")
    last = wait_until(lambda: runner.events("hutch.exited"))[0]["seq"]
    wait_until(lambda: "hutch_unforwarded_events 0\n" in runner.call("GET", "/metrics"))
    assert [event["seq"] for event in broker.events()] == list(range(1, last + 1))


def test_capacity_is_kept_and_a_long_job_outlives_its_lease(host, broker):
    runners = [join(host, broker, name, "--capacity", "2") for name in "ab"]
    jobs = [submit(host, broker, "echo x >> starts; until [ -e go ]; do sleep 0.05; done") for _ in range(5)]
    wait_until(lambda: host.path("starts").exists() and len(host.path("starts").read_text()) == 8)
    host.sh("sleep 3")
    assert [len(runner.call("GET", "/v1/agents")["agents"]) for runner in runners] == [2, 2]
    host.write("go")
    assert [job.wait() for job in jobs] == [0] * 5 and host.path("starts").read_text() == "x\n" * 5


def test_a_job_is_tried_a_bounded_number_of_times(host, broker):
    runner = join(host, broker, "r", "--job-attempts", "2")
    job = submit(host, broker, "echo begun; sleep 1000")
    for end in (lambda: runner.shut_down(runner.process), runner.crash):
        assert job.stdout.readline() == "begun\n"
        end()
        runner.start()
    assert job.wait() == 125 and "handed out 2 times" in job.stderr.read()


def test_tls_and_a_password(host):
    cert, key = certificate(host, "localhost")
    broker = Broker(
        host, "--tlsverify", "--tlscert", cert, "--tlskey", key, "--tlscacert", cert, "--user", "u", "--pass", "made-up"
    )
    good = ["--nats-ca", cert, "--nats-cert", cert, "--nats-key", key]
    url = f"tls://u:made-up@localhost:{broker.port}"
    Runner(host, "--nats", url, *good)
    assert host.hutch("submit", "--nats", url, *good, "echo", "secure").stdout == "secure\n"
    for bad in (
        [url.replace("made-up", "made-wrong"), *good],
        [url, *good[2:]],
        [url, *good[:2]],
        [url.replace("localhost", "127.0.0.1"), *good],
    ):
        refusal = host.hutch("submit", "--nats", *bad, "true", check=125).stderr
        assert "cannot connect to the broker" in refusal and "made-" not in refusal


class NatsKey:
    """An Ed25519 key in NATS's spelling, which can issue its JSON web tokens."""

    def __init__(self, host, name, prefix):
        self.host, self.file = host, host.root / name
        host.call(["openssl", "genpkey", "-algorithm", "ed25519", "-outform", "DER", "-out", self.file])
        host.call(["openssl", "pkey", "-in", self.file, "-pubout", "-outform", "DER", "-out", host.root / "public"])
        self.public = self.spell(bytes([prefix << 3]) + (host.root / "public").read_bytes()[-32:])
        self.seed = self.spell(bytes([18 << 3 | prefix >> 2, (prefix & 3) << 6]) + self.file.read_bytes()[-32:])

    @staticmethod
    def spell(data):
        return base64.b32encode(data + binascii.crc_hqx(data, 0).to_bytes(2, "little")).decode().rstrip("=")

    def issue(self, subject, **claims):
        def encode(data):
            return base64.urlsafe_b64encode(data).decode().rstrip("=")

        body = {
            "jti": hashlib.sha256(subject.public.encode()).hexdigest(),
            "iss": self.public,
            "sub": subject.public,
            "nats": {"version": 2, **claims},
        }
        signed = ".".join(encode(json.dumps(part).encode()) for part in ({"typ": "JWT", "alg": "ed25519-nkey"}, body))
        text, signature = self.host.write("~/signed", signed), self.host.root / "signature"
        self.host.call(["openssl", "pkeyutl", "-sign", "-rawin", "-inkey", self.file, "-in", text, "-out", signature])
        return f"{signed}.{encode(signature.read_bytes())}"


def test_a_credentials_file_works_and_is_hidden_from_jobs(host):
    operator, system, account, user = (NatsKey(host, *key) for key in [("o", 14), ("s", 0), ("a", 0), ("u", 20)])
    free = dict.fromkeys(["subs", "data", "payload"], -1)
    limits = {
        **free,
        **dict.fromkeys(["imports", "exports", "conn", "disk_storage", "streams", "consumer"], -1),
        "wildcards": True,
    }
    config = host.write(
        "~/nats.conf",
        f"""
        operator: {operator.issue(operator, type="operator")}
        system_account: {system.public}
        resolver: MEMORY
        resolver_preload: {{
          {system.public}: {operator.issue(system, type="account")}
          {account.public}: {operator.issue(account, type="account", limits=limits)}
        }}\n""",
    )
    creds = host.write(
        "user.creds",
        f"-----BEGIN NATS USER JWT-----\n{account.issue(user, type='user', **free)}\n------END NATS USER JWT------\n\n"
        f"-----BEGIN USER NKEY SEED-----\n{user.seed}\n------END USER NKEY SEED------\n",
    )
    broker = Broker(host, "-c", config)
    assert "Authorization" in host.hutch("submit", "--nats", broker.url, "true", check=125).stderr
    join(host, broker, "r", "--nats-creds", creds)
    assert (
        "Permission denied"
        in host.hutch("submit", "--nats", broker.url, "--nats-creds", creds, "cat", creds, check=1).stderr
    )
