"""A runaway command is stopped with the right verdict, by a cgroup or by the supervisor.

Each load is bounded, and would end by itself if no limit held."""

import errno
import json
import os

import pytest

guest = pytest.mark.guest
both_isolations = pytest.mark.parametrize("profile", ["high", "low"])

PRELUDE = """
import ctypes, mmap, os, signal, sys, threading, time
M = 1 << 20
libc = ctypes.CDLL(None)
def fill(megabytes): return b'x' * (megabytes * M)
def spread(count, work):
    for _ in range(count):
        if os.fork() == 0: work(); os._exit(0)
    for _ in range(count): os.wait()
def burn(seconds):
    while time.process_time() < seconds: pass
"""


def run(box, code, *flags):
    return box.result(*flags, "--", "python3", "-Sc", PRELUDE + code)


def assert_killed_for(result, reason, flag):
    assert (result["reason"], result["exit_code"]) == (reason, 137), result["stderr"]
    assert result["notices"].count("\n") == 1 and flag in result["notices"]


def assert_clean(result):
    assert (result["reason"], result["exit_code"], result["notices"]) == ("exited", 0, ""), result["stderr"]


@guest
@both_isolations
def test_memory_is_summed_over_the_tree(box, profile):
    code = "spread(8, lambda: (fill(60), time.sleep(%d)))"
    assert_killed_for(run(box, code % 30, "-p", profile, "--memory", "200M"), "memory", "--memory")


@both_isolations
def test_shared_pages_count_once(box, profile):
    result = run(box, "data = fill(100); spread(8, lambda: time.sleep(0.7))", "-p", profile, "--memory", "300M")
    assert_clean(result)
    assert 100 << 20 < result["usage"]["peak_memory_bytes"] < 200 << 20


HIDING_PLACES = {
    "tmpfs": "f = open('/tmp/f', 'wb')\nfor _ in range(200): f.write(fill(1))",
    "memfd": "f = os.memfd_create('m')\nfor _ in range(200): os.write(f, fill(1))",
    "memfd of an undumpable process": "libc.prctl(4, 0); f = os.memfd_create('m')\nfor _ in range(200): os.write(f, fill(1))",
    "shared mapping": "m = mmap.mmap(-1, 200 * M)\nfor _ in range(200): m.write(fill(1))",
    "shared pages that no page table holds": "m = mmap.mmap(-1, 600 * M)\nfor _ in range(600): m.write(fill(1)); m.madvise(mmap.MADV_DONTNEED)",
    "detached SysV segments": "libc.shmat.restype = ctypes.c_void_p\nfor _ in range(20):\n"
    " a = ctypes.c_void_p(libc.shmat(libc.shmget(0, 10 * M, 0o1600), None, 0)); ctypes.memset(a, 1, 10 * M); libc.shmdt(a)",
    "a thread that outlives the first": "threading.Thread(target=lambda: (time.sleep(0.1), fill(200), time.sleep(3))).start()\n"
    "libc.pthread_exit(0)",
}


@pytest.mark.parametrize("place", HIDING_PLACES)
def test_memory_counts_wherever_it_is_kept(box, place):
    assert_killed_for(run(box, HIDING_PLACES[place] + "\ntime.sleep(10)", "--memory", "100M"), "memory", "--memory")


def test_a_mapped_tmpfs_file_and_a_vfork_count_once(box):
    code = """f = open('/dev/shm/f', 'w+b'); f.truncate(120 * M); m = mmap.mmap(f.fileno(), 0)
for _ in range(120): m.write(fill(1))
data = fill(100)
for _ in range(100): os.waitpid(os.posix_spawn('/bin/true', ['true'], {}), 0)"""
    assert_clean(run(box, code, "--memory", "290M"))


@guest
@both_isolations
@pytest.mark.parametrize("start", ["os.fork() or time.sleep(30) or os._exit(0)",
                                   "threading.Thread(target=time.sleep, args=[30], daemon=True).start()"])
def test_the_process_limit_fails_the_call(box, profile, start):
    code = f"""made = 0
try:
    while made < 40: {start}; made += 1
except (BlockingIOError, RuntimeError): time.sleep(0.3)
print(made, flush=True); os._exit(3)"""
    result = run(box, code, "-p", profile, "--pids", "12")
    assert (result["reason"], result["exit_code"]) == ("exited", 3) and 10 <= int(result["stdout"]) <= 11
    assert result["notices"] == "agentbox: process limit of 12 reached; raise it with --pids\n"


