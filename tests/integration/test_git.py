import shlex

import pytest

from harness import CURRENT_GIT, use_current_git, wait_until, with_mounts
from lull import lull

COMMIT = "date +%N >> file && git add -A && git commit -qm change"


def test_host_status_is_the_same_before_during_and_after_even_sigkill(repo):
    repo.write(".env", "KEY=fake")
    status = "git status --porcelain --ignored; find . -path ./.git -prune -o -print; ls .git"
    before = repo.sh(status)
    process = repo.start("read x", "-p", "governed")
    assert repo.sh(status) == before
    process.kill()
    process.wait()
    repo.run("true", "-p", "governed")
    assert repo.sh(status) == before


@pytest.mark.parametrize("base", ["workspace", "governed"])
def test_everyday_git_works_beside_a_hidden_file(repo, base):
    repo.write("secret [1].txt", "fake")
    result = repo.run(
        f"""{COMMIT}; touch new; git stash -uq; git stash pop -q; git switch -qc topic HEAD~
                          git add -A; git commit -qm topic; git rebase -q main""",
        "-p",
        base,
        "--hide",
        "secret [1].txt",
    )
    assert "hutch" not in result.stderr
    assert repo.sh("git log --format='%s %an %ae'").split("\n")[0] == "topic Test User user@example.org"
    assert repo.sh("git ls-files").split() == ["file", "new"]
    assert repo.path("secret [1].txt").read_text() == "fake"


def test_the_generated_config_follows_includes(repo):
    repo.write(
        "~/.gitconfig",
        '[include]\npath = base.inc\n[includeIf "gitdir:~/project/"]\npath = ~/work.inc\n'
        '[includeIf "gitdir:~/other/"]\npath = ~/other.inc\n[credential]\nhelper = fake\n',
    )
    repo.write("~/base.inc", '[user]\r\n\tname = "Zoë \\"Z\\" ; Q" # comment\r\nemail = home@example.org\r\n')
    repo.write("~/work.inc", "[user]\nemail = work@example.org\n")
    repo.write("~/other.inc", "[user]\nemail = wrong@example.org\n")
    query = "git config user.name; git config user.email"
    assert repo.out(query) == repo.sh(query).strip() == 'Zoë "Z" ; Q\nwork@example.org'
    assert "fake" not in repo.out("git config --list")


def test_the_real_config_is_written_only_with_unprotect(repo):
    for flags, remotes in (([], ""), (["--unprotect", ".git/config"], "origin\n")):
        repo.run("git remote add origin /nowhere", *flags)
        assert repo.sh("git remote") == remotes


def test_a_hook_that_links_into_the_work_tree_is_protected(repo):
    repo.script("check", "true")
    repo.sh("ln -s ../../check .git/hooks/pre-commit")
    repo.run("echo planted | tee check file")
    assert "planted" not in repo.path("check").read_text() and "planted" in repo.path("file").read_text()


def test_a_linked_worktree_commits_and_the_main_repository_stays_protected(repo):
    repo.sh("git worktree add -q ../linked")
    linked = ("-C", repo.home / "linked")
    assert repo.run(COMMIT, *linked).stderr == ""
    assert repo.sh("git log -1 --format=%s linked") == "change\n"
    main = repo.project
    assert "waits for review" in repo.run(f"touch {main}/.git/hooks/x", *linked).stderr
    assert not repo.path(".git/hooks/x").exists()
    for script in (
        f"rm {main}/.git/config",
        "echo >> .git",
        f"cat {main}/file",
        f"echo >> {main}/.git/worktrees/linked/commondir",
    ):
        assert not repo.can(script, *linked), script


def test_a_submodule_commits_and_is_protected_from_either_side(repo):
    repo.sh(
        f"git clone -q . ../library; git -c protocol.file.allow=always submodule -q add {repo.home}/library libs/one"
    )
    assert repo.run(COMMIT, "-C", "libs/one").stderr == ""
    for flags in ((), ("-C", "libs/one")):
        assert not repo.can(f"echo >> {repo.path('libs/one/.git')}", *flags)
        hook = repo.path(".git/modules/libs/one/hooks/x")
        assert repo.can(f"echo >> {hook}; git -C {repo.path('libs/one')} config core.pager planted", *flags)
        assert not hook.exists() and "planted" not in repo.path(".git/modules/libs/one/config").read_text()
    assert repo.can(f"cd libs/one && {COMMIT}")


