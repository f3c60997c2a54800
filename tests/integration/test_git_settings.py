"""Git's config inside is a private copy, the user's own settings arrive, and other worktrees are left alone."""

import random

import pytest

from harness import use_current_git, wait_until
from lending import SECRET, name_hosts, sealed, start_forge

URL = "https://git.example/team/shop.git"
COMMIT = "date +%N >> file; git add -A; git commit -qm change"


def settings(repo, **options):
    return sorted(repo.sh("git config --local --list", **options).splitlines())


@pytest.fixture
def clone(repo):
    """The same, with a remote `origin` that is a folder which runs can write."""
    repo.sh("git init -q --bare ~/origin; git remote add origin ~/origin; git push -qu origin main main:other")
    repo.sh("git branch -u origin/main")
    repo.profile("origin", 'files.rw = ["~/origin"]')
    return repo


def test_a_new_remote_lands_and_is_named_and_the_rest_of_the_file_stays(repo):
    config = repo.path(".git/config")
    before = config.read_text() + "# Mine.\n"
    repo.write(config, before, 0o640)
    result = repo.run(f"git remote add fork {URL}; git remote get-url fork")
    assert (result.stdout, result.stderr) == (URL + "\n", f"hutch: kept in git's config: the new remote fork ({URL})\n")
    assert repo.sh("git remote get-url fork") == URL + "\n" and config.stat().st_mode & 0o777 == 0o640
    repo.run("git remote rename fork other")
    assert repo.sh("git remote") == "other\n"
    repo.run("git remote remove other")
    assert config.read_text() == before


def test_tracking_lands_without_a_word(clone):
    script = f"git switch -q other; git switch -qc topic; {COMMIT}; git push -qu origin topic; git branch -m renamed"
    assert clone.run(script, "-p", "origin").stderr == ""
    assert clone.sh("git rev-parse --abbrev-ref other@{u} renamed@{u}").split() == ["origin/other", "origin/topic"]


STEPS = [
    "git remote add r{a} https://git.example/{a}",
    "git remote add s{a} git@git.example:s{a}.git",
    "git remote remove r{a}",
    "git remote set-branches --add r{a} b{b}",
    "git branch b{a}",
    "git branch -D b{a}",
    "git branch --track t{a} origin/other",
    "git branch -m t{a} u{a}",
    "git push -u origin b{a}",
    "git branch --unset-upstream b{a}",
    "git config pull.rebase {a}",
    "git config --unset pull.rebase",
    "git config user.name 'A \"{a}\" ; B'",
    "git config branch.b{a}.description 'about {b}'",
]


@pytest.mark.parametrize("seed", range(6))
def test_random_commands_leave_the_config_as_on_the_host(clone, seed):
    chance = random.Random(seed)
    steps = [chance.choice(STEPS).format(a=chance.randrange(2), b=chance.randrange(2)) for _ in range(40)]
    script = "; ".join(f"{step} >/dev/null 2>&1 && echo 0 || echo $?" for step in steps)
    clone.sh("cp -a . ~/twin; cp -a ~/origin ~/saved")
    statuses = clone.sh(script, cwd=clone.home / "twin")
    clone.sh("rm -rf ~/origin; mv ~/saved ~/origin")
    assert clone.run(script, "-p", "origin").stdout == statuses
    assert settings(clone) == settings(clone, cwd=clone.home / "twin")


# What is planted, and what the user then runs. PWN is a program that leaves a mark.
PLANTS = [
    ("git config core.fsmonitor PWN", "git status"),
    ("mkdir h; cp PWN h/pre-commit; git config core.hooksPath h", "git commit --allow-empty -m x"),
    ("git config core.editor PWN", "git commit --allow-empty"),
    ("git config alias.st '!PWN'", "git st"),
    ("git config diff.external PWN; echo >> file", "git diff"),
    ("git config filter.x.clean PWN; echo '* filter=x' > .gitattributes; echo >> file", "git add file"),
    ("git config -f more core.fsmonitor PWN; git config include.path ../more", "git status"),
    ("git config gpg.program PWN; git config commit.gpgsign true", "git commit --allow-empty -m x"),
    ("git config remote.origin.uploadpack PWN", "git fetch"),
    ("git remote add new ext::PWN; git config protocol.ext.allow always", "git fetch --all"),
    ("git remote add new git.example:x; git config core.sshCommand PWN", "git config core.sshCommand | sh"),
    ("git init -q --bare b; cp PWN b/hooks/pre-receive; git remote add new $PWD/b", "git push new main"),
    ("git init -q --bare b; cp PWN b/hooks/pre-receive; git remote set-url --push origin $PWD/b", "git push"),
    ("git init -q --bare b; cp PWN b/hooks/pre-receive; git config branch.main.remote b", "git push"),
    ("git init -q --bare b; cp PWN b/hooks/pre-receive; git config remote.pushDefault b", "git push"),
    ("git init -q --bare b; cp PWN b/hooks/pre-receive; git config url.$PWD/b.insteadOf ~/origin", "git push"),
    ("git config credential.helper PWN", "echo url=https://a.example | git credential fill"),
    ("printf '[user]\\nname = \"x\\\\n[core]\\\\nfsmonitor=PWN\"\\n[core]fsmonitor=PWN' >> .git/config", "git status"),
]


