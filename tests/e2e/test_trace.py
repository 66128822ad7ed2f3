"""--trace: what ran, what it touched, and denials that name their grant."""

import json
import shlex

import pytest
from harness import require

ISOLATIONS = pytest.mark.parametrize("profile", ["high", "low"])
CALL = "import ctypes, sys; libc = ctypes.CDLL(None, use_errno=True); "


def trace(box, script, *flags, **options):
    return box.result("--trace", *flags, "--", "sh", "-c", script, **options)


def denials(result, kind=None):
    return [(d["target"], d["hint"]) for d in result["denials"] if kind in (None, d["kind"])]


def only_hint_works(box, script, *flags, **options):
    """The script fails with one denial, and succeeds with that denial's hint, which is returned."""
    result = trace(box, script, *flags, **options)
    assert result["exit_code"] != 0
    [(_, hint)] = denials(result)
    granted = trace(box, script, *flags, *shlex.split(hint), **options)
    assert (granted["exit_code"], granted["denials"]) == (0, []), granted["stderr"]
    return hint


@ISOLATIONS
@pytest.mark.guest
def test_programs_and_files_are_listed_only_with_trace(box, profile):
    box.write("notes", "text")
    script = 'cat notes; cat notes; echo > "$HOME/made"'
    result = trace(box, script, "-p", profile)
    programs = [(p["path"].rsplit("/")[-1], p["arguments"], p["count"]) for p in result["programs"]]
    assert programs[0][1:] == (["sh", "-c", script], 1) and programs[1:] == [("cat", ["cat", "notes"], 2)]
    files = [(f["path"].rsplit("/")[-1], f["access"], f["count"]) for f in result["files"]]
    assert files[:2] == [("notes", "read", 2), ("made", "write", 1)]
    assert (result["denials"], result["notices"]) == ([], "")
    plain = box.result("-p", profile, "--", "sh", "-c", script)
    assert (plain["programs"], plain["files"]) == ([], [])


def test_a_person_reads_the_trace_on_stderr_with_odd_names_escaped(box):
    missing = box.write(box.outside / "data")
    done = box.sh(f"echo out; echo > \"$(printf 'a\\033[2J')\"; cat {missing}", "--trace")
    assert done.stdout == "out\n" and "\x1b" not in done.stderr
    assert f"agentbox: ran /usr/bin/cat: cat {missing}\n" in done.stderr
    assert f"agentbox: wrote {box.project}/a" in done.stderr
    assert f"agentbox: denied file {missing}; allow it with --ro {missing}\n" in done.stderr


@ISOLATIONS
@pytest.mark.parametrize("reader", ["cat {}", "python3 -c 'import os; open(os.path.realpath(\"{}\"))'"])
def test_one_missing_file_gives_one_denial_whose_hint_works(box, profile, reader):
    data = box.write(box.outside / "deep/data")
    assert only_hint_works(box, reader.format(data), "-p", profile) == f"--ro {data}"


def test_a_file_that_the_host_lacks_too_is_no_denial_and_looks_the_same_inside(box):
    there = box.write(box.outside / "there")
    probe = "python3 -c 'import os, sys; os.stat(sys.argv[1])' {} 2>&1 | tail -1 | cut -d: -f1,2"
    found, absent = (trace(box, probe.format(path)) for path in (there, box.outside / "absent"))
    assert found["stdout"] == absent["stdout"] and "Errno 2" in found["stdout"]
    assert denials(found) == [(str(there), f"--ro {there}")] and denials(absent) == []


@ISOLATIONS
def test_ordinary_tools_raise_no_file_denial(user_box, profile):
    require("cc", "make", "git", "perl", "bash", "curl")
    for name in (".bashrc", ".gitconfig", ".curlrc", ".cache/x", ".config/x", ".git/HEAD", "package.json"):
        user_box.write(user_box.home / name)
    user_box.write("a.c", "#include <stdio.h>\nint main(void) { return 0; }\n")
    script = """set -e; cp a.c "$HOME"; git status 2> /dev/null || true; cd; make a; ./a; ls -l; id; date
                bash -lc true; perl -Mstrict -e1; python3 -c 'import json, ssl'; curl --version; git init -q"""
    result = trace(user_box, script, "-p", profile, "--pids", "64")
    assert (result["exit_code"], denials(result, "file")) == (0, []), result["stderr"]
    assert any(program["path"].endswith("/cc1") for program in result["programs"])


