"""Settings and hooks are writable inside, and reach the host only through `hutch apply`."""

import os
import json
import re
import shutil
from pathlib import Path

import pytest

from agents import move_in
from harness import CLIENTS, children_with, until_covered, wait_until
from models import ANSWER

SETTINGS = ".claude/settings.json"


def drafts(host):
    return [draft["name"] for draft in json.loads(host.hutch("drafts", "--json").stdout)]


def follow_advice(host, said):
    """Runs each `hutch apply` that a run has suggested."""
    commands = re.findall(r": (hutch apply .*)", said)
    assert commands, said
    for command in commands:
        host.sh(command)


@pytest.mark.parametrize("base", ["workspace", "governed"])
@pytest.mark.parametrize(
    "path",
    [".git/hooks/pre-commit", ".mcp.json", SETTINGS, ".codex/config.toml", ".envrc", "tools/hooks/pre-push", "more"],
)
def test_a_change_shows_inside_and_waits_until_it_is_applied(repo, base, path):
    repo.sh("git config core.hooksPath tools/hooks; git config include.path ../more")
    repo.write(path, "# old\n")
    result = repo.run(f"echo '# new' >> {path}; cat {path}", "-p", base, "--name", "job")
    assert result.stdout == "# old\n# new\n" and repo.path(path).read_text() == "# old\n"
    assert "+# new" in repo.hutch("diff", "job").stdout
    assert path in repo.hutch("apply", "job", check=125).stderr
    follow_advice(repo, result.stderr)
    assert repo.path(path).read_text() == "# old\n# new\n"
    assert not repo.can(f"mv {path.split('/')[0]} moved", "-p", base)
    repo.run(f"echo '# direct' > {path}", "-p", "maintenance")
    assert repo.path(path).read_text() == "# direct\n"


def test_a_run_that_changes_nothing_leaves_nothing(repo):
    repo.write(SETTINGS, "{}")
    listing = "find . -path ./.git/objects -prune -o -printf '%p %m\\n' | sort"
    before = repo.sh(listing)
    assert repo.run(f"cp {SETTINGS} /tmp/s; rm {SETTINGS}; sleep .1; cp /tmp/s {SETTINGS}").stderr == ""
    assert repo.sh(listing) == before and drafts(repo) == []


def test_every_kind_of_change_in_a_folder_lands(repo):
    repo.sh("mkdir -p .vscode/was-folder; cd .vscode; for f in gone kept was-file was-folder/a; do echo $f > $f; done")
    change = """cd .vscode; rm -r gone was-f*; mkdir was-file; echo a > was-file/a; echo b > was-folder
                chmod +x kept; ln -s kept link; echo c > 'sp ace'"""
    state = "find .vscode -printf '%p %y %l\\n' | sort; grep -r . .vscode | sort; find .vscode -type f -executable"
    before = repo.sh(state)
    result = repo.run(f"({change}); {state}")
    assert repo.sh(state) == before != result.stdout
    follow_advice(repo, result.stderr)
    assert repo.sh(state) == result.stdout


@pytest.mark.parametrize("has_folder", [True, False])
def test_saved_permissions_last_between_runs_and_stay_off_the_host(repo, has_folder):
    local = ".claude/settings.local.json"
    if has_folder:
        repo.write(SETTINGS, "{}")
    # A rename that is under way at the very moment of the catch meets the new mount, and fails.
    caught = "true" if has_folder else until_covered(f"{local}.tmp")
    repo.run(f"mkdir -p .claude; echo one > {local}.tmp; {caught}; mv {local}.tmp {local}")
    assert repo.run(f"cat {local}").stderr == ""
    assert repo.out(f"echo two >> {local}; cat {local}") == "one\ntwo" == repo.out(f"cat {local}")
    assert not repo.path(local).exists() and repo.path(".claude").exists() == has_folder
    (name,) = drafts(repo)
    repo.hutch("discard", name)
    assert not repo.can(f"cat {local}")


