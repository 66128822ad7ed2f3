"""What only the virtual machine has. test_conformance.py holds it to the promises of every isolation.

A boot takes seconds under emulation, so each one here answers many questions.
"""

import json
import os
import re
import shutil
import subprocess
import time
from pathlib import Path

import pytest
from harness import REPOSITORY, require, wait_until
from processes import descendants, parse_status, status_of
from service_support import user_service  # noqa: F401

EMULATED = ["--set", "microvm.accel=tcg", "--set", "microvm.boot_timeout=5m"]
MICROVM = ["--isolation", "microvm", *EMULATED]
SYSTEM_KERNEL = Path("/var/lib/agentbox/kernel")
USER_KERNEL = Path(os.environ.get("XDG_DATA_HOME", Path.home() / ".local/share")) / "agentbox/kernel"
UNBOOTABLE = REPOSITORY / "tests/fixtures/kernel-v1"
LONG = {"timeout": 600}


@pytest.fixture
def kernel():
    require("qemu-system-x86_64")
    for folder in [SYSTEM_KERNEL, *([USER_KERNEL] if os.getuid() else [])]:
        if folder.exists():
            return folder
    pytest.skip("there is no guest kernel; run 'agentbox kernel prepare --system'")


@pytest.fixture
def vm(kernel):
    return [*MICROVM, "--set", f"microvm.kernel={kernel}"]


def unbootable(box):
    require("qemu-system-x86_64")
    folder = box.outside / "kernel"
    shutil.copytree(UNBOOTABLE, folder, dirs_exist_ok=True)
    return [*MICROVM, "--set", f"microvm.kernel={folder}"]


def with_mounts(box, mounts, *arguments):
    """Runs agentbox in a private mount namespace, after the shell line `mounts`."""
    require("unshare")
    script = f'{mounts}; exec "$@"'
    return box.call("unshare", "--map-root-user", "--mount", "sh", "-ec", script, "sh", box.binary, *arguments)


def test_without_kvm_critical_is_refused_with_the_choices_and_nothing_is_made(user_box):
    cpuinfo = user_box.write(user_box.outside / "cpuinfo", "flags\t\t: fpu svm_lock hypervisor\n")
    mounts = f"mount --bind {cpuinfo} /proc/cpuinfo"
    done = with_mounts(user_box, mounts, "run", "-p", "critical", "echo", "ran")
    assert (done.returncode, done.stdout) == (125, "")
    for words in ["KVM", "neither vmx nor svm", "--isolation gvisor", "--set microvm.accel=tcg"]:
        assert words in done.stderr
    assert not (user_box.home / ".local/share/agentbox/initrd").exists()

    diagnosis = json.loads(with_mounts(user_box, mounts, "doctor", "--json").stdout)
    assert "neither vmx nor svm" in diagnosis["mechanisms"]["kvm"]["remedy"]
    assert not diagnosis["profiles"]["critical"]["works"]


def test_a_missing_kernel_or_program_is_named_with_its_remedy_by_run_and_by_doctor(user_box):
    programs = [shutil.which(name) for name in ["qemu-system-x86_64", "runsc", "skopeo"]]
    blank = user_box.write(user_box.outside / "blank")
    mounts = "; ".join(["mount -t tmpfs none /var/lib", *(f"mount --bind {blank} {p}" for p in programs if p)])
    mechanisms = json.loads(with_mounts(user_box, mounts, "doctor", "--json").stdout)["mechanisms"]
    remedies = {"guest kernel": "agentbox kernel prepare", "qemu": "qemu-system-x86", "runsc": "runsc", "skopeo": "skopeo"}
    for name, remedy in remedies.items():
        assert not mechanisms[name]["works"] and remedy in mechanisms[name]["remedy"]

    for name, flags in [("guest kernel", MICROVM), ("qemu", unbootable(user_box))]:
        done = with_mounts(user_box, mounts, "run", *flags, "true")
        assert (done.returncode, done.stderr) == (125, f"agentbox: {mechanisms[name]['remedy']}\n")


@pytest.mark.parametrize(
    "flags, cause",
    [
        (["--memory", "64M"], "--memory 128M or more"),
        (["--strict"], "accel=tcg"),
        (["--set", "microvm.accel=hvf"], "kvm"),
        (["--set", "microvm.kernel=/no/such"], "agentbox kernel prepare --to"),
        (["--rw", "../../outside"], "writable"),
        (["--rw", "../../outside/kernel/modules"], "writable"),
        (["--set", "microvm.boot_timeout=none"], "give a duration"),
    ],
)
def test_what_cannot_be_had_is_refused_before_any_boot(user_box, flags, cause):
    done = user_box.run(*unbootable(user_box), *flags, "true")
    assert done.returncode == 125 and cause in done.stderr


def test_a_kernel_that_cannot_boot_is_reported_in_qemus_words(box):
    result = box.result(*unbootable(box), "true")
    assert (result["exit_code"], result["reason"]) == (125, "setup_error")
    assert "while it was booting" in result["error"] and "qemu" in result["error"]


