"""What the tools of `agentbox mcp` do, and what they cannot."""

import base64
import os
import struct
import zlib

import pytest
from harness import require
from mcp_support import drive, node_clients, serve, use  # noqa: F401
from network_lab import certificates, hints, lab  # noqa: F401


@pytest.mark.parametrize("client, version", [("sdk", None), ("client", "2026-07-28")])
def test_the_official_client_edits_builds_and_tests_a_project(user_box, node_clients, client, version):
    require("make", "cc")
    box = user_box
    box.write("Makefile", "check: add\n\ttest $$(./add) = 5\nadd: add.c\n\tcc -o add add.c\n")
    wrong = '#include <stdio.h>\nint main() { printf("%d", 2 - 3); }\n'
    box.write("add.c", wrong)
    calls = [
        use("run_command", command="make check"),
        use("read_file", path="add.c"),
        use("write_file", path="add.c", content=wrong.replace("-", "+")),
        use("run_command", command="make -B check && rm add", timeout=100),
        use("list_changes"),
        use("diff_changes"),
        use("write_file", path="/usr/new", content=""),
        {**use("run_command", command="echo $$ > ~/pid; exec sleep 100"), "abort_when": "until [ -s ~/pid ]; do sleep 0.01; done"},
        use("run_command", command="while kill -0 $(cat ~/pid); do sleep 0.01; done", timeout=60),
    ]
    report = drive(box, node_clients, {"command": box.binary, "args": ["mcp", "--keep"]}, calls, client)
    assert report.get("version") == version and report["results"].pop(7) == "aborted"
    harmless = [tool["name"] for tool in report["tools"] if tool["annotations"]["readOnlyHint"]]
    assert harmless == ["read_output", "read_file", "read_image", "list_changes", "diff_changes"]
    assert [result["isError"] for result in report["results"]] == [True] + [False] * 5 + [True, False]
    _, read, _, _, listed, diff, refused, _ = (result["structuredContent"] for result in report["results"])
    assert read["content"] == wrong and hints(refused) == ["--rw /usr/new"]
    assert [(change["path"], change["change"]) for change in listed["changes"]] == [("add.c", "modified")]
    assert (box.project / "add.c").read_text() == wrong
    assert diff["diff"] == box.host("$AGENTBOX changes diff last") and "2 + 3" in diff["diff"]


@pytest.mark.parametrize("profile", ["low", "medium", "high"])
def test_files_and_processes_last_from_call_to_call(box, serve, profile):
    server = serve(box, "-p", profile)
    assert not server.call("write_file", path="~/a/b", content="é\0\n")["failed"]
    assert not server.sh("sleep 100 & echo $! > ~/pid")["failed"]
    result = server.sh("test -d /proc/$(cat ~/pid) && cat ~/a/b - | tee ~/c; echo warn >&2; exit 3", stdin="input")
    assert (result["stdout"], result["stderr"], result["exit_code"]) == ("é\0\ninput", "warn\n", 3)
    assert server.call("read_file", path="~/c")["content"] == "é\0\ninput"


def test_a_command_never_reads_the_protocols_stream(user_box, serve):
    assert serve(user_box).sh("cat; echo end")["stdout"] == "end\n"


def test_a_denial_comes_with_the_hint_that_lifts_it(user_box, serve, lab):
    site = lab.site("http")
    server = serve(user_box, *lab.flags)
    denied = server.sh(f"curl -sf {site.url}")
    assert denied["failed"] and not site.seen and server.sh("true")["denials"] == []
    assert serve(user_box, *lab.flags, *hints(denied)[0].split()).sh(f"curl -sf {site.url}")["stdout"] == "hello\n"


def test_the_timeout_can_be_lowered_but_not_raised(user_box, serve):
    server = serve(user_box)
    assert server.sh("sleep 100", timeout=0.1)["reason"] == "timeout"
    assert server.sh("echo alive", timeout=1e300)["stdout"] == "alive\n"
    assert "more than 0" in server.sh("true", timeout=0)["error"]
    assert serve(user_box, "--timeout", "200ms").sh("sleep 100", timeout=1000)["exit_code"] == 124