def test_a_routine_file_is_reported_when_it_is_asked_for_by_name(user_box):
    wanted = user_box.write(user_box.home / ".bashrc")
    assert only_hint_works(user_box, "cat ~/.bashrc") == f"--ro {wanted}"


def test_a_search_that_ends_well_is_no_denial_and_one_that_fails_is_one(user_box):
    for name in ("cat", "only-here"):
        user_box.write(user_box.outside / "tools" / name, "#!/bin/sh\n", 0o755)
    tools = user_box.outside / "tools"
    assert only_hint_works(user_box, f"PATH={tools}:$PATH; cat; only-here") == f"--ro {tools}/only-here"


def test_a_missing_command_or_interpreter_is_a_denial(box):
    tool = box.write(box.outside / "tool", "#!/bin/sh\n", 0o755)
    box.write("script", f"#!{tool}\n", 0o755)
    for command in (tool, "./script"):
        result = box.result("--trace", "--", command)
        assert (result["exit_code"], denials(result)) == (127, [(str(tool), f"--ro {tool}")])


@pytest.mark.parametrize("folders_before", [0, 6])
def test_a_missing_library_is_one_denial_wherever_it_comes_in_the_search(user_box, folders_before):
    require("cc")
    libraries = user_box.folder(user_box.outside / "lib")
    user_box.write("a.c", "int main(void) { return 0; }\n")
    user_box.host(f"cc -shared -x c /dev/null -o {libraries}/libx.so; cc a.c -Wl,--no-as-needed -lm -L{libraries} -lx")
    path = "".join(f"/absent/{number}:" for number in range(folders_before)) + str(libraries)
    assert only_hint_works(user_box, f"LD_LIBRARY_PATH={path} ./a.out") == f"--ro {libraries}/libx.so"


def test_a_program_that_is_found_late_on_a_long_path_is_no_denial(user_box):
    folders = [user_box.write(user_box.outside / f"bin{number}/cat").parent for number in range(40)]
    result = trace(user_box, f"PATH={':'.join(map(str, folders))}:/usr/bin; cat /dev/null")
    assert (result["exit_code"], result["denials"]) == (0, [])


def test_a_neighbour_of_the_workspace_is_granted_where_the_command_looks_for_it(box):
    data = box.write(box.home / "sibling/data")
    assert only_hint_works(box, "cat ../sibling/data") == f"--ro {data}"


@ISOLATIONS
def test_a_refused_write_names_the_file_or_the_folder_to_make_writable(box, profile):
    old = box.write(box.outside / "out/old")
    flags = ["-p", profile]
    assert only_hint_works(box, f"echo >> {old}", *flags) == f"--rw {old}"
    assert only_hint_works(box, f"echo > {old.parent}/new", *flags) == f"--rw {old.parent}"
    assert only_hint_works(box, f"rm -f {old}", *flags, "--ro", old.parent) == f"--rw {old.parent}"


def test_a_write_to_a_read_only_workspace_names_the_mode_that_spares_the_host(user_box):
    assert only_hint_works(user_box, "echo > new", "--workspace-mode", "ro") == "--workspace-mode cow"


def test_what_the_command_goes_on_to_make_or_has_deleted_is_no_denial(user_box):
    user_box.write(user_box.home / "state/log")
    user_box.write("old")
    result = trace(user_box, "test -d ~/state || mkdir ~/state; rm old; cat old; cat ~/state/log || echo > ~/state/log")
    assert denials(result) == []


def test_secrets_get_a_warning_and_not_a_bare_flag(box):
    key, env, hidden = box.write(box.home / ".ssh/id"), box.write(".env", "A=1"), box.write("private/a")
    state = box.write(box.home / ".local/state/agentbox/note")
    hints = dict(denials(trace(box, f"cat ~/.ssh/id .env private/a {state}", "--hide", "private")))
    assert hints.pop(str(key)).endswith(f"key store {key.parent}; if you mean it, add --ro {key} --allow-sensitive")
    assert hints == {
        str(env): f"it is masked as a secret file; if you mean it, add --ro {env}",
        str(hidden): "it is masked by a hide pattern; remove --hide private",
        str(state): "it is agentbox's own state, which no sandbox may reach",
    }


def test_a_hint_is_one_shell_word_whatever_the_name(user_box):
    odd = user_box.write(user_box.outside / "it's $(a) *; b")
    assert shlex.split(only_hint_works(user_box, f"cat {shlex.quote(str(odd))}")) == ["--ro", str(odd)]


