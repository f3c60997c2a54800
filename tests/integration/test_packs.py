"""Checkpoints of more files than are worth a file each, and the progress that a long wait shows."""

import fcntl
import json
import os
import pty
import random
import re
import time
from pathlib import Path

import pytest

from harness import HUTCH, wait_until, with_mounts
from trees import only_added_to, tree

RUN = ("--undo", "--name", "r")


def store(host):
    (found,) = host.home.glob(".local/state/hutch/v1/projects/*/checkpoints")
    return found


def packs(host):
    return list(store(host).glob("objects.packs/*"))


def holders(host, text):
    return [path for path in store(host).glob("objects*/*") if text.encode() in path.read_bytes()]


def settle(host):
    """A file whose change time is still the clock's is stored alone."""
    newest = max(path.lstat().st_ctime for path in host.project.rglob("*"))
    wait_until(lambda: time.time() > newest + 0.05)


def add_many(host, count=300):
    for number in range(count):
        host.write(f"many/{number % 7}/{number}", f"<file {number}>\n" * (1 + number % 50))
    settle(host)


def test_many_files_share_a_few_packs_and_come_back_whole(repo):
    rng = random.Random(1)
    for size in (0, 1, 65535, 65536, 65537, 2**21):
        for twin in "ab":
            repo.write(f"sizes/{size}{twin}", random.Random(size).randbytes(size), mode=rng.choice([0o644, 0o755]))
    repo.sh("git add sizes; git commit -qm sizes; echo staged >> file; git add file")
    add_many(repo, 1200)
    before = tree(repo.project)
    repo.run("rm -r many sizes; git commit -qam gone", *RUN)
    assert 0 < len(packs(repo)) <= 3 and len(list(store(repo).glob("objects/*"))) < 40
    assert "-<file 7>\n" in repo.hutch("diff", "r", "many/0/7").stdout
    repo.hutch("undo")
    assert only_added_to(before, tree(repo.project)) == before
    assert repo.sh("git fsck --strict; git status --short") == "M  file\n?? many/\n"


def test_a_later_checkpoint_packs_what_is_new_and_stores_nothing_twice(host):
    host.write("0-large", "<large>" * 20_000)
    host.write("0-small", "<small>")
    host.run("true", "--undo")
    assert packs(host) == []
    add_many(host)
    host.sh("touch 0-large; cp 0-small z-small")
    settle(host)
    before = tree(host.project)
    host.run("find . -type f -exec touch {} +; sleep 0.05", "--undo")
    host.run("rm -r *", *RUN)
    assert holders(host, "<file 299>")[0] in packs(host)
    assert [len(holders(host, text)) for text in ("<large>", "<small>", "<file 299>")] == [1, 1, 1]
    host.hutch("undo", "r")
    assert tree(host.project) == before


def test_a_draft_starts_from_packs_and_git_has_nothing_to_read_again(repo):
    repo.write(".gitignore", "*.log\n")
    repo.sh("ln -s file link; touch -h -d 2020-01-01 link file")
    for number in range(120):
        repo.write(f"tracked/{number}", f"one\ntwo\n{number}\nfour\nfive\n")
    repo.sh("touch -d 2020-01-01 tracked/* .gitignore; git add -A; git commit -qm more; git status")
    settle(repo)
    repo.run("true", "--undo")
    assert holders(repo, "*.log")[0] in packs(repo)
    script = "before=$(stat -c %y .git/index); git status -s; git fsck; [ \"$before\" = \"$(stat -c %y .git/index)\" ]"
    assert repo.out(script, "--draft") == ""
    repo.run("sed -i s/one/draft/ tracked/99; git commit -qam draft; echo x > x.log", "--draft", "--name", "d")
    repo.sh("sed -i s/five/host/ tracked/99; git commit -qam host")
    repo.hutch("gc", "--checkpoints")
    assert "x.log" not in repo.hutch("diff", "d").stdout
    repo.hutch("apply", "--merge", "d")
    assert repo.path("tracked/99").read_text() == "draft\ntwo\n99\nfour\nhost\n"
    assert repo.sh("git status --short; git log --format=%s -2") == "draft\nhost\n"


def test_a_collection_takes_out_of_a_pack_only_what_nothing_needs(host):
    host.write("secret", "<discarded>")
    add_many(host)
    host.run("true", "--undo", "--name", "old")
    assert holders(host, "<discarded>")[0] in packs(host)
    host.path("secret").unlink()
    before = tree(host.project)
    host.run("rm -r many", *RUN)
    host.hutch("discard", "old")
    assert holders(host, "<discarded>") == [] and holders(host, "<file 299>")[0] in packs(host)
    host.hutch("undo", "r")
    assert tree(host.project) == before
    host.hutch("gc", "--checkpoints")
    assert list(store(host).glob("objects*/*")) == []


