import json
import os
import re
import threading
import time
from pathlib import Path

import pytest

from harness import processes, wait_until, with_mounts
from images import busybox_layer, registry_handler
from kernel import needs_ids
from lending import REACH, SECRET, Forge, start_forge
from servers import Web, certificate, serve

pytestmark = needs_ids
IMPORT = "docker import -c 'ENV PATH=/bin' box.tar localhost/box >/dev/null"
# The directory of another podman install to test too, such as conda-forge's.
INSTALLS = ["/usr", *filter(None, [os.environ.get("HUTCH_OTHER_PODMAN")])]


@pytest.fixture(params=INSTALLS)
def machine(host, request):
    host.env["PATH"] = f"{request.param}/bin:{host.env['PATH']}"
    host.profile("engine", f'[process]\ncontainers = true\n[files]\nro = ["{request.param}"]')
    host.write("box.tar", busybox_layer())
    yield host
    host.close()
    host.hutch("gc", "--images")


def launch(host, *flags):
    """A live sandbox that has the image, and a function that runs scripts in it."""
    host.hutch(
        "run",
        "-p",
        "engine",
        "--detach",
        "--name",
        "box",
        "--report",
        host.root / "report.json",
        *flags,
        "sleep",
        "1000",
    )

    def inside(script, **options):
        return host.hutch("exec", "box", "sh", "-ec", script, **options).stdout.strip()

    inside(IMPORT)
    return inside


def engine_processes():
    return [
        line
        for line in processes().values()
        if any(word in line for word in ("podman ", "conmon", "aardvark", "sleep 4321"))
    ]


def registry(host, **options):
    server = serve(host, registry_handler(**options), "192.0.2.10")
    name = f"registry.test:{server.port}"
    host.write("~/.config/containers/registries.conf", f'[[registry]]\nlocation = "{name}"\ninsecure = true\n')
    return f"docker pull {name}/box:1", ["--allow", name, "--allow-address", "192.0.2.10"]


def test_everyday_docker(machine):
    inside = launch(machine)
    assert inside("docker run -i localhost/box sh -c 'cat; exit 3'", input="typed", check=3) == "typed"
    assert "/dev/pts/" in inside("script -qec 'docker run -it localhost/box tty' /dev/null")
    inside("docker run -v $PWD:/p localhost/box sh -c 'echo made > /p/made'")
    assert machine.path("made").stat().st_uid == os.getuid()
    machine.write("app/Dockerfile", "FROM localhost/box\nRUN mkdir /www && echo page > /www/index.html\nUSER 1000\n")
    inside(
        "docker build -t web app; docker network create net; "
        "docker run -d --name web --network net -p 8080:8000 web httpd -f -p 8000 -h /www"
    )
    assert inside("docker exec web id -u; docker cp web:/www/index.html copied; cat copied") == "1000\npage"
    assert inside("curl -s --retry 5 --retry-all-errors http://127.0.0.1:8080/") == "page"
    assert inside("docker run --network net localhost/box wget -qO- http://web:8000/") == "page"


def test_compose_with_two_services(machine):
    machine.write(
        "compose.yaml",
        json.dumps(
            {
                "version": "3",
                "services": {
                    "web": {
                        "image": "localhost/box",
                        "init": True,
                        "command": "sh -c 'echo page > /index.html; exec httpd -f -h /'",
                    },
                    "client": {
                        "image": "localhost/box",
                        "depends_on": ["web"],
                        "command": "sh -c 'until wget -qO /p/got http://web/; do sleep 0.1; done'",
                        "volumes": [".:/p"],
                    },
                },
            }
        ),
    )
    launch(machine)("docker-compose up -d; until [ -s got ]; do sleep 0.1; done; docker-compose down -t 0")
    assert machine.path("got").read_text() == "page\n"


def test_a_pull_needs_the_allowlist_and_the_signature_policy(machine):
    pull, allow = registry(machine)
    assert not machine.can(pull, "-p", "engine")
    policy = machine.write("~/.config/containers/policy.json", '{"default": [{"type": "reject"}]}')
    assert "rejected by policy" in machine.run(pull, "-p", "engine", *allow, check=1).stderr
    policy.unlink()
    assert machine.can(pull, "-p", "engine", *allow)
    assert machine.out(pull.replace("pull", "run") + " echo kept", "-p", "engine") == "kept"


