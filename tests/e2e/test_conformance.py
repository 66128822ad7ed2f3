"""One policy, three walls: what every isolation promises, checked the same way under each.

An emulated boot takes seconds, so each run answers several questions, and few tests run as both callers.
"""

import hashlib
import json
import os
import signal
import socket
import subprocess
import threading
import time
import uuid
from pathlib import Path

import pytest
from harness import PATIENCE, require, wait_until
from network_lab import certificates, free_port, lab  # noqa: F401
from processes import descendants, is_alive, processes_with
from test_microvm import EMULATED, kernel  # noqa: F401
from test_terminal import Shell

SECRET = "real/secret+0123456789"


@pytest.fixture(params=["namespace", "gvisor", "microvm"])
def isolation(request):
    return request.param


@pytest.fixture
def wall(isolation, request):
    """The flags that choose the isolation."""
    if isolation == "gvisor":
        require("runsc")
    if isolation == "microvm":
        return ["--isolation=microvm", *EMULATED, "--set", f"microvm.kernel={request.getfixturevalue('kernel')}"]
    return [f"--isolation={isolation}"]


def shell(box, wall, script, *flags, **options):
    return box.result(*wall, *flags, "--", "sh", "-c", script, **options)


def answers(result):
    """The lines NAME=VALUE that a command printed."""
    assert result["exit_code"] == 0, result
    return dict(line.split("=", 1) for line in result["stdout"].splitlines())


@pytest.mark.parametrize("feed", ["cat lines |", "exec < lines;"], ids=["pipe", "file"])
def test_input_that_the_command_does_not_read_is_left_for_the_next_reader(user_box, wall, feed):
    lines = "".join(f"{number}\n" for number in range(40_000))
    user_box.write("lines", lines)
    run = f""""$AGENTBOX" run {' '.join(wall)} sh -c 'read line; echo $line; head -c 99999'"""
    assert user_box.host(f"{feed} {{ {run}; echo -; cat; }}") == lines[:100_001] + "-\n" + lines[100_001:]


def test_the_command_has_no_privilege_and_sees_only_what_was_granted(box, wall, isolation):
    hidden = box.write(box.outside / "hidden", "hidden")
    shown = box.write(box.outside / "shown/file", "shown")
    box.write(".env", "KEY=secret")
    script = f"""
    echo uid=$(id -u); echo caps=$(grep -E '^Cap(Eff|Prm|Bnd)' /proc/self/status | cut -f2 | sort -u)
    echo kernel=$(cat /proc/version); echo host=$(uname -n); echo mask=$(umask); echo cpus=$(nproc)
    echo hidden=$(cat {hidden} /etc/shadow .env); echo shown=$(cat {shown}); echo env=$KEPT$DROPPED
    for f in /usr/x /x /etc/passwd /dev/x {shown} /tmp/x /dev/shm/x ~/x x; do
        (echo >> $f) && written="$written ${{f#$HOME}}"
    done; echo written=${{written# }}
    unshare -U true; echo unshare=$?; mkdir d; echo denied=$?; echo files=$(ulimit -n); echo fds=$(ls /proc/self/fd)
    echo listed=$(ls -l {shown} | cut -c-10)
    echo memory=$(for p in self 1; do (: < /proc/$p/mem) && echo open || echo closed; done)"""
    flags = ["--ro", shown.parent, "-e", "KEPT", "--cpus", "1", "--set", "limits.open_files=99"]
    flags += ["--set", "syscalls.deny=mkdir"]
    result = shell(box, wall, script, *flags, env={"KEPT": "kept", "DROPPED": "dropped"}, umask=0o027)
    got = answers(result)
    assert int(got.pop("uid")) == (box.uid or 1000)
    assert (got.pop("kernel").split() == Path("/proc/version").read_text().split()) == (isolation == "namespace")
    assert got == {
        "caps": "0" * 16, "host": "agentbox", "mask": "0027", "cpus": "1", "hidden": "KEY=hidden-by-agentbox", "shown": "shown",
        "env": "kept", "written": "/tmp/x /dev/shm/x /x x", "unshare": "1", "denied": "1", "files": "99",
        "fds": "0 1 2 3", "listed": "-rw-r--r--", "memory": "open closed",
    }  # fmt: skip
    layers = result["layers"]
    assert result["isolation"] == isolation and layers["namespaces"] and layers["seccomp"]
    assert (layers["landlock"] == 0) == (isolation == "gvisor")


