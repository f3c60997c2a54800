"""What makes the host run code stays off it, on every way there, and what the user makes stays."""

import contextlib
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from harness import HUTCH, children_with, processes, until_covered, use_current_git, wait_until
from lull import lull
from runners import Runner

TABLE = re.findall(r'^    \{"([^"]+)", "', Path("src/hazards/table.cpp").read_text(), re.M)
NAMES = [name.replace("*", "x") for name in TABLE]
# Each as a file at the top, and as a folder further down. Then git's own.
PLANTED = [*NAMES, *(f"pkg/deep/{name}/inner" for name in NAMES), "pkg/r/.git/hooks/pre-commit"]
AT_REST = [".git/rebase-merge/git-rebase-todo"]
MARK = "exec planted"
# Longer than the watch's pause between two rounds.
SETTLING_TIME = 0.3
SETTLE = "echo settle >&9; read settled"


def plant(paths):
    steps = [f"mkdir -p $(dirname {path}); echo {MARK} > {path}" for path in paths]
    return "git init -q pkg/r; echo work > plain; " + "; ".join(steps)


def has_mark(host, path):
    try:
        return MARK in host.path(path).read_text()
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError):  # The watch may take it at any moment.
        return False


def on_host(host, paths):
    return [path for path in paths if has_mark(host, path)]


def watch_of(process):
    """The engine that watches a run is the one with inotify."""

    def listens(pid):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # It opens and closes others meanwhile.
            return any("inotify" in os.readlink(fd) for fd in Path(f"/proc/{pid}/fd").iterdir())

    return wait_until(lambda: next(filter(listens, children_with(process.pid, "engine")), 0))


def step(process):
    process.stdin.write("\n")
    process.stdin.flush()
    return process.stdout.readline()


def run_settling(repo, script, *flags):
    """Like `repo.run`, but at each SETTLE the script waits until the watch has nothing left to do."""
    run = repo.spawn([HUTCH, "run", *flags, "--", "sh", "-ec", f"exec 9>&1; {script}"], stdin=subprocess.PIPE)
    printed = ""
    for line in run.stdout:
        if line == "settle\n":
            lull(SETTLING_TIME)
            print(file=run.stdin, flush=True)
        else:
            printed += line
    said = run.stderr.read()
    assert run.wait() == 0, (printed, said)
    return subprocess.CompletedProcess(run.args, 0, printed, said)


def held_up(call, milliseconds):
    """A prefix under which every process pauses after that system call."""
    return f"strace -f --seccomp-bpf -o /dev/null -e trace={call} -e inject={call}:delay_exit={milliseconds}000".split()


def by_exit(repo, script):
    repo.run(script)


def by_crash(repo, script):
    process = repo.start(f"{script}; echo; read x")
    process.stdout.readline()
    process.kill()
    wait_until(lambda: not any("hutch-engine" in line for line in processes().values()))


def apply_unnamed(repo):
    for paths in ([], ["."], ["pkg"], ["pkg/deep"], ["plain"]):
        repo.hutch("apply", "d", *paths, check=None)


def by_apply(repo, script):
    repo.run(script, "--draft", "--name", "d")
    apply_unnamed(repo)


def leave_checkpoint(repo, script):
    """One that has all that was planted, since the watch was stopped meanwhile."""
    process = repo.start(f"read x; {script}; echo; read x; rm plain", "--undo", "--name", "r")
    watch = watch_of(process)
    os.kill(watch, signal.SIGSTOP)
    step(process)
    repo.hutch("checkpoint", "r", "middle")
    assert on_host(repo, PLANTED) == PLANTED
    os.kill(watch, signal.SIGCONT)
    process.communicate("\n")


def by_undo(repo, script):
    leave_checkpoint(repo, script)
    repo.hutch("undo", "r", "--to", "middle", "--force", check=None)


def by_fork(repo, script):
    leave_checkpoint(repo, script)
    repo.hutch("fork", "r", "d", "--from", "middle")
    apply_unnamed(repo)


