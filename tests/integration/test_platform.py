"""What a platform does with the runner: policies, results, grants, secrets, quotas and TCP."""

import http.client
import json
import ssl

import pytest
from harness import HUTCH, free_port, wait_until
from runners import Runner, fill_up, small_disk
from servers import Web, certificate, serve

DRAFT = {"files": {"project": "draft"}}
TOKEN = "made-up-token-of-a-test"


def with_ceiling(host, text, *flags):
    return Runner(host, "--ceiling", host.write("~/ceiling.toml", text), *flags)


def refusal(runner, policy, **fields):
    error = runner.error("POST", "/v1/agents", {"id": "refused", "policy": policy, **fields}, 403)
    assert error["code"] == "beyond_ceiling"
    return error["message"].partition(":")[0]


@pytest.mark.parametrize("by_profile", [False, True])
def test_agents_with_no_project_each_start_from_a_clean_image(host, debian, by_profile):
    offer = f'[image]\nsource = "{debian}"\n[process]\nroot = true\n[files]\nproject = "none"\n'
    host.profile("bare", offer)
    runner = Runner(host, "--profiles", "bare") if by_profile else with_ceiling(host, offer)
    policy = {"image": {"source": str(debian)}, "process": {"root": True}, "files": {"project": "none"}}
    for name in ("one", "two", "three"):
        runner.provision(name, **({"profiles": ["bare"]} if by_profile else {"policy": policy}))
        assert runner.exec(name, f"cat /answer; echo {name} > /answer; cat /answer")["stdout"] == f"{name}\n"
        if name == "two":
            for ended in ("one", "two"):
                runner.call("DELETE", f"/v1/agents/{ended}")
    assert host.sh(f"find {host.root} -name answer 2>&- | wc -l") == "1\n"


def test_without_a_ceiling_a_policy_can_only_narrow(host):
    host.write("private", "x")
    runner = Runner(host)
    for table, key, value in [
        ("network", "allow", ["a.test"]), ("network", "host_ports", [80]), ("network", "publish", [8000]),
        ("network", "allow_addresses", ["10.0.0.0/8"]), ("network", "host", True), ("network", "log", "log"),
        ("files", "ro", ["/var"]), ("files", "rw", ["~"]), ("files", "state", ["~/x"]), ("files", "repo", True),
        ("files", "view", "host"), ("files", "import", ["~/.ssh"]), ("files", "programs", ["sh"]),
        ("files", "unhide", [".env"]), ("files", "unprotect", [".git/hooks"]), ("files", "sockets", ["/run/x"]),
        ("files", "devices", ["/dev/kvm"]), ("files", "generate", {"~/x": "y"}), ("env", "pass", ["*"]),
        ("git", "protect", False), ("git", "fetch", True), ("git", "push", ["*"]), ("git", "sign", True),
        ("ssh", "keys", ["k.pub"]), ("process", "nested", True), ("process", "containers", True),
        ("process", "root", True), ("process", "gpu", True), ("image", "source", "/"),
    ]:  # fmt: skip
        assert refusal(runner, {table: {key: value}}) == f"{table}.{key}"
    assert refusal(runner, {"include": ["maintenance"]}) == "include"
    assert refusal(runner, {"files": {"project": "draft"}}, profiles=["restricted"]) == "files.project"
    for policy in ({"netwrok": {}}, {"limits": {"memory": "lots"}}, {"files": {"hide": "x"}}):
        assert runner.error("POST", "/v1/agents", {"id": "a", "policy": policy}, 400)["code"] == "bad_policy"
    assert runner.call("GET", "/v1/agents") == {"agents": []}
    policy = {"files": {"hide": ["private"], "project": "ro"}, "env": {"set": {"A": "é"}}, "limits": {"tmp_size": "1M"}}
    script = "echo $A; cat private || echo hidden; touch new || echo ro; head -c 2M /dev/zero > /tmp/x || echo full"
    runner.provision("narrow", policy=policy)
    runner.provision("plain")
    assert runner.exec("narrow", script)["stdout"].split() == ["é", "hidden", "ro", "full"]
    assert runner.exec("plain", script)["stdout"] == "\nx"


