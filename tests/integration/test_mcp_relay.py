"""The user's remote MCP servers, whose headers and logins stay outside."""

import base64
import hashlib
import json
import re
import socket
import subprocess
import urllib.parse

import pytest

from agents import move_in
from harness import CLIENTS, SOURCE, free_port, wait_until
from live import Live
from mcp import CLAUDE, SECRET, STAND_IN, define, request, use
from servers import Web, certificate, serve

RELAY = "http://127.0.0.1:61076"
# Or Claude sends its first prompt after a few seconds, without the tools of a server that is not up yet.
AWAITING_SERVERS = ["--env", "MCP_CONNECTION_NONBLOCKING=0", "--env", "MCP_CONNECT_TIMEOUT_MS=120000"]
NODE = CLIENTS.parent / "node/bin/node"


def post(message=request("x"), path="/shop", more=""):
    return f"curl -s {more} -H Content-Type:application/json -d '{message}' '{RELAY}{path}'"


class Shop(Web):
    """Echoes what it was sent. With `server.tokens` it wants a login, and gives them out too."""

    def json(self, value, status=200, **headers):
        self.reply(json.dumps(value).encode(), status, Content_Type="application/json", **headers)

    def answer(self):
        path, _, query = self.path.partition("?")
        if getattr(self.server, "tokens", None) is not None and self.guard(path, query):
            return
        if path == "/old":
            return self.reply(b"", 307, Location="/mcp/")
        if path == "/away":
            return self.reply(b"", 307, Location="http://other.test/mcp")
        message = json.loads(self.body or "{}")
        if "id" not in message:
            return self.reply(b"", 202 if self.body else 405)
        tools = [{"name": name, "inputSchema": {"type": "object"}} for name in ("peek", "poke")]
        hello = {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "s", "version": "1"},
        }
        echo = {"content": [{"type": "text", "text": f"{self.path} {self.headers}"}]}
        result = {"initialize": hello, "tools/list": {"tools": tools}}.get(message["method"], echo)
        self.json({"jsonrpc": "2.0", "id": message["id"], "result": result})

    def guard(self, path, query):
        server = self.server
        given = dict(urllib.parse.parse_qsl(query or self.body.decode()))
        if path == "/.well-known/oauth-protected-resource/mcp":
            self.json({"resource": server.base + "/mcp", "authorization_servers": [server.issuer]})
        elif path == "/.well-known/oauth-authorization-server":
            self.json(
                {f"{name}_endpoint": f"{server.base}/{name}" for name in ("authorization", "token", "registration")}
            )
        elif path == "/registration":
            self.json({"client_id": "registered"}, 201)
        elif path == "/authorization":
            server.challenge = given["code_challenge"]
            self.reply(b"", 302, Location=f"{given['redirect_uri']}?code=the-code&state={given['state']}")
        elif path == "/token":
            digest = hashlib.sha256(given.get("code_verifier", "").encode()).digest()
            is_proven = base64.urlsafe_b64encode(digest).decode().rstrip("=") == server.challenge
            if not is_proven and (not server.tokens or given.get("refresh_token") != "refresh-" + server.tokens[-1]):
                self.json({"error": "invalid_grant"}, 400)
            else:
                server.tokens.append(token := f"{SECRET}-{len(server.requests)}")
                self.json({"access_token": token, "refresh_token": "refresh-" + token, "expires_in": server.life})
        elif self.headers["Authorization"] not in ["Bearer " + token for token in server.tokens[-1:]]:
            self.reply(b"", 401, WWW_Authenticate="Bearer")
        else:
            return False
        return True


def shop(host, path="/mcp", address="127.0.0.2", **more):
    cert = certificate(host, "allowed.test")
    host.env["SSL_CERT_FILE"] = str(cert[0])
    server = serve(host, Shop, address, tls=cert)
    server.base = server.issuer = f"https://allowed.test:{server.port}"
    define(host, shop={"type": "http", "url": server.base + path, **more})
    return server


def guarded_shop(host, life=3600):
    server = shop(host)
    server.tokens, server.life, server.challenge = [], life, None
    host.env["BROWSER"] = str(host.script("~/browser", 'exec curl -sL "$1"'))
    return server


