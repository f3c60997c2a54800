import json
import re
import threading

import pytest

from agents import VARIABLES
from lending import REACH, name_hosts
from servers import Web, certificate, serve

SECRET = "fake-secret-1234"


def relay(host, upstream, secret='{ env = "MODEL_KEY" }', extra=""):
    host.env["MODEL_KEY"] = SECRET
    host.profile(
        "model",
        f"""[relay.model]
        upstream = "{upstream}"
        routes = ["POST /v1/messages", "GET /v1/models/*"]
        header = "Authorization: Bearer {{secret}}"
        secret = {secret}
        url_env = "URL"
        key_env = "MODEL_KEY"
        {extra}""",
    )
    return "-p", "model"


def test_the_credential_is_swapped_and_appears_nowhere_inside(host):
    cert = certificate(host, "allowed.test")
    server = serve(host, Web, tls=cert)
    flags = (
        *relay(host, f"https://allowed.test:{server.port}/base", extra=f'ca_file = "{cert[0]}"'),
        "-p",
        "restricted",
    )
    report, result = host.report(
        """curl -sf -H "Authorization: $MODEL_KEY" -H 'X-Api-Key: mine' -d body "$URL/v1/messages?q=1"
                                    env; cat /proc/*/environ /proc/*/cmdline || true""",
        *flags,
        "--net-log",
        host.root / "log",
    )
    ((method, path, headers, body),) = server.requests
    assert (method, path, body) == ("POST", "/base/v1/messages?q=1", b"body")
    assert headers.get_all("Authorization") == [f"Bearer {SECRET}"] and "X-Api-Key" not in headers
    assert result.stdout.startswith("hello")
    assert SECRET not in result.stdout + json.dumps([report, host.plan(*flags)]) + (host.root / "log").read_text()
    assert "secret" in host.refusal(*flags, "--env", "MODEL_KEY")


@pytest.mark.parametrize(
    "method, path, status, arrives",
    [
        ("GET", "/v1/models/a/b", "200", "/v1/models/a/b"),
        ("GET", "/v1//x/../%6dodels/a", "200", "/v1/models/a"),
        ("DELETE", "/v1/models/a", "403", None),
        ("GET", "/v1/models/../keys", "403", None),
        ("GET", "/v1/models/%2e%2e/keys", "403", None),
        ("GET", "/v1/models/..%2fkeys", "400", None),
        ("GET", "/v1/models/..;/keys", "400", None),
        ("GET", "http://other.test/v1/models/a", "400", None),
    ],
)
def test_routes_are_judged_after_normalising(host, method, path, status, arrives):
    server = serve(host, Web, "127.0.0.1")
    flags = relay(host, f"http://localhost:{server.port}")
    assert (
        host.out(f"curl -s -o /dev/null -w '%{{http_code}}' -X {method} --request-target '{path}' $URL", *flags)
        == status
    )
    assert [request[1] for request in server.requests] == ([arrives] if arrives else [])


@pytest.mark.parametrize("name, trusted", [("allowed.test", False), ("other.test", True)])
def test_tls_is_verified(host, name, trusted):
    cert = certificate(host, name)
    server = serve(host, Web, tls=cert)
    flags = relay(host, f"https://allowed.test:{server.port}", extra=f'ca_file = "{cert[0]}"' * trusted)
    result = host.run("curl -s -w '%{http_code}' $URL/v1/models/a", *flags)
    assert result.stdout.endswith("502") and "TLS to allowed.test failed" in result.stderr and not server.requests


def test_a_redirect_is_not_followed(host):
    class Redirect(Web):
        def answer(self):
            self.reply(b"", 307, Location="/v1/models/b")

    server = serve(host, Redirect, "127.0.0.1")
    assert (
        host.out("curl -s -w '%{http_code}' $URL/v1/models/a", *relay(host, f"http://127.0.0.1:{server.port}")) == "307"
    )
    assert len(server.requests) == 1


