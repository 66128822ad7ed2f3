"""The diff, the merge and the output scan run in a process that can only compute and answer."""

import ctypes
import os
import platform
import re
import signal
from pathlib import Path

import pytest
from changes_support import changes, keep, report
from harness import require, wait_until

SECRET = "a-secret-in-the-environment"
PARSER = b"agentbox-parse-text\0"


def parser_of(pid):
    children = [child for task in Path(f"/proc/{pid}/task").iterdir() for child in (task / "children").read_text().split()]
    return next((int(child) for child in children if Path(f"/proc/{child}/cmdline").read_bytes().startswith(PARSER)), None)


@pytest.fixture
def diffing(user_box):
    """A diff that waits for its reader after the first file, and its parser's id."""
    keep(user_box, "seq 100000 | tee a > b")
    with user_box.popen(user_box.binary, "changes", "diff", "last", env={"TOKEN": SECRET}) as diff:
        assert diff.stdout.readline().startswith("diff --git")
        yield diff, parser_of(diff.pid)
        diff.kill()


def memory_of(pid):
    spans = re.findall(r"^(\w+)-(\w+) rw", Path(f"/proc/{pid}/maps").read_text(), re.MULTILINE)
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        return b"".join(os.pread(memory.fileno(), int(end, 16) - int(start, 16), int(start, 16)) for start, end in spans)


def call_in(pid, number, path):
    """Has a process that waits in a system call make another, as an exploit would. Gives the result."""
    ptrace = ctypes.CDLL(None).ptrace
    ptrace.argtypes = [ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p]
    single_step, get_registers, set_registers, attach, detach = 9, 12, 13, 16, 17
    rax, rdx, rsi, rdi, orig_rax, rip, rsp = 10, 12, 13, 14, 15, 16, 19
    wait_until(lambda: Path(f"/proc/{pid}/stat").read_text().rsplit(") ")[-1].startswith("S"))
    assert ptrace(attach, pid, None, None) == 0
    os.waitpid(pid, 0)
    saved, registers = (ctypes.c_long * 27)(), (ctypes.c_long * 27)()
    for each in (saved, registers):
        ptrace(get_registers, pid, None, each)
    place = registers[rsp] - 4096
    with open(f"/proc/{pid}/mem", "wb", buffering=0) as memory:
        os.pwrite(memory.fileno(), os.fsencode(path) + b"\0", place)
    for name, value in {rax: number, orig_rax: -1, rdi: place, rsi: 0, rdx: 0, rip: saved[rip] - 2}.items():
        registers[name] = value
    ptrace(set_registers, pid, None, registers)
    # The first step may only end the call that was interrupted.
    while registers[rip] != saved[rip]:
        ptrace(single_step, pid, None, None)
        assert os.WIFSTOPPED(os.waitpid(pid, 0)[1])
        ptrace(get_registers, pid, None, registers)
    ptrace(set_registers, pid, None, saved)
    ptrace(detach, pid, None, None)
    return registers[rax]


def test_the_parser_holds_one_socket_and_nothing_of_the_callers_environment(diffing):
    diff, parser = diffing
    assert [os.readlink(link)[:7] for link in Path(f"/proc/{parser}/fd").iterdir()] == ["socket:"]
    assert SECRET.encode() not in memory_of(parser) and SECRET.encode() in memory_of(diff.pid)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the test sets x86-64's registers")
def test_the_parser_can_neither_open_a_file_nor_start_a_program(user_box, diffing):
    diff, parser = diffing
    file = user_box.write(user_box.home / "private", "x")
    call_open, call_execve = 2, 59
    assert call_in(parser, call_open, file) == call_in(parser, call_execve, "/bin/true") == -1  # EPERM
    assert call_in(diff.pid, call_open, file) > 0


def test_the_parser_has_no_capability_and_can_leave_no_core_file(box):
    keep(box, "seq 100000 | tee a > b")
    with box.popen("prlimit", "--core=1000000", box.binary, "changes", "diff", "last") as diff:
        assert diff.stdout.readline().startswith("diff --git")
        parser, parent = (Path(f"/proc/{pid}") for pid in (parser_of(diff.pid), diff.pid))
        status, limits, parents_limits = (file.read_text() for file in (parser / "status", parser / "limits", parent / "limits"))
        diff.kill()
    assert re.search(r"core file size +1 +1 ", limits) and re.search(r"core file size +1000000 ", parents_limits)
    assert re.search(r"CapPrm:\s+0+\n", status)


def test_a_diff_whose_parser_dies_fails_and_the_changes_stay(user_box, diffing):
    diff, parser = diffing
    os.kill(parser, signal.SIGKILL)
    assert "parser was stopped" in diff.communicate(timeout=60)[1] and diff.returncode == 125
    assert "b/b" in changes(user_box, "diff", "last").stdout


def traced(box, *arguments, inject=()):
    require("strace")
    trace = box.outside / "trace"
    done = box.call("strace", "-fqq", "-o", trace, "-e", "execve", *inject, box.binary, *arguments)
    return done, trace.read_text().count("agentbox-parse-text")


def test_one_parser_serves_a_whole_scan_or_merge_and_none_starts_for_nothing(user_box):
    names = ["a", "b", "c"]
    for name in names:
        user_box.write(name, "1\n2\n3\n")
    assert traced(user_box, "run", "--keep", "true")[1] == 0
    assert traced(user_box, "run", "--keep", "sed", "-i", "s/1/one/", *names)[1] == 1
    user_box.host("sed -i s/3/three/ a b c")
    done, parsers = traced(user_box, "changes", "apply", "last")
    assert parsers == 1 and "merged" in done.stderr


def test_files_that_the_scan_failed_on_are_kept_and_scanned_before_they_are_applied(user_box):
    inject = ["-P", "/proc/self/exe", "-e", "inject=execve:error=ENOMEM"]
    done, _ = traced(user_box, "run", "--apply", "sh", "-c", "echo x | tee plain > tool.sh", inject=inject)
    assert "held back plain: the output scan failed" in done.stderr and os.listdir(user_box.project) == []
    applied = report(user_box, "apply", "last")
    assert (applied["applied"], applied["held"]) == (["plain"], [{"path": "tool.sh", "reason": "script"}])
