"""`hutch grant`, `revoke`, `--save` and `why`."""

import json
import os
import shlex
import signal
import socket
import urllib.request

import pytest

from harness import free_port, wait_until
from live import CURL, DIRECT, LOCAL, Live, site
from servers import Counter, Web, serve


@pytest.mark.parametrize("flags", [[], ["--allow", "other.test"], ["--ask", "--ask-timeout", "1ms"]], ids=str)
@pytest.mark.parametrize("curl", [CURL, DIRECT], ids=["proxy", "transparent"])
def test_a_host_is_granted_and_revoked(host, flags, curl):
    server, place = site(host)
    live = Live(host, *flags)
    assert not live.can(f"{curl} {place}")
    assert live.grant("--allow", place.upper(), *LOCAL) == ""
    assert live.out(f"{curl} {place}") == "hello" and place in live.out("cat /run/hutch/limits.md")
    assert live.revoke("--allow", place) == ""
    assert not live.can(f"{curl} {place}") and place not in live.out("cat /run/hutch/limits.md")
    assert len(server.requests) == 1

    (listed,) = json.loads(host.hutch("ps", "--json").stdout)
    assert f"revoked --allow {place}" in " ".join(host.hutch("ps").stdout.split())
    report, _ = live.finish()
    assert report["granted"] == listed["granted"] and report["granted"][0]["time"].endswith("Z")
    changes = [(change["option"], change["value"], change["revoked"]) for change in report["granted"]]
    assert changes == [("allow", place, False), ("allow-address", "127.0.0.0/8", False), ("allow", place, True)]


def test_ports_are_granted_and_revoked(host):
    outside, port = serve(host, Web, "127.0.0.1").port, free_port()
    host.write("page", "inside")
    live = Live(host)
    live.out("python3 -m http.server -b 127.0.0.1 8000 >/dev/null 2>&1 & true")
    wait_until(lambda: live.can(f"{CURL} localhost:8000"))
    flags = ["--host-port", outside, "--publish", f"{port}:8000"]
    for _ in range(2):
        assert not live.can(f"{CURL} localhost:{outside}")
        live.grant(*flags)
        assert live.out(f"{CURL} localhost:{outside}") == "hello"
        assert urllib.request.urlopen(f"http://127.0.0.1:{port}/page").read() == b"inside"
        live.revoke(*flags)
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", port))


@pytest.mark.parametrize("way", ["direct", "proxy", "address", "host-port"])
def test_a_revoke_closes_open_connections_and_no_others(host, way):
    port = serve(host, Counter, "127.0.0.1" if way == "host-port" else "127.0.0.2").port
    other = serve(host, Counter, "127.0.0.3").port
    rule = {"address": ["--allow-address", "127.0.0.2"], "host-port": ["--host-port", port]}
    rule = rule.get(way, ["--allow", f"allowed.test:{port}"])
    flags = ["--allow", f"allowed.test:{port}", "--allow", f"other.test:{other}", *rule]
    live = Live(host, *flags, "--allow-address", "127.0.0.2", "--allow-address", "127.0.0.3")
    target = {"proxy": "PROXY:198.18.0.1:allowed.test:{},proxyport=61080", "host-port": "TCP:localhost:{}"}
    target = target.get(way, "TCP:allowed.test:{}").format(port)
    live.out(f"(socat -u {target} - >one; touch closed) 2>/dev/null & true")
    later = "{ until test -e go; do sleep .02; done; printf 1234; }"
    live.out(f"{later} | socat -t 90 - TCP:other.test:{other} >two & true")
    wait_until(lambda: live.can("grep ready one && grep ready two"))
    live.revoke(*rule)
    wait_until(host.path("closed").exists)
    host.write("go")
    wait_until(lambda: host.path("two").read_text() == "ready\n4")


@pytest.mark.parametrize("flags", [["-p", "workspace"], ["-p", "governed"], ["--draft"], ["--nested"]], ids=str)
def test_paths_reach_a_running_process(repo, flags):
    for name in ("~/data/set/a", "~/notes.txt", "~/real/b"):
        repo.write(name, "host")
    repo.path("~/link").symlink_to("real")
    live = Live(repo, *flags)
    assert not live.can("cat ~/data/set/a")
    assert live.grant("--ro", "~/data", "--rw", "~/notes.txt", "--ro", "~/link") == ""
    assert live.out("cat ~/data/set/a ~/notes.txt ~/link/b") == "hosthosthost"
    assert not live.can("touch ~/data/set/new") and live.can("echo inside > ~/notes.txt")
    live.grant("--rw", "~/data/set")
    assert live.can("touch ~/data/set/new") and not live.can("touch ~/data/new")
    live.grant("--rw", "~/data")
    assert live.can("touch ~/data/new") and "already has" in live.grant("--ro", "~/data/set")
    assert f"- {repo.home}/data\n" in live.out("cat /run/hutch/limits.md")
    assert repo.path("~/notes.txt").read_text() == "inside\n" and repo.path("~/data/set/new").exists()
    assert live.finish()[1] == ""


