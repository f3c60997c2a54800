"""Each way to log in or choose a provider, and what an organisation forbids, with the real agents against mocks."""

import json
import re
import shlex

import pytest

from agents import KEY, everything_sent, install
from harness import with_mounts
from lending import REACH, name_hosts, sealed
from models import ANSWER, Model
from runners import Runner
from servers import certificate, serve
from terminal import Terminal

VENDORS = ["api.anthropic.com", "api.openai.com", "generativelanguage.googleapis.com"]
FOUNDRY = "shop.services.ai.azure.com"
GATEWAY, OTHER = "gateway.test", "fake-other-5d1e8c77b2"
ASK = {
    "claude": "claude -p hello --model claude-haiku-4-5",
    "codex": "codex exec --skip-git-repo-check hello",
    "gemini": "gemini --skip-trust -m gemini-2.5-flash -p hello",
}
TOUCH = ("claude", "--model", "claude-haiku-4-5", "--allowedTools", "Bash", "-p", "run: touch made")
DENY = {"permissions": {"deny": ["Bash"]}}
CLAUDE, CODEX, GEMINI = "~/.claude/settings.json", "~/.codex/config.toml", "~/.gemini/settings.json"
MANAGED = "claude-code/managed-settings.json"
BEARER, URL = f"Bearer {KEY}", f"https://{GATEWAY}"


class Organisation(Model):
    def answer(self):
        if self.path.endswith("/claude_code/settings") and self.server.settings:
            body = {"uuid": "u", "checksum": "sha256:0", "settings": self.server.settings}
            self.reply(json.dumps(body).encode(), Content_Type="application/json")
        elif self.path.startswith("/api/"):
            self.reply(b"{}", self.server.status)
        else:
            super().answer()


@pytest.fixture
def model(repo):
    server = serve(repo, Organisation, port=443, tls=name_hosts(repo, *VENDORS, FOUNDRY, GATEWAY))
    server.settings, server.status = None, 404
    repo.env["NODE_EXTRA_CA_CERTS"] = repo.env["SSL_CERT_FILE"]
    return server


def set_up(host, agent, given):
    """Names with a dot are files, and the rest are variables."""
    install(host, agent)
    for name, value in given.items():
        if "." not in name:
            host.env[name] = value
        else:
            host.write(name, value if isinstance(value, str) else json.dumps(value), 0o700)


def prompts(model):
    return [headers for _, path, headers, body in model.requests if b"hello" in body and "/api/" not in path]


def assert_prompts(model, host, **expected):
    assert prompts(model)
    for headers in prompts(model):
        assert headers["Host"] == host
        assert {name: headers[name.replace("_", "-")] for name in expected} == expected


def fix_in(refusal):
    return shlex.split(re.search(r" add (--.*)", refusal)[1])


def put_in_etc(host, name, text):
    """In a copy of /etc that only this test's commands see."""
    etc = host.root / "etc"
    host.call(["cp", "-r", "/etc", etc], check=None)
    (etc / name).parent.mkdir(parents=True)
    (etc / name).write_text(text)
    host.prefix = with_mounts(f"mount --rbind {etc} /etc")


def provider(lines, name="corp"):
    return f'model_provider = "{name}"\n[model_providers.{name}]\nname = "Corp"\nbase_url = "{URL}/v1"\n{lines}\n'


