import os

import pytest

from harness import with_mounts


@pytest.mark.parametrize(
    "text, expected",
    [
        ('[files]\nhdie = ["x"]', ["bad.toml:2", "files.hdie", "files.hide"]),
        ('ro = ["/usr"]', ["bad.toml:1", "files.ro"]),
        ('[files]\nro = "/usr"', ["bad.toml:2", "list"]),
        ('[process]\nnested = "yes"', ["true or false"]),
        ('[files]\nro = ["a\\u0000b"]', ["NUL"]),
        ("[files\n", ["bad.toml:1", "TOML"]),
        ('include = ["bad"]', ["cycle"]),
        ('include = ["nod"]', ["'node'"]),
        ('forbid = ["netwrok"]', ["netwrok"]),
        ('[limits]\nmemory = "lots"', ["limits.memory", "512M"]),
        ('[relay.x]\nupstraem = "x"', ["upstream"]),
        ("a." * 200_000 + "b = 1", ["bad.toml:1", "limit of 64 parts"]),
        ("[" + "'a'." * 100_000 + "b]", ["limit of 64 parts"]),
        ("a = " + "[" * 100_000, ["TOML"]),
        ("#" * (1 << 20) + "\n", ["limit"]),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_bad_profile_is_refused(host, text, expected):
    host.profile("bad", text)
    message = host.refusal("-p", "bad")
    assert all(part in message for part in expected), message


@pytest.mark.parametrize(
    "flags, expected",
    [
        (["--ro", "~/missing"], "cannot grant ~/missing: no such file or directory (from --ro)"),
        (["--hide", "missing"], "--hide"),
        (["--alow", "x"], "--allow"),
        (["--nest"], "--nested"),
        (["--ro", "/proc/1"], "/proc"),
        (["--timeout", "soon"], "90s"),
        (["--timeout", "1s", "--timeout", "2s"], "disagree"),
        (["--env", "A\x1bB"], "A\\x1bB"),
        (["-C", "missing"], "project"),
        (["-p", "governed", "-p", "restricted"], "one base"),
        (["-p", "restricted", "--allow", "a.example"], "forbids network"),
        (["--allow", "https://a.example/x"], "no scheme"),
        (["--host-network", "--deny", "a.example"], "isolation"),
        (["--report", "missing/report.json"], "--report"),
        *[
            (["--name", name], "name")
            for name in ("", ".", "..", "a/b", "-x", "x" * 65, "a\n", "a\x85", "a\u202e", "\udcff")
        ],
    ],
)
def test_bad_flags_are_refused(host, flags, expected):
    assert expected in host.refusal(*flags)


def test_a_directory_on_stdin_is_refused(host):
    directory = os.open(host.home, os.O_RDONLY)
    assert "directory" in host.refusal(stdin=directory)
    os.close(directory)


def test_scalars_follow_includes_then_flags(host):
    host.profile("a", 'limits.timeout = "1m"')
    host.profile("b", 'limits.timeout = "2m"')
    host.profile("both", 'include = ["a", "b"]\nlimits.timeout = "3m"')
    assert "profile a and profile b disagree" in host.refusal("-p", "a", "-p", "b")
    assert host.plan("-p", "both")["limits"]["timeout_ms"] == 180_000
    assert host.plan("-p", "a", "-p", "b", "--timeout", "4s")["limits"]["timeout_ms"] == 4000


def test_a_missing_path_in_a_profile_is_skipped_as_the_plan_shows(host):
    host.profile("a", 'files.ro = ["~/missing"]')
    assert host.can("true", "-p", "a")
    assert str(host.home / "missing") in [entry["path"] for entry in host.plan("-p", "a")["skipped"]]


def test_a_profile_as_windows_saves_it_reads_the_same(host):
    host.write("~/mes données/é", "text")
    text = '[files]\nro = ["~/mes données"]  # Accents.\n'
    host.profile("a", text)
    clean = host.plan("-p", "a")
    host.profile("a", b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    assert host.plan("-p", "a") == clean
    assert host.out("cat ~/'mes données/é'", "-p", "a") == "text"


def test_a_users_profile_can_extend_the_built_in_one_of_its_name(host):
    host.profile("governed", 'base = true\ninclude = ["governed"]\nenv.set.MINE = "1"')
    host.write(".env")
    assert host.out("echo $MINE; cat .env || echo hidden", "-p", "governed").split() == ["1", "hidden"]


def test_every_built_in_profile_is_listed_and_plans(host):
    names = [line.split()[0] for line in host.hutch("profiles").stdout.splitlines()[1:]]
    assert {"workspace", "strict", "node", "claude"} <= set(names)
    for name in names:
        assert "description" in host.hutch("profiles", name).stdout
        assert name in host.hutch("plan", "-p", name).stdout
    assert set(host.root.rglob("*")) == {host.home, host.project}


def test_long_temporary_and_runtime_directories_work(host):
    host.env["TMPDIR"] = host.env["HUTCH_RUNTIME_DIR"] = str(host.root / ("x" * 200))
    name = "é" * 32
    host.start("read x", "--name", name)
    assert host.hutch("exec", name, "mktemp").stdout.startswith("/tmp/")


def test_a_runtime_directory_that_others_can_read_is_refused(host):
    host.runtime.mkdir(mode=0o755)
    assert "0700" in host.refusal()


def test_a_masked_proc_names_the_docker_remedy(host):
    host.prefix = with_mounts("mount --bind /dev/null /proc/uptime")
    assert "systempaths=unconfined" in host.hutch("run", "true", check=125).stderr


def test_exhausted_user_namespaces_name_the_sysctl(host):
    host.prefix = with_mounts("echo 0 > /proc/sys/user/max_user_namespaces")  # Of the test's own namespace.
    assert "sysctl -w user.max_user_namespaces" in host.hutch("run", "true", check=125).stderr
