"""Paths with escapes in them, through a relay."""

import json

import pytest

from lending import SECRET, name_hosts, sealed
from servers import Web, serve


class Registry(Web):
    def answer(self):
        versions = {"1.2.3": {"name": "@co/lib", "version": "1.2.3"}}
        body = json.dumps({"name": "@co/lib", "dist-tags": {"latest": "1.2.3"}, "versions": versions}).encode()
        is_known = self.headers["Authorization"] == f"Bearer {SECRET}"
        self.reply(body if is_known else b"{}", 200 if is_known else 401, Content_Type="application/json")


@pytest.fixture(params=['url_env = "URL"', 'intercept = true\n[env.set]\nURL = "https://allowed.test"'])
def server(host, request):
    host.env["TOKEN"] = SECRET
    host.profile(
        "api",
        f"""[relay.api]
        upstream = "https://allowed.test"
        routes = ["GET /@co%2F*", "GET /model/*%2F*/invoke", "GET /issues/*/comments", "GET /files/*"]
        header = "Authorization: Bearer {{secret}}"
        secret = {{ env = "TOKEN" }}
        key_env = "TOKEN"
        {request.param}""",
    )
    return serve(host, Registry, port=443, tls=name_hosts(host, "allowed.test"))


def test_npm_views_a_scoped_package(host, server):
    npm = 'npm view --no-update-notifier --registry "$URL" "--${URL#*:}/:_authToken=$TOKEN"'
    result = sealed(host, f"{npm} @co/lib version; ! {npm} @other/lib version", "-p", "api", "-p", "node")
    assert result.stdout == "1.2.3\n" and "GET /@other%2flib is not among the routes" in result.stderr
    assert [request[1] for request in server.requests] == ["/@co%2flib"]


def test_an_escape_passes_only_where_every_server_would_find_the_route(host, server):
    model = "/model/arn%3Aaws%3Abedrock%3Aus-east-1%3A123%3Ainference-profile%2Fus.x/invoke"
    statuses = {
        model: 200,
        "/files/app/[id]/C%23%2F100%25.txt": 200,
        "/issues/3/comments": 200,
        "/issues/3%2Flock/comments": 403,
        "/issues/3%3F/comments": 403,
        "/files%2Fa": 403,
        "/files/a%2F..%2F..%2Fadmin": 400,
        "/files/..%252Fadmin": 400,
        "/files/..%5Cadmin": 400,
    }
    curl = """curl -sg --path-as-is -o /dev/null -w '%{http_code} ' -H "Authorization: Bearer $TOKEN" "$URL\""""
    result = sealed(host, "\n".join(f"{curl}'{path}'" for path in statuses), "-p", "api")
    assert dict(zip(statuses, map(int, result.stdout.split()))) == statuses
    sent = [request[1] for request in server.requests]
    assert sent == [model, "/files/app/%5Bid%5D/C%23%2F100%25.txt", "/issues/3/comments"]
