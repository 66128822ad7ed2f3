"""Inside a sandbox, `agentbox run` works as it does on the host. test_nested_rights.py has what it cannot do."""

import json
import shlex

import pytest
from audit_support import records, verify
from harness import require, wait_until
from image_support import make_root
from nesting_support import inner, outer_profiles, unique_seconds
from processes import processes_with, status_of
from service_support import user_service  # noqa: F401
from test_terminal import Shell


@outer_profiles
@pytest.mark.parametrize("profile", ["medium", "high"])
def test_each_inner_profile_keeps_its_word_on_writes(box, outer, profile):
    box.write("file", "old\n")
    done = box.sh(f"{inner('echo new > file; cat file', '-p', profile)}; cat file", "-p", outer)
    assert done.stdout == ("new\nnew\n" if profile == "medium" else "new\nold\n"), done.stderr
    assert (box.project / "file").read_text() == ("new\n" if outer == profile == "medium" else "old\n")


def test_streams_variables_folder_mask_and_exit_code_are_the_clients(user_box):
    user_box.folder("sub")
    script = inner("cat; echo $A; umask; basename $PWD; echo said >&2; exit 7", "-e", "A", "--workspace", "..")
    done = user_box.sh(f"cd sub; umask 027; echo fed | A=passed {script}")
    assert (done.returncode, done.stdout, done.stderr) == (7, "fed\npassed\n0027\nsub\n", "said\n")


def test_the_result_comes_as_json_and_through_a_descriptor(user_box):
    script = "agentbox run --json -p <(echo 'version = 1'; echo 'limits.timeout = \"1s\"') --result /dev/fd/3 sleep 60 3>/tmp/r"
    done = user_box.run("bash", "-c", f"{script}; cat /tmp/r")
    for result in map(json.loads, done.stdout.splitlines()):
        assert (result["reason"], result["exit_code"], result["isolation"]) == ("timeout", 124, "namespace")
    assert len(done.stdout.splitlines()) == 2


def test_the_inner_runs_own_limits_hold_and_the_outer_goes_on(user_box):
    grow = shlex.join(["python3", "-c", "import time; x = b'x' * (200 << 20); time.sleep(60)"])
    script = f"{inner(grow, '--memory', '50M')}; echo $?; {inner('head -c 3M /dev/zero > /tmp/f', '--disk', '2M')}; echo $?"
    done = user_box.sh(script)
    assert done.stdout == "137\n1\n" and "memory limit of 50M" in done.stderr and "No space left" in done.stderr


@outer_profiles
def test_inner_changes_are_applied_or_kept_in_the_outers_files(user_box, outer):
    user_box.host("git init -q . && echo 1 > a && git add a && git -c user.name=n -c user.email=e commit -qm first")
    user_box.write(".env", "KEY=secret\n")
    commit = "echo 2 > a; git -c user.name=n -c user.email=e commit -qam second"
    script = f"""set -e; {inner(commit, '--apply')}; cat a; git log --format=%s
    {inner('echo 3 > b', '--keep')}; test ! -e b; agentbox changes apply last >&2; cat b"""
    assert user_box.out(script, "-p", outer) == "2\nsecond\nfirst\n3\n"
    assert (user_box.project / "b").exists() == (outer == "medium")
    assert (user_box.project / ".env").read_text() == "KEY=secret\n"


@pytest.mark.parametrize("mode", ["cow", "ro", "rw"])
def test_git_inside_has_the_configuration_that_the_outer_command_has(user_box, mode):
    user_box.host("git init -q . && git config test.host 1")
    script = inner("git config test.host; git config test.outer", "--workspace-mode", mode)
    done = user_box.sh(f"git config test.outer 2; {script}; cd /workspace; {script}", "-p", "medium")
    assert done.stdout == "1\n2\n" * 2, done.stderr


@pytest.mark.parametrize("profile", ["low", "medium"])
def test_a_folder_on_the_outers_overlay_can_be_renamed(user_box, profile):
    user_box.write("old/file", "kept\n")
    rename = shlex.join(["python3", "-c", "import os; os.rename('old', 'new')"])
    assert user_box.out(f"{inner(rename, '-p', profile, '--workspace-mode', 'rw')}; cat new/file") == "kept\n"


def test_a_signal_to_the_client_reaches_the_inner_command(user_box):
    script = inner("trap 'echo caught; exit 3' TERM; echo up; while :; do sleep 0.05; done")
    done = user_box.sh(f"mkfifo /tmp/f; {script} > /tmp/f & {{ read up; kill $!; cat; }} < /tmp/f; wait $!")
    assert (done.returncode, done.stdout) == (3, "caught\n")


def test_an_inner_command_has_a_terminal_with_its_size_and_job_control(user_box):
    shell = Shell(user_box)
    try:
        shell.ask("$AB -e PS1='out''> ' bash --norc", "out> ")
        user_box.write("s", "trap 'stty size' WINCH; echo up; until read x; do :; done; echo got $x; exec sleep 60")
        shell.ask("agentbox run sh s", "up\r")
        shell.resize(30, 100)
        shell.expect("30 100")
        shell.type("\x1a")
        assert "Stopped" in shell.expect("out> ")
        shell.ask("fg", "sh s")
        shell.ask("more", "got more")
        shell.type("\x03")
        shell.expect("out> ")
        assert "code 130" in shell.ask("echo code $?", "out> ")
        shell.ask("exit")
    finally:
        shell.close()


