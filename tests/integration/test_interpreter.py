"""E2B's code interpreter SDK, on real kernels."""

import json

import pytest
from e2b_client import E2b
from harness import CLIENTS
from kernel import needs_ids

PRELUDE = f"""
const {{Sandbox: Interpreter}} = await import('{CLIENTS}/@e2b/code-interpreter/dist/index.mjs')
const run = async (box, code, options) => {{
  const done = await box.runCode(code, {{timeoutMs: 0, ...options}})
  same(done.error, undefined)
  return done
}}
const value = async (...call) => (await run(...call)).text
const printed = async (...call) => (await run(...call)).logs.stdout.join('')
const failure = async (box, code, options) => (await box.runCode(code, {{timeoutMs: 0, ...options}})).error
// Resolves once the code has printed, with a promise of its end.
const begin = (box, code, options) => new Promise(begun => {{
  const ended = box.runCode(code, {{timeoutMs: 0, ...options, onStdout: () => begun({{ended}})}})
}})
const post = (box, path, body, headers = {{'X-Access-Token': box.envdAccessToken}}) =>
  fetch(process.env.E2B_SANDBOX_URL + path, {{method: 'POST', body: JSON.stringify(body),
    headers: {{'E2b-Sandbox-Id': box.sandboxId, 'E2b-Sandbox-Port': '49999', ...headers}}}})
// Leaves once the code has printed.
const abandon = async (box, request) => {{
  let heard = ''
  for await (const bytes of (await post(box, '/execute', request)).body)
    if ((heard += Buffer.from(bytes)).includes('stdout')) break
}}
"""


class Interpreting(E2b):
    def sdk(self, code):
        return super().sdk(PRELUDE + code)


@pytest.fixture
def e2b(host):
    return Interpreting(host)


def test_output_results_errors_and_variables(e2b):
    e2b.sdk(
        r"""
    const box = await Interpreter.create({envs: {A: 'a', B: 'b'}})
    const first = await run(box, 'import os, sys\nx = 20\nprint("é"); print("e", file=sys.stderr)\nx + 1')
    same([first.text, first.executionCount, first.logs.stdout.join(''), first.logs.stderr.join('')],
      ['21', 1, 'é\n', 'e\n'])
    same(await value(box, 'os.getcwd()'), '/home/user')
    same(await printed(box, 'print(1); os.system("echo 2"); print(3)'), '1\n2\n3\n')
    same(await value(box, 'import asyncio; await asyncio.sleep(0, x)'), '20')
    same(await value(box, '[name for name in ("matplotlib", "pandas", "numpy", "PIL") if name in sys.modules]'), '[]')
    same(await value(box, '[name for name in os.environ if "INTERPRETER" in name]'), '[]')

    const {ended} = await begin(box, 'print("early")\nwhile not os.path.exists("go"): await asyncio.sleep(0.01)\n7')
    const queued = value(box, 'x')
    await box.files.write('go', '')
    same([(await ended).text, await queued], ['7', '20'])

    const error = await failure(box, 'def f():\n  1 / 0\nf()')
    same([error.name, error.value], ['ZeroDivisionError', 'division by zero'])
    match(error.traceback, /^[^\x1b]*1 \/ 0[^\x1b]*$/)
    for (const [code, name] of [['1 +', 'SyntaxError'], ['%nothing', 'UsageError'], ['sys.exit(3)', 'SystemExit'],
      ['input()', 'StdinNotImplementedError']]) same((await failure(box, code)).name, name)

    const odd = 'it\'s "é😀"\n\\ {0} $x', envs = {B: odd, C: 'c'}
    const before = (await run(box, '1')).executionCount
    const seen = await run(box, '[os.environ.get(name) for name in "ABC"]', {envs})
    const after = await run(box, '[os.environ.get(name) for name in "ABC"]')
    same([seen.results[0].json, after.results[0].json, after.executionCount - before],
      [['a', odd, 'c'], ['a', 'b', null], 2])

    const [shown, main] = (await run(box, `
kinds = ['text/html', 'text/markdown', 'text/latex', 'image/svg+xml', 'image/png', 'image/jpeg', 'application/pdf',
         'application/javascript', 'made/up']
display({kind: kind for kind in kinds}, raw=True)
{'n': [1, float('nan')], 2: None}`)).results
    same([shown.html, shown.markdown, shown.latex, shown.svg, shown.png, shown.jpeg, shown.pdf, shown.javascript],
      ['text/html', 'text/markdown', 'text/latex', 'image/svg+xml', 'image/png', 'image/jpeg', 'application/pdf',
        'application/javascript'])
    same([shown.isMainResult, shown.raw.extra, main.isMainResult, main.json],
      [false, {'made/up': 'made/up'}, true, {n: [1, null], 2: null}])
    """
    )


