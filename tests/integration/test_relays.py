import json
import threading

import pytest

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
