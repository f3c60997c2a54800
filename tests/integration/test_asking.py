"""`--ask`, `hutch request`, and the prompt on the terminal."""

import json
import re

import pytest

from agents import everything_sent, move_in
from harness import wait_until
from live import CURL, DIRECT, LOCAL, Live, site
from models import ANSWER
from servers import Web, serve
from terminal import Terminal

both_ways = pytest.mark.parametrize("curl", [CURL, DIRECT], ids=["proxy", "transparent"])
NOTICE = "hutch: 1 request, press Ctrl-]"
CHOICES = "always, for this project"


@both_ways
@pytest.mark.parametrize("flags", [[], ["--allow", "allowed.test"], ["-p", "ranged"]], ids=str)
def test_connections_wait_as_one_request_and_go_on_when_it_is_granted(host, curl, flags):
    host.profile("ranged", 'network.stub_range = "11.18.0.0/20"')
    server, place = site(host)
    live = Live(host, "--ask", *LOCAL, *flags)
    live.begin(f"for i in 1 2 3; do {curl} {place} & done; wait")
    (request,) = live.requests(1)
    assert (request["sandbox"], request["fix"]) == ("live", f"--allow {place}") and server.requests == []
    live.grant(*request["fix"].split())
    assert live.result() == (0, "hello" * 3) and live.requests() == []
    report, said = live.finish()
    assert report["denied"] == [] and said.count("hutch requests live") == 1


@both_ways
def test_a_refusal_is_remembered_until_a_grant(host, curl):
    server, place = site(host)
    live = Live(host, "--ask", *LOCAL)
    live.begin(f"{curl} {place}")
    host.hutch("refuse", live.requests(1)[0]["id"])
    assert live.result()[0] != 0 and not live.can(f"{curl} {place}") and live.requests() == []
    assert live.run(f"hutch request --allow {place}") == (1, "hutch: not granted: the user said no")
    live.grant("--allow", place)
    assert live.out(f"{curl} {place}") == "hello" and len(server.requests) == 1
    (denial,) = live.finish()[0]["denied"]
    assert (denial["count"], denial["reason"]) == (2, "the user said no")


def test_a_private_address_is_a_second_question(host):
    _, place = site(host)
    live = Live(host, "--ask")
    live.begin(f"{CURL} {place}")
    for fix in (f"--allow {place}", "--allow-address 127.0.0.2/32"):
        wait_until(lambda: [request["fix"] for request in live.requests()] == [fix])
        live.grant(*fix.split())
    assert live.result() == (0, "hello")


def test_a_connection_waits_only_so_long_and_its_request_stays(host):
    _, place = site(host)
    live = Live(host, "--ask", "--ask-timeout", "300ms")
    said = live.out(f"curl -s {place}")
    assert "has not answered" in said and "hutch grant" in said and "/run/hutch/limits.md" in said
    assert live.run("hutch request --ro /var/lib")[0] == 1 and len(live.requests()) == 2
    assert "at most 2m" in host.refusal("--ask", "--ask-timeout", "3m")


def test_a_connection_that_is_still_held_at_the_end_is_reported(host):
    live = Live(host, "--ask")
    live.out("curl -s held.test & true")
    live.requests(1)
    assert "--allow held.test" in live.finish()[1].split("blocked")[1]


@both_ways
def test_nobody_is_asked_about_denied_hosts_or_background_traffic(host, curl):
    host.profile("agent", 'network.quiet = ["noise.test", "once.test:80 1"]')
    live = Live(host, "--ask", "-p", "agent", "--deny", "bad.test")
    for name in ("noise.test", "bad.test", "once.test"):
        assert not live.can(f"{curl} {name}")
    assert live.requests() == []
    live.out(f"sleep 0.3; {curl} once.test & true")  # Lookups within 0.2 s of each other count as one.
    assert live.requests(1)[0]["fix"] == "--allow once.test"


def test_a_flood_is_capped(host):
    live = Live(host, "--ask")
    live.out("for i in $(seq 40); do curl -s h$i.test > $i.out & done")
    wait_until(lambda: live.out("cat *.out | grep -c 'too many requests' || true") == "32")
    assert len(live.requests()) == 8 and "too many" in live.run("hutch request --ro /var/lib")[1]


def test_servers_inside_and_closed_local_ports_behave_as_ever(host):
    live = Live(host, "--ask")
    # For a lower port, an offer to publish it would soon be among the requests.
    live.out("getent hosts any.test; python3 -m http.server 62000 >/dev/null 2>&1 & true")
    wait_until(lambda: live.can(f"{CURL} localhost:62000"))
    assert live.run(f"{CURL} localhost:8001")[0] == 7 and live.requests() == []


