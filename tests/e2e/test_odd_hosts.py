"""Hosts as they really are. Each test builds its host in a private mount namespace."""

import json
import os

import pytest

pytestmark = pytest.mark.guest


def on_odd_host(box, setup, *arguments):
    """Runs `setup` as root in a new mount namespace, then agentbox as the caller, and returns the result."""
    if os.getuid() != 0:
        pytest.skip("making mounts that are locked to an ordinary user needs root")
    become = f"setpriv --reuid {box.uid} --regid {box.gid} --clear-groups"
    script = f'{setup}\ncd "$PWD"; exec {become} "$0" run --json "$@"'
    caller, box.uid = box.uid, 0
    done = box.call("unshare", "-m", "--propagation", "private", "sh", "-ec", script, box.binary, *arguments)
    box.uid = caller
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("mode", ["cow", "ro", "rw"])
def test_locked_mount_flags_are_no_obstacle(box, mode):
    box.write("f", "x")
    setup = 'mount --bind -o nosuid,nodev,noexec,noatime "$PWD" "$PWD"'
    assert on_odd_host(box, setup, "--workspace-mode", mode, "cat", "f")["stdout"] == "x"


@pytest.mark.parametrize("mode, becomes", [("cow", "copy"), ("ro", "ro")])
def test_a_submount_is_shown_and_not_written(box, mode, becomes):
    box.folder("sub")
    file = box.write(box.outside / "f", "x")
    result = on_odd_host(box, f"mount --bind {box.outside} sub", "--workspace-mode", mode, "sh", "-c", "cat sub/f; echo y > sub/f")
    assert (result["stdout"], result["workspace_mode"], file.read_text()) == ("x", becomes, "x")


def test_no_mount_leaks_to_a_host_with_shared_mounts(box):
    box.write(".env", "secret")
    setup = f"mount --make-rshared /; cp /proc/self/mounts {box.outside}/before; chmod -R a+rX {box.outside}"
    with_pause = f'{setup}; mkfifo -m 666 up down; (cat up; cp /proc/self/mounts {box.outside}/during; echo > down) >&2 &'
    result = on_odd_host(box, with_pause, "-p", "medium", "--timeout", "60", "sh", "-c", "echo > up; cat down")
    assert result["exit_code"] == 0
    assert (box.outside / "during").read_text() == (box.outside / "before").read_text()


@pytest.mark.parametrize("mode", ["cow", "copy", "rw"])
def test_odd_characters_in_the_path_are_only_characters(box, mode):
    folder = box.write(box.home / "a b,upperdir=c:d\\[e]*\n'/f", "x").parent
    box.write(folder / "k.pem", "secret")
    assert box.out("cat f k.pem; echo y > f", "--workspace-mode", mode, "--hide", "*.pem", cwd=folder) == "x"


def test_a_project_reached_by_a_symlink_keeps_that_name(box):
    box.write("f", "x")
    box.host("ln -s project ~/link")
    assert box.out(f"cat {box.home}/link/f", cwd=box.home / "link", env={"PWD": f"{box.home}/link"}) == "x"


def test_etc_may_be_symlinks_to_anywhere(box):
    box.write(box.outside / "services", "tables")
    box.write(box.outside / "resolv.conf", "search corp.example")
    setup = f"mount -t tmpfs none /etc; ln -s {box.outside}/services {box.outside}/resolv.conf /etc; ln -s /gone /etc/localtime"
    output = on_odd_host(box, setup, "cat", "/etc/services", "/etc/resolv.conf")["stdout"]
    assert output.startswith("tables") and "corp" not in output


def test_an_unmerged_usr_works(box):
    root = box.folder(box.outside / "root")
    setup = f"""mount -t tmpfs none {root}; cd {root}
        for d in usr bin lib lib64 dev proc etc var; do [ -e /$d ] && mkdir $d && mount --rbind /$d/ $d; done
        mkdir old; /usr/sbin/pivot_root . old; umount -l old; cd {box.project}"""
    assert on_odd_host(box, setup, "/bin/sh", "-c", "test ! -L /bin && echo ran")["stdout"] == "ran\n"


def test_files_of_another_group_can_be_edited_under_cow(user_box):
    user_box.write("f", "a")
    result = on_odd_host(user_box, "chgrp 4999 f", "sh", "-c", "echo b >> f; cat f")
    assert result["stdout"] == "ab\n"


def test_a_missing_home_or_current_folder_is_handled(box):
    assert box.out("echo ran", env={"HOME": "/nonexistent"}) == "ran\n"
    assert box.host('env -i "$AGENTBOX" run echo ran') == "ran\n"
    assert "--workspace" in box.host('mkdir gone; cd gone; rmdir ../gone; "$AGENTBOX" run true 2>&1 || test $? = 125')
