"""Template builds, through the real SDK."""

import io
import json
import tarfile

import pytest
from e2b_client import TOKEN, E2b
from harness import CLIENTS, processes, wait_until
from images import busybox_layer, registry_handler, write_oci_archive
from kernel import needs_ids
from runners import Broker
from servers import Web, serve

HELPERS = """
const {Template, waitForFile, waitForPort} = e2b
const fresh = () => Template({fileContextPath: process.cwd()})
const logOf = async (template, name, options) => {
  const lines = []
  await Template.build(template, name, {onBuildLogs: entry => lines.push(entry.message), ...options})
  return lines.join('\\n')
}
const seenIn = async (name, line, options) => {
  const box = await Sandbox.create(name)
  try { return await out(box, line, options) } finally { await box.kill() }
}
const api = (method, path) => fetch(process.env.E2B_API_URL + path,
  {method, headers: {'X-API-Key': process.env.E2B_API_KEY}})
const RANDOM = 'cat /proc/sys/kernel/random/uuid'
"""


class Builds(E2b):
    def sdk(self, code):
        # The SDK gives a build's error a stack that lacks its message.
        return super().sdk(f"{HELPERS} try {{ {code} }} catch (error) {{ console.error(error.message); throw error }}")

    def api_json(self, method, path, body=None, status=200):
        response = self.http(method, path, body, X_API_Key=TOKEN)
        text = response.read().decode()
        assert response.status == status, text
        return json.loads(text or "null")

    def order(self, name, *steps, status=202, **recipe):
        """Returns the path of the build, and the answer to its recipe."""
        made = self.api_json("POST", "/v3/templates", {"name": name}, 202)
        path = f"/templates/{made['templateID']}/builds/{made['buildID']}"
        recipe = {"fromTemplate": "base", "steps": list(steps), **recipe}
        return path, self.api_json("POST", "/v2" + path, recipe, status)

    def outcome(self, path):
        wait_until(lambda: self.api_json("GET", path + "/status")["status"] in ("ready", "error"))
        return self.api_json("GET", path + "/status")


def ceiling(host, image, more=""):
    return "--ceiling", host.write("~/ceiling.toml", f'image.source = "{image}"\nprocess.root = true\n{more}')


def run(line):
    return {"type": "RUN", "args": [line]}


@needs_ids
def test_a_dockerfile_as_a_harness_builds_it(host, debian):
    for name in ("app/main.sh", "app/.hidden", "app/lib/one", "a.txt", "b.txt", "overlay/bin/tool", "ignored.txt"):
        host.write(name, name)
    host.write(".dockerignore", "ignored.txt")
    host.write(
        "Dockerfile",
        f"""FROM {debian}
        ENV TOP=/srv PATH=/opt/bin:$PATH NPM_TOKEN=made-up ODD='`id` $(id) "$1'
        WORKDIR ${{TOP}}/task
        COPY app ./app
        COPY *.txt notes/
        COPY --chmod=755 overlay /
        COPY --chown=user a.txt /etc/renamed
        RUN echo "$(whoami) $PWD $NPM_TOKEN" > built
        USER dev
        WORKDIR sub
        RUN whoami > built
        CMD ["bash"]""",
    )
    e2b = Builds(host, *ceiling(host, debian))
    e2b.sdk(
        """
    same(await Template.exists('Task__1'), false)
    const log = await logOf(fresh().fromDockerfile('Dockerfile'), 'Task__1', {cpuCount: 1, memoryMB: 512})
    match(log, /NPM_TOKEN looks like a secret/)
    ok(!log.includes('made-up') && !log.includes('cpuCount'), log)
    same([await Template.exists('Task__1'), await Sandbox.list().nextItems()], [true, []])
    const box = await Sandbox.create('Task__1'), info = await box.getInfo()
    ok(info.cpuCount == 1 && (info.memoryMB == 512) != log.includes('memoryMB 512 is not enforced'), log)
    """
    )
    e2b.shut_down(e2b.process)
    e2b.start()
    e2b.sdk(
        r"""
    const box = await Sandbox.create('Task__1')
    same(await out(box, 'whoami; pwd; cat built ../built; echo "${PATH%%:*} [$NPM_TOKEN] $ODD"; nproc'),
      'dev\n/srv/task/sub\ndev\nroot /srv/task made-up\n/opt/bin [] `id` $(id) "$1\n1')
    same(await out(box, 'find app notes -type f | sort | xargs; whoami', {user: 'root', cwd: '/srv/task'}),
      'app/.hidden app/lib/one app/main.sh notes/a.txt notes/b.txt\nroot')
    same(await out(box, 'stat -c "%U %a" /usr/bin/tool; stat -c %U /etc/renamed; readlink /bin; ls -A /var/tmp'),
      'root 755\nuser\nusr/bin')
    same(await out(box, 'touch /usr/local/bin/mine && echo yes'), 'yes')
    """
    )