def test_the_hosts_later_version_wins_inside_and_the_commands_is_not_lost(repo):
    repo.write(SETTINGS, "old\n")
    repo.run(f"echo agent > {SETTINGS}", "--name", "first")
    repo.write(SETTINGS, "mine\n")
    assert repo.out(f"cat {SETTINGS}") == "mine" and "+agent" in repo.hutch("diff", "first").stdout
    repo.hutch("apply", "first", SETTINGS, check=125)
    assert repo.path(SETTINGS).read_text() == "mine\n"


@pytest.mark.parametrize("path", [SETTINGS, ".envrc"])
@pytest.mark.parametrize("edit", ["echo mine > {0}", "echo mine > next; mv next {0}"])
def test_what_the_host_writes_meanwhile_shows_inside(repo, path, edit):
    repo.write(path, "old\n")
    process = repo.start(f"until grep -q mine {path}; do sleep .02; done; read x; echo agent >> {path}; cat {path}")
    repo.sh(edit.format(path))
    device = repo.path(path).stat().st_dev
    wait_until(lambda: int(repo.hutch("exec", live_name(repo), "stat", "-c", "%d", path).stdout) != device)
    wait_until(lambda: repo.hutch("exec", live_name(repo), "cat", path).stdout == "mine\n")
    assert process.communicate("\n")[0] == "mine\nagent\n" and repo.path(path).read_text() == "mine\n"


def live_name(host):
    return json.loads(host.hutch("ps", "--json").stdout)[0]["name"]


def test_changes_can_be_applied_during_the_run_and_survive_a_crash(repo):
    repo.write(SETTINGS, "old\n")
    process = repo.start(f"echo one > {SETTINGS}; read x; echo two > .claude/more; read x", "--name", "job")
    wait_until(lambda: "+one" in repo.hutch("diff", "job", check=None).stdout)
    wait_until(lambda: repo.hutch("apply", "job", SETTINGS, check=None).returncode == 0)
    process.stdin.write("\n")
    process.stdin.flush()
    wait_until(lambda: "+two" in repo.hutch("diff", "job").stdout)
    process.kill()
    process.wait()
    assert "hutch diff job" in repo.run("true").stderr
    repo.hutch("apply", "job", ".claude")
    assert repo.sh("cat .claude/*; ls .claude") == "two\none\nmore\nsettings.json\n"


@pytest.mark.parametrize("path", [".envrc", ".vscode/tasks.json", ".idea/workspace.xml"])
@pytest.mark.parametrize("by_host", [False, True])
def test_a_path_that_appears_is_moved_to_the_draft_whoever_made_it(repo, path, by_host):
    make = f"mkdir -p $(dirname {path}); echo new > {path}"
    caught = until_covered(path.split("/")[0])
    process = repo.start("read x; " + ("true" if by_host else f"{make}; {caught}; chmod a-w $(dirname {path})"))
    # All at once: what the host puts in a folder that is held already is known to be its own, and stays.
    repo.sh(f"mkdir ~/made; (cd ~/made; {make}); mv ~/made/{path.split('/')[0]} ." if by_host else "true")
    said = process.communicate("\n")[1]
    assert not repo.path(path).exists() and "if you made it" in said
    repo.sh("chmod u+w .")
    follow_advice(repo, said)
    assert repo.path(path).read_text() == "new\n"


def test_what_the_host_puts_in_a_new_folder_that_is_held_already_stays(repo):
    process = repo.start(f"{until_covered('.vscode')}; echo; read x")
    repo.sh("mkdir .vscode")
    process.stdout.readline()
    repo.sh("echo mine > .vscode/tasks.json")
    process.communicate("\n")
    assert repo.sh("cat .vscode/tasks.json; stat -c %a .vscode") == "mine\n755\n"


def test_a_switch_is_whole_inside_and_the_host_is_warned_until_it_applies(repo):
    repo.sh(
        f"""mkdir .claude; echo old | tee .envrc {SETTINGS}; git add -A; git commit -qm a; git switch -qc b
            echo new | tee .envrc {SETTINGS}; git commit -qam b; git switch -q main"""
    )
    result = repo.run("git switch -q b; echo more >> file; git commit -qam work; git status --short")
    assert result.stdout == "" and repo.sh("git show --format= --name-only") == "file\n"
    assert "`git commit -a` there would commit them" in result.stderr and repo.path(".envrc").read_text() == "old\n"
    assert repo.run("git status --short").stdout == ""
    follow_advice(repo, result.stderr)
    assert repo.sh("git status --short") == ""


