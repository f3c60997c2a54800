"""The host and the sandbox work on one project with the same tools, mirrors and dependency folders."""

import json
import shlex
import sys
import zipfile
from pathlib import Path

import pytest

from harness import CLIENTS, with_mounts

UV = CLIENTS.parent / "conda/bin/uv"
PYTHON = f"python3.{sys.version_info.minor}"


@pytest.fixture
def host(host):
    """With an agent that is only a shell: `host.short` runs a script by the short form."""
    host.profile("shell", 'command = ["sh", "-ec"]\ninclude = ["agent"]')
    host.short = lambda script, *flags, **options: host.hutch(*flags, "shell", script, **options)
    host.env["PATH"] = f"{host.home}/.local/bin:{host.env['PATH']}"
    host.path("~/.local/bin").mkdir(parents=True)
    return host


def both_sides(host, first):
    sides = [host.sh, lambda script: host.short(script).stdout]
    return sides if first == "host" else sides[::-1]


def install_uv(host):
    if not UV.exists():
        pytest.skip("uv comes from conda-forge, and micromamba is not installed")
    host.path("~/.local/bin/uv").symlink_to(UV)


def python_at(host, prefix):
    """A Python with a prefix of its own, whose library is made of links to the system's."""
    host.sh(
        f"""mkdir -p {prefix}/bin {prefix}/lib/{PYTHON}; cp /usr/bin/{PYTHON} {prefix}/bin
        ln -s {PYTHON} {prefix}/bin/python3; ln -s /usr/lib/{PYTHON}/* {prefix}/lib/{PYTHON}"""
    )
    return host.path(prefix) / "bin/python3"


def wheel(host, name):
    info = f"{name}-1.0.dist-info"
    with zipfile.ZipFile(host.path(f"{name}-1.0-py3-none-any.whl"), "w") as archive:
        archive.writestr(f"{name}.py", f"print('{name}')")
        archive.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr(f"{info}/RECORD", f"{name}.py,,\n")
    return f"{name}-1.0-py3-none-any.whl"


PYPROJECT = '[project]\nname = "shop"\nversion = "1"\nrequires-python = ">=3.8"\n'


@pytest.mark.parametrize("first", ["host", "sandbox"])
@pytest.mark.parametrize("tool", ["uv", "pip"])
def test_one_venv_on_a_python_in_the_home_serves_both_sides(host, tool, first):
    python = python_at(host, "~/.local/share/uv/python/cpython-3-linux")
    host.write("pyproject.toml", PYPROJECT)
    if tool == "uv":
        install_uv(host)
        make, add = f"uv venv -q --python {python}", "uv add -q --offline ./"
    else:
        make = f"{python} -m venv --without-pip .venv"
        add = "/usr/bin/python3 -m pip --python .venv/bin/python install -q --no-index ./"
    one, other = both_sides(host, first)
    one(f"{make}; {add}{wheel(host, 'one')}; touch .venv/mark")
    other(f"{add}{wheel(host, 'two')}")
    for side in one, other:
        assert side("test -e .venv/mark; .venv/bin/python -c 'import one, two'") == "one\ntwo\n"


@pytest.mark.parametrize("folder", [".", "services/api", ".claude/skills/mine"])
def test_a_venv_whose_python_is_not_inside_is_never_deleted(host, folder):
    install_uv(host)
    python = python_at(host, "~/opt/mine")
    host.write(f"{folder}/pyproject.toml", PYPROJECT)
    host.sh(f"cd {folder}; uv venv -q --python {python}; touch .venv/mark")
    sync = f"cd {folder}; uv sync -q --offline; ls .venv"
    for flags in [[], ["--draft"], ["--rw", f"{folder}/.venv"]]:
        result = host.short(f"{sync}; ! test -e {python}", "--program", "uv", *flags)
        assert "pyvenv.cfg" in result.stdout and "mark" not in result.stdout
    assert host.path(f"{folder}/.venv/mark").exists()
    (note,) = [line for line in host.hutch("plan").stdout.splitlines() if "to share yours" in line]
    fix = shlex.split(note.rpartition(": ")[2].replace("~", str(host.home)))
    assert "mark" in host.short(sync, "--program", "uv", *fix).stdout