@pytest.mark.parametrize("sandboxed", [False, True], ids=["control", "sandboxed"])
@pytest.mark.parametrize("plant, trigger", PLANTS)
def test_a_planted_setting_does_not_run_on_the_host(clone, plant, trigger, sandboxed):
    plant = plant.replace("PWN", str(clone.script("pwn", f"touch {clone.home}/mark")))
    if sandboxed:
        assert "was not kept" in clone.run(plant).stderr
    else:
        clone.sh(plant)
    clone.env["GIT_TERMINAL_PROMPT"] = "0"
    clone.env["VISUAL"] = "true"
    clone.call(["sh", "-c", trigger], check=None)
    assert clone.path("~/mark").exists() != sandboxed


@pytest.mark.parametrize(
    "change",
    [
        f"git remote set-url origin {URL}",
        f"git remote set-url --add origin {URL}",
        f"git remote remove origin; git remote add origin {URL}; git config branch.main.remote origin",
        "git branch -u origin/other",
        "git config remote.origin.fetch '+refs/heads/*:refs/heads/*'",
        "git config remote.origin.mirror true",
        "git config submodule.x.url ../x",
        "git config submodule.x.update '!touch \"it'\\''s\"'",
        "git remote add new ssh://-oProxyCommand=x/y",
        f"git remote add included {URL}",
    ],
)
def test_what_is_held_back_is_named_with_commands_that_work(clone, change):
    clone.write("~/more", '[remote "included"]\npushurl = https://mine.example/x\n')
    clone.sh("git config --global include.path ~/more")
    before = settings(clone)
    result = clone.run(f"({change}) >&2; git config --local --list")
    assert settings(clone) == before
    for line in result.stderr.splitlines():
        if line.startswith("hutch: "):
            clone.sh(line.split("if you want it: ")[1])
    assert settings(clone) == sorted(result.stdout.splitlines())


def test_the_host_and_the_command_both_change_it(repo):
    # The watch has git's lock while it brings the host's change in.
    arrival = "until git config some.key; do sleep .05; done; while test -e $(readlink .git/config).lock; do :; done"
    process = repo.start(f"git config pull.ff only; echo; {arrival}; git config gc.auto 0")
    process.stdout.readline()
    repo.sh("git config some.key mine")
    assert process.communicate()[0] == "mine\n"
    assert {"pull.ff=only", "some.key=mine", "gc.auto=0"} <= set(settings(repo))


def test_the_hosts_own_change_is_never_undone(repo):
    process = repo.start("git config pull.ff only; echo; read x")
    process.stdout.readline()
    repo.sh("git config pull.ff false")
    process.communicate("\n")
    assert "pull.ff=false" in settings(repo)


def test_settings_land_after_a_crash(repo):
    process = repo.start(f"git remote add fork {URL}; git config core.pager x; echo; read x", "--name", "n")
    process.stdout.readline()
    process.kill()
    process.wait()
    wait_until(lambda: repo.sh("git remote") == "fork\n")
    said = repo.run("true").stderr
    assert "the new remote fork" in said and "core.pager was not kept" in said


@pytest.mark.parametrize(
    "damage", ["rm $c", "rm $c; mkfifo $c", "ln -sf ~/.gitconfig $c", "head -c 2M /dev/zero >> $c"]
)
def test_a_damaged_copy_changes_nothing(repo, damage):
    before = repo.path(".git/config").read_text()
    assert "yours is unchanged" in repo.run(f"c=$(readlink .git/config); {damage}").stderr
    assert repo.path(".git/config").read_text() == before