@needs_ids
def test_steps_keep_run_and_the_hosts_file_and_are_not_in_an_agents_patch(host, debian):
    e2b = Builds(host, *ceiling(host, debian))
    boxes = e2b.sdk(
        f"""
    const steps = fresh().fromImage('{debian}').setUser('root').runCmd('mkdir /run/db /testbed; touch /var/lock/db')
      .runCmd('echo 127.0.0.7 db >> /etc/hosts; chown nobody /var/run/db; echo set-up | tee /testbed/a > /testbed/b')
      .runCmd(`python3 -c "import socket; socket.socket(socket.AF_UNIX).bind('/run/db/socket')"`)
    await Template.build(steps, 'task')
    const box = await Sandbox.create('task')
    same(await out(box, 'stat -c %U /run/db; getent hosts db | xargs; grep -c $(uname -n) /etc/hosts'),
      'nobody\\n127.0.0.7 db\\n1')
    await out(box, 'echo work >> /testbed/b')
    const copies = [...await box.fork(), await Sandbox.create((await box.createSnapshot()).snapshotId)]
    return [box, ...copies].map(one => one.sandboxId)
    """
    )
    for box in boxes:
        patch = e2b.call("GET", f"/v1/agents/{box}/diff?path=/testbed")
        assert patch.endswith(" set-up\n+work\n") and patch.count("diff --git") == 1


def test_steps_are_cached_by_parent_text_and_content(host):
    host.write("data", "one")
    Builds(host).sdk(
        """
    const fs = await import('node:fs')
    const steps = (skip = t => t) => skip(fresh().fromBaseImage().runCmd(`${RANDOM} > first`))
      .copy('data', 'in/', {gzip: false}).runCmd(`${RANDOM} > second`)
    const look = async (...how) => {
      await logOf(how[0] ?? steps(), 'cached', how[1])
      return (await seenIn('cached', 'cat first second in/data')).split('\\n')
    }
    const differences = (a, b) => a.map((line, i) => +(line != b[i])).join('')
    match(await logOf(steps(), 'cached'), /starts from the template base/)
    const first = await look()
    same([first[2], (await logOf(steps(), 'other')).match(/CACHED/g).length], ['one', 3])
    fs.writeFileSync('data', 'two')
    const second = await look(), third = await look(steps(t => t.skipCache()))
    const fourth = await look(steps(), {skipCache: true})
    same([differences(first, second), differences(second, third), differences(third, fourth)], ['011', '010', '110'])
    same(await look(), fourth)
    """
    )


def test_tags_parents_and_deletion(host):
    e2b = Builds(host)
    e2b.sdk(
        """
    const saying = word => fresh().fromTemplate('base').runCmd(`echo ${word} > word`).setEnvs({WORD: word})
    const one = await Template.build(saying('one'), 'app:v1', {tags: ['stable']})
    await fails(Sandbox.create('app'), 'SandboxError', /404.*one of: (stable, v1|v1, stable)/)
    await Template.build(saying('two'), 'app')
    same(await Template.assignTags('app:v1', 'prod'), {buildId: one.buildId, tags: ['prod']})
    await Template.removeTags('app', ['v1', 'stable'])
    same((await Template.getTags(one.templateId)).map(one => one.tag).sort(), ['default', 'prod'])
    same([await Template.exists('app:prod'), await Template.exists('app:v1')], [true, false])
    for (const [name, word] of [['app:prod', 'one'], [`app:${one.buildId}`, 'one'], [one.templateId, 'two']])
      same(await seenIn(name, 'cat word'), word)
    await Template.build(fresh().fromTemplate('app:prod').runCmd('echo more $WORD >> word'), 'child')
    same((await (await api('GET', '/templates')).json()).map(one => [one.names[0], one.buildCount]),
      [['app', 2], ['child', 1]])
    same(await Sandbox.listSnapshots().nextItems(), [])

    const box = await Sandbox.create('app')
    await fails(box.createSnapshot({name: 'app'}), 'SandboxError', /409/)
    await fails(Template.build(saying('x'), 'base'), 'BuildError', /409/)
    const remove = async name => (await api('DELETE', `/templates/${name}`)).status
    same([await remove('app'), await remove('app'), await remove('base')], [204, 404, 403])
    same([await Template.exists('app'), await out(box, 'cat word'), await seenIn('child', 'cat word')],
      [false, 'two', 'one\\nmore one'])
    await box.kill()
    await remove('child')
    """
    )
    wait_until(lambda: not list(e2b.state.glob("snapshots/*")))


