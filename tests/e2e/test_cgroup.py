"""Limits under cgroup v2, for each kind of caller that can have one."""

import json
import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
from conftest import make_folder
from harness import ORDINARY_ID, PATIENCE, Box, wait_until
from processes import family, status_of
from service_support import serve

HIERARCHY = Path("/sys/fs/cgroup")
ROOTS_SLICE = HIERARCHY / "admin.slice"
DELEGATED = HIERARCHY / "ci.slice/ci.service"
USERS_SLICE = HIERARCHY / "user.slice/user-1000.slice"
APPS = USERS_SLICE / "user@1000.service/app.slice"
SESSION_ID = 1000  # the guest runs a systemd for this user, and none for ORDINARY_ID
M = 1 << 20

pytestmark = [
    pytest.mark.guest,
    pytest.mark.skipif(
        "AGENTBOX_TEST_GUEST" not in os.environ,
        reason="needs cgroup v2 on a machine whose units and swap it may change: run scripts/test-guest",
    ),
]
every_caller = pytest.mark.parametrize("caller", ["root", "delegated", "session"], indirect=True)
both_isolations = pytest.mark.parametrize("profile", ["high", "low"])


def system(*argv):
    return subprocess.run(argv, check=True, timeout=PATIENCE, stdout=subprocess.PIPE, text=True).stdout


class PlacedBox(Box):
    """Starts everything in `cgroup`, if that is set."""

    kind = cgroup = None

    def _in_cgroup(self, start, argv, options):
        if not self.cgroup:
            return start(*argv, **options)
        # Opened as root, since the kernel judges a move by whoever opened the file.
        with (self.cgroup / "cgroup.procs").open("w") as procs:
            return start(*argv, **options, preexec_fn=lambda: os.write(procs.fileno(), b"0"))

    def call(self, *argv, **options):
        return self._in_cgroup(super().call, argv, options)

    def popen(self, *argv, **options):
        return self._in_cgroup(super().popen, argv, options)


@pytest.fixture(scope="module")
def services():
    """The cgroups that callers start in, each in a slice that no other test file's runs share."""
    system(*"systemd-run -q --unit=admin --slice=admin sleep 1500".split())
    system(*"systemd-run -q --unit=ci --slice=ci --service-type=exec -pDelegate=yes -pUser=nobody sleep 1500".split())
    (DELEGATED / "shell").mkdir()
    (DELEGATED / "shell/cgroup.procs").write_text((DELEGATED / "cgroup.procs").read_text())
    places = {
        "root": ROOTS_SLICE / "admin.service",
        "delegated": DELEGATED / "shell",
        "session": USERS_SLICE / "login.scope",
        "desktop": APPS / "terminal.scope",
    }
    as_user = dict(user=SESSION_ID, group=SESSION_ID, env={"XDG_RUNTIME_DIR": f"/run/user/{SESSION_ID}"})
    scopes = [
        subprocess.Popen("systemd-run -q --scope --unit=login --slice=user-1000.slice sleep 1500".split()),
        subprocess.Popen("/usr/bin/systemd-run -q --user --scope --unit=terminal /bin/sleep 1500".split(), **as_user),
    ]
    wait_until(lambda: all(place.exists() for place in places.values()))
    yield places
    system("systemctl", "stop", "admin", "ci")
    for scope in scopes:
        scope.kill()
        scope.wait()


@pytest.fixture
def caller(binary, services, request):
    kind = getattr(request, "param", "root")
    uid = {"root": 0, "delegated": DELEGATED.stat().st_uid, "ordinary": ORDINARY_ID}.get(kind, SESSION_ID)
    box = PlacedBox(binary, make_folder(), uid)
    box.kind, box.cgroup = kind, services.get(kind)
    yield box
    system("rm", "-rf", box.top)


def cgroups_of(run_id):
    # os.walk, unlike glob, passes over a cgroup that vanishes under it.
    return [Path(top) for top, _, _ in os.walk(HIERARCHY) if f"/agentbox-{run_id}" in top]


