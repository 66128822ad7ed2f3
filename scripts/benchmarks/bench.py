"""A throwaway home and project, and the commands that the sections compare."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

Command = list[str]


@dataclass
class Bench:
    binary: str
    top: Path
    effort: float

    def rounds(self, usual: int) -> int:
        return max(2, round(usual * self.effort))

    def folder(self, name: str) -> Path:
        (self.top / name).mkdir(parents=True, exist_ok=True)
        return self.top / name

    def run(self, *arguments: str) -> Command:
        return [self.binary, "run", *arguments]

    def call(self, *arguments: str) -> None:
        subprocess.run([self.binary, *arguments], check=True, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)

    @contextmanager
    def named_sandbox(self, name: str, *options: str) -> Iterator[Command]:
        self.call("start", "--name", name, *options)
        try:
            yield [self.binary, "exec", name]
        finally:
            self.call("stop", name)

    @contextmanager
    def pool(self, name: str, size: int, *options: str) -> Iterator[Command]:
        self.call("pool", "start", name, "--size", str(size), *options)
        try:
            yield self.run("--pool", name)
        finally:
            self.call("pool", "stop", name)

    def runsc(self) -> Command:
        rootless = ["--rootless"] if os.getuid() != 0 else []
        return ["runsc", *rootless, f"--root={self.folder('runsc')}", "--network=none", "--ignore-cgroups", "do"]


def bubblewrap(project: Path | None = None) -> Command:
    workspace = ["--bind", str(project), "/workspace", "--chdir", "/workspace"] if project else ["--tmpfs", "/workspace"]
    return [
        *"bwrap --unshare-all --die-with-parent --new-session --ro-bind /usr /usr --symlink usr/lib /lib "
        "--symlink usr/lib64 /lib64 --symlink usr/bin /bin --proc /proc --dev /dev --tmpfs /tmp".split(),
        *workspace,
    ]


def firejail() -> Command:
    return "firejail --quiet --noprofile --net=none --private --seccomp --caps.drop=all --nonewprivs".split()


@contextmanager
def open_bench(binary: Path, effort: float) -> Iterator[Bench]:
    """Starts in an empty project, with an audit log of its own and the system's PATH."""
    environment, folder = dict(os.environ), os.getcwd()
    with tempfile.TemporaryDirectory(prefix="agentbox-bench-", dir="/var/tmp") as top:
        os.chmod(top, 0o755)
        bench = Bench(shutil.copy(binary, top), Path(top), effort)
        os.environ.clear()
        os.environ.update(HOME=str(bench.folder("home")), PATH="/usr/local/bin:/usr/bin:/bin", LANG="C.UTF-8")
        os.chdir(bench.folder("project"))
        try:
            yield bench
        finally:
            os.chdir(folder)
            os.environ.update(environment)
