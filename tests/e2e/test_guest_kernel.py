"""`agentbox kernel`, on small made-up packages. test_microvm.py boots a real one."""

import gzip
import io
import json
import lzma
import os
import shutil
import struct
import subprocess
import tarfile

import pytest
from harness import PATIENCE, REPOSITORY, require

RELEASE = "6.1.0-test"
DRIVERS = ["virtio_ring", "virtio", "virtio_mmio", "virtio_console", "virtio_rng", "9pnet", "9pnet_virtio", "9p"]


def elf(pvh=True):
    note = struct.pack("<III4sQ", 4, 8, 18 if pvh else 1, b"Xen\0", 0)
    header = b"\x7fELF\2\1\1" + bytes(9) + struct.pack("<HHIQQQIHHHHHH", 2, 62, 1, 0, 64, 0, 0, 64, 56, 1, 0, 0, 0)
    return header + struct.pack("<IIQQQQQQ", 4, 0, 120, 0, 0, len(note), len(note), 4) + note


def bzimage(plain, compress=lzma.compress):
    payload = compress(plain) + (b"" if compress is gzip.compress else struct.pack("<I", len(plain)))
    setup = bytearray(1024)
    setup[0x1F1] = 1
    setup[0x202:0x206] = b"HdrS"
    struct.pack_into("<II", setup, 0x248, 0, len(payload))
    return bytes(setup) + payload


def files_of(release=RELEASE, drivers=DRIVERS, image=None):
    files = {f"boot/vmlinuz-{release}": image or bzimage(elf())}
    for name in [*drivers, "ext4"]:
        files[f"lib/modules/{release}/kernel/{name.replace('_rng', '-rng')}.ko.xz"] = lzma.compress(name.encode())
    return files


def deb(files):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w:xz") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo("./" + name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    members = {"debian-binary": b"2.0\n", "data.tar.xz": data.getvalue()}
    return b"!<arch>\n" + b"".join(
        f"{name:16}{0:<12}{0:<6}{0:<6}{100644:<8}{len(body):<10}`\n".encode() + body + b"\n" * (len(body) % 2)
        for name, body in members.items()
    )


