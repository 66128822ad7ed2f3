"""Completion, through the three real shells."""

import os
import pty
import re
import select
import time

import pytest
from harness import PATIENCE, require


def suggested(box, *words):
    done = box.agentbox("completion", "--suggest", "--", *words)
    assert done.returncode == 0, done.stderr
    also, *lines = done.stdout.splitlines()
    return also, {line.split("\t")[0] for line in lines}


def test_every_command_and_every_flag_of_its_help_is_suggested(user_box):
    commands = set(re.findall(r"^  ([a-z]+)  +[a-z]", user_box.agentbox("--help").stdout.split("Commands:")[1], re.M))
    assert suggested(user_box, "")[1] == commands
    for command in commands:
        options = user_box.agentbox(command, "--help").stdout.split("Options:")[1]
        assert suggested(user_box, command, "--")[1] == set(re.findall(r"^  (?:-., )?(--[a-z-]+)", options, re.M))


@pytest.mark.parametrize(
    "words, also, expected",
    [
        (["changes", ""], "nothing", {"list", "diff", "apply", "discard"}),
        (["changes", "diff", ""], "nothing", {"last"}),
        (["changes", "diff", "last", "a", ""], "files", set()),
        (["profile", "show", "--memo"], "nothing", {"--memory"}),
        (["run", "-p", "m"], "files", {"maven", "medium", "mine"}),
        (["run", "--isolation", ""], "nothing", {"process", "namespace", "gvisor", "microvm"}),
        (["run", "--workspace-mode=r"], "nothing", {"--workspace-mode=ro", "--workspace-mode=rw"}),
        (["run", "--set", "limits.open"], "nothing", {"limits.open_files="}),
        (["run", "--set", "strict="], "nothing", {"strict=true", "strict=false"}),
        (["run", "--workspace", ""], "folders", set()),
        (["run", "--memory", "1G", ""], "programs", set()),
        (["run", "ls", "--"], "files", set()),
        (["nonsense", ""], "nothing", set()),
    ],
)
def test_suggestions_fit_their_place(user_box, words, also, expected):
    user_box.write(user_box.home / ".config/agentbox/profiles/mine.toml")
    assert suggested(user_box, *words) == (also, expected)


SHELLS = {
    "bash": (["bash", "--norc", "-i"], "source <(agentbox completion bash)"),
    "zsh": (["zsh", "-f", "-i"], "autoload compinit; compinit -u -D; source <(agentbox completion zsh)"),
    "fish": (["fish", "--no-config", "-i"], "agentbox completion fish | source"),
}


@pytest.mark.parametrize("shell", SHELLS)
def test_the_tab_key_completes_commands_flags_values_and_files(user_box, shell):
    require(shell)
    argv, load = SHELLS[shell]
    user_box.write("some-data.csv")
    ours, theirs = pty.openpty()
    environment = {"PATH": f"{os.path.dirname(user_box.binary)}:/usr/bin:/bin", "TERM": "xterm"}
    process = user_box.popen("setsid", "-cw", *argv, stdin=theirs, stdout=theirs, stderr=theirs, env=environment)

    def type_until(keys, file):
        os.write(ours, keys.encode())
        deadline = time.monotonic() + PATIENCE
        while not (user_box.project / file).exists():
            assert time.monotonic() < deadline
            if select.select([ours], [], [], 0.05)[0]:
                os.read(ours, 65536)

    try:
        type_until(f"{load}; touch loaded\n", "loaded")
        type_until("agentbox prof\tsh\t--workspace-mode=emp\t--set limits.open\t77 --ro some-\t>shown 2>&1; touch done\n", "done")
    finally:
        process.kill()
        process.wait()
        os.close(ours)
        os.close(theirs)
    shown = (user_box.project / "shown").read_text()
    assert 'mode = "empty"' in shown and re.search(r'open_files = "?77', shown) and "some-data.csv" in shown


def test_an_unknown_shell_is_refused_with_the_choices(user_box):
    done = user_box.agentbox("completion", "csh")
    assert done.returncode == 125 and "bash" in done.stderr and "fish" in done.stderr
