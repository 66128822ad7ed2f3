"""Before Landlock ABI 9, a proxy in init keeps the host's unix sockets out of reach."""

import contextlib
import ctypes
import functools
import json
import socket
import subprocess

import pytest
from harness import PATIENCE, WORKER, Box, require

pytestmark = pytest.mark.guest

REACH = """import socket, sys
for path in sys.argv[1:]:
    for kind in socket.SOCK_STREAM, socket.SOCK_DGRAM:
        if socket.socket(socket.AF_UNIX, kind).connect_ex(path) == 0: print(path)
"""
PRELUDE = """
import array, ctypes, errno, os, signal, struct, sys, threading
from socket import *
libc = ctypes.CDLL(None, use_errno=True)
def outcome(call, *arguments):
    try: call(*arguments)
    except OSError as error: return errno.errorcode[error.errno]
    return "ok"
def server(address, kind=SOCK_STREAM, family=AF_UNIX, backlog=8):
    made = socket(family, kind); made.bind(address)
    if kind != SOCK_DGRAM: made.listen(backlog)
    return made
def sendmmsg(sender, path, *texts):
    name = ctypes.create_string_buffer(struct.pack("H", AF_UNIX) + path.encode())
    bodies = [ctypes.create_string_buffer(text, len(text)) for text in texts]
    pieces = [(ctypes.c_size_t * 2)(ctypes.addressof(body), len(body)) for body in bodies]
    rows = (ctypes.c_size_t * 8 * len(texts))(*((ctypes.addressof(name), len(name), ctypes.addressof(p), 1) for p in pieces))
    count = libc.sendmmsg(sender.fileno(), rows, len(texts), 0)
    if count < 0: raise OSError(ctypes.get_errno(), "")
    return [row[7] for row in rows[:count]]
"""
# The supervisor has the listener under the last two, and passes the calls on to init.
LISTENERS = pytest.mark.parametrize(
    "flags", [[], ["--trace"], ["--allow-command", "python3"]], ids=["plain", "trace", "allow-command"]
)


@functools.cache
def older_abi():
    """Where the kernel's ABI is 9 or later, a prefix that tells agentbox that it is 8."""
    landlock_create_ruleset, version = 444, 1
    if ctypes.CDLL(None).syscall(landlock_create_ruleset, None, 0, version) < 9:
        return []
    require("strace")
    return ["strace", "-qqo", "/dev/null", "-e", "inject=landlock_create_ruleset:retval=8:when=1"]


def result_on_old_kernel(box, *arguments):
    result = json.loads(box.call(*older_abi(), box.binary, "run", "--json", *arguments).stdout)
    assert result["layers"]["landlock"] < 9 and result["exit_code"] == 0, json.dumps(result)
    return result


def on_old_kernel(box, *arguments):
    return result_on_old_kernel(box, *arguments)["stdout"].split()


def inside(box, code, *flags):
    """The words that `code` prints in a writable workspace."""
    return on_old_kernel(box, "-p", "medium", *flags, "python3", "-c", PRELUDE + code)


@pytest.fixture
def serve(box):
    with contextlib.ExitStack() as servers:

        def serve(name, kind=socket.SOCK_STREAM, moved=False):
            path = box.folder((box.project / name).parent) / name.split("/")[-1]
            server = servers.enter_context(socket.socket(socket.AF_UNIX, kind))
            server.bind(str(box.top / "first" if moved else path))
            if moved:  # so that the kernel's list does not lead to it, as for a container's
                (box.top / "first").rename(path)
            if kind != socket.SOCK_DGRAM:
                server.listen()
            box.own(path)
            return server

        yield serve


@pytest.mark.parametrize("mode", ["rw", "ro"])
def test_no_socket_in_the_project_is_in_reach_unless_it_is_named(box, serve, mode):
    servers = [serve("s"), serve("a/b/log", socket.SOCK_DGRAM), serve("node_modules/x/s"), serve("a/moved", moved=True)]
    names = ["s", "a/b/log", "node_modules/x/s", "a/moved", "/workspace/s"]
    command = ["--workspace-mode", mode, "python3", "-c", REACH, *names]
    assert on_old_kernel(box, *command) == []
    servers[0].setblocking(False)
    pytest.raises(BlockingIOError, servers[0].accept)
    assert on_old_kernel(box, "--rw", "a/moved", *command) == ["a/moved"]


