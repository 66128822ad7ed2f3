"""Usage: stress_driver.py BINARY FOLDER RUNS AT_ONCE SEED GRACE

Starts many runs, kills some launchers at random moments, and prints a JSON report. It adopts every orphan, so
whatever the runs leak is a child of its own, and nobody else's process is ever counted or signalled.
"""

import collections
import ctypes
import json
import os
import random
import signal
import sys
import time
from dataclasses import dataclass
from pathlib import Path

PR_SET_CHILD_SUBREAPER = 36
PATIENCE = 100  # seconds for one run
# A leaked daemon outlives the grace, and still ends by itself.
DAEMON = "(setsid sleep 200 > /dev/null 2>&1 &); echo x > $HOME/file"
FLAGS = [["-p", "high"]] * 5 + [["-p", "medium"], ["-p", "low"], ["-p", "low"], ["--workspace-mode", "copy"], ["--keep"]]


@dataclass
class Run:
    flags: list
    code: int
    output: Path
    expected: str
    started: float
    kill_at: float
    signal: int
    is_signalled: bool = False


class Driver:
    def __init__(self, binary, folder, seed):
        self.binary = binary
        self.folder = Path(folder)
        self.random = random.Random(seed)
        self.running = {}
        self.usual_span = 0.05
        self.endings = collections.Counter()
        self.wrong = []

    def start(self, number):
        flags, code, expected = self.random.choice(FLAGS), self.random.randrange(100), f"{number}\n"
        script = f"{DAEMON}; {'echo x > kept; ' if '--keep' in flags else ''}echo {number}; exit {code}"
        if self.random.random() < 0.05:
            flags, code, expected, script = [*flags, "--timeout", "20ms"], 124, "", f"{DAEMON}; sleep 200"
        output = self.folder / str(number)
        pid = os.posix_spawn(self.binary, [self.binary, "run", *flags, "--", "sh", "-c", script], os.environ, file_actions=[
            (os.POSIX_SPAWN_OPEN, 1, output, os.O_WRONLY | os.O_CREAT, 0o600),
            (os.POSIX_SPAWN_OPEN, 2, f"{output}.err", os.O_WRONLY | os.O_CREAT, 0o600)])
        now = time.monotonic()
        chosen = self.random.choices([signal.SIGKILL, signal.SIGTERM, 0], [3, 1, 6])[0]
        self.running[pid] = Run(flags, code, output, expected, now, now + self.random.uniform(0, self.usual_span), chosen)

    def judge(self, run, code):
        errors = Path(f"{run.output}.err")
        stdout, stderr = run.output.read_text(), errors.read_text()
        run.output.unlink()
        errors.unlink()
        # A TERM ends either the launcher, before it has taken charge, or the command.
        by_signal = {-run.signal} | ({128 + run.signal} if run.signal == signal.SIGTERM else set())
        if run.is_signalled and code in by_signal:
            self.endings[signal.Signals(run.signal).name] += 1
        elif code == run.code and (stdout == run.expected or run.is_signalled):
            self.endings["timeout" if code == 124 else "exit"] += 1
            self.usual_span += (time.monotonic() - run.started - self.usual_span) / 8
        else:
            self.wrong.append(f"{run.flags}: exit {code} for {run.code}, signal {run.signal}, {stdout!r}, {stderr!r}")

    def reap(self):
        """False once there is no child at all."""
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] in self.running:
                    self.judge(self.running.pop(ended[0]), os.waitstatus_to_exitcode(ended[1]))
        except ChildProcessError:
            return False
        return True

    def signal_due(self):
        now = time.monotonic()
        for pid, run in list(self.running.items()):
            if now > run.started + PATIENCE:
                self.wrong.append(f"{self.running.pop(pid).flags}: hung, signal {run.signal}")
                os.kill(pid, signal.SIGKILL)
            elif run.signal and not run.is_signalled and now >= run.kill_at:
                run.is_signalled = True
                os.kill(pid, run.signal)

    def drive(self, runs, at_once):
        started = 0
        while self.running or (started < runs and len(self.wrong) < 20):
            if started < runs and len(self.wrong) < 20 and len(self.running) < at_once:
                self.start(started := started + 1)
            else:
                time.sleep(0.002)
            self.signal_due()
            self.reap()

    def end_orphans(self, grace):
        """The names of the processes that outlive the last run by more than `grace` seconds."""
        deadline, leaked = time.monotonic() + grace, {}
        while self.reap() and time.monotonic() < deadline + PATIENCE:
            time.sleep(0.01)
            if time.monotonic() > deadline:
                for pid in Path(f"/proc/self/task/{os.getpid()}/children").read_text().split():
                    leaked[pid] = Path(f"/proc/{pid}/comm").read_text().strip()
                    os.kill(int(pid), signal.SIGKILL)
        return list(leaked.values())


def main(binary, folder, runs, at_once, seed, grace):
    assert ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0
    driver = Driver(binary, folder, seed)
    driver.drive(int(runs), int(at_once))
    print(json.dumps({"leaked": driver.end_orphans(float(grace)), "wrong": driver.wrong, "endings": driver.endings}))


if __name__ == "__main__":
    main(*sys.argv[1:])
