"""--git-fetch, --git-push and --git-sign, with real git against real servers."""

import json
import re

import pytest

from harness import use_current_git
from lending import (
    BASIC,
    DUMP,
    GIT_SECRETS,
    LFS_TOKEN,
    REACH,
    SECRET,
    Forge,
    name_hosts,
    private_key_line,
    sealed,
    start_agent,
    start_forge,
    start_sshd,
    uses,
)
from live import CURL, Live
from terminal import Terminal

PUSH = ["--git-push", "agent/*"]


@pytest.fixture(params=["https", "ssh"])
def site(request, repo):
    """The project has a remote that wants credentials. Each helper writes down where it ran."""
    repo.forge = start_forge(repo, name_hosts(repo, "allowed.test", "storage.test"))
    repo.secrets = list(GIT_SECRETS)
    if request.param == "https":
        repo.base = "https://allowed.test/acme"
        repo.write("~/.git-credentials", f"https://user:{SECRET}@allowed.test\n")
        repo.script("~/bin/helper", 'pwd >> ~/places; exec git credential-store "$@"')
        repo.sh("git config --global credential.helper ~/bin/helper")
    else:
        port = start_sshd(repo)
        repo.base = f"ssh://work{repo.home}/forge/acme"
        keys = f"IdentityFile {repo.home}/.ssh/id\nUserKnownHostsFile {repo.home}/.ssh/known_hosts"
        repo.write("~/.ssh/config", f"Host work\nHostName allowed.test\nPort {port}\n{keys}\n")
        repo.script("~/bin/ssh-here", 'pwd >> ~/places; exec ssh -F ~/.ssh/config "$@"')
        link = {"href": "https://allowed.test/shop/info/lfs", "header": {"Authorization": f"RemoteAuth {LFS_TOKEN}"}}
        repo.script("~/server-bin/git-lfs-authenticate", f"echo '{json.dumps(link)}'")
        repo.sh("git config --global core.sshCommand ~/bin/ssh-here")
        repo.secrets.append(private_key_line(repo))
    repo.url = f"{repo.base}/shop.git"
    repo.sh(f"git remote add origin {repo.url}")
    repo.inside = lambda script, *flags, **options: sealed(repo, script, *flags, secrets=repo.secrets, **options)
    return repo


def refs(site, name="shop"):
    return site.sh(f"git -C ~/forge/acme/{name}.git for-each-ref --format='%(refname:short) %(subject)'").splitlines()


@pytest.mark.parametrize("version", ["the system's", "current"])
def test_fetch_and_push_work_with_the_users_credentials(site, version):
    if version == "current":
        use_current_git(site)
    git = ["--program", "git", "--env", "GIT_EXEC_PATH"] if version == "current" else []
    assert not site.can("git fetch", *git, denial="Could not resolve")
    site.inside(f"git fetch -q; git clone -q {site.url} /tmp/copy; git log -1 origin/main", "--git-fetch", *git)
    assert list(uses(site)) == [f"git-fetch {site.url}"]
    assert "--git-push" in site.inside("git push origin main:agent/x", "--git-fetch", *git, check=128).stderr

    work = "git switch -qc agent/a/b; head -c 4M /dev/urandom > big; git add big; git commit -qm big"
    site.inside(f"{work}; git push -qu origin HEAD; git push -q; git pull -q", *PUSH, *git)
    assert refs(site) == ["agent/a/b big", "main one"] and uses(site)[f"git-push {site.url}"] > 0
    assert site.sh("git rev-parse --abbrev-ref @{upstream}") == "origin/agent/a/b\n"
    assert set(site.path("~/places").read_text().split()) == {"/"}