@contextmanager
def running(box, *flags, background=":"):
    """Yields the process and the cgroup of a sandbox that waits for the end of its input."""
    with box.start(*flags, "sh", "-c", f'{background}\necho "$AGENTBOX_ID"; read -r _', stdin=subprocess.PIPE) as process:
        run_id = process.stdout.readline().strip()
        assert run_id, process.stderr.read()
        (cgroup,) = [path for path in cgroups_of(run_id) if path.name == "sandbox"]
        yield process, cgroup


def setting(cgroup, name):
    return (cgroup / name).read_text().strip()


def is_empty(cgroup):
    try:
        return "populated 0" in setting(cgroup, "cgroup.events")
    except OSError:  # it has gone with its scope
        return True


def judged(box, script, *flags):
    result = box.result(*flags, "sh", "-c", script)
    assert result["layers"]["limits"] == "cgroup2", result
    return result


def hold(megabytes):
    return f"dd if=/dev/zero of=/dev/null bs={megabytes}M count=1 status=none"


def spin(seconds):
    return f"timeout {seconds} sh -c 'while :; do :; done'"


@pytest.fixture
def service(caller):
    yield from serve(caller)


@pytest.mark.parametrize("caller", ["root", "delegated", "session", "desktop"], indirect=True)
def test_the_limits_are_those_of_a_cgroup_in_the_documented_place(caller):
    with running(caller, "--memory", "64M", "--pids", "20", "--cpus", "0.5") as (process, cgroup):
        assert setting(cgroup, "memory.max") == str(64 * M)
        assert setting(cgroup, "memory.oom.group") == "1"
        assert setting(cgroup, "pids.max") == "21"  # with init
        assert setting(cgroup, "cpu.max") == "50000 100000"
        scope = (ROOTS_SLICE if caller.kind == "root" else APPS) / f"{cgroup.parent.name}.scope"
        assert cgroup.parents[1] == (DELEGATED if caller.kind == "delegated" else scope)
        has_stayed = str(process.pid) in setting(caller.cgroup, "cgroup.procs").split()
        assert has_stayed == (caller.kind != "session")


@pytest.mark.parametrize(
    "caller, key, value",
    [("root", "MemoryMax", 500 * M), ("root", "TasksMax", 100), ("session", "MemoryHigh", 500 * M), ("delegated", "memory.max", 500 * M)],
    indirect=["caller"],
)
def test_a_sandbox_stays_under_its_callers_own_limit(caller, key, value):
    def set_limit(value=None):
        if caller.kind == "delegated":
            (caller.cgroup / key).write_text(str(value or "max"))
        else:  # systemd would write over the file
            system("systemctl", "set-property", "--runtime", caller.cgroup.name, f"{key}={value or 'infinity'}")

    def commands_place():
        with caller.start("sh", "-c", "echo; read -r _", stdin=subprocess.PIPE) as process:
            assert process.stdout.readline() == "\n"
            (command,) = [pid for pid in family(process.pid) if status_of(pid).get("Name") == "sh"]
            return HIERARCHY / Path(f"/proc/{command}/cgroup").read_text().strip().removeprefix("0::/")

    assert commands_place().name == "sandbox"  # the control
    set_limit(value)
    try:
        assert commands_place() == caller.cgroup
    finally:
        set_limit()


@pytest.mark.parametrize("caller, profile", [("root", "high"), ("delegated", "low")], indirect=["caller"])
def test_one_command_over_the_memory_limit_dies_alone(service, profile):
    service.start("-p", profile, "--memory", "48M")
    alone = service.result(f"echo kept > ~/file; {hold(64)}; sleep 60")
    assert (alone["reason"], alone["exit_code"], alone["layers"]["limits"]) == ("memory", 137, "cgroup2")
    service.out(f"sleep {service.mark} &")
    assert service.result(hold(64))["reason"] == "memory"
    after = service.result(f"{hold(16)}; cat ~/file")
    assert (after["reason"], after["stdout"], after["limits_reached"]) == ("exited", "kept\n", [])
    assert service.sleepers()


