import json
import os
import random
import re
import time

import pytest

from harness import HUTCH, processes, wait_until, with_mounts
from trees import as_git_sees, lines, only_added_to, patch_copy, random_edits, tree

RUN = ("--undo", "--name", "r")


def labels(host, name="r"):
    return [one["label"] for one in json.loads(host.hutch("checkpoints", "--json", name).stdout)]


def runs(host):
    return [one["name"] for one in json.loads(host.hutch("checkpoints", "--json").stdout)]


def objects(host):
    return list(host.home.glob(".local/state/hutch/v1/projects/*/checkpoints/objects/*"))


def lived_in(repo):
    repo.write(".gitignore", ".env\nnode_modules/\nbuild/\n*.bin\n")
    for name in (".env", "untracked", "src/a", "node_modules/dep/index.js", "build/keep/tracked", "build/out/x"):
        repo.write(name, name + "\n")
    repo.write("model.bin", b"x" * 2**21)
    repo.write("tracked.bin", b"y" * 2**21)
    repo.sh("git add -f src .gitignore build/keep tracked.bin; git commit -qm two; echo edit >> file; git add file")


@pytest.mark.parametrize(
    "harm",
    [
        "rm -rf * .env .gitignore .git/* || true",
        "git reset -q --hard HEAD~; git clean -qfdx; git reflog expire --expire=now --all; git gc -q --prune=now",
        "echo '*' > .gitignore; echo x > src/a; git rm -q --cached -r src; chmod 0 src; ln -sf /etc/passwd .env",
    ],
)
def test_undo_restores_all_but_what_it_said_it_left_out(repo, harm):
    lived_in(repo)
    before = tree(repo.project)
    said = repo.run(harm, *RUN, "--unhide", ".env").stderr
    assert "undo leaves out what is a tool's to rebuild: node_modules/\n" in said and "hutch undo r" in said
    assert ".env" in repo.hutch("diff", "--stat").stdout
    result = repo.hutch("undo")
    after = only_added_to(before, tree(repo.project))
    missing = set(before) - set(after)
    assert all(path.startswith("node_modules") for path in missing)
    assert bool(missing) == ("no copy of what is a tool's to rebuild: node_modules/" in result.stderr)
    assert after == {path: before[path] for path in set(before) - missing}
    assert repo.sh("git fsck --strict; git status --short") == "M  file\n?? untracked\n"


def test_undo_works_when_the_project_is_gone_and_can_be_undone(repo):
    before = tree(repo.project)
    repo.run("echo two >> file; git commit -qam two; mkfifo pipe", *RUN)
    after = tree(repo.project)
    assert re.search(r"main: \w+ to \w+\n  \w+ two\n", repo.hutch("diff", "--stat", "r").stdout)
    way_back = re.search("hutch (undo r --to .*)", repo.hutch("undo").stdout)[1]
    assert only_added_to(before, tree(repo.project)) == before
    assert repo.hutch(*way_back.split()).stderr == "" and only_added_to(after, tree(repo.project)) == after
    repo.sh("rm -rf $PWD")
    assert "if you moved that" in repo.hutch("undo", "r", cwd=repo.home, check=125).stderr
    repo.hutch("undo", "--force", "r", cwd=repo.home)
    assert tree(repo.project) == before and labels(repo) == ["start", "end", "undo-1", "undo-2", "undo-3"]


def test_later_work_is_named_and_left_unless_forced(repo):
    repo.write("other", "other\n")
    before = tree(repo.project)
    repo.run("echo run >> file; echo run >> other; mkdir new; touch new/run; git commit -qam run", *RUN)
    time.sleep(0.02)
    repo.sh("touch file; git status; echo mine >> other; touch new/mine")
    assert "+mine" not in repo.hutch("diff").stdout
    result = repo.hutch("undo")
    assert re.search("after the run ended.*--force.*: new/mine, other$", result.stderr)
    assert (
        repo.sh("cat file other; ls new; git log --format=%s; git diff --cached")
        == "one\nother\nrun\nmine\nmine\none\n"
    )
    repo.hutch("undo", "--force")
    assert {**only_added_to(before, tree(repo.project)), ".git/index": None} == {**before, ".git/index": None}
    repo.hutch("undo", "--to", "undo-2")
    assert repo.path("other").read_text() == "other\nrun\nmine\n"


