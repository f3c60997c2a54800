"""--packages and --packages-before, with the real package managers."""

import json
import socket

import pytest

from harness import CLIENTS, free_port, wait_until
from lending import REACH, sealed, uses
from live import Live
from registries import BASIC, BRANCH, CUTOFF, MODULE, TOKEN, Registry, sha256, start_registry
from runners import Runner
from servers import serve

BEFORE = ("--packages-before", CUTOFF)
MODES = pytest.mark.parametrize("flags, newest", [(("--packages",), "1.2.0"), (BEFORE, "1.1.0")], ids=["all", "before"])
PROGRAMS = {
    "pnpm": CLIENTS / "pnpm/pnpm",
    "yarn": CLIENTS / "yarn/bin/yarn.js",
    "yarn 4": CLIENTS / "yarn-4/bin/yarn.js",
    "bun": CLIENTS / "bun/bin/bun.exe",
    "uv": CLIENTS.parent / "conda/bin/uv",
    "cargo": CLIENTS.parent / "rust/bin/cargo",
    "rustc": CLIENTS.parent / "rust/bin/rustc",
}


def have(host, *tools):
    """Leaves the user only these package managers, so that no other is asked, and no real registry is lent."""
    host.env["PATH"] = f"{host.home}/.local/bin:{host.env['PATH']}"
    for name in {"npm", "python3", "cargo", "go", "ruby", "mvn"} - set(tools):
        host.script(f"~/.local/bin/{name}", "exit 1")
    host.path("~/.local/bin").mkdir(parents=True, exist_ok=True)
    for name in set(tools) & set(PROGRAMS):
        if not PROGRAMS[name].exists():
            pytest.skip(f"{name} comes from conda-forge, and micromamba is not installed")
        host.path(f"~/.local/bin/{name.split()[0]}").symlink_to(PROGRAMS[name])


def npm_registry(host, *tools, **options):
    have(host, *tools)
    registry = start_registry(host, **options)
    login = f"//{registry.place}/npm/:_authToken=${{NPM_TOKEN}}"
    host.write("~/.npmrc", f"\ufeffregistry={registry.url}/npm/\r\n{login}\r\n")
    host.env["NPM_TOKEN"] = TOKEN
    host.write("package.json", '{"name": "shop", "version": "1.0.0"}')
    return registry


def install(host, script, *flags):
    return sealed(host, script, *flags, secrets=(TOKEN, BASIC))


def statuses(host, requests, *flags):
    script = "".join(f"curl -sS --path-as-is -o /dev/null -w '%{{http_code}} ' {one}\n" for one in requests)
    return [int(word) for word in host.report(script, *REACH, *flags)[1].stdout.split()]


def reasons(host):
    return "\n".join(denial["reason"] or "" for denial in host.last_report()["denied"])


def lent(host, *flags):
    return {one["url"]: one for one in host.plan("--packages", *flags)["network"]["packages"]["registries"]}


NODE_CLIENTS = {
    "npm": "npm install lib @co/lib far",
    "pnpm": "pnpm add lib @co/lib far",
    "yarn": "yarn add lib @co/lib far",
    "yarn 4": "yarn add lib @co/lib far",
    "bun": "bun add lib @co/lib far",
}


@MODES
@pytest.mark.parametrize("tool", NODE_CLIENTS)
def test_node_clients_install_with_the_login_outside(host, tool, flags, newest):
    registry = npm_registry(host, tool)
    if tool == "yarn 4":
        host.path("~/.npmrc").unlink()
        settings = f"npmRegistryServer: {registry.url}/npm\nnpmAuthToken: {TOKEN}\nnodeLinker: node-modules\n"
        host.write("~/.yarnrc.yml", settings + "enableTelemetry: false\nnpmMinimalAgeGate: 0\n")
    if tool == "bun":
        host.path("~/.npmrc").unlink()
        host.write("~/.bunfig.toml", f'[install]\nregistry = {{ url = "{registry.url}/npm/", token = "$NPM_TOKEN" }}\n')
    script = NODE_CLIENTS[tool] + " >&2; node -e 'require(`lib`); require(`@co/lib`); require(`far`)'"
    assert install(host, script, *flags).stdout.split() == [newest] * 3
    assert uses(host)[f"registry {registry.url}/npm/"] >= 5
    assert [headers["Authorization"] for _, _, headers, _ in registry.storage.requests] == [None]


