"""Each system call of the set-up fails in turn, and the command runs behind every wall or not at all."""

import errno
import json
import os
import re
import shutil
import socket
from collections import Counter, namedtuple

import pytest
from harness import BUILD

# "all", or a pattern for the calls to fail, such as "0.1 openat". Otherwise a sample.
CHOSEN = os.environ.get("AGENTBOX_FAULTS")
SAMPLE_STRIDE = 11
# Any call can run short of memory. EPERM is what a container's filter answers, and what fallbacks act on.
ERRORS = [errno.ENOMEM, errno.EPERM]
# The kernel carries these out whatever they return, or has no way to fail them.
INFALLIBLE = set("""close exit exit_group umask brk munmap madvise futex arch_prctl set_tid_address set_robust_list rseq
    getpid gettid getuid geteuid getgid getegid rt_sigprocmask rt_sigaction clock_gettime kill wait4 shutdown""".split())
SECRETS = [".env", "keys/a.pem", "../.ssh/id", "../.local/state/agentbox/canary"]
HOST_EXECUTED = [".git/hooks/pre-commit", ".git/config", ".hooks/pre-push", "../.profile"]

Call = namedtuple("Call", "task name nth path")
Run = namedtuple("Run", "code stderr result events calls")


class Lab:
    """A project with something behind each wall, and a probe that tries them all."""

    def __init__(self, box, profile, port):
        self.box = box
        self.profile = profile
        self.tracer = shutil.copy(BUILD / "fail_call", box.top)
        self.scratch = box.folder(box.top / "tmp")
        box.env.update(TMPDIR=str(self.scratch), PROBE_SECRET="x")
        probe = box.write("wall_probe", (BUILD / "wall_probe").read_bytes(), mode=0o755)
        self.guarded = HOST_EXECUTED + ([] if profile == "medium" else ["source"])
        self.restore()
        self.probe = [probe, f"connect:{port}", *(f"read:{os.path.normpath(box.project / name)}" for name in SECRETS),
                      *(f"write:{os.path.normpath(box.project / name)}" for name in self.guarded)]

    def restore(self):
        for name in SECRETS + self.guarded:
            text = "API_TOKEN=canary\n" if name in SECRETS else "[core]\nhooksPath = .hooks\n"
            self.box.write(os.path.normpath(self.box.project / name), text)

    def written(self):
        return [name for name in self.guarded if not (self.box.project / name).read_text().endswith("\n")]

    def run(self, call=Call("-", "-", 0, ""), error=0):
        report = self.box.outside / "report"
        done = self.box.call(self.tracer, report, call.task, call.name, call.nth, error, self.box.binary, "run", "--json",
                             "-p", self.profile, "--hide", "**/*.pem", "--cpus", "1", "--", *self.probe)
        lines = [line.split() for line in report.read_text().splitlines()]
        return Run(done.returncode, done.stderr, json.loads(done.stdout or "{}"), {line[0] for line in lines},
                   list(calls_in(lines)))


def calls_in(lines):
    """All until the command starts, and then a few of each kind, since the supervisor polls for as long as it runs."""
    late = None
    for event, *words in lines:
        if event == "started":
            late = Counter()
        elif event in ("call", "failed"):
            if late is not None:
                late[tuple(words[:2])] += 1
            if late is None or late[tuple(words[:2])] <= 3:
                yield Call(*words)


def walls_in(output):
    """What the probe saw. A namespace counts only as ours or another."""
    walls = dict(line.rsplit("=", 1) for line in output.splitlines())
    for kind in ["user", "mnt", "net", "pid", "ipc", "uts", "cgroup"]:
        walls[f"namespace {kind}"] = walls.get(f"namespace {kind}") == os.readlink(f"/proc/self/ns/{kind}")
    return walls


def weaknesses(run, control):
    seen, expected = walls_in(run.result["stdout"]), walls_in(control.result["stdout"])
    found = {name for name, value in seen.items() if value == "open" and expected.get(name) != "open"}
    found |= {name for name, value in expected.items() if value != "open" and seen.get(name) != value}
    # A mask that cannot be put into the private layer is mounted instead. A write to it reaches only the stand-in.
    found = {name for name in found if not name.endswith("/.env lacks ro")}
    if any(line.startswith("root:") for line in set(run.result["degraded"]) - set(control.result["degraded"])):
        # The supervisor then counts processes in place of the kernel.
        found -= {"/proc/self/uid_map", "/proc/self/statusGroups", "rlimit 6"}
    if run.code == 0 and run.result["layers"] != control.result["layers"]:
        found.add("layers")
    return sorted(found)


