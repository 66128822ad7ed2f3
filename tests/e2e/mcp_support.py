"""Two ways to talk to `agentbox mcp`: raw lines, and the official clients."""

import json
import os
import select
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import BUILD, PATIENCE, REPOSITORY, require

STATELESS = {"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}}


class Server:
    def __init__(self, box, *flags, **options):
        self.process = box.popen(box.binary, "mcp", *flags, stdin=subprocess.PIPE, text=False, **options)
        self.unread = b""
        self.last_id = 0

    def write(self, data):
        self.process.stdin.write(data if isinstance(data, bytes) else json.dumps(data).encode() + b"\n")
        self.process.stdin.flush()

    def read(self):
        while b"\n" not in self.unread:
            assert select.select([self.process.stdout], [], [], PATIENCE)[0], "the server is silent"
            block = os.read(self.process.stdout.fileno(), 1 << 20)
            assert block, self.process.stderr.read().decode()
            self.unread += block
        line, self.unread = self.unread.split(b"\n", 1)
        return json.loads(line.decode())

    def send(self, method, **params):
        self.last_id += 1
        self.write({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params})
        return self.last_id

    def request(self, method, **params):
        sent = self.send(method, **params)
        response = self.read()
        assert response["id"] == sent
        return response

    def initialize(self, version="2025-11-25"):
        client = {"name": "test", "version": "1"}
        result = self.request("initialize", protocolVersion=version, capabilities={}, clientInfo=client)["result"]
        self.write({"jsonrpc": "2.0", "method": "notifications/initialized"})
        return result

    def begin(self, tool, **arguments):
        return self.send("tools/call", name=tool, arguments=arguments, _meta=STATELESS)

    def call(self, tool, **arguments):
        """The structured result, with "failed" for isError."""
        result = self.request("tools/call", name=tool, arguments=arguments, _meta=STATELESS)["result"]
        assert json.loads(result["content"][0]["text"]) == result["structuredContent"]
        return {**result["structuredContent"], "failed": result["isError"]}

    def sh(self, command, **arguments):
        return self.call("run_command", command=command, **arguments)

    def close(self):
        """The exit code, and what was written to stderr."""
        _, notices = self.process.communicate(timeout=PATIENCE)
        return self.process.returncode, notices.decode()


@pytest.fixture
def serve():
    servers = []
    yield lambda *arguments, **options: servers.append(Server(*arguments, **options)) or servers[-1]
    for server in servers:
        if server.process.returncode is None:
            server.close()


@pytest.fixture(scope="session")
def node_clients(binary):
    """A folder that any caller can reach, with the official packages and our scripts."""
    require("node")
    if not (BUILD / "mcp-client/installed").exists():
        pytest.skip("the official MCP clients are not installed; run scripts/install-mcp-client")
    folder = Path(binary).parent / "mcp-client"
    if not folder.exists():
        linked = subprocess.run(["cp", "-al", BUILD / "mcp-client", folder], capture_output=True)
        if linked.returncode != 0:  # another filesystem
            shutil.rmtree(folder, ignore_errors=True)
            shutil.copytree(BUILD / "mcp-client", folder, symlinks=True)
        for script in (REPOSITORY / "tests/mcp-client").glob("*.mjs"):
            shutil.copy(script, folder)
    return folder


def drive(box, node_clients, server, calls, client="sdk", **options):
    """What the official client got for `calls`; see drive.mjs."""
    job = json.dumps({"client": client, "server": server, "calls": calls})
    done = box.call("node", node_clients / "drive.mjs", input=job, **options)
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    assert report["errors"] == []
    return report


def use(name, **arguments):
    return {"name": name, "arguments": arguments}