@MODES
@pytest.mark.parametrize("tool, index", [("python3", "simple"), ("python3", "html"), ("uv", "simple")])
def test_python_clients_install_from_another_host_that_the_index_names(host, tool, index, flags, newest):
    have(host, tool)
    registry = start_registry(host)
    if tool == "uv":
        host.write("~/.config/uv/uv.toml", f'[[index]]\nurl = "{registry.url}/simple"\ndefault = true\n')
        host.write("~/.netrc", f"machine registry.test\n  login user\n  password {TOKEN}\n")
    else:
        urls = f"index-url = {registry.with_login}/empty\nextra-index-url =\n  {registry.with_login}/{index}\n"
        host.write("~/.config/pip/pip.conf", f"[global]\n{urls}disable-pip-version-check = true\n")
    command = "uv pip install --python /usr/bin/python3" if tool == "uv" else "python3 -m pip install"
    script = f"{command} --target /tmp/lib lib >&2; /usr/bin/python3 /tmp/lib/lib.py"
    assert install(host, script, *flags).stdout.strip() == newest


@MODES
@pytest.mark.parametrize("kind", ["replaced", "alternative"])
def test_cargo_installs_from_a_sparse_index(host, kind, flags, newest):
    have(host, "cargo", "rustc")
    registry = start_registry(host)
    settings = f'[registries.my-co]\nindex = "sparse+{registry.url}/cargo/"\n'
    host.write("~/.cargo/config.toml", settings + '[source.crates-io]\nreplace-with = "my-co"\n')
    host.write("~/.cargo/credentials.toml", f'[registries.my-co]\ntoken = "{TOKEN}"\n')
    source = ', registry = "my-co"' if kind == "alternative" else ""
    host.write("Cargo.toml", f'[package]\nname = "shop"\n[dependencies]\nlib = {{ version = "1"{source} }}\n')
    host.write("src/lib.rs")
    assert install(host, "cargo fetch; ls ~/.cargo/registry/cache/*", *flags).stdout.strip() == f"lib-{newest}.crate"


def go_proxy(host):
    have(host, "go")
    registry = start_registry(host)
    host.write("~/.config/go/env", f"GOPROXY={registry.with_login}/go,direct\nGOSUMDB=off\n")
    host.write("go.mod", "module shop\n")
    return registry


@MODES
def test_go_downloads_through_a_redirect(host, flags, newest):
    registry = go_proxy(host)
    result = install(host, f"go mod download -json {MODULE}@latest", *flags)
    assert json.loads(result.stdout)["Version"] == f"v{newest}"
    assert [(path[-9:], headers["Authorization"]) for _, path, headers, _ in registry.storage.requests] == [
        ("?signed=1", None)
    ]


def test_go_reaches_its_checksum_database_and_nothing_else_there(host):
    registry = go_proxy(host)
    host.env["GOSUMDB"] = f"sum.test+033de0ae+Ac4zctda0e5eza {registry.storage.url}/sums"
    paths = ["latest", f"lookup/{MODULE}@v1.0.0", "tile/8/0/000", "tile/8/data/000", "other"]
    registry.files.update({f"/sums/{path}": "x" for path in paths})
    requests = [f"{registry.storage.url}/sums/{path}" for path in paths]
    assert statuses(host, requests, "--packages") == [200, 200, 200, 200, 403]
    assert statuses(host, requests, *BEFORE) == [200, 200, 200, 403, 403]


