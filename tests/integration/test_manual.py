"""What the manual and `--help` show is what hutch does."""

import re
import shlex

import pytest

from harness import SOURCE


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


def assert_hutch_takes(host, line):
    """With `--help` among its options, a command line is parsed and not run."""
    words = shlex.split(line, comments=True)[1:]
    words.insert(1, "--help") if words[0] in commands(host) else words.insert(0, "-qh")
    assert "usage: hutch" in host.hutch(*words).stdout, line
    assert words[0] != "-qh" or {"claude", "codex", "gemini"} & set(words), line


def commands(host):
    return re.findall(r"^  ([a-z]+) ", host.hutch("--help").stdout, re.M)


def test_help_puts_every_command_and_option_of_run_in_a_section(host):
    overview = host.hutch("--help").stdout
    assert commands(host)[:2] == ["run", "status"] and "\n\n  " not in overview
    own = host.hutch("run", "--help").stdout.split("\n\n")[3]
    assert re.findall(r"--([a-z-]+) ", own)[:3] == ["detach", "quiet", "no-saved"] and own.count("\n") == 3


def test_each_command_has_an_example_that_it_takes(host):
    for command in commands(host):
        assert_hutch_takes(host, re.search("^example: (.*)", host.hutch(command, "--help").stdout, re.M)[1])


@pytest.mark.parametrize("page", ["README.md", "docs/developer/recipes.md"])
def test_the_commands_of_a_page_are_taken(host, page):
    lines = re.findall(r"(?:^|`)(hutch (?!is |runs )[^`\n]*)", (SOURCE / page).read_text(), re.M)
    assert len(lines) > 10
    for line in lines:
        assert_hutch_takes(host, line)


def test_a_slip_is_never_steered_to_something_riskier(host):
    def refusal(*words):
        return host.hutch(*words, check=125).stderr

    assert "did you mean --last?" in refusal("undo", "--lats") and "did you mean status?" in refusal("staus")
    for words in (["undo", "--forse"], ["run", "--unhdie", "a", "true"], ["discrad"]):
        assert "unknown" in (said := refusal(*words)) and "did you mean" not in said