@pytest.mark.parametrize("flag", ["--ro", "--rw"])
def test_no_socket_in_a_granted_folder_is_in_reach(box, serve, flag):
    names = [f"{box.outside}/deep/er/s", f"{box.outside}/moved"]
    serve(names[0])
    serve(names[1], moved=True)
    assert on_old_kernel(box, flag, box.outside, "python3", "-c", REACH, *names) == []
    assert on_old_kernel(box, flag, names[0], "python3", "-c", REACH, *names) == names[:1]


def test_a_relayed_socket_in_the_project_still_works(box, serve):
    serve("s")
    assert on_old_kernel(box, "-p", "medium", "--socket", box.project / "s", "python3", "-c", REACH, "s") == ["s"]


def test_a_sandboxs_own_socket_works_even_in_the_place_of_a_dead_one(box, serve):
    serve("s").close()
    own = "import os, socket; os.unlink('s'); s = socket.socket(socket.AF_UNIX); s.bind('s'); s.listen()\n"
    assert on_old_kernel(box, "-p", "medium", "python3", "-c", own + REACH, "s") == ["s"]


EVERY_WAY = """
print(outcome(socket(AF_UNIX).connect, "stream"), outcome(socket(AF_UNIX, SOCK_SEQPACKET).connect, "packets"))
print(outcome(socket(AF_UNIX, SOCK_DGRAM).connect, "log"))
for sender in socket(AF_UNIX, SOCK_DGRAM), socketpair(AF_UNIX, SOCK_DGRAM)[0]:
    print(outcome(sender.sendto, b"x", "log"), outcome(sender.sendmsg, [b"x"], [], 0, "log"))
    print(outcome(sendmmsg, sender, "log", b"x"))
os.symlink(os.path.abspath("stream"), "/tmp/link")
for path in "/tmp/link", f"/proc/self/fd/{os.open('stream', os.O_PATH)}", f"/dev/fd/{os.open('.', os.O_PATH)}/stream":
    print(outcome(socket(AF_UNIX).connect, path))
"""
KINDS = {"stream": socket.SOCK_STREAM, "packets": socket.SOCK_SEQPACKET, "log": socket.SOCK_DGRAM}


@LISTENERS
def test_no_call_reaches_a_socket_that_the_host_binds_during_the_run(box, serve, flags):
    code = PRELUDE + "print('started', flush=True); input()" + EVERY_WAY
    command = [*older_abi(), box.binary, "run", "-p", "medium", "--timeout", "60s", *flags, "python3", "-c", code]
    with box.popen(*command, stdin=subprocess.PIPE) as run:
        assert run.stdout.readline() == "started\n"
        servers = [serve(name, kind) for name, kind in KINDS.items()]
        assert run.communicate("\n", timeout=PATIENCE)[0].split() == ["EACCES"] * 12
    for server in servers:
        server.setblocking(False)
    pytest.raises(BlockingIOError, servers[0].accept)
    pytest.raises(BlockingIOError, servers[1].accept)
    pytest.raises(BlockingIOError, servers[2].recv, 1)
    assert inside(box, EVERY_WAY, *flags, *(f"--rw={name}" for name in KINDS)) == ["ok"] * 12


def test_a_socket_that_was_moved_deep_into_a_read_only_grant_is_out_of_reach(box, serve):
    name = f"{box.outside}/deep/er/moved"
    serve(name, moved=True)
    result = result_on_old_kernel(box, "--ro", box.outside, "python3", "-c", REACH, name)
    assert result["stdout"] == "" and not any(line.startswith("sockets:") for line in result["degraded"])
    assert on_old_kernel(box, "--ro", name, "python3", "-c", REACH, name) == [name]


