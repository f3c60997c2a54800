"""`hutch resume`, conversations between a draft and the project, and an agent's background work."""

import json
import os
import re
import signal
import threading

import pytest

from agents import everything_sent, move_in
from harness import HUTCH, processes, wait_until
from live import Live
from models import ANSWER, Model
from terminal import Terminal

SECRET = "tern-gull-7731-skua"

# It keeps a conversation as the real ones do, and prints its arguments and all that was said. NOTES=no stops its hook.
PARROT = r"""#!/bin/sh
echo "args: $*"
mkdir -p ~/.parrot/chats; id=$(cat /proc/sys/kernel/random/uuid); said=
while [ $# -gt 0 ]; do
  case $1 in
    --resume) id=$2; shift ;;
    --continue) id=$(ls -t ~/.parrot/chats | head -c 36) ;;
    --model|--deny|--key|--novel) shift ;;
    -*) ;;
    *) said=$1 ;;
  esac
  shift
done
if [ -n "$said" ]; then
  echo "$said" >> ~/.parrot/chats/$id.jsonl
  [ "$NOTES" = no ] || echo "{\"session_id\": \"$id\"}" >> "$HUTCH_CONVERSATION_NOTE"
fi
echo "heard:" $(cat ~/.parrot/chats/$id.jsonl 2>/dev/null)
case $said in
  wait*) read -r line ;;
  daemon) setsid sleep 1000 >/dev/null 2>&1 & ;;
esac
"""
PROFILE = """command = ["parrot"]
[files]
programs = ["parrot"]
state = ["~/.parrot"]
conversations = ["~/.parrot/chats/*.jsonl"]
[session]
resume = ["--resume", "{id}"]
folder = "~/.parrot"
files = "chats/*.jsonl"
options = ["-m --model", "--key"]
repeated = ["--deny"]
switches = ["--loud"]
continues = ["--continue", "--resume"]
drop = ["--once"]
commands = ["doctor"]
background = ["--bg"]
"""


@pytest.fixture
def parrot(repo):
    program = repo.write("~/tools/parrot/parrot", PARROT, 0o755)
    repo.env["PATH"] = f"{program.parent}:{repo.env['PATH']}"
    repo.profile("parrot", PROFILE)
    return repo


def heard(result):
    return re.search("^heard: ?(.*)", result.stdout, re.M)[1]


def arguments(result):
    return re.sub("[0-9a-f-]{36}", "ID", re.search("^args: ?(.*)", result.stdout, re.M)[1])


def waiting(host, *words):
    process = host.spawn([HUTCH, *words], stdin=-1)
    while not (line := process.stdout.readline()).startswith("heard:"):
        assert line, process.stderr.read()
    return process


def refused(host, *words, **options):
    result = host.hutch(*words, check=125, **options)
    assert result.stdout == "" and result.stderr.count("\n") == 1, result.stderr
    return result.stderr


def launches(host):
    return list(host.path("~/.local/state/hutch").rglob("launch"))


STARTS = {
    "claude": ["--model", "claude-of-my-choice", "-p"],
    "codex": ["exec", "-m", "other-model", "--json"],
    "gemini": ["--skip-trust", "-m", "gemini-2.5-pro", "-p"],
    "opencode": ["run", "-m", "anthropic/claude-sonnet-4-5"],
    "qwen": ["--auth-type", "openai", "-m", "other-model", "-p"],
}