def test_a_policy_gets_what_it_asks_for_within_the_ceiling(host):
    server = serve(host, Web, "127.0.0.1")
    host.write("~/data/set/file", "data")
    host.write("~/secret/file")
    host.path("~/data/link").symlink_to("../secret")
    runner = with_ceiling(
        host,
        f"""[files]\nro = ["~/data"]\nhide = ["keys"]\n[limits]\ntimeout = "1h"\n[image]\nsource = "*"
        [network]\nallow = ["*.example.org", "b.test:8443"]\ndeny = ["no.example.org"]\nhost_ports = [{server.port}]""",
    )
    host.write("keys", "k")
    for path in ("~/secret", "~/data/link", "~/data/../secret", "~", "~/missing"):
        assert refusal(runner, {"files": {"ro": [path]}}) == "files.ro"
    for name in ("example.org", "*", "a.example.org:22", "b.test", "no.example.org", "xexample.org"):
        assert refusal(runner, {"network": {"allow": [name]}}) == "network.allow"
    for source in ("/", "./dir", "oci-archive:/etc/x", "devcontainer.json", "~/x"):
        assert refusal(runner, {"image": {"source": source}}) == "image.source"
    assert refusal(runner, {"files": {"rw": ["~/data"]}}) == "files.rw"
    assert refusal(runner, {"limits": {"timeout": "2h"}}) == "limits.timeout"
    network = {"allow": ["*.a.example.org", "b.test:8443"], "host_ports": [server.port]}
    runner.provision("asks", policy={"files": {"ro": ["~/data/set"]}, "network": network})
    runner.provision("plain")
    script = f"cat ~/data/set/file keys; curl -s -o /dev/null -w ' %{{http_code}}' localhost:{server.port}"
    assert runner.exec("asks", script)["stdout"] == "data 200"
    assert runner.exec("plain", script)["stdout"] == " 000"
    usage = wait_until(lambda: (usage := runner.status("asks")["usage"])["received_bytes"] and usage)
    assert usage["sent_bytes"] > 50 and runner.status("plain")["usage"]["sent_bytes"] == 0


def test_a_link_that_an_agent_made_widens_no_ceiling(host):
    host.write("~/secret/file", "secret")
    runner = with_ceiling(host, '[files]\nro = ["data"]')
    runner.provision("a")
    assert runner.exec("a", f"ln -s {host.home}/secret data")["exit_code"] == 0
    assert refusal(runner, {"files": {"ro": ["~/secret"]}}) == "files.ro"
    error = runner.error("POST", "/v1/agents", {"id": "b", "policy": {"files": {"ro": ["data"]}}}, 422)
    assert "a sandboxed command could have made" in error["message"]