def test_gem_and_bundler_install_but_not_under_a_cutoff(host):
    have(host, "ruby")
    registry = start_registry(host)
    host.write("~/gem/lib/lib.rb", "puts '1.0.0'")
    fields = "s.summary = s.author = 'x'; s.files = ['lib/lib.rb']"
    host.write("~/gem/lib.gemspec", f"Gem::Specification.new('lib', '1.0.0') {{ |s| {fields} }}")
    host.sh("cd ~/gem; mkdir -p repo/gems; gem build -q lib.gemspec -o repo/gems/lib-1.0.0.gem")
    host.sh("gem generate_index -qd ~/gem/repo")
    top = host.path("~/gem/repo")
    registry.files.update({f"/ruby/{file.relative_to(top)}": file.read_bytes() for file in top.rglob("*.*[zm]")})
    host.write("~/.gemrc", f":sources:\n- {registry.url}/ruby/\n")
    host.write("~/.bundle/config", f'---\nBUNDLE_REGISTRY__TEST: "user:{TOKEN}"\n')
    host.write("Gemfile", f"source '{registry.url}/ruby/'\ngem 'lib'\n")
    script = """gem install -N --install-dir /tmp/gems lib >&2; ruby /tmp/gems/gems/*/lib/lib.rb
        export BUNDLE_PATH=/tmp/bundle; bundle install >&2; bundle exec ruby -e 'require "lib"'"""
    assert install(host, script, "--packages").stdout.split() == ["1.0.0"] * 2
    assert statuses(host, [f"{registry.url}/ruby/gems/lib-1.0.0.gem"], *BEFORE) == [403]
    assert "does not date its versions" in reasons(host)


def test_maven_gets_its_mirror_without_the_password(host):
    have(host, "mvn")
    registry = start_registry(host)
    host.write(
        "~/.m2/settings.xml",
        f"""<?xml version="1.0"?><settings xmlns="http://maven.apache.org/SETTINGS/1.0.0"><!-- {TOKEN} -->
        <servers><server><id>co</id><username>user</username><password>{TOKEN}</password></server></servers>
        <mirrors><mirror><id>co</id><mirrorOf>*</mirrorOf><url>{registry.url}/maven</url></mirror></mirrors>
        <profiles><profile><id>p</id><properties><key>{TOKEN}</key></properties></profile></profiles></settings>""",
    )
    parent = "<groupId>test.example</groupId><artifactId>lib</artifactId><version>1.0.0</version><relativePath/>"
    own = "<modelVersion>4.0.0</modelVersion><artifactId>shop</artifactId>"
    host.write("pom.xml", f"<project>{own}<parent>{parent}</parent></project>")
    assert "Downloaded from co" in install(host, "mvn -B -Duser.home=$HOME validate", "--packages").stdout
    assert list(lent(host)) == [f"{registry.url}/maven/"]


def test_verdaccio_on_localhost_is_read_only_and_dated(host):
    have(host, "npm")
    port = free_port()
    url = f"http://localhost:{port}/"
    rules = "packages:\n  '**': {access: $authenticated, publish: $authenticated}\n"
    settings = host.write("~/verdaccio/config.yaml", "storage: ./storage\nauth: {htpasswd: {file: ./users}}\n" + rules)
    with open(host.root / "verdaccio.log", "w") as log:
        host.spawn([CLIENTS / ".bin/verdaccio", "-c", settings, "-l", f"127.0.0.1:{port}"], stdout=log, stderr=log)

    def is_up():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    wait_until(is_up, 120)
    account = '{"name": "me", "password": "fake-password"}'
    made = host.sh(f"curl -sSf -XPUT -H content-type:application/json -d '{account}' {url}-/user/org.couchdb.user:me")
    token = json.loads(made)["token"]
    host.write("~/.npmrc", f"registry={url}\n//localhost:{port}/:_authToken={token}\nupdate-notifier=false\n")
    for version in "1.0.0", "2.0.0", "3.0.0":
        host.write(f"{version}/package.json", json.dumps({"name": "@co/lib", "version": version}))
    host.sh("npm publish ./1.0.0; npm publish ./2.0.0")
    stored = host.path("~/verdaccio/storage/@co/lib/package.json")
    packument = json.loads(stored.read_text())
    packument["time"]["1.0.0"] = "2020-01-01T00:00:00.000Z"
    stored.write_text(json.dumps(packument))

    show = "cd /tmp; npm install @co/lib >&2; node -p 'require(`@co/lib/package.json`).version'"
    assert sealed(host, show, "--packages-before", "7d", secrets=[token]).stdout.strip() == "1.0.0"
    npm = f"npm --//localhost:{port}/:_authToken=own"
    script = f"({show}); {npm} publish ./3.0.0 >&2 || {npm} token list || {npm} whoami || echo refused"
    assert sealed(host, script, "--packages", secrets=[token]).stdout.split() == ["2.0.0", "refused"]
    assert "PUT /@co%2flib is none" in reasons(host)
    assert list(json.loads(stored.read_text())["versions"]) == ["1.0.0", "2.0.0"]
    tarball = [f"{url}@co/lib/-/lib-{version}.tgz" for version in ("1.0.0", "2.0.0")]
    assert statuses(host, tarball, "--packages-before", "7d", "--host-port", port) == [200, 403]