def test_a_privileged_container_has_only_what_the_sandbox_has(machine):
    allowed, other = serve(machine, Web), serve(machine, Web, "127.0.0.3")
    machine.write("~/.ssh/key", "made-up")
    machine.write("~/shared/file", "shared")
    machine.write("hidden", "made-up")
    machine.env["KEY"] = "made-up-relay-secret"
    machine.profile(
        "relay",
        f'[relay.r]\nupstream = "http://127.0.0.2:{allowed.port}"\nroutes = ["GET /"]\nheader = "X: {{secret}}"\n'
        'secret = { env = "KEY" }\nurl_env = "URL"',
    )
    inside = launch(
        machine,
        "--ro",
        "~/shared",
        "--hide",
        "hidden",
        "-p",
        "relay",
        "--allow",
        f"allowed.test:{allowed.port}",
        "--allow-address",
        "127.0.0.2",
    )

    def can(script, flags="--privileged -v /:/host"):
        verdict = inside(f"docker run {flags} localhost/box sh -c 'if ({script}) >&2; then echo yes; else echo no; fi'")
        assert verdict in ("yes", "no")
        return verdict == "yes"

    home = f"/host{machine.home}"
    assert can(f"cat {home}/shared/file && touch {home}/project/new")
    assert not can(f"cat {home}/.ssh/key || ls /host{machine.runtime}")
    assert not can(f"mount -o remount,rw,bind {home}/shared; touch {home}/shared/new")
    assert not can("touch /r/new", f"-v {machine.home}/shared:/r:rw")
    assert not can(f"umount {home}/project/hidden; grep made-up {home}/project/hidden")
    uncover = "umount -l /host/proc; "  # Below the engine's /proc is the sandbox's, where init is pid 1.
    assert can(uncover + "grep -a ^sleep.1000 /host/proc/*/cmdline")
    assert not can(uncover + "cat /host/proc/*/environ | grep -a relay-secre[t]")
    assert not can(uncover + "for fd in /host/proc/1/fd/*; do readlink $fd; done | grep . || true < /host/proc/1/mem")
    assert can(f"wget -qO- http://allowed.test:{allowed.port}/", "")
    assert not can(
        f"wget -T 2 -qO- http://other.test:{other.port}/ || wget -T 2 -qO- http://127.0.0.3:{other.port}/",
        "--network host",
    )
    assert other.requests == [] and not machine.path("~/shared/new").exists()
    assert "engine" in [gap["id"] for gap in machine.plan("-p", "engine")["unenforced"]]


class ForgeWithDownloads(Forge):
    def answer(self):
        if self.path == "/release":
            self.reply(b"downloaded\n")
        else:
            super().answer()


def test_containers_download_from_the_git_host_while_git_pushes_there(machine, repo):
    tls = certificate(repo, "allowed.test", "www.allowed.test")
    repo.env.update(SSL_CERT_FILE=str(tls[0]), GIT_SSL_CAINFO=str(tls[0]), TOKEN=SECRET)
    forge = start_forge(repo, tls, ForgeWithDownloads)
    repo.write("~/.git-credentials", f"https://user:{SECRET}@allowed.test\n")
    repo.sh("git config --global credential.helper store; git remote add origin https://allowed.test/acme/shop.git")
    repo.profile(
        "api",
        """[relay.api]
        upstream = "https://www.allowed.test"
        intercept = true
        github = true
        routes = ["GET /release"]
        header = "Authorization: Bearer {secret}"
        secret = { env = "TOKEN" }
        key_env = "TOKEN\"""",
    )
    files = ["/usr/bin/curl", *re.findall(r"/\S+", repo.sh("ldd /usr/bin/curl"))]
    entries = [({"name": name[1:], "mode": 0o755}, Path(name).read_bytes()) for name in files]
    repo.write("box.tar", busybox_layer(*entries, ({"name": "trusted.pem"}, tls[0].read_bytes())))
    curl = "/usr/bin/curl -fsS --cacert /trusted.pem"
    repo.write("app/Dockerfile", f"FROM localhost/box\nRUN {curl} -o /got https://allowed.test/release\n")
    flags = ["-p", "engine", "-p", "api", "--git-push", "agent/*", *REACH]
    script = f"""{IMPORT}; docker build -t app app >&2; docker run app cat /got
        docker run --network host app {curl} https://allowed.test/release
        docker run app {curl} https://www.allowed.test/release
        docker run app {curl} 'https://allowed.test/acme/shop.git/info/refs?service=git-upload-pack' 2>&1 | grep -o 401
        git push -q origin HEAD:agent/x; curl -sSH "Authorization: $TOKEN" https://www.allowed.test/release"""
    result = repo.run(script, *flags, "--allow", "allowed.test", "--allow", "www.allowed.test")
    assert result.stdout == "downloaded\n" * 3 + "401\ndownloaded\n" and "pushed agent/x" in result.stderr
    lent = [request[1] for request in forge.requests if request[2]["Authorization"]]
    assert all("receive-pack" in path for path in lent[:-1]) and lent[-1] == "/release"

    script = f"git push -q origin HEAD:agent/y; ! docker run app {curl} https://allowed.test/release"
    said = repo.run(script, *flags).stderr
    assert "pushed agent/y" in said and "--allow allowed.test" in said