@pytest.mark.parametrize(
    "push, said",
    [
        ("origin main", "pushes go only to agent/*; to permit this one: --git-push main"),
        ("origin main:agent/new main", "another ref of this push was refused"),
        ("origin main:refs/tags/agent/v1", "--git-push refs/tags/agent/v1"),
        ("origin :agent/old", "can't delete"),
        ("--mirror origin", "hutch: "),
        ("-o ci.skip origin main:agent/new", "push options"),
        ("OTHER main:agent/new", "project's own remotes"),
        ("origin 'refs/remotes/many/*:refs/heads/agent/*'", "at most 1000 refs"),
    ],
)
def test_any_other_push_is_refused_whole(site, push, said):
    site.sh("git push -q origin main:agent/old; head -c 3M /dev/urandom > big; git add big; git commit -qm two")
    site.sh("for n in $(seq 1001); do echo create refs/remotes/many/$n HEAD; done | git update-ref --stdin")
    if "many" not in push:
        site.sh("rm -r .git/refs/remotes/many")
    before = refs(site), refs(site, "other"), site.sh("find ~/forge -type f | sort")
    result = site.inside(f"! git push {push.replace('OTHER', site.base + '/other.git')} 2>&1", *PUSH)
    assert said in result.stdout and "hutch: blocked" in result.stderr
    assert before == (refs(site), refs(site, "other"), site.sh("find ~/forge -type f | sort"))


COMMIT = "git commit -q --allow-empty -m"


def start_live(site, *flags):
    """A sandbox obeys only its caller's namespace, so from here on all commands share the one that names the mocks."""
    holder = site.spawn(["sh", "-c", "echo; exec sleep infinity"])
    holder.stdout.readline()
    enter = f'exec nsenter -t {holder.pid} -U -m --preserve-credentials env -C "$PWD" "$@"'
    site.prefix = ["sh", "-c", enter, "sh"]
    return Live(site, *REACH, *flags)


@pytest.mark.parametrize("flags", [[], ["--allow", "storage.test"], ["--git-fetch"], ["--draft"]], ids=str)
def test_fetch_and_push_are_granted_live(site, flags):
    live = start_live(site, *flags)
    if "--git-fetch" not in flags:
        assert re.search("Could not resolve|response 403", live.run("git fetch")[1])
        assert live.grant("--git-fetch") == ""
    live.out("git fetch -q; git log -1 origin/main")
    assert "--git-push" in live.run("git push origin main:agent/x")[1]
    assert live.grant(*PUSH) == "" and "already has" in live.grant(*PUSH)
    live.out(f"{COMMIT} live; git push -q origin main:agent/x")
    assert "--git-push main" in live.run("git push origin main")[1] and refs(site) == ["agent/x live", "main one"]
    live.grant("--git-push", "main", "--ro", site.write("~/data/a"))
    live.out("git push -q origin main")
    assert "can't be taken back" in live.revoke("--git-fetch", check=125)
    reachable = live.run(f"{{ {DUMP.replace(chr(92) + chr(10), '').replace(chr(10), '; ')}; }} | tr -cd '[:print:]'")[1]
    assert "git fetch and push" in reachable and not any(secret in reachable for secret in site.secrets)
    assert "--git-push 'agent/*'" in site.hutch("ps").stdout
    assert [push["ref"] for push in live.finish()[0]["pushed"]] == ["refs/heads/agent/x", "refs/heads/main"]


@pytest.mark.parametrize("flags", [[], ["--allow", "storage.test"]], ids=str)
def test_the_exit_offers_what_makes_a_fetch_work(site, flags):
    said = site.run("! git fetch", *flags).stderr
    site.inside("git fetch -q", *flags, said.partition("for git: ")[2].split(";")[0])
    assert json.loads(site.hutch("why", "--json", site.url, check=1).stdout)["fix"] == "--git-fetch"


