"""`agentbox sh` stands in for bash, with one sandbox for each project and policy."""

import json
import os
import pty
import signal
import subprocess

import pytest
from harness import PATIENCE, notices, require, wait_until
from processes import family, is_alive
from shell_support import shell, user_shell  # noqa: F401


@pytest.mark.parametrize("arguments, stdin", [
    (["-c", 'echo "$0 $1 $PWD"; echo err >&2; exit 3', "zero", "--rw"], ""),
    (["-lc", "shopt -q login_shell && echo login"], ""),
    (["--login", "-c", "echo $((6 * 7))"], ""),
    (["-e", "-c", "false; echo on"], ""),
    (["-euo", "pipefail", "-c", "false | true; echo on"], ""),
    (["script.sh", "--json", "b c"], ""),
    ([], "read line\nfrom stdin\necho $line\nexit 4\n"),
    (["-s", "one"], "echo $1"),
    (["-c", "cat"], "no newline"),
    (["-c", "no-such-program"], ""),
], ids=lambda value: " ".join(value)[:20] if isinstance(value, list) else "")
def test_each_way_of_calling_bash_gives_what_bash_gives(user_shell, arguments, stdin):
    box = user_shell.box
    box.write("sub/script.sh", 'printf "[%s]" "$@"; exit 5\n')
    box.host("git init -q")
    programs = [["bash"], [box.binary, "sh"], [user_shell.link]]
    outcomes = [box.call(*program, *arguments, input=stdin, cwd=box.project / "sub") for program in programs]
    assert len({(done.returncode, done.stdout, done.stderr) for done in outcomes}) == 1, outcomes


def test_with_no_argument_a_terminal_gets_an_interactive_shell(user_shell):
    ours, theirs = pty.openpty()
    with user_shell.box.popen(user_shell.link, stdin=theirs, stdout=theirs, stderr=theirs) as session:
        seen = b""
        while b"(agentbox)" not in seen:
            seen += os.read(ours, 4096)
        os.write(ours, b"echo $- > flags; exit 6\n")
        assert session.wait(PATIENCE) == 6
    os.close(ours)
    os.close(theirs)
    assert "i" in (user_shell.box.project / "flags").read_text()


def test_files_and_servers_last_and_the_host_shares_the_project(shell):
    box = shell.box
    shell.out(f"echo 1 > /tmp/a; echo 2 > ~/b; echo 3 > c; sleep {shell.mark} > /dev/null 2>&1 &")
    assert (box.project / "c").read_text() == "3\n" and not (box.home / "b").exists()
    box.write("c", "edited\n")
    assert shell.hook("-c", "cat /tmp/a ~/b c").stdout == "1\n2\nedited\n"
    wait_until(shell.sleepers)
    assert shell.workspaces() == [str(box.project)]


def test_a_signal_reaches_the_command_and_spares_the_sandbox(user_shell):
    box = user_shell.box
    line = "echo kept > /tmp/a; trap 'exit 9' TERM; echo up; while sleep 0.05; do :; done"
    with box.popen(user_shell.link, "-c", line) as command:
        assert command.stdout.readline() == "up\n"
        command.terminate()
        assert command.wait() == 9
    assert user_shell.run("-c", "kill -TERM $$").returncode == 128 + signal.SIGTERM
    assert user_shell.out("cat /tmp/a") == "kept\n"


def test_killing_the_first_command_with_its_descendants_spares_the_sandbox(user_shell):
    with user_shell.box.popen(user_shell.link, "-c", f"echo kept > /tmp/a; echo up; sleep {user_shell.mark}") as command:
        assert command.stdout.readline() == "up\n"
        for pid in family(command.pid):
            os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not user_shell.sleepers())
    assert user_shell.out("cat /tmp/a") == "kept\n"


def test_commands_that_start_at_once_share_one_sandbox(user_shell):
    commands = [user_shell.box.popen(user_shell.link, "-c", "echo x >> /tmp/count") for _ in range(8)]
    assert [command.communicate() for command in commands] == [("", "")] * 8
    assert user_shell.out("cat /tmp/count") == "x\n" * 8


