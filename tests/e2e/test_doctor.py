"""doctor tries things for real, and a failed run gives the same remedy."""

import json
import re

import pytest
from harness import require

RESTRICTION = "apparmor_restrict_unprivileged_userns"


def diagnose(box, *wrapper, **options):
    done = box.call(*wrapper, box.binary, "doctor", "--json", **options)
    assert done.stdout, done.stderr
    return json.loads(done.stdout), done.returncode


def assert_one_remedy(box, *wrapper):
    """Where `wrapper` takes namespaces away, doctor and a run must say the same. Returns that."""
    diagnosis, exit_code = diagnose(box, *wrapper)
    remedy = diagnosis["profiles"]["high"]["remedy"]
    assert exit_code == 1
    assert {name: check["works"] for name, check in diagnosis["profiles"].items() if name != "critical"} == {
        "low": True,
        "medium": False,
        "high": False,
    }
    assert diagnosis["mechanisms"]["namespaces"]["remedy"] == remedy and "--profile low" in remedy

    run = box.call(*wrapper, box.binary, "run", "echo", "ran")
    assert (run.returncode, run.stdout, run.stderr) == (125, "", f"agentbox: {remedy}\n")
    return diagnosis, remedy


def in_chroot(box, setting, value):
    """The kernel refuses user namespaces in a chroot. This one is private, and shows a made-up sysctl."""
    require("unshare", "chroot")
    script = f"""
        mount --rbind / "$0"
        mount -t tmpfs sysctl "$0/proc/sys/kernel"
        echo {value} >"$0/proc/sys/kernel/{setting}"
        exec /usr/sbin/chroot "$0" env -C {box.project} "$@"
    """
    return ["unshare", "--map-root-user", "--mount", "sh", "-ec", script, box.outside]


def skip_if_filtered():
    with open("/proc/self/status") as status:
        if "Seccomp:\t0\n" not in status:
            pytest.skip("under a seccomp filter, the remedy is the one for containers")


@pytest.mark.guest
def test_doctor_agrees_with_real_runs(box):
    diagnosis, exit_code = diagnose(box)
    assert (diagnosis["schema"], exit_code) == (1, 0)
    assert list(diagnosis["profiles"]) == ["low", "medium", "high", "critical"]
    for name, check in diagnosis["profiles"].items():
        result = box.result("-p", name, "true")
        works = result["exit_code"] == 0
        assert check == {"works": works, "degraded": result["degraded"] if works else [], "remedy": result["error"]}

    mechanisms, result = diagnosis["mechanisms"], box.result("true")
    assert mechanisms["landlock"]["detail"] == f"ABI {result['layers']['landlock']}"
    assert mechanisms["cgroup2"]["works"] == (result["layers"]["limits"] == "cgroup2")
    assert mechanisms["overlayfs"]["works"] == (result["workspace_mode"] == "cow")
    assert ("idmapped mounts" in mechanisms) == box.is_root
    for check in mechanisms.values():
        assert bool(check["remedy"]) != check["works"]


def test_the_text_says_what_the_json_says(box):
    diagnosis, _ = diagnose(box)
    done = box.agentbox("doctor")
    assert (done.returncode, done.stderr) == (0, "")
    for name, check in {**diagnosis["mechanisms"], **diagnosis["profiles"]}.items():
        assert re.search(rf"(?m)^  {name} +{'yes' if check['works'] else 'no'}\b", done.stdout)
        assert not check["remedy"] or f"remedy: {check['remedy']}\n" in done.stdout
        for entry in check.get("degraded", []):
            assert f"degraded: {entry}\n" in done.stdout


def test_doctor_leaves_nothing_behind_but_what_any_run_keeps(box):
    def files():
        return sorted(path for path in box.top.rglob("*") if ".local" not in path.parts)

    before = files()
    assert diagnose(box, env={"TMPDIR": str(box.outside)})[1] == 0
    assert files() == before
    assert box.agentbox("audit", "verify").returncode == 0


def test_doctor_names_tmpdir_when_it_has_nowhere_to_work(user_box):
    done = user_box.agentbox("doctor", env={"TMPDIR": str(user_box.outside / "missing")})
    assert done.returncode == 125 and "TMPDIR" in done.stderr


def test_doctor_refuses_an_operand(user_box):
    done = user_box.agentbox("doctor", "high")
    assert (done.returncode, done.stdout) == (125, "") and "doctor [--json]" in done.stderr


def test_where_namespaces_are_switched_off_the_remedy_names_the_sysctl(user_box):
    require("unshare")
    # The limit belongs to the new user namespace, so the machine's is untouched.
    script = 'echo 0 >/proc/sys/user/max_user_namespaces; exec "$@"'
    _, remedy = assert_one_remedy(user_box, "unshare", "--map-root-user", "sh", "-ec", script, "sh")
    assert "user.max_user_namespaces" in remedy


def test_ubuntus_restriction_is_recognised_and_the_remedy_is_a_profile_for_this_binary(user_box):
    skip_if_filtered()
    diagnosis, remedy = assert_one_remedy(user_box, *in_chroot(user_box, RESTRICTION, 1))
    assert f"profile agentbox {user_box.binary} flags=(unconfined) {{ userns, }}" in remedy
    assert diagnosis["mechanisms"]["apparmor"]["remedy"] == remedy


def test_without_that_restriction_apparmor_is_not_blamed(user_box):
    diagnosis, remedy = assert_one_remedy(user_box, *in_chroot(user_box, RESTRICTION, 0))
    assert "chroot" in remedy and "userns," not in remedy and "apparmor" not in diagnosis["mechanisms"]


def test_the_remedy_quotes_no_path_that_a_shell_would_interpret(user_box):
    skip_if_filtered()
    with open(user_box.binary, "rb") as original:
        user_box.binary = str(user_box.write(user_box.home / "it's/agentbox", original.read(), 0o755))
    _, remedy = assert_one_remedy(user_box, *in_chroot(user_box, RESTRICTION, 1))
    assert "it's" not in remedy and "profile agentbox /usr/local/bin/agentbox " in remedy
