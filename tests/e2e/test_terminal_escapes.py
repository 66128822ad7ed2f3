"""Output may draw on the caller's terminal, and do nothing else with it."""

import pytest
from harness import require, wait_until
from processes import descendants, is_alive
from service_support import service  # noqa: F401
from test_terminal import shell  # noqa: F401

COLOURS = "\x1b[1;38;2;1;2;3mÝ├\x1b[m"
HOSTILE = [
    b"\x1b]52;c;eA==\x07", b"\x1b]52;c;?\x1b\\", b"\x9d52;c;eA==\x9c", b"\xc2\x9d52;c;eA==\xc2\x9c",
    b"\x1bPtmux;\x1b\x1b]52;c;eA==\x07\x1b\\", b"\x1bP\x1b]52;c;eA==\x07\x1b\\",
    b"\x1b[21t", b"\x9b21t", b"\x1bP$qm\x1b\\", b"\x1b]11;?\x07", b"\x1bZ", b"\x05",
]
ASK = """import os, sys, tty
keys = os.open("/dev/tty", os.O_RDWR)
tty.setraw(keys)
os.write(keys, b"\\x1b[6n\\x1b[c")
answer = b""
while not answer.endswith(b"c"): answer += os.read(keys, 99)
print("heard", answer.replace(b"\\x1b", b"").decode(), "end", file=sys.stderr)
"""


@pytest.mark.parametrize("way", ["run", "run -p low", "exec a", "run --pool p"])
def test_a_terminal_gets_colours_but_no_clipboard_or_report_and_a_pipe_gets_every_byte(shell, service, box, way):
    sent = box.write("out", b"<<" + b"".join(HOSTILE) + COLOURS.encode() + b">>\x1b]52;c;").read_bytes()
    if "exec" in way:
        service.start()
    if "pool" in way:
        service.start_pool()
    assert shell.ask(f"{box.binary} {way} cat out").split("<<")[1] == COLOURS + ">>"
    assert box.agentbox(*way.split(), "cat", "out", text=False).stdout == sent


def test_a_sequence_is_dropped_though_split_between_writes_and_streams(shell, box):
    box.write("s", r"printf '<<\033'; sleep .1; printf ']5' >&2; sleep .1; printf '2;c;eA==' >/dev/tty; printf '\007>>'")
    assert "<<>>" in shell.ask("$AB sh s")
    assert "<<\x1b]52;c;eA==\x07>>" in shell.ask("sh s")


def test_a_background_job_gets_its_answers_without_the_terminal(shell, box):
    box.write("ask.py", ASK)
    output = shell.ask("$AB python3 ask.py & wait")
    assert "heard [1;1R[?1;2c end" in output and "\x1b" not in output


@pytest.mark.parametrize("ending", ["", "; kill -9 $$"])
def test_a_slow_terminals_answers_never_reach_the_shell(shell, box, ending):
    box.write("s", r"stty raw -echo; printf '\033[?1003h\033[6n'; head -c1 >/dev/null" + ending)
    shell.ask("$AB sh s; read line; echo \"[$line]\"", "\x1b[6n")
    shell.type("k")
    assert "\x1b[?1003l" in shell.expect("\x1b[5n")
    shell.type("\x1b[7;7R\x1b[0n")
    wait_until(lambda: not shell.is_raw())
    assert "[mine]" in shell.ask("mine")


def test_a_terminal_that_never_answers_does_not_hold_up_the_end(shell, box):
    box.write("s", r"stty raw -echo; printf '\033[6n'; head -c1 >/dev/null")
    shell.ask("$AB sh s; echo code $?", "\x1b[6n")
    assert "code 0" in shell.ask("")


class Tmux:
    """A real terminal, with a clipboard."""

    def __init__(self, box):
        self.box = box
        settings = box.write(box.outside / "tmux.conf", "set -g set-clipboard on\nset -g status off\nset -s escape-time 0\n")
        self("-f", settings, "new", "-d", "-x80", "-y24", f"PS1='host> ' AB='{box.binary} run --timeout 100' timeout --foreground 200 bash --norc")
        self.shows("host>")

    def __call__(self, *words):
        return self.box.call("tmux", "-S", self.box.outside / "tmux", *words).stdout

    def enter(self, line):
        self("send-keys", line, "Enter")

    def shows(self, text):
        return wait_until(lambda: text in (screen := self("capture-pane", "-pe")) and screen, 30)


@pytest.fixture
def tmux(user_box):
    require("tmux")
    tmux = Tmux(user_box)
    yield tmux
    # The shell writes its history as it goes, which must not meet the removal of its home.
    programs = descendants(int(tmux("display", "-p", "#{pid}")))
    tmux("kill-server")
    wait_until(lambda: not any(map(is_alive, programs)))


def test_a_real_terminal_keeps_its_clipboard_and_tells_the_cursors_position(tmux, user_box):
    user_box.write("copy", b"\x1b]52;c;c3RvbGVu\x07copied\n")
    user_box.write("ask.py", ASK)
    tmux.enter("clear; $AB cat copy; $AB python3 ask.py")
    assert "heard [2;1R[?" in tmux.shows(" end")
    assert tmux("show-buffer") == ""
    tmux.enter("cat copy")
    assert wait_until(lambda: tmux("show-buffer"), 30) == "stolen"


@pytest.mark.parametrize(
    "program, ready, keys, shown, leave",
    [
        ("vim --clean f.c", "mint", "olast", "last", ["Escape", ":q!", "Enter"]),
        ("less f.c", "(END)", "/main", "\x1b[7mmain", ["q"]),
        ("fish -C 'function fish_prompt; echo fi(echo sh):; end'", "fish:", "set_color red; echo r(echo ed)", "\x1b[31mred", ["exit", "Enter"]),
    ],
    ids=["vim", "less", "fish"],
)
def test_full_screen_programs_work_and_leave_nothing_for_the_shell(tmux, user_box, program, ready, keys, shown, leave):
    require(program.split()[0])
    user_box.write("f.c", "int main;\n")
    tmux.enter(f'$AB {program}; echo "over$?"; read line; echo "[$line]"')
    tmux.shows(ready)
    tmux.enter(keys)
    tmux.shows(shown)
    tmux("send-keys", *leave)
    tmux.shows("over0")
    tmux.enter("mine")
    tmux.shows("[mine]")