@pytest.mark.parametrize("agent", STARTS)
def test_a_real_agent_goes_on_with_that_runs_conversation(repo, agent, monkeypatch):
    gates = {"about herons": threading.Event(), "about otters": threading.Event()}

    class Slow(Model):
        def answer(self):
            for prompt, gate in gates.items():
                if prompt.encode() in self.body:
                    gate.wait()
            super().answer()

    monkeypatch.setattr("agents.Model", Slow)
    model = move_in(repo, agent)
    runs = []
    # Both conversations are open when the first run ends, so only its hook can tell which is whose.
    for name, (prompt, gate) in zip(["one", "two"], gates.items()):
        repo.cleanup.callback(gate.set)
        runs.append(repo.spawn([HUTCH, "--name", name, agent, *STARTS[agent], prompt]))
        wait_until(lambda: prompt in everything_sent(model))
    for process, gate in zip(runs, gates.values()):
        gate.set()
        said = process.communicate()[1]
        assert process.returncode == 0 and "background" not in said, said

    model.requests.clear()
    result = repo.hutch("resume", "one", "--", *(["-p"] if STARTS[agent][-1] == "-p" else []), "and then")
    turns = [request for request in model.requests if b"and then" in request[3]]
    sent = turns[-1][3].decode()
    assert ANSWER in result.stdout and sent.count("about herons") == 1 and "otters" not in everything_sent(model)
    chosen = STARTS[agent][STARTS[agent].index("--model" if agent == "claude" else "-m") + 1]
    assert chosen.split("/")[-1] in sent + turns[-1][1]
    assert not any(b"herons" in file.read_bytes() for file in launches(repo))


@pytest.mark.parametrize("agent", ["claude", "codex", "gemini"])
def test_a_drafts_headless_conversation_comes_back_on_the_agents_screen(repo, agent):
    trust = {"claude": "Yes, I trust", "codex": "Trust and continue"}.get(agent)
    model = move_in(repo, agent)
    repo.hutch("--draft", "--name", "fix", agent, *STARTS[agent], "about herons")
    repo.hutch("fork", "fix", "other")
    model.requests.clear()
    screen = Terminal(repo, size=(200, 60))
    screen.enter("hutch resume other")
    if trust:
        screen.choose(trust, *(["Down"] if agent == "claude" else []), "Enter")
    screen.expect("about herons")
    screen.choose(ANSWER)
    screen.say("and then", lambda: "and then" in everything_sent(model))
    # A request for a title may come first, with only the new words.
    screen.await_(lambda: "about herons" in everything_sent(model), "the conversation")
    first = next(request[3].decode() for request in model.requests if b"about herons" in request[3])
    assert "and then" in first


def test_flags_are_kept_and_the_prompt_is_not(parrot):
    words = ["--loud", "--once", "first", "-m", "small", "--deny=a", "--novel", "value", "--new", "--deny", "b"]
    parrot.hutch("parrot", *words[:3], "--model", *words[4:])
    parrot.hutch("parrot", "doctor")
    parrot.hutch("parrot", "--version")
    result = parrot.hutch("resume")
    assert arguments(result) == "--loud --model small --deny=a --new --deny b --resume ID" and heard(result) == "first"
    assert "leaves out parrot's --novel" in result.stderr
    result = parrot.hutch("resume", "--", "--model", "large", "--deny", "c", "second")
    assert arguments(result) == "--loud --deny=a --new --deny b --resume ID --model large --deny c second"
    assert heard(parrot.hutch("resume")) == "first second"


@pytest.mark.parametrize("notes", ["yes", "no"])
def test_runs_side_by_side_keep_their_own_conversations(parrot, notes):
    first = waiting(parrot, "--name", "one", "--env", f"NOTES={notes}", "parrot", "wait one")
    quiet = parrot.hutch("--name", "quiet", "parrot")
    parrot.hutch("--name", "two", "parrot", "two")
    assert "hutch attach one" in refused(parrot, "resume", "one")
    first.communicate("\n")
    assert heard(quiet) == "" and heard(parrot.hutch("resume")) == "wait one"
    assert heard(parrot.hutch("resume", "two")) == "two"
    assert "quiet had no conversation" in parrot.hutch("resume", "quiet").stderr
    assert not list(parrot.path("~/.local/state/hutch").rglob(".hutch-note-*"))


