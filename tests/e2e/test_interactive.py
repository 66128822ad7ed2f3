"""A shell that a person types into, and a server that a person waits for."""

import json
import os
import signal
import subprocess

import pytest
from harness import require
from service_support import service, user_service  # noqa: F401
from test_terminal import shell  # noqa: F401

PROMPT = "(agentbox) "
FLOOD = "head -c 70M /dev/zero; echo sur''vived"  # past the built-in output limit
SERVE = """import socket, sys
s = socket.create_server(("localhost", 8123)); print("up", flush=True); sys.stdin.readline()"""


def enter(shell, box, arguments):
    shell.ask(f"{box.binary} {arguments}", PROMPT)


def kept_paths(box):
    done = box.agentbox("changes", "list", "last", "--json")
    return [change["path"] for change in json.loads(done.stdout)["changes"]] if done.returncode == 0 else []


@pytest.mark.parametrize("program", ["bash", "sh", "zsh", "fish", "bash -l"])
def test_the_prompt_says_that_it_is_a_sandbox_and_the_edits_are_kept(shell, box, program):
    require(program.split()[0])
    enter(shell, box, f"run -- {program}")
    assert "kept 1 change" in shell.ask("touch edit; exit")
    assert kept_paths(box) == ["edit"] and not (box.project / "edit").exists()


def test_the_prompt_is_marked_once_behind_a_start_up_file(shell, box):
    box.write("rc", "PS1='own> '\n")
    enter(shell, box, "run -- bash --rcfile rc")
    shell.expect("own> ")
    assert shell.ask("", "own> ").count(PROMPT) == 1
    shell.ask("exit")


def test_a_shell_in_a_pool_keeps_its_edits(shell, service):
    service.start_pool()
    enter(shell, service.box, "run --pool p -- sh")
    shell.ask("touch edit; exit")
    assert kept_paths(service.box) == ["edit"]


def test_edits_are_discarded_if_the_user_says_so_or_the_shell_runs_a_script(shell, box):
    enter(shell, box, "run --set workspace.on_exit=discard -- sh")
    shell.ask("touch edit; exit")
    shell.ask(f"{box.binary} run -- sh -ec 'touch edit'")
    assert kept_paths(box) == []


@pytest.mark.parametrize("arguments", ["-p medium", "-p low", "--workspace ~"])
def test_a_shell_starts_where_nothing_can_be_kept(shell, box, arguments):
    enter(shell, box, f"run {arguments} -- sh")
    assert "kept" not in shell.ask("exit")


@pytest.mark.parametrize("way", ["run", "exec a"])
def test_the_built_in_output_limit_does_not_end_a_shell(shell, service, way):
    service.start()
    enter(shell, service.box, f"{way} -- sh")
    shell.type(FLOOD + "\n")
    shell.skip_to("survived")
    shell.ask("exit")


@pytest.mark.parametrize("way", ["run", "exec a"])
def test_a_timeout_of_the_users_is_announced_and_holds(shell, service, way):
    service.start()
    enter(shell, service.box, f"{way} --timeout 2s -- bash")
    shell.expect("will be ended in 1s, at its --timeout")
    shell.expect("host> ")
    assert "code 124" in shell.ask("echo code $?")


def test_an_output_limit_from_the_users_profile_is_announced_and_holds(shell, box):
    box.write(box.outside / "own.toml", 'version = 1\n[limits]\noutput = "8K"\n')
    enter(shell, box, f"run -p {box.outside}/own.toml -- sh")
    shell.ask("head -c 7K /dev/zero", "three quarters of its --max-output")
    assert "--max-output" in shell.ask("head -c 7K /dev/zero")


@pytest.mark.parametrize("isolation", ["namespace", "gvisor"])
def test_a_server_that_the_host_cannot_reach_earns_one_line(box, isolation):
    if isolation == "gvisor":
        require("runsc")
    with box.start("--isolation", isolation, "--timeout", "60s", "python3", "-c", SERVE, stdin=subprocess.PIPE) as server:
        assert server.stderr.readline().endswith("add --publish 8123\n")
        assert server.communicate("\n") == ("up\n", "")


def test_the_line_for_a_server_in_a_named_sandbox_names_start(user_service):
    user_service.start()
    with user_service.spawn(f"python3 -c '{SERVE}'", "--timeout", "60s", stdin=subprocess.PIPE) as server:
        assert server.stderr.readline().endswith("add --publish 8123 to `agentbox start`\n")
        server.communicate("\n")


def test_ports_that_are_open_for_a_moment_earn_no_line(user_box):
    code = """import socket, time
for _ in range(30):
    with socket.create_server(("localhost", 0)):
        time.sleep(0.1)"""
    done = user_box.python(code)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_shell_ends_and_keeps_its_edits_when_the_terminal_is_gone(box):
    master, terminal = os.openpty()
    os.fchown(terminal, box.uid, box.gid)
    # Without a session on that terminal, no SIGHUP comes.
    with box.start("--timeout", "100s", "sh", stdin=terminal, stdout=terminal, stderr=terminal) as process:
        os.close(terminal)
        os.write(master, b"trap '' HUP; touch edit; echo do''ne\n")
        seen = b""
        while b"done" not in seen:
            seen += os.read(master, 4096)
        os.close(master)
        assert process.wait(60) == 128 + signal.SIGHUP
    assert kept_paths(box) == ["edit"]