def test_the_command_asks_for_a_path_and_a_port(host):
    port = serve(host, Web, "127.0.0.1").port
    host.write("~/data/a", "host")
    host.write("~/data/.env")
    live = Live(host, "--ask")
    reason = r"""--reason "$(printf 'for\033]0;x\a\nthe tests')" """
    live.begin(f"hutch request --ro ../data --host-port {port} {reason} && cat ~/data/a && {CURL} localhost:{port}")
    (request,) = live.requests(1)
    assert request["fix"] == f"--ro {host.home}/data --host-port {port}" and "secrets" in request["cautions"][0]
    assert request["reason"].isprintable() and request["reason"].endswith("the tests")
    listed = host.hutch("requests").stdout
    assert "\033" not in listed
    host.sh(listed.split("to answer: ")[1].split(", or")[0])
    assert live.result() == (0, f"granted: {request['fix']}\nhosthello")
    assert live.run("hutch request --ro ~/data")[0] == 0


def test_a_request_tells_the_command_nothing_of_the_host_and_grants_nothing(host):
    host.write("~/there")
    live = Live(host, "--ask", "--ask-timeout", "200ms", "--deny", "bad.test")
    assert live.run("hutch request --ro ~/there") == live.run("hutch request --ro ~/absent")
    assert "denies it" in live.run("hutch request --allow bad.test")[1]
    assert "over 300 bytes" in live.run("hutch request --allow a.test --reason $(seq -s, 200)")[1]
    for junk in ("", "ro=relative", "allow=a b", "hide=/", "\\3\\26\\1"):
        live.run(f"printf '{junk}' | socat - UNIX-CONNECT:/run/hutch/ask/socket,type=5")
    assert len(live.requests()) == 2 and live.finish()[0]["granted"] == []
    assert "takes a sandbox with --ask" in host.run("hutch request --ro /", "--program", "hutch", check=125).stderr


def test_the_short_form_asks_only_on_a_terminal(host):
    host.profile("agent1", 'command = ["sh", "-c", "grep -c request /run/hutch/limits.md | sed s/^/asks=/"]')
    assert host.hutch("agent1").stdout == "asks=0\n"
    terminal = Terminal(host)
    for flags, asks in (("", 1), ("--no-ask", 0)):
        terminal.enter(f"clear; hutch {flags} agent1")
        terminal.expect(f"asks={asks}")
        terminal.at_prompt()


class Asked(Terminal):
    """A terminal whose command is held on its way to a server."""

    def __init__(self, host, script, *flags, waits=True):
        super().__init__(host)
        self.server, self.place = site(host)
        host.write("typed")
        host.script("job", script.replace("FETCH", f"{CURL} {self.place}"))
        self.enter(f"clear; hutch run --ask {' '.join([*LOCAL, *flags])} ./job; echo ended=$?")
        if waits:
            self.await_request()

    def state(self, *names):
        return self.tmux("display", "-p", " ".join(f"#{{{name}}}" for name in names)).strip()

    def await_request(self):
        self.await_(lambda: "hutch: 1 request" in self.state("pane_title"), "the title")

    def open(self, *keys):
        self.press(*(keys or ["C-]"]))
        self.expect(CHOICES)

    def pass_on(self, reply):
        """Once the command has this in its file `typed`, hutch has dealt with all that came before."""
        self.press("-l", reply)
        wait_until(lambda: reply.encode() in self.host.path("typed").read_bytes())

    def is_unanswered(self):
        return len(json.loads(self.host.hutch("requests", "--json").stdout)) == 1 and self.server.requests == []


@pytest.mark.parametrize("key, runs, saves", [("y", True, False), ("a", True, True), ("n", False, False)])
def test_the_prompt_takes_each_answer(host, key, runs, saves):
    terminal = Asked(host, "FETCH")
    assert terminal.place not in terminal.screen() and terminal.state("window_bell_flag") == "1"
    terminal.open()
    terminal.expect(f"--allow {terminal.place}")
    terminal.press(key)
    terminal.expect("ended=")
    assert ("helloended=0" in terminal.screen()) == runs and "hutch" not in terminal.state("pane_title")
    assert (host.plan()["network"]["allow"] == [terminal.place]) == saves


