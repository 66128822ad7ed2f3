"""The wire: versions, errors, cancellation and the server's end."""

import json
import signal
import uuid

import pytest
from harness import wait_until
from mcp_support import STATELESS, serve  # noqa: F401
from processes import processes_with, status_of

VERSIONS = ["2026-07-28", "2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"]
PING = {"jsonrpc": "2.0", "id": "p", "method": "ping"}
PONG = {"jsonrpc": "2.0", "id": "p", "result": {}}


def start_sleeper(server):
    """The id of a call that is running, and a word on the command lines of its two processes."""
    marker = f"100.{uuid.uuid4().int % 10**12}"
    sent = server.begin("run_command", command=f"sleep {marker} & sleep {marker}")
    wait_until(lambda: len(processes_with(f"sleep\0{marker}")) == 2)
    return sent, marker


def test_the_handshake_agrees_on_the_clients_version_or_offers_the_newest(user_box, serve):
    server = serve(user_box)
    for wanted, agreed in [*((v, v) for v in VERSIONS[1:]), ("1999-01-01", "2025-11-25"), (VERSIONS[0], "2025-11-25")]:
        result = server.initialize(wanted)
        assert (result["protocolVersion"], result["capabilities"]) == (agreed, {"tools": {}})
    assert "agentbox " + result["serverInfo"]["version"] + "\n" == user_box.agentbox("--version").stdout
    assert "resultType" not in server.request("tools/list")["result"]


def test_a_stateless_request_needs_no_handshake_and_names_its_version(user_box, serve):
    server = serve(user_box)
    found = server.request("server/discover", _meta=STATELESS)["result"]
    assert found["supportedVersions"] == VERSIONS
    for result in [found, server.request("tools/list", _meta=STATELESS)["result"]]:
        assert (result["resultType"], result["ttlMs"], result["cacheScope"]) == ("complete", 0, "private")
        assert result["_meta"]["io.modelcontextprotocol/serverInfo"]["name"] == "agentbox"

    version_key = "io.modelcontextprotocol/protocolVersion"
    error = server.request("tools/list", _meta={**STATELESS, version_key: "2099-01-01"})["error"]
    assert (error["code"], error["data"]) == (-32022, {"supported": VERSIONS, "requested": "2099-01-01"})
    for meta in [{}, {version_key: VERSIONS[0]}, {**STATELESS, version_key: 7}]:
        assert server.request("tools/list", _meta=meta)["error"]["code"] == -32602


def request(method="tools/call", **fields):
    return {"jsonrpc": "2.0", "id": 7, "method": method, **fields}


def run_with(**arguments):
    return request(params={"name": "run_command", "arguments": arguments})


MALFORMED = [
    (b"not json\n", -32700, None),
    (b'{"jsonrpc": "2.0", "id": 7\n', -32700, None),
    (b'"\xff"\n', -32700, None),
    (b"{} {}\n", -32700, None),
    (b"[" * 100_000 + b"\n", -32700, None),
    (b'"' + b"x" * (17 << 20) + b'"\n', -32600, None),
    (7, -32600, None),
    ([], -32600, None),
    ([PING], -32600, None),
    ({}, -32600, None),
    (request("ping", id=None), -32600, None),
    (request("ping", id=1.5), -32600, None),
    (request("ping", id={}), -32600, None),
    (request("ping", jsonrpc="1.0"), -32600, 7),
    (request(5), -32600, 7),
    (request(params="x"), -32600, 7),
    (request("resources/list"), -32601, 7),
    (request("initialize"), -32602, 7),
    (request("tools/list", params={"cursor": "x"}), -32602, 7),
    (request(), -32602, 7),
    (request(params=[]), -32602, 7),
    (request(params={"name": "apply_changes"}), -32602, 7),
    (request(params={"name": "run_command", "arguments": []}), -32602, 7),
]


def test_malformed_input_gets_its_error_and_the_server_lives_on(user_box, serve):
    server = serve(user_box)
    server.initialize()
    for message, code, answered_id in MALFORMED:
        server.write(message)
        response = server.read()
        assert (response["error"]["code"], response.get("id")) == (code, answered_id), str(message)[:200]
    assert server.sh("echo alive")["stdout"] == "alive\n"


