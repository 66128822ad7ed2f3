"""A command in a named sandbox behaves as under `run`, and what it leaves behind lasts."""

import json
import os
import signal
import subprocess
import termios
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import wait_until
from network_lab import certificates, hints, lab  # noqa: F401
from processes import family, footprint_at_rest
from service_support import AT_ONCE, assert_no_leak, is_waiting, require_inspection, service, user_service, watchdogs  # noqa: F401
from test_terminal import shell  # noqa: F401

both_isolations = pytest.mark.parametrize("profile", ["high", "low"])


@both_isolations
@pytest.mark.guest
def test_files_and_background_processes_last_between_commands(service, profile):
    service.start("-p", profile)
    service.out(f"echo kept > ~/note; sleep {service.mark} &")
    assert service.out("cat ~/note") == "kept\n"
    wait_until(service.sleepers)
    assert [(each["running"], each["commands"]) for each in service.sandboxes()] == [(0, 2)]
    wait_until(lambda: service.sandboxes()[0]["background"] == 1)


@both_isolations
def test_streams_and_exit_codes_are_those_of_run(service, profile):
    service.start("-p", profile)
    done = service.sh("cat; echo err >> /dev/stderr; exit 7", input="x" * 300_000)
    assert (done.returncode, done.stdout, done.stderr) == (7, "x" * 300_000, "err\n")
    assert service.sh("kill -TERM $$").returncode == 143
    assert service.exec("no-such-program").returncode == 127
    assert service.exec("/etc/passwd").returncode == 126
    done = service.exec("--chdir", "missing", "true")
    assert done.returncode == 125 and "missing" in done.stderr
    assert service.out("echo still here") == "still here\n"


def test_a_command_line_larger_than_a_socket_buffer_arrives(user_service):
    user_service.start()
    assert user_service.exec("sh", "-c", 'echo "$@" | wc -c', "-", *["x" * 99_999] * 8).stdout == "800000\n"


def test_options_hold_for_one_command(user_service):
    user_service.box.folder("sub")
    user_service.start("-e", "A=start", "-e", "B", env={"B": "start"})
    show = 'echo "$PWD $(pwd) $A $B $C $TERM"'
    env = {"B": "exec", "C": "exec", "TERM": "vt52"}
    assert user_service.out(show, "--chdir", "sub", "-e", "A=exec", "-e", "C", env=env).split() == [
        *[f"{user_service.box.project}/sub"] * 2, "exec", "start", "exec", "vt52"]
    assert user_service.out(show).split() == [*[str(user_service.box.project)] * 2, "start", "start"]
    assert user_service.ok("exec", "-e", "A=before", "a", "printenv", "A").stdout == "before\n"
    assert user_service.exec("echo", "--json", "--", "-e").stdout == "--json -- -e\n"


@pytest.mark.parametrize("flags", [["--memory", "9G"], ["--allow-net", "example.test"], ["-p", "medium"], ["--keep"]])
def test_a_command_cannot_change_the_sandbox(user_service, flags):
    user_service.start("--memory", "2G")
    result = user_service.result("echo ran", *flags)
    assert (result["reason"], result["stdout"]) == ("setup_error", "") and "conflicts" in result["error"]
    assert user_service.out("echo ran", "-p", "high", "--memory", "2G") == "ran\n"


def test_each_command_has_its_own_result(user_service):
    sandbox = user_service.start()
    results = [user_service.result("printf $AGENTBOX_ID; printf e >&2") for _ in range(2)]
    assert len({sandbox["id"], *(each["id"] for each in results)}) == 3
    for result in results:
        assert (result["stdout"], result["stderr"], result["reason"]) == (result["id"], "e", "exited")
        assert result["usage"]["output_bytes"] == 11 and result["usage"]["peak_memory_bytes"] > 0
    assert results[0].keys() == user_service.box.result("true").keys()


def test_a_result_file_is_refused_where_the_sandbox_could_forge_it(user_service):
    box = user_service.box
    user_service.start("-p", "medium")
    assert user_service.out("echo hi", "--result", box.outside / "r") == "hi\n"
    assert json.loads((box.outside / "r").read_text())["exit_code"] == 0
    done = user_service.sh("echo hi", "--result", "r")
    assert (done.returncode, done.stdout) == (125, "") and "forge" in done.stderr


@pytest.mark.parametrize("way", [("exec", "a"), ("run", "--pool", "p")], ids=["exec", "pool"])
def test_a_planted_symlink_does_not_lead_the_result_astray(user_service, way):
    box = user_service.box
    precious = box.write(box.outside / "result.json", "precious")
    (user_service.start if "exec" in way else user_service.start_pool)("-p", "medium")
    user_service.ok(*way, "ln", "-s", box.outside, "out")
    done = box.agentbox(*way, "--result", box.project / "out/result.json", "true", cwd=box.outside)
    assert (done.returncode, precious.read_text()) == (125, "precious") and "symlink" in done.stderr
    user_service.ok(*way, "--result", precious, "true")
    assert '"exit_code":0' in precious.read_text()


