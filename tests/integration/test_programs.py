"""--program on the layouts that installers make, and the advice for a command that is not found."""

import os
import random
import shlex
import shutil
import zipfile

import pytest

from harness import CLIENTS

CONDA = CLIENTS.parent / "conda/bin"


def put_on_path(host, *folders):
    host.env["PATH"] = ":".join([*(str(host.path(folder)) for folder in folders), host.env["PATH"]])


def copy_in(host, program, destination):
    if not os.path.exists(program):
        pytest.skip(f"{os.path.basename(program)} comes from conda-forge, and micromamba is not installed")
    host.path(destination).parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(program, host.path(destination))


def npm_package(host):
    """A tool with a dependency, as two tarballs. Returns the tool's."""
    host.write("~/src/dep/package.json", '{"name": "dep", "version": "1.0.0"}')
    host.write("~/src/dep/index.js", "console.log('ran')")
    host.write("~/src/tool/cli.js", "#!/usr/bin/env node\nrequire('dep')", 0o755)
    dependency = f'"dependencies": {{"dep": "file:{host.home}/src/dep-1.0.0.tgz"}}'
    host.write("~/src/tool/package.json", f'{{"name": "tool", "version": "1.0.0", "bin": "cli.js", {dependency}}}')
    host.sh("cd ~/src; for name in dep tool; do tar czf $name-1.0.0.tgz --transform s,^$name,package, $name; done")
    return host.home / "src/tool-1.0.0.tgz"


def wheel(host):
    path = host.home / "tool-1.0-py3-none-any.whl"
    files = {
        "tool.py": "def main(): print('ran')",
        "tool-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: tool\nVersion: 1.0\n",
        "tool-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "tool-1.0.dist-info/entry_points.txt": "[console_scripts]\ntool = tool:main\n",
    }
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in {**files, "tool-1.0.dist-info/RECORD": "".join(f"{name},,\n" for name in files)}.items():
            archive.writestr(name, text)
    return path


def npm_prefix(prefix):
    def install(host):
        put_on_path(host, f"{prefix}/bin")
        host.sh(f"npm install -g --offline --silent --prefix {prefix} {npm_package(host)}")

    return install


def pnpm(host):
    host.env["PNPM_HOME"] = str(host.home / ".local/share/pnpm")
    put_on_path(host, "~/.local/share/pnpm", "~/.local/share/pnpm/bin")
    host.sh(f"{CLIENTS}/.bin/pnpm add -g --offline --config.block-exotic-subdeps=false {npm_package(host)}")


def bun(host):
    put_on_path(host, "~/.bun/bin")
    host.sh(f"{CLIENTS}/.bin/bun add -g {npm_package(host)}")


def pip_user(host):
    put_on_path(host, "~/.local/bin")
    host.sh(f"/usr/bin/python3 -m pip install -q --user --no-index --break-system-packages {wheel(host)}")


def pipx(host):
    put_on_path(host, "~/.local/bin")
    host.sh(f"/usr/bin/python3 -m venv ~/.local/pipx/shared; PIP_NO_INDEX=1 pipx install {wheel(host)}")


def uv_tool(host):
    copy_in(host, CONDA / "uv", "~/uv")
    put_on_path(host, "~/.local/bin")
    host.sh(f"~/uv tool install -q --offline --python /usr/bin/python3 {wheel(host)}")


def mise(host):
    host.script("~/.local/share/mise/installs/node/1.0.0/bin/tool", "echo ran")
    host.write("~/.config/mise/config.toml", '[tools]\nnode = "1.0.0"\n[env]\nAPI_TOKEN = "fake secret"\n')
    copy_in(host, CONDA / "mise", "~/.local/bin/mise")
    put_on_path(host, "~/.local/share/mise/shims", "~/.local/bin")
    host.sh("MISE_OFFLINE=1 mise reshim")


def rbenv(host):
    host.script("~/.rbenv/versions/3.0.0/bin/tool", "echo ran")
    host.write("~/.rbenv/version", "3.0.0")
    put_on_path(host, "~/.rbenv/shims")
    host.sh("rbenv rehash")


# These installers need the network, so their layouts are made by hand.
def asdf(host):
    choose = 'exec ~/.asdf/installs/$2/$(cut -d" " -f2 ~/.tool-versions)/bin/$2'
    host.script("~/bin/asdf", choose)
    host.script("~/.asdf/shims/tool", '# asdf-plugin: tool 1.0\nexec asdf exec "tool" "$@"')
    host.script("~/.asdf/installs/tool/1.0/bin/tool", "echo ran")
    host.write("~/.tool-versions", "tool 1.0\n")
    put_on_path(host, "~/.asdf/shims", "~/bin")


def sdkman(host):
    host.script("~/.sdkman/candidates/tool/17.0.2-tem/bin/tool", 'cat "$(dirname "$0")/../conf/text"')
    host.write("~/.sdkman/candidates/tool/17.0.2-tem/conf/text", "ran\n")
    host.path("~/.sdkman/candidates/tool/current").symlink_to("17.0.2-tem")
    put_on_path(host, "~/.sdkman/candidates/tool/current/bin")