def test_a_later_commit_stops_an_undo_and_outlives_a_forced_one(repo):
    repo.run("echo run > new; git add new; git commit -qm run", *RUN)
    repo.sh("git branch mine; git commit -q --allow-empty -m mine")
    assert "nothing was changed: you have staged, committed" in repo.hutch("undo", check=125).stderr
    assert repo.sh("git status -s; git log --format=%s") == "mine\nrun\none\n"
    assert re.search(r"stay at refs/hutch/r/undo-1/main:\n  \w+ mine\n", repo.hutch("undo", "--force").stdout)
    assert repo.sh("git fsck --strict; git status -s; git log --format=%s") == "one\n"
    assert repo.sh("git log --format=%s refs/hutch/r/undo-1/main") == "mine\nrun\none\n"


def test_some_paths_go_back_from_anywhere_in_the_project(repo):
    for name in ("a/b/c", "a/b/d", "e"):
        repo.write(name, "old")
    repo.run("rm -r a; echo new > e; mkdir sub", *RUN)
    repo.hutch("undo", "--", "../a/b/c", cwd=repo.path("sub"))
    assert repo.sh("find a e -type f; cat e") == "a/b/c\ne\nnew\n"
    assert "neither" in repo.hutch("undo", "r", "typo", check=125).stderr
    assert "write -- e" in repo.hutch("undo", "e", check=125).stderr


def test_removing_gitignore_does_not_make_undo_take_an_ignored_folder(repo):
    lived_in(repo)
    repo.run("rm .gitignore; mkdir -p fresh/build; echo build > fresh/.gitignore; touch fresh/build/x", *RUN)
    assert "--all: fresh/build/" in repo.hutch("diff").stderr
    repo.hutch("undo")
    assert repo.path("node_modules/dep/index.js").exists() and repo.path("build/out/x").exists()
    assert not repo.path("fresh").exists()


def test_a_live_run_has_checkpoints_and_can_be_taken_back(repo):
    run = repo.start("echo a > file; hutch checkpoint; echo b > file; hutch checkpoint mine; read x; cat file", *RUN)
    assert [run.stdout.readline() for _ in range(2)] == ["turn-1\n", "mine\n"]
    assert repo.hutch("checkpoint", "r", "ours").stdout == "ours\n" and repo.hutch("checkpoint").stdout == "saved-1\n"
    assert "already" in repo.hutch("checkpoint", "r", "ours", check=125).stderr
    assert "-a\n+b\n" in repo.hutch("diff", "--from", "turn-1").stdout
    assert "is live" in repo.hutch("discard", "r", check=125).stderr
    repo.hutch("undo", "--to", "turn-1")
    assert run.communicate("\n")[0] == "a\n"


def test_the_command_cannot_reach_change_or_evict_the_first(repo):
    repo.run("echo earlier > file", "--undo", "--name", "earlier")
    before = tree(repo.project)
    script = """set +e; cat ~/.local/state/hutch/v1/projects/*/checkpoints/objects/* ; hutch checkpoint start
        head -c 3M /dev/urandom > junk; hutch checkpoint; mv junk file; hutch request --allow a.test
        rm -r .git/refs; for i in 1 2 3 4 5 6; do hutch checkpoint; done; true"""
    result = repo.run(script, *RUN, "--undo-size", "2M", "--rw", "~/.local")
    for refusal in ("Permission denied|No such file", "hutch's own", "reached their 2.0 MiB", "at most", "no --ask"):
        assert re.search(refusal, result.stderr)
    assert result.stdout == "" and runs(repo) == ["r", "earlier"]
    assert "what no checkpoint has a copy of is in" in repo.hutch("undo").stdout
    assert tree(repo.project) == before


