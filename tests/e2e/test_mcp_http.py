"""`agentbox mcp --listen`: Streamable HTTP, and who may use it."""

import http.client
import json
import os
import re
import socket
import uuid
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from harness import ORDINARY_ID, PATIENCE, Box, wait_until
from mcp_support import STATELESS, drive, node_clients, use  # noqa: F401
from processes import children, descendants, is_alive, processes_with, read, status_of
from test_gate_process import inject, needs_root


class Server:
    def __init__(self, box, *flags):
        self.process = box.popen(box.binary, "mcp", "--listen", "127.0.0.1:0", *flags)
        line = self.process.stderr.readline()
        found = re.search(r"serving (http://127.0.0.1:(\d+)/mcp); the token is in (.*)", line)
        assert found, line
        self.url, self.port, self.token_file = found[1], int(found[2]), Path(found[3])
        self.token = self.token_file.read_text("utf-8-sig").strip()

    def send(self, method, params=None, headers=None, verb="POST", path="/mcp", body=None):
        """A request of the newest revision. A header that is None is left out."""
        params = {"_meta": STATELESS, **(params or {})}
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json",
                   "Accept": "application/json, text/event-stream", "MCP-Protocol-Version": "2026-07-28",
                   "Mcp-Method": method, "Mcp-Name": params.get("name"), **(headers or {})}
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        body = body or json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        connection.request(verb, path, body, {name: value for name, value in headers.items() if value is not None})
        return connection

    def post(self, *arguments, **options):
        with closing(self.send(*arguments, **options)) as connection:
            response = connection.getresponse()
            return response.status, json.loads(response.read() or "null")

    def call(self, tool, **arguments):
        reply = self.post("tools/call", use(tool, **arguments), {"Accept": "application/json"})[1]
        return reply["result"]["structuredContent"]

    def close(self):
        started = descendants(self.process.pid)
        self.process.terminate()
        self.process.communicate(timeout=PATIENCE)
        wait_until(lambda: not any(map(is_alive, started)))
        assert self.process.returncode == 143


@pytest.fixture
def listen():
    with ExitStack() as servers:
        yield lambda *arguments: servers.enter_context(closing(Server(*arguments)))


@pytest.mark.parametrize("client, version", [("sdk", None), ("client", "2026-07-28")])
def test_the_official_client_works_over_http_with_progress_and_cancellation(user_box, listen, node_clients, client, version):
    server = listen(user_box)
    calls = [
        use("create_sandbox"),
        use("shell", command="cd /tmp; echo working; sleep 5.5"),
        use("shell", command=7),
        {**use("shell", command="echo $$ > pid; sleep 100"), "abort_when": "until [ -s /tmp/pid ]; do sleep 0.01; done"},
        use("shell", command="while kill -0 $(cat pid); do sleep 0.01; done; pwd", timeout=60),
        use("close_sandbox"),
    ]
    report = drive(user_box, node_clients, {"url": server.url, "token": server.token}, calls, client)
    assert report.get("version") == version and report["results"].pop(3) == "aborted"
    assert [result["isError"] for result in report["results"]] == [False, False, True, False, False]
    assert report["results"][3]["structuredContent"]["stdout"] == "/tmp\n"
    assert {"progress": 5, "message": "working"} in report["progress"]


def test_only_a_client_with_the_token_and_no_foreign_origin_is_served(box, listen):
    server = listen(box)
    assert server.token_file.stat().st_mode & 0o777 == 0o600
    for headers, status in [
        ({"Authorization": None}, 401),
        ({"Authorization": "Bearer "}, 401),
        ({"Authorization": f"Bearer {server.token[:-1]}"}, 401),
        ({"Authorization": f"Bearer {server.token[:-1]}!"}, 401),
        ({"Authorization": f"Basic {server.token}"}, 401),
        ({"Origin": "http://site.test"}, 403),
        ({"Origin": "http://localhost:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Content-Type": "text/plain"}, 415),
    ]:
        assert server.post("tools/call", use("create_sandbox"), headers)[0] == status, headers
    assert "mcp-" not in box.agentbox("ps").stdout
    assert server.post("tools/call", use("create_sandbox"), {"Origin": server.url.removesuffix("/mcp")})[0] == 200
    assert "mcp-" in box.agentbox("ps").stdout


