"""/v1 and jobs with a repository that lives in the image; and following, timing out and bounding their commands."""

import base64
import hashlib
import json
import os
import random
import re
import tarfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import quote

import pytest

from e2b_client import E2b
from harness import HUTCH, free_port, wait_until
from images import busybox_layer, layer_of, write_oci_archive
from runners import Broker, Runner, dial, example_clients, fill_up, small_disk

TESTBED = {
    "README": b"one\ntwo\n",
    "same": b"same\n",
    "gone": b"gone\n",
    "tool": b"echo\n",
    "logo.bin": bytes(range(256)),
    "becomes-link": b"file\n",
    "becomes-folder": b"file\n",
    "becomes-file/inner": b"inner\n",
    "pkg/a.py": b"a = 1\n",
    "pkg/sub/b.py": b"b = 2\n",
    "remade/old": b"old\n",
    "remade/kept": b"kept\n",
    ".gitignore": b"*.log\n",
    ".git/HEAD": b"ref: refs/heads/main\n",
}
CHANGES = r"""set -e; cd /testbed
    echo three >> README; touch same; rm gone; chmod +x tool; printf '\0\377' >> logo.bin; printf '\0\1' > new.bin
    ln -sf README becomes-link; rm becomes-folder; mkdir becomes-folder; echo in > becomes-folder/in
    rm -r becomes-file; echo file > becomes-file; mv pkg pkg2; ln -sfn pkg2 link
    rm -r remade; mkdir remade; echo kept > remade/kept; : > empty; echo ignored > run.log
    printf 'a\033[2J' > 'odd name "é"'; mkdir locked; echo locked > locked/file; chmod 0 locked/file locked
    echo changed > .git/HEAD; mkdir -p nested/.git; echo x > nested/.git/config; echo elsewhere > /elsewhere"""


def link(name, target):
    return {"name": name, "type": tarfile.SYMTYPE, "linkname": target}, b""


@pytest.fixture
def image(host):
    files = [({"name": f"testbed/{name}"}, content) for name, content in TESTBED.items()]
    passwd = ({"name": "etc/passwd"}, b"root:x:0:0::/root:/bin/sh\n")
    # The upper layer replaces or removes each of these, so no patch may know of them.
    older = [({"name": f"testbed/{name}"}, b"stale\n") for name in ("README", "pkg/removed", "remade/covered")]
    marks = [({"name": f"testbed/{name}"}, b"") for name in ("pkg/.wh.removed", "remade/.wh..wh..opq")]
    lower = busybox_layer(passwd, *older, *files[1:10], link("testbed/link", "pkg"), link("repo", "testbed"))
    write_oci_archive(host.home / "task.tar", lower, layer_of(*marks, files[0], *files[10:]))
    source = f"oci-archive:{host.home}/task.tar"
    host.profile("offer", f'[image]\nsource = "{source}"\n[process]\nroot = true')
    yield source
    host.close()
    host.hutch("gc", "--images")


def in_image(source):
    return {"image": {"source": source}, "process": {"root": True}, "files": {"project": "none"}}


def files_of(agent, path):
    return f"/v1/agents/{agent}/files?path={quote(str(path))}"


def download(runner, path):
    response = runner.open("GET", path)
    content = response.read()
    assert response.status == 200, content
    return content


def patched(host, patch):
    """The image's /testbed after `git apply`: each file's bytes and whether it is executable, and each link's text."""
    top = host.root / f"checkout-{len(list(host.root.iterdir()))}"
    for name, content in TESTBED.items():
        if not name.startswith(".git/"):
            host.write(top / name, content)
    (top / "link").symlink_to("pkg")
    (host.root / "patch").write_bytes(patch)
    host.call(["git", "apply", host.root / "patch"], cwd=top)
    return {
        str(path.relative_to(top)): os.readlink(path) if path.is_symlink() else (path.read_bytes(), os.access(path, 1))
        for path in top.rglob("*")
        if path.is_symlink() or path.is_file()
    }


def peak_mebibytes(runner):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{runner.process.pid}/status").read_text())[1]) >> 10


