"""Links that a command wants opened in the user's browser."""

import socket
import urllib.request

import pytest

from harness import free_port, wait_until
from live import Live
from terminal import Terminal

LINK = "https://site.test/login?code=a%20b&next=$(id);x#top"


@pytest.fixture
def opened(host):
    """What the host's browser has been given."""
    log = host.write("~/opened")
    host.script("~/bin/xdg-open", f'printf "%s\\n" "$@" >> {log}')
    host.env["PATH"] = f"{host.home}/bin:{host.env['PATH']}"
    return lambda: log.read_text().splitlines()


def agree(live):
    (asked,) = live.requests(1)
    return live.host.call(["sh", "-c", f"hutch grant live {asked['fix']}"])


@pytest.mark.parametrize("opener", ["xdg-open", "$BROWSER", "/usr/bin/python3 -m webbrowser"])
def test_a_link_opens_only_once_the_user_has_said_so(host, opened, opener):
    live = Live(host, "--ask")
    live.out(f"{opener} '{LINK}'")
    assert LINK in live.requests(1)[0]["fix"] and opened() == []
    agree(live)
    assert wait_until(opened) == [LINK] and live.requests() == []
    live.out(f"{opener} '{LINK}'")
    host.hutch("refuse", "live", live.requests(1)[0]["id"])
    assert "the user said no" in live.run(f"xdg-open '{LINK}'")[1] and opened() == [LINK]


@pytest.mark.parametrize(
    "link",
    [
        "file:///etc/hostname",
        "index.html",
        "vscode://open",
        "javascript:1",
        "--help",
        "https://site.test@other.test/",
        "https://site.test\\@other.test/",
        "https://site.test/\x1b[2J",
        "https://sіte.test/",
        "https://site.test/" + "a" * 1500,
    ],
    ids=range(10),
)
def test_only_a_plain_http_link_is_asked(host, opened, link):
    live = Live(host, "--ask")
    host.write("link", link)
    status, said = live.run('xdg-open "$(cat link)"')
    assert status == 125 and "link" in said and live.requests() == []
    live.grant(f"--open={link}", check=125)
    assert opened() == []


@pytest.mark.parametrize("is_taken", [False, True])
def test_a_link_to_a_server_inside_publishes_its_port_first(host, opened, is_taken):
    port = free_port()
    if is_taken:
        host.cleanup.enter_context(socket.create_server(("127.0.0.1", port)))
    host.write("page", "from inside")
    live = Live(host, "--ask")
    live.out(f"/usr/bin/python3 -m http.server -b 127.0.0.1 {port} >/dev/null 2>&1 &")
    wait_until(lambda: live.can(f"curl -s localhost:{port}"))
    live.out(f"xdg-open http://localhost:{port}/page")
    agree(live)
    (url,) = wait_until(opened)
    assert (f":{port}/" in url) != is_taken and urllib.request.urlopen(url).read() == b"from inside"


@pytest.mark.parametrize(
    "flags, words",
    [
        ([], "the sandbox's own port 3000, which will be published"),
        (["--publish", "3100:3000"], "which is published on port 3100"),
        (["--host-port", "3000"], "port 3000 of your own machine"),
        (["--host-network"], "port 3000 of your own machine"),
    ],
)
def test_a_link_to_localhost_says_whose_port_it_is(host, flags, words):
    live = Live(host, "--ask", *flags)
    live.out("xdg-open http://localhost:3000/")
    assert words in host.hutch("requests").stdout
    if not flags:
        live.grant("--host-port", "3000")
        assert "port 3000 of your own machine" in host.hutch("requests").stdout


def test_a_link_cannot_publish_a_relay(host):
    host.env["TOKEN"] = "fake-token"
    relay = 'upstream = "https://site.test"\nsecret = { env = "TOKEN" }\nurl_env = "API"\nroutes = ["GET /"]\n'
    host.profile("api", '[relay.api]\nheader = "X-Key: {secret}"\n' + relay)
    live = Live(host, "--ask", "-p", "api")
    assert "no server of its own" in live.run('xdg-open "$API"')[1] and live.requests() == []


def test_no_program_that_a_sandbox_wrote_opens_it(host, opened):
    host.env["PATH"] = f"{host.project}/bin:{host.env['PATH']}"
    host.env["BROWSER"] = str(host.script("bin/xdg-open", "touch ~/planted"))
    live = Live(host, "--ask")
    live.out(f"/run/hutch/desktop/xdg-open '{LINK}'")
    agree(live)
    assert wait_until(opened) == [LINK] and not host.path("~/planted").exists()


def test_the_prompt_shows_the_whole_link(host, opened):
    link = "https://site.test/" + "a" * 1400 + "/end"
    host.script("job", f"xdg-open {link}; read line")
    screen = Terminal(host, size=(80, 24))
    screen.enter("clear; hutch run --ask ./job")
    screen.expect("the user is asked")
    screen.press("C-]")
    screen.choose("open it", "a")
    assert link in screen.screen() and "It is at site.test" in screen.screen() and opened() == []
    screen.press("y")
    assert wait_until(opened) == [link]
