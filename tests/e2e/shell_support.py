"""`agentbox sh` and its links, in a project whose sandboxes end with the test."""

import contextlib
import shlex

import pytest
from service_support import Service


class Shell(Service):
    def __init__(self, box):
        super().__init__(box)
        self.link = self.make_link("links/agentbox-sh")
        self.bash = self.make_link("libexec/bash")

    def make_link(self, name):
        link = self.box.top / name
        self.box.folder(link.parent)
        link.symlink_to(self.box.binary)
        return link

    def run(self, *arguments, **options):
        return self.box.agentbox("sh", *arguments, **options)

    def out(self, line, *flags, **options):
        return self.ok("sh", *flags, "-c", line, **options).stdout

    def hook(self, *arguments, **options):
        """As an agent calls its shell. This process is the agent."""
        return self.box.call(self.link, *arguments, **options)

    def workspaces(self):
        return [sandbox["workspace"] for sandbox in self.sandboxes()]

    def claude(self, command, snapshot="/nowhere/snapshot-bash-0.sh", **options):
        """The line of Claude Code 2.1's Bash tool. Gives the outcome, with what it would find in its file as `folder`."""
        file = self.box.outside / "claude-dd61-cwd"
        quoted = "'" + command.replace("'", "'\"'\"'") + "'"
        line = (
            f"source {shlex.quote(str(snapshot))} 2>/dev/null || true && export A=1\n: && "
            "{ \\builtin shopt -u extglob failglob || \\builtin setopt NO_EXTENDED_GLOB; } >/dev/null 2>&1 || true && "
            "{ \\builtin unalias -- 'which'; \\builtin unset -f -- 'which'; } >/dev/null 2>&1 || true && "
            f"eval {quoted} < /dev/null && pwd -P >| {file}"
        )
        env = {"CLAUDECODE": "1", "CLAUDE_CODE_SHELL_PREFIX": str(self.link), "TMPDIR": str(file.parent), **options.pop("env", {})}
        done = self.box.call("bash", "-c", f"{self.link} {shlex.quote(line)}; exit $?", env=env, **options)
        done.folder = file.read_text().removesuffix("\n") if file.exists() else None
        file.unlink(missing_ok=True)
        return done


def open_shell(box):
    shell = Shell(box)
    with contextlib.chdir(box.project):  # where the agent stands
        yield shell
    shell.stop_all()


@pytest.fixture
def shell(box):
    yield from open_shell(box)


@pytest.fixture
def user_shell(user_box):
    yield from open_shell(user_box)
