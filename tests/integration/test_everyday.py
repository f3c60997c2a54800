"""The short form, and the small things that decide whether a sandbox stays turned on."""

import os

import pytest

from harness import with_mounts
from servers import Web, certificate, serve


def test_the_short_form_runs_a_profiles_command_from_any_folder(repo):
    repo.profile("mine", 'command = ["sh", "-c", "pwd; git status -s; echo $@", "sh"]')
    deep = repo.write("a/b/new").parent
    assert repo.hutch("mine", "--help", "-p", "x", cwd=deep).stdout == f"{deep}\n?? ../\n--help -p x\n"
    repo.profile("writer", 'include = ["mine"]\ncommand = "touch"')
    assert "hutch diff d" in repo.hutch("--draft", "--name", "d", "writer", "made", cwd=deep).stderr
    assert not (deep / "made").exists() and "a/b/made" in repo.hutch("diff", "--stat", "d").stdout


@pytest.mark.parametrize(
    "words, expected",
    [
        (["cluade"], "did you mean claude"),
        (["node"], "hutch run -p node"),
        (["--draft", "ps"], "after"),
        (["-q"], "agent"),
    ],
)
def test_a_wrong_short_form_names_the_right_one(host, words, expected):
    assert expected in host.hutch(*words, check=125).stderr


def test_repo_never_makes_the_home_the_project(host):
    host.sh("git init -q ~")
    assert host.plan("--repo")["project"] == str(host.project)


@pytest.mark.parametrize(
    "script, lost",
    [
        ("echo text > ~/notes.txt; cat ~/notes.txt", "~/notes.txt"),
        ("git worktree add -qf --detach ../wt; echo text > ../wt/file", "~/wt"),
        ("mkdir -p ~/.config/tool; echo text > ~/.config/tool/settings", "~/.config/tool"),
    ],
)
def test_work_that_vanishes_is_named_with_a_flag_that_keeps_it(repo, script, lost):
    report, result = repo.report(script)
    assert report["lost"] == [str(repo.path(lost))] and result.stderr.startswith(f"hutch: {lost} was outside")
    flags = result.stderr.split("next time: ")[1].strip()
    repo.sh("git worktree prune")
    assert repo.call(["sh", "-c", f"hutch run {flags} -- sh -ec '{script}'"]).stderr == ""
    assert "text" in repo.sh(f"hutch run {flags} -- sh -c 'grep -r text {lost}'")


def test_caches_and_temporary_files_vanish_quietly(host):
    script = "mkdir -p ~/.cache/a ~/.npm ~/empty; "
    script += "for f in ~/.cache/a/f ~/.npm/f ~/.bash_history /tmp/f; do echo x > $f; done"
    assert host.run(script).stderr == ""


@pytest.mark.parametrize(
    "flags, expected",
    [
        (["--ro", "dir", "--hide", "dir"], "hidden by --hide"),
        (["--rw", ".git/hooks"], "--unprotect"),
        (["--ro", "."], "--protect"),
        (["--hide", "*.none"], "nothing in view matches"),
        (["--unhide", "dir"], "nothing hides it"),
        (["--env", "UNSET"], "not set"),
        (["--allow", "a.example", "--deny", "*"], "denies it"),
        (["--allow", "a.example", "--host-network"], "opens everything"),
        (["--allow-address", "10.0.0.0/8"], "add --allow"),
    ],
)
def test_a_flag_with_no_effect_gets_one_line(repo, flags, expected):
    repo.write("dir/file")
    said = repo.run("true", *flags).stderr
    assert "has no effect" in said and expected in said and said.count("\n") == 1
    assert repo.run("true", "-q", *flags).stderr == ""


def test_a_variable_or_a_settings_link_that_points_into_the_home_names_its_flag(host):
    host.env["DATA"] = str(host.write("~/my data/file", "text").parent)
    host.path(".vscode").symlink_to(host.write("~/dotfiles/vscode/settings", "text").parent)
    flags = " ".join("--ro" + line.split("--ro")[1] for line in host.run("true", "--env", "DATA").stderr.splitlines())
    result = host.call(["sh", "-c", f"hutch run --env DATA {flags} -- sh -c 'cat \"$DATA/file\" .vscode/settings'"])
    assert (result.stdout, result.stderr) == ("texttext", "")


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"])
def test_the_callers_authorities_arrive_but_no_private_key(host, variable):
    cert, key = certificate(host, "allowed.test")
    serve(host, Web, port=443, tls=(cert, key))
    flags = ("--allow", "allowed.test", "--allow-address", "127.0.0.0/8")
    client = {
        "SSL_CERT_FILE": "curl -sSf https://allowed.test",
        "NODE_EXTRA_CA_CERTS": "node -e 'fetch(\"https://allowed.test\")'",
    }[variable]
    assert not host.can(client, *flags, denial="self.signed")
    host.env[variable] = str(cert)
    assert host.can(client, *flags)
    cert.write_text(cert.read_text() + key.read_text())
    result = host.run(f"test ! -e {cert}", *flags)
    assert f"{variable} was not passed" in result.stderr


def test_authorities_under_var_lib_arrive(host):
    host.write("~/lib/ca-certificates/pem/one.pem", "text")
    host.path("~/ssl").mkdir()
    host.path("~/ssl/certs").symlink_to("/var/lib/ca-certificates/pem")
    host.prefix = with_mounts(f"mount --bind {host.home}/lib /var/lib; mount --bind {host.home}/ssl /etc/ssl")
    assert host.out("cat /etc/ssl/certs/one.pem", "--allow", "a.example") == "text"


def test_the_editor_arrives_if_it_can_run(host):
    host.env["EDITOR"] = "cat -n"
    assert host.out("echo $EDITOR") == "cat -n"
    host.env["EDITOR"] = str(host.script("~/bin/edit", "true"))
    assert f"--program {host.env['EDITOR']}" in host.run("test $EDITOR", check=1).stderr
    assert host.can("test $EDITOR; $EDITOR", "--program", host.env["EDITOR"])


def test_process_substitution_works_and_passes_nothing_else(host):
    def bash(line, **options):
        return host.call(["bash", "-c", line], **options)

    assert bash("hutch run -- cat <(echo a) <(echo b)").stdout == "a\nb\n"
    assert bash("echo c | hutch run -- dd status=none of=>(cat)").stdout == "c\n"
    host.start("read x", "--name", "live")
    assert bash("hutch exec live cat <(echo d)").stdout == "d\n"
    assert "descriptor 7 stays outside" in bash("hutch run -- ls /dev/fd/7 7< ~", check=2).stderr


@pytest.mark.parametrize("base", ["workspace", "governed"])
def test_processors_and_memory_show_in_sys_but_nothing_that_identifies_the_machine(host, base):
    script = "cat /sys/devices/system/cpu/online; getconf _NPROCESSORS_CONF; lscpu -p; ls /sys/kernel/mm"
    assert host.out(script, "-p", base) == host.sh(script).strip()
    assert os.path.exists("/sys/class/net") and not host.can("ls /sys/class/net", "-p", base)
