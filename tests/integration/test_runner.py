import base64
import http.client
import json
import os
import re
import select
import socket
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import HUTCH, PREFIX, processes, wait_until
from runners import Runner, dial

CURL = "curl -s --unix-socket /run/hutch/agent.sock"


@pytest.fixture
def runner(host):
    return Runner(host)


def sleepers():
    return [line for line in processes().values() if line.startswith("sleep 4321")]


def test_the_life_of_an_agent(runner, host):
    agent = runner.provision("a", project=str(host.project), profiles=["governed"])
    assert (agent["state"], agent["socket"]) == ("idle", str(runner.socket_of("a")))
    for path, mode in [
        (runner.runtime, 0o700),
        (runner.socket_of("a").parent, 0o700),
        (runner.api, 0o600),
        (runner.runtime / "agents", 0o700),
        (runner.socket_of("a"), 0o600),
        (runner.state, 0o700),
    ]:
        assert path.stat().st_mode & 0o777 == mode
    assert runner.error("POST", "/v1/agents", {"id": "a"}, 409)["code"] == "agent_exists"
    runner.run("a", "trap 'exit 3' TERM; getent hosts other.test; echo kept > /tmp/note; echo up; sleep 4321 & wait")
    assert runner.error("POST", "/v1/agents/a/start", {"command": ["true"]}, 409)["code"] == "already_started"
    wait_until(lambda: runner.events("hutch.output") and runner.events("hutch.denied"))
    result = runner.exec("a", "cat /tmp/note -; echo $X >&2; exit 4", stdin="typed", env={"X": "é"})
    assert (result["exit_code"], result["stdout"], result["stderr"]) == (4, "kept\ntyped", "é\n")
    assert runner.exec("a", "sleep 100", timeout_ms=50)["timed_out"]
    for _ in range(2):
        assert runner.call("POST", "/v1/agents/a/stop", {"grace_ms": 90_000})["exit_code"] == 3
    assert [entry["state"] for entry in runner.call("GET", "/v1/agents")["agents"]] == ["exited"]
    assert runner.call("DELETE", "/v1/agents/a")["report"]["teardown"]["verified"]
    assert not runner.call("DELETE", "/v1/agents/a")["removed"]
    assert not sleepers() and list((runner.runtime / "agents").iterdir()) == []
    events = runner.events()
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    kinds = [event["type"][6:] for event in events if event["type"] != "hutch.denied"]
    assert kinds == ["startup", "provisioned", "started", "output", "exited", "removed"]
    assert runner.events("hutch.denied")[0]["data"]["fix"] == "--allow other.test"


def test_output_keeps_split_characters_and_arbitrary_bytes(runner, host):
    runner.provision("a")
    runner.run("a", r"printf 'a\303'; until [ -e go ]; do sleep 0.02; done; printf '\251'; printf '\377\033' >&2")
    assert wait_until(lambda: runner.output("a")) == "a"
    host.write("go")
    wait_until(lambda: runner.events("hutch.exited"))
    later = [event["data"] for event in runner.events("hutch.output")[1:]]
    second, first = sorted(later, key=lambda data: data["stream"])
    assert first == {"stream": "stdout", "text": "é"}
    assert (second["stream"], base64.b64decode(second["text_base64"])) == ("stderr", b"\xff\x1b")


def test_a_sandbox_that_ends_by_itself_is_reported(host):
    host.profile("brief", '[limits]\ntimeout = "1ms"')
    runner = Runner(host)
    runner.provision("a", profiles=["brief"])
    assert wait_until(lambda: runner.events("hutch.ended"))[0]["data"]["report"]["timed_out"]
    assert runner.error("POST", "/v1/agents/a/exec", {"command": ["true"]}, 409)["code"] == "sandbox_ended"


def test_an_agent_speaks_only_as_itself(host):
    host.profile("wide", f'[files]\nrw = ["{host.root}"]')
    runner = Runner(host)
    for agent in "ab":
        runner.provision(agent, profiles=["wide"])
        runner.call("POST", f"/v1/agents/{agent}/messages", {"for": agent}, 201)
    assert json.loads(runner.exec("a", f"{CURL} http://x/v1/messages")["stdout"])["data"] == {"for": "a"}
    runner.exec("a", f"""{CURL} http://x/v1/events -d '{{"type": "note",\n"data": [0.1234567890123456789, 1e999]}}'""")
    assert [event["agent"] for event in runner.events("note")] == ["a"]
    assert b"[0.1234567890123456789,1e999]" in runner.open("GET", "/v1/events").read()
    runner.error("POST", "/v1/events", {"type": "note", "agent": "b"}, 400, agent="a")
    runner.error("POST", "/v1/events", {"type": "hutch.exited"}, 403, agent="a")
    for method, path in [("GET", "/v1/events"), ("GET", "/v1/agents"), ("POST", "/v1/agents/b/messages")]:
        runner.error(method, path, None, 404, agent="a")
    assert runner.exec("a", f"ls {host.root}")["exit_code"] == 0
    for hidden in (runner.api, runner.socket_of("b"), runner.state / "runner.db"):
        assert runner.exec("a", f"stat {hidden}")["exit_code"] == 1
    runner.call("DELETE", "/v1/agents/a")
    runner.provision("a")
    assert runner.call("GET", "/v1/messages", agent="a") == []