@pytest.mark.parametrize("caller", ["delegated"], indirect=True)
def test_the_kernel_kills_small_commands_before_init(service):
    service.start("--memory", "32M")
    many_small = "for i in $(seq 40); do dd if=/dev/zero bs=1M count=2 status=none | sleep 60 & done; wait"
    assert service.result(many_small)["reason"] == "memory"
    assert service.out("cat /proc/self/oom_score_adj") == "1000\n"


@pytest.mark.parametrize("caller", ["delegated"], indirect=True)
def test_a_pooled_run_that_lowers_the_memory_limit_lowers_its_cgroups(service):
    service.start_pool("--memory", "128M")
    assert judged(service.box, hold(48), "--pool", "p", "--memory", "32M")["reason"] == "memory"
    assert judged(service.box, hold(48), "--pool", "p")["reason"] == "exited"


@every_caller
def test_a_strict_run_is_accepted_is_silent_and_leaves_no_cgroup(caller):
    result = judged(caller, "setsid sleep 60 & exit 0", "--strict")
    assert (result["exit_code"], result["degraded"], result["notices"]) == (0, [], "")
    if caller.kind != "delegated":  # systemd removes the scope in its own time
        wait_until(lambda: not cgroups_of(result["id"]))
    assert not cgroups_of(result["id"])


def test_a_user_with_no_cgroup_to_use_gets_the_supervisor_and_is_refused_strict(user_box):
    assert user_box.result("true")["layers"]["limits"] == "supervisor"
    refused = user_box.run("--strict", "true")
    assert refused.returncode == 125 and "cgroup v2" in refused.stderr


@pytest.mark.parametrize("caller", ["ordinary"], indirect=True)
def test_alone_in_a_delegated_cgroup_agentbox_stays_inside_it_and_leaves_it_as_found(caller):
    unit = HIERARCHY / "alone"
    unit.mkdir()
    try:
        for path in unit, unit / "cgroup.procs", unit / "cgroup.subtree_control":
            caller.own(path)
        caller.cgroup = unit
        with running(caller) as (_, cgroup):
            assert cgroup.parents[1] == unit
        assert setting(unit, "cgroup.subtree_control") == ""
    finally:
        unit.rmdir()  # fails if a cgroup or a process is left in it


@every_caller
@both_isolations
def test_one_process_over_the_memory_limit_ends_the_whole_run(caller, profile):
    script = f"{hold(48)}; sleep 0.2; echo survived"
    result = judged(caller, script, "-p", profile, "--memory", "32M")
    assert (result["reason"], result["exit_code"], result["stdout"]) == ("memory", 137, "")
    assert result["notices"] == "agentbox: memory limit of 32M reached; raise it with --memory\n"
    assert 24 * M < result["usage"]["peak_memory_bytes"] < 33 * M

    control = judged(caller, script, "-p", profile, "--memory", "96M")
    assert (control["reason"], control["stdout"]) == ("exited", "survived\n")
    assert 48 * M < control["usage"]["peak_memory_bytes"] < 64 * M


def test_swap_is_no_way_round_the_memory_limit(caller):
    swap = caller.outside / "swap"
    caller.host(f"fallocate -l 128M {swap}; chmod 600 {swap}; /sbin/mkswap -q {swap}; /sbin/swapon {swap}")
    try:
        assert judged(caller, hold(48), "--memory", "32M")["reason"] == "memory"
        # The control: the same limit on a cgroup that may swap.
        system("systemd-run", "-q", "--scope", "-pMemoryMax=32M", *hold(48).split())
    finally:
        system("/sbin/swapoff", swap)


