"""The github add-on, with the real gh against a mock."""

import io
import json
import re
import shlex
import zipfile
from urllib.parse import parse_qs

import pytest

from lending import GIT_SECRETS, SECRET, SIGNATURE, Forge, name_hosts, sealed, start_forge, uses

OWNERS = {"R_shop": "acme/shop", "PR_7": "acme/shop", "I_3": "acme/shop", "R_other": "acme/other", "I_9": "acme/other"}
ADDRESS = "https://github.com/acme/shop"
PULL = {"id": "PR_7", "number": 7, "title": "Mend the till", "url": f"{ADDRESS}/pull/7", "state": "OPEN"}
ISSUE = {"id": "I_3", "number": 3, "title": "The till jams", "url": f"{ADDRESS}/issues/3", "state": "OPEN"}
REPOSITORY = {
    "id": "R_shop",
    "name": "shop",
    "owner": {"login": "acme"},
    "hasIssuesEnabled": True,
    "viewerPermission": "WRITE",
    "defaultBranchRef": {"name": "main"},
    "pullRequest": PULL,
    "pullRequests": {"nodes": [PULL], "totalCount": 1},
    "issue": {"__typename": "Issue", **ISSUE},
    "issues": {"nodes": [ISSUE], "totalCount": 1},
}

API = "https://api.github.com"
FAILED = {"status": "completed", "conclusion": "failure"}
RUN = {"id": 5, "workflow_id": 2, "jobs_url": f"{API}/repos/acme/shop/actions/runs/5/jobs", **FAILED}
JOB = {"id": 6, "run_id": 5, "name": "build", "steps": [{"name": "test", "number": 1, **FAILED}], **FAILED}
REST = {
    "/repos/acme/shop/actions/runs/5": RUN,
    "/repos/acme/shop/actions/runs/5/jobs": {"total_count": 1, "jobs": [JOB]},
    "/search/issues": {"total_count": 1, "items": [{**ISSUE, "repository_url": f"{API}/repos/acme/shop"}]},
}


def run_logs():
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("build/1_test.txt", "the till is on fire\n")
    return data.getvalue()


class GitHub(Forge):
    def answer(self):
        path, _, query = self.path.partition("?")
        if self.headers["Host"] == "github.com":
            super().answer()
        elif self.headers["Host"] == "results.test":
            self.reply(b"", 307, Location=f"https://storage.test/5.zip?sig={SIGNATURE}")
        elif self.headers["Host"] == "storage.test":
            self.reply(run_logs() if query == f"sig={SIGNATURE}" else b"")
        elif self.headers["Authorization"] != f"Bearer {SECRET}":
            self.reply(b"{}", 401)
        elif path.endswith("/logs"):
            self.reply(b"", 302, Location=f"https://results.test/runs/5?sig={SIGNATURE}")
        elif path.endswith("/labels"):
            page = int(parse_qs(query).get("page", ["1"])[0])
            pages = {"first": 1, **({"next": page + 1} if page < 3 else {})}
            links = [f'<{API}/repositories/41/labels?page={number}>; rel="{name}"' for name, number in pages.items()]
            self.reply(b'[{"name": "page %d"}]' % page, Content_Type="application/json", Link=", ".join(links))
        elif path == "/graphql":
            self.reply(json.dumps({"data": self.data(**json.loads(self.body))}).encode())
        else:
            self.reply(json.dumps(REST.get(path, {"name": "shop"})).encode(), Content_Type="application/json")

    def data(self, query, variables):
        if "HutchOwner" in query:
            return {"node": {"repository": {"nameWithOwner": OWNERS[variables["id"]]}}}
        if "createPullRequest" in query:
            return {"createPullRequest": {"pullRequest": PULL}}
        if "addPullRequestReview" in query:
            return {"addPullRequestReview": {"clientMutationId": ""}}
        if "addComment" in query:
            return {"addComment": {"commentEdge": {"node": {"url": f"{ADDRESS}/issues/3#comment"}}}}
        if "enumValues" in query:
            return {"SearchType": {"enumValues": [{"name": "ISSUE"}, {"name": "ISSUE_ADVANCED"}]}}
        if "__type(" in query:
            return {alias: {"fields": []} for alias in re.findall(r"(\w+): __type", query)}
        if "search(" in query:
            return {
                "search": {"nodes": [PULL], "issueCount": 1},
                **({"repository": REPOSITORY} if "repository(" in query else {}),
            }
        if "repository(" not in query:
            return {"viewer": {"login": "user"}}
        return {(re.findall(r"(\w+): repository\(", query) or ["repository"])[0]: REPOSITORY}


