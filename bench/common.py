"""What the benchmarks share: a scratch user environment, and interleaved timing."""

import contextlib
import os
import shutil
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

PREFIX = Path(os.environ["HUTCH_PREFIX"])
HUTCH = str(PREFIX / "bin/hutch")
BWRAP = shutil.which("bwrap") or "bwrap"
TOOLS = Path(os.environ["HUTCH_TOOLS"])
SOURCE = Path(__file__).resolve().parent.parent

Command = Sequence[str]


@contextlib.contextmanager
def workspace() -> Iterator[Path]:
    """Enters a git repository in a fresh home, with a runtime directory on tmpfs, as a login has."""
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory(dir="/dev/shm") as runtime:
        project = Path(home, "project")
        project.mkdir()
        os.environ.update(HOME=home, XDG_RUNTIME_DIR=runtime)
        os.chdir(project)
        subprocess.run(["git", "config", "--global", "user.name", "Bench"], check=True)
        subprocess.run(["git", "config", "--global", "user.email", "bench@example.org"], check=True)
        subprocess.run(["git", "init", "-q"], check=True)
        yield project
        os.chdir("/")
        subprocess.run(["chmod", "-R", "u+rwX", home], check=False, stderr=subprocess.DEVNULL)


@contextlib.contextmanager
def serving(command: Command, address: tuple[str, int]) -> Iterator[None]:
    with subprocess.Popen(command) as server:
        try:
            while server.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex(address) == 0:
                        break
                time.sleep(0.01)
            yield
        finally:
            server.terminate()


@contextlib.contextmanager
def nginx(*sizes: int) -> Iterator[None]:
    """On 127.0.0.2, where `GET /N` gives N bytes from the page cache."""
    with tempfile.TemporaryDirectory() as root:
        for size in sizes:
            with open(Path(root, str(size)), "wb") as page:
                page.truncate(size)
        scratch = "".join(f"{kind}_temp_path {root};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        Path(root, "conf").write_text(
            f"daemon off; master_process off; pid {root}/pid; events {{ worker_connections 2048; }}"
            f"http {{ access_log off; sendfile on; keepalive_requests 1000000; {scratch}"
            f"server {{ listen 127.0.0.2:80; root {root}; }} }}"
        )
        with serving(["nginx", "-e", "stderr", "-c", f"{root}/conf"], ("127.0.0.2", 80)):
            yield


def bubblewrap(program: str = BWRAP, whole_host: bool = False) -> list[str]:
    """bubblewrap's arguments for the view of `workspace`, or of `governed`."""
    words = [program, "--unshare-all", "--die-with-parent", "--new-session"]
    if whole_host:
        words += ["--ro-bind", "/", "/"]
        for path in ("/run", "/var", "/home", "/root", "/mnt", "/media", "/srv", "/sys"):
            words += ["--tmpfs", path]
    else:
        for path in ("/usr", "/etc", "/opt"):
            words += ["--ro-bind-try", path, path]
        for link in filter(Path.is_symlink, Path("/").iterdir()):
            words += ["--symlink", os.readlink(link), str(link)]
    words += ["--proc", "/proc", "--dev", "/dev"]
    for path in ("/tmp", "/var/tmp", os.environ["HOME"]):
        words += ["--tmpfs", path]
    project = os.getcwd()
    words += ["--bind", project, project, "--bind", f"{project}/.git", f"{project}/.git"]
    protected = [f"{project}/.git/config", f"{project}/.git/hooks"]
    for path in [*protected, "/etc/hosts", "/etc/resolv.conf", os.environ["HOME"] + "/.gitconfig"]:
        words += ["--ro-bind", os.path.realpath(path), os.path.realpath(path)]
    return words + ["--tmpfs", "/dev/shm", "--remount-ro", "/dev", "--remount-ro", "/"]


def start(command: Command) -> int:
    quiet = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_RDWR, 0) for fd in (0, 1)]
    return os.posix_spawnp(command[0], list(command), os.environ, file_actions=quiet, setsid=True)


def finish(pid: int) -> None:
    if status := os.waitpid(pid, 0)[1]:
        raise RuntimeError(f"a benchmarked command failed with wait status {status}")


def milliseconds(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return (time.perf_counter() - began) * 1000


def race(commands: Mapping[str, Command], rounds: int, pause: float = 0.02) -> dict[str, float]:
    """Median milliseconds of each command. The pause keeps the kernel's deferred clean-up after one
    command from being charged to the next."""
    samples: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(rounds):
        for name, command in commands.items():
            samples[name].append(milliseconds(lambda: finish(start(command))))
            time.sleep(pause)
    return {name: statistics.median(times) for name, times in samples.items()}


def medians(rounds: Sequence[Sequence[float]]) -> list[float]:
    """The median of each column."""
    return [statistics.median(column) for column in zip(*rounds)]


def compare(title: str, ours: float, peer: str, theirs: float, unit: str = "ms") -> None:
    print(
        f"{title}: {ours:.2f} {unit}; {peer} {theirs:.2f} {unit}; "
        f"ours/peer {ours / theirs:.2f}, peer/ours {theirs / ours:.2f}",
        flush=True,
    )


def version(command: Command) -> str:
    return subprocess.run([*command, "--version"], capture_output=True, text=True, check=True).stdout.strip()


def descendants(pid: int) -> list[int]:
    found = [pid]
    for task in Path(f"/proc/{pid}/task").iterdir():
        for child in (task / "children").read_text().split():
            found += descendants(int(child))
    return found


def memory_kb(pid: int, field: str = "Pss") -> int:
    """Pss needs the right to trace the process; VmRSS doesn't."""
    lines = Path(f"/proc/{pid}", "smaps_rollup" if field == "Pss" else "status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field + ":"))


def fill(directory: Path, files: int, in_each: int = 100) -> None:
    for number in range(files):
        folder = directory / f"d{number // in_each // 100}" / f"d{number // in_each}"
        if number % in_each == 0:
            folder.mkdir(parents=True)
        os.mknod(folder / f"f{number}")
