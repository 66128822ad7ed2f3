"""agentbox passes arguments, bytes, signals and exit codes through unchanged."""

import json
import os
import random
import signal
import socket
import subprocess

import pytest

both_isolations = pytest.mark.parametrize("profile", ["high", "low"])


def test_arguments_arrive_unchanged(box):
    words = ["", "-l", "--json", "--", "a b", "[a,b]", "$HOME", "\n", "é", os.fsdecode(b"\xff")]
    done = box.run("printf", "%s\\0", *words, text=False)
    assert done.stdout.split(b"\0")[:-1] == [os.fsencode(word) for word in words]
    assert box.run("-e", "X=[a,b]", "-eY=--json", "--env=Z=", "sh", "-c", 'echo "$X $Y <$Z>"').stdout == "[a,b] --json <>\n"


def test_very_many_arguments_arrive(box):
    assert box.run("sh", "-c", "echo $#", "sh", *["x" * 10] * 50_000).stdout == "50000\n"


@both_isolations
@pytest.mark.parametrize("size", [0, 1, 6_000_000])
def test_bytes_pass_through_a_pipe_unchanged(box, profile, size):
    data = random.Random(size).randbytes(size)
    assert box.run("-p", profile, "cat", "/dev/stdin", input=data, text=False).stdout == data


def test_a_large_file_passes_unchanged(box):
    box.write("in", random.Random(1).randbytes(20_000_000))
    box.host('"$AGENTBOX" run cat < in > ../out; cmp in ../out')
    assert (box.home / "out").stat().st_size == 20_000_000


def test_the_two_outputs_stay_apart_or_in_order(box):
    line = "echo 1; echo 2 >&2; echo 3; echo 4 > /dev/stderr"
    done = box.sh(line)
    assert (done.stdout, done.stderr) == ("1\n3\n", "2\n4\n")
    assert box.sh(line, stderr=subprocess.STDOUT).stdout == "1\n2\n3\n4\n"


@pytest.mark.parametrize("feed", ["cat lines |", "exec < lines;", "truncate -s 17M lines; exec < lines;"])
def test_unread_stdin_is_left_for_the_caller(box, feed):
    box.write("lines", "a\nb\nc\nd\n")
    line = """{ "$AGENTBOX" run true; read x; "$AGENTBOX" run sh -c 'read y; echo $y'; read z; echo $x$z; }"""
    assert box.host(f"{feed} {line}") == "b\nac\n"


def test_unread_stdin_is_left_in_a_socket(box):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.sendall(b"a\nb\n")
        assert box.out("read x; echo $x", stdin=theirs) == "a\n"
        assert theirs.recv(9) == b"b\n"


def test_a_file_on_stdin_can_be_sought_in(box):
    with open(box.write("f", "a\nb\n")) as file:
        assert box.python("import os; print(os.pread(0, 1, 2))", stdin=file).stdout == "b'b'\n"


@both_isolations
def test_the_files_behind_the_streams_are_out_of_reach(box, profile):
    source, log = box.write(box.outside / "in", "data"), box.write(box.outside / "log", "earlier\n")
    line = "chmod 777 /dev/stdin /dev/stdout; cat /proc/$$/fd/1 >&2 & echo x > /dev/stdin; true > /dev/stdout"
    box.write("attempt", line)
    box.host(f'"$AGENTBOX" run -p {profile} sh attempt < {source} >> {log} 2> ../stderr')
    assert (source.read_text(), log.read_text()) == ("data", "earlier\n")
    assert {source.stat().st_mode & 0o777, log.stat().st_mode & 0o777} == {0o644}
    assert "earlier" not in (box.home / "stderr").read_text()


def test_the_command_cannot_write_into_the_callers_stdin(box):
    line = """(echo a; sleep 0.3) | { %s sh -c 'echo planted > /dev/stdin'; cat; }"""
    assert "planted" not in box.host(line % '"$AGENTBOX" run --timeout 0.2' + " || true")
    assert "planted" in box.host(line.replace("(echo a;", "(") % "")


def test_closed_streams_and_a_reader_that_leaves_do_no_harm(box):
    assert box.host('"$AGENTBOX" run sh -c "cat; echo x; exit 3" <&- >&- 2>&- || echo $?') == "3\n"
    assert box.host('{ "$AGENTBOX" run yes || echo $? > ../code; } | head -n 1; cat ../code') == "y\n141\n"


def test_output_that_cannot_be_written_is_not_a_success(box):
    with open("/dev/full", "w") as full:
        done = box.run("echo", "x", stdout=full)
    assert done.returncode == 123 and "No space left" in done.stderr


@pytest.mark.guest
@both_isolations
@pytest.mark.parametrize("command, code, reason", [
    (["sh", "-c", "exit 42"], 42, "exited"), (["sh", "-c", "kill -SEGV $$"], 139, "signaled"),
    (["no-such-program"], 127, "exited"), (["./plain"], 126, "exited"), (["/usr"], 126, "exited"),
    (["./orphan"], 127, "exited"), (["./no-shebang"], 5, "exited")])
