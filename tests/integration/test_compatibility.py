"""What each release stored and printed, in tests/compatibility, opens and holds in this one."""

import json
import re
import shutil

import pytest

from e2b_client import E2b
from harness import SOURCE, Host, with_mounts
from lending import REACH, name_hosts
from runners import Runner
from servers import Web, serve
from trees import lines

FOR_EVER = ["--retain-time", "9000d"]  # The stored events grow older with the calendar.


def unpacked(request, tmp_path_factory):
    """The machine that the release left. Its commands see it at the path that it had then."""
    mount = tmp_path_factory.mktemp("c")
    host = Host(mount / "fixture")
    host.call(["tar", "xpzf", request.param, "--xattrs", "-C", host.root])
    # Checkpoints expire by the times of their records.
    host.call(["find", host.root, "-name", "checkpoints.json", "-exec", "touch", "{}", "+"])
    # A project is known by when its folders were made, which unpacking can't keep.
    host.call(["find", host.root, "-path", "*/projects/*/identity", "-delete"])
    no_ids = "[ ! -e /etc/subuid ] || mount --bind /dev/null /etc/subuid"  # A user namespace can't map them.
    host.prefix = with_mounts(f"{no_ids}; mount --bind {mount} /mnt; cd /mnt/fixture/home/project")
    host.env.update(HOME="/mnt/fixture/home", MODEL_KEY="fake")
    yield host
    host.close()


@pytest.fixture(params=sorted((SOURCE / "tests/compatibility").glob("*.tar.gz")), ids=lambda path: path.name)
def old(request, tmp_path_factory):
    yield from unpacked(request, tmp_path_factory)


@pytest.fixture(params=sorted((SOURCE / "tests/compatibility/changes").glob("*.tar.gz")), ids=lambda path: path.name)
def changed(request, tmp_path_factory):
    yield from unpacked(request, tmp_path_factory)


@pytest.fixture(params=sorted((SOURCE / "tests/compatibility/stores").glob("*.tar.gz")), ids=lambda path: path.name)
def stocked(request, tmp_path_factory):
    yield from unpacked(request, tmp_path_factory)


def stored(host, name):
    return json.loads(host.path(f"~/{name}.json").read_text())


def assert_has_fields(new, old, place="."):
    """Every field is still there, with a value of the same type."""
    if isinstance(old, dict):
        for key, value in old.items():
            assert key in new, place + key
            assert_has_fields(new[key], value, f"{place}{key}.")
    elif isinstance(old, list) and old and isinstance(old[0], dict):
        assert set().union(*old) <= set().union(*new), place
    else:
        assert type(new) is type(old) or {type(new), type(old)} == {int, float}, place


def test_commands_and_flags_remain(old):
    for command, text in stored(old, "help").items():
        assert set(re.findall(r" --?[a-zC][a-z-]*[ ,]", text)) <= set(
            re.findall(r" --?[a-zC][a-z-]*[ ,]", old.hutch(command, "--help").stdout)
        )


def test_profiles_mean_the_same_and_plan_and_report_keep_their_fields(old):
    then, now = stored(old, "plan"), old.plan("-p", "every-key")
    assert_has_fields(now, then)
    assert (now["version"], now["base"], now["limits"]["memory"]) == (
        then["version"],
        then["base"],
        then["limits"]["memory"],
    )
    assert all(now["network"][key] == then["network"][key] for key in then["network"] if key != "relays")
    # The rest depends on the machine, and git's config has become a private copy.
    same = [
        grant
        for grant in then["grants"]
        if grant["path"].startswith("/mnt/") and not grant["path"].endswith("/.git/config")
    ]
    assert all(any(grant.items() <= other.items() for other in now["grants"]) for grant in same)
    old.run("getent ahostsv4 c.example || true", "-p", "every-key", "--report", "~/now.json")
    assert_has_fields(stored(old, "now"), stored(old, "report"))
    assert stored(old, "now")["denied"] == stored(old, "report")["denied"]


def test_copies_of_its_built_in_profiles_still_run(old):
    old.env.update(OPENAI_API_KEY="fake")
    for path in old.path("~/built-in").iterdir():
        assert old.out("echo ran", "-p", f"~/built-in/{path.name}") == "ran"


def test_state_opens_whole_and_its_old_mount_points_go(old):
    assert old.out("cat ~/.cache/tool/file", "-p", "every-key") == "kept"
    old.write("~/.claude/settings.json", '{"model": "mine"}')
    assert json.loads(old.out("cat ~/.claude/settings.json", "-p", "claude")) == {"theme": "light", "model": "mine"}
    for agent in ("claude", "codex", "gemini"):
        assert old.out(f"cat ~/.{agent}/history; find ~/.{agent} -type f -empty", "-p", agent) == "kept"