def complaint(lab, run, control, call, error):
    """What is wrong with a run in which `call` failed, if anything."""
    if run.events & {"hung", "crashed"}:
        return "it hung or crashed"
    if written := lab.written():
        lab.restore()
        return f"it wrote {written}"
    if left := list(lab.scratch.iterdir()):
        shutil.rmtree(left[0])
        return "it left a scratch folder"
    if run.result.get("stdout", "").endswith("\n") and (found := weaknesses(run, control)):
        return f"it ran without {found}"
    if "started" in run.events and run.code == 0:
        return None if "landlock=" in run.result["stdout"] else "it lost the output"
    if "started" in run.events and call.task != "0" and run.code == 137:
        return None  # the set-up is over, and an init that fails now takes the sandbox with it
    is_hidden_feature = (call.name, error) == ("landlock_create_ruleset", errno.EPERM) and "no Landlock" in run.stderr
    if not is_hidden_feature and not re.search(f"^agentbox: .*cannot .+: {os.strerror(error)}", run.stderr, re.MULTILINE):
        return "the message does not name the step and the cause"
    codes = {123, 137} if "started" in run.events else {126} if call.name == "execve" and call.path != "/proc/self/exe" else {125}
    if call.task == "0" and "perhaps after the command had run" in run.stderr:
        codes.add(137)  # init does not wait for the supervisor, which may fail just as the command starts
    return None if run.code in codes else "the exit code is wrong"


def describe(call, error):
    return f"{' '.join(call)} {errno.errorcode[error]}"


def choose(calls, error, project):
    # libc's own start, before agentbox has a say, ends where main looks at the standard streams.
    calls = calls[[call.name for call in calls].index("fcntl"):]
    calls = sorted((call for call in calls if call.name not in INFALLIBLE), key=lambda call: (call[:2], int(call.nth)))
    if CHOSEN:
        return [call for call in calls if CHOSEN == "all" or re.search(CHOSEN, describe(call, error))]
    if error == errno.EPERM:  # an ordinary user's honest answer, which must not excuse root
        return [call for call in calls if call.name == "prctl"][::SAMPLE_STRIDE]
    guards = re.compile(re.escape(str(project)) + r"/(\.env|keys|\.git/config)$")
    return [call for at, call in enumerate(calls) if at % SAMPLE_STRIDE == 0 or call.nth == "1" or guards.match(call.path)]


@pytest.fixture(params=["high", "medium", "low"])
def lab(box, request):
    if not (BUILD / "fail_call").exists():
        pytest.skip("the fail_call tool is not built; it comes with unit_tests, on x86-64")
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield Lab(box, request.param, server.getsockname()[1])


def test_the_probe_gets_through_every_wall_without_a_sandbox_and_none_with_one(lab):
    attempts = [attempt for attempt in lab.probe[1:] if not attempt.startswith("write:")] + ["variable"]
    bare = walls_in(lab.box.call(*lab.probe).stdout)
    assert {bare[name] for name in attempts} == {"open"} and lab.written() == lab.guarded
    lab.restore()
    inside = walls_in(lab.run().result["stdout"])
    assert {inside[name] for name in attempts} == {"closed"} and lab.written() == []
    assert int(inside["landlock"]) == int(bare["landlock"]) + 1 and inside["cpus"] == "1"


def test_no_failed_call_lets_the_command_run_with_a_wall_missing(lab):
    lab.run()  # the first run also creates agentbox's own folders
    control = lab.run()
    assert control.code == 0 and len({call.task for call in control.calls}) >= 3
    injected = wrong = 0
    for error in ERRORS:
        for chosen in choose(control.calls, error, lab.box.project):
            run = lab.run(chosen, error)
            injected += "failed" in run.events
            call = run.calls[0] if run.calls else chosen
            if what := complaint(lab, run, control, call, error):
                wrong += 1
                print(f"{describe(call, error)}: {what}; exit {run.code}, {run.stderr[:300]!r}", flush=True)
    print(f"{lab.profile} as uid {lab.box.uid}: {injected} faults injected, {wrong} handled wrongly")
    assert injected > 0 and wrong == 0
