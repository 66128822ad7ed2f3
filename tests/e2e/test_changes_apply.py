"""Applying: all or some, never over the host's edits, and whatever interrupts it."""

import json
import os
import re
import shutil
from collections import Counter

import pytest
from changes_support import both_modes, changes, keep, kept_ids, outcome, report, store, tree, while_running
from harness import REPOSITORY, require


def test_apply_on_success_writes_the_changes_silently_and_keeps_nothing(box):
    box.write("file", "old")
    done = box.sh("echo new > file; mkdir dir; : > dir/added", "--apply")
    assert (done.returncode, done.stderr) == (0, "")
    assert (box.project / "file").read_text() == "new\n"
    assert {path.lstat().st_uid for path in box.project.rglob("*")} == {box.uid}
    assert kept_ids(box) == []


@pytest.mark.parametrize("ending, code", [("exit 3", 3), ("sleep 60", 124)])
def test_apply_keeps_the_changes_of_a_failed_command(user_box, ending, code):
    result = user_box.result("--apply", "--timeout", "1" if code == 124 else "60", "sh", "-c", f": > file; {ending}")
    assert result["exit_code"] == code and result["id"] in result["notices"]
    assert tree(user_box.project) == {}
    changes(user_box, "apply", result["id"][:5])
    assert list(tree(user_box.project)) == ["file"]


def test_chosen_paths_are_applied_and_the_rest_stays_kept(box):
    keep(box, "mkdir -p a/b c; touch a/b/one a/b/two c/three four")
    changes(box, "apply", "last", "a/b/one", f"{box.project}/c/")
    assert sorted(tree(box.project)) == ["a", "a/b", "a/b/one", "c", "c/three"]
    assert [change["path"] for change in report(box, "list", "last")["changes"]] == ["a/b/two", "four"]
    changes(box, "apply", "last")
    assert len(tree(box.project)) == 7


@pytest.mark.parametrize("path", ["missing", "../outside", "/etc/passwd", ""])
def test_a_path_that_is_no_change_is_refused(user_box, path):
    keep(user_box, "touch file")
    assert "changes list" in changes(user_box, "apply", "last", "file", path, expect=125).stderr
    assert tree(user_box.project) == {}


def test_last_does_not_slip_to_an_earlier_run(user_box):
    keep(user_box, "touch first")
    keep(user_box, "touch second")
    changes(user_box, "apply", "last")
    changes(user_box, "apply", "last")
    keep(user_box, "true")
    changes(user_box, "apply", "last")
    assert list(tree(user_box.project)) == ["second"]


HOST_EDITS = {
    "edited": "touch -r edited ../time; printf NEW > edited; touch -r ../time edited",
    "gone": "echo new > gone",
    "added": "echo other > added",
    "chmod": "chmod 600 chmod",
    "dir/late": "touch dir/late",
    "parent/new": "rm -r parent",
}


def test_edits_on_the_host_since_the_run_are_named_and_nothing_changes(box):
    for name in ["edited", "gone", "chmod", "dir/old", "parent/old", "calm"]:
        box.write(name, "old")
    keep(box, "for f in edited chmod added parent/new calm; do echo x >> $f; done; rm -r gone dir")
    box.host("\n".join(HOST_EDITS.values()))
    before = tree(box.project)
    refusal = changes(box, "apply", "last", expect=1).stderr
    assert set(re.findall(r"conflict at (\S+):", refusal)) == set(HOST_EDITS)
    assert {conflict["path"] for conflict in report(box, "apply", "last", expect=1)["conflicts"]} == set(HOST_EDITS)
    assert tree(box.project) == before
    changes(box, "apply", "last", "calm")
    assert (box.project / "calm").read_text() == "oldx\n"


