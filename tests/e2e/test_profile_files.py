"""A profile as people save it reads like a clean one, or gets a message that names the cause."""

import os

import pytest

CLEAN = '# café\nextends = "medium"\n\n[environment]\nset = { A = """x\né""" }\n\n[limits]\npids = 7\n'
MEGABYTE = 1 << 20


def show(box, content):
    box.write("p.toml", content)
    return box.agentbox("profile", "show", "-p", "p.toml")


def assert_refused(done, cause):
    assert done.returncode == 125 and cause in done.stderr and len(done.stderr) < 1000, done.stderr[:1000]


@pytest.mark.parametrize("saved", [
    "\ufeff" + CLEAN, CLEAN.replace("\n", "\r\n"), CLEAN.rstrip(), "\ufeff" + CLEAN.rstrip().replace("\n", "\r\n"),
    CLEAN.replace(" = ", "\t=\t"), CLEAN + "# " + "." * 300], ids=["bom", "crlf", "no-newline", "notepad", "tabs", "rule"])
def test_the_usual_ways_to_save_a_profile_change_nothing(user_box, saved):
    clean = show(user_box, CLEAN).stdout
    assert 'pids = "7"' in clean and "x\\u000aé" in clean and show(user_box, saved).stdout == clean


@pytest.mark.parametrize("saved, cause", [
    (CLEAN.encode("utf-16"), "p.toml:1: the file is UTF-16"), (CLEAN.encode("utf-16-be"), "UTF-16"),
    (CLEAN.encode("utf-16-le"), "UTF-16"), (CLEAN.encode("utf-32"), "UTF-32"),
    (CLEAN[7:].encode("cp1252"), "p.toml:5: the file is not UTF-8"), (CLEAN.replace("\n", "\r"), "CR alone"),
    (CLEAN.replace('"medium"', "“medium”"), "curly quotes"), (CLEAN.replace("pids ", "pids\u00a0"), "no-break space"),
    (f"```toml\n{CLEAN}```", "Markdown fence"), ('workspace.path = "C:\\Users"', "backslash"),
    (b"\x7fELF\x02\x01\x01\x00", "not text"), ('version = "1"', "without quotes")], ids=lambda value: str(value)[-16:])
def test_any_other_way_is_refused_by_its_cause(user_box, saved, cause):
    assert_refused(show(user_box, saved), cause)


def rules(count):
    return "network.allow = [" + ",".join(f'"h{n}.a.test"' for n in range(count)) + "]"


def test_a_profile_may_reach_each_limit_and_not_pass_it(user_box):
    assert show(user_box, "#" * MEGABYTE).returncode == 0
    assert_refused(show(user_box, "#" * (MEGABYTE + 1)), "limit of 1M")
    assert "h4095.a.test" in show(user_box, rules(4096)).stdout
    assert_refused(show(user_box, rules(4097)), "at most 4096 entries")
    for n in range(1, 17):
        user_box.write(f"{n}.toml", f'extends = "{n - 1}.toml"' if n > 1 else "limits.pids = 7")
    assert 'pids = "7"' in show(user_box, 'extends = "15.toml"').stdout
    assert_refused(show(user_box, 'extends = "16.toml"'), "more than 16 profiles deep")


@pytest.mark.parametrize("start, piece, end, cause", [
    ("a = ", "[", "", "depth of 16"), ("a = ", "{a=", "", "depth of 16"), ("", "a.", "a = 1", "16 parts"),
    ("", '",".', "a = 1", "16 parts"), ("[", "'='.", "a]", "16 parts"), ("network.allow = [", '"a",', "]", "4096")])
def test_a_megabyte_of_nesting_or_entries_is_refused(user_box, start, piece, end, cause):
    assert_refused(show(user_box, start + piece * ((MEGABYTE - 100) // len(piece)) + end), cause)


def test_a_pipe_can_be_a_profile_unless_it_gives_nothing(user_box):
    line = 'bash -c \'"$AGENTBOX" profile show -p <(%s) 2>&1\' || test $? = 125'
    assert 'pids = "7"' in user_box.host(line % 'printf "limits.pids = "; sleep 0.1; echo 7')
    assert "a pipe that ended empty" in user_box.host(line % "false")
    os.mkfifo(user_box.project / "fifo.toml")
    assert_refused(user_box.run("-p", "fifo.toml", "true"), "a pipe that gave nothing")


@pytest.mark.parametrize("path, cause", [("/dev/zero", "is a device"), ("/dev/ptmx", "is a device"), ("./", "is a folder")])
def test_what_is_not_a_file_is_refused_unread(user_box, path, cause):
    assert_refused(user_box.run("-p", path, "true"), cause)
