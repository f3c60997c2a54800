import json
import os
import random
import re

import pytest

from harness import HUTCH, wait_until, with_mounts
from trees import random_edits, tree

DRAFT = ("--draft", "--name", "d")
EVERY_KIND = r"""
    echo more >> changed; echo new > 'new é file'; rm deleted; printf '\0\1\2' > binary; chmod +x mode
    ln -sfn elsewhere link; rm -r replaced; mkdir replaced; echo b > replaced/b
    rm -r was-dir; echo file > was-dir; rm was-file; mkdir -p was-file/in; echo x > was-file/in/x; : > empty
"""


def add_files(host):
    for name in ("changed", "deleted", "binary", "mode", "replaced/a", "replaced/b", "was-dir/a", "was-file", "same"):
        host.write(name, name + "\n")
    host.path("link").symlink_to("same")


def plain_copy(host, script):
    host.sh(f"rm -rf ../plain; cp -a . ../plain; cd ../plain; {script}")
    return tree(host.home / "plain")


def test_the_project_is_untouched_until_apply_and_a_draft_continues(host):
    add_files(host)
    before, expected = tree(host.project), plain_copy(host, EVERY_KIND + "echo again >> changed")
    summary = host.run(EVERY_KIND, "-p", "strict", "--name", "d").stderr
    assert "13 files changed" in summary and "hutch diff d" in summary
    assert host.out("echo again >> changed; cat changed", *DRAFT) == "changed\nmore\nagain"
    assert tree(host.project) == before
    assert [draft["name"] for draft in json.loads(host.hutch("drafts", "--json").stdout)] == ["d"]
    kept = re.search("is in (.*) until", host.hutch("apply", "d").stdout)[1]
    assert tree(host.project) == expected and host.path(kept + "/deleted").read_text() == "deleted\n"
    assert host.hutch("diff", "d").stdout == ""
    host.hutch("discard", "d")
    assert not os.path.exists(kept) and host.hutch("drafts", "--json").stdout == "[]\n"


def test_drafts_run_side_by_side_but_each_only_once(host):
    first = host.start("echo one > one; read end", *DRAFT)
    wait_until(lambda: host.hutch("diff", "d").stdout)
    assert host.out("ls; echo two > two", "--draft", "--name", "e") == ""
    assert "in use" in host.hutch("discard", "d", check=125).stderr
    first.communicate("\n")
    assert "a draft is named d" in host.hutch("run", "--name", "d", "true", check=125).stderr
    for name in "de":
        host.hutch("apply", name)
    assert sorted(tree(host.project)) == ["one", "two"]


def test_git_accepts_the_patch(host):
    add_files(host)
    script = EVERY_KIND + r"printf 'a\033[2Jb\n' > escapes; printf x > $(printf 'na\033me'); rm same; ln -s mode same"
    expected = plain_copy(host, script)
    host.run(script, *DRAFT)
    patch = host.hutch("diff", "d").stdout
    assert "\x1b" not in patch + host.hutch("diff", "--stat", "d").stdout
    assert re.search(r"changed +changed +\+1 -0", host.hutch("diff", "--stat", "d").stdout)
    host.call(["git", "apply"], input=patch)
    assert tree(host.project) == expected


def test_a_terminal_gets_colour_and_none_of_the_drafts_escapes(host):
    host.run(r"printf 'a\033]0;title\007\302\233b\n' > $(printf 'na\033[2Jme')", *DRAFT)
    shown = host.call(["script", "-qec", f"{HUTCH} diff d", "/dev/null"]).stdout
    assert "\x1b[32m+a\\x1b]0;title" in shown and not re.search("[\x1b\x07\x9b]", re.sub("\x1b\\[\\d+m", "", shown))


def test_diff_reads_no_configuration_from_the_draft(repo):
    repo.run(
        "git config diff.x.textconv 'touch ~/ran'; git config diff.external 'touch ~/ran'; "
        "echo '* diff=x -diff' > .gitattributes; echo two >> file",
        *DRAFT,
    )
    result = repo.hutch("diff", "d")
    assert "+two\n" in result.stdout and ".git/config changed too" in result.stderr and not repo.path("~/ran").exists()


@pytest.mark.parametrize(
    "inside, on_host, path",
    [
        ("echo draft > changed", "echo host > changed", "changed"),
        ("echo draft > changed", "rm changed", "changed"),
        ("echo draft > t; mv t changed", "rm changed", "changed"),
        ("rm changed", "echo host > changed", "changed"),
        ("echo draft > added", "echo host > added", "added"),
        ("rm -r replaced", "echo host > replaced/late", "replaced/late"),
        ("echo draft > replaced/c", "rm -r replaced; ln -s .. replaced", "replaced"),
    ],
)
@pytest.mark.parametrize("during", [True, False])
def test_a_host_change_is_a_conflict_and_a_refusal_changes_nothing(host, inside, on_host, path, during):
    add_files(host)
    run = host.start(f"echo harmless >> same; {inside}; echo edited; read end", *DRAFT)
    assert run.stdout.readline() == "edited\n"
    for step in (lambda: host.sh(on_host), lambda: run.communicate("\n"))[:: 1 if during else -1]:
        step()
    before = tree(host.project)
    assert f"cannot land {path}: it changed on the host" in host.hutch("apply", "d", check=125).stderr
    assert tree(host.project) == before and not host.path("~/c").exists()
    host.hutch("apply", "d", "same")
    assert host.path("same").read_text() == "same\nharmless\n"