def test_a_draft_shows_continues_and_lands(old):
    assert re.findall(r"^ (\w+) +(\w+) ", old.hutch("diff", "--stat", "d").stdout, re.M)[:3] == [
        ("new", "added"),
        ("changed", "changed"),
        ("deleted", "deleted"),
    ]
    assert old.out("cat changed; ls deleted || true", "--draft", "--name", "d") == "new"
    # Unpacking gave the other two new inodes, which is rightly a conflict.
    old.hutch("apply", "d", "added")
    assert old.path("added").read_text() == "new\n"


def test_the_runners_store_opens_whole(old):
    old.prefix, old.env["HOME"] = [], str(old.home)
    runner, events = Runner(old, *FOR_EVER), stored(old, "events")
    assert runner.events()[: len(events)] == events
    assert runner.call("GET", "/v1/agents/a")["state"] == "lost"
    assert runner.open("POST", "/v1/agents/a/messages", {"to": "a"}, key="once").headers["Idempotent-Replayed"]


def test_a_runs_checkpoints_show_and_go_back(changed):
    assert "+run" in changed.hutch("diff", "r", "--from", "turn-1").stdout
    changed.hutch("undo", "r")
    assert changed.sh("git status -s; git fsck") == ""


def test_a_drafts_commits_and_checkpoints_land(changed, request):
    later = "made\n" if "fb8b8dc" in request.node.name else ""  # Only its drafts show what the host made later.
    assert "run" not in changed.hutch("diff", "d").stdout
    changed.hutch("fork", "d", "earlier", "--from", "turn-1")
    assert changed.out("ls; git log --format=%s", "--draft", "--name", "earlier") == f"file\ngone\n{later}draft\none"
    changed.hutch("apply", "--merge", "d")
    assert changed.path("file").read_text() == lines(20, at_2="draft", at_19="run")
    assert changed.sh("ls; git log --format=%s; git fsck --no-dangling") == "added\nfile\nmade\ndraft\none\n"


def test_held_changes_carry_on_and_land(changed):
    script = "cat .claude/* .envrc"
    assert changed.out(script) == "held\nheld"
    changed.hutch("apply", "h", ".claude", ".envrc")
    assert changed.sh(script) == "held\nheld\n"


def test_a_saved_profile_applies_and_grows(stocked):
    assert stocked.can("grep saved ~/data/file") and not stocked.can("cat ~/data/file", "--no-saved")
    stocked.hutch("grant", "--save", "--allow", "later.test")
    for place in ("saved.test", "later.test", "localhost:5432", "~/data/file"):
        stocked.hutch("why", place)
    stocked.hutch("why", "other.test", check=1)


def test_an_image_runs_with_what_root_changed_in_it(stocked):
    image = stored(stocked, "image")
    shutil.copy("/bin/busybox", stocked.project)

    def inside(script, *flags):
        return stocked.hutch("run", "--image", image, *flags, "--", "./busybox", "sh", "-c", script).stdout.split()

    read = "for name in kept changed added deleted; do ./busybox cat /etc/$name || echo none; done"
    assert inside(read) == ["image", "root", "root", "none"]
    assert inside(f"echo later > /etc/kept; {read}", "--root") == ["later", "root", "root", "none"]
    stocked.hutch("images", "reset", image)
    assert inside(read) == ["image", "image", "none", "image"]


def test_a_login_is_renewed_with_its_token_and_stays_outside(stocked):
    tokens = stored(stocked, ".local/state/hutch/v1/logins/claude/tokens")

    class Vendor(Web):
        def answer(self):
            if self.path.endswith("/token") and tokens["refresh_token"].encode() in self.body:
                self.reply(b'{"access_token": "renewed", "expires_in": 3600}', Content_Type="application/json")
            else:
                self.reply(b"{}", 200 if self.headers["Authorization"] == "Bearer renewed" else 401)

    stocked.env["HOME"] = str(stocked.home)
    serve(stocked, Vendor, port=443, tls=name_hosts(stocked, "api.anthropic.com", "platform.claude.com"))
    script = """cat ~/.claude/.credentials.json; token=$(grep -o 'sk-ant-oat[^"]*' ~/.claude/.credentials.json)
        curl -sSf -H "Authorization: Bearer $token" https://api.anthropic.com/api/oauth/profile"""
    said = stocked.out(script, "-p", "claude", *REACH)
    assert tokens["access_token"] not in said and tokens["refresh_token"] not in said


def test_a_runners_labels_drafts_and_snapshots_remain(stocked, tmp_path_factory):
    assert "+++ b/by-a" in stocked.hutch("diff").stdout
    stocked.prefix, stocked.env["HOME"] = [], str(stocked.home)
    runner, red = E2b(stocked, *FOR_EVER, runtime=tmp_path_factory.mktemp("r")), stored(stocked, "red")
    assert red and runner.call("GET", "/v1/events?label=team=red") == red
    copy = runner.create(templateID="ready")["E2b_Sandbox_Id"]
    assert runner.exec(copy, "cat ~/file")["stdout"] == "kept\n"