@both_isolations
def test_a_timeout_ends_one_command_with_all_its_processes(user_service, profile):
    user_service.start("-p", profile)
    user_service.out(f"sleep {user_service.mark} &")
    wait_until(user_service.sleepers)
    bystander = user_service.sleepers()
    stubborn = f"(setsid sh -c 'trap \"\" TERM; sleep {user_service.mark}' &); sleep 60"
    result = user_service.result(stubborn, "--timeout", "500ms")
    assert (result["reason"], result["exit_code"]) == ("timeout", 124) and "500ms" in result["notices"]
    assert user_service.sleepers() == bystander


def test_a_command_that_closes_its_streams_is_still_attended(user_service):
    user_service.start()
    mute = "echo said; exec >&- 2>&-"
    result = user_service.result(f"{mute}; sleep 0.1; exit 3")
    assert (result["exit_code"], result["stdout"], result["usage"]["output_bytes"], result["truncated"]) == (3, "said\n", 5, False)
    assert user_service.result(f"{mute}; sleep {user_service.mark}", "--timeout", "300ms")["reason"] == "timeout"
    client = user_service.spawn(f"{mute}; exec sleep {user_service.mark}")
    wait_until(user_service.sleepers)
    client.kill()
    client.communicate()
    wait_until(lambda: not user_service.sleepers())


def test_a_stopped_client_does_not_lift_the_timeout(user_service):
    user_service.start()
    with user_service.spawn(f"exec sleep {user_service.mark}", "--timeout", "1") as client:
        wait_until(lambda: user_service.sleepers() or client.poll() is not None)
        client.send_signal(signal.SIGSTOP)
        try:
            wait_until(lambda: not user_service.sleepers(), 60)
        finally:
            client.send_signal(signal.SIGCONT)
        assert client.wait() == 124


def test_the_output_limit_is_for_each_command(user_service):
    user_service.start("--max-output", "1K")
    for _ in range(2):
        assert len(user_service.out("head -c 1000 /dev/zero")) == 1000
    result = user_service.result("yes")
    assert (result["reason"], result["exit_code"], len(result["stdout"])) == ("output", 137, 1024)
    assert len(user_service.out("head -c 5000 /dev/zero", "--max-output", "none")) == 5000


@both_isolations
def test_a_signal_reaches_its_own_command_only(user_service, profile):
    user_service.start("-p", profile)
    script = "trap 'exit 9' TERM; echo up; for i in $(seq 1200); do sleep 0.1; done"
    with user_service.spawn(script) as one, user_service.spawn(script) as other:
        assert one.stdout.readline() == other.stdout.readline() == "up\n"
        one.terminate()
        assert one.wait() == 9 and other.poll() is None
        other.send_signal(signal.SIGUSR1)
        assert other.wait() == 128 + signal.SIGUSR1


def test_signals_that_start_ignored_are_not_ignored_later(user_service):
    user_service.box.host("trap '' INT TERM; $AGENTBOX start --name a --lifetime 10m")
    assert user_service.out("grep SigIgn /proc/self/status").split()[1] == "0" * 16


@both_isolations
def test_a_killed_client_takes_its_command_with_it(service, profile):
    service.start("-p", profile)
    with service.spawn(f"(setsid sleep {service.mark} &); exec sleep {service.mark}") as client:
        wait_until(lambda: len(service.sleepers()) == 2)
        client.kill()
    wait_until(lambda: not service.sleepers(), 60)
    assert service.out("echo alive") == "alive\n"


def test_a_command_that_ends_its_reaper_ends_itself(user_service):
    user_service.start()
    assert user_service.sh("kill -STOP $PPID; exit 3").returncode == 3
    assert user_service.sh(f"(setsid sleep {user_service.mark} &); kill -KILL $PPID; sleep 60").returncode == 137
    wait_until(lambda: user_service.sandboxes()[0]["background"] == 0, 60)
    assert user_service.sleepers() == [] and user_service.out("echo alive") == "alive\n"


def test_a_background_writer_neither_hangs_its_command_nor_dies_of_it(user_service):
    user_service.start("--max-output", "none")
    later = "while [ ! -e go ]; do sleep 0.01; done; head -c 300000 /dev/zero && touch survived"
    assert user_service.out(f"({later}) & echo started") == "started\n"
    user_service.out("touch go; while [ ! -e survived ]; do sleep 0.01; done", "--timeout", "60")
    assert user_service.sh("timeout 60 yes & sleep 0.05", stdout=subprocess.DEVNULL).returncode == 0


