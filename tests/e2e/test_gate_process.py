"""The gate is a confined process that holds nothing of the supervisor's, and whose end closes the network."""

import contextlib
import json
import os
import re
import shutil
import signal
import socket
import struct
import subprocess
import sys
from pathlib import Path

import pytest
from harness import PATIENCE, require, wait_until
from network_lab import PRELUDE, certificates, lab  # noqa: F401
from processes import children, descendants, entries, is_alive, read, status_of
from service_support import user_service  # noqa: F401

SECRET, UNRELATED = "real/secret+0123456789", "unrelated-variable-0123456789"
NO_LOGIN = bytes(4 * 5)  # the five empty texts that end a Request
needs_root = pytest.mark.skipif(os.getuid() != 0, reason="only root can look into the gate")


def gates(supervisor):
    return [pid for pid in children(supervisor) if read(pid, "cmdline") == "agentbox-gate\0"]


@contextlib.contextmanager
def fetcher(box, lab, site, *flags, **options):
    """A run that fetches the site for each line of its input, and prints curl's exit code."""
    script = f'echo up; while read line; do curl -so /dev/null -H "Authorization: $TOKEN" {site.url}; echo $?; done'
    arguments = [*lab.flags, "--secret", f"TOKEN@{site.target}", *flags, "--", "sh", "-c", script]
    with box.start(*arguments, stdin=subprocess.PIPE, env={"TOKEN": SECRET, "OTHER": UNRELATED}, **options) as run:
        try:
            assert run.stdout.readline() == "up\n"
            yield run
        finally:
            run.kill()


def fetch(run):
    print(file=run.stdin, flush=True)
    return int(run.stdout.readline())


def inject(pid, calls):
    """Makes a process of this test issue system calls, and gives their results. Text is passed by address."""
    require("gdb")
    if os.uname().machine != "x86_64":
        pytest.skip("the calls are injected with x86-64's numbers and registers")
    code = ["0x" + address for address in re.search(r"^(\w+)-(\w+) r-x", read(pid, "maps"), re.M).groups()]
    names = ["rax", "rdi", "rsi", "rdx", "r10", "r8", "r9"]
    saved = [*names, "rcx", "r11", "rip", "orig_rax"]
    lines = [f"set $old_{name} = (long) ${name}" for name in saved]
    lines += [f"find /b /1 {code[0]}, {code[1]} - 1, 0x0f, 0x05", "set $instruction = $_"]  # the bytes of `syscall`
    for call in calls:
        for name, value in zip(names, [*call, *[0] * len(names)]):
            if isinstance(value, (str, bytes)):
                data = os.fsencode(value) + b"\0"
                lines += [f'python gdb.selected_inferior().write_memory(int(gdb.parse_and_eval("(long) $rsp")) - 1024, {data!r})']
                value = "(long) $rsp - 1024"
            lines += [f"set ${name} = {value}"]
        lines += ["set $orig_rax = -1", "set $rip = $instruction", "stepi", 'printf "result %ld\\n", $rax']
    lines += [f"set ${name} = $old_{name}" for name in saved]
    argv = ["gdb", "-nx", "-batch", "--readnever", "-p", str(pid), *(f"-ex={line}" for line in lines)]
    done = subprocess.run(argv, capture_output=True, text=True, timeout=PATIENCE)
    return [int(result) for result in re.findall(r"^result (-?\d+)", done.stdout, re.M)], done.stdout + done.stderr


@needs_root
def test_the_gate_can_open_no_file_and_start_no_program(box, lab):
    diary = box.write(box.home / "diary", "private", 0o600)
    with fetcher(box, lab, lab.site()) as run:
        assert fetch(run) == 0
        (gate,) = gates(run.pid)
        at_cwd, af_unix, af_inet, stream = -100, 1, 2, 1
        calls = {
            "read a file": (257, at_cwd, str(diary), os.O_RDONLY),
            "make a file": (257, at_cwd, str(box.home / "new"), os.O_WRONLY | os.O_CREAT, 0o600),
            "make a unix socket": (41, af_unix, stream),
            "signal the supervisor": (62, run.pid, 0),
        }
        execute = (59, shutil.which("true"))
        results, log = inject(gate, [*calls.values(), execute, (57,), (41, af_inet, stream)])
        assert results[:-1] == [-1] * (len(calls) + 2) and results[-1] > 0, log  # EPERM, but for an IP socket
        assert not (box.home / "new").exists() and fetch(run) == 0

        status = status_of(gate)
        assert (status["NoNewPrivs"], status["Seccomp"], status["Threads"]) == ("1", "2", "1")
        assert int(status["CapPrm"], 16) == int(status["CapEff"], 16) == 0
        assert re.search(r"address space +2\d{9} +2\d{9} ", Path(f"/proc/{gate}/limits").read_text())
        held = {os.readlink(f"/proc/{gate}/fd/{number}") for number in ("0", "1", "2")}
        assert held == {"/dev/null"} and os.readlink(f"/proc/{gate}/cwd") == "/"

        results, log = inject(run.pid, [*calls.values(), execute])
        assert min(results[: len(calls)]) >= 0 and "is executing new program" in log, log


