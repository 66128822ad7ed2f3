"""The list of changes is true."""

import os
import socket

import pytest
from changes_support import both_modes, changes, keep, listed, on_terminal, outcome, report, tree, while_running


@both_modes
def test_every_kind_of_change_is_listed_and_the_host_is_untouched(box, mode):
    for name in ["edited", "gone", "chmod", "to_link", "to_folder", "same", "dir/a", "dir/sub/b", "to_file/c"]:
        box.write(name, name)
    box.host("ln -s same link; mkdir private")
    before = tree(box.project)
    script = """
        echo more >> edited; rm gone; chmod +x chmod; ln -sf same to_link; ln -sf edited link; chmod 700 private
        rm to_folder; mkdir to_folder; rm -r dir to_file; echo x > to_file; mkdir -p new/empty; : > new/file
    """
    modified = ["edited", "chmod", "to_link", "link", "private", "to_folder", "to_file"]
    assert listed(outcome(box, script, "--workspace-mode", mode)) == {
        **dict.fromkeys(modified, "modified"),
        **dict.fromkeys(["gone", "dir", "dir/a", "dir/sub", "dir/sub/b", "to_file/c"], "deleted"),
        **dict.fromkeys(["new", "new/empty", "new/file"], "added"),
    }
    assert tree(box.project) == before


@both_modes
def test_what_ends_as_it_began_is_not_listed(box, mode):
    for name in ["opened", "touched", "rewritten", "moved", "dir/a"]:
        box.write(name, "text\n")
    script = """
        : >> opened; touch touched; rm rewritten; echo text > rewritten; mv moved away; mv away moved
        rm -r dir; mkdir dir; echo text > dir/a; echo x > temporary; rm temporary
    """
    assert listed(outcome(box, script, "--workspace-mode", mode)) == {}


@both_modes
def test_a_folder_removed_and_made_anew_loses_its_old_contents(box, mode):
    for name in ["dir/old", "dir/back", "dir/sub/old"]:
        box.write(name, "text\n")
    script = "rm -r dir; mkdir -p dir/sub; echo text > dir/back; : > dir/new; chmod 0 dir"
    assert listed(outcome(box, script, "--workspace-mode", mode)) == {
        "dir": "modified",
        "dir/new": "added",
        "dir/old": "deleted",
        "dir/sub/old": "deleted",
    }


@both_modes
def test_an_edit_cannot_hide_behind_the_old_size_and_time(box, mode):
    box.write("file", "aaaa")
    script = "touch -r file /tmp/time; printf bbbb > file; touch -r /tmp/time file"
    assert listed(outcome(box, script, "--workspace-mode", mode)) == {"file": "modified"}


@both_modes
def test_forged_overlay_marks_delete_nothing(box, mode):
    box.write("dir/file")
    code = """
import contextlib, os
open("dir/new", "w")
for name in ["user.overlay.opaque", "user.overlay.overlay.opaque"]:
    with contextlib.suppress(OSError):
        os.setxattr("dir", name, b"y")
assert os.path.exists("dir/file")
"""
    result = box.result("--workspace-mode", mode, "python3", "-c", code)
    assert (result["exit_code"], listed(result)) == (0, {"dir/new": "added"})


@both_modes
def test_masked_files_are_neither_listed_nor_deleted(box, mode):
    box.write(".env", "KEY=1")
    box.write("dir/hidden", "secret")
    box.write("dir/plain")
    script = "rm -rf .env dir 2> /dev/null || true"
    result = outcome(box, script, "--apply", "--workspace-mode", mode, "--hide", "dir/hidden")
    assert listed(result) == {"dir/plain": "deleted"}
    assert (box.project / ".env").read_text() == "KEY=1"
    assert (box.project / "dir/hidden").read_text() == "secret"


def test_moving_a_masked_files_folder_leaves_the_file(box):
    box.write("dir/hidden", "secret")
    outcome(box, "mv dir moved", "--apply", "--workspace-mode", "copy", "--hide", "dir/hidden")
    assert (box.project / "dir/hidden").read_text() == "secret"
    assert b"secret" not in repr(tree(box.project / "moved")).encode()


@both_modes
def test_mount_points_are_not_changes(box, mode):
    box.write(box.outside / "data/file", "x")
    grant = f"{box.outside}/data:{box.project}/made/for/it"
    assert listed(outcome(box, "test -f made/for/it/file", "--workspace-mode", mode, "--ro", grant)) == {}


def test_a_granted_socket_is_not_a_change(user_box):
    path = user_box.project / "service.sock"
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(path))
        server.listen()
        user_box.own(path)
        assert listed(outcome(user_box, "test -S service.sock", "--workspace-mode", "copy", "--socket", path)) == {}


def test_what_a_copy_leaves_out_is_not_listed(box):
    box.host("mkfifo pipe; mkdir shared; chmod 3775 shared; : > tool; chmod 4755 tool; : > closed; chmod 0 closed")
    if os.getuid() == 0:
        os.chown(box.write("foreign", "x", 0o600), 777, 777)
    result = outcome(box, "mkdir shared/new", "--apply", "--workspace-mode", "copy")
    assert listed(result) == {"shared/new": "added"}
    assert tree(box.project)["shared/new"] == ("folder", 0o2755)


@both_modes
def test_edits_on_the_host_during_the_run_are_not_the_commands(box, mode):
    for name in ["ours", "edited", "removed", "folder/removed"]:
        box.write(name, "old")

    def edit_host():
        box.host("echo new > edited; rm -r removed folder; echo new > added; mkdir added_folder")

    result = while_running(box, "echo new > ours", edit_host, "--apply", "--workspace-mode", mode)
    assert (result["exit_code"], listed(result)) == (0, {"ours": "modified"})
    assert sorted(tree(box.project)) == ["added", "added_folder", "edited", "ours"]


def test_an_empty_workspace_lists_all_as_added(box):
    box.write("file", "on the host")
    assert listed(outcome(box, "echo x > file", "--workspace-mode", "empty")) == {"file": "added"}


def test_a_long_list_is_capped_in_the_result_and_whole_when_kept(user_box):
    result = keep(user_box, "seq 1200 | xargs touch")
    assert len(result["changes"]) == 1000
    assert len(report(user_box, "list", "last")["changes"]) == 1200


def test_hostile_names_stay_text(user_box):
    result = keep(user_box, r"""touch "$(printf 'a\033[2Jb\nc\377')" """)
    assert listed(result) == {"a\x1b[2Jb\nc\ufffd": "added"}
    assert changes(user_box, "list", "last").stdout.split() == ["added", r"a\x1b[2Jb\x0ac\xff"]


def test_discarding_on_a_terminal_gets_one_line_that_names_keep(user_box):
    user_box.write("main.py")
    lines = on_terminal(user_box, "run", "sh", "-c", "echo x > main.py; touch other").splitlines()
    assert len(lines) == 1 and b"--keep" in lines[0] and b"main.py" in lines[0]


@pytest.mark.parametrize("script", ["true", "mkdir __pycache__; touch __pycache__/a.pyc", "touch .git/index"])
def test_discarding_only_caches_is_silent(user_box, script):
    user_box.folder(".git")
    assert on_terminal(user_box, "run", "sh", "-ec", script) == b""