@pytest.mark.parametrize("authorities", ["GIT_SSL_CAINFO", "SSL_CERT_FILE"])
def test_a_fetch_waits_for_the_grant_that_works(site, authorities):
    site.env.pop("SSL_CERT_FILE" if authorities == "GIT_SSL_CAINFO" else "GIT_SSL_CAINFO")
    live = start_live(site, "--ask")
    live.begin("git fetch -q")
    (request,) = live.requests(1)
    assert request["fix"] == "--git-fetch" and "lends your credentials" in request["cautions"][-1]
    live.grant("--save", request["fix"])
    status, said = live.result()
    if site.url.startswith("ssh"):
        assert "run it again" in said
        status, said = live.run("git fetch -q")
    assert status == 0 and live.requests() == [], said
    live.out("git log -1 origin/main")
    live.finish()
    site.inside("git fetch -q")


@pytest.mark.parametrize("site", ["https"], indirect=True)
@pytest.mark.parametrize("upstream", ["storage.test", "allowed.test"])
def test_a_live_grant_works_beside_a_relay_that_intercepts(site, upstream):
    relay = f'upstream = "https://{upstream}"\nintercept = true\nroutes = ["GET /api"]\nsecret.env = "KEY"\n'
    site.profile("api", f'[relay.api]\n{relay}header = "Authorization: Basic {{secret}}"\nkey_env = "KEY"')
    site.env["KEY"] = BASIC
    live = start_live(site, "--ask", "-p", "api")
    live.begin("git fetch -q")
    live.grant(live.requests(1)[0]["fix"])
    assert live.result() == (0, "")
    live.out(f'curl -sS -H "Authorization: Basic $KEY" https://{upstream}/api')
    assert set(use["name"] for use in live.finish()[0]["credentials"]) == {f"git-fetch {site.url}", "relay api"}


@pytest.mark.parametrize("site", ["https"], indirect=True)
def test_always_saves_the_fetch(site):
    live = start_live(site, "--ask")
    live.begin("git fetch -q")
    live.requests(1)
    terminal = Terminal(site)
    terminal.enter("hutch requests")
    terminal.expect("always, for this project")
    terminal.enter("a")
    terminal.expect("saved in")
    assert live.result() == (0, "") and site.can("git fetch", *REACH)


@pytest.mark.parametrize("site", ["https"], indirect=True)
def test_a_live_grant_is_for_git_alone_and_the_command_cannot_ask_for_it(site):
    live = start_live(site, "--ask")
    for option in ("--git-fetch", "--git-push main"):
        assert "unknown option" in live.run(f"hutch request {option}")[1]
    send = "printf '%s\\0' {} | socat -t 20 - UNIX-CONNECT:/run/hutch/ask/socket,type=5"
    assert "takes a host, port or path" in live.out(send.format("git-push=main"))
    assert live.out(send.format("allow-address=127.0.0.2")) == "granted" and live.requests() == []
    live.grant("--git-fetch")
    # With the server's own certificate, and no credentials.
    live.begin(f"{CURL} --cacert $SSL_CERT_FILE '{site.url}/info/refs?service=git-upload-pack'")
    assert live.requests(1)[0]["fix"] == "--allow allowed.test"
    live.grant("--allow", "allowed.test")
    assert "401" in live.result()[1] and live.can("git fetch")


@pytest.mark.parametrize("site", ["https"], indirect=True)
def test_a_remote_that_the_command_set_is_not_lent_live(site):
    site.profile("open", "git.protect = false")
    live = start_live(site, "-p", "open")
    live.out(f"git remote set-url origin {site.base}/other.git")
    assert "hutch confirm" in live.grant("--git-fetch", check=125) and site.forge.requests == []


def colleague_pushes(site, branch, start="main"):
    forge = "git -C ~/forge/acme/shop.git"
    site.sh(f"{forge} update-ref refs/heads/{branch} $({forge} commit-tree -p {start} -m theirs main^{{tree}})")