def test_an_agent_can_wait_for_messages(runner):
    runner.provision("a")
    stream = runner.open("GET", "/v1/messages?follow=1", agent="a")
    seq = runner.call("POST", "/v1/agents/a/messages", "pause", 201)["seq"]
    assert json.loads(stream.readline())["data"] == "pause"
    assert runner.call("GET", f"/v1/messages?after={seq}", agent="a") == []
    runner.call("DELETE", "/v1/agents/a")
    assert stream.read() == b""


def test_no_sandbox_can_call_the_api_even_when_given_its_socket(runner, host):
    ask = f"curl -s --unix-socket {runner.api} http://x/v1/health"
    assert json.loads(host.sh(ask))["ok"]
    assert json.loads(host.out(ask, "--socket", runner.api))["error"]["code"] == "forbidden"


def test_only_what_is_offered_can_be_named(host):
    host.path("sub").mkdir()
    host.path("out").symlink_to(host.home)
    host.write("own.toml")
    runner = Runner(host, "--profiles", "restricted", "--profiles", "node")
    for project in ("/etc", "..", "out", "missing", "own.toml", "sub\0/x"):
        assert runner.error("POST", "/v1/agents", {"id": "a", "project": project}, 403)["code"] == "project_not_offered"
    for profile in ("./own.toml", "own.toml", "maintenance"):
        assert (
            runner.error("POST", "/v1/agents", {"id": "a", "profiles": [profile]}, 403)["code"] == "profile_not_offered"
        )
    assert runner.error("POST", "/v1/agents", {"id": "a", "profiles": ["node"]}, 403)["code"] == "profile_not_offered"
    assert runner.provision("a", project="sub")["profiles"] == ["restricted"]
    assert runner.provision("b", profiles=["node", "restricted"])["project"] == str(host.project)


def test_a_bad_id_or_a_failed_provision_leaves_nothing(runner):
    for bad in ("", ".", "..", "../x", "a/../b", "-x", "a\x1b", "a\u202e", "a\0", "x" * 65):
        assert runner.error("POST", "/v1/agents", {"id": bad}, 400)["code"] == "bad_id"
    assert runner.error("DELETE", "/v1/agents/..%2Fx", None, 400)["code"] == "bad_id"
    assert "nearest" in runner.error("POST", "/v1/agents", {"id": "a", "profiles": ["wrokspace"]}, 422)["message"]
    assert list(runner.runtime.glob("agents/*")) == [] and runner.call("GET", "/v1/agents") == {"agents": []}
    runner.provision("é b")
    assert runner.call("GET", "/v1/agents/%C3%A9%20b")["id"] == "é b"


def test_socket_paths_are_bounded_by_the_platform(host):
    def fits(length):
        with socket.socket(socket.AF_UNIX) as probe, pytest.raises(OSError) as refusal:
            probe.connect(f"{host.root}/absent".ljust(length, "x"))
        return refusal.type is FileNotFoundError

    limit = max(filter(fits, range(200)))
    longest = limit - len("/agents/x/agent.sock")
    too_long = f"{host.root}/".ljust(longest + 1, "r")
    refusal = host.hutch("serve", "--runtime-dir", too_long, "--state-dir", host.root / "s", check=125).stderr
    assert f"has {limit + 1} bytes, and the limit is {limit}; shorten --runtime-dir" in refusal
    assert not os.path.exists(too_long) and not (host.root / "s").exists()
    runner = Runner(host, runtime=type(host.root)(too_long[:-1]))
    assert f"has {limit + 1} bytes" in runner.error("POST", "/v1/agents", {"id": "xy"}, 400)["message"]
    assert os.listdir(runner.runtime) == ["api.sock"]
    assert len(runner.provision("x")["socket"]) == limit and runner.publish("x", 1)