def test_a_planted_venv_grants_nothing(host):
    secret = host.script("~/private/3.1/bin/python3", "echo fake-secret")
    host.short(
        f"""mkdir -p .venv/bin .venv/lib/python3.1/site-packages; ln -s {secret} .venv/bin/python
        echo home = {secret.parent} > .venv/pyvenv.cfg"""
    )
    read = f"cat {secret} || echo absent"
    assert host.short(read).stdout == "absent\n"
    assert "fake-secret" in host.short(read, "--ro", secret).stdout


NODE_TOOLS = {
    "npm": (None, "npm install --offline --silent"),
    "pnpm": ("pnpm/pnpm", "pnpm add --offline --silent"),
    "yarn": ("yarn/bin/yarn.js", "yarn add --offline --silent"),
    "yarn 4": ("yarn-4/bin/yarn.js", "yarn add >&2"),
    "bun": ("bun/bin/bun.exe", "bun add --silent"),
}


def share_node_modules(host, tool, first):
    program, add = NODE_TOOLS[tool]
    if program:
        host.path(f"~/.local/bin/{add.split()[0]}").symlink_to(CLIENTS / program)
    host.write("package.json", '{"name": "shop"}')
    host.write("~/.yarnrc.yml", "nodeLinker: node-modules\nenableTelemetry: false\n")
    for name in "one", "two":
        host.write("package/package.json", json.dumps({"name": name, "version": "1.0.0"}))
        host.write("package/index.js", f"console.log('{name}')")
        host.sh(f"tar czf {name}.tgz package; rm -r package")
    one, other = both_sides(host, first)
    one(f"{add} one@file:./one.tgz")
    other(f"{add} two@file:./two.tgz")
    for side in one, other:
        assert side("node -e 'require(`one`); require(`two`)'") == "one\ntwo\n"
    assert not list(host.project.rglob(".pnpm-store"))


@pytest.mark.parametrize("first", ["host", "sandbox"])
@pytest.mark.parametrize("tool", NODE_TOOLS)
def test_one_node_modules_serves_both_sides(host, tool, first):
    share_node_modules(host, tool, first)


@pytest.mark.parametrize("place", ["PNPM_HOME", "its settings"])
def test_pnpm_has_a_private_store_wherever_the_hosts_is(host, place):
    if place == "PNPM_HOME":
        host.env["PNPM_HOME"] = str(host.home / "pnpm")
    else:
        host.write("~/.config/pnpm/config.yaml", "storeDir: ~/store\nsaveExact: true\n")
    share_node_modules(host, "pnpm", "host")
    store = Path(host.sh("pnpm store path").strip())
    (store / "mark").touch()
    assert host.short(f"pnpm store path; ! test -e {store}/mark").stdout == f"{store}\n"


@pytest.mark.parametrize("project, store", [("shop", ".pnpm-store"), (".", "node_modules/.pnpm-store")])
def test_pnpm_has_the_hosts_store_path_on_another_file_system(host, project, store):
    disk = host.root / "disk"
    disk.mkdir()
    host.path("~/.local/bin/pnpm").symlink_to(CLIENTS / "pnpm/pnpm")
    enter = f"mkdir {disk}/shop; cd {disk}/{project}; echo {{}} > package.json"
    host.prefix = with_mounts(f"mount -t tmpfs disk {disk}; {enter}")
    assert host.sh("pnpm store path") == host.short("pnpm store path").stdout == f"{disk}/{store}/v11\n"