@ISOLATIONS
def test_tracing_changes_no_verdict_of_seccomp(box, profile):
    code = CALL + (
        "import socket, os\n"
        "def errno(result): return ctypes.get_errno() if result < 0 else 0\n"
        "print(errno(libc.unshare(0x10000000)), errno(libc.chroot(0)), errno(libc.socket(17, 3, 0)),\n"
        "      errno(libc.syscall(435, 0, 0)), errno(libc.syscall(9999)), errno(libc.sysinfo(b' ' * 256)))"
    )
    flags = ["-p", profile, "--set", "syscalls.deny=sysinfo", "--set", "syscalls.deny=setpgid"]
    plain, traced = (box.result(*flags, *more, "--", "python3", "-c", code) for more in ([], ["--trace"]))
    assert plain["stdout"] == traced["stdout"] == "1 1 1 38 38 1\n"
    hints = dict(denials(traced, "syscall"))
    assert hints.keys() == {"unshare", "chroot", "socket", "9999", "sysinfo"}
    assert hints["chroot"] == "--set syscalls.allow=chroot"
    assert hints["sysinfo"] == "remove sysinfo from syscalls.deny"


def test_the_hint_for_a_system_call_works(user_box):
    script = shlex.join(["python3", "-c", CALL + "sys.exit(libc.unshare(0))"])
    assert only_hint_works(user_box, script) == "--set syscalls.allow=unshare"


def test_full_lists_say_how_much_they_leave_out(user_box):
    for number in range(210):
        user_box.write(user_box.outside / str(number))
    code = f"import os\nfor n in range(1100): open(f'f{{n}}', 'w'); os.path.exists(f'{user_box.outside}/{{n}}')"
    result = user_box.result("--trace", "--", "python3", "-c", code)
    assert len(result["files"]) == 1000 and result["omitted"]["files"] >= 100
    assert {entry["access"] for entry in result["files"]} == {"write"}
    assert (len(result["denials"]), result["omitted"]["denials"]) == (200, 10)
    assert "and 170 more denials" in result["notices"]
    [program] = user_box.result("--trace", "--", "true", *"x" * 500)["programs"]
    assert program["arguments"] == ["true", *"x" * 63, "..."]


def test_bad_pointers_and_endless_symlinks_do_not_upset_the_trace(box):
    code = CALL + (
        "import os; os.symlink('a/../' * 800 + 'loop', 'loop'); os.mkdir('a')\n"
        "print(libc.open(None, 0), libc.open(b'loop', 0), libc.open(b'x' * 9000, 0), libc.execve(b'/bin/true', 8, 8))"
    )
    result = box.result("--trace", "--", "python3", "-c", code)
    assert (result["stdout"], result["denials"]) == ("-1 -1 -1 -1\n", [])


@pytest.mark.parametrize("isolation", ["gvisor", "microvm"])
@pytest.mark.parametrize("flags", [["--trace"], ["--allow-command", "true"]])
def test_a_guest_refuses_what_cannot_reach_into_it(user_box, isolation, flags):
    done = user_box.agentbox("why", "--isolation", isolation, *flags, "--path", "/usr")
    assert done.returncode == 125 and flags[0] in done.stderr
    assert user_box.run("--isolation", isolation, *flags, "--", "true").returncode == 125


@ISOLATIONS
def test_each_command_of_a_named_sandbox_gets_its_own_trace_and_the_list_of_programs_holds(box, profile):
    data = box.write(box.outside / "data")
    env = {"XDG_RUNTIME_DIR": str(box.folder(box.top / "run"))}
    flags = ["-p", profile, "--trace", "--allow-command", "cat", "--set", "syscalls.deny=setsid"]
    started = box.agentbox("start", "--name", "traced", *flags, env=env)
    assert started.returncode == 0, started.stderr
    try:
        first, second = (
            json.loads(box.agentbox("exec", "--json", "traced", "--", *command, env=env).stdout)
            for command in (["cat", data], ["id"])
        )
    finally:
        box.agentbox("stop", "traced", env=env)
    assert [program["arguments"] for program in first["programs"]] == [["cat", str(data)]]
    assert denials(first) == [(str(data), f"--ro {data}")] and len(first["denials"]) == 1
    assert (second["exit_code"], second["programs"]) == (126, [])
    assert denials(second) == [("/usr/bin/id", "--allow-command id")]
