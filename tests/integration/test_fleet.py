import base64
import binascii
import hashlib
import itertools
import json

import pytest

from harness import HUTCH, stopped, wait_until
from runners import Broker, Runner
from servers import certificate


@pytest.fixture
def broker(host):
    return Broker(host)


def join(host, broker, name, *flags):
    return Runner(host, "--nats", broker.url, *flags, name=name)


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
    # Short enough to wait for, and long enough for a runner that stalls.
    runners = [join(host, broker, name, "--job-lease", "8s") for name in "abc"]
    older = submit(host, broker, "echo begun; until [ -e enough ]; do sleep 0.05; done")
    assert older.stdout.readline() == "begun\n"
    (steady,) = busy(runners)
    wait = (
        "echo begun; until [ -e go ]; do sleep 0.05; done; for i in $(seq 30); do echo $i; sleep 0.01; done; touch done"
    )
    job = submit(host, broker, wait + "; exit 6")
    assert job.stdout.readline() == "begun\n"
    (first,) = set(busy(runners)) - {steady}
    first.crash()
    assert job.stdout.readline() == "begun\n" and "starts again" in job.stderr.readline()
    (second,) = set(busy(runners)) - {steady}
    # The older job has outlived its lease by now, while a runner was free to take it.
    host.write("enough")
    assert older.communicate() == ("", "") and older.returncode == 0
    wait_until(lambda: broker.count("HUTCH_JOBS") == 1)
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


def test_capacity_is_used_and_kept(host, broker):
    runners = [join(host, broker, name, "--capacity", "2") for name in "ab"]
    jobs = [submit(host, broker, "echo x >> starts; until [ -e go ]; do sleep 0.05; done") for _ in range(5)]
    wait_until(lambda: host.path("starts").exists() and len(host.path("starts").read_text()) == 8)
    wait_until(lambda: broker.count("HUTCH_JOBS") == 5)
    # A runner describes itself between its looks at the queue.
    said = broker.ask("$JS.API.STREAM.INFO.KV_hutch-runners")["state"]["last_seq"]
    wait_until(lambda: broker.ask("$JS.API.STREAM.INFO.KV_hutch-runners")["state"]["last_seq"] > said + 2)
    host.write("go")
    assert [job.wait() for job in jobs] == [0] * 5 and host.path("starts").read_text() == "x\n" * 5
    steps = {"hutch.job_started": 1, "hutch.job_finished": -1}
    for runner in runners:
        assert max(itertools.accumulate(steps.get(event["type"], 0) for event in runner.events())) == 2


def test_a_job_is_tried_a_bounded_number_of_times(host, broker):
    runner = join(host, broker, "r", "--job-attempts", "2", "--drain", "50ms")
    job = submit(host, broker, "echo begun; sleep 1000")
    for end in [lambda: runner.shut_down(runner.process)] * 3 + [runner.crash] * 2:
        assert job.stdout.readline() == "begun\n"
        end()
        runner.start()
    assert job.wait() == 125 and "handed out 2 times" in job.stderr.read()


def jobs(host, broker):
    return {job["id"]: job for job in json.loads(host.hutch("jobs", "--nats", broker.url, "--json").stdout)}


def queue(host, broker, script, *flags):
    return host.hutch("submit", "--nats", broker.url, "--detach", *flags, "sh", "-c", script).stdout.strip()


def test_sigterm_lets_jobs_finish_and_takes_no_more(host, broker):
    runner = join(host, broker, "r", "--capacity", "2")
    job = submit(host, broker, "echo begun; until [ -e go ]; do sleep 0.05; done; exit 4")
    assert job.stdout.readline() == "begun\n"
    runner.process.terminate()
    wait_until(lambda: "waiting for 1 job" in runner.log.read_text())
    assert runner.error("GET", "/v1/health", None, 503)["code"] == "shutting_down"
    later = queue(host, broker, "true")
    host.write("go")
    assert job.wait() == 4 and runner.process.wait() == 0
    assert sorted(job["state"] for job in jobs(host, broker).values()) == ["finished", "queued"]
    assert jobs(host, broker)[later]["attempts"] == 0


def test_a_kept_job_goes_on_through_a_crash(host, broker):
    runner = join(host, broker, "r", "--keep-agents", "5m", "--job-attempts", "1")
    job = submit(host, broker, "echo begun; until [ -e go ]; do sleep 0.05; done; echo ended; exit 4")
    assert job.stdout.readline() == "begun\n"
    runner.crash()
    host.write("go")
    runner.start()
    assert job.wait() == 4 and job.stdout.read() == "ended\n"


