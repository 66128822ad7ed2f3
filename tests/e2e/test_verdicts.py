"""What a result says of a command is what happened to it."""

import json
import os
import re
import signal
import socket
from contextlib import closing

import pytest
from audit_support import log_of, records
from harness import require, wait_until
from network_lab import certificates, lab  # noqa: F401
from processes import is_alive, processes_with
from service_support import service, user_service  # noqa: F401
from test_terminal import Shell

M = 1 << 20
# It stops by itself, says when it has used half a second, and holds 60M.
SPIN = """python3 -c '
import os, time
held = b"x" * (60 << 20)
while time.process_time() < 0.5: pass
open(os.environ["HOME"] + "/spun", "w"); print("spun", flush=True); time.sleep(60)'"""


def hold(megabytes, then="pass"):
    return f"python3 -c 'import time; held = b\"x\" * ({megabytes} << 20); {then}'"


@pytest.fixture(params=["namespace", "process", "gvisor"])
def isolation(request):
    if request.param == "gvisor":
        require("runsc")
    return ["-p", "low"] if request.param == "process" else ["--isolation", request.param]


@pytest.mark.parametrize("ending", ["killed", "terminated", "left behind"])
def test_usage_counts_processes_that_nobody_waited_for(user_service, isolation, ending):
    user_service.start(*isolation)
    if ending == "killed":
        result = user_service.result(f"{SPIN}; true", "--max-output", "2")
    elif ending == "left behind":
        result = user_service.result(f"{SPIN} & while [ ! -e ~/spun ]; do sleep 0.1; done")
    else:
        with user_service.spawn(f"{SPIN}; true", "--json") as client:
            wait_until(lambda: user_service.sh("sleep 0.2; test -e ~/spun").returncode == 0)
            client.terminate()
            result = json.loads(client.stdout.read())
    assert result["usage"]["cpu_ms"] >= 450 and result["usage"]["peak_memory_bytes"] >= 60 * M, result
    idle = user_service.result("true")["usage"]
    assert idle["cpu_ms"] < 450 and idle["peak_memory_bytes"] < 60 * M


def test_a_brief_excess_of_memory_is_the_verdict_in_every_run(user_service, isolation):
    flags = [*isolation, "--memory", "128M"]
    user_service.start(*flags)
    for judge in user_service.result, lambda line: user_service.box.result(*flags, "sh", "-c", line):
        for _ in range(3):
            result = judge(hold(128, "import os; os._exit(0)"))
            assert (result["reason"], result["limits_reached"]) == ("memory", ["memory"]), result
            assert result["usage"]["peak_memory_bytes"] >= 127 * M
        control = judge(hold(80))
        assert control["reason"] == "exited" and 80 * M < control["usage"]["peak_memory_bytes"] <= 128 * M


@pytest.mark.parametrize("is_named", [False, True])
@pytest.mark.parametrize("work, reason", [
    ("held = b'x' * (72 << 20)", "memory"),
    ("m = mmap.mmap(-1, 72 << 20, mmap.MAP_PRIVATE); m.madvise(mmap.MADV_HUGEPAGE); m[::4096] = bytes(72 << 8)", "memory"),
    ("held = b'x' * (40 << 20)", "exited"),
    ("f = open('big'); mmap.mmap(f.fileno(), 0, prot=1)[::4096]", "exited"),
], ids=["heap", "huge pages", "within the limit", "mapped file"])
def test_the_verdict_on_memory_is_right_though_the_supervisor_never_ran_meanwhile(user_service, is_named, work, reason):
    box, flags = user_service.box, ["--memory", "64M", "--workspace-mode", "rw"]
    box.write("big", b"x" * (96 * M) if "big" in work else b"")
    code = f"""import mmap, os, time
time.sleep(0.3); open('up', 'w')
for _ in range(6000): os.path.exists('go') or time.sleep(0.01)
{work}; os._exit(0)"""
    box.write("load.py", code)
    supervisor = user_service.start(*flags)["pid"] if is_named else None
    line = f"exec python3 -S load.py {user_service.mark}"
    with user_service.spawn(line, "--json") if is_named else box.start("--json", *flags, "sh", "-c", line) as client:
        wait_until((box.project / "up").exists)
        (command,) = processes_with(f"load.py\0{user_service.mark}")
        os.kill(supervisor or client.pid, signal.SIGSTOP)
        try:
            box.write("go")
            wait_until(lambda: not is_alive(command))
        finally:
            os.kill(supervisor or client.pid, signal.SIGCONT)
        result = json.loads(client.stdout.read())
    assert result["reason"] == reason and (result["usage"]["peak_memory_bytes"] > 64 * M) == (reason == "memory"), result


def test_a_mapped_file_larger_than_the_limit_is_no_excess(user_service):
    user_service.box.write("big", b"x" * (96 * M))
    read = "python3 -c 'import mmap; f = open(\"big\"); print(sum(mmap.mmap(f.fileno(), 0, prot=1)[::4096]))'"
    flags = ["--memory", "64M", "--workspace-mode", "ro"]
    user_service.start(*flags)
    for result in user_service.result(read), user_service.box.result(*flags, "sh", "-c", read):
        assert result["reason"] == "exited" and result["usage"]["peak_memory_bytes"] <= 64 * M, result