def test_secrets_rotate_and_are_nowhere_to_be_found(host):
    server = serve(host, Web, "127.0.0.1")
    host.env["OPERATORS"] = "made-up-operators-key"
    relay = {"upstream": f"http://127.0.0.1:{server.port}", "routes": ["GET /*"], "header": "X-Key: {secret}"}
    relay.update(url_env="URL", key_env="KEY")
    own = "\n".join(f"{key} = {json.dumps(value)}" for key, value in relay.items())
    runner = with_ceiling(
        host, f'[network]\nhost_ports = [{server.port}]\n[relay.own]\n{own}\nsecret = {{ env = "OPERATORS" }}'
    )
    for secret in ({"env": "OPERATORS"}, {"file": "/etc/hostname"}, {"command": ["id"]}, {"login": "claude"}):
        assert refusal(runner, {"relay": {"m": {**relay, "secret": secret}}}) == "relay.m.secret"
    assert refusal(runner, {"relay": {"m": {**relay, "upstream": "http://127.0.0.1:1"}}}) == "relay.m.upstream"
    assert refusal(runner, {"relay": {"m": {**relay, "upstream": "https://a.test"}}}) == "relay.m.upstream"
    assert refusal(runner, {"relay": {"own": {"upstream": "https://a.test"}}}) == "relay.own.upstream"
    runner.provision("a", policy={"relay": {"m": relay}})
    runner.provision("b", policy={"relay": {"own": {}}})

    def key_of(agent):
        status = runner.exec(agent, 'curl -s -o /dev/null -w "%{http_code}" -H "X-Key: $KEY" $URL/')["stdout"]
        return server.requests[-1][2]["X-Key"] if status == "200" else status

    assert key_of("a") == "502" and key_of("b") == "made-up-operators-key"
    for agent, name, secret in [("a", "m", "made-up-first"), ("a", "m", "made-up-second"), ("b", "own", "made-up-b")]:
        runner.call("PUT", f"/v1/agents/{agent}/secrets/{name}", {"secret": secret}, key="k")
        assert key_of(agent) == secret
    runner.error("PUT", "/v1/agents/a/secrets/own", {"secret": "made-up-x"}, 404)
    runner.error("PUT", "/v1/agents/a/secrets/m", {"secret": "made-up\r\nX: y"}, 400)
    inside = runner.exec("a", "env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline /run/hutch/limits.md")["stdout"]
    assert "KEY=" in inside and "made-up-" not in inside + json.dumps(runner.events())
    files = [path for path in host.root.rglob("*") if path.is_file()]
    assert runner.state / "runner.db" in files and not [path for path in files if b"made-up-" in path.read_bytes()]


def test_attempts_are_forked_compared_and_applied(repo):
    repo.profile("cached", '[files]\nstate = ["~/.cache"]')
    runner = Runner(repo)
    assert runner.provision("a", profiles=["cached"], policy=DRAFT)["draft"]
    runner.exec("a", "echo two >> file; echo a > ~/.cache/mine")
    assert runner.call("POST", "/v1/agents/a/checkpoints", {"label": "plan"}, 201) == {"label": "plan"}
    runner.exec("a", "echo a >> file")
    runner.provision("b", **{"from": {"agent": "a", "checkpoint": "plan"}})
    runner.provision("c", **{"from": {"agent": "a"}})
    assert runner.exec("b", "echo b >> file; cat file; ls -d ~/.cache; ls ~/.cache")["stdout"].split()[:-1] == [
        "one",
        "two",
        "b",
    ]
    assert runner.exec("c", "cat file")["stdout"].split() == ["one", "two", "a"]
    labels = [one["label"] for one in runner.call("GET", "/v1/agents/a/checkpoints")["checkpoints"]]
    assert labels == ["start", "plan"] and repo.path("file").read_text() == "one\n"
    assert "+two\n+a\n" in runner.call("GET", "/v1/agents/a/diff")
    assert " two\n+a\n" in runner.call("GET", "/v1/agents/a/diff?from=plan&path=file")
    assert runner.call("POST", "/v1/agents/b/apply")["files"] == 1 and repo.path("file").read_text() == "one\ntwo\nb\n"
    assert runner.error("POST", "/v1/agents/a/apply", None, 409)["code"] == "conflict"
    assert runner.call("POST", "/v1/agents/a/apply", {"markers": True})["with_markers"] == ["file"]
    runner.error("POST", "/v1/agents", {"id": "d", "from": {"agent": "a", "checkpoint": "none"}}, 422)
    runner.error("POST", "/v1/agents", {"id": "d", "from": {"agent": "nobody"}}, 404)
    runner.provision("plain")
    assert runner.error("GET", "/v1/agents/plain/diff", None, 409)["code"] == "no_history"
    for agent in "abc":
        runner.call("DELETE", f"/v1/agents/{agent}", {"discard": True})
    assert json.loads(repo.hutch("drafts", "--json").stdout) == [] and not list(runner.state.glob("private/*"))


