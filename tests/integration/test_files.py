import os

import pytest

from harness import BASES, with_mounts
from kernel import LANDLOCK_ABI

DIAL = "/usr/bin/python3 -c \"import socket; socket.socket(socket.AF_UNIX).connect('{}')\""


def test_a_cmake_project_builds_without_configuration(repo):
    repo.write("CMakeLists.txt", "cmake_minimum_required(VERSION 3.20)\nproject(x C)\nadd_executable(x x.c)\n")
    repo.write("x.c", "int main(void) { return 7; }\n")
    assert repo.run("cmake -B b && cmake --build b").stderr == ""
    repo.call(["b/x"], check=7)


@pytest.mark.parametrize("base", BASES)
def test_home_is_absent_until_granted(host, base):
    host.write("~/.ssh/id", "fake key")
    assert not host.can("cat ~/.ssh/id", "-p", base)
    assert host.can("cat ~/.ssh/id", "-p", base, "--ro", "~/.ssh")


def test_a_read_only_grant_is_read_only_and_rw_wins_a_tie(host):
    host.write("~/data/file")
    assert not host.can("echo x > ~/data/file", "--ro", "~/data")
    assert host.can("echo x > ~/data/file", "--rw", "~/data", "--ro", "~/data")
    assert not host.can("echo x > ~/data/file", "--rw", "~/data", "--ro", "~/data/file")


def test_a_file_grant_shows_no_sibling(host):
    host.write("~/data/one")
    host.write("~/data/two")
    assert host.out("ls ~/data", "--ro", "~/data/one") == "one"


def test_private_directories_start_empty_and_leave_nothing(host):
    script = "for d in /tmp /var/tmp /dev/shm ~; do test ! -e $d/mark; touch $d/mark; done"
    assert host.can(script) and host.can(script)
    assert not host.path("~/mark").exists()
    assert not host.can("touch /mark")


@pytest.mark.parametrize("base", ["governed", "maintenance"])
def test_the_host_view_empties_var_and_run_but_a_granted_file_executes(host, base):
    host.listen("~/outside/service.sock")
    host.script("~/outside/tool", "echo tool ran")
    host.prefix = with_mounts(f"mount --bind {host.home}/outside /var/lib; mount --bind {host.home}/outside /run")
    assert "service.sock" in host.sh("find /var/lib /run -type s")
    assert host.out("/var/lib/tool; find /var /run -type s", "-p", base, "--ro", "/var/lib/tool") == "tool ran"


def test_restricted_is_read_only_without_git_or_env_files(repo):
    repo.write(".env", "KEY=fake")
    repo.write(".env.example", "KEY=")
    assert repo.can("cat file .env.example", "-p", "restricted")
    for script in ("touch new", "cat .env", "cat .git/HEAD"):
        assert repo.can(script)
        assert not repo.can(script, "-p", "restricted")
    assert repo.can("cat .env", "-p", "restricted", "--unhide", ".env")


def test_hide_beats_a_deeper_grant_and_writes_there_fail(host):
    host.write("secret/inner/file", "fake")
    for script in ("cat secret/inner/file", "touch secret/new", "chmod 700 secret", "mv secret open"):
        assert not host.can(script, "--hide", "secret", "--rw", "secret/inner")
    assert host.can("cat secret/inner/file && touch secret/new")
    host.write("~/.aws/config")
    assert not host.can("mkdir -p ~/.aws && touch ~/.aws/new", "--hide", "~/.aws")


def test_protection_survives_renaming_an_ancestor(host):
    host.write("a/b/settings", "old")
    for script in ("echo new > a/b/settings", "rm a/b/settings", "mv a/b a/c", "mv a z", "ln a/b/settings alias"):
        assert not host.can(script, "--protect", "a/b/set*")
    assert host.can("cat a/b/settings && touch a/b/other", "--protect", "a/b/set*")
    assert host.can("mv a z")


def test_links_work_as_granted_hidden_and_protected_paths(host):
    host.write("~/real/file", "text")
    host.path("~/alias").symlink_to("real")
    assert host.out("cat ~/alias/file", "--ro", "~/alias") == "text"
    host.write("target", "text")
    host.path("link").symlink_to("target")
    assert not host.can("cat target", "--hide", "link")
    for script in ("echo x > target", "ln -sf elsewhere link"):
        assert not host.can(script, "--protect", "link")
        assert host.can(script)


def test_a_link_planted_by_an_earlier_run_widens_nothing(host):
    key = host.write("~/.ssh/id", "fake key")
    host.run("ln -s ~/.ssh data && ln -s ~/.ssh/id report.json")
    assert "could have made" in host.refusal("--ro", "data")
    assert "could have made" in host.refusal("--report", "report.json")
    host.profile("data", 'files.rw = ["data"]')
    assert not host.can("cat data/id", "-p", "data")
    assert key.read_text() == "fake key"


def test_locking_a_directory_does_not_shed_its_protections(repo):
    repo.run("chmod 000 .git")
    assert repo.hutch("run", "true", check=125).stderr
    repo.path(".git").chmod(0o755)
    assert repo.can("echo >> .git/hooks/pre-commit") and not repo.path(".git/hooks/pre-commit").exists()