def test_a_push_never_drops_someone_elses_commits(site):
    colleague_pushes(site, "agent/theirs")
    force = "git push -qf origin HEAD:agent/theirs"
    result = site.inside(f"git fetch -q; {COMMIT} mine; ! {force}", *PUSH)
    assert "--git-push +agent/theirs" in result.stderr and "agent/theirs theirs" in refs(site)
    assert site.last_report()["pushed"] == []

    # Its own commits on top of theirs can be rewritten, in a later run too.
    site.inside(f"git reset -q --hard origin/agent/theirs; {COMMIT} first; {force}", *PUSH)
    site.inside(f"{COMMIT} second --amend; {force}; git reset -q --hard HEAD~2; ! {force}", *PUSH)
    assert "agent/theirs second" in refs(site)
    site.inside(force, "--git-push", "+agent/theirs")
    assert "agent/theirs one" in refs(site)


def test_its_own_branch_can_be_rewritten_until_someone_builds_on_it(site):
    rewrite = f"{COMMIT} again --amend; git push -qf origin HEAD:agent/own"
    result = site.inside(f"{COMMIT} mine; git push -q origin HEAD:agent/own; {rewrite}", *PUSH)
    tip = site.sh("git rev-parse HEAD").strip()
    first, second = site.last_report()["pushed"]
    assert f"hutch: pushed agent/own to {site.url}: new, at {first['to'][:12]}" in result.stderr and not first["from"]
    assert second == {"remote": site.url, "ref": "refs/heads/agent/own", "from": first["to"], "to": tip}
    colleague_pushes(site, "agent/own", "agent/own")
    assert "would drop commits" in site.inside(f"git fetch -q; {rewrite}", *PUSH, check=1).stderr
    assert "agent/own theirs" in refs(site)


def test_a_rewritten_history_inside_is_no_evidence(site):
    colleague_pushes(site, "agent/theirs")
    graft = "echo $(git rev-parse HEAD origin/agent/theirs) > .git/info/grafts"
    site.inside(f"git fetch -q; {COMMIT} mine; {graft}; ! git push -qf origin HEAD:agent/theirs", *PUSH)
    assert "agent/theirs theirs" in refs(site)


def test_only_the_remote_that_the_user_pushes_to_takes_pushes(site):
    other = f"{site.base}/other.git"
    site.sh(f"git remote add upstream {other}")
    push = "git push -q upstream main:agent/x"
    result = site.inside(f"git fetch -q upstream; git push -q origin main:agent/x; ! {push}", *PUSH)
    assert f"hutch confirm {other}" in result.stderr
    site.run("git remote remove origin")
    site.inside(f"! {push}", *PUSH)
    assert refs(site, "other") == ["main one"]
    site.hutch("confirm", other)
    site.inside(push, *PUSH)
    assert refs(site, "other") == ["agent/x one", "main one"]


def test_a_login_in_the_remotes_url_is_lent_from_outside(repo):
    start_forge(repo, name_hosts(repo, "allowed.test"))
    repo.sh(f"git remote add origin https://user:{SECRET}@allowed.test/acme/shop.git")
    sealed(repo, "git fetch -q; git push -qu origin main:agent/x", *PUSH, secrets=GIT_SECRETS)
    assert refs(repo) == ["agent/x one", "main one"] and SECRET in repo.sh("git remote -v")


def test_a_remote_that_a_run_added_earns_nothing_until_it_is_confirmed(site):
    other = f"{site.base}/other.git"
    site.run(f"git remote add fork {other}")
    result = site.inside("git fetch -q origin; ! git fetch fork && ! git push fork main:agent/x", *PUSH)
    assert f"hutch confirm {other}" in result.stderr and refs(site, "other") == ["main one"]
    assert "not the URL" in site.hutch("confirm", "fork", check=125).stderr
    site.run(f"hutch confirm {other} || true", "--undo")
    assert site.hutch("confirm").stdout.count(" no\n") == 2
    site.hutch("confirm", "--fetch", other)
    assert "no credentials" not in site.inside("git fetch -q fork; ! git push fork main:agent/x", *PUSH).stderr
    site.hutch("confirm", other)
    assert site.inside("git push -q fork main:agent/x", *PUSH).stderr.startswith(f"hutch: pushed agent/x to {other}")
    assert refs(site, "other") == ["agent/x one", "main one"]