def test_a_file_of_any_size_goes_in_and_out_in_little_memory(host):
    runner = Runner(host)
    runner.provision("a")
    before, content = peak_mebibytes(runner), random.randbytes(1 << 20) * 96
    written = runner.call("PUT", files_of("a", "new/é b"), content)
    assert written == {"path": str(host.path("new/é b")), "size": len(content)}
    assert runner.exec("a", "md5sum new/*")["stdout"].startswith(hashlib.md5(content).hexdigest())
    assert download(runner, files_of("a", "new/é b")) == content
    assert peak_mebibytes(runner) < before + 32
    assert runner.call("PUT", files_of("a", "new/é b"), b"")["size"] == 0
    assert download(runner, files_of("a", "new/é b")) == b""
    connection = dial(runner.api)
    connection.request("PUT", files_of("a", "/tmp/private"), iter([b"in ", b"chunks"]))
    assert connection.getresponse().status == 200 and runner.exec("a", "cat /tmp/private")["stdout"] == "in chunks"
    connection.close()


def test_files_have_the_sandboxs_own_rights(host):
    outside, shown = host.write("~/outside", "outside"), host.write("~/shown/file", "shown")
    host.write("keys", "keys")
    host.profile("narrow", '[files]\nhide = ["keys"]\nro = ["~/shown"]')
    runner = Runner(host, "--agent-disk", "1M")
    runner.provision("a", profiles=["narrow"])
    assert runner.exec("a", f"ln -s {outside} out && ln -s {shown} in && mkfifo fifo")["exit_code"] == 0
    assert download(runner, files_of("a", "in")) == b"shown"
    for path, status in ((outside, 404), ("out", 404), ("keys", 403), (".", 400), ("fifo", 400), ("", 400)):
        runner.error("GET", files_of("a", path), None, status)
    for path in ("keys", "in", shown):
        assert runner.error("PUT", files_of("a", path), b"new", 403)["code"] == "forbidden"
    assert "--agent-disk" in runner.error("PUT", files_of("a", "keys"), bytes((1 << 20) + 1), 507)["message"]
    assert (host.path("keys").read_text(), shown.read_text()) == ("keys", "shown")
    runner.error("PUT", files_of("nobody", "file"), b"", 404)


def test_an_upload_over_tcp_needs_the_token(host):
    port, token = free_port(), "a-made-up-token-for-tests"
    runner = Runner(host, "--listen", f"127.0.0.1:{port}", "--token-file", host.write("~/token", token, 0o600))
    runner.provision("a")
    host.write("~/large", bytes(3 << 20))
    curl = f"curl -s -o /dev/null -w %{{http_code}} -T ~/large 'http://127.0.0.1:{port}{files_of('a', 'copy')}'"
    assert host.sh(curl) == "401" and not host.path("copy").exists()
    assert host.sh(f"{curl} -H 'Authorization: Bearer {token}'") == "200"
    assert host.path("copy").stat().st_size == 3 << 20


@pytest.mark.parametrize("project", ["none", "draft"])
def test_the_patch_of_a_folder_of_the_image_applies(host, image, project):
    runner = Runner(host, "--ceiling", "offer")
    sandbox = runner.provision("a", policy={**in_image(image), "files": {"project": project}})["sandbox"]
    assert download(runner, "/v1/agents/a/diff?path=/testbed") == b""
    result = runner.exec("a", CHANGES)
    assert result["exit_code"] == 0, result
    runner.call("PUT", files_of("a", "/testbed/put/file"), b"put\n")
    patch = download(runner, "/v1/agents/a/diff?path=/testbed")
    plain = {
        "README": b"one\ntwo\nthree\n",
        "logo.bin": bytes(range(256)) + b"\0\377",
        "new.bin": b"\0\1",
        "becomes-folder/in": b"in\n",
        "becomes-file": b"file\n",
        "pkg2/a.py": b"a = 1\n",
        "pkg2/sub/b.py": b"b = 2\n",
        "empty": b"",
        "run.log": b"ignored\n",
        'odd name "é"': b"a\033[2J",
        "locked/file": b"locked\n",
        "put/file": b"put\n",
        **{name: TESTBED[name] for name in ("same", "remade/kept", ".gitignore")},
    }
    others = {"tool": (b"echo\n", True), "becomes-link": "README", "link": "pkg2"}
    assert patched(host, patch) == {**{name: (content, False) for name, content in plain.items()}, **others}
    assert not re.search(rb"\.git/|same|remade/kept|elsewhere|stale|\033", patch)
    whole = runner.open("GET", "/v1/agents/a/diff?path=/")
    assert b"+++ b/elsewhere\n" in whole.read() and "/proc" in whole.headers["Hutch-Notes"]
    assert download(runner, "/v1/agents/a/diff?path=/testbed/pkg/sub").startswith(b"diff --git a/b.py b/b.py\ndeleted")
    # A fork lies on a layer of what its source changed, and can take that back.
    runner.provision("fork", **{"from": {"agent": "a"}})
    assert download(runner, "/v1/agents/fork/diff?path=/testbed") == patch
    assert runner.exec("fork", "cd /testbed; echo gone > gone; rm -r put")["exit_code"] == 0
    assert not re.search(rb"gone|put/file", download(runner, "/v1/agents/fork/diff?path=/testbed"))
    host.hutch("stop", sandbox)
    wait_until(lambda: runner.status("a")["state"] == "ended")
    assert download(runner, "/v1/agents/a/diff?path=/testbed/") == patch


