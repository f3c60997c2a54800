"""What the manual and `--help` show is what hutch does."""

import json
import os
import re
import shlex
from pathlib import Path

import pytest

from harness import BASES, SOURCE, with_mounts
from images import Registry, busybox_layer
from kernel import HAS_IDS
from lending import REACH, name_hosts
from servers import Web, serve
from terminal import Terminal

PAGES = [SOURCE / "README.md", SOURCE / "SECURITY.md", *sorted((SOURCE / "docs").rglob("*.md"))]
FENCED = re.compile(r"^ *```.*?^ *```", re.M | re.S)
AGENTS = {"claude", "codex", "gemini", "opencode", "qwen"}

# It logs in as Claude Code does. Otherwise it edits a file, and on a terminal it stays.
FAKE_AGENT = """if [ "$1" = auth ]; then
  curl -sSf -d grant_type=authorization_code https://platform.claude.com/v1/oauth/token >~/.claude/.credentials.json
  exit
fi
echo edited >>file
echo 'the agent ran' >&2
[ ! -t 1 ] || exec sleep infinity"""


def test_the_first_day_goes_as_the_guide_shows(repo):
    guide = (SOURCE / "docs/first-day.md").read_text()
    repo.project = repo.project.rename(repo.home / "shop")
    repo.write("README.md", "# Shop\n")
    repo.write("prices.txt", "apple 3\npear 4\n")
    repo.write(".gitignore", ".env\n")
    repo.write(".env", "PORT=3000\nAPI_KEY=fake-3f9a8b7c6d5e4f\n")
    repo.write("~/.ssh/id_ed25519", "fake")
    repo.write("~/designs/brief.txt", "Make the basket blue.\n")
    repo.sh("git add -A; git commit -qm shop")
    sessions = "".join(re.findall(r"```console\n(.*?)```", guide, re.S))
    steps = re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", sessions, re.M)
    assert len(steps) > 10 and len(guide.split()) < 1000
    for command, shown in steps:
        said = repo.call(["bash", "-c", f"{{ {command}; }} 2>&1"], check=None).stdout
        said = said.replace(str(repo.home), "/home/you").replace(str(repo.home).replace("/", "+"), "+home+you")
        assert re.sub(r"apply-\w{8}", "apply-98ssd55h", said) == shown, command


class Tokens(Web):
    def answer(self):
        tokens = {"access_token": "fake-access-4f1b", "refresh_token": "fake-refresh-9c2e", "expires_in": 3600}
        self.reply(json.dumps(tokens).encode(), Content_Type="application/json")


@pytest.fixture
def reader(repo):
    """A machine with all that the pages' commands name. Its image comes from a mock registry."""
    for agent in AGENTS:
        repo.script(f"~/bin/{agent}", FAKE_AGENT)
    repo.env["PATH"] = f"{repo.home}/bin:{repo.env['PATH']}"
    registry = Registry(repo)
    registry.push("12", busybox_layer())
    mirror = f'[[registry]]\nprefix = "docker.io"\nlocation = "{registry.address}"\ninsecure = true\n'
    repo.write("~/.config/containers/registries.conf", f'unqualified-search-registries = ["docker.io"]\n{mirror}')
    server = {"command": str(repo.script("~/tools/github/server", "cat"))}
    repo.write("~/.claude.json", json.dumps({"mcpServers": {"github": server}}))
    repo.write("~/.config/gh/hosts.yml", "github.com:\n  oauth_token: fake-token-7d3a\n  user: user\n")
    repo.write("~/datasets/prices.csv")
    repo.write(".env", "API_KEY=fake-3f9a8b7c6d5e4f\n")
    repo.write("Makefile", "test:\n\t@echo 'make ran' >&2\n")
    repo.sh("git remote add origin https://github.com/acme/shop.git")
    yield repo
    repo.close()
    repo.hutch("gc", "--images")


def log_in(host, line):
    """Only this command needs the vendor's mock, which has a private address."""
    serve(host, Tokens, port=443, tls=name_hosts(host, "platform.claude.com"))
    assert "is logged in for all projects" in host.hutch("login", *REACH, *shlex.split(line)[2:]).stderr
    host.prefix = []


def attach_and_leave(host, line):
    terminal = Terminal(host)
    terminal.enter(line)
    terminal.expect("the agent ran")
    terminal.press("C-]", "d")
    terminal.expect("to return: hutch attach")


def audit(host, line):
    """Its verdict depends on the machine. Emptied folders keep its walk short."""
    smaller = with_mounts("for d in /opt /usr/local /usr/share /usr/include /usr/src; do mount -t tmpfs empty $d; done")
    result = host.call([*smaller, "bash", "-c", line], check=None)
    assert result.returncode in (0, 1) and all(base in result.stdout for base in BASES), result.stderr


