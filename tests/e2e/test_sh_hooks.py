"""Each agent's own way of calling its shell, as recorded from the agent. tests/agents runs the agents themselves."""

import json
import subprocess

import pytest
from shell_support import shell, user_shell  # noqa: F401

SNAPSHOT = """# Snapshot file
unalias -a 2>/dev/null || true
# Functions
eval $'greet () \\n{ \\n    echo "hello $1"\\n}' > /dev/null 2>&1
eval $'deploy () \\n{ \\n    API_TOKEN=hunter2 ./deploy\\n}' > /dev/null 2>&1
set -o monitor
shopt -s expand_aliases
# Aliases
alias -- hi='greet you'
alias -- db='psql postgres://me:hunter2@db/x'
export OTHER=hunter2
# Check for rg availability
function own_tool {
  echo own
}
export PATH=/only/on/the/host
"""


def test_claude_codes_folder_lasts_from_one_command_to_the_next(shell):
    sub = shell.box.project / "it's a folder"
    done = shell.claude('mkdir "it\'s a folder"; cd it*; echo "$A"; cat; echo err >&2')
    assert (done.returncode, done.stdout, done.stderr, done.folder) == (0, "1\n", "err\n", str(sub))
    assert shell.claude("pwd", cwd=sub).stdout == f"{sub}\n"
    failed = shell.claude("cd ..; false", cwd=sub)
    assert (failed.returncode, failed.folder) == (1, None)
    assert shell.workspaces() == [str(shell.box.project)]


@pytest.mark.parametrize("command", [
    "cd /",
    "cd ~",
    "cd ..",
    "pwd() { echo $PWD/../other; }",
    "ln -s ~/other link; pwd() { echo $PWD/link; }",
    "pwd() { printf '%s\\n/etc\\n' $PWD; }",
    "pwd() { head -c 9000 /dev/zero; }",
])
def test_a_command_cannot_send_claude_code_out_of_the_project(user_shell, command):
    user_shell.box.folder(user_shell.box.home / "other")
    done = user_shell.claude(command)
    assert done.folder == str(user_shell.box.project) and "the next starts in" in done.stderr


def test_trimming_the_folders_name_cannot_lead_to_a_symlink(user_shell):
    done = user_shell.claude("ln -s / sub; mkdir 'sub '; cd 'sub '")
    assert done.folder.strip() == f"{user_shell.box.project}/sub /."


def test_claude_code_is_brought_back_from_a_folder_that_became_a_symlink(user_shell):
    box = user_shell.box
    user_shell.claude(f"ln -s {box.outside} sub")
    done = user_shell.claude("echo ran", cwd=box.project / "sub")
    assert (done.returncode, done.stdout, done.folder) == (125, "", str(box.project))


def test_the_folder_file_is_never_written_through_a_symlink(user_shell):
    box = user_shell.box
    victim = box.write(box.home / ".bashrc", "mine")
    (box.outside / "claude-dd61-cwd").symlink_to(victim)
    assert user_shell.claude("true").returncode == 0 and victim.read_text() == "mine"


@pytest.mark.parametrize("name, is_written", [("claude-1-cwd", True), ("cwd.sh", False), ("profile.d/claude-1-cwd", False)])
def test_a_line_that_ends_like_claude_codes_writes_no_other_file_on_the_host(user_shell, name, is_written):
    box = user_shell.box
    box.folder(box.outside / "profile.d")
    env = {"CLAUDECODE": "1", "CLAUDE_CODE_SHELL_PREFIX": str(user_shell.link), "TMPDIR": str(box.outside)}
    user_shell.hook(f"true && pwd -P >| {box.outside / name}", env=env)
    assert (box.outside / name).exists() == is_written


