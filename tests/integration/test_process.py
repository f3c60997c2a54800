import errno
import os
import platform
import socket
import struct

import pytest

from harness import with_mounts

SYSCALL = """
import ctypes, errno
libc = ctypes.CDLL(None, use_errno=True)
print('ok' if libc.syscall(*map(ctypes.c_long, {})) >= 0 else errno.errorcode[ctypes.get_errno()])
"""
MACHINE = ["x86_64", "aarch64"].index(platform.machine())


def test_every_namespace_is_new_and_no_privilege_is_left(host):
    script = "cd /proc/self/ns; readlink user mnt pid ipc uts cgroup net"
    assert not set(host.out(script).split()) & set(host.sh(script).split())
    for process in ("self", "1"):
        status = dict(
            line.split(":\t")
            for line in host.out(f"grep -E '^(Cap|NoNew|Seccomp:)' /proc/{process}/status").split("\n")
        )
        assert {int(value, 16) for key, value in status.items() if key.startswith("Cap")} == {0}
        assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")


def test_the_environment_starts_clean_and_init_holds_none_of_it(host):
    host.env["API_TOKEN"] = "fake-token"
    assert {line.split("=")[0] for line in host.hutch("run", "env").stdout.split()} == {
        "PATH",
        "HOME",
        "USER",
        "SHELL",
        "LANG",
    }
    assert "fake-token" not in host.out("cat /proc/*/environ /proc/1/cmdline || true")
    assert host.out("echo $API_TOKEN $B", "--env", "API_TOKEN", "--env", "B=x=y") == "fake-token x=y"
    assert "fake-token" not in host.hutch("plan", "--json", "--env", "API_TOKEN").stdout
    assert not host.can("ls /proc/1/fd") and not host.can("cat /proc/1/mem")


def test_only_the_standard_descriptors_pass_and_without_copying(host):
    with open(host.write("~/secret"), "rb") as secret:
        assert host.out("exec ls /proc/self/fd", pass_fds=[secret.fileno()]).split() == ["0", "1", "2", "3"]
        assert host.out("stat -L -c %i /dev/stdin", stdin=secret) == str(os.fstat(secret.fileno()).st_ino)


@pytest.mark.parametrize(
    "numbers, arguments, error",
    [
        ((250, 219), (0, -3, 0), "EPERM"),  # keyctl
        ((321, 280), (0, 0, 0), "EPERM"),  # bpf
        ((425, 425), (0, 0), "ENOSYS"),  # io_uring_setup
        ((323, 282), (1,), "EPERM"),  # userfaultfd
        ((298, 241), (0, 0, -1, -1, 0), "EPERM"),  # perf_event_open
        ((41, 198), (40, 1, 0), "EAFNOSUPPORT"),  # socket(AF_VSOCK), which is never connected
        ((16, 29), (0, 0x5412, 0), "EPERM"),  # ioctl(TIOCSTI)
        ((16, 29), (0, 0x100005412, 0), "EPERM"),  # The same, with upper bits that the kernel ignores
        ((272, 97), (0x10000000,), "EPERM"),  # unshare(CLONE_NEWUSER)
        ((435, 435), (0, 0), "ENOSYS"),  # clone3
    ],
)
def test_dangerous_system_calls_are_refused(host, numbers, arguments, error):
    code = SYSCALL.format((numbers[MACHINE], *arguments))
    if host.call(["/usr/bin/python3", "-c", code]).stdout.strip() == error:
        pytest.skip("the host refuses this call too, so there is no control")
    assert host.python(code) == error


def test_the_32_bit_abi_is_filtered_too(host):
    # exit(unshare(CLONE_NEWUSER)) for i386 and for Arm, each with its ELF machine and flags.
    machine, flags, code = [
        (3, 0, "b836010000 bb00000010 cd80 89c3 b801000000 cd80"),
        (40, 5 << 24, "0102a0e3 517100e3 000000ef 0170a0e3 000000ef"),
    ][MACHINE]
    header = struct.pack("<16s2H5I6H", b"\x7fELF\1\1\1", 2, machine, 1, 0x10054, 52, 0, flags, 52, 32, 1, 0, 0, 0)
    segment = struct.pack("<8I", 1, 0, 0x10000, 0x10000, 128, 128, 5, 0x1000)
    host.path("narrow").write_bytes((header + segment + bytes.fromhex(code)).ljust(128, b"\0"))
    host.path("narrow").chmod(0o755)
    if host.call(["sh", "-c", "./narrow"], check=None).returncode != 0:
        pytest.skip("this machine has no 32-bit ABI")
    host.run("./narrow", check=256 - errno.EPERM)
    host.run("./narrow", "--nested")


