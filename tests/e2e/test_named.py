"""A named sandbox's start and end, and who can reach it."""

import json
import os
import signal
import socket
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import ORDINARY_ID, PATIENCE, wait_until
from processes import family, is_alive
from service_support import service, user_service  # noqa: F401

both_isolations = pytest.mark.parametrize("profile", ["high", "low"])


def leave_daemons(service):
    service.out(f"setsid sh -c 'trap \"\" HUP; sleep {service.mark} & sleep {service.mark}' &")
    wait_until(lambda: len(service.sleepers()) == 2)


@both_isolations
@pytest.mark.guest
def test_when_stop_returns_nothing_is_left(service, profile):
    service.box.env["TMPDIR"] = str(service.box.outside)
    supervisor = service.start("-p", profile)["pid"]
    leave_daemons(service)
    processes = family(supervisor)
    assert service.ok("stop", "a").stderr == ""
    assert not any(map(is_alive, processes))
    assert os.listdir(service.sockets) == os.listdir(service.box.outside) == service.sandboxes() == []
    for done in service.exec("true"), service.box.agentbox("stop", "a"):
        assert done.returncode == 125 and "no sandbox named a" in done.stderr


def test_stop_gives_commands_a_moment_and_tells_their_clients(user_service):
    user_service.start()
    wait = "echo up; for i in $(seq 1200); do sleep 0.1; done"
    with user_service.spawn(f"trap 'exit 4' TERM; {wait}") as polite, user_service.spawn(f"trap '' TERM; {wait}") as deaf:
        assert polite.stdout.readline() == deaf.stdout.readline() == "up\n"
        user_service.ok("stop", "a")
        assert (polite.wait(), deaf.wait()) == (4, 137)
        assert deaf.stderr.read() == "agentbox: the sandbox has ended: it was stopped\n"


@both_isolations
@pytest.mark.guest
def test_a_killed_supervisor_takes_its_sandbox_with_it_and_frees_its_name(service, profile):
    service.box.env["TMPDIR"] = str(service.box.outside)
    supervisor = service.start("-p", profile)["pid"]
    leave_daemons(service)
    with service.spawn("echo up; exec sleep 100") as client:
        client.stdout.readline()
        processes = family(supervisor)
        os.kill(supervisor, signal.SIGKILL)
        assert client.wait() == 137 and "supervisor was killed" in client.stderr.read()
    wait_until(lambda: not any(map(is_alive, processes)) and not os.listdir(service.box.outside), 60)
    assert service.sandboxes() == []
    service.start()
    assert service.out("echo new") == "new\n"


def test_one_of_several_racing_starts_gets_the_name(user_service):
    with ThreadPoolExecutor(8) as threads:
        starts = list(threads.map(lambda _: user_service.box.agentbox("start", "--name", "a", "--lifetime", "10m"), range(8)))
    assert sorted(done.returncode for done in starts) == [0] + [125] * 7
    assert sum("running already" in done.stderr for done in starts) == 7
    assert user_service.out("echo one") == "one\n"


def test_names_are_strict(user_service):
    for name in "../a", "a/b", ".a", "_a", "a b", "a\nb", "é", "a" * 65:
        for arguments in ("start", "--name", name), ("exec", name, "true"), ("stop", name), ("run", "--pool", name, "true"):
            done = user_service.box.agentbox(*arguments)
            assert done.returncode == 125 and "cannot name" in done.stderr and done.stderr.count("\n") == 1
    longest = "A0._-" + "a" * 59
    user_service.start(name=longest)
    assert user_service.ok("ps").stdout.splitlines()[1].split()[0] == longest


@pytest.mark.parametrize("flags, cause", [(["--ro", "/no/such/path"], "/no/such/path"), (["--secret", "UNSET@a.test"], "UNSET"),
                                          (["--ask"], "approval.command")])
def test_start_reports_its_own_errors(user_service, flags, cause):
    done = user_service.box.agentbox("start", "--name", "a", *flags)
    assert done.returncode == 125 and cause in done.stderr and user_service.sandboxes() == []
    user_service.start()


