"""No sandbox reaches the log, and a log that cannot be written never fails in silence."""

import fcntl
import os
import resource

import pytest
from audit_support import folder_of, log_of, records, verify
from harness import ORDINARY_ID, require

REQUIRED = ["--set", "audit.required=true"]
ATTEMPTS = """
cat {log}; cat /proc/self/root{log}; echo forged >>{log}; truncate -s 0 {log}; rm -f {log}; chmod 666 {log}
ln {log} {home}/copy; touch {folder}/audit.9.jsonl; mv {folder} {home}/moved; mv {home}/.local {home}/moved
rm {home}/.local/state; cat {home}/note
"""


def gaps(result):
    return [line for line in result["degraded"] if line.startswith("audit: ")]


@pytest.mark.parametrize("is_first_run", [True, False])
@pytest.mark.parametrize("profile, grant", [("high", "--rw"), ("high", "--ro"), ("low", "--ro")])
def test_a_sandbox_with_the_whole_home_cannot_reach_the_log(box, profile, grant, is_first_run):
    box.write(box.home / "note", "control\n")
    if not is_first_run:
        box.run("true")
    script = ATTEMPTS.format(log=log_of(box), folder=folder_of(box), home=box.home)
    assert box.sh(script, "-p", profile, "--allow-sensitive", grant, "~").stdout == "control\n"
    assert (verify(box)["ok"], verify(box)["records"]) == (True, 2 if is_first_run else 4)
    assert sorted(file.name for file in folder_of(box).glob("audit*")) == ["audit.jsonl", "audit.lock"]
    assert log_of(box).stat().st_mode & 0o777 == 0o600


def test_process_isolation_refuses_a_writable_grant_around_the_log(box):
    state = box.folder(box.outside / "state")
    done = box.run("-p", "low", "--rw", box.outside, "true", env={"XDG_STATE_HOME": str(state)})
    assert done.returncode == 125 and f"cannot hide {state}/agentbox" in done.stderr
    assert box.run("-p", "low", "--rw", box.outside, "true").returncode == 0


def test_the_log_cannot_be_granted_by_name(box):
    box.run("true")
    done = box.run("--allow-sensitive", "--ro", log_of(box), "true")
    assert done.returncode == 125 and "agentbox's own state" in done.stderr


def test_a_sandbox_cannot_redirect_later_records_through_a_symlink(user_box):
    box = user_box
    box.write(box.home / "note", "control\n")
    (box.folder(box.home / ".local") / "state").symlink_to(box.folder(box.home / "real-state"))
    box.own(box.home / ".local/state")
    script = ATTEMPTS.format(log=log_of(box), folder=folder_of(box), home=box.home)
    assert box.sh(script, "--allow-sensitive", "--rw", "~").stdout == "control\n"
    assert (box.home / ".local/state").is_symlink() and verify(box)["records"] == 2


def test_the_usual_log_is_hidden_from_a_run_that_keeps_its_own_elsewhere(user_box):
    box = user_box
    box.run("true")
    box.write(box.home / "note", "control\n")
    flags = ["--allow-sensitive", "--ro", "~"]
    done = box.sh(f"cat {log_of(box)} {box.home}/note", *flags, env={"XDG_STATE_HOME": str(box.outside)})
    assert done.stdout == "control\n" and (box.outside / "agentbox/audit.jsonl").exists()


def test_a_log_that_another_run_starts_later_is_hidden_too(user_box):
    box = user_box
    flags = ["--no-audit", "--allow-sensitive", "--ro", "~"]
    waiting = box.start(*flags, "sh", "-c", f"echo; read line; cat {log_of(box)} {box.home}/note", stdin=-1)
    waiting.stdout.readline()
    box.run("true")
    box.write(box.home / "note", "control\n")
    assert waiting.communicate("\n")[0] == "control\n" and len(records(box)) == 2


def test_no_audit_leaves_no_record_unless_the_profile_requires_one(user_box):
    box = user_box
    assert box.run("--no-audit", "true").returncode == 0
    assert box.run("--no-audit", "-p", "nonesuch", "true").returncode == 125
    assert not log_of(box).exists()
    box.write("audited.toml", "[audit]\nrequired = true\n")
    done = box.run("-p", "./audited.toml", "--no-audit", "echo", "ran")
    assert (done.returncode, done.stdout) == (125, "")
    assert "--no-audit turns the audit log off, but ./audited.toml:2 requires it" in done.stderr
    assert records(box)[1]["reason"] == "setup_error"
    assert box.run("-p", "./audited.toml", "echo", "ran").stdout == "ran\n"


