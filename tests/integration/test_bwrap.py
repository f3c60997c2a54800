"""hutch-bwrap beside the real bubblewrap."""

import contextlib
import json
import os
import random
import re
import struct
import subprocess
from subprocess import PIPE

import pytest

from harness import CLIENTS, PREFIX, processes, wait_until

OURS = str(PREFIX / "bin/hutch-bwrap")
SYSTEM = [
    "--ro-bind",
    "/usr",
    "/usr",
    "--symlink",
    "usr/bin",
    "/bin",
    "--symlink",
    "usr/lib",
    "/lib",
    "--symlink",
    "usr/lib64",
    "/lib64",
]
HOST = ["--ro-bind", "/", "/"]
OBSERVER = """
    id -u; id -g; pwd; hostname; umask; stat -c %a / /tmp; echo $0; [ $$ -gt 2 ] || echo pid $$
    grep -E '^(Cap|NoNewPrivs|Seccomp|SigBlk|SigIgn)' /proc/self/status
    env | sort; ls /proc/self/fd; cut -d: -f1 /proc/self/net/dev
    for n in cgroup ipc net pid user uts
    do [ $(readlink /proc/self/ns/$n) = $(eval echo \\$NS_$n) ] || echo new $n; done
    [ $(cut -d' ' -f6 /proc/$$/stat) = $$ ] && echo leads a session
    find /tmp/t /dev -path /dev/pts -prune -o -path /dev/shm -prune -o -path '/dev/*/*' -prune \\
      -o -printf '%p %y %m %l\\n' | sort
    find /tmp/t -xdev -type f -readable | sort | xargs -r cat
    echo MOUNTS; cat /proc/self/mountinfo; exit 42
"""


def generate(rng, host):
    """A command line, in which a bytes object stands for a descriptor with that content."""
    source = host.home / "source"

    def target():
        return "/tmp/t/" + "/".join(rng.choices(["a", "b", "c d"], k=rng.randint(1, 3)))

    def perms():
        return rng.choice([[], ["--perms", rng.choice(["0700", "0750", "0711", "0777"])]])

    def bind():
        return [
            rng.choice(["--bind", "--ro-bind", "--dev-bind"]) + rng.choice(["", "-try"]),
            source / rng.choice(["dir", "dir", "file", "link", "missing"]),
            target(),
        ]

    choices = [
        bind,
        bind,
        bind,
        lambda: [*perms(), "--dir", target()],
        lambda: [*perms(), *rng.choice([[], ["--size", "1048576"]]), "--tmpfs", target()],
        lambda: [*perms(), rng.choice(["--file", "--bind-data", "--ro-bind-data"]), b"data\n", target()],
        lambda: ["--symlink", rng.choice(["nowhere", "/usr/share/misc"]), target() + "-link"],
        lambda: ["--dir", (place := target()), "--chmod", "0751", place],
        lambda: ["--tmpfs", (place := target()), "--remount-ro", place],
        lambda: ["--overlay-src", source / "dir", "--tmp-overlay", target()],
        lambda: ["--overlay-src", source / "dir", "--overlay-src", source / "other", "--ro-overlay", target()],
        lambda: ["--unshare-ipc", "--mqueue", f"{target()}-{rng.random()}"],
        lambda: [
            "--unshare-" + rng.choice(["all", "user", "user-try", "ipc", "pid", "net", "uts", "cgroup", "cgroup-try"])
        ],
        lambda: ["--unshare-all", "--share-net"],
        lambda: ["--unshare-user", "--uid", rng.choice(["0", "1234"]), "--gid", rng.choice(["0", "99"])],
        lambda: ["--unshare-uts", "--hostname", "inside"],
        lambda: ["--unshare-pid", "--as-pid-1"],
        lambda: ["--unshare-user", "--disable-userns"],
        lambda: ["--setenv", rng.choice(["A", "HOME"]), rng.choice(["/tmp", "b c"])],
        lambda: ["--unsetenv", rng.choice(["A", "HOME", "LANG"])],
        lambda: ["--chdir", rng.choice(["/tmp", "/usr/bin", "/missing"])],
        lambda: [rng.choice(["--new-session", "--die-with-parent", "--level-prefix"])],
        lambda: [rng.choice(["--cap-add", "--cap-drop"]), rng.choice(["ALL", "CAP_NET_ADMIN", "cap_chown"])],
        lambda: ["--argv0", "renamed"],
        lambda: ["--add-seccomp-fd", struct.pack("HBBI", 6, 0, 0, 0x7FFF0000)],
        lambda: ["--args", b"--setenv\0FROM\0file\0"],
        lambda: [rng.choice(["--block-fd", "--sync-fd"]), b"x"],
    ]
    words = [*rng.choice([SYSTEM, SYSTEM, HOST]), "--proc", "/proc", "--tmpfs", "/tmp", "--dir", "/tmp/t"]
    words += rng.choice([["--dev", "/dev"], ["--dev-bind", "/dev", "/dev"]])
    for _ in range(rng.randint(1, 7)):
        words += rng.choice(choices)()
    return words