def test_the_workspace_cannot_choose_the_kernel(user_box):
    flags = unbootable(user_box)
    shutil.copytree(UNBOOTABLE, user_box.project / "copy")
    (user_box.project / "link").symlink_to(user_box.outside / "kernel")
    for name in ["copy", "link"]:
        done = user_box.run(*flags, "--set", f"microvm.kernel={name}", "true")
        assert done.returncode == 125 and "keep the kernel elsewhere" in done.stderr
    assert "while it was booting" in user_box.run(*flags, "true").stderr


def test_a_link_among_the_modules_puts_no_file_of_the_callers_in_the_ram_disk(user_box):
    flags = unbootable(user_box)
    module = user_box.outside / "kernel/modules/9p.ko"
    module.unlink()
    module.symlink_to(user_box.write(user_box.home / "diary", "private"))
    done = user_box.run(*flags, "true")
    assert done.returncode == 125 and "9p.ko, which is a symlink" in done.stderr
    assert not (user_box.home / ".local/share/agentbox/initrd").exists()


def test_nothing_is_booted_that_another_user_could_have_written(user_box):
    flags = unbootable(user_box)
    assert "while it was booting" in user_box.run(*flags, "true").stderr
    kernel, cache = user_box.outside / "kernel", user_box.home / ".local/share/agentbox/initrd"
    parts = [kernel / name for name in ["", "kernel", "manifest", "modules", "modules/9p.ko"]]
    for path in [cache, *cache.iterdir(), *parts]:
        before = path.stat()
        path.chmod(before.st_mode | 0o002)
        assert f"{path}, which others can write to" in user_box.run(*flags, "true").stderr
        path.chmod(before.st_mode)
    if os.getuid() == 0:
        os.chown(kernel / "kernel", user_box.uid + 1, -1)
        assert "belongs to another user" in user_box.run(*flags, "true").stderr


def test_a_boot_is_bounded(user_box, vm):
    done = user_box.run(*vm, "--set", "microvm.boot_timeout=50ms", "true")
    assert done.returncode == 125 and "did not boot within 50ms" in done.stderr


def test_the_ram_disk_is_made_once_for_a_binary_and_kernel_and_old_ones_go(user_box):
    flags = unbootable(user_box)
    cache = user_box.home / ".local/share/agentbox/initrd"
    stale, recent = user_box.write(cache / "stale.cpio"), user_box.write(cache / "recent.cpio")
    os.utime(stale, (0, 0))

    def disks():
        return {path.name: path.stat().st_ino for path in cache.iterdir() if path != recent}

    for run in [user_box.start(*flags, "true") for _ in range(3)]:
        assert "while it was booting" in run.communicate(timeout=120)[1]
    first = disks()
    assert len(first) == 1 and recent.exists() and not stale.exists()
    assert b"in place of 9pnet" in (cache / next(iter(first))).read_bytes()
    user_box.run(*flags, "true")
    assert disks() == first

    (user_box.outside / "kernel/modules/9p.ko").write_text("another release")
    user_box.run(*flags, "true")
    user_box.binary = shutil.copy(user_box.binary, user_box.outside)
    user_box.run(*flags, "true")
    assert len(disks()) == 3

    shown = user_box.out(f"ls -A {cache.parent} {cache.parent.parent}", "--ro", cache.parent.parent)
    assert "agentbox" in shown and "initrd" not in shown


FACTS = r"""
import errno, json, mmap, os, socket, subprocess, sys, tempfile, time
def outcome(action):
    try:
        action()
        return "ok"
    except OSError as error:
        return errno.errorcode[error.errno]
def run_copy(folder):
    with open(f"{folder}/tool", "w") as tool:
        tool.write("#!/bin/sh\n")
    os.chmod(tool.name, 0o755)
    return outcome(lambda: subprocess.run([tool.name], check=True))
def use_temporary_files():
    with tempfile.TemporaryFile() as file:
        file.truncate(4096)
    socket.socket(socket.AF_UNIX).bind(tempfile.mkdtemp() + "/socket")
with open("mapped", "w+b") as file:
    file.truncate(5)
    mapping = mmap.mmap(file.fileno(), 5)
    mapping[:] = b"by me"
print(json.dumps({
    "release": os.uname().release, "name": socket.gethostname(), "uid": os.getuid(), "time": time.time(),
    "cpus": os.cpu_count(), "memory": os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE"),
    "status": open("/proc/self/status").read(), "interfaces": open("/proc/net/dev").read(),
    "devices": sorted(os.listdir("/dev")), "processes": [p for p in os.listdir("/proc") if p.isdigit()],
    "entropy": outcome(lambda: os.getrandom(16, os.GRND_NONBLOCK)), "terminal": outcome(os.openpty),
    "temporary": outcome(use_temporary_files), "secret": open(".env").read(),
    "system": outcome(lambda: open("/usr/planted", "w")), "memfd": outcome(lambda: os.memfd_create("x")),
    "executed": [run_copy(folder) for folder in ["/workspace", sys.argv[1], "/tmp", "/dev/shm", os.environ["HOME"]]],
}), flush=True)
os._exit(0)  # with the mapping still dirty
"""


