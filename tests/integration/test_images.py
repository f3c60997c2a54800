"""--image and --root, with images that the tests make."""

import json
import os
import signal
import subprocess
import tarfile
import threading

import pytest

import lending
from agents import install
from harness import HUTCH, processes, take_ids_away, wait_until
from images import busybox_layer, registry_handler, write_docker_archive, write_oci_archive
from kernel import HAS_IDS, needs_ids
from servers import Web, certificate, serve

BOX = ["--image", "oci-archive:~/box.tar"]


@pytest.fixture(autouse=True)
def box(host):
    if not HAS_IDS:
        take_ids_away(host)
    write_oci_archive(host.home / "box.tar", busybox_layer(({"name": "etc/passwd"}, b"root:x:0:0::/root:/bin/sh\n")))
    yield
    host.close()
    host.hutch("gc", "--images")


@pytest.fixture(params=[pytest.param("with ids", marks=needs_ids), "without ids"])
def ids(host, request):
    if request.param == "without ids":
        take_ids_away(host)
    return request.param == "with ids"


def store(host):
    """Its images, layers and unfinished work."""
    top = host.path("~/.local/state/hutch/v1/images")
    return sorted(path.name[:7] for pattern in ("sha256:*", ".*") for path in top.glob(pattern)) + [
        "layer" for _ in top.glob("layers/*")
    ]


def registry(host, **options):
    server = serve(host, registry_handler(**options), "192.0.2.10")
    server.reference = f"registry.test:{server.port}/box:1"
    host.write(
        "~/.config/containers/registries.conf",
        f'[[registry]]\nlocation = "registry.test:{server.port}"\ninsecure = true\n',
    )
    return server


def test_an_image_is_the_root_and_is_stored_once(host, ids):
    server = registry(host)
    write_oci_archive(host.home / "box.tar", busybox_layer())
    write_docker_archive(host.home / "docker.tar", busybox_layer())
    assert "hutch images pull" in host.hutch("plan", "--image", server.reference, check=125).stderr
    look = "echo $FROM_IMAGE $HOME $(whoami); [ ! -e /usr ]; echo made > file; ! touch /bin/new 2>/dev/null"
    for source in [server.reference, "oci-archive:~/box.tar", "docker-archive:~/docker.tar"]:
        first = host.run(look, "--image", source)
        assert first.stdout.split() == ["yes", str(host.home), host.sh("whoami").strip()] and "fetching" in first.stderr
        assert ("Copying blob" in first.stderr) == (source == server.reference)
    server.requests.clear()
    host.sh("mkdir ../other")
    assert host.run(look, "--image", server.reference, "-C", "../other").stderr == ""
    listed = json.loads(host.hutch("images", "--json").stdout)
    assert any({server.reference, f"oci-archive:{host.home}/box.tar"} <= set(image["names"]) for image in listed)
    assert host.plan(*BOX)["grants"][0] == {"kind": "image", "path": "/", "access": "ro", "source": "--image"}

    write_oci_archive(host.home / "box.tar", busybox_layer(({"name": "new"}, b"changed")))
    assert host.out("cat /new", *BOX) == "changed"
    host.hutch("images", "remove", "oci-archive:~/box.tar")
    assert len(json.loads(host.hutch("images", "--json").stdout)) == len(listed)


def test_a_killed_or_corrupt_pull_leaves_nothing_half_made(host):
    reached, go_on = threading.Event(), threading.Event()
    server = registry(host, before_layer=lambda: (reached.set(), go_on.wait()))
    pull = host.spawn([HUTCH, "run", "--image", server.reference, "true"])
    wait_until(reached.is_set)
    pull.send_signal(signal.SIGKILL)
    wait_until(lambda: not any("skopeo" in line for line in processes().values()))
    go_on.set()
    assert json.loads(host.hutch("images", "--json").stdout) == []

    damaged = registry(host, damage=lambda layer: layer[:-9] + bytes(9))
    assert "igest did not match" in host.run("true", "--image", damaged.reference, check=125).stderr
    host.write("~/cut.tar", host.path("~/box.tar").read_bytes()[:100_000])
    assert "cannot unpack" in host.run("true", "--image", "oci-archive:~/cut.tar", check=125).stderr
    assert store(host) == []