@both_isolations
def test_many_short_processes_fit_a_small_limit(box, profile):
    line = "for i in $(seq 300); do echo $i | cat | cat; done | wc -l"
    done = box.sh(line, "-p", profile, "--pids", "16")
    assert (done.stdout, done.stderr) == ("300\n", "")


@both_isolations
def test_a_tree_of_forks_stays_within_the_limit(box, profile):
    code = """for _ in range(8):
    try: os.fork()
    except BlockingIOError: pass
os.write(1, b'.'); time.sleep(1.5)"""
    assert 2 < len(run(box, code, "-p", profile, "--pids", "20")["stdout"]) <= 20


def test_root_without_a_stand_in_is_counted_too(root_box):
    line = "for i in $(seq 30); do sleep 9 & done; echo all"
    argv = ["setpriv", "--bounding-set", "-sys_admin", root_box.binary, "run", "--json", "--pids"]
    result = json.loads(root_box.call(*argv, "10", "sh", "-c", line).stdout)
    assert result["stdout"] == "" and any(entry.startswith("root:") for entry in result["degraded"])
    assert json.loads(root_box.call(*argv, "40", "sh", "-c", line).stdout)["stdout"] == "all\n"


@both_isolations
def test_the_cpu_count_is_narrowed_for_good(box, profile):
    if len(os.sched_getaffinity(0)) < 2 or box.result("true")["layers"]["limits"] != "supervisor":
        pytest.skip("needs two CPUs, and limits held by the supervisor")
    assert box.out("nproc; taskset -c 0-1023 nproc || echo refused", "-p", profile, "--cpus", "1") == "1\nrefused\n"
    assert box.out("taskset -c 0-1023 nproc", "-p", profile, "--cpus", "none") != "1\n"


@both_isolations
@pytest.mark.parametrize("code", [
    pytest.param("burn(20)", marks=guest),
    "for _ in range(100): spread(1, lambda: burn(0.1))",
    "signal.signal(signal.SIGCHLD, signal.SIG_IGN)\nfor _ in range(40):\n if os.fork() == 0: burn(0.2); os._exit(0)\n time.sleep(0.25)"])
def test_cpu_time_includes_children_that_are_gone(box, profile, code):
    result = run(box, code, "-p", profile, "--cpu-time", "0.6")
    assert_killed_for(result, "cpu_time", "--cpu-time")
    assert result["usage"]["cpu_ms"] >= 600


@both_isolations
def test_usage_agrees_with_what_the_command_measured(box, profile):
    result = run(box, "data = fill(50); burn(0.3); time.sleep(0.3); print(time.process_time())", "-p", profile, "--cpu-time", "5")
    assert_clean(result)
    usage, own = result["usage"], float(result["stdout"]) * 1000
    assert usage["cpu_ms"] >= own - 20
    assert 50 << 20 <= usage["peak_memory_bytes"] <= 80 << 20


@guest
def test_one_disk_quota_covers_every_scratch_folder(box):
    line = "for d in . ~ /tmp /dev/shm; do head -c 3M /dev/zero > $d/f || exit 9; done"
    done = box.sh(line, "--disk", "10M")
    assert done.returncode == 9 and "No space left" in done.stderr
    assert "agentbox: disk limit of 10M reached; raise it with --disk\n" in done.stderr
    control = box.sh(line, "--disk", "13M")
    assert control.returncode == 0 and "--disk" not in control.stderr


@both_isolations
def test_inodes_are_bounded(box, profile):
    code = "try:\n for n in range(3000): open(os.path.expanduser(f'~/{n}'), 'w')\nexcept OSError as e: print(e.errno)"
    result = run(box, code, "-p", profile, "--disk", "1M")
    assert result["stdout"] == f"{errno.ENOSPC}\n" and "--disk" in result["notices"]
    assert_clean(run(box, code, "-p", profile, "--disk", "16M"))