def test_tables_images_and_charts(e2b):
    table, images, charts = e2b.sdk(
        r"""
    const box = await Interpreter.create()
    const table = await run(box, `
import pandas
pandas.DataFrame({'n': [1, 2], 'x': [0.5, None], 3: pandas.to_datetime(['2024-01-02', None])})`)
    const images = await run(box, `
from PIL import Image
Image.new('RGB', (2, 2)).show()
Image.new('RGB', (3, 3)).save('saved.png')`)
    const drawn = await run(box, `
import datetime, matplotlib.pyplot as plt
plt.rcParams['figure.dpi'] = 20
plt.plot([datetime.date(2024, 1, day) for day in (1, 9)], [1, 100], label='rise')
plt.axhline(5); plt.yscale('log'); plt.title('T'); plt.xlabel('Time [d]'); plt.ylabel('f(x) (km/h)'); plt.show()
figure, panels = plt.subplots(1, 7)
figure.suptitle('All')
panels[0].scatter([1, 2], [3, 4], label='dots')
panels[1].bar(['a', 'b'], [2, 2], yerr=1, capsize=2)
panels[2].barh(['c'], [5], label='lying'); panels[2].set_xlabel('length')
panels[3].pie([1, 3], labels=['few', 'many'], autopct='%d')
panels[4].boxplot([[1, 2, 3, 4, 5, 6, 7, 50, 60], [4]]); panels[4].set_xticklabels(['wide', 'one'])
figure.colorbar(panels[5].imshow([[1]]))
panels[6].plot(['x', 'y'], [1, float('nan')]); plt.show()`)
    ok([...images.results, ...drawn.results].every(result => result.png.startsWith('iVBOR')))
    return [table.results[0].data, images.results.length, drawn.results.map(result => result.chart)]
    """
    )
    assert table == {"n": [1, 2], "x": [0.5, None], "3": ["2024-01-02T00:00:00", None]} and images == 2
    line, several = charts
    axes = {"x_label": "Time [d]", "x_unit": "d", "x_scale": "datetime", "y_unit": "km/h", "y_scale": "log"}
    assert {"type": "line", "title": "T", **axes}.items() <= line.items()
    assert line["elements"] == [{"label": "rise", "points": [["2024-01-01", 1], ["2024-01-09", 100]]}]
    assert line["x_ticks"][0].startswith("2024-01-01T") and len(line["x_ticks"]) == len(line["x_tick_labels"])
    assert (several["type"], several["title"]) == ("superchart", "All")
    wide = {"label": "wide", "min": 1, "first_quartile": 3, "median": 5, "third_quartile": 7, "max": 7}
    one = {**dict.fromkeys(wide, 4), "label": "one", "outliers": []}
    assert [(chart["type"], chart["elements"]) for chart in several["elements"]] == [
        ("scatter", [{"label": "dots", "points": [[1, 3], [2, 4]]}]),
        ("bar", [{"label": label, "group": "Group 0", "value": 2} for label in "ab"]),
        ("bar", [{"label": "c", "group": "lying", "value": 5}]),
        ("pie", [{"label": "few", "angle": 90, "radius": 1}, {"label": "many", "angle": 270, "radius": 1}]),
        ("box_and_whisker", [{**wide, "outliers": [50, 60]}, one]),
        ("unknown", []),
        ("line", [{"label": "Line 0", "points": [["x", 1], ["y", None]]}]),
    ]
    assert (several["elements"][2]["y_label"], several["elements"][6]["x_scale"]) == ("length", "categorical")


def test_contexts_and_kernels(e2b):
    kernel = {"argv": ["/usr/bin/python3", "-m", "ipykernel_launcher", "-f", "{connection_file}"], "display_name": "x"}
    e2b.sdk(
        f"const kernel = {json.dumps(kernel)}"
        r"""
    const box = await Interpreter.create()
    await box.files.write([{path: 'own/json.py', data: 'raise SystemExit'}, {path: 'own/mine.py', data: 'n = 5'},
      {path: '.local/share/jupyter/kernels/other/kernel.json',
        data: JSON.stringify({...kernel, language: 'Made-Up', env: {FROM: 'spec'}})}])
    const [context] = await Promise.all([box.createCodeContext({cwd: 'own'}), run(box, 'x = 1')])
    same([context.language, context.cwd], ['python', '/home/user/own'])
    same([await value(box, 'import mine; y = mine.n; y', {context}), (await failure(box, 'x', {context})).name],
      ['5', 'NameError'])
    same((await box.listCodeContexts()).map(one => one.cwd), ['/home/user', context.cwd])
    const {ended} = await begin(box, 'print(1)\nimport time; time.sleep(1000)', {context})
    await box.restartCodeContext(context)
    same([(await ended).error.name, (await failure(box, 'y', {context})).name], ['ContextRestarting', 'NameError'])
    await box.removeCodeContext(context)
    await fails(box.runCode('1', {context}), 'NotFoundError')
    await fails(box.restartCodeContext(context), 'NotFoundError')
    await fails(box.createCodeContext({cwd: '/missing'}), 'SandboxError', /400.*missing/)
    same([(await box.listCodeContexts()).length, await value(box, 'x')], [1, '1'])

    const other = await run(box, 'import os; print(os.environ["FROM"]); 2', {language: 'made-up'})
    same([other.logs.stdout.join(''), other.text], ['spec\n', '2'])
    await fails(box.runCode('1', {language: 'made-up', envs: {A: 'a'}}), 'SandboxError', /Sandbox.create/)
    await fails(box.runCode('1', {language: 'cobol'}), 'SandboxError', /400.*bash, made-up, python.*install/)
    """
    )