def test_one_command_over_the_memory_limit_dies_alone(user_service, isolation):
    user_service.start(*isolation, "--memory", "128M")
    with user_service.spawn("echo kept > ~/file; echo; while [ ! -e ~/go ]; do sleep 0.1; done; cat ~/file") as other:
        assert other.stdout.readline() == "\n"
        result = user_service.result(hold(200, "time.sleep(60)"))
        assert (result["reason"], result["exit_code"]) == ("memory", 137) and "128M" in result["notices"]
        user_service.out("touch ~/go")
        assert (other.stdout.read(), other.wait()) == ("kept\n", 0)
    assert json.loads(user_service.ok("stop", "a", "--json").stdout)["limits_reached"] == ["memory"]


def test_the_next_command_hears_of_a_background_job_that_was_killed_for_memory(user_service):
    user_service.start("--memory", "64M")
    user_service.out(f"(while [ ! -e go ]; do sleep 0.1; done; {hold(100, 'time.sleep(60)')}) &")
    told = user_service.sh("touch go").stderr
    wait_until(lambda: user_service.sandboxes()[0]["background"] == 0)
    assert "was killed: memory limit of 64M" in told + user_service.sh("true").stderr
    assert user_service.sh("true").stderr == ""


def test_files_cannot_take_the_memory_that_is_needed_to_delete_them(service):
    service.start("--memory", "64M")
    for _ in range(2):
        result = service.result("head -c 100M /dev/zero > /tmp/big")
        assert (result["reason"], result["limits_reached"]) == ("exited", ["disk"]) and "--memory" in result["notices"]
        assert service.result("rm /tmp/big")["limits_reached"] == []


@pytest.mark.parametrize(
    "flags, script, limit",
    [
        (["--memory", "32M"], hold(48, "time.sleep(0.5)"), "memory"),
        (["--cpu-time", "200ms"], "python3 -c 'import time\nwhile time.process_time() < 0.6: pass'", "cpu_time"),
        (["--pids", "4"], "python3 -c 'import os, time\ntry: [os.fork() or time.sleep(1) or os._exit(0) for _ in range(8)]\nfinally: time.sleep(0.5)'", "pids"),
    ],
    ids=["memory", "cpu_time", "pids"],
)
def test_exec_lowers_a_limit_for_one_command(user_service, flags, script, limit):
    user_service.start()
    result = user_service.result(script, *flags)
    assert result["limits_reached"] == [limit] and result["exit_code"] != 0, result
    assert f"of {flags[1]} reached" in result["notices"]
    control = user_service.result(script)
    assert (control["exit_code"], control["limits_reached"]) == (0, [])


def test_exec_lowers_the_limits_of_each_process_for_one_command(user_service):
    user_service.start("--set", "limits.open_files=200")
    show = "ulimit -Hn; ulimit -f"
    assert user_service.out(show, "--set", "limits.open_files=100", "--set", "limits.file_size=1K") == "100\n2\n"
    assert user_service.out(show) == "200\nunlimited\n"
    assert user_service.sh(show, "--set", "limits.open_files=300").returncode == 125


@pytest.mark.parametrize(
    "limit, tight, roomy, script",
    [("disk", "1M", "8M", "head -c 2M /dev/zero > /tmp/f"), ("pids", "3", "9", "sleep 1 & sleep 1 & sleep 1 & sleep 0")],
    ids=["disk", "pids"],
)
def test_a_limit_that_only_fails_calls_is_in_the_result_and_the_record(box, limit, tight, roomy, script):
    assert box.result(f"--{limit}", tight, "sh", "-c", script)["limits_reached"] == [limit]
    assert records(box)[-1]["limits_reached"] == [limit]
    assert box.result(f"--{limit}", roomy, "sh", "-c", script)["limits_reached"] == []


def test_numbers_are_written_as_people_write_them(user_box):
    printed = [user_box.run("--json", "true").stdout, user_box.run("--json", "--memory", "lots", "true").stdout]
    printed += [user_box.agentbox("audit", "show", "--json", json.loads(printed[0])["id"]).stdout]
    printed += [log_of(user_box).read_text()]
    for text in printed:
        numbers = re.findall(r'_ms":([^,}]*)', text)
        assert numbers and all(re.fullmatch(r"\d+(\.\d{0,2}[1-9])?", number) for number in numbers), text


def test_a_failure_in_the_gate_is_in_the_result_and_the_record(user_box, lab):
    site = lab.site()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        target = f"api.test:{closed.getsockname()[1]}"
        result = user_box.result(*lab.pinned, "--allow-net", target, "curl", "-s", target, target)
    (failure,) = result["gate_failures"]
    assert "Connection refused" in failure and records(user_box)[-1]["gate_failures"] == [failure]
    control = user_box.result(*lab.flags, "--allow-net", site.target, "curl", "-s", site.url, "https://denied.test")
    assert (control["stdout"], control["gate_failures"]) == ("hello\n", [])


@pytest.mark.parametrize("key, is_applied", [("\x03", False), ("\n", True)])
def test_a_command_that_exits_with_0_at_ctrl_c_counts_as_cancelled(user_box, key, is_applied):
    with closing(Shell(user_box)) as terminal:
        terminal.ask("$AB --apply sh -c 'trap \"exit 0\" INT; echo half > file; echo up$?; read -r _'", "up0")
        terminal.type(key)
        terminal.expect("host> ")
    assert (user_box.project / "file").exists() == is_applied