def test_jobs_are_listed_cancelled_and_give_their_patch(repo, broker):
    host, words = repo, ["jobs", "--nats", broker.url]
    assert jobs(host, broker) == {}
    waiting = submit(host, broker, "touch ran")
    (first,) = wait_until(lambda: jobs(host, broker))
    host.hutch(*words, "cancel", first)
    assert waiting.wait() == 125 and "cancelled" in waiting.stderr.read()
    join(host, broker, "r")
    running = queue(host, broker, "echo two > file; echo written; sleep 1000", "--draft", "--label", "team=a")
    wait_until(lambda: jobs(host, broker)[running]["state"] == "running")
    assert "running" in host.hutch(*words, "diff", running, check=125).stderr
    assert host.spawn([HUTCH, *words, "logs", running]).stdout.readline() == "written\n"
    host.hutch(*words, "cancel", running)
    assert "+two" in host.hutch(*words, "diff", running).stdout
    flags = ["--draft", "--env", "WORD=three", "sh", "-c", "echo $WORD > file; seq 200000 > big"]
    last = host.hutch("submit", "--nats", broker.url, *flags).stderr.split()[-1]
    assert host.path("file").read_text() == "one\n" and not host.path("ran").exists()
    host.call(["git", "apply"], input=host.hutch(*words, "diff", last).stdout)
    assert host.path("file").read_text() == "three\n" and host.path("big").read_text().endswith("\n200000\n")
    listed = jobs(host, broker)
    assert [listed[job]["state"] for job in (first, running, last)] == ["cancelled", "cancelled", "finished"]
    assert listed[running]["labels"] == {"team": "a"} and last in host.hutch(*words).stdout
    assert "finished already" in host.hutch(*words, "cancel", last, check=125).stderr
    assert "no job" in host.hutch(*words, "diff", "job-*", check=125).stderr
    assert "network.allow" in host.hutch("submit", "--nats", broker.url, "--allow", "a.test", "true", check=125).stderr


def test_a_job_waits_for_a_runner_with_its_labels(host, broker):
    plain = join(host, broker, "plain", "--label", "zone=a")
    wanted = queue(host, broker, "true", "--needs", "gpu=yes", "--needs", "zone=a")
    assert submit(host, broker, "true").wait() == 0 and jobs(host, broker)[wanted]["state"] == "queued"
    special = join(host, broker, "special", "--label", "gpu=yes", "--label", "zone=a", "--label", "more=1")
    wait_until(lambda: jobs(host, broker)[wanted]["exit_code"] == 0)
    assert jobs(host, broker)[wanted]["runner"] == special.call("GET", "/v1/health")["runner"]
    assert len(plain.events("hutch.job_started")) == 1


@pytest.mark.parametrize("fault", ["wrong projects", "no sandbox"])
def test_a_misconfigured_runner_hands_its_jobs_back_and_stops_taking_them(host, broker, fault):
    host.path("shop").mkdir()
    host.path("other").mkdir()
    good = join(host, broker, "good", "--job-attempts", "1")
    flags = ["--projects", host.path("other")] if fault == "wrong projects" else []
    # So the bad one comes first, and knows of the good one only what that said before it served.
    with stopped(good.process.pid):
        if not flags:
            host.env["HUTCH_EXEC_WRAPPER"] = "/missing"
        bad = join(host, broker, "bad", "--job-attempts", "1", "--capacity", "4", *flags)
        host.env.pop("HUTCH_EXEC_WRAPPER", None)
        ids = [queue(host, broker, "true", "-C", "shop") for _ in range(4)]
        # It takes two refusals to show that a runner is at fault, unless it can make no sandbox.
        wait_until(lambda: len(bad.events("hutch.job_refused")) >= (2 if flags else 1))
    host.hutch("jobs", "--nats", broker.url, "wait", *ids, check=None)
    assert [(job["exit_code"], job["error"]) for job in jobs(host, broker).values()] == [(0, None)] * 4
    wait_until(lambda: not bad.call("GET", "/v1/health")["takes_jobs"])
    refusals = len(bad.events("hutch.job_refused"))
    assert [submit(host, broker, "true").wait() for _ in range(3)] == [0] * 3
    assert len(bad.events("hutch.job_refused")) == refusals
    wait_until(lambda: "until it is mended" in bad.log.read_text())


def test_a_runner_is_known_to_the_fleet_by_the_time_that_it_serves(host, broker):
    """The first connection of each of its threads is held up."""
    slow = ["strace", "-Dfo", "/dev/null", "--seccomp-bpf", "--trace=connect", "--inject=connect:delay_enter=1s:when=1"]
    Runner(host, "--nats", broker.url, prefix=slow).crash()
    assert broker.count("KV_hutch-runners") == 1


def test_tls_and_a_password(host):
    cert, key = certificate(host, "localhost")
    tls = f'tls {{ cert_file: "{cert}", key_file: "{key}", ca_file: "{cert}", verify: true, timeout: 90 }}'
    broker = Broker(host, "--user", "u", "--pass", "made-up", settings=tls)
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
    settings = f"""
        operator: {operator.issue(operator, type="operator")}
        system_account: {system.public}
        resolver: MEMORY
        resolver_preload: {{
          {system.public}: {operator.issue(system, type="account")}
          {account.public}: {operator.issue(account, type="account", limits=limits)}
        }}\n"""
    creds = host.write(
        "user.creds",
        f"-----BEGIN NATS USER JWT-----\n{account.issue(user, type='user', **free)}\n------END NATS USER JWT------\n\n"
        f"-----BEGIN USER NKEY SEED-----\n{user.seed}\n------END USER NKEY SEED------\n",
    )
    broker = Broker(host, settings=settings)
    assert "Authorization" in host.hutch("submit", "--nats", broker.url, "true", check=125).stderr
    join(host, broker, "r", "--nats-creds", creds)
    assert (
        "Permission denied"
        in host.hutch("submit", "--nats", broker.url, "--nats-creds", creds, "cat", creds, check=1).stderr
    )