def test_links_and_paths_in_an_image_reach_nothing_of_the_hosts(host, ids):
    secret = host.write("~/secret", lending.SECRET)
    links = {"etc/passwd": secret, "etc/resolv.conf": secret, "var/tmp": host.home, "proc": "/bin", "run": host.project}
    entries = [({"name": name, "type": tarfile.SYMTYPE, "linkname": str(to)}, b"") for name, to in links.items()]
    entries += [({"name": "out", "type": tarfile.SYMTYPE, "linkname": str(host.home)}, b"")]
    entries += [({"name": name}, b"planted") for name in ("out/planted", "../" * 12 + f"{host.home}/planted")]
    write_oci_archive(host.home / "box.tar", busybox_layer(*entries))
    shown = host.out("cat /etc/passwd /etc/resolv.conf /proc/1/comm; echo $PWD; ls /run", *BOX)
    assert lending.SECRET not in shown and "nameserver" in shown and f"hutch\n{host.project}\nhutch" in shown
    assert not host.path("~/planted").exists() and secret.read_text() == lending.SECRET

    write_oci_archive(
        host.home / "box.tar", busybox_layer(({"name": "etc", "type": tarfile.SYMTYPE, "linkname": "bin"}, b""))
    )
    assert "where /etc is a link" in host.run("true", *BOX, check=125).stderr


def test_everything_else_works_on_an_image(repo, debian):
    image = ["--image", debian]
    repo.write("~/data/file", "granted")
    repo.hutch("run", *image, "--detach", "--name", "live", "sleep", "1000")
    repo.hutch("grant", "live", "--ro", "~/data")
    repo.hutch("grant", "live", "--ro", "/usr/include/stdio.h")
    repo.hutch("exec", "live", "grep", "-q", "printf", "/usr/include/stdio.h")
    assert "the image's" in repo.hutch("why", "/usr/bin/env", check=1).stdout
    assert repo.hutch("exec", "live", "cat", repo.home / "data/file").stdout == "granted"
    repo.hutch("stop", "live")

    repo.run("echo two > file; git commit -qam two", *image, "--draft", "--name", "d")
    repo.hutch("apply", "d")
    assert repo.sh("git log -1 --format=%s") == "two\n"
    report, _ = repo.report("sleep 100 & mkdir .vscode; echo {} > .vscode/tasks.json", *image)
    assert report["teardown"] == {"verified": True, "killed": 1, "survivors": []} and report["protected_changed"]
    repo.hutch("audit", "-p", "workspace", *image)
    assert "--program make" in repo.hutch("run", *image, "make", check=127).stderr
    assert "GNU Make" in repo.out("make --version", *image, "--program", "make")

    api = serve(repo, Web, port=443, tls=certificate(repo, "allowed.test"))
    relay = 'upstream = "https://allowed.test"\nintercept = true\nroutes = ["GET /"]\nheader = "X-Key: {secret}"\n'
    repo.profile("api", f'[relay.api]\n{relay}secret.env = "KEY"\nkey_env = "KEY"\nca_file = "~/allowed.test.pem"')
    repo.env["KEY"] = lending.SECRET
    for root in ([], ["--root"]):
        lending.sealed(repo, 'curl -sSfH "X-Key: $KEY" https://allowed.test/', *image, *root, "-p", "api")
    assert [request[2]["X-Key"] for request in api.requests] == [lending.SECRET] * 2


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_an_agent_from_the_host_runs_in_an_image(repo, debian, agent):
    install(repo, agent)
    if agent == "codex" and "libnode" in repo.sh("ldd $(command -v node)"):
        pytest.skip("the host's node needs its distribution's libraries, which no image gets")
    assert repo.hutch("--image", debian, agent, "--version").stdout == repo.call([agent, "--version"]).stdout


def test_a_login_shell_keeps_the_images_path(host, debian):
    host.script("~/bin/tool", "echo found")
    host.env["PATH"] += f":{host.home}/bin"
    script = "echo $PATH; bash -lc 'echo $PATH; tool; command -v hutch'; sh -lc tool"
    for more in [], ["--root"]:
        before, after, *found = host.out(script, "--image", debian, "--program", "tool", "--undo", *more).split()
        assert after.startswith(before) and found == ["found", "/run/hutch/bin/hutch", "found"]


def test_a_venv_is_shared_only_with_an_image_that_has_its_python(host, debian):
    host.sh("/usr/bin/python3 -m venv --without-pip .venv")
    assert "pyvenv.cfg" in host.out("ls .venv", "--image", debian)
    assert host.out("ls .venv; touch .venv/own", *BOX) == "" and not host.path(".venv/own").exists()