def test_only_a_stale_socket_is_replaced(runner, host):
    assert "another runner" in host.call(runner.command(), check=125).stderr
    runner.shut_down(runner.process)
    runner.api.write_text("mine")
    assert "not a socket" in host.call(runner.command(), check=125).stderr and runner.api.read_text() == "mine"
    runner.api.unlink()
    host.listen(runner.api)
    assert "is listening" in host.call(runner.command(), check=125).stderr


def test_acknowledged_events_survive_a_crash_and_the_agents_are_lost(host):
    runner = Runner(host, "--agent-rate", "100000")
    runner.provision("a")
    runner.run("a", "sleep 4321")
    runner.call("POST", "/v1/agents/a/messages", "unread", 201)
    follower = runner.open("GET", "/v1/events?follow=1")
    acknowledged = []

    def publish():
        with pytest.raises((OSError, http.client.HTTPException)):
            while True:
                acknowledged.append(runner.publish("a", "x"))

    with ThreadPoolExecutor(4) as pool:
        publishers = [pool.submit(publish) for _ in range(4)]
        try:
            wait_until(lambda: len(acknowledged) > 100 and sleepers())
        finally:
            runner.crash()
    for publisher in publishers:
        publisher.result()
    with pytest.raises(http.client.IncompleteRead) as broken:
        follower.read()
    seen = [json.loads(line)["seq"] for line in broken.value.partial.splitlines()]
    wait_until(lambda: not sleepers())
    runner.start()
    seen += [event["seq"] for event in runner.events(after=seen[-1])]
    assert seen == list(range(1, len(seen) + 1))
    assert set(acknowledged) <= {event["seq"] for event in runner.events("note")}
    assert runner.events("hutch.startup")[-1]["data"]["after_crash"] and len(runner.events("hutch.lost")) == 1
    assert runner.call("GET", "/v1/agents/a")["state"] == "lost" and not runner.socket_of("a").parent.exists()
    assert runner.error("POST", "/v1/agents/a/exec", {"command": ["true"]}, 409)["code"] == "agent_lost"
    runner.provision("a")
    assert [message["data"] for message in runner.call("GET", "/v1/messages", agent="a")] == ["unread"]


def test_a_clean_shutdown_ends_each_stream_properly(runner):
    runner.provision("a")
    runner.run("a", "sleep 4321")
    follower = runner.open("GET", "/v1/events?follow=1")
    runner.shut_down(runner.process)
    kinds = [json.loads(line)["type"] for line in follower.read().splitlines()]
    assert kinds[-3:] == ["hutch.exited", "hutch.removed", "hutch.shutdown"]
    assert not sleepers() and not list(runner.runtime.rglob("*.sock"))
    runner.start()
    assert not runner.events("hutch.startup")[-1]["data"]["after_crash"]


def test_a_follower_that_never_reads_blocks_nobody(host):
    runner = Runner(host, "--agent-rate", "100000")
    runner.provision("a")
    slow = runner.open("GET", "/v1/events?follow=1")
    last = [runner.publish("a", "x" * 60000) for _ in range(60)][-1]
    assert [json.loads(slow.readline())["seq"] for _ in range(last)] == list(range(1, last + 1))


@pytest.mark.parametrize("flags", [("--retain-events", "5"), ("--retain-size", "4K"), ("--retain-time", "200ms")])
def test_retention_is_bounded_and_a_gap_is_never_silent(host, flags):
    runner = Runner(host, *flags)
    runner.provision("a")
    runner.call("POST", "/v1/agents/a/messages", "unread", 201)
    last = [runner.publish("a", "x" * 1000) for _ in range(20)][-1]
    wait_until(lambda: len(runner.events()) <= 5)
    assert runner.error("GET", "/v1/events?after=2", None, 410)["code"] == "cursor_expired"
    assert len(runner.call("GET", "/v1/messages", agent="a")) == 1
    runner.crash()
    runner.start()
    assert runner.call("GET", "/v1/health")["last_seq"] == last + 2


def test_an_idempotency_key_replays_the_first_result(runner, host):
    first = runner.call("POST", "/v1/agents", {"id": "a"}, 201, key="k")
    assert runner.error("POST", "/v1/agents", {"id": "b"}, 422, key="k")["code"] == "key_reused"
    command = {"command": ["sh", "-c", "sleep 0.2; echo once >> count"]}
    with ThreadPoolExecutor(3) as pool:
        replies = list(pool.map(lambda _: runner.call("POST", "/v1/agents/a/exec", command, key="e"), range(3)))
    assert host.path("count").read_text() == "once\n" and replies == [replies[0]] * 3
    assert runner.publish("a", 1, key="k") == runner.publish("a", 1, key="k") and len(runner.events("note")) == 1
    runner.crash()
    runner.start()
    assert runner.call("POST", "/v1/agents", {"id": "a"}, 201, key="k") == first