def test_the_snapshot_gives_aliases_and_functions_but_no_secret_and_stays_unwritten(user_shell):
    box = user_shell.box
    padding = "".join(f"alias -- pad{n}='{'echo ' * 40}'\n" for n in range(1000))  # more than one argument can hold
    snapshot = box.write(box.home / ".claude/shell snapshots/snapshot-bash-kjtarnlbpsai.sh", padding + SNAPSHOT)
    done = user_shell.claude(f"hi; own_tool; env | grep -c SNAPSHOT; echo evil >> '{snapshot}'", snapshot)
    assert done.stdout == "hello you\nown\n0\n" and snapshot.read_text() == padding + SNAPSHOT
    everything = user_shell.claude("alias; declare -f; cat /proc/$$/environ /proc/$$/cmdline", snapshot).stdout
    assert "greet" in everything and "hunter2" not in everything


def test_a_symlink_with_a_snapshots_name_shows_no_other_file(user_shell):
    box = user_shell.box
    link = box.project / "snapshot-bash-1.sh"
    link.symlink_to(box.write(box.home / ".bash_aliases", "alias -- mine='private'\n"))
    assert user_shell.claude("alias", link).stdout == ""


def test_claude_codes_hooks_and_servers_come_as_one_argument(user_shell):
    box = user_shell.box
    env = {"CLAUDECODE": "1", "CLAUDE_CODE_SHELL_PREFIX": str(user_shell.link), "CLAUDE_PROJECT_DIR": str(box.project),
           "ANTHROPIC_API_KEY": "real", "CLAUDE_CODE_MESSAGING_TOKEN": "real"}
    line = 'cat; echo "$CLAUDE_PROJECT_DIR $ANTHROPIC_API_KEY$CLAUDE_CODE_MESSAGING_TOKEN"; exit 2'
    done = user_shell.hook(line, env=env, input="{}\n")
    assert (done.returncode, done.stdout) == (2, f"{{}}\n{box.project} \n")


def test_opencode_runs_its_line_with_the_shell_that_it_is_given(user_shell):
    env = {"SHELL": str(user_shell.link), "AGENT": "1", "OPENCODE": "1", "ANTHROPIC_API_KEY": "real"}
    done = user_shell.hook("-c", "echo $OPENCODE $(env | grep -c =real); $SHELL -c 'echo inner'", env=env)
    assert (done.stdout, done.stderr) == ("1 0\ninner\n", "")


def test_a_command_cannot_choose_the_path_on_which_goose_looks_for_its_shell(user_shell):
    assert user_shell.hook("-c", "echo PATH=$PWD/evil > ~/.bash_profile").returncode == 0
    assert user_shell.hook("-l", "-c", "echo $PATH").stdout.endswith("/evil\n")
    for way in (user_shell.hook, user_shell.run):  # the second is a wrapper script's
        assert way("-l", "-i", "-c", "echo $PATH").stdout == user_shell.box.env["PATH"] + "\n"


def test_gemini_finds_us_as_bash_and_gets_no_process_ids_of_the_sandbox(user_shell):
    box = user_shell.box
    jobs = box.folder(box.outside / "gemini-shell-VCNchY") / "bgpids.tmp"
    line = (f"shopt -u promptvars nullglob extglob nocaseglob dotglob; _bgpids_file={jobs}\n(\n"
            "  trap 'jobs -p > \"$_bgpids_file\"' EXIT\n"
            f"sleep {user_shell.mark} > /dev/null 2>&1 & bash -c 'echo $PAGER ${{AGENTBOX_ID:+inside}}'; exit 3\n)\n__code=$?\nexit $__code")
    done = box.call("env", "bash", "-c", line, env={"PATH": f"{user_shell.bash.parent}:{box.env['PATH']}", "PAGER": "cat"})
    assert (done.returncode, done.stdout, done.stderr) == (3, "cat inside\n", "") and not jobs.exists()


def test_codex_talks_to_its_server_through_our_streams(user_shell):
    box = user_shell.box
    box.write(box.home / ".local/bin/codex", '#!/bin/sh\nwhile read -r line; do echo "$line"; done; echo "$*"\n', 0o755)
    with box.popen(user_shell.link, "-c", "codex exec-server --listen stdio", stdin=subprocess.PIPE) as server:
        for number in range(2):
            print(json.dumps({"id": number}), file=server.stdin, flush=True)
            assert json.loads(server.stdout.readline()) == {"id": number}
        assert server.communicate() == ("exec-server --listen stdio\n", "")
