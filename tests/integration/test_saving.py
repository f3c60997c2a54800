"""`grant --save` and `revoke --save`, for a project, its worktrees and all projects."""

import socket
import urllib.request

import pytest

from harness import free_port, wait_until
from live import CURL, LOCAL, Live, site


def save(host, *flags, check=0, **options):
    return host.hutch("grant", "--save", *flags, check=check, **options).stderr


def unsave(host, *flags, check=0, **options):
    return host.hutch("revoke", "--save", *flags, check=check, **options).stderr


def profile_of(host, project):
    return host.path("~/.config/hutch/profiles/projects/" + str(project).replace("/", "+") + ".toml")


def without_sources(plan):
    if isinstance(plan, list):
        return [without_sources(item) for item in plan]
    if isinstance(plan, dict):
        return {key: without_sources(value) for key, value in plan.items() if key not in ("source", "profiles", "name")}
    return plan


@pytest.mark.parametrize(
    "flags",
    [
        ["--hide", "file", "--protect", "./~odd", "--ro", "../data", "--state", "~/.tool"],
        ["--env", "PASSED", "--env", 'SET.A=x "y"', "--program", "~/bin/tool", "-p", "mine"],
        ["--memory", "1G", "--cpus", "1", "--timeout", "5m", "--nested", "--clipboard"],
        ["--project-mode", "ro", "--deny", "a.test", "--net-log", "log", "--ask", "--ask-key", "ctrl-g"],
        ["--git-push", "+agent/*", "--undo", "--undo-size", "1G"],
    ],
    ids=lambda flags: flags[0],
)
def test_saved_options_plan_as_their_flags_do_and_are_taken_back(repo, flags):
    for name in ("~odd", "~/data/a"):
        repo.write(name)
    repo.script("~/bin/tool", "true")
    repo.profile("mine", 'env.set.MINE = "1"')
    repo.sh("git remote add origin https://allowed.test/shop.git")
    repo.env["PASSED"] = "1"
    before, wanted = without_sources(repo.plan()), without_sources(repo.plan(*flags))
    assert "saved in" in save(repo, *flags)
    assert without_sources(repo.plan()) == wanted != before
    assert "taken out of" in unsave(repo, *flags)
    assert without_sources(repo.plan()) == before


def test_a_flag_beats_the_project_which_beats_all_projects_which_beat_a_profile(host):
    other = host.write("~/other/a").parent
    host.profile("mine", 'env.set.WHO = "profile"')

    def who(*flags):
        return host.out("echo $WHO", "-p", "mine", *flags)

    save(host, "--all-projects", "--env", "WHO=all", cwd=host.home)
    save(host, "--env", "WHO=first")
    save(host, "--env", "WHO=project")
    assert [who(), who("--env", "WHO=flag"), who("-C", other), who("--no-saved")] == "project flag all profile".split()
    assert "still saved for all projects" in unsave(host, "--env", "WHO") and who() == "all"
    assert "add --all-projects" in unsave(host, "--env", "WHO", check=125)
    unsave(host, "--all-projects", "--env", "WHO")
    assert who() == "profile"
    save(host, "-C", other, "--draft")
    assert [host.plan(*flags)["project_mode"] for flags in ([], ["-C", other])] == ["rw", "draft"]


def test_a_path_in_the_project_is_saved_for_each_project_and_repo_only_for_all(repo):
    below = repo.write("sub/a").parent
    repo.write("~/other/file")
    assert "add --all-projects" in save(repo, "--repo", check=125)
    save(repo, "--all-projects", "--repo", "--hide", "file")
    save(repo, "--env", "OWN=1")
    assert repo.out("echo $OWN; ! cat ../file 2>&-; ls ../file", cwd=below) == "1\n../file"
    assert not repo.can("cat file", "-C", repo.home / "other")
    assert repo.can("cat file", "-C", repo.home / "other", "--no-saved")