def test_a_file_that_was_planted_during_the_run_comes_back_only_by_name(repo):
    hook = "inner/.git/hooks/pre-commit"  # An empty one stays on the host while the run lasts.
    repo.run(f"git init -q inner; touch {hook} inner/a; hutch checkpoint; rm -rf inner", *RUN)
    assert hook in repo.hutch("undo", "--to", "turn-1").stderr
    assert repo.path("inner/a").exists() and not repo.path(hook).exists()
    repo.hutch("undo", "--to", "turn-1", "--", hook)
    assert repo.path(hook).exists()


def test_a_write_through_a_mapping_after_a_checkpoint_is_seen(repo):
    code = (
        "import mmap, os, time; m = mmap.mmap(os.open('file', os.O_RDWR), 0); m[0:1] = b'o'; time.sleep(.05);"
        "assert os.system('hutch checkpoint') == 0; m[0:1] = b'X'"
    )
    repo.python(code, *RUN)
    assert "+Xne" in repo.hutch("diff").stdout


def test_held_changes_show_beside_the_runs_own(repo):
    repo.run("echo two > file; echo x > .git/hooks/pre-commit", *RUN)
    patch = repo.hutch("diff", "r").stdout
    assert "+two" in patch and "b/.git/hooks/pre-commit" in patch
    assert "they stay in the draft r" in repo.hutch("undo").stdout
    assert repo.out("ls .git/hooks/pre-commit 2>/dev/null || echo none") == "none"
    repo.hutch("discard", "r")
    assert labels(repo)[0] == "start"


def test_a_killed_run_still_gets_its_last_checkpoint(repo):
    before, others = tree(repo.project), set(processes())
    run = repo.start("rm file; touch junk; echo done; read x", *RUN)
    assert run.stdout.readline() == "done\n"
    run.kill()
    wait_until(lambda: set(processes()) <= others)
    repo.write("mine")
    assert "mine" in repo.hutch("undo").stderr
    assert {**before, "mine": tree(repo.project)["mine"]} == tree(repo.project)


def test_the_short_form_has_undo_and_a_large_project_is_told_first(repo):
    repo.profile("writer", 'command = ["touch"]')
    assert "hutch undo" in repo.hutch("writer", "a").stderr and repo.hutch("--no-undo", "writer", "b").stderr == ""
    assert len(runs(repo)) == 1 and repo.plan()["undo"] is None and repo.plan("--undo")["undo"]["size"] == 5 * 2**30
    repo.write("large", os.urandom(2**21))
    stored = len(objects(repo))
    refusal = repo.run("touch ran", "--undo", "--undo-size", "1M", check=125).stderr
    assert "over the 1.0 MiB" in refusal and "--no-undo" in refusal and not repo.path("ran").exists()
    assert "can't be undone" in repo.hutch("--undo-size", "1M", "writer", "ran").stderr and repo.path("ran").exists()
    assert len(runs(repo)) == 1 and len(objects(repo)) < stored + 5


def test_the_store_is_shared_bounded_and_emptied(host):
    host.write("same", os.urandom(2**20))
    for name in "abcdef":
        said = host.run("head -c 1M /dev/urandom > own", "--undo", "--undo-size", "5M", "--name", name).stderr
        assert sum(path.stat().st_size for path in objects(host)) < 5.1 * 2**20
    assert "to make room" in said and runs(host)[:2] == ["f", "e"] and "a" not in runs(host)
    host.hutch("undo", "f")
    assert "now those of f.1" in host.run("true", "--undo", "--undo-keep", "1ms", "--name", "f").stderr
    time.sleep(0.01)  # A fast machine gets to gc before they have expired.
    host.hutch("gc")
    assert "f" not in runs(host) and "f.1" in runs(host)
    host.hutch("gc", "--checkpoints")
    assert runs(host) == [] and objects(host) == []