def test_critical_is_another_kernel_of_its_size_in_which_nothing_written_runs(box, kernel):
    box.write(".env", "TOKEN=secret")
    flags = ["-p", "critical", *EMULATED, "--set", f"microvm.kernel={kernel}", "--export", f"mapped:{box.outside}/mapped"]
    before = time.time()
    result = box.result(*flags, "--", "python3", "-c", FACTS, box.project, **LONG)
    assert result["exit_code"] == 0, result["stderr"] + result["notices"]
    facts = json.loads(result["stdout"])

    assert f"release {facts['release']}\n" in (kernel / "manifest").read_text()
    assert result["isolation"] == "microvm" and any("accel=tcg" in entry for entry in result["degraded"])
    assert facts["cpus"] == 1 and 400 << 20 < facts["memory"] <= 512 << 20
    assert before < facts["time"] < time.time() + 0.1
    assert (facts["name"], facts["uid"]) == ("agentbox", box.uid or 1000)
    status = parse_status(facts["status"])
    assert {int(status[name], 16) for name in ["CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb"]} == {0}
    assert (status["NoNewPrivs"], status["Seccomp"], facts["processes"]) == ("1", "2", [status["Pid"]])
    assert re.findall(r"(\w+):", facts["interfaces"]) == ["lo"]
    assert facts["devices"] == "fd full null ptmx pts random shm stderr stdin stdout tty urandom zero".split()
    assert [facts[name] for name in ["entropy", "terminal", "temporary"]] == ["ok"] * 3
    assert (facts["secret"], facts["system"]) == ("TOKEN=hidden-by-agentbox", "EROFS") and facts["memfd"] != "ok"
    assert facts["executed"] == ["EACCES"] * 5
    assert (box.outside / "mapped").read_bytes() == b"by me"


def test_qemu_is_confined_and_the_guest_follows_the_hosts_files(box, vm):
    box.write("note", "old")
    box.write("gone")
    shown = box.folder(box.outside / "shown")
    box.write(shown / "note", "old")
    script = f"""cat note {shown}/note; ls; cp /bin/true . && ./true && echo ready; read -r _
        cat note {shown}/note; ls; nproc"""
    flags = ["--workspace-mode", "rw", "--ro", shown, "--memory", "128M", "--cpus", "none"]
    run = box.start(*vm, *flags, "--", "sh", "-c", script, stdin=subprocess.PIPE)
    try:
        assert [run.stdout.readline() for _ in range(3)] == ["oldoldgone\n", "note\n", "ready\n"]
        [qemu] = [p for p in descendants(run.pid) if status_of(p).get("Name", "").startswith("qemu")]
        process = Path(f"/proc/{qemu}")
        status = status_of(qemu)
        assert (int(status["CapEff"], 16), status["NoNewPrivs"]) == (0, "1") and int(status["Seccomp_filters"]) >= 2
        assert status["Uid"].split()[0] != "0" and (process / "environ").read_bytes() == b""
        assert re.findall(r"(\w+):", (process / "net/dev").read_text()) == ["lo"]
        mounts = {line.split()[4]: line.split()[5].split(",") for line in (process / "mountinfo").open()}
        writable = {place for place, options in mounts.items() if "rw" in options and not place.startswith("/dev")}
        assert all(place.startswith("/guest/") for place in writable - {"/monitor/pts"}), writable
        assert "ro" in mounts[f"/guest{shown}"] and "ro" in mounts["/guest/usr"] and "/home" not in mounts

        for folder in [box.project, shown]:
            box.write(folder / "next", "newer").rename(folder / "note")
        (box.project / "gone").unlink()
        output, errors = run.communicate("\n", **LONG)
    finally:
        run.kill()
    assert (run.returncode, output) == (0, f"newernewernote\ntrue\n{len(os.sched_getaffinity(0))}\n"), errors
    wait_until(lambda: not process.exists())


def test_a_named_machine_follows_the_host_runs_a_process_pool_and_tells_of_its_server(user_service, vm):
    user_service.box.host("mkdir d; echo old | tee f d/old")
    user_service.start(*vm, **LONG)
    assert user_service.out("cat f d/*; test ! -e created") == "old\nold\n"
    user_service.box.host("echo new > t; mv t f; rm -r d; mkdir d; echo new | tee created d/new")
    assert user_service.out("cat f d/* created") == "new\n" * 3
    code = """import multiprocessing as m, socket, sys
print(m.get_context("spawn").Pool(2).map(abs, [1, -2]))
s = socket.create_server(("", 8123)); sys.stdin.readline()"""
    with user_service.spawn(f"python3 -c '{code}'", "--timeout", "5m", stdin=subprocess.PIPE) as server:
        assert "--publish 8123" in server.stderr.readline()
        assert server.communicate("\n")[0] == "[1, 2]\n"
