"""The launcher's resident memory, and an idle sandbox's."""

import os
import subprocess
from pathlib import Path

from .bench import Bench, Command, bubblewrap
from .turns import verdict


def megabytes(file: Path, field: str) -> float:
    return int(file.read_text().split(f"\n{field}:")[1].split()[0]) / 1024


def launchers_peak(launcher: Command) -> float:
    """The first process's own peak, read while the last bytes of 1 GB still hold it up."""
    command = [*launcher, "head", "-c", "1G", "/dev/zero"]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        for _ in range(1000):
            process.stdout.read(1 << 20)
        peak = megabytes(Path(f"/proc/{process.pid}/status"), "VmHWM")
        process.stdout.read()
    return peak


def share_of_processes(bench: Bench) -> float:
    """The proportional set size of all that runs this bench's own copy of the binary."""
    total = 0.0
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if (process / "exe").samefile(bench.binary):
                total += megabytes(process / "smaps_rollup", "Pss")
        except OSError:
            pass
    return total


def run(bench: Bench) -> None:
    ours, peer = launchers_peak(bench.run("--max-output", "none")), launchers_peak(bubblewrap())
    print("\nResident memory")
    print(f"  launcher, at 1 GB of output {ours:6.1f} MB, {ours / peer:.1f}x bubblewrap's{verdict(ours, 8)}")
    if os.getuid() != 0:
        return print("  An idle sandbox is left out: only root may inspect its init.")
    with bench.named_sandbox("named") as in_named:
        subprocess.run([*in_named, "/bin/true"], check=True, stdin=subprocess.DEVNULL)
        idle = share_of_processes(bench)
    print(f"  one idle named sandbox      {idle:6.1f} MB, {idle / peer:.1f}x bubblewrap's{verdict(idle, 5)}")