def test_events_stream_as_they_come(host):
    seen = threading.Event()

    class Events(Web):
        def answer(self):
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\ndata: one\n")
            seen.wait()
            self.wfile.write(b"data: two\n")
            self.close_connection = True

    server = serve(host, Events, "127.0.0.1")
    process = host.start("curl -sSN $URL/v1/models/a", *relay(host, f"http://127.0.0.1:{server.port}"))
    assert process.stdout.readline() == "data: one\n"
    seen.set()
    assert (process.stdout.read(), process.wait()) == ("data: two\n", 0)


def test_a_secret_file_is_hidden_and_read_again(host):
    server = serve(host, Web, "127.0.0.1")
    key = host.write("key.txt", "first\r\n")
    flags = relay(host, f"http://127.0.0.1:{server.port}", '{ file = "key.txt" }')
    assert not host.can("cat key.txt", *flags)
    process = host.start("curl -s $URL/v1/models/a; echo; read x; curl -s $URL/v1/models/a", *flags)
    process.stdout.readline()
    key.write_text("second")
    process.communicate("\n")
    assert [request[2]["Authorization"] for request in server.requests] == ["Bearer first", "Bearer second"]


def test_the_command_cannot_steer_a_secret_command(host):
    server = serve(host, Web, "127.0.0.1")
    script = host.script("get-key", 'echo "$(pwd)$(basename /key)"')
    host.env["PATH"] = f"{host.project}/bin:.:{host.env['PATH']}"
    flags = relay(host, f"http://127.0.0.1:{server.port}", f'{{ command = ["sh", "{script}"] }}')
    host.run(
        """mkdir bin; printf '#!/bin/sh\\necho planted' > bin/basename; chmod +x bin/basename; cp bin/basename bin/sh
                ! echo >> get-key; curl -s $URL/v1/models/a""",
        *flags,
    )
    assert server.requests[0][2]["Authorization"] == "Bearer /key"


def test_plain_http_to_another_host_and_a_missing_secret_are_refused(host):
    assert "https" in host.refusal(*relay(host, "http://allowed.test"))
    assert "UNSET is not set" in host.refusal(*relay(host, "https://allowed.test", '{ env = "UNSET" }'))


def test_the_plan_says_where_the_secret_comes_from_in_ordinary_numbers(host):
    flags = (*relay(host, "https://allowed.test", '{ command = ["echo", "a b"] }'), "--cpus", "128")
    assert "echo 'a b'" in host.hutch("plan", *flags).stdout and host.plan(*flags)["limits"]["cpus"] == 128
    assert re.search("cpus +128\n", host.hutch("plan", *flags).stdout)
    assert host.plan(*flags)["network"]["relays"][0]["secret"]["command"][1:] == ["a b"]
    assert '"cpus":128,' in host.hutch("plan", "--json", *flags).stdout
    host.report("true")
    assert re.search(r'"setup_ms":[\d.]+,', (host.root / "report.json").read_text())


@pytest.mark.parametrize("agent", VARIABLES)
def test_an_agents_relay_follows_the_callers_base_url(host, agent):
    key, url, _ = VARIABLES[agent]
    host.env.update({key: SECRET, url: "https://gateway.example/llm/"})
    assert [one["upstream"] for one in host.plan("-p", agent)["network"]["relays"]] == [
        "https://gateway.example:443/llm"
    ]
    host.env[url] = "http://gateway.example"
    assert f"use https for your {url}" in host.refusal("-p", agent)


