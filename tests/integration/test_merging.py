"""Drafts beside a host that goes on working: merges, git's data, live applies, forks and large changes."""

import json
import random
import re
import signal
import time

import pytest

from harness import HUTCH, use_current_git, wait_until, with_mounts
from terminal import Terminal
from trees import as_git_sees, lines, patch_copy, random_edits, tree

DRAFT = ("--draft", "--name", "d")
STATE = "git fsck --strict --no-dangling; git status --short; git log --format=%s"


def both(host, inside, on_host, during=True, **options):
    run = host.start(f"{inside}; echo edited; read end", *DRAFT, **options)
    assert run.stdout.readline() == "edited\n"
    for step in (lambda: host.sh(on_host, **options), lambda: run.communicate("\n"))[:: 1 if during else -1]:
        step()


class Shell:
    """A live draft that runs one line after another."""

    def __init__(self, host):
        self.run = host.start('while read -r line; do (eval "$line") >&2; echo $?; done', *DRAFT)

    def __call__(self, line):
        print(line, file=self.run.stdin, flush=True)
        assert self.run.stdout.readline() == "0\n"

    def finish(self):
        self.run.communicate("")


@pytest.mark.parametrize("during", [True, False])
def test_a_diff_has_only_the_drafts_edit_and_a_merge_has_both(host, during):
    host.write("file", lines(50))
    both(host, "sed -i s/^40$/draft/ file; chmod +x file", "sed -i s/^2$/host/ file", during)
    patch = host.hutch("diff", "d").stdout
    assert "+draft" in patch and "host" not in patch
    assert "hutch apply --merge d" in host.hutch("apply", "d", check=125).stderr
    assert "1 of them merged" in host.hutch("apply", "--merge", "d").stdout
    assert tree(host.project) == {"file": ("0o100755", lines(50, at_2="host", at_40="draft").encode())}
    assert host.hutch("diff", "d").stdout == "" and host.out("sed -n 2p file", *DRAFT) == "host"


def test_a_real_conflict_changes_nothing_unless_markers_are_asked_for(host):
    for name in ("file", "gone", "binary"):
        host.write(name, lines(5))
    both(
        host,
        r"sed -i s/3/draft/ file gone; printf '\0a' > binary; touch new",
        r"sed -i s/3/host/ file; rm gone; printf '\0b' > binary",
    )
    before = tree(host.project)
    refusal = host.hutch("apply", "--merge", "d", check=125).stderr
    assert all(reason in refusal for reason in ("same lines", "the host removed it", "it is binary"))
    assert host.hutch("apply", "--markers", "d", check=125) and tree(host.project) == before
    assert "conflict markers" in host.hutch("apply", "--markers", "d", "file", check=1).stderr
    marked = lines(5, at_3="<<<<<<< host\nhost\n=======\ndraft\n>>>>>>> draft")
    host.hutch("apply", "--markers", "d", "file")
    assert host.path("file").read_text() == marked


def test_a_merge_keeps_the_hosts_file_in_a_folder_that_the_draft_removed(host):
    host.write("old/a")
    both(host, "rm -r old", "touch old/mine")
    host.hutch("apply", "--merge", "d")
    assert list(tree(host.project)) == ["old", "old/mine"]


def test_a_merge_reads_no_configuration_of_the_projects(repo):
    repo.write("file", lines(20))
    repo.sh(
        "git config merge.x.driver 'touch ~/ran'; git config merge.conflictStyle bad; echo '* merge=x' > .gitattributes"
    )
    both(repo, "sed -i s/^19$/draft/ file", "sed -i s/^2$/host/ file")
    repo.hutch("apply", "--merge", "d")
    assert repo.path("file").read_text() == lines(20, at_2="host", at_19="draft") and not repo.path("~/ran").exists()


def test_a_file_in_an_ignored_folder_merges(host):
    host.write(".gitignore", "out/\n")
    host.write("out/file", lines(50))
    both(host, "sed -i s/^40$/draft/ out/file", "sed -i s/^2$/host/ out/file")
    assert "host" not in host.hutch("diff", "d", "out").stdout
    host.hutch("apply", "--merge", "d")
    assert host.path("out/file").read_text() == lines(50, at_2="host", at_40="draft")


