"""The kernel boundary under namespace isolation."""

import errno
import os
import platform
import socket

import pytest
from harness import require

pytestmark = pytest.mark.guest

CALL = "import ctypes; c = ctypes.CDLL(None, use_errno=True); print(0 if c.{} >= 0 else ctypes.get_errno())"


def errno_of(box, call, *flags):
    return int(box.python(CALL.format(call), *flags).stdout)


def test_the_command_has_its_own_namespaces(box):
    line = "cd /proc/self/ns; readlink user mnt net pid ipc uts cgroup"
    inside, outside = box.out(line).split(), box.host(line).split()
    assert len(inside) == 7 and not set(inside) & set(outside)


def test_the_command_has_no_privilege(box):
    status = dict(line.split(":\t", 1) for line in box.out("cat /proc/self/status").splitlines() if ":\t" in line)
    assert {int(status[f"Cap{name}"], 16) for name in ["Inh", "Prm", "Eff", "Bnd", "Amb"]} == {0}
    assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")
    assert "0" not in status["Uid"].split() + status["Gid"].split()


def test_a_dangerous_call_fails_until_it_is_allowed(box):
    assert errno_of(box, "chroot(b'/missing')") == errno.EPERM
    assert errno_of(box, "chroot(b'/missing')", "--set", "syscalls.allow=chroot") == errno.ENOENT


def test_no_namespace_can_be_made(box):
    assert box.run("unshare", "-U", "true").returncode == 1
    assert box.run("--set", "syscalls.allow=unshare", "unshare", "-U", "true").returncode == 0


def test_an_unlisted_socket_family_fails_until_it_is_allowed(box):
    call = "socket(16, 2, 4)"  # NETLINK_SOCK_DIAG
    assert errno_of(box, call) == errno.EPERM
    assert errno_of(box, call, "--set", "syscalls.allow=socket") != errno.EPERM


def test_a_denied_call_fails_even_if_init_needs_it(box):
    assert errno_of(box, "kill(0, 0)") == 0
    assert errno_of(box, "kill(0, 0)", "--set", "syscalls.deny=kill", "--set", "syscalls.deny=sendmsg") == errno.EPERM


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the foreign ABI in this test is x32")
def test_a_foreign_abi_ends_the_process(box):
    assert box.python(CALL.format("syscall(0x40000027)")).returncode == 128 + 31
    assert errno_of(box, "syscall(0x27)") == 0


def test_landlock_is_a_wall_of_its_own(box):
    # A read-only mount does not stop writes to a FIFO.
    box.host("mkfifo fifo")
    code = "import os; os.open('fifo', os.O_RDWR)"
    assert "PermissionError" in box.python(code, "--workspace-mode", "ro").stderr
    assert box.python(code, "--workspace-mode", "rw").returncode == 0


def test_the_hosts_loopback_is_out_of_reach(box):
    with socket.create_server(("127.0.0.1", 0)) as server:
        code = f"import socket; socket.create_connection({server.getsockname()})"
        assert "ConnectionRefusedError" in box.python(code).stderr
        assert box.call("python3", "-c", code).returncode == 0


def test_loopback_is_the_only_interface_with_a_route(box):
    assert box.out("tail -n +2 /proc/net/route") == ""
    assert "lo:" in box.out("cat /proc/net/dev")


def test_a_hosts_socket_in_the_workspace_needs_a_grant_by_name(box):
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(box.project / "s"))
        server.listen()
        box.own(box.project / "s")
        code = "import socket; socket.socket(socket.AF_UNIX).connect('s')"
        result = box.result("-p", "medium", "python3", "-c", code)
        assert "PermissionError" in result["stderr"]
        assert box.python(code).returncode == 1
        assert box.python(code, "-p", "medium", "--rw", "s").returncode == 0


def test_host_processes_can_be_neither_seen_nor_signalled(box):
    with box.popen("sleep", "60") as process:
        line = f"test -e /proc/{process.pid} || kill -0 {process.pid}"
        assert box.sh(line).returncode != 0
        box.host(line)
        process.kill()


def test_the_environment_is_dropped_unless_passed(box):
    env = {"TOKEN": "t0ken", "LC_TOKEN": "t0ken", "TZ": "UTC"}
    assert "t0ken" not in box.out("env", env=env)
    assert box.out("echo $TOKEN $TZ $X", "-e", "TOKEN", "-e", "X=a=b", env=env) == "t0ken UTC a=b\n"


def test_init_gives_nothing_away(box):
    line = "cat /proc/1/environ /proc/1/cmdline /proc/1/maps /proc/[0-9]*/environ; ls /proc/1/fd/; true"
    done = box.sh(line, "--hide", "s3cret-argument", env={"TOKEN": "s3cret-variable"})
    assert "s3cret" not in done.stdout and "agentbox-test" not in done.stdout.replace(str(box.home), "")
    assert "AGENTBOX_ID" in done.stdout


def test_init_cannot_be_harmed(box):
    require("prlimit")
    assert box.out("kill -KILL 1; kill -STOP 1; prlimit --pid 1 --nofile=0 || echo refused") == "refused\n"


def test_no_descriptor_is_inherited(box):
    with open(box.write(box.outside / "secret", "x")) as file:
        os.set_inheritable(file.fileno(), True)
        assert box.out("ls /proc/$$/fd", pass_fds=[file.fileno()]).split() == ["0", "1", "2"]
        assert str(file.fileno()) in box.host("ls /proc/$$/fd", pass_fds=[file.fileno()]).split()


def test_proc_is_masked_and_without_debugging_read_only(box):
    assert box.sh("echo 1000 > /proc/self/oom_score_adj", "--noexec").returncode != 0
    assert box.out("cat /proc/cmdline /proc/kallsyms") == ""
    assert box.host("echo 1000 > /proc/self/oom_score_adj; cat /proc/cmdline") != ""


def test_dev_is_minimal(box):
    assert set(box.out("ls /dev").split()) == set("fd full null ptmx pts random shm stderr stdin stdout tty urandom zero".split())
    assert box.sh("chmod 600 /dev/null").returncode != 0