@pytest.mark.parametrize("flags", [["--nested"], []])
def test_the_configs_of_submodules_and_worktrees_land_too(repo, flags):
    repo.sh(
        """git clone -q . ~/library; git -c protocol.file.allow=always submodule -q add ~/library lib
           git config extensions.worktreeConfig true; git worktree add -q w; git -C w config --worktree gc.auto 1"""
    )
    places = ["git config", "git -C lib config", "git -C w config --worktree"]
    said = repo.run("; ".join(f"{git} pull.ff only; {git} core.pager planted" for git in places), *flags).stderr
    assert said.count("core.pager was not kept") == 3
    for git in places:
        assert "pull.ff=only" in (listed := repo.sh(f"{git} --list")) and "planted" not in listed


@pytest.mark.parametrize("flags", [["--protect", ".git/config"], ["--protect", ".git"], ["--project-mode", "ro"]])
def test_without_a_copy_the_config_is_read_only(repo, flags):
    assert repo.can("echo >> .git/config") and not repo.can("echo >> .git/config", *flags)


def test_the_users_settings_arrive_without_credentials(repo):
    token = "ghp_" + "a1B2" * 9
    repo.write("~/.config/git/attributes", "*.txt eol=crlf\n")
    repo.write("~/message", "From the template\n")
    repo.write("~/topic.inc", "[user]\nemail = topic@example.org\n")
    repo.write("~/work.inc", "[user]\nname = At Work\n")
    repo.write(
        "~/.gitconfig",
        repo.path("~/.gitconfig").read_text()
        + f"""[alias]\nlast = log -1 --format=%s\nleak = !curl -H 'Authorization: Bearer {token}'
        [pull]\nrebase = true\n[commit]\ntemplate = ~/message\n[github]\ntoken = fake-secret
        [url "https://me:fake-secret@git.example/"]\ninsteadOf = https://git.example/
        [http]\nextraHeader = X: fake-secret\n[credential]\nhelper = !echo fake-secret
        [includeIf "onbranch:topic"]\npath = topic.inc
        [includeIf "hasconfig:remote.*.url:https://git.example/**"]\npath = work.inc\n""",
    )
    repo.sh(f"git remote add origin {URL}")
    script = """git last; git config pull.rebase; git check-attr eol a.txt; cat $(git config --path commit.template)
                git config user.name; git config user.email
                git switch -qC topic; git config user.email; git switch -q main"""
    assert repo.run(script).stdout == repo.sh(script)
    shown = repo.out("git config --list; cat ~/.git*") + repo.hutch("plan").stdout
    assert "fake-secret" not in shown and token not in shown and "git's github.token" in shown


def test_a_commit_that_differs_from_the_hosts_is_named(repo):
    repo.script("~/hooks/pre-commit", "echo hook ran")
    repo.sh("git config --global commit.gpgsign true; git config --global core.hooksPath ~/hooks")
    assert repo.run("git status").stderr == ""
    said = repo.run(COMMIT).stderr
    assert "are not signed" in said and "did not run inside; add --ro ~/hooks" in said
    assert "hook ran" in repo.run(COMMIT, "--ro", "~/hooks").stderr


def test_lfs_works_and_a_missing_filter_never_commits_other_bytes(repo):
    repo.sh("git lfs install; git lfs track '*.bin'")
    repo.run(f"echo large > a.bin; {COMMIT}")
    assert repo.sh("git lfs ls-files -n; git lfs fsck").startswith("a.bin\n")
    repo.script("~/bin/shout", "tr a-z A-Z")
    repo.env["PATH"] += f":{repo.home}/bin"
    repo.sh("git config --global filter.x.clean shout; echo '*.x filter=x' >> .gitattributes; echo quiet > a.x")
    assert "add --program shout" in repo.run("git add a.x", check=128).stderr
    assert repo.out("git add a.x; git show :a.x", "--program", "shout") == "QUIET"


CURRENT = ["--program", "git", "--env", "GIT_EXEC_PATH"]


def add_settings(repo, text):
    repo.write("~/.gitconfig", repo.path("~/.gitconfig").read_text() + text)