def test_a_conversation_that_may_be_anothers_is_not_guessed(parrot):
    runs = [waiting(parrot, "--name", name, "--env", "NOTES=no", "parrot", f"wait {name}") for name in ("one", "two")]
    assert "the latest run here, two, is live" in refused(parrot, "resume")
    runs[0].communicate("\n")
    assert "hutch resume one -- --resume ID" in refused(parrot, "resume", "one")


def test_a_run_whose_hutch_was_killed_is_resumed(parrot):
    others = set(processes())
    process = waiting(parrot, "--name", "one", "parrot", "wait one")
    os.kill(process.pid, signal.SIGKILL)
    process.wait()
    wait_until(lambda: set(processes()) <= others)  # Its engine still takes the last checkpoint.
    assert json.loads(parrot.hutch("ps", "--json").stdout) == []
    parrot.hutch("parrot", "later")
    assert heard(parrot.hutch("resume", "one")) == "wait one"
    parrot.hutch("gc", "--state")
    result = parrot.hutch("resume", "one")
    assert "no longer has its conversation" in result.stderr and arguments(result) == ""


def test_options_and_the_folder_come_back_from_anywhere(repo):
    repo.write("~/data/a", "granted\n")
    repo.write("~/more/b", "added\n")
    repo.write("~/own.toml", '[env.set]\nFROM_PROFILE = "yes"\n')
    repo.path("sub").mkdir()
    script = "pwd; cat ~/data/a ~/more/b 2>&- || true; echo $PORT $FROM_PROFILE"
    flags = ["--repo", "--name", "job", "--ro", "~/data", "--env", "PORT=3000", "-p", "../../own.toml"]
    first = repo.out(script, *flags, "--report", "report.json", cwd=repo.path("sub"))
    repo.path("sub/report.json").unlink()
    result = repo.hutch("resume", "job", cwd=repo.home)
    assert result.stdout.strip() == first == f"{repo.project}/sub\ngranted\n3000 yes"
    assert "resuming job in ~/project/sub: hutch run" in result.stderr and not repo.path("sub/report.json").exists()
    assert "added\n4000" in repo.hutch("resume", "--ro", "~/more", "--env", "PORT=4000").stdout
    assert repo.hutch("resume", "--detach", "job").stdout == "job\n"
    wait_until(lambda: "added\n4000" in repo.hutch("logs", "job").stdout)


def test_a_command_cannot_steer_its_resumption(repo):
    repo.write("sub/keep")
    profile = repo.write("own.toml", "")
    repo.run("pwd", "--repo", "--name", "job", "-p", profile, cwd=repo.path("sub"))
    (launch,) = launches(repo)
    assert not repo.can(f"echo >> {launch}", "--rw", "~/.local")
    repo.write("~/elsewhere/keep")
    repo.run("rm -r sub; ln -s ~/elsewhere sub; echo 'files.ro = [\"~/elsewhere\"]' > own.toml")
    assert f"add: -p {profile}" in refused(repo, "resume", "job")
    result = repo.hutch("resume", "job", "-p", "own.toml")
    assert result.stdout == f"{repo.project}\n" and "starts at the top" in result.stderr


def test_a_resumed_run_never_gets_a_wider_project(repo):
    inner = repo.path("inner")
    repo.sh("git init -q inner")
    repo.run("pwd", "--repo", "--name", "job", cwd=inner)
    assert repo.hutch("resume", cwd=inner).stdout == f"{inner}\n"
    repo.sh("rm -rf inner/.git")
    assert "would now get ~/project;" in repo.hutch("resume", cwd=inner, check=125).stderr