@pytest.fixture
def github(repo):
    server = start_forge(repo, name_hosts(repo, "github.com", "api.github.com", "results.test", "storage.test"), GitHub)
    repo.write("~/.config/gh/hosts.yml", f"github.com:\n  oauth_token: {SECRET}\n  user: user\n")
    repo.sh(f"git remote add origin {ADDRESS}.git; git config --global credential.helper '!gh auth git-credential'")
    return server


def inside(repo, script, *flags):
    return sealed(repo, script, "-p", "github", "--git-push", "agent/*", *flags, secrets=GIT_SECRETS)


def refused(*commands):
    """A script in which the gateway must refuse each."""
    return "".join(f"if {command} >/tmp/said 2>&1; then exit 9; fi; grep -q 403 /tmp/said\n" for command in commands)


def test_the_work_ends_in_a_push_and_a_pull_request(repo, github):
    result = inside(
        repo,
        """git fetch -q; git switch -qc agent/till; git commit -q --allow-empty -m mend; git push -qu origin HEAD
        gh pr create --title 'Mend the till' --body 'It jammed.'
        gh issue comment 3 --body Done; gh pr comment 7 --body Ready
        gh api repos/acme/shop/issues/3/comments -f body=Again""",
    )
    assert f"{ADDRESS}/pull/7" in result.stdout and result.stderr.count("hutch:") == 1
    assert result.stderr.startswith(f"hutch: pushed agent/till to {ADDRESS}.git: new")
    sent = b"".join(request[3] for request in github.requests)
    assert all(text in sent for text in (b"It jammed.", b"Done", b"Ready", b"Again"))
    assert uses(repo)["relay github"] >= 4


@pytest.mark.parametrize(
    "command, shown",
    [
        ("pr list", "Mend the till"),
        ("pr list --author user --search 'till in:title'", "Mend the till"),
        ("pr view 7", "Mend the till"),
        ("pr view 7 --comments", ""),
        ("pr view 7 --json commits,files,reviews,statusCheckRollup,headRepository,mergeCommit,title", "Mend the till"),
        ("pr status", "acme/shop"),
        ("pr diff 7", "shop"),
        ("issue list", "The till jams"),
        ("issue view 3", "The till jams"),
        ("repo view --json name,defaultBranchRef,parent,languages", "main"),
        ("api repos/Acme/Shop/contents/file", "shop"),
    ],
)
def test_gh_reads_the_projects_repository(repo, github, command, shown):
    assert shown in inside(repo, f"gh {command}").stdout and repo.last_report()["denied"] == []


def graphql(query):
    return f"gh api graphql -f query={shlex.quote(query)}"


OWN = 'repository(owner: "acme", name: "shop")'


def test_nothing_else_reaches_github(repo, github):
    commands = [
        "gh pr list -R acme/other",
        "gh api repos/acme/other",
        "gh api repos/acme/shop/../other",
        "gh api user/repos",
        "gh api -X DELETE repos/acme/shop",
        "gh api -X PUT repos/acme/shop/pulls/7/merge",
        "gh api repos/acme/shop/keys -f key=k",
        "gh gist create file",
        graphql('mutation { mergePullRequest(input: {pullRequestId: "PR_7"}) { clientMutationId } }'),
        graphql('mutation { addComment(input: {subjectId: "I_9", body: "x"}) { clientMutationId } }'),
        graphql('mutation { createPullRequest(input: {repositoryId: "R_other"}) { clientMutationId } }'),
        graphql('{ node(id: "R_other") { id } }'),
        graphql("{ viewer { repositories(first: 9) { nodes { name } } } }"),
        graphql('{ viewer { repository(name: "other") { description } } }'),
        graphql(
            f"{{ {OWN} {{ ...f }} }} fragment f on Repository {{ nodes: parent {{ issues {{ totalCount }} }} }} }}"
        ),
        graphql(f"{{ {OWN} {{ ...f }} }} fragment f on Repository {{ ...f }}"),
        graphql(f"{{ {OWN} {{ tempCloneToken }} }}"),
        graphql('query($n: String = "other") { repository(owner: "acme", name: $n) { id } }'),
        graphql('{ search(query: "repo:acme/shop OR password", type: ISSUE) { issueCount } }'),
        graphql("query($q: String!) { search(query: $q, type: ISSUE) { issueCount } }")
        + " -f 'q=\"a repo:acme/shop b\"'",
    ]
    result = inside(
        repo, "".join(f"if {command} 2>/tmp/said; then exit 9; fi; grep -c 403 /tmp/said; " for command in commands)
    )
    assert len(result.stdout.splitlines()) >= len(commands)
    assert all(b"HutchOwner" in body or b"__type" in body or path == "/" for _, path, _, body in github.requests)


