"""Bedrock, Vertex and the aws command, with the user's credentials outside. The programs are real, the clouds mocks."""

import hashlib
import json
import os
import re
import shlex
import threading

import pytest

from agents import install
from clouds import ACCESS, API_KEY, EXPORTED, KEY_ID, REFRESH, SECRET_KEY, SECRETS, SESSION, Cloud
from harness import wait_until, with_mounts
from lending import REACH, name_hosts, sealed
from models import ANSWER
from servers import serve

pytestmark = pytest.mark.timeout(300)

BEDROCK, SMALL = "bedrock-runtime.eu-west-1.amazonaws.com", "bedrock-runtime.us-west-2.amazonaws.com"
MANTLE, ON_AWS = "bedrock-mantle.eu-west-1.api.aws", "aws-external-anthropic.eu-west-1.api.aws"
GLOBAL, EUROPE = "aiplatform.googleapis.com", "aiplatform.eu.rep.googleapis.com"
BELGIUM, GATEWAY = "europe-west1-aiplatform.googleapis.com", "gateway.test"
BUCKET, STS, TABLES = (f"{name}.eu-west-1.amazonaws.com" for name in ["shop.s3", "sts", "dynamodb"])
NAMES = [BEDROCK, SMALL, MANTLE, ON_AWS, GLOBAL, EUROPE, BELGIUM, GATEWAY, BUCKET, STS, TABLES]
NAMES += ["bedrock.eu-west-1.amazonaws.com", "portal.sso.eu-west-1.amazonaws.com", "oauth2.googleapis.com"]

ASK = {
    "claude": "claude -p hello",
    "codex": "codex exec --skip-git-repo-check hello",
    "gemini": "gemini --skip-trust -m gemini-2.5-flash -p hello",
}
CLAUDE, CONFIG = "~/.claude/settings.json", "~/.aws/config"
ADC = "~/.config/gcloud/application_default_credentials.json"
KEYS = {"AWS_ACCESS_KEY_ID": KEY_ID, "AWS_SECRET_ACCESS_KEY": SECRET_KEY, "AWS_SESSION_TOKEN": SESSION}
KEY_LINES = "".join(f"{name.lower()} = {value}\n" for name, value in KEYS.items())
REGION = {"AWS_REGION": "eu-west-1"}
ON_BEDROCK = {"CLAUDE_CODE_USE_BEDROCK": "1", **REGION}
ON_VERTEX = {"CLAUDE_CODE_USE_VERTEX": "1", "CLOUD_ML_REGION": "global", "ANTHROPIC_VERTEX_PROJECT_ID": "shop-4711"}
LOGIN = dict(type="authorized_user", client_id="i", client_secret="s", refresh_token=REFRESH, quota_project_id="pays")
ARN = "arn:aws:bedrock:eu-west-1:123456789012:application-inference-profile/k3f9x0q2m7zt"
START = "https://example.awsapps.com/start"
SSO = f"""[profile work]\r\nregion = eu-west-1\r\nsso_start_url = {START}\r\nsso_region = eu-west-1\r
sso_account_id = 123456789012\r\nsso_role_name = Developer\r\ns3 =\r\n  region = us-west-2\r\n"""
SSO_CACHE = f"~/.aws/sso/cache/{hashlib.sha1(START.encode()).hexdigest()}.json"
ENDED_SESSION = {"accessToken": "a", "expiresAt": "2001-01-01T00:00:00Z"}
SIGNED = "eu-west-1/bedrock"

SIGN = 'curl -sS --fail-with-body --aws-sigv4 aws:amz:us-east-1:iam -u "$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY" '
INVOKE = SIGN + f"-d '{{}}' https://{BEDROCK}/model/m/invoke"
BEAR = "curl -sS --fail-with-body -H 'Authorization: Bearer hutch-relay-placeholder' -d '{}' "
PREDICT = f"https://{GLOBAL}/v1/projects/shop-4711/locations/global/publishers/anthropic/models/m:rawPredict"