@every_caller
@both_isolations
def test_a_fork_past_the_process_limit_fails_and_the_command_keeps_its_exit_code(caller, profile):
    script = "trap 'echo $n; exit 7' EXIT; n=0; while [ $n -lt 12 ]; do sleep 60 & n=$((n + 1)); done"
    result = judged(caller, script, "-p", profile, "--pids", "6")
    assert (result["reason"], result["exit_code"], result["stdout"]) == ("exited", 7, "5\n")
    assert result["notices"] == "agentbox: process limit of 6 reached; raise it with --pids\n"

    control = judged(caller, script, "-p", profile, "--pids", "13")
    assert (control["stdout"], control["notices"]) == ("12\n", "")


@every_caller
def test_cpu_time_counts_children_that_have_exited(caller):
    burn = "(ulimit -t 1; while :; do :; done)"
    result = judged(caller, f"{burn}; {burn}; {burn}; echo finished", "--cpu-time", "1500ms")
    assert (result["reason"], result["exit_code"], result["stdout"]) == ("cpu_time", 137, "")
    assert "--cpu-time" in result["notices"]
    assert result["usage"]["cpu_ms"] >= 1500


def test_a_fraction_of_a_cpu_is_all_that_the_command_gets(caller):
    with running(caller, "--cpus", "0.25", background=f"{spin(60)} &") as (_, cgroup):
        assert setting(cgroup, "cpu.max") == "25000 100000"
        wait_until(lambda: "nr_throttled 0" not in setting(cgroup, "cpu.stat"), 60)


def test_io_rate_is_accepted_and_loses_no_write(caller):
    script = "dd if=/dev/zero of=file bs=256K count=12 oflag=direct status=none"
    result = judged(caller, script, "--workspace-mode", "rw", "--set", "limits.io_rate=1M")
    assert (result["exit_code"], (caller.project / "file").stat().st_size) == (0, 3 * M)
    assert not [entry for entry in result["degraded"] if "io_rate" in entry]


@pytest.mark.parametrize("caller", ["session"], indirect=True)
def test_io_rate_is_degraded_where_systemd_does_not_delegate_the_controller(caller):
    result = judged(caller, ":", "--set", "limits.io_rate=1M")
    assert [entry for entry in result["degraded"] if "io_rate" in entry]


@pytest.mark.parametrize("caller", ["delegated"], indirect=True)
def test_parallel_runs_do_not_sweep_each_other_away(caller):
    runs = [caller.start("--strict", "true") for _ in range(8)]
    assert [(run.communicate(timeout=PATIENCE)[1], run.returncode) for run in runs] == [("", 0)] * 8
    assert not list(DELEGATED.glob("agentbox-*"))


def test_a_memory_limit_too_small_to_start_in_runs_nothing_and_names_the_flag(caller):
    done = caller.sh("echo ran", "--memory", "64K")
    assert done.returncode in (125, 137) and done.stdout == "" and "--memory" in done.stderr, done


@pytest.mark.parametrize("caller", ["session"], indirect=True)
def test_doctor_finds_the_cgroup_for_each_of_its_runs(caller):
    diagnosis = json.loads(caller.agentbox("doctor", "--json").stdout)
    assert diagnosis["mechanisms"]["cgroup2"]["works"]
    assert diagnosis["profiles"]["high"] == {"works": True, "degraded": [], "remedy": None}


def test_the_limits_outlast_a_reload_of_systemd(caller):
    with running(caller, "--cpus", "0.5", "--set", "limits.io_rate=1M") as (_, cgroup):
        system("systemctl", "daemon-reload")
        system("systemd-run", "-q", "--wait", "--slice=admin", "true")
        assert setting(cgroup, "cpu.max") == "50000 100000"
        disk = os.stat(caller.project).st_dev
        assert f"{os.major(disk)}:{os.minor(disk)} rbps={M} wbps={M}" in setting(cgroup, "io.max")