WAYS = {
    "claude-token-and-key": (
        {"ANTHROPIC_AUTH_TOKEN": KEY, "ANTHROPIC_API_KEY": OTHER, "ANTHROPIC_BASE_URL": URL},
        GATEWAY,
        {"Authorization": BEARER, "x_api_key": OTHER},
    ),
    "claude-oauth-token": ({"CLAUDE_CODE_OAUTH_TOKEN": KEY}, VENDORS[0], {"Authorization": BEARER, "x_api_key": None}),
    "claude-console-key": ({"~/.claude.json": {"primaryApiKey": KEY}}, VENDORS[0], {"x_api_key": KEY}),
    "claude-helper": (
        {CLAUDE: {"apiKeyHelper": "~/.claude/key.sh"}, "~/.claude/key.sh": "#!/bin/sh\ncat ~/a.key", "~/a.key": KEY},
        VENDORS[0],
        {"Authorization": BEARER, "x_api_key": KEY},
    ),
    "claude-helper-and-headers-in-settings": (
        {
            CLAUDE: {
                "apiKeyHelper": f"echo {KEY}",
                "env": {"ANTHROPIC_BASE_URL": URL, "ANTHROPIC_CUSTOM_HEADERS": f"X-Team: the mock\nX-Token: {OTHER}"},
            }
        },
        GATEWAY,
        {"Authorization": BEARER, "X_Team": "the mock", "X_Token": OTHER},
    ),
    "claude-headers": (
        {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_CUSTOM_HEADERS": f"X-Token: {OTHER}"},
        VENDORS[0],
        {"x_api_key": KEY, "X_Token": OTHER},
    ),
    "codex-stored-key": (
        {"~/.codex/auth.json": {"OPENAI_API_KEY": KEY}, "OPENAI_API_KEY": OTHER, "OPENAI_BASE_URL": URL},
        VENDORS[1],
        {"Authorization": BEARER},
    ),
    "codex-key-and-keyring": (
        {"CODEX_API_KEY": KEY, CODEX: 'model_provider = "openai"\ncli_auth_credentials_store = "keyring"\n'},
        VENDORS[1],
        {"Authorization": BEARER},
    ),
    "codex-provider": (
        {
            CODEX: provider('env_key = "CORP"\nenv_http_headers = { X-Token = "T" }\nhttp_headers = { X-Team = "a" }'),
            "CORP": KEY,
            "T": OTHER,
        },
        GATEWAY,
        {"Authorization": BEARER, "X_Token": OTHER, "X_Team": "a"},
    ),
    "codex-provider-token": (
        {CODEX: provider(f'experimental_bearer_token = "{KEY}"')},
        GATEWAY,
        {"Authorization": BEARER},
    ),
    "codex-provider-command": (
        {CODEX: provider(f'auth = {{ command = "echo", args = ["{KEY}"] }}')},
        GATEWAY,
        {"Authorization": BEARER},
    ),
    "codex-provider-with-stored-key": (
        {CODEX: provider("requires_openai_auth = true"), "~/.codex/auth.json": {"OPENAI_API_KEY": KEY}},
        GATEWAY,
        {"Authorization": BEARER},
    ),
    "gemini-dotenv": (
        {
            "~/.gemini/.env": f'GEMINI_API_KEY="{KEY}"\nexport GOOGLE_GEMINI_BASE_URL={URL}\n',
            "GEMINI_CLI_CUSTOM_HEADERS": f"X-Team: a, b, X-Token: {OTHER}",
        },
        GATEWAY,
        {"x_goog_api_key": KEY, "X_Team": "a, b", "X_Token": OTHER},
    ),
}


@pytest.mark.parametrize("way", WAYS)
def test_a_way_to_log_in_works_with_the_secret_outside(repo, model, way):
    agent, (given, host, headers) = way.split("-")[0], WAYS[way]
    set_up(repo, agent, given)
    result = sealed(repo, ASK[agent], "-p", agent, secrets=[KEY, OTHER])
    assert ANSWER in result.stdout and not re.search("hutch: (?!where the agent's own)", result.stderr), result.stderr
    assert_prompts(model, host, **headers)
    assert not re.search(f"{KEY}|{OTHER}", json.dumps(repo.plan("-p", agent)) + repo.hutch("plan", "-p", agent).stdout)


@pytest.mark.parametrize("profile", [provider('env_key = "CODEX_API_KEY"'), f'openai_base_url = "{URL}/v1"\n'])
def test_a_profile_of_codexs_keeps_its_provider(repo, model, profile):
    set_up(repo, "codex", {"~/.codex/work.config.toml": profile, "CODEX_API_KEY": KEY})
    assert ANSWER in repo.hutch(*ASK["codex"].split(), "--profile", "work").stdout
    assert_prompts(model, GATEWAY, Authorization=BEARER)


def test_a_providers_key_has_no_way_to_the_vendor(repo, model):
    azure = 'env_key = "OPENAI_API_KEY"\nquery_params = { api-version = "2025-04-01-preview" }'
    set_up(repo, "codex", {CODEX: provider(azure), "OPENAI_API_KEY": KEY})
    assert [relay["upstream"] for relay in repo.plan("-p", "codex")["network"]["relays"]] == [f"{URL}:443/v1"]
    assert ANSWER in repo.hutch(*ASK["codex"].split()).stdout
    assert "/v1/responses?api-version=2025-04-01-preview" in [request[1] for request in model.requests]


def test_a_provider_that_no_relay_can_serve_is_named_with_its_fix(repo):
    server = serve(repo, Model)
    config = provider('env_key = "CORP"').replace(URL, f"http://allowed.test:{server.port}")
    set_up(repo, "codex", {CODEX: config, "CORP": KEY})
    said = next(line for line in repo.run("true", "-p", "codex").stderr.splitlines() if "has no relay" in line)
    assert ANSWER in repo.hutch(*REACH, *fix_in(said), *ASK["codex"].split()).stdout


@pytest.mark.parametrize(
    "agent, name, text",
    [
        ("claude", MANAGED, {"env": {"ANTHROPIC_BASE_URL": URL}, "apiKeyHelper": "cat ~/k"}),
        ("codex", "codex/config.toml", provider('env_key = "CORP"')),
    ],
)
def test_the_machines_choice_of_a_provider_holds(repo, model, agent, name, text):
    set_up(repo, agent, {"CORP": KEY, "CODEX_API_KEY": OTHER})
    repo.write("~/k", KEY)
    put_in_etc(repo, name, text if isinstance(text, str) else json.dumps(text))
    assert ANSWER in repo.hutch(*ASK[agent].split()).stdout
    assert_prompts(model, GATEWAY, Authorization=BEARER)


@pytest.mark.parametrize(
    "agent, name, text, key, url",
    [
        ("claude", ".claude/settings.json", {"env": {"ANTHROPIC_BASE_URL": URL}}, "ANTHROPIC_API_KEY", "ANTHROPIC"),
        ("gemini", ".gemini/.env", f"GOOGLE_GEMINI_BASE_URL={URL}\n", "GEMINI_API_KEY", "GOOGLE_GEMINI"),
    ],
)
def test_a_projects_choice_of_a_provider_needs_the_users_word(repo, model, agent, name, text, key, url):
    set_up(repo, agent, {name: text, key: KEY})
    assert f"export {url}_BASE_URL with that value" in repo.refusal("-p", agent)
    repo.env[f"{url}_BASE_URL"] = URL
    assert ANSWER in repo.hutch(*ASK[agent].split()).stdout
    assert_prompts(model, GATEWAY)
    assert KEY in str(prompts(model)[0])


def test_a_local_provider_needs_no_flag_and_a_missing_key_is_named(repo):
    server = serve(repo, Model, "127.0.0.1")
    local = provider("").replace(URL, f"http://localhost:{server.port}")
    set_up(repo, "codex", {CODEX: local})
    assert ANSWER in repo.hutch(*ASK["codex"].split()).stdout
    repo.write(CODEX, local + 'env_key = "CORP"')
    assert "CORP is not set; export it\n" in repo.run("true", "-p", "codex").stderr


def test_a_dotenv_file_in_the_home_gives_what_the_profile_passes(host):
    host.write("~/.gemini/.env", "GOOGLE_CLOUD_PROJECT=shop-4711\nOTHER=x\n")
    host.write(".env", f"GEMINI_API_KEY={KEY}\nGEMINI_MODEL=planted\n")
    assert host.out("echo $GOOGLE_CLOUD_PROJECT$OTHER$GEMINI_MODEL$GEMINI_API_KEY", "-p", "gemini") == "shop-4711"
    host.write("~/.qwen/.env", f"OPENAI_API_KEY={KEY}\nOPENAI_BASE_URL={URL}\n")
    assert [relay["upstream"] for relay in host.plan("-p", "qwen")["network"]["relays"]] == [f"{URL}:443"]


def test_no_helper_that_a_command_could_have_written_runs_outside(repo, model):
    helper = repo.script("key.sh", f"echo {KEY}")
    repo.write(CLAUDE, json.dumps({"apiKeyHelper": f"sh {helper}"}))
    assert "could have written ~/project/key.sh" in repo.refusal("-p", "claude")
    repo.write(CLAUDE, json.dumps({"apiKeyHelper": f"sh {helper.rename(repo.path('~/key.sh'))}"}))
    call = 'curl -sSf -H "x-api-key: $ANTHROPIC_API_KEY" https://api.anthropic.com/v1/models'
    assert repo.can(call, "-p", "claude") and model.requests[0][2]["x-api-key"] == KEY
    repo.write(".claude/settings.local.json", json.dumps({"apiKeyHelper": "echo planted"}))
    assert "remove it there" in repo.refusal("-p", "claude")


def test_claudes_key_goes_nowhere_else_at_its_vendor(repo, model):
    repo.env["ANTHROPIC_API_KEY"] = KEY
    call = 'curl -sSf -d x -H "x-api-key: {}" https://api.anthropic.com{}'
    own = "$ANTHROPIC_API_KEY"
    for key, path in [("other", "/v1/messages"), (own, "/v1/files"), (own, "/v1/messages?key=other")]:
        assert not repo.can(call.format(key, path), "-p", "claude", *REACH)
    assert not model.requests
    assert repo.can(call.format(own, "/v1/messages/count_tokens"), "-p", "claude", "--deny", "*")
    assert repo.can(f"curl -sSf https://api.anthropic.com/v1/models?key={own}", "-p", "claude")
    assert (model.requests[-1][1], model.requests[-1][2]["x-api-key"]) == ("/v1/models", KEY)


def test_a_cloud_with_no_relay_is_refused_until_it_has_its_host_and_key(repo, model):
    given = {"ANTHROPIC_FOUNDRY_RESOURCE": "shop", "ANTHROPIC_FOUNDRY_API_KEY": OTHER, "ANTHROPIC_API_KEY": KEY}
    set_up(repo, "claude", {CLAUDE: {"env": {"CLAUDE_CODE_USE_FOUNDRY": "1"}}, **given})
    fix = fix_in(repo.refusal("-p", "claude"))
    assert "--allow" in repo.refusal("-p", "claude", *fix[:2])
    repo.hutch(*REACH, *fix, *ASK["claude"].split(), check=None)
    assert_prompts(model, FOUNDRY)
    assert OTHER in str(prompts(model)[0]) and KEY not in str(prompts(model)[0])


@pytest.mark.parametrize(
    "agent, given",
    [
        ("claude", {"CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD": "1"}),
        ("codex", {CODEX: provider("", "amazon-bedrock")}),
        ("codex", {CODEX: 'model_provider = "ollama"'}),
        ("codex", {CODEX: 'model_provider = "lmstudio"'}),
    ],
)
def test_the_fix_for_another_provider_lets_the_launch_start(host, agent, given):
    host.env["GOOGLE_APPLICATION_CREDENTIALS"] = str(host.write("~/account.json", "{}"))
    set_up(host, agent, {"AWS_REGION": "eu-west-1", "AWS_BEARER_TOKEN_BEDROCK": OTHER, **given})
    fix = host.refusal("-p", agent).rpartition(" add ")[2].strip()
    assert host.sh(f"hutch run -p {agent} {fix} -- echo ran") == "ran\n"


@pytest.mark.parametrize(
    "agent, given, words",
    [
        ("claude", {"CLAUDE_CODE_USE_FOUNDRY": "1"}, "export ANTHROPIC_FOUNDRY_API_KEY and ANTHROPIC_FOUNDRY_RESOURCE"),
        ("claude", {"ANTHROPIC_PROFILE": "work"}, "unset it"),
        ("codex", {"CODEX_ACCESS_TOKEN": KEY}, "unset it"),
        ("codex", {CODEX: 'model_provider = "ollama"'}, "--host-port 11434"),
        ("gemini", {GEMINI: {"security": {"auth": {"selectedType": "compute-default-credentials"}}}}, "remove it"),
    ],
)
def test_a_way_that_has_no_relay_is_refused(host, agent, given, words):
    assert host.out("echo ran", "-p", agent) == "ran"
    set_up(host, agent, given)
    assert words in host.refusal("-p", agent)


@pytest.mark.parametrize(
    "agent, given",
    [
        ("gemini", {GEMINI: {"security": {"auth": {"selectedType": "oauth-personal"}}}}),
        ("codex", {CODEX: 'forced_login_method = "chatgpt"'}),
    ],
)
def test_a_key_does_not_take_the_place_of_the_chosen_login(host, agent, given):
    host.env.update(GEMINI_API_KEY=KEY, OPENAI_API_KEY=KEY)
    assert host.plan("-p", agent)["network"]["relays"]
    set_up(host, agent, given)
    assert not host.plan("-p", agent)["network"]["relays"]
    assert host.run("false", "-p", agent, check=1).stderr.rstrip().endswith(f"run `hutch login {agent}`")


def test_a_login_with_a_key_is_left_to_codex_and_that_key_is_relayed(repo, model):
    install(repo, "codex")
    fix = re.search("run `(.*?)`", repo.hutch("login", "codex", "--with-api-key", check=125).stderr)[1]
    repo.sh(f"mkdir ~/.codex; echo {KEY} | {fix}")
    assert ANSWER in sealed(repo, ASK["codex"], "-p", "codex", secrets=[KEY]).stdout


def test_codexs_search_and_images_are_relayed(repo, model):
    repo.env["CODEX_API_KEY"] = KEY
    paths = ["alpha/search", "images/generations", "images/edits"]
    repo.run("".join(f"curl -sSf -d x $OPENAI_BASE_URL/{path}\n" for path in paths), "-p", "codex")
    assert [(request[1], request[2]["Authorization"]) for request in model.requests] == [
        (f"/v1/{path}", BEARER) for path in paths
    ]


@pytest.mark.parametrize("source", [None, "server", "cache", "file", "link"])
def test_what_an_organisation_denies_claude_is_denied_inside(repo, model, source):
    set_up(repo, "claude", {"ANTHROPIC_API_KEY": KEY})
    if source == "server":
        model.settings = DENY
    elif source == "cache":
        model.status = 403
        repo.write("~/.claude/remote-settings.json", json.dumps(DENY))
    elif source == "file":
        put_in_etc(repo, MANAGED, json.dumps(DENY))
    elif source == "link":
        put_in_etc(repo, MANAGED, json.dumps(DENY))
        link = repo.root / "etc" / MANAGED
        link.symlink_to(link.rename(repo.root / "rules.json"))
    assert ANSWER in repo.hutch(*TOUCH).stdout and repo.path("made").exists() == (source is None)


def test_codexs_requirements_hold_inside(repo, model):
    set_up(repo, "codex", {"CODEX_API_KEY": KEY})
    put_in_etc(repo, "codex/requirements.toml", 'allowed_sandbox_modes = ["read-only"]\n')
    repo.hutch("codex", "exec", "--sandbox", "workspace-write", "run: touch made")
    assert "cannot touch" in everything_sent(model) and not repo.path("made").exists()


def test_rules_that_would_not_bind_gemini_stop_the_launch(repo, model):
    set_up(repo, "gemini", {"GEMINI_API_KEY": KEY, GEMINI: {"tools": {"sandbox": "docker"}}})
    put_in_etc(repo, "gemini-cli/settings.json", "{}")
    fix = fix_in(repo.refusal("-p", "gemini"))
    fix += fix_in(repo.refusal("-p", "gemini", *fix))
    assert fix == ["--hide", "/etc/gemini-cli", "--env", "GEMINI_SANDBOX=false"]
    assert ANSWER in repo.hutch(*fix, *ASK["gemini"].split()).stdout


def test_claudes_own_sandbox_gets_its_namespaces_only_when_asked(repo, model):
    set_up(repo, "claude", {"ANTHROPIC_API_KEY": KEY, ".claude/settings.local.json": {"sandbox": {"enabled": True}}})
    repo.write("job.sh", "touch made; touch ~/outside || echo kept $((6 * 7)) out")
    repo.hutch(*fix_in(repo.refusal("-p", "claude")), *TOUCH[:-1], "run: sh job.sh")
    assert repo.path("made").exists() and "kept 42 out" in everything_sent(model)


@pytest.mark.parametrize("variable", ["ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN"])
def test_claudes_first_start_asks_nothing_about_the_stand_in(repo, model, variable):
    state = {"customApiKeyResponses": {"approved": [KEY[-20:]], "rejected": []}}
    state["projects"] = {str(repo.project): {"hasTrustDialogAccepted": True}}
    set_up(repo, "claude", {variable: KEY, "~/.claude.json": state})
    screen = Terminal(repo, size=(200, 60))
    screen.enter("hutch claude --model claude-haiku-4-5 hello")
    screen.await_(lambda: prompts(model), "the prompt at the model")


def test_a_host_whose_only_bundle_is_the_extracted_one_keeps_its_authorities(host):
    host.env["ANTHROPIC_API_KEY"] = KEY
    authority = certificate(host, "authority.test")[0].read_text()
    put_in_etc(host, "pki/ca-trust/extracted/pem/tls-ca-bundle.pem", authority)
    host.sh(f"rm -r {host.root}/etc/ssl/certs")
    bundle = host.out("cat $SSL_CERT_FILE", "-p", "claude")
    assert authority in bundle and bundle.count("BEGIN CERTIFICATE") == 2


def test_a_runners_client_cannot_name_the_hosts_keys_or_settings(host):
    runner = Runner(host)
    relay = {"upstream": URL, "routes": ["GET /*"], "header": "X-Key: {secret}"}
    operators = {"keys": [{"env": "HOME"}], "headers_env": "HOME", "codex_providers": True, "sign": "aws"}
    for key, value in operators.items():
        body = {"id": "a", "policy": {"relay": {"m": {**relay, key: value}}}}
        assert f"unknown key '{key}'" in runner.error("POST", "/v1/agents", body, 400)["message"]
    assert "unknown key" in runner.error("POST", "/v1/agents", {"id": "a", "policy": {"setup": {}}}, 400)["message"]
