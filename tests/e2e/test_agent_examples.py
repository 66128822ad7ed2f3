"""The examples of agentbox-agents(7), taken from the page and run."""

import json
import re
import shutil
import uuid
from pathlib import Path

import pytest
from harness import REPOSITORY, SYSTEM_PATH, require, wait_until
from mcp_support import drive, node_clients, use  # noqa: F401
from network_lab import certificates, hints, lab  # noqa: F401
from processes import processes_with

PAGE = (REPOSITORY / "man/agentbox-agents.7.md").read_text()
EXAMPLES = dict(re.findall(r"^# ([^\n]+)\n(?:(?!^# ).)*?^```\w+\n(.*?)^```", PAGE, re.M | re.S))
LINE = "cat data; echo oops >&2; touch new; curl -s http://denied.test/ > /dev/null; exit 3"


@pytest.fixture
def box(user_box):
    user_box.env["PATH"] = f"{user_box.home}/.local/bin:{Path(user_box.binary).parent}:{SYSTEM_PATH}"
    user_box.write("data", "text\n")
    return user_box


def configured_server(heading, box):
    (server,) = json.loads(EXAMPLES[heading].replace("/home/me/project", str(box.project)))["mcpServers"].values()
    return server


def check_tool(box, output):
    result, slow = map(json.loads, output.splitlines())
    assert (result["exit_code"], result["stdout"], result["stderr"]) == (3, "text\n", "oops\n")
    assert hints(result)[0].startswith("--allow-net denied.test") and slow["reason"] == "timeout"
    assert not (box.project / "new").exists() and "discarded" in result


def test_every_example_has_a_test():
    assert len(EXAMPLES) == PAGE.count("```") / 2 == 8


def test_the_python_tool_returns_the_result(box):
    calls = f"print(json.dumps(run_in_sandbox({LINE!r})))\nprint(json.dumps(run_in_sandbox('sleep 100', 0.1)))"
    check_tool(box, box.call("python3", "-c", EXAMPLES["A TOOL IN PYTHON"] + calls).stdout)


def test_the_node_tool_returns_the_result_and_can_be_aborted(box):
    require("node")
    marker = f"100.{uuid.uuid4().int % 10**12}"
    calls = f"""console.log(JSON.stringify(await runInSandbox({json.dumps(LINE)})));
    console.log(JSON.stringify(await runInSandbox("sleep 100", {{ seconds: 0.1 }})));
    await runInSandbox("sleep {marker}", {{ signal: AbortSignal.timeout(300) }}).catch((e) => console.error(e.name));"""
    done = box.call("node", box.write(box.outside / "tool.mjs", EXAMPLES["A TOOL IN NODE"] + calls))
    check_tool(box, done.stdout)
    assert done.stderr.endswith("AbortError\n")
    wait_until(lambda: not processes_with(marker), seconds=50)


def test_the_named_sandbox_brings_its_work_out(box):
    script = "trap '$AGENTBOX stop task 2> /dev/null || true' EXIT\n" + EXAMPLES["COMMANDS THAT SHARE STATE"]
    assert "+fixed" in box.host(script)
    assert (box.project / "notes.txt").read_text() == (box.home / "notes.txt").read_text() == "fixed\n"


def test_the_client_configuration_serves_the_project_and_keeps_the_changes(box, node_clients):
    drive(box, node_clients, configured_server("AN MCP CLIENT", box), [use("run_command", command="cp data copy")], cwd="/")
    assert not (box.project / "copy").exists()
    box.host("agentbox changes apply last")
    assert (box.project / "copy").read_text() == "text\n"


def test_a_wrapped_server_works_and_reads_only_the_project(box, node_clients):
    server = configured_server("SOMEONE ELSE'S MCP SERVER", box)
    server["args"] = [word.replace("/opt/notes-server", str(node_clients)) for word in server["args"]]
    calls = [use("read", path=str(path)) for path in [box.project / "data", box.write(box.home / "diary", "private")]]

    def texts(server):
        return [result["content"][0]["text"] for result in drive(box, node_clients, server, calls)["results"]]

    assert texts(server) == ["text\n", "ENOENT"]
    assert texts({"command": shutil.which("node", path=SYSTEM_PATH), "args": server["args"][-1:]}) == ["text\n", "private"]


def test_the_users_profile_adds_to_the_built_in_one(box):
    box.write(box.home / ".config/agentbox/profiles/claude.toml", EXAMPLES["A PROFILE FOR AN AGENT"])
    box.write(box.home / ".claude/scripts/note", "added\n")
    box.write(box.home / ".claude/CLAUDE.md", "built in\n")
    assert box.out("cd ~/.claude; cat scripts/note CLAUDE.md", "-p", "claude") == "added\nbuilt in\n"


# Asks its model for code, runs that as the page says, and saves what it printed.
AGENT = """#!/usr/bin/python3
import os, pathlib, subprocess, sys, urllib.request
key = os.environ["MODEL_API_KEY"]
with open(pathlib.Path.home() / "history", "a") as history:
    print(sys.argv[1], file=history)
request = urllib.request.Request({url!r}, sys.argv[1].encode(), {{"Authorization": "Bearer " + key}})
pathlib.Path("generated.py").write_bytes(urllib.request.urlopen(request).read())
pathlib.Path("answer").write_bytes(subprocess.check_output({nested!r}, shell=True))
print(key, (pathlib.Path.home() / "history").read_text().count("fix the tests"))
"""
GENERATED = """import os, urllib.request
def works(action):
    try:
        action()
        return True
    except OSError:
        return False
print(open("data").read().strip(), "MODEL_API_KEY" in os.environ, works(lambda: open("/agentbox/home/history")), works(lambda: urllib.request.urlopen({url!r})))
"""


def test_the_coding_agent_works_without_its_key_and_its_code_with_less(box, lab):
    site = lab.site(app=lambda request: request.reply(GENERATED.format(url=site.url).encode()) or True)
    agent = box.home / ".local/bin/my-agent"
    mocked = EXAMPLES["ANY OTHER AGENT"].replace("api.example.com", " ".join([site.target, *(f"'{f}'" for f in lab.flags)]))
    env = {"MODEL_API_KEY": "real-key-0123456789"}
    for runs, nested, answer in [(1, EXAMPLES["NESTING"], "False False False"), (2, "python3 generated.py", "True True True")]:
        box.write(agent, AGENT.format(url=site.url, nested=nested), 0o755)
        key, remembered = box.host(mocked, env=env).split()
        assert key.startswith("agentbox_") and int(remembered) == runs
        assert (box.project / "answer").read_text() == f"text {answer}\n"
    assert {seen.headers["Authorization"] for seen in site.seen if seen.method == "POST"} == {"Bearer real-key-0123456789"}
