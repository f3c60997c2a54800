import base64
import gzip
import hmac
import json
import os
import signal
import socket
import struct
from pathlib import Path

import pytest
from e2b_client import TOKEN, E2b
from harness import processes, wait_until
from runners import Broker
from servers import Web, certificate, serve

# It answers with the request's path and headers, and after an upgrade echoes what it gets.
SERVER = r"""
import json, socketserver
class Handler(socketserver.StreamRequestHandler):
    def handle(self):
        head = [line.decode().strip() for line in iter(self.rfile.readline, b'\r\n')]
        if 'upgrade: websocket' in map(str.lower, head):
            self.wfile.write(b'HTTP/1.1 101 Yes\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\nfirst\n')
            return [self.wfile.write(line.upper()) for line in self.rfile]
        size = sum(int(line.split()[1]) for line in head if line.lower().startswith('content-length'))
        self.wfile.write(b'HTTP/1.0 200 OK\r\n\r\n' + json.dumps([*head, len(self.rfile.read(size))]).encode())
socketserver.ThreadingTCPServer(('127.0.0.1', 3000), Handler).serve_forever()
"""
SERVE = f"""async function serve(box) {{
  await box.files.write('server.py', {json.dumps(SERVER)})
  await box.commands.run('python3 server.py', {{background: true, timeoutMs: 0}})
  await until(() => can(box, 'curl -s localhost:3000'))
}}
"""


@pytest.fixture
def e2b(host):
    return E2b(host)


def test_the_life_of_sandboxes(e2b):
    e2b.provision("own", labels={"kind": "agent"})
    kept = e2b.sdk(
        """
    const boxes = [], began = Date.now()
    for (const n of 'abcde') boxes.push(await Sandbox.create({metadata: {n, 'odd key': n < 'c' ? 'a&b=c %é+' : ''}}))
    const [box] = boxes, info = await box.getInfo()
    same([info.state, info.templateId, info.metadata.n], ['running', 'base', 'a'])
    for (const time of [+info.startedAt, info.endAt - 300000]) ok(began <= time && time <= Date.now(), `${time}`)
    const names = async options => (await Sandbox.list(options).nextItems()).map(one => one.metadata.n).join('')
    same(await names({query: {metadata: {'odd key': 'a&b=c %é+'}}, order: 'asc'}), 'ab')
    const pages = Sandbox.list({limit: 2, query: {template: 'base'}}), seen = []
    while (pages.hasNext) seen.push((await pages.nextItems()).map(one => one.metadata.n).join(''))
    same(seen, ['ed', 'cb', 'a'])
    await out(box, 'head -c 1M /dev/zero > big')
    const [metrics] = await box.getMetrics()
    ok(metrics.diskUsed > 1e6 && metrics.memUsed > 0 && metrics.memTotal > metrics.memUsed && metrics.cpuCount > 0)
    const endOf = async one => +(await one.getInfo()).endAt
    await boxes[1].setTimeout(200000)
    ok(await endOf(boxes[1]) <= Date.now() + 200000)
    await boxes[1].connect({timeoutMs: 900000})
    ok(await endOf(boxes[1]) >= began + 900000)
    await box.setTimeout(1000)
    await until(async () => !await box.isRunning())
    await fails(box.getInfo(), 'SandboxNotFoundError')
    await assert.rejects(box.commands.run('true'), e2b.TimeoutError)
    await fails(Sandbox.connect(box.sandboxId), 'SandboxNotFoundError')
    same([await boxes[2].kill(), await boxes[2].kill(), await boxes[1].isRunning()], [true, false, true])
    await fails(Sandbox.create({apiKey: 'made-up-wrong'}), 'AuthenticationError')
    await fails(Sandbox.create('nothing'), 'SandboxError', /404.*--template/)
    await fails(Sandbox.create({volumeMounts: {'/v': 'v'}}), 'SandboxError', /501.*files.rw/)
    await out(await Sandbox.connect('own'), 'echo both > from-e2b')
    return boxes[1].sandboxId
    """
    )
    assert e2b.host.path("from-e2b").read_text() == "both\n" and e2b.exec(kept, "pwd")["stdout"] == "/home/user\n"
    wait_until(lambda: len(e2b.events("hutch.removed")) == 2)
    assert e2b.status(kept)["labels"]["n"] == "b" and len(list(e2b.state.glob("private/*"))) == 3
    assert all(event["data"]["report"]["teardown"]["verified"] for event in e2b.events("hutch.removed"))