def test_user_namespaces_need_nested(host):
    script = "unshare --map-root-user --mount --pid --fork --mount-proc true"
    assert not host.can(script)
    assert host.can(script, "--nested")
    assert "forbids nested" in host.refusal("-p", "maintenance", "--nested")


def test_debuggers_and_threads_work(host):
    assert "exited with 0" in host.run("strace true").stderr
    assert "exited normally" in host.out("gdb -q -batch -ex run /bin/true")
    assert host.python("import threading; threading.Thread(target=print, args=['thread']).start()") == "thread"


def test_the_host_network_is_absent_until_granted_and_abstract_sockets_stay_out(host):
    with socket.create_server(("127.0.0.1", 0)) as server, socket.socket(socket.AF_UNIX) as abstract:
        dial = f"bash -c 'echo > /dev/tcp/127.0.0.1/{server.getsockname()[1]}'"
        assert not host.can(dial)
        assert host.can(dial, "--host-network")
        abstract.bind("\0hutch-test")
        abstract.listen()
        dial = "/usr/bin/python3 -c \"import socket; socket.socket(socket.AF_UNIX).connect('\\0hutch-test')\""
        host.sh(dial)
        listed = "abstract-sockets" in [gap["id"] for gap in host.plan("--host-network")["unenforced"]]
        assert host.can(dial, "--host-network") == listed


def test_exit_statuses(host):
    host.run("exit 42", check=42)
    assert host.report("kill -USR1 $$", check=138)[0]["signal"] == 10
    host.hutch("run", "no-such-command", check=127)
    host.write("plain", "echo ran")
    host.hutch("run", "./plain", check=126)
    host.path("plain").chmod(0o755)
    assert host.hutch("run", "./plain").stdout == "ran\n"
    assert host.hutch("run", "git", "--version").stdout.startswith("git version")


def test_a_command_outside_the_view_names_the_flag_or_profile_that_shows_it(host):
    host.script("~/bin/tool", "echo ran")
    host.script("~/.cargo/bin/crate", "echo ran")
    host.env["PATH"] += f":{host.home}/bin:{host.home}/.cargo/bin"
    assert "--program tool" in host.hutch("run", "tool", check=127).stderr
    assert host.hutch("run", "--program", "tool", "tool").stdout == "ran\n"
    assert "-p rust" in host.hutch("run", "crate", check=127).stderr
    assert host.hutch("run", "-p", "rust", "crate").stdout == "ran\n"


def test_a_user_of_a_directory_service_has_a_name(host):
    host.prefix = with_mounts(f"mount --bind {host.write('~/passwd', 'root:x:0:0::/root:/bin/sh')} /etc/passwd")
    host.env["USER"] = "remote"
    assert host.out("whoami") == "remote"


def test_memory_limit(host):
    allocate = "/usr/bin/python3 -c 'bytearray(b\"x\") * (200 << 20)'"
    assert host.can(allocate, "--memory", "1G")
    report, result = host.report("exec " + allocate, "--memory", "64M", check=None)
    if host.plan("--memory", "64M")["limits"]["cgroup"]:
        assert report["limit"] == "memory"
    else:
        assert result.returncode == 1 and "MemoryError" in result.stderr
        assert "memory-total" in [gap["id"] for gap in report["unenforced"]]


def test_process_limit(host):
    script = "for i in $(seq 30); do sleep 0.3 & done; wait"
    host.run(script, "--pids", "100")
    assert "fork" in host.run(script, "--pids", "10", check=2).stderr


def test_processor_limit(host):
    if host.plan("--cpus", "1")["limits"]["cgroup"]:
        process = host.start("read x", "--cpus", "0.5", "--name", "limited")
        group = host.sh(f"cat {host.plan('--cpus', '1')['limits']['cgroup']}/hutch-*/cpu.max")
        assert group.split() == ["50000", "100000"]
        process.stdin.close()
    else:
        assert host.out("nproc", "--cpus", "1") == "1"
        assert host.can("taskset -c 0 true") and not host.can("taskset -c 0 true", "--cpus", "1")
        assert "delegated cgroup" in host.refusal("--cpus", "0.5")


def test_tmp_size_limit(host):
    assert host.can("head -c 3M /dev/zero > /tmp/big")
    assert not host.can("head -c 3M /dev/zero > /tmp/big", "--tmp-size", "1M", denial="No space left")
