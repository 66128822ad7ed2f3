"""The low profile: Landlock, seccomp and limits, with no namespaces."""

import socket

import pytest
from harness import require

pytestmark = pytest.mark.guest
LOW = ("-p", "low")


def succeeding(box, attempts, *flags, on_host=False):
    """The Python expressions among `attempts` that raise no OSError."""
    code = "import ctypes, fcntl, os, resource, signal, socket\n"
    code += "def libc(call, *a):\n if getattr(ctypes.CDLL(None), call)(*a) < 0: raise OSError\n"
    code += f"for line in {attempts!r}:\n try: eval(line); print(line)\n except OSError: pass"
    done = box.call("python3", "-c", code) if on_host else box.python(code, *LOW, *flags)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def test_the_workspace_is_readable_but_not_its_secrets_or_the_home_folder(box):
    box.write("src/f", "code")
    box.write(".env", "secret")
    notes = box.write(box.home / "notes", "secret")
    box.host("ln -s ../notes link")
    assert box.out(f"pwd; cat src/f .env link {notes} /etc/shadow; ! ls {box.home}", *LOW) == f"{box.project}\ncode"
    assert box.out(f"cat .env {notes}", *LOW, "--ro", ".env", "--ro", notes) == "secretsecret"


def test_no_host_file_can_be_changed_in_any_way(box):
    file = box.write("f", "content")
    before = file.stat()
    attempts = [
        "open('f', 'a')", "open('new', 'w')", "os.chmod('f', 0o777)", "os.fchmod(os.open('f', 0), 0o777)",
        "os.chown('f', -1, -1)", "os.utime('f')", "os.utime(os.open('f', 0), (1, 1))", "os.setxattr('f', 'user.a', b'b')",
        "os.chmod('/proc/self/fd/%d' % os.open('f', os.O_PATH), 0o777)",
        "(os.symlink(os.path.abspath('f'), os.path.expanduser('~/l')), os.chmod(os.path.expanduser('~/l'), 0o777))",
        "os.link('f', os.path.expanduser('~/h'))", "fcntl.ioctl(os.open('f', 0), 0x40086602, bytes([0x40, 0, 8] + [0] * 5))",
        "os.open('f', os.O_RDONLY | os.O_TRUNC)", "os.truncate('f', 0)", "os.unlink('f')"]
    assert succeeding(box, attempts) == []
    assert file.stat().st_ctime_ns == before.st_ctime_ns
    assert succeeding(box, attempts[:7], "--workspace-mode", "rw") == attempts[:7]


def test_home_and_tmpdir_are_private_and_fully_usable(box):
    line = 'cd "$TMPDIR"; echo "echo ran" > s; chmod +x s; touch -d @5 s; cp -p s ~/t; ~/t; stat -c %Y ~/t; stat -c %a ~/..'
    assert box.out(line, *LOW) == "ran\n5\n700\n"
    assert box.sh("touch /tmp/agentbox-probe || touch /dev/shm/agentbox-probe", *LOW).returncode == 1


def test_a_named_home_lasts(box):
    box.out("echo kept > ~/f; chmod 600 ~/f", *LOW, "--home", "h")
    assert box.out("cat ~/f", *LOW, "--home", "h") == "kept\n"


def test_reading_tools_work(box):
    require("git")
    box.host("git init -q; echo needle > f; git add f; git -c user.name=T -c user.email=t@example.test commit -qm one")
    done = box.sh("git log --format=%s; git status -s; grep -rl needle --exclude-dir=.git .; ls | sort", *LOW)
    assert (done.stdout, done.stderr) == ("one\n./f\nf\n", "")


def test_a_host_process_can_be_neither_signalled_nor_steered(box):
    with box.popen("sleep", "200", env={"TOKEN": "secret"}, start_new_session=True) as process:
        attempts = [line.format(process.pid) for line in [
            "os.kill({}, 0)", "os.killpg({}, 0)", "signal.pidfd_send_signal(os.pidfd_open({}), 0)",
            "resource.prlimit({}, resource.RLIMIT_NOFILE, (9, 9))", "os.setpriority(os.PRIO_PROCESS, {}, 5)",
            "open('/proc/{}/environ')", "open('/proc/{}/cmdline')"]]
        assert succeeding(box, attempts + ["os.kill(os.getppid(), 0)"]) == []
        assert succeeding(box, attempts, on_host=True) == attempts
        process.kill()


def test_the_commands_own_processes_can_be(box):
    assert box.out("setsid sleep 60 & sleep 0.2; renice -n 3 $! > /dev/null && kill -- $! && wait $! || echo $?", *LOW) == "143\n"


def test_there_is_no_network_and_no_ipc(box):
    path, name = str(box.project / "s"), f"\0{box.top.name}"
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(socket.AF_UNIX) as named, \
            socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as abstract:
        named.bind(path)
        named.listen()
        box.own(path)
        abstract.bind(name)
        attempts = [
            f"socket.create_connection({tcp.getsockname()})",
            f"socket.socket(type=socket.SOCK_DGRAM).connect({tcp.getsockname()})",
            f"socket.socket(socket.AF_UNIX).connect({path!r})",
            f"socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b'x', {name!r})",
            "libc('shmctl', 0, 3, ctypes.create_string_buffer(256))"]
        assert succeeding(box, attempts + ["socket.socketpair()"]) == ["socket.socketpair()"]
        assert succeeding(box, attempts, on_host=True) == attempts


def test_the_result_says_what_is_missing(box):
    result = box.result(*LOW, "true")
    assert (result["isolation"], result["layers"]["namespaces"], result["notices"]) == ("process", False, "")
    assert any(entry.startswith("filesystem:") for entry in result["degraded"])
    assert any(entry.startswith("root:") for entry in result["degraded"]) == box.is_root


@pytest.mark.parametrize("flags, remedy", [
    (["--workspace-mode", "cow"], "--workspace-mode"), (["--ro", "/usr/share:/data"], "destination"),
    (["--workspace-mode", "rw"], "--isolation namespace")])
def test_what_needs_mounts_is_refused(box, flags, remedy):
    box.write(".env")
    done = box.run(*LOW, *flags, "true")
    assert done.returncode == 125 and remedy in done.stderr