def test_a_draft_stays_frozen_until_it_is_rebased(host):
    host.write("a", "old\n")
    host.write("b", "old\n")
    host.run("touch a new", *DRAFT)
    host.sh("echo host > a; echo host > b")
    assert host.out("cat a b", *DRAFT) == "old\nold"
    host.hutch("rebase", "d")
    host.run("echo draft >> b", *DRAFT)
    host.hutch("apply", "d")
    assert host.sh("cat a b") == "host\nhost\ndraft\n"


@pytest.mark.parametrize("git", ["debian", "current"])
@pytest.mark.parametrize("during", [True, False])
@pytest.mark.parametrize(
    "inside, on_host, state, branch",
    [
        ("true", "sleep .02; touch other; git status", "draft\nother\none\n", "main"),
        ("true", "echo x > other; git commit -qam host", "draft\nhost\nother\none\n", "main"),
        ("git switch -qc topic", "echo x > other; git commit -qam host", "host\nother\none\n", "topic"),
        ("true", "git switch -qc mine", "other\none\n", "main"),
        ("true", "echo x > other; git add other", "M  other\ndraft\nother\none\n", "main"),
        ("true", "echo x >> file; git commit -qam host", "host\nother\none\n", "hutch/d"),
        ("git switch -q --detach", "git commit -q --allow-empty -m host; git gc -q", "host\nother\none\n", "hutch/d"),
    ],
)
def test_commits_land_whatever_the_host_did_with_git(repo, git, during, inside, on_host, state, branch):
    if git == "current":
        use_current_git(repo)
    repo.sh("touch other; git add other; git commit -qm other")
    both(repo, f"{inside}; echo two >> file; git commit -qam draft", on_host, during)
    assert re.search(r"\w+ draft", repo.hutch("diff", "d").stderr)
    said = repo.hutch("apply", "d", check=int(branch == "hutch/d")).stdout
    assert repo.sh(STATE) == state and repo.sh(f"git log -1 --format=%s {branch}") == "draft\n"
    if "draft" in state:
        assert repo.hutch("diff", "d").stdout == "" and "0 files" in repo.hutch("apply", "d").stdout
    else:
        assert branch in said and "no file was touched" in said


def test_a_drafts_gc_and_git_status_cost_the_host_nothing(repo):
    both(
        repo, "git gc -q --prune=now; touch file; git status -s; echo new > new", "git commit -q --allow-empty -m host"
    )
    repo.hutch("apply", "d")
    assert repo.sh(STATE + "; git branch") == "?? new\nhost\none\n* main\n"


def test_a_draft_never_replaces_an_object(repo):
    repo.run("for f in .git/objects/??/*; do rm -f $f; echo junk > $f; done", *DRAFT)
    repo.hutch("apply", "d")
    assert repo.sh(STATE) == "one\n"


@pytest.mark.parametrize("kind", ["worktree", "submodule"])
@pytest.mark.parametrize("host_commits", [False, True])
def test_a_draft_of_a_checkout_whose_git_directory_is_elsewhere(repo, kind, host_commits):
    if kind == "worktree":
        repo.sh("git worktree add -q ../linked")
    else:
        repo.sh("git clone -q . ../origin; git -c protocol.file.allow=always submodule -q add ../origin linked")
    place = repo.path("~/linked" if kind == "worktree" else "linked")
    before = tree(repo.path(".git"))
    hook = "$(git rev-parse --git-common-dir)/hooks/pre-push"
    repo.run(f"echo two >> file; git commit -qam two; git gc -q; echo x > {hook}", *DRAFT, cwd=place)
    assert tree(repo.path(".git")) == before
    repo.hutch("fork", "d", "e")
    assert repo.out(f"rm {hook}; git log --format=%s", "--draft", "--name", "e", cwd=place) == "two\none"
    assert "bypass" in repo.refusal(
        "--draft", "--rw", repo.sh("git rev-parse --git-common-dir", cwd=place).strip(), cwd=place
    )
    assert "hooks/pre-push: it is protected" in repo.hutch("apply", "d", check=125).stderr
    if host_commits:
        repo.sh("git commit -q --allow-empty -m host", cwd=place)
    repo.hutch("apply", "e")
    assert repo.sh(STATE, cwd=place) == ("two\nhost\none\n" if host_commits else "two\none\n")