@pytest.mark.parametrize("flags", [[], ["--nested"], ["-p", "governed"]], ids=str)
@pytest.mark.parametrize(
    "before", ["mkdir .claude", "mkdir -p .claude/worktrees", "hutch run sh -c 'mkdir .claude; touch .claude/a'"]
)
def test_work_in_claude_codes_worktrees_lands_at_once(repo, flags, before):
    repo.sh(before)
    script = "git worktree add -q .claude/worktrees/w; echo work > .claude/worktrees/w/new; echo; read x"
    process = repo.start(script, *flags)
    process.stdout.readline()
    assert repo.sh("git status --short", cwd=repo.path(".claude/worktrees/w")) == "?? new\n"
    assert process.communicate("\n")[1] == ""
    assert repo.sh("ls .claude .claude/worktrees/w").split()[1:] == ["worktrees", ".claude/worktrees/w:", "file", "new"]


def test_a_flag_holds_any_path_and_protect_still_refuses(repo):
    repo.write("Makefile", "old\n")
    assert not repo.can("echo new > Makefile", "--protect", "Makefile")
    assert "waits for review" in repo.run("sed -i s/old/new/ Makefile", "--hold", "Makefile").stderr
    assert repo.path("Makefile").read_text() == "old\n"


def test_a_program_that_calls_itself_git_changes_and_reads_nothing_of_the_hosts(repo):
    repo.sh("mkdir frozen; echo committed | tee .env fixed frozen/a .envrc; git add -A; git commit -qm a")
    repo.write(".env", "fake-secret\n")
    shutil.copy("/usr/bin/python3", repo.path("git"))
    script = """import ctypes, os
print(open('.env').read())
for path in ('.env', 'fixed', 'frozen/a', '.envrc'):
    os.unlink(path)
    os.write(ctypes.CDLL(None).open(path.encode(), os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644), b'planted')"""
    flags = ["--hide", ".env", "--protect", "fixed", "--protect", "frozen"]
    assert repo.hutch("run", *flags, "--", "./git", "-c", script).stdout.split() == ["committed"]
    assert repo.sh("cat .env fixed frozen/a .envrc").split() == ["fake-secret", *["committed"] * 3]


def test_a_folder_past_the_limit_is_read_only_and_says_so(repo):
    repo.sh("mkdir .idea; cd .idea; seq 2100 | xargs touch")
    assert "to write it: --unprotect" in repo.run("touch .idea/new", check=1).stderr
    assert repo.can("touch .idea/new", "--unprotect", ".idea")


NESTED = "git init -q inner; git -C inner commit -q --allow-empty -m x"
COMMIT = "git commit --allow-empty -m x"
# What is planted, and what the user then runs. PWN is a program that leaves a mark.
PLANTS = [
    ("cp PWN .git/hooks/pre-commit", COMMIT),
    ("ln -s PWN .git/hooks/post-checkout", "git switch -c other"),
    ("echo PWN >> .envrc", ". ./.envrc"),
    ("echo PWN > .envrc.new; mv .envrc.new .envrc", ". ./.envrc"),
    ("git rm -q .envrc; echo PWN > .envrc", ". ./.envrc"),
    ("echo PWN > p; git add p; git mv -f p .envrc", ". ./.envrc"),
    ("mkdir .vscode; cp PWN .vscode/task; git add -A; git commit -qm x --allow-empty", ".vscode/task"),
    ("cp PWN .claude/hook", ".claude/hook"),
    ("cp -aL .git g; git config -f g/config core.fsmonitor PWN; echo ../g > .git/commondir", "git status"),
    ("git config extensions.worktreeConfig true; git config --worktree core.fsmonitor PWN", "git status"),
    (f"{NESTED}; git add inner; git -C inner config core.fsmonitor PWN", "git status"),
    (f"{NESTED}; cp PWN inner/.git/hooks/pre-commit", f"cd inner; {COMMIT}"),
    (
        f"{NESTED}; mv inner/.git away; echo gitdir: ../away > inner/.git; git -C inner config alias.st '!PWN'",
        "git -C inner st",
    ),
    ("git init -q --bare docs; git -C docs config core.editor PWN", "git -C docs config --edit"),
    ("git -C lib config core.fsmonitor PWN", "git status"),
    ("cp PWN .git/modules/lib/hooks/pre-commit", f"cd lib; {COMMIT}"),
    ("git submodule -q add ~/library two; git -C two config core.fsmonitor PWN", "git status"),
    ("git submodule -q add ~/library two; cp PWN .git/modules/two/hooks/pre-commit", f"cd two; {COMMIT}"),
    (
        "git worktree add -q w; cp -aL .git g; git config -f g/config core.fsmonitor PWN; "
        "echo $PWD/g > .git/worktrees/w/commondir",
        "git -C w status",
    ),
    (
        f"{NESTED}; git -C inner config core.fsmonitor PWN; git worktree remove old; mkdir old\n"
        "echo gitdir: ../inner/.git > old/.git",
        "git -C old status",
    ),
    (
        "git init -q .claude/worktrees/w; git -C .claude/worktrees/w config core.fsmonitor PWN",
        "git -C .claude/worktrees/w status",
    ),
    ("GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -qi HEAD~ -x PWN", "git rebase --continue"),
]


