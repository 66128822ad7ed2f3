"""--device with harmless nodes. tests/unit/devices_test.cpp plans --gpu and the dangerous ones."""

import glob
import os
import stat

import pytest
from image_support import make_root


def node(box, mode, kind=stat.S_IFCHR, number=(1, 5)):
    """A node of our own, by default another /dev/zero."""
    if os.getuid() != 0 or os.statvfs(box.outside).f_flag & os.ST_NODEV:
        pytest.skip("device nodes cannot be made here")
    path = box.outside / "sample"
    os.mknod(path, kind, os.makedev(*number))
    path.chmod(mode)
    return path


def test_a_device_is_there_only_once_granted(box):
    script = "head -c3 /dev/sub/sample | wc -c; echo x >/dev/sub/sample && echo written; :"
    assert box.out(script) == "0\n"
    assert box.out(script, "--device", "/dev/zero:/dev/sub/sample") == "3\nwritten\n"
    assert box.out(script, "--device", "/dev/zero:/dev/sub/sample", "--rootfs", make_root(box)) == "3\nwritten\n"


def test_a_granted_device_takes_ioctls(box):
    code = "import fcntl; print(len(fcntl.ioctl(open('/dev/sample'), 0x80045200, bytes(4))))"  # RNDGETENTCNT
    assert box.python(code, "--device", node(box, 0o666, number=(1, 9))).stdout == "4\n"


def test_a_node_that_the_sandbox_cannot_open_is_explained(box):
    path = node(box, 0o660)
    done = box.sh("echo ran", "--device", path)
    assert (done.returncode, done.stdout) == (125, "")
    assert ("setfacl -m u:" if box.is_root else "join the group") in done.stderr
    path.chmod(0o666)
    assert box.out("head -c1 /dev/sample | wc -c", "--device", path) == "1\n"


def test_a_block_device_needs_the_flag(box):
    path = node(box, 0o666, stat.S_IFBLK, (60, 0))  # a number for local experiments, with no driver
    done = box.sh("test -b /dev/sample", "--device", path)
    assert done.returncode == 125 and "storage; add --allow-sensitive" in done.stderr
    box.out("test -b /dev/sample", "--device", path, "--allow-sensitive")


def test_what_cannot_be_a_device_is_refused_with_the_reason(user_box):
    box = user_box
    (box.project / "planted").symlink_to("/dev/zero")
    for flags, reason in [
        (["--device", "/dev/no-such-node"], "does not exist"),
        (["--device", box.write("file")], "not a device node"),
        (["--device", "planted"], "symlink in the workspace"),
        (["--device", "/dev/zero:/tmp/zero"], "under /dev"),
        (["--device", "/dev/zero:/dev/pts/9"], "under /dev"),
        (["--device", "/dev/zero:/dev/null/below"], "is no folder"),
        (["--device", "/dev/zero", "-p", "low"], "not supported under process isolation"),
        (["--ro", "/dev/zero"], "use --device"),
    ]:
        done = box.sh("echo ran", *flags)
        assert (done.returncode, done.stdout) == (125, "") and reason in done.stderr, done.stderr


@pytest.mark.skipif(bool(glob.glob("/dev/nvidia0") + glob.glob("/dev/dri/renderD*")), reason="there is a GPU")
def test_gpu_without_one_says_so(user_box):
    done = user_box.sh("echo ran", "--gpu")
    assert done.returncode == 125 and "no /dev/nvidia0 or /dev/dri/renderD*" in done.stderr
