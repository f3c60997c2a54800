"""How soon a grant takes effect, and what --ask and --learn cost."""

import os
import statistics
import subprocess
from pathlib import Path

from common import HUTCH, SOURCE, compare, finish, milliseconds, nginx, race, start, workspace

# Times connections that each fetch one small page, inside the sandbox.
CONNECTIONS = """
import socket, sys, time
address = socket.getaddrinfo("allowed.test", 80, socket.AF_INET, socket.SOCK_STREAM)[0][4]
began = time.perf_counter()
for _ in range(2000):
    with socket.create_connection(address) as connection:
        connection.sendall(b"GET /1 HTTP/1.1\\r\\nHost: allowed.test\\r\\n\\r\\n")
        assert connection.recv(4096)
print((time.perf_counter() - began) / 2000 * 1e6)
"""


def time_grants(home: Path) -> None:
    times: dict[str, list[float]] = {"first host": [], "further host": [], "path": []}
    (home / "data").mkdir()
    for _ in range(30):
        subprocess.run([HUTCH, "run", "--detach", "--name", "b", "sleep", "60"], check=True, stdout=subprocess.DEVNULL)
        for name, flags in zip(times, (["--allow", "a.test"], ["--allow", "b.test"], ["--ro", "~/data"])):
            times[name].append(milliseconds(lambda: finish(start([HUTCH, "grant", *flags]))))
        subprocess.run([HUTCH, "stop", "--grace", "0", "b"], check=True)
    for name, samples in times.items():
        print(f"`hutch grant` of a {name}: median {statistics.median(samples):.1f} ms, longest {max(samples):.1f} ms")


def time_asking() -> None:
    run = [HUTCH, "run", "--allow", "allowed.test", "--allow-address", "127.0.0.2"]
    times = race({"ask": [*run, "--ask", "true"], "plain": [*run, "true"]}, 400)
    compare("a launch with --ask", times["ask"], "without", times["plain"])
    with nginx(1):
        samples: dict[bool, list[float]] = {True: [], False: []}
        for _ in range(15):
            for asks, column in samples.items():
                command = [*run, *["--ask"] * asks, "python3", "-c", CONNECTIONS]
                column.append(float(subprocess.run(command, check=True, capture_output=True).stdout))

    with_ask, without = (statistics.median(column) for column in samples.values())
    compare("an allowed connection with --ask", with_ask, "without", without, "µs")


def time_learning(project: Path) -> None:
    (project / "Makefile").write_text("all: $(addsuffix .o,$(shell seq 60))\n%.o: unit.c\n\tcc -O1 -c $< -o $@\n")
    headers = ("stdio", "stdlib", "string", "unistd", "pthread", "math", "signal")
    includes = "".join(f"#include <{name}.h>\n" for name in headers)
    (project / "unit.c").write_text(includes + "int f(void) { return 1; }\n")
    builds = {
        "60 small C files": ["make", "-rBj2"],
        "one C++ file": ["c++", "-std=c++20", "-O1", "-c", f"-I{SOURCE}/include", f"{SOURCE}/bench/library.cpp"],
        "a Python start": ["python3", "-c", "import asyncio, http.server, unittest"],
    }
    for name, build in builds.items():
        run = [HUTCH, "run", "--quiet", "--ro", str(SOURCE)]
        times = race({"learn": [*run, "--learn", os.devnull, *build], "plain": [*run, *build]}, 9)
        compare(f"{name} with --learn", times["learn"], "without", times["plain"])


with workspace() as project:
    time_grants(project.parent)
    time_asking()
    time_learning(project)