@pytest.mark.parametrize("options", [{}, {"tls": False, "name": "192.0.2.10"}], ids=["https", "http"])
def test_only_installs_reach_a_registry(host, options):
    registry = npm_registry(host, **options)
    top = f"{registry.url}/npm"
    others = [
        f"-XPUT -d x {top}/lib",
        f"-XDELETE {top}/lib",
        f"-XGET -d x {top}/lib",
        f"{top}/-/npm/v1/tokens",
        f"{top}/lib/../-/npm/v1/tokens",
        f"{top}/lib/%2e%2e/-/whoami",
        f"'{top}/lib?write=true'",
        f"{registry.url}/simple/lib/",
        f"-d x {top}/-/npm/v1/security/advisories/bulk",
    ]
    own = f"-H 'Authorization: Bearer own' -H 'Cookie: own' -H 'X-HTTP-Method-Override: own' -A own {top}/@co%2flib"
    direct = f"--noproxy '*' -I {top}/lib/-/lib-1.0.0.tgz"
    assert statuses(host, [own, direct, *others], "--packages") == [200, 200] + [403] * len(others)
    assert len(registry.requests) == 2 and "own" not in str(registry.requests[0][2])
    assert [one["expected"] for one in host.last_report()["denied"] if "advisories" in one["reason"]] == [True]

    # An allowed host takes the rest too, but never with the user's login.
    allowed = ("--packages", "--allow", registry.place)
    publish = f"-XPUT -d x -H 'Authorization: Bearer {TOKEN}' {top}/lib"
    assert statuses(host, [f"{top}/lib", others[0], others[3], publish], *allowed) == [200, 401, 401, 200]


def test_an_authority_in_the_users_settings_is_trusted_outside_and_joined_inside(host):
    registry = npm_registry(host, "npm")
    authority = host.env.pop("SSL_CERT_FILE")
    assert statuses(host, [f"{registry.url}/npm/lib"], "--packages") == [502]
    host.write("~/.npmrc", host.path("~/.npmrc").read_text() + f"cafile={authority}\n")
    assert install(host, "npm view @co/lib version", "--packages").stdout.strip() == "1.2.0"


def test_a_login_that_is_echoed_is_replaced(host):
    registry = npm_registry(host)
    said = install(host, f"curl -sSf {registry.url}/npm/echo {registry.url}/npm/lib/echo", "--packages").stdout
    assert said.count("Bearer hutch-relay-placeholder") == 2


def test_a_host_of_downloads_is_open_only_for_what_an_index_lists(host):
    have(host)
    registry = start_registry(host)
    host.env["PIP_INDEX_URL"] = f"{registry.with_login}/simple"
    wheel = f"{registry.storage.url}/wheels/lib-1.0.0-py3-none-any.whl"
    # As from a lock file: no listing comes first.
    requests = [f"'{wheel}?out=1'", wheel.replace("/wheels/", "/other/"), f"-XPUT -d x {wheel}"]
    requests.append(f"{registry.storage.url}/npm/lib")
    assert statuses(host, requests, "--packages") == [200, 403, 403, 403]
    assert [path for _, path, _, _ in registry.storage.requests] == ["/wheels/lib-1.0.0-py3-none-any.whl"]
    assert statuses(host, requests[3:], "--packages", "--allow", registry.storage.place) == [200]
    assert not host.can(f"curl -sSf {wheel}", "--packages", *REACH, "--deny", "www.allowed.test")