@pytest.mark.parametrize("first", ["host", "sandbox"])
def test_cargo_builds_nothing_twice(host, first):
    host.write("~/.cargo/config.toml", '[build]\nrustflags = ["--cfg", "mine"]\n')
    host.write("Cargo.toml", '[package]\nname = "shop"\nversion = "1.0.0"\n')
    host.write("src/main.rs", "#[cfg(mine)] fn main() {}")
    one, other = both_sides(host, first)
    assert "Compiling" in one("cargo build --offline 2>&1")
    assert "Compiling" not in other("cargo build --offline 2>&1")


def test_mirror_settings_arrive_without_their_secrets(host):
    install_uv(host)
    for name, program in [("pnpm", "pnpm/pnpm"), ("yarn", "yarn/bin/yarn.js")]:
        host.path(f"~/.local/bin/{name}").symlink_to(CLIENTS / program)
    for name in "go.mod", "api/requirements.txt", "api/Cargo.toml":
        host.write(name, "module shop\n" * (name == "go.mod"))
    url, login = "https://mirror.example/", "https://me:fake-secret@mirror.example/"
    host.sh(
        f"""go env -w GOPROXY={login}go,direct GOPRIVATE='*.corp.example,git.example/team' GOMODCACHE=/nowhere
        pnpm config set -g @co:registry {url}co; pnpm config set -g //mirror.example/:_authToken fake-secret
        yarn config set registry {login}yarn; yarn config set _authToken fake-secret"""
    )
    host.write("~/.pip/pip.conf", f"[global]\nindex-url = {login}pip\n")
    host.write("~/.config/uv/uv.toml", f'[[index]]\nurl = "{login}uv"\n')
    host.write("~/.bunfig.toml", f'[install]\nregistry = {{ url = "{url}bun", token = "fake-secret" }}\n')
    host.write("~/.cargo/config.toml", f'[registries.co]\nindex = "sparse+{url}cargo/"\ntoken = "fake-secret"\n')
    host.env.update(PIP_EXTRA_INDEX_URL=f"{url}a {login}b", UV_INDEX=f"co={login}c", UV_INDEX_CO_PASSWORD="fake-secret")
    shown = host.short(
        """go env GOPROXY GOPRIVATE GOMODCACHE; pnpm config get @co:registry; yarn config get registry
        /usr/bin/python3 -m pip config list; env
        cat ~/.bunfig.toml ~/.yarnrc ~/.cargo/config.toml ~/.config/*/* ~/.pip/*"""
    ).stdout
    assert "fake-secret" not in shown + host.hutch("plan", "--json", "-p", "shell").stdout
    assert shown.split("\n")[:5] == [
        f"{url}go,direct",
        "*.corp.example,git.example/team",
        f"{host.home}/go/pkg/mod",
        f"{url}co/",
        f"{url}yarn",
    ]
    settings = [f"'{url}pip'", f"={url}a {url}b\n", f"=co={url}c\n", f"{url}bun", f"sparse+{url}cargo/", "example/uv"]
    for setting in settings:
        assert setting in shown


def test_a_login_in_a_variable_is_passed_only_when_asked_for(host):
    host.env.update(PIP_INDEX_URL="https://me:fake-secret@mirror.example/", DB="pg://me:fake-secret@db.example/")
    result = host.run("echo $PIP_INDEX_URL", "-p", "python")
    assert result.stdout == "https://mirror.example/\n" and "to pass it: --env PIP_INDEX_URL" in result.stderr
    host.profile("mine", 'env.pass = ["PIP_*"]')
    for flags in ["--env", "PIP_INDEX_URL"], ["-p", "mine"]:
        assert host.out("echo $PIP_INDEX_URL", "-p", "python", *flags) == host.env["PIP_INDEX_URL"]
    host.profile("python", 'include = ["python"]\nenv.pass = ["DB"]')
    assert host.out("echo $PIP_INDEX_URL $DB", "-p", "python") == f"https://mirror.example/ {host.env['DB']}"