def test_base_has_nothing_of_the_operator(repo):
    repo.write("~/.bashrc", "made-up-private")
    repo.env.update(EDITOR="vi", LC_TIME="made-up-private", PATH=f"{repo.home}/bin:{repo.env['PATH']}")
    seen = E2b(repo).sdk(
        f"""
    const box = await Sandbox.create(), other = await Sandbox.create()
    await out(other, 'touch theirs')
    same(await out(box, 'whoami; pwd; echo ~; ls -A ~ /home'),
      'user\\n/home/user\\n/home/user\\n/home:\\nuser\\n\\n/home/user:')
    same([await can(box, 'ls {repo.project} || ls {repo.home}/.bashrc'), await can(box, 'touch /usr/x'),
      await can(box, 'touch ~/x /tmp/x')], [false, false, true])
    return out(box, 'cat /proc/[0-9]*/environ; env; git config -l; true')
    """
    )
    assert "HOME=/home/user" in seen and not [word for word in ("made-up", "Test User", str(repo.home)) if word in seen]


def test_commands(e2b):
    e2b.sdk(
        r"""
    const box = await Sandbox.create({envs: {A: 'a', B: 'b'}})
    same(await out(box, 'echo $A$B; pwd', {envs: {B: 'é'}, cwd: '/tmp', user: 'user'}), 'aé\n/tmp')
    await assert.rejects(box.commands.run('echo o; echo e >&2; exit 3'), {exitCode: 3, stdout: 'o\n', stderr: 'e\n'})
    await fails(box.commands.run('true', {cwd: '/missing'}), 'InvalidArgumentError', /missing/)
    await fails(box.commands.run('true', {user: 'root'}), 'InvalidArgumentError', /process.root/)
    same((await out(box, 'seq 500000')).split('\n').length, 500000)
    await fails(box.commands.run('sleep 4324', {timeoutMs: 300}), 'TimeoutError')
    await until(async () => (await box.commands.list()).length == 0)

    let heard = ''
    const cat = await box.commands.run('cat; echo end',
      {background: true, stdin: true, onStdout: text => heard += text})
    await cat.sendStdin('one\n')
    await until(() => heard == 'one\n')
    await until(async () => (await box.commands.list()).length == 1)
    same((await box.commands.list()).map(one => [one.pid, one.args.at(-1)]), [[cat.pid, 'cat; echo end']])
    await cat.disconnect()
    const again = await (await Sandbox.connect(box.sandboxId)).commands.connect(cat.pid)
    await box.commands.sendStdin(cat.pid, 'x'.repeat(1e6))
    await box.commands.closeStdin(cat.pid)
    same((await again.wait()).stdout, 'x'.repeat(1e6) + 'end\n')
    await fails(box.commands.connect(99999), 'NotFoundError')

    const sleeper = await box.commands.run('sleep 1000', {background: true})
    await fails(box.commands.sendStdin(sleeper.pid, 'x'), 'SandboxError', /stdin: true/)
    same([await sleeper.kill(), await box.commands.kill(99999)], [true, false])
    await assert.rejects(sleeper.wait(), {exitCode: -1, error: 'signal: killed'})
    await out(box, '(sleep 0.2; echo late && touch survived) &')
    await until(() => box.files.exists('survived'))
    """
    )