def test_a_cutoff_holds_whatever_is_asked_and_allowed(host):
    registry = npm_registry(host)
    host.env["PIP_INDEX_URL"] = f"{registry.with_login}/simple"
    host.env["GOPROXY"] = f"{registry.with_login}/go"
    host.env.update(CARGO_REGISTRIES_CO_INDEX=f"sparse+{registry.url}/cargo/", CARGO_REGISTRIES_CO_TOKEN=TOKEN)
    flags = (*BEFORE, "--allow", registry.place, "--allow", registry.storage.place, "--allow-address", "192.0.2.10")
    top, far, module = registry.url, registry.storage.url, f"{registry.url}/go/{MODULE}"
    files = [
        f"--noproxy '*' {far}/wheels/lib-{{}}-py3-none-any.whl",
        f"{far}/wheels/lib-{{}}-py3-none-any.whl.metadata",
        f"{far}/crates/lib/{{}}/download",
        f"{top}/npm/lib/-/lib-{{}}.tgz",
        *(f"{module}/@v/v{{}}.{kind}" for kind in ("info", "mod", "zip")),
    ]
    requests = [one.format(version) for one in files for version in ("1.1.0", "1.2.0", "0.9.0")]
    assert statuses(host, requests, *flags) == [200, 403, 403] * len(files)
    assert "lib@1.2.0 is from 2025-06-01T00:00:00Z" in reasons(host) and "no date for lib@0.9.0" in reasons(host)

    others = [f"{module}/@v/main.info", f"{module}/@v/{BRANCH}.zip", f"{top}/npm/-/v1/search", f"{far}/npm/lib"]
    others += [f"{top}/npm/lib/1.2.0", f"{top}/npm/lib/next"]
    assert statuses(host, others, *flags) == [403] * 4 + [404] * 2

    listings = [
        f"{top}/npm/lib",
        f"-H 'Accept: application/vnd.npm.install-v1+json' {top}/npm/@co%2flib",
        f"{top}/npm/lib/latest",
        f"{top}/npm/-/package/lib/dist-tags",
        f"{top}/simple/lib/",
        f"-H 'Accept: application/vnd.pypi.simple.v1+json' {top}/simple/lib/",
        f"{top}/cargo/3/l/lib",
        f"{module}/@v/list",
        f"{module}/@latest",
    ]
    result = host.run("".join(f"curl -sSf {one}; echo ===\n" for one in listings), *REACH, *flags)
    pages = result.stdout.split("===")[:-1]
    assert [("1.1.0" in page, "1.2.0" in page or "0.9.0" in page) for page in pages] == [(True, False)] * len(listings)
    assert "--packages-before hides lib@0.9.0" in result.stderr


def test_a_cutoff_closes_the_other_usual_port(host):
    registry = npm_registry(host)
    plain = serve(host, Registry, "127.0.0.3", port=80)
    plain.is_private, plain.files = False, registry.files
    host.write("~/.npmrc", "registry=https://other.test/npm/\n")
    request = ["http://other.test/npm/lib/-/lib-1.2.0.tgz"]
    allowed = ("--allow", "other.test", "--allow-address", "127.0.0.3")
    assert statuses(host, request, "--packages", *allowed) == [200]
    assert statuses(host, request, *BEFORE, *allowed) == [403]


def test_a_host_can_be_a_git_remote_too(repo):
    registry = npm_registry(repo)
    repo.sh(f"git remote add origin {registry.with_login}/acme/shop.git")
    requests = [f"{registry.url}/npm/lib", f"'{registry.url}/acme/shop.git/info/refs?service=git-upload-pack'"]
    requests.append(f"-XPUT -d x {registry.url}/npm/lib")
    assert statuses(repo, requests, "--packages", "--git-fetch", "--allow-address", "192.0.2.10") == [200, 404, 403]


