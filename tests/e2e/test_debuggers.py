"""Debuggers work on the sandbox's own processes, and on no other."""

import errno
import json

import pytest
from harness import require, wait_until
from service_support import service  # noqa: F401

profiles = pytest.mark.parametrize("profile", ["medium", "high"])
PROGRAM = "int main(void) {\nint n = 41;\nreturn n - 42;\n}\n"
GDB = "gdb -q -batch -ex 'break main' -ex run -ex next -ex 'set var n = n + 1' -ex 'print n' ./a 2>&1 | tail -n 1"

LIBC = """import ctypes, json, os, signal, sys
libc = ctypes.CDLL(None, use_errno=True)
SEIZE, SETOPTIONS, INTERRUPT, TRACEEXIT = 0x4206, 0x4200, 0x4207, 0x40
def call(function, *arguments):
    words = [ctypes.c_long(a) if isinstance(a, int) else a for a in arguments]
    return ctypes.get_errno() if function(*words) < 0 else 0
def sleeper():
    child = os.fork()
    if child == 0:
        libc.prctl(0x59616d61, ctypes.c_long(-1))  # under Yama, anyone may trace it
        os.closerange(0, 3)
        signal.alarm(60)
        signal.pause()
    return child
"""
# The ways into the process `pid` that are open. EFAULT means that only the address was wrong.
WAYS_IN = LIBC + """
def ways_in(pid):
    byte = ctypes.create_string_buffer(1)
    vector = (ctypes.c_long * 2)(ctypes.addressof(byte), 1)
    tried = {"ptrace": call(libc.ptrace, SEIZE, pid, 0, 0),
             "readv": call(libc.process_vm_readv, pid, vector, 1, vector, 1, 0),
             "writev": call(libc.process_vm_writev, pid, vector, 1, vector, 1, 0),
             "read mem": call(libc.open, b"/proc/%d/mem" % pid, os.O_RDONLY),
             "write mem": call(libc.open, b"/proc/%d/mem" % pid, os.O_RDWR)}
    return [way for way, error in tried.items() if error in (0, 14)]
"""
ALL_WAYS = ["ptrace", "readv", "writev", "read mem", "write mem"]


def compile_c(box, source, *flags):
    require("cc")
    box.write("a.c", source)
    box.host(f"cc -g {' '.join(flags)} a.c -o a")


def ways_in(box, targets, *flags):
    done = box.python(f"{WAYS_IN}print(json.dumps([ways_in(pid) for pid in ({targets})]))", *flags)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("flag", ["--profile=medium", "--profile=high", "--trace"])
def test_gdb_stops_at_a_breakpoint_and_changes_a_variable(box, flag):
    require("gdb")
    compile_c(box, PROGRAM)
    assert box.out(GDB, flag) == "$1 = 42\n"


@pytest.mark.parametrize("flag", ["--profile=medium", "--profile=high", "--trace"])
def test_strace_follows_children_through_the_rename_of_a_folder(box, flag):
    require("strace")
    box.write("old/f", "x")
    output = box.out("strace -f -qq -o /tmp/log -e trace=/rename sh -c 'mv old new; cat new/f'; cat /tmp/log", flag)
    assert output.startswith("x") and '"new", RENAME_NOREPLACE) = 0' in output


@profiles
def test_the_leak_check_passes_a_clean_program_and_finds_a_leak(box, profile):
    compile_c(box, "#include <stdlib.h>\nint main(int n, char** v) { while (--n) v[0] = malloc(7); v[0] = 0; }",
              "-fsanitize=address")
    clean, leaky = box.sh("./a", "-p", profile), box.sh("./a 1 2 3", "-p", profile)
    assert (clean.returncode, clean.stderr) == (0, "")
    assert leaky.returncode != 0 and "detected memory leaks" in leaky.stderr


@profiles
@pytest.mark.guest
def test_init_and_the_hosts_processes_are_out_of_reach(box, profile):
    with box.popen("sleep", "60") as hosts:
        found = ways_in(box, f"sleeper(), 1, {hosts.pid}", "-p", profile)
        hosts.kill()
    assert found == [ALL_WAYS, [], []]


@pytest.mark.guest
def test_reapers_and_the_supervisor_are_out_of_reach(service):
    supervisor = service.start()["pid"]
    code = f"{WAYS_IN}print(json.dumps([ways_in(pid) for pid in (sleeper(), os.getppid(), 1, {supervisor})]))"
    assert json.loads(service.exec("--", "python3", "-c", code).stdout) == [ALL_WAYS, [], [], []]