@pytest.mark.parametrize("unlink", ["", "os.unlink(f.name)"])
def test_a_host_scratch_folder_is_bounded_too(box, unlink):
    code = f"""kept = []
for n in range(100):
    try:
        f = open(os.path.expanduser(f'~/{{n}}'), 'wb', 0); kept.append(f); {unlink}
        f.write(fill(1)); time.sleep(0.01)
    except OSError: sys.exit(9)"""
    result = run(box, code, "-p", "low", "--disk", "8M")
    assert (result["reason"], result["exit_code"]) == ("exited", 9) and "--disk" in result["notices"]


def test_a_copy_that_does_not_fit_names_the_flag(box):
    box.write("big", b"x" * 3_000_000)
    done = box.run("--workspace-mode", "copy", "--disk", "1M", "true")
    assert done.returncode == 125 and "--disk" in done.stderr


@guest
@both_isolations
def test_output_is_cut_at_the_limit(box, profile):
    flood = ["head", "-c", "50M", "/dev/zero"]
    result = box.result("-p", profile, "--max-output", "100K", *flood)
    assert_killed_for(result, "output", "--max-output")
    assert result["truncated"] and len(result["stdout"]) == result["usage"]["output_bytes"] == 102400
    streamed = box.run("-p", profile, "--max-output", "100K", *flood)
    assert (streamed.returncode, len(streamed.stdout)) == (137, 102400)


def test_the_output_limit_is_exact_and_covers_both_streams(box):
    assert box.sh("printf 12; printf 34 >&2", "--max-output", "4").returncode == 0
    assert box.sh("printf 12; printf 345 >&2", "--max-output", "4").returncode == 137


def test_capture_is_bounded_even_with_no_limit(user_box):
    result = user_box.result("--max-output", "none", "sh", "-c", "yes xxxxxxxxxxxxxxx | head -c 100M")
    assert (result["exit_code"], result["truncated"], len(result["stdout"])) == (0, True, 64 << 20)


@both_isolations
def test_open_files_and_file_size_are_capped(box, profile):
    flags = ["-p", profile, "--set", "limits.open_files=500", "--set", "limits.file_size=1K"]
    assert box.out("ulimit -Hn; head -c 2K /dev/zero > ~/f || wc -c < ~/f", *flags) == "500\n1024\n"


@guest
def test_strict_refuses_exactly_when_something_is_degraded(box):
    result = box.result("true")
    by_supervisor = result["layers"]["limits"] == "supervisor"
    assert any("cgroup v2" in entry for entry in result["degraded"]) == by_supervisor
    strict = box.run("--strict", "true")
    assert (strict.returncode, "cgroup v2" in strict.stderr) == ((125, True) if by_supervisor else (0, False))
    box.out("true", "--strict", "--memory", "none", "--pids", "none", "--cpus", "none")


def test_the_default_limits_fit_a_large_build(user_box):
    code = """threading.stack_size(1 << 16)
for _ in range(600): threading.Thread(target=time.sleep, args=[30], daemon=True).start()
os.posix_fallocate(os.open('/tmp/f', os.O_CREAT | os.O_WRONLY), 0, 2200 * M)"""
    if os.sysconf("SC_AVPHYS_PAGES") * os.sysconf("SC_PAGESIZE") < 4 << 30:
        pytest.skip("needs 4G of free memory")
    assert_clean(run(user_box, code))


@pytest.mark.parametrize("more, status", [("f.write(fill(20)); f.write(b'x')", 1), ("f.write(fill(1))", 0),
                                          ("os.posix_fallocate(f.fileno(), 0, 30 * M)", 1)])
def test_the_disk_flag_is_named_though_the_partial_file_is_deleted_at_once(box, more, status):
    code = f"""f = open('/tmp/f', 'wb', 0); f.write(fill(12)); time.sleep(0.3)
try: {more}
finally: os.unlink(f.name); f.close()"""
    result = run(box, code, "--disk", "20M")
    assert (result["exit_code"], result["notices"].count("--disk")) == (status, status)


def test_a_memory_kill_says_whether_scratch_files_caused_it(box):
    by_files = run(box, HIDING_PLACES["tmpfs"] + "\ntime.sleep(10)", "--memory", "100M")
    by_heap = run(box, "data = fill(200); time.sleep(10)", "--memory", "100M")
    assert "in scratch files" in by_files["notices"]
    assert by_heap["notices"] == "agentbox: memory limit of 100M reached; raise it with --memory\n"
