"""What lasts from call to call in `agentbox mcp`: the shell, background commands and a conversation's sandbox."""

import json
import signal
import uuid

import pytest
from audit_support import records
from harness import require, wait_until
from mcp_support import serve  # noqa: F401
from network_lab import certificates, hints, lab  # noqa: F401
from processes import descendants, is_alive, processes_with


def shell(server, line, **arguments):
    return server.call("shell", command=line, **arguments)


@pytest.mark.parametrize("profile", ["low", "high"])
def test_the_shell_keeps_its_folder_variables_and_functions(box, serve, profile):
    box.folder("it's here")
    server = serve(box, "-p", profile, "-e", "GONE=1")
    first = shell(server, """cd it*; export SEEN='a "b"\nc'; plain=1; list=(x 'y z'); declare -A map=([k]=v); unset GONE
        twice() { echo "$1$1"; }; alias hi='echo hello'; umask 077; IFS=:; set -eu; exit 3""")
    assert (first["exit_code"], first["stdout"], first["stderr"]) == (3, "", "")
    second = shell(server, """false; basename "$PWD"; printenv SEEN plain GONE; echo $plain "${list[1]}" ${map[k]}
        twice a; hi; umask; cd - > /dev/null; ls; cat""")
    assert (second["stdout"], second["stderr"]) == ("it's here\na \"b\"\nc\n1 y z v\naa\nhello\n0077\nit's here\n", "")
    assert server.sh("echo ${SEEN-none}")["stdout"] == "none\n"


def test_the_shell_outlives_a_line_that_hangs_or_is_malformed(user_box, serve):
    server = serve(user_box)
    shell(server, "cd /tmp; kept=1")
    assert shell(server, "sleep 100", timeout=0.2)["reason"] == "timeout"
    assert "unexpected EOF" in shell(server, "echo 'open")["stderr"]
    shell(server, "exec true")
    assert shell(server, "echo $PWD $kept")["stdout"] == "/tmp 1\n"


def test_a_line_never_runs_in_another_folder_than_the_shells(user_box, serve):
    server = serve(user_box)
    shell(server, "mkdir /tmp/build; cd /tmp/build; kept=1")
    server.sh("rmdir /tmp/build")
    refused = shell(server, "touch ran")
    assert refused["failed"] and "/tmp/build is gone" in refused["stderr"]
    assert shell(server, "ls; echo $kept")["stdout"] == "1\n"


def test_each_line_of_the_shell_is_screened_and_recorded_by_itself(user_box, serve):
    server = serve(user_box, "--set", "commands.deny_patterns=touch forbidden")
    assert shell(server, "touch forbidden")["exit_code"] == 126
    assert shell(server, "ls; echo recorded")["stdout"] == "recorded\n"
    assert "'bash', '-c', 'ls; echo recorded'" in str(records(user_box))


def test_a_background_command_gives_each_part_of_its_output_once(box, serve):
    server = serve(box)
    shell(server, "cd /tmp; mkfifo go; word=ready")
    job = shell(server, r"printf $word'\342\202'; read < go; printf '\254'; echo bye >&2; cd /; exit 4", background=True)["job"]
    first = server.call("read_output", job=job, until="ready")
    assert (first["stdout"], first["running"], first["failed"]) == ("ready", True, False)
    assert server.call("read_output", job=job)["stdout"] == ""
    shell(server, "echo > go")
    last = server.call("read_output", job=job, wait=100)
    assert (last["stdout"], last["stderr"], last["running"], last["exit_code"]) == ("€", "bye\n", False, 4)
    assert shell(server, "pwd")["stdout"] == "/tmp\n"
    assert "it has [1]" in server.call("read_output", job=2)["error"]


def test_stopping_a_background_command_ends_all_that_it_started(user_box, serve):
    server, marker = serve(user_box, "--timeout", "500ms"), f"100.{uuid.uuid4().int % 10**12}"
    job = server.sh(f"setsid sleep {marker} & sleep 0.6; echo past the timeout; sleep {marker}", background=True)["job"]
    assert server.call("read_output", job=job, until="past")["running"]
    stopped = server.call("stop_command", job=job)
    assert (stopped["running"], stopped["exit_code"], stopped["failed"]) == (False, 137, False)
    wait_until(lambda: not processes_with(marker))
    job = server.sh("sleep 100", background=True, timeout=0.1)["job"]
    assert server.call("read_output", job=job, wait=100)["reason"] == "timeout"


def test_background_commands_are_bounded_in_number_and_in_what_they_hold(user_box, serve):
    server = serve(user_box)
    job = server.sh("echo first; head -c 20M /dev/zero; echo last", background=True)["job"]
    flood = server.call("read_output", job=job, wait=100)
    assert flood["truncated"] and len(flood["stdout"]) < 66_000
    assert flood["stdout"].startswith("first\n") and flood["stdout"].endswith("last\n")
    jobs = [server.sh("sleep 100", background=True) for _ in range(17)]
    assert [each["failed"] for each in jobs] == [False] * 16 + [True] and "stop_command" in jobs[-1]["error"]


