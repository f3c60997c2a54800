import json
import os
import shutil

import pytest

from harness import BASES, HUTCH, processes, wait_until


def live(host):
    return json.loads(host.hutch("ps", "--json").stdout)


def test_detach_ps_exec_logs_and_stop(host):
    script = "trap 'echo stopping; exit' TERM; echo shared > /tmp/note; echo begun; sleep 1000 & wait"
    assert host.run(script, "--detach", "--name", "job").stdout == "job\n"
    (entry,) = live(host)
    assert set(entry) == {"name", "pid", "project", "profiles", "command", "started", "granted", "state", "ports"}
    assert (entry["name"], entry["project"], entry["profiles"]) == ("job", str(host.project), ["workspace"])
    follower = host.spawn([HUTCH, "logs", "--follow", "job"])
    assert follower.stdout.readline() == "begun\n"
    assert (
        host.hutch("exec", "job", "--", "sh", "-c", "cat /tmp/note -; exit 9", input="typed", check=9).stdout
        == "shared\ntyped"
    )
    assert "is running" in host.refusal("--name", "job")
    host.hutch("stop", "job")
    assert live(host) == [] and follower.stdout.read() == "stopping\n"
    assert host.hutch("logs", "job").stdout == "begun\nstopping\n"
    assert "no live sandbox" in host.hutch("exec", "job", "true", check=125).stderr


def test_detach_fails_with_the_reason(host):
    assert "not found" in host.hutch("run", "--detach", "no-such-command", check=127).stderr
    assert live(host) == []


def test_a_detached_log_is_bounded_and_keeps_the_end(host):
    host.run("head -c 30M /dev/zero; echo last", "--detach", "--name", "noisy")
    wait_until(lambda: not live(host))
    log = host.hutch("logs", "noisy").stdout
    assert log.endswith("last\n") and len(log) <= 8 << 20


def test_stop_kills_after_the_grace_period(host):
    process = host.start("trap '' TERM; echo armed; sleep 1000", "--name", "deaf")
    process.stdout.readline()
    host.hutch("stop", "--grace", "200ms", "deaf")
    assert process.wait() == 137


def test_exec_has_exactly_the_first_commands_confinement(host):
    script = (
        "grep -E '^(Cap|NoNew|Seccomp|Sig(Ign|Blk))' /proc/self/status; readlink /proc/self/ns/*; "
        "ulimit -d; env | sort; echo end"
    )
    process = host.start(script + "; read x", "--name", "live", "--memory", "1G")
    host.env["LANG"] = "other"
    first = "".join(iter(process.stdout.readline, "end\n")) + "end\n"
    assert host.hutch("exec", "live", "sh", "-c", script).stdout == first


@pytest.mark.parametrize("method, status", [("terminate", 143), ("kill", -9)])
def test_ending_the_client_ends_its_command_only(host, method, status):
    host.start("read x", "--name", "live")
    client = host.spawn([HUTCH, "exec", "live", "sh", "-c", "echo begun; sleep 1000"])
    client.stdout.readline()
    getattr(client, method)()
    assert (client.wait(), client.stdout.read()) == (status, "")
    host.hutch("exec", "live", "true")


def test_a_control_socket_refuses_another_user_namespace(host):
    host.start("read x", "--name", "live")
    host.call([HUTCH, "exec", "live", "touch", "control"])
    assert (
        "refused"
        in host.call(["unshare", "--map-current-user", HUTCH, "exec", "live", "touch", "got-in"], check=125).stderr
    )
    assert host.path("control").exists() and not host.path("got-in").exists()


def test_gc_signals_only_a_process_that_matches_and_leaves_what_it_cannot_read(host):
    crashed = host.start("read x", "--name", "crashed")
    record = json.loads((host.runtime / "crashed.json").read_text())
    crashed.kill()
    wait_until(lambda: not live(host))
    sleepers = [host.spawn(["sleep", "1000"]) for _ in range(3)]
    record["processes"] = [
        {
            "pid": sleeper.pid,
            "start_time": int(open(f"/proc/{sleeper.pid}/stat").read().split()[21]),
            "pid_namespace": os.readlink("/proc/self/ns/pid"),
        }
        for sleeper in sleepers
    ]
    record["processes"][1]["start_time"] -= 1
    record["processes"][2]["pid_namespace"] = "pid:[1]"
    (host.runtime / "crashed.json").write_text(json.dumps(record))
    (host.runtime / "future.json").write_text('{"version": 99}')
    result = host.hutch("gc")
    assert [sleeper.pid in processes() for sleeper in sleepers] == [False, True, True]
    assert "crashed" in result.stdout and "future.json" in result.stderr
    assert [path.name for path in host.runtime.iterdir()] == ["future.json"]


@pytest.mark.parametrize("base", BASES)
def test_a_helper_is_one_read_only_file(host, base):
    wrapper = host.script("~/tools/wrap", 'echo "wrapped $1"; exec "$@"')
    host.write("~/tools/sibling")
    host.path("~/link").symlink_to(wrapper)
    output = host.out(
        "ls ~/tools; echo >> ~/tools/wrap || echo read-only", "-p", base, "--exec-wrapper", host.home / "link"
    )
    assert output.split("\n") == [f"wrapped {shutil.which('sh', path=host.env['PATH'])}", "wrap", "read-only"]


@pytest.mark.parametrize("flag", ["--exec-wrapper", "--exec-killer"])
def test_a_helper_must_be_an_absolute_regular_file(host, flag):
    host.script("relative", "true")
    host.path("~/link").symlink_to(host.project)
    os.mkfifo(host.home / "fifo", 0o755)
    for path in ("relative", host.project, host.home / "link", host.home / "fifo", "/dev/null"):
        assert flag in host.refusal(flag, path)


@pytest.mark.parametrize("body, complaint", [("kill -$2 -$1", None), ("exit 3", "status 3"), ("sleep 1000", "in time")])
def test_cancellation_calls_the_killer_and_falls_back(host, body, complaint):
    killer = host.script("~/killer", f'echo "$@" > killed; {body}')
    process = host.start("echo $$; exec sleep 1000", "--exec-killer", killer)
    group = process.stdout.readline().strip()
    process.terminate()
    assert process.wait() == 143 and host.path("killed").read_text() == f"{group} TERM\n"
    errors = process.stderr.read()
    assert complaint in errors if complaint else errors == ""