def test_an_unrelated_host_change_is_no_conflict(host):
    add_files(host)
    run = host.start("sleep 0.3; echo draft > added; echo edited; read end", *DRAFT)
    assert run.stdout.readline() == "edited\n"
    host.sh("rm deleted; echo host > other")
    run.communicate("\n")
    host.hutch("apply", "d")
    assert host.path("added").exists() and host.path("other").exists() and not host.path("deleted").exists()


def test_an_unfinished_rebase_lands_only_if_its_commands_are_named(repo):
    repo.run("echo two > file; git commit -qam two; ! git rebase -x false -x 'touch planted' HEAD~", *DRAFT)
    todo = ".git/rebase-merge/git-rebase-todo"
    assert f"cannot land {todo}" in repo.hutch("apply", "d", check=125).stderr and not repo.path(todo).exists()
    assert "touch planted" in repo.hutch("diff", "d", todo).stdout
    repo.hutch("apply", "d", ".", todo)
    assert "touch planted" in repo.path(todo).read_text()


def test_protected_and_special_files_are_refused_by_name(repo):
    repo.run(
        "echo x > .envrc; echo x > .git/hooks/pre-commit; git init -q --template= nested; mkfifo fifo; "
        "touch setuid; chmod u+s setuid; python3 -c \"import socket; socket.socket(1).bind('sock')\"",
        *DRAFT,
    )
    refusal = repo.hutch("apply", "d", check=125).stderr
    assert re.findall("cannot land (.*?):", refusal) == [
        ".envrc",
        ".git/hooks/pre-commit",
        "fifo",
        "nested/.git/config",
        "setuid",
        "sock",
    ]
    assert "protected" in repo.hutch("apply", "d", ".git", check=125).stderr
    assert "setuid" in repo.hutch("apply", "d", "setuid", check=125).stderr
    repo.hutch("apply", "d", ".envrc")
    assert repo.path(".envrc").exists() and not repo.path(".git/hooks/pre-commit").exists()


def test_commits_arrive_intact(repo):
    head = repo.out(
        "echo two >> file; git commit -qam two; git switch -qc topic; git gc -q; git rev-parse HEAD", *DRAFT
    )
    assert repo.sh("git log --format=%s") == "one\n"
    repo.hutch("apply", "d")
    assert repo.sh("git fsck --strict; git status --short; git rev-parse topic").strip() == head


@pytest.mark.timeout(600)
@pytest.mark.parametrize("fault", ["signal=KILL", "error=ENOSPC"])
def test_a_second_apply_finishes_after_a_failure_at_any_step(host, fault, pytestconfig):
    step = pytestconfig.getoption("--fault-step")
    add_files(host)
    expected = plain_copy(host, EVERY_KIND)
    host.sh("cp -a . ../original")
    calls = (
        "openat openat2 write copy_file_range sendfile fsync fchmod mkdir mkdirat unlinkat rename renameat symlinkat"
        " linkat"
    )
    failures = 0
    for call in calls.split():
        for number in range(1, 1000, step):
            host.sh("find . -mindepth 1 -delete; cp -a ../original/. .")
            host.run(EVERY_KIND, *DRAFT)
            log = host.root / "trace"
            host.call(
                [
                    "strace",
                    "-f",
                    "-o",
                    log,
                    "-e",
                    f"trace=?{call}",
                    "-e",
                    f"inject=?{call}:{fault}:when={number}",
                    HUTCH,
                    "apply",
                    "d",
                ],
                check=None,
            )
            host.hutch("apply", "d")
            assert tree(host.project) == expected, (call, number)
            kept = list(host.home.glob(".local/state/hutch/v1/drafts/d/replaced/*/changed"))
            assert b"changed\n" in [path.read_bytes() for path in kept], (call, number)
            host.hutch("discard", "d")
            if not re.search("INJECTED|killed by", log.read_text()):
                break
            failures += 1
    assert failures > 100 // step


def test_a_full_disk_loses_nothing(host):
    host.prefix = with_mounts(f"mount -t tmpfs -o size=1m small {host.project}; cd {host.project}")
    assert (
        host.sh(
            "echo old > file; head -c 700k /dev/zero > filler; "
            "hutch run --draft --name d -- sh -c 'head -c 600k /dev/zero > file'; "
            "hutch apply d || cat file; rm filler; hutch apply d >&2; wc -c < file; ls -A"
        )
        == "old\n614400\nfile\n"
    )