@pytest.mark.parametrize("start", ["project", "work/second"])
def test_settings_for_a_work_tree_and_optional_files_apply_as_on_the_host(repo, start):
    use_current_git(repo)
    repo.sh(f"git worktree add -q ~/work/second; git remote add origin {URL}")
    for name in "below", "itself", "never":
        repo.write(f"~/{name}.inc", f"[user]\nemail = {name}@example.org\n")
    repo.write("~/ignored" if start == "project" else "~/.config/git/ignore", "*.mine\n")
    repo.write("~/attributes", "*.txt eol=crlf\n")
    repo.write("~/shop.inc", "[core]\nattributesFile = ~/attributes\n")
    add_settings(
        repo,
        f"""[includeIf "worktree:~/work/"]\npath = below.inc\n[includeIf "worktree/i:PROJECT"]\npath = itself.inc
        [includeIf "worktree:~/project/"]\npath = never.inc
        [core]\nexcludesFile = :(optional)~/{'ignored' if start == 'project' else 'missing'}
        [includeIf "hasconfig:remote.*.url:https://git.example/**"]\npath = shop.inc\n""",
    )
    script, where = "git config user.email; git check-ignore a.mine; git check-attr eol a.txt", repo.home / start
    email = "itself@example.org" if start == "project" else "below@example.org"
    expected = f"{email}\na.mine\na.txt: eol: crlf\n"
    assert repo.sh(script, cwd=where) == repo.run(script, *CURRENT, cwd=where).stdout == expected


def test_a_hook_in_the_users_settings_guards_commits_inside(repo):
    use_current_git(repo)
    token = "ghp_" + "a1B2" * 9
    repo.script("~/bin/guard", f"TOKEN={token}\necho guard ran; ! git diff --cached | grep -q forbidden")
    add_settings(repo, '[hook "guard"]\nevent = pre-commit\ncommand = $HOME/bin/guard --staged\n')
    result = repo.run(f"{COMMIT}; cat ~/bin/guard", *CURRENT)
    assert "guard ran" in result.stderr and token not in result.stdout
    assert "guard ran" in repo.run(f"echo forbidden > file; {COMMIT}", *CURRENT, check=1).stderr


def test_a_hook_that_a_command_could_have_named_is_not_granted_and_stops_the_commit(repo):
    use_current_git(repo)
    repo.script("~/bin/guard", "echo guard ran")
    add_settings(repo, "[include]\npath = project/settings\n")
    repo.write("settings", '[hook "guard"]\nevent = pre-commit\ncommand = ~/bin/guard\n')
    said = repo.run(COMMIT, *CURRENT, check=1).stderr
    assert "guard ran" not in said and "git's hook guard can't run inside; add --program" in said
    fix = said.partition("; add ")[2].partition("\n")[0]
    assert "guard ran" in repo.sh(f"hutch run {' '.join(CURRENT)} {fix} -- sh -c '{COMMIT}' 2>&1")


@pytest.mark.parametrize("kind", ["ssh", "openpgp"])
def test_a_key_for_the_projects_remote_signs_and_verifies(repo, kind):
    repo.sh(f"git remote add origin {URL}")
    if kind == "ssh":
        repo.sh("""ssh-keygen -qt ed25519 -N '' -f ~/key; echo "user@example.org $(cat ~/key.pub)" > ~/signers""")
        own = '[gpg]\nformat = ssh\n[gpg "ssh"]\nallowedSignersFile = ~/signers\n[user]\nsigningKey = ~/key\n'
    else:
        repo.cleanup.callback(repo.sh, "gpgconf --kill all")
        repo.sh("gpg --batch --passphrase '' --quick-generate-key 'At Work <work@example.org>' ed25519")
        own = "[user]\nsigningKey = work@example.org\n"
    repo.write("~/work.inc", own)
    repo.write("~/other.inc", "[user]\nsigningKey = not-for-this-project\n")
    add_settings(
        repo,
        """[includeIf "hasconfig:remote.*.url:https://git.example/**"]\npath = work.inc
        [includeIf "hasconfig:remote.*.url:https://other.example/**"]\npath = other.inc\n""",
    )
    verify = "git log -1 --format=%G?"
    # A remote that the command adds chooses no key.
    assert repo.out(f"{COMMIT}; {verify}; git remote add other https://other.example/x", "--git-sign") == "G"
    assert repo.out(f"{COMMIT}; {verify}; ! test -e ~/.gnupg/private-keys-v1.d", "--git-sign") == "G"
    assert kind != "ssh" or repo.out(verify) == "G"


