"""The github add-on, with the real gh against a mock."""

import json
import re
import shlex

import pytest

from lending import GIT_SECRETS, SECRET, Forge, name_hosts, sealed, start_forge, uses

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


class GitHub(Forge):
    def answer(self):
        if self.headers["Host"] == "github.com":
            super().answer()
        elif self.headers["Authorization"] != f"Bearer {SECRET}":
            self.reply(b"{}", 401)
        else:
            body = {"data": self.data(**json.loads(self.body))} if self.path == "/graphql" else {"name": "shop"}
            self.reply(json.dumps(body).encode(), Content_Type="application/json")

    def data(self, query, variables):
        if "HutchOwner" in query:
            return {"node": {"repository": {"nameWithOwner": OWNERS[variables["id"]]}}}
        if "createPullRequest" in query:
            return {"createPullRequest": {"pullRequest": PULL}}
        if "addComment" in query:
            return {"addComment": {"commentEdge": {"node": {"url": f"{ADDRESS}/issues/3#comment"}}}}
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
    server = start_forge(repo, name_hosts(repo, "github.com", "api.github.com"), GitHub)
    repo.write("~/.config/gh/hosts.yml", f"github.com:\n  oauth_token: {SECRET}\n  user: user\n")
    repo.sh(f"git remote add origin {ADDRESS}.git; git config --global credential.helper '!gh auth git-credential'")
    return server


def inside(repo, script):
    return sealed(repo, script, "-p", "github", "--git-push", "agent/*", secrets=GIT_SECRETS)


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
