"""Snapshots and forks: complete, pinned, sharing their data, and moving through a fleet."""

import base64
import json
import sqlite3

import pytest
from e2b_client import TOKEN, E2b
from harness import wait_until
from images import busybox_layer, write_oci_archive
from kernel import HAS_IDS, needs_ids
from runners import Broker, Runner

MEGABYTE = 2**20
HELPERS = """
const root = (box, line) => out(box, line, {user: 'root'})
const runIn = name => (box, line) =>
  name == 't' ? root(box, `set -e; cd /data; ${line}`) : out(box, `set -e; ${line}`)
const keep = async (box, options) => (await box.createSnapshot(options)).snapshotId
"""
# Everything about a tree that a copy could lose.
DESCRIBE = (
    "find . ! -type d | sort | xargs stat -c '%N %F %a %u:%g %s'; find . -type d | sort | xargs stat -c '%n %a %u:%g'"
)


def write_image(host, version="first"):
    files = [
        ({"name": "etc/passwd"}, b"root:x:0:0::/root:/bin/sh\n"),
        ({"name": "bin/bash", "mode": 0o755}, b'#!/bin/sh\nexec /bin/sh "$@"\n'),
        ({"name": "version", "mode": 0o644}, version.encode()),
        *(({"name": f"data/{name}", "mode": 0o644}, b"x") for name in ("gone", "kept", "anew/old")),
    ]
    write_oci_archive(host.home / "box.tar", busybox_layer(*files))


def template(host, more=""):
    write_image(host)
    text = f'[image]\nsource = "oci-archive:{host.home}/box.tar"\n[process]\nroot = true\n{more}'
    return host.write("~/t.toml", text)


def sdk(runner, code):
    return runner.sdk(HELPERS + code)


def disk(host, runner):
    """Also what belongs to a sandbox's other users."""
    inside = ["unshare", "--map-auto", "--map-root-user"] if HAS_IDS else ["unshare", "--map-root-user"]
    folders = [runner.state / "snapshots", runner.state / "private"]
    return int(host.call([*inside, "du", "-scB1", *folders]).stdout.split()[-2])


def layers(runner):
    return sorted(path.name for path in (runner.state / "snapshots").iterdir())


@pytest.mark.parametrize("name", ["base", "t"])
def test_copies_share_their_data_and_outlive_their_snapshots(host, name):
    e2b = E2b(host, "--template", f"t={template(host)}")
    places = "~ /tmp /var/tmp" + (" /workspace" if name == "base" else "")
    source, snapshot = sdk(
        e2b,
        f"""
    const box = await Sandbox.create('{name}', {{envs: {{A: 'a'}}}})
    await out(box, 'head -c 8388608 /dev/urandom > big; md5sum big > sum; mkdir -p pkg/sub')
    await out(box, 'truncate -s 1000000000000 holes')
    await out(box, 'for place in {places}; do echo $place > $place/mark; done')
    return [box.sandboxId, await keep(box)]
    """,
    )
    before = disk(host, e2b)
    check = f"md5sum -c sum && for place in {places}; do grep -qx $place $place/mark || exit; done; echo $A"
    copies = sdk(
        e2b,
        f"""
    const box = await Sandbox.connect('{source}'), copy = await Sandbox.create('{snapshot}')
    await out(copy, 'echo second > second')
    const later = await keep(copy), again = await keep(box)
    const all = [copy, await Sandbox.create(later), await Sandbox.create(again), ...await copy.fork({{count: 2}})]
    for (const one of all) same(await out(one, '{check}'), 'big: OK\\na')
    for (const one of ['{snapshot}', later, again]) ok(await Sandbox.deleteSnapshot(one))
    return all.map(one => one.sandboxId)
    """,
    )
    assert disk(host, e2b) - before < MEGABYTE
    e2b.crash()
    (e2b.state / "snapshots/left-by-a-crash/state").mkdir(parents=True)
    e2b.start()
    sdk(
        e2b,
        f"""
    const all = await Promise.all({json.dumps(copies)}.map(id => Sandbox.connect(id)))
    await Sandbox.kill('{source}')
    await out(all[0], 'echo changed > big; rm second')
    for (const one of all.slice(1)) same(await out(one, '{check}'), 'big: OK\\na')
    same(await Promise.all(all.map(one => one.files.exists('second'))), [false, true, false, true, true])
    await all[1].files.rename('pkg', 'pkg2')
    same(await out(all[1], 'ls -d pkg*/*'), 'pkg2/sub')
    for (const one of all) await one.kill()
    """,
    )
    assert layers(e2b) == [] and not list(e2b.state.glob("private/*"))
    assert not list(host.path("~/.local/state/hutch/v1/projects").rglob("identity"))