def test_terminals_and_git(e2b):
    e2b.sdk(
        r"""
    const box = await Sandbox.create()
    let screen = ''
    const onData = bytes => screen += Buffer.from(bytes)
    let shell = await box.pty.create({cols: 100, rows: 30, onData})
    const type = async (keys, awaited) => {
      screen = ''
      await box.pty.sendInput(shell.pid, Buffer.from(keys))
      await until(() => screen.includes(awaited))
    }
    await type('stty size\r', '30 100')
    await box.pty.resize(shell.pid, {cols: 50, rows: 20})
    await type('stty size\r', '20 50')
    await type("sh -c 'echo go$?; exec sleep 1000'\r", 'go0')
    await box.pause()
    await box.connect()
    await type('\x1a', 'Stopped')
    await shell.disconnect()
    shell = await box.pty.connect(shell.pid, {onData})
    await type('kill -9 %1; disown; exit 5\r', 'logout')
    await assert.rejects(shell.wait(), {exitCode: 5})
    same(await box.pty.kill((await box.pty.create({cols: 1, rows: 1, onData})).pid), true)

    const {git} = box, [bare, one, two] = ['bare', 'one', 'two'].map(name => '/home/user/' + name)
    await git.configureUser('Test User', 'user@example.org')
    await git.init(bare, {bare: true, initialBranch: 'main'})
    await git.init(one, {initialBranch: 'main'})
    await box.files.write(one + '/file', 'text')
    same((await git.status(one)).untrackedCount, 1)
    await git.add(one)
    await git.commit(one, 'first')
    await git.remoteAdd(one, 'origin', bare)
    await git.push(one, {remote: 'origin', branch: 'main'})
    await git.clone(bare, {path: two})
    await git.createBranch(two, 'topic')
    await git.pull(two, {remote: 'origin', branch: 'main'})
    same([(await git.branches(two)).currentBranch, await box.files.read(two + '/file')], ['topic', 'text'])
    """
    )


def test_files(e2b):
    e2b.sdk(
        r"""
    const box = await Sandbox.create(), {files} = box, bytes = (await import('node:crypto')).randomBytes(3e6)
    const read = async (path, options) => Buffer.from(await files.read(path, {format: 'bytes', ...options}))
    const began = Date.now() - 1000  // The clock of files lags a little.
    same((await files.write('a/é b+.txt', 'text', {metadata: {k: 'v'}})).path, '/home/user/a/é b+.txt')
    const info = await files.getInfo('~/a/é b+.txt')
    same([info.size, info.type, info.owner, info.permissions[1], info.metadata], [4, 'file', 'user', 'r', {k: 'v'}])
    ok(began <= info.modifiedTime && info.modifiedTime <= Date.now(), `${info.modifiedTime}`)
    for (const options of [{}, {gzip: true}, {useOctetStream: true}]) {
      await files.write('/tmp/bytes', new Blob([bytes]), options)
      ok(bytes.equals(await read('/tmp/bytes', options)))
      await files.write('/tmp/bytes', '', options)
      same(await files.read('/tmp/bytes', options), '')
    }
    await files.write('/tmp/streamed', new Blob([bytes]).stream())
    same((await new Response(await files.read('/tmp/streamed', {format: 'stream'})).arrayBuffer()).byteLength, 3e6)
    await files.writeFiles([{path: 'a/b/1', data: '1'}, {path: '/home/user/a/b/é', data: '\r\n--'}])
    same([await files.makeDir('a/c/d'), await files.makeDir('a/c/d'), await files.read('a/b/é')],
      [true, false, '\r\n--'])
    await out(box, 'ln -s b a/link')
    const names = async depth => (await files.list('a', {depth})).map(one => one.path.slice(13) + ' ' + one.type)
    same(await names(1), ['b dir', 'c dir', 'link dir', 'é b+.txt file'])
    same((await names(2)).length, 7)
    same((await files.getInfo('a/link')).symlinkTarget, '/home/user/a/b')
    same((await files.rename('/tmp/streamed', 'new/place')).size, 3e6)
    await files.remove('a')
    same([await files.exists('a'), await files.exists('/tmp/streamed'), await files.exists('new/place')],
      [false, false, true])
    for (const call of [files.read('no'), files.list('no'), files.rename('no', 'x'),
      files.watchDir('no', () => {})].map(
      call => fails(call, 'FileNotFoundError'))) await call
    await fails(files.read('new'), 'InvalidArgumentError', /directory/)

    const seen = [], onEvent = event => seen.push(`${event.type} ${event.name}${event.entry ? '!' : ''}`)
    const watch = await files.watchDir('new', onEvent, {recursive: true, includeEntry: true})
    await out(box, 'mkdir -p new/x/y; echo > new/x/y/f')
    await until(() => seen.includes('create x/y/f!'))
    await out(box, 'cd new; echo >> x/y/f; chmod 600 place; mv place moved; rm moved')
    await until(() => seen.includes('remove moved'))
    for (const kind of ['write x/y/f', 'chmod place', 'rename place', 'create moved']) ok(seen.join().includes(kind),
      kind)
    await watch.stop()

    const form = new FormData()
    form.append('file', new Blob(['signed']), 'ignored')
    same((await fetch(await box.uploadUrl('up é'), {method: 'POST', body: form})).status, 200)
    const url = await box.downloadUrl('up é', {useSignatureExpiration: 60})
    same(await (await fetch(url)).text(), 'signed')
    same(await (await fetch(url, {headers: {Range: 'bytes=1-2'}})).text(), 'ig')
    for (const [wrong, method] of [[url, 'POST'], [url.replace('path=up', 'path=x'), 'GET'], [url + '0', 'GET'],
                                   [await box.downloadUrl('up é', {useSignatureExpiration: -5}), 'GET']])
      same((await fetch(wrong, {method})).status, 401)
    """
    )


