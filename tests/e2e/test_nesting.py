"""agentbox inside agentbox: it is there, and an inner `low` only narrows. See also test_nested_runs.py."""

import json
import shlex
import shutil

import pytest
from image_support import make_root
from network_lab import certificates, lab  # noqa: F401

outer_profiles = pytest.mark.parametrize("profile", ["medium", "high"])
# With --nested 0 the outer supervisor starts nothing, and `low` runs as a child of the command.
both_ways = pytest.mark.parametrize("way", [[], ["--nested", "0"]], ids=["sibling", "child"])


def inner(script, *flags):
    return shlex.join(["agentbox", "run", "-p", "low", *flags, "--", "sh", "-c", script])


@pytest.mark.parametrize("profile", ["low", "medium", "high"])
def test_agentbox_is_on_the_path_and_cannot_be_changed(box, profile):
    script = """agentbox --version; it=$(command -v agentbox)
    for change in "chmod 777" "truncate -s 0" rm; do $change "$it" 2>/dev/null && echo "$change"; done; true"""
    assert box.out(script, "-p", profile) == box.agentbox("--version").stdout


def test_only_the_binary_comes_along_and_under_its_usual_name(box):
    box.binary = shutil.copy(box.binary, box.folder(box.outside / "tools") / "renamed")
    neighbour = box.write(box.outside / "tools/neighbour", "private")
    for profile in ["low", "high"]:
        done = box.sh(f"agentbox --version && cat {neighbour}", "-p", profile)
        assert done.stdout == box.agentbox("--version").stdout and done.returncode == 1


@pytest.mark.parametrize("owner, folder_mode, file_mode", [(0, 0o700, 0o755), (0, 0o700, 0o700), (4343, 0o700, 0o755)])
def test_a_root_callers_binary_may_lie_in_a_private_folder(root_box, owner, folder_mode, file_mode):
    folder = root_box.folder(root_box.outside / "private")
    root_box.binary = shutil.copy(root_box.binary, folder)
    for path, mode in [(folder / "agentbox", file_mode), (folder, folder_mode)]:
        shutil.chown(path, owner, owner)
        path.chmod(mode)
    result = root_box.result("--", "sh", "-c", inner("echo ran"))
    assert result["stdout"] == "ran\n"
    assert not [line for line in result["degraded"] if line.startswith("root")]


def test_it_comes_into_a_root_that_lacks_it(box):
    assert box.out(inner("echo ran"), "--rootfs", make_root(box)) == "ran\n"


def test_a_path_of_the_callers_choice_still_finds_it(user_box):
    assert user_box.out("agentbox --version", "-e", "PATH=/usr/bin").startswith("agentbox ")


@outer_profiles
@both_ways
def test_an_inner_run_sees_the_workspace_and_none_of_the_agents_secrets(box, profile, way):
    box.write("code.txt", "project\n")
    look = """cat code.txt $0/login; env; cat /proc/$1/environ /proc/*/environ /proc/$1/root$0/login /tmp/note
    cat /proc/$1/cmdline; kill -0 $1 && echo signalled"""
    agent = f"""echo secret-login > ~/login; echo secret-note > /tmp/note
    sh -c {shlex.quote(look)} $HOME $$; echo ==; {inner(look)} $HOME $$; true"""
    control, nested = box.out(agent, *way, "-p", profile, "-e", "KEY=secret-key").split("\n==\n")[-2:]
    assert all(word in control for word in ["secret-login", "secret-note", "secret-key", "signalled"])
    assert nested.startswith("project\n") and "secret-" not in nested and "signalled" not in nested


def test_an_inner_run_reaches_neither_the_gate_nor_a_granted_socket(box, lab):
    site = lab.site()
    socket = box.outside / "service.sock"
    lab.unix_echo(socket)
    script = f"""curl -sSk -x "$0" -H "Authorization: $1" {site.url}; curl -sSk --noproxy '*' {site.url}
    python3 -c 'import socket; socket.socket(socket.AF_UNIX).connect("{socket}"); print("connected")'"""
    flags = [*lab.flags, "--secret", f"TOKEN@{site.target}", "--socket", socket]
    given = '"$HTTPS_PROXY" "$TOKEN"'
    env = {"TOKEN": "real-secret-0123456789"}
    done = box.sh(f"{inner(script, '--workspace-mode', 'rw')} {given}", *flags, env=env)
    assert (done.stdout, site.seen) == ("", []) and "PermissionError" in done.stderr
    assert box.out(f"sh -c {shlex.quote(script)} {given}", *flags, env=env) == "hello\nhello\nconnected\n"


def test_an_inner_grant_cannot_widen_the_outer_sandbox(box):
    box.write(".env", "secret")
    elsewhere = box.write(box.outside / "data", "secret")
    attempts = [
        inner("echo x > new", "--workspace-mode", "rw", "--set", "filesystem.mask_secrets=false"),
        inner("cat .env", "--ro", ".env"),
        inner(f"cat {elsewhere}", "--ro", str(elsewhere)),
    ]
    done = box.sh("; ".join(attempts), "--workspace-mode", "ro")
    assert "secret" not in done.stdout and "only if the outer one can" in done.stderr
    assert not (box.project / "new").exists()
    box.sh(attempts[0], "-p", "medium")
    assert (box.project / "new").read_text() == "x\n"