def make_symlink(box):
    log_of(box).symlink_to(box.write(box.outside / "victim"))


@pytest.mark.parametrize(
    "spoil, cause",
    [
        (make_symlink, "is a symlink"),
        (lambda box: (os.mkfifo(log_of(box)), box.own(log_of(box))), "is not a regular file"),
        (lambda box: box.folder(log_of(box)), "Is a directory"),
        (lambda box: folder_of(box).chmod(0o500), "Permission denied"),
        (lambda box: (folder_of(box).rmdir(), folder_of(box).parent.chmod(0o500)), "cannot create the folder"),
        (lambda box: box.env.update(HOME=str(box.top / "nowhere")), "no home folder"),
    ],
)
def test_without_a_log_a_run_is_degraded_or_refused(user_box, spoil, cause):
    box = user_box
    box.folder(folder_of(box))
    spoil(box)
    result = box.result("echo", "ran")
    assert (result["stdout"], result["notices"]) == ("ran\n", "") and cause in gaps(result)[0]
    for flags in (REQUIRED, ["--strict"]):
        refused = box.result(*flags, "echo", "ran")
        assert (refused["exit_code"], refused["stdout"]) == (125, "")
    assert cause in box.result(*REQUIRED, "true")["error"]
    assert [file.stat().st_size for file in box.outside.iterdir()] in ([], [0])
    assert gaps(box.result(*REQUIRED, "true", env={"XDG_STATE_HOME": str(box.outside)})) == []


def test_reading_a_log_that_is_a_fifo_fails_at_once(user_box):
    os.mkfifo(user_box.folder(folder_of(user_box)) / "audit.jsonl")
    done = user_box.agentbox("audit", "verify")
    assert done.returncode == 125 and "is not a regular file" in done.stderr


def test_root_leaves_nothing_of_its_own_in_a_users_home(root_box):
    os.chown(root_box.home, ORDINARY_ID, ORDINARY_ID)
    assert f"belongs to uid {ORDINARY_ID}" in gaps(root_box.result("true"))[0]
    assert not (root_box.home / ".local").exists()


def test_a_full_disk_loses_no_earlier_record(root_box):
    require("unshare")
    said = root_box.call("unshare", "-m", "sh", "-ec", """
        mount -t tmpfs -o size=16k tmpfs "$XDG_STATE_HOME"
        for i in $(seq 20); do "$0" run true; done
        "$0" run --set audit.required=true true "$(printf %05000d 0)" || echo "refused $?"
        "$0" audit verify --json
        mount -o remount,size=1m "$XDG_STATE_HOME"
        "$0" run --set audit.required=true true && "$0" audit verify --json
        """, root_box.binary, env={"XDG_STATE_HOME": str(root_box.outside)})
    refused, full, freed = said.stdout.splitlines()
    assert refused == "refused 125" and "No space left" in said.stderr
    for report in (full, freed):
        assert '"ok":true' in report and '"torn":false' in report and '"first_seq":1,' in report
    assert full != freed


def test_a_lost_end_record_is_reported(user_box):
    """The caller's own limit on file sizes stands in for a disk that fills during the run."""

    def run(*flags):
        log_of(user_box).unlink(missing_ok=True)
        return user_box.result(*flags, "true", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size)))

    user_box.run("true", "x" * 20_000)
    size = len(log_of(user_box).read_bytes().splitlines()[0]) + 100
    for flags, code in (([], 0), (REQUIRED, 123)):
        result = run(*flags, "--", "true", "x" * 20_000)
        assert result["exit_code"] == code and "the end of this run is not in the log" in gaps(result)[0]
        assert (verify(user_box)["records"], verify(user_box)["torn"]) == (1, False)


def test_a_stuck_holder_of_the_lock_does_not_hang_other_runs(user_box):
    user_box.run("true")
    with open(folder_of(user_box) / "audit.lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        required = user_box.start(*REQUIRED, "echo", "ran")
        reader = user_box.popen(user_box.binary, "audit", "verify")
        result = user_box.result("echo", "ran")
        assert result["stdout"] == "ran\n" and "perhaps a stopped one" in gaps(result)[0]
        assert required.communicate()[0] == "" and required.returncode == 125
        assert "2 records, chain intact" in reader.communicate()[0]
