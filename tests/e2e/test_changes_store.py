"""Kept changes are private, versioned, bounded, and out of every sandbox's reach."""

import os
import shutil

import pytest
from changes_support import changes, keep, kept_ids, report, store, tree
from harness import REPOSITORY

FIXTURE = REPOSITORY / "tests/fixtures/changes-v1"


def install_fixture(box, old=b"", new=b""):
    """The fixture's run, with its workspace moved to the box's project and one more replacement made."""
    kept = store(box) / "fixturev01"
    manifest = (FIXTURE / "fixturev01/manifest").read_bytes().replace(b"/home/user/project", bytes(box.project))
    box.write(kept / "manifest", manifest.replace(old, new))
    box.write(kept / "content", (FIXTURE / "fixturev01/content").read_bytes())
    box.write("edited", "one\ntwo\n")
    box.write("gone", "bye\n")
    return kept


def test_a_run_kept_in_format_version_1_can_be_shown_and_applied(user_box):
    install_fixture(user_box)
    assert changes(user_box, "diff", "fix").stdout == (FIXTURE / "expected.patch").read_text()
    assert report(user_box, "apply", "fix")["held"] == [{"path": ".envrc", "reason": "host_executed"}]
    assert tree(user_box.project) == {
        "edited": ("file", 0o644, b"one\n2\n"),
        "link": ("symlink", "edited"),
        "new": ("folder", 0o755),
        "new/\udcff": ("file", 0o755, b"\0\1"),
    }


@pytest.mark.parametrize(
    "old, new, complaint",
    [
        (b'"version":1', b'"version":3', "version 3"),
        (b'"path":"link"', b'"path":"../link"', "not a path within"),
        (b'"path":"link"', b'"path', "damaged"),
        (b'"changes":6', b'"changes":7', "6 of 7"),
        (b'"content_size":', b'"content_size":1', "cut short"),
    ],
)
def test_an_unreadable_run_is_refused_and_can_be_discarded(user_box, old, new, complaint):
    kept = install_fixture(user_box, old, new)
    before = tree(user_box.project)
    assert complaint in changes(user_box, "apply", "fixturev01", expect=125).stderr
    assert tree(user_box.project) == before
    changes(user_box, "list")
    changes(user_box, "discard", "fixturev01")
    assert not kept.exists()


def test_kept_changes_are_private_whatever_the_umask(box):
    keep(box, "echo x > file; chmod 666 file", umask=0)
    modes = {path.stat().st_mode & 0o777 for path in [store(box), *store(box).rglob("*")]}
    assert modes == {0o700, 0o600}


def test_no_sandbox_reaches_kept_changes(box):
    run = keep(box, "echo x > file")["id"]
    control = box.write(box.home / ".local/state/control", "readable")
    flags = ["--rw", box.home / ".local/state", "--allow-sensitive"]
    assert box.out(f"cat {control}", *flags) == "readable"
    assert box.sh(f"cat {store(box)}/{run}/content", *flags).returncode != 0
    assert box.sh(f"mkdir {store(box)}/planted", *flags).returncode != 0
    assert kept_ids(box) == [run]


def test_a_run_kept_in_format_version_2_can_be_shown_and_applied(user_box):
    fixture = REPOSITORY / "tests/fixtures/changes-v2"
    manifest = (fixture / "fixturev02/manifest").read_bytes().replace(b"/home/user/project", bytes(user_box.project))
    user_box.write(store(user_box) / "fixturev02/manifest", manifest)
    user_box.write(store(user_box) / "fixturev02/content", (fixture / "fixturev02/content").read_bytes())
    user_box.write("sub/private", "old\n", 0o600)
    user_box.folder(".git")
    assert "index " + "0" * 64 in changes(user_box, "diff", "last").stdout
    assert report(user_box, "apply", "last")["held"] == [{"path": "private", "reason": "wider_mode"}]
    assert (user_box.project / "sub/binary").read_bytes() == b"\0\1"
    assert (user_box.project / ".git/note").read_text() == "x\n"


def test_changes_past_their_age_stay_and_are_named(user_box):
    lasting = keep(user_box, "touch a")["id"]
    brief = keep(user_box, "touch b", "--set", "changes.max_age=1ms")["id"]
    reminder = changes(user_box, "list").stderr
    assert brief in reminder and lasting not in reminder
    assert brief in keep(user_box, "true")["notices"]
    assert kept_ids(user_box) == [lasting, brief]


def test_a_full_store_refuses_the_next_run_and_says_what_to_clear(user_box):
    flags = ["--set", "changes.max_total=1M"]
    runs = [keep(user_box, f"yes | head -c {size} > file", *flags)["id"] for size in [500_000, 700_000]]
    refused = user_box.sh("echo ran", "--keep", *flags)
    assert (refused.returncode, refused.stdout) == (125, "") and f"changes discard {runs[1]}" in refused.stderr
    assert kept_ids(user_box) == runs
    changes(user_box, "discard", runs[1])
    keep(user_box, "touch file", *flags)