def test_the_tools_say_what_their_defaults_are_once(host):
    have(host, "npm", "python3", "uv", "cargo", "go", "ruby", "mvn")
    found = lent(host)
    ecosystems = {"npm", "python", "cargo", "go", "go-checksums", "ruby", "maven"}
    assert {one["ecosystem"] for one in found.values()} == ecosystems
    memos = {file: file.stat().st_ino for file in host.path("~/.local/state/hutch/registries").iterdir()}
    assert lent(host) == found and len(memos) == 6 and memos == {file: file.stat().st_ino for file in memos}


def test_only_the_users_own_settings_and_programs_choose_registries(host):
    registry = npm_registry(host, "npm")
    host.write(".npmrc", "registry=https://project.test/\n")
    host.script("bin/npm", "echo '\"registry\": \"https://planted.test/\"'")
    host.env["PATH"] = f"{host.project}/bin:{host.env['PATH']}"
    host.env["PIP_CONFIG_FILE"] = str(host.write("pip.conf", "[global]\nindex-url = https://project.test/simple\n"))
    assert {url: one["login"] for url, one in lent(host).items()} == {f"{registry.url}/npm/": True}
    assert "could have written it" in host.hutch("plan", "--packages").stdout

    named = f"registry=https://user:{TOKEN}@one.test/\n@co:registry=http://two.test/co\n"
    host.write("~/.npmrc", f"{named}//three.test/x/:_auth={BASIC}\n")
    logins = {"https://one.test/": True, "http://two.test/co/": False, "https://three.test/x/": True}
    assert {url: one["login"] for url, one in lent(host).items()} == logins
    assert list(lent(host, "--deny", "*.test")) == []
    kept = b"".join(file.read_bytes() for file in host.path("~/.local/state/hutch/registries").iterdir())
    assert b"one.test" in kept and TOKEN.encode() not in kept and BASIC.encode() not in kept


def test_a_tool_is_asked_in_a_sandbox(host):
    have(host)
    host.write("~/private")
    seen = f"ls {host.home}/private {host.project}/* 2>/dev/null | wc -l"
    host.write("file")
    host.script("~/.local/bin/npm", f'touch {host.home}/made; echo "\\"registry\\": \\"https://saw-$({seen}).test/\\""')
    assert list(lent(host)) == ["https://saw-0.test/"] and not host.path("~/made").exists()


def test_bad_uses_are_refused(host):
    assert "an age such as 7d" in host.refusal("--packages-before", "2025")
    assert "a date such as" in host.refusal("--packages-before", "2025-02-30")
    assert "forbids network" in host.refusal("-p", "restricted", "--packages")
    assert "--host-network" in host.refusal(*BEFORE, "--host-network")


def test_plan_why_and_the_exit_tell_of_packages(host):
    registry = npm_registry(host)
    report, result = host.report(f"curl -sS {registry.url}/npm/lib || echo blocked", "-p", "node")
    assert result.stdout == "blocked\n" and report["denied"][0]["fix"] == "--packages"
    assert "to install: --packages; for anything else: --allow registry.test" in result.stderr
    assert json.loads(host.hutch("why", "--json", "-p", "node", registry.place, check=1).stdout)["fix"] == "--packages"
    assert "only for installs of versions from before 2025-06-01" in host.hutch("why", *BEFORE, registry.place).stdout
    assert host.plan(*BEFORE)["network"]["packages"]["before"] == "2025-06-01T00:00:00Z"
    host.hutch("grant", "--save", *BEFORE)
    assert f"{registry.url}/npm/, with your login" in host.hutch("plan").stdout


