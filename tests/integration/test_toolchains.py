import shutil
from pathlib import Path

import pytest


def test_plain_tools_need_no_flag(host):
    assert host.out("whoami") == host.sh("whoami").strip()
    assert host.out("/usr/bin/python3 -m venv .venv && .venv/bin/pip --version && mktemp").startswith("pip")


def test_npm_installs_with_node_from_nvm_and_keeps_its_cache(host):
    host.script("~/.nvm/versions/node/v1/bin/node", f'echo nvm >&2; exec {shutil.which("node")} "$@"')
    host.env["PATH"] = f"{host.home}/.nvm/versions/node/v1/bin:{host.env['PATH']}"
    host.write("~/.npmrc", "registry=https://mirror.example/\n//mirror.example/:_authToken=fake\n")
    host.write("dep/package.json", '{"name": "dep", "version": "1.0.0"}')
    host.write("dep/index.js", "console.log('from dep')")
    host.write("package.json", "{}")
    result = host.run(
        "npm pack --silent ./dep && npm install --offline --silent dep-1.0.0.tgz && node -e 'require(\"dep\")'",
        "-p",
        "node",
    )
    assert "from dep" in result.stdout and "nvm" in result.stderr
    assert host.can("test -d ~/.npm/_cacache", "-p", "node") and not host.path("~/.npm").exists()
    assert host.out("cat ~/.npmrc", "-p", "node") == "registry=https://mirror.example/"


def test_cargo_builds_without_its_credentials(host):
    host.write("~/.cargo/credentials.toml", 'token = "fake"')
    host.script("~/.cargo/bin/tool", "true")
    assert (
        host.out("cargo new -q --vcs none demo && cd demo && cargo run -q --offline", "-p", "rust") == "Hello, world!"
    )
    assert host.can("~/.cargo/bin/tool", "-p", "rust")
    assert not host.can("cat ~/.cargo/credentials.toml", "-p", "rust")
    assert not host.can("touch ~/.cargo/bin/new", "-p", "rust")


def test_go_builds_and_keeps_its_cache(host):
    host.write("main.go", 'package main\nfunc main() { println("from go") }\n')
    assert "from go" in host.run("go run main.go", "-p", "go").stderr
    assert host.out("ls ~/.cache/go-build", "-p", "go")


def test_pyenv_is_found_where_its_variable_says(host):
    host.script("~/elsewhere/shims/python", "echo $PYENV_ROOT")
    host.env.update(PYENV_ROOT=str(host.home / "elsewhere"), PATH=f"{host.home}/elsewhere/shims:/usr/bin")
    assert host.out("python", "-p", "python") == str(host.home / "elsewhere")
    assert not host.can("touch $PYENV_ROOT/new", "-p", "python")


@pytest.mark.parametrize("nested", [True, False])
def test_chromium_starts_with_its_own_sandbox_only_under_nested(host, nested):
    host.write("page.html", "<script>document.write(6 * 7 + ' rendered')</script>")
    browse = (
        "chromium --headless --disable-gpu --no-first-run --disable-background-networking "
        "--dump-dom page.html | grep '42 rendered'"
    )
    assert host.can(browse, *["--nested"] * nested, denial="No usable sandbox") == nested


def test_java_runs_from_a_jdk_in_the_home(host):
    jdk = Path(shutil.which("javac")).resolve().parent.parent
    host.sh(f"mkdir ~/jdks; cp -a {jdk} ~/jdks/mine")
    host.env.update(JAVA_HOME=str(host.home / "jdks/mine"), PATH=f"{host.home}/jdks/mine/bin:{host.env['PATH']}")
    host.write("~/.gradle/gradle.properties", "org.gradle.parallel=true\nmirrorPassword=fake\n")
    host.write(
        "A.java",
        'class A { public static void main(String[] a) { System.out.println(System.getProperty("java.home")); } }',
    )
    assert host.out("javac A.java; java A; cat ~/.gradle/*; echo kept > ~/.m2/x", "-p", "java").split() == [
        host.env["JAVA_HOME"],
        "org.gradle.parallel=true",
    ]
    assert host.out("cat ~/.m2/x", "-p", "java") == "kept"


def test_ruby_installs_a_gem_and_keeps_it_without_its_credentials(host):
    host.write("~/.gem/credentials", ":rubygems_api_key: fake")
    host.write("lib/x.rb", "puts 'from the gem'")
    host.write(
        "x.gemspec", "Gem::Specification.new('x', '1') { |s| s.summary = s.author = 'x'; s.files = ['lib/x.rb'] }"
    )
    assert (
        "hutch"
        not in host.run("gem build -q x.gemspec 2>&1; gem install --local x-1.gem; rm -r lib", "-p", "ruby").stderr
    )
    assert host.out("ruby -rx -e ''", "-p", "ruby") == "from the gem"
    assert not host.can("cat ~/.gem/credentials", "-p", "ruby")