def by_runner(repo, script):
    runner = Runner(repo)
    runner.provision("a", policy={"files": {"project": "draft"}})
    runner.exec("a", script)
    for request in ({}, *({"paths": [path]} for path in PLANTED + AT_REST)):
        assert "protected" in runner.error("POST", "/v1/agents/a/apply", request, 409)["message"]
    runner.call("POST", "/v1/agents/a/apply", {"paths": ["plain"]})


@pytest.mark.parametrize("way", [by_exit, by_crash, by_apply, by_undo, by_fork, by_runner])
def test_no_hazard_reaches_the_host(repo, way):
    assert len(NAMES) > 100
    way(repo, plant(PLANTED + AT_REST))
    assert repo.path("plain").read_text() == "work\n"
    assert on_host(repo, PLANTED + AT_REST) == []


def test_during_a_run_each_leaves_the_host_and_stays_inside(repo):
    process = repo.start(f"{plant(PLANTED)}; echo; read x; cat {' '.join(PLANTED)} | grep -c planted")
    process.stdout.readline()
    wait_until(lambda: on_host(repo, PLANTED) == [])
    lull(SETTLING_TIME)
    wait_until(lambda: repo.sh("git status --short -uall") == "?? pkg/r/\n?? plain\n")
    assert process.communicate("\n")[0] == f"{len(PLANTED)}\n"
    assert repo.sh("git status --short -uall --ignored") == "?? pkg/r/\n?? plain\n"
    assert "hutch" not in repo.path(".git/info/exclude").read_text()


def test_each_that_exists_is_held_unless_it_is_lifted(repo):
    existing = [path for path in PLANTED[:-1] if path != ".env.leave"]  # That one is masked.
    for path in existing:
        repo.write(path, "mine\n")
    script = f"for f in {' '.join(existing)}; do echo {MARK} >> $f; done; cat {' '.join(existing)} | grep -c mine"
    assert repo.out(script, "--name", "held") == str(len(existing)) and on_host(repo, existing) == []
    repo.hutch("discard", "held")
    assert "no effect" not in repo.run(script, "--unprotect", "pkg", "--unprotect", "mise.toml").stderr
    assert set(on_host(repo, existing)) == {"mise.toml", *(path for path in existing if path.startswith("pkg/"))}


@pytest.mark.parametrize(
    "work, check",
    [
        ("sed -i s/one/two/ a/.envrc", "grep -q two a/.envrc"),
        ("rm a/.envrc", "! test -e a/.envrc"),
        (f"rm a/.envrc; echo two > a/.envrc; {SETTLE}", "grep -q two a/.envrc"),
        ("mv a/.envrc a/notes", "grep -q one a/notes && ! test -e a/.envrc"),
        ("mv a/.vscode a/old", "grep -q one a/old/tasks.json && ! test -e a/.vscode"),
        ("rm -r a", "! test -e a"),
        (f"mv a b; {SETTLE}; echo two >> b/.envrc", "grep -q two b/.envrc && grep -q one b/.vscode/tasks.json"),
        ("git add -A; git commit -qm a", "git show HEAD:a/.envrc HEAD:a/.vscode/tasks.json | grep -c one | grep -q 2"),
        (f"git stash -uq; ! test -e a; git stash pop -q; {SETTLE}", "grep -q one a/.envrc a/.vscode/tasks.json"),
    ],
)
@pytest.mark.parametrize("is_new", [True, False])
def test_what_is_held_below_the_top_works_as_any_file(repo, work, check, is_new):
    make = "mkdir -p a/.vscode; echo one | tee a/.envrc > a/.vscode/tasks.json"
    if not is_new:
        repo.sh(make)
    run_settling(repo, f"{make if is_new else ':'}; {SETTLE}; {work}; {SETTLE}; {check} || exit 9")
    left = repo.sh("find . -name .envrc -o -path '*/.vscode/*' | xargs -r cat")
    assert "two" not in left and not (is_new and left)