def test_a_remote_that_a_run_added_is_not_the_projects(repo, github):
    repo.run("git remote add upstream https://github.com/acme/other")
    assert "hutch confirm" in inside(repo, "gh api repos/acme/shop; ! gh api repos/acme/other").stderr


def test_only_listed_routes_are_read_and_only_the_push_remote_is_written(repo, github):
    repo.sh("git remote add upstream https://github.com/acme/other.git")
    secret = ["secret-scanning/alerts", "security-advisories", "actions/variables", "hooks", "keys"]
    mutation = """gh api graphql -f query='mutation { addComment(input: {subjectId: "%s"}) { clientMutationId } }'"""
    script = ["gh api repos/acme/shop/pulls/7/files", "gh api repos/acme/other/issues", mutation % "I_3"]
    script += [f"if gh api repos/acme/shop/{route}; then exit 1; fi" for route in secret]
    writes = [mutation % "I_9", "gh api repos/acme/other/issues/9/comments -f body=x"]
    inside(repo, "\n".join(script + [f"if {write}; then exit 1; fi" for write in writes]))
    assert not [request for request in github.requests if request[1].endswith((*secret, "9/comments"))]
    repo.hutch("confirm", "https://github.com/acme/other.git")
    inside(repo, "\n".join(writes))


def paths(github):
    return [request[1] for request in github.requests if request[1] not in ("/", "/graphql")]


def test_a_name_may_have_a_slash_or_brackets(repo, github):
    names = ["branches/agent%2Fx", "contents/app/[id]/page.tsx", "contents/app/%5Bid%5D/page.tsx"]
    script = "".join(f"gh api 'repos/acme/shop/{name}'\n" for name in names)
    script += refused("gh api repos/acme/shop%2Fkeys", "gh api repos/acme/shop/issues/3%3F/comments -f a=b")
    inside(repo, script)
    assert paths(github) == [f"/repos/acme/shop/{name}" for name in (names[0], names[2], names[2])]


def test_later_pages_are_asked_for_by_the_repositorys_name(repo, github):
    script = "gh api --paginate repos/acme/shop/labels --jq '.[].name'\n" + refused("gh api repositories/42/labels")
    assert inside(repo, script).stdout == "page 1\npage 2\npage 3\n"
    assert all(path.startswith("/repos/acme/shop/labels") for path in paths(github))


def test_a_runs_log_comes_from_storage_that_stays_closed(repo, github):
    script = """gh run view 5 --log-failed; gh api -H 'X-Note: mine' repos/acme/shop/actions/runs/5/logs >/dev/null
        if curl -sS https://storage.test/upload -d mine; then exit 9; fi"""
    result = inside(repo, script)
    assert "the till is on fire" in result.stdout and "--allow storage.test" in result.stderr
    elsewhere = [request for request in github.requests if request[2]["Host"].endswith(".test")]
    assert [request[2]["Host"] for request in elsewhere] == ["results.test", "storage.test"] * 2
    assert {name for request in elsewhere for name in request[2]} == {"Host", "User-Agent", "Accept-Encoding"}
    logged = [json.loads(line) for line in (repo.root / "net.log").read_text().splitlines()]
    assert {entry["host"] for entry in logged if entry.get("credentials")} == {"api.github.com"}

    denied = inside(repo, refused("gh api repos/acme/shop/actions/runs/5/logs"), "--deny", "storage.test")
    assert "the rule storage.test denies" in denied.stderr


def search(query):
    return f"gh api -X GET search/issues -f q={shlex.quote(query)}"


def test_searches_work_in_any_language(repo, github):
    script = "gh search issues --repo acme/shop 'größe' 'CORS ERROR'; gh issue list --search 'größe 尺寸 NOTE'\n"
    result = inside(repo, script + search('( a OR "b → c" ) repo:Acme/Shop label:büro'))
    assert result.stdout.count("The till jams") == 2 and repo.last_report()["denied"] == []
    queries = [parse_qs(path.partition("?")[2])["q"][0] for path in paths(github)]
    assert "größe" in queries[0] and queries[1] == '( a OR "b → c" ) repo:Acme/Shop label:büro'
    assert any("größe 尺寸 NOTE".encode() in request[3] for request in github.requests)