def test_output_is_bounded_and_stays_text(user_box, serve):
    server = serve(user_box, "--max-output", "4M")
    long = server.sh("echo first; seq 300000; printf '\\377\\033\"\\n}' >&2; echo last")
    assert long["truncated"] and len(long["stdout"]) < 66_000 and long["stderr"] == '\ufffd\x1b"\n}'
    assert long["stdout"].startswith("first\n") and long["stdout"].endswith("300000\nlast\n")
    assert server.sh("yes | head -c 50M")["reason"] == "output"
    assert server.sh("echo alive")["stdout"] == "alive\n"


def test_a_value_that_cannot_work_is_a_tool_error_that_says_why(user_box, serve):
    server = serve(user_box)
    server.sh("mkfifo pipe")
    for tool, arguments, cause in [
        ("run_command", {"command": "a\0b"}, "NUL"),
        ("run_command", {"command": ""}, "empty"),
        ("run_command", {"command": "#" * 200_000}, "longer than"),
        ("read_file", {"path": "missing"}, "No such file"),
        ("read_file", {"path": "."}, "Is a directory"),
        ("read_file", {"path": "pipe"}, "not a regular file"),
        ("read_file", {"path": "/dev/zero"}, "not a regular file"),
        ("read_file", {"path": "pipe", "offset": -1}, "negative"),
        ("write_file", {"path": "pipe", "content": ""}, "not a regular file"),
        ("write_file", {"path": "a", "content": "!", "encoding": "base64"}, "not base64"),
        ("diff_changes", {"paths": ["../x"]}, "not in the workspace"),
    ]:
        result = server.call(tool, **arguments)
        assert result["failed"] and cause in result["error"]
    assert server.sh("-x")["exit_code"] == 127


def test_any_file_can_be_written_and_read_back_in_pieces(user_box, serve):
    server = serve(user_box)
    for content in [os.urandom(600_000), "€".encode() * 200_000, b""]:
        server.call("write_file", path="--file", content=base64.encodebytes(content).decode(), encoding="base64")
        read, piece = b"", {"next_offset": 0}
        while "next_offset" in piece:
            piece = server.call("read_file", path="--file", offset=piece["next_offset"])
            assert piece["size_bytes"] == len(content) and (piece["encoding"] == "utf-8" or b"\xff" in content)
            read += piece["content"].encode() if piece["encoding"] == "utf-8" else base64.b64decode(piece["content"])
        assert read == content


def test_an_edit_replaces_exactly_what_it_names_or_nothing(user_box, serve):
    user_box.write("code", b"a = 1\nb = 1\n\xff", 0o750)
    server = serve(user_box)
    for arguments, cause in [
        ({"old_text": "= 1"}, "2 times, first at lines 1 and 2"),
        ({"old_text": "c = 1"}, "not in the file"),
        ({"old_text": ""}, "write_file"),
    ]:
        assert cause in server.call("edit_file", path="code", new_text="x", **arguments)["error"]
    edited = server.call("edit_file", path="code", old_text="b = 1", new_text="b = 1 + 1")
    assert (edited["replacements"], edited["line"]) == (1, 2)
    assert server.call("edit_file", path="code", old_text="1", new_text="11", replace_all=True)["replacements"] == 3
    assert server.sh("stat -c %a code; cat -v code")["stdout"] == "750\na = 11\nb = 11 + 11\nM-^?"
    assert hints(server.call("edit_file", path="/etc/hostname", old_text="agentbox", new_text="x")) == ["--rw /etc/hostname"]


def test_an_edit_keeps_a_files_bom_and_line_ends(user_box, serve):
    user_box.write("saved", "\ufeffone\r\ntwo\r\nthree")
    server = serve(user_box)
    server.call("edit_file", path="saved", old_text="one\ntwo", new_text="1\n2")
    server.call("edit_file", path="saved", old_text="three", new_text="3\n4")
    assert server.call("read_file", path="saved")["content"] == "\ufeff1\r\n2\r\n3\r\n4"