def test_a_submodules_commits_land_from_a_draft_of_its_parent(repo):
    repo.sh("git clone -q . ../origin; git -c protocol.file.allow=always submodule -q add ../origin sub")
    both(repo, "cd sub; echo two >> file; git commit -qam two", "git -C sub commit -q --allow-empty -m host")
    assert "in .git/modules/sub were rebased" in repo.hutch("apply", "d").stdout
    assert repo.sh("cd sub; " + STATE) == "two\nhost\none\n"


def test_a_live_draft_is_applied_again_and_again(repo):
    repo.write("file", lines(30))
    inside = Shell(repo)
    inside("sed -i s/^1$/first/ file; mkdir -p new/in; touch new/in/a new/b; git add -A; git commit -qm a")
    repo.hutch("apply", "d")
    assert repo.sh(STATE) == "a\none\n" and repo.hutch("diff", "d").stdout == ""
    inside("sed -i s/^10$/second/ file; rm new/b; touch new/c; git add -A; git commit -qm b")
    repo.hutch("apply", "d")
    assert repo.sh(STATE + "; ls new") == "b\na\none\nc\nin\n"
    repo.sh("sed -i s/^20$/host/ file")
    for number in (29, 30):
        inside(f"sed -i s/^{number}$/draft/ file")
        repo.hutch("apply", "--merge", "d")
    assert repo.path("file").read_text() == lines(
        30, at_1="first", at_10="second", at_20="host", at_29="draft", at_30="draft"
    )
    inside("rm -r new/in")
    inside.finish()
    assert repo.out("ls new", *DRAFT) == "c"
    repo.hutch("apply", "d")
    assert repo.sh("ls new; sed -n 20p file") == "c\nhost\n"


def test_a_live_apply_beside_a_committing_draft_leaves_a_sound_repository(repo):
    run = repo.start("for i in $(seq 40); do echo $i > f$i; git add .; git commit -qm $i; sleep .05; done", *DRAFT)
    while run.poll() is None:
        repo.hutch("apply", "d", check=None)
        repo.sh("git fsck --strict")
    repo.hutch("apply", "d")
    assert repo.sh("git fsck --strict --no-dangling; git status --short; git log -1 --format=%s") == "40\n"


@pytest.mark.parametrize("seed", range(15))
def test_random_edits_land_while_the_draft_runs(host, seed):
    rng = random.Random(seed)
    host.sh(random_edits(rng, 30) + "; cp -a . ../plain")
    inside = Shell(host)
    for _ in range(4):
        edits = random_edits(rng, 10)
        inside(edits)
        host.sh(edits, cwd=host.home / "plain")
        host.hutch("apply", "d")
        assert tree(host.project) == tree(host.home / "plain")


@pytest.mark.parametrize("seed", range(25))
def test_diff_then_git_apply_equals_apply(host, seed):
    rng = random.Random(seed)
    host.sh(random_edits(rng, 30) + "; cp -a . ../copy")
    host.run(random_edits(rng, 20), *DRAFT)
    patch_copy(host, "d")
    host.hutch("apply", "d")
    assert as_git_sees(tree(host.home / "copy")) == as_git_sees(tree(host.project))


def test_forks_are_independent_and_a_draft_goes_back_to_a_checkpoint(host):
    for name in ("file", "gone", "dir/old"):
        host.write(name, lines(20))
    inside = Shell(host)
    inside("sed -i s/^19$/first/ file; rm -r gone dir; mkdir dir; ln -s x dir/link")
    host.hutch("checkpoint", "d", "first")
    inside("echo later >> file; touch later")
    assert re.findall(r"^[-+]\w+|b/later", host.hutch("diff", "d", "--from", "first").stdout, re.M) == [
        "+later",
        "b/later",
    ]
    host.hutch("fork", "d", "now")
    host.hutch("fork", "d", "then", "--from", "first")
    assert "a draft is named now" in host.hutch("fork", "d", "now", check=125).stderr
    assert "in use" in host.hutch("undo", "d", check=125).stderr
    inside("echo only > file")
    inside.finish()
    show = "find . -mindepth 1 | sort | xargs; tail -n 1 file"
    assert host.out(show, "--draft", "--name", "now") == "./dir ./dir/link ./file ./later\nlater"
    host.hutch("undo", "d", "--to", "first")
    assert host.out(show, *DRAFT) == "./dir ./dir/link ./file\n20"
    host.hutch("undo", "d", "--to", "undo-1")
    assert host.out("cat file", *DRAFT) == "only"
    host.hutch("discard", "d")
    host.hutch("gc", "--checkpoints")
    host.sh("sed -i s/^2$/host/ file")
    host.hutch("apply", "--merge", "then")
    assert host.path("file").read_text() == lines(20, at_2="host", at_19="first") and not host.path("gone").exists()
    assert [draft["name"] for draft in json.loads(host.hutch("drafts", "--json").stdout)] == ["now", "then"]


