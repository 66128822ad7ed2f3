"""Start-up where the project, the mount table or the audit log is large."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .bench import Bench, Command, bubblewrap
from .projects import commit_all, make_large_tree
from .turns import Trial, report, spawning, take_turns

PAUSE = 0.02
LOG_BYTES = 100 << 20
# Makes its mounts, gives up what allowed that, and times the command once for each line that it reads.
WORKER = """
import ctypes, os, sys
from benchmarks.turns import spawning
libc = ctypes.CDLL(None, use_errno=True)
top, count, *command = sys.argv[1:]
for number in range(int(count)):
    os.makedirs(f"{top}/{number}", exist_ok=True)
    assert libc.mount(b"none", f"{top}/{number}".encode(), b"tmpfs", 0, None) == 0, os.strerror(ctypes.get_errno())
PR_CAP_AMBIENT, PR_CAP_AMBIENT_CLEAR_ALL = 47, 4
libc.prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0)
del os.environ["PYTHONPATH"]  # or each run would remark on it
trial = spawning(command)
for _ in sys.stdin:
    print(trial(), flush=True)
"""


@contextmanager
def among_mounts(bench: Bench, count: int, command: Command) -> Iterator[Trial]:
    """In a private mount namespace, so that the machine's own table stays as it is."""
    unshare = ["unshare", "--mount", *(["--map-current-user", "--keep-caps"] if os.getuid() != 0 else [])]
    with subprocess.Popen(
        [*unshare, sys.executable, "-Bc", WORKER, str(bench.folder("mounts")), str(count), *command],
        env={**os.environ, "PYTHONPATH": str(Path(__file__).parents[1])},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,
    ) as worker:

        def trial() -> float:
            assert worker.stdin is not None and worker.stdout is not None
            worker.stdin.write(b"\n")
            return float(worker.stdout.readline())

        yield trial


def fill_log(bench: Bench, unrotated: Command) -> None:
    """With real records, of runs with long arguments."""
    log = Path(os.environ["XDG_STATE_HOME"], "agentbox/audit.jsonl")
    for _ in range(20_000):
        spawning([*unrotated, "/bin/true", *["x" * 1000] * 200])()
        if log.stat().st_size >= LOG_BYTES:
            return os.sync()
    raise SystemExit("the audit log does not grow")


def run(bench: Bench) -> None:
    make_large_tree(large := bench.folder("large"))
    make_large_tree(masked := bench.folder("masked"))
    commit_all(masked)
    (masked / "part999/.env").write_text("KEY=secret\n")  # the last in git's index
    plain = bench.run("--set", "audit.max_size=1G")
    trials = {
        "plain": spawning([*plain, "/bin/true"], lambda: os.chdir(bench.top / "project")),
        "100,000 files": spawning([*plain, "/bin/true"], lambda: os.chdir(large)),
        "the same in git, with a mask": spawning([*plain, "/bin/true"], lambda: os.chdir(masked)),
    }
    os.environ["XDG_STATE_HOME"] = str(bench.folder("home/.local/long"))
    fill_log(bench, plain)
    trials["100 MB audit log"] = spawning([*plain, "/bin/true"], lambda: os.chdir(bench.top / "project"))
    del os.environ["XDG_STATE_HOME"]
    samples = take_turns(trials, bench.rounds(150), PAUSE)
    targets = {"100,000 files": 3.0, "the same in git, with a mask": 3.0, "100 MB audit log": 1.2}
    report("Start under high, at scale", samples, "plain", targets)

    os.chdir(bench.top / "project")
    with (
        among_mounts(bench, 0, [*plain, "/bin/true"]) as few,
        among_mounts(bench, 1000, [*plain, "/bin/true"]) as many,
        among_mounts(bench, 1000, [*bubblewrap(), "/bin/true"]) as peer,
    ):
        trials = {"plain": few, "1,000 mounts": many, "bubblewrap, 1,000 mounts": peer}
        samples = take_turns(trials, bench.rounds(150), PAUSE)
    report("Start under high, among many mounts", samples, "plain", {"1,000 mounts": 1.2})
