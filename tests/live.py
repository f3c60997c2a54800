"""A sandbox that stays up while a test changes it."""

import json

from harness import wait_until
from servers import Web, serve

LOCAL = ("--allow-address", "127.0.0.0/8")
CURL = "curl -sSf --max-time 90"
DIRECT = CURL + " --noproxy '*'"

# Every line runs in one process that was there before any grant.
SHELL = 'while read -r line; do eval "$line" 2>&1 </dev/null; s=$?; echo; echo "status $s"; done'


class Live:
    def __init__(self, host, *flags, name="live", **options):
        self.host, self.name = host, name
        self.process = host.start(SHELL, "--name", name, "--report", host.root / "report.json", *flags, **options)

    def begin(self, line):
        self.process.stdin.write(line + "\n")
        self.process.stdin.flush()

    def result(self):
        lines = []
        while not (line := self.process.stdout.readline()).startswith("status "):
            assert line, self.process.stderr.read()
            lines.append(line)
        return int(line.split()[1]), "".join(lines).strip()

    def run(self, line):
        self.begin(line)
        return self.result()

    def out(self, line):
        status, text = self.run(line)
        assert status == 0, text
        return text

    def can(self, line):
        status, text = self.run(f"( {line} )")
        assert status < 126, text
        return status == 0

    def grant(self, *flags, check=0):
        return self.host.hutch("grant", self.name, *flags, check=check).stderr

    def revoke(self, *flags, check=0):
        return self.host.hutch("revoke", self.name, *flags, check=check).stderr

    def requests(self, count=None):
        def listed():
            return json.loads(self.host.hutch("requests", self.name, "--json").stdout)

        if count is not None:
            wait_until(lambda: len(listed()) == count)
        return listed()

    def finish(self):
        said = self.process.communicate()[1]
        return self.host.last_report(), said


def site(host, name="allowed.test", address="127.0.0.2"):
    """A web server on a port of its own, and its HOST:PORT."""
    server = serve(host, Web, address)
    return server, f"{name}:{server.port}"