def test_changing_the_address_the_descriptor_or_the_link_during_a_call_reaches_no_host_socket(box, serve):
    log = serve("log", socket.SOCK_DGRAM)
    code = """
own, local, udp = server("own", SOCK_DGRAM), socket(AF_UNIX, SOCK_DGRAM), socket(AF_INET, SOCK_DGRAM)
address, number, done = ctypes.create_string_buffer(struct.pack("H", AF_UNIX) + b"own"), os.dup(local.fileno()), False
def meddle():
    while not done:
        for name, each in (b"log", local), (b"own", udp), (b"lnk", local), (b"own", local), (b"lnk", local):
            address[2:5] = name
            os.dup2(each.fileno(), number)
            os.symlink(("own", "log")[os.urandom(1)[0] & 1], "new"); os.rename("new", "lnk")
thread = threading.Thread(target=meddle); thread.start()
seen = set()
for turn in range(20000):
    sent = libc.sendto(number, b"x", 1, MSG_DONTWAIT, address, 6) == 1
    seen.add("ok" if sent else errno.errorcode[ctypes.get_errno()])
    outcome(own.recv, 1, MSG_DONTWAIT)
    if turn > 500 and {"ok", "EACCES"} <= seen: break
done = True; thread.join(); print(*seen)
"""
    assert {"ok", "EACCES"} <= set(inside(box, code))
    pytest.raises(BlockingIOError, log.recv, 1, socket.MSG_DONTWAIT)


@LISTENERS
def test_the_commands_own_sockets_work_as_without_the_proxy(box, serve, flags):
    serve("dead").close()
    code = """
assert libc.prctl(4, 0) == 0  # not dumpable, as ssh-agent makes itself
places = [(AF_UNIX, name, kind) for name in ("own", "/tmp/own", "\\0own") for kind in (SOCK_STREAM, SOCK_SEQPACKET, SOCK_DGRAM)]
places += [(AF_INET, ("127.0.0.1", 0), kind) for kind in (SOCK_STREAM, SOCK_DGRAM)]
for family, name, kind in places:
    listener, client = server(name + str(kind) if family == AF_UNIX else name, kind, family), socket(family, kind)
    client.connect(listener.getsockname())
    peer = listener if kind == SOCK_DGRAM else listener.accept()[0]
    assert client.sendmsg([b"a", b"", b"bc"]) == 3 and peer.recv(9) == b"abc"
    if kind == SOCK_DGRAM:
        assert socket(family, kind).sendto(b"to", listener.getsockname()) == 2 and peer.recv(9) == b"to"
    elif family == AF_UNIX:
        assert struct.unpack("3i", peer.getsockopt(SOL_SOCKET, SO_PEERCRED, 12))[1:] == (os.getuid(), os.getgid())
log = server("log", SOCK_DGRAM)
assert sendmmsg(socket(AF_UNIX, SOCK_DGRAM), "log", b"a", b"bc") == [1, 2] and [log.recv(9), log.recv(9)] == [b"a", b"bc"]

listener, client = server(("127.0.0.1", 0), family=AF_INET), socket()
client.setblocking(False)
print(outcome(client.connect, listener.getsockname())); listener.accept()
print(*(outcome(socket(AF_UNIX).connect, name) for name in ("dead", "missing")))

(one, other), (reader, writer) = socketpair(), os.pipe()
other.setsockopt(SOL_SOCKET, SO_PASSCRED, 1)
send_fds(one, [b"x"], [writer]); os.close(writer)
told = {kind: data for _, kind, data in other.recvmsg(1, 256)[1]}
assert struct.unpack("3i", told[SCM_CREDENTIALS]) == (os.getpid(), os.getuid(), os.getgid())
copy, = struct.unpack("i", told[SCM_RIGHTS])
os.write(copy, b"piped"); os.close(copy); print(open(reader).read())
"""
    assert inside(box, code, *flags) == ["EINPROGRESS", "ECONNREFUSED", "ENOENT", "piped"]