def test_no_link_or_path_reaches_the_host(e2b, host):
    secret = host.write("~/secret", "made-up-private")
    e2b.sdk(
        f"""
    const box = await Sandbox.create(), {{files}} = box
    await out(box, 'ln -s {secret} out; ln -s / top; ln -s /proc/self/exe exe; ln -s /proc/self/mem mem')
    await out(box, 'mkfifo fifo; echo in > in')
    same(await files.read('top/home/user/in'), 'in\\n')
    for (const path of ['out', '../../..{secret}', 'top{secret}', '/proc/self/root{secret}', '/proc/1/root{secret}',
      'exe',
                        'mem', 'fifo', '/dev/zero', '/proc/self/fd/3', '/proc/1/environ', '{e2b.state}/runner.db'])
      await assert.rejects(files.read(path), /no such file|not an ordinary|symbolic links|denied/, path)
    for (const path of ['exe', '/proc/self/oom_score_adj', '/etc/hostname', '/usr/new', 'fifo'])
      await assert.rejects(files.write(path, '0'), /read-only|not an ordinary|symbolic links|denied|no such device/,
        path)
    await files.write('top{secret}', 'inside')
    same(await files.read('out'), 'inside')
    await files.remove('top')
    """
    )
    assert secret.read_text() == "made-up-private"


def test_pause_snapshots_and_forks(e2b):
    paused = e2b.sdk(
        """
    const box = await Sandbox.create({envs: {A: 'a'}, metadata: {k: 'v'}}), count = one => out(one, 'wc -l < ticks')
    await box.commands.run('while :; do echo >> ticks; sleep 0.01; done', {background: true, timeoutMs: 0})
    await until(() => box.files.exists('ticks'))
    same([await box.pause(), await box.pause(), await box.isRunning(), (await box.getInfo()).state],
      [true, false, false, 'paused'])
    await assert.rejects(box.commands.run('true'))
    const frozen = await box.fork({count: 2})
    await out(frozen[1], 'for i in $(seq 10); do sleep 0.01; done')  // Ten of its ticks.
    same(await count((await box.fork())[0]), await count(frozen[0]))
    await box.connect()
    await until(async () => await count(box) > +await count(frozen[0]))

    await out(box, 'echo one > file; ln file same; truncate -s 1T sparse')
    await out(box, 'mkdir locked; ln -s /etc link; chmod 0 locked')
    const snapshot = await box.createSnapshot({name: 'ready'})
    await out(box, 'echo two > file')
    for (const name of [snapshot.snapshotId, 'ready']) {
      const copy = await Sandbox.create(name)
      same(await out(copy,
        'echo $A; stat -c "%h %s %a" same; stat -c %a locked; readlink link; cat file; echo x > file'),
           'a\\n2 4 644\\n0\\n/etc\\none')
      same(await copy.commands.list(), [])
    }
    same(await box.listSnapshots().nextItems(), [snapshot])
    same([await Sandbox.deleteSnapshot('ready'), await Sandbox.deleteSnapshot('ready')], [true, false])
    same([await frozen[1].files.exists('file'), (await frozen[1].getInfo()).metadata], [false, {k: 'v'}])

    await box.pause({keepMemory: false})
    await box.connect()
    same([await out(box, 'cat file'), await box.commands.list()], ['two', []])
    const sleepy = await Sandbox.create({timeoutMs: 1000, lifecycle: {onTimeout: 'pause', autoResume: true}})
    await until(async () => (await sleepy.getInfo()).state == 'paused')
    same(await out(sleepy, 'echo awake'), 'awake')
    await box.pause()
    return box.sandboxId
    """
    )
    e2b.crash()
    e2b.start()
    assert e2b.sdk(f"return out(await Sandbox.connect('{paused}'), 'cat file; echo $A')") == "two\na"
    e2b.sdk("for (const one of await Sandbox.list().nextItems()) await Sandbox.kill(one.sandboxId)")
    wait_until(lambda: not list(e2b.state.glob("snapshots/*")))