def test_bash(e2b):
    e2b.sdk(
        r"""
    const box = await Interpreter.create({envs: {A: 'a'}}), bash = {language: 'bash'}
    const first = await run(box, 'declare x=1; f() { echo "f$1!"; }; PS1=prompt; cd /tmp; cat; echo e >&2', bash)
    same(first.logs, {stdout: [], stderr: ['e\n']})
    const odd = 'it\'s\n"é" $x !!'
    same(await printed(box, 'f $x; pwd; printenv A', {...bash, envs: {A: odd}}), `f1!\n/tmp\n${odd}\n`)
    same((await run(box, 'sleep 1000 & echo $A', bash)).logs, {stdout: ['a\n'], stderr: []})
    same([{...await failure(box, '(exit 3)', bash)}, (await failure(box, 'echo "', bash)).value],
      [{name: 'ExitCode', value: '3', traceback: ''}, '2'])
    for (const endless of ['sleep 1000', 'g() { while :; do :; done; }; while :; do g; done']) {
      await abandon(box, {code: `echo; ${endless}; x=2`, ...bash, env_vars: {A: 'b'}})
      same(await printed(box, 'echo $x$A', bash), '1a\n')
    }
    same((await run(box, 'echo done; exit 0', bash)).logs, {stdout: ['done\n'], stderr: []})
    const fresh = await box.runCode('echo "$x"; pwd; exit 4', bash)
    same([fresh.logs.stdout.join(''), fresh.error.value], ['\n/home/user\n', '4'])
    match(fresh.logs.stderr.join(''), /variables are gone/)
    """
    )


def test_code_that_hangs_floods_or_dies(e2b):
    e2b.sdk(
        r"""
    const box = await Interpreter.create()
    await run(box, 'import os, time; x = 1')
    await fails(box.runCode('time.sleep(1000)', {timeoutMs: 300}), 'TimeoutError')
    await abandon(box, {code: 'print(); import asyncio; await asyncio.sleep(1000)'})
    same(await value(box, 'x'), '1')

    const peak = async () => +await value(box,
      'int([line for line in open(f"/proc/{os.getppid()}/status") if "VmHWM" in line][0].split()[1]) >> 10')
    const before = await peak()
    const code = 'for n in range(600): display({"text/plain": "r" * 40000}, raw=True); print("p" * 39999)'
    let lines = 0, bytes = 0
    for await (const part of (await post(box, '/execute', {code})).body) {
      if (!bytes) await sleep(500)  // A slow reader, though nothing below depends on how slow.
      bytes += part.length
      for (let at = -1; (at = part.indexOf(10, at + 1)) >= 0;) ++lines
    }
    ok(bytes > 48e6 && lines > 600 && await peak() - before < 20, `${bytes} ${lines} ${before}`)
    same((await run(box, 'for n in range(100): display(n)')).results.map(one => +one.text), [...Array(100).keys()])

    const died = await box.runCode('print("last words"); os.kill(os.getpid(), 9)', {timeoutMs: 0})
    same([died.logs.stdout.join(''), died.error.name], ['last words\n', 'ContextRestarting'])
    match(died.error.value, /signal 9/)
    await run(box, 'x = 2; exit()')
    const fresh = await run(box, 'import os; "x" in dir()')
    same(fresh.text, 'False')
    match(fresh.logs.stderr.join(''), /variables are gone/)

    await assert.rejects(box.runCode('os.kill(os.getppid(), 9); import time; time.sleep(1000)', {timeoutMs: 0}))
    while (!await box.listCodeContexts().catch(() => false)) await sleep(20)
    same(await value(box, '1 + 1'), '2')
    """
    )