def test_a_folder_that_cannot_be_compared_is_refused_and_a_large_file_is_named(host, image):
    runner = Runner(host, "--ceiling", "offer")
    runner.provision("a", policy=in_image(image))
    runner.provision("plain")
    for query, status, words in (
        ("a/diff?path=/nothing", 404, "has a folder"),
        ("a/diff?path=/testbed/README", 404, "has a folder"),
        ("a/diff?path=/repo/pkg", 422, "/repo is a link to testbed"),
        ("a/diff?path=/proc/1", 400, "mounted over the image"),
        ("a/diff?path=/testbed&path=/etc", 400, "one path"),
        ("a/diff?path=/testbed&from=start", 400, "no from"),
        ("plain/diff?path=/testbed", 400, "no image"),
    ):
        assert words in runner.error("GET", f"/v1/agents/{query}", None, status)["message"]
    assert runner.exec("a", "cd /testbed; truncate -s 17M large")["exit_code"] == 0
    assert patched(host, download(runner, "/v1/agents/a/diff?path=/testbed&all=1"))["large"][0] == bytes(17 << 20)
    assert runner.exec("a", "cd /testbed; seq 9999 > sparse; truncate -s 900G sparse")["exit_code"] == 0
    assert runner.open("GET", "/v1/agents/a/diff?path=/testbed").headers["Hutch-Notes"].endswith("large, sparse")
    # A link in the folder's place leads the comparison nowhere.
    host.write("~/outside/secret", "secret")
    assert runner.exec("a", f"rm -r /testbed && ln -s {host.home}/outside /testbed")["exit_code"] == 0
    assert patched(host, download(runner, "/v1/agents/a/diff?path=/testbed")) == {}


def test_a_runner_that_offers_no_project_serves_agents_that_need_none(host, image):
    host.project = host.home
    runner = E2b(host, "--ceiling", "offer")
    assert runner.error("POST", "/v1/agents", {"id": "a"}, 403)["code"] == "project_not_offered"
    runner.provision("a", policy=in_image(image))
    assert runner.exec("a", f"echo work > /testbed/new; ls {host.home}/task.tar")["exit_code"] == 1
    runner.provision("fork", **{"from": {"agent": "a"}})
    assert runner.exec("fork", "cat /testbed/new")["stdout"] == "work\n"


def test_the_example_clients(host, image):
    runner = Runner(host, "--ceiling", "offer")
    host.write("solve.sh", "echo three >> /testbed/README; echo hello; exit 5")
    flags = ["--put", "solve.sh:/tmp/a b", "--get", "/testbed/README:got", "--diff", "/testbed:patch"]
    for client in example_clients(host):
        assert host.call([*client, runner.api, "sh", "-c", "echo hello; exit 5"], check=5).stdout == "hello\n"
        assert host.call([*client, "--image", image, *flags, runner.api, "sh", "/tmp/a b"], check=5).stdout == "hello\n"
        assert host.sh("cat got; tail -1 patch; rm got patch") == "one\ntwo\nthree\n+three\n"
    assert runner.call("GET", "/v1/agents") == {"agents": []}


def start_fleet(host, *flags, login="", broker_flags=(), settings=""):
    broker = Broker(host, *broker_flags, settings=settings)
    host.env["NATS_URL"] = broker.url.replace("//", "//" + login)
    return broker, Runner(host, "--nats", host.env["NATS_URL"], *flags)