def test_no_request_lands_a_file_that_runs_on_the_host(repo):
    runner = Runner(repo)
    name = runner.provision("a", policy=DRAFT)["sandbox"]
    assert runner.exec("a", "mkdir .vscode; echo {} > .vscode/tasks.json; echo x > new")["exit_code"] == 0
    for paths in ([], [".vscode/tasks.json"], [".vscode"]):
        assert "only a person" in runner.error("POST", "/v1/agents/a/apply", {"paths": paths}, 409)["message"]
    runner.call("POST", "/v1/agents/a/apply", {"paths": ["new"]})
    assert repo.path("new").exists() and not repo.path(".vscode").exists()
    repo.hutch("apply", name, ".vscode/tasks.json")
    assert repo.path(".vscode/tasks.json").exists()


def test_drafts_of_removed_agents_are_kept_for_a_time(repo):
    runner = Runner(repo, "--retain-drafts", "1h")

    def work(agent):
        name = runner.provision(agent, policy=DRAFT)["sandbox"]
        runner.exec(agent, "echo two > file")
        return name

    removed = work("a")
    runner.call("DELETE", "/v1/agents/a")
    runner.shut_down(runner.process)
    runner.start()
    assert "+two" in repo.hutch("diff", removed).stdout
    runner.shut_down(runner.process)
    runner.flags = ("--retain-drafts", "1ms")
    runner.start()
    live, _ = work("b"), work("c")
    runner.call("DELETE", "/v1/agents/c")
    wait_until(lambda: [draft["name"] for draft in json.loads(repo.hutch("drafts", "--json").stdout)] == [live])


def test_requests_are_events_and_grants_stay_within_the_ceiling(host):
    server = serve(host, Web, "127.0.0.1")
    host.write("~/data/file", "data")
    runner = with_ceiling(host, f'[files]\nro = ["~/data"]\n[network]\nhost_ports = [{server.port}]')
    runner.provision("a", policy={"ask": True})
    runner.run("a", "hutch request --ro ~/data --reason why && cat ~/data/file; hutch request --ro /var || echo ' no'")
    first = wait_until(lambda: runner.events("hutch.requested"))[0]["data"]
    assert runner.call("GET", "/v1/agents/a/requests") == {"requests": [first]} and first["reason"] == "why"
    runner.call("POST", "/v1/agents/a/grants", {"options": first["options"]})
    second = wait_until(lambda: runner.events("hutch.requested")[1:])[0]["data"]
    assert runner.error("POST", "/v1/agents/a/grants", {"options": second["options"]}, 403)["message"][:8] == "files.ro"
    runner.call("DELETE", f"/v1/agents/a/requests/{second['id']}")
    runner.error("DELETE", f"/v1/agents/a/requests/{second['id']}", None, 404)
    wait_until(lambda: runner.events("hutch.exited"))
    assert "data" in runner.output("a") and " no\n" in runner.output("a")
    port, fetch = {"options": ["--host-port", str(server.port)]}, f"curl -sf localhost:{server.port}"
    runner.call("POST", "/v1/agents/a/grants", port)
    assert runner.exec("a", fetch)["exit_code"] == 0
    runner.call("DELETE", "/v1/agents/a/grants", port)
    assert runner.exec("a", fetch)["exit_code"] == 7
    runner.error("POST", "/v1/agents/a/grants", {"options": ["--nested", "x"]}, 400)
    assert [len(runner.events(f"hutch.{kind}")) for kind in ("granted", "refused", "revoked")] == [2, 1, 1]