@both_modes
@pytest.mark.parametrize(
    "host_edit", ["echo host > dir/file", "mv dir away; mv spare dir", "rm dir/file"], ids=["edit", "swap", "remove"]
)
def test_an_edit_on_the_host_during_the_run_is_a_conflict(user_box, mode, host_edit):
    box = user_box
    for name in ["dir/file", "spare/file", "calm"]:
        box.write(name, name)
    after_edit = {}

    def edit_host():
        box.host(host_edit)
        after_edit.update(tree(box.project))

    result = while_running(box, "echo x >> dir/file; echo x > calm", edit_host, "--apply", "--workspace-mode", mode)
    assert result["exit_code"] == 123 and "conflict at dir/file" in result["notices"]
    assert tree(box.project) == after_edit
    assert kept_ids(box) == [result["id"]]


def test_a_rename_is_no_conflict_with_other_work_in_its_folder(user_box):
    user_box.write("old", "text")
    result = while_running(user_box, "mv old new", lambda: user_box.write("unrelated"), "--apply")
    assert (result["exit_code"], sorted(tree(user_box.project))) == (0, ["new", "unrelated"])


def test_a_commit_made_inside_arrives_whole(box):
    require("git")
    box.write(box.home / ".gitconfig", "[user]\nname = A\nemail = a@example.test\n")
    box.host("git init -q; echo one > file; git add .; git commit -qm first")
    assert outcome(box, "echo two > file; git commit -qam second; git gc -q", "--apply")["notices"] == ""
    assert box.host("git fsck; git status --short; git log --format=%s") == "second\nfirst\n"


def test_a_refresh_of_gits_index_on_both_sides_blocks_nothing(user_box):
    user_box.write(".git/index", "old")
    keep(user_box, "echo ours > .git/index; touch file")
    user_box.write(".git/index", "theirs")
    assert ".git/index" in changes(user_box, "apply", "last").stderr
    assert (user_box.project / "file").exists() and (user_box.project / ".git/index").read_text() == "theirs"


def test_a_touched_but_equal_host_file_is_no_conflict(user_box):
    user_box.write("file", "old")
    keep(user_box, "echo new > file")
    user_box.write("file", "old")
    changes(user_box, "apply", "last")
    assert (user_box.project / "file").read_text() == "new\n"


def test_root_keeps_the_owners_of_a_users_project(root_box):
    os.chown(root_box.write("file", "old"), 777, 778)
    os.chown(root_box.project, 777, 778)
    outcome(root_box, "echo new > file; mkdir dir; touch dir/new; ln -s file link", "--apply")
    assert {(path.lstat().st_uid, path.lstat().st_gid) for path in root_box.project.rglob("*")} == {(777, 778)}


def test_a_hard_link_to_outside_is_not_written_through(box):
    outside = box.write(box.outside / "file", "old")
    os.link(outside, box.project / "file")
    outcome(box, "echo new > file; chmod 600 file", "--apply")
    assert tree(box.outside) == {"file": ("file", 0o644, b"old")}
    assert tree(box.project) == {"file": ("file", 0o600, b"new\n")}


EVERY_STEP = """
    echo new > edited; rm gone; ln -s edited link; rm to_folder; mkdir to_folder; echo in > to_folder/in
    rm -r to_file; echo file > to_file; chmod u+w locked; echo new > locked/file; chmod u-w locked
    mkdir sealed; echo in > sealed/in; chmod 0 sealed/in sealed; chmod 755 unlocked; rm unlocked/file
"""
WRITING_CALLS = "openat,write,mkdirat,symlinkat,chmod,fchmodat,fchownat,renameat,unlinkat,fsync,fdatasync"