@needs_root
def test_the_gate_can_hand_the_supervisor_no_socket_that_hangs_on_closing(user_box, lab):
    channel, one = 3, struct.pack("ii", 1, 1)
    sendmsg, connect, bind, sendto, setsockopt = 46, 42, 49, 44, 54
    refused = [(sendmsg, channel), (connect, channel), (bind, channel), (sendto, channel, one, 0, int(socket.MSG_OOB))]
    options = [(setsockopt, channel, socket.SOL_SOCKET, name, one, 8) for name in (socket.SO_LINGER, socket.SO_REUSEADDR)]
    with fetcher(user_box, lab, lab.site()) as run:
        assert fetch(run) == 0
        results, log = inject(*gates(run.pid), refused + options)
        assert results == [-1] * 5 + [0] and fetch(run) == 0, log


@needs_root
def test_a_gate_cannot_fill_the_supervisors_descriptors_with_unread_replies(user_box, lab):
    from_gate, request, ipv4_socket_inside = 1, 6, 4  # see src/gate/shared/messages.hpp
    body = struct.pack("=BBQiI", from_gate, request, 0, ipv4_socket_inside, 0) + NO_LOGIN
    frames = (struct.pack("=I", len(body)) + body) * 40
    write, wait_for_hang_up = (1, 3, frames, len(frames)), (7, struct.pack("ihh", 3, 0, 0), 1, 5000)
    with fetcher(user_box, lab, lab.site()) as run:
        assert fetch(run) == 0
        inject(*gates(run.pid), [write] * 20 + [wait_for_hang_up])
        assert "it has too many requests open" in run.communicate(timeout=PATIENCE)[1]


@needs_root
@pytest.mark.parametrize("is_granted", [False, True])
def test_the_supervisor_connects_the_gate_to_no_socket_but_those_granted(user_box, lab, is_granted):
    path = user_box.outside / "service.sock"
    service = lab.unix_echo(path)
    from_gate, request, connect_socket = 1, 6, 2  # see src/gate/shared/messages.hpp
    body = struct.pack("=BBQiI", from_gate, request, 0, connect_socket, len(bytes(path))) + bytes(path) + NO_LOGIN
    frame = struct.pack("=I", len(body)) + body
    with fetcher(user_box, lab, lab.site(), *["--socket", path] * is_granted) as run:
        assert fetch(run) == 0
        inject(*gates(run.pid), [(1, 3, frame, len(frame))])  # write
        if not is_granted:
            assert "it asked for a socket that was not granted" in run.stderr.readline()
        assert (fetch(run) == 0) == is_granted
    wait_until(lambda: len(service.seen) == is_granted)


# It runs in a network of its own, which has loopback alone, and where 11.0.0.1 is one of the host's addresses.
PRIVATE_HOST = """
import json, socketserver, subprocess, sys, threading
from network_lab import Dns
subprocess.run("ip link set lo up; ip address add 11.0.0.1/32 dev lo; mount --bind hosts /etc/hosts; "
               "mount --bind resolv.conf /etc/resolv.conf", shell=True, check=True)
ids = []
class Recorder(Dns):
    def handle(self):
        ids.append(self.request[0][:2].hex())
        super().handle()
dns = socketserver.UDPServer(("127.0.0.9", 53), Recorder)
dns.seen, dns.addresses = [], {"asked.test": "11.0.0.1"}
threading.Thread(target=dns.serve_forever, daemon=True).start()
said = subprocess.run(sys.argv[1:], capture_output=True, text=True).stderr
print(json.dumps([said, dns.seen, ids]))
"""


def test_the_gate_follows_the_hosts_resolver_files_and_addresses_with_random_query_ids(root_box):
    require("ip", "unshare", "curl")
    root_box.write("hosts", "127.0.0.7 listed.test\n")
    root_box.write("resolv.conf", "nameserver 127.0.0.9\n")
    run = [root_box.binary, "run", "--allow-net", "*.test", "--", "sh", "-c", "curl -s listed.test; curl -s asked.test"]
    environment = {"PYTHONPATH": str(Path(__file__).parent), "PATH": root_box.env["PATH"] + ":/usr/sbin"}
    argv = ["unshare", "-mn", sys.executable, "-Bc", PRIVATE_HOST, *run]
    (said, asked, ids), (_, _, other_ids) = (json.loads(root_box.call(*argv, env=environment).stdout) for _ in range(2))
    assert re.search(r"denied listed.test:80: .*127\.0\.0\.7", said) and re.search(r"denied asked.test:80: .*11\.0\.0\.1", said)
    assert set(asked) == {"asked.test"} and ids != other_ids


def memory_of(pid):
    with open(f"/proc/{pid}/mem", "rb", 0) as memory:
        for start, end in re.findall(r"^(\w+)-(\w+) rw", read(pid, "maps"), re.M):
            yield os.pread(memory.fileno(), int(end, 16) - int(start, 16), int(start, 16))