def test_apply_by_file_and_by_hunk(repo):
    for name in ("a", "b", "old/c", "old/d"):
        repo.write(name, lines(40)[:-1])
    repo.run("sed -i 's/^2$/two/; s/^40$/end/' a b; rm -r old; echo x > .envrc; git add a", *DRAFT)
    asked = repo.hutch("apply", "-i", "d", input="n\nh\nn\ny\ny\ny\nq\n").stdout
    assert "apply .envrc, which is protected?" in asked
    assert repo.path("a").read_text() == lines(40, at_40="end")[:-1] and "two" in repo.path("b").read_text()
    assert repo.sh("ls -A . old; git diff --cached").split() == [".:", ".git", "a", "b", "file", "old", "old:", "d"]
    assert re.findall(r"^\+\w+", repo.hutch("diff", "d").stdout, re.M) == ["+x", "+two"]
    repo.hutch("apply", "-i", "d", input="y\na\n")
    assert repo.path(".envrc").exists() and "two" in repo.path("a").read_text() and not repo.path("old").exists()


def test_undo_leaves_a_draft_alone_once_the_checkpoints_of_its_apply_are_gone(host):
    host.run("touch first", *DRAFT)
    host.hutch("apply", "d")
    host.run("touch later", *DRAFT)
    host.hutch("gc", "--checkpoints")
    assert "can't be taken back" in host.hutch("undo", "d", check=125).stderr
    assert host.path("first").exists() and "later" in host.hutch("diff", "--stat", "d").stdout
    host.hutch("undo", "d", "--to", "start")
    assert "later" not in host.hutch("diff", "--stat", "d").stdout


def test_undo_doesnt_claim_that_a_commit_leaves_when_it_cant_tell(repo):
    repo.sh("git commit -q --allow-empty -m two")
    repo.run("git reset -q --hard HEAD~1; git reflog expire --expire=now --all; git gc -q --prune=now", "--undo")
    said = repo.hutch("undo")
    assert "commits may leave main" in said.stdout + said.stderr and repo.sh("git log --format=%s") == "two\none\n"


def test_a_build_is_summed_up_after_the_source(repo):
    repo.write(".gitignore", "out/\n*.o\n.env\n.envrc\n")
    repo.write(".env", "old\n")
    build = "mkdir out; touch out/1 out/2 a.o; echo new | tee .env .envrc zz >> file; echo file >> .gitignore"
    repo.run(build, *DRAFT, "--unhide", ".env")
    result = repo.hutch("diff", "d")
    assert re.findall(r"^\+\+\+ b/(.*)", result.stdout, re.M) == [".envrc", ".gitignore", "file", "zz", ".env"]
    assert "--all: a.o, out/ (2 files, 0 B)" in result.stderr
    assert "out/1" in repo.hutch("diff", "d", "out").stdout and "a.o" in repo.hutch("diff", "--all", "d").stdout


def test_a_terminal_gets_a_pager_and_questions(host):
    host.run("seq 500 > file", *DRAFT)
    terminal = Terminal(host)
    terminal.enter("hutch diff d; echo status $?")
    terminal.expect("+20")
    assert "+500" not in terminal.screen() and "\x1b[32m" in terminal.tmux("capture-pane", "-pe")
    terminal.press("q")
    terminal.expect("status 0")
    terminal.enter("hutch apply -i d")
    terminal.expect("apply file? [y]es")
    terminal.enter("y")
    terminal.expect("applied 1 file")


def test_the_pager_is_not_one_that_a_run_planted(host):
    host.run(r"mkdir bin; printf '#!/bin/sh\necho planted pager\n' > bin/view; chmod +x bin/view")
    host.script("~/bin/view", "cat > /dev/null; echo own pager")
    host.run("echo new > file", *DRAFT)
    terminal = Terminal(host)
    terminal.enter("PATH=$PWD/bin:$HOME/bin:$PATH; PAGER=view hutch diff d; view < /dev/null")
    terminal.expect("planted pager")
    terminal.expect("own pager")
    assert terminal.screen().index("own pager") < terminal.screen().index("planted pager")