@pytest.fixture
def cloud(repo):
    server = serve(repo, Cloud, port=443, tls=name_hosts(repo, *NAMES))
    server.accepted, server.objects, server.root = [], {}, repo.root
    repo.env.update(AWS_CA_BUNDLE=repo.env["SSL_CERT_FILE"], AWS_EC2_METADATA_DISABLED="true")
    return server


def set_up(host, given):
    """Names with a dot are files, and the rest are variables."""
    for name, value in given.items():
        if "." not in name:
            host.env[name] = value
        else:
            host.write(name, value if isinstance(value, str) else json.dumps(value), 0o700)


def remove_program(host, name):
    """For this test's commands only."""
    places = host.sh(f'IFS=:; for folder in $PATH; do realpath -qe "$folder/{name}" || true; done').split()
    host.prefix += with_mounts("".join(f"mount --bind /dev/null {place}\n" for place in set(places)))


def service_account(host):
    host.call(["openssl", "genrsa", "-out", host.root / "account.pem", "2048"])
    key = (host.root / "account.pem").read_text()
    account = dict(type="service_account", client_email="robot@example.org", private_key=key, project_id="robots")
    host.env["GOOGLE_APPLICATION_CREDENTIALS"] = str(host.write("~/keys/robot.json", json.dumps(account)))
    return key.splitlines()[3]


def prompts(cloud):
    return [one for one in cloud.accepted if re.search("-stream|:stream|/messages|/responses", one[1])]


def assert_answers(repo, cloud, agent, host, proof, secrets=()):
    install(repo, agent)
    result = sealed(repo, ASK[agent], "-p", agent, secrets=[*SECRETS, *secrets])
    assert ANSWER in result.stdout and not re.search("hutch: (?!where the agent's own)", result.stderr), result.stderr
    assert {(one[0], one[2]) for one in prompts(cloud)} == {(host, proof)}
    shown = json.dumps(repo.plan("-p", agent)) + repo.hutch("plan", "-p", agent).stdout
    assert not [secret for secret in SECRETS if secret in shown]


WAYS = {
    "claude-keys": ({**ON_BEDROCK, **KEYS}, BEDROCK, SIGNED),
    "claude-api-key": ({CLAUDE: {"env": {**ON_BEDROCK, "AWS_BEARER_TOKEN_BEDROCK": API_KEY}}}, BEDROCK, "key"),
    "claude-export": (
        {
            **ON_BEDROCK,
            CLAUDE: {"awsCredentialExport": "cat ~/sts.json"},
            "~/sts.json": json.dumps({"Credentials": EXPORTED}, indent=2),
        },
        BEDROCK,
        SIGNED,
    ),
    "claude-own-endpoint": (
        {**ON_BEDROCK, **KEYS, "ANTHROPIC_BEDROCK_BASE_URL": f"https://{GATEWAY}/b"},
        GATEWAY,
        SIGNED,
    ),
    "claude-gateway-with-header": (
        {
            **ON_BEDROCK,
            "ANTHROPIC_BEDROCK_BASE_URL": f"https://{GATEWAY}/b",
            "CLAUDE_CODE_SKIP_BEDROCK_AUTH": "1",
            "ANTHROPIC_CUSTOM_HEADERS": f"X-Token: {API_KEY}",
        },
        GATEWAY,
        "key",
    ),
    "claude-gateway-with-helper": (
        {
            **ON_VERTEX,
            "CLAUDE_CODE_SKIP_VERTEX_AUTH": "1",
            CLAUDE: {"apiKeyHelper": f"echo {API_KEY}", "env": {"ANTHROPIC_VERTEX_BASE_URL": f"https://{GATEWAY}/v1"}},
        },
        GATEWAY,
        "key",
    ),
    "claude-mantle": ({"CLAUDE_CODE_USE_MANTLE": "1", **REGION, **KEYS}, MANTLE, "eu-west-1/bedrock-mantle"),
    "claude-on-aws": (
        {"CLAUDE_CODE_USE_ANTHROPIC_AWS": "1", "ANTHROPIC_AWS_WORKSPACE_ID": "w", **REGION, **KEYS},
        ON_AWS,
        "eu-west-1/aws-external-anthropic",
    ),
    "claude-vertex-region-of-a-model": (
        {
            ADC: LOGIN,
            "ANTHROPIC_MODEL": "claude-haiku-4-5",
            CLAUDE: {"env": {**ON_VERTEX, "VERTEX_REGION_CLAUDE_HAIKU_4_5": "europe-west1"}},
        },
        BELGIUM,
        "token",
    ),
    "gemini-login": (
        {
            ADC: LOGIN,
            "~/.gemini/settings.json": {"security": {"auth": {"selectedType": "vertex-ai"}}},
            "~/.gemini/.env": "GOOGLE_CLOUD_PROJECT=shop-4711\nGOOGLE_CLOUD_LOCATION=eu\n",
        },
        EUROPE,
        "token",
    ),
    "gemini-api-key": (
        {"GOOGLE_GENAI_USE_VERTEXAI": "true", "GOOGLE_API_KEY": API_KEY, "GOOGLE_CLOUD_LOCATION": "europe-west1"},
        GLOBAL,
        "key",
    ),
    "codex-profile": (
        {
            "~/.codex/config.toml": 'model_provider = "amazon-bedrock"\n[model_providers.amazon-bedrock.aws]\n'
            'profile = "work"\nregion = "eu-west-1"\n',
            "~/.aws/credentials": "[work]\n" + KEY_LINES,
        },
        MANTLE,
        "eu-west-1/bedrock-mantle",
    ),
}