ALL_SIGNS = ["Makefile", "go.mod", "pom.xml", "package.json", "pyproject.toml", "Gemfile", "Cargo.toml"]


def test_only_an_agent_gets_the_projects_toolchains_and_they_grant_no_host(host):
    before = host.plan("-p", "shell")
    for name in ALL_SIGNS:
        host.write(name)
    after = host.plan("-p", "shell")
    assert set(after["profiles"]) - set(before["profiles"]) == {"cpp", "go", "java", "node", "python", "ruby", "rust"}
    assert after["network"] == before["network"] and host.plan()["profiles"] == ["workspace"]


def test_a_file_in_the_project_never_chooses_the_users_own_profile(host):
    host.env["KEY"] = "fake-secret"
    host.profile("python", 'include = ["python"]\nenv.pass = ["KEY"]')
    host.short("touch pyproject.toml")
    result = host.short("echo ran $KEY")
    assert result.stdout == "ran\n" and "add -p python" in result.stderr
    result = host.short("echo ran $KEY", "-p", "python")
    assert result.stdout == "ran fake-secret\n" and "add -p python" not in result.stderr


def test_a_toolchain_that_disagrees_with_a_profile_does_not_stop_the_launch(host):
    host.profile("gems", 'env.set.GEM_HOME = "/tmp/gems"')
    host.write("Gemfile")
    result = host.short("echo $GEM_HOME", "-p", "gems")
    assert result.stdout == "/tmp/gems\n" and "disagree about env.set.GEM_HOME" in result.stderr


@pytest.mark.parametrize("folder", ["~/.cache/ms-playwright", "~/browsers"])
def test_playwrights_browsers_arrive_without_its_profiles(host, folder):
    if folder == "~/browsers":
        host.env["PLAYWRIGHT_BROWSERS_PATH"] = str(host.path(folder))
    host.script(f"{folder}/chromium_headless_shell-1200/linux/shell", "echo browsed")
    host.write(f"{folder}/mcp-chromium-1/Default/Cookies", "fake-secret")
    script = 'cd "${PLAYWRIGHT_BROWSERS_PATH:-$HOME/.cache/ms-playwright}"; ls; */linux/shell; ! touch */linux/shell'
    result = host.short(script)
    assert result.stdout == "chromium_headless_shell-1200\nbrowsed\n" and "Read-only" in result.stderr


def test_go_brings_its_other_versions_and_nothing_beside_them(host):
    host.script("~/sdk/go1.22.0/bin/go", "echo other go")
    host.write("~/sdk/shop/notes", "fake-secret")
    host.write("go.mod")
    assert host.short("ls ~/sdk; ~/sdk/*/bin/go").stdout == "go1.22.0\nother go\n"


def test_the_compilers_cache_is_kept(host):
    host.write("CMakeLists.txt")
    host.short("echo kept > ~/.cache/ccache/entry")
    assert host.short("cat ~/.cache/ccache/entry").stdout == "kept\n" and not host.path("~/.cache/ccache").exists()


@pytest.mark.parametrize("variable", [None, "TERMINFO", "TERMINFO_DIRS"])
def test_a_terminal_that_only_the_user_describes_is_known(host, variable):
    folder = host.path("~/kitty/terminfo" if variable else "~/.terminfo")
    folder.mkdir(parents=True)
    host.call(["tic", "-o", folder, "-"], input="made-up|a terminal,\n\tcolors#77,\n")
    host.env.update({"TERM": "made-up"}, **({variable: str(folder)} if variable else {}))
    assert host.out("tput colors") == "77"


def test_fakeroot_can_give_files_away(host):
    assert host.out("fakeroot sh -ec 'install -o root -g 5 /bin/true given; stat -c %u:%g given'") == "0:5"


def test_a_login_shell_finds_hutch_without_any_program(host):
    host.env["PATH"] = "/usr/bin:/bin"
    assert host.out("bash -lc 'command -v hutch'", "--undo") == "/run/hutch/bin/hutch"
