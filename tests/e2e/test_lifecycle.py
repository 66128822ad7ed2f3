"""Nothing survives a run."""

import os
import random
import signal
import threading
import time

import pytest
from harness import wait_until
from processes import children, processes_with

pytestmark = [pytest.mark.guest, pytest.mark.parametrize("profile", ["high", "low"])]


@pytest.fixture
def mark(box):
    """A sleep's argument that no other process has. Scratch folders go where the test can see them."""
    box.env["TMPDIR"] = str(box.outside)
    return f"100.{random.SystemRandom().randrange(10**12)}"


def daemons(mark):
    return f"setsid sh -c 'trap \"\" TERM HUP; sleep {mark} & sleep {mark}' & (sleep {mark} &); mkdir -p ~/a/b; chmod 0 ~/a; echo"


def assert_nothing_left(box, mark):
    assert processes_with(mark) == [] and list(box.outside.iterdir()) == []


@pytest.mark.parametrize("ending", ["exit", "timeout"])
def test_daemons_end_with_the_run(box, profile, mark, ending):
    flags, last = (["--timeout", "1"], "sleep 60") if ending == "timeout" else ([], "true")
    assert box.sh(f"{daemons(mark)}; {last}", "-p", profile, *flags).returncode == (124 if flags else 0)
    assert_nothing_left(box, mark)


def test_daemons_end_when_agentbox_is_killed(box, profile, mark):
    with box.start("-p", profile, "sh", "-c", f"{daemons(mark)}; sleep {mark}") as process:
        process.stdout.readline()
        wait_until(lambda: len(processes_with(mark)) > 2, 30)
        process.kill()
    wait_until(lambda: not processes_with(mark) and not list(box.outside.iterdir()), 30)


def test_a_kill_at_any_instant_of_the_start_leaves_nothing(box, profile, mark):
    start = time.monotonic()
    box.run("-p", profile, "true")
    span = time.monotonic() - start
    for step in range(40):
        with box.start("-p", profile, "sleep", mark) as process:
            time.sleep(span * step / 40)
            process.kill()
        assert process.returncode == -signal.SIGKILL
    wait_until(lambda: not processes_with(mark) and not list(box.outside.iterdir()), 30)


def test_a_process_that_keeps_changing_its_id_is_caught(box, profile, mark):
    code = f"import os, time  # {mark}\nend = time.time() + 20\nif os.fork(): time.sleep(0.2); os._exit(0)\n" \
           "while time.time() < end:\n if os.fork(): os._exit(0)\n os.setsid()"
    assert box.python(code, "-p", profile).returncode == 0
    assert_nothing_left(box, mark)


def test_a_launch_from_a_thread_outlives_the_thread(box, profile):
    started = []
    thread = threading.Thread(target=lambda: started.append(box.start("-p", profile, "sh", "-c", "sleep 0.3; echo alive")))
    thread.start()
    thread.join()
    assert started[0].communicate(timeout=60) == ("alive\n", "")


def test_daemons_end_when_init_is_killed(box, profile, mark):
    with box.start("-p", profile, "sh", "-c", f"{daemons(mark)}; sleep {mark}") as process:
        process.stdout.readline()
        (init,) = [child for child in children(process.pid) if children(child)]  # not one that only holds a scope
        os.kill(init, signal.SIGKILL)
        assert process.wait(60) == 137
    assert_nothing_left(box, mark)
