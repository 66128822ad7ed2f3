"""--device and --gpu with harmless nodes. tests/unit/devices_test.cpp plans the real and the dangerous ones."""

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


def test_hide_beats_a_devices_grant(user_box):
    flags = ["--device", "/dev/zero:/dev/a", "--device", "/dev/full:/dev/b", "--hide", "/dev/zero"]
    assert user_box.out("ls /dev/?", *flags) == "/dev/b\n"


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


def test_a_node_that_passes_the_network_rules_needs_the_flag(root_box):
    path = node(root_box, 0o666, number=(60, 0))  # with no driver, so its own name counts
    root_box.out("test -c /dev/sample", "--device", path)
    done = root_box.sh("true", "--device", path.rename(path.with_name("tap7")))
    assert done.returncode == 125 and "network rules; add --allow-sensitive" in done.stderr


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


# In a private mount namespace: a /dev whose GPUs are /dev/zero, and a driver that is a text file.
MADE_UP_GPU = """
mount -t tmpfs -o mode=755 none /dev; mount -t tmpfs -o mode=755 none /usr/local
mkdir -p /dev/dri /usr/local/nvidia/lib64; echo driver >/usr/local/nvidia/lib64/libcuda.so.1
mknod -m 666 /dev/null c 1 3; mknod -m 660 /dev/dri/renderD128 c 1 5
for name in nvidia0 nvidiactl nvidia-uvm nvidia-modeset; do mknod -m 666 /dev/$name c 1 5; done
exec "$@"
"""


def with_made_up_gpu(box, script, *flags):
    if glob.glob("/usr/lib*/**/libcuda.so.1") + glob.glob("/usr/lib*/libcuda.so.1"):
        pytest.skip("a real driver is installed")
    node(box, 0o600).unlink()  # skips where that cannot be done
    command = [box.binary, "run", *flags, "--", "sh", "-c", script]
    done = box.call("unshare", "--mount", "--propagation=private", "sh", "-ec", MADE_UP_GPU, "sh", *command)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_gpu_shows_the_compute_nodes_and_lends_a_root_the_driver(root_box):
    script = 'ls /dev/nv* /dev/dri/*; head -c2 /dev/nvidia0 | wc -c; cat "$LD_LIBRARY_PATH/libcuda.so.1"; :'
    flags = ["--rootfs", make_root(root_box)]
    assert with_made_up_gpu(root_box, script, *flags) == ["0"]
    seen = with_made_up_gpu(root_box, script, "--gpu", *flags)
    assert seen == ["/dev/nvidia-uvm", "/dev/nvidia0", "/dev/nvidiactl", "2", "driver"]


def test_gpu_lets_threads_be_named_and_keeps_the_rest_of_proc_read_only(root_box):
    script = """printf named >/proc/$$/task/$$/comm; cat /proc/$$/comm
                find /proc -path '/proc/[0-9]*' -prune -o -type f -writable -print
                findmnt -nro OPTIONS -T /proc/sys/kernel | cut -d, -f1"""
    assert with_made_up_gpu(root_box, script, "--noexec") == ["sh", "ro"]
    assert with_made_up_gpu(root_box, script, "--gpu") == ["named", "ro"]
