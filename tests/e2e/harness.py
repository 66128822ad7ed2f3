"""Runs the real binary as one caller, in a throwaway home and project."""

import json
import os
import re
import shutil
import subprocess
import time
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("AGENTBOX_BUILD", REPOSITORY / "build"))
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
ORDINARY_ID = 4242  # whom root becomes; no account is needed
# What `cow` comes to: an overlay needs user xattrs on tmpfs.
COW = "cow" if [int(n) for n in re.findall(r"\d+", os.uname().release)[:2]] >= [6, 6] else "copy"
WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:])  # of those that run tests side by side
PATIENCE = 120  # seconds after which a stuck command fails its test


def notices(stderr):
    """agentbox's own lines, but for the one that every discarded edit earns."""
    return [line for line in stderr.splitlines() if "agentbox:" in line and not line.startswith("agentbox: discarded ")]


def require(*programs):
    for program in programs:
        if not shutil.which(program, path=SYSTEM_PATH + ":/usr/sbin"):
            pytest.skip(f"{program} is not installed")


def wait_until(condition, seconds=PATIENCE):
    """Gives the value that was true, since a second look might find another."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return value


class Box:
    def __init__(self, binary, top, uid):
        self.binary = str(binary)
        self.uid = uid
        self.gid = os.getgid() if uid == os.getuid() else uid
        self.top = Path(top)
        self.own(self.top)
        self.home = self.folder(self.top / "home")
        self.project = self.folder(self.home / "project")
        self.outside = self.folder(self.top / "outside")
        self.env = {"HOME": str(self.home), "PATH": f"{self.home}/.local/bin:{SYSTEM_PATH}", "LANG": "C.UTF-8"}

    @property
    def is_root(self):
        return self.uid == 0

    def own(self, path):
        os.chown(path, self.uid, self.gid, follow_symlinks=False)

    def folder(self, path):
        """Makes a folder of the caller's. A relative path starts at the project."""
        path = Path(path) if Path(path).is_absolute() else self.project / path
        if not path.exists():
            self.folder(path.parent)
            path.mkdir()
            self.own(path)
        return path

    def write(self, path, content="", mode=0o644):
        """Makes a file of the caller's. A relative path starts at the project."""
        path = self.project / path
        self.folder(path.parent)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        self.own(path)
        path.chmod(mode)
        return path

    def _as_caller(self, options):
        options["env"] = {**self.env, **options.get("env", {})}
        options.setdefault("cwd", self.project)
        options.setdefault("text", True)
        options.setdefault("stdout", subprocess.PIPE)
        options.setdefault("stderr", subprocess.PIPE)
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        if self.uid != os.getuid():
            options.update(user=self.uid, group=self.gid, extra_groups=[])
        return options

    def call(self, *argv, **options):
        """Any program on the host, as the caller."""
        options.setdefault("timeout", PATIENCE)
        return subprocess.run([str(a) for a in argv], **self._as_caller(options))

    def popen(self, *argv, **options):
        return subprocess.Popen([str(a) for a in argv], **self._as_caller(options))

    def host(self, script, **options):
        """A shell line on the host, which must succeed. $AGENTBOX is the binary."""
        options["env"] = {"AGENTBOX": self.binary, **options.get("env", {})}
        done = self.call("sh", "-ec", script, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def agentbox(self, *arguments, **options):
        return self.call(self.binary, *arguments, **options)

    def run(self, *arguments, **options):
        return self.agentbox("run", *arguments, **options)

    def start(self, *arguments, **options):
        return self.popen(self.binary, "run", *arguments, **options)

    def sh(self, script, *flags, **options):
        return self.run(*flags, "--", "sh", "-c", script, **options)

    def python(self, code, *flags, **options):
        return self.run(*flags, "--", "python3", "-c", code, **options)

    def out(self, script, *flags, **options):
        """The output of a shell line inside, which must succeed."""
        done = self.sh(script, *flags, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def result(self, *arguments, **options):
        """The JSON result of a run. Its "notices" are what agentbox wrote to stderr."""
        done = self.run("--json", *arguments, **options)
        result = json.loads(done.stdout)
        assert result["exit_code"] == done.returncode
        return {**result, "notices": done.stderr}