def test_large_files_are_reviewed_in_little_memory_and_ctrl_c_leaves_nothing(host):
    host.run("truncate -s 1G huge; for i in $(seq 30); do seq $i 700000 > text$i; done", *DRAFT)
    before = host.sh(listing := "find ~/.local/state | sort")
    host.prefix = ["prlimit", f"--data={100 * 2**20}", f"--fsize={2**23}"]
    assert re.search(r"huge +1.0 GiB\n new +text1 +\+700000", host.hutch("diff", "--stat", "d").stdout)
    patch = host.hutch("diff", "d", "text1").stdout
    assert host.call(["git", "apply", "--numstat"], input=patch).stdout == "700000\t0\ttext1\n"
    diff = host.spawn([HUTCH, "diff", "d"])
    diff.stdout.read(1000)
    time.sleep(0.1)
    diff.send_signal(signal.SIGINT)
    assert diff.wait() == -signal.SIGINT
    wait_until(lambda: host.sh(listing) == before)


def test_what_is_too_deep_is_named_and_the_rest_lands(host):
    deep = "import os; top = os.getcwd(); open('file', 'w').write('new')\n"
    deep += "for name, depth in (('a', 1100), ('b' * 200, 30)):\n os.chdir(top)\n"
    deep += " for _ in range(depth): os.mkdir(name); os.chdir(name)\n open('x', 'w')"
    host.prefix = ["prlimit", "--nofile=1024"]
    host.python(deep, *DRAFT)
    result = host.hutch("diff", "d")
    assert "+new" in result.stdout and result.stderr.count("too deeply") == 2
    assert host.hutch("apply", "d").stdout.count("too deeply") == 2 and host.path("file").read_text() == "new"
    host.hutch("discard", "d")
    host.sh("rm -rf a b*")


@pytest.mark.parametrize("full", [".", ".local"])
def test_a_draft_that_filled_its_disk_is_reviewed_and_applied(host, full):
    place = host.home / full
    host.prefix = with_mounts(
        f"mkdir -p {place}; mount -t tmpfs -o size=4m small {place}; mkdir -p {host.project}; cd {host.project}"
    )
    script = """echo old > file; hutch run --draft --name d sh -c 'echo new > file; cat /dev/urandom > junk' || true
        cat /dev/zero > ~/.local/rest || true; ! hutch run --draft --name e true
        hutch diff d file | tail -n 1; hutch apply d >&2; cat file; test -s junk; ls ~/.local/state/hutch/v1/drafts"""
    assert host.sh(script) == "+new\nnew\nd\n"


@pytest.mark.parametrize("on_host", ["touch other; git add other", "echo host >> src/a"])
def test_a_drafts_rename_lands_on_the_hosts_later_commit(repo, on_host):
    repo.write("src/a", lines(9))
    repo.sh("git add -A; git commit -qm src")
    repo.run("git mv src lib; git commit -qm moved", *DRAFT)
    repo.sh(f"{on_host}; git commit -qam host")
    wanted = repo.path("src/a").read_text()
    repo.hutch("apply", "d")
    assert repo.path("lib/a").read_text() == wanted and repo.sh("git status --short") == ""


def test_a_directory_is_renamed_in_a_draft(repo):
    for name in ("a/in/x", "b/y", "c/z", "d/w"):
        repo.write(name, name)
    repo.sh("git add .; git commit -qm dirs; chmod 750 a/in; ln -s x a/in/link")
    code = "import os, ctypes; os.rename('b', 'b2'); assert ctypes.CDLL(None).renameat2(-100, b'c', -100, b'd', 2) == 0"
    script = (
        f'touch a/new; git mv a a2; git commit -qm moved; python3 -c "{code}"; ! perl -e "rename q(b2), q(c) or die"'
    )
    repo.sh(f"cp -a . ../plain; cd ../plain; {script}")
    repo.run(script, *DRAFT)
    repo.hutch("apply", "d")
    files = [
        {k: v for k, v in tree(top).items() if not k.startswith(".git")} for top in (repo.project, repo.home / "plain")
    ]
    assert files[0] == files[1] and repo.sh("git ls-files a2") == "a2/in/x\n"
