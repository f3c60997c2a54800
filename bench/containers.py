"""What --containers costs when it is not used, and the teardown when it is."""

import statistics
import subprocess
import time

from common import HUTCH, compare, milliseconds, race, version, workspace

THREE = """
mkdir -p root/bin && cp /bin/busybox root/bin/sleep && tar -cC root . | docker import - localhost/box
for i in 1 2 3; do docker run -d localhost/box /bin/sleep 1000; done
"""


def teardown() -> float:
    quiet = subprocess.DEVNULL
    subprocess.run([HUTCH, "run", "--containers", "--detach", "--name", "c", "sleep", "1000"], stdout=quiet, check=True)
    subprocess.run([HUTCH, "exec", "c", "sh", "-ec", THREE], stdin=quiet, stdout=quiet, check=True)
    time.sleep(0.5)
    return milliseconds(lambda: subprocess.run([HUTCH, "stop", "c"], check=True))


if __name__ == "__main__":
    with workspace():
        times = race({"engine": [HUTCH, "run", "--containers", "true"], "plain": [HUTCH, "run", "true"]}, 100)
        compare("an unused --containers", times["engine"], "a plain run", times["plain"])
        median = statistics.median(teardown() for _ in range(7))
        print(f"`hutch stop` with three running containers, {version(['podman'])}: {median:.0f} ms")
        subprocess.run([HUTCH, "gc", "--images"], stdout=subprocess.DEVNULL, check=True)