def test_edits_of_one_file_that_are_sent_together_all_take_effect(user_box, serve):
    user_box.write("list", "abcdefgh")
    server = serve(user_box)
    sent = [server.begin("edit_file", path="list", old_text=letter, new_text=letter.upper()) for letter in "abcdefgh"]
    assert sorted(server.read()["id"] for _ in sent) == sent
    assert server.call("read_file", path="list")["content"] == "ABCDEFGH"


def png():
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    parts = [b"IHDR" + struct.pack(">IIBBBBB", 1, 1, 8, 0, 0, 0, 0), b"IDAT" + zlib.compress(b"\0\0"), b"IEND"]
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, parts))


@pytest.mark.parametrize("client", ["sdk", "client"])
def test_the_official_client_gets_an_image_as_an_image_and_uses_the_shell(user_box, node_clients, client):
    user_box.write("plot", png())
    user_box.write("huge.png", png() + bytes(5 << 20))
    user_box.write("text.png", "no picture")
    calls = [
        *(use("read_image", path=path) for path in ["plot", "huge.png", "text.png"]),
        use("edit_file", path="text.png", old_text="no", new_text=7),
        use("edit_file", path="text.png", old_text="no", new_text="a"),
        use("shell", command="name=text.png"),
        use("shell", command="cat $name; sleep 100", background=True),
        use("read_output", job=1, until="picture"),
        use("stop_command", job=1),
    ]
    results = drive(user_box, node_clients, {"command": user_box.binary, "args": ["mcp"]}, calls, client)["results"]
    assert [result["isError"] for result in results] == [False, True, True, True] + [False] * 5
    assert results[0]["content"][1] == {"type": "image", "data": base64.b64encode(png()).decode(), "mimeType": "image/png"}
    assert "5 MiB" in results[1]["structuredContent"]["error"] and results[7]["structuredContent"]["stdout"] == "a picture"


def test_a_write_keeps_the_mode_and_one_that_fails_keeps_the_file(user_box, serve):
    user_box.write("tool", "old", 0o750)
    server = serve(user_box, "--disk", "1M")
    server.call("write_file", path="tool", content="new")
    assert "--disk" in server.call("write_file", path="tool", content="x" * (2 << 20))["error"]
    assert server.sh("stat -c %a tool; cat tool; ls -A")["stdout"] == "750\nnewtool\n"


@pytest.mark.parametrize("profile", ["low", "medium", "high"])
def test_file_tools_see_only_what_a_command_sees(box, serve, profile):
    target = box.write(box.outside / "private", "secret")
    box.write(".env", "secret")
    (box.project / "link").symlink_to(target)
    server = serve(box, "-p", profile, env={"KEY": "secret"})
    for path in [".env", "link", str(target), "../../outside/private", "/proc/self/environ", "/proc/1/root" + str(target)]:
        assert "secret" not in server.call("read_file", path=path).get("content", "")
        # A mask takes the write, which is then held.
        assert server.call("write_file", path=path, content="changed")["failed"] or path == ".env"
    assert target.read_text() == (box.project / ".env").read_text() == "secret"
    assert serve(box, "-p", profile, "--ro", target).call("read_file", path="link")["content"] == "secret"


def test_a_refused_write_names_the_grant_that_allows_it(box, serve):
    hook = box.write(".envrc", "old")
    denied = serve(box, "-p", "medium").call("write_file", path="/workspace/.envrc", content="new")
    assert denied["failed"] and hook.read_text() == "old"
    assert not serve(box, "-p", "medium", *hints(denied)[0].split()).call("write_file", path=".envrc", content="new")["failed"]
    assert hook.read_text() == "new"


def test_file_tools_work_where_only_some_commands_may_run(user_box, serve):
    server = serve(user_box, "--allow-command", "sh")
    server.call("write_file", path="a", content="text")
    assert server.call("read_file", path="a")["content"] == "text" and server.sh("cat a")["exit_code"] == 126