def test_an_inner_run_is_read_only_unless_asked(user_box):
    script = f"{inner('echo x > a')}; {inner('echo x > b; chmod +x b', '--workspace-mode', 'rw')}; ls -F"
    assert user_box.out(script) == "b*\n"


@outer_profiles
@both_ways
def test_an_inner_run_changes_the_mode_only_of_what_it_may_write(box, profile, way):
    box.write("f")
    script = f"{inner('chmod 600 f')}; stat -c %a f; {inner('chmod 600 f', '--workspace-mode', 'rw')}; stat -c %a f"
    assert box.out(script, *way, "-p", profile) == "644\n600\n"


@both_ways
def test_an_inner_run_takes_signals_and_stops_like_any_other(user_box, way):
    script = """trap 'echo caught' USR1; kill -USR1 $$
    sh -c 'kill -STOP $$; echo second' & sleep 0.3; echo first; while kill -CONT $! 2>/dev/null; do sleep 0.1; done; exit 7"""
    done = user_box.sh(inner(script), *way)
    assert (done.returncode, done.stdout) == (7, "caught\nfirst\nsecond\n")


@both_ways
def test_an_inner_run_can_be_traced_and_held_to_its_programs(user_box, way):
    result = json.loads(user_box.out(inner("ls / || echo refused", "--json", "--trace", "--allow-command", "sh"), *way))
    assert result["stdout"] == "refused\n" and "command" in {denial["kind"] for denial in result["denials"]}


@pytest.mark.parametrize("flag", ["--noexec", "--set=syscalls.deny=ptrace"])
@both_ways
def test_an_inner_run_works_where_debugging_is_refused(user_box, flag, way):
    assert user_box.out(inner("echo ran"), flag, *way) == "ran\n"


def test_an_inner_run_is_silent_and_leaves_no_changes(box):
    result = box.result("--", "sh", "-c", f"{inner('echo one')}; env -i /agentbox/bin/{inner('echo two')}")
    assert (result["stdout"], result["stderr"], result["changes"]) == ("one\ntwo\n", "", [])


def test_an_inner_run_works_on_fixed_cpus(user_box):
    result = json.loads(user_box.out(inner("nproc", "--json", "--cpus", "1"), "--cpus", "1"))
    assert result["stdout"] == "1\n"


@both_ways
def test_pipelines_in_an_inner_run_never_fail_to_fork(user_box, way):
    done = user_box.sh(inner("for i in $(seq 100); do true | true | true; done; echo done"), *way)
    assert (done.stdout, done.stderr) == ("done\n", "")


@both_ways
def test_an_inner_run_has_its_own_limit_on_processes(user_box, way):
    forks = """import os, time
for count in range(60):
    try:
        if os.fork() == 0:
            time.sleep(60)
            os._exit(0)
    except BlockingIOError:
        break
print(count)"""
    busy = "for i in $(seq 30); do sleep 60 & done"
    count = user_box.out(f"{busy}; agentbox run -p low --pids 20 python3 -c {shlex.quote(forks)}", *way)
    assert 15 <= int(count) < 20


def test_the_end_of_an_inner_run_takes_a_moving_process_with_it(user_box):
    hopper = """import os, time
end = time.time() + 20
os.fork() and (time.sleep(0.3), os._exit(0))
while time.time() < end:
    os.fork() and os._exit(0)
    os.setsid()"""
    newest_pid = "sh -c 'echo $$'"
    script = f"agentbox run -p low python3 -c {shlex.quote(hopper)}; {newest_pid}; sleep 0.2; {newest_pid}"
    first, second = map(int, user_box.out(script, "--nested", "0").split())
    assert first > 8 and second == first + 2


def test_a_variable_does_not_make_a_run_on_the_host_nested(user_box):
    def shares_its_count(result):
        return any("outer sandbox" in line for line in result["degraded"])

    assert not shares_its_count(user_box.result("-p", "low", "true", env={"AGENTBOX_ID": "forged"}))
    assert shares_its_count(json.loads(user_box.out(inner("true", "--json"), "--nested", "0")))


@outer_profiles
def test_an_inner_run_can_write_to_a_project_with_masked_files(box, profile):
    box.write(".env", "secret")
    assert box.out(inner("cat .env; echo x > new; cat new", "--workspace-mode", "rw"), "-p", profile) == "x\n"
    assert "own" not in box.sh(f"echo own > .env.local; {inner('cat .env.local')}", "-p", profile).stdout


def test_a_binary_in_the_project_cannot_be_replaced(box):
    version = box.agentbox("--version").stdout
    box.binary = shutil.copy(box.binary, box.folder("tools/bin") / "agentbox")
    box.own(box.binary)
    replace = "cp /bin/true new; mv new tools/bin/agentbox; touch tools/bin/$0; true"
    box.run("--apply", "--", "sh", "-c", replace, "applied")
    box.run("-p", "medium", "--", "sh", "-c", f"{replace}; mv tools moved", "written")
    assert sorted(path.name for path in (box.project / "tools/bin").iterdir()) == ["agentbox", "applied", "written"]
    assert box.agentbox("--version").stdout == version
