"""Start-up: /bin/true, cold and warm."""

from .bench import Bench, bubblewrap, firejail
from .turns import report, spawning, take_turns

PAUSE = 0.02


def run(bench: Bench) -> None:
    with bench.named_sandbox("named") as in_named, bench.pool("warm", 4) as in_pool:
        launchers = {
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

    # Apart, because the kernel is still clearing up after these when the next one starts.
    slow = {"firejail": spawning([*firejail(), "/bin/true"]), "runsc": spawning([*bench.runsc(), "/bin/true"])}
    samples = take_turns({name: trials[name] for name in ("bubblewrap", "high")} | slow, bench.rounds(40), PAUSE)
    report("Start of /bin/true, beside the slower peers", samples, "bubblewrap", {})

    samples = take_turns({name: trials[name] for name in ("bubblewrap", "high")}, bench.rounds(300))
    report("Start of /bin/true, with no pause between runs", samples, "bubblewrap", {"high": 0.85})