@pytest.mark.parametrize(
    "flags, said",
    [
        ([], "needs an option"),
        (["--name", "x"], "for one run"),
        (["--memory", "lots"], "expected"),
        (["--ro", "~/missing"], "no such file"),
        (["-p", "./own.toml"], "could write"),
        (["--host-network", "--deny", "a.test"], "drop one of them"),
    ],
    ids=str,
)
def test_what_would_not_work_is_not_saved(host, flags, said):
    host.write("own.toml")
    assert said in save(host, *flags, check=125) and not host.path("~/.config").exists()


@pytest.mark.parametrize(
    "text, left",
    [
        ('network.allow = ["A.test", "b.test"] # why\n', 'network.allow = ["b.test"] # why\n'),
        ('[network]\nallow = ["b.test", "a.test"]', '[network]\nallow = ["b.test"]'),
        ('network.allow = [\r\n  "a.test",\r\n  "b.test",\r\n]\r\n', 'network.allow = [\r\n  "b.test",\r\n]\r\n'),
        ('network.allow = [\n  "a.test", # é\n  "a.test"\n]\n', "network.allow = [\n  # é\n]\n"),
        ('# mine\n[limits]\npids = 99\ntimeout = "1m"\n', '# mine\n[limits]\ntimeout = "1m"\n'),
        ('limits = { timeout = "1m", pids = 99 }', 'limits = { timeout = "1m" }'),
    ],
)
def test_taking_back_keeps_every_other_byte(host, text, left):
    path = host.write(profile_of(host, host.project), text)
    assert "these are: " in unsave(host, "--pids", "100", check=125)
    unsave(host, *(["--pids", "99"] if "pids" in text else ["--allow", "a.test"]))
    assert path.read_bytes() == left.encode()


@pytest.mark.parametrize("text", ["env = { pass = [] }", '[env]\nset.B = "1"', "[env.set]\nA = 1 # old", "[env]"])
def test_a_variable_is_saved_in_any_spelling_of_its_table(host, text):
    host.write(profile_of(host, host.project), text)
    save(host, "--env", "A=new", "--no-ask")
    assert host.out("echo $A") == "new"


def test_a_live_sandbox_gets_what_it_can_and_the_rest_is_named(host):
    _, place = site(host)
    host.write("~/.tool/a", "host")
    live = Live(host)
    assert "add --save" in live.grant("--env", "A=1", check=125)
    said = live.grant("--save", "--allow", place, *LOCAL, "--env", "A=1")
    assert "--env A can't change in the live sandbox live" in said and "--allow" not in said
    assert live.out(f"{CURL} {place}; echo $A") == "hello" and host.out(f"{CURL} {place}; echo $A") == "hello1"
    assert "waits for the next run" in live.grant("--save", "--ro", "~")
    assert not live.can("cat ~/.tool/a") and host.out("cat ~/.tool/a") == "host"
    assert "can't be taken back" in unsave(host, "--allow", place, "--ro", host.home)
    assert not live.can(f"{CURL} {place}") and not host.can(f"{CURL} {place}") and not host.can("cat ~/.tool/a")


def has_saved(host, folder):
    result = host.run("echo $SAVED", cwd=folder)
    return result.stdout == "yes\n", result.stderr


@pytest.mark.parametrize("place", ["~/tree", ".worktrees/tree"])
def test_worktrees_share_what_their_repository_has_saved(repo, place):
    save(repo, "--env", "SAVED=yes")
    repo.run("true")
    tree = repo.path(place)
    for _ in range(2):  # The second is a new worktree at the path of one in which hutch has run.
        repo.sh(f"rm -rf {tree}; git worktree prune; git worktree add -q --detach {tree}")
        assert has_saved(repo, tree)[0] and has_saved(repo, tree) == (True, "")
    save(repo, "--hide", "file", cwd=tree)
    assert not repo.can("cat file") and not repo.can("cat file", cwd=tree)
    assert str(profile_of(repo, repo.project)) in repo.hutch("profiles", cwd=tree).stdout
    unsave(repo, "--hide", "file", cwd=tree)
    assert repo.can("cat file")


