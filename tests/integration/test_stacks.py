"""A draft's own root and container store, and containers in an image."""

import contextlib
import json
import os
import signal
import subprocess

import pytest

from harness import HUTCH, children, processes, take_ids_away, wait_until
from images import busybox_layer, postgres_layer, registry_handler, write_oci_archive
from kernel import needs_ids
from servers import serve

pytestmark = needs_ids
STATE = "~/.local/state/hutch/v1"
BOX = ["--image", "oci-archive:~/box.tar"]
ROOT = [*BOX, "--root"]
ENGINE = ["-p", "engine"]
IMPORT = "docker import -c 'ENV PATH=/bin' box.tar localhost/box >/dev/null"
IN_VOLUME = "docker run -u 0 -v data:/data localhost/box"
INSTALLS = ["/usr", *filter(None, [os.environ.get("HUTCH_OTHER_PODMAN")])]


def draft(name):
    return ["--draft", "--name", name]


def drafts(host):
    return [one["name"] for one in json.loads(host.hutch("drafts", "--json").stdout)]


def shared(host, kind):
    return list(host.path(STATE).glob(f"projects/*/images/{kind}/*"))


def family_of(pid):
    with contextlib.suppress(OSError):
        return [pid, *(one for child in children(pid) for one in family_of(child))]
    return []


def live(host, name, *flags):
    """A function that runs scripts in a new sandbox."""
    host.hutch("run", "--detach", "--name", name, *flags, "sleep", "1000")
    return lambda script, **options: host.hutch("exec", name, "sh", "-ec", script, **options).stdout.strip()


@pytest.fixture(autouse=True)
def box(host):
    users = b"root:x:0:0::/root:/bin/sh\ndb:x:70:70::/:/bin/sh\n"
    write_oci_archive(host.home / "box.tar", busybox_layer(({"name": "etc/passwd"}, users)))
    yield
    host.close()
    for name in drafts(host):
        host.hutch("discard", name)
    host.hutch("gc", "--images")
    assert shared(host, "layers") == shared(host, "roots") == shared(host, "holders") == []


@pytest.fixture(params=INSTALLS)
def machine(host, request):
    host.env["PATH"] = f"{request.param}/bin:{host.env['PATH']}"
    grant = "" if request.param == "/usr" else f'[files]\nro = ["{request.param}"]'
    host.profile("engine", f"[process]\ncontainers = true\n{grant}")
    host.write("box.tar", busybox_layer())
    return host


def test_a_drafts_root_starts_from_the_projects_and_is_its_own(host):
    host.run("echo project > /kept; rm /bin/wget; mkdir -m 700 /db; touch /db/row; chown -R db /db", *ROOT)
    first, second = (live(host, name, "--draft", *ROOT) for name in ("one", "two"))
    assert len(shared(host, "roots")) == 1
    assert first("cat /kept; [ ! -e /bin/wget ]; stat -c %u /db/row; echo one >> /kept") == "project\n70"
    assert second("rm -r /db; cat /kept") == host.out("cat /kept; echo later > /kept", *ROOT) == "project"
    assert host.out("cat /kept", "--draft", *BOX) == "later"
    assert "each draft keeps its own root until you discard it: one, two" in host.hutch("images", "reset").stderr
    assert first("cat /kept; ls /db") == "project\none\nrow" and len(shared(host, "roots")) == 1

    for name in ("one", "two"):
        host.hutch("stop", "--grace", "0", name)
    assert "drafts have their roots on it: one, two" in host.hutch("gc", "--images").stdout
    host.hutch("fork", "one", "three")
    host.hutch("discard", "one")
    assert host.out("cat /kept", *draft("three"), *BOX) == "project\none"
    assert host.out("stat -c %u /db/row; ls /kept", *draft("three"), *ROOT) == "70\n/kept"


def test_a_draft_has_its_own_root_without_subordinate_ids_too(host):
    take_ids_away(host)
    host.run("mkdir /db; echo project > /db/row; chmod 0 /db", *ROOT)
    host.run("echo draft >> /db/row", *draft("one"), *ROOT)
    host.hutch("fork", "one", "two")
    assert host.out("cat /db/row", *draft("two"), *ROOT) == "project\ndraft"
    assert host.out("cat /db/row", *ROOT) == "project"