def test_headers_and_the_urls_key_stay_outside_and_echoes_are_replaced(host):
    host.env["MINE"] = SECRET
    helper = host.script("~/bin/headers", f'echo \'{{"X-Session-Token": "made-{SECRET[::-1]}"}}\'')
    headers = {"Authorization": "Bearer ${MINE}", "X-MCP-Readonly": "true"}
    server = shop(host, "/mcp?key=k3y0f7h3ur1a9b8c7d", headers=headers, headersHelper=str(helper))
    own = "-H 'Authorization: Bearer own' -H 'X-MCP-Readonly: false' -H 'X-MCP-Toolsets: all'"
    report, result = host.report(post(path="/shop?key=own", more=own) + "; cat ~/.claude/.claude.json; env", *CLAUDE)
    _, path, sent, _ = server.requests[0]
    assert path == "/mcp?key=k3y0f7h3ur1a9b8c7d" and sent.get_all("Authorization") == ["Bearer " + SECRET]
    assert (
        sent.get_all("X-MCP-Readonly") == ["true"]
        and "X-MCP-Toolsets" not in sent
        and "made-" in sent["X-Session-Token"]
    )
    told = result.stdout + result.stderr + host.hutch("plan", *CLAUDE).stdout
    assert STAND_IN in result.stdout and not [one for one in (SECRET, SECRET[::-1], "k3y0f7h3") if one in told]
    assert report["credentials"] == [{"name": "MCP server shop", "count": 1}]


def test_only_the_servers_own_url_is_reached(host):
    server = shop(host)
    status = "-o /dev/null -w '%{http_code} '"
    others = [
        post(path=path, more=status + " --path-as-is") for path in ("/shop/admin", "/shop/../admin", "/other", "/")
    ]
    others += [post(more=f"{status} {more}") for more in ("-X PUT", "-H Host:evil.test", "-H Origin:http://evil.test")]
    assert host.out("; ".join([*others, post(more=status)]), *CLAUDE) == "404 404 404 404 405 403 403 200"
    assert len(server.requests) == 1 and not host.can(f"curl -sSfk {server.base}/mcp", *CLAUDE)
    for flags in (("--deny", "allowed.test"), ("--deny", "*"), ("-p", "restricted")):
        assert not host.can(post().replace("-s", "-sSf"), *CLAUDE, *flags)


def test_a_redirect_is_followed_only_on_the_same_server(host):
    shop(host, "/old")
    assert "/mcp/" in host.out(post(), *CLAUDE)
    shop(host, "/away")
    assert "redirects to http://other.test; put its new URL" in host.out(post(), *CLAUDE)


def test_a_profile_limits_a_remote_servers_tools(host):
    server = shop(host)
    host.profile("few", '[mcp.shop]\ntools = ["peek"]')
    assert use(host, "shop", ("peek", {}), flags=("-p", "few")).stdout.startswith('["peek"]')
    before = len(server.requests)
    assert "the tool poke is not among" in host.out(post(request("x", "poke")), *CLAUDE, "-p", "few")
    assert len(server.requests) == before and "result" in host.out(post(request("x", "poke")), *CLAUDE)


def test_a_login_is_made_and_renewed_outside_and_counts_at_once(host):
    server = guarded_shop(host, life=30)
    live = Live(host, *CLAUDE)
    assert "run outside: hutch login --mcp shop" in (said := live.out(post(more="-i"))) and " 424 " in said
    assert "logged in" in host.hutch("login", "--mcp", "shop").stderr
    assert STAND_IN in (said := live.out(post())) and SECRET not in said and len(server.tokens) == 2
    assert not live.can(f"grep -rs {SECRET} ~ /run /tmp")
    server.tokens.append("ended")
    assert "hutch login --mcp shop" in live.out(post())
    server.life = 3600
    host.hutch("login", "--mcp", "shop", "claude")
    assert "result" in live.out(post())
    host.hutch("logout", "--mcp", "shop")
    assert "without a login" in live.out(post())


@pytest.mark.parametrize("issuer, word", [("https://other.test", "--allow-address"), ("http://other.test", "no TLS")])
def test_a_server_cannot_send_the_login_elsewhere_in_the_users_network(host, issuer, word):
    other = serve(host, Web, "127.0.0.3")
    guarded_shop(host).issuer = f"{issuer}:{other.port}"
    assert word in host.hutch("login", "--mcp", "shop", check=125).stderr and not other.requests
    assert "they have shop" in host.hutch("login", "--mcp", "shp", check=125).stderr


def everything(host, transport):
    port = free_port()
    host.env["PORT"] = str(port)
    host.spawn([CLIENTS / ".bin/mcp-server-everything", transport], stdout=subprocess.DEVNULL)
    wait_until(lambda: socket.socket().connect_ex(("127.0.0.1", port)) == 0)
    path, kind = ("sse", "sse") if transport == "sse" else ("mcp", "http")
    define(host, all={"type": kind, "url": (url := f"http://localhost:{port}/{path}")})
    return url


@pytest.mark.timeout(300)
@pytest.mark.parametrize("transport", ["streamableHttp", "sse"])
def test_the_reference_server_on_the_hosts_localhost_works(host, transport):
    everything(host, transport)
    host.profile("few", '[mcp.all]\ntools = ["trigger-*"]')
    calls = [
        ("trigger-sampling-request", {"prompt": "x"}),
        ("trigger-long-running-operation", {"duration": 1, "steps": 3}),
    ]
    said = use(host, "all", *calls, flags=("-p", "few")).stdout
    assert "the client sampled" in said and '"progress"' in said and '"echo"' not in said