def test_labels_filters_and_pages(host):
    runner = Runner(host)
    for agent, team in zip("abcd", "xyxx"):
        runner.provision(agent, labels={"team": team, "name": agent})
        runner.publish(agent, agent)

    def listed(query):
        page = runner.call("GET", f"/v1/agents?{query}")
        return "".join(agent["id"] for agent in page["agents"]), page.get("next")

    def notes(query):
        return "".join(event["data"] for event in runner.call("GET", f"/v1/events?type=no*&{query}"))

    assert listed("label=team=x&limit=2") == ("ac", "c") and listed("label=team=x&limit=2&after=c") == ("d", None)
    assert listed("label=team=x&label=name=c&state=idle") == ("c", None) and listed("state=lost") == ("", None)
    runner.call("DELETE", "/v1/agents/a")
    follower = runner.open("GET", "/v1/events?follow=1&type=note&label=team=z&limit=1")
    runner.provision("a", labels={"team": "z"})
    runner.publish("a", "A")
    assert json.loads(follower.read())["data"] == "A"
    assert [notes(query) for query in ("label=team=x", "agent=b&agent=a", "limit=2")] == ["acd", "abA", "ab"]
    runner.error("POST", "/v1/agents", {"id": "e", "labels": {"n": 1}}, 400)
    runner.error("GET", "/v1/agents?label=x", None, 400)


def test_usage_and_the_commands_status_are_reported(host):
    runner = Runner(host, "--max-agents", "1")
    runner.provision("a")
    assert runner.error("POST", "/v1/agents", {"id": "b"}, 429)["code"] == "too_many_agents"
    busy = "import time\nwhile time.process_time() < 0.3: pass"
    runner.run(
        "a",
        f"python3 -c '{busy}'; python3 -c 'b = b\"x\" * 50000000; print(1, flush=True); input()' <> /dev/ptmx; exit 1",
    )
    wait_until(lambda: runner.output("a"))
    usage = runner.status("a")["usage"]
    assert usage["cpu_ms"] >= 280 and 50e6 < usage["memory_bytes"] < 90e6 and usage["output_bytes"] == 2
    assert 'hutch_agent_output_bytes_total{agent="a"} 2\n' in runner.call("GET", "/metrics")
    runner.exec("a", "kill $(grep -l python3 /proc/[0-9]*/comm | cut -d/ -f3)")
    wait_until(lambda: runner.events("hutch.exited"))
    assert runner.call("DELETE", "/v1/agents/a")["report"]["exit_code"] == 1
    runner.provision("b")


@pytest.mark.parametrize("policy", [DRAFT, {}], ids=["draft", "project"])
def test_an_agent_that_writes_too_much_is_ended(host, policy):
    host.write("old", bytes(5_000_000))
    runner = Runner(host, "--agent-disk", "2M")
    for agent in "ab":
        runner.provision(agent, policy=policy if agent == "a" else DRAFT)
        assert runner.exec(agent, "head -c 500K /dev/zero > some; head -c 3M /dev/zero > /tmp/x")["exit_code"] == 1
    wait_until(lambda: runner.status("a")["usage"]["disk_bytes"] > 500_000)
    runner.run("a", "mkdir locked; head -c 3M /dev/zero > locked/more; chmod 0 locked; sleep 1000")
    assert wait_until(lambda: runner.events("hutch.ended"))[0]["data"]["report"]["teardown"]["verified"]
    assert [event["agent"] for event in wait_until(lambda: runner.events("hutch.over_quota"))] == ["a"]
    assert runner.status("b")["state"] == "idle"


def test_a_noisy_agent_pushes_out_only_its_own_events(host):
    runner = Runner(host, "--retain-events", "200", "--agent-rate", "100000")
    for agent in ("quiet", "noisy"):
        runner.provision(agent)
    sent = {}
    for number in range(600):
        agent = "noisy" if number % 30 else "quiet"
        sent[runner.publish(agent, number)] = agent
    runner.crash()
    runner.start()
    events = runner.events()
    kept = {event["seq"] for event in events if event["type"] == "note"}
    (gap,) = runner.events("hutch.gap")
    assert len(events) <= 202 and gap["agent"] == "noisy" and events[0]["seq"] == 1
    covered = range(gap["data"]["after"] + 1, gap["data"]["before"])
    assert all(seq in kept or (agent == "noisy" and seq in covered) for seq, agent in sent.items())
    assert "gaps=1" in runner.error("GET", "/v1/events?after=5", None, 410)["message"]
    assert gap in runner.call("GET", "/v1/events?after=5&gaps=1")


