"""Closed streams, stalled readers, full disks and a HOME that cannot be written."""

import fcntl
import json
import os
import random
import signal
import subprocess

import pytest
from harness import wait_until
from processes import processes_with

both_isolations = pytest.mark.parametrize("profile", ["high", "low"])


@both_isolations
@pytest.mark.parametrize("closed, output", [("<&-", "out\nerr\n"), (">&-", "err\n"), ("2>&-", "out\n")])
def test_one_closed_stream_leaves_the_others_and_the_result_file_whole(box, profile, closed, output):
    line = f""""$AGENTBOX" run -p {profile} --result ../r.json sh -c 'cat; echo out; echo err >&2; exit 3'"""
    assert box.host(f"{line} 2>&1 {closed} || test $? = 3") == output
    assert json.loads((box.home / "r.json").read_text())["exit_code"] == 3


@pytest.fixture
def full_pipe():
    reader, writer = os.pipe()
    os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))
    with open(reader, "rb") as reading, open(writer, "wb") as writing:
        yield reading, writing


@both_isolations
def test_a_stalled_stderr_does_not_keep_the_command_alive(box, profile, full_pipe):
    reading, writing = full_pipe
    mark = f"100.{random.SystemRandom().randrange(10**12)}"
    script = f"echo >&2; echo; exec sleep ${{A}}.{mark[4:]}"  # so that only the sleep holds the mark
    with box.start("-p", profile, "-e", "A=100", "--timeout", "2", "sh", "-c", script, stderr=writing) as process:
        try:
            process.stdout.readline()
            wait_until(lambda: processes_with(mark) or process.poll() is not None, 30)
            wait_until(lambda: not processes_with(mark), 60)
        finally:
            reading.read1()
        assert process.wait(60) == 124


def test_a_result_that_nobody_reads_is_not_a_success(box, full_pipe):
    reading, writing = full_pipe
    reading.close()
    assert box.run("--json", "true", stdout=writing).returncode == -signal.SIGPIPE
    done = box.call("sh", "-c", 'trap "" PIPE; "$0" run --json true', box.binary, stdout=writing)
    assert done.returncode == 123 and "Broken pipe" in done.stderr


def after_mounting(box, setup, script):
    """Runs `setup` as root in a new mount namespace, then `script` as the caller, and returns all that it printed."""
    if os.getuid() != 0:
        pytest.skip("mounting for another user needs root")
    become = f"setpriv --reuid {box.uid} --regid {box.gid} --clear-groups"
    done = subprocess.run(["unshare", "-m", "--propagation", "private", "sh", "-ec", f'{setup}\ncd "$PWD"; {become} sh -c "$0"',
                           script], cwd=box.project, env={**box.env, "AGENTBOX": box.binary}, stdin=subprocess.DEVNULL,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=120)
    assert done.returncode == 0, done.stdout
    return done.stdout


def with_small_disk(box, folder, script):
    """`fill` in the script uses up the disk, and `unfill` gives the room back."""
    box.folder(folder)
    tools = f"fill() {{ head -c 1M /dev/zero 2> /dev/null > {folder}/filler; }}; unfill() {{ rm {folder}/filler; }}"
    return after_mounting(box, f"mount -t tmpfs -o size=256k,mode=700,uid={box.uid} none {folder}", f"{tools}\n{script}")


RUN = '"$AGENTBOX" run'


def test_a_result_that_does_not_fit_is_not_a_success(box):
    line = f'{RUN} --result {box.outside}/r.json echo ran; echo "exit $?"'
    full, roomy = with_small_disk(box, box.outside, f"fill; {line}; unfill; echo ---; {line}").split("---\n")
    assert "No space left" in full and full.endswith("exit 123\n") and roomy == "ran\nexit 0\n"


def test_an_export_that_does_not_fit_leaves_no_part_of_it(box):
    output = with_small_disk(box, box.outside, f"""{RUN} --export big:{box.outside}/big sh -c 'yes | head -c 500k > big'
        echo "exit $?"; ls -A {box.outside}""")
    assert "No space left" in output and output.endswith("exit 123\n")


def test_changes_that_do_not_fit_are_not_a_success_and_leave_the_store_in_order(box):
    state = box.home / ".local/state"
    output = with_small_disk(box, state, f"""{RUN} --keep sh -c 'yes | head -c 500k > big'; echo "exit $?"
        find {state}/agentbox/changes -size +4k -o -name ".*"; echo ---
        {RUN} --keep sh -c 'echo x > small' 2> /dev/null && "$AGENTBOX" changes apply last > /dev/null; cat small""")
    full, roomy = output.split("---\n")
    assert "No space left" in full and full.endswith("exit 123\n") and roomy == "x\n"