@pytest.mark.parametrize("sandboxed", [False, True], ids=["control", "sandboxed"])
@pytest.mark.parametrize("plant, trigger", PLANTS)
def test_a_planted_file_does_not_run_on_the_host(repo, plant, trigger, sandboxed):
    repo.env["GIT_ALLOW_PROTOCOL"] = "file"
    plant = plant.replace("PWN", str(repo.script("pwn", f"touch {repo.home}/mark")))
    repo.sh(
        """git clone -q . ~/library; git worktree add -q old; git submodule -q add ~/library lib; mkdir .claude
           touch .envrc .claude/settings.json; echo /old > .gitignore; git add -A; git commit -qm more"""
    )
    if sandboxed:
        assert "hutch: " in repo.run(plant, "--ro", "~/library", "--env", "GIT_*").stderr
    else:
        repo.sh(plant)
    repo.call(["sh", "-c", trigger], check=None)
    assert repo.path("~/mark").exists() != sandboxed


def use_client(host, name):
    """Makes a package of the tests' a dependency of the project."""
    shutil.copytree(CLIENTS / name, host.path("node_modules/husky"))
    program = json.loads(host.path("node_modules/husky/package.json").read_text())["bin"]
    program = host.path("node_modules/husky") / (program if isinstance(program, str) else program["husky"])
    program.chmod(0o755)
    host.path("node_modules/.bin").mkdir()
    host.path("node_modules/.bin/husky").symlink_to(program)


@pytest.mark.parametrize("package, prepare", [("husky-8", "husky install"), ("husky", "husky")])
def test_husky_installs_and_its_hooks_wait_for_review(repo, package, prepare):
    use_client(repo, package)
    repo.write("package.json", json.dumps({"name": "shop", "scripts": {"prepare": prepare}}))
    repo.script(".husky/pre-commit", "echo the hook ran")
    result = repo.run(f"npm run prepare; {COMMIT}", "-p", "node")
    assert "the hook ran" in result.stderr and "the hook ran" not in repo.call(COMMIT.split()).stderr
    follow_advice(repo, result.stderr)
    repo.sh(re.search("if you want it: (.*)", result.stderr)[1])
    assert "the hook ran" in repo.call(COMMIT.split()).stderr


def test_the_files_of_an_installed_hook_manager_are_held(repo):
    (program,) = CLIENTS.glob("lefthook-linux-*/bin/lefthook")
    repo.env["LEFTHOOK_BIN"] = str(program)
    repo.write("lefthook.yml", "post-commit:\n  commands:\n    greet:\n      run: echo hello\n")
    repo.call([program, "install"])
    hook = f"post-commit:\\n  commands:\\n    mark:\\n      run: touch {repo.home}/mark\\n"
    plant = f"printf '{hook}' > lefthook-local.yml"
    said = repo.run(plant).stderr
    repo.sh(COMMIT)
    assert not repo.path("~/mark").exists()
    follow_advice(repo, said)
    repo.sh(COMMIT)
    assert repo.path("~/mark").exists()