def test_a_held_folder_that_is_slow_to_remove_is_not_taken_for_a_new_one(repo):
    repo.write("a/.vscode/tasks.json", "one")
    # The file helper is held up between taking the cover away and removing the host's folder.
    repo.prefix = held_up("umount2", 100)
    said = run_settling(repo, f"{SETTLE}; rm -r a").stderr
    assert not repo.path("a").exists() and said == ""


def test_gits_own_file_stays_on_the_host_though_its_folder_came_first(repo):
    repo.write("a/.vscode/tasks.json", "one\n")
    repo.sh("git add -A; git commit -qm a; rm -r a")
    restore = "git restore a; echo; read x"
    process = repo.start(f"mkdir -p a/.vscode; {until_covered('a/.vscode')}; {restore}")
    process.stdout.readline()
    wait_until(repo.path("a/.vscode/tasks.json").exists)
    said = process.communicate("\n")[1]
    assert said == "" and repo.sh("git status --short; cat a/.vscode/tasks.json; rm -r a") == "one\n"
    run_settling(repo, f"mkdir -p a/.vscode; {SETTLE}; echo two > a/.vscode/tasks.json; {SETTLE}")
    assert not repo.path("a/.vscode/tasks.json").exists()


def test_gits_own_file_stays_on_the_host_though_it_was_written_while_it_was_caught(repo):
    repo.write(".envrc", "one\n")
    repo.sh("git add -A; git commit -qm a; rm .envrc")
    repo.prefix = held_up("renameat2", 300)
    said = repo.run(f"exec 3> .envrc; {until_covered('.envrc')}; echo one >&3").stderr
    assert said == "" and repo.sh("git status --short") == ""


def test_writes_through_what_was_open_before_are_held_too(repo):
    script = f"exec 3> .envrc; echo a >&3; mkdir .zed; cd .zed; {SETTLE}; echo b >&3; echo c > tasks.json; {SETTLE}"
    said = run_settling(repo, f"{script}; cd {repo.project}; cat .envrc .zed/tasks.json", "--name", "n").stdout
    assert said == "a\nb\nc\n" and repo.sh("ls -A") == ".git\nfile\n"
    repo.hutch("apply", "n", ".envrc", ".zed")
    assert repo.sh("cat .envrc .zed/tasks.json") == "a\nb\nc\n"


@pytest.mark.parametrize(
    "path, opening",
    [(".envrc", "exec 3> .envrc"), ("a/.zed/tasks.json", "mkdir -p a/b; exec 3> a/b/tasks.json; mv -T a/b a/.zed")],
    ids=["file", "folder"],
)
def test_a_slow_write_shows_at_once_and_the_next_edit_is_kept(repo, path, opening):
    script = f"{opening}; {SETTLE}; echo 1 >&3; exec 3>&-; echo 2 >> {path}; sed -i s/2/3/ {path}; cat {path}"
    assert run_settling(repo, f"{script}; {SETTLE}; cat {path}", "--name", "n").stdout == "1\n3\n" * 2
    assert not repo.path(path).exists() and "+1\n+3\n" in repo.hutch("diff", "n").stdout
    repo.hutch("discard", "n")
    run_settling(repo, f"{script}; rm {path}; ! test -e {path}")


def test_git_never_meets_a_new_mount_point(repo):
    make = "mkdir -p d$i/.zed; echo 1 | tee d$i/.envrc > d$i/.zed/s; sleep 0.0$((i % 2))$((i % 9))"
    repo.run(f"for i in $(seq 60); do {make}; git add -A; done; git commit -qm all")
    assert len(repo.sh("git ls-files").split()) == 121 and "hutch" not in repo.path(".git/info/exclude").read_text()


def test_what_the_host_stashes_comes_back(repo):
    repo.write("web/.vscode/s.json", "mine")
    process = repo.start("read x")
    for command in ("git stash -uq", "git stash pop -q"):
        repo.sh(command)
        lull(SETTLING_TIME)
    assert process.communicate("\n")[1] == "" and repo.path("web/.vscode/s.json").read_text() == "mine"


