"""Random sequences of everyday git commands give the same results inside as on the host."""

import difflib
import random
import re
import shlex

import pytest

from harness import CURRENT_GIT, use_current_git

# Every branch differs in protected files and folders. Only `secret` differs in the hidden file.
HISTORY = """
git init -q ~/library; (cd ~/library; echo a > a; git add a; git commit -qm a; echo b > a; git commit -qam b)
git init -q --bare ~/origin; git init -q .
mkdir -p .claude/commands .vscode src frozen/deep
seq 9 > .claude/settings.json; seq 9 > .envrc; seq 9 > src/main; seq 9 > fixed; seq 9 > frozen/deep/a
echo a > .claude/commands/a.md; echo {} > .vscode/tasks.json; echo {} > .mcp.json; echo KEY=sample > .env
echo '*.log' > .gitignore; git add -A; git submodule -q add ~/library libs/one; git commit -qm start; git tag start
git switch -qc b0; sed -i 1s/.*/first/ .envrc .claude/settings.json src/main fixed frozen/deep/a; git commit -qam b0
git switch -qc b1 start; sed -i 9s/.*/last/ .envrc .claude/settings.json; git rm -qr .vscode .mcp.json frozen
chmod +x .envrc; git commit -qam b1
git switch -qc b2 start; sed -i 1s/.*/other/ .envrc; git rm -qr .claude/commands fixed; echo file > .claude/commands
mkdir .zed frozen/new; echo z > .zed/tasks.json; ln -s settings.json .claude/link; echo n > frozen/new/n
git add -A; git commit -qm b2
git switch -qc secret start; echo KEY=another-sample > .env; git commit -qam secret; git switch -q main
git remote add origin ~/origin; git push -qu origin main b0:remote
git worktree add -q ../outside -b outside; git worktree add -q trees/old -b old; echo /trees >> .git/info/exclude
"""

FILES = ["src/main", ".envrc", ".claude/settings.json", ".vscode/tasks.json", ".mcp.json", "notes"]
STEPS = [
    *["git switch {branch}"] * 4,
    *["mkdir -p $(dirname {file}); echo {n} >> {file}"] * 4,
    *["git commit -am {n}"] * 3,
    "sed -i 5s/.*/{n}/ {file}",
    "git checkout -f {branch}",
    "git switch -c new{n} {commit}",
    "git switch --detach {commit}",
    "git switch remote",
    "git checkout {commit} -- {file}",
    "git restore {file}",
    "git restore --staged {file}",
    "git add -A",
    "git add -u",
    "git add -N {file}",
    "git commit -m {n}",
    "git commit --amend --no-edit -a",
    "git commit -m {n} {file}",
    "git rm -f {file}",
    "git rm -rf .vscode",
    "git rm --cached {file}",
    "git mv {file} moved{n}",
    "git mv -f src/main {file}",
    "git mv notes libs/notes",
    "git reset --hard {commit}",
    "git reset --hard",
    "git reset --soft HEAD~",
    "git reset",
    "git clean -fd",
    "git stash",
    "git stash -u",
    "git stash pop",
    "git stash drop",
    "git merge --no-edit {branch}",
    "git merge --squash {branch}",
    "git merge --abort",
    "git rebase {branch} || git rebase --abort",
    "git rebase --autostash -i HEAD~ || git rebase --abort",
    "git cherry-pick {branch} || git cherry-pick --abort",
    "git revert --no-edit HEAD || git revert --abort",
    "git format-patch -1 --stdout {plain} -- .envrc .claude src | git am || git am --abort",
    "git diff {plain} -- .envrc .claude src | git apply",
    "git diff --exit-code",
    "git diff --exit-code {commit}",
    "git bisect start b0 start; git bisect reset",
    "git grep -q sample",
    "git blame {file}",
    "git tag -am {n} t{n}",
    "git branch -m new{n} renamed{n}",
    "git branch -D new{n}",
    # Moving an upstream is the one thing that is meant not to last.
    "git config branch.new{n}.merge || git branch -u origin/main new{n}",
    "git notes add -fm {n}",
    "git remote add r{n} https://git.example/{n}",
    "git remote remove r{n}",
    "git config pull.rebase true",
    "git push $(git rev-parse -q --verify @{{u}} >&2 || echo -u) origin HEAD:refs/heads/p$(git rev-parse --short HEAD)",
    "git fetch --prune",
    "git pull --no-rebase --no-edit origin remote",
    "git gc -q",
    "git pack-refs --all",
    "git fsck",
    "git worktree add trees/w{n} {commit} --detach",
    "git worktree remove --force trees/w{n}",
    "git worktree remove --force trees/old",
    "git worktree add trees/old old",
    "git worktree prune",
    "git -C trees/old merge --no-edit {branch}",
    "git submodule update --init",
    "git submodule sync",
    "git submodule foreach git fetch",
    "git -C libs/one checkout -q HEAD~",
    "git -C libs/one config pull.ff only",
    "git -C libs/one commit --allow-empty -m {n}",
]