def test_code_needs_the_sandboxes_own_token(e2b):
    e2b.sdk(
        r"""
    const [box, other] = await Promise.all([Interpreter.create(), Sandbox.create()])
    const touch = async (name, token) => {
      const reply = await post(box, '/execute', {language: 'bash', code: `touch ${name}`},
        token ? {'X-Access-Token': token} : {})
      await reply.text()
      return reply.status
    }
    same([await touch('none'), await touch('others', other.envdAccessToken), await touch('own', box.envdAccessToken)],
      [401, 401, 200])
    same(await out(box, 'ls'), 'own')
    ok(!(await out(box, 'cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline; true')).includes(box.envdAccessToken))
    for (const body of [[], {code: 1}, {code: '\ud800'}, {code: '', env_vars: {'A=': ''}},
      {code: '', language: 'bash', env_vars: {'A;B': ''}}, {code: '', language: 'bash', context_id: 'default'}])
      same((await post(box, '/execute', body)).status, 400)
    """
    )


def test_it_starts_again_in_copies_and_after_a_restart(e2b):
    name = e2b.sdk(
        r"""
    const box = await Interpreter.create({envs: {A: 'a'}})
    await run(box, 'x = 1; open("note", "w").write("kept")')
    const [fork] = await box.fork(), restored = await Interpreter.create((await box.createSnapshot()).snapshotId)
    for (const copy of [fork, restored]) {
      same(await printed(copy, 'cat note; echo $A', {language: 'bash'}), 'kepta\n')
      same((await post(copy, '/execute', {code: ''}, {'X-Access-Token': box.envdAccessToken})).status, 401)
      await copy.kill()
    }
    same(await value(box, 'x'), '1')
    return box.sandboxId
    """
    )
    e2b.shut_down(e2b.process)
    e2b.start()
    code = """[open("note").read(), "x" in dir()]"""
    assert e2b.sdk(f"return value(await Interpreter.connect('{name}'), '{code}')") == "['kept', False]"


def test_the_runners_virtual_environment(host):
    environment = host.path("~/my venv")
    host.call(["/usr/bin/python3", "-m", "venv", "--without-pip", "--system-site-packages", environment])
    (packages,) = environment.glob("lib/python3*/site-packages")
    (packages / "ipykernel").symlink_to("/usr/lib/python3/dist-packages/ipykernel")
    (packages / "only_here.py").write_text("n = 7")
    private = host.write("~/my venv/pip.conf", "made-up")
    host.env["PATH"] = f"{environment}/bin:{host.env['PATH']}"
    Interpreting(host).sdk(
        f"""
    const box = await Interpreter.create(), plain = await Sandbox.create()
    same(await value(box, 'import only_here; only_here.n'), '7')
    same(await printed(box, 'which python3', {{language: 'bash'}}), '{environment}/bin/python3\\n')
    const lists = 'ls "{packages}"'
    same([await can(box, lists), await can(plain, lists), await can(box, 'touch "{packages}/x"'),
      await can(box, 'cat "{private}"')], [true, false, false, false])
    await fails(Interpreter.create({{envs: {{HUTCH_INTERPRETER_PYTHON: '/bin/false'}}}}), 'SandboxError',
      /install python3-ipykernel/)
    same((await Sandbox.list().nextItems()).length, 2)
    """
    )


# The machine's ipykernel, with the packages and libraries that it loads.
LIST_KERNEL = """
import glob, re, sys
sys.modules["jedi"] = sys.modules["debugpy"] = None  # Large, and optional.
import ipykernel.kernelapp, jupyter_client.kernelspec, tornado.web
files = [getattr(module, "__file__", None) or "" for module in list(sys.modules.values())]
print(*set(re.findall("/usr/lib/python3/dist-packages/[^/\\n]+", "\\n".join(files))), sep="\\n")
for library in set(re.findall(r"(/usr/lib/[^/]+-gnu/\\S+?\\.so)", open("/proc/self/maps").read())):
    print(*glob.glob(library + "*"), sep="\\n")
"""


@needs_ids
def test_a_template_on_an_image(host, debian):
    files = host.call(["/usr/bin/python3", "-c", LIST_KERNEL]).stdout
    host.call(["tar", "-cf", "kernel.tar", "--files-from", "-"], input=files)
    ceiling = host.write("~/ceiling.toml", f'image.source = "{debian}"\nprocess.root = true')
    Interpreting(host, "--ceiling", ceiling).sdk(
        f"""
    await e2b.Template.build(e2b.Template({{fileContextPath: process.cwd()}}).fromImage('{debian}')
      .copy('kernel.tar', '/opt/').runCmd('tar -xf /opt/kernel.tar -C / --skip-old-files', {{user: 'root'}})
      .setStartCmd('sh -c "$HUTCH_INTERPRETER"', ': </dev/tcp/127.0.0.1/49999'), 'kernel')
    const box = await Interpreter.create('kernel')
    same(await value(box, 'import getpass, os; getpass.getuser(), os.path.exists("/opt/kernel.tar")'), "('user', True)")
    same(await printed(box, 'sudo whoami', {{language: 'bash'}}), 'root\\n')
    """
    )