def test_a_full_state_folder_is_said_and_does_not_break_the_log(box):
    long = "x" * 3000  # the records outgrow what is left of the log's last page
    output = with_small_disk(box, box.home / ".local/state", f"""{RUN} true; fill
        for i in 1 2 3 4 5 6; do {RUN} sh -c 'echo ran' {long}; done; {RUN} --set audit.required=true echo required {long}
        echo "exit $?"; unfill; echo ---; {RUN} true; "$AGENTBOX" audit verify > /dev/null; echo "verified $?" """)
    full, roomy = output.split("---\n")
    assert full.count("ran\n") == 6 and "No space left" in full and full.endswith("exit 125\n")
    assert roomy == "verified 0\n"


def test_a_full_folder_for_temporary_files_refuses_the_run_and_stays_as_it_was(box):
    output = with_small_disk(box, box.outside, f"""fill; TMPDIR={box.outside} {RUN} -p low echo ran; echo "exit $?"
        ls -A {box.outside}""")
    assert "No space left" in output and output.endswith("exit 125\nfiller\n")


@both_isolations
def test_a_read_only_home_costs_only_what_is_stored_there(box, profile):
    output = after_mounting(box, f"mount --bind -o ro {box.home} {box.home}", f"""
        {RUN} -p {profile} sh -c 'echo ran > ~/f; cat ~/f'; echo "exit $?"; echo ---
        {RUN} -p {profile} --home named echo ran; echo "exit $?"; echo ---; {RUN} --keep echo ran; echo "exit $?" """)
    plain, *storing = output.split("---\n")
    assert "ran\n" in plain and plain.endswith("exit 0\n")
    for refusal in storing:
        assert "Read-only file system" in refusal and refusal.endswith("exit 125\n") and "ran\n" not in refusal


@both_isolations
@pytest.mark.parametrize("home", ["-u HOME", "HOME=", "HOME=relative"])
def test_an_unset_home_is_no_obstacle_and_nothing_lands_in_the_project(box, profile, home):
    # agentbox falls back on the account's home, which for root is covered here.
    output = after_mounting(box, "mount -t tmpfs none ~root", f"env {home} {RUN} -p {profile} sh -c 'cd && echo ran'; ls -A")
    assert [line for line in output.splitlines() if not line.startswith("agentbox: ")] == ["ran"]


@both_isolations
def test_too_few_descriptors_refuse_the_run_or_do_no_harm(box, profile):
    box.write(".env", "secret")
    outcomes = set()
    for most in [*range(4, 24), 32, 48, 64, 256]:
        done = box.call("prlimit", f"--nofile={most}", box.binary, "run", "-p", profile, "sh", "-c", "grep -s . .env; echo ran")
        outcomes.add(done.returncode)
        assert done.stdout == "ran\n" if done.returncode == 0 else "ulimit -n" in done.stderr, (most, done)
    assert {0, 125} <= outcomes


@pytest.mark.parametrize("command", ["run true", "ps", "changes list", "audit list", "profile show high", "exec a true"])
def test_any_command_that_runs_out_of_descriptors_names_the_remedy(box, command):
    box.call(box.binary, "run", "true")
    done = box.call("prlimit", "--nofile=3", box.binary, *command.split())
    assert done.returncode == 125
    assert done.stderr.endswith("Too many open files; raise 'ulimit -n'\n")
    assert "ulimit" not in box.call("prlimit", "--nofile=256", box.binary, *command.split()).stderr


# Adopts orphans, and like the first process of many a container, waits only for what it started itself.
NEGLECTFUL = """import ctypes, os, subprocess, sys
ctypes.CDLL(None).prctl(36, 1)  # PR_SET_CHILD_SUBREAPER
for _ in range(3): subprocess.run(sys.argv[1:], check=True)
print(len(open(f"/proc/self/task/{os.getpid()}/children").read().split()))"""


@pytest.mark.parametrize("profile", ["low", "medium", "high"])
def test_a_run_leaves_no_zombie_where_nobody_reaps_orphans(box, profile):
    assert box.call("python3", "-c", NEGLECTFUL, box.binary, "run", "-p", profile, "true").stdout == "0\n"
    assert box.call("python3", "-c", NEGLECTFUL, "sh", "-c", "sleep 0.1 &").stdout == "3\n"  # the control