def test_a_changed_remote_earns_nothing_in_that_run_or_later(site):
    site.profile("open", "[git]\nprotect = false\n")
    site.inside(f"git remote set-url origin {site.base}/other.git; ! git fetch", *PUSH, "-p", "open")
    assert "hutch confirm" in site.inside("! git push origin main:agent/x", *PUSH).stderr
    assert refs(site, "other") == ["main one"] and not site.path("~/places").exists()


class Redirecting(Forge):
    """As GitLab, which wants the ending .git. The repository "moved" is now another."""

    def answer(self):
        name, _, rest = self.path.removeprefix("/acme/").partition("/")
        if name.endswith(".git") or (self.server.asks_first and not self.headers["Authorization"]):
            super().answer()
        elif self.command == "GET":
            self.reply(b"", 301, Location=f"https://allowed.test/acme/{name.replace('moved', 'other')}.git/{rest}")
        else:
            self.reply(b"", 404)


@pytest.mark.parametrize("asks_first", [False, True])
def test_a_redirect_to_the_same_repository_is_followed_and_no_other(repo, asks_first):
    forge = start_forge(repo, name_hosts(repo, "allowed.test"), Redirecting)
    forge.asks_first = asks_first
    repo.write("~/.git-credentials", f"https://user:{SECRET}@allowed.test\n")
    repo.sh("git config --global credential.helper store")
    repo.sh("git remote add origin https://allowed.test/acme/shop; git remote add old https://allowed.test/acme/moved")
    script = f"git fetch -q origin; {COMMIT} two; git push -q origin HEAD:agent/x; ! git push -q origin main"
    result = sealed(repo, f"{script}; ! git fetch -q old", *PUSH, secrets=GIT_SECRETS)
    assert refs(repo) == ["agent/x two", "main one"] and "pushes go only to agent/*" in result.stderr
    assert "has moved" in result.stderr and "hutch confirm https://allowed.test/acme/other.git" in result.stderr
    assert not [request for request in forge.requests if "other" in request[1]]


@pytest.mark.parametrize(
    "site, url, folder",
    [
        ("ssh", "work:{home}/forge/acme/My%20Shop", "My%20Shop"),
        ("ssh", "ssh://work{home}/forge/acme/My%20B%C3%BCro", "My Büro"),
        ("https", "https://allowed.test/acme/My%20Shop.git", "My%20Shop"),
    ],
    indirect=["site"],
)
def test_a_remotes_path_may_have_escapes(site, url, folder):
    """Azure's have. The server gets the path that git alone would send."""
    site.sh(f"ln -s shop.git ~/forge/acme/'{folder}.git'; git remote set-url origin {url.format(home=site.home)}")
    site.sh("git ls-remote origin")
    site.inside(f"git fetch -q; git log -1 origin/main; {COMMIT} two; git push -q origin HEAD:agent/x", *PUSH)
    assert refs(site) == ["agent/x two", "main one"]


@pytest.mark.parametrize("escape", ["%27", "%3B", "%24", "%0A"])
def test_no_escape_in_a_remotes_path_reaches_a_shell(repo, escape):
    repo.sh(f"git remote add origin ssh://allowed.test/acme/a{escape}b")
    assert "no https or ssh remote" in repo.run("true", "--git-fetch").stderr


def test_the_projects_config_never_runs_outside(site):
    plant = f"touch {site.home}/planted; false"
    site.sh(f"git config credential.helper '!{plant}'; git config core.sshCommand '{plant}'")
    site.inside("git fetch -q", "--git-fetch")
    assert not site.path("~/planted").exists()
    assert "could write" in site.refusal("--git-fetch", "--rw", site.home / "bin")