def test_streams_carry_every_byte_apart_and_signals_a_closed_pipe_and_the_exit_code_follow(user_box, wall):
    data = hashlib.shake_128(b"input").digest(1 << 20)
    script = f"""head -c {len(data)}; printf %s "$0" | wc -c >&2
    trap 'echo term' TERM; echo up; read x; read x; head -c 50000000 /dev/zero; echo $? >&2; exit 7"""
    with user_box.start(*wall, "--", "sh", "-c", script, "x" * 100_000, stdin=subprocess.PIPE, text=False) as run:
        threading.Thread(target=lambda: (run.stdin.write(data), run.stdin.flush()), daemon=True).start()
        assert run.stdout.read(len(data) + 3) == data + b"up\n"
        run.terminate()
        assert run.stdout.readline() == b"term\n"
        run.stdout.close()
        run.stdin.close()
        assert run.stderr.read() == b"100000\n%d\n" % (128 + signal.SIGPIPE)
    assert run.returncode == 7


def test_a_slow_reader_loses_nothing_and_joined_streams_keep_their_order(user_box, wall):
    script = "for i in 1 2 3; do echo out$i; echo err$i >&2; done; head -c 300000 /dev/zero; kill -USR1 $$"
    with user_box.start(*wall, "--", "sh", "-c", script, stderr=subprocess.STDOUT) as run:
        assert [run.stdout.readline() for _ in range(6)] == [f"{s}{i}\n" for i in "123" for s in ("out", "err")]
        time.sleep(1)
        assert run.stdout.read() == "\0" * 300000
    assert run.returncode == 128 + signal.SIGUSR1


def test_a_missing_program_is_127(user_box, wall):
    result = user_box.result(*wall, "no-such-program")
    assert result["exit_code"] == 127 and "command not found" in result["error"]


def test_a_terminal_has_its_size_its_keys_and_job_control(user_box, wall, isolation):
    terminal = Shell(user_box)
    try:
        terminal.type(f"$AB {' '.join(wall)} -e PS1='in''> ' bash --norc --noediting\n")
        wait_until(terminal.is_raw)
        terminal.expect("in> ")
        assert "24 80" in terminal.ask("stty size", "in> ")
        terminal.ask("""sh -c 'trap "stty size; exit" WINCH; echo up$?; while sleep 0.1; do :; done'""", "up0")
        terminal.resize(40, 100)
        assert "40 100" in terminal.expect("in> ")
        terminal.ask("sh -c 'echo up$?; exec sleep 60'", "up0")
        terminal.type("\x03")
        terminal.expect("in> ")
        assert "code 130" in terminal.ask("echo code $?", "in> ")
        terminal.ask("sh -c 'echo up$?; exec sleep 60'", "up0")
        terminal.type("\x1a")
        assert "Stopped" in terminal.expect("in> ")
        if isolation != "gvisor":  # Debian 12's has no end-of-file key
            terminal.ask("sh -c 'echo up$?; wc -c'", "up0")
            terminal.type("\x04")
            assert "0" in terminal.expect("in> ").split()
        terminal.ask("disown -a; exit 3")
        assert not terminal.is_raw() and "code 3" in terminal.ask("echo code $?")
    finally:
        terminal.close()


def test_the_timeout_is_the_commands_and_ends_one_that_ignores_it(user_box, wall):
    result = shell(user_box, wall, "trap '' TERM; echo up; sleep 100", "--timeout", "3")
    assert (result["reason"], result["exit_code"], result["stdout"]) == ("timeout", 124, "up\n")


def test_rw_writes_reach_the_host_but_not_its_hooks_and_no_process_survives_a_killed_supervisor(box, wall):
    hook = box.write(".git/hooks/pre-commit", "safe")
    box.write(".git/HEAD", "ref: refs/heads/main\n")
    script = """echo new > made; echo bad > .git/hooks/pre-commit; chmod u+s made
    setsid sleep 100 & cat /workspace/made; sleep 100"""
    with box.start(*wall, "--workspace-mode", "rw", "--", "sh", "-c", script) as run:
        assert run.stdout.readline() == "new\n"
        everyone = descendants(run.pid)
        assert sum(map(is_alive, everyone)) >= 2
        run.kill()
        wait_until(lambda: not any(map(is_alive, everyone)), 60)
    made = (box.project / "made").stat()
    assert (made.st_size, made.st_uid, made.st_mode & 0o7000, hook.read_text()) == (4, box.uid, 0, "safe")


