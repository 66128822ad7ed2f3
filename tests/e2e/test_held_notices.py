"""agentbox's own lines wait while a program draws on the whole screen."""

import pytest
from test_terminal import shell  # noqa: F401  (a fixture)

DENIED = "agentbox: denied denied.test"
CALL = "curl -so /dev/null http://denied.test; echo called"
SCREENS = [(r"printf '\33[?1049h'", r"printf '\33[?1049l'"), ("stty raw", "stty sane")]


def start(box, shell, script):
    shell.type(f"$AB sh {box.write('script', script)}\n")


@pytest.mark.parametrize("enter, leave", SCREENS)
def test_a_denial_waits_until_the_screen_is_free(box, shell, enter, leave):
    start(box, shell, f"{enter}; {CALL}; read key; {leave}; echo left; read key")
    before = shell.expect("called")
    shell.type("\n")
    assert DENIED not in before + shell.expect("left")
    shell.expect(DENIED)
    assert DENIED not in shell.ask("")


@pytest.mark.parametrize("enter, leave", SCREENS)
def test_a_command_that_never_frees_the_screen_cannot_lose_a_denial(box, shell, enter, leave):
    start(box, shell, f"{enter}; {CALL}; kill -9 $$")
    assert shell.expect("host> ").count(DENIED) == 1


def test_a_denial_does_not_wait_for_a_line_editor(box, shell):
    start(box, shell, f"stty -icanon; {CALL}; read key")
    shell.expect(DENIED)
    assert DENIED not in shell.ask("")
