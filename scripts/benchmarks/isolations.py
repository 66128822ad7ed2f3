"""Each isolation's start, cold and from a pool, and what it adds to work."""

import json
import os
import subprocess
import time
from functools import partial

from .bench import Bench, Command
from .turns import report, spawning, take_turns

COMPUTE = ["python3", "-Sc", "sum(i * i for i in range(5_000_000))"]
FILES = ["python3", "-Sc", "import os\nfor i in range(2000): open(f'f{i}', 'w').write('x'); os.stat(f'f{i}'); os.unlink(f'f{i}')"]


def options_for(isolation: str, bench: Bench) -> Command:
    if isolation == "process":
        return ["-p", "low", "--workspace-mode", "rw"]
    if isolation != "microvm":
        return ["--isolation", isolation]
    has_kvm = subprocess.run(bench.run("-p", "critical", "/bin/true"), capture_output=True, check=False).returncode == 0
    print(f"\nThe virtual machine {'has KVM' if has_kvm else 'is emulated'}.")
    return ["--isolation", "microvm", "--memory", "512M", "--cpus", "1", *([] if has_kvm else ["--set", "microvm.accel=tcg"])]


def wait_until_warm(bench: Bench) -> None:
    for _ in range(1200):
        time.sleep(0.1)
        listing = subprocess.run([bench.binary, "pool", "list", "--json"], capture_output=True, check=True)
        if all(pool["warm"] >= pool["target"] for pool in json.loads(listing.stdout)["pools"]):
            time.sleep(0.1)  # a guest that stands goes on to fill its caches
            return
    raise SystemExit("the pool does not warm up")


def compare_starts(bench: Bench, isolation: str, options: Command, rounds: int) -> None:
    settle = partial(wait_until_warm, bench)
    with bench.pool(isolation, 1, *options) as in_pool:
        launchers = {"cold": bench.run(*options), "pooled": in_pool}
        if isolation == "gvisor":
            launchers["runsc"] = bench.runsc()
        trials = {name: spawning([*launcher, "/bin/true"], settle) for name, launcher in launchers.items()}
        samples = take_turns(trials, bench.rounds(rounds))
    has_guest = isolation in ("gvisor", "microvm")
    report(f"Start under {isolation}", samples, "cold", {"pooled": 0.1} if has_guest else {})
    if isolation == "gvisor":
        report("The same against runsc alone", samples, "runsc", {"cold": 1.2})


def compare_work(bench: Bench, isolation: str, options: Command, rounds: int) -> None:
    """Through `exec`, so that no start is counted."""
    with bench.named_sandbox(isolation, *options) as in_named:
        for title, command in [("Computing", COMPUTE), ("2,000 small files", FILES)]:
            trials = {"bare": spawning(command), isolation: spawning([*in_named, *command])}
            report(f"{title} under {isolation}", take_turns(trials, bench.rounds(rounds)), "bare", {})


def run(bench: Bench) -> None:
    os.chdir(bench.folder("project"))
    bench.call("kernel", "prepare", *(["--system"] if os.getuid() == 0 else []))
    for isolation, starts, works in [("process", 20, 5), ("namespace", 20, 5), ("gvisor", 40, 3), ("microvm", 4, 2)]:
        options = options_for(isolation, bench)
        compare_starts(bench, isolation, options, starts)
        compare_work(bench, isolation, options, works)
