"""What the host does during a run is never undone, and what arrives is what was reviewed."""

import os
import signal
import subprocess

import pytest
from changes_support import changes, findings, keep, kept_ids, outcome, report, repository, store, while_running
from harness import wait_until
from test_changes_loss import LINES, run_around
from test_live_files import start  # noqa: F401

COPY = ["--workspace-mode", "copy"]
EDIT = "sed -i 's/line 2$/command/' dir/file"


@pytest.mark.parametrize("how", ['"$AGENTBOX" changes diff last | git apply', '"$AGENTBOX" changes apply last'])
def test_an_edit_that_the_user_makes_during_a_copy_run_survives(box, how):
    file = box.write("dir/file", LINES)
    repository(box)
    run_around(box, "sed -i 's/line 18/user/' dir/file", EDIT, "--keep", *COPY)
    assert "user" not in changes(box, "diff", "last", "dir/file").stdout
    box.host(how)
    assert file.read_text() == LINES.replace("line 18\n", "user\n").replace("line 2\n", "command\n")


@pytest.mark.parametrize("host_edit, conflicts", [("rm dir/file", True), ("touch dir/other", False)])
def test_an_untracked_file_that_the_host_deleted_does_not_come_back(box, host_edit, conflicts):
    file = box.write("dir/file", LINES)
    notices = run_around(box, host_edit, "echo x > new; mv new dir/file", "--apply")
    assert ("conflict at dir/file" in notices, file.exists()) == (conflicts, not conflicts)


@pytest.mark.parametrize("swap, conflicts", [("mv dir old; mv other dir", True), ("mv other old", False)])
def test_a_folder_that_the_host_swaps_and_adds_to_is_a_conflict(box, swap, conflicts):
    file = box.write("dir/file", LINES)
    box.write("other/file", "the other folder's\n")
    script = f"cat dir/file > /tmp/read; echo ready; read -r _; cp /tmp/read dir/file; {EDIT}"
    with box.start("--apply", "sh", "-ec", script, stdin=subprocess.PIPE) as running:
        assert running.stdout.readline() == "ready\n"
        box.host(f"{swap}; touch dir/added")
        notices = running.communicate("\n", timeout=60)[1]
    assert ("conflict at dir/file" in notices, "command" in file.read_text()) == (conflicts, not conflicts)


@pytest.mark.parametrize("caller", [".", "sub"])
def test_git_applies_a_patch_from_a_subfolder_wherever_it_is_called(user_box, caller):
    file = user_box.write("sub/file", "one\n")
    repository(user_box)
    keep(user_box, "echo two > file", cwd=file.parent)
    user_box.host('"$AGENTBOX" changes diff last | git apply', cwd=user_box.project / caller)
    assert file.read_text() == "two\n"


@pytest.mark.parametrize("later", ["echo evil > file; touch -r stamp file", "echo evil > extra", "rm stamp"])
def test_a_living_sandbox_applies_only_what_the_diff_showed(user_box, start, later):  # noqa: F811
    named = start(user_box)
    named.out("echo good > file; touch -r file stamp")
    changes(user_box, "diff", "box")
    named.out(later)
    changes(user_box, "diff", "--stat", "box")
    assert "has changed it since the diff" in changes(user_box, "apply", "box", expect=1).stderr
    assert os.listdir(user_box.project) == []
    changes(user_box, "diff", "box")
    changes(user_box, "apply", "box")
    named.out("echo more > file")
    changes(user_box, "apply", "box")
    assert (user_box.project / "file").read_text() == "more\n"


@pytest.mark.parametrize("later, applied", [("echo evil > file", []), ("true", ["file"])])
def test_stop_applies_only_what_the_diff_showed(user_box, start, later, applied):  # noqa: F811
    named = start(user_box)
    named.out("echo good > file")
    changes(user_box, "diff", "box")
    named.out(later)
    user_box.agentbox("stop", "--apply", "box")
    assert os.listdir(user_box.project) == applied and len(kept_ids(user_box)) == 1 - len(applied)


def test_a_diff_of_one_file_vouches_for_no_other(user_box, start):  # noqa: F811
    named = start(user_box)
    named.out("echo good | tee a > b")
    changes(user_box, "diff", "box")
    named.out("echo evil > a")
    changes(user_box, "diff", "box", "b")
    assert [conflict["path"] for conflict in report(user_box, "apply", "box", expect=1)["conflicts"]] == ["a"]
    assert report(user_box, "apply", "box", "b")["applied"] == ["b"]


