"""commands.deny_patterns refuses a command line before it starts."""

import pytest
from audit_support import last_run

PROFILE = """[commands]
deny_patterns = [
  'rm\\s+-rf\\s+/(\\s|$)',
  '^git push.*--force',
]
"""


@pytest.mark.parametrize("isolation", ["high", "low"])
def test_a_matching_command_never_starts(box, isolation):
    box.write("guard.toml", PROFILE)
    flags = ["-p", isolation, "-p", "./guard.toml", "--"]
    result = box.result(*flags, "sh", "-c", "echo ran\n: rm -rf /")
    assert (result["exit_code"], result["stdout"]) == (126, "")
    [denial] = result["denials"]
    assert (denial["kind"], denial["target"]) == ("command", "sh -c 'echo ran\n: rm -rf /'")
    assert r"'rm\s+-rf\s+/(\s|$)' from ./guard.toml:" in denial["hint"] and "./guard.toml:" in result["notices"]
    assert last_run(box)["end"]["denials"] == [denial]
    assert box.result(*flags, "sh", "-c", "echo ran\n: rm -rf /tmp/x")["stdout"] == "ran\n"


def test_a_pattern_is_not_put_off_by_a_folder_a_newline_or_a_stray_byte(user_box):
    def code(*command):
        return user_box.run("--set", "commands.deny_patterns=^echo a.*z$", "--", *command, text=False).returncode

    assert [code("echo", "a", "z"), code("/bin/echo", "a\n\udcff", "z"), code("echo", "b", "a", "z")] == [126, 126, 0]


def test_a_pattern_that_would_backtrack_for_ever_is_matched_at_once(user_box):
    words = ["a" * 100_000] * 5
    assert user_box.run("--set", "commands.deny_patterns=(a+ ?)+b$", "true", *words).returncode == 0
    assert user_box.run("--set", "commands.deny_patterns=(a+ ?)+b$", "true", *words, "b").returncode == 126


@pytest.mark.parametrize("pattern", ["(unclosed", r"(a)\1", "(?=x)", "(a{1000}){1000}", ""])
def test_a_bad_pattern_is_an_error_at_load(user_box, pattern):
    user_box.write("bad.toml", f"[commands]\ndeny_patterns = ['{pattern}']\n")
    for arguments in (["profile", "check", "./bad.toml"], ["run", "-p", "./bad.toml", "true"]):
        done = user_box.agentbox(*arguments)
        assert done.returncode != 0 and "./bad.toml:2: commands.deny_patterns: " in done.stderr