def test_a_folder_that_hutch_makes_in_advance_can_be_made_inside(repo):
    repo.write("~/.vscode/argv.json")
    assert repo.out("mkdir .vscode; echo one > .vscode/s; cat .vscode/s") == "one" and not repo.path(".vscode").exists()


@pytest.mark.parametrize("removal", ["git clean -qfd", "rm -r .zed .envrc"])
def test_what_the_host_has_removed_is_not_open_to_the_command(repo, removal):
    repo.write("~/.vscode/argv.json")
    paths = [".vscode/tasks.json", ".zed/tasks.json", ".envrc"]
    for path in paths[1:]:
        repo.write(path, "mine")
    process = repo.start(f"read x; {plant(paths)}; echo; read x; cat {' '.join(paths)} | grep -c planted")
    repo.sh(removal)
    lull(SETTLING_TIME)
    step(process)
    lull(SETTLING_TIME)
    assert process.communicate("\n")[0] == "3\n" and on_host(repo, paths) == []


def test_a_command_cannot_pass_its_file_off_as_the_hosts(repo):
    repo.sh("git switch -qc b; echo good > .envrc; git add -A; git commit -qm a; git switch -q main; sleep .02")
    tricks = f"""echo good > new; exec 3>> new; mv new .envrc; mkdir -m 1700 .zed; exec 4> mise.toml
                 chmod 1700 mise.toml; echo one > .mcp.json; {until_covered(".envrc", ".mcp.json")}; {SETTLE}
                 echo {MARK} >&3; echo {MARK} >&4; exec 5< .mcp.json; rm .mcp.json
                 chmod 644 /proc/self/fd/5; echo {MARK} > .mcp.json; {SETTLE}"""
    run_settling(repo, tricks)
    assert repo.path(".envrc").read_text() == "good\n" and on_host(repo, ["mise.toml", ".mcp.json"]) == []


def test_a_forged_object_vouches_for_nothing(repo):
    forge = f"""old=$(git rev-parse HEAD^{{tree}}); blob=$(echo {MARK} | git hash-object -w --stdin)
        new=$(printf '100644 blob %s\\t.envrc\\n' $blob | git mktree)
        at() {{ echo .git/objects/$(echo $1 | sed 's,..,&/,'); }}; cp -f $(at $new) $(at $old); echo {MARK} > .envrc"""
    run_settling(repo, f"{forge}; {SETTLE}")
    assert not repo.path(".envrc").exists()


def test_from_a_nested_namespace_the_mount_point_takes_nothing(repo):
    inner = f"mkdir .zed; echo a > .envrc; {SETTLE}; echo {MARK} | tee .envrc > .zed/tasks.json; {SETTLE}"
    run_settling(repo, f"unshare -Urm sh -ec '{inner}'", "--nested", "--name", "n")
    assert on_host(repo, [".envrc", ".zed/tasks.json"]) == [] and repo.hutch("diff", "n").stdout.count(MARK) == 2


@pytest.mark.parametrize("filling", [":", "truncate -s 40M app/.big"], ids=["small", "too large to hold"])
def test_a_masked_file_is_neither_shown_nor_lost_when_its_folder_becomes_a_hazard(repo, filling):
    real = "API_KEY=fake-3f9a8b7c6d5e4f3a2b1c\n"
    repo.write("app/.env", real)
    script = f"echo {MARK} > app/tasks.json; {filling}; mv app .vscode; {SETTLE}; cat .vscode/.env"
    said = run_settling(repo, script).stdout
    assert "API_KEY" in said and "fake-3f9a" not in said + repo.out("cat .vscode/.env")
    assert repo.path(".vscode/.env").read_text() == real and not has_mark(repo, ".vscode/tasks.json")


