"""`hutch login`, with the real agents against mocks of their vendors."""

import base64
import json
import re
import threading
import time
import urllib.parse

import pytest

from agents import install
from harness import wait_until
from lending import REACH, name_hosts, sealed, uses
from models import ANSWER, Model, gemini_events
from servers import serve
from terminal import Terminal

NAMES = ["api.anthropic.com", "platform.claude.com", "claude.ai", "auth.openai.com", "chatgpt.com"]
NAMES += ["oauth2.googleapis.com", "www.googleapis.com", "cloudcode-pa.googleapis.com"]
MARK = "fakeTokenPart"
ACCOUNT = {"uuid": "11111111-1111-4111-8111-111111111111", "email": "user@example.org"}
PROFILE = {"account": ACCOUNT, "organization": {**ACCOUNT, "organization_type": "claude_max"}, **ACCOUNT}
CLAIMS = {
    "email": "user@example.org",
    "https://api.openai.com/auth": {"chatgpt_account_id": "a", "chatgpt_plan_type": "plus"},
}


class Vendor(Model):
    """Rotates both tokens at each renewal, and takes only the newest."""

    def answer(self):
        server, path = self.server, self.path.partition("?")[0]
        if path.endswith("/token"):
            with server.lock:
                self.issue()
        elif path.endswith("/messages") and self.headers["x-api-key"] == f"{MARK}Key":
            super().answer()
        elif self.headers["Authorization"] != f"Bearer {server.access}":
            self.json({"error": {"type": "authentication_error", "message": "no such token"}}, 401)
        elif path.endswith("/create_api_key"):
            self.json({"raw_key": f"{MARK}Key"})
        elif self.headers["Upgrade"]:
            self.reply(b"", 426)
        elif path.endswith(":streamGenerateContent"):
            event = {"response": gemini_events(json.loads(self.body)["request"])[0]}
            self.reply(f"data: {json.dumps(event)}\n\n".encode(), Content_Type="text/event-stream")
        elif path.endswith("/responses"):
            self.body = b'{"input": []}'  # It comes compressed.
            super().answer()
        elif path.endswith("/messages"):
            super().answer()
        else:
            tier = {
                "currentTier": {"id": "free-tier"},
                "cloudaicompanionProject": "p",
                "expires_in": 3600,
                "scope": "a",
            }
            routing = {"workspace_backend_origin": "https://chatgpt.com", "account_routing_override": "NO_CONSTRAINT"}
            self.json({**PROFILE, **tier, "models": [], "accounts": [{"id": "a", **routing}]})

    def json(self, value, status=200):
        self.reply(json.dumps(value).encode(), status, Content_Type="application/json")

    def issue(self):
        server, text = self.server, self.body.decode()
        asked = json.loads(text) if text.startswith("{") else dict(urllib.parse.parse_qsl(text))
        if asked["grant_type"] == "refresh_token":
            server.renewals += 1
            time.sleep(server.delay)
        if asked["grant_type"] != "authorization_code" and asked.get("refresh_token") != server.refresh:
            if "openai" in self.headers["Host"]:
                self.json({"error": {"code": "refresh_token_invalidated"}}, 401)
            else:
                self.json({"error": "invalid_grant"}, 400)
            return
        server.serial += 1
        payload = base64.urlsafe_b64encode(json.dumps(CLAIMS).encode()).decode().rstrip("=")
        start = f"e30.{payload}." if "openai" in self.headers["Host"] else "sk-ant-oat01-"
        server.access, server.refresh = f"{start}{MARK}A{server.serial}", f"{MARK}R{server.serial}"
        tokens = {"access_token": server.access, "refresh_token": server.refresh, "id_token": f"e30.{payload}.{MARK}"}
        self.json({**tokens, **PROFILE, "expires_in": 3600, "token_type": "Bearer", "scope": server.scope})


@pytest.fixture
def vendor(repo):
    server = serve(repo, Vendor, port=443, tls=name_hosts(repo, *NAMES))
    server.lock, server.access, server.refresh = threading.Lock(), None, None
    server.serial = server.renewals = server.delay = 0
    server.scope = "user:inference user:profile"
    repo.env["NODE_EXTRA_CA_CERTS"] = repo.env["SSL_CERT_FILE"]
    return server