@pytest.mark.parametrize("fill, flag", [(True, "--apply"), (False, "--apply"), (True, "--export=data:data")])
def test_a_file_that_a_full_disk_cut_short_unseen_replaces_nothing(user_box, fill, flag):
    data = user_box.write("data", "1234567\n" * 300_000)
    script = f"""
        echo ready; timeout 30 sh -c "until [ -e $0.go ]; do sleep 0.02; done"
        head -c {3_000_000 if fill else 1} /dev/zero > /tmp/filler
        sed s/1/one/ data > t; rm /tmp/filler; mv t data; touch $0
    """
    marker = user_box.folder(user_box.outside / "shared") / "marker"
    flags = [flag, "--disk", "4M", "--rw", marker.parent]
    with user_box.start(*flags, "--", "sh", "-c", script, marker) as running:
        assert running.stdout.readline() == "ready\n"
        running.send_signal(signal.SIGSTOP)
        try:
            marker.with_suffix(".go").touch()
            wait_until(marker.exists, 20)
        finally:
            running.send_signal(signal.SIGCONT)
        notices = running.communicate(timeout=60)[1]
    assert (running.returncode, data.stat().st_size) == ((123, 2_400_000) if fill else (0, 3_000_000)), notices


def test_runs_that_were_let_in_together_do_not_overfill_the_store(user_box):
    flags = ["--keep", "--set", "changes.max_total=1M"]
    script = "mkdir build; yes | head -c 900000 > build/big; echo x > main.c"

    def fill_the_store():
        for _ in range(2):
            outcome(user_box, script, *flags)

    result = while_running(user_box, script, fill_the_store, *flags)
    assert result["exit_code"] == 123 and "only the sources were kept" in result["error"]
    assert sum(file.stat().st_size for file in store(user_box).glob("*/content")) < 2_000_000
    assert len(kept_ids(user_box)) == 3 and report(user_box, "apply", result["id"], "main.c")["applied"] == ["main.c"]


@pytest.mark.parametrize("flags, is_left_out", [([], False), (["--set", "changes.max_size=2G"], True)])
def test_by_default_a_file_within_the_disk_limit_is_not_too_large(user_box, flags, is_left_out):
    result = outcome(user_box, "truncate -s 2049M big", *flags)
    assert (("too_large", "big") in findings(result)) == is_left_out


@pytest.mark.parametrize("value, is_held", [("$(cat .env)", True), ("plain", False)])
def test_a_program_that_was_built_from_a_mask_is_held(user_box, value, is_held):
    user_box.write(".env", "KEY=real-value\n")
    result = outcome(user_box, f"mkdir build; (head -c 65525 /dev/zero; echo {value}) > build/app", "--apply")
    assert ("held back build/app" in result["notices"], (user_box.project / "build/app").exists()) == (is_held, not is_held)


@pytest.mark.parametrize(
    "script, path, added",
    [
        ("mv api lib", "lib/.env", ""),
        ("mv api lib; echo PORT=1 >> lib/.env", "lib/.env", "PORT=1\n"),
        ("mv api/.env web/.env", "web/.env", ""),
    ],
)
def test_a_moved_mask_is_released_with_the_real_values(box, script, path, added):
    box.write("api/.env", "API_KEY=real-value\n", 0o600)
    box.write("web/.env", "WEB_KEY=other-value\n", 0o600)
    run = outcome(box, script, "--apply")["id"]
    assert "stands for the masked api/.env" in changes(box, "list", run).stdout
    assert b"API_KEY=real-value" not in (store(box) / run / "content").read_bytes()
    changes(box, "apply", run, path)
    assert (box.project / path).read_text() == "API_KEY=real-value\n" + added
    assert (box.project / path).stat().st_mode & 0o777 == 0o600


def test_a_mask_brings_no_secret_to_a_file_that_would_show_it_or_was_left_alone(user_box):
    for folder in ["api", "web"]:
        user_box.write(f"{folder}/.env", f"KEY={folder}-value\n")
    keep(user_box, "mv api/.env public.txt")
    assert report(user_box, "apply", "last", "public.txt")["applied"] == ["public.txt"] and kept_ids(user_box) == []
    assert "api-value" not in (user_box.project / "public.txt").read_text()


@pytest.mark.parametrize("mode", ["cow", "copy"])
def test_a_moved_mask_is_released_only_once_its_sandbox_has_ended(user_box, start, mode):  # noqa: F811
    user_box.write("api/.env", "KEY=real-value\n")
    named = start(user_box, "--workspace-mode", mode)
    named.out("mv api lib")
    assert "stop the sandbox" in changes(user_box, "apply", "box", "lib/.env", expect=1).stderr
    assert named.out("cat lib/.env") == "KEY=hidden-by-agentbox\n"
    user_box.host("$AGENTBOX stop --keep box; $AGENTBOX changes apply last lib/.env")
    assert (user_box.project / "lib/.env").read_text() == "KEY=real-value\n"