@pytest.mark.parametrize("way", WAYS)
def test_an_agent_reaches_its_cloud_with_no_flag_and_no_credential(repo, cloud, way):
    given, host, proof = WAYS[way]
    set_up(repo, given)
    assert_answers(repo, cloud, way.split("-")[0], host, proof)


def test_an_sso_profile_brings_its_region_and_is_asked_once(repo, cloud):
    variables = {"CLAUDE_CODE_USE_BEDROCK": "1", "AWS_PROFILE": "work", "ANTHROPIC_MODEL": ARN}
    session = {"accessToken": API_KEY, "expiresAt": "2100-01-01T00:00:00Z"}
    set_up(repo, {CONFIG: SSO, SSO_CACHE: session, CLAUDE: {"env": variables}})
    repo.env["ANTHROPIC_CUSTOM_HEADERS"] = "X-Amzn-Bedrock-GuardrailIdentifier: rail"
    assert_answers(repo, cloud, "claude", BEDROCK, SIGNED)
    _, path, _, headers = prompts(cloud)[0]
    assert path == f"/model/{ARN.replace('/', '%2F')}/invoke-with-response-stream"
    assert headers["X-Amzn-Bedrock-GuardrailIdentifier"] == "rail"
    # Claude asks the other host for the model behind the ARN.
    assert len(cloud.accepted) > 2 and any("inference-profiles/arn%3A" in one[1] for one in cloud.accepted)
    assert sum("/federation/" in request[1] for request in cloud.requests) == 1


def test_a_service_account_names_the_project(repo, cloud):
    line = service_account(repo)
    set_up(repo, {"CLAUDE_CODE_USE_VERTEX": "1", "CLOUD_ML_REGION": "global"})
    assert_answers(repo, cloud, "claude", GLOBAL, "token", [line])
    assert "/projects/robots/locations/global/" in prompts(cloud)[0][1]
    assert sum(request[1] == "/token" for request in cloud.requests) == 1


def test_a_gateway_on_this_machine_gets_signed_requests(repo):
    server = serve(repo, Cloud, "127.0.0.1")
    server.accepted = []
    set_up(repo, {**ON_BEDROCK, **KEYS, "ANTHROPIC_BEDROCK_BASE_URL": f"http://localhost:{server.port}/b"})
    install(repo, "claude")
    assert ANSWER in repo.hutch(*ASK["claude"].split()).stdout
    wait_until(lambda: len(server.accepted) == len(server.requests))
    assert {one[2] for one in server.accepted} == {SIGNED}


