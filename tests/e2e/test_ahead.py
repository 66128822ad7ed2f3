"""What is done ahead for speed changes no result."""

import os
import signal
import socket
import subprocess
import time

import pytest
from audit_support import records, sha256
from harness import require, wait_until
from processes import family, is_alive, status_of
from service_support import is_waiting, reapers, require_inspection, service, user_service  # noqa: F401

both_isolations = pytest.mark.parametrize("profile", ["high", "low"])


def waiting_reaper(sandbox):
    (reaper,) = wait_until(lambda: list(filter(is_waiting, reapers(sandbox))))
    return reaper


@both_isolations
def test_a_reaper_waits_for_the_next_command_and_serves_only_that(service, profile):
    sandbox = service.start("-p", profile)
    reaper = waiting_reaper(sandbox)
    inner_id = status_of(reaper)["NSpid"].split()[-1]
    assert service.out("echo $PPID") == inner_id + "\n"
    assert service.out("echo $PPID") != inner_id + "\n"
    wait_until(lambda: not is_alive(reaper))


@both_isolations
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_a_waiting_reaper_that_is_killed_or_stopped_costs_no_command(user_service, profile, number):
    os.kill(waiting_reaper(user_service.start("-p", profile)), number)
    longer_than_a_socket_buffer = ["x" * 100_000] * 10
    done = user_service.exec("--", "sh", "-c", "echo $#; exit 3", "sh", *longer_than_a_socket_buffer)
    assert (done.stdout, done.returncode) == ("10\n", 3)


def test_no_reaper_waits_within_reach_of_a_command(user_service):
    sandbox = user_service.start()
    user_service.out(f"sleep {user_service.mark} &")
    wait_until(user_service.sleepers)
    user_service.out("true")
    wait_until(lambda: len(reapers(sandbox)) == 1)
    (of_the_sleeper,) = reapers(sandbox)
    time.sleep(1.5)  # past the next census
    assert reapers(sandbox) == [of_the_sleeper]
    os.kill(user_service.sleepers()[0], signal.SIGKILL)
    wait_until(lambda: reapers(sandbox) not in ([], [of_the_sleeper]))


def test_limits_are_watched_again_after_a_rest(user_service):
    sandbox = user_service.start("--memory", "64M")
    waiting_reaper(sandbox)

    def sleeps_undisturbed():
        before = status_of(sandbox["pid"])["voluntary_ctxt_switches"]
        time.sleep(0.3)
        return status_of(sandbox["pid"])["voluntary_ctxt_switches"] == before

    wait_until(sleeps_undisturbed)
    hog = "python3 -c 'import time; held = b\"x\" * (200 << 20); time.sleep(20)'"
    assert user_service.result(hog)["reason"] == "memory"


@pytest.mark.parametrize(
    "variables",
    [
        {"HOME": "{home}/"},
        {"XDG_STATE_HOME": "{outside}"},
        {"XDG_STATE_HOME": "{outside}/state", "XDG_RUNTIME_DIR": "{outside}"},
        {"XDG_STATE_HOME": "relative", "XDG_RUNTIME_DIR": ""},
        {"XDG_RUNTIME_DIR": "{outside}/" + "long" * 30},
    ],
)
def test_the_socket_is_found_wherever_it_lies(user_service, variables):
    box = user_service.box
    user_service.start("-e", "WHICH=usual")
    usual = dict(box.env)
    box.env |= {name: value.format(home=box.home, outside=box.outside) for name, value in variables.items()}
    is_elsewhere = any("{outside}" in value for value in variables.values())
    try:
        if is_elsewhere:
            user_service.start("-e", "WHICH=other")
        assert user_service.out("echo $WHICH") == ("other\n" if is_elsewhere else "usual\n")
    finally:
        user_service.stop_all()
        box.env = usual


@pytest.mark.parametrize("words", ["exec", "exec --json", "exec ''", "exec " + "n" * 5000, "run --pool", "run --json --pool ../p"])
def test_an_odd_command_line_is_refused(user_box, words):
    done = user_box.call("sh", "-c", f'exec env -i HOME="$HOME" "$0" {words}', user_box.binary)
    assert done.returncode == 125 and done.stderr.startswith("agentbox: ")