def call(host, program, words, **options):
    with contextlib.ExitStack() as stack:
        passed = []
        for word in words:
            if isinstance(word, bytes):
                passed.append(os.memfd_create("data"))
                stack.callback(os.close, passed[-1])
                os.pwrite(passed[-1], word, 0)
        numbers = iter(passed)
        return host.call(
            [program, *(next(numbers) if isinstance(word, bytes) else word for word in words)],
            check=None,
            pass_fds=passed,
            **options,
        )


def uncovered(table):
    """The mounts that a path can reach. bubblewrap leaves the flags of the others alone."""
    ids = {fields[0] for fields in table}

    def visible_from(mount):
        above = [fields for fields in table if fields[1] == mount[0] != fields[0]]
        found = [] if any(fields[4] == mount[4] for fields in above) else [mount]
        for fields in above:
            if not any(fields[4].startswith(other[4].rstrip("/") + "/") for other in above if other is not fields):
                found += visible_from(fields)
        return found

    return [found for fields in table if fields[1] not in ids - {fields[0]} for found in visible_from(fields)]


def observe(host, program, words):
    host.sh(
        "rm -rf ~/source; mkdir -p ~/source/dir ~/source/other; cd ~/source; "
        "echo f | tee file dir/in other/in; ln -s dir link"
    )
    result = call(host, program, [*words, "sh", "-c", OBSERVER])
    text, _, table = result.stdout.partition("MOUNTS\n")
    mounts = []
    for fields in uncovered(list(map(str.split, table.splitlines()))):
        kind, _, options = fields[-3:]
        mounts.append((fields[4], fields[5], kind, re.findall("size=\\w+|ptmxmode=\\w+", options)))
    complains = re.match("(<3>)?bwrap: ", result.stderr.splitlines()[-1])[0] if result.returncode == 1 else ""
    return result.returncode, complains, text.splitlines(), sorted(mounts)


@pytest.mark.parametrize("batch", range(10))
def test_generated_command_lines_give_the_same_sandbox(host, batch):
    host.env.update(
        {f"NS_{name}": os.readlink(f"/proc/self/ns/{name}") for name in ("cgroup", "ipc", "net", "pid", "user", "uts")}
    )
    ran = 0
    for seed in range(batch * 30, batch * 30 + 30):
        words = generate(random.Random(seed), host)
        theirs = observe(host, "bwrap", words)
        for ours, expected in zip(observe(host, OURS, words), theirs):
            assert ours == expected, (seed, words)
        ran += theirs[0] == 42
    assert ran >= 15


@pytest.mark.parametrize(
    "words",
    [
        ["--bind", "", "/a"],
        ["--ro-bind-try", "/", ""],
        ["--chdir", ""],
        ["--symlink", "", "/a"],
        ["--chmod", "0700", ""],
    ],
)
def test_an_empty_path_is_refused(host, words):
    assert host.call([OURS, *HOST, "--argv0", "", "--setenv", "A", "", "sh", "-c", "echo ran"]).stdout == "ran\n"
    refusal = host.call([OURS, *HOST, *words, "true"], check=1).stderr
    assert refusal == f"bwrap: {words[0]} does not take an empty path argument\n"


def test_every_sync_fd_is_held_to_the_end_and_kept_from_the_command(host):
    pipes = [os.pipe2(os.O_NONBLOCK) for _ in range(2)]
    words = [word for _, end in pipes for word in ("--sync-fd", str(end))]
    command = [OURS, *HOST, "--unshare-pid", "--proc", "/proc", *words, "sh", "-c", "echo $(ls /proc/$$/fd); read x"]
    with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, pass_fds=[end for _, end in pipes]) as run:
        assert not {str(end).encode() for _, end in pipes} & set(run.stdout.readline().split())
        for reader, end in pipes:
            os.close(end)
            with pytest.raises(BlockingIOError):
                os.read(reader, 1)
    for reader, _ in pipes:
        os.set_blocking(reader, True)
        assert os.read(reader, 1) == b""
        os.close(reader)


def test_it_has_every_option_and_the_lines_that_callers_match(host):
    def options(program):
        return set(re.findall(r"^ +(--[\w-]+)", host.call([program, "--help"]).stdout, re.M))

    assert options(OURS) >= options("bwrap") and len(options("bwrap")) > 60
    assert re.fullmatch(r"bubblewrap 0\.13\.\d\n", host.call([OURS, "--version"]).stdout)
    assert host.call([OURS], check=1).stderr.startswith("usage: ")