def test_last_is_the_newest_run_of_this_project(user_box):
    other = user_box.folder(user_box.home / "other")
    keep(user_box, "touch ours")
    keep(user_box, "touch theirs", cwd=other)
    changes(user_box, "apply", "last", cwd=user_box.folder("below"))
    assert (sorted(tree(user_box.project)), tree(other)) == (["below", "ours"], {})
    assert "no changes are kept for" in changes(user_box, "apply", "last", cwd=user_box.outside, expect=125).stderr


def test_last_does_not_mean_an_earlier_run_after_one_was_killed(user_box):
    rejected = keep(user_box, "touch rejected")["id"]
    with user_box.start("--keep", "sh", "-c", "echo ready; exec sleep 60") as running:
        assert running.stdout.readline() == "ready\n"
        running.kill()
    user_box.agentbox("changes", "apply", "last")
    assert tree(user_box.project) == {}
    changes(user_box, "apply", rejected)
    assert list(tree(user_box.project)) == ["rejected"]


def test_last_does_not_mean_an_earlier_run_after_a_discard_or_many_runs_elsewhere(user_box):
    keep(user_box, "touch rejected")
    keep(user_box, "touch discarded")
    changes(user_box, "discard", "last")
    other = user_box.folder(user_box.home / "other")
    user_box.host('for _ in $(seq 23); do "$AGENTBOX" run --keep true; done', cwd=other)
    assert "discarded" in changes(user_box, "apply", "last", expect=125).stderr
    assert tree(user_box.project) == {}


def test_last_finds_the_files_that_a_writable_workspace_held_back(user_box):
    user_box.out("echo x > .envrc", "-p", "medium")
    keep(user_box, "touch theirs", cwd=user_box.folder(user_box.home / "other"))
    changes(user_box, "apply", "last", ".envrc")
    assert list(tree(user_box.project)) == [".envrc"]


def test_discard_all_clears_every_projects_runs(user_box):
    keep(user_box, "touch a")
    keep(user_box, "touch b", cwd=user_box.folder(user_box.home / "other"))
    assert "2 runs" in changes(user_box, "discard", "--all").stdout
    assert kept_ids(user_box) == []


def test_what_a_killed_keep_left_is_never_listed_and_is_cleared_away(user_box):
    leftover = user_box.write(store(user_box) / ".new-killed/content", "x").parent
    assert kept_ids(user_box) == [] and leftover.exists()  # its maker may still be at work
    os.utime(leftover, (0, 0))
    assert kept_ids(user_box) == [] and not leftover.exists()


def test_runs_kept_at_once_all_arrive(user_box):
    running = [user_box.start("--keep", "touch", f"file{n}") for n in range(6)]
    assert [(process.communicate(timeout=60), process.returncode)[1] for process in running] == [0] * 6
    assert len(kept_ids(user_box)) == 6


def test_discard_removes_one_run_and_leaves_the_workspace(box):
    first, second = keep(box, "touch a")["id"], keep(box, "touch b")["id"]
    assert first in changes(box, "list").stdout
    changes(box, "discard", first)
    assert [path.name for path in store(box).iterdir()] == [second]
    assert tree(box.project) == {}


def test_an_ambiguous_id_names_the_candidates(user_box):
    kept = install_fixture(user_box)
    shutil.copytree(kept, kept.with_name("fixturev02"))
    refusal = changes(user_box, "diff", "fix", expect=125).stderr
    assert "fixturev01" in refusal and "fixturev02" in refusal


@pytest.mark.parametrize(
    "arguments, remedy",
    [
        ([], "--help"),
        (["aply", "last"], "did you mean 'apply'"),
        (["apply"], "needs a run's id"),
        (["apply", "last"], "--keep"),
        (["diff", "nothing"], "changes list"),
        (["discard", ".."], "changes list"),
        (["discard", "a", "b"], "takes one id"),
        (["discard", "--all", "a"], "no id"),
        (["apply", "--stat", "a"], "changes diff --stat"),
        (["list", "--exclude", "a"], "diff or apply"),
        (["diff", "--json", "last"], "list ID --json"),
    ],
)
def test_a_wrong_request_names_its_remedy(user_box, arguments, remedy):
    assert remedy in changes(user_box, *arguments, expect=125).stderr


@pytest.mark.parametrize("mode", ["ro", "rw", "empty"])
def test_keeping_is_refused_where_it_cannot_work(user_box, mode):
    done = user_box.sh("echo ran", "--keep", "--workspace-mode", mode)
    assert (done.returncode, done.stdout) == (125, "") and "cow or copy" in done.stderr


def test_a_store_that_cannot_be_made_refuses_the_run_before_it_starts(user_box):
    blocker = user_box.write(user_box.outside / "file")
    done = user_box.sh("echo ran", "--keep", env={"XDG_STATE_HOME": str(blocker)})
    assert (done.returncode, done.stdout) == (125, "") and str(blocker) in done.stderr