def upgrade(port, host_name):
    with socket.create_connection(("127.0.0.1", port), 90) as peer, peer.makefile("rb") as lines:
        peer.sendall(
            f"GET / HTTP/1.1\r\nHost: {host_name}\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n".encode()
        )
        assert b" 101 " in b"".join(iter(lines.readline, b"\r\n")) and lines.readline() == b"first\n"
        peer.sendall(b"hello\n")
        return lines.readline()


def test_ports(host):
    server = serve(host, Web, "127.0.0.1")
    e2b = E2b(host, "--ceiling", host.write("~/ceiling.toml", f"[network]\nhost_ports = [{server.port}]"))
    name, private, token = e2b.sdk(
        SERVE
        + f"""
    const open = await Sandbox.create()
    const closed = await Sandbox.create({{network: {{allowPublicTraffic: false,
      maskRequestHost: 'localhost:${{PORT}}'}}}})
    await Promise.all([serve(open), serve(closed)])
    same(await out(open, 'curl -s localhost:{server.port}'), 'hello')
    return [open.getHost(3000), closed.sandboxId, closed.trafficAccessToken]
    """
    )
    seen = json.load(
        e2b.http("POST", "/v1/agents?a=|", bytes(3_000_000), Host=name, X_API_Key=TOKEN, Authorization="Own")
    )
    assert (seen[0], seen[-1]) == ("POST /v1/agents?a=| HTTP/1.1", 3_000_000)
    assert "Authorization: Own" in seen and TOKEN not in str(seen) and upgrade(e2b.port, name) == b"HELLO\n"
    assert e2b.http("GET", "/", Host=name.replace("3000", "3001")).status == 502
    assert e2b.http("GET", "/", Host=name.replace("3000", str(server.port))).status == 403 and len(server.requests) == 1
    aim = {"E2b_Sandbox_Id": private, "E2b_Sandbox_Port": "3000"}
    assert [e2b.http("GET", "/", **aim, E2b_Traffic_Access_Token=wrong).status for wrong in ("", token[1:])] == [
        403
    ] * 2
    seen = json.load(e2b.http("GET", "/", **aim, E2b_Traffic_Access_Token=token))
    assert "host: localhost:3000" in seen and token not in str(seen)


def test_network_rules_stay_within_the_ceiling(host):
    one, two = (serve(host, Web, f"127.0.0.{number}") for number in (2, 3))
    rules = f'["127.0.0.2:{one.port}", "127.0.0.3:{two.port}"]'
    e2b = E2b(host, "--ceiling", host.write("~/ceiling.toml", f"[network]\nallow = {rules}"))
    e2b.sdk(
        f"""
    const reach = async box => [await can(box, 'curl -sf 127.0.0.2:{one.port}'),
      await can(box, 'curl -sf 127.0.0.3:{two.port}')]
    same(await reach(await Sandbox.create()), [true, true])
    same(await reach(await Sandbox.create({{network: {{denyOut: ['127.0.0.2/32']}}}})), [false, true])
    const box = await Sandbox.create({{allowInternetAccess: false}})
    same(await reach(box), [false, false])
    await box.updateNetwork({{allowOut: ['127.0.0.2'], denyOut: [e2b.ALL_TRAFFIC]}})
    same([await reach(box), (await box.getInfo()).network.allowOut], [[true, false], ['127.0.0.2']])
    await fails(box.updateNetwork({{allowOut: ['other.test']}}), 'SandboxError', /403.*other.test/)
    same(await reach((await box.fork())[0]), [true, false])
    await box.updateNetwork({{denyOut: ['127.0.0.0/24']}})
    same(await reach(box), [false, false])
    await box.updateNetwork({{}})
    same(await reach(box), [true, true])
    await fails(Sandbox.create({{network: {{rules: {{'a.test': [{{transform: {{headers: {{a: 'b'}}}}}}]}}}}}}),
      'SandboxError', /501/)
    """
    )