@pytest.mark.parametrize(
    "plant",
    [
        "echo gitdir: {victim} > .git",
        "echo gitdir: {victim}/worktrees/linked > .git",
        "mkdir g; echo $PWD/.git > g/gitdir; echo {victim} > g/commondir; echo gitdir: g > .git",
        "ln -s {victim} .git",
    ],
)
def test_a_rewritten_pointer_gains_no_access(repo, plant):
    repo.sh("git worktree add -q ../linked; mkdir ../other")
    victim, other = repo.project / ".git", ("-C", repo.home / "other")
    repo.run(plant.format(victim=victim), *other)
    assert not repo.can(f"cat {victim}/HEAD", *other)
    assert repo.can(f"cat {victim}/HEAD", "-C", repo.home / "linked")


def test_deep_inside_a_repository_the_flag_is_named(repo):
    deep = repo.write("a/b/file").parent
    assert f"-C {repo.project}" in repo.run("git status", cwd=deep, check=128).stderr
    assert repo.run("true", cwd=deep).stderr == ""


def test_a_new_pointer_is_held_and_can_be_restored(repo):
    path = ".git/commondir"
    report, result = repo.report(f"mkdir -p $(dirname {path}); echo planted > {path}; chmod a-w $(dirname {path})")
    assert not repo.path(path).exists()
    assert len(report["protected_changed"]) == 1 and "new-protected-paths" in str(report["unenforced"])
    repo.sh("chmod u+w . .git; " + result.stderr.split("`: ")[1].split("\n")[0])
    assert repo.path(path).read_text() == "planted\n"


def test_of_a_new_protected_path_only_what_git_had_before_stays(repo):
    repo.profile("frozen", 'files.protect = ["ci"]')
    repo.sh("git switch -qc old; mkdir ci; echo a > ci/a; git add -A; git commit -qm a; git switch -q main; sleep .02")
    # The commit comes first, since the watch may take the file as soon as it is there.
    commit = "git update-index --add --cacheinfo 644,$(echo b | git hash-object -w --stdin),ci/b; git commit -qm b"
    report, _ = repo.report(f"git switch -q old; {commit}; echo b > ci/b", "-p", "frozen")
    assert report["protected_changed"] == [str(repo.path("ci"))]
    assert repo.sh("ls ci") == "a\n"


def test_a_new_repository_and_a_new_gitlink_are_reported(repo):
    fresh = repo.write("~/fresh/file").parent
    report, _ = repo.report("git init -q", "-C", fresh)
    assert str(fresh / ".git") in report["protected_changed"] and (fresh / ".git/config").exists()
    monitor = shlex.quote(f"touch {repo.home}/escaped {repo.project}/escaped")
    report, result = repo.report(
        f"""git init -q inner; cd inner; git commit -q --allow-empty -m x; cd ..
                                     git add inner; git commit -qm link; git -C inner config core.fsmonitor {monitor}"""
    )
    assert str(repo.path("inner")) in report["protected_changed"] and "gitlink" in result.stderr
    assert not list(repo.home.rglob("escaped"))


def test_after_a_crash_the_next_run_says_what_was_held(repo):
    process = repo.start("echo x > .envrc; echo planted; read x")
    process.stdout.readline()
    process.kill()
    process.wait()
    wait_until(lambda: not repo.path(".envrc").exists())
    assert ".envrc" in repo.run("true").stderr
    assert not repo.path(".envrc").exists() and repo.run("true").stderr == ""


def test_a_read_only_file_that_a_switch_left_behind_is_named(repo):
    repo.sh("echo old > ci; git add -A; git commit -qm a; git switch -qc b; echo new > ci; git commit -qam b")
    repo.sh("git switch -q main")
    assert "hutch" not in repo.run(COMMIT, "--protect", "ci").stderr
    result = repo.run("git switch -q b; cat ci", "--protect", "ci")
    assert result.stdout == "new\n" and repo.path("ci").read_text() == "old\n"
    repo.sh(result.stderr.split("then run: ")[1])
    assert repo.sh("git status --short") == ""


def test_what_a_repository_needs_from_outside_is_named_with_a_flag_that_works(repo):
    repo.sh("git clone -q --shared . ../borrower")
    flags = ["-C", repo.home / "borrower"]
    said = repo.run("git log", *flags, check=128).stderr
    assert "add --ro ~/project/.git/objects" in said and "add --rw ~/project" in said
    repo.run("git log", *flags, "--ro", "~/project/.git/objects")
    repo.run("git push -q origin HEAD:new", *flags, "--rw", "~/project")