@pytest.mark.parametrize("base", ["workspace", "governed"])
def test_a_path_is_granted_where_the_view_is_sealed(host, base):
    live = Live(host, "-p", base)
    assert not live.can("ls /var/lib/dpkg/status")
    live.grant("--ro", "/var/lib/dpkg")
    assert live.can("ls /var/lib/dpkg/status") and not live.can("mkdir /var/lib/new")


def test_hide_and_protect_win_in_a_granted_folder_and_come_back(host):
    for name in ("~/data/key", "~/data/deep/fixed", "~/data/open"):
        host.write(name, "host")
    live = Live(host, "--hide", "~/data/key", "--protect", "~/data/deep/fixed")
    assert "hidden by --hide" in live.grant("--ro", "~/data/key", check=125)
    live.grant("--rw", "~/data")
    assert live.can("echo >> ~/data/open; cat ~/data/deep/fixed")
    for script in ("cat ~/data/key", "echo >> ~/data/deep/fixed", "mv ~/data/deep ~/data/moved"):
        assert not live.can(script)
    host.sh("echo new > ~/data/next; mv ~/data/next ~/data/key")
    wait_until(lambda: not live.can("cat ~/data/key"))


def test_a_grant_above_the_project_leaves_its_protections_in_place(repo):
    repo.sh("mkdir ~/code; mv ~/project ~/code/shop; mkdir ~/project")
    repo.sh("cd ~/code; echo host | tee lib shop/.env shop/.envrc")
    shop = repo.home / "code/shop"
    live = Live(repo, "-C", shop, "-p", "governed")
    live.out("echo held > .envrc")
    live.grant("--rw", "~/code")
    assert live.out("cat ~/code/lib ../lib ~/code/shop/.envrc").split() == ["host", "host", "held"]
    assert not live.can("cat .env") and not live.can("cat ~/code/shop/.env") and not live.can("mv ~/code/shop ~/code/x")
    repo.sh("echo new > next; mv next .env", cwd=shop)
    wait_until(lambda: not live.can("cat .env") and not live.can("cat ~/code/shop/.env"))
    live.finish()
    assert (shop / ".envrc").read_text() == "host\n"


def test_another_repository_and_hutchs_own_files_stay_protected(repo):
    repo.sh("git clone -q . ~/other")
    repo.profile("mine", "")
    live = Live(repo)
    assert ".git/config is read-only inside" in live.grant("--rw", "~/other", "--rw", "~/.config")
    assert live.can("git -C ~/other commit -q --allow-empty -m inside; touch ~/.config/new")
    for script in ("git -C ~/other config core.pager x", "touch ~/other/.git/hooks/x", "ls ~/.config/hutch/profiles"):
        assert not live.can(script)
    live.out("echo planted > ~/other/.git/commondir; ln -s ~/secret ~/other/link")
    assert "commondir appeared" in live.finish()[1] and not repo.path("~/other/.git/commondir").exists()
    repo.write("~/secret")
    assert "could have made" in repo.refusal("--ro", "~/other/link")


@pytest.mark.parametrize("repository", ["another", "the project"])
def test_a_worktree_is_granted_after_its_repository(repo, repository):
    repo.sh("git clone -q . ~/other")
    main = repo.home / "other" if repository == "another" else repo.project
    folder = main / ".git/worktrees/tree"
    if repository == "another":
        repo.sh("git worktree add -q ~/tree", cwd=main)
    live = Live(repo)
    if repository == "another":
        live.grant("--rw", main)
    else:
        repo.sh("git worktree add -q ~/tree")
    wait_until(lambda: not live.can(f"touch {folder}/probe"))
    live.grant("--rw", "~/tree")
    live.out("cd ~/tree; echo two > file; git commit -qam inside; cd -")
    assert repo.sh("git log -1 --format=%s tree", cwd=main) == "inside\n"
    for name in ("~/tree/.git", folder / "commondir", folder / "gitdir"):
        assert not live.can(f"echo >> {name}")
    live.run(f"git config -f {folder}/config.worktree core.fsmonitor planted")
    live.finish()
    assert "planted" not in repo.sh(f"cat {folder}/config.worktree || true")