def test_start_passes_on_notices_and_holds_none_of_the_callers_pipes(user_service):
    read, write = os.pipe()
    done = user_service.ok("start", "--name", "a", "--lifetime", "10m", pass_fds=[write], cwd=user_service.box.home)
    os.close(write)
    os.set_blocking(read, False)
    assert os.read(read, 1) == b"" and done.stdout == "" and "the workspace is empty" in done.stderr
    os.close(read)


def test_a_command_that_the_lifetime_cuts_short_does_not_pass_for_a_success(user_service):
    user_service.ok("start", "--name", "a", "--lifetime", "3s")
    result = user_service.result("trap 'exit 0' TERM; sleep 30 & wait")
    assert (result["reason"], result["exit_code"], result["limits_reached"]) == ("timeout", 124, ["timeout"])
    assert "--lifetime" in result["error"]


def test_a_sandbox_ends_at_its_lifetime_even_when_busy(user_service):
    user_service.ok("start", "--name", "a", "--lifetime", "1s")
    done = user_service.sh("exec sleep 100")
    assert done.returncode in (143, 125) and "--lifetime" in done.stderr
    wait_until(lambda: not user_service.sandboxes())
    assert "lifetime of 1s" in user_service.ok("stop", "a").stderr and os.listdir(user_service.sockets) == []


@pytest.mark.parametrize("flags, code", [([], 0), (["--keep"], 125)])
@pytest.mark.parametrize("moment", ["while it ends", "afterwards"])
def test_stop_gives_one_answer_once_the_lifetime_is_over(user_service, moment, flags, code):
    user_service.ok("start", "--name", "a", "--lifetime", "2s")
    deaf = "touch made; trap 'echo ending' TERM; for i in $(seq 600); do sleep 0.1; done"
    with user_service.spawn(deaf) as client:
        assert client.stdout.readline() == "ending\n"
        if moment == "afterwards":
            wait_until(lambda: not user_service.sandboxes())
        done = user_service.box.agentbox("stop", "a", *flags)
    assert done.returncode == code and os.listdir(user_service.sockets) == []
    assert all(words in done.stderr for words in ("had ended already", "lifetime of 2s", "kept 1 change")), done.stderr


def leave_behind(service, script):
    """Runs `script` in the background, from after its command has returned to before this does."""
    service.start("--workspace-mode", "rw")
    assert service.sh(f"(for i in $(seq 6000); do [ -e go ] || sleep 0.01; done; {script}) &").stderr == ""
    service.box.write("go")
    wait_until(lambda: service.sandboxes()[0]["background"] == 0)


@pytest.mark.parametrize("asks", [["exec", "a", "true"], ["stop", "a"]], ids=["exec", "stop"])
def test_the_last_words_of_a_background_process_are_shown_once(user_service, asks):
    leave_behind(user_service, r"printf 'panic: \033[2Jno port' >&2")
    told = user_service.ok(*asks)
    assert told.stdout == "" and told.stderr.startswith("agentbox: background: panic: ") and told.stderr.endswith("no port\n")
    assert "\x1b" not in told.stderr and "panic" not in user_service.exec("true").stderr


def test_a_flood_in_the_background_is_cut_to_its_end_and_drowns_no_other_stream(user_service):
    leave_behind(user_service, "echo crashed >&2; seq 100000")
    lines = user_service.exec("true").stderr.splitlines()
    assert {"agentbox: background: crashed", "agentbox: background: 100000"} < set(lines)
    assert len(lines) == 22 and sum("wrote more" in line for line in lines) == 1


def test_a_sandbox_ends_when_idle_and_not_while_a_command_runs(user_service):
    user_service.ok("start", "--name", "a", "--idle", "2s", "--apply")
    assert user_service.out("echo new > made; sleep 2.2; echo done") == "done\n"
    wait_until(lambda: not user_service.sandboxes())
    done = user_service.exec("true")
    assert done.returncode == 125 and "idle limit of 2s" in done.stderr and "kept 1 change" in done.stderr
    assert not (user_service.box.project / "made").exists()