def test_containers_are_asked_to_stop_and_the_teardown_is_verified(machine):
    inside = launch(machine)
    inside(
        'docker run -d -v $PWD:/p localhost/box sh -c \'trap "echo asked > /p/stopped; exit" TERM; '
        "touch /p/up; sleep 4321 & wait'; "
        "docker run -d localhost/box sleep 4321; until [ -e up ]; do sleep 0.05; done"
    )
    assert engine_processes() and "in use" in machine.hutch("run", "-p", "engine", "true", check=125).stderr
    machine.hutch("stop", "box")
    assert machine.path("stopped").exists() and machine.last_report()["teardown"]["verified"] and not engine_processes()
    assert machine.out("docker images -q localhost/box", "-p", "engine")


def test_containers_keep_their_time_to_end_when_the_command_gets_none(machine):
    launch(machine)("docker run -d localhost/box sh -c 'trap : TERM; sleep 4321 & wait; wait'")
    wait_until(lambda: any(line.startswith("sleep 4321") for line in processes().values()))
    began = time.monotonic()
    machine.hutch("stop", "--grace", "0", "box")
    assert time.monotonic() - began >= 5 and not engine_processes()


@pytest.mark.parametrize("moment", ["run", "build", "pull"])
def test_sigkill_leaves_nothing_and_the_store_opens_again(machine, moment):
    pulling, release = threading.Event(), threading.Event()
    pull, allow = registry(machine, before_layer=lambda: pulling.set() or release.wait())
    machine.write("app/Dockerfile", "FROM localhost/box\nRUN sleep 4321\n")
    script = {"run": "docker run localhost/box sleep 4321", "build": "docker build app", "pull": pull}[moment]
    process = machine.start(f"{IMPORT}; {script}", "-p", "engine", *allow)
    wait_until(lambda: pulling.is_set() or any(line.startswith("sleep 4321") for line in processes().values()))
    process.kill()
    process.wait()
    wait_until(lambda: not engine_processes())
    release.set()
    assert machine.out(f"{pull} >&2; docker run localhost/box echo again", "-p", "engine", *allow) == "again"


def test_the_engine_starts_late_and_gc_removes_its_store(machine):
    machine.start("read end", "-p", "engine").communicate("\n")
    assert not list(machine.home.glob(".local/state/hutch/v1/projects/*/images/store/*"))
    warning = machine.run(
        f"{IMPORT}; docker run localhost/box sh -c 'mkdir /d; touch /d/f; chown -R 99 /d'", "-p", "engine"
    ).stderr
    assert ("loses the exit status" in warning) == (" 4.3." in machine.sh("podman --version"))
    assert "MiB); --images removes it" in machine.hutch("gc").stdout
    machine.hutch("gc", "--images")
    assert not list(machine.home.glob(".local/state/hutch/v1/projects/*/images/store"))


def test_a_missing_part_is_refused_with_its_remedy(host):
    host.prefix = with_mounts("mount --bind /dev/null /etc/subuid")
    assert "usermod" in host.refusal("--containers")
    for program, remedy in (("newuidmap", "install the uidmap package"), ("podman", "install podman")):
        host.prefix = with_mounts(f"mount --bind /dev/null /usr/bin/{program}")
        assert remedy in host.refusal("--containers")


def test_the_engine_works_under_the_host_view(machine):
    assert machine.out(f"{IMPORT}; docker run localhost/box echo ran", "-p", "governed", "-p", "engine") == "ran"


@pytest.mark.parametrize("mode", ["--draft", "--undo"])
def test_files_of_a_containers_user_land_and_are_undone(machine, mode):
    as_other = (
        "mkdir -m 777 out; docker run -u 1000 -v $PWD/out:/out localhost/box sh -c 'umask 77; echo made > /out/x'"
    )
    machine.run(f"{IMPORT}; {as_other}", "-p", "engine", mode, "--name", "d")
    assert "+made" in machine.hutch("diff", "d").stdout and machine.path("out").exists() == (mode == "--undo")
    if mode == "--undo":
        machine.hutch("undo")
        assert not machine.path("out").exists()
    else:
        assert machine.out("ls out", "-p", "engine", mode, "--name", "d") == "x"
        machine.hutch("apply", "d")
        assert machine.path("out/x").read_text() == "made\n"
    machine.hutch("discard", "d")


def test_a_podman_that_says_it_is_6_is_shown_cgroup_v2(host):
    real = "[ $(stat -fc %T /sys/fs/cgroup) = cgroup2fs ] && ! mkdir /sys/fs/cgroup/new && exec /usr/bin/podman \"$@\""
    host.script("~/six/bin/podman", f'[ "$1" = --version ] && exec echo podman version 6.0.0\n{real}')
    host.env["PATH"] = f"{host.home}/six/bin:{host.env['PATH']}"
    host.write("box.tar", busybox_layer())
    host.cleanup.callback(host.hutch, "gc", "--images")
    assert host.out(f"{IMPORT}; docker run localhost/box echo ran", "--containers", "--ro", "~/six") == "ran"
