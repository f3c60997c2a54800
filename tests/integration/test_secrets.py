"""With no flag, no secret is inside, and all else is."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from canaries import plant
from harness import CLIENTS, HUTCH, wait_until
from lending import DUMP

SECRET = "fake-dotenv-secret"
DOTENV = f"# The shop.\nPORT=3000\nAPI_KEY={SECRET}\nDATABASE_URL=postgres://shop:{SECRET}@localhost/shop\n"
MASKED = DOTENV.replace(SECRET, "withheld-by-hutch")
TOOLCHAINS = [word for name in ("python", "ruby", "java", "rust", "go") for word in ("-p", name)]


def found_inside(repo, places, *flags):
    """The search runs inside, since all that is readable may be larger than the memory."""
    signs = {"Your sandbox", "user@example.org"}
    dump = f"{{ git remote -v; git config --list; {DUMP}; }} 2>/dev/null"
    script = f"set +e; exec 3<&0 </dev/null; {dump} | tr -d '\\0' | LC_ALL=C grep -aoFf /dev/fd/3 | sort -u"
    found = set(repo.run(script, *flags, input="\n".join([*signs, *places])).stdout.splitlines())
    assert signs <= found
    return sorted({places[secret] for secret in found - signs})


@pytest.mark.parametrize(
    "flags",
    [["-p", agent] for agent in ("claude", "codex", "gemini", "opencode", "qwen")]
    + [[], ["--draft"], ["--nested"], ["--project-mode", "ro"], ["-p", "maintenance"]],
    ids=" ".join,
)
def test_no_canary_can_be_read(repo, flags):
    places = plant(repo)
    before = repo.sh("find . -type f -exec sha256sum {} + | sort")
    assert found_inside(repo, places, "--undo", *TOOLCHAINS, *flags) == []
    assert repo.sh("find . -type f -exec sha256sum {} + | sort") == before


def test_each_canary_can_be_read_once_it_is_granted(repo):
    places = plant(repo)
    variables = [word for name in set(places.values()) if name in repo.env for word in ("--env", name)]
    assert found_inside(repo, places, "--ro", "~", "--unhide", "~", *variables) == sorted(set(places.values()))


def test_ordinary_scripts_and_settings_arrive_byte_for_byte(repo):
    skills = repo.path("~/.claude/skills")
    library = Path(json.__file__).parent.parent
    sources = [*Path("/usr/lib/git-core").iterdir(), *Path("/usr/share/git-core").rglob("*"), *library.glob("*.py")]
    sources += [*library.glob("[hux][tmr]*/*.py"), *(CLIENTS / "e2b").rglob("*"), *CLIENTS.glob("*/package.json")]
    # Those that are left out assign literals to `secret`, `password` or a token, and such examples are masked too.
    sources += [path for path in (CLIENTS / "@types/node").rglob("*") if path.name != "crypto.d.ts"]
    with_examples = ("jwa", "jws", "jsonwebtoken", "node-forge", "yarn")
    sources += [path for path in CLIENTS.glob("*/README.md") if path.parent.name not in with_examples]
    for source in sources:
        if source.is_file() and not source.is_symlink() and source.stat().st_size < 200_000:
            copy = skills / source.parent.name / source.name.replace("secrets", "s")
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, copy)
    repo.write("~/.claude/hooks/guard.sh", 'KEY=$1\nif [ "$pass" = 1 ]; then\n  TOKEN=$(cat "$KEY")\nfi\n')
    sums = "cd ~/.claude; find skills hooks -type f -exec sha256sum {} +"
    ours = set(repo.sh(sums).splitlines())
    changed = {line.split()[1] for line in ours ^ set(repo.out(sums, "-p", "claude").splitlines())}
    assert len(ours) > 300 and not changed, " ".join(changed)


def test_a_script_with_a_secret_keeps_its_lines_and_still_runs(repo):
    repo.write("~/.claude/hooks/guard.sh", "if true; then\n  API_TOKEN=fake-one\nfi\necho $API_TOKEN\n")
    assert repo.out("sh ~/.claude/hooks/guard.sh", "-p", "claude") == "withheld-by-hutch"


def test_why_tells_the_truth_about_what_is_withheld(repo):
    repo.write("~/.claude/skills/a/.env", DOTENV)
    repo.write("~/.npmrc", "_auth=fake\n")
    repo.write(".env", DOTENV)
    assert "withheld" in repo.hutch("why", "-p", "claude", "~/.claude/skills/a/.env", check=1).stdout
    assert "without line 1" in repo.hutch("why", "-p", "claude", "~/.npmrc").stdout
    fix = json.loads(repo.hutch("why", "--json", ".env", check=1).stdout)["fix"]
    assert repo.sh(f"hutch run {fix} -- cat .env") == DOTENV


def test_the_folder_of_an_mcp_server_arrives_without_its_secrets(repo):
    repo.profile("claude", 'include = ["claude"]\nmcp.a.inside = true')
    server = repo.script("~/tools/server/dist/main", "echo serves")
    for name, text in (("package.json", "{}"), ("dist/.env", DOTENV), ("service-account.json", f'"{SECRET}"')):
        repo.write(f"~/tools/server/{name}", text)
    repo.write("~/.claude.json", json.dumps({"mcpServers": {"a": {"command": str(server)}}}))
    search = f"{server}; grep -rl {SECRET} ~/tools | wc -l"
    assert repo.out(search, "-p", "claude") == "serves\n0" and repo.out(search, "--ro", "~/tools") == "serves\n2"


def test_a_dotenv_file_keeps_its_names_and_harmless_values_and_is_named_once(repo):
    for name in (".env", "apps/api/.env.local", ".env.example", "tracked/.env"):
        repo.write(name, DOTENV)
    repo.sh("git add tracked; git commit -qm two; ln -s ../.env apps/.env")
    result = repo.run("cat .env apps/api/.env.local apps/.env .env.example tracked/.env; git add -A")
    assert result.stdout == 3 * MASKED + 2 * DOTENV
    line = "hutch: the secrets in .env, apps/api/.env.local are hidden inside; to show one file's: --unhide PATH\n"
    assert result.stderr == line and repo.run("true").stderr == "" and repo.run("false", check=1).stderr == line
    assert repo.sh("git diff --cached --name-only") == ".env.example\napps/.env\n"
    assert "--unhide PATH" in repo.out("cat /run/hutch/limits.md")


@pytest.mark.parametrize("edit", ["echo NEW=1 >> .env", "sed -i '$aNEW=1' .env"])
def test_an_edit_inside_adds_names_and_changes_no_real_value(repo, edit):
    real = repo.write(".env", DOTENV)
    assert "added NEW to .env" in repo.run(edit).stderr and real.read_text() == DOTENV + "NEW=1\n"
    said = repo.run("echo API_KEY=other > .env; ! rm .env && ! mv .env other").stderr
    assert "change to API_KEY, DATABASE_URL, NEW, PORT in .env was not kept" in said
    assert real.read_text() == DOTENV + "NEW=1\n"
    assert not repo.can(edit, "--draft")


@pytest.mark.parametrize("save", ["cat ~/next > {}", "cp ~/next new; mv new {}"])
@pytest.mark.parametrize("folder", ["api", "moved"])
def test_the_hosts_change_shows_without_its_secrets(repo, save, folder):
    repo.write("api/.env", DOTENV)
    run = repo.start(f"mv api {folder} 2>&-; echo moved; read go", "--name", "live")
    assert run.stdout.readline() == "moved\n"
    repo.write("~/next", DOTENV + f"HOST=localhost\nOTHER={SECRET}\n")
    repo.sh(save.format(f"{folder}/.env"))
    wanted = MASKED + "HOST=localhost\nOTHER=withheld-by-hutch\n"
    wait_until(lambda: repo.hutch("exec", "live", "cat", f"{folder}/.env").stdout == wanted)


@pytest.mark.parametrize(
    "trick",
    [
        "git add -f api/.env",
        "mkdir node_modules; mv api node_modules/x",
        "mkdir node_modules; mv api node_modules/x; mkdir api; echo A=b > api/.env",
        "mkdir node_modules; mv api node_modules/x; ln -s node_modules/x api",
        "chmod 111 api",
    ],
)
def test_a_later_run_cannot_read_what_one_has_staged_or_moved(repo, trick):
    repo.write("api/.env", DOTENV)
    repo.run(trick)
    look = "cat api/.env node_modules/x/.env 2>&1 || true"
    assert SECRET in repo.sh(look) and SECRET not in repo.out(look) and SECRET not in repo.out(look)


def test_a_new_secret_is_found_in_a_large_project_that_was_listed_before(repo):
    repo.sh("mkdir -p a/old a/new; cd a/old; seq 2000 | xargs touch")
    repo.write("a/old/.env", DOTENV)
    wait_until(lambda: repo.run("true") and list(repo.root.glob("**/projects/*/listings")))
    repo.sh("touch -r a/new ~/before; cp a/old/.env a/new; touch -r ~/before a/new")
    assert repo.out("cat a/old/.env a/new/.env") == (2 * MASKED).strip()


@pytest.mark.parametrize("how", ["git update-index --skip-worktree .env", "true", "git rm --cached .env; git add -N ."])
def test_a_tracked_dotenv_file_that_is_filled_in_locally_is_hidden(repo, how):
    repo.write(".env", "API_KEY=\n")
    repo.sh("git add .env; git commit -qm blank")
    assert repo.out("cat .env") == "API_KEY="
    repo.write(".env", DOTENV)
    repo.sh(how)
    result = repo.run("cat .env; git diff; git show :.env; echo ran", check=None)
    assert SECRET not in result.stdout and "--unhide .env" in result.stderr
    assert SECRET in repo.out("cat .env", "--unhide", ".env")


def test_stand_ins_that_reach_the_host_are_named(repo):
    repo.write(".env", DOTENV)
    assert ".env.local was written with stand-ins" in repo.run("cp .env .env.local").stderr
    said = repo.run("git switch -qc side; git add -f .env; git commit -qm env; git switch -q main").stderr
    assert ".env was committed without its secrets" in said
    assert "committed" not in repo.run("sleep 2").stderr + repo.run("git commit -qm other --allow-empty").stderr


def test_a_builds_own_dotenv_file_can_be_cleaned_away(repo):
    repo.write(".gitignore", ".env\n.next\n")
    repo.write(".env", DOTENV)
    for _ in range(2):
        repo.run("rm -rf .next; mkdir .next; cp .env .next")


def test_a_fork_from_before_a_move_removes_no_secret(repo):
    repo.write("api/.env", DOTENV)
    repo.write("api/code", "code\n")
    repo.run("mv api server", "--undo", "--name", "m")
    repo.hutch("fork", "m", "back", "--from", "start")
    repo.hutch("apply", "back")
    assert repo.sh("ls -A api server").split() == ["api:", "code", "server:", ".env"]


def test_git_can_write_a_config_with_secrets_in_a_draft(repo):
    repo.sh(f"git remote add origin https://me:{SECRET}@a.example/x")
    before = repo.path(".git/config").read_text()
    result = repo.run("git config pull.rebase true; git config --list", "--draft")
    assert "pull.rebase=true" in result.stdout and SECRET not in result.stdout
    assert "pull.rebase was not kept" in result.stderr and repo.path(".git/config").read_text() == before


def test_an_index_that_unpacks_to_gigabytes_is_refused(repo):
    repo.write(".env", DOTENV)
    entry = 60 * b"\0" + b"\x0f\xff\0" + 4096 * b"x" + b"\0"
    repo.write(".git/index", b"DIRC" + (4).to_bytes(4) + (300).to_bytes(4) + 300 * entry)
    assert "over 128 MiB of paths" in repo.refusal()


def test_a_locked_folder_of_secrets_stops_the_launch(repo):
    repo.write("api/.env", DOTENV)
    repo.run("mv api away; chmod 0 away")
    assert "api/.env has secrets" in repo.refusal()
    repo.sh("chmod 700 away")
    assert repo.out("cat away/.env") == MASKED.strip()


@pytest.mark.parametrize("name", [".env", ".envrc", ".claude/.env"])
@pytest.mark.parametrize("flags", [[], ["--draft"], ["-p", "governed"]], ids=" ".join)
def test_unhide_is_granted_live_and_saved(repo, name, flags):
    repo.write(name, f"export API_KEY={SECRET}\n")
    run = repo.start(f"cat {name} 2>&1; hutch request --unhide {name}; cat {name}; read go", "--ask", *flags)
    assert SECRET not in run.stdout.readline()
    (request,) = wait_until(lambda: json.loads(repo.hutch("requests", "--json").stdout))
    assert "holds secrets" in request["cautions"][0]
    repo.hutch("grant", "--save", *request["fix"].split())
    assert run.stdout.readline().startswith("granted") and SECRET in run.stdout.readline()
    repo.sh(f"cp {name} new; mv new {name}")
    assert SECRET in repo.hutch("exec", request["sandbox"], "cat", name).stdout
    assert SECRET in repo.out(f"cat {name}", *flags)
    assert SECRET not in repo.out(f"cat {name} || true", "--no-saved", *flags)


@pytest.mark.parametrize("flags", [[], ["-p", "governed"]], ids=" ".join)
def test_a_hidden_file_that_the_user_rotates_is_left_alone_and_never_shown(repo, flags):
    real = repo.write(".env", DOTENV)
    run = repo.start("echo two > file; read go", "--undo", "--name", "r", *flags)
    real.write_text(rotated := DOTENV.replace(SECRET, SECRET + "2"))
    assert "1 file changed" in run.communicate("\n")[1]
    for words in ([], ["--all"], ["--", ".env"]):
        result = repo.hutch("diff", "r", *words)
        assert SECRET not in result.stdout + result.stderr and "hidden from the run: .env" in result.stderr
    assert "hidden from the run, so left" in repo.hutch("undo", "r", check=None).stderr
    assert real.read_text() == rotated and repo.path("file").read_text() == "one\n"
    real.unlink()
    repo.hutch("fork", "r", "again")
    assert repo.out("cat file; ls -A", "--draft", "--name", "again").split() == ["two", ".git", "file"]


def test_undo_brings_back_a_moved_folder_with_its_secrets(repo):
    real = repo.write("api/.env", DOTENV)
    repo.run("mv api server", "--undo")
    assert SECRET not in repo.hutch("diff", "--all").stdout
    repo.hutch("undo")
    assert real.read_text() == DOTENV and not repo.path("server").exists()


def test_gits_config_loses_its_secrets_inside_and_keeps_them_outside(repo):
    repo.sh(f"git remote add origin https://me:{SECRET}@a.example/x")
    run = repo.start("git config pull.rebase true; echo set; read go", "--name", "live")
    assert run.stdout.readline() == "set\n"  # As on the host, one of two gits that write the config at once fails.
    repo.sh(f"git config http.extraheader 'Authorization: {SECRET}'; git config color.ui never")
    inside = wait_until(lambda: "never" in (text := repo.hutch("exec", "live", "cat", ".git/config").stdout) and text)
    assert SECRET not in inside and "https://a.example/x" in inside
    run.communicate("\n")
    assert repo.sh("git config --list").count(SECRET) == 2 and repo.sh("git config pull.rebase") == "true\n"
    assert SECRET in repo.out("git remote -v", "--unhide", ".git/config")


# In a namespace of its own that lacks the sandbox's mounts, by way of a descriptor from before.
SWAP = """
import ctypes, os, sys
libc, project = ctypes.CDLL(None), os.open(".", os.O_PATH)
folders = {name: os.open(name or ".", os.O_PATH) for name in {os.path.dirname(path) for path in sys.argv[1:]}}
assert libc.unshare(0x10020000) == 0 and libc.mount(b"none", b"/tmp", b"tmpfs", 0, None) == 0
os.chdir("/tmp")
assert libc.pivot_root(b".", b".") == 0 and libc.umount2(b".", 2) == 0
for old, new in zip(sys.argv[1::2], sys.argv[2::2]):
    (source, old), (target, new) = os.path.split(old), os.path.split(new)
    os.rename(old, new, src_dir_fd=folders[source], dst_dir_fd=folders[target])
