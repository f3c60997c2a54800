"""Undo and drafts, while somebody works in the same project."""

import contextlib
import json
import os
import re
import signal
import sqlite3

import pytest

from harness import children, processes, wait_until
from terminal import Terminal
from trees import lines

RUN = ("--undo", "--name", "r")
DRAFT = ("--draft", "--name", "d")
STATE = "git fsck --no-dangling; git status -s; git log --format=%s"


def turn(prompt, script):
    begins = f"echo '{json.dumps({'prompt': prompt})}' | hutch checkpoint --turn begins >&2"
    return f"{begins}; {script}; hutch checkpoint --turn ends >&2; echo idle; read next; "


def test_five_drafts_land_one_after_the_other(repo):
    repo.write("shared", lines(60))
    repo.sh("git add -A; git commit -qm shared")
    for number in range(1, 6):
        script = f"sed -i s/^{number}0$/edit/ shared; touch f{number}; git add -A; git commit -qm d{number}"
        repo.run(script, "--draft", "--name", f"d{number}")
    repo.write("file", "half-typed")
    for number in range(1, 6):
        repo.hutch("apply", f"d{number}")
    assert repo.sh(STATE) == " M file\nd5\nd4\nd3\nd2\nd1\nshared\none\n"
    assert repo.path("shared").read_text().count("edit") == 5


def test_a_draft_never_commits_the_hosts_later_edit(repo):
    run = repo.start("read go; touch new; git add -A; git commit -qm draft", *DRAFT)
    repo.write("file", "half-typed")
    run.communicate("\n")
    assert "would apply 1 file" in repo.hutch("apply", "--dry-run", "d").stdout and not repo.path("new").exists()
    repo.hutch("apply", "d")
    assert repo.sh(STATE + "; git show HEAD:file") == " M file\ndraft\none\none\n"
    assert "has its changes again" in repo.hutch("undo", "d").stdout and repo.sh(STATE) == " M file\none\n"
    repo.hutch("apply", "d")
    assert repo.sh(STATE) == " M file\ndraft\none\n"


def test_what_changed_between_turns_is_the_persons(repo):
    repo.write("file", lines(30))
    run = repo.start(turn("first", "sed -i s/^1$/one/ file") + turn("second", "touch new"), *RUN)
    assert run.stdout.readline() == "idle\n"
    repo.sh("sed -i s/^30$/mine/ file; touch notes")
    run.communicate("\n\n")
    listing = repo.hutch("checkpoints", "r").stdout
    assert re.search(r"turn-2 .* sh +2 files changed: file, notes +second\nturn-2-end .* 1 file changed: new", listing)
    assert "+mine" in repo.hutch("diff", "--from", "turn-1-end", "--to", "turn-2").stdout
    assert "deleted  new" in repo.hutch("undo", "--last", "--dry-run").stdout and repo.path("new").exists()
    repo.hutch("undo", "--last")
    assert not repo.path("new").exists() and repo.path("file").read_text().startswith("one")
    assert re.search("while the agent was idle.*: notes", repo.hutch("undo").stderr)
    assert repo.path("file").read_text() == lines(30, at_30="mine") and repo.path("notes").exists()


def test_on_a_terminal_undo_shows_and_asks(repo):
    run = repo.start("touch new; read end", *RUN)
    repo.sh("git commit -q --allow-empty -m 'my own commit'")
    run.communicate("\n")
    terminal = Terminal(repo)
    terminal.enter("hutch undo")
    terminal.expect("go back? [y]es")
    assert "my own commit" in terminal.screen() and "deleted  new" in terminal.screen()
    terminal.enter("n")
    terminal.expect("nothing was restored")
    assert repo.path("new").exists()
    terminal.enter("hutch undo --yes")
    terminal.expect("restored 1 file")


@pytest.mark.parametrize("command", ["undo", "diff"])
@pytest.mark.parametrize("case", ["plain run", "damaged record", "live run"])
def test_no_older_run_is_picked_silently(repo, command, case):
    if case == "live run":
        repo.start("read end", "--undo", "--name", "live")
    repo.run("touch new", *RUN)
    if case == "plain run":
        repo.run("true")
    if case == "damaged record":
        repo.run("true", "--undo", "--name", "later")
        next(repo.home.rglob("later/checkpoints.json")).write_text("{")
    assert "name" in repo.hutch(command, check=125).stderr and repo.path("new").exists()
    repo.hutch(command, "r")


