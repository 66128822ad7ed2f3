"""Many runs at once, with launchers killed at random, end rightly and leave nothing."""

import json
import os
import random
import sys
import time
from pathlib import Path

from harness import PATIENCE, wait_until

RUNS = int(os.environ.get("AGENTBOX_STRESS", 250))
AT_ONCE = 64
SEED = os.environ.get("AGENTBOX_SEED") or random.SystemRandom().randrange(10**6)


def our_cgroups():
    # os.walk, unlike glob, passes over a cgroup that vanishes under it.
    return {path for top, _, _ in os.walk("/sys/fs/cgroup") if (path := Path(top)).match("agentbox-??????????")}


def files_below(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*")}


def drive(box, binary, runs, grace):
    driver = box.write(box.top / "driver.py", Path(__file__).with_name("stress_driver.py").read_text())
    done = box.call(sys.executable, driver, binary, box.outside, runs, AT_ONCE, SEED, grace, timeout=3 * PATIENCE + runs)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_the_driver_notices_a_leaked_process_and_a_wrong_exit_code(user_box):
    careless = user_box.write("careless", "#!/bin/sh\n(setsid sleep 30 &); exit 111", mode=0o755)
    report = drive(user_box, careless, 19, grace=0.5)
    assert report["leaked"] and "exit 111" in report["wrong"][0]


def test_runs_at_once_end_rightly_and_leave_nothing_whenever_they_are_killed(box):
    scratch, runtime = box.folder(box.top / "tmp"), box.folder(box.top / "run")
    box.env.update(TMPDIR=str(scratch), XDG_RUNTIME_DIR=str(runtime))
    box.write("source", "x")
    cgroups = our_cgroups()

    start = time.monotonic()
    report = drive(box, box.binary, RUNS, grace=30)
    print(f"{RUNS} runs in {time.monotonic() - start:.0f} s with seed {SEED}: {report['endings']}")
    assert (report["wrong"], report["leaked"]) == ([], [])
    assert sum(report["endings"].values()) == RUNS and report["endings"]["SIGKILL"] and report["endings"]["exit"]

    assert str(box.top) not in Path("/proc/self/mountinfo").read_text()
    assert (files_below(scratch), files_below(runtime) - {"agentbox"}, files_below(box.project)) == (set(), set(), {"source"})
    # The next run removes a killed launcher's empty cgroup. Those of other callers' runs end with them.
    new_cgroups = our_cgroups() - cgroups
    wait_until(lambda: box.run("true").returncode == 0 and not any(path.exists() for path in new_cgroups))

    verified = box.agentbox("audit", "verify")
    assert verified.returncode == 0, verified.stdout + verified.stderr
    state = box.home / ".local/state/agentbox"
    for unfinished in state.glob("changes/.new-*"):
        os.utime(unfinished, (0, 0))  # a killed keep's folder is spared for a minute
    assert box.agentbox("changes", "list").returncode == 0
    for kept in list(state.glob("changes/[!.]*")):
        assert box.agentbox("changes", "discard", kept.name).returncode == 0
    records = "audit", "projects", "writes", "changes/.run-"
    assert {name for name in files_below(state) if not name.startswith(records)} == {"changes"}