def test_a_template_with_an_image_has_root_and_other_users(host, debian):
    template = host.write(
        "~/t.toml", f'[image]\nsource = "{debian}"\n[process]\nroot = true\n[env.set]\nFROM = "template"'
    )
    e2b = E2b(host, "--template", f"debian={template}")
    e2b.sdk(
        """
    const box = await Sandbox.create('debian'), other = await Sandbox.create('debian')
    same(await out(box, 'useradd -m dev; rm /etc/issue; whoami; echo $FROM', {user: 'root'}), 'root\\ntemplate')
    same(await out(box, 'whoami; pwd', {user: 'dev'}), 'dev\\n/home/dev')
    await box.files.write('note', 'mine', {user: 'dev'})
    await assert.rejects(box.files.write('/etc/new', '', {user: 'dev'}), /denied/)
    const [copy] = await box.fork()
    same([(await copy.files.getInfo('/home/dev/note')).owner, await copy.files.exists('/etc/issue')], ['dev', false])
    same([await other.files.exists('/home/dev'), await other.files.exists('/etc/issue')], [false, true])
    for (const one of [box, other, copy]) await one.kill()
    """
    )
    assert not list(e2b.state.glob("private/*"))


def envelope(message):
    data = json.dumps(message).encode()
    return struct.pack(">BI", 0, len(data)) + data