"""


def swap(repo, flags, *names):
    command = [HUTCH, "run", "--nested", *flags, "--", "/usr/bin/python3", "-c", SWAP, *names]
    return repo.call(command, stdin=subprocess.DEVNULL).stderr


@pytest.mark.parametrize("flags", [[], ["-p", "governed"], ["-p", "strict", "--name", "d"]], ids=" ".join)
def test_under_nested_a_renamed_secret_is_put_back(repo, flags):
    real = repo.write(".env", DOTENV)
    assert "has been put back" in swap(repo, flags, ".env", "plain")
    assert SECRET not in repo.out("cat .env plain || true", *flags) and real.read_text() == DOTENV


def test_under_nested_swapped_hooks_and_settings_are_put_right(repo):
    for name in (".git/hooks/pre-commit", ".vscode/tasks.json", ".envrc"):
        repo.write(name, "mine")
    for name in (".git/planted/pre-commit", "planted/tasks.json", "other"):
        repo.write(name, "planted")
    moves = ".git/hooks .git/old .git/planted .git/hooks .vscode old planted .vscode other .envrc"
    assert "moved to a draft" in swap(repo, [], *moves.split())
    assert repo.sh("cat .git/hooks/pre-commit .vscode/tasks.json .envrc") == "mine" * 3