@needs_root
def test_the_gate_holds_the_runs_secret_and_no_other_variable(box, lab):
    with fetcher(box, lab, lab.site()) as run:
        assert fetch(run) == 0
        in_gate, in_supervisor = (b"".join(memory_of(pid)) for pid in (*gates(run.pid), run.pid))
    assert SECRET.encode() in in_gate and UNRELATED.encode() not in in_gate
    assert UNRELATED.encode() in in_supervisor


def test_the_gate_starts_at_first_use_and_dies_with_the_supervisor(box, lab):
    with fetcher(box, lab, lab.site()) as run:
        assert not gates(run.pid)
        assert fetch(run) == 0 and len(entries(run.pid, "task")) == 1
        (gate,) = gates(run.pid)
        os.kill(gate, signal.SIGSTOP)  # so that it cannot leave by itself
        run.kill()
        wait_until(lambda: not is_alive(gate))


def test_the_gate_starts_after_the_binary_was_replaced(user_box, lab):
    user_box.binary = shutil.copy(user_box.binary, user_box.outside)
    with fetcher(user_box, lab, lab.site()) as run:
        os.replace(shutil.copy(shutil.which("false"), user_box.outside), user_box.binary)
        assert fetch(run) == 0 and gates(run.pid)


@pytest.mark.parametrize("blow, said", [(signal.SIGKILL, "no network any more"), (signal.SIGSTOP, "did not report in time")])
def test_a_gate_that_dies_or_hangs_is_in_the_result(user_box, lab, blow, said):
    site, file = lab.site(), user_box.outside / "result.json"
    with fetcher(user_box, lab, site, "--result", file) as run:
        assert fetch(run) == 0
        (gate,) = gates(run.pid)
        os.kill(gate, blow)
        if blow == signal.SIGKILL:
            wait_until(lambda: gate not in children(run.pid))
            assert fetch(run) != 0 and len(site.seen) == 1
        assert said in run.communicate(timeout=PATIENCE)[1]
    (failure,) = json.loads(file.read_text())["gate_failures"]
    assert said in failure and not is_alive(gate)


def test_a_gate_that_cannot_be_confined_serves_nothing(user_box, lab):
    require("strace")
    site = lab.site("http")
    script = f"echo up; read line; curl -s {site.url}"
    file, flags = user_box.outside / "result.json", [*lab.flags, "--allow-net", site.url]
    with user_box.start(*flags, "--result", file, "--", "sh", "-c", script, stdin=subprocess.PIPE) as run:
        assert run.stdout.readline() == "up\n"
        fault = ["-e", "trace=landlock_restrict_self", "-e", "inject=landlock_restrict_self:error=EPERM"]
        tracer = lab.run("strace", "-f", "-o", "/dev/null", *fault, "-p", run.pid, stderr=subprocess.PIPE)
        if b"attached" not in tracer.stderr.readline():
            pytest.skip("this user may not attach strace to a running process")
        assert run.communicate("\n", timeout=PATIENCE)[0] == "" and not site.seen
    assert "cannot enforce the Landlock ruleset" in json.loads(file.read_text())["gate_failures"][0]
    assert user_box.out(f"curl -s {site.url}", *flags) == "hello\n"


def test_each_command_of_a_named_sandbox_gets_its_own_counts_and_hears_of_a_dead_gate(user_service, lab):
    site = lab.site("http")
    supervisor = user_service.start(*lab.flags, "--allow-net", site.url)["pid"]
    for size in (256, 65536):
        result = user_service.result(f"curl -so /dev/null {site.url}/bytes?{size}; curl -s other.test")
        (connection,) = result["connections"]
        assert connection["count"] == 1 and size < connection["bytes_received"] < size + 256
        assert [denial["count"] for denial in result["denials"]] == [1] and result["gate_failures"] == []
    os.kill(*gates(supervisor), signal.SIGKILL)
    for _ in range(2):
        result = user_service.result(f"curl -s {site.url}")
        assert result["stdout"] == "" and "no network any more" in result["gate_failures"][0]


def test_denials_on_a_full_stderr_do_not_hold_up_the_timeout(user_box):
    script = PRELUDE + """
import threading
threading.Thread(target=os.write, args=(2, bytes(1 << 20)), daemon=True).start()
time.sleep(0.3)
for n in range(20):
    with proxy() as s:
        s.sendall(f"GET http://{'a' * 60}.{'b' * 60}.{'c' * 60}.n{n}.test/ HTTP/1.0\\r\\n\\r\\n".encode())
        assert " 403 " in head(s)
print("denied", flush=True)
time.sleep(60)
"""
    with user_box.start("--net", "allowlist", "--timeout", "5s", "--", "python3", "-c", script) as run:
        try:
            assert run.stdout.readline() == "denied\n"
            wait_until(lambda: not any("python3" in read(pid, "comm") for pid in descendants(run.pid)), 30)
        finally:
            run.kill()
