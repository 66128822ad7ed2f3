"""Start-up: /bin/true, cold and warm."""

import ctypes
import os

from .bench import Bench, Command, bubblewrap, firejail
from .turns import report, spawning, take_turns

PAUSE = 0.02
CLONE_NEWNS, MS_REC, MS_PRIVATE = 0x20000, 0x4000, 0x40000


def keep_mounts_private() -> None:
    """firejail leaves three mounts behind, which must not be the machine's."""
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.unshare(CLONE_NEWNS) != 0 or libc.mount(None, b"/", None, MS_REC | MS_PRIVATE, None) != 0:
        raise SystemExit(f"cannot make a mount namespace: {os.strerror(ctypes.get_errno())}")


def run(bench: Bench) -> None:
    with bench.named_sandbox("named") as in_named, bench.pool("warm", 4) as in_pool:
        launchers: dict[str, Command] = {
            "bare": [],
            "bubblewrap": bubblewrap(),
            "high": bench.run(),
            "medium": bench.run("-p", "medium"),
            "low": bench.run("-p", "low"),
            "exec": in_named,
            "pooled": in_pool,
        }
        trials = {name: spawning([*launcher, "/bin/true"]) for name, launcher in launchers.items()}
        samples = take_turns(trials, bench.rounds(200), PAUSE)
    report("Start of /bin/true", samples, "bubblewrap", {"high": 0.85, "exec": 0.5, "pooled": 0.5})

    samples = take_turns({name: trials[name] for name in ("bubblewrap", "high")}, bench.rounds(300))
    report("Start of /bin/true, with no pause between runs", samples, "bubblewrap", {"high": 0.85})

    # Apart, because the kernel is still clearing up after these when the next one starts.
    slow = {"runsc": spawning([*bench.runsc(), "/bin/true"])}
    if os.getuid() == 0:
        keep_mounts_private()
        slow["firejail"] = spawning([*firejail(), "/bin/true"])
    else:
        print("\nfirejail is left out: it is setuid, so only root can give it a private mount table.")
    samples = take_turns({name: trials[name] for name in ("bubblewrap", "high")} | slow, bench.rounds(40), PAUSE)
    report("Start of /bin/true, beside the slower peers", samples, "bubblewrap", {})