class Interrupted:
    """One kept run, whose apply can be disturbed at any one system call, again and again."""

    def __init__(self, box):
        require("strace")
        self.box = box
        for name in ["edited", "gone", "to_folder", "to_file/a", "locked/file", "unlocked/file"]:
            box.write(name, "old")
        box.host("chmod 555 locked unlocked")
        self.old = tree(box.project)
        keep(box, EVERY_STEP)
        box.host(f"cp -a {box.project} {store(box)} {box.outside}")
        self.trace = box.outside / "trace"
        assert self.apply().returncode == 0
        self.new = tree(box.project)
        lines = self.trace.read_text().splitlines()
        # Steps before the lock only read.
        first = next(i for i, line in enumerate(lines) if line.startswith("flock("))
        seen = Counter()
        self.steps = []
        for i, call in enumerate(line.split("(")[0] for line in lines):
            seen[call] += 1
            if i > first and not lines[i].startswith("write(1,"):
                self.steps.append((call, seen[call]))

    def apply(self, *injection):
        calls = "trace=flock," + WRITING_CALLS.replace("chmod,", "?chmod,").replace("renameat", "/renameat2?")
        command = [self.box.binary, "changes", "apply", "last"]
        return self.box.call("strace", "-qq", "-o", self.trace, "-e", calls, *injection, *command)

    def disturb(self, step, fault):
        project, kept, saved = self.box.project, store(self.box), self.box.outside
        self.box.host(
            f"chmod -R u+rwX {project}; rm -r {project} {kept}; cp -a {saved}/project {project}; "
            f"cp -a {saved}/changes {kept}",
            cwd=saved,
        )
        return self.apply("-e", f"inject={step[0]}:{fault}:when={step[1]}")

    def assert_no_file_is_torn_or_lost(self):
        now = tree(self.box.project)
        for path in self.old.keys() | self.new.keys():
            versions = [self.old.get(path), self.new.get(path)]
            if not any(version and version[0] == "folder" for version in versions):
                assert now.get(path) in versions, path


@pytest.mark.parametrize("fault", ["signal=KILL", "error=ENOSPC"])
def test_an_apply_stopped_at_any_step_loses_nothing_and_finishes_when_run_again(user_box, fault):
    run = Interrupted(user_box)
    assert len(run.steps) > 50 and run.new != run.old
    for step in run.steps:
        if fault == "error=ENOSPC" and step[0] == "unlinkat":
            continue  # a removal needs no space
        done = run.disturb(step, fault)
        assert done.returncode == (-9 if fault == "signal=KILL" else 125), (step, done.stderr)
        run.assert_no_file_is_torn_or_lost()
        changes(user_box, "apply", "last")
        assert tree(user_box.project) == run.new, step


def test_discarding_after_a_kill_removes_what_was_staged(user_box):
    run = Interrupted(user_box)
    first_removal = next(step for step in run.steps if step[0] == "unlinkat")
    run.disturb(first_removal, "signal=KILL")
    assert tree(user_box.project) != run.old
    changes(user_box, "discard", "last")
    assert tree(user_box.project) == run.old


def test_a_disk_that_really_fills_changes_nothing(user_box):
    require("unshare")
    box = user_box
    box.write("small", "old")
    keep(box, "echo new > small; yes | head -c 600000 > zlarge")
    script = """
        mount -t tmpfs -o size=1m none "$PWD"; cd "$PWD"; printf old > small; head -c 600000 /dev/zero > filler
        "$AGENTBOX" changes apply last 2>&1 || echo "exit $?"; ls -A; cat small; echo
        rm filler; "$AGENTBOX" changes apply last > /dev/null; cat small; wc -c < zlarge
    """
    output = box.host('unshare -Urm sh -ec "$SCRIPT"', env={"SCRIPT": script}).splitlines()
    assert "No space left" in output[0] and "changes apply" in output[0]
    assert output[1:] == ["exit 125", "filler", "small", "old", "new", "600000"]


def test_a_formatter_run_over_this_repository_goes_through_keep_diff_and_apply(user_box):
    require("clang-format", "git")
    box = user_box
    bare, patched = box.outside / "bare", box.outside / "patched"
    for copy in [box.project, bare, patched]:
        shutil.copytree(REPOSITORY / "src", copy / "src")
        for path in [copy, *copy.rglob("*")]:
            box.own(path)
    formatter = "find src -name '*.[ch]pp' -exec clang-format -i --style=LLVM {} +"
    box.host(formatter, cwd=bare)
    assert len(keep(box, formatter)["changes"]) > 50
    box.host(f'"$AGENTBOX" changes diff last | git -C {patched} apply')
    assert tree(patched) == tree(bare) != tree(box.project)
    assert json.loads(changes(box, "apply", "--json", "last").stdout)["held"] == []
    assert tree(box.project) == tree(bare)
