"""What a command could have written is parsed by processes that have nothing else."""

import os
import signal
from pathlib import Path

from harness import HUTCH, processes, wait_until
from terminal import Terminal

SECRET = "fake-k3y-9f8e7d6c5b4a"


def readers():
    return [pid for pid, line in processes().items() if line.endswith("hutch-engine --read ")]


def test_the_terminals_readers_have_nothing_and_the_run_ends_with_the_filter(repo):
    repo.env["MY_KEY"] = SECRET
    screen = Terminal(repo)
    screen.enter("hutch run -- sh -c 'echo one$((1+1)); read x; echo two$((1+1)); read x'; echo ended=$?")
    screen.expect("one2")
    wait_until(lambda: len(readers()) == 2)
    the_filter, the_screen = sorted(readers())
    for reader in (the_filter, the_screen):
        wait_until(lambda: "Seccomp:\t2" in Path(f"/proc/{reader}/status").read_text())
        assert "NoNewPrivs:\t1" in Path(f"/proc/{reader}/status").read_text()
        assert Path(f"/proc/{reader}/environ").read_bytes() == b""
        kinds = sorted(os.readlink(entry)[:7] for entry in Path(f"/proc/{reader}/fd").iterdir())
        assert kinds == ["/dev/nu"] * 3 + ["socket:"]
    os.kill(the_filter, signal.SIGKILL)
    screen.enter("")
    screen.expect("ended=125")
    assert "cannot show the command's output" in screen.screen() and "two2" not in screen.screen()


def trace(repo):
    log = repo.root / "trace"
    repo.call(["strace", "-f", "-e", "trace=execve", "-o", log, HUTCH, "run", "--", "true"])
    return log.read_text(errors="replace")


def test_a_launch_with_nothing_new_to_read_starts_no_reader(repo):
    assert '"--read"' in trace(repo)
    assert '"--read"' not in trace(repo)
    repo.sh("git config user.name Another")
    assert '"--read"' in trace(repo)
    assert repo.out("git config user.name") == "Another"


def test_a_damaged_record_of_answers_costs_only_time(repo):
    repo.sh(f"git remote add origin https://user:{SECRET}@git.example/x.git")
    repo.run("true")
    (memo,) = repo.home.rglob("readings")
    memo.write_bytes(memo.read_bytes()[:40])
    shown = repo.out("git remote -v")
    assert "git.example" in shown and SECRET not in shown


def test_no_reader_outlives_the_planning(repo):
    repo.write(".env", f"TOKEN={SECRET}\n")
    run = repo.start("cat .env; read x")
    assert run.stdout.readline().startswith("TOKEN=withheld")
    wait_until(lambda: not readers())