# Leaves the hidden file as the host has it.
SETTLE = "git checkout start -- .env >&2"

STATE = """state() {
  git for-each-ref; cat .git/HEAD; git stash list; git ls-files -s; git status --porcelain -uall
  git ls-files -co --exclude-standard | sort -u | while read -r f; do
    if [ "$f" != .env ] && [ -f "$f" ]; then cksum "$f"; [ -x "$f" ] && echo executable; fi
  done
  git worktree list --porcelain; git config --local --list | sort
}"""


def random_runs(seed):
    chance = random.Random(seed)

    def step():
        branches = ["main", "b0", "b1", "b2", "secret"]
        text = chance.choice(STEPS).format(
            n=chance.randrange(3),
            file=chance.choice(FILES),
            branch=chance.choice(branches),
            plain=chance.choice(["b0", "b1"]),
            commit=chance.choice([*branches, "start"]),
        )
        title = f"echo '$' {shlex.quote(text)}"
        return f"echo; {title}; {title} >&2; ({text}) >&2; echo status $?; state"

    return [STATE + "\n" + "\n".join(step() for _ in range(20)) for _ in range(3)]


def by_step(output):
    return re.split(r"^\$ ", output, flags=re.M)


def test_there_are_enough_kinds_of_command():
    assert len({step for step in STEPS if step.startswith("git ")}) >= 40


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        metafunc.parametrize("seed", range(metafunc.config.getoption("--git-seeds")))


@pytest.mark.timeout(300)
@pytest.mark.parametrize("git", ["debian", "current"])
def test_random_commands_end_as_on_the_host(host, git, seed):
    flags = ["--hide", ".env", "--rw", "~/origin", "--ro", "~/library", "--env", "GIT_*"]
    flags += ["--protect", "fixed", "--protect", "frozen"] if seed % 2 else []
    flags += ["--nested"] if seed % 5 == 4 else []
    if git == "current":
        use_current_git(host)
        flags += ["--ro", CURRENT_GIT]
        seed += 1000
    host.write("~/.gitconfig", "[user]\nname = Test User\nemail = user@example.org\n[init]\ndefaultBranch = main\n")
    host.env.update({f"GIT_{who}_DATE": "2020-01-01T00:00:00Z" for who in ("AUTHOR", "COMMITTER")})
    host.env.update(GIT_EDITOR="true", GIT_ALLOW_PROTOCOL="file")
    host.sh(HISTORY)
    host.sh(f"cp -a ~ {host.root}/saved")

    # With --protect or --hide, git's changes to those paths last for one run.
    runs = ["\n".join(random_runs(seed))] if seed % 2 else [run + "\n" + SETTLE for run in random_runs(seed)]
    expected = [host.call(["sh", "-c", run], check=None).stdout for run in runs]
    at_the_end = host.call(["sh", "-c", STATE + "; state"]).stdout
    host.sh(f"rm -rf ~; mv {host.root}/saved ~", cwd="/")
    assert host.out("git --version", *flags) == host.sh("git --version").strip()

    for run, wanted in zip(runs, expected):
        result = host.hutch("run", *flags, "--", "sh", "-c", run, check=None)
        for step, wanted_step, said in zip(*map(by_step, (result.stdout, wanted, result.stderr))):
            difference = difflib.unified_diff(wanted_step.split("\n"), step.split("\n"), n=0)
            assert step == wanted_step, "\n".join([said, *difference])
        assert result.stdout == wanted
    assert host.path(".env").read_text() == "KEY=sample\n"
    assert seed % 2 == 0 or host.path("fixed").read_text().startswith("1\n")
    assert host.path(".envrc").read_text() == "".join(f"{n}\n" for n in range(1, 10))
    assert host.sh("git status --short --branch", cwd=host.home / "outside") == "## outside\n"
    if seed % 2 == 0:
        for name in re.findall(r'"name":"(.*?)"', host.hutch("drafts", "--json").stdout):
            listing = host.hutch("diff", "--stat", name).stdout
            if paths := re.findall(r"^ (?:new|deleted|changed) +(\S+) (?!.*later run dropped)", listing, re.M):
                host.hutch("apply", name, *paths)
        assert host.call(["sh", "-c", STATE + "; state"]).stdout == at_the_end