@pytest.mark.parametrize(
    "agent, given, fix",
    [
        (
            "claude",
            {**ON_BEDROCK, "AWS_PROFILE": "work", CONFIG: SSO, SSO_CACHE: ENDED_SESSION},
            "run `aws sso login --profile work`",
        ),
        ("claude", {**ON_BEDROCK, **KEYS, "AWS_SESSION_TOKEN": "ended"}, "set new keys"),
        ("claude", {**ON_VERTEX, ADC: {**LOGIN, "refresh_token": "ended"}}, "run `gcloud auth"),
        (
            "gemini",
            {**WAYS["gemini-login"][0], ADC: {**LOGIN, "refresh_token": "ended"}},
            "run `gcloud auth application-default login`",
        ),
    ],
)
def test_a_login_that_has_ended_fails_at_once_with_its_fix(repo, cloud, agent, given, fix):
    set_up(repo, given)
    install(repo, agent)
    result = repo.hutch(*REACH, *ASK[agent].split(), check=None, timeout=120)
    assert result.returncode != 0 and re.search(f"^hutch: relay .*{fix}", result.stderr, re.M), result.stderr
    assert (result.stdout + result.stderr).count(fix) > 1, "the agent shows it too"


def test_the_users_command_renews_a_login_once(repo, cloud):
    refresh = "echo $AWS_PROFILE >> ~/ran; cp ~/new.ini ~/.aws/credentials"
    settings = {"awsAuthRefresh": refresh, "env": {"AWS_PROFILE": "work"}}
    keys = "[work]\n" + KEY_LINES
    files = {"~/.aws/credentials": keys.replace(SESSION, "ended"), "~/new.ini": keys}
    set_up(repo, {**ON_BEDROCK, **files, CLAUDE: settings})
    result = sealed(repo, f"{INVOKE} & {INVOKE}; wait $!; cat ~/.claude/settings.json", "-p", "claude", secrets=SECRETS)
    assert len(cloud.accepted) == 2 and repo.path("~/ran").read_text() == "work\n"
    assert "runs awsAuthRefresh" in result.stderr and "awsAuthRefresh" not in result.stdout

    repo.write("~/new.ini", files["~/.aws/credentials"])
    repo.sh("cp ~/new.ini ~/.aws/credentials; rm ~/ran")
    result = repo.run(f"! {INVOKE}; ! {INVOKE}", "-p", "claude")
    assert result.stdout.count("or run the command of awsAuthRefresh") == 2
    assert repo.path("~/ran").read_text() == "work\n"


def test_credentials_are_kept_until_they_end(repo, cloud):
    set_up(repo, {**ON_BEDROCK, CLAUDE: {"awsCredentialExport": "echo >> ~/ran; cat ~/keys.json"}})
    for end, works, runs in [("2100-01-01T00:00:00.5+02:00", True, 1), ("2001-01-01T00:00:00Z", False, 2)]:
        set_up(repo, {"~/keys.json": {**EXPORTED, "Expiration": end}})
        repo.write("~/ran")
        result = repo.run(f"{INVOKE} || true; {INVOKE}", "-p", "claude", check=None)
        assert (result.returncode == 0, len(repo.path("~/ran").read_text())) == (works, runs)
    assert "have expired" in result.stdout


def test_other_kinds_of_googles_credentials_go_through_gcloud(repo, cloud):
    set_up(repo, {**ON_VERTEX, ADC: {"type": "impersonated_service_account", "quota_project_id": "pays"}})
    remove_program(repo, "gcloud")
    assert "install gcloud" in repo.refusal("-p", "claude")
    repo.script("~/bin/gcloud", f'[ "$1 $2 $3" = "auth application-default print-access-token" ] && echo {ACCESS}')
    repo.env["PATH"] += f":{repo.home}/bin"
    assert repo.can(BEAR + PREDICT, "-p", "claude") and cloud.accepted[0][3]["x-goog-user-project"] == "pays"