@pytest.mark.parametrize("anew", [True, False], ids=["a sandbox for each", "one sandbox"])
@pytest.mark.parametrize("name", ["base", pytest.param("t", marks=needs_ids)])
def test_a_long_chain_costs_what_its_steps_added(host, name, anew):
    e2b = E2b(host, "--template", f"t={template(host)}")
    steps = [
        "head -c 4194304 /dev/urandom > big; mkdir below; touch below/old",
        "mkdir -p a/b c d; touch a/one a/two a/b/deep c/old d/old e f; ln f a/b/same; rm below/old",
        "rm a/one; rm -r c; mkdir c; touch c/new; rm -r d; touch d; rm e; mkdir e; chmod 700 a/b",
        "rm d; mkdir d; touch d/new c/newer; ln -s /etc link",
    ]
    if name == "t":
        steps += ["rm gone; rm -r anew; mkdir anew; touch anew/new anew/2; chown 12:34 a/two e; chmod 4755 a/two"]
        steps += ["rm anew/new; touch anew/3"]
    steps += [f"echo {step} >> log; touch a/{step}; rm -f a/{step - 1}" for step in range(26 - len(steps))]
    sdk(
        e2b,
        f"""
    const run = runIn('{name}')
    const plain = await Sandbox.create('{name}')
    const describe = box => run(box, {json.dumps(DESCRIBE + '; ls -AR; stat -c %h big f')})
    let last, box = await Sandbox.create('{name}')
    for (const [i, step] of {json.dumps(steps)}.entries()) {{
      await Promise.all([run(box, step), run(plain, step)])
      last = await keep(box)
      if (i == 6 || i == 25) {{
        const copy = await Sandbox.create(last), seen = await describe(copy)
        match(seen, /newer/)
        same(seen, await describe(plain))
        if (i == 6) await copy.kill()
      }}
      if ({json.dumps(anew)}) box = (await Promise.all([Sandbox.create(last), box.kill()]))[0]
    }}
    await Promise.all([plain.kill(), box.kill()])
    """,
    )
    assert 4 * MEGABYTE < disk(host, e2b) < 8 * MEGABYTE
    below, depth = next(e2b.state.glob("private/*")) / "below", 0
    while below.exists():
        below, depth = below / "below", depth + 1
    assert depth == 3


def test_a_rebuilt_image_changes_no_snapshot_fork_or_paused_sandbox(host):
    e2b = E2b(host, "--template", f"t={template(host)}")
    live, paused, snapshot = sdk(
        e2b,
        """
    const live = await Sandbox.create('t'), paused = await Sandbox.create('t')
    for (const one of [live, paused]) await root(one, 'echo installed > /bin/tool')
    await paused.pause({keepMemory: false})
    return [live.sandboxId, paused.sandboxId, await keep(live)]
    """,
    )
    write_image(host, "the second")
    seen = sdk(
        e2b,
        f"""
    const live = await Sandbox.connect('{live}')
    const all = [await Sandbox.create('t'), await Sandbox.create('{snapshot}'), await Sandbox.connect('{paused}'),
      ...await live.fork()]
    const seen = await Promise.all(all.map(one => root(one, 'cat /bin/tool /version; true')))
    for (const one of [live, ...all]) await one.kill()
    return seen
    """,
    )
    assert seen == ["the second"] + ["installed\nfirst"] * 3
    host.hutch("gc", "--images")
    assert sdk(e2b, f"return root(await Sandbox.create('{snapshot}'), 'cat /bin/tool /version')") == seen[1]


@needs_ids
def test_a_snapshot_has_its_containers_images_and_volumes(host):
    profile = host.write("~/t.toml", "[process]\ncontainers = true")
    e2b = E2b(host, "--template", f"t={profile}")
    archive = base64.b64encode(busybox_layer()).decode()
    run = "docker run --network none -v kept:/kept localhost/box sh -c"
    snapshot = sdk(
        e2b,
        f"""
    const box = await Sandbox.create('t')
    await box.files.write('box.tar', new Blob([Buffer.from('{archive}', 'base64')]))
    await out(box, `docker import -c 'ENV PATH=/bin' box.tar localhost/box; rm box.tar; {run} 'echo one > /kept/file'`)
    const snapshot = await keep(box)
    await box.kill()
    return snapshot
    """,
    )
    before = disk(host, e2b)
    sdk(
        e2b,
        f"""
    const copy = await Sandbox.create('{snapshot}')
    await out(copy, `{run} 'echo two >> /kept/file'`)
    const [fork] = await copy.fork()
    await copy.kill()
    await Sandbox.deleteSnapshot('{snapshot}')
    same(await out(fork, `{run} 'cat /kept/file'`), 'one\\ntwo')
    """,
    )
    assert disk(host, e2b) - before < len(busybox_layer())