def test_a_failed_step_is_named_and_has_only_the_ceilings_network(host):
    allowed, other = serve(host, Web, "192.0.2.10"), serve(host, Web, "192.0.2.10")
    limits = host.write("~/ceiling.toml", f'network.allow = ["192.0.2.10:{allowed.port}"]')
    e2b = Builds(host, "--ceiling", limits)
    fetch = "curl -fsS -o /dev/null http://192.0.2.10:{}/"
    lines = "seq 250; printf '\\033[31mred\\033[0m\\a'"
    steps = run(f"{lines}; {fetch.format(allowed.port)}"), run(f"{fetch.format(other.port)} || exit 7")
    path, _ = e2b.order("net", *steps)
    reason = e2b.outcome(path)["reason"]
    assert reason["step"] == "2" and "[2/2] RUN curl" in reason["message"] and "exit status 7" in reason["message"]
    assert f"blocked 192.0.2.10:{other.port}" in reason["message"] and allowed.requests and not other.requests
    pages = [e2b.api_json("GET", f"{path}/status?logsOffset={offset}")["logEntries"] for offset in (0, 100, 200, 300)]
    messages = [entry["message"] for page in pages for entry in page]
    assert messages[2:253] == [*map(str, range(1, 251)), "red\\x07"] and len(pages[0]) == 100 and not pages[3]
    assert len(e2b.api_json("GET", f"{path}/logs?level=error")["logs"]) == 1
    e2b.api_json("GET", "/templates/aliases/net", status=404)
    assert "step 1: its type" in e2b.order("bad", {"type": "VOLUME", "args": ["/v"]}, status=400)[1]["message"]


def test_start_and_ready_commands_run_wherever_the_processes_are_new(host):
    e2b = Builds(host)
    box = e2b.sdk(
        """
    const start = 'echo $WHO$API_KEY >> starts; sleep 0.2; exec python3 -m http.server -b 127.0.0.1 8000'
    const parent = fresh().fromTemplate('base').setEnvs({WHO: 'a', API_KEY: '!'}).setStartCmd(start, waitForPort(8000))
    await Template.build(parent, 'web')
    await Template.build(fresh().fromTemplate('web'), 'child')
    const box = await Sandbox.create('child', {envs: {WHO: 'b'}}), [copy] = await box.fork()
    const starts = box => out(box, 'curl -s localhost:8000/starts | xargs; echo $API_KEY')
    same([await starts(box), await starts(copy)], ['b!', 'b! b!'])
    await box.pause()
    same(await starts(await box.connect()), 'b!')
    await copy.kill()

    const failing = line => fresh().fromTemplate('base').setStartCmd(line, waitForFile('ready'))
    await fails(Template.build(failing('echo no good; exit 3'), 'bad'), 'BuildError', /status 3: no good/)
    await Template.build(failing('[ -z "$FAIL" ] && touch ready'), 'moody')
    await fails(Sandbox.create('moody', {envs: {FAIL: '1'}}), 'SandboxError', /422.*status 1/)
    const moody = await Sandbox.create('moody')
    await out(moody, 'rm ready; echo FAIL=1 > .bash_profile')
    const [broken] = await moody.fork()
    same(await out(broken, 'ls -A'), '.bash_profile')
    for (const one of [moody, broken]) await one.kill()
    same([await Template.exists('bad'), (await Sandbox.list().nextItems()).length], [false, 1])
    await Template.build(fresh().fromTemplate('base').setStartCmd('tail -f /dev/null', 'sleep 4000'), 'idle')
    await Template.build(fresh().fromTemplate('base').setStartCmd('touch ran', 'sleep 4000'), 'brief')
    same(await seenIn('brief', 'ls'), 'ran')
    return box.sandboxId
    """
    )
    assert ["status 1" in event["data"]["reason"] for event in e2b.events("hutch.not_ready")] == [True]
    e2b.shut_down(e2b.process)
    e2b.start()
    assert e2b.sdk(f"return out(await Sandbox.connect('{box}'), 'curl -s localhost:8000/starts')") == "b!\nb!"