def test_runs_that_pack_the_same_files_at_once_each_go_back(host):
    add_many(host)
    before = tree(host.project)
    for run in [host.spawn([HUTCH, "run", "--undo", "--name", name, "true"]) for name in "abc"]:
        assert run.wait() == 0
    host.hutch("gc")
    assert len(holders(host, "<file 299>")) == 1
    for name in "abc":
        host.sh("rm -r many/1")
        host.hutch("undo", "--force", name, "--to", "start")
        assert tree(host.project) == before


def make_hole(host):
    (pack,) = holders(host, "<file 299>")
    pack.write_bytes(pack.read_bytes().replace(b"<file 299>", bytes(10)))
    return pack


def test_damage_in_a_pack_costs_only_that_file_and_it_is_stored_again(host):
    add_many(host)
    before = tree(host.project)
    host.run("rm -r many", *RUN)
    make_hole(host)
    assert "damaged or was removed: many/5/299" in host.hutch("undo", check=1).stderr
    assert set(before) - set(tree(host.project)) == {"many/5/299"}
    host.write("many/5/299", before["many/5/299"][1])
    host.run("rm -r many", "--undo")
    host.hutch("undo")
    assert tree(host.project) == before


@pytest.mark.parametrize("harm", ["hole", "cut short", "empty"])
def test_no_checkpoint_counts_on_what_a_power_failure_took_from_a_pack(host, harm):
    add_many(host)
    before = tree(host.project)
    host.run("true", "--undo")
    pack = make_hole(host)
    boot = Path("/proc/sys/kernel/random/boot_id").read_bytes().strip()
    for path in [*packs(host), store(host) / "last-checkpoint"]:
        path.write_bytes(path.read_bytes().replace(boot, b"1" * len(boot)))
    if harm != "hole":
        os.truncate(pack, 4096 if harm == "cut short" else 0)
    host.run("rm -r many", *RUN)
    host.hutch("gc")
    host.hutch("undo", "r")
    assert tree(host.project) == before


def test_a_full_disk_leaves_no_part_of_a_pack_and_costs_no_stored_file(host):
    host.prefix = with_mounts(f"mount -t tmpfs -o size=12m small {host.home}; mkdir {host.project}; cd {host.project}")
    script = """mkdir many; head -c 2M /dev/urandom | split -b 8K - many/; echo old > file; sleep 0.05
        cat many/* | cksum; store=$HOME/.local/state/hutch/v1/projects/*/checkpoints
        head -c 9M /dev/zero > ../filler; ! hutch run --undo touch ran 2>&1; find $store/objects* -type f; rm ../filler
        hutch run --undo --name old true; echo new > file; hutch run --undo --name r true
        cat /dev/zero > ../filler 2> /dev/null || true
        hutch discard old; ls $store/objects.new 2> /dev/null || true
        rm -r ../filler many; hutch undo --force r --to start >&2; ls; cat many/* | cksum"""
    assert re.fullmatch(r"(.*)\nhutch: cannot take a checkpoint: .*no space left.*\nfile\nmany\n\1\n", host.sh(script))


def test_an_earlier_release_would_not_collect_what_it_cannot_see(host):
    host.run("true", *RUN)
    assert json.loads((store(host) / "runs/r/checkpoints.json").read_text())["version"] > 1


def test_a_long_wait_shows_only_on_a_terminal_and_leaves_no_line(host):
    host.env["TERM"] = "xterm"
    host.run("true", "--undo")
    lock = os.open(store(host), os.O_RDONLY)
    host.cleanup.callback(os.close, lock)
    fcntl.flock(lock, fcntl.LOCK_EX)

    def start_on_terminal(*flags):
        ours, theirs = pty.openpty()
        host.cleanup.callback(os.close, ours)
        run = host.spawn([HUTCH, "run", "--undo", *flags, "sh", "-c", "echo ran >&2"], stderr=theirs)
        os.close(theirs)
        return run, ours

    def read_until(terminal, text):
        shown = b""
        while not re.search(text, shown):
            shown += os.read(terminal, 4096)
        return shown

    piped = host.spawn([HUTCH, "run", "--undo", "sh", "-c", "echo ran >&2"])
    quiet, quiet_terminal = start_on_terminal("--quiet")
    waiter = re.compile(rf"-> FLOCK .*:{os.fstat(lock).st_ino} ")
    wait_until(lambda: len(waiter.findall(Path("/proc/locks").read_text())) == 2)
    # The other two have waited longer by the time that this one speaks.
    loud, terminal = start_on_terminal()
    shown = read_until(terminal, rb"hutch: taking a checkpoint \(\d+ s\)")
    fcntl.flock(lock, fcntl.LOCK_UN)
    assert re.match(rb"[^\n]*\x1b8\x1b\[Kran", shown + read_until(terminal, b"ran"))
    assert read_until(quiet_terminal, b"ran").startswith(b"ran") and piped.stderr.read() == "ran\n"
    assert [run.wait() for run in (piped, quiet, loud)] == [0, 0, 0]
