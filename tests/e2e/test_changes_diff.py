"""`changes diff` is a patch for git, and safe to read on a terminal."""

import re

import pytest
from changes_support import changes, keep, on_terminal, tree
from harness import require


@pytest.fixture(autouse=True)
def needs_git():
    require("git")


def test_the_patch_is_what_git_would_print(user_box):
    user_box.write("list", "".join(f"{n}\n" for n in range(1, 31)))
    user_box.write("tail", "no newline")
    script = "sed -i '2d; 8s/$/!/; 20a new' list; printf ' still' >> tail; echo hi > added; chmod +x list"
    keep(user_box, script)
    expected = user_box.host(f"git init -q; git add .; {script}; git add -N .; git diff")
    assert changes(user_box, "diff", "last").stdout == re.sub(r"(?m)^index .*\n", "", expected)


def test_git_applies_and_reverses_binary_files_odd_names_and_missing_newlines(box):
    files = {"bin": b"\0\1\2", "bin_gone": b"\0", "to_bin": "text\n", "empty_gone": "", "cut": "a\n"}
    for name, content in files.items():
        box.write(name, content)
    box.write("to_link", "x")
    before = tree(box.project)
    keep(
        box,
        r"""
        head -c 200000 /dev/urandom >> bin; rm bin_gone empty_gone; printf '\0' > to_bin; printf a > cut
        ln -sf cut to_link; : > 'empty new'; echo x > 'a b'; echo x > ' edge '; printf '\0' > 'bin "new"'
        echo x > "$(printf 'tab\tline\n\377\\.')"; printf 'a\r\nb\r' > crlf
        """,
    )
    box.host(f'"$AGENTBOX" changes diff last > {box.outside}/patch; git apply {box.outside}/patch')
    patched = tree(box.project)
    # Git cannot reverse a change of type, even in its own patches.
    box.host(f"git apply --reverse --exclude=to_link {box.outside}/patch; rm to_link; printf x > to_link")
    assert tree(box.project) == before
    changes(box, "apply", "last")
    assert tree(box.project) == patched


def test_the_patch_is_against_the_files_of_the_run_not_of_now(user_box):
    user_box.write("file", "old\n")
    keep(user_box, "echo new > file")
    user_box.write("file", "later\n")
    assert changes(user_box, "diff", "last").stdout.endswith("@@ -1 +1 @@\n-old\n+new\n")


def test_a_patch_lets_no_held_file_through_until_it_is_named(user_box):
    keep(user_box, "echo evil > .envrc; ln -s /etc link; echo fine > file")
    done = changes(user_box, "diff", "last")
    assert re.findall(r"diff --git a/(\S+)", done.stdout) == ["file"]
    assert "held back .envrc" in done.stderr and "held back link" in done.stderr
    assert "+evil" in changes(user_box, "diff", "last", ".envrc").stdout


def test_what_a_patch_cannot_carry_is_said_and_does_not_spoil_it(user_box):
    user_box.host("git init -q")
    keep(user_box, "echo x > file; git add file; mkdir empty")
    done = changes(user_box, "diff", "last")
    assert ".git/index" in done.stderr and "empty" in done.stderr
    assert user_box.call("git", "apply", input=done.stdout).returncode == 0
    assert (user_box.project / "file").read_text() == "x\n"


def test_a_nul_hides_no_edit_from_review(user_box):
    user_box.write("a.js", "good()\n")
    assert keep(user_box, r"printf '//\0\nevil()\n' >> a.js")["findings"] == [{"kind": "unscanned", "detail": "a.js"}]
    assert b"+evil()" in on_terminal(user_box, "changes", "diff", "last")


def test_on_a_terminal_it_is_coloured_and_control_characters_are_shown(user_box):
    keep(
        user_box,
        r"""printf 'a\033]0;title\007\rb\302\233c\342\200\256\td\n' > "$(printf 'n\033[2J')"
        echo evil > .envrc; ln -s "$(printf '\033c')" link; printf '\0\033c' > binary; mkdir "$(printf '\033c')" """,
    )
    shown = on_terminal(user_box, "changes", "diff", "last").replace(b"\r\n", b"\n")
    assert b"\033[32m+a\\x1b]0;title\\x07\\x0db\\xc2\\x9bc\\xe2\\x80\\xae\td\033[0m" in shown
    assert b"# .envrc: held back" in shown and b"+evil" in shown
    assert re.fullmatch(rb"[\t\n -~]*", re.sub(rb"\033\[\d+m", b"", shown))
