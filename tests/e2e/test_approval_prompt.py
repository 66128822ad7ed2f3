"""--ask puts a denial to the person at the terminal, and the sandbox can neither answer nor draw over it."""

import os
import select
import signal

import pytest
from audit_support import last_run, records
from harness import wait_until
from network_lab import certificates, lab  # noqa: F401
from test_terminal import shell  # noqa: F401

PROMPT = "then Enter: "


@pytest.fixture
def box(user_box):
    return user_box


@pytest.fixture
def site(lab):
    return lab.site("http")


def start(shell, box, script, flags=""):
    box.write("script", script)
    shell.type(f"$AB --ask --resolve api.test=127.0.0.1 {flags} sh script\n")


def answers(box):
    return [(approval["answer"], approval["by"]) for approval in last_run(box)["end"]["approvals"]]


def test_the_person_answers_once_or_for_the_run_and_the_keyboard_comes_back(shell, box, site):
    start(shell, box, f"for i in 1 2 3; do curl -sf {site.url}; done; read line; echo got-$line")
    assert f"connect to {site.target}?" in shell.expect(PROMPT)
    shell.type("x\x7fo\r")
    assert "hello" in shell.expect(PROMPT)
    shell.type("r\r")
    shell.expect("hello")
    shell.expect("hello")
    assert "got-keys" in shell.ask("keys")
    assert answers(box) == [("once", "terminal"), ("run", "terminal")] and not shell.is_raw()


@pytest.mark.parametrize("keys", ["\r", "n\r", "rubbish\r", "\x03"])
def test_anything_else_is_no(shell, box, site, keys):
    start(shell, box, f"curl -sf {site.url}; echo code-$?")
    shell.expect(PROMPT)
    shell.type(keys)
    assert "code-22" in shell.expect("host> ")
    assert (answers(box), site.seen) == ([("no", "terminal")], [])


def test_silence_is_no(shell, box, site):
    start(shell, box, f"curl -sf {site.url}; echo code-$?", "--set approval.timeout=600ms")
    shell.expect("code-22")
    shell.expect("host> ")
    assert answers(box) == [("no", "timeout")]


def test_a_job_in_the_background_is_not_asked(shell, box, site):
    shell.ask(f"$AB --ask --resolve api.test=127.0.0.1 curl -sf {site.url} </dev/null & wait")
    assert answers(box) == [("no", "nobody")]


def test_output_and_notices_are_held_while_the_prompt_is_up(shell, box, lab, site):
    signalled = lab.site("http")
    script = f"""curl -sf {site.url} &
        until [ -e {box.outside}/go ]; do sleep 0.02; done
        echo FAKE-out; echo FAKE-err >&2; printf 'FAKE-tty r\\r' >/dev/tty; curl -s -X PUT {signalled.url}/FAKE >/dev/null
        curl -s {signalled.url} >/dev/null; wait"""
    start(shell, box, script, f"--ro {box.outside} --allow-net 'GET {signalled.url}'")
    before = shell.expect(PROMPT)
    assert "\x18\x1b\\" in before and "\x1b[0m" in before and "\x1b[?7h" in before
    (box.outside / "go").touch()
    wait_until(lambda: signalled.seen)
    shell.type("no\r")
    assert shell.expect("\r") == "no\x1b[0m"
    after = shell.expect("host> ")
    assert all(text in after for text in ("FAKE-out", "FAKE-err", "FAKE-tty", f"denied PUT {signalled.url}/FAKE")) and site.seen == []


def test_keys_typed_ahead_and_a_terminals_replies_are_no_answer(shell, box, site):
    start(shell, box, f"curl -sf {site.url}; read line; echo got-$line")
    shell.expect("\x1b[?25h")
    shell.type("r\r")
    shell.expect(PROMPT)
    shell.type("\x1b]l\rr\rr\r\x1b\\")  # a late report of a window title that the sandbox chose

    def is_echoed():
        shell.type("n")
        return select.select([shell.master], [], [], 0.5)[0]

    wait_until(is_echoed)
    shell.type("\r")
    shell.expect("denied")
    wait_until(shell.is_raw)
    assert "got-last" in shell.ask("last")
    assert (answers(box), site.seen) == ([("no", "terminal")], [])


def test_the_prompt_goes_when_the_command_ends(shell, box, site):
    start(shell, box, f"curl -s {site.url} & until [ -e {box.outside}/go ]; do sleep 0.02; done; echo bye", f"--ro {box.outside}")
    shell.expect(PROMPT)
    (box.outside / "go").touch()
    assert "withdrawn" in shell.expect("bye")
    shell.expect("host> ")
    assert answers(box) == [("no", "withdrawn")] and not shell.is_raw()


@pytest.mark.parametrize("keys, code", [("y\r", 0), ("r\r", 126)])
def test_a_refused_command_is_shown_escaped(shell, box, keys, code):
    shell.type("$AB --ask --set commands.deny_patterns=true true $'\\e[2J\\r'; echo code-$?\n")
    shown = shell.expect(PROMPT)
    assert "run true '\\x1b[2J" in shown and "\x1b[2J" not in shown and "the pattern 'true' from --set" in shown
    shell.type(keys)
    shell.expect(f"code-{code}")


def test_a_command_is_shown_whole_or_not_asked_about(shell, box):
    line = "$AB --ask --set commands.deny_patterns=true true $(printf %0{}d 0) last-$?; echo code-$?\n"
    shell.type(line.format(10_000))
    assert "0 last-0?" in shell.expect(PROMPT)
    shell.type("y\r")
    shell.expect("code-0")
    shell.type(line.format(20_000))
    assert "cannot show more than" in shell.expect("code-126") and answers(box) == [("no", "error")]


def test_runs_at_one_terminal_ask_in_turn(shell, box):
    shell.type("echo a b | xargs -n1 -P2 $AB --ask --set commands.deny_patterns=touch --workspace-mode rw touch; echo done-$?\n")
    first = shell.expect(PROMPT).split("run touch ")[1][0]
    wait_until(lambda: len(records(box)) == 2)
    assert not select.select([shell.master], [], [], 0.6)[0] and "touch" not in shell.screen
    shell.type("y\r")
    assert shell.expect(PROMPT).split("run touch ")[1][0] != first
    shell.type("n\r")
    shell.expect("done-123")
    assert [name for name in "ab" if (box.project / name).exists()] == [first] and not shell.is_raw()


def test_modes_are_reset_after_the_last_output_that_was_on_its_way(shell, box, site):
    start(shell, box, f"curl -sf {site.url}")
    shell.expect("\x1b[?25h")
    assert "\x1b[0m" in shell.expect("connect to")
    shell.type("\x03")
    shell.expect("host> ")


def test_a_signal_ends_the_wait_for_an_answer(shell, box):
    shell.type("$AB --ask --set commands.deny_patterns=true true; echo code-$?\n")
    shell.expect(PROMPT)
    os.kill(last_run(box)["start"]["caller"]["pid"], signal.SIGTERM)
    shell.expect("code-126")
    assert answers(box) == [("no", "withdrawn")] and not shell.is_raw()