def test_a_background_inner_run_leaves_the_keyboard_alone(user_box):
    shell = Shell(user_box)
    try:
        shell.ask("$AB -e PS1='out''> ' bash --norc", "out> ")
        shell.ask("agentbox run sh -c 'cat; echo no''thing' & wait", "nothing")
        shell.ask("exit")
    finally:
        shell.close()


def test_suspending_the_outer_run_stops_the_inner_one(user_box):
    mark = unique_seconds()
    shell = Shell(user_box)
    try:
        user_box.write("s", inner(f"echo up; exec sleep {mark}") + " < /dev/null | cat")
        shell.ask("$AB sh s", "up\r")
        (sleeper,) = wait_until(lambda: processes_with(f"sleep\0{mark}"))
        shell.type("\x1a")
        shell.expect("host> ")
        wait_until(lambda: status_of(sleeper)["State"][0] == "T")
        shell.type("fg\n")
        wait_until(lambda: status_of(sleeper)["State"][0] == "S")
        shell.type("\x03")
        shell.expect("host> ")
    finally:
        shell.close()


@pytest.mark.parametrize("profile", ["low", "high"])
def test_an_outer_trace_lists_what_the_inner_command_does(box, profile):
    box.write("data", "x\n")
    result = box.result("--trace", "--", "sh", "-c", inner("tac data", "-p", profile))
    assert (result["stdout"], result["stderr"]) == ("x\n", "")
    assert ["tac", "data"] in [program["arguments"] for program in result["programs"]]
    assert str(box.project / "data") in [file["path"] for file in result["files"]]


def test_a_trace_that_the_command_has_cut_short_says_so(user_box):
    script = f"mkfifo /tmp/f; {inner('echo up; sleep 60')} > /tmp/f & {{ read up; kill -9 $!; cat; }} < /tmp/f"
    assert any(line.startswith("trace: a nested") for line in user_box.result("--trace", "sh", "-c", script)["degraded"])


def test_the_outer_log_records_each_inner_run_without_secrets(box):
    script = f"{inner('exit 3', '-e', 'A=$TOKEN')}; agentbox run --gpu $TOKEN; {inner(inner('true'))}"
    outer = box.result("-e", "TOKEN", "--", "sh", "-c", script, env={"TOKEN": "secret-0123456789"})["id"]
    nested = [record for record in records(box) if record["id"].startswith(outer + ".")]
    starts = [record["command"] for record in nested if record["event"] == "start"]
    assert starts[1:2] == [["agentbox", "run", "--gpu", "[secret:TOKEN]"]] and starts[3][-1] == "true"
    ends = {record["id"].split(".")[1]: record["exit_code"] for record in nested if record["event"] == "end"}
    assert ends == {"1": 3, "2": 125, "3": 0, "4": 0} and verify(box)["ok"]
    assert "exit 3" in box.agentbox("audit", "show", outer + ".1").stdout


def test_the_outer_supervisor_is_told_only_the_start_of_a_long_command_line(user_box):
    user_box.sh('agentbox run --no-audit true $(seq 1000); agentbox run true "a $(seq -s , 10000)" b')
    many, long = (record["command"] for record in records(user_box) if record["event"] == "start" and "." in record["id"])
    assert many[-2:] == ["252", "[748 more]"] and long == ["agentbox", "run", "true", "a", "[2 more]"]


def test_an_inner_command_line_strikes_nothing_from_the_outer_log(user_box):
    user_box.sh("agentbox run -e API_TOKEN=$(echo evidence)-123456 true; agentbox run echo $(echo evidence)-123456")
    assert ["agentbox", "run", "echo", "evidence-123456"] in [record.get("command") for record in records(user_box)]


def test_a_named_sandbox_and_a_pool_have_inner_runs_too(user_service):
    user_service.start()
    assert user_service.out(f"echo 1 > f; {inner('cat f')}") == user_service.out(inner("cat f")) == "1\n"
    user_service.start_pool()
    assert user_service.box.out(inner("echo ran"), "--pool", "p") == "ran\n"


def test_an_inner_run_works_in_a_root_that_lacks_agentbox(box):
    assert box.out(inner("echo ran"), "--rootfs", make_root(box)) == "ran\n"


@pytest.mark.parametrize(
    "outer, reason",
    [
        (["-p", "low"], "has no namespaces"),
        (["--nested", "0"], "only --profile low can be nested here, since the outer sandbox has --nested 0"),
        (["--nested", "0", "--trace"], "nothing can be nested here"),
        (["--isolation", "gvisor"], "has gvisor isolation; start it with --isolation namespace"),
    ],
    ids=["process", "off", "off-traced", "gvisor"],
)
def test_where_nothing_can_be_nested_the_refusal_says_why(user_box, outer, reason):
    if "gvisor" in outer:
        require("runsc")
    done = user_box.sh("agentbox run echo ran", *outer)
    assert (done.returncode, done.stdout) == (125, "") and reason in done.stderr
