"""The suite's own guards: no test hides behind a skip in CI, and the quick tier names tests that exist."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from harness import PATIENCE

HERE = Path(__file__).parent
STRICT = {"AGENTBOX_STRICT_SKIPS": "1"}
HIDDEN = """
@pytest.fixture
def tool(): require("no-such-tool")
def test_in_the_body(): require("no-such-tool")
def test_in_a_fixture(tool): pass
@pytest.mark.skip
def test_by_a_mark(): pass
@pytest.mark.xfail
def test_by_an_expected_failure(): assert False
"""
NEEDS_GUEST = 'def test_it(): pytest.skip("changes the machine: run scripts/test-guest")'


def run_pytest(*arguments, cwd, env):
    env = {"PYTHONPATH": str(HERE), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PATH": os.environ["PATH"], **env}
    command = [sys.executable, "-B", "-m", "pytest", "-q", *arguments]
    return subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=PATIENCE)


@pytest.mark.parametrize("tests, env, summary, code", [
    (HIDDEN, STRICT, "2 failed, 2 errors", 1),
    (HIDDEN, {}, "3 skipped, 1 xfailed", 0),
    ('pytest.importorskip("no_such_module")', STRICT, "1 error", 2),
    (NEEDS_GUEST, STRICT, "1 skipped", 0),
    (NEEDS_GUEST, {"AGENTBOX_TEST_GUEST": "1"}, "1 failed", 1),
], ids=["in CI", "for a developer", "a whole file", "declared", "declared for another machine"])
def test_in_ci_only_a_declared_skip_passes(tmp_path, tests, env, summary, code):
    (tmp_path / "test_sample.py").write_text(f"import pytest\nfrom harness import require\n{tests}\n")
    done = run_pytest("-p", "conftest", cwd=tmp_path, env=env)
    assert done.returncode == code and done.stdout.splitlines()[-1].startswith(f"{summary} in "), done.stdout
    assert ("unexpected skip" in done.stdout) == (code != 0)


def test_the_quick_tier_names_only_tests_that_exist():
    for line in (HERE / "quick.txt").read_text().splitlines():
        if line and not line.startswith(("#", "-k")):
            file, _, test = line.removeprefix("--deselect=").partition("::")
            assert f"def {test.partition('[')[0]}" in (HERE / file).read_text(), line