def test_a_refusal_changes_nothing(host):
    server, place = site(host)
    taken = serve(host, Web, "127.0.0.1").port
    for name in ("~/data/a", "~/secret/key", "~/blocked/a", "~/.tool/a"):
        host.write(name, "host")
    live = Live(host, "--deny", "other.test", "--state", "~/.tool")
    live.out("ln -s ~/secret planted; ln -s /tmp ~/blocked")
    before = live.out("cat /run/hutch/limits.md")
    for flags, reason in [
        (["--allow", "other.test"], "denies it"),
        (["--allow", "169.254.169.254"], "link-local"),
        (["--allow", "https://x/"], "expected HOST"),
        (["--ro", "planted"], "could have made"),
        (["--ro", "~/missing"], "no such file"),
        (["--ro", "/proc/self"], "lead out"),
        (["--rw", "~/.tool"], "keeps a private one"),
        (["--ro", "~/blocked"], "has put something else"),
        (["--publish", taken], "choose another"),
    ]:
        assert reason in live.grant("--save", "--ro", "~/data", "--allow", place, *LOCAL, *flags, check=125)
        assert not live.can("cat ~/data/a") and not live.can(f"{CURL} {place}")
    assert live.out("cat /run/hutch/limits.md") == before and not list(host.home.rglob("*.toml"))
    assert "start again with" in live.grant("--ro", "~", check=125)
    assert "can't be taken back" in live.revoke("--ro", "~/data", check=125)
    assert "has no rule" in live.revoke("--allow", place, check=125)
    assert live.finish()[0]["granted"] == [] and server.requests == []
    assert "forbids network" in Live(host, "-p", "restricted").grant("--allow", place, check=125)


def test_what_a_grant_covers_is_named(host):
    host.write("~/notes/old")
    live = Live(host)
    live.out("mkdir ~/notes; echo work > ~/notes/new")
    assert "covers what the command had written" in live.grant("--rw", "~/notes")


def test_a_grant_works_after_a_granted_path_has_gone(host):
    host.write("~/data/a")
    gone = host.write("~/gone")
    live = Live(host, "--ro", "~/gone")
    gone.unlink()
    live.grant("--ro", "~/data")
    assert live.can("cat ~/data/a")


def test_the_name_may_be_left_out_for_the_projects_one_sandbox(host):
    below = host.write("a/b").parent
    assert "no live sandbox" in host.hutch("grant", "--allow", "a.test", check=125).stderr
    first = Live(host)
    host.hutch("grant", "--allow", "a.test", cwd=below)
    assert "a.test" in first.out("cat /run/hutch/limits.md")
    Live(host, name="second")
    assert "live second" in host.hutch("grant", "--allow", "b.test", check=125).stderr
    os.kill(first.process.pid, signal.SIGSTOP)
    wait_until(lambda: "T (stopped)" in open(f"/proc/{first.process.pid}/status").read())
    assert "is suspended" in first.grant("--allow", "b.test", check=125)
    os.kill(first.process.pid, signal.SIGCONT)


def test_the_command_cannot_grant(host):
    live = Live(host, "--ask", "--rw", host.root)
    status, said = live.run(f"HUTCH_RUNTIME_DIR={host.runtime} hutch grant live --allow a.test")
    assert status == 125 and live.finish()[0]["granted"] == [], said


def own_profile(host):
    listing = host.hutch("profiles")
    return host.path(listing.stderr.split()[-1] if listing.stderr else listing.stdout.splitlines()[-1].split()[0])


def test_a_saved_grant_is_loaded_for_that_project_alone(repo):
    _, place = site(repo)
    repo.write("~/data/a", "host")
    live = Live(repo)
    assert "saved in" in live.grant("--save", "--ro", repo.home / "data", "--allow", place, *LOCAL)
    live.finish()
    script = f"cat ~/data/a; {CURL} {place}"
    assert repo.out(script) == "hosthello" and not own_profile(repo).is_relative_to(repo.project)
    (grant,) = [grant for grant in repo.plan()["grants"] if grant["path"].endswith("/data")]
    assert own_profile(repo).name in grant["source"]
    assert not repo.can(script, "--no-saved") and not repo.can(script, "-C", repo.write("~/other/a").parent)
    assert "--no-saved" in repo.refusal("-p", "restricted")
    assert not repo.can(f"echo >> {own_profile(repo)}", "--rw", "~/.config")


