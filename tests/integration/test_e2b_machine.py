"""E2B's machine as its users know it: its users and sudo, its folders, and its errors."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from e2b_client import E2b
from harness import take_ids_away
from kernel import needs_ids

TERMINAL = r"""
let screen = ''
const shell = await box.pty.create({cols: 100, rows: 30, timeoutMs: 0, onData: bytes => screen += Buffer.from(bytes)})
const type = async (keys, awaited) => {
  screen = ''
  await box.pty.sendInput(shell.pid, Buffer.from(keys))
  await until(() => screen.includes(awaited)).catch(() => assert.fail(`${awaited} is not in ${screen}`))
}
"""


def machines(host, image, more=""):
    template = host.write("~/t.toml", f'image.source = "{image}"\nprocess.root = true\n{more}')
    return E2b(host, "--template", f"t={template}")


def test_a_sandbox_that_ends_under_a_command_is_a_timeout(host):
    E2b(host).sdk(
        """
    const start = async options => {
      const box = await Sandbox.create(options)
      const command = await box.commands.run('trap "exit 0" TERM; touch up; sleep 1000 & wait',
        {background: true, timeoutMs: 0})
      await until(() => box.files.exists('up'))
      return [box, command]
    }
    for (const [end, options] of [[box => box.kill()], [box => box.setTimeout(1000)],
        [box => box.pause({keepMemory: false})], [box => box.setTimeout(1000), {lifecycle: {onTimeout: 'pause'}}]]) {
      const [box, command] = await start(options)
      await end(box)
      await assert.rejects(command.wait(), e2b.TimeoutError, `${end}`)
      same(await box.isRunning(), false)
      for (const call of [box.commands.run('true'), box.files.read('up'), box.files.list('.')].map(
          call => call.catch(error => error)))
        ok(await call instanceof e2b.TimeoutError, `${end}: ${await call}`)
    }
    const [box] = await start()
    await assert.rejects(box.commands.run('kill -9 $$'), e2b.CommandExitError)
    """
    )


@needs_ids
def test_a_machine_has_user_root_and_the_images_accounts(host, debian):
    machines(host, debian).sdk(
        r"""
    const box = await Sandbox.create('t'), root = {user: 'root'}, who = 'echo $(id -un) $(id -u) $USER $HOME $PWD'
    same(await out(box, who), 'user 1000 user /home/user /home/user')
    same(await out(box, who, root), 'root 0 root /root /root')
    same(await out(box, 'stat -c "%U %a" ~ ~/.profile /tmp /var/tmp /root; echo e > /dev/stderr; echo o > /dev/stdout'),
      'user 755\nuser 644\nroot 1777\nroot 1777\nroot 700\no')
    same([await can(box, 'touch /etc/new'), await can(box, 'sudo touch /etc/new')], [false, true])
    same(await out(box, 'grep -hE "CapEff|NoNewPrivs" /proc/self/status'), 'CapEff:\t0000000000000000\nNoNewPrivs:\t1')
    await out(box, `curl -sf --unix-socket /run/hutch/agent.sock -d '{"type": "up", "data": 1}' http://a/v1/events`)
    await box.files.write('/tmp/a/note', 'x')
    await box.files.write('note', 'x', root)
    same(await out(box, 'sudo stat -c %U /tmp/a /tmp/a/note /root/note'), 'user\nuser\nroot')
    await fails(box.commands.run('true', {user: 'nobody-here'}), 'AuthenticationError', /useradd/)
    await fails(box.files.read('note', {user: 'nobody-here'}), 'AuthenticationError')

    await out(box, 'sudo useradd -m -G audio dev')
    const dev = {user: 'dev'}
    same(await out(box, 'id -Gn; pwd', dev), 'dev audio\n/home/dev')
    await assert.rejects(box.commands.run('sudo -n id -u', dev), {exitCode: 1, stdout: '', stderr: /dev may not/})
    await out(box, 'echo "%audio ALL=(ALL) NOPASSWD: ALL" | sudo tee /etc/sudoers.d/audio')
    same(await out(box, 'sudo -n id -u', dev), '0')

    await out(box, 'touch ~/mine /var/tmp/mine')
    await box.pause({keepMemory: false})
    await box.connect()
    for (const one of [box, (await box.fork())[0]]) {
      same(await out(one, 'stat -c %U ~/mine /var/tmp/mine /tmp/a/note; grep -c ^user: /etc/passwd'),
        'user\nuser\nuser\n1')
      await one.kill()
    }
    """
    )


@pytest.mark.parametrize("has_ids", [pytest.param(True, marks=needs_ids), False])
def test_sudo(host, debian, has_ids):
    if not has_ids:
        take_ids_away(host)
    machines(host, debian).sdk(
        f"const hasIds = {json.dumps(has_ids)}"
        + r"""
    const box = await Sandbox.create('t')
    for (const [line, wanted] of [
      ['id -u; id -un; sudo id -u; sudo sudo -u user id -un', '1000\nuser\n0\nuser'],
      ['/usr/bin/sudo id -u; PATH=/usr/bin; sudo -n -- id -u', '0\n0'],
      ['cd /etc; export A=a; sudo B=b sh -c "echo [\\$A] \\$B \\$HOME \\$SUDO_USER; pwd"', '[] b /root user\n/etc'],
      ['export A=a B=b; sudo -E printenv A HOME; sudo --preserve-env=B printenv B A; :', 'a\n/home/user\nb'],
      [`sudo -i pwd; sudo -s echo 'a  b;' '$USER'; echo whoami | sudo -s`, '/root\na  b; root\nroot'],
      ['echo in | sudo tee /etc/new > /tmp/copy; cat /etc/new /tmp/copy', 'in\nin'],
      ['sudo sh -c "exit 7"; echo $?; sudo missing; echo $?; sudo -Z id; echo $?; sudo -v; echo $?', '7\n1\n1\n0'],
      [`sudo sh -c 'trap "exit 9" TERM; touch /up; sleep 1000 & wait' > /dev/null 2>&1 &
        until [ -e /up ]; do sleep 0.02; done; kill $!; wait $!; echo $?`, '9'],
      [`python3 -c 'import os; print(os.spawnlp(os.P_WAIT, "sudo", "sudo", "sh", "-c", "kill -USR1 $$"))'`, '-10'],
    ]) same(await out(box, line), wanted, line)
    // Nobody gets a namespace in which it could mount.
    for (const line of ['unshare -U true', 'sudo unshare -U true'])
      await assert.rejects(box.commands.run(line), {stderr: /unshare failed: Operation not permitted/})
    await assert.rejects(box.commands.run('sudo nsenter --preserve-credentials -U -t $$ true; exit $?'),
      {stderr: hasIds ? /Permission denied/ : /reassociate.*Operation not permitted/})

    const killed = await box.commands.run('sudo sh -c "echo \\$\\$ > /pid; mv /pid /sleeper; exec sleep 1000"',
      {background: true})
    await until(() => box.files.exists('/sleeper'))
    await killed.kill()
    await until(async () => !await can(box, 'test -e /proc/$(cat /sleeper)'))
    """
        + TERMINAL
        + r"""
    await type('sudo -i\r', 'root@')
    await type('stty size < /dev/tty\r', '30 100')
    await type("sh -c 'echo go$?; exec sleep 1000'\r", 'go0')
    await box.pause()
    await box.connect()
    await type('\x03', 'root@')
    await type('exit 6\r', 'user@')
    await type('echo status$?\r', 'status6')
    await type("sudo sh -c 'echo go$?; read a; echo got$a'\r", 'go0')
    await type('\x1a', 'Stopped')
    await type('fg\r', 'sudo sh')
    await type('it\r', 'gotit')
    await box.kill()
    """
    )


def test_nesting_lets_root_enter_the_users_namespace(host, debian):
    take_ids_away(host)
    script = "return out(await Sandbox.create('t'), 'sudo nsenter --preserve-credentials -U -t $$ id -u; exit $?')"
    assert machines(host, debian, "process.nested = true").sdk(script) == "1000"


@needs_ids
def test_the_images_own_user_and_home_are_kept(host, debian):
    image = host.root / "image"
    subprocess.run(["cp", "-al", debian, image], check=True)
    accounts = (image / "etc/passwd").read_text()
    (image / "etc/passwd").unlink()
    (image / "etc/passwd").write_text(accounts + "first:x:1000:1000::/:/bin/sh")
    host.write(image / "home/user/work/file", "the image's")
    shared = host.write("~/shared/file", "the host's").parent
    machines(host, image, f'files.rw = ["{shared}"]').sdk(
        f"""
    const box = await Sandbox.create('t')
    same(await out(box, 'id -u; id -u first; echo ! >> work/file; cat work/file; sudo cp work/file {shared}/new'),
      "1001\\n1000\\nthe image's!")
    same(await out(box, 'stat -c %a /tmp; ls /home'), '1777\\nuser')
    await box.kill()
    """
    )
    assert [file.stat().st_uid for file in shared.iterdir()] == [os.getuid()] * 2


def test_a_paused_sandbox_of_an_earlier_release_keeps_its_home(host, debian):
    e2b = machines(host, debian)
    box = e2b.sdk("const box = await Sandbox.create('t'); await box.pause({keepMemory: false}); return box.sandboxId")
    (own,) = e2b.state.glob("private/*")
    host.write(own / "state/@workspace/+home+user/notes", "from before", 0o600)
    e2b.sdk(
        f"""
    const box = await Sandbox.connect('{box}')
    for (const one of [box, (await box.fork())[0]]) {{
      same(await out(one, 'echo ! >> ~/notes; cat notes; id -u', {{user: 'user'}}), 'from before!\\n0')
      await one.kill()
    }}
    """
    )


def test_base_has_folders_a_boot_and_a_server_of_its_own(host):
    boots = E2b(host).sdk(
        r"""
    const box = await Sandbox.create({envs: {A: 'a'}}), other = await Sandbox.create()
    const files = '/workspace/f /tmp/f /var/tmp/f'
    same(await out(box, `ls -A /tmp; stat -c %a /tmp; echo x | tee ${files}`), '1777\nx')
    same([await out((await box.fork())[0], `cat ${files}`), await can(other, 'ls /tmp/f')], ['x\nx\nx', false])
    match(await box.files.read('/proc/meminfo'), /^MemTotal:/)
    match(await box.files.read('/proc/mounts'), / \/workspace /)
    await assert.rejects(box.files.read('/proc/self/maps'), /not an ordinary/)
    const boot = one => one.files.read('/proc/sys/kernel/random/boot_id'), boots = [await boot(box), await boot(other)]
    await box.pause({keepMemory: false})
    await box.connect()
    same(await out(box, `cat ${files}`), 'x\nx\nx')
    same(JSON.parse(await out(box, 'curl -sf localhost:49983/envs')),
      {A: 'a', E2B_SANDBOX: 'true', E2B_SANDBOX_ID: box.sandboxId, E2B_TEMPLATE_ID: 'base'})
    return [...boots, await boot(box)]
    """
    )
    own = Path("/proc/sys/kernel/random/boot_id").read_text()
    assert len({own, *boots}) == 4 and {len(boot) for boot in boots} == {len(own)}


def test_a_command_that_ends_while_the_client_is_away(host):
    E2b(host).sdk(
        r"""
    const box = await Sandbox.create()
    const away = async line => {
      const command = await box.commands.run(`read go; ${line}`, {background: true, stdin: true, timeoutMs: 0})
      await command.disconnect()
      await box.commands.list()  // The connection has closed by the time that this is answered.
      await box.commands.sendStdin(command.pid, '\n')
      await until(async () => (await box.commands.list()).length == 0)
      return (await box.commands.connect(command.pid)).wait()
    }
    await assert.rejects(away('seq 3; echo e >&2; exit 4'), {exitCode: 4, stdout: '1\n2\n3\n', stderr: 'e\n'})
    const {stdout, stderr} = await away('head -c 8M /dev/zero; echo last')
    ok(stdout.endsWith('last\n') && stdout.length > 1e6 && stdout.length < 2e6, `${stdout.length}`)
    match(stderr, /earlier output was dropped/)
    """
    )


def test_a_port_opens_by_its_url_and_by_nothing_in_proc(host):
    e2b = E2b(host)
    box, name = e2b.sdk(
        """
    const box = await Sandbox.create()
    await box.files.write('page', 'served')
    await box.commands.run('python3 -m http.server 3000', {background: true, timeoutMs: 0})
    await until(() => can(box, 'curl -s localhost:3000'))
    return [box.sandboxId, box.getHost(3000)]
    """
    )
    assert host.call(["curl", "-sS", f"http://{name}/page"]).stdout == "served"
    public = ""
    for pattern in ("cmdline", "comm", "mountinfo", "cgroup", "net/unix"):
        public += subprocess.run(f"cat /proc/[0-9]*/{pattern}", shell=True, capture_output=True, text=True).stdout
    sandbox = e2b.status(box)["sandbox"]
    assert sandbox in public and "http.server" in public and box not in public
    refusal = e2b.http("GET", "/page", E2b_Sandbox_Id=sandbox, E2b_Sandbox_Port="3000")
    assert refusal.status == 502 and "was not found" in json.load(refusal)["message"]