def test_cow_writes_stay_off_the_host_until_applied_and_nothing_survives(box, wall):
    for name in "edited", "removed", "moved", "mapped":
        box.write(name, "old\n")
    marker = f"100.{uuid.uuid4().int % 10**9}"
    script = f"""echo new > edited; rm removed; mkdir d; mv moved d; ln -s edited link; chmod +x edited
    echo out > /tmp/out; setsid sleep {marker} & echo up; read x"""
    exported = box.outside / "out"
    report = box.outside / "result.json"
    flags = ["--keep", "--export", f"/tmp/out:{exported}", "--result", report]
    with box.start(*wall, *flags, "--", "sh", "-c", script, stdin=subprocess.PIPE) as run:
        assert run.stdout.readline() == "up\n"
        everyone = descendants(run.pid)[1:]  # init itself is left to take its mounts apart
        run.communicate("\n", PATIENCE)
    assert run.returncode == 0 and everyone and not any(map(is_alive, everyone)) and not processes_with(marker)
    changes = {change["path"]: change["change"] for change in json.loads(report.read_text())["changes"]}
    assert changes.items() >= {
        "edited": "modified", "removed": "deleted", "moved": "deleted", "d/moved": "added", "link": "added",
    }.items() and "mapped" not in changes  # fmt: skip
    assert exported.read_text() == "out\n" and (box.project / "edited").read_text() == "old\n"
    assert box.agentbox("changes", "apply", "last").returncode == 0
    assert box.host("cat link d/moved; test -x edited; ls") == "new\nold\nd\nedited\nlink\nmapped\n"


def shell_in_mode(box, wall, mode, seen, script, *flags):
    """A limit that ends the run needs a boot of its own, so each also tries a workspace mode, and --noexec."""
    file = box.write("file", "old\n")
    trial = "cat file; echo new > file; cat file; for f in ./t /tmp/t /dev/shm/t; do cp /bin/echo $f; $f ran; done"
    result = shell(box, wall, f"{{ {trial}; }} 2>/dev/null; {script}", "--workspace-mode", mode, "--noexec", *flags)
    assert result["stdout"].startswith(seen) and file.read_text() == "old\n"
    return {**result, "stdout": result["stdout"].removeprefix(seen)}


def test_copy_leaves_the_host_alone_and_memory_is_the_commands_up_to_its_limit_and_no_further(user_box, wall):
    take = "dd if=/dev/zero of=/dev/null count=1 status=none bs="
    script = f"{take}100M && echo fits; dd if=/dev/zero bs=600M count=1 status=none | sleep 60"
    result = shell_in_mode(user_box, wall, "copy", "old\nnew\n", script, "--memory", "256M")
    assert (result["reason"], result["exit_code"], result["stdout"]) == ("memory", 137, "fits\n")
    assert "--memory" in result["notices"]


def test_ro_leaves_the_host_alone_and_cpu_time_ends_the_run_without_counting_the_boot(user_box, wall):
    script = "echo up; while :; do :; done"
    result = shell_in_mode(user_box, wall, "ro", "old\nold\n", script, "--cpu-time", "3", "--timeout", "100")
    assert (result["reason"], result["exit_code"], result["stdout"]) == ("cpu_time", 137, "up\n")
    assert result["usage"]["cpu_ms"] >= 3000


def test_empty_leaves_the_host_alone_and_output_is_cut_at_its_limit(user_box, wall):
    result = shell_in_mode(user_box, wall, "empty", "new\n", "yes | head -c 50M", "--max-output", "200K")
    assert (result["reason"], result["stdout"], result["truncated"]) == ("output", "y\n" * (102400 - 2), True)