@pytest.mark.guest
def test_commands_share_the_memory_limit(user_service):
    user_service.start("--memory", "100M")
    hold = "python3 -c 'import time; x = b\"x\" * (60 << 20); print(flush=True); time.sleep(60)'"
    with user_service.spawn(hold) as first:
        assert first.stdout.readline() == "\n"
        with user_service.spawn(hold) as second:
            victim = wait_until(lambda: [each for each in (first, second) if each.poll() is not None])[0]
            survivor = second if victim is first else first
            assert victim.returncode == 137 and "--memory" in victim.stderr.read()
            assert user_service.out("echo alive") == "alive\n" and survivor.poll() is None
            survivor.kill()


def test_a_full_disk_is_told_to_the_command_that_filled_it(user_service):
    user_service.start("--disk", "1M")
    assert "--disk" in user_service.sh("head -c 2M /dev/zero > big").stderr
    assert user_service.sh("rm big").stderr == ""


def test_a_denial_is_in_the_result_of_its_own_command(user_service, lab):
    site = lab.site()
    user_service.start(*lab.flags, "--allow-net", site.target)
    denied = user_service.result("curl -s https://denied.test")
    assert hints(denied) == ["--allow-net denied.test"] and "denied.test" in denied["notices"]
    allowed = user_service.result(f"curl -sS {site.url}")
    assert (allowed["stdout"], allowed["denials"], allowed["notices"]) == ("hello\n", [], "")
    assert hints(user_service.result("curl -s https://denied.test")) == ["--allow-net denied.test"]


def test_passing_a_variable_does_not_reveal_a_secret(user_service, lab):
    site, env = lab.site(), {"TOKEN": "real-secret-0123456789", "COPY": "real-secret-0123456789"}
    user_service.start(*lab.flags, "--secret", f"TOKEN@{site.target}", env=env)
    assert user_service.out("echo $TOKEN", "-e", "TOKEN", env=env).startswith("agentbox_")
    done = user_service.sh("echo $COPY", "-e", "COPY", env=env)
    assert (done.returncode, done.stdout) == (125, "")


def test_each_command_is_screened_and_recorded(user_service):
    user_service.start("--set", "commands.deny_patterns=forbidden")
    ran, refused = user_service.result("echo fine"), user_service.result("echo forbidden")
    assert (ran["stdout"], refused["stdout"], refused["exit_code"]) == ("fine\n", "", 126)
    for result, word in (ran, "fine"), (refused, "forbidden"):
        assert word in user_service.ok("audit", "show", "--json", result["id"]).stdout


def test_commands_on_a_terminal_have_job_control(service, shell):
    service.start()
    before = termios.tcgetattr(shell.slave)
    command = f"{service.box.binary} exec a --timeout 100"
    shell.ask(f"{command} -e PS1='in''> ' bash --norc", "in> ")
    shell.ask("sh -c 'echo up$?; exec sleep 60'", "up0")
    shell.type("\x03")
    shell.expect("in> ")
    assert "code 130" in shell.ask("echo code $?", "in> ")
    shell.ask("stty -echo raw; exit 3")
    assert termios.tcgetattr(shell.slave) == before and "code 3" in shell.ask("echo code $?")

    shell.ask(f"{command} sh -c 'echo up$?; read x; echo got $x'", "up0")
    shell.type("\x1a")
    assert "Stopped" in shell.expect("host> ")
    assert service.out("echo others go on") == "others go on\n"
    shell.type("fg\n")
    wait_until(shell.is_raw)
    shell.ask("it", "got it")


@both_isolations
def test_many_commands_leak_nothing(user_service, profile):
    require_inspection()
    supervisor = user_service.start("-p", profile)["pid"]

    def footprints():
        """Of the supervisor, init and the reaper that waits for the next command, once only they are left."""
        processes = [pid for pid in family(supervisor) if pid not in watchdogs(supervisor)]
        if len(processes) != 3 or not is_waiting(processes[2]):
            return None
        found = list(map(footprint_at_rest, processes))
        return all(found) and found

    def run_many(count):
        with ThreadPoolExecutor(AT_ONCE) as threads:
            outputs = list(threads.map(lambda n: user_service.ok("exec", "a", "echo", n).stdout, range(count)))
        assert outputs == [f"{n}\n" for n in range(count)]

    # The audit log may be open by the end.
    assert_no_leak(run_many, footprints, spare_descriptors=2, spare_kilobytes=512)
    assert sorted(os.listdir(user_service.sockets)) == ["sandbox-a.ended", "sandbox-a.sock"]