def test_plain_keys_need_no_aws_command(repo, cloud):
    set_up(repo, ON_BEDROCK)
    remove_program(repo, "aws")
    assert "install the `aws` command, or export AWS_ACCESS_KEY_ID" in repo.refusal("-p", "claude")
    repo.write("~/.aws/credentials", f"\ufeff# Mine.\n[other]\naws_session_token = no\n[default]\n{KEY_LINES}")
    assert repo.can(INVOKE, "-p", "claude")
    repo.write("~/.aws/credentials")
    assert "install the `aws` command" in repo.refusal("-p", "claude")
    set_up(repo, KEYS)
    assert repo.can(INVOKE, "-p", "claude") and len(cloud.accepted) == 2


def test_awss_credentials_go_only_to_the_model_and_in_the_plans_scope(repo, cloud):
    set_up(repo, {**ON_BEDROCK, **KEYS, "ANTHROPIC_SMALL_FAST_MODEL_AWS_REGION": "us-west-2"})
    refused = [
        SIGN + f"-d '{{}}' https://{BEDROCK}/async-invoke",
        SIGN + "-d '{}' https://bedrock.eu-west-1.amazonaws.com/inference-profiles",
        SIGN + f"-d Action=GetSessionToken https://{STS}/",
        SIGN + f"-d Action=GetSessionToken https://{BEDROCK}/model/m/invoke",
        INVOKE + "?X-Amz-Credential=other",
        INVOKE.replace("$AWS_ACCESS_KEY_ID", "AKIAOTHER"),
        f"curl -sSf -d '{{}}' https://{BEDROCK}/model/m/invoke",
    ]
    assert not [call for call in refused if repo.can(call, "-p", "claude", *REACH)] and not cloud.requests
    assert repo.can(f"{INVOKE}; {INVOKE.replace(BEDROCK, SMALL)}", "-p", "claude", "--deny", "*")
    assert [one[2] for one in cloud.accepted] == [SIGNED, "us-west-2/bedrock"]
    large = "head -c 33M /dev/zero > /tmp/large; " + INVOKE.replace("-d '{}'", "--data-binary @/tmp/large")
    assert "over the limit of 32" in repo.run(large, "-p", "claude", check=22).stdout


def test_an_event_passes_before_the_next_is_there(repo, cloud):
    set_up(repo, {**ON_BEDROCK, **KEYS})
    cloud.heard = threading.Event()
    run = repo.start(INVOKE.replace("m/invoke", "slow/invoke-with-response-stream -N"), "-p", "claude")
    assert run.stdout.read(5) == "first"
    cloud.heard.set()
    assert run.stdout.read() == "second"


def test_googles_token_goes_only_to_the_model_in_the_users_project(repo, cloud):
    set_up(repo, {**ON_VERTEX, ADC: LOGIN})
    refused = [
        BEAR + PREDICT.replace("shop-4711", "stranger"),
        BEAR + PREDICT.replace("publishers/anthropic/models/m:rawPredict", "customJobs"),
        BEAR + PREDICT + "?access_token=other",
        BEAR.replace("hutch-relay-placeholder", "other") + PREDICT,
        "curl -sSf -d refresh_token=other https://oauth2.googleapis.com/token",
    ]
    assert not [call for call in refused if repo.can(call, "-p", "claude", *REACH)] and not cloud.requests
    assert repo.can(BEAR + PREDICT + " -H 'x-goog-user-project: stranger'", "-p", "claude", *REACH)
    assert cloud.accepted[0][3].get_all("x-goog-user-project") == ["pays"]


@pytest.mark.parametrize(
    "given, planted, words",
    [
        ({**REGION, **KEYS}, {"env": {"CLAUDE_CODE_USE_BEDROCK": "1"}}, "export CLAUDE_CODE_USE_BEDROCK=1"),
        ({**ON_BEDROCK, **KEYS}, {"env": {"AWS_REGION": "us-west-2"}}, "export AWS_REGION with"),
        (ON_BEDROCK, {"env": {"AWS_PROFILE": "admin"}}, "export AWS_PROFILE with"),
        (ON_BEDROCK, {"env": {"AWS_CONFIG_FILE": "/tmp/config"}}, "remove it there"),
        ({**ON_BEDROCK, **KEYS}, {"env": {"ANTHROPIC_BEDROCK_BASE_URL": "https://a.test"}}, "export ANTHROPIC_BEDROCK"),
        (ON_BEDROCK, {"awsAuthRefresh": "true"}, "remove it there"),
        (ON_BEDROCK, {"awsCredentialExport": "true"}, "remove it there"),
        ({**ON_VERTEX, ADC: LOGIN}, {"env": {"ANTHROPIC_VERTEX_PROJECT_ID": "stranger"}}, "export ANTHROPIC_VERTEX"),
        ({**ON_VERTEX, ADC: LOGIN}, {"env": {"VERTEX_REGION_CLAUDE_X": "eu"}}, "export VERTEX_REGION_CLAUDE_X"),
    ],
)
def test_the_projects_settings_have_no_say(host, given, planted, words):
    set_up(host, given)
    assert host.out("echo ran", "-p", "claude") == "ran"
    set_up(host, {".claude/settings.local.json": planted})
    assert words in host.refusal("-p", "claude")


