"""How closely the usage figures and the limits on rates agree with the same work outside a sandbox."""

import json
import os
import statistics
import subprocess
import time

from .bench import Bench, Command
from .turns import verdict

SPIN = ["python3", "-Sc", "import time\nwhile time.process_time() < 0.5: pass\ntime.sleep(0.1)"]
WRITE = "dd if=/dev/zero of=file bs=256K count=12 oflag=direct status=none".split()
WRITTEN_MEGABYTES = 3


def bare(command: Command) -> tuple[float, float]:
    """Milliseconds of CPU time and of wall-clock time."""
    start = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawnp(command[0], command, os.environ), 0)
    if status != 0:
        raise SystemExit(f"{' '.join(command)} failed")
    return (usage.ru_utime + usage.ru_stime) * 1000, (time.perf_counter() - start) * 1000


def result_of(bench: Bench, *arguments: str) -> bytes:
    return subprocess.check_output(bench.run("--json", *arguments), stdin=subprocess.DEVNULL)


def reported(bench: Bench, *arguments: str) -> tuple[float, float]:
    usage = json.loads(result_of(bench, *arguments))["usage"]
    return usage["cpu_ms"], usage["wall_ms"]


def show(title: str, ratios: list[float], target: float) -> None:
    ratio = statistics.median(ratios)
    print(f"  {title:48}{ratio:7.3f}{verdict(ratio, target)}", flush=True)


def run(bench: Bench) -> None:
    rounds = range(bench.rounds(5))
    print(f"\nUsage and limits on rates, {len(rounds)} rounds")
    pairs = [(reported(bench, *SPIN), bare(SPIN)) for _ in rounds]
    show("reported CPU time, x bare", [ours[0] / peer[0] for ours, peer in pairs], 1.5)
    show("bare wall-clock time, x reported", [peer[1] / ours[1] for ours, peer in pairs], 1.05)
    if json.loads(result_of(bench, "true"))["layers"]["limits"] != "cgroup2":
        return print("  A fraction of a CPU and limits.io_rate are left out: they need cgroup v2.")
    quarter = ["--cpus", "0.25", *SPIN]
    show("speed under --cpus 0.25, x bare", [bare(SPIN)[1] / reported(bench, *quarter)[1] for _ in rounds], 0.35)
    slowed = ["--workspace-mode", "rw", "--set", "limits.io_rate=1M", *WRITE]
    rates = [WRITTEN_MEGABYTES * 1000 / reported(bench, *slowed)[1] for _ in rounds]
    show("write rate under limits.io_rate=1M, x the limit", rates, 1.5)
