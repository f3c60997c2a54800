"""For the tests of credentials: servers that want them, and a search of the sandbox for them."""

import base64
import json
import os
import subprocess

from harness import HUTCH, free_port, with_mounts
from servers import Web, certificate, serve

SECRET = "fake-secret-5f1c9e0b7a"
REACH = ["--allow-address", "127.0.0.2"]

# Each regular file that is not the system's, and all that processes show of themselves.
DUMP = r"""cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline
find / \( -path /usr -o -path /opt -o -path /proc -o -path /sys -o -path /dev -o -name node_modules \
    -o -path '*/build/clients' \) -prune -o -type f -size -3M -exec cat {} +"""


def sealed(host, script, *flags, secrets=(SECRET,), check=0):
    """Runs a script, and proves that no secret is in what it printed, what it could read, or hutch's records."""
    log = host.root / "net.log"
    log.unlink(missing_ok=True)
    # Opened anew, since Node.js leaves its output non-blocking.
    whole = f'sh -ec "$0"; status=$?; echo ---reachable---; {{ {DUMP}; }} >>/dev/stdout 2>/dev/null; exit $status'
    records = ["--report", host.root / "report.json", "--net-log", log]
    result = host.call([HUTCH, "run", *records, *REACH, *flags, "--", "sh", "-c", whole, script], check=None)
    everything = result.stdout + result.stderr + log.read_text() + (host.root / "report.json").read_text()
    result.stdout, _, dump = result.stdout.partition("---reachable---\n")
    assert result.returncode == check and "PATH=" in dump and "Your sandbox" in dump, (result.stdout, result.stderr)
    found = [secret for secret in secrets if secret in everything]
    assert not found, found
    return result


def uses(host):
    return {use["name"]: use["count"] for use in host.last_report()["credentials"]}


def name_hosts(host, *names):
    """Gives the names to the mocks at 127.0.0.2, and returns a certificate for them that the user trusts."""
    (host.root / "hosts").write_text(f"127.0.0.1 localhost\n127.0.0.2 allowed.test {' '.join(names)}\n")
    host.prefix = with_mounts(f"mount --bind {host.root}/hosts /etc/hosts")
    tls = certificate(host, *names)
    host.env["SSL_CERT_FILE"] = host.env["GIT_SSL_CAINFO"] = str(tls[0])
    return tls


BASIC = base64.b64encode(f"user:{SECRET}".encode()).decode()
LFS_TOKEN = "fake-lfs-token-83d1"
SIGNATURE = "fake-link-signature-77aa"
GIT_SECRETS = (SECRET, BASIC, LFS_TOKEN, SIGNATURE)


class Forge(Web):
    """git's own http-backend behind a password, and an LFS server that keeps its objects on another host."""

    def answer(self):
        path, _, query = self.path.partition("?")
        if path.startswith("/storage/"):
            self.store(path.rpartition("/")[2], query)
        elif self.headers["Authorization"] not in (f"Basic {BASIC}", f"RemoteAuth {LFS_TOKEN}"):
            self.reply(b"", 401, WWW_Authenticate='Basic realm="git"')
        elif path.endswith("/objects/batch"):
            self.batch(json.loads(self.body))
        elif path.startswith("/objects/"):
            self.reply(b"", 302, Location=f"https://storage.test/storage/{path.rpartition('/')[2]}?sig={SIGNATURE}")
        elif path.endswith("/verify"):
            self.reply(b'{"ours": [], "theirs": []}', Content_Type="application/vnd.git-lfs+json")
        else:
            self.backend(path, query)

    def store(self, oid, query):
        if query != f"sig={SIGNATURE}":
            self.reply(b"", 403)
        elif self.command == "PUT":
            self.server.objects[oid] = self.body
            self.reply(b"")
        else:
            self.reply(self.server.objects[oid])

    def batch(self, asked):
        own = {"Authorization": self.headers["Authorization"]}

        def actions(oid):
            if asked["operation"] == "download":
                return {"download": {"href": f"https://allowed.test/objects/{oid}", "header": own}}
            upload = {"href": f"https://storage.test/storage/{oid}?sig={SIGNATURE}"}
            return {"upload": upload, "verify": {"href": "https://allowed.test/verify", "header": own}}

        objects = [{**one, "actions": actions(one["oid"])} for one in asked["objects"]]
        self.reply(json.dumps({"objects": objects}).encode(), Content_Type="application/vnd.git-lfs+json")

    def backend(self, path, query):
        variables = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.server.root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers["Git-Protocol"] or "",
            "REMOTE_USER": "user",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers["Content-Type"] or "",
            "HTTP_CONTENT_ENCODING": self.headers["Content-Encoding"] or "",
        }
        output = subprocess.run(["git", "http-backend"], input=self.body, env=variables, capture_output=True).stdout
        head, _, body = output.partition(b"\r\n\r\n")
        fields = dict(line.split(": ", 1) for line in head.decode().split("\r\n"))
        self.reply(body, int(fields.pop("Status", "200")[:3]), **fields)


def start_forge(host, tls, handler=Forge):
    """Serves ~/forge, which has the project as acme/shop.git, and acme/other.git."""
    host.sh("for name in shop other; do git clone -q --bare . ~/forge/acme/$name.git; done")
    host.sh("git -C ~/forge/acme/shop.git config receive.advertisePushOptions true")
    server = serve(host, handler, port=443, tls=tls)
    server.root, server.objects = host.home / "forge", {}
    return server


def start_sshd(host, key_type="ed25519", name="allowed.test"):
    """Takes the user's key ~/.ssh/id, and is in their known_hosts. Returns its port."""
    port = free_port()
    host.sh(
        f"""mkdir -p ~/.ssh; [ -e ~/.ssh/id ] || ssh-keygen -qt ed25519 -N '' -f ~/.ssh/id
        ssh-keygen -qt {key_type} -N '' -f ~/host{port}
        echo "[{name}]:{port} $(cat ~/host{port}.pub)" >> ~/.ssh/known_hosts; ssh-keygen -qHf ~/.ssh/known_hosts"""
    )
    options = [f"ListenAddress=127.0.0.2:{port}", f"AuthorizedKeysFile={host.home}/.ssh/id.pub", "StrictModes=no"]
    options += ["PidFile=none", "AcceptEnv=GIT_PROTOCOL", f"SetEnv=PATH={host.home}/server-bin:/usr/bin:/bin"]
    command = ["/usr/sbin/sshd", "-De", "-f", "/dev/null", "-h", host.home / f"host{port}"]
    host.spawn(command + [f"-o{option}" for option in options]).stderr.readline()
    return port


def private_key_line(host, name="~/.ssh/id"):
    return host.path(name).read_text().splitlines()[4]


def start_agent(host, *keys):
    host.env["SSH_AUTH_SOCK"] = str(host.root / "agent")
    host.spawn(["ssh-agent", "-Da", host.env["SSH_AUTH_SOCK"]]).stdout.readline()
    host.call(["ssh-add", *map(host.path, keys)])