def test_gdb_and_strace_work_under_gvisor(user_box):
    require("runsc", "gdb", "strace")
    compile_c(user_box, PROGRAM)
    output = user_box.out(f"{GDB}; strace -qq -e trace=exit_group true 2>&1", "--isolation", "gvisor")
    assert output.startswith("$1 = 42\nexit_group(0)")


def test_under_gvisor_the_guests_init_is_out_of_reach(user_box):
    require("runsc")
    own, init = ways_in(user_box, "sleeper(), 1", "--isolation", "gvisor")
    assert {"ptrace", "read mem"} <= set(own) and init == []


@pytest.mark.parametrize("flag", ["--profile=low", "--noexec", "--allow-command=python3"])
def test_debugging_is_refused_where_it_would_weaken_a_wall_until_it_is_allowed_by_name(box, flag):
    assert set(*ways_in(box, "sleeper(),", flag)) <= {"read mem"}
    assert set(*ways_in(box, "sleeper(),", flag, "--set", "syscalls.allow=ptrace")) - {"read mem"} == {"ptrace"}


def test_denying_ptrace_closes_every_way_to_write_to_a_process(box):
    assert ways_in(box, "sleeper(),", "--set", "syscalls.deny=ptrace") in ([["read mem"]], [[]])


def test_where_a_container_has_the_listener_a_command_runs_without_debugging(box):
    box.write("a/f", "x")
    container = LIBC + """import platform, subprocess
allow = ctypes.c_uint64(0x7fff0000 << 32 | 6)
seccomp = {"x86_64": 317, "aarch64": 277}[platform.machine()]
assert call(libc.prctl, 38, 1, 0, 0, 0) == call(libc.syscall, seccomp, 1, 8, (ctypes.c_long * 2)(1, ctypes.addressof(allow))) == 0
sys.exit(subprocess.call(sys.argv[1:]))"""
    script = "mv a b; mv b/f g; cat g; python3 -c 'import ctypes; print(ctypes.CDLL(None).ptrace(0, 0, 0, 0))'"
    assert box.call("python3", "-c", container, box.binary, "run", "--", "sh", "-c", script).stdout == "x-1\n"
    assert box.out(script) == "x0\n"


@pytest.mark.guest
def test_in_proc_only_the_files_of_processes_can_be_opened_for_writing(box):
    script = """find /proc -path '/proc/[0-9]*' -prune -o -type f -writable -print 2>/dev/null
    printf renamed > /proc/$$/comm; cat /proc/$$/comm"""
    assert box.out(script) == "renamed\n"
    assert "/proc/sys/" in box.call("sh", "-c", script).stdout


@pytest.mark.parametrize("flag", ["--profile=medium", "--profile=high", "--trace"])
@pytest.mark.guest
def test_a_tracer_that_can_hold_a_dying_process_cannot_itself_be_held(box, flag):
    # No ring is ever closed here, since nothing could end it: the third process stays untraced.
    code = LIBC + """
held, other = sleeper(), sleeper()
ready, done = os.pipe()
holder = os.fork()
if holder == 0:
    libc.prctl(0x59616d61, ctypes.c_long(-1))
    os.write(done, b"%d" % call(libc.ptrace, SEIZE, held, 0, TRACEEXIT))
    signal.alarm(60)
    signal.pause()
print(int(os.read(ready, 9)), call(libc.ptrace, SEIZE, other, 0, TRACEEXIT), call(libc.ptrace, SEIZE, holder, 0, TRACEEXIT),
      call(libc.ptrace, SEIZE, holder, 0, 0), call(libc.ptrace, SETOPTIONS, holder, 0, TRACEEXIT))"""
    assert box.python(code, flag).stdout == f"0 0 {errno.EPERM} 0 {errno.EPERM}\n"


@pytest.mark.parametrize("options", ["0", "TRACEEXIT"])
def test_the_end_of_a_command_takes_a_child_that_traces_it(service, options):
    service.start()
    code = LIBC + f"""
libc.prctl(0x59616d61, ctypes.c_long(-1))
if os.fork() == 0:
    print(call(libc.ptrace, SEIZE, os.getppid(), 0, {options}), flush=True)
    os.execvp("sleep", ["sleep", "{service.mark}"])
signal.pause()"""
    done = service.exec("--timeout", "2s", "--", "python3", "-c", code)
    assert (done.returncode, done.stdout) == (124, "0\n")
    wait_until(lambda: not service.sleepers(), 20)
    assert service.out("echo alive") == "alive\n"