@pytest.mark.parametrize("flags", [RUN, DRAFT])
def test_a_database_moves_whole_and_never_while_it_is_open(repo, flags):
    repo.write(".gitignore", "dev.db*\n")
    with contextlib.closing(sqlite3.connect(repo.path("dev.db"))) as database:
        database.executescript("pragma journal_mode = wal; create table t as select zeroblob(2000000) as a")
    write = "import os, sqlite3; d = sqlite3.connect('dev.db'); d.execute('insert into t values (1)'); d.commit()"
    repo.python(write + "; os._exit(0)", *flags)
    words = ("undo", "r") if flags == RUN else ("apply", "d")
    with contextlib.closing(sqlite3.connect(repo.path("dev.db"))) as server:
        server.execute("select count(*) from t").fetchall()
        assert "database open" in repo.hutch(*words, check=None).stderr
    repo.hutch(*words, *(["--force"] if flags == RUN else []))
    with contextlib.closing(sqlite3.connect(repo.path("dev.db"))) as database:
        assert database.execute("pragma integrity_check").fetchall() == [("ok",)]
        assert database.execute("select count(*) from t").fetchall() == [(1 if flags == RUN else 2,)]


@pytest.mark.parametrize("harm", ["git clean -qxdf", "mv results archive", "echo x >> .git/info/exclude; mkdir x"])
def test_ignored_data_comes_back_even_if_it_is_too_large_to_copy(repo, harm):
    repo.write(".gitignore", "results/\n")
    repo.write("results/small", "small")
    repo.write("results/large", "large")
    os.truncate(repo.path("results/large"), 2**27)
    repo.run(harm, *RUN)
    repo.hutch("undo")
    assert repo.sh("ls; cat results/small; head -c 5 results/large") == "file\nresults\nsmalllarge"
    assert repo.path("results/large").stat().st_blocks < 100


def test_a_change_among_dependencies_is_named(repo):
    repo.write(".gitignore", "node_modules/\n")
    repo.write("node_modules/.bin/tsc", "old")
    assert "1 file changed" in repo.run("echo new > node_modules/.bin/tsc", *RUN).stderr
    assert ".bin/tsc" in repo.hutch("diff").stderr


def test_a_later_run_that_drops_a_held_change_leaves_its_copy(repo):
    repo.run("echo mine > .envrc", "--name", "first")
    repo.run("git clean -qfd")
    assert repo.out("ls -A") == ".git\nfile"
    repo.hutch("apply", "first", ".envrc")
    assert repo.path(".envrc").read_text() == "mine\n"


def test_the_start_of_a_run_that_wrecked_the_project_is_evicted_last(repo):
    harm = "rm -rf * .git/refs; for i in 1 2 3; do head -c 900k /dev/urandom > log$i; done"
    repo.run(harm, *RUN, "--undo-size", "3M")
    repo.run("true", "--undo", "--undo-size", "3M")
    repo.hutch("undo", "r")
    assert repo.sh(STATE) == "one\n"


@pytest.mark.parametrize("flags", [RUN, DRAFT])
def test_work_outside_the_project_is_kept_with_the_run(repo, flags):
    script = "git worktree add -q /tmp/x; echo work > /tmp/x/file; echo report > /tmp/report.md; touch /tmp/scratch"
    place = re.search(r"/tmp/report.md, /tmp/x were outside .* below (\S+)", repo.run(script, *flags).stderr)[1]
    assert repo.sh("ls tmp; cat tmp/x/file tmp/report.md", cwd=place) == "report.md\nx\nwork\nreport\n"


def test_undo_leaves_another_worktree_and_its_stash(repo):
    repo.sh("git worktree add -q ../linked")
    run = repo.start("touch new; read end", *RUN, cwd=repo.path("~/linked"))
    repo.sh("echo mine > file; git stash -q; git commit -q --allow-empty -m mine")
    run.communicate("\n")
    repo.hutch("undo", "r")
    assert repo.sh(STATE + "; git stash list --format=tformat:kept") == "mine\none\nkept\n"
    assert not repo.path("~/linked/new").exists()


