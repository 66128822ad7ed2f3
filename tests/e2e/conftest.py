import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from git_support import dev, repo  # noqa: F401  (fixtures)
from harness import BUILD, ORDINARY_ID, Box
from skips import pytest_make_collect_report, pytest_runtest_makereport  # noqa: F401  (hooks)


def make_folder():
    # Not under /tmp, whose mount in the sandbox is writable and would blur what Landlock alone allows.
    folder = Path(tempfile.mkdtemp(prefix="agentbox-test-", dir="/var/tmp"))
    folder.chmod(0o755)
    return folder


@pytest.fixture(scope="session")
def binary():
    """A lone copy, where an ordinary user can reach it."""
    folder = make_folder()
    yield shutil.copy(BUILD / "agentbox", folder)
    shutil.rmtree(folder)


def make_box(binary, caller):
    if caller == "root" and os.getuid() != 0:
        pytest.skip("the tests were not started as root")
    top = make_folder()
    yield Box(binary, top, 0 if caller == "root" else os.getuid() or ORDINARY_ID)
    subprocess.run(["sh", "-c", 'chmod -R u+rwX "$0"; rm -rf "$0"', top], check=True)


@pytest.fixture(params=["root", "user"])
def box(binary, request):
    """The test runs once as root and once as an ordinary user."""
    yield from make_box(binary, request.param)


@pytest.fixture
def user_box(binary):
    """For what is slow and does not depend on the caller."""
    yield from make_box(binary, "user")


@pytest.fixture
def root_box(binary):
    yield from make_box(binary, "root")