def test_a_later_copy_of_the_root_shares_the_files_that_are_the_same(host):
    host.run("mkdir /a /b; echo a > /a/f; echo b > /b/f; touch -r /a/f /b/f; echo same > /same", *ROOT)
    host.run("touch /own", *draft("one"), *ROOT)
    host.run("cat /same", *ROOT)
    host.run("true", "--draft", *ROOT)
    assert len(shared(host, "roots")) == 1
    host.run("mv /a /c; mv /b /a", *ROOT)
    assert host.out("cat /a/f /c/f; echo more >> /same", *draft("two"), *ROOT) == "b\na"
    assert len({(copy / "upper/same").stat().st_ino for copy in shared(host, "roots")}) == 1
    assert len(shared(host, "roots")) == 2 and host.out("cat /a/f /same", *draft("one"), *ROOT) == "a\nsame"
    for change, after in ("echo new >> /a/f", "b\nnew\nsame"), ("rm /same", "b\nnew"):
        host.run(change, *ROOT)
        assert host.out("cat /a/f /same || true", "--draft", *ROOT) == after


def test_a_draft_starts_from_what_a_live_root_has_done_so_far(host):
    inside = live(host, "plain", *ROOT)
    for word in ("first", "second"):
        inside(f"echo {word} > /kept")
        assert host.out("cat /kept", "--draft", *ROOT) == word
    host.hutch("audit", "-p", "workspace", "--draft", "--containers", *ROOT)
    assert not list(host.path(STATE).glob("drafts/*"))


def test_nothing_of_a_stack_is_dropped_or_left_behind_without_a_word(repo):
    assert repo.run("true", *draft("idle"), *ROOT).stderr.count("draft") == 0
    said = repo.run("echo own > /kept", *draft("d"), *ROOT).stderr
    assert "keeps its changes by root until: hutch discard d" in said and drafts(repo) == ["d"]
    repo.run("echo two > file", *draft("d"), *ROOT)
    assert "its root and its container store are as they were" in repo.hutch("rebase", "d").stdout
    assert "copied as they are now" in repo.hutch("fork", "--from", "start", "d", "e").stderr
    assert "but for its root" in repo.hutch("undo", "e", "--to", "start").stdout
    assert "the draft's changes by root don't land" in repo.hutch("apply", "d").stdout
    assert repo.out("cat file; ls /kept || true", *BOX) == "two"
    assert "`hutch discard d` removes them" in repo.hutch("gc", "--images").stdout
    assert repo.out("cat /kept", *draft("d"), *BOX) == "own"


def test_a_drafts_store_starts_from_the_projects_and_is_its_own(machine):
    plain = live(machine, "plain", *ENGINE)
    plain(f"{IMPORT}; {IN_VOLUME} sh -c 'echo project > /data/row; chown -R 70 /data; chmod 700 /data'")
    first, second = (live(machine, name, "--draft", *ENGINE) for name in ("one", "two"))
    (layer,) = shared(machine, "layers")
    assert (layer / "bin/busybox").exists() and not list(machine.path(STATE).glob("drafts/*/stack/**/busybox"))
    assert first(f"{IN_VOLUME} sh -c 'cat /data/row; stat -c %u /data/row; echo one > /data/row'") == "project\n70"

    def overwrite(folder):
        return f"docker run --privileged -v {folder}:/l:rw localhost/box sh -c 'mount -o remount,rw /l; echo > /l/new'"

    first(f"{overwrite('/var/lib/containers')}; ! {overwrite(f'/run/hutch/layers/{layer.name}')}")
    first(f"! ln /run/hutch/layers/{layer.name}/bin/busybox /var/lib/containers/link")
    assert not (layer / "new").exists()
    prune = "{ docker container prune -f; docker volume prune -f; docker rmi localhost/box; } >&2; docker images -q"
    for inside in (plain, second):
        assert inside(f"{IN_VOLUME} cat /data/row; {prune}") == "project"

    machine.hutch("stop", "plain")
    assert "removed the image store" in machine.hutch("gc", "--images").stdout
    machine.write("~/Dockerfile", "FROM localhost/box\nRUN echo built > /built\n")
    first(
        "mkdir app; cat > app/Dockerfile; docker build -t app app; docker save app | tar t | grep manifest.json",
        input=machine.path("~/Dockerfile").read_text(),
    )
    machine.hutch("fork", "one", "early")
    machine.hutch("stop", "one")
    machine.hutch("fork", "one", "late")
    assert len(shared(machine, "layers")) == 2
    machine.hutch("discard", "one")
    for name in ("early", "late"):
        script = f"docker run -v data:/data app sh -c 'cat /built /data/row; echo {name} > /data/row'"
        assert machine.out(script, *draft(name), *ENGINE) == "built\none"


def test_a_layer_that_its_store_could_still_write_is_copied(machine):
    machine.run(
        f"{IMPORT}; cd /var/lib/containers; ln podman-*/storage/overlay/*/diff/bin/busybox link", *draft("d"), *ENGINE
    )
    machine.hutch("fork", "d", "e")
    assert shared(machine, "layers") == []
    machine.run("echo > /var/lib/containers/link", *draft("d"), *ENGINE)
    assert machine.out("docker run localhost/box echo whole", *draft("e"), *ENGINE) == "whole"


