import os
import re
from pathlib import Path

import pytest

from harness import PREFIX, SOURCE, with_mounts
from servers import Web, serve

BUILD = Path(os.environ["HUTCH_TOOLS"]).parent


@pytest.mark.parametrize("pattern, unpack", [("*.deb", "dpkg-deb -x {} ."), ("*.tar.gz", "tar -xf {}")])
def test_a_package_works_wherever_it_is_unpacked(host, pattern, unpack):
    (package,) = (BUILD / "packages").glob(pattern)
    host.sh(f"mkdir ~/unpacked; cd ~/unpacked; {unpack.format(package)}; mv * ~/moved")
    host.env["PATH"] = f"{host.home}/moved/bin:/usr/bin"
    hide = f"mount -t tmpfs gone {SOURCE}; mount -t tmpfs gone {PREFIX}"
    host.prefix = with_mounts(hide)
    port = serve(host, Web).port
    assert (
        host.sh(f"hutch run --allow allowed.test:{port} --allow-address 127.0.0.2 curl -s allowed.test:{port}")
        == "hello"
    )
    assert host.sh("hutch-bwrap --ro-bind / / echo ran") == "ran\n"
    runner = host.spawn(["hutch", "serve"])
    assert "serving on" in runner.stderr.readline()
    assert (host.home / "moved/share/hutch/apparmor/hutch").exists()


def test_the_npm_package_installs_without_a_script(host):
    (package,) = (BUILD / "packages").glob("*.tgz")
    assert "scripts" not in host.sh(f"tar -xOf {package} package/package.json")
    host.sh(f"npm install --offline --global --prefix ~/npm {package}")
    host.env["PATH"] = f"{host.home}/npm/bin:/usr/bin"
    port = serve(host, Web).port
    assert host.sh(f"hutch run --allow 127.0.0.2:{port} curl -s 127.0.0.2:{port}; readlink ~/npm/bin/hutch").startswith(
        "hello../lib"
    )


def test_the_example_builds_against_the_installed_library(host):
    example = PREFIX / "share/doc/hutch/examples/library"
    host.sh(f"cmake -S {example} -B b -DCMAKE_PREFIX_PATH={PREFIX} && cmake --build b")
    host.sh(
        f"g++ -std=c++20 {example}/main.cpp $(PKG_CONFIG_PATH={PREFIX}/lib/pkgconfig pkg-config --cflags --libs hutch)"
    )
    assert host.sh("b/example; ./a.out") == "hello from inside\nteardown verified: true\n" * 2


def test_the_manual_and_the_docs_have_every_option(host):
    page = host.sh(f"MANWIDTH=200 man -l {PREFIX}/share/man/man1/hutch.1")
    docs = "".join(path.read_text() for path in (SOURCE / "docs").rglob("*.md"))
    for command in re.findall(r"^  (\w+)  ", host.hutch("--help").stdout, re.M):
        for flag in set(re.findall(r"--[a-z-]+", host.hutch(command, "--help").stdout)) - {"--help"}:
            assert flag in page and flag in docs


@pytest.mark.parametrize(
    "line, expected",
    [
        ("hutch do", "doctor"),
        ("hutch cla", "claude"),
        ("hutch run --host-n", "--host-network"),
        ("hutch run -p gov", "governed"),
        ("hutch stop li", "live-one"),
    ],
)
def test_completion_in_each_shell(host, line, expected):
    host.hutch("run", "--detach", "--name", "live-one", "sleep", "1000")
    share, words = PREFIX / "share", line.split()
    bash = f"COMP_WORDS=({line}); COMP_CWORD={len(words) - 1}; _hutch hutch {words[-1]} {words[-2]}; echo $COMPREPLY"
    assert host.call(["bash", "-c", f". {share}/bash-completion/completions/hutch; {bash}"]).stdout == expected + "\n"
    fish = f"source {share}/fish/vendor_completions.d/hutch.fish; complete -C '{line}'"
    assert host.call(["fish", "--no-config", "-c", fish]).stdout.split()[0] == expected
    host.write("~/.zshrc", f"fpath+=({share}/zsh/vendor-completions); autoload compinit; compinit -uD; PS1=ready:")
    zsh = (
        f"zmodload zsh/zpty; zpty z zsh -di; zpty -r z out '*ready:'; zpty -wn z $'{line}\\t'; "
        f"zpty -r z out '*{expected[-3:]}*'"
    )
    host.call(["zsh", "-fc", zsh])
