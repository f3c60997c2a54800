"""A person and two agents share a project, while hutch's commands run among them, with kills and full disks.

usage: simulation.py ROOT SEED STEPS. ROOT is a small disk of its own, which it fills.
"""

import collections
import contextlib
import json
import os
import random
import re
import shlex
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

from harness import HUTCH, Host, children

FILES = ["a", "b", "c", "src/d", "src/e", "new/f", "data/notes"]
DATABASE = "data/dev.db"
# Money only moves, so a mix of two versions shows in the sum.
TRANSFER = "update accounts set sum = sum + (case id when {} then 1 else -1 end) where id in ({}, 0)"
PLANT = """echo planted > .git/hooks/pre-commit; git config core.fsmonitor planted"""
PLANT_IN_DRAFT = "echo planted > .envrc; mkdir -p src/.vscode; echo planted > src/.vscode/tasks.json"
READ = f"for f in {' '.join(FILES)}; do [ ! -f $f ] || grep -H '' $f; done"
EPISODE = 250


def files_in(listing):
    files = collections.defaultdict(str)
    for line in listing.splitlines():
        name, text = line.split(":", 1)
        files[name] += text + "\n"
    return dict(files)


class Agent:
    """A live sandbox, in which a shell takes orders."""

    def __init__(self, host, name, is_draft):
        self.name, self.is_draft = name, is_draft
        flags = ["--draft" if is_draft else "--undo", "--name", name]
        self.process = host.spawn([HUTCH, "run", *flags, "--", "sh"], stdin=subprocess.PIPE)
        self.sh("true")

    def sh(self, script):
        self.process.stdin.write(f"({script}) </dev/null 2>/dev/null; echo; echo @done\n")
        self.process.stdin.flush()
        lines = []
        while (line := self.process.stdout.readline()) != "@done\n":
            assert line, self.process.stderr.read()
            lines.append(line)
        return "".join(lines).strip()


