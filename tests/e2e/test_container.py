"""agentbox inside a container that runc starts with Docker's defaults."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from harness import PATIENCE

pytestmark = [
    pytest.mark.guest,
    pytest.mark.skipif(
        "AGENTBOX_TEST_GUEST" not in os.environ,
        reason="runc changes the machine's cgroups and mounts: run scripts/test-guest",
    ),
]

OPTIONS = ["seccomp=unconfined", "apparmor=unconfined", "systempaths=unconfined"]
CAPABILITIES = [
    f"CAP_{name}"
    for name in """AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE NET_RAW SETFCAP SETGID
    SETPCAP SETUID SYS_CHROOT""".split()
]
MASKED = "acpi asound kcore keys latency_stats sched_debug scsi timer_list timer_stats".split()
READ_ONLY = "bus fs irq sys sysrq-trigger".split()
# Debian's seccomp.json is Podman's, which allows these to any container. Docker does not.
DENIED_BY_DOCKER_ONLY = set(
    """clone clone3 fsconfig fsmount fsopen fspick get_mempolicy keyctl mbind mount mount_setattr move_mount
    open_tree pidfd_getfd pivot_root reboot set_mempolicy setns syslog umount umount2 unshare""".split()
)
NAMESPACE_FLAGS = 0x7E020000
# Docker's own profile is in no Debian package that the guest has. This keeps the rule that matters here.
APPARMOR_PROFILE = """
profile docker-default flags=(attach_disconnected, mediate_deleted) {
  network, capability, file, umount, signal, ptrace,
  deny mount,
}
"""


def applies(rule):
    def matches(condition):
        return "amd64" in condition.get("arches", []) or set(condition.get("caps", [])) & set(CAPABILITIES)

    return (not rule["includes"] or matches(rule["includes"])) and not matches(rule["excludes"])


def seccomp_filter(engine):
    shipped = json.loads(Path("/usr/share/containers/seccomp.json").read_text())
    rules = [rule for rule in shipped["syscalls"] if applies(rule)]
    if engine == "podman":
        return {"defaultAction": "SCMP_ACT_ERRNO", "defaultErrnoRet": 38, "syscalls": rules}
    rules = [rule for rule in rules if rule["action"] == "SCMP_ACT_ALLOW"]  # all else is EPERM
    rules = [{**rule, "names": sorted(set(rule["names"]) - DENIED_BY_DOCKER_ONLY)} for rule in rules]
    no_namespaces = {"index": 0, "op": "SCMP_CMP_MASKED_EQ", "value": NAMESPACE_FLAGS, "valueTwo": 0}
    rules.append({"names": ["clone"], "action": "SCMP_ACT_ALLOW", "args": [no_namespaces]})
    rules.append({"names": ["clone3"], "action": "SCMP_ACT_ERRNO", "errnoRet": 38})
    return {"defaultAction": "SCMP_ACT_ERRNO", "syscalls": rules}


@pytest.fixture(scope="module", autouse=True)
def docker_default():
    subprocess.run(["apparmor_parser", "-rK"], input=APPARMOR_PROFILE, text=True, check=True, timeout=PATIENCE)


def mount(destination, kind, *options, source=None):
    return {"destination": str(destination), "type": kind, "source": str(source or kind), "options": options}


def in_container(box, script, options=(), engine="docker", cgroups="ro"):
    """Runs a shell line as the caller, in an image that holds this machine's root and the caller's home."""
    bundle = box.folder(box.outside / f"bundle-{len(list(box.outside.iterdir()))}")
    root, upper, work = (bundle / name for name in ("root", "upper", "work"))
    for folder in root, upper, work:
        folder.mkdir()
    subprocess.run(["cp", "-a", box.home, upper / "home"], check=True)
    capabilities = {kind: CAPABILITIES for kind in ("bounding", "effective", "permitted")}
    process = {
        "args": ["sh", "-c", script],
        "cwd": "/home/project",
        "env": ["PATH=/opt:/usr/bin:/bin", "HOME=/home"],
        "user": {"uid": box.uid, "gid": box.gid},
        "capabilities": capabilities,
    }
    linux = {"namespaces": [{"type": kind} for kind in ("pid", "network", "ipc", "uts", "mount", "cgroup")]}
    if "seccomp=unconfined" not in options:
        linux["seccomp"] = seccomp_filter(engine)
    if "apparmor=unconfined" not in options:
        process["apparmorProfile"] = "docker-default"
    if "systempaths=unconfined" not in options:
        linux["maskedPaths"] = [f"/proc/{name}" for name in MASKED] + ["/sys/firmware"]
        linux["readonlyPaths"] = [f"/proc/{name}" for name in READ_ONLY]
    mounts = [
        mount("/proc", "proc", "nosuid", "noexec", "nodev"),
        mount("/dev", "tmpfs", "nosuid", "mode=755"),
        mount("/dev/pts", "devpts", "nosuid", "noexec", "newinstance", "ptmxmode=0666", "mode=0620", "gid=5"),
        mount("/dev/shm", "tmpfs", "nosuid", "noexec", "nodev", "mode=1777", "size=64m"),
        mount("/sys", "sysfs", "nosuid", "noexec", "nodev", "ro"),
        mount("/sys/fs/cgroup", "cgroup", "nosuid", "noexec", "nodev", cgroups),
        mount("/opt/agentbox", "bind", "bind", "ro", source=box.binary),
        *(mount(path, "bind", "bind", source=path) for path in ("/etc/hosts", "/etc/hostname")),
    ]
    config = {"ociVersion": "1.0.2", "root": {"path": "root"}, "process": process, "mounts": mounts, "linux": linux}
    (bundle / "config.json").write_text(json.dumps(config))
    start = f"mount -t overlay -o lowerdir=/,upperdir={upper},workdir={work} image root && runc run {box.top.name}"
    return subprocess.run(
        ["unshare", "--mount", "sh", "-c", start], cwd=bundle, input="", capture_output=True, text=True, timeout=PATIENCE
    )


def results(done):
    assert done.stdout, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_low_works_and_contains_in_default_docker(box):
    box.write("notes", "readable\n")
    box.write(".env", "secret\n")
    attempts = "cat notes .env; chmod 600 notes && echo changed; touch new && echo written"
    done = in_container(box, f"agentbox run -p low sh -c '{attempts}'; echo control; {attempts}")
    assert done.stdout.split() == ["readable", "control", "readable", "secret", "changed", "written"], done.stderr


def test_the_supervisor_holds_the_limits_in_default_docker(box):
    hog = "dd if=/dev/zero bs=64M count=1 | sleep 30"
    forks = "for n in 1 2 3 4 5 6 7 8; do sleep 30 & done"
    run = "agentbox run --json -p low"
    done = in_container(box, f"{run} --memory 32M sh -c '{hog}'; {run} --pids 4 sh -c '{forks}'; {run} sh -c '{forks}'")
    memory, processes, control = results(done)
    assert (memory["reason"], memory["layers"]["limits"]) == ("memory", "supervisor")
    assert "fork" in processes["stderr"] and "--pids" in done.stderr
    assert (control["exit_code"], control["stderr"]) == (0, "")


def test_high_is_refused_in_default_docker_with_the_remedy_that_doctor_gives(box):
    done = in_container(box, "agentbox run --json echo ran; agentbox doctor --json")
    refused, diagnosis = results(done)
    assert (refused["exit_code"], refused["stdout"], done.returncode) == (125, "", 1)
    for remedy in [f"--security-opt {option}" for option in OPTIONS] + ["--profile low"]:
        assert remedy in refused["error"]
    assert diagnosis["profiles"]["high"]["remedy"] == refused["error"]
    assert diagnosis["profiles"]["low"]["works"] and not diagnosis["mechanisms"]["namespaces"]["works"]


def test_high_works_with_the_documented_options(box):
    box.write("notes", "old\n")
    script = "agentbox run --json sh -c 'echo new >>notes; cat notes' && ! grep -q new notes"
    done = in_container(box, script, OPTIONS)
    (result,) = results(done)
    assert (result["stdout"], result["layers"]["namespaces"], done.returncode) == ("old\nnew\n", True, 0), result


@pytest.mark.parametrize("missing", OPTIONS)
def test_each_documented_option_is_needed_and_named(user_box, missing):
    done = in_container(user_box, "agentbox run echo ran", set(OPTIONS) - {missing})
    assert (done.returncode, done.stdout) == (125, "")
    assert f"--security-opt {missing}" in done.stderr


def test_under_podmans_laxer_filter_low_works_and_high_is_refused_with_the_options(user_box):
    script = "agentbox run -p low echo low; agentbox run echo high"
    done = in_container(user_box, script, ["apparmor=unconfined"], engine="podman")
    assert (done.returncode, done.stdout) == (125, "low\n")
    assert "--security-opt seccomp=unconfined" in done.stderr


@pytest.mark.parametrize("options, mechanism", [([], "supervisor"), (["seccomp=unconfined"], "cgroup2")])
def test_a_writable_cgroup_is_used_unless_the_filter_hides_clone3(root_box, options, mechanism):
    (result,) = results(in_container(root_box, "exec agentbox run --json -p low true", options, cgroups="rw"))
    assert (result["exit_code"], result["layers"]["limits"]) == (0, mechanism), result