def test_the_folders_above_a_protection_cannot_be_renamed_even_in_the_private_home(host):
    project = host.write("~/code/shop/.env", "KEY=fake").parent
    assert not host.can("mv ~/code ~/moved", "-C", project, "--hide", ".env")
    assert host.can("mv ~/code ~/moved", "-C", project)


def test_state_is_kept_for_each_project_and_base(host):
    host.run("echo kept > ~/.cache/x/file", "--state", "~/.cache/x")
    assert host.out("cat ~/.cache/x/file", "--state", "~/.cache/x") == "kept"
    assert not host.can("cat ~/.cache/x/file", "--state", "~/.cache/x", "-p", "governed")
    assert not host.can("cat ~/.cache/x/file", "--state", "~/.cache/x", "-C", host.write("~/other/f").parent)
    assert not host.path("~/.cache").exists()
    assert "kept" in host.hutch("gc").stdout
    host.hutch("gc", "--caches")
    assert not host.can("cat ~/.cache/x/file", "--state", "~/.cache/x")


def test_freeing_the_caches_keeps_conversations(host):
    flags = ("-p", "claude", "-p", "java", "--state", "~/notes")
    host.write("~/.gradle/gradle.properties", "org.gradle.parallel=true\n")
    host.run("touch ~/.claude/session ~/notes/one ~/.npm/package ~/.gradle/jar", *flags)
    look = "ls ~/.claude/session ~/notes/one ~/.npm/package ~/.gradle/* 2>&- | sed 's|.*/||'"
    assert "--state removes them" in host.hutch("gc", "--caches").stdout
    assert host.out(look, *flags).split() == ["session", "gradle.properties", "one"]
    host.hutch("gc", "--state")
    assert host.out(look, *flags).split() == ["gradle.properties"]


def test_hutchs_own_files_are_out_of_reach_under_any_grant(host):
    profile = host.write("mine.toml", "")
    flags = ("--rw", host.root, "-p", profile, "--report", "report.json")
    assert host.can("touch ~/new", *flags)
    for script in (
        f"ls {host.runtime}",
        "ls ~/.local/state/hutch",
        "touch ~/.config/hutch/profiles/workspace.toml",
        "mv ~/.config ~/moved",
        "echo x > mine.toml",
        "echo x > report.json",
    ):
        assert not host.can(script, *flags), script


def test_home_as_the_project_needs_a_grant(host):
    assert "--rw" in host.refusal("-C", host.home)
    assert host.can("touch new", "-C", host.home, "--rw", host.home)


@pytest.mark.skipif(LANDLOCK_ABI < 9, reason="this kernel's Landlock can't block sockets")
def test_a_host_socket_is_blocked_until_granted(host):
    assert host.plan()["process"]["blocks_host_sockets"]
    path = host.listen("service.sock")
    assert not host.can(DIAL.format(path))
    assert host.can(DIAL.format(path), "--socket", path)


def test_a_program_serves_and_dials_its_own_socket_and_renames_across_directories(host):
    host.python(
        "import socket, os; s = socket.socket(socket.AF_UNIX); s.bind('own'); s.listen();"
        "socket.socket(socket.AF_UNIX).connect('own'); os.mkdir('d'); os.rename('own', 'd/own')"
    )
    assert host.path("d/own").is_socket()


def test_a_device_is_absent_until_granted(host):
    if not os.path.exists("/dev/kmsg"):
        pytest.skip("there is no /dev/kmsg to grant")
    assert not host.can("stat /dev/kmsg")
    assert host.can("test -c /dev/kmsg", "--device", "/dev/kmsg")


@pytest.mark.parametrize("base", ["workspace", "governed"])
def test_the_plan_lists_exactly_the_mounts_that_the_command_sees(repo, base):
    grants = {grant["path"]: grant for grant in repo.plan("-p", base)["grants"]}
    mounts = {line.split()[4]: line.split()[5] for line in repo.out("cat /proc/self/mountinfo", "-p", base).split("\n")}
    assert str(repo.project / ".git/config") in grants
    for path, options in mounts.items():
        if path not in grants:
            assert options.startswith("ro"), path
        elif grants[path]["kind"] != "device":
            assert options[:2] == grants[path]["access"].replace("draft", "rw"), path
    assert {path for path, grant in grants.items() if grant["kind"] not in ("link", "empty", "generated")} <= set(
        mounts
    )


def test_a_resolv_conf_that_links_into_a_hidden_directory(host):
    host.write("~/run/resolv.conf", "nameserver 127.0.0.9\n")
    host.sh("mkdir ~/etc && cp /etc/passwd /etc/hosts ~/etc && ln -s ../run/resolv.conf ~/etc/resolv.conf")
    host.prefix = with_mounts(f"mount --bind {host.home}/run /run; mount --bind {host.home}/etc /etc")
    assert "198.18.0.1" in host.out("cat /etc/resolv.conf", "-p", "governed")
    assert "127.0.0.9" in host.out("cat /etc/resolv.conf", "-p", "governed", "--host-network")