def test_one_agent_cannot_starve_another(host):
    runner = Runner(host, "--agent-rate", "10")
    for agent in "ab":
        runner.provision(agent)
    assert runner.error("POST", "/v1/events", {"type": "t", "data": "x" * 70000}, 413, agent="a")["code"] == "too_large"
    wait_until(lambda: runner.open("POST", "/v1/events", {"type": "t", "data": "x" * 30000}, agent="a").status == 429)
    held = [dial(runner.socket_of("a")).sock for _ in range(17)]
    # Not always the last, since the connection before these may still count for a moment.
    assert b"too_many_connections" in wait_until(lambda: select.select(held, [], [], 0)[0])[0].recv(1000)
    assert runner.publish("b", 1)
    metrics = runner.call("GET", "/metrics")
    assert 'hutch_agents{state="idle"} 2\n' in metrics and "hutch_throttled_requests_total 1\n" in metrics


@pytest.mark.parametrize(
    "request_bytes, status, cause",
    [
        (b"nonsense\r\n\r\n", 400, "not valid HTTP"),
        (b"GET /v1/agents HTTP/1.1\r\nX: " + b"x" * 20000 + b"\r\n\r\n", 431, "header"),
        (b"POST /v1/agents HTTP/1.1\r\nContent-Length: 99999999\r\n\r\n", 413, "limit of 1048576"),
        (b"POST /v1/agents HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\nffffff\r\n", 413, "limit of 1048576"),
        (b"POST /v1/agents HTTP/1.1\r\nTransfer-Encoding: gzip\r\n\r\n", 400, "chunked"),
        (b"POST /v1/agents HTTP/1.1\r\nContent-Length: 9\r\n\r\n{", 400, "cut short"),
        (b"GET /v1/%zz HTTP/1.1\r\n\r\n", 400, "percent-encode"),
        (b"GET /v1/events?after=-1 HTTP/1.1\r\n\r\n", 400, "after must"),
        (b"GET /v1/events?folow=1 HTTP/1.1\r\n\r\n", 400, "folow"),
        (b"PUT /v1/agents HTTP/1.1\r\n\r\n", 404, "no route"),
    ],
    ids=range(10),
)
def test_bad_http_gets_a_4xx_that_names_the_cause(runner, request_bytes, status, cause):
    with dial(runner.api).sock as peer:
        peer.sendall(request_bytes)
        peer.shutdown(socket.SHUT_WR)
        response = http.client.HTTPResponse(peer)
        response.begin()
        assert response.status == status and cause in json.load(response)["error"]["message"]
    assert runner.call("GET", "/v1/health")["ok"]


def test_bad_json_gets_a_400_that_names_the_cause(runner):
    runner.provision("a")
    for body, cause in [
        (b"{", "not JSON"),
        (b"[" * 5000, "too deep"),
        (b'{"command": ["\xff"]}', "UTF-8"),
        ([], "object"),
        ({"comand": []}, "comand"),
        ({"command": []}, "command"),
        ({"command": "ls"}, "list of strings"),
        ({"command": ["a\0"]}, "NUL"),
        ({"command": ["ls"], "env": {"A=": ""}}, "env"),
        ({"command": ["ls"], "timeout_ms": -1}, "timeout_ms"),
    ]:
        assert cause in runner.error("POST", "/v1/agents/a/exec", body, 400)["message"]


def test_a_store_from_a_newer_hutch_is_refused_and_left_alone(runner, host):
    runner.shut_down(runner.process)
    database = sqlite3.connect(runner.state / "runner.db")
    database.execute("PRAGMA user_version = 99")
    database.close()
    before = (runner.state / "runner.db").read_bytes()
    assert "newer hutch" in host.call(runner.command(), check=125).stderr
    assert (runner.state / "runner.db").read_bytes() == before


def test_the_systemd_units_command_serves_from_the_default_directories(host):
    (host.home / "projects").mkdir()
    line = re.search("^ExecStart=(.*)", (PREFIX / "lib/systemd/user/hutch-runner.service").read_text(), re.M)[1]
    process = host.spawn(line.replace("%h", str(host.home)).split())
    assert process.stderr.readline() == f"hutch: serving on {host.runtime}/runner/api.sock\n"
    assert "--projects" in host.call([HUTCH, "serve"], cwd=host.home, check=125).stderr
    process.terminate()
    assert process.wait() == 0