def test_the_users_url_rules_apply(site):
    site.sh(f"git config --global url.{site.base}/.insteadOf forge:; git remote set-url origin forge:shop.git")
    site.inside("git fetch -q; git push -q origin main:agent/x", *PUSH)
    assert "agent/x one" in refs(site)
    assert site.plan(*PUSH)["git"]["remotes"] == [{"url": site.url, "push": True}]


def test_lfs_objects_go_both_ways(site):
    site.sh("git lfs install; git lfs track '*.bin'; head -c 2M /dev/urandom > a.bin; git add -A; git commit -qm lfs")
    assert "--git-push main" in site.inside("! git push origin main", *PUSH).stderr and not site.forge.objects
    again = f"git clone -qb agent/lfs {site.url} /tmp/copy; cmp a.bin /tmp/copy/a.bin"
    site.inside(f"git push -q origin main:agent/lfs; {again}", *PUSH)
    assert list(site.forge.objects.values()) == [site.path("a.bin").read_bytes()]
    site.inside("! git lfs push --all origin main", "--git-fetch")
    assert "not change them" in site.inside("! git lfs lock a.bin", *PUSH).stderr


def test_lfs_works_after_a_live_grant(site):
    site.sh("git lfs install; git lfs track '*.bin'; head -c 2K /dev/urandom > a.bin; git add -A; git commit -qm lfs")
    live = start_live(site)
    live.grant(*PUSH)
    live.out(f"git push -q origin main:agent/lfs && git clone -qb agent/lfs {site.url} /tmp/copy")
    assert live.can("cmp a.bin /tmp/copy/a.bin") and len(site.forge.objects) == 1


def test_missing_credentials_are_named(site):
    site.sh("rm -f ~/.git-credentials ~/.ssh/id")
    said = site.inside("! git fetch 2>&1", "--git-fetch").stdout
    assert ("credential helper has no password" if site.url.startswith("https") else "Permission denied") in said


def test_flags_that_cannot_work_say_so(repo):
    assert "no https or ssh remote" in repo.run("true", "--git-fetch").stderr
    assert "pattern such as" in repo.refusal("--git-push", "a b")
    assert "forbids network" in repo.refusal("--git-fetch", "-p", "restricted")
    assert "--host-network" in repo.refusal("--git-sign", "--host-network")
    repo.sh("git config --global gpg.format ssh; git config user.signingKey ~/key")
    assert "names no key" in repo.refusal("--git-sign")


@pytest.mark.parametrize("key", ["ssh file", "ssh agent", "openpgp"])
def test_commits_and_tags_are_signed_outside(repo, key):
    if key == "openpgp":
        repo.cleanup.callback(repo.sh, "gpgconf --kill all")
        repo.sh("gpg --batch --passphrase '' --quick-generate-key 'Test User <user@example.org>' ed25519")
        secret = repo.sh("cat ~/.gnupg/private-keys-v1.d/*").partition("(d")[2].strip(" \n#")[:24]
    else:
        repo.sh(
            """ssh-keygen -qt ed25519 -N '' -f ~/key; echo "user@example.org $(cat ~/key.pub)" > ~/signers
            git config --global gpg.format ssh; git config --global user.signingKey '~/key'
            git config --global gpg.ssh.allowedSignersFile ~/signers"""
        )
        secret = private_key_line(repo, "~/key")
    if key == "ssh agent":
        start_agent(repo, "~/key")
        repo.sh('rm ~/key; git config --global user.signingKey "key::$(cat ~/key.pub)"')
    other = "echo text | /run/hutch/bin/git-sign --status-fd=2 -bsau any"
    script = f"git commit -q --allow-empty -m signed; git tag -sm tag v1; ! {other}"
    assert "only commits and tags" in sealed(repo, script, "--git-sign", secrets=[secret]).stderr
    repo.sh("git verify-commit HEAD; git verify-tag v1")
    assert uses(repo) == {"git-sign": 2}