def test_what_an_earlier_release_saved_in_a_worktree_is_loaded_and_can_be_taken_back(repo):
    repo.sh("git worktree add -q ~/tree; echo TOKEN=fake-3f9a1c77e0 | tee .env > ~/tree/.env")
    tree = repo.home / "tree"
    repo.write(profile_of(repo, tree), '[files]\nunhide = ["~/tree/.env"]\n')
    save(repo, "--env", "SAVED=yes")
    assert repo.out("echo $SAVED; cat .env", cwd=tree) == "yes\nTOKEN=fake-3f9a1c77e0"
    assert "fake" not in repo.out("cat .env")
    unsave(repo, "--unhide", ".env", cwd=tree)
    assert "fake" not in repo.out("cat .env", cwd=tree)


@pytest.mark.parametrize("writer", ["an archive", "an archive at a deleted worktree's path", "a sandbox"])
def test_a_git_file_of_someone_elses_wins_nothing(repo, writer):
    save(repo, "--env", "SAVED=yes")
    folder = repo.home / "code/folder"
    if writer == "a sandbox":
        folder.parent.mkdir()
        repo.run(f"git worktree add -q {folder}", "--rw", folder.parent)
    else:
        repo.sh(f"git worktree add -q ~/code/{'folder' if 'deleted' in writer else 'real'}")
        repo.sh("tar -C ~/code/* -cf ~/archive.tar .; rm -rf ~/code/folder")
        repo.sh("mkdir ~/code/folder; tar -C ~/code/folder -xf ~/archive.tar")
    is_loaded, said = has_saved(repo, folder)
    assert not is_loaded
    save(repo, "--env", "OTHER=1", cwd=folder)
    assert repo.out("echo $SAVED$OTHER") == "yes"
    if writer != "an archive":
        repo.sh(said.partition("if you made it: ")[2].splitlines()[0], cwd=folder)
        assert has_saved(repo, folder) == (True, "")


def test_another_project_at_the_same_path_gets_nothing_and_keeps_its_own(repo):
    save(repo, "--env", "SAVED=yes")
    repo.sh("rm -rf ~/project; git init -q ~/project", cwd=repo.home)
    assert "another project" in save(repo, "--env", "OTHER=1")
    assert repo.out("echo $SAVED$OTHER") == "1"


@pytest.mark.parametrize("is_detached", [False, True])
def test_a_saved_port_that_is_taken_does_not_stop_the_launch(host, is_detached):
    port = free_port()
    host.write("page", "inside")
    save(host, "--publish", f"{port}:8000")
    server = "python3 -m http.server -b 127.0.0.1 8000"
    with socket.create_server(("127.0.0.1", port)):
        assert "choose another" in host.refusal("--publish", f"{port}:8000")
        assert host.run("true", "--publish", f"{free_port()}:8000").stderr == ""
        if is_detached:
            said = host.run(server, "--detach", "--name", "live").stderr
        else:
            said = host.start(server, "--name", "live").stderr.readline()
        assert f"port {port} is taken" in said
        wait_until(lambda: host.hutch("exec", "live", "curl", "-s", "localhost:8000", check=None).returncode == 0)
    other = int(said.rpartition(":")[2])
    assert urllib.request.urlopen(f"http://127.0.0.1:{other}/page").read() == b"inside"
    host.hutch("grant", "--publish", f"{port}:8000")
    assert urllib.request.urlopen(f"http://127.0.0.1:{port}/page").read() == b"inside"


def test_a_saved_option_overrules_a_profile_as_its_flag_does(repo):
    repo.env["NPM_CONFIG_REGISTRY"] = "https://me:made-up-password@mirror.example/"
    repo.write("~/.npm/mine")
    script = "echo $NPM_CONFIG_REGISTRY; ls ~/.npm"
    assert repo.out(script, "-p", "node") == "https://mirror.example/"
    repo.hutch("grant", "--save", "--env", "NPM_CONFIG_REGISTRY", "--rw", "~/.npm")
    assert repo.out(script, "-p", "node") == repo.env["NPM_CONFIG_REGISTRY"] + "\nmine"