def test_the_control_socket_takes_no_closed_streams_place(user_service):
    user_service.start()
    assert user_service.box.host("\"$AGENTBOX\" exec a sh -c 'cat; echo out; echo lost >&2' <&- 2>&-") == "out\n"


def test_nothing_is_sent_to_a_socket_in_a_folder_that_is_refused(user_service):
    box = user_service.box
    folder = box.folder(box.outside / "agentbox")
    folder.chmod(0o755)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(folder / "sandbox-a.sock"))
        box.own(folder / "sandbox-a.sock")
        listener.listen()
        done = user_service.exec("true", env={"XDG_RUNTIME_DIR": str(box.outside)})
        assert done.returncode == 125 and "is open to other users" in done.stderr
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.mark.parametrize("clients", [1, 3])
def test_a_pooled_run_is_planned_for_the_files_that_are_there_when_it_starts(service, clients):
    box = service.box
    box.out("true")  # makes the folders that a run makes
    box.folder(service.sockets).chmod(0o700)
    service.start_pool(size=clients)
    time.sleep(0.1)
    assert service.pool()["warm"] == clients
    box.host("echo secret > .env; echo plain > plain")
    # With the pool stopped, they have all connected before it hears of any.
    pool = service.pool()["pid"] if clients > 1 else None
    if pool:
        os.kill(pool, signal.SIGSTOP)
    runs = [box.start("--pool", "p", "cat", ".env", "plain") for _ in range(clients)]
    if pool:
        time.sleep(0.1)
        os.kill(pool, signal.SIGCONT)
    assert [run.communicate()[0] for run in runs] == ["plain\n"] * clients


def test_a_profile_that_is_refused_leaves_no_init(user_box):
    adopting = """import ctypes, os, subprocess, sys
ctypes.CDLL(None).prctl(36, 1)  # PR_SET_CHILD_SUBREAPER
print(subprocess.run(sys.argv[1:]).returncode, open(f"/proc/self/task/{os.getpid()}/children").read().split())"""
    done = user_box.call("python3", "-c", adopting, user_box.binary, "run", "--set", "limits.memory=lots", "true")
    assert done.stdout == "125 []\n" and "lots" in done.stderr


@pytest.mark.parametrize("size", [100, 1 << 20])
def test_a_script_of_any_size_gets_its_hash(user_box, size):
    text = "#" * size + "\n"
    user_box.write("script.sh", text)
    assert user_box.run("sh", "script.sh").returncode == 0
    assert records(user_box)[-2]["code"]["sha256"] == sha256(text)


def test_a_mount_made_while_a_question_waits_uncovers_nothing(user_box):
    require("unshare")
    user_box.write("sub/key", "beneath\n")
    approver = f"sleep 0.3 && cd {user_box.project} && mount -t tmpfs tmpfs sub && echo above > sub/plain && echo once"
    flags = ["--workspace-mode", "ro", "--hide", "**/key", "--allow-command", "ls", "--set", f"approval.command={approver}"]
    done = user_box.call("unshare", "-Urm", user_box.binary, "run", *flags, "--", "grep", "-rh", ".", "sub")
    assert done.stdout == "above\n", done.stderr


def test_a_pooled_runs_wall_time_covers_all_of_its_command(user_service):
    require("strace")
    require_inspection()
    spare = family(user_service.start_pool()["pid"])[1]
    # The command gets well under way before its supervisor takes another step.
    held_up = ["strace", "-qqo", "/dev/null", "-e", "inject=sendmsg:delay_exit=200ms", "-p", str(spare)]
    with subprocess.Popen(held_up) as tracer:
        try:
            wait_until(lambda: status_of(spare)["TracerPid"] != "0")
            assert user_service.box.result("--pool", "p", "sleep", "1")["usage"]["wall_ms"] >= 1000
        finally:
            tracer.kill()
