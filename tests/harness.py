"""What the integration tests share. They run under scripts/isolated."""

import contextlib
import inspect
import itertools
import json
import os
import re
import shlex
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

PREFIX = Path(os.environ["HUTCH_PREFIX"])
CLIENTS = Path(os.environ["HUTCH_CLIENTS"])
CURRENT_GIT = CLIENTS.parent / "git"
SOURCE = Path(__file__).resolve().parent.parent
HUTCH = str(PREFIX / "bin/hutch")
BASES = ["workspace", "governed", "strict", "restricted", "maintenance"]


# How the kernel and the gateway say no.
DENIAL = re.compile(
    "Permission denied|Operation not permitted|Read-only file system|No such file or directory|Directory nonexistent|"
    "No such file$|Device or resource busy|Invalid cross-device link|Connection refused|Could(n't| not) connect|"
    "Could not resolve host|Connection reset|returned error: 403|response 403|hutch: blocked",
    re.M,
)


def last_look(condition):
    """The value of a condition that is out of time. If it is false, the test fails with all that the condition saw."""
    code, seen = getattr(condition, "__code__", None), []

    def note(frame, event, value):
        if event == "return" and code and frame.f_back.f_code.co_filename == code.co_filename:
            seen.append(f"{frame.f_code.co_name}: {value!r:.6000}")

    sys.setprofile(note)
    try:
        value = condition()
    finally:
        sys.setprofile(None)
    if not value:
        around = inspect.getclosurevars(condition).nonlocals if code else {}
        variables = [f"{name} = {held!r:.1000}" for name, held in around.items()]
        raise AssertionError("\n".join([f"{condition!r} never held; it last saw:", *seen[-20:], *variables]))
    return value


def wait_until(condition, seconds=90):
    began = time.monotonic()
    while not (value := condition()):
        if (waited := time.monotonic() - began) > seconds:
            return last_look(condition)
        # A condition may start processes, which must not starve what it waits for.
        time.sleep(min(0.01 + waited / 20, 0.25))
    return value


def processes():
    """The live processes of the tests' pid namespace, by pid, with their command lines."""
    found = {}
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (entry / "stat").read_text().rpartition(")")[2].split()[0] != "Z":
                found[int(entry.name)] = (entry / "cmdline").read_bytes().replace(b"\0", b" ").decode(errors="replace")
    return found


@contextlib.contextmanager
def stopped(pid):
    """Within it, the process does nothing."""
    os.kill(pid, signal.SIGSTOP)
    try:
        wait_until(lambda: Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "T")
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def children(pid):
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def children_with(pid, text):
    """Those whose command lines have it. One that has just been forked still has its parent's."""
    lines = processes()
    return [child for child in children(pid) if text in lines.get(child, "")]


def until_covered(*paths):
    """A script that waits inside until hutch has caught these new paths of the project, and holds them."""
    return "; ".join(f'until grep -q " $PWD/{path} " /proc/self/mountinfo; do sleep .02; done' for path in paths)


def free_port(ports=itertools.cycle(range(62000, 65000))):
    """The kernel hands out none of these, and the network is the tests' own. So it stays free until it is used."""
    return next(ports)


def print_unread_errors(process):
    """pytest shows them if the test has failed."""
    if process.stderr and not process.stderr.closed:
        os.set_blocking(process.stderr.fileno(), False)
        with contextlib.suppress(BlockingIOError):
            if said := os.read(process.stderr.fileno(), 1 << 16):
                command = " ".join(map(str, process.args))
                print(f"{command:.200} said:", said[-6000:].decode(errors="replace"), file=sys.stderr)


def with_mounts(script):
    """A prefix that runs a command after `script`, in a private mount namespace, as the same user."""
    return [
        "unshare",
        "--map-current-user",
        "--keep-caps",
        "--mount",
        "sh",
        "-ec",
        script + '\nexec setpriv --inh-caps=-all --ambient-caps=-all "$@"',
        "sh",
    ]


def take_ids_away(host):
    (host.root / "none").touch()
    host.prefix = with_mounts(f"mount --bind {host.root}/none /etc/subuid")


def use_current_git(host):
    if not (CURRENT_GIT / "bin/git").exists():
        pytest.skip("needs micromamba, for a current git")
    host.env["PATH"] = f"{CURRENT_GIT}/bin:{host.env['PATH']}"
    host.env["GIT_EXEC_PATH"] = str(CURRENT_GIT / "libexec/git-core")
    host.env["GIT_TEMPLATE_DIR"] = str(CURRENT_GIT / "share/git-core/templates")