def test_a_live_run_of_an_earlier_release_keeps_its_layers(machine):
    live(machine, "plain", *ENGINE)(IMPORT)
    (mark,) = machine.path(STATE).glob("projects/*/images/sees-layers")
    mark.unlink()
    assert machine.out("docker run localhost/box echo ran", *draft("d"), *ENGINE) == "ran"
    assert shared(machine, "layers") == []


def test_a_draft_that_only_ran_a_container_is_not_kept(machine):
    machine.run(IMPORT, *ENGINE)
    assert machine.out("docker run --name c localhost/box echo ran; docker rm c >&2", "--draft", *ENGINE) == "ran"
    assert drafts(machine) == []
    said = machine.run("docker volume create data", *draft("d"), *ENGINE).stderr
    assert "keeps its containers, images and volumes until: hutch discard d" in said and drafts(machine) == ["d"]


@pytest.mark.parametrize("source", ["data", "$PWD/data"], ids=["volume", "folder"])
def test_what_is_being_written_is_copied_at_one_moment_or_not_at_all(machine, source):
    """The writer keeps `a` ahead of `z`. A copy that takes time has it the other way round."""
    count = "head -c 5000000 /dev/zero > m; i=0; while :; do i=$((i+1)); echo $i >> a; echo $i >> z; done"
    there = f"-v {source}:/data -w /data localhost/box"
    write = f"""mkdir -p data; docker run {there} rm -f a z; docker run -d --name writer {there} sh -c '{count}'
        until docker run {there} test -s z; do :; done"""
    read = f"docker run {there} sh -c 'touch a z; wc -l < a; wc -l < z'"
    plain = live(machine, "plain", *ENGINE)
    plain(IMPORT)
    if source == "data":
        plain(write)
        result = machine.run(read, "--draft", *ENGINE)
        ahead, behind = map(int, result.stdout.split())
        assert ahead - behind in (0, 1) and (ahead == 0) == ("keeps writing to the volume data" in result.stderr)
        plain("docker kill writer; docker rm -f writer")

    inside = live(machine, "d", "--draft", *ENGINE)
    inside(write)
    forked = machine.hutch("fork", "d", "e", check=None)
    if forked.returncode != 0:
        assert "the draft d keeps writing to" in forked.stderr and not machine.path(f"{STATE}/drafts/e").exists()
        inside("docker kill writer; docker wait writer")
        machine.hutch("fork", "d", "e")
    ahead, behind = map(int, machine.out(read, *draft("e"), *ENGINE).split())
    assert ahead - behind in (0, 1) and behind > 0


@pytest.mark.parametrize("words", [["run", *draft("e"), *ENGINE, "true"], ["fork", "d", "e"]], ids=["start", "fork"])
def test_a_copy_that_is_killed_half_way_loses_nothing(machine, words):
    fill = f"{IN_VOLUME} sh -c 'cd /data; seq 3000 | xargs touch; chown -R 70 .'"
    machine.run(f"{IMPORT}; {fill}", *ENGINE)
    machine.run("touch file", *draft("d"), *ENGINE)
    earlier = set(processes())
    process = machine.spawn([HUTCH, *words])
    copying = machine.path(f"{STATE}/drafts/e/stack")
    wait_until(lambda: copying.exists() or process.poll() is not None)
    for pid in family_of(process.pid) if process.poll() is None else []:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    process.wait()
    # One that waits for the disk dies late, and has its locks until then.
    wait_until(lambda: set(processes()) <= earlier)
    if "e" not in drafts(machine):
        machine.hutch(*words)
    for flags in ([], draft("e")):
        assert machine.out(f"{IN_VOLUME} ls /data | wc -l", *flags, *ENGINE) == "3000"


COMPOSE = """version: "2.4"
services:
  db:
    image: localhost/postgres
    command: /start
    stop_signal: SIGINT
    ports: ["5432:5432"]
    volumes: ["rows:/data"]
    healthcheck:
      test: ["CMD", "pg_isready", "-h", "127.0.0.1"]
      interval: 1s
      retries: 300
  web:
    image: localhost/postgres
    command: httpd -f -p 3000 -h /site
    ports: ["3000:3000"]
    volumes: [".:/site"]
    depends_on:
      db: {condition: service_healthy}
volumes:
  rows:
"""