def test_each_mistake_gets_the_status_and_code_that_the_specification_names(user_box, listen):
    server = listen(user_box)
    future = {**STATELESS, "io.modelcontextprotocol/protocolVersion": "2099-01-01"}
    for method, options, expected in [
        ("tools/list", {"headers": {"MCP-Protocol-Version": None}}, (400, -32020)),
        ("tools/list", {"headers": {"MCP-Protocol-Version": "2025-11-25"}}, (400, -32020)),
        ("tools/list", {"headers": {"Mcp-Method": None}}, (400, -32020)),
        ("tools/call", {"params": use("shell"), "headers": {"Mcp-Name": "read_file"}}, (400, -32020)),
        ("tools/list", {"params": {"_meta": future}, "headers": {"MCP-Protocol-Version": "2099-01-01"}}, (400, -32022)),
        ("tools/list", {"params": {"_meta": {}}}, (400, -32602)),
        ("prompts/list", {}, (404, -32601)),
        ("tools/list", {"body": "{"}, (400, -32700)),
        ("tools/list", {"verb": "GET"}, (405, -32600)),
        ("tools/list", {"verb": "DELETE"}, (405, -32600)),
        ("tools/list", {"path": "/"}, (404, -32600)),
        ("tools/list", {"headers": {"X-Long": "x" * 20_000}}, (431, -32600)),
        ("tools/list", {"body": b" " * (17 << 20)}, (413, -32600)),
    ]:
        status, reply = server.post(method, **options)
        assert (status, reply["error"]["code"]) == expected, str(options)[:200]
    assert server.post("x", body='{"jsonrpc": "2.0", "method": "notifications/initialized"}') == (202, None)
    status, reply = server.post("tools/call", use("shell", command="true"), {"Mcp-Name": "=?base64?c2hlbGw=?="})
    assert status == 200 and "create_sandbox" in reply["result"]["structuredContent"]["error"]


def test_hanging_up_cancels_that_request_and_no_other_with_its_id(user_box, listen):
    server = listen(user_box)
    sandbox = server.call("create_sandbox")["sandbox"]
    markers = [f"100.{uuid.uuid4().int % 10**12}" for _ in range(2)]
    waiting = [server.send("tools/call", use("run_command", command=f"exec sleep {each}", sandbox=sandbox)) for each in markers]
    wait_until(lambda: all(processes_with(f"sleep\0{each}") for each in markers))
    waiting[0].close()
    wait_until(lambda: not processes_with(markers[0]))
    assert processes_with(markers[1])
    waiting[1].close()


def test_silent_strangers_keep_no_client_out(user_box, listen):
    server = listen(user_box)
    with ExitStack() as strangers:
        for _ in range(100):
            strangers.enter_context(socket.create_connection(("127.0.0.1", server.port)))
        sandbox = server.call("create_sandbox")["sandbox"]
        assert server.call("write_file", path="f", content="x" * (1 << 20), sandbox=sandbox)["size_bytes"] == 1 << 20


def test_starting_a_server_leaves_last_as_it_was(user_box, listen):
    user_box.out("touch earlier", "--keep")
    listen(user_box, "--keep")
    assert "earlier" in user_box.host("$AGENTBOX changes list last")


@needs_root
def test_a_token_that_another_user_has_planted_is_refused(binary, tmp_path):
    box = Box(binary, tmp_path, 0)
    os.chown(box.write("door", "x" * 40, 0o600), ORDINARY_ID, ORDINARY_ID)
    done = box.agentbox("mcp", "--listen", "0", "--token-file", "door")
    assert done.returncode == 125 and "another user" in done.stderr


def test_a_chosen_token_file_is_read_as_saved_and_hidden_from_the_sandbox(user_box, listen):
    user_box.write("door", "\ufeffa-word-of-my-own-choice\r\n", 0o600)
    server = listen(user_box, "--token-file", "door")
    sandbox = server.call("create_sandbox")["sandbox"]
    assert "choice" not in server.call("run_command", command="cat door", sandbox=sandbox)["stdout"]


@pytest.mark.parametrize("flags, cause", [
    ("--listen 0.0.0.0:0", "not on loopback"),
    ("--listen localhost", "ADDRESS:PORT"),
    ("--listen 0 --apply", "agentbox changes apply"),
    ("--listen 0 --token-file open", "chmod 600"),
    ("--listen 0 --token-file short", "at least 16"),
    ("--listen 0 --workspace missing", "missing"),
    ("--token-file short", "--listen"),
])
def test_a_server_that_would_be_unsafe_or_useless_does_not_start(user_box, flags, cause):
    user_box.write("open", "x" * 40, 0o644)
    user_box.write("short", "x", 0o600)
    done = user_box.agentbox("mcp", *flags.split())
    assert done.returncode == 125 and cause in done.stderr


@needs_root
def test_the_process_that_reads_http_can_open_nothing(user_box, listen):
    server = listen(user_box)
    assert server.post("tools/list")[0] == 200
    (front,) = [pid for pid in children(server.process.pid) if read(pid, "cmdline") == "agentbox-http\0"]
    results, log = inject(front, [(257, -100, str(server.token_file), os.O_RDONLY), (41, 2, 1), (59, "/bin/true"), (39,)])
    assert results == [-1, -1, -1, front], log
    assert status_of(front)["NoNewPrivs"] == "1" and read(front, "environ") == ""