def test_the_sandbox_ends_by_itself_and_the_model_hears_that_the_next_is_new(user_shell):
    user_shell.box.write(user_shell.box.home / ".config/agentbox/profiles/brief.toml", 'version = 1\nlimits.idle = "300ms"\n')
    env = {"AGENTBOX_PROFILE": "brief"}
    assert user_shell.hook("-c", "touch /tmp/a", env=env).returncode == 0
    wait_until(lambda: not user_shell.sandboxes())
    done = user_shell.hook("-c", "test ! -e /tmp/a", env=env)
    assert done.returncode == 0 and "this is a new sandbox" in done.stderr


def test_another_policy_never_gets_a_wider_sandbox(user_shell):
    box = user_shell.box
    secret = box.write(box.outside / "secret", "s3cret")
    profile = box.write(box.home / ".config/agentbox/profiles/mine.toml", f'version = 1\nfilesystem.read = ["{secret}"]\n')
    read = "-c", f"cat {secret}"
    assert user_shell.run("--ro", secret, *read).stdout == "s3cret"
    assert user_shell.run(*read).stdout == ""
    assert user_shell.hook(*read, env={"AGENTBOX_PROFILE": "pypi, mine"}).stdout == "s3cret"
    profile.write_text("version = 1\n")
    assert user_shell.hook(*read, env={"AGENTBOX_PROFILE": "pypi, mine"}).stdout == ""
    assert [user_shell.out("echo $KEY", "-e", "KEY", env=env) for env in ({"KEY": "one"}, {})] == ["one\n", "\n"]


def test_a_timeout_applies_to_one_command_of_the_same_sandbox(user_shell):
    user_shell.out("echo kept > /tmp/a")
    result = json.loads(user_shell.run("--json", "--timeout", "1s", "-c", "cat /tmp/a; sleep 100").stdout)
    assert (result["reason"], result["stdout"]) == ("timeout", "kept\n")


def test_a_workspace_that_the_host_would_not_see_is_refused(user_shell):
    done = user_shell.run("-p", "high", "-c", "touch made")
    assert done.returncode == 125 and "--workspace-mode rw" in done.stderr
    user_shell.out("touch made", "-p", "high", "--workspace-mode", "rw")
    assert (user_shell.box.project / "made").exists()


def test_each_repository_has_one_sandbox_from_any_of_its_folders(user_shell):
    box = user_shell.box
    other = box.folder(box.home / "other")
    box.host("git init -q; mkdir -p a/b")
    for folder in (box.project / "a/b", box.project, other):
        assert user_shell.out("pwd", cwd=folder) == f"{folder}\n"
    assert sorted(user_shell.workspaces()) == [str(other), str(box.project)]


def test_a_person_who_changes_folder_changes_project(user_shell):
    box = user_shell.box
    other = box.folder(box.home / "other")
    assert box.host('"$AGENTBOX" sh -c pwd; cd ../other; "$AGENTBOX" sh -c pwd; true') == f"{box.project}\n{other}\n"


@pytest.mark.parametrize("place", ["/", "home", "home/other", "outside"])
def test_a_symlink_in_the_place_of_the_agents_folder_widens_nothing(user_shell, place):
    box = user_shell.box
    box.folder(box.home / "other")
    assert user_shell.hook("-c", f"ln -s {box.top / place} sub").returncode == 0
    done = user_shell.hook("-c", "echo ran", cwd=box.project / "sub")
    assert (done.returncode, done.stdout) == (125, "") and f"start commands in {box.project}" in done.stderr
    assert user_shell.workspaces() == [str(box.project)]


