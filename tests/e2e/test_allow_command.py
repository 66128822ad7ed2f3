"""--allow-command: only the named programs run, whoever starts them and however."""

import os
import re
import shutil
import subprocess

import pytest
from harness import require
from image_support import make_root

ISOLATIONS = pytest.mark.parametrize("profile", ["high", "low"])


def allow(*names):
    return [word for name in names for word in ("--allow-command", name)]


@pytest.fixture(scope="session")
def loader():
    return re.search(r"/\S+/ld-\S+", subprocess.check_output(["ldd", "/bin/sh"], text=True))[0]


@ISOLATIONS
def test_another_program_exits_126_with_a_denial_whose_hint_works(box, profile):
    for command in (["id"], ["sh", "-c", "sh -c '(id)'"]):
        result = box.result("-p", profile, *allow("sh"), "--", *command)
        assert (result["exit_code"], result["stdout"]) == (126, "")
        assert result["denials"] == [{"kind": "command", "target": "/usr/bin/id", "count": 1, "hint": "--allow-command id"}]
        assert "allow it with --allow-command id" in result["notices"]
        granted = box.result("-p", profile, *allow("sh", "id"), "--", *command)
        assert (granted["exit_code"], granted["denials"], granted["notices"]) == (0, [], "")


@ISOLATIONS
@pytest.mark.guest
def test_a_copy_does_not_run_under_an_allowed_name_but_a_symlink_to_the_original_does(box, profile):
    script = "cd; cp /usr/bin/id cat; ln -s /usr/bin/cat other; ./other /dev/null && echo linked; PATH=$HOME cat"
    assert "uid=" in box.out(script, "-p", profile)
    result = box.result("-p", profile, *allow("sh", "cp", "ln", "cat"), "--", "sh", "-c", script)
    assert result["exit_code"] in (126, 127) and result["stdout"] == "linked\n"
    assert [d["hint"].split(";")[0] for d in result["denials"]] == ["what is written inside cannot be allowed"]


@ISOLATIONS
@pytest.mark.guest
def test_the_dynamic_loader_runs_nothing(box, profile, loader):
    script = f"cp /usr/bin/id ~/copy; {loader} /usr/bin/id; {loader} ~/copy"
    assert box.out(script, "-p", profile).count("uid=") == 2
    result = box.result("-p", profile, *allow("sh", "cp"), "--", "sh", "-c", script)
    assert result["stdout"] == "" and "dynamic loader" in result["denials"][0]["hint"]


def test_the_dynamic_loader_runs_no_static_program_either(user_box, loader):
    require("busybox")
    # Newer loaders hand a static program to execve, and older ones map it.
    assert user_box.sh(f"{loader} {shutil.which('busybox')} echo ran", *allow("sh")).stdout == ""


def test_allowing_the_loader_is_listed_as_degraded(user_box, loader):
    degraded = user_box.result(*allow("true", loader), "--", "true")["degraded"]
    assert "commands: the dynamic loader is allowed, and it runs any program" in degraded


@ISOLATIONS
@pytest.mark.parametrize("holder", ["os.memfd_create('x')", "os.open(os.environ['HOME'], os.O_TMPFILE | os.O_RDWR, 0o755)"])
def test_a_file_with_no_name_does_not_run(user_box, profile, holder):
    code = f"""import os
fd = {holder}
os.write(fd, open('/usr/bin/id', 'rb').read())
again = os.open(f'/proc/self/fd/{{fd}}', os.O_RDONLY)
os.close(fd)
os.execve(again, ['id'], {{}})"""
    assert "uid=" in user_box.python(code, "-p", profile).stdout
    done = user_box.python(code, "-p", profile, *allow("python3"))
    assert done.stdout == "" and "Error" in done.stderr


@pytest.mark.parametrize("flags", [allow("python3"), ["--noexec"]])
def test_a_program_on_stdin_can_be_read_but_not_run(user_box, flags):
    code = "import os; print(os.read(0, 4), flush=True); os.fchmod(0, 0o555); os.execve(0, ['id'], {})"
    with open("/usr/bin/id") as program:
        done = user_box.python(code, *flags, stdin=program)
    assert done.stdout == "b'\\x7fELF'\n" and "PermissionError" in done.stderr


def test_a_written_library_cannot_be_preloaded_or_the_gap_is_listed(user_box):
    require("cc")
    user_box.write("a.c", '#include <stdio.h>\n__attribute__((constructor)) void f(void) { puts("loaded"); }\n')
    user_box.host("cc -shared -fPIC a.c -o a.so")
    script = "cp a.so ~; LD_PRELOAD=~/a.so cp --version"
    assert "loaded" in user_box.out(script)
    result = user_box.result(*allow("sh", "cp"), "--", "sh", "-c", script)
    assert "loaded" not in result["stdout"] and not any(line.startswith("commands") for line in result["degraded"])
    assert any("LD_PRELOAD" in line for line in user_box.result("-p", "low", *allow("true"), "--", "true")["degraded"])


def test_a_written_library_of_data_alone_cannot_call_into_libc(box):
    require("cc")
    box.write("a.c", 'void abort(void);\n__attribute__((section(".init_array"), used)) static void (*f)(void) = abort;\n')
    box.host("cc -shared -fPIC -nostdlib a.c -o a.so")
    script = "cp a.so ~; LD_PRELOAD=~/a.so cp a.c ~; echo $?"
    assert box.out(script) == "134\n"
    assert box.out(script, *allow("sh", "cp")) == "0\n"