def run_as_shown(host, line, subcommands):
    words = shlex.split(line)[1:]
    if special := {"login": log_in, "attach": attach_and_leave, "audit": audit}.get(words[0]):
        special(host, line)
        return
    before = host.path("file").read_text()
    said = host.call(["bash", "-c", line]).stderr
    starts_agent = words[0] not in subcommands
    assert "no effect" not in said, line
    assert ("make ran" in said) == ("make" in words), line
    assert ("the agent ran" in said) == (starts_agent and "--detach" not in words), line
    if not json.loads(host.hutch("ps", "--json").stdout):  # A detached agent edits in its own time.
        edits = words[0] in ("undo", "apply") or starts_agent and "--draft" not in words
        assert (host.path("file").read_text() != before) == edits, line


@pytest.mark.timeout(600)
@pytest.mark.parametrize("page", ["README.md", "docs/developer/recipes.md"])
def test_the_commands_of_a_page_work_in_their_order(reader, page):
    text = (SOURCE / page).read_text()
    if page == "README.md":  # Its prose only mentions commands.
        text = "\n".join(FENCED.findall(text))
    lines = re.findall(r"(?:^|^\$ |`)(hutch [^`#\n]*)", text, re.M)
    assert len(lines) > 5
    subcommands = commands(reader)
    possible = [line for line in lines if HAS_IDS or "--containers" not in line]
    for line in possible:
        run_as_shown(reader, line, subcommands)
    if possible != lines:
        pytest.skip("subordinate ids can't be mapped in a user namespace; run the tests as root")


def test_the_example_of_an_agents_profile_works(repo):
    repo.profile("wren", (SOURCE / "examples/agent.toml").read_text())
    repo.script("~/bin/wren", 'echo "$@"; cat ~/.wren/settings.json')
    repo.env["PATH"] = f"{repo.home}/bin:{repo.env['PATH']}"
    repo.write("~/.wren/settings.json", '{"theme": "dark", "account": "mine"}')
    settings = json.loads(repo.hutch("wren", "-m", "large", "-p", "hello").stdout.partition("\n")[2])
    assert set(settings) == {"theme", "updates", "hooks"} and len(settings["hooks"]) == 3
    assert repo.hutch("resume").stdout.startswith("-m large\n")


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", page.read_text()), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_relative_link_leads_somewhere():
    broken, count = [], 0
    for page in [*PAGES, SOURCE / "CHANGELOG.md", *(SOURCE / "examples").glob("*/README.md")]:
        for link in re.findall(r"\]\((?![a-z]+:)([^)\s]+)\)", FENCED.sub("", page.read_text())):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            count += 1
            if not target.exists() or anchor and anchor not in anchors_of(target):
                broken.append(f"{page.relative_to(SOURCE)}: {link}")
    assert count > 50 and not broken, "\n".join(broken)


def test_the_manual_stays_short():
    assert sum(len(page.read_text().split()) for page in PAGES) <= 19_500


def test_the_page_of_options_is_current():
    generated = Path(os.environ["HUTCH_TOOLS"]).parent / "options.md"
    fix = "it is stale; run: cmake --build build --target manuals && cp build/options.md docs/developer"
    assert (SOURCE / "docs/developer/options.md").read_text() == generated.read_text(), fix


def commands(host):
    return re.findall(r"^  ([a-z]+) ", host.hutch("--help").stdout, re.M)


def test_help_puts_every_command_and_option_of_run_in_a_section(host):
    assert commands(host)[:2] == ["run", "status"] and "Other:" not in host.hutch("--help").stdout
    assert re.findall(r"--[a-z-]+", host.hutch("run", "--help").stdout.partition("\nOther:\n")[2]) == ["--help"]


def test_another_command_explains_only_its_own_options(host):
    def explained(command):
        own, _, borrowed = host.hutch(command, "--help").stdout.partition("`hutch run --help` explains them")
        assert " --memory " in borrowed
        return re.findall(r"^  (?:-\w,|   ) --([a-z-]+)", own, re.M)

    assert explained("plan") == ["json", "detach", "quiet", "no-saved", "help"]
    assert {"save", "allow", "ro"} <= set(explained("grant"))
    assert "allow" in explained("revoke") and "ro" not in explained("revoke")


def test_each_command_has_an_example_that_it_takes(host):
    for command in commands(host):
        example = re.search("^example: hutch (.*)", host.hutch(command, "--help").stdout, re.M)[1]
        # With `--help` among its options, a command line is parsed and not run.
        name, *rest = shlex.split(example)
        assert name == command and f"usage: hutch {name}" in host.hutch(name, "--help", *rest).stdout


def test_a_slip_is_never_steered_to_something_riskier(host):
    def refusal(*words):
        return host.hutch(*words, check=125).stderr

    assert "did you mean --last?" in refusal("undo", "--lats") and "did you mean status?" in refusal("staus")
    for words in (["undo", "--forse"], ["run", "--unhdie", "a", "true"], ["discrad"]):
        assert "unknown" in (said := refusal(*words)) and "did you mean" not in said