def test_a_reftable_repository_is_protected_and_reviewed_like_any(host):
    use_current_git(host)
    host.write("~/.gitconfig", "[user]\nname = Test User\nemail = user@example.org\n[commit]\ngpgsign = true\n")
    host.sh("git init -q --ref-format=reftable; git commit -q --no-gpg-sign --allow-empty -m one")
    assert host.run("git status -s", "--ro", CURRENT_GIT).stderr == ""
    said = host.run(f"{COMMIT}; git gc -q; touch .git/hooks/pre-push", "--ro", CURRENT_GIT, "--env", "GIT_*").stderr
    assert "are not signed" in said and "waits for review" in said
    assert host.sh("git log --format=%s") == "change\none\n"


@pytest.mark.parametrize("version", [2, 3, 4])
def test_git_sees_a_tracked_hidden_file_as_it_was_committed(repo, version):
    repo.sh(
        f"""mkdir -p a/deep; echo KEY=sample | tee .env a/deep/.env a/deep/.envy; touch -d 2020-01-01 .env a/deep/.env
            git add -A; git commit -qm a; touch later; git add -N later; git update-index --index-version {version}
            echo KEY=fake-secret | tee .env a/deep/.env"""
    )
    flags = ["--hide", "**/.env"]
    assert repo.out("git add -A; git commit -qm b; git show --format= --name-only; git diff", *flags) == "later"
    assert not repo.can("cat a/deep/.env", *flags) and "fake-secret" not in repo.sh("git log -p")


def test_protections_come_back_after_the_host_replaces_a_file(repo):
    repo.write(".env", "KEY=old")
    process = repo.start("read x", "-p", "governed", "--name", "live", "--report", repo.root / "report.json")
    repo.sh("git config some.key value; echo KEY=new > next; mv next .env")
    wait_until(
        lambda: repo.hutch("exec", "live", "sh", "-c", "test ! -L .git/config || test -r .env", check=None).returncode
        == 1
    )
    lull(0.05)  # The mount watch tells of the file after it has covered it.
    _, errors = process.communicate("\n")
    assert sorted(repo.last_report()["protected_changed"]) == [str(repo.path(".env")), str(repo.path(".git/config"))]
    assert ".git/config changed" in errors and ".env was replaced" in errors


@pytest.mark.parametrize("script", ["git init -q new/deep", "sleep 1; echo true > old/deep/.git/hooks/pre-commit"])
def test_a_nested_repository_that_was_configured_is_reported(repo, script):
    repo.sh("git init -q old/deep; git init -q untouched; sleep 0.05")  # File times are coarse.
    assert repo.report("sleep 0.2")[0]["protected_changed"] == []
    report, result = repo.report(script)
    (path,) = report["protected_changed"]
    assert "/deep/.git" in path and path in result.stderr and not repo.path("old/deep/.git/hooks/pre-commit").exists()


@pytest.mark.parametrize(
    "script, found",
    [
        ("echo 'gitdir: ../../store' > old/leaf/.git", "old/leaf/.git"),
        ("echo ref: refs/heads/a > old/leaf/HEAD; echo ../../store > old/leaf/commondir", "old/leaf"),
    ],
)
def test_a_repository_in_a_folder_that_has_no_folders_is_found(repo, script, found):
    repo.sh("git init -q --bare store; mkdir -p old/leaf; sleep 0.05")
    assert repo.report(f"sleep 1; {script}")[0]["protected_changed"] == [str(repo.path(found))]


def test_what_is_held_crosses_file_systems(repo):
    repo.env["XDG_STATE_HOME"] = "/mnt"
    repo.prefix = with_mounts("mount -t tmpfs state /mnt")
    repo.profile("frozen", 'files.protect = ["ci"]')
    plant = "for d in ci .vscode; do mkdir -p new/a; echo planted > new/a/f; ln -s a/f new/link; mv new $d; done"
    kept = "/mnt/hutch/v1/drafts/*/upper/ci/link /mnt/hutch/v1/drafts/*/upper/.vscode/link"
    assert repo.sh(f"hutch run -p frozen -- sh -c '{plant}'; cat {kept}") == "planted\n" * 2
    assert not repo.path(".vscode").exists() and not repo.path("ci").exists()
