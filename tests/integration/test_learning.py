"""`--learn` writes a profile of what a command lacked."""

import tomllib

from live import CURL, LOCAL, site


def learn(host, script, *flags):
    result = host.hutch("run", "--learn", "learned.toml", *flags, "--", "sh", "-c", script, check=None)
    text = host.path("learned.toml").read_text()
    return result, text, tomllib.loads(text)


def test_the_profile_lets_the_same_command_run_and_the_first_run_is_confined(host):
    server, place = site(host)
    for name in ("~/data/sets/a/one", "~/data/sets/b/two", "~/.toolrc", "~/.config/tool/settings", "~/out/old"):
        host.write(name, "host")
    host.script("~/tools/run", "echo tool")
    steps = ["cat ~/data/sets/a/one ../data/sets/b/two", "cd; cat .toolrc", "~/tools/run", f"{CURL} {place}"]
    steps += ["python3 -c 'import os; open(os.path.expanduser(\"~/.config/tool/settings\"))'", "echo x > ~/out/new"]
    script = "; ".join(f"({step})" for step in [*steps, "cat ~/nowhere"])
    result, text, profile = learn(host, script, "--allow", "a.test", *LOCAL)
    assert result.stdout == "" and server.requests == [] and not host.path("~/out/new").exists()
    assert profile == {
        "files": {"ro": ["~/.config/tool/settings", "~/.toolrc", "~/data/sets", "~/tools/run"], "rw": ["~/out"]},
        "network": {"allow": [place]},
    }
    assert "-p " in result.stderr and not host.can(steps[0])
    assert host.can("; ".join(f"({step})" for step in steps), "-p", "learned.toml", *LOCAL)


def test_secrets_are_commented_out_and_never_swept_up_in_a_folder(repo):
    for name in ("~/.ssh/id_ed25519", "~/.npmrc", "~/app/a", "~/app/b", "~/app/.env", ".env"):
        repo.write(name, "fake")
    script = "cat ~/.ssh/id_ed25519 ~/.npmrc ~/app/a ~/app/b .env; ls ~/.config /home /var"
    _, text, profile = learn(repo, script, "-p", "governed")
    assert profile["files"] == {"ro": ["~/app/a", "~/app/b"], "unhide": []}
    assert all(f'# "{name}"' in text for name in ("~/.ssh/id_ed25519", "~/.npmrc", "~/project/.env"))


def test_everyday_work_teaches_nothing(repo):
    repo.write("a.c", "#include <stdio.h>\nint main() { puts(\"built\"); }\n")
    repo.sh("echo old > .envrc; git add -A; git commit -qm a")
    result, text, profile = learn(repo, "cc a.c && ./a.out && git rm -q .envrc && git commit -qm b && python3 -c 1")
    assert (result.returncode, result.stdout, profile) == (0, "built\n", {}), text


def test_names_stay_text_and_the_command_cannot_write_the_profile(host):
    for name in ('~/a"]\nrw = ["~', '~/b", "~'):
        host.write(name)
    _, text, profile = learn(host, "printf 'x\n[files]' >> learned.toml; cat ~/'a\"]\nrw = [\"~' ~/'b\", \"~'")
    assert profile == {"files": {"ro": ['~/b", "~']}}


def test_it_overwrites_nothing_and_writes_nowhere_that_is_loaded(host):
    host.write("mine.toml", "# Mine.")
    host.profile("any", "")
    assert "would overwrite" in host.refusal("--learn", "mine.toml")
    assert "among your profiles" in host.refusal("--learn", "~/.config/hutch/profiles/workspace.toml")