def test_builds_of_one_name_at_once(host):
    Builds(host, "--max-agents", "5").sdk(
        """
    const template = word => fresh().fromTemplate('base').runCmd(`${RANDOM} > shared; echo ${word} > a`)
      .runCmd(`echo ${word} > b`)
    const logs = await Promise.all([1, 2, 3].map(() => logOf(template('x'), 'same')))
    same(logs.join().match(/CACHED/g).length, 4)
    await Promise.all([...'pqrs'].map(async word => {
      await Template.build(template(word), 'same')
      match(await seenIn('same', 'cat a b'), /^([pqrs])\\n\\1$/)
    }))
    """
    )


@pytest.mark.parametrize("end", ["crash", "kept", "stop", "delete", "agent"])
def test_a_killed_build_leaves_no_template(host, end):
    e2b = Builds(host, *(["--keep-agents", "1m"] if end == "kept" else []))
    if end != "delete":
        assert e2b.outcome(e2b.order("app", run("echo old > word"))[0])["status"] == "ready"
    path, _ = e2b.order("app", run("echo new > word"), run("exec sleep 4567"))
    wait_until(lambda: "sleep 4567 " in processes().values())
    if end == "delete":
        e2b.api_json("DELETE", "/templates/app", status=204)
    elif end == "agent":
        e2b.call("DELETE", "/v1/agents/" + e2b.call("GET", "/v1/agents")["agents"][0]["id"])
    else:
        e2b.shut_down(e2b.process) if end == "stop" else e2b.crash()
        e2b.start()
    outcome = e2b.outcome(path)
    assert (outcome["status"], outcome["reason"]["step"]) == ("error", "2")
    wait_until(lambda: "sleep 4567 " not in processes().values() and not e2b.call("GET", "/v1/agents")["agents"])
    if end == "delete":
        e2b.api_json("GET", "/templates/aliases/app", status=404)
    else:
        box = e2b.api_json("POST", "/sandboxes", {"templateID": "app"}, 201)["sandboxID"]
        assert e2b.exec(box, "cat word")["stdout"] == "old\n"
        e2b.api_json("DELETE", f"/sandboxes/{box}", status=204)


def test_only_what_the_ceiling_offers_is_an_image(host):
    class Registry(registry_handler()):
        def do_GET(self):
            self.server.requests.append(self.path)
            super().do_GET()

    server = serve(host, Registry, "192.0.2.10")
    registry = f"registry.test:{server.port}"
    host.write("~/.config/containers/registries.conf", f'[[registry]]\nlocation = "{registry}"\ninsecure = true\n')
    write_oci_archive(host.home / "box.tar", busybox_layer())
    image = f"{registry}/tasks/box:1"
    Builds(host, name="b").sdk(
        f"""
    await fails(Template.build(fresh().fromImage('{image}'), 'x'), 'BuildError', /403.*--ceiling.*image.source/)
    await fails(Sandbox.create('{image}'), 'SandboxError', /404.*image.source/)
    await fails(Template.build(fresh().fromBaseImage().makeDir('/usr/x', {{user: 'root'}}), 'x'), 'BuildError',
      /has no root.*image.source/)
    """
    )
    assert not server.requests
    e2b = Builds(host, *ceiling(host, "*"))
    e2b.sdk(
        f"""
    for (const path of ['{host.home}', '~/box.tar', 'oci-archive:{host.home}/box.tar', '../x', 'a/dev.json']) {{
      await fails(Template.build(fresh().fromImage(path), 'x'), 'BuildError', /403/)
      await fails(Sandbox.create(path), 'SandboxError', /404/)
    }}
    await fails(Sandbox.create('misspelled'), 'SandboxError', /404/)
    await fails(Template.build(fresh().fromImage('{image}', {{username: 'u', password: 'p'}}), 'x'), 'BuildError',
      /501.*skopeo login/)
    """
    )
    assert not server.requests
    direct = e2b.api_json("POST", "/sandboxes", {"templateID": image}, 201)["sandboxID"]
    assert e2b.exec(direct, "echo $FROM_IMAGE")["stdout"] == "yes\n" and server.requests
    host.write("folder/file", "copied")
    server.requests.clear()
    e2b.sdk(
        f"""
    const template = fresh().fromImage('{image}').setUser('app').copy('folder', '/in').runCmd('echo +$USER >> /in/file')
    await Template.build(template, 'small', {{skipCache: true}})
    """
    )
    built = e2b.api_json("POST", "/sandboxes", {"templateID": "small"}, 201)["sandboxID"]
    assert e2b.exec(built, "cat /in/file")["stdout"] == "copied+app\n" and server.requests