def test_a_damaged_copy_is_never_restored(host):
    host.write("a", "precious")
    host.write("b", "whole")
    host.run("echo x > a; rm b", *RUN)
    (stored,) = [path for path in objects(host) if path.read_bytes() == b"precious"]
    stored.chmod(0o600)
    stored.write_text("precio\0\0")
    assert "damaged or was removed: a" in host.hutch("undo", check=1).stderr and host.sh("cat a b") == "x\nwhole"


def test_a_full_disk_refuses_a_run_and_does_not_stop_an_undo(host):
    host.prefix = with_mounts(f"mount -t tmpfs -o size=8m small {host.home}; mkdir {host.project}; cd {host.project}")
    script = """head -c 5M /dev/urandom > large; ! hutch run --undo touch ran 2>&1; rm large; echo old > file
        hutch run --undo sh -c 'echo new > file; cat /dev/urandom > junk' || true
        hutch undo --force >&2; ls; cat file"""
    assert re.fullmatch("hutch: cannot take a checkpoint: .*no space left.*\nfile\nold\n", host.sh(script))


def test_reflinks_are_asked_for(host):
    host.write("large", os.urandom(2**20))
    log = host.root / "trace"
    host.call(["strace", "-f", "-o", log, "-e", "trace=ioctl", HUTCH, "run", "--undo", "true"])
    assert "FICLONE" in log.read_text()


def test_undo_by_file_and_by_hunk(host):
    for name in "abc":
        host.write(name, lines(40))
    host.run("sed -i 's/^2$/two/; s/^39$/end/' a b c", *RUN)
    assert "ended before" in host.hutch("undo", "-i", input="y\n", check=125).stderr
    host.hutch("undo", "-i", input="y\nwhat\nh\nn\ny\nn\n")
    assert [host.path(name).read_text() for name in "abc"] == [
        lines(40),
        lines(40, at_2="two"),
        lines(40, at_2="two", at_39="end"),
    ]
    assert host.hutch("undo").stderr == "" and host.path("b").read_text() == lines(40)


def test_a_run_is_forked_from_any_checkpoint(repo):
    repo.run(
        "echo a > file; git commit -qam a; hutch checkpoint; echo b > file; mkdir d; touch d/e; git commit -qam b", *RUN
    )
    after = tree(repo.project)
    for label, expected in (("start", "one\nfile\none"), ("turn-1", "a\nfile\na\none")):
        repo.hutch("fork", "r", label, "--from", label)
        assert repo.out("cat file; ls; git status --short; git log --format=%s", "--draft", "--name", label) == expected
    assert tree(repo.project) == after
    repo.hutch("apply", "turn-1")
    assert repo.sh("git fsck --no-dangling; git status --short; git log --format=%s; ls") == "a\none\nfile\n"


@pytest.mark.parametrize("seed", range(30))
def test_random_edits_then_undo_give_back_the_identical_tree(host, seed):
    rng = random.Random(seed)
    host.sh(random_edits(rng, 30))
    start = tree(host.project)
    host.sh("cp -a . ../copy")
    run = host.start(f"({random_edits(rng, 15)}); echo; read x; {random_edits(rng, 15)}", *RUN)
    run.stdout.readline()
    middle = tree(host.project)
    host.hutch("checkpoint", "r", "middle")
    run.communicate("\n")
    end = tree(host.project)
    patch_copy(host, "r")
    assert as_git_sees(tree(host.home / "copy")) == as_git_sees(end)
    for label, expected in (("start", start), ("middle", middle), ("end", end), ("start", start)):
        assert host.hutch("undo", "--to", label).stderr == "" and tree(host.project) == expected
