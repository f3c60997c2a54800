"""A pause that lasts as long as the machine needs, for what a program does on its own timers and shows no sign of."""

import contextlib
import glob
import threading
import time

STEP = 0.025


def is_anything_at_work():
    """Whether any other thread of the tests' pid namespace runs, is in line to, waits for a disk, or is held up."""
    own = f"/task/{threading.get_native_id()}/"
    for path in glob.iglob("/proc/[0-9]*/task/*/stat"):
        with contextlib.suppress(OSError), open(path, "rb") as file:
            if own not in path and file.read().rpartition(b") ")[2].startswith((b"R", b"D", b"T", b"t")):
                return True
    return False


def lull(seconds, until=lambda: False):
    """Waits until everything has been asleep for that long in all, so that no load makes it too short.

    It ends early, and returns True, if the condition holds. On a busy machine, a program that draws a spinner may never
    sleep, so 20 seconds more than were asked for are enough."""
    deadline = time.monotonic() + seconds + 20
    while seconds > 0 and time.monotonic() < deadline:
        if until():
            return True
        time.sleep(STEP)
        if not is_anything_at_work():
            seconds -= STEP
    return False
