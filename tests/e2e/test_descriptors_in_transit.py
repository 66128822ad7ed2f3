"""The kernel holds the descriptors that all of a user's processes have in transit against each sender's limit."""

import itertools
import subprocess
from contextlib import closing, contextmanager

import pytest
from harness import WORKER, Box, wait_until
from processes import children
from service_support import is_waiting, reapers, serve
from test_terminal import Shell

TIGHT = "prlimit --nofile=100"
CAUSE = "descriptors in transit"
# Parks up to that many, and says how many it could.
CROWD = """import contextlib, socket, sys
ours, theirs = socket.socketpair()
count = 0
with contextlib.suppress(OSError):
    while count < int(sys.argv[1]): socket.send_fds(ours, [b"x"], [0] * 200); count += 200
print(count, flush=True); sys.stdin.read()"""
USERS = itertools.count(50_000 + 100 * WORKER)


@pytest.fixture
def box(root_box):
    """An ordinary user whom no other test shares."""
    return Box(root_box.binary, root_box.folder(root_box.top / "other"), next(USERS))


@pytest.fixture
def service(box):
    yield from serve(box)


@contextmanager
def crowded(box, *launcher, count=200):
    with box.popen(*launcher, "python3", "-c", CROWD, count, stdin=subprocess.PIPE) as crowd:
        assert int(crowd.stdout.readline()) > 0
        yield


def test_a_command_that_cannot_get_its_descriptors_is_refused_with_the_cause_and_no_sandbox_ends(box, service):
    box.write("file")
    service.start(name="roomy")
    box.host(f"{TIGHT} $AGENTBOX start --name tight --lifetime 5m; {TIGHT} $AGENTBOX pool start tight --size 1 --lifetime 5m")
    it = box.binary
    lines = [f"{TIGHT} {it} {words}" for words in ("run true", "run -p low true", "exec roomy true", "cp file roomy:")]
    lines += [f"{it} exec tight true", f"{it} run --pool tight true"]
    with crowded(box), closing(Shell(box)) as terminal:
        for line in lines:
            done = box.call(*line.split())
            assert done.returncode == 125 and CAUSE in done.stderr, done
            shown = terminal.ask(f"{line}; echo code $?")
            assert line == lines[2] or ("code 125" in shown and CAUSE in shown), shown  # that one passes none there
    box.host("\n".join(lines))


@pytest.mark.parametrize("carrier", ["supervisor", "init"])
def test_a_terminal_that_is_lost_on_its_way_ends_only_its_command(box, service, carrier):
    sandbox = service.start()
    wait_until(lambda: any(map(is_waiting, reapers(sandbox))))
    pid = sandbox["pid"] if carrier == "supervisor" else children(sandbox["pid"])[0]
    box.host(f"{TIGHT} --pid {pid}")
    with closing(Shell(box)) as terminal:
        with crowded(box):
            shown = terminal.ask(f"{box.binary} exec a sleep {service.mark}; echo code $?")
        assert "code 137" in shown and "perhaps after it had run" in shown and "ulimit -n" in shown
        wait_until(lambda: not service.sleepers(), 60)
        assert "code 0" in terminal.ask(f"{box.binary} exec a true; echo code $?")


@pytest.mark.parametrize("flags, code", [([], 0), (["-p", "low"], 0), (["--set", "limits.open_files=1024"], 125)])
def test_a_command_cannot_crowd_out_other_runs_unless_it_is_granted_every_descriptor(box, flags, code):
    run = ["prlimit", "--nofile=1024", box.binary, "run"]
    with crowded(box, *run, *flags, count=2000):
        assert box.call(*run, "true").returncode == code


def test_a_command_that_raises_its_soft_limit_crowds_out_no_run_with_the_usual_one(box, service):
    usual = f"prlimit --nofile=256:4096 {box.binary}"
    box.write("file")
    box.host(f"{usual} start --name a --lifetime 5m; {usual} pool start p --size 1 --lifetime 5m")
    raising = ["sh", "-c", 'ulimit -Sn "$(ulimit -Hn)"; exec "$@"', "sh"]
    with crowded(box, *usual.split(), "run", *raising, count=5000):
        for way in "run", "run -p low", "run --pool p", "exec a":
            assert box.host(f"{usual} {way} sh -c 'ulimit -Sn'") == "256\n"
        box.host(f"{usual} cp file a:/tmp/")