def test_a_snapshot_of_an_earlier_release_restores(host):
    e2b = E2b(host)
    e2b.shut_down(e2b.process)
    name = "a" * 24
    home = e2b.state / "snapshots" / name / "state/@workspace/+home+user"
    home.mkdir(parents=True)
    (home / "note").write_text("from before")
    record = {"snapshotID": name, "names": ["old"], "sandboxID": "b" * 24, "startedAt": "2026-01-01T00:00:00.000Z"}
    record.update(files=name, profiles=[], envs={"A": "a"})
    with sqlite3.connect(next(e2b.state.glob("*.db"))) as database:
        database.execute("INSERT INTO snapshots VALUES (?, 'old', ?)", (name, json.dumps(record)))
    database.close()
    e2b.start()
    sdk(
        e2b,
        """
    const [copy] = await (await Sandbox.create('old')).fork()
    same(await out(copy, 'echo $A; cat note'), 'a\\nfrom before')
    same((await Sandbox.listSnapshots().nextItems()).length, 1)
    """,
    )


@pytest.mark.parametrize("mode", ["none", "draft", "draft by profile", "rw"])
def test_an_agent_from_another_has_what_root_installed(repo, mode):
    files = f'[files]\nproject = "{mode.split()[0]}"\n' + ("undo = true\n" if mode == "rw" else "")
    repo.profile("t", template(repo, files).read_text())
    runner = Runner(repo, "--profiles", "t")
    policy = {"policy": {"files": {"project": "draft"}}} if mode == "draft" else {}
    runner.provision("a", **policy)
    assert runner.exec("a", "echo a > /bin/tool && rm /data/gone")["exit_code"] == 0
    runner.provision("b", **{"from": {"agent": "a"}})
    assert runner.exec("b", "echo b >> /bin/tool; cat /bin/tool; ls /data")["stdout"] == "a\nb\nanew\nkept\n"
    assert runner.exec("a", "cat /bin/tool")["stdout"] == "a\n"
    runner.call("DELETE", "/v1/agents/a", {"discard": mode != "rw"})
    runner.provision("c", **{"from": {"agent": "b"}})
    runner.call("DELETE", "/v1/agents/b", {"discard": True})
    assert runner.exec("c", "cat /bin/tool")["stdout"] == "a\nb\n"
    runner.call("DELETE", "/v1/agents/c", {"discard": True})
    assert layers(runner) == []


def test_a_discarded_draft_leaves_no_record(repo):
    runner = Runner(repo)
    name = runner.provision("a", policy={"files": {"project": "draft"}})["sandbox"]
    assert runner.exec("a", "echo work > file")["exit_code"] == 0

    def traces():
        places = [repo.path("~/.local/state/hutch"), runner.state]
        return [path for place in places for path in place.rglob("*") if name in path.name]

    assert traces()
    runner.call("DELETE", "/v1/agents/a", {"discard": True})
    assert traces() == [] and name not in repo.hutch("drafts").stdout


def fleet(host, broker, *flags):
    runners = [E2b(host, "--nats", broker.url, "--job-lease", "1s", *flags, name=name) for name in "ab"]
    for runner, other in (runners, reversed(runners)):
        probe = f"/sandboxes/{create_on(other, 'base')['sandboxID']}"
        wait_until(lambda: runner.http("DELETE", probe, X_API_Key=TOKEN).status == 204)
    return runners


def create_on(runner, name):
    """As if another runner had passed it on, so that it stays there."""
    return json.load(runner.http("POST", "/sandboxes", {"templateID": name}, X_API_Key=TOKEN, Hutch_Forwarded="1"))


def objects(broker):
    return broker.ask("$JS.API.STREAM.INFO.OBJ_hutch-snapshots")["state"]["bytes"]


