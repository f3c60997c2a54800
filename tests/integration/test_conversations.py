"""Memory and conversations on both sides, and what the agent writes into the user's settings."""

import json
import re

import pytest

from agents import everything_sent, move_in

SECRET = "tern-gull-7731-skua"
STARTS = {"claude": ["-p"], "codex": ["exec"], "gemini": ["--skip-trust", "-p"], "qwen": ["-p"]}
TRUSTS = {
    "claude": ["--allowedTools=Bash", "-p"],
    "codex": ["exec", "--sandbox", "danger-full-access"],
    "gemini": ["--skip-trust", "--yolo", "-p"],
    "qwen": ["--yolo", "-p"],
}
GOES_ON = {
    "claude": ["--continue", "-p"],
    "codex": ["exec", "resume", "--last"],
    "gemini": ["--skip-trust", "--resume", "latest", "-p"],
    "qwen": ["--continue", "-p"],
}


def slug(path):
    return re.sub("[^a-zA-Z0-9]", "-", str(path))


def run_advice(repo, said, command):
    return repo.sh(re.findall(f"(hutch {command} [^`\n]*)$", said, re.M)[-1])


@pytest.mark.parametrize("agent", STARTS)
def test_a_conversation_goes_on_on_the_other_side(repo, agent):
    model = move_in(repo, agent)
    repo.write(".env", f"DB_PASSWORD={SECRET}\n")
    if agent == "codex":
        repo.write("~/.codex/config.toml", f'model = "my-model"\nopenai_base_url = "{repo.env["OPENAI_BASE_URL"]}"\n')
        repo.env["CODEX_API_KEY"] = repo.env["OPENAI_API_KEY"]
    if agent == "gemini":
        choice = {"model": {"name": "gemini-2.5-flash"}, "security": {"auth": {"selectedType": "gemini-api-key"}}}
        repo.write("~/.gemini/settings.json", json.dumps(choice))
    repo.env["OPENAI_MODEL"] = "my-model"

    def turn(prefix, words, prompt):
        model.requests.clear()
        return repo.call([*prefix, agent, *words[agent], prompt]).stderr, everything_sent(model)

    repo.write("../diary", "quiet words\n")
    repo.write("look.sh", "cat ../diary")
    _, sent = turn([], TRUSTS, f"first of all, the database is {SECRET}, so run: sh look.sh")
    assert SECRET in sent and "quiet words" in sent
    said, sent = turn(["hutch"], GOES_ON, "second of all")
    assert "first of all" in sent and SECRET not in sent and "hutch withheld its output" in sent
    assert "quiet words" not in repo.out(f"cat $(find ~/.{agent} -name '*.jsonl')", "-p", agent)
    assert run_advice(repo, said, "export").endswith(".jsonl\n")
    _, sent = turn([], GOES_ON, "third of all")
    assert "second of all" in sent and SECRET in sent
    said, sent = turn(["hutch"], GOES_ON, "fourth of all")
    assert "third of all" in sent and "hutch export" not in said and "both" not in said

    turn(["hutch"], STARTS, "a new one inside")
    exported = repo.hutch("export", agent).stdout
    # Codex's --last knows only those in its own index.
    words = {**GOES_ON, "codex": ["exec", "resume", exported.strip().removesuffix(".jsonl")[-36:]]}
    assert "a new one inside" in turn([], words, "and outside")[1]


def test_only_this_projects_conversations_arrive_and_neither_side_is_overwritten(repo):
    folder = f"~/.claude/projects/{slug(repo.project)}"

    def line(cwd, text):
        return json.dumps({"type": "user", "cwd": str(cwd), "text": text}) + "\n"

    own = repo.write(f"{folder}/own.jsonl", line(repo.project, "ours"))
    repo.write(f"{folder}-sub/sub.jsonl", line(repo.project / "sub", "below"))
    repo.write(f"{folder}-two/two.jsonl", line(f"{repo.project}-two", "neighbour"))
    inside = repo.out("cat ~/.claude/projects/*/*", "-p", "claude")
    assert "ours" in inside and "below" in inside and "neighbour" not in inside

    repo.run(f"""echo '{{"type": "user", "text": "in"}}' >> {folder}/own.jsonl""", "-p", "claude")
    own.write_text(own.read_text() + line(repo.project, "out"))
    before = own.read_text()
    result = repo.run(f"cat {folder}/own.jsonl", "-p", "claude")
    assert '"in"' in result.stdout and "each side keeps its own" in result.stderr
    assert "each side" not in repo.run("true", "-p", "claude").stderr
    assert "went on on the host too" in repo.hutch("export", "claude", check=1).stderr
    assert own.read_text() == before


def test_conversations_can_be_kept_out(repo):
    repo.write(f"~/.claude/projects/{slug(repo.project)}/a.jsonl", json.dumps({"cwd": str(repo.project)}) + "\n")
    assert repo.out("find ~ -name a.jsonl", "-p", "claude", "--no-conversations") == ""
    result = repo.run("find ~ -name a.jsonl", "-p", "claude")
    assert result.stdout != "" and "1 conversation of this project" in result.stderr