@pytest.mark.parametrize(
    "draw, last",
    [
        (r"seq 100; printf '\033[31mred\033[3;9r\033[?25l\033[5;7Hhere'", "66    here"),
        (r"echo a; printf '\033[?1049h\033[44m\033[H\033[2J\033[1;33m'; seq 7; printf '\033[2;9r\033[4;4Hé'", "4  é"),
        ("seq 500 > long; exec less -N long", "39 39\nlong"),
    ],
    ids=["main", "alternate", "less"],
)
def test_the_screen_comes_back_whole(host, draw, last):
    later = "{ until [ -e go ]; do sleep .05; done; FETCH; } >/dev/null 2>&1 &"
    terminal = Asked(host, f"{later}\n{draw}; read x", waits=False)
    terminal.expect(last)
    before = terminal.picture()
    host.write("go")
    terminal.expect(NOTICE)
    noticed = terminal.picture()
    for key, wanted in (("Escape", noticed), ("y", before)):
        terminal.open()
        terminal.press(key)
        terminal.await_(lambda: terminal.picture() == wanted, wanted)
    wait_until(lambda: terminal.server.requests)


def test_keys_typed_before_or_pasted_are_no_answer(host):
    terminal = Asked(host, "stty raw -echo; FETCH & cat > typed", "--ask-key", "ctrl-g")
    terminal.press("C-]")
    terminal.open("y", "C-g", "y", "y")
    terminal.press("-l", "\033[200~y\033[201~")
    terminal.pass_on("\033[0n")
    assert CHOICES in terminal.screen() and terminal.is_unanswered()
    terminal.press("-l", "\033[121;1u")
    terminal.expect("hello")
    terminal.press("C-g")
    wait_until(lambda: host.path("typed").read_bytes() == b"\x1dy\x1b[0n\x07")


def test_nothing_that_the_command_prints_opens_or_answers_the_prompt(host):
    # The key in each encoding, answers, questions that the terminal replies to, and a string that never ends.
    noise = r"\035y\033[93;5u\033[121u\033[27;5;93~\033[6n\033[>q\033[c\005\033]52;c;?\a\033[?2026h\033Pq"
    script = f"stty raw -echo; FETCH & until [ -e go ]; do sleep .05; done; printf '{noise}'; tee typed"
    terminal = Asked(host, script)
    host.write("go")
    wait_until(lambda: re.search(rb"\x1b\[\?[\d;]+c", host.path("typed").read_bytes()))
    terminal.pass_on("\033]l\035\033\\")
    assert terminal.state("alternate_on") == "0" and terminal.place not in terminal.screen()
    terminal.open()
    terminal.pass_on("\033Py\033\\")
    assert CHOICES in terminal.screen() and terminal.is_unanswered()
    terminal.press("y")
    wait_until(lambda: terminal.server.requests)


def test_a_refused_answer_is_explained_and_the_exit_closes_the_prompt(host):
    terminal = Asked(host, "hutch request --ro ~/absent >/dev/null 2>&1 & until [ -e go ]; do sleep .05; done")
    terminal.open()
    terminal.expect("does not exist")
    terminal.press("y")
    terminal.expect("cannot grant")
    host.write("go")
    terminal.expect("ended=0")
    assert terminal.state("alternate_on", "cursor_flag") == "0 1"


def test_another_terminal_answers_too(host):
    _, place = site(host)
    live = Live(host, "--ask", *LOCAL)
    live.begin(f"{CURL} {place}")
    live.requests(1)
    terminal = Terminal(host)
    terminal.enter("hutch requests")
    terminal.expect(CHOICES)
    terminal.enter("a")
    assert live.result() == (0, "hello")
    terminal.expect("saved in")


def test_the_prompt_with_claude_code_on_screen(repo):
    model = move_in(repo, "claude")
    server, place = site(repo)
    repo.write("fetch.sh", f"{CURL} {place}")
    terminal = Terminal(repo, size=(120, 40))
    terminal.enter(f"hutch {' '.join(LOCAL)} claude --allowedTools Bash")
    terminal.choose("Yes, I trust", "Down", "Enter")
    terminal.choose("? for shortcuts")
    terminal.say("run: sh fetch.sh", lambda: "sh fetch.sh" in everything_sent(model))
    terminal.await_(lambda: "hutch: 1 request" in terminal.tmux("display", "-p", "#{pane_title}"), "the title")
    top = terminal.screen().partition("run: sh fetch.sh")[0]
    terminal.press("C-]")
    terminal.expect(CHOICES)
    assert "fetch.sh" not in terminal.screen()
    terminal.press("y")
    terminal.expect(ANSWER)
    terminal.await_(lambda: terminal.screen().startswith(top), top)
    assert "Claude Code" in top and len(server.requests) == 1