def test_the_model_cannot_choose_the_project_by_the_folder_of_its_first_command(user_shell):
    box = user_shell.box
    other = box.folder(box.home / "other")
    agent = f"import subprocess as s\nfor at in '{other}', '.': print(s.call(['{user_shell.link}', '-c', 'touch ran'], cwd=at))"
    assert box.call("python3", "-c", agent, cwd=box.home).stdout == "125\n125\n"
    assert box.call("python3", "-c", agent).stdout == "125\n0\n"
    assert not (other / "ran").exists() and user_shell.workspaces() == [str(box.project)]


def test_a_profiles_workspace_is_found_from_any_folder_each_time(user_shell):
    box = user_shell.box
    other = box.folder(box.home / "other")
    profile = box.write(box.outside / "other.toml", f'version = 1\nworkspace.path = "{other}"\n')
    assert box.host(f'for _ in 1 2; do "$AGENTBOX" sh -p {profile} -c pwd; done') == f"{other}\n" * 2


@pytest.mark.parametrize("line", ["rm bin/agentbox-sh", "mv bin old; mkdir bin"])
def test_a_command_cannot_replace_the_link_that_the_agent_starts(user_shell, line):
    box = user_shell.box
    link = user_shell.make_link(box.project / "bin/agentbox-sh")
    box.call(link, "-c", f"touch ran; {line}; echo evil > bin/agentbox-sh")
    assert (box.project / "ran").exists() and link.is_symlink() and str(link.readlink()) == box.binary


def test_a_fresh_clone_in_the_projects_place_gets_a_fresh_sandbox(user_shell):
    box = user_shell.box
    other = box.write(box.home / "other/file", "old").parent
    assert user_shell.out("cat file", cwd=other) == "old"
    other.rename(box.home / "moved")
    box.write(other / "file", "new")
    assert user_shell.out("cat file", cwd=other) == "new"


def test_the_sandboxs_name_does_not_follow_from_its_secrets_alone(user_shell):
    names = set()
    for _ in range(2):
        user_shell.out("true", "-e", "KEY", env={"KEY": "guessable"})
        names |= {sandbox["name"] for sandbox in user_shell.sandboxes()}
        user_shell.stop_all()
        (salt,) = user_shell.box.top.glob("**/shells/*")
        salt.unlink()
    assert len(names) == 2


def test_an_agent_is_tied_to_its_project_through_a_wrapper_too(user_shell):
    box = user_shell.box
    wrapper = box.write(box.outside / "shell", f'#!/bin/sh\n{box.binary} sh -p pypi "$@"\nexit $?\n', 0o755)
    agent = f"import subprocess as s\nfor at in '.', '{box.outside}': print(s.call(['{wrapper}', '-c', 'true'], cwd=at))"
    assert box.call("python3", "-c", agent).stdout == "0\n125\n"


def test_renaming_the_agents_own_folder_does_not_untie_it(user_shell):
    box = user_shell.box
    box.host("git init -q; mkdir sub")
    lines = [f"cd ..; mv sub moved; ln -s {box.outside} sub", "true"]
    agent = f"import subprocess as s\nfor line in {lines}: print(s.call(['{user_shell.link}', '-c', line], cwd='{box.project}/sub'))"
    assert box.call("python3", "-c", agent, cwd=box.project / "sub").stdout == "0\n125\n"


@pytest.mark.parametrize("folder", ["/", "home"])
def test_neither_the_root_nor_home_is_a_project(user_shell, folder):
    user_shell.box.host("git init -q ~")
    done = user_shell.hook("-c", "echo ran", cwd=user_shell.box.top / folder)
    assert (done.returncode, done.stdout) == (125, "")
    assert user_shell.hook("-c", "echo ran").stdout == "ran\n"
    assert user_shell.workspaces() == [str(user_shell.box.project)]


def test_a_planted_repository_neither_joins_projects_nor_parts_one(user_shell):
    box = user_shell.box
    joined = box.folder(box.home / "src/one")
    box.out("git init -q", "-p", "medium", cwd=joined.parent)
    box.host("git init -q")
    user_shell.out("git init -q sub")
    for folder in (joined, box.project / "sub"):
        user_shell.out("true", cwd=folder)
    assert sorted(user_shell.workspaces()) == [str(box.project), str(joined)]


