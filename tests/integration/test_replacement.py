"""The host replaces hidden and protected files while a sandbox runs."""

import os
import signal

import pytest

from harness import children, children_with, until_covered, wait_until

WAYS = {
    "rename": "echo new > {0}.next; mv {0}.next {0}",
    "remove-and-create": "rm {0}; sleep .02; echo new > {0}",
    "backup": "mv {0} {0}~; echo new > {0}",
    "checkout": "git checkout -q other; sleep .02; git checkout -q main",
    "whole-folder": "rm -r conf; sleep .02; mkdir -p conf/deep; echo new > {0}",
}


@pytest.mark.parametrize("suspended", [False, True], ids=["running", "suspended"])
@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("flag, test", [("--hide", "-r"), ("--protect", "-w")])
def test_a_replaced_file_is_covered_again(repo, flag, test, way, suspended):
    path = "conf/deep/file"
    repo.write(path, "old")
    repo.sh(
        f"git add -A; git commit -qm a; git switch -qc other; git rm -q {path}; git commit -qm b; git switch -q main"
    )
    script = f"while read x; do test {test} file && echo open || echo covered; done"
    process = repo.start(script.replace("file", path), flag, path, "--report", repo.root / "report.json", bufsize=1)

    def state():
        process.stdin.write("\n")
        return process.stdout.readline().strip()

    assert repo.can(f"test {test} {path}") and state() == "covered"
    if suspended:
        process.send_signal(signal.SIGSTOP)
    for _ in range(3):  # From the second time on, ext4 hands out the same inode number again.
        repo.sh(WAYS[way].format(path))
        assert repo.path(path).exists()
        wait_until(lambda: state() == "covered")
    process.send_signal(signal.SIGCONT)
    process.communicate()
    report = repo.last_report()
    assert str(repo.path(path)) in report["protected_changed"]
    assert "replaced-files" in [gap["id"] for gap in report["unenforced"]]


def test_a_draft_and_a_hidden_directory_of_the_system_have_no_window(repo):
    repo.write(".env")
    assert "replaced-files" in str(repo.plan("-p", "governed")["unenforced"])
    assert "replaced-files" not in str(repo.plan("-p", "strict")["unenforced"])


def test_the_run_ends_if_the_watch_is_killed(repo):
    process = repo.start(f"touch .envrc; {until_covered('.envrc')}; echo; read x")
    process.stdout.readline()
    # A helper that is starting looks the same for a moment.
    (watch,) = wait_until(lambda: len(found := children_with(process.pid, "hutch run")) == 1 and found)
    os.kill(watch, signal.SIGKILL)
    assert process.wait() == 125 and "cannot keep files hidden" in process.stderr.read()
    assert not repo.path(".envrc").exists()


def test_the_exit_checks_run_though_the_command_used_up_the_processes(repo):
    # In a user namespace of its own, other tests' processes don't count.
    repo.prefix = ["unshare", "--map-current-user", "prlimit", "--nproc=100"]
    use_up = "import os, time\ntry:\n while os.fork(): pass\n time.sleep(99)\n"
    use_up += "except OSError: print('full', flush=True)\ninput()"
    process = repo.start(f'touch .envrc; /usr/bin/python3 -c "{use_up}"', "--report", repo.root / "report.json")
    assert process.stdout.readline() == "full\n"
    config = repo.path(".git/config")
    repo.write(".git/next", config.read_text()).rename(config)
    init = children(process.pid)[0]
    wait_until(lambda: str(config) in open(f"/proc/{children(init)[0]}/mounts").read())
    process.communicate("\n")
    assert process.returncode == 0 and not repo.path(".envrc").exists()
    assert str(repo.path(".envrc")) in repo.last_report()["protected_changed"]
