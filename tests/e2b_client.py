"""A runner that speaks E2B's protocol, and the real SDK to drive it."""

import http.client
import json

from harness import CLIENTS, free_port
from runners import Runner

TOKEN = "made-up-token-of-a-test"
NEW_NODE = CLIENTS.parent / "node/bin/node"  # The SDK asks for a later one than Debian's.
NODE = NEW_NODE if NEW_NODE.exists() else "node"
PRELUDE = f"""
const e2b = await import('{CLIENTS}/e2b/dist/index.mjs'), assert = await import('node:assert/strict')
const {{Sandbox}} = e2b, {{deepEqual: same, ok, match}} = assert
const sleep = ms => new Promise(done => setTimeout(done, ms))
const until = async check => {{ for (let i = 3e3; !await check(); --i) {{ ok(i, `${{check}}`); await sleep(20) }} }}
const fails = (call, name, message = /./) => assert.rejects(call, {{name, message}})
const out = async (box, line, options) => (await box.commands.run(line, {{timeoutMs: 240e3, ...options}})).stdout.trim()
const can = (box, line) => box.commands.run(line).then(() => true,
  error => {{ ok(error.exitCode, error); return false }})
"""


class E2b(Runner):
    def __init__(self, host, *flags, tls=None, **options):
        self.port, self.tls = free_port(), tls
        listen = ["--listen", f"127.0.0.1:{self.port}", "--token-file", host.write("~/token", TOKEN, 0o600), "--e2b"]
        super().__init__(
            host, *listen, *(["--tls-cert", tls[0], "--tls-key", tls[1]] if tls else []), *flags, **options
        )
        self.url = f"https://localhost:{self.port}" if tls else f"http://127.0.0.1:{self.port}"

    def sdk(self, code):
        """Runs JavaScript, and returns what that returns."""
        variables = {
            "E2B_API_URL": self.url,
            "E2B_SANDBOX_URL": self.url,
            "E2B_API_KEY": TOKEN,
            "E2B_DOMAIN": f"localhost:{self.port}",
        }
        if self.tls:
            variables["NODE_EXTRA_CA_CERTS"] = self.tls[0]
        program = f"{PRELUDE}\nconsole.log(JSON.stringify(await (async () => {{ {code} }})() ?? null)); process.exit()"
        words = ["env", *(f"{name}={value}" for name, value in variables.items()), NODE, "--input-type=module"]
        return json.loads(self.host.call(words, input=program).stdout)

    def http(self, method, path, body=None, **headers):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=90)
        self.host.cleanup.callback(connection.close)
        data = json.dumps(body) if isinstance(body, dict) else body
        connection.request(method, path, data, {name.replace("_", "-"): value for name, value in headers.items()})
        return connection.getresponse()

    def create(self, **fields):
        """Returns the headers for the new sandbox's own API."""
        made = json.load(self.http("POST", "/v2/sandboxes", {"templateID": "base", **fields}, X_API_Key=TOKEN))
        return {"E2b_Sandbox_Id": made["sandboxID"], "X_Access_Token": made["envdAccessToken"]}