def test_a_full_disk_leaves_a_marker_and_the_runner_recovers(host):
    prefix, disk = small_disk(host, "r-state", "4m")
    runner = Runner(host, prefix=prefix)
    ask = [*prefix, "curl", "-s", "--unix-socket", runner.api]

    def call(path, *words):
        return [json.loads(line) for line in host.call([*ask, f"http://x/v1/{path}", *words]).stdout.splitlines()]

    call("agents", "-d", '{"id": "a"}')
    script = "until [ -e go ]; do sleep 0.02; done; seq 100000; touch done; exit 3"
    call("agents/a/start", "-d", json.dumps({"command": ["sh", "-c", script]}))
    fill_up(disk)
    host.write("go")
    wait_until(lambda: call("agents/a")[0]["exit_code"] == 3)
    assert wait_until(lambda: call("health")[0].get("error"))["code"] == "store_unavailable"
    (disk / "filler").unlink()
    wait_until(lambda: call("health")[0].get("ok"))
    gap, exited = call("events")[-2:]
    assert (gap["type"], gap["agent"], exited["data"]["exit_code"]) == ("hutch.gap", "a", 3) and gap["data"]["dropped"]


def test_tcp_needs_the_token_and_beyond_loopback_tls(host):
    token, port = host.write("token", f"\ufeff{TOKEN}\r\n", 0o600), free_port()
    cert, key = certificate(host, "localhost")
    for flags, cause in [
        (["--listen", f"127.0.0.1:{port}"], "needs --token-file"),
        (["--listen", f"0.0.0.0:{port}", "--token-file", token], "--tls-cert"),
        (["--listen", f"127.0.0.1:{port}", "--token-file", host.write("short", "x")], "at least 16"),
        (["--listen", f"[::1]:{port}", "--token-file", token, "--tls-cert", key, "--tls-key", key], "PEM"),
        (["--e2b"], "needs --listen"),
    ]:
        assert cause in host.call([HUTCH, "serve", *flags], check=125).stderr and not host.runtime.exists()
    flags = ["--listen", f"127.0.0.1:{port}", "--token-file", token, "--tls-cert", cert, "--tls-key", key]
    runner = with_ceiling(host, f'[network]\nhost_ports = [{port}]\n[files]\nro = ["~"]', *flags)

    def status(authorization):
        connection = http.client.HTTPSConnection("localhost", port, context=ssl.create_default_context(cafile=cert))
        connection.request("GET", "/v1/agents", headers={"Authorization": authorization} if authorization else {})
        return connection.getresponse().status

    assert [status(given) for given in ("", TOKEN, f"Bearer {TOKEN}x", f"Bearer {TOKEN[:-1]}", "Bearer ")] == [401] * 5
    assert status(f"Bearer {TOKEN}") == 200
    runner.provision("a", policy={"network": {"host_ports": [port]}, "files": {"ro": ["~"]}})
    assert [runner.exec("a", f"cat {file}")["exit_code"] for file in (token, key, cert)] == [1, 1, 0]
    ask = f"curl -s --cacert {cert} https://localhost:{port}/v1/health"
    assert json.loads(runner.exec("a", ask)["stdout"])["error"]["code"] == "unauthorized"
    assert json.loads(runner.exec("a", f"{ask} -H 'Authorization: Bearer {TOKEN}'")["stdout"])["ok"]


def test_a_draft_whose_record_cannot_be_read_is_an_error(repo):
    runner = Runner(repo)
    agent = runner.call("POST", "/v1/agents", {"id": "a", "policy": {"files": {"project": "draft"}}}, 201)
    repo.path(f"~/.local/state/hutch/v1/drafts/{agent['sandbox']}/draft.json").write_text("{")
    assert "damaged" in str(runner.call("GET", "/v1/agents/a/diff", None, 422))
    assert "damaged" in str(runner.call("POST", "/v1/agents", {"id": "b", "from": {"agent": "a"}}, 422))