def test_a_held_install_offers_packages_and_goes_on(host):
    registry = npm_registry(host, "npm")
    live = Live(host, "--ask", "-p", "node", *REACH)
    live.begin(f"curl -sSf {registry.url}/npm/lib")
    assert live.requests(1)[0]["fix"] == "--packages"
    live.grant("--packages")
    # Node.js could not have taken the new certificate.
    assert live.result()[0] != 0
    assert live.out("npm install --silent far && node -e 'require(`far`)'") == "1.2.0"
    assert live.requests() == [] and "can't be taken back" in live.revoke("--packages", check=125)


@pytest.mark.parametrize("is_granted", [True, False])
def test_a_held_download_gets_the_answer(host, is_granted):
    registry = go_proxy(host)
    live = Live(host, "--ask", "-p", "go", *REACH)
    live.begin(f"go mod download {MODULE}@latest")
    request = live.requests(1)[0]
    live.grant("--packages") if is_granted else host.hutch("refuse", "live", request["id"])
    status, said = live.result()
    assert request["fix"] == "--packages" and (status == 0) == is_granted == bool(registry.requests), said
    assert is_granted or "the user said no" in said


def test_a_sandbox_without_a_network_can_be_granted_packages(host):
    registry = npm_registry(host)
    live = Live(host)
    fetch = f"curl -sSf {registry.url}/npm/lib/-/lib-1.0.0.tgz -o /tmp/lib.tgz"
    assert not live.can(fetch)
    assert "NODE_EXTRA_CA_CERTS=/run/hutch/lent.pem" in live.grant("--packages")
    digest = sha256(registry.files["/npm/lib/-/lib-1.0.0.tgz"])
    assert live.out(f"{fetch} && sha256sum < /tmp/lib.tgz").startswith(digest)


@pytest.mark.parametrize("order", ["--packages, --git-fetch", "--git-fetch, --packages", "--packages --git-fetch"])
def test_live_grants_of_packages_git_and_paths_keep_each_other(repo, order):
    registry = npm_registry(repo)
    repo.env["GIT_SSL_CAINFO"] = repo.env["SSL_CERT_FILE"]
    repo.sh(f"git remote add origin {registry.with_login}/shop.git; git clone -q --bare . ~/shop.git")
    registry.files["/shop.git/info/refs"] = repo.sh("cd ~/shop.git; git update-server-info; cat info/refs")
    data = repo.write("~/data/file", "data")
    live = Live(repo, "--allow-address", "192.0.2.10", "--ask")
    for flags in order.split(","):
        live.grant("--save", *flags.split())
    live.grant("--ro", data.parent)
    assert live.out(f"curl -sSfo /dev/null {registry.url}/npm/lib && cat {data}") == "data"
    assert "refs/heads/main" in live.out("git ls-remote origin")
    assert repo.plan()["network"]["packages"] is not None


@pytest.mark.parametrize("flags", [("-p", "governed"), ("-p", "strict"), ("--draft",)], ids=" ".join)
def test_other_views_install_too(host, flags):
    npm_registry(host, "npm")
    assert host.out("npm view lib version --cache /tmp/cache", "--packages", *flags) == "1.2.0"


def test_a_ceilings_cutoff_binds_every_agent_that_installs(host):
    registry = npm_registry(host)
    runner = Runner(host, "--ceiling", host.write("~/ceiling.toml", f'[network]\npackages_before = "{CUTOFF}"'))
    policies = {"plain": {}, "installs": {"packages": True}, "older": {"packages_before": "2025-01-01"}}
    script = f"for v in 0 1 2; do curl -so /dev/null -w '%{{http_code}} ' {registry.url}/npm/lib/-/lib-1.$v.0.tgz; done"
    for name, network in policies.items():
        runner.provision(name, policy={"network": network})
    seen = [runner.exec(name, script)["stdout"] for name in policies]
    assert seen == ["000 000 000 ", "200 200 403 ", "200 403 403 "]
    for other, network in (runner, {"packages_before": "1d"}), (Runner(host, name="bare"), {"packages": True}):
        error = other.error("POST", "/v1/agents", {"id": "more", "policy": {"network": network}}, 403)
        assert error["code"] == "beyond_ceiling"
