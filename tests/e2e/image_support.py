"""Roots and images for tests: a static shell, archives made by hand, and a real Debian."""

import fcntl
import gzip
import hashlib
import io
import json
import os
import platform
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest
from harness import BUILD, SYSTEM_PATH, require

ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())
APPLETS = "sh cat ls echo env id test touch stat mkdir wc head readlink sleep wget cp chmod".split()


def busybox():
    require("busybox")
    program = Path(shutil.which("busybox", path=SYSTEM_PATH)).read_bytes()
    if b"/ld-linux" in program[:4096]:
        pytest.skip("busybox is not static; install busybox-static")
    return program


def make_root(box, name="root"):
    """A folder of the caller's with busybox in /bin."""
    root = box.folder(box.outside / name)
    box.write(root / "bin/busybox", busybox(), 0o755)
    for applet in APPLETS:
        link(box, root / "bin" / applet, "busybox")
    return root


def link(box, path, target):
    box.folder(path.parent)
    path.symlink_to(target)
    box.own(path)


def snapshot(top):
    """All that a change below `top` would alter."""
    statuses = {str(path): path.lstat() for path in [top, *top.rglob("*")]}
    return {path: (s.st_mode, s.st_size, s.st_ino, s.st_nlink, s.st_ctime_ns) for path, s in statuses.items()}


def member(name, kind=tarfile.REGTYPE, content=b"", mode=0o644, target="", **fields):
    content = content if isinstance(content, bytes) else content.encode()
    info = tarfile.TarInfo(name)
    info.type, info.size, info.mode, info.linkname = kind, len(content), mode, str(target)
    for field, value in fields.items():
        setattr(info, field, value)
    return info, content


def file(name, content="", mode=0o644, **fields):
    return member(str(name), content=content, mode=mode, **fields)


def folder(name, mode=0o755, **fields):
    return member(name, tarfile.DIRTYPE, mode=mode, **fields)


def symlink(name, target):
    return member(name, tarfile.SYMTYPE, target=target)


def hard_link(name, target):
    return member(name, tarfile.LNKTYPE, target=target)


def shell_members():
    return [file("bin/busybox", busybox(), 0o755), *(symlink(f"bin/{name}", "busybox") for name in APPLETS)]


def tar(*members):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as archive:
        for info, content in members:
            archive.addfile(info, io.BytesIO(content))
    return data.getvalue()


def digest(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


def configuration(layers, env=(), architecture=ARCHITECTURE):
    rootfs = {"type": "layers", "diff_ids": [digest(layer) for layer in layers]}
    return json.dumps({"os": "linux", "architecture": architecture, "config": {"Env": env}, "rootfs": rootfs}).encode()


class Layout:
    """An OCI image layout in memory."""

    def __init__(self):
        self.files = {"oci-layout": b'{"imageLayoutVersion": "1.0.0"}'}

    def blob(self, data, kind):
        self.files["blobs/" + digest(data).replace(":", "/")] = data
        return {"mediaType": f"application/vnd.oci.image.{kind}", "digest": digest(data), "size": len(data)}

    def image(self, layers, config=None, **options):
        manifest = {
            "schemaVersion": 2,
            "config": self.blob(config or configuration(layers, **options), "config.v1+json"),
            "layers": [self.blob(gzip.compress(layer, 1, mtime=0), "layer.v1.tar+gzip") for layer in layers],
        }
        return self.blob(json.dumps(manifest).encode(), "manifest.v1+json")

    def index(self, *descriptors):
        return self.blob(json.dumps({"schemaVersion": 2, "manifests": descriptors}).encode(), "index.v1+json")

    def listing(self, *descriptors):
        self.files["index.json"] = json.dumps({"schemaVersion": 2, "manifests": descriptors}).encode()
        return self

    def archive(self):
        return tar(*(file(name, data) for name, data in self.files.items()))

    def write(self, box, name="layout"):
        for path, data in self.files.items():
            box.write(box.outside / name / path, data)
        return box.outside / name


def layout_of(*layers, **options):
    layout = Layout()
    return layout.listing(layout.image(layers, **options))


def store(box):
    return box.home / ".local/share/agentbox/images"


def trees(box):
    """Every tree on disk, named or not."""
    return sorted((store(box) / ".trees").glob("*"))


def try_import(box, source, *flags, name="sample", **options):
    """`source` is a path, an archive's bytes or a Layout."""
    if isinstance(source, Layout):
        source = source.archive()
    if isinstance(source, bytes):
        source = box.write(box.outside / "source.tar", source)
    return box.agentbox("image", "import", *flags, name, source, **options)


def imported(box, source, *flags, name="sample"):
    """The new image's root on the host."""
    done = try_import(box, source, *flags, name=name)
    assert done.returncode == 0, done.stderr
    return store(box) / name.replace("/", "+") / "root"


def refusal(box, source, *flags):
    """The message of an import that must fail and leave nothing."""
    before = trees(box)
    done = try_import(box, source, *flags)
    assert (done.returncode, done.stdout, trees(box)) == (125, "", before), done.stderr
    return done.stderr


def build_debian_root(archive):
    """From this machine's own apt sources. Unpacking alone needs no privilege and runs no package's script."""
    require("mmdebstrap")
    release = platform.freedesktop_os_release()
    apt = Path("/etc/apt")
    lists = [apt / "sources.list", *apt.glob("sources.list.d/*.sources"), *apt.glob("sources.list.d/*.list")]
    suite = release.get("VERSION_CODENAME", "")
    sources = [path for path in lists if path.is_file() and suite in path.read_text()]
    if release["ID"] != "debian" or not suite or not sources:
        pytest.skip("this machine has no Debian apt sources")
    partial = archive.with_suffix(".partial")
    options = ["--variant=extract", "--include=python3-minimal,dash,coreutils", "--format=tar"]
    if os.getuid() != 0:
        options.append("--mode=chrootless")
    # mmdebstrap mounts /proc and /dev in its folder where it can.
    private = ["unshare", "--mount"] if os.getuid() == 0 else []
    command = ["nice", "-n", "19", *private, "mmdebstrap", *options, suite, partial, *sources]
    done = subprocess.run(command, capture_output=True, text=True, timeout=900, stdin=subprocess.DEVNULL)
    if done.returncode != 0 and "Failed to fetch" in done.stderr:
        pytest.skip("the apt sources cannot be reached")
    assert done.returncode == 0, done.stderr
    partial.rename(archive)


@pytest.fixture(scope="session")
def debian_archive():
    """A tarball of Debian with python3, made once and kept in the build folder."""
    archive = BUILD / "debian-root.tar"
    with open(BUILD / "debian-root.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not archive.exists():
            build_debian_root(archive)
    return archive


def import_debian(box, archive, name="debian"):
    """Through stdin, since the caller may not reach the build folder."""
    with open(archive, "rb") as stream:
        done = box.agentbox("image", "import", name, "-", stdin=stream)
    assert done.returncode == 0, done.stderr
    return name
