"""Running the command under an AppArmor profile or an SELinux label."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from harness import PATIENCE, REPOSITORY, require

SHIPPED_PROFILE = REPOSITORY / "profiles/agentbox.apparmor"
COMMAND_PROFILE = """
profile agentbox-test flags=(attach_disconnected) {
  file, signal, unix,
  deny /**/forbidden r,
}
"""

pytestmark = pytest.mark.guest
loads_profiles = pytest.mark.skipif(
    "AGENTBOX_TEST_GUEST" not in os.environ, reason="loads AppArmor profiles: run scripts/test-guest"
)
both_isolations = pytest.mark.parametrize("profile", ["high", "low"])


def apparmor_parser(*flags, text):
    done = subprocess.run(
        ["/sbin/apparmor_parser", "--skip-cache", *flags], input=text, text=True, capture_output=True, timeout=PATIENCE
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def command_profile():
    apparmor_parser("--replace", text=COMMAND_PROFILE)
    yield "agentbox-test"
    apparmor_parser("--remove", text=COMMAND_PROFILE)


@loads_profiles
@both_isolations
def test_the_named_apparmor_profile_confines_the_command(box, command_profile, profile):
    box.write("allowed", "allowed\n")
    box.write("forbidden", "forbidden\n")
    script = "cat allowed; cat forbidden"
    confined = box.sh(script, "-p", profile, "--set", f"security.apparmor_profile={command_profile}")
    assert confined.stdout == "allowed\n", confined.stderr
    assert "Permission denied" in confined.stderr
    assert box.out(script, "-p", profile) == "allowed\nforbidden\n"


@loads_profiles
@both_isolations
def test_an_apparmor_profile_that_is_not_loaded_is_refused(user_box, profile):
    done = user_box.sh("echo ran", "-p", profile, "--set", "security.apparmor_profile=not-loaded")
    assert (done.returncode, done.stdout) == (125, "")
    assert "not-loaded" in done.stderr and "apparmor_parser" in done.stderr


@pytest.mark.parametrize(
    "key, module_folder", [("apparmor_profile", "/sys/module/apparmor"), ("selinux_label", "/sys/fs/selinux")]
)
def test_a_key_for_an_absent_module_is_refused(user_box, key, module_folder):
    # Where the kernel has the module, a private mount hides it.
    hide = '[ ! -d "$0" ] || mount -t tmpfs hidden "$0"; exec "$@"'
    wrapper = ["unshare", "--map-root-user", "--mount", "sh", "-ec", hide, module_folder]
    done = user_box.call(*wrapper, user_box.binary, "run", "--set", f"security.{key}=anything", "echo", "ran")
    assert (done.returncode, done.stdout) == (125, "")
    assert f"security.{key}" in done.stderr and "not active" in done.stderr


def test_the_shipped_profile_parses():
    if not Path("/etc/apparmor.d/abi/4.0").exists():
        pytest.skip("this system has no AppArmor 4")
    require("apparmor_parser")
    assert apparmor_parser("--names", text=SHIPPED_PROFILE.read_text()) == "agentbox\n"


@loads_profiles
def test_the_shipped_profile_less_its_apparmor_4_lines_attaches_and_leaves_runs_working(user_box):
    text = re.sub(r"(?m)^\s*(abi <abi/4.0>|userns),$", "", SHIPPED_PROFILE.read_text())
    installed = Path("/usr/local/bin/agentbox")
    subprocess.run(["install", "-D", user_box.binary, installed], check=True)
    apparmor_parser("--replace", text=text)
    try:
        done = user_box.call(installed, "run", "cat", "/proc/self/attr/current")
        assert (done.returncode, done.stdout) == (0, "agentbox (unconfined)\n"), done.stderr
    finally:
        apparmor_parser("--remove", text=text)
        installed.unlink()