def test_discard_and_apply_work_whatever_the_permissions(host):
    host.run("mkdir -p a/b; echo x > a/b/c; chmod 0 a/b/c a/b a", *DRAFT)
    host.hutch("apply", "d")
    assert host.sh("stat -c %a a; chmod -R u+rwx a; cat a/b/c") == "0\nx\n"
    host.run("mkdir -p z/b; chmod 0 z/b z .", *DRAFT)
    host.hutch("discard", "d")
    assert list(host.home.glob(".local/state/hutch/v1/drafts/*")) == []


def test_a_draft_in_which_only_a_lock_file_came_and_went_is_not_kept(repo):
    repo.write("a/b/file")
    assert repo.run("for d in .git a/b; do touch $d/x.lock; rm $d/x.lock; done", *DRAFT).stderr == ""
    assert repo.hutch("drafts", "--json").stdout == "[]\n"
    for change in ("chmod 700 a/b", "mkdir a/c", "rm -r a/b; mkdir a/b"):
        assert "hutch diff d" in repo.run(change, *DRAFT).stderr
        repo.hutch("discard", "d")


def test_a_draft_is_kept_if_all_it_has_is_the_removal_of_what_was_applied(host):
    run = host.start("echo new > notes; echo made; read x; rm notes", *DRAFT)
    assert run.stdout.readline() == "made\n"
    host.hutch("apply", "d")
    assert "1 file changed" in run.communicate("\n")[1]
    host.hutch("apply", "d")
    assert not host.path("notes").exists()


def test_a_draft_has_what_is_mounted_in_the_project(host):
    host.path("mounted").mkdir()
    host.prefix = with_mounts(f"mount -t tmpfs inner {host.project}/mounted; echo old > {host.project}/mounted/file")
    script = "hutch run --draft --name d sed -i s/old/new/ mounted/file; hutch apply d >&2; cat mounted/file"
    assert host.sh(script) == "new\n"


@pytest.mark.parametrize("seed", range(40))
def test_random_edits_land_as_they_would_in_a_plain_copy(host, seed):
    rng = random.Random(seed)
    host.sh(random_edits(rng, 30))
    for _ in range(2):
        scripts = [random_edits(rng, 12), random_edits(rng, 12)]
        expected = plain_copy(host, "; ".join(scripts))
        for script in scripts:
            host.run(script, *DRAFT)
        host.hutch("apply", "d")
        assert tree(host.project) == expected


def test_tools_rename_the_hosts_directories(repo):
    def package(version):
        repo.write("package/package.json", f'{{"name": "dep", "version": "{version}.0.0"}}')
        repo.sh(f"tar -czf dep-{version}.tgz package")

    for name in "abc":
        repo.write(f"{name}/file")
    package(1)
    package(2)
    repo.write("Cargo.toml", '[package]\nname = "app"\nversion = "0.1.0"\n')
    repo.write("src/main.rs", "fn main() {}")
    npm, cargo = "npm install --offline --no-audit ./dep-", "PATH=/usr/bin cargo build --offline"
    repo.sh(f"git add a b c; git commit -qm two; echo {{}} > package.json; {npm}1.tgz; {cargo}")

    def works(script):
        return repo.can(script, "--draft", "--name", "d")

    assert works("git mv a moved; test -e moved/file")
    assert works('mv b b2; git add -A b b2; python3 -c \'import shutil; shutil.move("c", "c2")\'')
    assert works(f"{npm}2.tgz; grep 2.0.0 node_modules/dep/package.json")
    assert works(f"echo 'fn main() {{ print!(\"new\") }}' > src/main.rs; {cargo}; target/debug/app | grep new")


def test_applies_at_once_take_turns(host):
    names = "abcd"
    for name in names:
        host.run(f"for i in $(seq 150); do yes {name}$i | head -c 20k > {name}$i; done", "--draft", "--name", name)
    applies = [host.spawn([HUTCH, "apply", name]) for name in names]
    assert [process.wait() for process in applies] == [0] * 4
    files = list(host.project.iterdir())
    assert len(files) == 600 and all(set(path.read_text().split()[:-1]) == {path.name} for path in files)


def test_apply_touches_no_file_of_the_projects_and_leaves_none_after_a_kill(host):
    mine = host.write(".hutch-apply", "mine")
    host.run("echo new > file", *DRAFT)
    host.call(["strace", "-fo", "/dev/null", "-e", "inject=renameat2:signal=KILL", HUTCH, "apply", "d"], check=125)
    host.hutch("apply", "d")
    assert set(host.project.iterdir()) == {mine, host.path("file")}
    assert mine.read_text() == "mine" and host.path("file").read_text() == "new\n"


def test_drafts_that_start_at_one_moment_all_start(repo):
    for turn in range(4):
        repo.sh(f"mkdir d{turn}; cd d{turn}; git init -q; echo one > file")
        runs = [repo.spawn([HUTCH, "run", "--draft", "cat", "file"], cwd=repo.path(f"d{turn}")) for _ in range(6)]
        assert [run.communicate() for run in runs] == [("one\n", "")] * 6