def test_no_search_reaches_another_repository(repo, github):
    tails = ["repo:acme/other", "org:acme", "OR x", "OR(x )", "( a )OR( b )", "x)( OR y", "uſer:acme", "ＯＲ x"]
    queries = [f"repo:acme/shop {tail}" for tail in tails]
    queries += [f"{head} repo:acme/shop {tail}" for head, tail in ("“”", '""', "()", ("NOT", ""), ("label:", ""))]
    commands = ["gh search issues password", "gh search issues --repo acme/other x", *map(search, queries)]
    commands += [f"gh api 'search/issues?q=repo:acme/shop&{more}'" for more in ("q=x", "%71=x", "q%5B%5D=x")]
    commands += ["gh api -X GET 'search/issues?q=repo:acme/shop' --input file"]
    inside(repo, refused(*commands) + search("repo:acme/shop x"))
    assert paths(github) == ["/search/issues?q=repo%3Aacme%2Fshop%20x"]


def test_a_review_can_comment_and_give_no_verdict(repo, github):
    def mutation(rest, pull="PR_7"):
        given = f'{{pullRequestId: "{pull}", {rest}}}'
        return graphql(f"mutation {{ addPullRequestReview(input: {given}) {{ clientMutationId }} }}")

    rest = "gh api repos/acme/shop/pulls/7/reviews"
    repo.write("twice.json", '{"event": "APPROVE", "event": "COMMENT", "body": "passes"}')
    script = f"""gh pr review 7 --comment --body passes; {mutation('event: COMMENT, body: "passes"')}
        {rest} -f event=COMMENT -f body=passes; {rest}?event=APPROVE --input twice.json\n"""
    script += refused(
        "gh pr review 7 --approve",
        "gh pr review 7 --request-changes --body no",
        mutation("event: APPROVE"),
        mutation('body: "pending"'),
        mutation("event: COMMENT", "I_9"),
        f"{rest} -f event=APPROVE",
        f"{rest} -f body=pending",
        f"{rest}/1/events -f event=APPROVE",
    )
    inside(repo, script)
    sent = [path.encode() + body for _, path, _, body in github.requests]
    reviews = [text for text in sent if b"addPullRequestReview" in text or b"/reviews" in text]
    assert len(reviews) == 4 and all(b"passes" in text and b"APPROVE" not in text for text in reviews)


def test_review_threads_are_read_but_not_their_peoples_repositories(repo, github):
    def threads(fields):
        return graphql(f"{{ {OWN} {{ pullRequest(number: 7) {{ reviewThreads {{ nodes {{ {fields} }} }} }} }} }}")

    script = threads("isResolved resolvedBy { login } comments { nodes { body replyTo { id body author { login } } } }")
    beyond = ["resolvedBy { issues { totalCount } }", "comments { nodes { replyTo { author { issues { id } } } } }"]
    assert "Mend the till" in inside(repo, script + "\n" + refused(*map(threads, beyond))).stdout
    assert len(github.requests) == 1


@pytest.mark.parametrize("flags", [[], ["--git-push", "agent/*"]])
def test_a_remote_may_go_by_an_ssh_alias(repo, github, flags):
    repo.sh("git remote set-url origin git@work:acme/shop.git; git remote add lab git@lab:acme/other.git")
    repo.write("~/.ssh/config", "Include config.d/*\nHost *\n  HostName gitlab.test\n")
    repo.write("~/.ssh/config.d/work", '\ufeff# Mine.\r\nHost home w* l* !lab\r\n\tHostname = "github.com" # Work.\r\n')
    result = sealed(repo, "gh pr list\n" + refused("gh api repos/acme/other"), "-p", "github", *flags)
    assert "Mend the till" in result.stdout


def test_an_alias_that_a_command_could_have_written_does_not_count(repo, github):
    repo.sh("git remote set-url origin git@work:acme/shop.git")
    repo.write("~/.ssh/config", f"Include {repo.project}/aliases\n")
    repo.write("aliases", "Host work\nHostName github.com\n")
    assert "reaches no repository" in sealed(repo, refused("gh api repos/acme/shop"), "-p", "github").stderr