def store(box):
    return box.home / ".local/share/agentbox/kernel"


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def prepare(box, *arguments, **options):
    done = box.agentbox("kernel", "prepare", "--json", *arguments, **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def users_kernels(box):
    listed = json.loads(box.agentbox("kernel", "list", "--json").stdout)["kernels"]
    return [entry for entry in listed if entry["scope"] == "user"]


@pytest.fixture
def apt(user_box):
    """Stands in for apt. The file that it gives holds a line for each download."""
    log = user_box.outside / "downloads"
    package = user_box.write(user_box.outside / "kernel.deb", deb(files_of()))
    user_box.write(user_box.outside / "version", "6.1.9-1")
    depends = f"""#!/bin/sh
        case $3 in
            --) echo Version: $(cat {user_box.outside}/version) ;;
            linux-image-amd64) printf '%s\\n  Depends: linux-image-{RELEASE}\\n' $3 ;;
            linux-image-{RELEASE}) printf '%s\\n  Depends: kmod\\n  Conflicts: linux-image-other\\n' $3 ;;
            *) exit 100 ;;
        esac"""
    user_box.write(user_box.home / ".local/bin/apt-cache", depends, 0o755)
    user_box.write(user_box.home / ".local/bin/apt-get", f'#!/bin/sh\necho "$*" >>{log}; cp {package} .', 0o755)
    return log


def test_only_the_unpacked_kernel_and_the_needed_modules_are_kept(box):
    assert prepare(box, box.write("k.deb", deb(files_of()))) == {
        "schema": 1,
        "release": RELEASE,
        "folder": str(store(box)),
        "changed": True,
    }
    manifest = f"agentbox-kernel 1\nrelease {RELEASE}\n" + "".join(f"module {name}\n" for name in DRIVERS) + "origin files\n"
    assert contents(store(box)) == {
        "manifest": manifest.encode(),
        "kernel": elf(),
        **{f"modules/{name}.ko": name.encode() for name in DRIVERS},
    }
    assert os.listdir(store(box).parent) == ["kernel"]


def test_a_gzip_kernel_is_unpacked_too_and_one_without_pvh_is_kept_whole(user_box):
    without = bzimage(elf(pvh=False))
    for image, kept in [(bzimage(elf(), gzip.compress), elf()), (without, without)]:
        prepare(user_box, user_box.write("k.deb", deb(files_of(image=image))))
        assert (store(user_box) / "kernel").read_bytes() == kept


def test_an_installed_kernel_gives_what_its_package_gives(user_box):
    for name, content in files_of().items():
        user_box.write(f"system/{name}", content)
    (user_box.project / "vmlinuz").symlink_to(f"system/boot/vmlinuz-{RELEASE}")
    prepare(user_box, "vmlinuz", "--to", "installed")
    prepare(user_box, user_box.write("k.deb", deb(files_of())))
    assert contents(user_box.project / "installed") == contents(store(user_box))


def test_modules_may_come_in_another_package_or_be_built_in(user_box):
    files = files_of(drivers=DRIVERS[:-1])
    image = {name: files.pop(name) for name in [f"boot/vmlinuz-{RELEASE}"]}
    files[f"lib/modules/{RELEASE}/modules.builtin"] = b"kernel/fs/9p/9p.ko\n"
    prepare(user_box, user_box.write("modules.deb", deb(files)), user_box.write("image.deb", deb(image)))
    assert sorted(os.listdir(store(user_box) / "modules")) == sorted(f"{name}.ko" for name in DRIVERS[:-1])


def test_the_package_is_downloaded_once_unless_an_update_is_asked_for(user_box, apt):
    assert [prepare(user_box, *flags)["changed"] for flags in [[], [], ["--update"]]] == [True, False, True]
    downloads = apt.read_text().splitlines()
    assert len(downloads) == 2 and downloads[0].endswith(f"download -- linux-image-amd64 linux-image-{RELEASE}")
    assert os.listdir(store(user_box).parent) == ["kernel"]


def publish_fix(box, version):
    box.write(box.outside / "version", version)
    box.write(box.outside / "kernel.deb", deb(files_of(image=bzimage(elf() + version.encode()))))


def test_prepare_fetches_a_later_version_of_the_package_but_no_earlier_one(user_box, apt):
    prepare(user_box)
    for version, changes in [("6.1.10-1", True), ("6.1.10-1", False), ("6.1.8-1", False)]:
        publish_fix(user_box, version)
        assert prepare(user_box)["changed"] == changes
    assert (store(user_box) / "kernel").read_bytes().endswith(b"6.1.10-1")


def on_own_host(box, *arguments):
    """agentbox, where the stand-ins are the system's apt, and its lists and kernels lie in `outside`."""
    if os.getuid() != 0:
        pytest.skip("replacing the system's apt in a private mount namespace needs root")
    require("unshare", "apt-get", "qemu-system-x86_64")
    mounts = {f"/usr/bin/{name}": box.home / ".local/bin" / name for name in ["apt-get", "apt-cache"]}
    mounts |= {"/var/lib/apt/lists": box.folder(box.outside / "lists"), "/boot": box.folder(box.outside / "boot")}
    script = f"mount -t overlay -o lowerdir={box.outside}/lib:/usr/lib none /usr/lib\n" if (box.outside / "lib").exists() else ""
    script += "".join(f"mount --bind {source} {target}\n" for target, source in mounts.items())
    script += f'exec setpriv --reuid {box.uid} --regid {box.gid} --clear-groups "$@"'
    command = ["unshare", "-m", "--propagation", "private", "sh", "-ec", script, "sh", box.binary, *arguments]
    return subprocess.run(command, env=box.env, cwd=box.project, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=PATIENCE)


# --strict refuses emulation, and names all that is degraded, so nothing has to boot.
UP_TO_THE_BOOT = ["run", "--isolation", "microvm", "--set", "microvm.accel=tcg", "--strict", "true"]


def test_a_run_refreshes_the_kernel_once_the_hosts_lists_have_a_later_one(user_box, apt):
    box = user_box
    prepare(box)
    assert "--strict refuses" in on_own_host(box, *UP_TO_THE_BOOT).stderr
    assert len(apt.read_text().splitlines()) == 1
    publish_fix(box, "6.1.10-1")
    box.write(box.outside / "lists/Packages")
    for _ in range(2):
        assert "refreshed" not in on_own_host(box, *UP_TO_THE_BOOT).stderr
    assert (store(box) / "kernel").read_bytes().endswith(b"6.1.10-1")
    assert len(apt.read_text().splitlines()) == 2


def test_a_refresh_that_fails_is_degraded_and_is_not_tried_at_every_run(user_box, apt):
    prepare(user_box)
    publish_fix(user_box, "6.1.10-1")
    user_box.write(user_box.outside / "kernel.deb", "!<arch>\n")
    for _ in range(2):
        assert f"kernel {RELEASE} could not be refreshed" in on_own_host(user_box, *UP_TO_THE_BOOT).stderr
    assert len(apt.read_text().splitlines()) == 2 and (store(user_box) / "kernel").read_bytes() == elf()


def test_a_store_that_records_no_origin_is_refreshed_too(user_box, apt):
    shutil.copytree(REPOSITORY / "tests/fixtures/kernel-v1", user_box.folder(store(user_box)), dirs_exist_ok=True)
    for path in [store(user_box), *store(user_box).rglob("*")]:
        user_box.own(path)
    (store(user_box) / "manifest").write_text("agentbox-kernel 1\nrelease 6.0.0-9-amd64\nmodule 9p\n")
    on_own_host(user_box, *UP_TO_THE_BOOT)
    assert users_kernels(user_box)[0]["release"] == RELEASE


def test_a_kernel_from_boot_follows_its_flavour_there_and_one_from_elsewhere_stays(user_box, apt):
    box = user_box

    def install(release):
        for name, content in files_of(release).items():
            box.write(box.outside / name, content)

    install("6.1.0-9-amd64")
    assert on_own_host(box, "kernel", "prepare", "/boot/vmlinuz-6.1.0-9-amd64").returncode == 0
    install("6.1.0-10-amd64")
    install("6.1.0-11-cloud-amd64")
    on_own_host(box, *UP_TO_THE_BOOT)
    assert users_kernels(box)[0]["release"] == "6.1.0-10-amd64"
    prepare(box, box.write("k.deb", deb(files_of("6.0.0-1-amd64"))))
    on_own_host(box, *UP_TO_THE_BOOT)
    assert users_kernels(box)[0]["release"] == "6.0.0-1-amd64" and not apt.exists()


def test_a_damaged_kernel_is_reported_and_then_replaced(user_box, apt):
    prepare(user_box)
    (store(user_box) / "modules/9p.ko").unlink()
    assert "lacks 9p.ko" in users_kernels(user_box)[0]["error"]
    assert prepare(user_box)["changed"] and users_kernels(user_box)[0]["error"] is None


def test_an_unknown_package_and_a_host_without_apt_get_their_remedies(user_box, apt):
    done = user_box.agentbox("kernel", "prepare", "--package", "linux-image-none")
    assert done.returncode == 125 and "apt-get update" in done.stderr
    done = user_box.agentbox("kernel", "prepare", env={"PATH": str(user_box.outside)})
    assert done.returncode == 125 and "/boot/vmlinuz-" in done.stderr


BAD_SOURCES = {
    "cloud kernel": (lambda: deb(files_of(drivers=DRIVERS[:5])), "lacks the driver 9pnet"),
    "no kernel": (lambda: deb({"usr/share/doc/copyright": b"text"}), "no boot/vmlinuz-RELEASE"),
    "two kernels": (lambda: deb({**files_of(), **files_of("6.2.0")}), "two kernels"),
    "not a kernel": (lambda: deb(files_of(image=b"MZ" * 999)), "no x86-64 Linux kernel"),
    "kernel cut short": (lambda: deb(files_of(image=bzimage(elf())[:-9])), "cut short"),
    "package cut short": (lambda: deb(files_of())[:-200], "cannot use the package"),
    "escape in the release": (lambda: deb(files_of("6\x1b[2J")), "no kernel release"),
    "no package": (lambda: b"<html>404</html>", "neither a .deb"),
    "empty": (lambda: b"", "neither a .deb"),
}


@pytest.mark.parametrize("kind", BAD_SOURCES)
def test_a_bad_source_is_explained_and_leaves_the_old_kernel(user_box, kind):
    prepare(user_box, user_box.write("good.deb", deb(files_of())))
    before = contents(store(user_box).parent)
    make, cause = BAD_SOURCES[kind]
    done = user_box.agentbox("kernel", "prepare", user_box.write("bad.deb", make()))
    assert done.returncode == 125 and cause in done.stderr and "\x1b" not in done.stderr
    assert contents(store(user_box).parent) == before


def test_a_folder_with_other_files_is_never_replaced(user_box):
    user_box.write("mine/manifest", "cargo")
    user_box.write("mine/notes", "precious")
    done = user_box.agentbox("kernel", "prepare", "--to", "mine", user_box.write("k.deb", deb(files_of())))
    assert done.returncode == 125 and "would be replaced" in done.stderr
    assert contents(user_box.project / "mine") == {"manifest": b"cargo", "notes": b"precious"}


def test_parallel_calls_leave_one_whole_kernel_and_clear_what_a_killed_one_left(user_box):
    user_box.write(store(user_box).parent / ".kernel.partial/kernel", "half")
    package = user_box.write("k.deb", deb(files_of()))
    calls = [user_box.popen(user_box.binary, "kernel", "prepare", package) for _ in range(4)]
    assert [(call.communicate(timeout=120), call.returncode)[1] for call in calls] == [0] * 4
    assert os.listdir(store(user_box).parent) == ["kernel"] and users_kernels(user_box)[0]["release"] == RELEASE


def test_the_kernel_for_all_is_readable_by_all_whatever_the_umask(user_box):
    require("unshare")
    script = """mount -t tmpfs private /var/lib; umask 077
        "$0" kernel prepare --system "$1" >&2; "$0" kernel list
        find /var/lib/agentbox ! -perm -o=r; "$0" kernel rm --system; ls -A /var/lib/agentbox"""
    package = user_box.write("k.deb", deb(files_of()))
    done = user_box.call("unshare", "--map-root-user", "--mount", "sh", "-ec", script, user_box.binary, package)
    assert (done.returncode, done.stdout.split()) == (0, ["system", RELEASE, "/var/lib/agentbox/kernel"]), done.stderr


def test_an_ordinary_user_is_told_that_system_needs_root_before_any_download(user_box, apt):
    done = user_box.agentbox("kernel", "prepare", "--system", "--update")
    assert done.returncode == 125 and "as root" in done.stderr and not apt.exists()


def test_format_1_is_read_and_a_later_one_is_refused(user_box):
    shutil.copytree(REPOSITORY / "tests/fixtures/kernel-v1", user_box.folder(store(user_box)), dirs_exist_ok=True)
    assert users_kernels(user_box) == [
        {"scope": "user", "folder": str(store(user_box)), "release": "6.1.0-fixture", "error": None}
    ]
    (store(user_box) / "manifest").write_text("agentbox-kernel 2\n")
    assert "format 2" in users_kernels(user_box)[0]["error"]


@pytest.mark.parametrize(
    "arguments, cause",
    [
        ([], "prepare, list or rm"),
        (["prepar"], "did you mean 'prepare'"),
        (["rm"], "there is no kernel"),
        (["list", "--update"], "does not take --update"),
        (["prepare", "--system", "--to", "x"], "exclude each other"),
        (["prepare", "missing.deb"], "No such file"),
        (["prepare", "."], "is no file"),
    ],
)
def test_a_wrong_call_says_what_is_wrong(user_box, arguments, cause):
    done = user_box.agentbox("kernel", *arguments)
    assert (done.returncode, done.stdout) == (125, "") and cause in done.stderr