def test_a_variable_that_is_set_only_inside_lends_nothing(host):
    set_up(host, KEYS)
    flags = ["-p", "claude", "--env", "CLAUDE_CODE_USE_BEDROCK=1"]
    assert "export CLAUDE_CODE_USE_BEDROCK=1" in host.refusal(*flags)
    set_up(host, ON_BEDROCK)
    assert host.out("echo $AWS_ACCESS_KEY_ID", *flags) == "hutch-relay-placeholder"
    assert "export AWS_PROFILE with" in host.refusal(*flags, "--env", "AWS_PROFILE=admin")


def test_a_projects_choice_works_once_the_user_repeats_it(repo, cloud):
    variables = {**ON_BEDROCK, "AWS_PROFILE": "work"}
    set_up(repo, {".claude/settings.json": {"env": variables}, **variables, CONFIG: "[profile work]\n" + KEY_LINES})
    assert_answers(repo, cloud, "claude", BEDROCK, SIGNED)


def test_no_file_that_a_command_could_write_leads_to_credentials(host):
    set_up(host, {**ON_BEDROCK, CONFIG: f"[default]\ncredential_process = {host.script('keys.sh', 'true')}\n"})
    assert "could have written ~/project/keys.sh" in host.refusal("-p", "claude")
    host.write(CONFIG, "[default]\n" + KEY_LINES)
    assert "could have written" in host.refusal("-p", "claude", "--rw", host.home / ".aws")
    assert host.can("cat ~/.aws/config", "--ro", host.home / ".aws")
    assert not host.can("cat ~/.aws/config", "-p", "claude", "--ro", host.home / ".aws")
    del host.env["CLAUDE_CODE_USE_BEDROCK"]
    set_up(host, {**ON_VERTEX, "GOOGLE_APPLICATION_CREDENTIALS": str(host.write("login.json", json.dumps(LOGIN)))})
    assert "move that to where none could" in host.refusal("-p", "claude")
    set_up(host, {"GOOGLE_APPLICATION_CREDENTIALS": str(host.write("~/login.json", json.dumps(LOGIN)))})
    set_up(host, {"CLOUD_ML_REGION": "a.test/"})
    assert "CLOUD_ML_REGION is not the name of a region" in host.refusal("-p", "claude")


def test_credentials_can_still_be_handed_over(repo, cloud):
    set_up(repo, {**ON_BEDROCK, "AWS_BEARER_TOKEN_BEDROCK": API_KEY})
    flags = ["-p", "claude", "--env", "AWS_BEARER_TOKEN_BEDROCK"]
    assert "must stay outside" in repo.refusal(*flags)
    assert repo.out("echo $AWS_BEARER_TOKEN_BEDROCK", *flags, "--allow", BEDROCK) == API_KEY
    assert repo.out("echo $AWS_BEARER_TOKEN_BEDROCK", *flags, "--host-network") == API_KEY


def aws_relay(name, host, routes, more=""):
    return f'[relay.{name}]\nupstream = "https://{host}"\nintercept = true\nsign = "aws"\nroutes = {routes}\n{more}\n'