@pytest.mark.parametrize(
    "setup",
    [
        "git update-index --split-index",
        "git rm -q --cached .env; git -c splitIndex.maxPercentChange=100 update-index --split-index; touch file;"
        " git -c splitIndex.maxPercentChange=100 add .env file",
        "git reflog delete HEAD@{1}; git refs migrate --ref-format=reftable",
    ],
)
def test_git_works_beside_a_hidden_file_in_any_format(repo, setup):
    use_current_git(repo)
    repo.sh(f"echo committed > .env; git add .env; GIT_COMMITTER_DATE=2020-01-01T00:00 git commit -qm env; {setup}")
    script = f"git status --short; {COMMIT}; echo x >> file; git stash -q; git stash pop -q; git commit -qam more"
    result = repo.run(f"{script}; git switch -qc old HEAD~2; git switch -q main", "--hide", ".env", *CURRENT)
    assert (result.stdout, result.stderr) == ("", "")
    assert repo.sh("git status --short; git show HEAD:.env; git log -1 --format=%s") == "committed\nmore\n"


TIDY = "git worktree prune; git -c gc.worktreePruneExpire=now gc -q"


@pytest.mark.parametrize("start", ["project", "second"])
def test_pruning_leaves_worktrees_that_are_out_of_view(repo, start):
    repo.sh("git worktree add -q ../first; git worktree add -q ../second; cd ../first; echo staged > new; git add new")
    script = f"{TIDY}; git -c gc.pruneExpire=now gc -q; git worktree list | grep -c prunable || true"
    result = repo.run(script, "-C", repo.home / start)
    assert (result.stdout, result.stderr) == ("0\n", "")
    assert repo.sh("git status --short; git show :new", cwd=repo.home / "first") == "A  new\nstaged\n"


def test_pruning_leaves_a_worktree_that_is_hidden(repo):
    repo.sh("git worktree add -q wt; cd wt; echo staged > new; git add new")
    repo.run("while test -w .git/worktrees/wt; do sleep .01; done; git worktree prune", "--hide", "wt")
    assert repo.sh("git status --short", cwd=repo.path("wt")) == "A  new\n"


def test_pruning_leaves_a_worktree_that_the_host_made_during_the_run(repo):
    own = "git worktree add -q own; rm -r own"
    process = repo.start(f"read x; while test -w .git/worktrees/late; do sleep .01; done; {own}; git worktree prune")
    repo.sh("git worktree add -q ../late; cd ../late; echo staged > new; git add new")
    process.communicate("\n")
    assert repo.sh("git status --short", cwd=repo.home / "late") == "A  new\n"
    assert repo.sh("ls .git/worktrees") == "late\n"


def test_a_worktree_under_a_state_path_is_left_too(repo):
    repo.sh("git worktree add -q ~/.tool/trees/one")
    assert repo.run(TIDY, "--state", "~/.tool").stderr == ""
    assert repo.sh("git status --short --branch", cwd=repo.home / ".tool/trees/one") == "## one\n"


def test_landing_opens_no_window_for_another_sandbox(repo):
    watcher = repo.start("while test -L .git/config && test ! -e stop; do :; done; test -e stop && echo covered")
    inode = repo.path(".git/config").stat().st_ino
    repo.run(f"git remote add fork {URL}")
    repo.write("stop")
    assert watcher.communicate()[0] == "covered\n" and repo.path(".git/config").stat().st_ino == inode
    assert repo.sh("git remote") == "fork\n"


def test_a_credential_helper_for_the_projects_remote_is_asked(repo):
    start_forge(repo, name_hosts(repo, "allowed.test", "storage.test"))
    repo.write("~/.git-credentials", f"https://user:{SECRET}@allowed.test\n")
    repo.write("~/work.inc", "[credential]\nhelper = store\n")
    add_settings(repo, '[includeIf "hasconfig:remote.*.url:https://allowed.test/**"]\npath = work.inc\n')
    repo.sh("git remote add origin https://allowed.test/acme/shop.git")
    assert "refs/heads/main" in sealed(repo, "git ls-remote origin", "--git-fetch", secrets=[SECRET]).stdout


def test_hooks_that_a_condition_names_are_held(repo):
    repo.write("~/release.gitconfig", "[core]\nhooksPath = checks\n")
    repo.sh("git config --global includeIf.onbranch:release.path ~/release.gitconfig")
    hook = repo.script("checks/pre-commit", "true")
    assert repo.out("echo planted >> checks/pre-commit; echo free > other; tail -1 checks/pre-commit") == "planted"
    assert repo.path("other").exists() and "planted" not in hook.read_text()