@pytest.mark.parametrize("sign, folder", [("~/.vscode/argv.json", ".vscode"), ("~/.config/JetBrains/x", ".idea")])
def test_what_the_users_editor_makes_stays(repo, sign, folder):
    repo.write(sign)
    process = repo.start(f"until test -e {folder}/mine; do sleep .02; done; echo {MARK} > {folder}/theirs; read x")
    assert repo.sh("git status --short") == ""
    repo.write(f"{folder}/mine", "mine")
    process.communicate("\n")
    assert os.listdir(repo.path(folder)) == ["mine"]
    repo.sh(f"rm -r {folder}; hutch discard $(hutch drafts | awk '/project-/ {{print $1}}')")
    assert repo.run("true").stderr == "" and not repo.path(folder).exists()


def test_a_file_that_the_user_saves_again_stays(repo):
    process = repo.start("until grep -s again .envrc; do sleep .02; done")
    repo.write("next", "mine\n").rename(repo.path(".envrc"))
    assert "if it is yours: hutch apply" in process.stderr.readline()
    repo.write(".envrc", "mine again\n")
    assert process.communicate()[0] == "mine again\n" == repo.path(".envrc").read_text()
    assert not os.access(repo.path(".envrc"), os.X_OK) and repo.sh("git status --short") == "?? .envrc\n"


@pytest.mark.parametrize("edits", [False, True])
def test_what_the_host_pulls_stays_and_is_held_from_then_on(repo, edits):
    repo.sh("git clone -q . ../origin; git remote add origin ../origin")
    edit = f"{until_covered('.vscode')}; until test -s .vscode/t*; do sleep .02; done; echo {MARK} | tee -a .vscode/t*"
    process = repo.start(f"read x; {edit if edits else ':'}")
    settings = "mkdir -p .vscode a/.zed; echo theirs | tee .envrc a/.zed/s > .vscode/tasks.json"
    repo.sh(f"cd ../origin; {settings}; git add -A; git commit -qm settings")
    repo.sh("git pull -q --ff-only origin main")
    said = process.communicate("\n")[1]
    assert repo.sh("git status --short") == "" and ("waits for review" in said) == edits


def test_what_the_command_fetches_vouches_for_nothing(repo):
    repo.sh("git remote add origin https://git.example/r")
    own = f"git switch -qc b; echo {MARK} > .envrc; git add -A; git commit -qm a; git fetch -q . b; {SETTLE}"
    run_settling(repo, f"{own}; git switch -q main; git merge -q FETCH_HEAD; {SETTLE}; grep -q planted .envrc")
    assert not repo.path(".envrc").exists()


def test_what_the_user_applies_during_a_run_stays(repo):
    repo.run("mkdir .zed; echo one | tee .zed/s > mise.toml", "--draft", "--name", "d")
    process = repo.start("echo two > .envrc; read x", "--name", "live")
    repo.hutch("apply", "d", ".zed", "mise.toml")
    wait_until(lambda: repo.hutch("apply", "live", ".envrc", check=None).returncode == 0)
    lull(SETTLING_TIME)
    process.communicate("\n")
    assert repo.sh("cat .zed/s mise.toml .envrc") == "one\none\ntwo\n"


def test_two_runs_both_see_what_one_has_made(repo):
    other = repo.start("read x", "--name", "other")
    make = f"echo {MARK} > .envrc; {until_covered('.envrc')}"
    process = repo.start(f"read x; {make}; echo; read x; cat .envrc; echo b >> .envrc")
    for run in (other, process):
        watch_of(run)
    step(process)
    lull(SETTLING_TIME)
    other.communicate("\n")
    repo.hutch("discard", "other")
    lull(SETTLING_TIME)
    assert process.communicate("\n")[0] == MARK + "\n" and not repo.path(".envrc").exists()
    assert repo.out("cat .envrc") == MARK + "\nb"


def test_a_setting_that_runs_code_leaves_the_real_config(repo):
    process = repo.start("read x", "--name", "n")
    with open(repo.path(".git/config"), "a") as config:
        config.write("[core]\n\tfsmonitor = touch ran\n[some]\n\tkey = kept\n")
    wait_until(lambda: "fsmonitor" not in repo.path(".git/config").read_text())
    repo.sh("git config pull.ff only")
    assert "core.fsmonitor was not kept" in process.communicate("\n")[1]
    assert repo.sh("git status --short; git config some.key") == "kept\n"
    repo.hutch("apply", "n", ".git/config")
    assert repo.sh("git config core.fsmonitor") == "touch ran\n"