def log_in(repo, agent):
    if not repo.path(f"~/.npm-packages/bin/{agent}").exists():
        install(repo, agent)
    screen = Terminal(repo, size=(200, 60))
    screen.enter(f"hutch login {' '.join(REACH)} {agent}")
    screen.expect("https://")
    if agent == "codex":
        state = screen.await_(lambda: re.search(r"state=([\w-]{43})", screen.screen()), "the whole link")[1]
        callback = ["curl", "-sL", "--max-redirs", "1", f"http://127.0.0.1:1455/auth/callback?code=c&state={state}"]
        wait_until(lambda: repo.call(callback, check=None).returncode != 7)
    else:
        screen.choose("code")
        screen.enter(f"{'c' * 48}#{'s' * 43}")
    screen.expect("is logged in for all projects")


def stored(repo, agent):
    return repo.path(f"~/.local/state/hutch/v1/logins/{agent}/tokens.json")


def expire(repo, agent):
    file = stored(repo, agent)
    file.write_text(json.dumps({**json.loads(file.read_text()), "expires_at": 1}))


ASK = {
    "claude": "claude -p hello --model claude-haiku-4-5",
    "codex": "codex exec --skip-git-repo-check hello",
    "gemini": "gemini --skip-trust -m gemini-2.5-flash -p hello",
}
OWN_FILES = {
    "claude": "~/.claude/.credentials.json",
    "codex": "~/.codex/auth.json",
    "gemini": "~/.gemini/oauth_creds.json",
}


def ask(repo, agent, *flags):
    return sealed(repo, ASK[agent], "-p", agent, *flags, secrets=[MARK])


@pytest.mark.parametrize("agent", ASK)
def test_one_login_serves_every_project_and_stays_outside(repo, vendor, agent):
    own = repo.write(OWN_FILES[agent], '{"the user": "own"}')
    log_in(repo, agent)
    assert stored(repo, agent).stat().st_mode & 0o777 == 0o600
    result = ask(repo, agent)
    assert ANSWER in result.stdout and uses(repo)[f"relay {agent}-login"] > 0
    assert not re.search("hutch: (?!where the agent's own sandbox)", result.stderr), result.stderr

    expire(repo, agent)
    repo.sh("git worktree add -q ../second")
    assert ANSWER in ask(repo, agent, "-C", "../second").stdout and vendor.renewals == 1
    vendor.access = "revoked"
    assert ANSWER in ask(repo, agent).stdout and vendor.renewals == 2
    holders = repo.sh(f"grep -rl {MARK} {repo.root} || true").split()
    assert holders == [str(stored(repo, agent))] and own.read_text() == '{"the user": "own"}'

    repo.hutch("logout", agent)
    assert not stored(repo, agent).parent.exists()
    assert "hutch-relay-placeholder" not in repo.out(f"cat {OWN_FILES[agent]} || true", "-p", agent)


def test_codexs_keyring_is_no_obstacle_to_a_login(repo, vendor):
    repo.write("~/.codex/config.toml", 'cli_auth_credentials_store = "keyring"\n')
    log_in(repo, "codex")
    assert ANSWER in ask(repo, "codex").stdout


def test_a_login_comes_with_the_users_headers(repo, vendor):
    log_in(repo, "claude")
    repo.env["ANTHROPIC_CUSTOM_HEADERS"] = f"X-Token: {MARK}Header"
    assert ANSWER in ask(repo, "claude").stdout
    assert {headers["X-Token"] for _, path, headers, _ in vendor.requests if "/messages" in path} == {f"{MARK}Header"}


def test_a_console_login_is_left_to_claude_and_its_key_is_relayed(repo, vendor):
    install(repo, "claude")
    vendor.scope = "org:create_api_key user:profile"
    screen = Terminal(repo, size=(200, 60))
    screen.enter(re.search("run `(.*?)`", repo.hutch("login", "claude", "--console", check=125).stderr)[1])
    screen.choose("code")
    screen.enter(f"{'c' * 48}#{'s' * 43}")
    screen.expect("successful")
    assert ANSWER in ask(repo, "claude").stdout


TOKEN = "$(grep -o 'sk-ant-oat[^\"]*' ~/.claude/.credentials.json)"
CALL = f'curl -sS -H "Authorization: Bearer {TOKEN}" '
CLAUDE = ["-p", "claude", *REACH]


