"""Hide, protect and drafts hold whatever else is granted, and however a path is spelled."""

import time

import pytest


def test_a_writable_grant_in_a_draft_stays_in_the_draft(host):
    host.write("src/file", "old")
    host.run("echo new > src/file", "--draft", "--name", "d", "--rw", "src")
    assert host.path("src/file").read_text() == "old" and "+new" in host.hutch("diff", "d").stdout


@pytest.mark.parametrize("spelling", [".git", ".git/", "./.git", ".gi*", "~/linked/.git", "../linked/.git"])
def test_hiding_git_in_a_linked_worktree_keeps_the_main_repository_out(repo, spelling):
    repo.sh("git worktree add -q ../linked")
    write, linked = f"touch {repo.project}/.git/mark", ("-C", repo.home / "linked")
    assert repo.can(write, *linked)
    assert not repo.can(write, *linked, "--hide", spelling)


@pytest.mark.parametrize("spelling", ["~/kept/in/file", "~/kept/in/fi*", "~/kept/**/file", "~/kept/in"])
def test_hide_and_protect_hold_under_a_state_path(host, spelling):
    state = ("--state", "~/kept")
    host.run("mkdir ~/kept/in; echo old > ~/kept/in/file", *state)
    assert not host.can("cat ~/kept/in/file", *state, "--hide", spelling)
    for script in ("echo new > ~/kept/in/file", "rm ~/kept/in/file", "mv ~/kept/in ~/kept/out"):
        assert not host.can(script, *state, "--protect", spelling)
    assert host.out("touch ~/kept/other; cat ~/kept/in/file", *state, "--protect", spelling) == "old"


def test_what_only_the_host_has_cannot_be_made_in_the_state_and_leaves_no_trace(host):
    host.write("~/kept/hook")
    for flag in ("--hide", "--protect"):
        assert not host.can("echo x > ~/kept/hook", "--state", "~/kept", flag, "~/kept/hook")
    assert host.out("ls -A ~/kept", "--state", "~/kept") == ""


def test_a_pattern_hides_a_grant_in_a_directory_that_is_not_in_view(host):
    host.write("~/.secret/key")
    assert host.can("cat ~/.secret/key", "--ro", "~/.secret")
    assert not host.can("cat ~/.secret/key", "--ro", "~/.secret", "--hide", "~/.sec*")


@pytest.mark.parametrize("flag", ["--report", "--net-log"])
@pytest.mark.parametrize("plant, output", [("ln -s ~/precious/file out", "out"), ("ln -s ~/precious out", "out/file")])
def test_a_link_from_another_projects_run_redirects_no_output(host, flag, plant, output):
    precious, other = host.write("~/precious/file", "mine"), host.write("~/other/file").parent
    host.run(plant)
    assert "could have made" in host.refusal(flag, host.project / output, cwd=other)
    assert precious.read_text() == "mine"
    host.run("true", flag, host.project / "plain", cwd=other)


def test_a_link_from_another_projects_run_widens_no_grant_until_the_user_vouches(host):
    host.write("~/precious/file", "mine")
    other = host.write("~/other/file").parent
    host.run("ln -s ~/precious data")
    assert "could have made" in host.refusal("--ro", host.project / "data", cwd=other)
    host.hutch("gc", "--forget", host.project)
    assert host.out("cat ~/project/data/file", "--ro", host.project / "data", cwd=other) == "mine"


def test_two_stars_reach_nested_files_but_not_ignored_folders(repo):
    for folder in (".", "api", "api/deep", "node_modules/x"):
        repo.write(f"{folder}/.env", "fake")
    repo.write(".gitignore", "node_modules/\n")
    look = "for f in .env api/.env api/deep/.env node_modules/x/.env; do grep -ls fake $f || true; done"
    assert len(repo.out(look, "--unhide", "**/.env").split()) == 4
    assert repo.out(look, "--hide", "**/.env") == "node_modules/x/.env"
    assert repo.out(look, "--hide", "**/.env", "--hide", "node_modules/**/.env") == ""
    assert repo.run("git add -A", "--hide", "**/.env").stderr == ""
    assert not repo.can("echo x >> api/deep/.env", "--protect", "**/.env")


def test_a_command_cannot_uncover_a_file_for_the_next_run(repo):
    repo.write("api/.env", "fake")
    repo.write("locked/.env", "fake")
    repo.run("echo api > .gitignore", "--hide", "**/.env")
    assert not repo.can("cat api/.env", "--hide", "**/.env")
    repo.run("chmod 100 locked", "--hide", "**/.env")
    assert "locked" in repo.hutch("run", "--hide", "**/.env", "true", check=125).stderr


def test_a_new_nested_protected_file_is_caught_at_exit_and_in_a_draft(repo):
    repo.profile("deep", 'files.protect = ["**/.envrc"]')
    repo.write("old/.envrc")
    repo.write(".gitignore", "old\n")
    time.sleep(0.02)  # File times come from a coarse clock.
    plant = "mkdir -p a/b; echo x > a/b/.envrc; : > .gitignore"
    assert repo.report(plant, "-p", "deep")[0]["protected_changed"] == [str(repo.path("a/b/.envrc"))]
    assert not repo.path("a/b/.envrc").exists() and repo.path("old/.envrc").exists()
    repo.run(plant, "-p", "deep", "--draft", "--name", "d")
    assert "a/b/.envrc: it is protected" in repo.hutch("apply", "d", check=125).stderr


def test_no_walk_enters_dependencies_without_two_stars(repo):
    repo.write("node_modules/deep/folder/file")
    for flags, walks in ((["-p", "governed"], False), (["--hide", "**/file"], True)):
        repo.call(["strace", "-o", repo.root / "trace", "-e", "trace=openat2", "hutch", "plan", *flags])
        assert ("deep/folder" in (repo.root / "trace").read_text()) == walks