def test_no_secret_is_kept(parrot):
    parrot.run("echo $DB_PASSWORD", "--name", "variable", "--env", f"DB_PASSWORD={SECRET}")
    parrot.hutch("run", "--name", "command", "--", "echo", f"https://me:{SECRET}@db.test/", "--token", SECRET)
    parrot.hutch("--name", "flag", "parrot", "--key", f"API_TOKEN={SECRET}", "hello")
    assert len(launches(parrot)) == 3 and not any(SECRET.encode() in file.read_bytes() for file in launches(parrot))

    assert "add: --env DB_PASSWORD=VALUE" in refused(parrot, "resume", "variable")
    result = parrot.hutch("resume", "variable", "--env", f"DB_PASSWORD={SECRET}")
    assert result.stdout == SECRET + "\n" and SECRET not in result.stderr
    assert "hutch resume command -- COMMAND" in refused(parrot, "resume", "command")
    assert parrot.hutch("resume", "command", "--", "echo", "again").stdout == "again\n"
    assert "hutch resume flag -- --key VALUE" in refused(parrot, "resume", "flag")
    assert heard(parrot.hutch("resume", "flag", "--", "--key", "other")) == "hello"


@pytest.mark.parametrize("flags", [[], ["--undo"], ["--draft"]])
def test_a_launch_goes_with_its_run(repo, flags):
    repo.run("true")
    assert not launches(repo) and "no run of this project can be resumed" in refused(repo, "resume")
    repo.run("echo more >> file; wc -l < file", "--name", "job", *flags)
    assert repo.hutch("resume").stdout == "3\n"
    repo.hutch("discard", "job")
    assert "it may have been discarded" in refused(repo, "resume", "job")
    repo.hutch("gc", "--checkpoints")
    assert not launches(repo)


def test_a_damaged_launch_is_named(repo):
    repo.run("echo new > new", "--name", "job", "--draft")
    (launch,) = launches(repo)
    launch.write_bytes(launch.read_bytes()[:60])
    assert "it is damaged" in refused(repo, "resume", "job")
    launch.unlink()
    assert "hutch --draft --name job" in refused(repo, "resume", "job")


def test_live_grants_end_with_the_run_and_revocations_last(repo):
    repo.profile("wide", 'network.allow = ["profile.test"]\n')
    live = Live(repo, "-p", "wide", "--allow", "flag.test", "--allow", "kept.test")
    live.grant("--allow", "granted.test")
    live.revoke("--allow", "flag.test", "--allow", "profile.test")
    live.finish()

    def resume(*flags):
        result = repo.hutch("resume", "live", *flags, "--", "cat", "/run/hutch/limits.md")
        return set(re.findall(r"(\w+)\.test", result.stdout)), result.stderr

    hosts, said = resume()
    assert hosts == {"kept"} and "unless you saved it: --allow granted.test" in said
    assert "you revoked --allow flag.test" in said
    assert resume("--allow", "flag.test")[0] == resume()[0] == {"kept", "flag"}


def test_a_strangers_clone_inherits_no_launch(repo):
    repo.sh("git remote add origin https://example.test/mine.git")
    repo.run("echo ran", "--name", "job", "--undo")
    repo.project.rename(repo.home / "mine")
    repo.sh("git init -q project; git -C project remote add origin https://example.test/theirs.git", cwd=repo.home)
    assert "belongs to another project" in refused(repo, "resume")
    repo.run("true")
    assert "belongs to another project" in refused(repo, "resume", "job")
    repo.sh("mv project theirs; mv mine project", cwd=repo.home)
    assert repo.hutch("resume", "job").stdout == "ran\n"


def test_a_draft_its_fork_and_its_apply(parrot):
    parrot.hutch("--draft", "--no-undo", "--name", "fix", "parrot", "first")
    parrot.hutch("--draft", "--name", "fix", "parrot")
    parrot.run("echo drafted > new", "--draft", "--name", "fix")
    parrot.hutch("fork", "fix", "other")
    assert heard(parrot.hutch("resume", "other", "--", "forked")) == "first forked"
    assert "is a draft" in refused(parrot, "resume", "fix", "--project-mode", "rw")
    assert "hutch fork fix third" in refused(parrot, "resume", "fix", "--name", "third")
    parrot.hutch("apply", "fix")
    result = parrot.hutch("resume", "fix")
    assert heard(result) == "first" and "fix has been applied" in result.stderr and "real tree" not in result.stderr