def test_a_folder_that_is_writable_here_and_executable_there_is_listed_as_degraded(user_box):
    top, below = user_box.outside, user_box.folder(user_box.outside / "below")

    def gaps(*flags):
        return [line for line in user_box.result(*allow("true"), *flags, "--", "true")["degraded"] if "commands" in line]

    assert gaps("--ro", top, "--rw", below) == gaps("--rw", top, "--ro", below) == []
    for flags in (["--ro", top, "--rw", f"{below}:/mnt/x"], ["--rw", top, "--ro", f"{below}:/mnt/x"]):
        [gap] = gaps(*flags)
        assert f"{below} is writable in one place and read-only in another" in gap


@pytest.mark.parametrize("mode", ["cow", "rw"])
def test_a_program_that_the_sandbox_could_overwrite_is_refused_until_it_is_read_only(box, mode):
    tool = box.write("bin/tool", "#!/bin/sh\necho original\n", 0o755)
    flags = ["--workspace-mode", mode, *allow("sh", "mv", "./bin/tool")]
    refused = box.sh("bin/tool", *flags)
    assert refused.returncode == 125 and f"could overwrite {tool} and so run anything; add --ro {tool}" in refused.stderr
    assert box.out("echo 'echo changed' >> bin/tool; mv bin/tool bin/x; bin/tool", *flags, "--ro", tool) == "original\n"


def test_a_program_that_is_writable_at_another_place_is_refused(box):
    tool = box.write(box.outside / "tool", "#!/bin/sh\n", 0o755)
    flags = [*allow("sh", tool), "--ro", box.outside]
    assert box.run(*flags, "--", tool).returncode == 0
    done = box.run(*flags, "--rw", f"{box.outside}:/mnt/again", "--", tool)
    assert done.returncode == 125 and "could overwrite" in done.stderr
    done = box.run("-p", "low", *allow("sh", tool), "--rw", box.outside, "--", tool)
    assert done.returncode == 125 and "could overwrite" in done.stderr


@ISOLATIONS
def test_a_script_needs_its_interpreter_to_be_allowed_too(user_box, profile):
    script = user_box.write(user_box.outside / "script", "#! /bin/sh -e\necho ran\n", 0o755)
    flags = ["-p", profile, "--ro", script]
    refused = user_box.run(*flags, *allow(script), "--", script)
    assert refused.returncode == 125 and "add --allow-command /bin/sh" in refused.stderr
    assert user_box.run(*flags, *allow("sh"), "--", script).returncode == 126
    assert user_box.run(*flags, *allow("sh", script), "--", script).stdout == "ran\n"


def test_the_workspace_cannot_choose_what_a_name_means(box):
    (box.folder("bin") / "cat").symlink_to("/usr/bin/id")
    (box.project / "bin/helper").symlink_to("/usr/bin/id")
    env = {"PATH": f"{box.project}/bin:/usr/bin"}
    assert box.sh("id", *allow("sh", "cat"), env=env).returncode == 126
    for name in ("helper", "./bin/cat"):
        done = box.sh("id", *allow("sh", name), env=env)
        assert done.returncode == 125 and "if you mean /usr/bin/id, name that" in done.stderr


def test_a_program_cannot_have_another_allowed_by_naming_it_as_its_loader(user_box):
    require("cc")
    user_box.write("a.c", "int main(void) { return 0; }\n")
    user_box.host("cc a.c -o odd -Wl,--dynamic-linker=/usr/bin/id")
    done = user_box.run("--workspace-mode", "ro", *allow("./odd"), "--", "id")
    assert done.returncode == 125 and "as its dynamic loader" in done.stderr


@pytest.mark.parametrize(
    ("name", "message"),
    [("no-such-program", "is not on the sandbox's PATH"), ("/opt/no/such", "is not in the sandbox"), ("/etc/passwd", "is not an executable")],
)
def test_an_entry_that_names_no_program_is_refused_with_its_place(user_box, name, message):
    profile = user_box.write(user_box.outside / "p.toml", f'[commands]\nallow = ["true", "{name}"]\n')
    done = user_box.run("-p", profile, "--", "true")
    assert done.returncode == 125 and f"{profile}:2: {name} {message}" in done.stderr


def test_a_folder_allows_the_programs_in_it_and_a_compiler_works(user_box):
    require("cc")
    user_box.write("a.c", "int main(void) { return 0; }\n")
    helpers = os.path.dirname(user_box.host("cc -print-prog-name=cc1").strip())
    flags = allow("cc", "as", "ld")
    assert user_box.result(*flags, "--", "cc", "a.c")["denials"][0]["hint"] == f"--allow-command {helpers}/cc1"
    assert user_box.run(*flags, *allow(helpers), "--", "cc", "a.c").returncode == 0


def test_names_are_looked_up_in_the_root_that_is_given(box):
    root = make_root(box)
    shutil.copy(root / "bin/busybox", box.folder(root / "opt") / "busybox")
    flags = ["--rootfs", root, *allow("sh")]
    assert box.out("echo inside; /opt/busybox true || echo $?", *flags) == "inside\n126\n"
    assert box.out("/opt/busybox true", *flags, *allow("/opt/busybox")) == ""
    assert "not on the sandbox's PATH" in box.sh("true", *flags, *allow("python3")).stderr


def test_the_list_holds_under_trace_too(box, loader):
    result = box.result("--trace", *allow("sh"), "--", "sh", "-c", f"{loader} /usr/bin/id; id")
    assert (result["exit_code"], result["stdout"]) == (126, "")
    assert [denial["kind"] for denial in result["denials"]] == ["command", "command"]