@pytest.mark.parametrize(
    "agent, key, url, route, header",
    [
        ("claude", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "/v1/messages", "x-api-key: "),
        ("claude", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_BASE_URL", "/v1/messages", "Authorization: Bearer "),
        ("codex", "OPENAI_API_KEY", "OPENAI_BASE_URL", "/responses", "Authorization: Bearer "),
        ("gemini", "GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL", "/v1beta/models/m:generateContent", "x-goog-api-key: "),
        ("opencode", "OPENAI_API_KEY", "OPENAI_BASE_URL", "/responses", "Authorization: Bearer "),
        ("qwen", "OPENAI_API_KEY", "OPENAI_BASE_URL", "/chat/completions", "Authorization: Bearer "),
    ],
)
def test_an_agents_relay_takes_only_the_users_key_and_gives_none_back(host, agent, key, url, route, header):
    class Echo(Web):
        def answer(self):
            self.reply(str(self.headers).encode(), Echo=SECRET)

    server = serve(host, Echo, "127.0.0.1")
    host.env.update({key: SECRET, url: f"http://127.0.0.1:{server.port}"})
    own = f'curl -sSfi -d x -H "{header}${key}" ${url}'
    echoed = host.out(own + route, "-p", agent)
    assert SECRET not in echoed and echoed.count("hutch-relay") == 2 and SECRET in str(server.requests[0][2])
    for call in (f"curl -sSf -d x -H '{header}other' ${url}{route}", f"{own}{route}?key=other", f"{own}/v1/files"):
        assert not host.can(call, "-p", agent)
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    "agent, name",
    [("claude", "api.anthropic.com"), ("codex", "api.openai.com"), ("gemini", "generativelanguage.googleapis.com")],
)
def test_a_vendors_host_takes_no_upload_unless_it_is_allowed(host, agent, name):
    server = serve(host, Web, port=443, tls=name_hosts(host, name))
    upload = f"curl -sSf -H 'x-api-key: other' -d work https://{name}/v1/files"
    assert not host.can(upload, "-p", agent, *REACH) and not server.requests
    assert host.can(upload, "-p", agent, *REACH, "--allow", name)


def test_a_subscribers_own_credential_stands_where_the_host_is_allowed(host):
    server = serve(host, Web, "127.0.0.1")
    host.env.update(ANTHROPIC_API_KEY=SECRET, ANTHROPIC_BASE_URL=f"http://127.0.0.1:{server.port}")
    call = 'curl -sSf -d x -H "{}" $ANTHROPIC_BASE_URL/v1/messages'
    own, stand_in = call.format("Authorization: Bearer own"), call.format("x-api-key: $ANTHROPIC_API_KEY")
    allowed = ("-p", "claude", "--allow", f"127.0.0.1:{server.port}")
    host.run(f"{own}; {stand_in}", *allowed)
    del host.env["ANTHROPIC_API_KEY"]
    host.run(own, *allowed)
    host.env["ANTHROPIC_AUTH_TOKEN"] = SECRET
    host.run(call.format("Authorization: Bearer $ANTHROPIC_AUTH_TOKEN"), "-p", "claude")
    seen = [(request[2]["Authorization"], request[2]["x-api-key"]) for request in server.requests]
    assert seen == [("Bearer own", None), (None, SECRET), ("Bearer own", None), (f"Bearer {SECRET}", None)]


def test_an_own_credential_is_no_way_past_deny(host):
    server = serve(host, Web, "127.0.0.1")
    host.env.update(ANTHROPIC_API_KEY=SECRET, ANTHROPIC_BASE_URL=f"http://127.0.0.1:{server.port}")
    call = 'curl -sSf -d x -H "x-api-key: {}" $ANTHROPIC_BASE_URL/v1/messages'
    assert not host.can(call.format("own"), "-p", "claude", "--deny", "*") and not server.requests
    assert host.can(call.format("$ANTHROPIC_API_KEY"), "-p", "claude", "--deny", "*")


@pytest.mark.parametrize("inside", [False, True])
def test_codex_signed_in_with_chatgpt_gets_no_relay(host, inside):
    host.env["OPENAI_API_KEY"] = SECRET
    assert "hutch" in host.out("cat ~/.codex/config.toml", "-p", "codex")
    sign_in = """mkdir -p ~/.codex; echo '{"tokens": {"refresh_token": "x"}}' > ~/.codex/auth.json"""
    host.run(sign_in, "-p", "codex") if inside else host.sh(sign_in)
    assert not re.search("provider|hutch-", host.out("cat ~/.codex/config.toml; echo $OPENAI_API_KEY", "-p", "codex"))