def resident(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * 4096


def test_limits_tokens_and_slow_readers(e2b):
    box, other = e2b.create(), e2b.create()
    unary, stream = {"Content_Type": "application/json"}, {"Content_Type": "application/connect+json"}
    for path, method in [("/files?path=/etc/passwd", "GET"), ("/process.Process/List", "POST"), ("/health", "GET")]:
        for token, status in [(other["X_Access_Token"], 401), ("", 401), (TOKEN, 401), (box["X_Access_Token"], 200)]:
            assert e2b.http(method, path, **{**box, "X_Access_Token": token}, **unary).status in (status, status + 4)
    assert e2b.http("GET", "/v2/sandboxes", X_API_Key=box["X_Access_Token"]).status == 401
    assert e2b.http("POST", "/process.Process/List", Content_Length="999999999", **box, **unary).status == 429
    assert e2b.http("POST", "/v2/sandboxes", Content_Length="999999999", X_API_Key=TOKEN).status == 413
    assert e2b.http("POST", "/process.Process/List", Content_Type="application/proto", **box).status == 415
    bomb = gzip.compress(b" " * 50_000_000)
    assert e2b.http("POST", "/process.Process/List", bomb, Content_Encoding="gzip", **box, **unary).status == 429
    assert (
        b"resource_exhausted"
        in e2b.http("POST", "/process.Process/Start", b"\0\xff\xff\xff\xff", **box, **stream).read()
    )

    def call(method, **message):
        return json.load(e2b.http("POST", f"/filesystem.Filesystem/{method}", message, **box, **unary))

    watcher = call("CreateWatcher", path=".")
    call("MakeDir", path="new")
    assert wait_until(lambda: call("GetWatcherEvents", **watcher)["events"]) == [
        {"name": "new", "type": "EVENT_TYPE_CREATE"}
    ]
    assert call("RemoveWatcher", **watcher) == {} and call("GetWatcherEvents", **watcher)["code"] == "not_found"

    before = resident(e2b.process.pid)

    def flood(mark):
        command = {"process": {"cmd": "sh", "args": ["-c", f"head -c 60M /dev/zero; touch {mark}"]}}
        return e2b.http("POST", "/process.Process/Start", envelope(command), **box, **stream)

    # The first stands still while one that began later runs to its end.
    slow = flood("done")
    assert len(flood("later").read()) > 80 << 20
    assert call("Stat", path="done")["code"] == "not_found" and resident(e2b.process.pid) - before < 40e6
    assert len(slow.read()) > 80 << 20 and call("Stat", path="done")["entry"]["size"] == "0"


def test_kept_commands_are_there_after_a_crash(host):
    e2b = E2b(host, "--keep-agents", "1h")
    box, pid = e2b.sdk(
        """
    const box = await Sandbox.create()
    return [box.sandboxId, (await box.commands.run('sleep 987; echo meanwhile; cat; exit 4',
      {background: true, stdin: true, timeoutMs: 0})).pid]
    """
    )
    e2b.crash()
    (sleeper,) = wait_until(lambda: [number for number, line in processes().items() if line == "sleep 987 "])
    os.kill(int(sleeper), signal.SIGKILL)
    wait_until(lambda: "cat " in processes().values())
    e2b.start()
    e2b.sdk(
        f"""
    const box = await Sandbox.connect('{box}'), command = await box.commands.connect({pid})
    await command.sendStdin('after')
    await command.closeStdin()
    await assert.rejects(command.wait(), {{exitCode: 4, stdout: 'meanwhile\\nafter'}})
    await box.kill()
    """
    )


@pytest.mark.parametrize("secure", [False, True], ids=["plain", "tls"])
def test_any_runner_serves_the_whole_fleet(host, secure):
    flags = ["--nats", Broker(host).url, "--max-agents", "2"]
    pairs = [certificate(host, name, "localhost") if secure else None for name in "ab"]
    # A runner knows at once of those that were there before it.
    second, first = [E2b(host, *flags, name=name, tls=tls) for name, tls in zip("ab", pairs)]
    far, name = first.sdk(
        SERVE
        + """
    const near = [await Sandbox.create(), await Sandbox.create()], far = await Sandbox.create()
    await serve(far)
    await far.files.write('big', 'x'.repeat(3e6))
    same((await (await fetch(await far.downloadUrl('big'))).text()).length, 3e6)
    const copy = await Sandbox.create((await far.createSnapshot()).snapshotId)
    same([await out(copy, 'wc -c < big'), (await Sandbox.listSnapshots().nextItems()).length], ['3000000', 1])
    await fails(Sandbox.create({retries: 0}), 'RateLimitError', /max-agents/)
    const pages = Sandbox.list({limit: 3, order: 'asc'}), all = [...await pages.nextItems(), ...await pages.nextItems()]
    same([all.map(one => one.sandboxId), pages.hasNext], [[...near, far, copy].map(one => one.sandboxId), false])
    same([await copy.kill(), await copy.isRunning()], [true, false])
    return [far.sandboxId, far.getHost(3000)]
    """
    )
    assert [agent["id"] for agent in second.call("GET", "/v1/agents")["agents"]] == [far]
    assert secure or upgrade(first.port, name) == b"HELLO\n"


def test_the_token_goes_only_to_an_address_that_it_has_signed(host):
    broker, other = Broker(host), serve(host, Web, "127.0.0.1")
    e2b, address = E2b(host, "--nats", broker.url, "--job-lease", "1s"), f"127.0.0.1:{other.port}"

    def announce(signed_address):
        digest = hmac.digest(TOKEN.encode(), f'runner ["other","{signed_address}",""]'.encode(), "sha256")
        signature = base64.urlsafe_b64encode(digest).decode().rstrip("=")
        broker.ask("$KV.hutch-runners.other", {"address": address, "signature": signature})

    def keys_sent():
        assert json.load(e2b.http("GET", "/sandboxes", X_API_Key=TOKEN)) == []
        return [headers["X-Api-Key"] for _, _, headers, _ in other.requests]

    announce("127.0.0.1:1")
    wait_until(lambda: "no request goes to the runner other" in e2b.log.read_text())
    assert keys_sent() == []
    announce(address)
    assert wait_until(keys_sent) == [TOKEN]
