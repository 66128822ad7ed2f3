"""What only gVisor has, and the edges of the link that both guests share. See also test_conformance.py."""

import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from harness import require, wait_until
from network_lab import certificates, lab  # noqa: F401
from processes import descendants, entries, is_alive, status_of
from test_microvm import with_mounts

GVISOR = "--isolation=gvisor"


@pytest.fixture(autouse=True)
def runsc():
    require("runsc")
    return shutil.which("runsc", path="/usr/local/bin:/usr/bin")


def test_a_spawned_process_pool_is_woken_by_its_semaphores(box):
    code = 'import multiprocessing as m; print(m.get_context("spawn").Pool(2).map(abs, [1, -2]))'
    assert box.python(code, "--isolation", "gvisor", "--timeout", "60s").stdout == "[1, 2]\n"


def test_shared_memory_is_held_by_the_disk_and_memory_limits(user_box):
    fill = "head -c 300M /dev/zero > /dev/shm/f && sleep 30"
    assert "No space left" in user_box.sh(fill, "--isolation", "gvisor", "--disk", "8M").stderr
    assert user_box.result("--isolation", "gvisor", "--memory", "100M", "sh", "-c", fill)["reason"] == "memory"


def test_a_missing_runsc_names_its_package(user_box, runsc):
    done = with_mounts(user_box, f"mount --bind /dev/null {runsc}", "run", GVISOR, "echo", "ran")
    assert (done.returncode, done.stdout) == (125, "") and "install the package 'runsc'" in done.stderr


def test_a_failed_boot_quotes_the_monitor_as_text(user_box, runsc):
    source = user_box.write("fails.c", '#include <stdio.h>\nint main(void) { puts("no \\033[2J luck"); return 1; }')
    require("cc")
    user_box.host(f"cc -static -o {user_box.outside}/runsc {source}")
    done = with_mounts(user_box, f"mount --bind {user_box.outside}/runsc {runsc}", "run", GVISOR, "echo", "ran")
    assert (done.returncode, done.stdout) == (125, "") and "\033" not in done.stderr
    assert re.search("ended while it was booting; its last words: no .*2J luck", done.stderr)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--trace", "--trace"),
        ("--allow-command true", "--allow-command"),
        ("--device /dev/null", "--device"),
        ("--socket service.sock", "--socket"),
        ("--ro service.sock", "belongs to the host's kernel"),
    ],
)
def test_what_a_guest_cannot_honour_is_refused(user_box, lab, flags, cause):
    lab.unix_echo(user_box.project / "service.sock")
    done = user_box.run(GVISOR, *flags.split(), "--", "true")
    assert done.returncode == 125 and cause in done.stderr and "namespace" in done.stderr


def test_every_part_of_runsc_is_confined_and_the_commands_sockets_are_not_the_hosts(root_box):
    code = "import socket; s = socket.create_server(('127.0.0.1', 0x7777)); print('up', flush=True); input()"
    with root_box.start(GVISOR, "python3", "-c", code, stdin=subprocess.PIPE, env={"PRIVATE": "1"}) as run:
        assert run.stdout.readline() == "up\n"
        parts = [Path(f"/proc/{pid}") for pid in descendants(run.pid)]
        assert len(parts) >= 4
        for part in parts:
            status = status_of(part.name)
            assert (status["Seccomp"], status["NoNewPrivs"]) == ("2", "1") and "0" not in status["Uid"].split()
            assert (part / "ns/net").readlink() != Path("/proc/self/ns/net").readlink()
            assert not (part / f"root{root_box.outside}").exists() and ":7777" not in (part / "net/tcp").read_text()
        run.communicate("\n")
    assert run.returncode == 0


def cpus_of_threads_below(pid):
    found = set()
    for process in descendants(pid):
        try:
            found |= {frozenset(os.sched_getaffinity(int(thread))) for thread in entries(process, "task")}
        except OSError:
            pass  # it has just ended
    return found


@pytest.mark.parametrize("withheld", [0, 1])
def test_a_pooled_command_keeps_the_cpus_that_it_was_given_and_no_others(root_box, withheld):
    count = len(os.sched_getaffinity(0)) - withheld
    if count == 0:
        pytest.skip("needs two CPUs")
    flags = ["--cpus", str(count)] if withheld else []
    assert root_box.agentbox("pool", "start", "warm", "--size", "1", GVISOR, *flags).returncode == 0
    try:
        pool = json.loads(root_box.agentbox("pool", "list", "--json").stdout)["pools"][0]
        with root_box.start("--pool", "warm", "sh", "-c", "sleep 0.3; echo up; read _", stdin=subprocess.PIPE) as run:
            assert run.stdout.readline() == "up\n"
            inits = [pid for pid in descendants(pool["pid"]) if status_of(pid).get("NSpid", "").split()[1:] == ["1"]]
            wait_until(lambda: {len(cpus) for init in inits for cpus in cpus_of_threads_below(init)} == {count})
            run.communicate("\n")
        assert run.returncode == 0
    finally:
        assert root_box.agentbox("pool", "stop", "warm").returncode == 0


