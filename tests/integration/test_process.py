import errno
import os
import platform
import socket
import struct

import pytest

from harness import with_mounts
from kernel import has_delegated_cgroup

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
        "FAKEROOTDONTTRYCHOWN",
    }
    assert "fake-token" not in host.out("cat /proc/*/environ /proc/1/cmdline || true")
    assert host.out("echo $API_TOKEN $B", "--env", "API_TOKEN", "--env", "B=x=y") == "fake-token x=y"
    assert "fake-token" not in host.hutch("plan", "--json", "--env", "API_TOKEN").stdout
    assert not host.can("ls /proc/1/fd") and not host.can("cat /proc/1/mem")


def test_only_the_standard_descriptors_pass_and_without_copying(host):
    with open(host.write("~/secret"), "r+b") as secret:
        assert host.out("exec ls /proc/self/fd", pass_fds=[secret.fileno()]).split() == ["0", "1", "2", "3"]
        assert host.out("stat -L -c %i /dev/stdin", stdin=secret) == str(os.fstat(secret.fileno()).st_ino)


def test_a_file_as_a_stream_gives_only_the_access_that_the_caller_gave(host):
    prompt, log = host.write("~/prompt", "asked\n"), host.write("~/log", "earlier\n")
    look = "dd if=/proc/self/fd/2 iflag=nonblock status=none > seen"
    host.write("job", f"cat; echo new > /proc/self/fd/0; {look}; echo last >&2; true")
    host.sh("hutch run -- sh job < ~/prompt >> ~/log 2>&1")
    assert prompt.read_text() == "asked\n" and "earlier" not in host.path("seen").read_text()
    assert log.read_text().startswith("earlier\n") and log.read_text().endswith("last\n")
    host.sh("hutch run -- sh job <> ~/prompt 1<> ~/log 2>&1")
    assert prompt.read_text() == "new\n" and host.path("seen").read_text()


@pytest.mark.parametrize("flags", ["", "--project-mode ro"])
def test_a_program_can_tell_that_its_output_is_among_its_inputs(host, flags):
    result = host.call(["sh", "-c", f"seq 3 > a; hutch run {flags} -- grep -r 1 . > out"], check=2)
    assert "input file is also the output" in result.stderr


def test_a_stream_is_no_way_past_a_draft(host):
    prompt = host.write("prompt", "asked\n")
    host.sh("hutch run --draft -- sh -c 'cat > seen; echo new > /proc/self/fd/0; true' < prompt")
    assert prompt.read_text() == "asked\n"
    assert host.sh("seq 3 > list; { hutch run -- head -n1; cat; } < list") == "1\n2\n3\n"


def test_file_streams_arrive_whole_and_leave_unread_input(host):
    host.sh("head -c 20M /dev/urandom > ~/big; hutch run -- cat < ~/big > ~/copy; cmp ~/big ~/copy; seq 3 > ~/list")
    assert host.sh("{ hutch run -- true; hutch run -- sh -c 'read line'; cat; } < ~/list") == "2\n3\n"
    result = host.call(["sh", "-c", "ulimit -f 20000; hutch run -- echo more >> ~/copy"], check=125)
    assert "cut short: file too large" in result.stderr


def test_processes_have_a_default_limit(host):
    limit = host.plan()["limits"]["pids"]
    shown = "awk '/processes/ {print $3}' /proc/self/limits"
    assert 1000 < limit <= 32768 and int(host.out(shown)) == limit + 1
    assert host.out(shown, "--pids", "none") == host.sh(shown).strip()
    assert host.out("cat /proc/self/oom_score_adj") == "800"


def test_a_run_is_told_when_it_reaches_the_default_limit(host):
    # In a user namespace of its own, other tests' processes don't count.
    host.prefix = ["unshare", "--map-current-user", "prlimit", "--nproc=400"]
    result = host.run("for n in $(seq 300); do sleep 1000 & done", check=2)
    assert "came to its limit of 200 processes" in result.stderr
    assert host.run("for n in $(seq 300); do sleep 1000 & done", "--pids", "320").returncode == 0


def test_private_folders_share_half_the_memory_and_a_full_one_is_named(host):
    sizes = "stat -f -c '%b %S' /tmp /var/tmp /dev/shm ~ | awk '{sum += $1 * $2} END {printf \"%.0f\", sum}'"
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    assert memory / 3 < int(host.out(sizes)) <= memory / 2 and host.out(sizes, "--tmp-size", "none") == "0"
    assert "filled its private /tmp" in host.run("head -c 2M /dev/zero > /tmp/a", "--tmp-size", "1M", check=1).stderr
    assert host.run("head -c 2M /dev/zero > /tmp/a", "--tmp-size", "4M").stderr == ""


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
    if has_delegated_cgroup("memory"):
        assert report["limit"] == "memory"
    else:
        assert result.returncode == 1 and "MemoryError" in result.stderr
        assert "memory-total" in [gap["id"] for gap in report["unenforced"]]


def test_process_limit(host):
    script = "for i in $(seq 30); do sleep 1000 & done"
    host.run(script, "--pids", "100")
    assert "fork" in host.run(script, "--pids", "10", check=2).stderr


def test_processor_limit(host):
    if has_delegated_cgroup("cpu"):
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