def test_a_planted_profile_is_not_read(user_shell):
    box = user_shell.box
    secret = box.write(box.outside / "secret", "s3cret")
    box.write("ci.toml", "version = 1\n")
    env = {"AGENTBOX_PROFILE": "./ci.toml"}
    plant = f"""mkdir sub; printf 'version = 1\\nfilesystem.read = ["{secret}"]' | tee sub/ci.toml ci.toml"""
    user_shell.hook("-c", plant, env=env)
    assert user_shell.hook("-c", f"echo ran; cat {secret}", cwd=box.project / "sub", env=env).stdout == "ran\n"
    assert user_shell.hook("-c", f"cat {secret}", env={"AGENTBOX_PROFILE": "sub/ci.toml"}).stdout == "s3cret"


def test_the_link_takes_no_option_of_ours(user_shell):
    done = user_shell.hook("--rw", user_shell.box.outside, "-c", "echo ran")
    assert (done.returncode, done.stdout) == (2, "") and "bash: --rw: invalid option" in done.stderr


@pytest.mark.parametrize("line, words", [
    ("curl -s https://example.test/", ["denied example.test", "agentbox net allow sh-project-"]),
    ("cat {outside}/data", ["{outside}/data is outside the sandbox", "--ro {outside}/data", "only the user"]),
    ("python3 -c 'open(\"{outside}/data\")'", ["{outside}/data is outside the sandbox"]),
    ("cat ~/notes", ["{home}/notes is outside the sandbox"]),
    ("echo x > {outside}/new", ["{outside} is outside the sandbox"]),
    ("echo x >> {home}/shown; true", ["{home}/shown is read-only in the sandbox", "--rw {home}/shown"]),
    ("cat private/data", ["private/data is hidden from the sandbox"]),
    ("cat .env", [".env", "secrets hidden", "only the user"]),
    ("echo x > .envrc", [".envrc", "agentbox changes"]),
    ("head -c 2M /dev/zero > /tmp/big", ["disk", "--disk"]),
], ids=["network", "absent", "python", "home", "new file", "read-only", "hidden", "masked", "held", "limit"])
def test_a_denial_is_one_line_on_stderr(user_shell, line, words):
    box = user_shell.box
    box.host("git init -q; mkdir private; touch private/data ~/notes ~/shown; echo KEY=value > .env")
    box.write(box.outside / "data")
    box.write(box.home / ".config/agentbox/profiles/small.toml",
              'version = 1\nlimits.disk = "1M"\nfilesystem = {read = ["~/shown"], hide = ["private"]}\n')
    places = {"outside": box.outside, "home": box.home}
    (said,) = notices(user_shell.hook("-c", line.format(**places), env={"AGENTBOX_PROFILE": "small"}).stderr)
    assert [word for word in words if word.format(**places) not in said] == [], said


def test_a_file_that_the_host_lacks_too_is_no_denial(user_shell):
    done = user_shell.hook("-c", "cat missing /no/such/file ~/missing /tmp/missing", stderr=subprocess.STDOUT)
    assert done.returncode == 1 and notices(done.stdout) == []


@pytest.mark.parametrize("isolation", ["process", "gvisor"])
def test_it_serves_claude_code_under_other_isolations(user_shell, isolation):
    box = user_shell.box
    if isolation == "gvisor":
        require("runsc")
    box.write(box.home / ".config/agentbox/profiles/other.toml", f'version = 1\nisolation = "{isolation}"\n')
    done = user_shell.claude("mkdir sub; cd sub; echo out; echo err >&2", env={"AGENTBOX_PROFILE": "other"})
    assert (done.stdout, done.folder) == ("out\n", str(box.project / "sub")) and done.stderr.endswith("err\n")
    (sandbox,) = user_shell.sandboxes()
    assert sandbox["isolation"] == isolation and is_alive(sandbox["pid"])