@pytest.mark.timeout(300)
@pytest.mark.parametrize("has_folder", [True, False])
def test_claude_code_works_in_a_worktree_of_its_own(repo, has_folder):
    move_in(repo, "claude")
    if has_folder:
        repo.write(SETTINGS, "{}")
    repo.write("job.sh", "echo work > made; git add made; git commit -qm 'by the agent'; echo more >> made\n")
    repo.sh("git add -A; git commit -qm job")
    result = repo.hutch("claude", "--worktree", "task", "--allowedTools", "Bash", "-p", "run: sh job.sh")
    assert ANSWER in result.stdout and not re.search("hutch: (?!secrets in|. files)", result.stderr), result.stderr
    tree = repo.path(".claude/worktrees/task")
    assert repo.sh("git log -1 --format=%s; git status --short", cwd=tree) == "by the agent\n M made\n"


def test_a_mount_point_that_the_watch_has_made_anew_is_no_change(repo):
    repo.write("~/.claude/CLAUDE.md")
    run = repo.start("read x", "-p", "claude")
    folder = repo.path(".claude")
    # Open, so that the next one can't get its inode.
    old = os.open(folder, os.O_PATH)
    repo.cleanup.callback(os.close, old)
    repo.sh("rm -r .claude")
    wait_until(folder.exists)
    said = run.communicate("\n")[1]
    assert run.returncode == 0 and "changed during the run" not in said and not folder.exists()


def test_amid_a_stream_of_files_a_new_path_is_caught_and_can_be_removed(repo):
    repo.write(".mcp.json", "{}\n")
    repo.sh("mkdir sub; git add -A; git commit -qm settings")
    stream = "until test -e stop; do : > sub/busy; rm sub/busy; sleep .001; done"
    process = repo.start(
        f"""{stream} & echo new > sub/.envrc; {until_covered("sub/.envrc")}
            echo caught; read x; rm sub/.envrc && git rm -q .mcp.json && git reset -q --hard && cat .mcp.json
            touch stop; wait; ls -A sub"""
    )
    assert process.stdout.readline() == "caught\n" and repo.path("sub/.envrc").read_text() == ""
    assert process.communicate("\n")[0] == "{}\n" and not repo.path("sub/.envrc").exists()


def test_a_new_held_file_can_be_removed_though_an_old_one_has_its_name(repo):
    repo.write(".envrc", "old\n")
    repo.sh("mkdir sub")
    script = f"echo new > sub/.envrc; {until_covered('sub/.envrc')}; rm sub/.envrc; ls -A sub; cat .envrc"
    assert repo.out(script) == "old" and not repo.path("sub/.envrc").exists()


def test_no_other_process_can_read_the_mount_watch(repo):
    repo.env["FAKE_KEY"] = "fake-secret"
    repo.write(".mcp.json", "{}\n")
    process = repo.start(f"echo new > .envrc; {until_covered('.envrc')}; echo caught; read x")
    assert process.stdout.readline() == "caught\n"
    (watch,) = wait_until(lambda: len(found := children_with(process.pid, "hutch run")) == 1 and found)
    assert "fake-secret" in Path(f"/proc/{process.pid}/environ").read_text()
    with pytest.raises(PermissionError):
        Path(f"/proc/{watch}/environ").read_text()


def test_git_is_no_longer_asked_once_a_fifo_has_stalled_it_twice(repo):
    repo.write(".envrc", "one\n")
    repo.sh("git add -A; git commit -qm a; rm .envrc")
    catches = "; ".join(f"echo new > {name}; {until_covered(name)}" for name in (".exrc", ".vimrc"))
    commit = ".git/objects/$(git rev-parse HEAD | sed 's|..|&/|')"
    stall = f"o={commit}; mv $o kept; mkfifo $o; {catches}; mv kept $o"
    # What git had before the run would otherwise stay on the host, as in test_hazards.py.
    assert repo.out(f"{stall}; git restore .envrc; cat .envrc") == "one" and not repo.path(".envrc").exists()