def linuxbrew(host):
    """A program with the prefix's own loader, and a library from another formula by way of `opt`."""
    host.write("~/lib.c", '#include <stdio.h>\nvoid say(void) { puts("ran"); }')
    host.write("~/main.c", "void say(void); int main(void) { say(); }")
    host.write("~/.linuxbrew/var/db/rows", "fake secret")
    host.sh(
        """mkdir -p ~/.linuxbrew; cd ~/.linuxbrew; mkdir -p bin lib opt Cellar/say/1.0/lib Cellar/tool/2.0/bin
        cc -shared -fPIC -o Cellar/say/1.0/lib/libsay.so ~/lib.c; ln -s ../Cellar/say/1.0 opt/say
        ln -s ../opt/say/lib/libsay.so lib; ln -s $(ldd /bin/sh | grep -o '/lib[^ ]*/ld-[^ ]*') lib/ld.so
        cc -o Cellar/tool/2.0/bin/tool ~/main.c -Llib -lsay -Wl,-rpath,$PWD/lib,--dynamic-linker,$PWD/lib/ld.so
        ln -s ../Cellar/tool/2.0/bin/tool bin"""
    )
    put_on_path(host, "~/.linuxbrew/bin")


LAYOUTS = {
    "npm-local": npm_prefix("~/.local"),
    "npm-packages": npm_prefix("~/.npm-packages"),
    **{way.__name__: way for way in (pnpm, bun, pip_user, pipx, uv_tool, mise, rbenv, asdf, sdkman, linuxbrew)},
}


def advised_flags(host, *words):
    message = host.hutch("run", *words, check=127).stderr
    assert message.count("\n") == 1 and "to show it inside: " in message, message
    return message.split("to show it inside: ")[1].strip()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_advice_runs_the_tool_and_shows_no_secret(host, layout):
    for secret in ("~/.ssh/id", "~/.local/share/keyrings/login", "~/diary", "~/.config/gh/hosts.yml"):
        host.write(secret, "fake secret")
    LAYOUTS[layout](host)
    assert host.sh("tool") == "ran\n"
    assert host.sh(f"hutch run {advised_flags(host, 'tool')} tool") == "ran\n"
    assert host.out("tool; ! grep -rs 'fake secret' ~ | grep .", "--program", "tool") == "ran"
    assert not host.can('touch "$(readlink -f "$(command -v tool)")"', "--program", "tool")


def test_codex_from_its_own_installer_runs_beside_its_state(host):
    """The installer keeps Codex in ~/.codex, where the profile keeps state."""
    (vendor,) = CLIENTS.glob("@openai/codex-linux-*/vendor/*")
    host.write("~/.codex/auth.json", "fake secret")
    for version in ("0.1.0", "0.2.0"):
        release = host.home / f".codex/packages/standalone/releases/{version}-linux"
        host.script(release / "bin/codex", 'cat "$(dirname "$(readlink -f "$0")")/../codex-resources/version"')
        host.write(release / "codex-resources/version", version)
        shutil.copy(vendor / "codex-package.json", release)
        host.sh(f"ln -sfn {release} ~/.codex/packages/standalone/current; mkdir -p ~/.local/bin")
        host.sh("ln -sf ~/.codex/packages/standalone/current/bin/codex ~/.local/bin")
        put_on_path(host, "~/.local/bin")
        assert host.hutch("codex").stdout == version
        assert not host.can("cat ~/.codex/auth.json", "-p", "codex")


@pytest.mark.parametrize("seed", range(40))
def test_advice_works_when_pasted(host, seed):
    """A random chain of links, wrappers and interpreters, through folders of every kind."""
    chance = random.Random(seed)
    folders = [
        "~/bin",
        "~/.local/bin",
        "~/it's here",
        "~/kit-1.2/bin",
        "~/lib/node_modules/x",
        "venv/bin",
        "~/earlier/bin",
    ]
    host.run("true", "-C", host.write("~/earlier/file").parent)
    program = host.script(f"{chance.choice(folders)}/step", "echo ran")
    for step in [*range(chance.randrange(3)), "tool"]:
        way = chance.choice(["link", "relative link", "wrapper", "interpreter"])
        is_wrapper = way == "wrapper" or (way == "interpreter" and " " in str(program))
        # A wrapper in the project would start, and its shell's own 127 is not hutch's to explain.
        folder = chance.choice([name for name in folders if name[0] == "~" or not is_wrapper])
        path = host.path(f"{folder}/{step}")
        path.parent.mkdir(parents=True, exist_ok=True)
        if is_wrapper:
            host.script(path, f'exec {shlex.quote(str(program))} "$@"')
        elif way == "interpreter":
            host.write(path, f"#!{program}\n", 0o755)
        else:
            path.symlink_to(program if way == "link" else os.path.relpath(program, path.parent))
        program = path
    put_on_path(host, program.parent)
    word = chance.choice(["tool", str(program)])
    flags = chance.choice([[], ["-p", "governed"], ["-p", "node"], ["-p", "restricted"]])
    if host.hutch("run", *flags, word, check=None).returncode != 0:
        flags += [advised_flags(host, *flags, word)]
    assert host.sh(f"hutch run {' '.join(flags)} {shlex.quote(word)}") == "ran\n"


def test_a_path_entry_that_a_sandbox_could_write_is_not_trusted(host):
    host.script("~/private/1.0/tool", "echo ran")
    host.run("mkdir bin; ln -s ~/private/1.0/tool bin/tool")
    put_on_path(host, "bin")
    assert "could have put it" in host.refusal("--program", "tool")
    other = host.write("~/other/file").parent
    fix = host.refusal("--program", "tool", cwd=other).split("run: ")[1].split(" (from")[0]
    host.sh(fix)
    assert host.out("tool", "--program", "tool", cwd=other) == "ran"
