"""Timing in turns, so that a change in the machine's speed falls on all alike."""

import math
import os
import random
import shutil
import statistics
import time
from collections.abc import Callable

from .bench import Command

# Does the work once, and returns the milliseconds that it took.
Trial = Callable[[], float]
Samples = dict[str, list[float]]


def spawning(command: Command, before: Callable[[], object] = lambda: None) -> Trial:
    """From spawn to exit. `before` is not timed."""
    program = shutil.which(command[0]) or command[0]
    streams = [(os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0), (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    environment = dict(os.environb)

    def trial() -> float:
        before()
        start = time.perf_counter()
        _, status = os.waitpid(os.posix_spawn(program, command, environment, file_actions=streams), 0)
        elapsed = time.perf_counter() - start
        if status != 0:
            raise SystemExit(f"{' '.join(command)} failed")
        return elapsed * 1000

    return trial


def take_turns(trials: dict[str, Trial], rounds: int, pause: float = 0) -> Samples:
    """`pause` lets what one leaves to the kernel or to a pool finish before the next is timed."""
    samples: Samples = {name: [] for name in trials}
    for turn in range(-math.ceil(rounds / 25), rounds):
        for name in random.Random(turn).sample(list(trials), len(trials)):
            time.sleep(pause)
            elapsed = trials[name]()
            if turn >= 0:
                samples[name].append(elapsed)
    return samples


def report(title: str, samples: Samples, peer: str, targets: dict[str, float]) -> None:
    """A target is the highest ratio to `peer` that we accept."""
    print(f"\n{title}, {len(samples[peer])} rounds")
    print(f"  {'':24}{'median ms':>11}{'p99 ms':>11}{'x ' + peer:>16}")
    for name, times in samples.items():
        median, p99 = statistics.median(times), sorted(times)[math.ceil(len(times) * 0.99) - 1]
        ratio = median / statistics.median(samples[peer])
        print(f"  {name:24}{median:11.2f}{p99:11.2f}{ratio:16.3f}{verdict(ratio, targets.get(name))}", flush=True)


def verdict(value: float, target: float | None) -> str:
    return "" if target is None else f"   target {target}: {'met' if value <= target else 'MISSED'}"