@pytest.mark.parametrize(
    "words",
    [
        ["--nonsense"],
        ["--bind", "/"],
        ["--perms", "9", "true"],
        ["--perms", "0700", "--bind", "/", "/", "true"],
        ["--size", "0", "true"],
        ["--size", "1", "--dir", "/d", "true"],
        ["--uid", "x", "true"],
        ["--hostname", "h", "true"],
        ["--as-pid-1", "true"],
        ["--disable-userns", "true"],
        ["--overlay-src", "/usr", "true"],
        ["--tmp-overlay", "/d", "true"],
        ["--cap-add", "nonsense", "true"],
        ["--seccomp", b"abc", "true"],
        ["--ro-bind", "/missing", "/d", "true"],
        [*HOST, "missing"],
        [*HOST, "--chdir", "/missing", "true"],
        [*HOST, "--assert-userns-disabled", "true"],
        [*HOST, "sh", "-c", "kill $$"],
        [*HOST, "--unshare-pid", "sh", "-c", "kill -9 $$"],
        [*HOST, "--chdir", "/", "--chdir", "/", "true"],
        ["--symlink", "a", "/l", "--symlink", "b", "/l", "true"],
    ],
    ids=str,
)
def test_short_diagnostics_and_statuses_match(host, words):
    ours, theirs = (call(host, program, words) for program in (OURS, "bwrap"))
    assert (ours.returncode, ours.stderr) == (theirs.returncode, theirs.stderr)


@pytest.mark.parametrize("flags", [[], ["--unshare-all"], ["--unshare-pid", "--as-pid-1"]])
@pytest.mark.parametrize("command", ["exit 3", "kill -9 $$"])
def test_info_and_status_match(host, flags, command):
    def reports(program):
        host.call(
            [
                "sh",
                "-c",
                '"$@" 8>info 9>status',
                "sh",
                program,
                *HOST,
                *flags,
                "--info-fd",
                8,
                "--json-status-fd",
                9,
                "sh",
                "-c",
                command,
            ],
            check=None,
        )
        return [re.sub(r'(pid|namespace)": \d+', r'\1": N', host.path(name).read_text()) for name in ("info", "status")]

    assert reports(OURS) == reports("bwrap") and json.loads(host.path("info").read_text())["child-pid"] > 0


def test_a_mount_on_a_link_stays_inside_the_new_root(host):
    outside = host.write("~/outside/file", "outside")
    words = [
        *SYSTEM,
        "--dir",
        outside.parent,
        "--symlink",
        outside.parent,
        "/link",
        "--tmpfs",
        "/link",
        "--file",
        b"inside",
        "/link/file",
    ]
    assert call(host, OURS, [*words, "cat", outside]).stdout == "inside" and outside.read_text() == "outside"


def test_descriptors_locks_and_other_namespaces(host):
    host.write("lock")
    for program in ("bwrap", OURS):
        run = f"{program} --bind / / --dev-bind /dev /dev"
        assert host.sh(
            f"{run} --tmpfs /mnt --ro-bind-fd 8 /mnt/d ls /mnt/d/lock /proc/self/fd/7 7<lock 8<."
        ).split() == ["/mnt/d/lock", "/proc/self/fd/7"]
        assert "READ" in host.sh(f"{run} --lock-file $PWD/lock grep :$(stat -c %i lock) /proc/locks")
        first = host.spawn(
            ["sh", "-c", f"exec {run} --unshare-pid --die-with-parent --info-fd 9 sh -c 'echo up; sleep 4321' 9>info"]
        )
        assert first.stdout.readline() == "up\n"
        spaces = f"/proc/{json.loads(host.path('info').read_text())['child-pid']}/ns"
        joined = host.sh(
            f"{run} --userns 8 --pidns 9 readlink /proc/self/ns/user /proc/self/ns/pid 8<{spaces}/user 9<{spaces}/pid"
        )
        assert joined.split() == [os.readlink(f"{spaces}/user"), os.readlink(f"{spaces}/pid")]
        first.kill()
        wait_until(lambda: not any("sleep 4321" in line for line in processes().values()))
    assert not host.runtime.exists()


@pytest.mark.parametrize("client", ["srt", "codex"])
def test_real_clients_run_on_it(host, client):
    host.path("~/bin").mkdir()
    host.path("~/bin/bwrap").symlink_to(OURS)
    host.env["PATH"] = f"{host.home}/bin:{host.env['PATH']}"
    host.write(
        "~/.srt-settings.json",
        json.dumps(
            {
                "network": {"allowedDomains": [], "deniedDomains": []},
                "filesystem": {"denyRead": [], "allowWrite": ["."], "denyWrite": []},
            }
        ),
    )
    words = (
        ["-c"]
        if client == "srt"
        else [
            "-c",
            'sandbox_mode="workspace-write"',
            "-c",
            "sandbox_workspace_write.exclude_slash_tmp=true",
            "sandbox",
            "--",
            "sh",
            "-c",
        ]
    )
    host.env["TMPDIR"] = str(host.root / "tmp")
    os.mkdir(host.env["TMPDIR"])
    run = host.spawn(
        [
            CLIENTS / ".bin" / client,
            *words,
            "touch /usr/local/x 2>&1; touch inside; until [ -e seen ]; do sleep 0.05; done; exit 5",
        ]
    )
    wait_until(lambda: host.path("inside").exists() or run.poll() is not None)
    programs = set()
    for pid in processes():
        with contextlib.suppress(OSError):
            programs.add(os.readlink(f"/proc/{pid}/exe"))
    host.write("seen")
    output, errors = run.communicate()
    assert run.returncode == 5 and "Read-only" in output, errors
    assert OURS in programs and not [program for program in programs if program.endswith("/bwrap")]