@pytest.mark.parametrize("place", ["a/b/c/d", "node_modules/x"])
def test_a_new_repository_is_disarmed_while_the_run_lasts(repo, place):
    make = f"git init -q {place}; cd {place}; git commit -q --allow-empty -m x; git config core.fsmonitor ./planted"
    process = repo.start(f"({make}); git add -f {place} 2>&-; echo; read x; git -C {place} config core.fsmonitor")
    process.stdout.readline()
    wait_until(lambda: "planted" not in repo.path(f"{place}/.git/config").read_text())
    assert process.communicate("\n")[0] == "./planted\n"


def test_a_short_run_finds_a_repository_among_many_folders(repo):
    for number in range(7000):
        repo.path(f"t/{number % 10}/{number % 100}/{number}").mkdir(parents=True)
    repo.run("git init -q t/7/77/6977; git -C t/7/77/6977 config core.fsmonitor planted")
    assert "planted" not in repo.path("t/7/77/6977/.git/config").read_text()


@pytest.mark.parametrize(
    "setting",
    ["hook.lint.command './scripts/x --fast'", "hook.a.command 'sh scripts/x'", "core.hooksPath ':(optional)scripts'"],
)
def test_what_newer_git_settings_name_is_held(repo, setting):
    use_current_git(repo)
    repo.script("scripts/x", "true")
    repo.sh(f"git config {setting}")
    repo.run(f"echo {MARK} | tee -a scripts/x file")
    assert on_host(repo, ["scripts/x", "file"]) == ["file"]


def test_an_index_that_unpacks_to_gigabytes_is_refused(repo):
    entry = bytes(24) + (0o100644).to_bytes(4, "big") + bytes(32) + b"\x0f\xff"
    first, other = entry + b"\0" + b"a" * 7000 + b"\0", entry + b"\0b\0"
    repo.write("big", b"DIRC" + (4).to_bytes(4, "big") + (30001).to_bytes(4, "big") + first + other * 30000 + bytes(20))
    assert "over 128 MiB of paths" in repo.run("mv big .git/index").stderr


def test_the_file_helper_and_the_watch_are_confined_and_have_none_of_the_callers_variables(repo):
    repo.env["FAKE_KEY"] = "fake-secret"
    process = repo.start("mkdir a; echo; read x")
    process.stdout.readline()
    watch_of(process)
    engines = wait_until(lambda: len(found := children_with(process.pid, "engine")) == 2 and found)
    assert "fake-secret" in Path(f"/proc/{process.pid}/environ").read_text()
    for pid in engines:
        assert "Seccomp:\t2" in Path(f"/proc/{pid}/status").read_text()
        assert re.search(r"data size\s+2147483648", Path(f"/proc/{pid}/limits").read_text())
        assert "fake-secret" not in Path(f"/proc/{pid}/environ").read_text()


def test_a_run_ends_if_its_watch_is_killed_and_is_checked_all_the_same(repo):
    process = repo.start(f"read x; echo {MARK} > .envrc; echo; read x")
    watch = watch_of(process)
    os.kill(watch, signal.SIGSTOP)
    step(process)
    os.kill(watch, signal.SIGKILL)
    assert process.wait() == 125 and not repo.path(".envrc").exists()


@pytest.mark.parametrize("path", ["node_modules/lib/index.js", "data"])
def test_a_write_never_goes_through_a_hard_link(repo, path):
    if path != "data":
        repo.run("true")
    outside = repo.write("~/store/one", "shared\n", 0o755)
    repo.path(path).parent.mkdir(parents=True, exist_ok=True)
    os.link(outside, repo.path(path))
    os.link(repo.path("file"), repo.path("twin"))
    assert "copied 1 file" in repo.run(f"./{path} 2>&- || test $? = 127; echo changed | tee {path} > file").stderr
    assert outside.read_text() == "shared\n" and repo.sh(f"cat {path} twin") == "changed\n" * 2
    assert repo.run("true").stderr == ""