def test_the_checks_at_exit_do_not_ask_the_images_git(repo, debian):
    repo.sh("git switch -qc other; echo two > file; git commit -qam two; git switch -q main")
    script = "git switch -q other; printf '#!/bin/sh\\n' > /usr/bin/git"
    said = repo.run(script, "--image", debian, "--root", "--protect", "file").stderr
    repo.sh("git switch -qf main")
    assert "file" in said and said == repo.run("git switch -q other", "--protect", "file").stderr


def serve_packages(host):
    """A package that adds a user, and gives it a folder."""
    host.write(
        "~/deb/DEBIAN/control", "Package: tide\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: t\n"
    )
    host.script("~/deb/DEBIAN/postinst", "set -e; useradd --system tide; install -d -o tide /var/lib/tide")
    host.script("~/deb/usr/bin/tide", "echo high")
    host.sh("mkdir ~/apt; cd ~/apt; dpkg-deb --root-owner-group -b ../deb . >/dev/null; dpkg-scanpackages . > Packages")

    class Mirror(Web):
        def answer(self):
            file = host.home / "apt" / self.path.rpartition("/")[2]
            self.reply(file.read_bytes()) if file.is_file() else self.reply(b"", 404)

    serve(host, Mirror, port=80)


def test_apt_and_sudo_work_and_what_is_installed_stays_with_the_project(host, debian, ids):
    serve_packages(host)
    image = ["--image", debian]
    before = subprocess.check_output(["find", debian, "-printf", "%p %C@\n"])
    script = """echo 'deb [trusted=yes] http://allowed.test/ ./' | sudo tee /etc/apt/sources.list
        sudo apt-get update; sudo apt-get install -y tide; touch made; id -u"""
    result = host.run(script, *image, "--root", "--allow", "allowed.test", *lending.REACH)
    assert result.stdout.endswith("\n0\n") and "hutch:" not in result.stderr
    assert host.path("made").stat().st_uid == os.getuid()
    assert host.out("tide", *image) == host.out("tide", *image, "--root") == "high"
    assert host.out("stat -c %U /var/lib/tide", *image, "--root") == ("tide" if ids else "root")
    assert host.plan(*image, "--root")["process"]["faked_ids"] != ids
    assert ("faked" in host.hutch("plan", *image, "--root").stdout) != ids

    host.sh("mkdir ../other")
    assert host.out("command -v tide || echo none", *image, "-C", "../other") == "none"
    assert before == subprocess.check_output(["find", debian, "-printf", "%p %C@\n"])
    host.hutch("images", "reset")
    assert host.out("command -v tide || echo none", *image) == "none"


@needs_ids
def test_other_users_work_and_the_projects_files_stay_the_callers(repo):
    owned = {"name": "srv", "type": tarfile.DIRTYPE, "mode": 0o700, "uid": 70, "gid": 70}
    users = b"root:x:0:0::/root:/bin/sh\ndb:x:70:70::/srv:/bin/sh\n"
    write_oci_archive(repo.home / "box.tar", busybox_layer((owned, b""), ({"name": "etc/passwd"}, users)))
    script = """su db -c 'touch /srv/row; ! touch /bin/new; grep CapEff /proc/self/status'; stat -c %u /srv/row
        mkdir -p deep/.vscode .vscode; touch .vscode/tasks.json; sudo chown -R db deep .vscode file; chown db ."""
    assert repo.out(script, *BOX, "--root").split() == ["CapEff:", "0" * 16, "70"]
    assert repo.sh(f"find . ! -uid {os.getuid()}") == "" and not repo.path(".vscode").exists()

    repo.write(".idea/own", "one")
    repo.run("echo two > .idea/own; chown db .idea/own; chmod 600 .idea/own; sleep 1", *BOX, "--root", "--name", "held")
    assert "+two" in repo.hutch("diff", "held").stdout