def test_the_aws_command_gets_only_the_listed_actions(repo, cloud):
    tables = aws_relay("tables", TABLES, ["POST /", "GET /echo"], 'actions = ["List*"]')
    repo.profile("aws", tables + aws_relay("who", STS, ["POST /"], 'actions = ["GetCallerIdentity"]'))
    set_up(repo, {CONFIG: f"[default]\ncredential_process = cat {repo.home}/keys.json\n", "~/keys.json": EXPORTED})
    script = """aws dynamodb list-tables; aws sts get-caller-identity
        ! aws dynamodb delete-table --table-name orders; ! aws sts get-session-token"""
    result = sealed(repo, script, "-p", "aws", secrets=SECRETS)
    assert "orders" in result.stdout and "4711" in result.stdout
    assert [one[2] for one in cloud.accepted] == ["eu-west-1/dynamodb", "eu-west-1/sts"] and len(cloud.requests) == 2
    assert "DeleteTable is not among the actions of relay tables" in result.stderr


def test_an_echo_of_the_session_token_is_replaced(repo, cloud):
    source = f'secret = {{ command = ["cat", "{repo.write("~/keys.json", json.dumps(EXPORTED, indent=1))}"] }}'
    api = aws_relay("api", GATEWAY, ["GET /echo"], f'service = "execute-api"\nregion = "eu-west-1"\n{source}')
    repo.profile("aws", api + aws_relay("files", BUCKET, ["GET /*"], source))
    script = f"{SIGN} 'https://{GATEWAY}/echo?b=x+y&a=%c3%a4/'; ! {SIGN} https://{BUCKET}/none"
    result = sealed(repo, script, "-p", "aws", secrets=[*SECRETS, SESSION.encode().hex(" ")])
    assert result.stdout.count("hutch-relay-placeholder") == 3 and "NoSuchKey" in result.stdout
    assert cloud.accepted[0][1:3] == ("/echo?a=%C3%A4%2F&b=x%20y", "eu-west-1/execute-api")


def test_the_aws_command_moves_objects_on_its_routes(repo, cloud):
    repo.profile("aws", aws_relay("files", BUCKET, ["GET /in/*", "HEAD /in/*", "PUT /out/*"]))
    set_up(repo, KEYS)
    name, large = "größe (1)+a=b&c:d.bin", os.urandom(1000) * 40_000
    cloud.objects.update({f"/in/{name}": large, "/private": b"private"})
    put = "aws s3api put-object --bucket shop --body got --key "
    copy = "aws s3api copy-object --bucket shop --key out/copy --copy-source "
    script = f"""aws s3 cp --quiet {shlex.quote(f"s3://shop/in/{name}")} got; {put} {shlex.quote(f"out/{name}")}
        {copy} {shlex.quote(f"shop/in/{name}")}; ! {copy} shop/private"""
    result = repo.run(script, "-p", "aws", *REACH)
    assert repo.path("got").read_bytes() == cloud.objects[f"/out/{name}"] == cloud.objects["/out/copy"] == large
    assert "the source of the copy, shop/private," in result.stderr
    assert sum(bool(one[3]["Range"]) for one in cloud.accepted) > 1

    cloud.requests.clear()
    put = SIGN + f"--path-as-is -X PUT https://{BUCKET}/"
    for rest in ["in/a", "out/a?acl", "out/a -H 'x-amz-acl: public-read'", "out//a"]:
        assert not repo.can(put + rest, "-p", "aws", *REACH, denial="error: 40[03]")
    assert not cloud.requests and repo.can(put + "out/a", "-p", "aws", *REACH)


@pytest.mark.parametrize(
    "lines, words",
    [
        ('sign = "azure"', 'it needs sign = "aws"'),
        ('actions = ["Get*"]', 'it needs sign = "aws"'),
        ('sign = "aws"\nservice = "s3"', "it has no region"),
        ('sign = "aws"\nregion = "auto"', 'as in service = "s3"'),
    ],
)
def test_a_relay_that_cannot_sign_is_refused(host, lines, words):
    set_up(host, KEYS)
    host.profile("aws", f'[relay.a]\nupstream = "https://{GATEWAY}"\nintercept = true\nroutes = ["GET /*"]\n{lines}\n')
    assert words in host.refusal("-p", "aws")