def test_no_conversation_leaves_a_draft_without_a_word(parrot):
    parrot.path("~/.parrot/chats").mkdir(parents=True)
    parrot.hutch("parrot", "real")
    assert "draft" not in parrot.hutch("parrot", "--continue").stderr
    for ending in ([], ["apply", "fix"], ["discard", "fix"]):
        parrot.run("date +%N > new", "--draft", "--name", "fix")
        parrot.hutch("--draft", "--name", "fix", "parrot", "drafted")
        assert "leaves out those of fix" in parrot.hutch("export", "parrot").stderr
        if ending:
            parrot.hutch(*ending)
        result = parrot.hutch("parrot", "--continue")
        word = "gone with its conversation" if "discard" in ending else "hutch resume fix"
        assert heard(result) == "real" and "parrot last ran in the draft fix" in result.stderr and word in result.stderr
    assert [file.read_text() for file in parrot.path("~/.parrot/chats").iterdir()] == [""]
    assert "draft" not in parrot.hutch("parrot", "--continue").stderr


def test_no_conversation_enters_a_draft_without_a_word(parrot):
    parrot.hutch("--name", "real", "parrot", "real")
    result = parrot.hutch("--draft", "--name", "a", "parrot", "--continue", "more")
    assert heard(result) == "real more" and result.stderr.count("from the real tree") == 1
    assert "real tree" not in parrot.hutch("--draft", "--name", "a", "parrot", "--continue").stderr

    parrot.hutch("fork", "real", "b")
    for words in (["real", "--draft"], ["b"]):
        result = parrot.hutch("resume", *words, "--", "again")
        assert heard(result) == "real again" and result.stderr.count("began on the real tree") == 1

    # As when it is chosen inside a session, where hutch sees no flag.
    parrot.profile("parrot", PROFILE.replace('"--continue", ', ""))
    result = parrot.hutch("--draft", "--name", "c", "parrot", "more", "--continue")
    assert "began on the real tree, and has gone on only in the draft c" in result.stderr
    assert heard(parrot.hutch("resume", "real")) == "real"


@pytest.mark.parametrize(
    "words", ["claude --bg task", "run -p claude -- claude --background", "codex remote-control start"]
)
def test_an_agents_own_background_mode_is_refused(repo, words):
    agent = re.search("claude|codex", words)[0]
    assert f"hutch --detach {agent}\n" in refused(repo, *words.split())
    assert not repo.path("~/.local/state").exists()


def test_background_work_is_named_when_it_is_ended(parrot):
    assert "background" not in parrot.hutch("parrot", "hello").stderr
    said = parrot.hutch("parrot", "daemon").stderr
    assert "parrot left work in the background, which hutch has ended with the sandbox: sleep;" in said
    assert "hutch --detach parrot" in said
    assert parrot.run("setsid sleep 1000 >/dev/null 2>&1 &").stderr == ""


def test_claudes_daemon_is_named_when_it_is_ended(repo):
    move_in(repo, "claude")
    repo.write("~/.claude.json", json.dumps({"projects": {str(repo.project): {"hasTrustDialogAccepted": True}}}))
    repo.write("dispatch.sh", "claude --bg 'a second task'")
    result = repo.hutch("claude", "--allowedTools=Bash", "-p", "run: sh dispatch.sh")
    assert "claude left work in the background" in result.stderr and "hutch --detach claude" in result.stderr


def test_a_bad_session_table_is_refused(host):
    host.profile("bad", '[session]\nresumes = ["x"]\n')
    assert "did you mean 'resume'" in host.refusal("-p", "bad")
    host.profile("bad", '[session]\nfolder = "/etc"\n')
    assert "state directory below ~/" in host.refusal("-p", "bad")