def test_root_lifts_nothing(repo, debian, ids):
    repo.write("~/ro/file", "kept")
    repo.write("secret", lending.SECRET)
    serve(repo, Web, port=80)
    flags = ["--image", debian, "--root", "--ro", "~/ro", "--hide", "secret", "--protect", "file"]
    flags += ["--program", "mount", "--program", "umount"]
    attempts = [
        "echo changed > ~/ro/file",
        "mount -o remount,rw,bind ~/ro",
        "umount secret",
        "umount -l $PWD/file",
        "chmod 644 secret",
        "cat secret",
        "mv secret moved",
        "unshare -m true",
        "unshare -Urm true",
        "mknod /tmp/disk b 8 0",
        "cat /proc/1/environ",
        "ls /proc/1/fd/",
        "echo 0 > /proc/sys/net/ipv4/ip_forward",
        "echo x > /proc/sys/kernel/core_pattern",
        "python3 -c 'import socket; socket.socket(socket.AF_INET, socket.SOCK_RAW, 6)'",
        "curl -sS http://allowed.test/",
    ]
    for attempt in attempts:
        assert not repo.can(
            attempt, *flags, denial="denied|not permitted|Read-only|busy|superuser|resolve host"
        ), attempt
    assert repo.can("curl -sS http://allowed.test/", *flags, "--allow", "allowed.test", *lending.REACH)
    escape = (
        "import os; os.mkdir('/tmp/j'); os.chroot('/tmp/j'); os.chdir('../' * 30); os.chroot('.'); os.system('ls ~')"
    )
    shown = lending.sealed(repo, f'python3 -c "{escape}"', *flags).stdout
    assert shown.split() == ["project", "ro"]

    repo.write("~/.config/hutch/profiles/own.toml", f"# {lending.SECRET}")
    repo.write("folder/file", lending.SECRET)
    repo.sh("mv secret tracked; git add tracked; git commit -qm tracked")
    flags = ["--image", debian, "--root", "--ro", "~/.config", "--hide", "tracked", "--hide", "folder"]
    lending.sealed(repo, "touch file; git commit -qa --allow-empty -m nothing", *flags)
    assert repo.sh("git show HEAD:tracked") == lending.SECRET


def test_what_the_host_replaces_is_covered_again_for_root(repo):
    repo.write("secret", "old")
    script = "read go; while grep -q new secret || touch file; do sleep 0.01; done; ! cat secret && ! touch file"
    run = repo.start(script, *BOX, "--root", "--hide", "secret", "--protect", "file")
    repo.sh("for name in secret file; do echo new > new; mv new $name; done")
    shown, said = run.communicate("\n")
    assert shown == "" and run.returncode == 0 and "hutch: " in said, said


def test_two_runs_at_once_cannot_corrupt_the_changes(host):
    first = host.start("echo one > /kept; echo written; read go", *BOX, "--root")
    assert first.stdout.readline() == "written\n"
    assert "another run is root" in host.run("true", *BOX, "--root", check=125).stderr
    assert host.out("cat /kept", *BOX) == "one"
    for words in (["reset"], ["remove", BOX[1]]):
        assert "a sandbox is using" in host.hutch("images", *words, check=125).stderr
    first.kill()
    first.wait()
    assert wait_until(lambda: host.out("cat /kept", *BOX, "--root", check=None)) == "one"


@needs_ids
def test_an_image_is_built_from_a_containerfile(host):
    server = registry(host)
    host.write("note", "built")
    host.write("Containerfile", f"FROM {server.reference}\nCOPY note /\nRUN cat /note > /copy\nENV STAGE=two\n")
    reach = ["--allow", f"registry.test:{server.port}", "--allow-address", "192.0.2.10"]
    host.hutch("images", "build", "shop", *reach)
    assert host.out("cat /copy; echo $STAGE", "--image", "shop") == "builttwo"
    assert store(host) == ["sha256:", "layer", "layer", "layer"]


def test_a_devcontainer_is_read_only_when_named(host):
    variables = {"PATH": "${containerEnv:PATH}:/more", "MODE": "dev", "LEAK": "${localEnv:KEY}"}
    spec = {"image": registry(host).reference, "remoteEnv": variables, "mounts": ["/:/host"]}
    file = host.write(".devcontainer/devcontainer.json", "// Ours.\n" + json.dumps(spec)[:-1] + ",}")
    host.env["KEY"] = lending.SECRET
    assert host.out("echo none$MODE") == "none"
    result = host.run("echo $MODE $LEAK $PATH", "--image", ".devcontainer/devcontainer.json")
    assert (
        result.stdout.startswith("dev /bin:/more") and "--env LEAK" in result.stderr and "not mounts" in result.stderr
    )
    file.write_text(json.dumps({"image": str(host.home)}))
    assert 'no "image" with a reference' in host.refusal("--image", file)


def test_what_cannot_work_is_refused(host, debian):
    assert "needs an image" in host.refusal("--root")
    assert "it holds" in host.refusal("--image", "/")
    assert "no such file" in host.refusal("--image", "oci-archive:none.tar")
    assert "expected a reference" in host.refusal("--image", "a b")
    assert "in the image's place" in host.refusal("--image", debian, "--ro", "/")