def test_the_proxy_lends_the_command_none_of_its_powers(box):
    code = """
one, other = socketpair()
print(outcome(one.sendmsg, [b"x"], [(SOL_SOCKET, SCM_CREDENTIALS, struct.pack("3i", 1, os.getuid(), os.getgid()))]))
print(*{outcome(send_fds, one, [b"x"], [number]) for number in range(other.fileno() + 1, 12)})
route = socket(AF_NETLINK, SOCK_RAW)
route.sendto(struct.pack("IHHII", 32, 16, 5, 1, 0) + struct.pack("BxHiII", 0, 0, 1, 0, 1), (0, 0))  # lo down
print(errno.errorcode[-struct.unpack_from("i", route.recv(99), 16)[0]])
import resource; print(outcome(resource.prlimit, 2, resource.RLIMIT_NOFILE, (0, 0)))
print(outcome(os.setpriority, os.PRIO_PROCESS, 2, 19), outcome(os.sched_setaffinity, 2, os.sched_getaffinity(0)))
print(outcome(os.sched_setscheduler, 2, os.SCHED_IDLE, os.sched_param(0)))
for number in signal.SIGSTOP, signal.SIGKILL, signal.SIGURG: outcome(os.kill, 2, number); outcome(os.kill, -1, number)
print(outcome(one.sendmsg, [b"x"]))
"""
    assert inside(box, code) == ["EPERM", "EBADF", *["EPERM"] * 5, "ok"]


@LISTENERS
def test_a_call_that_blocks_holds_up_no_other_and_ends_as_the_kernel_would_end_it(box, flags):
    code = """
full = server("full", backlog=0)
socket(AF_UNIX).connect("full")
waiting = threading.Thread(target=lambda: print(outcome(socket(AF_UNIX).connect, "full"))); waiting.start()
hasty = socket(AF_UNIX); hasty.setsockopt(SOL_SOCKET, SO_SNDTIMEO, struct.pack("2l", 0, 20000))
print(outcome(hasty.connect, "full"))
full.accept(); waiting.join()

def interrupt(*_): raise OSError(errno.EINTR, "")
signal.signal(signal.SIGALRM, interrupt)
print(outcome(lambda: (signal.setitimer(signal.ITIMER_REAL, 0.1), socket(AF_UNIX).connect("full"))))

one, other = socketpair()
data = os.urandom(1 << 20)
reading = threading.Thread(target=lambda: print(other.recv(2 << 20, MSG_WAITALL) == data * 2)); reading.start()
assert one.sendmsg([data, data]) == 2 << 20
reading.join()
assert 0 < one.sendmsg([data * 8], [], MSG_DONTWAIT) < 8 << 20
print(outcome(one.sendmsg, [data], [], MSG_DONTWAIT))
other.close(); signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGPIPE])
print(outcome(one.sendmsg, [b"x"]), signal.SIGPIPE in signal.sigpending())
"""
    assert inside(box, code, *flags) == ["EAGAIN", "ok", "EINTR", "True", "EAGAIN", "EPIPE", "True"]


@pytest.mark.parametrize("flags", [[], ["--noexec"]], ids=["proxy", "masks"])
def test_a_nested_sandbox_starts(box, flags):
    assert on_old_kernel(box, "-p", "medium", *flags, "agentbox", "run", "-p", "low", "echo", "nested") == ["nested"]


def test_a_start_that_cannot_pass_its_descriptors_is_refused_with_the_cause(root_box):
    box = Box(root_box.binary, root_box.folder(root_box.top / "other"), 49_000 + WORKER)  # whom no other test shares
    park = PRELUDE + "one, other = socketpair(); send_fds(one, [b'x'], [0] * 200); print(flush=True); sys.stdin.read()"
    with box.popen("python3", "-c", park, stdin=subprocess.PIPE) as crowd:
        crowd.stdout.readline()
        done = box.call("prlimit", "--nofile=100", *older_abi(), box.binary, "run", "-p", "medium", "true")
    assert done.returncode == 125 and "descriptors in transit" in done.stderr


@pytest.mark.parametrize("flags", [[], ["--trace"]], ids=["plain", "trace"])
def test_a_named_sandbox_keeps_out_a_later_socket_and_serves_its_own_across_commands(box, serve, flags):
    detached = [*older_abi(), box.binary, "start", "-p", "medium", *flags, "--name", "old"]
    assert box.call(*detached).returncode == 0
    try:
        serve("host")
        code = PRELUDE + "own = server('own')\nif not os.fork(): os.closerange(0, 3); signal.alarm(120); signal.pause()"
        assert box.agentbox("exec", "old", "python3", "-c", code).returncode == 0
        result = json.loads(box.agentbox("exec", "--json", "old", "python3", "-c", REACH, "host", "own").stdout)
        assert result["layers"]["landlock"] < 9 and result["stdout"] == "own\n"
        assert box.agentbox("exec", "--pids", "2", "old", "sh", "-c", "true & wait $!").returncode == 0
    finally:
        box.agentbox("stop", "old")


