"""What the tests of kept changes and exports share."""

import errno
import json
import os
import pty
import stat
import subprocess

import pytest
from harness import require

both_modes = pytest.mark.parametrize("mode", ["cow", "copy"])


def tree(top):
    """Each path below `top` with its type, mode and content, following no symlink."""
    found = {}

    def visit(path, name):
        status = os.lstat(path)
        mode = stat.S_IMODE(status.st_mode)
        if stat.S_ISLNK(status.st_mode):
            found[name] = ("symlink", os.readlink(path))
            return
        is_closed = os.getuid() != 0 and mode & 0o500 != 0o500
        if is_closed:
            os.chmod(path, mode | 0o500)
        if stat.S_ISDIR(status.st_mode):
            found[name] = ("folder", mode)
            for entry in os.listdir(path):
                visit(os.path.join(path, entry), os.path.join(name, entry))
        elif stat.S_ISREG(status.st_mode):
            with open(path, "rb") as file:
                found[name] = ("file", mode, file.read())
        else:
            found[name] = ("special", status.st_mode)
        if is_closed:
            os.chmod(path, mode)

    visit(str(top), "")
    del found[""]
    return found


def repository(box, *init_flags):
    """Makes the project a repository, with one commit of all that is in it."""
    require("git")
    box.write(box.home / ".gitconfig", "[user]\nname = A\nemail = a@example.test\n")
    box.host(f"git init -q -b main {' '.join(init_flags)}; git add .; git commit -q --allow-empty -m first")


def listed(result):
    return {change["path"]: change["change"] for change in result["changes"]}


def findings(result):
    return {(finding["kind"], finding["detail"]) for finding in result["findings"]}


def outcome(box, script, *flags, **options):
    """The result of a shell script, which must succeed."""
    result = box.result(*flags, "--", "sh", "-ec", script, **options)
    assert result["exit_code"] == 0, result["stderr"] + result["notices"]
    return result


def keep(box, script, *flags, **options):
    return outcome(box, script, "--keep", *flags, **options)


def changes(box, *arguments, expect=0, **options):
    done = box.agentbox("changes", *arguments, **options)
    assert done.returncode == expect, done.stderr
    return done


def report(box, *arguments, expect=0):
    return json.loads(changes(box, arguments[0], "--json", *arguments[1:], expect=expect).stdout)


def kept_ids(box):
    return [run["id"] for run in report(box, "list")["runs"]]


def store(box):
    return box.home / ".local/state/agentbox/changes"


def while_running(box, script, edit_host, *flags):
    """The result of `script`, with `edit_host` called after it and before the run ends."""
    result_file = box.outside / "result.json"
    command = ["--result", result_file, *flags, "--", "sh", "-ec", f"{script}\necho ready; read -r _"]
    with box.start(*command, stdin=subprocess.PIPE) as running:
        assert running.stdout.readline() == "ready\n"
        edit_host()
        _, notices = running.communicate("\n", timeout=60)
    return {**json.loads(result_file.read_text()), "notices": notices}


def on_terminal(box, *arguments):
    """The bytes that agentbox writes when its stdout and stderr are a terminal."""
    ours, theirs = pty.openpty()
    output = b""
    with box.popen(box.binary, *arguments, stdout=theirs, stderr=theirs):
        os.close(theirs)
        try:
            while block := os.read(ours, 65536):
                output += block
        except OSError as error:
            assert error.errno == errno.EIO
    os.close(ours)
    return output
