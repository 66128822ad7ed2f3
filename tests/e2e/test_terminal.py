"""On a terminal the command gets one of its own, and the caller's is left as it was."""

import fcntl
import os
import select
import struct
import termios
import time

import pytest
from harness import PATIENCE, require, wait_until


class Shell:
    """An interactive bash on the host, as the caller, on a new terminal."""

    def __init__(self, box):
        self.master, self.slave = os.openpty()
        os.fchown(self.slave, box.uid, box.gid)
        self.resize(24, 80)
        self.screen = ""
        env = {"PS1": "host> ", "TERM": "vt100", "AB": f"{box.binary} run --timeout 100"}
        self.process = box.popen("setsid", "-c", "bash", "--norc", "--noediting", "-i",
                                 stdin=self.slave, stdout=self.slave, stderr=self.slave, env=env)
        self.expect("host> ")

    def resize(self, rows, columns):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def type(self, keys):
        os.write(self.master, keys.encode())

    def expect(self, text):
        """Returns what came before `text`."""
        deadline = time.monotonic() + PATIENCE / 4
        while text not in self.screen:
            assert select.select([self.master], [], [], max(deadline - time.monotonic(), 0))[0], self.screen
            self.screen += os.read(self.master, 4096).decode(errors="replace")
        before, self.screen = self.screen.split(text, 1)
        return before

    def skip_to(self, text):
        """Like `expect`, for more output than is worth keeping."""
        while text not in self.screen:
            assert select.select([self.master], [], [], PATIENCE / 4)[0], self.screen
            self.screen = self.screen[-200:] + os.read(self.master, 1 << 16).decode(errors="replace")

    def ask(self, line, prompt="host> "):
        self.type(line + "\n")
        return self.expect(prompt)

    def is_raw(self):
        return not termios.tcgetattr(self.slave)[3] & termios.ICANON

    def close(self):
        os.close(self.master)
        os.close(self.slave)
        self.process.kill()
        self.process.wait()


@pytest.fixture
def shell(box):
    shell = Shell(box)
    yield shell
    shell.close()


both_isolations = pytest.mark.parametrize("profile", ["high", "low"])


@both_isolations
def test_an_interactive_shell_has_job_control(shell, profile):
    before = termios.tcgetattr(shell.slave)
    shell.ask(f"$AB -p {profile} -e PS1='in''> ' bash --norc", "in> ")
    shell.ask("sh -c 'echo up$?; exec sleep 60'", "up0")
    shell.type("\x1a")
    assert "Stopped" in shell.expect("in> ")
    shell.ask("disown -a; stty -echo raw; exit 3")
    assert termios.tcgetattr(shell.slave) == before
    assert "code 3" in shell.ask("echo code $?")


@both_isolations
def test_ctrl_c_interrupts_the_command(shell, profile):
    shell.ask(f"$AB -p {profile} sh -c 'echo up$?; exec sleep 60'", "up0")
    shell.type("\x03")
    shell.expect("host> ")
    assert "code 130" in shell.ask("echo code $?")


@both_isolations
def test_ctrl_z_stops_everything_until_fg(shell, box, profile):
    ticks = box.outside / "ticks"
    box.write("s", f"setsid sh -c 'for i in $(seq 3000); do echo >> {ticks}; sleep 0.01; done' & echo up; read x; echo got $x")
    shell.ask(f"$AB -p {profile} --rw {box.outside} sh s", "up\r")
    wait_until(ticks.exists)
    shell.type("\x1a")
    assert "Stopped" in shell.expect("host> ") and not shell.is_raw()
    time.sleep(0.3)
    size = ticks.stat().st_size
    time.sleep(0.2)
    assert ticks.stat().st_size == size
    shell.type("fg\n")
    wait_until(lambda: shell.is_raw() and ticks.stat().st_size > size)
    assert "got more" in shell.ask("more")


def test_a_command_cannot_stop_its_supervisor(shell):
    assert "on" in shell.ask("$AB sh -c 'kill -STOP $$; echo o''n'").split()


def test_resizing_reaches_the_command(shell):
    shell.ask("$AB sh -c 'trap \"stty size; exit\" WINCH; stty size; while sleep 0.05; do :; done'", "24 80")
    shell.resize(40, 100)
    assert "40 100" in shell.expect("host> ")


def test_an_editor_works(shell, box):
    require("vi")
    box.write("f", "first\n")
    shell.ask("$AB -p medium vi f", "first")
    shell.type("osecond\x1b:wq\r")
    shell.expect("host> ")
    assert (box.project / "f").read_text() == "first\nsecond\n"


@both_isolations
@pytest.mark.parametrize("flags", ["", "--set syscalls.allow=ioctl"])
def test_typing_into_the_callers_terminal_is_impossible(shell, box, profile, flags):
    box.write("t.py", "import fcntl, termios\nfor c in b'touch typed\\n': fcntl.ioctl(0, termios.TIOCSTI, bytes([c]))")
    output = shell.ask(f"$AB -p {profile} {flags} python3 t.py")
    assert flags or "PermissionError" in output
    shell.ask("true")
    assert not (box.project / "typed").exists()


def test_a_pipeline_keeps_its_bytes_and_takes_typed_lines(shell):
    shell.ask("$AB sh -c 'echo u''p >&2; test -t 0 && test ! -t 1 && cat' | od -An -c", "up")
    assert not shell.is_raw()
    shell.type("ab\n\x04")
    assert "a b \\n host" in " ".join((shell.expect("> ")).split())


def test_a_background_job_leaves_the_terminal_alone(shell):
    assert "done0" in shell.ask("$AB sh -c 'echo done$?' & wait")
    assert not shell.is_raw()


def test_the_terminal_is_restored_after_a_timeout(shell):
    assert "raise it with --timeout" in shell.ask("$AB --timeout 0.3 sleep 60")
    assert not shell.is_raw()


def test_json_holds_no_control_that_a_terminal_would_obey(box):
    done = box.run("--json", "--keep", "sh", "-c", 'printf %s "$0"; touch "$0"', "\u009d52;c;eA==\u009c")
    listed = box.agentbox("changes", "list", "--json", "last")
    for printed in [done.stdout, listed.stdout]:
        assert "\u009d" not in printed and "\\u009d52" in printed