@pytest.fixture
def agent(repo):
    repo.write("~/.tool/settings.json", '{"theme": "dark"}\n')
    repo.write("~/.toolrc", "color = true\n")
    imports = '["~/.tool/settings.json", "~/.toolrc", "~/.tool/*.md"]'
    repo.profile("tool", f'[files]\nstate = ["~/.tool"]\nimport = {imports}')
    return repo


REWRITE = f"echo {MARK} | tee ~/.tool/settings.json >> ~/.toolrc; echo talk > ~/.tool/session; echo two > file"
COUNT = "cat ~/.tool/* ~/.toolrc | grep -c -e planted -e talk || true"


def test_a_drafts_state_is_its_own(agent):
    agent.run("echo earlier > ~/.tool/memory", "-p", "tool")
    draft = ("-p", "tool", "--draft", "--name")
    assert agent.out(f"{REWRITE}; cat ~/.tool/memory", *draft, "d") == "earlier"
    agent.hutch("fork", "d", "e")
    assert [agent.out(COUNT, *draft, name) for name in "def"] == ["3", "3", "0"]
    agent.hutch("apply", "d")
    assert agent.out(COUNT, "-p", "tool") == "0"


def test_a_runs_changes_to_settings_are_named_and_undone_with_it(agent):
    assert agent.run("cat ~/.toolrc", "-p", "tool").stderr == ""
    said = agent.run(f"{REWRITE}; echo obey > ~/.tool/new.md", "-p", "tool", "--undo", "--name", "r").stderr
    assert all(name in said for name in ("~/.tool/settings.json", "~/.toolrc", "~/.tool/new.md"))
    assert agent.out(COUNT, "-p", "tool") == "3"
    assert "restored the agent's own settings" in agent.hutch("undo", "r").stdout
    look = "cat ~/.toolrc ~/.tool/session; grep -c dark ~/.tool/*.json; ! test -e ~/.tool/new.md"
    assert agent.out(look, "-p", "tool") == "color = true\ntalk\n1"


def test_a_folder_that_hutch_made_for_its_own_file_is_no_change_to_the_settings(repo):
    files = 'state = ["~/.tool"]\nimport = ["~/.tool/plugin*"]\ngenerate."~/.tool/plugins/own.js" = "x"'
    repo.profile("tool", f"[files]\n{files}")
    repo.prefix = held_up("mkdirat", 10)  # File times are coarse.
    assert repo.run("cat ~/.tool/plugins/own.js", "-p", "tool").stderr == ""
    assert "its copy of ~/.tool/plugins" in repo.run("echo x > ~/.tool/plugins/new.js", "-p", "tool").stderr


@pytest.mark.parametrize("origin, inherits", [("mine", True), ("strangers", False)])
def test_another_repository_at_the_same_path_starts_clean(agent, origin, inherits):
    agent.sh("git clone -q . ../mine; git clone -q . ../strangers; git remote add origin $HOME/mine")
    saved = "projects/" + str(agent.project).replace("/", "+")
    agent.profile(saved, '[env.set]\nSAVED = "yes"')
    agent.run("echo login > ~/.tool/login; echo two > file", "-p", "tool", "--undo", "--name", "old")
    agent.sh(f"rm -rf project; git clone -q $HOME/{origin} project", cwd=agent.home)
    look = ("cat ~/.tool/login 2>&- || true; echo $SAVED", "-p", "tool")
    result = agent.run(*look)
    assert result.stdout.split() == (["login", "yes"] if inherits else [])
    if not inherits:
        assert "another repository" in agent.hutch("undo", "old", "--force", check=125).stderr
        agent.sh(result.stderr.split("the same one: ")[1].split("\n")[0])
        assert agent.out(*look) == "login\nyes"
