"""Named sandboxes and pools that end with the test."""

import json
import os
import random

import pytest
from harness import wait_until
from processes import children, family, is_asleep, processes_with, status_of

# Of the leak tests. 1000 is the full load.
REPEATS = int(os.environ.get("AGENTBOX_TEST_REPEATS", "48"))
AT_ONCE = 16


class Service:
    def __init__(self, box):
        self.box = box
        self.sockets = box.home / ".local/state/agentbox/run"
        # A sleep's argument that no other process has.
        self.mark = f"100.{random.SystemRandom().randrange(10**12)}"

    def ok(self, *arguments, **options):
        done = self.box.agentbox(*arguments, **options)
        assert done.returncode == 0, done.stderr
        return done

    def start(self, *flags, name="a", **options):
        """Gives what `ps` says of it."""
        done = self.ok("start", "--json", "--name", name, "--lifetime", "10m", *flags, **options)
        return json.loads(done.stdout)["sandboxes"][0]

    def exec(self, *arguments, **options):
        return self.box.agentbox("exec", "a", *arguments, **options)

    def sh(self, script, *flags, **options):
        return self.exec(*flags, "--", "sh", "-c", script, **options)

    def out(self, script, *flags, **options):
        return self.ok("exec", "a", *flags, "--", "sh", "-c", script, **options).stdout

    def result(self, script, *flags, **options):
        done = self.sh(script, "--json", *flags, **options)
        result = json.loads(done.stdout)
        assert result["exit_code"] == done.returncode
        return {**result, "notices": done.stderr}

    def spawn(self, script, *flags, **options):
        return self.box.popen(self.box.binary, "exec", "a", *flags, "--", "sh", "-c", script, **options)

    def sandboxes(self):
        return json.loads(self.ok("ps", "--json").stdout)["sandboxes"]

    def start_pool(self, *flags, size=1, **options):
        self.ok("pool", "start", "p", "--size", size, "--lifetime", "10m", *flags, **options)
        return self.pool()

    def pools(self):
        return json.loads(self.ok("pool", "list", "--json").stdout)["pools"]

    def pool(self):
        return self.pools()[0]

    def sleepers(self):
        return processes_with(f"sleep\0{self.mark}")

    def stop_all(self):
        for sandbox in self.sandboxes():
            self.box.agentbox("stop", sandbox["name"])
        for pool in self.pools():
            self.box.agentbox("pool", "stop", pool["name"])


def serve(box):
    service = Service(box)
    yield service
    service.stop_all()


@pytest.fixture
def service(box):
    yield from serve(box)


@pytest.fixture
def user_service(user_box):
    yield from serve(user_box)


def reapers(sandbox):
    """Those that wait, those that serve a command, and those that are leaving."""
    return [pid for pid in family(sandbox["pid"]) if status_of(pid).get("Name") == "agentbox-reaper"]


def watchdogs(supervisor):
    return [pid for pid in children(supervisor) if status_of(pid).get("Name") == "agentbox-watch"]


def is_waiting(reaper):
    """A reaper leads a session from the moment that it has a command."""
    status = status_of(reaper)
    return is_asleep(status) and status["NSsid"].split()[0] != str(reaper)


def assert_no_leak(run_many, measure, spare_descriptors, spare_kilobytes):
    """`measure` gives the footprints of some processes, or nothing while they are busy."""
    at_start = wait_until(measure)
    run_many(AT_ONCE)
    warmed_up = wait_until(measure, 60)
    run_many(REPEATS)
    wait_until(measure, 60)
    bounds = [min(cold.descriptors + spare_descriptors, warm.descriptors) for cold, warm in zip(at_start, warmed_up)]

    def back_to_their_descriptors():
        later = measure()
        return later and all(now.descriptors <= most for most, now in zip(bounds, later)) and later

    for then, now in zip(warmed_up, wait_until(back_to_their_descriptors, 30)):
        assert now.anonymous_kilobytes < then.anonymous_kilobytes + spare_kilobytes


def require_inspection():
    if os.getuid() != 0:
        pytest.skip("only root can look into init")