def test_where_there_can_be_no_proxy_masks_remain_and_the_result_says_so(box, serve):
    serve("s")
    flags = ["-p", "medium", "--set", "syscalls.allow=io_uring_setup"]
    result = result_on_old_kernel(box, *flags, "python3", "-c", REACH, "s")
    assert result["stdout"] == "" and any(line.startswith("sockets:") for line in result["degraded"])


def test_a_send_to_what_is_no_socket_is_refused_before_anything_is_copied(box):
    code = """
libc.sendto(os.pipe()[1], None, 128 << 20, 0, b"address", 7)  # a copy would fail with EFAULT
print(errno.errorcode[ctypes.get_errno()])
"""
    assert inside(box, code) == ["ENOTSOCK"]


def test_a_lingering_socket_that_is_left_to_the_proxy_holds_up_nothing(box):
    code = """
listener, (one, other) = server(("127.0.0.1", 0), family=AF_INET), socketpair()
if not (child := os.fork()):
    client = create_connection(listener.getsockname())
    client.setsockopt(SOL_SOCKET, SO_LINGER, struct.pack("2i", 1, 60))
    client.sendmsg([bytes(1 << 20)] * 64)
peer = listener.accept()[0]; peer.recv(1)
import time; time.sleep(0.3)  # in which the send comes to block
os.kill(child, signal.SIGKILL); os.wait()
time.sleep(0.1)  # in which the proxy finds that it has the last descriptor
print(outcome(one.sendmsg, [b"x"]))
"""
    assert inside(box, code, "--timeout", "10s") == ["ok"]


def test_a_long_send_holds_up_no_other_call(box):
    code = """
sink, sender, (one, other) = server(("127.0.0.1", 0), SOCK_DGRAM, AF_INET), socket(AF_INET, SOCK_DGRAM), socketpair()
sender.connect(sink.getsockname())
import mmap; shared = mmap.mmap(-1, 64 * 1024)
rows = (ctypes.c_size_t * 8 * 1024).from_buffer(shared)
slow = ctypes.create_string_buffer(struct.pack("Nii", 16, 999, 0) * 1000)  # control messages that UDP passes over
byte = (ctypes.c_size_t * 2)(ctypes.addressof(slow), 1)
for row in rows: row[2:6] = ctypes.addressof(byte), 1, ctypes.addressof(slow), 16000
if not os.fork(): libc.sendmmsg(sender.fileno(), rows, 1024, 0); os._exit(0)
sink.recv(1); one.sendmsg([b"x"])
print(rows[1023][7])
"""
    assert inside(box, code) == ["0"]  # the last message had not been sent yet


def test_the_proxy_keeps_to_the_sandboxs_cpus(box):
    assert inside(box, "print(len(os.sched_getaffinity(2)))", "--cpus", "1") == ["1"]


@LISTENERS
def test_allowing_the_socket_calls_by_name_reaches_no_host_socket(box, serve, flags):
    for name, kind in KINDS.items():
        serve(name, kind)
    allowed = [f"--set=syscalls.allow={name}" for name in ("connect", "sendto", "sendmsg", "sendmmsg")]
    assert inside(box, EVERY_WAY, *flags, *allowed) == ["EACCES"] * 12


@LISTENERS
def test_the_first_process_of_a_nested_pid_namespace_does_not_pass_for_init(box, serve, flags):
    serve("host")
    code = """
own = server("own")
assert libc.unshare(0x30000000) == 0  # CLONE_NEWUSER | CLONE_NEWPID
if os.fork(): os.wait()
else: print(os.getpid(), *(outcome(socket(AF_UNIX).connect, name) for name in ("host", "own")))
"""
    assert inside(box, code, *flags, "--set=syscalls.allow=unshare") == ["1", "EACCES", "ok"]


def test_a_socket_that_is_closed_after_a_call_frees_its_address_at_once(box):
    code = """
def use_and_close():
    with server(("127.0.0.1", 5000), SOCK_DGRAM, AF_INET) as own: own.sendto(b"x", own.getsockname())
print(*{outcome(use_and_close) for _ in range(500)})
"""
    assert inside(box, code) == ["ok"]