def submit(host, *words):
    return host.hutch("submit", "--detach", *words).stdout.strip()


def record_of(host, job):
    return next(record for record in json.loads(host.hutch("jobs", "--json").stdout) if record["id"] == job)


def test_a_job_takes_files_in_and_gives_a_folders_patch(host, image):
    start_fleet(host, "--ceiling", "offer")
    policy, data = ["--image", image, "--root", "--project-mode", "none"], random.randbytes(3 << 20)
    host.script("~/solve", "cd /testbed; md5sum < /in/data; echo three >> README; mv pkg pkg2; exit 3")
    puts = ["--put", f"{host.home}/solve:/tmp/solve", "--put", f"{host.write('~/data', data)}:/in/data"]
    result = host.hutch("submit", *policy, *puts, "--diff", "/testbed", "/tmp/solve", check=3)
    assert result.stdout.startswith(hashlib.md5(data).hexdigest())
    files = patched(host, host.hutch("jobs", "diff", result.stderr.split()[-1]).stdout.encode())
    assert files["README"][0] == b"one\ntwo\nthree\n" and "pkg2/a.py" in files and "pkg/a.py" not in files
    assert "has a folder /typo" in host.hutch("submit", *policy, "--diff", "/typo", "true").stderr
    for flags, words in (
        (["--diff", "/testbed"], "no image"),
        (["--diff", "testbed"], "absolute path"),
        (["--put", f"{host.home}/data:/usr/data"], "cannot put /usr/data"),
        (["--put", f"{host.home}/data"], "FILE:PATH"),
        (["--put", f"{host.home}:/tmp/home"], "a file"),
        (["--put", "missing:/tmp/file"], "missing"),
    ):
        result = host.hutch("submit", *flags, "echo", "ran", check=125)
        assert words in result.stderr and result.stdout == ""


def test_logs_follow_a_job_from_its_start_and_wait_gives_statuses(host):
    broker, _ = start_fleet(host)
    held = submit(host, "sh", "-c", "echo begun; until [ -e go ]; do sleep 0.05; done; echo late >&2; exit 4")
    fine, cancelled = submit(host, "true"), submit(host, "true")
    host.hutch("jobs", "cancel", cancelled)
    logs = host.spawn([HUTCH, "jobs", "logs", held])
    waiting = host.spawn([HUTCH, "jobs", "wait", cancelled, held, fine])
    assert logs.stdout.readline() == "begun\n" and waiting.stdout.readline() == f"{cancelled} 125\n"
    broker.crash()
    broker.start()
    host.write("go")
    assert waiting.stdout.read() == f"{held} 4\n{fine} 0\n" and waiting.wait() == 125
    assert "late\n" in logs.stderr.read() and logs.stdout.read() == "" and logs.wait() == 0
    again = host.hutch("jobs", "logs", held)
    assert (again.stdout, again.stderr) == ("begun\n", "late\n")
    assert "cancelled" in host.hutch("jobs", "logs", cancelled).stderr
    host.hutch("jobs", "wait", fine)
    host.hutch("jobs", "wait", fine, held, check=4)
    broker.ask("$JS.API.STREAM.PURGE.HUTCH_EVENTS")
    assert "no longer has" in host.hutch("jobs", "logs", held).stderr
    for words in (["logs", "nothing"], ["wait", fine, "nothing"]):
        assert "no job has the id nothing" in host.hutch("jobs", *words, check=125).stderr
    for words in (["wait"], ["logs", fine, held]):
        assert "usage" in host.hutch("jobs", *words, check=125).stderr


def test_a_job_past_its_time_gives_124(host):
    start_fleet(host, "--capacity", "3")
    polite = submit(host, "--timeout", "1s", "sh", "-c", "trap 'exit 0' TERM; sleep 1000 & wait")
    killed = submit(host, "--timeout", "1h", "sh", "-c", "kill $$")
    assert "time limit" in host.hutch("submit", "--timeout", "1s", "sleep", "1000", check=124).stderr
    assert host.hutch("jobs", "wait", polite, killed, check=124).stdout == f"{polite} 124\n{killed} 143\n"
    assert record_of(host, polite)["timed_out"] is True and record_of(host, killed)["timed_out"] is False