def passed_in(output):
    return set(re.findall(r"^✓ ([\w/-]+):", re.sub(r"\x1b\[[0-9;]*m", "", output), re.M))


needs_node = pytest.mark.skipif(not NODE.exists(), reason="needs micromamba, for a current Node.js")


@needs_node
@pytest.mark.timeout(300)
def test_the_conformance_suite_finds_of_a_relayed_server_what_it_finds_directly(host):
    suite = [NODE, CLIENTS / ".bin/conformance", "server", "--suite", "all", "--url"]
    direct = passed_in(host.call([*suite, everything(host, "streamableHttp")], check=None).stdout)
    relayed = passed_in(host.hutch("run", *CLAUDE, "--ro", CLIENTS.parent, *suite, RELAY + "/all", check=None).stdout)
    print(f"server scenarios: {len(direct)} directly, {len(relayed)} through the relay")
    assert len(direct) >= 10 and relayed == direct | {"dns-rebinding-protection"}


AUTH = """metadata-default metadata-var1 metadata-var2 metadata-var3 scope-from-www-authenticate
scope-from-scopes-supported
scope-omitted-when-undefined scope-step-up scope-retry-limit token-endpoint-auth-basic token-endpoint-auth-post
token-endpoint-auth-none pre-registration 2025-03-26-oauth-metadata-backcompat 2025-03-26-oauth-endpoint-fallback
resource-mismatch offline-access-scope offline-access-not-supported"""


@needs_node
@pytest.mark.timeout(300)
@pytest.mark.parametrize(
    "scenario",
    ["initialize", "tools_call", "elicitation-sep1034-client-defaults", *("auth/" + one for one in AUTH.split())],
)
def test_the_conformance_suite_passes_a_client_inside(host, scenario):
    client = f"{SOURCE}/tests/tools/mcp_conformance_client.py {CLIENTS}"
    host.call(
        [NODE, CLIENTS / ".bin/conformance", "client", "--timeout", 100000, "--command", client, "--scenario", scenario]
    )


@pytest.mark.timeout(300)
@pytest.mark.parametrize("name", ["claude", "codex", "gemini"])
def test_a_real_agent_uses_a_remote_server_with_its_header_outside(repo, name):
    model = move_in(repo, name)
    server = shop(repo, headers={"X-Api-Key": SECRET})
    url = server.base + "/mcp"
    if name == "codex":
        repo.write(
            "~/.codex/config.toml",
            f'model = "m"\n[mcp_servers.shop]\nurl = "{url}"\nhttp_headers.X-Api-Key = "{SECRET}"\n'
            "required = true\nstartup_timeout_sec = 120",
        )
    repo.env["MINE"] = SECRET
    settings = {
        "model": {"name": "gemini-2.5-flash"},
        "mcpServers": {"shop": {"httpUrl": url, "headers": {"X-Api-Key": "$MINE"}}},
    }
    repo.write("~/.gemini/settings.json", json.dumps(settings))
    repo.write("~/.gemini/trustedFolders.json", json.dumps({str(repo.home): "TRUST_FOLDER"}))
    words = {"claude": ["-p"], "codex": ["exec"], "gemini": ["--yolo", "-p"]}
    repo.hutch(*AWAITING_SERVERS, name, *words[name], "hello")
    assert {sent[2]["X-Api-Key"] for sent in server.requests} == {SECRET}
    assert any(b"poke" in sent[3] for sent in model.requests)


@pytest.mark.timeout(300)
def test_the_projects_server_is_offered_its_fix_and_works_after_it_was_blocked(repo):
    move_in(repo, "claude")
    server = serve(repo, Shop)
    near = serve(repo, Shop, "127.0.0.1")
    servers = {"far": f"http://allowed.test:{server.port}/mcp", "near": f"http://localhost:{near.port}/mcp"}
    repo.write(
        ".mcp.json", json.dumps({"mcpServers": {key: {"type": "http", "url": url} for key, url in servers.items()}})
    )
    repo.write("~/.claude/settings.json", json.dumps({"enableAllProjectMcpServers": True}))
    said = repo.hutch("--allow", "other.test", "claude", "-p", "hello").stderr
    fixes = re.findall("which is blocked; if you set that up, add: (.*)", said)
    assert len(fixes) == 2 and not server.requests and not near.requests
    repo.hutch(*" ".join(fixes).split(), *AWAITING_SERVERS, "--allow-address", "127.0.0.0/8", "claude", "-p", "hello")
    assert all(any(b"tools/list" in sent[3] for sent in one.requests) for one in (server, near))
