"""Ports that hutch chooses, and servers that it offers to publish."""

import json
import socket
import urllib.request

from harness import wait_until
from live import Live
from terminal import Terminal

SERVER = "/usr/bin/python3 -m http.server -b {} {} >/dev/null 2>&1 &"


def ports(host):
    return {one["name"]: one["ports"] for one in json.loads(host.hutch("ps", "--json").stdout)}


def serve_name(live, port=3000, address="127.0.0.1"):
    live.out(f"echo {live.name} > page; {SERVER.format(address, port)} server=$!")
    wait_until(lambda: live.can(f"curl -sg {'[::1]' if ':' in address else address}:{port}"))


def page_at(port):
    return urllib.request.urlopen(f"http://127.0.0.1:{port}/page").read().decode().strip()


def test_port_zero_is_any_free_one_at_the_launch_and_later(host):
    live = Live(host, "--publish", "0:3000", "--publish", "0:3001")
    serve_name(live)
    first, second = ports(host)["live"]
    assert (first["inside"], second["inside"]) == (3000, 3001) and page_at(first["host"]) == "live"
    assert live.process.stderr.readline() == f"hutch: port 3000 is at http://localhost:{first['host']}\n"
    assert f"localhost:{first['host']}" in live.out("cat /run/hutch/limits.md")
    assert f"localhost:{first['host']}" in live.grant("--publish", "0:3000") and ports(host)["live"] == [first, second]
    live.revoke("--publish", "0:3000")
    assert ports(host)["live"] == [second]
    assert page_at(live.grant("--publish", "0:3000").strip().rpartition(":")[2]) == "live"
    for wrong in ("0", "0:0", "3000:0"):
        assert "a port from 1" in host.refusal("--publish", wrong)


def test_five_drafts_with_one_saved_port_are_each_reachable(repo):
    repo.hutch("grant", "--save", "--publish", "3000")
    drafts = [Live(repo, "--draft", name=f"d{number}") for number in range(5)]
    for live in drafts:
        serve_name(live)
    published = {name: one["host"] for name, (one,) in ports(repo).items()}
    assert published["d0"] == 3000 and all(page_at(published[live.name]) == live.name for live in drafts)
    assert f"port 3000 is at http://localhost:{published['d4']}" in repo.hutch("status").stdout
    repo.hutch("revoke", "d4", "--publish", "3000")
    assert ports(repo)["d4"] == []


def test_five_drafts_are_each_offered_their_server(repo):
    drafts = [Live(repo, "--draft", "--ask", name=f"d{number}") for number in range(5)]
    for live, address in zip(drafts, ["127.0.0.1", "0.0.0.0", "::", "::1", "127.0.0.1"]):
        serve_name(live, address=address)
    offers = [live.requests(1)[0] for live in drafts]
    assert {(offer["from"], offer["fix"]) for offer in offers} == {("offer", "--publish 3000")}
    assert "waiting" not in repo.hutch("ps", "--json").stdout
    assert "hutch grant d0 --publish 3000" in drafts[0].process.stderr.readline()
    for live in drafts:
        said = live.grant("--publish", "3000")
        port = int(said.rpartition(":")[2])
        assert page_at(port) == live.name and (port == 3000) == (live.name == "d0") == ("taken" not in said)
        assert live.requests() == []


def test_only_a_lasting_server_of_the_commands_is_offered_and_only_while_it_lasts(host):
    host.profile("offline", '[network]\ndeny = ["localhost:3005"]\n')
    host.write(
        "listen.py",
        """import os, socket, time
lasting = [socket.create_server(("127.0.0.1", port)) for port in (0, 3005)]
connections = [socket.create_connection(lasting[0].getsockname()) for _ in range(60)]
lasting += [socket.create_server(("127.0.0.1", 0)) for _ in range(60)]
open("listens", "w").close()
longest = 0
while not os.path.exists("enough"):
    began = time.monotonic()
    with socket.create_server(("127.0.0.1", 3001)):
        time.sleep(0.2)
    longest = max(longest, time.monotonic() - began)
print(longest)
""",
    )
    silent = Live(host, name="silent")
    serve_name(silent)
    live = Live(host, "--ask", "--host-port", "5432", "-p", "offline")
    live.out("/usr/bin/python3 listen.py > longest &")
    wait_until(host.path("listens").exists)
    serve_name(live)
    offered = wait_until(lambda: "--publish 3000" in (fixes := {one["fix"] for one in live.requests()}) and fixes)
    host.write("enough")
    if float(wait_until(host.path("longest").read_text)) > 2.5:
        offered.discard("--publish 3001")  # After a stall, the brief one has lasted too.
    assert offered == {"--publish 3000"} and silent.requests() == []
    live.out("kill $server")
    live.requests(0)


def test_offers_crowd_out_no_request_and_a_no_lasts(host):
    hold = "import socket, time; kept = [socket.create_server(('', p)) for p in range(3000, 3006)]; time.sleep(600)"
    live = Live(host, "--ask")
    live.out(f'/usr/bin/python3 -c "{hold}" &')
    host.hutch("refuse", "live", live.requests(4)[0]["id"])
    assert [one["fix"] for one in live.requests(4)] == [f"--publish {port}" for port in range(3001, 3005)]
    live.out("for n in 1 2 3 4 5 6 7; do hutch request --allow $n.test >/dev/null 2>&1 & done")
    host.cleanup.enter_context(socket.create_server(("127.0.0.1", 3001)))
    live.begin("hutch request --publish 3001")
    asked = wait_until(lambda: [one for one in live.requests() if one["from"] == "command"][7:] and live.requests())
    assert [one["from"] for one in asked] == ["command"] * 8 + ["offer"] * 3
    assert "3001 is taken" in live.grant("--publish", "3001") and live.result()[0] == 0


def test_the_prompt_publishes_an_offer_without_a_bell(host):
    host.write("page", "inside")
    host.cleanup.enter_context(socket.create_server(("127.0.0.1", 3000)))
    host.script("job", SERVER.format("127.0.0.1", 3000) + " read line")
    screen = Terminal(host)
    screen.tmux("pipe-pane", f"cat > {host.root}/drawn")
    screen.enter("hutch run --ask --name job ./job")
    screen.expect("to publish a port")
    screen.press("C-]")
    screen.choose("yes, for this run", "a")
    screen.expect("port 3000 is at http://localhost:")
    (published,) = ports(host)["job"]
    assert f"localhost:{published['host']}" in screen.screen() and page_at(published["host"]) == "inside"
    assert host.plan()["network"]["publish"] == [{"host_port": 3000, "port": 3000}]
    wait_until(lambda: b"is at http" in (host.root / "drawn").read_bytes())
    assert b"\a" not in (host.root / "drawn").read_bytes()