def test_many_sandboxes_renew_once_and_a_renewal_outlives_its_run(repo, vendor):
    log_in(repo, "claude")
    profile = CALL + "-f https://api.anthropic.com/api/oauth/profile"
    runs = [repo.start(f"read go; {profile} & {profile}; wait $!", *CLAUDE) for _ in range(6)]
    expire(repo, "claude")
    vendor.delay = 0.5
    for run in runs:
        run.stdin.close()
    assert [run.wait() for run in runs] == [0] * 6 and vendor.renewals == 1

    expire(repo, "claude")
    vendor.delay = 4
    run = repo.start(f"{profile} & read end", *CLAUDE)
    wait_until(lambda: vendor.renewals == 2)
    run.communicate("\n")
    repo.run(profile, *CLAUDE)
    assert vendor.renewals == 2


@pytest.mark.parametrize("agent", ASK)
def test_a_login_that_the_vendor_has_ended_fails_at_once(repo, vendor, agent):
    log_in(repo, agent)
    expire(repo, agent)
    vendor.refresh = "ended"
    result = repo.run(ASK[agent], "-p", agent, *REACH, check=None)
    assert result.returncode != 0 and f"has ended the login; run `hutch login {agent}`" in result.stderr
    assert not re.search(r"(?<![\w.-])502\b|Reconnecting|Retrying", result.stdout + result.stderr)


def test_a_stand_in_buys_nothing_else(repo, vendor):
    log_in(repo, "claude")
    vendor.requests.clear()
    script = f"""{CALL} -X POST https://api.anthropic.com/api/oauth/claude_cli/create_api_key
        ! {CALL} https://claude.ai/ --cacert $SSL_CERT_FILE
        curl -sS -d x https://api.anthropic.com/v1/messages
        {CALL} -d x 'https://api.anthropic.com/v1/messages?key=other'
        for grant in refresh_token exchange; do
            curl -sS -d grant_type=$grant -d refresh_token={TOKEN} https://platform.claude.com/v1/oauth/token
        done
        ! cat {stored(repo, "claude")}"""
    said = sealed(repo, script, *CLAUDE, "--ro", "~/.local", secrets=[MARK]).stdout
    assert "not among the routes" in said and "its own credential" in said and "can only be renewed" in said
    assert not vendor.requests

    run = repo.start(f"read go; {CALL} https://api.anthropic.com/api/oauth/profile", *CLAUDE)
    repo.hutch("logout", "claude")
    assert "you are logged out" in run.communicate()[0]


def test_a_projects_own_login_counts_only_if_its_host_is_allowed_and_a_key_is_not_billed(repo, vendor):
    own = '{"claudeAiOauth": {"accessToken": "own"}, "mcpOAuth": {"a": "b"}}'
    repo.run(f"echo '{own}' > ~/.claude/.credentials.json", "-p", "claude")
    log_in(repo, "claude")
    result = repo.run("cat ~/.claude/.credentials.json", "-p", "claude", "--allow", "platform.claude.com")
    assert result.stdout.strip() == own and "has a login of its own" in result.stderr
    result = repo.run("cat ~/.claude/.credentials.json", "-p", "claude")
    assert '"own"' not in result.stdout and repo.path(result.stderr.split()[-1]).read_text().strip() == own

    repo.env["ANTHROPIC_API_KEY"] = "fake-key"
    result = repo.run("cat ~/.claude/.credentials.json; env", "-p", "claude")
    assert "mcpOAuth" in result.stdout and "claudeAiOauth" in result.stdout and "ANTHROPIC_API_KEY" not in result.stdout
    assert "your login is used, and ANTHROPIC_API_KEY is not" in result.stderr


def test_with_no_credential_the_short_form_offers_the_login(repo, vendor):
    install(repo, "claude")
    assert "hutch login claude" in repo.hutch("claude", "-p", "hello", check=1).stderr
    screen = Terminal(repo, size=(200, 60))
    screen.enter(f"hutch {' '.join(REACH)} {ASK['claude']}; echo ended=$?")
    screen.choose("Run `hutch login claude` now", "Enter")
    screen.expect("https://")
    screen.choose("code")
    screen.enter(f"{'c' * 48}#{'s' * 43}")
    screen.expect(ANSWER)
    screen.expect("ended=0")


def test_a_failed_login_changes_nothing(repo, vendor):
    log_in(repo, "claude")
    before = stored(repo, "claude").read_text()
    assert "nothing has changed" in repo.hutch("login", "claude", "--no-such-flag", check=1).stderr
    assert stored(repo, "claude").read_text() == before
    assert [path.name for path in stored(repo, "claude").parent.parent.iterdir()] == ["claude"]
    assert "has no login" in repo.hutch("login", "node", check=125).stderr
