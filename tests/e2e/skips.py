"""In CI, a skip fails unless it is for something that the machine cannot have. A missing package never is."""

import os
import platform
import re
from pathlib import Path

import pytest
from harness import COW

IN_GUEST = "AGENTBOX_TEST_GUEST" in os.environ
IS_STRICT = IN_GUEST or "AGENTBOX_STRICT_SKIPS" in os.environ
PROBED = True  # the test has asked the kernel or the hardware itself

# A pattern for the reason that a test gives, and whether this machine may give it.
EXPECTED = {
    # These change the machine, so they run in the guest alone.
    r"run scripts/test-guest$": not IN_GUEST,
    r"not started as root|needs root|^only root can|^this user may not|^device nodes cannot be made": os.getuid() != 0,
    # The kernel, or the filesystem of /var/tmp.
    r"before Linux 6\.6|^this kernel .* overlay": COW != "cow",
    r"Landlock ABI \d": PROBED,
    r"no IPv6 loopback|^under a seccomp filter": PROBED,
    r"^this filesystem |takes no attributes": PROBED,
    r"limits held by the supervisor": Path("/sys/fs/cgroup/cgroup.controllers").exists(),
    # The hardware.
    r"^needs two CPUs": len(os.sched_getaffinity(0)) < 2,
    r"^needs \d+G of free memory": PROBED,
    r"^there is a GPU|^a real driver is installed": PROBED,
    r"foreign ABI|x86-64": platform.machine() != "x86_64",
    # Debian 12 has AppArmor 3. The guest loads the profile without its two newer lines.
    r"^this system has no AppArmor 4": not Path("/etc/apparmor.d/abi/4.0").exists(),
}


def fail_if_unexpected(report):
    if not (IS_STRICT and report.skipped):
        return
    reason = vars(report).pop("wasxfail", None)  # an expected failure hides a test just as well
    if reason is None:
        reason = report.longrepr[2].removeprefix("Skipped: ")
    if not any(may and re.search(pattern, reason) for pattern, may in EXPECTED.items()):
        report.outcome = "failed"
        report.longrepr = f"unexpected skip: {reason}\nInstall what is missing, or declare it in tests/e2e/skips.py."


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    fail_if_unexpected((yield).get_result())


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_make_collect_report():
    fail_if_unexpected((yield).get_result())