def test_exit_codes_follow_the_shell(box, profile, command, code, reason):
    box.write("plain")
    box.write("orphan", "#!/no/such/interpreter\n", mode=0o755)
    box.write("no-shebang", "exit 5", mode=0o755)
    result = box.result("-p", profile, *command)
    assert (result["exit_code"], result["reason"], result["signal"]) == (code, reason, 11 if code == 139 else None)
    assert (command[0] in result["notices"]) == (code in (126, 127))


@both_isolations
def test_a_timeout_asks_first_and_then_kills(box, profile):
    polite = box.sh("trap 'echo bye; exit 0' TERM; sleep 60 & wait", "-p", profile, "--timeout", "1")
    assert (polite.returncode, polite.stdout) == (124, "bye\n") and "--timeout" in polite.stderr
    deaf = box.result("-p", profile, "--timeout", "0.5", "sh", "-c", "trap '' TERM; sleep 60")
    assert (deaf["exit_code"], deaf["reason"]) == (124, "timeout")


def test_a_reader_that_stalls_does_not_stall_the_timeout(box):
    with box.start("--timeout", "0.3", "yes") as process:
        assert process.wait(60) == 124


@both_isolations
@pytest.mark.parametrize("name", ["TERM", "INT", "HUP", "USR1"])
def test_signals_are_forwarded(box, profile, name):
    # Short sleeps: Python runs the handler of a signal that comes just before a sleep only after it.
    code = f"import signal as s, os, time; s.signal(s.SIG{name}, lambda *_: os._exit(7)); print(flush=True)"
    code += "; [time.sleep(0.1) for _ in range(300)]"
    with box.start("-p", profile, "python3", "-c", code) as process:
        process.stdout.readline()
        process.send_signal(getattr(signal, f"SIG{name}"))
        assert process.wait(60) == 7


def test_the_callers_umask_and_ignored_signals_carry_over(box):
    inside = "sh -c 'umask; grep -E \"Sig(Ign|Blk)\" /proc/self/status'"
    assert box.host(f"umask 027; trap '' HUP; \"$AGENTBOX\" run {inside}") == box.host(f"umask 027; trap '' HUP; {inside}")


def test_the_result_is_valid_whatever_was_printed(box):
    result = box.result("sh", "-c", r"""printf '"\\\0\377\033é'; echo $AGENTBOX_ID >&2""")
    assert result["stdout"] == '"\\\0\ufffd\x1bé' and result["stderr"] == result["id"] + "\n"
    assert (result["schema"], result["profile"], result["isolation"], result["error"]) == (1, "high", "namespace", None)
    assert result["layers"]["namespaces"] and result["layers"]["seccomp"] and result["layers"]["landlock"] >= 2
    assert result["usage"]["output_bytes"] == 18 and result["notices"] == ""


def test_long_captured_text_is_not_broken_at_a_character(box):
    assert box.result("python3", "-c", "print('x' + '€' * 100000)")["stdout"] == "x" + "€" * 100000 + "\n"


@pytest.mark.parametrize("flags", [["--bogus"], ["--memory", "lots"], ["-p", "critical", "--memory", "1M"], ["--ro", "/no/such"], ["--allow-command", "no-such-program"]])
def test_a_refusal_is_json_too_and_runs_nothing(box, flags):
    done = box.run(*flags, "--json", "--workspace-mode", "rw", "--", "touch", "ran")
    result = json.loads(done.stdout)
    assert (done.returncode, result["reason"]) == (125, "setup_error") and result["error"] in done.stderr
    assert not (box.project / "ran").exists()


def test_a_result_file_leaves_the_output_streaming(box):
    assert box.out("echo hi", "--result", "../r.json") == "hi\n"
    assert json.loads((box.home / "r.json").read_text())["exit_code"] == 0
    victim = box.write(box.outside / "victim", "precious")
    box.host(f"ln -s {victim} planted.json")
    assert box.run("--result", "planted.json", "true").returncode == 125 and victim.read_text() == "precious"


def test_our_messages_show_control_characters_without_obeying_them(box):
    assert "\\x1b[2J\\x0a" in box.run("\x1b[2J\nx").stderr


def test_many_small_writes_fit_a_pipe_that_is_read_only_at_the_end(box):
    with box.start("sh", "-c", "for i in $(seq 40); do echo $i; sleep 0.005; done") as process:
        assert process.wait(60) == 0 and len(process.stdout.readlines()) == 40


def test_a_result_path_is_not_led_astray_by_the_workspace(box):
    box.host(f"ln -s {box.outside} out; mkfifo pipe.json")
    assert [box.run("--result", path, "true").returncode for path in ["out/r.json", "pipe.json"]] == [125, 125]
    assert list(box.outside.iterdir()) == []