def test_a_runsc_that_has_host_uid_0_cannot_write_the_machines_part_of_proc(root_box):
    without_stand_in = ["setpriv", "--bounding-set", "-sys_admin", root_box.binary, "run", GVISOR]
    with root_box.popen(*without_stand_in, "sh", "-c", "echo up; read x", stdin=subprocess.PIPE) as run:
        assert run.stdout.readline() == "up\n", run.stderr.read()
        runsc = Path(f"/proc/{descendants(run.pid)[1]}")
        assert re.search(r"Uid:\s0\s", (runsc / "status").read_text())
        proc = runsc / "root/proc"
        places = [proc, *(each for each in proc.iterdir() if not each.is_symlink() and not each.name.isdigit())]
        assert proc / "sys" in places
        assert [place for place in places if not os.statvfs(place).f_flag & os.ST_RDONLY] == [proc]
        run.communicate("\n")
    assert run.returncode == 0


def test_a_start_folder_that_is_missing_is_a_refusal(user_box):
    result = user_box.result(GVISOR, "--chdir", "/tmp/missing", "true")
    assert (result["reason"], result["exit_code"]) == ("setup_error", 125) and "/tmp/missing" in result["error"]


def test_the_command_cannot_open_the_link_or_the_kernels_extra_devices(user_box):
    code = """import errno, glob, os, stat
for path in glob.glob("/proc/1/task/*/fd/*"):
    if stat.S_ISSOCK(os.stat(path).st_mode):
        try: os.open(path, os.O_RDWR); print("opened")
        except OSError as error: print(errno.errorcode[error.errno])
print(os.path.exists("/dev/fuse") or os.path.exists("/dev/net"))"""
    assert set(user_box.python(code, GVISOR).stdout.split()) - {"ENXIO"} == {"False"}


def test_a_frozen_guest_holds_up_neither_the_timeout_nor_the_end(user_box):
    with user_box.start(GVISOR, "--timeout", "5", "sh", "-c", "echo up; sleep 100") as run:
        assert run.stdout.readline() == "up\n"
        everyone = descendants(run.pid)
        user_box.call("kill", f"-{signal.SIGSTOP:d}", *everyone[1:])
        assert run.wait(60) == 124
    wait_until(lambda: not any(map(is_alive, everyone)), 60)


@pytest.mark.skipif("AGENTBOX_SLOW" not in os.environ, reason="it waits for 12 s; set AGENTBOX_SLOW=1")
def test_a_command_that_stops_init_takes_its_named_sandbox_down_soon_after_its_timeout(user_box):
    assert user_box.agentbox("start", "--name", "stuck", GVISOR).returncode == 0
    try:
        script = "kill -STOP 1; sleep 100"
        done = user_box.agentbox("exec", "--timeout", "1", "stuck", "--", "sh", "-c", script, timeout=28)
        assert done.returncode == 124 and "has ended" in user_box.agentbox("exec", "stuck", "true").stderr
    finally:
        user_box.agentbox("stop", "stuck")


def test_a_stalled_stream_holds_up_no_other(user_box):
    script = "head -c 10M /dev/zero & sleep 0.5; read line; echo got $line >&2; wait"
    with user_box.start(GVISOR, "sh", "-c", script, stdin=subprocess.PIPE) as run:
        run.stdin.write("through\n")
        run.stdin.flush()
        assert run.stderr.readline() == "got through\n"
        assert len(run.stdout.read()) == 10 << 20


def test_more_connections_than_the_link_carries_wait_their_turn(user_box, lab):
    echo = lab.echo()
    code = f"""import socket
held = [socket.create_connection(("127.0.0.1", {echo.port})) for _ in range(450)]
for i, s in enumerate(held):
    s.sendall(b"%d" % i); s.shutdown(socket.SHUT_WR)
print(sum(s.makefile("rb").read() == b"got %d" % i for i, s in enumerate(held)))"""
    done = user_box.python(code, GVISOR, "--host-port", echo.port)
    assert done.stdout == "450\n", done.stderr


def test_the_hosts_edits_show_at_once_and_mapped_writes_reach_it(box):
    file = box.write("file", "old")
    code = """import mmap, os
print(open("file").read(), os.path.exists("new"), flush=True); input()
print(open("file").read(), os.path.exists("new"), flush=True)
f = open("file", "r+b"); m = mmap.mmap(f.fileno(), 0); m[:1] = b"L"; os._exit(0)"""
    with box.start(GVISOR, "--workspace-mode=rw", "python3", "-c", code, stdin=subprocess.PIPE) as run:
        assert run.stdout.readline() == "old False\n"
        file.write_text("longer")
        box.write("new")
        assert run.communicate("\n")[0] == "longer True\n"
    assert file.read_text() == "Longer"


def test_everyday_tools_work(user_box):
    require("git", "cc", "make")
    user_box.write("a.c", '#include <stdio.h>\nint main(void) { puts("built"); }')
    script = """make -s a; ./a; git init -q; git add a.c; git -c user.name=n -c user.email=e@x commit -qm m
    git ls-files; tar cf /tmp/t a.c; mkdir d; tar xf /tmp/t -C d; cp -a d e; stat -c %s e/a.c; rm -r d e
    mkfifo /tmp/f; echo piped > /tmp/f & cat /tmp/f
    python3 -c 'import multiprocessing as m; print(m.Pool(2).map(abs, [-1]))'"""
    assert user_box.out(f"set -e; {script}", GVISOR) == "built\na.c\n52\npiped\n[1]\n"