def test_a_percent_encoded_password(host):
    flags = ["--user", "me@work", "--pass", "made/up, 100%@:"]
    broker, _ = start_fleet(host, login="me%40work:made%2Fup%2C%20100%25%40%3A@", broker_flags=flags)
    assert host.hutch("submit", "echo", "ran").stdout == "ran\n"
    wrong = broker.url.replace("//", "//me%40work:wrong%21@")
    refusal = host.hutch("jobs", "--nats", wrong, check=125).stderr
    assert "Authorization" in refusal and "wrong" not in refusal


@pytest.mark.parametrize("limits", ["max_file: 32MB", "disk_max_stream_bytes: 4MB"])
def test_an_account_that_wants_a_size_for_each_stream(host, limits):
    account = f"jetstream {{ max_bytes_required: true, {limits} }}, users [{{ user: u, password: made-up }}]"
    broker, _ = start_fleet(host, login="u:made-up@", settings=f"accounts {{ A {{ {account} }} }}\nno_auth_user: u\n")
    small, large = host.write("~/small", "small"), host.write("~/large", bytes(5 << 20))
    assert host.hutch("submit", "--put", f"{small}:/tmp/file", "cat", "/tmp/file").stdout == "small"
    assert "--max-bytes" in host.hutch("submit", "--put", f"{large}:/tmp/file", "true", check=125).stderr
    assert broker.ask("$JS.API.STREAM.INFO.HUTCH_JOBS")["config"]["discard"] == "new"


def test_twenty_loud_commands_at_once_take_little_memory(host):
    """Some have an Idempotency-Key. The store takes each of those replies whole, at 24 MiB, but one at a time."""
    runner = Runner(host)
    runner.provision("a")
    before = peak_mebibytes(runner)
    script = "head -c 8M /dev/zero; touch /tmp/ran.$$; until [ $(ls /tmp/ran.* | wc -l) = 20 ]; do sleep 0.3; done"

    def call(number):
        connection, headers = dial(runner.api), {"Idempotency-Key": str(number)} if number % 2 else {}
        connection.request("POST", "/v1/agents/a/exec", json.dumps({"command": ["sh", "-c", script]}), headers)
        reply = json.load(connection.getresponse())
        connection.close()
        return reply["exit_code"], reply["truncated"], reply["stdout"] == "\0" * (4 << 20)

    with ThreadPoolExecutor(20) as pool:
        assert set(pool.map(call, range(20))) == {(0, True, True)}
    assert peak_mebibytes(runner) < before + 160


def test_long_output_is_exact_and_is_replayed(host):
    runner = Runner(host)
    runner.provision("a")
    text, noise = 'a€"\n😀' * 30_001, random.randbytes(200_000)
    host.write("text", text)
    host.write("noise", noise)
    request = {"command": ["sh", "-c", "cat text; cat noise >&2; echo >> runs"]}
    replies = [runner.call("POST", "/v1/agents/a/exec", request, key=key) for key in (None, "k", "k")]
    assert replies == [replies[0]] * 3 and host.path("runs").read_text() == "\n\n"
    assert replies[0]["stdout"] == text and "stdout_base64" not in replies[0] and not replies[0]["truncated"]
    assert base64.b64decode(replies[0]["stderr_base64"]) == noise
    assert runner.open("POST", "/v1/agents/a/exec", request, key="k").headers["Idempotent-Replayed"] == "true"


def test_on_a_full_disk_exec_works_and_says_that_output_was_cut(host):
    prefix, disk = small_disk(host, "r-state", "4m")
    runner = Runner(host, prefix=prefix)

    def post(path, body):
        curl = [*prefix, "curl", "-s", "--unix-socket", runner.api, f"http://x/v1/{path}", "-d", json.dumps(body)]
        return json.loads(host.call(curl).stdout)

    post("agents", {"id": "a"})
    assert not post("agents/a/exec", {"command": ["seq", "50000"]})["truncated"]
    fill_up(disk)
    assert post("agents/a/exec", {"command": ["echo", "short"]})["stdout"] == "short\n"
    cut = post("agents/a/exec", {"command": ["seq", "500000"]})  # Under the limit of a stream.
    assert cut["truncated"] and cut["exit_code"] == 0 and cut["stdout"].startswith("1\n2\n")
    (disk / "filler").unlink()
