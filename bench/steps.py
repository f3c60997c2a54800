"""Where a launch's time goes, beside the minimal launcher's and bubblewrap's. The kernel's tracepoints need root."""

import re
import subprocess
import sys
import tempfile

from common import HUTCH, PREFIX, bubblewrap, medians, race, workspace

ROUNDS = 200
LAUNCHERS = ["hutch", "hutch-bwrap", "bwrap"]
EVENTS = ["sched:sched_process_" + name for name in ("exec", "fork", "exit")] + [
    "syscalls:sys_" + name
    for name in ("enter_mount", "enter_mount_setattr", "enter_fsopen", "enter_pivot_root", "exit_wait4")
]
STEPS = ["start-up", "planning and namespaces", "the view", "confining and starting", "the command", "teardown"]

# Milliseconds, the process's name, and the event's.
Event = tuple[float, str, str]


def launch() -> None:
    with workspace():
        commands = [[HUTCH, "run"], bubblewrap(str(PREFIX / "bin/hutch-bwrap")), bubblewrap()]
        race({name: [*command, "true"] for name, command in zip(LAUNCHERS, commands)}, ROUNDS)


def trace() -> list[Event]:
    as_user = ["setpriv", "--reuid=hutch-test", "--regid=hutch-test", "--init-groups"]
    with tempfile.NamedTemporaryFile() as data:
        record = ["perf", "record", "-qN", "-o", "-", "-e", ",".join(EVENTS)]
        subprocess.run([*record, *as_user, sys.executable, __file__, "launch"], stdout=data, check=True)
        text = subprocess.check_output(["perf", "script", "-i", data.name, "--ns", "-F", "comm,time,event"], text=True)
    found = re.findall(r"(\S+) +([\d.]+): +\w+:(\w+)", text)
    return sorted((float(seconds) * 1000, process, event) for process, seconds, event in found)


def steps_of(events: list[Event]) -> list[float]:
    """`events` are those of one launch."""

    def times(pattern: str) -> list[float]:
        return [time for time, process, event in events if re.search(pattern, f"{process} {event}")]

    patterns = ["_exec", "_fork", "mount|fsopen", "pivot_root", "^true .*_exec", "^true .*_exit"]
    marks = [times(pattern)[-1 if pattern == "pivot_root" else 0] for pattern in patterns] + [events[-1][0]]
    return [end - begin for begin, end in zip(marks, marks[1:])]


def main() -> None:
    launches: dict[str, list[list[float]]] = {name: [] for name in LAUNCHERS}
    current: list[Event] = []
    for event in trace():
        _, process, name = event
        if current or (process in LAUNCHERS and name.endswith("_exec")):
            current.append(event)
        if current and process.startswith("python") and name.endswith("wait4"):
            launches[current[0][1]].append(steps_of(current))
            current = []
    for step, times in zip(STEPS, zip(*map(medians, launches.values()))):
        print(f"{step}: " + "; ".join(f"{name} {time:.2f} ms" for name, time in zip(LAUNCHERS, times)))


if __name__ == "__main__":
    launch() if sys.argv[1:] == ["launch"] else main()