def test_the_model_hears_of_what_happens_between_its_calls(user_box, serve, lab):
    require("curl")
    site = lab.site("http")
    server = serve(user_box, *lab.flags)
    heard = {"notices": [], "denials": []}

    def has_heard(text):
        result = server.call("write_file", path="a", content="")
        for kind, entries in heard.items():
            entries += result.get(kind, [])
        return text in str(heard)

    server.sh(f"mkfifo go; (read _ < go; curl -sf {site.url}; echo left behind) &")
    server.sh("exec 3<> go; echo >&3; until ! ps -e | grep -q curl; do :; done; exit 7", background=True, timeout=60)
    wait_until(lambda: has_heard("job 1 has ended with exit code 7"))
    rest = server.call("read_output", job=1)
    heard["notices"] += rest.get("notices", [])
    heard["denials"] += rest["denials"]
    wait_until(lambda: has_heard("background: left behind"))
    assert hints(heard) == [f"--allow-net {site.target}"] and "no rule allows it" in str(heard["notices"])


def test_the_model_hears_which_limit_ended_a_command(user_box, serve):
    result = serve(user_box, "--max-output", "1K").sh("seq 10000")
    assert result["reason"] == "output" and "--max-output" in str(result["notices"])


def test_conversations_with_sandboxes_of_their_own_share_nothing(box, serve):
    server = serve(box, "--apply")
    one, two = (server.call("create_sandbox")["sandbox"] for _ in range(2))
    shell(server, "touch mine /tmp/mine; export MINE=1", sandbox=one)
    job = server.sh("sleep 100", background=True, sandbox=one)["job"]
    look = "ls mine /tmp/mine 2> /dev/null; echo $MINE"
    assert [shell(server, look, sandbox=each)["stdout"] for each in (one, two, None)] == ["/tmp/mine\nmine\n1\n", "\n", "\n"]
    assert server.call("stop_command", job=job, sandbox=two)["failed"]
    assert "create_sandbox" in server.sh("true", sandbox=one[:-1])["error"]
    assert server.call("close_sandbox", sandbox="")["failed"] and not server.sh("true")["failed"]

    assert "kept" in server.call("close_sandbox", sandbox=one)["changes"]
    assert "create_sandbox" in server.sh("true", sandbox=one)["error"]
    assert not (box.project / "mine").exists() and "mine" in box.host("$AGENTBOX changes list last")


@pytest.mark.parametrize("flags", [[], ["--keep"], ["--apply"]])
def test_last_passes_over_the_main_sandbox_only_for_a_conversation_of_that_server(user_box, serve, flags):
    def last_after(*touches):
        server = serve(user_box, *flags)
        for name, is_main in touches:
            server.sh(f"touch {name}", sandbox=None if is_main else server.call("create_sandbox")["sandbox"])
        assert server.close()[0] == 0
        return user_box.host("$AGENTBOX changes list last")

    assert "first" in last_after(("first", False))
    assert "first" not in last_after()
    assert "second" not in last_after(("second", False), ("third", True))


def test_a_sandbox_whose_changes_cannot_be_kept_stays_open(user_box, serve):
    server = serve(user_box, "--set", "changes.max_files=2")
    sandbox = server.call("create_sandbox")["sandbox"]
    server.sh("touch work a b c", sandbox=sandbox)
    assert "still running" in server.call("close_sandbox", sandbox=sandbox)["error"]
    assert not server.sh("rm a b c", sandbox=sandbox)["failed"]
    assert not server.call("close_sandbox", sandbox=sandbox)["failed"]
    assert "work" in user_box.host("$AGENTBOX changes list last")


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_every_sandbox_ends_with_the_server_and_keeps_its_work(user_box, serve, ending):
    server = serve(user_box)
    created = server.call("create_sandbox")
    server.sh("touch work", sandbox=created["sandbox"])
    (listed,) = [each for each in json.loads(user_box.host("$AGENTBOX ps --json"))["sandboxes"] if each["name"] == created["name"]]
    started = descendants(server.process.pid)
    server.process.send_signal(ending)
    wait_until(lambda: not any(map(is_alive, started)))
    assert "work" in user_box.host(f"$AGENTBOX changes list {listed['id']}")


def test_a_sandbox_that_is_left_idle_ends_and_another_can_be_had(user_box, serve):
    server = serve(user_box, "--idle", "1s")
    created = server.call("create_sandbox")
    assert created["idle_limit"] == "1s"
    wait_until(lambda: "mcp-" not in user_box.agentbox("ps").stdout)
    assert "create_sandbox" in server.sh("true", sandbox=created["sandbox"])["error"]
    assert not server.call("create_sandbox")["failed"]