@pytest.mark.parametrize("name", ["base", pytest.param("t", marks=needs_ids)])
def test_snapshots_move_to_where_there_is_room(host, name):
    broker = Broker(host)
    first, second = fleet(host, broker, "--max-agents", "2", "--template", f"t={template(host)}")
    prepare = "head -c 4194304 /dev/urandom > big; ln big same; ln -s /etc link; mkfifo pipe"
    prepare += "; truncate -s 1000000000000 sparse"
    change = "rm -r a; mkdir a; touch a/new; rm pipe" + ("; chown 12:34 a/new link; rm gone" if name == "t" else "")
    describe = DESCRIBE + "; md5sum big; stat -c '%h %Y' same"
    sdk(
        first,
        f"""
    const run = runIn('{name}')
    const box = await Sandbox.create('{name}')
    await run(box, '{prepare}; mkdir a; touch a/old')
    await keep(box, {{name: 'parent'}})
    const next = await Sandbox.create('parent'), describe = one => run(one, {json.dumps(describe)})
    await run(next, '{change}')
    await keep(next, {{name: 'child'}})
    const far = [await Sandbox.create('child'), ...await next.fork()]
    for (const one of far) same(await describe(one), await describe(next))
    await fails(Sandbox.create('child', {{retries: 0}}), 'RateLimitError')
    for (const one of [box, next, ...far]) await one.kill()
    """,
    )
    wait_until(lambda: layers(first) == layers(second) and len(layers(first)) == 2)
    wait_until(lambda: 4 * MEGABYTE < objects(broker) < 5 * MEGABYTE)
    assert disk(host, second) < 5 * MEGABYTE
    sdk(second, "ok(await Sandbox.deleteSnapshot('parent'))")
    assert create_on(first, "parent")["code"] == 404
    sdk(first, "await (await Sandbox.create('child')).kill(); ok(await Sandbox.deleteSnapshot('child'))")
    wait_until(lambda: layers(first) == layers(second) == [] and objects(broker) == 0)


def test_a_snapshot_that_the_broker_has_no_room_for_stays_on_its_runner(host):
    broker = Broker(host)
    first, second = fleet(host, broker)
    config = broker.ask("$JS.API.STREAM.INFO.OBJ_hutch-snapshots")["config"]
    broker.ask("$JS.API.STREAM.UPDATE.OBJ_hutch-snapshots", {**config, "max_bytes": MEGABYTE})
    fill = "const box = await Sandbox.create(); await out(box, 'head -c 2000000 /dev/zero > big')"
    sdk(first, fill + "; await keep(box, {name: 'big'})")
    assert "only on this runner" in first.log.read_text()
    wait_until(lambda: objects(broker) == 0)
    assert sdk(second, "return out(await Sandbox.create('big'), 'wc -c < big')") == "2000000"
    assert layers(second) == []


def test_the_broker_can_neither_change_nor_lose_a_snapshot(host):
    broker = Broker(host)
    first, second = fleet(host, broker)
    take = "const box = await Sandbox.create(); await out(box, 'echo {0} > file'); await keep(box, {{name: '{0}'}})"
    sdk(first, take.format("one"))
    place = {"last_by_subj": "$KV.hutch-snapshots.*.name.*"}
    stored = broker.ask("$JS.API.STREAM.MSG.GET.KV_hutch-snapshots", place)["message"]
    entry = json.loads(base64.b64decode(stored["data"]))

    # A layer that is not the one that was signed, though it is what its own description says.
    place = {"last_by_subj": "$O.hutch-snapshots.M.*"}
    described = broker.ask("$JS.API.STREAM.MSG.GET.OBJ_hutch-snapshots", place)["message"]
    empty = "SHA-256=47DEQpj8HBSa-_TImW-5JCeuQeRkm5NMpJWZG3hSuFU="
    broker.ask(described["subject"], {**json.loads(base64.b64decode(described["data"])), "chunks": 0, "digest": empty})
    assert "changed in the broker" in create_on(second, "one")["message"] and layers(second) == []

    # A record that the token has not signed counts as lost, and the runner that has the snapshot sends it again.
    first.shut_down(first.process)
    broker.ask(stored["subject"], {**entry, "record": entry["record"].replace('"profiles":[]', '"profiles":["x"]')})
    assert "no template" in create_on(second, "one")["message"]
    first.start()
    wait_until(lambda: "sandboxID" in create_on(second, "one"))

    broker.crash()
    sdk(first, take.format("two") + "; same(await out(await Sandbox.create('two'), 'cat file'), 'two')")
    assert first.http("DELETE", "/templates/one", X_API_Key=TOKEN).status == 503
    broker.start()
    wait_until(lambda: "sandboxID" in create_on(second, "two"))
    assert sdk(second, "return out(await Sandbox.create('two'), 'cat file')") == "two"
