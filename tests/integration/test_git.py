import shlex

import pytest

from harness import wait_until, with_mounts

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


@pytest.mark.parametrize(
    "path",
    [
        ".git/hooks/pre-commit",
        ".mcp.json",
        ".claude/settings.json",
        ".codex/config.toml",
        ".vscode/tasks.json",
        ".envrc",
        "tools/hooks/pre-push",
        "shared.inc",
    ],
)
def test_files_that_run_code_are_protected(repo, path):
    repo.sh("git config core.hooksPath tools/hooks; git config include.path ../shared.inc")
    if not repo.path(path).exists():
        repo.write(path, "")
    for base in ("workspace", "governed"):
        assert not repo.can(f"echo >> {path}", "-p", base)
        assert not repo.can(f"mv {path.split('/')[0]} moved", "-p", base)
    assert repo.can(f"echo >> {path}", "-p", "maintenance")


def test_the_real_config_is_written_only_with_unprotect(repo):
    for flags, remotes in (([], ""), (["--unprotect", ".git/config"], "origin\n")):
        repo.run("git remote add origin /nowhere", *flags)
        assert repo.sh("git remote") == remotes


def test_a_hook_that_links_into_the_work_tree_is_protected(repo):
    repo.script("check", "true")
    repo.sh("ln -s ../../check .git/hooks/pre-commit")
    assert not repo.can("echo >> check")
    assert repo.can("echo >> file")


def test_a_linked_worktree_commits_and_the_main_repository_stays_protected(repo):
    repo.sh("git worktree add -q ../linked")
    linked = ("-C", repo.home / "linked")
    assert repo.run(COMMIT, *linked).stderr == ""
    assert repo.sh("git log -1 --format=%s linked") == "change\n"
    main = repo.project
    for script in (
        f"touch {main}/.git/hooks/x",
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
        for path in (".git/modules/libs/one/hooks/x", "libs/one/.git"):
            assert not repo.can(f"echo >> {repo.path(path)}", *flags)
        # From its own checkout, the command has a private copy.
        assert repo.can(f"git -C {repo.path('libs/one')} config core.pager planted", *flags) == bool(flags)
        assert "planted" not in repo.path(".git/modules/libs/one/config").read_text()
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


@pytest.mark.parametrize("path", [".envrc", ".vscode/tasks.json", ".git/commondir"])
def test_a_new_protected_path_is_quarantined_and_can_be_restored(repo, path):
    report, result = repo.report(f"mkdir -p $(dirname {path}); echo planted > {path}; chmod a-w $(dirname {path})")
    assert not repo.path(path).exists()
    assert len(report["protected_changed"]) == 1 and "new-protected-paths" in str(report["unenforced"])
    repo.sh("chmod u+w . .git; " + result.stderr.split("to restore it: ")[1].split("\n")[0])
    assert repo.path(path).read_text() == "planted\n"


def test_a_tracked_protected_path_is_reported_and_left(repo):
    report, _ = repo.report("mkdir .vscode; touch .vscode/a; git add -A; git commit -qm settings; touch .vscode/b")
    assert len(report["protected_changed"]) == 2
    assert repo.sh("ls .vscode") == "a\n"


def test_a_new_repository_and_a_new_gitlink_are_only_reported(repo):
    fresh = repo.write("~/fresh/file").parent
    report, _ = repo.report("git init -q", "-C", fresh)
    assert str(fresh / ".git/config") in report["protected_changed"] and (fresh / ".git/config").exists()
    monitor = shlex.quote(f"touch {repo.home}/escaped {repo.project}/escaped")
    report, result = repo.report(
        f"""git init -q inner; cd inner; git commit -q --allow-empty -m x; cd ..
                                     git add inner; git commit -qm link; git -C inner config core.fsmonitor {monitor}"""
    )
    assert report["protected_changed"] == [str(repo.path("inner"))] and "gitlink" in result.stderr
    assert not list(repo.home.rglob("escaped"))


def test_after_a_crash_a_new_protected_path_is_reported_and_not_moved(repo):
    process = repo.start("touch .envrc; echo planted; read x")
    process.stdout.readline()
    process.kill()
    process.wait()
    assert ".envrc" in repo.run("true").stderr
    assert repo.path(".envrc").exists() and repo.run("true").stderr == ""


def test_a_protected_file_that_a_switch_left_behind_is_named(repo):
    repo.sh(
        "echo old > .envrc; git add -A; git commit -qm a; git switch -qc b; echo new > .envrc; "
        "git commit -qam b; git switch -q main"
    )
    assert "hutch" not in repo.run(COMMIT).stderr
    assert "HEAD moved, but the protected file" in repo.run("git switch b").stderr
    assert repo.path(".envrc").read_text() == "old\n"


def test_protections_come_back_after_the_host_replaces_a_file(repo):
    repo.write(".env", "KEY=old")
    process = repo.start("read x", "-p", "governed", "--name", "live", "--report", repo.root / "report.json")
    repo.sh("git config some.key value; echo KEY=new > next; mv next .env")
    wait_until(
        lambda: repo.hutch("exec", "live", "sh", "-c", "test ! -L .git/config || test -r .env", check=None).returncode
        == 1
    )
    _, errors = process.communicate("\n")
    assert sorted(repo.last_report()["protected_changed"]) == [str(repo.path(".env")), str(repo.path(".git/config"))]
    assert ".git/config changed" in errors and ".env was replaced" in errors


@pytest.mark.parametrize("script", ["git init -q new/deep", "sleep 1; touch old/deep/.git/hooks/pre-commit"])
def test_a_nested_repository_that_was_configured_is_reported_and_left(repo, script):
    repo.sh("git init -q old/deep; git init -q untouched")
    assert repo.report("sleep 0.2")[0]["protected_changed"] == []
    report, result = repo.report(script)
    (path,) = report["protected_changed"]
    assert path.endswith("/deep/.git") and repo.path(path).is_dir() and path in result.stderr


def test_quarantine_crosses_file_systems(repo):
    repo.env["XDG_STATE_HOME"] = "/mnt"
    repo.prefix = with_mounts("mount -t tmpfs state /mnt")
    plant = "mkdir -p .vscode/a; echo planted > .vscode/a/f; ln -s a/f .vscode/link"
    assert repo.sh(f"hutch run -- sh -c '{plant}'; cat /mnt/hutch/v1/quarantine/*/$PWD/.vscode/link") == "planted\n"
    assert not repo.path(".vscode").exists()