class Host:
    def __init__(self, root):
        self.root = root
        self.home = root / "home"
        self.project = self.home / "project"
        self.runtime = root / "run"
        self.project.mkdir(parents=True)
        self.env = {
            "HOME": str(self.home),
            "HUTCH_RUNTIME_DIR": str(self.runtime),
            "LANG": "C.UTF-8",
            "PATH": f"{PREFIX}/bin:{os.environ['PATH']}",
            "SHELL": "/bin/bash",
        }
        self.prefix = []
        self.cleanup = contextlib.ExitStack()

    def close(self):
        self.cleanup.close()
        for record in self.runtime.glob("*.sock"):
            self.hutch("stop", "--grace", "0", record.stem, check=None)

    def path(self, name):
        name = str(name)
        return self.home / name[2:] if name.startswith("~/") else self.project / name

    def write(self, name, text="", mode=None):
        path = self.path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        if mode:
            path.chmod(mode)
        return path

    def script(self, name, body):
        return self.write(name, "#!/bin/sh\n" + body + "\n", 0o755)

    def profile(self, name, text):
        return self.write(f"~/.config/hutch/profiles/{name}.toml", text)

    def listen(self, name):
        path = self.path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        server = self.cleanup.enter_context(socket.socket(socket.AF_UNIX))
        server.bind(str(path))
        server.listen()
        return path

    def call(self, command, check=0, **options):
        options = {"cwd": self.project, "errors": "replace", **options}
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        result = subprocess.run([*self.prefix, *map(str, command)], env=self.env, capture_output=True, **options)
        assert check is None or result.returncode == check, (result.returncode, result.stdout, result.stderr)
        return result

    def spawn(self, command, **options):
        options = {
            "cwd": self.project,
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            "text": True,
            **options,
        }
        process = self.cleanup.enter_context(
            subprocess.Popen([*self.prefix, *map(str, command)], env=self.env, **options)
        )
        self.cleanup.callback(print_unread_errors, process)
        self.cleanup.callback(process.kill)
        return process

    def sh(self, script, **options):
        return self.call(["sh", "-ec", script], **options).stdout

    def hutch(self, *words, **options):
        return self.call([HUTCH, *words], **options)

    def run(self, script, *flags, **options):
        return self.hutch("run", *flags, "--", "sh", "-ec", script, **options)

    def out(self, script, *flags, **options):
        return self.run(script, *flags, **options).stdout.strip()

    def python(self, code, *flags, **options):
        return self.hutch("run", *flags, "--", "/usr/bin/python3", "-c", code, **options).stdout.strip()

    def can(self, script, *flags, denial=DENIAL, **options):
        """Whether the script succeeds inside. Any failure but one that says `denial` fails the test."""
        result = self.run(f"sh -ec {shlex.quote(script)} >&2 && echo 0 || echo $?", *flags, **options)
        status = int(result.stdout)
        assert status == 0 or (status < 126 or status == 128) and re.search(denial, result.stderr), (
            status,
            result.stderr,
        )
        return status == 0

    def start(self, script, *flags, **options):
        """Starts a run, and returns once its script has begun."""
        process = self.spawn(
            [HUTCH, "run", *flags, "--", "sh", "-c", "echo started; " + script], stdin=subprocess.PIPE, **options
        )
        assert process.stdout.readline() == "started\n", process.stderr.read()
        return process

    def report(self, script, *flags, **options):
        result = self.run(script, "--report", self.root / "report.json", *flags, **options)
        return self.last_report(), result

    def last_report(self):
        return json.loads((self.root / "report.json").read_text())

    def plan(self, *flags):
        return json.loads(self.hutch("plan", "--json", *flags).stdout)

    def refusal(self, *flags, **options):
        """The one line with which a run is refused, having checked that it created nothing."""
        # A live sandbox may be starting its watch just now.
        in_use = [self.path("~/.local"), self.project / ".git"] if any(self.runtime.glob("*.sock")) else []

        def files():
            found = (Path(top, name) for top, folders, others in os.walk(self.root) for name in folders + others)
            return {path for path in found if not any(map(path.is_relative_to, in_use))}

        before = files()
        result = self.hutch("run", *flags, "--", "echo", "ran", check=125, **options)
        assert result.stdout == "" and result.stderr.startswith("hutch: ") and result.stderr.count("\n") == 1
        assert files() == before
        return result.stderr