def test_the_gate_passes_only_what_is_allowed_and_swaps_the_secret_and_processes_and_disk_run_out(user_box, wall, lab):
    site, plain, closed, local = lab.site(), lab.site("http"), lab.site("http"), lab.site("http")
    bearer = 'curl -sS -H "Authorization: Bearer $TOKEN"'
    script = f"""
    echo proxy=$({bearer} {site.url}); echo name=$({bearer} --noproxy '*' {site.url}); echo token=$TOKEN
    echo size=$(curl -sS '{plain.url}/bytes?1048576' | curl -sS --data-binary @- {plain.url}/digest)
    echo denied=$(curl -so /dev/null -w '%{{http_code}}' {closed.url})
    curl -s --noproxy '*' http://127.0.0.1:{closed.port}; echo direct=$?
    echo port=$(curl -sS --noproxy '*' http://127.0.0.1:{local.port})
    head -c 4M /dev/zero > /tmp/a; echo fits=$?; head -c 6M /dev/zero > b; echo full=$?
    (for i in $(seq 40); do sleep 60 & echo started=$i; done)
    sleep 60 & exit 0"""  # full to the end, since a look from outside can miss a moment
    flags = ["--secret", f"TOKEN@{site.target}", "--allow-net", plain.target, "--host-port", local.port]
    result = shell(user_box, wall, script, *lab.flags, *flags, "--pids", "12", "--disk", "8M", env={"TOKEN": SECRET})
    got = answers(result)
    assert [got.pop(name) for name in ("fits", "full", "started")] == ["0", "1", "10"]
    assert "--pids" in result["notices"] and "--disk" in result["notices"]
    assert got.pop("token").startswith("agentbox_") and SECRET not in json.dumps(result)
    digest = hashlib.sha256(bytes(range(256)) * 4096).hexdigest()
    assert got == {"proxy": "hello", "name": "hello", "size": digest, "denied": "403", "direct": "7", "port": "hello"}
    assert [seen.headers["Authorization"] for seen in site.seen] == [f"Bearer {SECRET}"] * 2 and not closed.seen
    assert [denial["target"] for denial in result["denials"]] == [closed.target]


def test_a_published_port_leads_in_and_can_be_half_closed(user_box, wall):
    code = """import socket
server = socket.create_server(("127.0.0.1", 8000)); print("ready", flush=True)
for _ in range(2):
    with server.accept()[0] as s: s.sendall(b"got " + s.makefile("rb").read())
input()"""
    port = free_port()
    with user_box.start(*wall, "--publish", f"{port}:8000", "python3", "-Sc", code, stdin=subprocess.PIPE) as run:
        assert run.stdout.readline() == "ready\n"
        for data in b"in", b"x" * 500_000:
            with socket.create_connection(("127.0.0.1", port), PATIENCE) as client:
                client.sendall(data)
                client.shutdown(socket.SHUT_WR)
                assert client.makefile("rb").read() == b"got " + data
        run.communicate("\n", PATIENCE)
    assert run.returncode == 0


def test_a_named_sandbox_keeps_its_files_and_daemons_across_commands(user_box, wall):
    def inside(script, *flags, **options):
        return user_box.agentbox("exec", *flags, "kept", "--", "sh", "-c", script, **options)

    started = user_box.agentbox("start", "--name", "kept", *wall, "--timeout", "100")
    assert started.returncode == 0, started.stderr
    try:
        daemon = "for i in $(seq 300); do echo noise; echo >> /tmp/ticks; sleep 0.2; done"
        assert inside(f"cat > /tmp/f; ({daemon}) & echo $! > /tmp/daemon; exit 4", input="kept").returncode == 4
        late = inside("sleep 100 & echo $! > /tmp/late; trap '' TERM; sleep 100", "--timeout", "3")
        assert late.returncode == 124
        script = """cat /tmp/f; rm /tmp/ticks; until test -e /tmp/ticks; do sleep 0.1; done
        while kill -0 $(cat /tmp/late); do sleep 0.1; done; kill $(cat /tmp/daemon)"""
        done = inside(script, "--timeout", "30")
        assert (done.returncode, done.stdout) == (0, "kept")
    finally:
        assert user_box.agentbox("stop", "kept").returncode == 0


def test_a_pooled_sandbox_is_fresh_and_sees_the_workspace_as_it_is_when_taken(user_box, wall, isolation):
    user_box.write("file", "old\n")
    started = user_box.agentbox("pool", "start", "warm", "--size", "1", *wall)
    assert started.returncode == 0, started.stderr
    try:
        for content in "new\n", "newer\n":
            user_box.write("file", content)
            result = user_box.result("--pool", "warm", "--", "sh", "-c", "cat file; ls /tmp; touch /tmp/used")
            assert (result["stdout"], result["isolation"]) == (content, isolation)
    finally:
        assert user_box.agentbox("pool", "stop", "warm").returncode == 0