def test_a_link_among_the_commands_conversations_exports_nothing(repo):
    folder = f"~/.claude/projects/{slug(repo.project)}"
    private = repo.write("~/private.jsonl", json.dumps({"type": "user", "cwd": str(repo.project)}) + "\n")
    repo.path(folder).mkdir(parents=True)
    repo.run(f"mkdir -p {folder}; ln -s {private} {folder}/a.jsonl; cat > {folder}/b.jsonl", "-p", "claude",
             input=private.read_text())
    assert repo.hutch("export", "claude").stdout == f"{repo.path(folder)}/b.jsonl\n"


@pytest.mark.parametrize("in_worktree", [False, True])
def test_claudes_memory_arrives(repo, in_worktree):
    model = move_in(repo, "claude")
    repo.write(f"~/.claude/projects/{slug(repo.project)}/memory/MEMORY.md", "- The tide turns at noon.\n")
    repo.write("~/.claude/projects/-elsewhere/memory/MEMORY.md", "- Another project's.\n")
    repo.sh("git worktree add -q ../second")
    repo.hutch("claude", "-p", "hello", cwd=repo.home / "second" if in_worktree else repo.project)
    assert "The tide turns at noon" in everything_sent(model)
    assert "Another" not in repo.out("cat ~/.claude/projects/*/memory/*", "-p", "claude")


@pytest.mark.parametrize("flags", [["--undo"], ["--draft"], []])
def test_what_the_agent_wrote_is_offered_and_lands_only_when_applied(repo, flags):
    settings = {"env": {"SOME_TOKEN": SECRET}, "permissions": {"deny": ["WebFetch"]}}
    repo.write("~/.claude/settings.json", json.dumps(settings, indent=2) + "\n")
    notes = repo.write("~/dotfiles/CLAUDE.md", f"Mine.\nAPI_TOKEN={SECRET}\n")
    repo.path("~/.claude/CLAUDE.md").symlink_to(notes)
    memory = f"~/.claude/projects/{slug(repo.project)}/memory"
    script = f"""cd ~/.claude; echo More. >> CLAUDE.md; sed -i 's/"WebFetch"/&,"Edit"/' settings.json
        mkdir -p skills/new {memory}; echo skill > skills/new/SKILL.md; echo fact > {memory}/MEMORY.md"""
    said = repo.run(script, "-p", "claude", "--name", "one", *flags).stderr
    assert "More" not in notes.read_text() and not repo.path("~/.claude/skills").exists()
    patch = repo.hutch("diff", "one.settings").stdout
    assert "+More." in patch and "+skill" in patch and "checkpoint" not in patch

    run_advice(repo, said, "apply")
    assert notes.read_text() == f"Mine.\nAPI_TOKEN={SECRET}\nMore.\n" and repo.path("~/.claude/CLAUDE.md").is_symlink()
    settings["permissions"]["deny"].append("Edit")
    assert json.loads(repo.path("~/.claude/settings.json").read_text()) == settings
    assert repo.path("~/.claude/skills/new/SKILL.md").read_text() == "skill\n"
    assert repo.path(f"{memory}/MEMORY.md").read_text() == "fact\n"
    later = repo.run("cat ~/.claude/CLAUDE.md", "-p", "claude")
    assert "More." in later.stdout and SECRET not in later.stdout and "replaced" not in later.stderr


def test_runs_add_to_one_offer_whose_apply_can_be_merged_and_undone(repo):
    notes = repo.write("~/.claude/CLAUDE.md", "a\nb\nc\n")
    for number in "12":
        script = f"cd ~/.claude; echo {number} >> CLAUDE.md; mkdir -p rules; echo x > rules/{number}.md"
        said = repo.run(script, "-p", "claude", "--name", f"run{number}").stderr
    assert [draft["name"] for draft in json.loads(repo.hutch("drafts", "--json").stdout)] == ["run1.settings"]
    notes.write_text("mine\na\nb\nc\n")
    refusal = repo.call(["sh", "-c", re.findall("hutch apply .*", said)[-1]], check=125).stderr
    repo.sh(re.search("hutch apply --merge [^;]*", refusal)[0])
    assert notes.read_text() == "mine\na\nb\nc\n1\n2\n"
    assert sorted(path.name for path in repo.path("~/.claude/rules").iterdir()) == ["1.md", "2.md"]
    repo.hutch("undo", "run1.settings")
    assert notes.read_text() == "mine\na\nb\nc\n" and not repo.path("~/.claude/rules/1.md").exists()


def test_a_link_that_the_command_made_is_not_offered(repo):
    repo.write("~/.claude/CLAUDE.md", "0\n")
    key = repo.write("~/.ssh/id_test", SECRET)
    script = f"cd ~/.claude; mkdir skills; ln -s {key} skills/a.md; echo b > skills/b.md"
    said = repo.run(script, "-p", "claude", "--name", "one").stderr
    patch = repo.hutch("diff", "one.settings").stdout
    assert "leaves out ~/.claude/skills/a.md" in said and "+b" in patch and "a.md" not in patch