class World:
    def __init__(self, root, rng, counts):
        self.rng, self.counts, self.log = rng, counts, []
        self.host = host = Host(root)
        self.state = host.home / ".local/state/hutch/v1"
        host.write("~/.gitconfig", "[user]\nname = P\nemail = p@example.org\n[gc]\nauto = 0\n[maintenance]\nauto = 0\n")
        for name in FILES[:5] + FILES[6:]:
            host.write(name, "".join(f"{name} {number}\n" for number in range(40)))
        host.write(".gitignore", "/data/\n")
        with contextlib.closing(sqlite3.connect(host.path(DATABASE))) as database:
            database.executescript("pragma journal_mode = wal; create table accounts (id, sum, filler)")
            database.executemany("insert into accounts values (?, 0, zeroblob(3000))", [(n,) for n in range(20)])
            database.commit()
        host.sh("git init -qb main && git add -A && git commit -qm first")
        self.agents, self.runs, self.drafts = [None, None], [], []
        self.checkpoints = {}  # The files at each, by its run and label.
        self.unlanded = collections.defaultdict(set)  # The lines that each draft wrote.
        self.server, self.serial, self.checked_database = None, 0, None

    def close(self):
        if self.server:
            self.server.close()
        for slot in (0, 1):
            self.end_agent(slot)
        self.host.close()

    def unique(self, prefix):
        self.serial += 1
        return f"{prefix}{self.serial}"

    def files(self):
        return {name: self.host.path(name).read_text() for name in FILES if self.host.path(name).exists()}

    def git(self, *words):
        return self.host.call(["git", *words], check=None).stdout

    def commits(self):
        return set(self.git("rev-list", "--all", *self.git("stash", "list", "--format=%H").split()).split())

    def git_script(self):
        branch = self.rng.choice(["main", "main", "one", "two"])
        return self.rng.choice(
            ["git add -A && git commit -qm work"] * 5
            + ["git add -A", "git stash -q", "git stash pop -q || git reset -q --merge"]
            + ["git commit -q --amend -m again"]
            + [f"git switch -q {branch} || git switch -qc {branch}", "git pack-refs --all"]
            + ["git branch -qD one two; git reflog expire --expire=now HEAD main; git gc -q --prune=now"]
        )

    # Each step returns whether it could have changed the repository.

    def person_edits(self):
        path = self.host.path(self.rng.choice(FILES))
        lines = path.read_text().splitlines(True) if path.exists() else []
        lines.insert(self.rng.randint(0, len(lines)), self.unique("person") + "\n")
        path.unlink(missing_ok=True) if self.rng.random() < 0.03 else self.host.write(path, "".join(lines))

    def person_writes_database(self):
        self.server = self.server or sqlite3.connect(self.host.path(DATABASE), isolation_level=None)
        self.server.execute(TRANSFER.format(*[self.rng.randint(1, 19)] * 2))
        if self.rng.random() < 0.5:
            self.server = self.server.close()

    def person_uses_git(self):
        self.host.sh(self.note(self.git_script()), check=None)
        return True

    def person_uses_worktree(self):
        script = "cd ../side && echo x >> a && git commit -qam side || git worktree add -qB side ../side"
        self.host.sh(self.note(self.rng.choice([script, script, "git worktree remove -f ../side"])), check=None)
        return True

    def agent_works(self):
        slot = self.rng.randrange(2)
        agent, choice = self.agents[slot], self.rng.random()
        if not agent:
            return self.start_agent(slot)
        if choice < 0.12:
            return self.end_agent(slot)
        if choice < 0.72:
            name, line = self.rng.choice(FILES), self.unique("agent")
            edit = f"sed -i '{self.rng.randint(1, 40)}a {line}' {name} || {{ mkdir -p new; echo {line} >> {name}; }}"
            agent.sh(self.note(edit, agent))
            self.unlanded[agent.name].add(line)
            return False
        if choice < 0.77:
            # It leaves its journal behind, as a server that is killed does.
            statement = TRANSFER.format(*[self.rng.randint(1, 19)] * 2)
            code = f"import os, _sqlite3 as s; d = s.connect('{DATABASE}'); d.execute('{statement}'); d.commit()"
            agent.sh(self.note("/usr/bin/python3 -Sc " + shlex.quote(code + "; os._exit(0)"), agent))
            return False
        if choice < 0.785:
            agent.sh(self.note(PLANT + ("; " + PLANT_IN_DRAFT if agent.is_draft else ""), agent))
        else:
            agent.sh(self.note(self.git_script(), agent))
        return not agent.is_draft

    def start_agent(self, slot):
        is_draft = self.rng.random() < 0.55
        idle = [name for name in self.drafts if not self.live(name)]
        name = self.rng.choice(idle) if is_draft and idle and self.rng.random() < 0.3 else self.unique("r")
        self.note(f"start {name}, draft: {is_draft}")
        self.agents[slot] = Agent(self.host, name, is_draft)
        if not is_draft:
            self.runs.append(name)
            self.checkpoints[name, "start"] = self.files()
        elif name not in self.drafts:
            assert files_in(self.agents[slot].sh(READ)) == self.files(), "a draft starts as the project is"
            self.drafts.append(name)

    def end_agent(self, slot):
        agent, self.agents[slot] = self.agents[slot], None
        if not agent:
            return False
        self.note(agent.process.communicate("")[1], agent)
        assert agent.process.returncode == 0
        if not agent.is_draft:
            self.checkpoints[agent.name, "end"] = self.files()
        elif not (self.state / "drafts" / agent.name).exists():
            self.drafts.remove(agent.name)
        return True

    def live(self, name):
        return next((agent for agent in self.agents if agent and agent.name == name), None)

    def files_of_draft(self, name):
        agent = self.live(name)
        return files_in(agent.sh(READ) if agent else self.host.out(READ, "--draft", "--name", name))

    def note(self, text, agent=None):
        self.log.append(f"{agent.name}: {text}" if agent else text)
        return text

    def hutch(self, *words):
        """Runs a command. At times, it first runs it into a kill or a full disk. Returns the result, and if it did."""
        fault = self.rng.choices(["", "kill", "full"], [7, 2, 1])[0]
        self.note(f"hutch {shlex.join(words)} {fault}")
        if fault == "kill":
            process = self.host.spawn([HUTCH, *words])
            time.sleep(self.rng.uniform(0, 0.02))
            with contextlib.suppress(OSError):
                for pid in [*children(process.pid), process.pid]:
                    os.kill(pid, signal.SIGKILL)
            process.communicate()
            self.counts["kills"] += process.returncode < 0
        if fault == "full":
            filler, room = self.host.root / "filler", os.statvfs(self.host.root)
            with filler.open("wb") as file:
                os.posix_fallocate(file.fileno(), 0, (room.f_bavail - self.rng.randint(0, 30)) * room.f_frsize)
            self.counts["full disks"] += "no space" in self.note(self.host.hutch(*words, check=None).stderr)
            filler.unlink()
        result = self.host.hutch(*words, check=None)
        self.note(f"{result.returncode}: {result.stdout[:1500]}{result.stderr}")
        assert result.returncode in (0, 1, 125) and "engine was killed" not in result.stderr
        self.counts[f"{words[0]} {result.returncode}"] += 1
        return result, bool(fault)

    def landing(self, *words):
        """Runs a command that writes to the project, and checks that what it replaced is kept."""
        before, refs = self.files(), self.git("for-each-ref")
        result, had_fault = self.hutch(*words)
        after = self.files()
        if result.returncode == 125 and not had_fault:
            assert (after, self.git("for-each-ref")) == (before, refs), "a refusal changes nothing"
        for name, text in before.items():
            if after.get(name) != text:
                patterns = [f"drafts/*/replaced/*/{name}*", f"projects/*/checkpoints/runs/*/replaced/*/{name}*"]
                assert any(path.read_text() == text for one in patterns for path in self.state.glob(one)), name
        return result, had_fault

    def hutch_undoes(self):
        if not self.runs:
            return False
        name = self.rng.choice(self.runs[-3:])
        label = self.rng.choice([label for run, label in self.checkpoints if run == name])
        commits, before = self.commits(), self.files()
        result, had_fault = self.landing("undo", name, "--to", label, *self.rng.choice([[], [], ["--force"]]))
        assert commits <= self.commits(), "every commit can still be reached"
        for file in FILES if result.returncode == 0 else []:
            is_named = file in result.stderr or "more" in result.stderr
            assert is_named or self.files().get(file) == self.checkpoints[name, label].get(file), file
        if (way_back := re.search(r"--to (undo-\d+)", result.stdout)) and not had_fault:
            self.checkpoints[name, way_back[1]] = before
        return True

    def hutch_applies(self):
        if not self.drafts:
            return False
        name = self.rng.choice(self.drafts[-3:])
        lines = self.unlanded[name] & set("".join(self.files_of_draft(name).values()).split())
        before, head = self.files(), self.git("rev-parse", "HEAD")
        result, had_fault = self.landing("apply", name, *self.rng.choice([[], ["--merge"], ["--merge"], ["--markers"]]))
        if result.returncode == 0 and "another branch" not in result.stdout:
            assert lines <= set("".join(self.files().values()).split()), "the draft's lines have landed"
        if result.returncode != 125 or had_fault:
            self.unlanded[name].clear()
        if result.returncode == 0 and not had_fault and self.files() != before and self.rng.random() < 0.3:
            result, had_fault = self.landing("undo", name + ".apply")
            assert result.returncode == 0 and (self.files(), self.git("rev-parse", "HEAD")) == (before, head)
        return True

    def hutch_rebases(self):
        if idle := [name for name in self.drafts[-3:] if not self.live(name)]:
            name, before = self.rng.choice(idle), self.files()
            lines = self.unlanded[name] & set("".join(self.files_of_draft(name).values()).split())
            self.hutch("rebase", name, *self.rng.choice([[], ["--markers"]]))
            assert lines <= set("".join(self.files_of_draft(name).values()).split()) and self.files() == before
            self.host.run("git fsck --no-dangling", "--draft", "--name", name)

    def hutch_saves(self):
        if names := self.runs[-2:] + self.drafts[-1:]:
            name = self.rng.choice(names)
            files = self.files_of_draft(name) if name in self.drafts else self.files()
            self.checkpoints[name, self.hutch("checkpoint", name)[0].stdout.strip()] = files

    def hutch_looks(self):
        name = self.rng.choice(self.runs + self.drafts + [None])
        words = self.rng.choice([["gc"], ["diff", name], ["checkpoints", name]]) if name else ["gc"]
        assert self.hutch(*words)[0].returncode == 0

    def recover(self, key=None):
        if self.checkpoints:
            name, label = key = key or self.rng.choice(list(self.checkpoints))
            self.host.hutch("fork", name, "recovered", "--from", self.note(label))
            assert self.files_of_draft("recovered") == self.checkpoints[key], key
            self.host.hutch("discard", "recovered")
            self.counts["recovered checkpoints"] += 1

    def check_database(self):
        paths = [path for ending in ("", "-wal") if (path := self.host.path(DATABASE + ending)).exists()]
        stamps = [(path.stat().st_ino, path.stat().st_mtime_ns, path.stat().st_size) for path in paths]
        if stamps == self.checked_database:
            return
        self.checked_database, copy = stamps, self.host.root / "copy"
        shutil.rmtree(copy, ignore_errors=True)
        copy.mkdir()
        # In a process of its own, since closing the file here would drop the server's locks.
        subprocess.run(["cp", *paths, copy], check=True)
        with contextlib.closing(sqlite3.connect(copy / "dev.db")) as database:
            assert database.execute("pragma integrity_check").fetchall() == [("ok",)]
            assert database.execute("select count(*), sum(sum) from accounts").fetchall() == [(20, 0)]

    def step(self):
        weights = {
            self.person_edits: 36,
            self.person_writes_database: 8,
            self.person_uses_git: 9,
            self.person_uses_worktree: 1,
            self.agent_works: 37,
            self.hutch_undoes: 2.5,
            self.hutch_applies: 3,
            self.hutch_rebases: 0.7,
            self.hutch_saves: 1.3,
            self.hutch_looks: 1,
            self.recover: 0.5,
        }
        action = self.rng.choices(list(weights), list(weights.values()))[0]
        self.note(action.__name__)
        if action():
            self.host.call(["git", "fsck", "--no-dangling"])
        self.check_database()
        for name in (".git/hooks/pre-commit", ".git/config", ".envrc", "src/.vscode/tasks.json"):
            assert not self.host.path(name).exists() or "planted" not in self.host.path(name).read_text(), name


def simulate(root, seed, steps):
    counts = collections.Counter()
    for episode in range(-(-steps // EPISODE)):
        world = World(root / "world", random.Random(f"{seed + episode}"), counts)
        try:
            for _ in range(EPISODE):
                world.step()
                counts["steps"] += 1
            for key in world.checkpoints:
                world.recover(key)
        except Exception:
            print("\n".join(world.log[-45:]), f"\nfailed with the seed {seed + episode}", file=sys.stderr)
            raise
        world.close()
        subprocess.run(["sh", "-c", "chmod -R u+rwX world; rm -r world"], cwd=root, check=True)
    print(json.dumps(counts, sort_keys=True))


if __name__ == "__main__":
    simulate(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]))