def test_a_plain_run_does_not_ignore_the_limits_of_a_named_sandbox(user_box):
    done = user_box.run("--idle", "1h", "true")
    assert done.returncode == 125 and "agentbox start" in done.stderr
    done = user_box.run("-p", user_box.write(user_box.outside / "p.toml", '[limits]\nlifetime = "5m"'), "true")
    assert done.returncode == 0 and "limits.lifetime" in done.stderr


@pytest.mark.parametrize("given_to", ["start", "stop"])
@pytest.mark.parametrize("flag", ["--keep", "--apply", "--export=made:out"])
def test_changes_come_out_at_stop(user_service, given_to, flag):
    project = user_service.box.project
    sandbox = user_service.start(*[flag] * (given_to == "start"))
    user_service.out("echo one > made")
    user_service.out("echo two >> made")
    assert os.listdir(project) == []
    result = json.loads(user_service.ok("stop", "--json", "a", *[flag] * (given_to == "stop")).stdout)
    assert (result["id"], result["changes"]) == (sandbox["id"], [{"path": "made", "change": "added"}])
    if flag == "--keep":
        assert os.listdir(project) == []
        user_service.ok("changes", "apply", sandbox["id"])
    assert (project / ("out" if "export" in flag else "made")).read_text() == "one\ntwo\n"


def test_a_stop_that_cannot_keep_the_changes_stops_nothing(user_service):
    user_service.start("--workspace-mode", "empty")
    assert user_service.box.agentbox("stop", "a", "--keep").returncode == 125
    assert user_service.out("echo alive") == "alive\n"


def test_a_runtime_folder_of_any_length_works(user_service):
    runtime = user_service.box.folder(user_service.box.outside / ("r" * 150))
    user_service.box.env["XDG_RUNTIME_DIR"] = str(runtime)
    user_service.start(name="a" * 64)
    assert user_service.ok("exec", "a" * 64, "echo", "hi").stdout == "hi\n"
    assert [path.stat().st_mode & 0o777 for path in (runtime / "agentbox", *runtime.glob("agentbox/*"))] == [0o700, 0o600, 0o600]


@pytest.mark.parametrize("fault", ["open", "symlink", "foreign"])
def test_a_socket_folder_that_is_not_private_is_refused(root_box, fault):
    folder = root_box.outside / "agentbox"
    if fault == "symlink":
        (root_box.outside / "real").mkdir(0o700)
        folder.symlink_to("real")
    else:
        folder.mkdir()
        folder.chmod(0o750 if fault == "open" else 0o700)
        os.chown(folder, ORDINARY_ID if fault == "foreign" else 0, 0)
    for arguments in ("start", "--name", "a", "--lifetime", "1"), ("exec", "a", "true"), ("ps",):
        done = root_box.agentbox(*arguments, env={"XDG_RUNTIME_DIR": str(root_box.outside)})
        assert done.returncode == 125 and str(folder) in done.stderr


# Asks the sandbox to describe itself, and prints the answer or the error.
ASK = """
import socket, struct, sys
try:
    s = socket.socket(socket.AF_UNIX)
    s.connect(sys.argv[1])
    try: s.send(struct.pack("=IHB", 3, 4, 3))
    except BrokenPipeError: pass
    print(s.recv(4096))
except OSError as error:
    print(type(error).__name__)
"""


def test_another_user_is_turned_away_even_if_the_socket_is_open_to_them(user_service):
    if os.getuid() != 0:
        pytest.skip("the tests were not started as root")
    sandbox = user_service.start()
    question = ["python3", "-c", ASK, "sandbox-a.sock"]
    assert sandbox["id"] in user_service.box.call(*question, cwd=user_service.sockets).stdout
    as_root = subprocess.run(question, cwd=user_service.sockets, capture_output=True, text=True, timeout=PATIENCE).stdout
    assert "another user" in as_root and sandbox["id"] not in as_root


@both_isolations
def test_no_sandbox_reaches_the_socket_though_its_folder_is_granted(service, profile):
    box = service.box
    box.env["XDG_RUNTIME_DIR"] = str(box.folder(box.outside / "run"))
    sandbox = service.start()
    question = ["python3", "-c", ASK, box.outside / "run/agentbox/sandbox-a.sock"]
    assert sandbox["id"] in box.call(*question).stdout
    grant = ["-p", profile, "--allow-sensitive", "--rw", box.outside]
    # The second is planned by a caller who does not know of that folder.
    for env in {}, {"XDG_RUNTIME_DIR": ""}:
        done = box.run(*grant, "--", *question, env=env)
        assert sandbox["id"] not in done.stdout
        assert "Error" in done.stdout or "more confined" in done.stdout or (profile, done.returncode) == ("low", 125)