def test_a_bad_argument_is_a_tool_result_that_the_model_can_act_on(user_box, serve):
    server = serve(user_box)
    for tool, arguments, cause in [
        ("diff_changes", {"paths": [1]}, "'paths' must fit"),
        ("read_file", {"path": "a", "offset": 0.5}, "'offset' must fit"),
        ("write_file", {"path": "a", "content": "", "encoding": "hex"}, "base64"),
        ("run_command", {}, "'command' is missing"),
        ("run_command", {"command": ["touch a"]}, "'command' must fit"),
        ("run_command", {"command": "touch a", "timeout": "none"}, "'timeout' must fit"),
        ("run_command", {"command": "touch a", "allow_net": "example.test"}, "this tool takes [command, "),
        ("shell", {"command": "touch a", "background": "yes"}, "'background' must fit"),
    ]:
        result = server.call(tool, **arguments)
        assert result["failed"] and cause in result["error"]
    assert server.sh("ls", timeout=None)["stdout"] == ""


def test_what_asks_nothing_gets_no_answer_and_runs_nothing(user_box, serve):
    server = serve(user_box)
    server.initialize()
    server.write(b"\n \r\n")
    server.write({"jsonrpc": "2.0", "id": 1, "result": {}})
    for params in [{"requestId": 99}, {}, "nonsense"]:
        server.write({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": params})
    server.write({"jsonrpc": "2.0", "method": "tools/call", "params": run_with(command="touch ran")["params"]})
    assert server.sh("ls")["stdout"] == ""


def test_a_saved_file_of_requests_reads_like_a_clean_one(user_box):
    lines = "\ufeff" + json.dumps(PING) + "\r\n" + json.dumps(PING)
    done = user_box.agentbox("mcp", input=lines)
    assert ([json.loads(line) for line in done.stdout.splitlines()], done.stderr, done.returncode) == ([PONG] * 2, "", 0)


def test_the_one_revision_with_batches_gets_one_answer_for_a_batch(user_box, serve):
    server = serve(user_box)
    server.initialize("2025-03-26")
    server.write([run_with(command="echo hi"), PING, {"jsonrpc": "2.0", "method": "notifications/initialized"}, 1])
    answers = {response["id"]: response for response in server.read()}
    assert answers.keys() == {7, "p", None} and answers[7]["result"]["structuredContent"]["stdout"] == "hi\n"


def test_a_running_command_holds_up_nothing_and_can_be_cancelled(box, serve):
    server = serve(box)
    sent, marker = start_sleeper(server)
    server.write(PING)
    assert server.read() == PONG
    assert server.sh("echo beside")["stdout"] == "beside\n"
    server.write({**PING, "id": sent})
    assert server.read()["error"]["code"] == -32600

    server.write({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": sent}})
    wait_until(lambda: not processes_with(marker))
    assert server.sh("echo after")["stdout"] == "after\n"
    assert server.process.communicate()[0] + server.unread == b""


def test_calls_past_the_limit_are_refused(user_box, serve):
    server = serve(user_box)
    last = [server.begin("run_command", command="sleep 100") for _ in range(33)][-1]
    response = server.read()
    assert (response["id"], response["error"]["code"]) == (last, -32603)


def peak_megabytes(server):
    return int(status_of(server.process.pid)["VmHWM"].split()[0]) >> 10


@pytest.mark.parametrize("item", [b"0,", b'{"a":[]},'])
def test_a_message_of_millions_of_values_is_answered_in_little_memory(user_box, serve, item):
    server = serve(user_box)
    server.initialize()
    ping = b'{"jsonrpc":"2.0","method":"ping","params":{"_meta":{"x":[%s0]}},"id":"p"}\n'
    server.write(ping % (item * (16_000_000 // len(item))))
    response = server.read()
    assert peak_megabytes(server) < 80
    assert (response["id"], response["error"]["code"]) == ("p", -32600)
    server.write(ping % (item * 10_000))
    assert server.read() == PONG


def test_punctuation_in_a_string_counts_as_no_value(user_box, serve):
    content = '\\",[{' * 200_000
    assert serve(user_box).call("write_file", path="f", content=content)["size_bytes"] == len(content)


def test_running_calls_hold_a_bounded_amount(user_box, serve):
    server = serve(user_box)
    last = [server.begin("run_command", command="sleep 100", stdin="x" * (13 << 20)) for _ in range(4)][-1]
    server.process.stdin.close()
    response = server.read()
    assert (response["id"], response["error"]["code"]) == (last, -32603)
    server.process.wait()


def test_a_long_call_reports_progress_if_asked(user_box, serve):
    server = serve(user_box)
    meta = {**STATELESS, "progressToken": "t"}
    server.send("tools/call", name="run_command", arguments={"command": "seq 3; sleep 100"}, _meta=meta)
    assert server.read()["params"] == {"progressToken": "t", "progress": 5, "message": "3"}
    server.process.terminate()


@pytest.mark.parametrize("ending, code", [(None, 0), (signal.SIGTERM, 143), (signal.SIGINT, 130)])
def test_the_end_takes_everything_and_keeps_the_changes(box, serve, ending, code):
    server = serve(box, "--keep")
    server.call("write_file", path="new", content="kept")
    _, marker = start_sleeper(server)
    if ending:
        server.process.send_signal(ending)
        server.process.wait()
    exit_code, notices = server.close()
    assert (exit_code, processes_with(marker)) == (code, []) and "kept 1 change" in notices
    assert not (box.project / "new").exists()
    box.host("$AGENTBOX changes apply last")
    assert (box.project / "new").read_text() == "kept"


@pytest.mark.parametrize("is_signalled", [False, True])
def test_apply_happens_only_at_an_orderly_end(user_box, serve, is_signalled):
    server = serve(user_box, "--apply")
    server.sh("touch new")
    if is_signalled:
        server.process.terminate()
        server.process.wait()
    server.close()
    assert (user_box.project / "new").exists() != is_signalled


def test_work_that_the_end_of_input_cuts_short_is_kept_and_not_applied(user_box, serve):
    server = serve(user_box, "--apply")
    server.sh("touch half")
    start_sleeper(server)
    assert "not applied" in server.close()[1] and not (user_box.project / "half").exists()
    assert "half" in user_box.host("$AGENTBOX changes list last")


def test_a_killed_server_takes_its_sandbox_with_it(user_box, serve):
    server = serve(user_box)
    _, marker = start_sleeper(server)
    server.process.kill()
    wait_until(lambda: not processes_with(marker))
    wait_until(lambda: "mcp-" not in user_box.agentbox("ps").stdout)


def test_a_limit_that_ends_the_sandbox_loses_no_work_and_later_calls_say_so(user_box, serve):
    server = serve(user_box, "--keep", "--memory", "64M", "--cpu-time", "2s")
    hog = "touch work; python3 -c 'import time; held = b\"x\" * (200 << 20); time.sleep(60)'"
    assert server.sh(hog)["reason"] == "memory"
    assert server.sh("ls work")["stdout"] == "work\n"  # that limit ends only the command
    assert server.sh("timeout 60 sh -c 'while :; do :; done'")["reason"] == "cpu_time"
    wait_until(lambda: "mcp-" not in user_box.agentbox("ps").stdout)
    assert "restart" in server.sh("true")["error"]
    exit_code, notices = server.close()
    assert exit_code == 137 and "agentbox changes list" in notices
    assert "work" in user_box.host("$AGENTBOX changes list last")


def test_a_client_that_stops_reading_ends_the_server(user_box, serve):
    server = serve(user_box)
    server.process.stdout.close()
    server.write(PING)
    assert server.process.wait(120) == 0


@pytest.mark.parametrize("flags, cause", [(["--workspace", "missing"], "missing"), (["ls"], "takes no command")])
def test_a_sandbox_that_cannot_be_had_is_exit_125_and_no_message(user_box, flags, cause):
    done = user_box.agentbox("mcp", *flags, input=json.dumps(PING))
    assert (done.returncode, done.stdout) == (125, "") and cause in done.stderr