def test_a_suspended_sandbox_and_a_dead_gateway_are_named(host):
    run = host.start("curl -s http://a.test >/dev/null; echo asked; read end", "--name", "r", "--allow", "b.test")
    assert run.stdout.readline() == "asked\n"
    os.kill(next(pid for pid in children(run.pid) if "hutch-gateway" in processes().get(pid, "")), signal.SIGKILL)
    wait_until(lambda: "gateway has ended" in host.hutch("why", "b.test", check=None).stderr)
    run.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, run.pid, os.WSTOPPED)
    assert "suspended" in host.hutch("exec", "r", "true", check=125).stderr
    run.send_signal(signal.SIGCONT)


def test_a_rebased_submodule_keeps_the_commit_that_its_parent_names(repo):
    repo.sh("git clone -q . ../origin; git -c protocol.file.allow=always submodule -q add ../origin sub")
    repo.run("git -C sub commit -q --allow-empty -m inner; git commit -qam bump", *DRAFT)
    repo.sh("git -C sub commit -q --allow-empty -m host")
    repo.hutch("apply", "d")
    assert repo.sh("git -C sub gc -q --prune=now; git -C sub log -1 --format=%s $(git rev-parse HEAD:sub)") == "inner\n"


@pytest.mark.parametrize("script", ["echo new > node_modules/x/index.js", "rm -r node_modules"])
def test_an_apply_is_undone_among_dependencies_too(repo, script):
    repo.write(".gitignore", "node_modules/\n")
    dependency = repo.write("node_modules/x/index.js", "old")
    repo.run(script, *DRAFT)
    assert dependency.read_text() == "old" and "applied 1 file" in repo.hutch("apply", "d").stdout
    repo.hutch("undo", "d")
    assert dependency.read_text() == "old"


def test_a_later_stash_stays_on_top_and_hides_no_commit(repo):
    repo.sh("touch other; git add other; git commit -qm other; echo old >> file; git stash -qm old")
    repo.run("git stash pop -q; git commit -qam popped", *RUN)
    repo.sh("echo mine > other; git stash -qm mine")
    assert " popped\n" in repo.hutch("undo").stdout
    assert repo.sh("git stash list --format=%s") == "On main: mine\nOn main: old\n"


def test_naming_paths_says_that_the_commits_wait(repo):
    repo.run("echo two > file; git commit -qam two", *DRAFT)
    assert "commits have not landed" in repo.hutch("apply", "d", "file").stdout
    repo.hutch("apply", "d")
    assert repo.sh(STATE) == "two\none\n"


@pytest.mark.parametrize("later", ["rm .env", "echo A=1 > .env"])
def test_a_draft_keeps_no_secret_that_the_host_has_since_dropped(repo, later):
    repo.run("touch new", *DRAFT)
    repo.write(".env", "API_KEY=fake-secret-0123456789\n")
    repo.hutch("rebase", "d")
    repo.hutch("fork", "d", "control")
    assert "fake-secret" in repo.out("cat .env", "--draft", "--name", "control", "--unhide", ".env")
    repo.sh(later)
    assert repo.out("cat file; grep -r fake-secret . || true", *DRAFT) == "one"


def test_a_folder_that_became_a_link_comes_back(repo):
    repo.write("src/a", "mine")
    repo.run("mv src elsewhere; ln -s elsewhere src", *RUN)
    repo.hutch("undo")
    assert repo.sh("ls; test ! -L src; cat src/a") == "file\nsrc\nmine"


@pytest.mark.parametrize("prunes", ["draft", "host"])
def test_a_prune_on_either_side_leaves_a_sound_repository(repo, prunes):
    repo.sh("git switch -qc old; git commit -q --allow-empty -m old; git switch -q main")
    prune = "git branch -qD old; git reflog expire --expire=now --all; git gc -q --prune=now"
    branch = "git branch new old"
    repo.run(prune if prunes == "draft" else branch, *DRAFT)
    repo.sh(branch if prunes == "draft" else prune)
    repo.hutch("apply", "d")
    assert repo.sh(STATE + " new") == "old\none\n"