@pytest.mark.parametrize("profile", ["low", "high"])
def test_agentbox_inside_starts_no_program_that_the_list_lacks(user_box, serve, profile):
    server = serve(user_box, "-p", profile, "--allow-command", "sh")
    done = server.sh(f"""agentbox run id; agentbox run -p low --allow-command id id
    agentbox cp --inside write ~/id {os.path.getsize("/usr/bin/id")} 0 < /usr/bin/id; ~/id; agentbox --version""")
    assert done["stdout"] == user_box.agentbox("--version").stdout


def test_lists_and_diffs_are_bounded_and_name_what_they_lack(user_box, serve):
    server = serve(user_box)
    server.sh("echo run > .envrc; echo a > a")
    assert [(c["path"], c["held"]) for c in server.call("list_changes")["changes"]] == [(".envrc", True), ("a", False)]
    assert server.call("diff_changes")["left_out"] == [".envrc"]
    assert "+run" in server.call("diff_changes", paths=[".envrc"])["diff"]
    server.sh("seq 200000 > big; seq 1100 | xargs touch")
    assert server.call("list_changes")["omitted"] == 103
    diff = server.call("diff_changes")
    assert diff["truncated"] and len(diff["diff"]) == 256 << 10
    assert "--workspace-mode cow" in serve(user_box, "-p", "medium").call("list_changes")["error"]


@pytest.mark.parametrize("mode", ["cow", "copy"])
def test_changes_show_nothing_of_a_file_that_is_closed_to_the_sandbox(root_box, serve, mode):
    box = root_box
    for path in [box.project, box.write("open", "known\n", 0o600)]:
        os.chown(path, 4343, 4343)
    box.write("key", "secret\n", 0o600)
    box.write("closed/secret-name", "secret\n").parent.chmod(0o700)
    server = serve(box, "--workspace-mode", mode, "--keep")
    assert server.sh("cat open key closed/*; rm -rf open key closed; touch key closed")["stdout"] == "known\n"
    diff = server.call("diff_changes")
    assert "-known" in diff["diff"] and "secret" not in str([diff, server.call("list_changes")])
    server.close()
    assert "-secret" in box.host("$AGENTBOX changes diff last key")


def test_changes_show_no_secret_file_that_the_host_made_behind_the_sandboxs_own(user_box, serve):
    user_box.write("sub/b", "known\n")
    server = serve(user_box)
    server.sh("rm -r sub")
    user_box.write("sub/.env", "TOKEN=secret\n")
    seen = [server.call("diff_changes"), server.sh("mkdir sub; echo X=1 > sub/.env"), server.call("diff_changes"),
            server.call("diff_changes", paths=["sub/.env"])]
    assert "-known" in seen[0]["diff"] and "=secret" not in str(seen)


def test_changes_show_nothing_that_the_host_wrote_after_the_copy(user_box, serve):
    user_box.write("old", "known\n")
    server = serve(user_box, "--workspace-mode", "copy")
    server.sh("rm old; touch .env later")
    user_box.write(".env", "secret\n")
    user_box.write("later/secret-name", "secret\n")
    diff = server.call("diff_changes", paths=["old", ".env", "later"])
    assert "-known" in diff["diff"] and "secret" not in str([diff, server.call("list_changes")])


def test_a_large_file_is_named_and_not_diffed(user_box, serve):
    server = serve(user_box)
    server.sh("truncate -s 9M holes; echo text > small")
    diff = server.call("diff_changes")
    assert diff["left_out"] == ["holes"] and "+text" in diff["diff"]


def test_a_read_past_the_output_limit_names_the_limit(user_box, serve):
    user_box.write("file", "x" * 5000)
    server = serve(user_box, "--max-output", "1K")
    assert "--max-output" in server.call("read_file", path="file")["error"]
    assert server.call("read_file", path="file", length=500)["content"] == "x" * 500


@pytest.mark.parametrize("flags, fate", [([], "kept"), (["--set", "workspace.on_exit=discard"], "discarded")])
def test_the_model_is_told_what_really_becomes_of_its_changes(user_box, serve, flags, fate):
    assert f"Changes to the workspace are {fate}" in serve(user_box, *flags).initialize()["instructions"]
