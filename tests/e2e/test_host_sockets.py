"""Before Landlock ABI 9, masks keep the host's unix sockets out of reach."""

import contextlib
import json
import socket

import pytest
from harness import require

pytestmark = pytest.mark.guest

REACH = """import socket, sys
for path in sys.argv[1:]:
    for kind in socket.SOCK_STREAM, socket.SOCK_DGRAM:
        if socket.socket(socket.AF_UNIX, kind).connect_ex(path) == 0: print(path)
"""


def on_old_kernel(box, *arguments):
    """The output of a run. Where the kernel's ABI is 9 or later, agentbox is told that it is 8."""
    older = []
    if box.result("true")["layers"]["landlock"] >= 9:
        require("strace")
        older = ["strace", "-qqo", "/dev/null", "-e", "inject=landlock_create_ruleset:retval=8:when=1"]
    result = json.loads(box.call(*older, box.binary, "run", "--json", *arguments).stdout)
    assert result["layers"]["landlock"] < 9 and result["exit_code"] == 0, result
    return result["stdout"].split()


@pytest.fixture
def serve(box):
    with contextlib.ExitStack() as servers:

        def serve(name, kind=socket.SOCK_STREAM, moved=False):
            path = box.folder((box.project / name).parent) / name.split("/")[-1]
            server = servers.enter_context(socket.socket(socket.AF_UNIX, kind))
            server.bind(str(box.top / "first" if moved else path))
            if moved:  # so that the kernel's list does not lead to it, as for a container's
                (box.top / "first").rename(path)
            if kind == socket.SOCK_STREAM:
                server.listen()
            box.own(path)
            return server

        yield serve


@pytest.mark.parametrize("mode", ["rw", "ro"])
def test_no_socket_in_the_project_is_in_reach_unless_it_is_named(box, serve, mode):
    servers = [serve("s"), serve("a/b/log", socket.SOCK_DGRAM), serve("node_modules/x/s"), serve("a/moved", moved=True)]
    names = ["s", "a/b/log", "node_modules/x/s", "a/moved", "/workspace/s"]
    command = ["--workspace-mode", mode, "python3", "-c", REACH, *names]
    assert on_old_kernel(box, *command) == []
    servers[0].setblocking(False)
    pytest.raises(BlockingIOError, servers[0].accept)
    assert on_old_kernel(box, "--rw", "a/moved", *command) == ["a/moved"]


@pytest.mark.parametrize("flag", ["--ro", "--rw"])
def test_no_socket_in_a_granted_folder_is_in_reach(box, serve, flag):
    names = [f"{box.outside}/deep/er/s", f"{box.outside}/moved"]
    serve(names[0])
    serve(names[1], moved=True)
    assert on_old_kernel(box, flag, box.outside, "python3", "-c", REACH, *names) == []
    assert on_old_kernel(box, flag, names[0], "python3", "-c", REACH, *names) == names[:1]


def test_a_relayed_socket_in_the_project_still_works(box, serve):
    serve("s")
    assert on_old_kernel(box, "-p", "medium", "--socket", box.project / "s", "python3", "-c", REACH, "s") == ["s"]


def test_a_sandboxs_own_socket_works_even_in_the_place_of_a_dead_one(box, serve):
    serve("s").close()
    own = "import os, socket; os.unlink('s'); s = socket.socket(socket.AF_UNIX); s.bind('s'); s.listen()\n"
    assert on_old_kernel(box, "-p", "medium", "python3", "-c", own + REACH, "s") == ["s"]