def test_uploads_need_their_link_and_are_unpacked_only_inside(host):
    e2b, digest = Builds(host), "ab" * 32

    def link():
        return e2b.api_json("GET", f"/templates/x/files/{digest}", status=201)

    url = link()["url"].removeprefix(e2b.url)
    e2b.api_json("GET", "/templates/x/files/..%2Frunner.db", status=400)
    assert e2b.http("PUT", url.replace(digest, "cd" * 32), b"").status == 401
    assert e2b.http("PUT", url, Content_Length=str(5 << 30)).status == 413
    assert not link()["present"]
    step = {"type": "COPY", "args": [".", "here"], "filesHash": digest}
    assert "not been uploaded" in e2b.outcome(e2b.order("x", step)[0])["reason"]["message"]
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo(str(host.home / "planted")))
    assert e2b.http("PUT", url, data.getvalue()[:-20]).status == 200 and link()["present"]
    assert "damaged" in e2b.outcome(e2b.order("x", step)[0])["reason"]["message"]
    assert e2b.http("PUT", url, data.getvalue()).status == 200
    assert e2b.outcome(e2b.order("x", step, run(f"test -f here{host.home}/planted"))[0])["status"] == "ready"
    assert not (host.home / "planted").exists()


def test_a_fleet_finds_a_template_from_every_runner(host):
    broker = Broker(host)
    runners = [Builds(host, "--nats", broker.url, "--max-agents", "1", "--job-lease", "1s", name=one) for one in "ab"]
    boxes = [one.create()["E2b_Sandbox_Id"] for one in runners]
    wait_until(lambda: all(len(one.api_json("GET", "/sandboxes")) == 2 for one in runners))
    for box in boxes:
        runners[0].api_json("DELETE", f"/sandboxes/{box}", status=204)
    # One of the two passes the requests and the upload on.
    for runner in runners:
        host.write("data", runner.url)
        runner.sdk("await Template.build(fresh().fromTemplate('base').copy('data', '.'), 'shared')")
    look = "ok(await Template.exists('shared')); return out(await Sandbox.create('shared'), 'cat data')"
    assert [runner.sdk(look) for runner in runners] == [runners[1].url] * 2
    assert [len(one.call("GET", "/v1/agents")["agents"]) for one in runners] == [1, 1]
    runners[0].api_json("DELETE", "/templates/shared", status=204)
    runners[1].api_json("GET", "/templates/aliases/shared", status=404)


@needs_ids
def test_containers_in_built_templates(host, debian):
    host.write("box.tar", busybox_layer())
    services = {
        "web": {"image": "localhost/box", "init": True, "command": "sh -c 'echo page > index.html; exec httpd -f'"},
        "client": {"image": "localhost/box", "command": "sh -c 'until wget -qO- http://web/; do sleep 0.1; done'"},
    }
    host.write("compose.yaml", json.dumps({"version": "3", "services": services}))
    Builds(host, *ceiling(host, debian, "process.containers = true")).sdk(
        f"""
    const withBox = template => template.copy(['box.tar', 'compose.yaml'], '.')
      .runCmd("docker import -c 'ENV PATH=/bin' box.tar localhost/box")
    await Template.build(withBox(fresh().fromImage('{debian}')), 'image')
    same(await seenIn('image', 'docker run localhost/box echo inside'), 'inside')
    await Template.build(withBox(fresh().fromTemplate('base')), 'host')
    same(await seenIn('host', 'docker-compose up -d web >&2; docker-compose run -T client'), 'page')
    """
    )


def test_the_interpreter_is_a_parent(host):
    Builds(host).sdk(
        f"""
    const interpreter = await import('{CLIENTS}/@e2b/code-interpreter/dist/index.mjs')
    await Template.build(fresh().fromTemplate('code-interpreter-v1').runCmd('echo "x = 42" > mine.py'), 'kernel')
    const box = await interpreter.Sandbox.create('kernel')
    const execution = await box.runCode('import mine; mine.x')
    same([execution.error, execution.text], [undefined, '42'])
    """
    )