def test_the_socket_cannot_be_granted(user_service):
    user_service.start()
    for flag in "--socket", "--rw":
        done = user_service.box.run("--allow-sensitive", flag, user_service.sockets / "sandbox-a.sock", "true")
        assert done.returncode == 125 and "own" in done.stderr


def test_a_confused_or_silent_client_harms_nobody(root_box):
    root_box.host("$AGENTBOX start --name a --lifetime 5m")
    frames = [struct.pack("=IHB", 3, 999, 3), struct.pack("=IHB", 3, 4, 200), struct.pack("=IHB", 3, 4, 1), b"\xff" * 8, b"\x09\0"]
    clients = [socket.socket(socket.AF_UNIX) for _ in frames]
    for client, frame in zip(clients, frames):
        client.settimeout(PATIENCE)
        client.connect(str(root_box.home / ".local/state/agentbox/run/sandbox-a.sock"))
        client.send(frame)
    answers = [client.recv(4096) for client in clients[:4]]
    assert root_box.host("$AGENTBOX exec a echo fine; $AGENTBOX stop a") == "fine\n"
    for answer, cause in zip(answers, [b"another version", b"malformed", b"malformed", b"oversized"]):
        assert cause in answer
    for client in clients:
        client.close()


# Listens in a supervisor's place, and prints what it is sent.
IMPOSTOR = """
import os, socket, sys
folder = os.open(sys.argv[1], os.O_RDONLY)
s = socket.socket(socket.AF_UNIX)
s.bind(f"/proc/self/fd/{folder}/pool-p.sock")
s.listen()
s.settimeout(100)
print("up", flush=True)
while not (heard := s.accept()[0].recv(1 << 16)): pass
print(heard)
"""


@both_isolations
@pytest.mark.parametrize("is_sandboxed", [True, False])
def test_a_client_tells_nothing_to_a_sandbox_that_listens_in_a_supervisors_place(user_box, profile, is_sandboxed):
    folder = user_box.folder(user_box.outside / "agentbox")
    folder.chmod(0o700)
    sandbox = [user_box.binary, "run", "-p", profile, "--rw", user_box.outside, "--"] * is_sandboxed
    with user_box.popen(*sandbox, "python3", "-c", IMPOSTOR, folder) as impostor:
        if not impostor.stdout.readline():
            assert profile == "low" and "PermissionError" in impostor.stderr.read()
            pytest.skip("before Landlock ABI 9, process isolation allows no such socket")
        done = user_box.run("--pool", "p", "true", env={"XDG_RUNTIME_DIR": str(user_box.outside)})
        if is_sandboxed:
            impostor.terminate()
        assert bool(impostor.stdout.read()) != is_sandboxed
    assert ("not served by its own supervisor" in done.stderr) == is_sandboxed


@pytest.mark.parametrize("swap", ["mv sandbox-b.sock", "ln -sf $0/agentbox/sandbox-a.sock"])
def test_a_command_does_not_follow_a_socket_that_was_swapped_for_another_sandboxs(user_service, swap):
    box, elsewhere = user_service.box, {"XDG_RUNTIME_DIR": str(user_service.box.outside)}
    ours = [user_service.start(name=name)["pid"] for name in "ab"]
    user_service.start(env=elsewhere)
    try:
        assert user_service.out("echo hi") == "hi\n"
        assert box.call("sh", "-c", f"{swap} sandbox-a.sock", box.outside, cwd=user_service.sockets).returncode == 0
        done = user_service.sh("echo hi")
        assert (done.returncode, done.stdout) == (125, "") and "not served by its own supervisor" in done.stderr
    finally:
        user_service.ok("stop", "a", env=elsewhere)
        for pid in ours:
            os.kill(pid, signal.SIGTERM)
        wait_until(lambda: not any(map(is_alive, ours)))