@every_caller
def test_a_full_disk_fails_the_write_and_too_much_output_ends_the_run(caller):
    script = "head -c 6M /dev/zero >/tmp/file"
    full = judged(caller, script, "--disk", "4M")
    assert (full["reason"], full["exit_code"]) == ("exited", 1)
    assert "No space left" in full["stderr"] and "--disk" in full["notices"]

    loud = judged(caller, f"{script} && yes | head -c 1M", "--disk", "8M", "--max-output", "4K")
    assert (loud["reason"], loud["exit_code"], len(loud["stdout"])) == ("output", 137, 4096)
    assert "--max-output" in loud["notices"]


@pytest.mark.parametrize("caller", ["root", "delegated"], indirect=True)
def test_under_low_the_command_can_neither_lift_its_limits_nor_leave_its_cgroup(caller):
    with running(caller, "-p", "low") as (_, other):
        for attempt in f"echo max >{other}/memory.max", f"echo 0 >{other}/cgroup.procs":
            assert "Permission denied" in judged(caller, attempt, "-p", "low")["stderr"]
            caller.host(attempt)  # the control


# The chain grows at its tail as soon as there is room, and its links are slow to die.
# So killing it from its head, one link at a time, makes no headway.
CHAIN = """
$SIG{TERM} = "IGNORE";
my ($end, $links) = (time + 90, 0);
while (time < $end && $links < 50000) {
    my $child = fork // next;
    if ($child) {
        syscall(9, 0, 24 << 20, 3, 0x8021, -1, 0);  # mmap shared memory, and populate it
        sleep 1 while time < $end;
        exit;
    }
    $links++;
}
"""


@pytest.mark.parametrize("ending", ["terminate", "kill"])
def test_under_low_processes_that_keep_forking_do_not_outlive_the_run(caller, ending):
    flags = ["-p", "low", "--pids", "24", "--cpus", "2"]
    script = 'perl -e "$0" & echo "$AGENTBOX_ID"; sleep 100'
    with caller.start(*flags, "sh", "-c", script, CHAIN) as process:
        name = f"agentbox-{process.stdout.readline().strip()}"
        cgroup = ROOTS_SLICE / f"{name}.scope/{name}/sandbox"
        wait_until(lambda: setting(cgroup, "pids.events") != "max 0")
        getattr(process, ending)()
        process.wait(30)  # long before the chain would stop by itself
    wait_until(lambda: is_empty(cgroup), 30)
    caller.out(":")  # sweeps


@every_caller
def test_a_cgroup_left_by_sigkill_is_swept_and_a_live_one_is_not(caller):
    with running(caller) as (_, live), running(caller) as (killed, left):
        killed.kill()
        killed.wait()
        if caller.kind != "delegated":  # it goes with its scope
            wait_until(lambda: not left.exists())
        else:
            wait_until(lambda: is_empty(left))
        caller.out(":")
        assert not left.parent.exists() and live.exists()


@pytest.mark.parametrize("caller", ["session"], indirect=True)
def test_from_another_pid_namespace_no_stranger_with_our_number_is_moved_to_a_scope(caller):
    with caller.popen("cat", stdin=subprocess.PIPE) as stranger:
        place = Path(f"/proc/{stranger.pid}/cgroup")
        before = place.read_text()
        line = (
            f"echo {stranger.pid - 1} >/proc/sys/kernel/ns_last_pid; cd {caller.project}; HOME={caller.home} "
            f"setpriv --reuid={SESSION_ID} --regid={SESSION_ID} --clear-groups {caller.binary} run --json true; :"
        )
        join = ["sh", "-c", f'echo 0 >{caller.cgroup}/cgroup.procs; exec "$@"', "sh"]
        assert '"supervisor"' in system(*join, "unshare", "--pid", "--fork", "--mount-proc", "sh", "-c", line)
        assert place.read_text() == before


@every_caller
def test_a_nested_sandbox_counts_towards_the_outer_cgroup(caller):
    def inner(megabytes):
        return judged(caller, f"agentbox run -p high -- {hold(megabytes)}", "--memory", "64M")

    assert (fits := inner(8))["exit_code"] == 0, fits["stderr"]
    assert inner(100)["reason"] == "memory"