@pytest.mark.parametrize(
    "text",
    [
        "",
        "# Only a comment, and no line end",
        '[network] # mine\nallow = ["a.test"] # why\n',
        'description = "é"\nnetwork.allow = [\n  # first\n  "a.test", # one\n  "b.test" # two\n  # last\n]\n',
        '[network]\nallow = [\n  "a.test",\n]\n[files]\nhide = []\n',
        '\ufeff# Notepad\r\n[files]\r\nro = [ ]\r\n\r\n[network]\r\ndeny = ["x.test"]',
        'network = { deny = ["x.test"] } # inline\nfiles = {}\n',
        'files = { generate = { "~/é" = "é" }, ro = ["/usr"] }\nnetwork.deny = []\n',
        '[files.generate]\n"~/a" = """\n[files]\n"""\n',
    ],
)
def test_saving_keeps_every_other_byte(host, text):
    odd = host.write('~/da"ta é/a').parent
    path = host.write(own_profile(host), text)
    host.hutch("grant", "--save", "--allow", "new.test", "--ro", odd, "--allow", "new.test")
    saved = iter(path.read_bytes())
    assert all(byte in saved for byte in text.encode())
    plan = host.plan()
    assert plan["network"]["allow"].count("new.test") == 1 and str(odd) in [grant["path"] for grant in plan["grants"]]


def test_a_broken_profile_is_left_and_nothing_is_granted(host):
    live = Live(host)
    path = host.write(own_profile(host), "[network\n")
    assert "not valid TOML" in live.grant("--save", "--allow", "a.test", check=125)
    assert path.read_text() == "[network\n" and live.finish()[0]["granted"] == []


def why(host, *words):
    result = host.hutch("why", "--json", *words, check=None)
    answer = json.loads(result.stdout)
    assert result.returncode == (0 if answer["reachable"] else 1)
    return answer


@pytest.mark.parametrize(
    "path, verdict, source",
    [
        ("file", "writable", "profile governed"),
        (".env", "hidden", "profile hide-dotenv"),
        (".git/hooks/x", "wait for review", "git protection"),
        ("/usr/bin/env", "read-only", "profile governed"),
        ("~/data/a", "not inside", "profile governed"),
        ("~/link/a", "not inside", "profile governed"),
        ("~/data/key", "hidden", "profile mine"),
        ("/var/lib/dpkg/status", "not inside", "profile governed"),
    ],
)
def test_why_agrees_with_a_run_and_its_fix_works(repo, path, verdict, source):
    for name in (".env", ".git/hooks/x", "~/data/a", "~/data/key"):
        repo.write(name)
    repo.path("~/link").symlink_to("data")
    repo.profile("mine", 'files.hide = ["~/data/key"]')
    flags = ["-p", "governed", "-p", "mine"]
    answer = why(repo, *flags, path)
    assert verdict in answer["verdict"] and source in answer["source"] + answer["verdict"]
    assert repo.can(f"cat {path} >/dev/null", *flags) == answer["reachable"]
    if not answer["reachable"]:
        assert repo.can(f"cat {path} >/dev/null", *flags, *shlex.split(answer["fix"]))


def test_why_explains_hosts_for_options_and_for_the_live_sandbox(host):
    flags = ["--allow", "*.a.test", "--deny", "x.a.test"]
    assert why(host, *flags, "https://user@WWW.a.test/path")["rule"] == "allow *.a.test"
    assert why(host, *flags, "www.a.test:22")["fix"] == "--allow www.a.test:22"
    denied = why(host, *flags, "x.a.test")
    assert (denied["reachable"], denied["rule"], denied["fix"]) == (False, "deny x.a.test", None)
    assert why(host, "localhost:5432")["fix"] == "--host-port 5432"
    assert why(host, "-p", "restricted", "a.test")["verdict"] == "forbidden"
    Live(host)
    host.sh(host.hutch("why", "b.test", check=1).stdout.split("fix")[1])
    assert why(host, "b.test")["source"] == "hutch grant --allow"
    assert why(host, "--name", "live", "b.test")["reachable"] and not why(host, "--no-saved", "b.test")["reachable"]


@pytest.mark.parametrize("address", ["127.0.0.1", "::"])
def test_why_offers_to_publish_a_server_inside(host, address):
    port = free_port()
    host.write("page", "inside")
    live = Live(host)
    assert why(host, f"localhost:{port}")["fix"] == f"--host-port {port}"
    live.out(f"python3 -m http.server -b {address} {port} >/dev/null 2>&1 & true")
    wait_until(lambda: live.can(f"{CURL} localhost:{port}"))
    host.sh(host.hutch("why", f"localhost:{port}", check=1).stdout.split("fix")[1])
    assert urllib.request.urlopen(f"http://127.0.0.1:{port}/page").read() == b"inside"
    assert why(host, f"http://localhost:{port}/")["rule"] == f"publish {port}:{port}"