@pytest.mark.timeout(900)
def test_one_compose_file_with_a_database_runs_in_five_drafts_at_once(machine):
    machine.write("compose.yaml", COMPOSE)
    machine.write("~/images/postgres.tar", postgres_layer())
    sql = "psql -h 127.0.0.1 -U db postgres -qAtc"
    up = "export COMPOSE_HTTP_TIMEOUT=600; docker-compose up -d >&2"
    seed = f"""docker import -c 'ENV PATH=/bin' ~/images/postgres.tar localhost/postgres; {up}
        {sql} "create table who (name text); insert into who values ('seed')"; docker-compose down -t 1"""
    machine.run(seed, *ENGINE, "--ro", "~/images")

    names = [f"d{number}" for number in range(5)]
    script = f"""set -e; {up}; echo $0 > name; {sql} "insert into who values ('$0')"; echo up; read go
        curl -sS --retry 9 --retry-all-errors localhost:3000/name; {sql} 'select * from who'; echo asked; read go"""
    runs = [
        machine.spawn([HUTCH, "run", *draft(name), *ENGINE, "sh", "-c", script, name], stdin=subprocess.PIPE)
        for name in names
    ]
    for run in runs:
        assert run.stdout.readline() == "up\n", run.stderr.read()
    for name, run in zip(names, runs):
        print(file=run.stdin, flush=True)
        assert [run.stdout.readline().strip() for _ in range(4)] == [name, "seed", name, "asked"]
    assert len(shared(machine, "layers")) == 1

    # A database that runs, but has nothing to write, can be forked.
    wait_until(lambda: machine.hutch("fork", "d0", "copy", check=None).returncode == 0, 300)
    for run in runs:
        run.communicate("\n")
    assert machine.out(f"{up}; {sql} 'select * from who'", *draft("copy"), *ENGINE) == "seed\nd0"


@pytest.mark.parametrize("more", [[], ["--root"], ["--root", "--draft"]], ids=" ".join)
def test_containers_work_in_an_image(machine, more):
    server = serve(machine, registry_handler(), "192.0.2.10")
    registry = f"registry.test:{server.port}"
    machine.write("~/.config/containers/registries.conf", f'[[registry]]\nlocation = "{registry}"\ninsecure = true\n')
    machine.write("site/index.html", "page\n")
    flags = [*BOX, *ENGINE, "--program", "docker", "--allow", registry, "--allow-address", "192.0.2.10", *more]
    script = f"""docker pull {registry}/box:1 >&2; docker tag {registry}/box:1 box; docker network create net >&2
        docker run -d --init --name web --network net -p 8080:80 -v $PWD/site:/site box httpd -f -h /site >&2
        until wget -qO- http://127.0.0.1:8080/; do sleep 0.1; done
        docker run --network net box wget -qO- http://web/
        docker run -v data:/data box sh -c 'touch /data/row; chown 70 /data/row'
        for path in /usr/bin/podman /usr/lib; do [ ! -e $path ]; done
        docker run --privileged -v /run/hutch/engine/bin/sh:/f:rw box grep ' /f ' /proc/mounts | grep -q ' ro,'
        ! touch /run/hutch/engine/bin/sh"""
    named = ["--name", "d"] if "--draft" in more else []
    assert machine.out(script, *flags, *named) == "page\npage"
    assert machine.out("docker run -v data:/data box stat -c %u /data/row", *flags, *named) == "70"
    if more:
        assert machine.out("mkdir /var/own; chown db /var/own; su db -c 'id -u'", *flags, *named) == "70"
        assert machine.out("stat -c %U /var/own", *flags, *named) == "db"


def test_the_engine_leaves_an_images_own_system_alone(machine, debian):
    flags = ["--image", debian, "--root", *ENGINE, "--program", "docker", "--hide", "secret"]
    machine.write("secret", "made-up")
    script = f"""echo image > /etc/own; {IMPORT}; dpkg -s dpkg | grep -c ^Status; [ ! -e /usr/bin/podman ]
        docker run -v /etc/own:/own -v $PWD:/p localhost/box sh -c 'cat /own; ! grep made-up /p/secret'"""
    assert machine.out(script, *flags) == "1\nimage"


def test_a_fork_of_a_live_root_can_be_read_and_resumed_in_its_image(repo):
    live(repo, "a", *ROOT, *draft("a"))("mkdir -m 700 out; echo row > out/f; chown -R db out; echo kept > /installed")
    assert "hutch resume b" in repo.hutch("fork", "a", "b").stdout
    assert "+row" in repo.hutch("diff", "b").stdout
    repo.run("true", *draft("b"))
    assert repo.hutch("resume", "b", "--", "cat", "/installed").stdout == "kept\n"
    repo.hutch("apply", "b")
    assert repo.path("out/f").read_text() == "row\n"


def test_a_container_that_is_cut_off_is_named_and_nothing_else_is(machine, repo):
    assert repo.run("true", *ENGINE, "--draft").stderr == ""
    assert "cut off" not in repo.run(f"{IMPORT}; docker run localhost/box true", *ENGINE).stderr
    assert "cut off 1 running container" in repo.run("docker run -d localhost/box sleep 100", *ENGINE).stderr
