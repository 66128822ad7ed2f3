"""A pooled run is the run that a cold start would give."""

import json
import os
import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import wait_until
from network_lab import certificates, hints, lab  # noqa: F401
from processes import family, footprint_at_rest, is_alive, read
from service_support import AT_ONCE, assert_no_leak, require_inspection, service, user_service  # noqa: F401
from test_terminal import shell  # noqa: F401

POOL = ("--pool", "p")
both_isolations = pytest.mark.parametrize("profile", ["high", "low"])


def wait_until_warm(service):
    def is_full():
        pool = service.pool()
        return pool["warm"] == pool["target"] and pool["running"] == 0

    wait_until(is_full)


@both_isolations
@pytest.mark.guest
def test_each_warm_sandbox_serves_one_command(service, profile):
    box = service.box
    assert service.start_pool("-p", profile, size=2)["warm"] == 2
    first = box.result(*POOL, "sh", "-c", f"echo $AGENTBOX_ID; touch ~/left; sleep {service.mark} & exit 3")
    assert (first["exit_code"], first["stdout"], first["profile"]) == (3, first["id"] + "\n", profile)
    assert service.sleepers() == []
    assert box.out("ls ~; cat", *POOL, input="in") == "in"
    assert (service.pool()["commands"], service.pool()["cold_starts"]) == (2, 0)
    wait_until_warm(service)
    assert box.run(*POOL, "no-such-program").returncode == 127


@pytest.mark.parametrize("mode", ["cow", "copy", "rw"])
def test_the_workspace_is_as_it_is_when_taken(service, mode):
    box = service.box
    for name in "edited", "deleted", "sub/replaced":
        box.write(name, "old\n")
    service.start_pool("--workspace-mode", mode)
    box.host("echo new > edited; rm deleted; mv sub ../gone; mkdir sub; echo new > sub/replaced; echo new > added")
    result = box.result(*POOL, "sh", "-c", "grep -r . | sort; echo inside > written")
    assert result["stdout"] == "added:new\nedited:new\nsub/replaced:new\n"
    assert result["changes"] == [{"path": "written", "change": "added"}] * (mode != "rw")
    if result["workspace_mode"] != "copy":
        assert service.pool()["cold_starts"] == 0


def test_a_copy_that_is_still_true_is_used_and_a_stale_one_replaced(user_service):
    box = user_service.box
    box.write("sub/file", "old")
    user_service.start_pool("--workspace-mode", "copy")
    assert box.out("cat sub/file", *POOL) == "old"
    wait_until_warm(user_service)
    box.host("touch -r sub/file ../time; printf new > sub/file; touch -r ../time sub/file")
    wait_until(lambda: user_service.pool()["last_stale"])
    wait_until_warm(user_service)
    assert box.out("cat sub/file", *POOL) == "new" and user_service.pool()["cold_starts"] == 0


@pytest.mark.parametrize("mode", ["cow", "copy", "rw"])
@pytest.mark.parametrize("at_warming", ["missing", "present"])
def test_a_secret_file_made_or_replaced_since_the_warming_is_masked(service, mode, at_warming):
    box = service.box
    if at_warming == "present":
        box.write(".env", "old")
    service.start_pool("--workspace-mode", mode)
    box.host("rm -f .env; echo secret > .env; echo plain > plain")
    assert box.out("cat .env plain", *POOL) == "plain\n"


def test_a_workspace_that_was_replaced_whole_is_seen(user_service):
    box = user_service.box
    user_service.start_pool()
    box.host("mv project old; mkdir project; echo new > project/file", cwd=box.home)
    assert box.out("cat file", *POOL) == "new\n"


def test_an_allowed_program_that_was_replaced_still_runs(user_service):
    box = user_service.box
    program = box.folder(box.outside / "tools") / "program"
    box.host(f"cp /bin/true {program}")
    user_service.start_pool("--ro", program.parent, "--allow-command", program)
    box.host(f"cp /bin/echo {program}.new; mv {program}.new {program}")
    assert box.run(*POOL, program, "new").stdout == "new\n"
    assert box.run(*POOL, "/bin/echo").returncode == 126


def test_a_home_that_the_pool_itself_made_is_no_change(service):
    service.start_pool("--home", "new")
    service.box.out("touch ~/kept", *POOL)
    assert service.pool()["cold_starts"] == 0 and service.box.out("ls ~", *POOL) == "kept\n"


def test_an_edit_before_the_take_is_no_conflict(user_service):
    box = user_service.box
    box.write("file", "one\n")
    user_service.start_pool()
    box.write("file", "two\n")
    box.out("echo three >> file", *POOL, "--apply")
    assert (box.project / "file").read_text() == "two\nthree\n"


def test_the_command_has_the_takers_folder_and_variables(user_service):
    box = user_service.box
    sub = box.folder("sub")
    user_service.start_pool("-e", "PASSED", "-e", "SET=pool", size=3, env={"PASSED": "pool", "TZ": "pool"})
    env = {"PASSED": "taker", "TZ": "UTC", "OTHER": "taker"}
    assert box.out("echo $(pwd) $PASSED $SET $TZ $OTHER", *POOL, cwd=sub, env=env) == f"{sub} taker pool UTC\n"
    assert box.out("echo $(pwd) $PASSED $OWN", *POOL, "--chdir", "/tmp", "-e", "OWN=1") == "/tmp 1\n"
    assert box.out("ls", *POOL, "--workspace", "../home/project", cwd=box.outside) == "sub\n"
    assert user_service.pool()["cold_starts"] == 0


@pytest.mark.parametrize("is_named", [False, True])
def test_a_run_from_another_folder_does_not_get_the_pools_workspace(user_service, is_named):
    box = user_service.box
    box.write("other-task")
    user_service.start_pool(*["--workspace", box.project] * is_named)
    for _ in "warm", "perhaps cold":
        done = box.run(*POOL, "ls", cwd=box.outside)
        assert (done.returncode, done.stdout) == (125, "") and f"--workspace {box.project}" in done.stderr
    assert box.out("ls", *POOL) == "other-task\n"


def test_a_pool_with_an_empty_workspace_serves_any_folder(user_service):
    user_service.start_pool("--workspace-mode", "empty")
    assert user_service.box.out("pwd", *POOL, cwd=user_service.box.outside) == "/workspace\n"


def test_a_run_can_lower_a_limit_for_itself_alone(user_service):
    box = user_service.box
    user_service.start_pool("--memory", "1G", "--set", "limits.open_files=200")
    hog = ("python3", "-c", "import time; held = b'x' * (100 << 20); time.sleep(0.5)")
    assert box.result(*POOL, "--memory", "48M", *hog)["reason"] == "memory"
    assert box.result(*POOL, *hog)["reason"] == "exited"
    assert box.out("ulimit -n", *POOL, "--set", "limits.open_files=100") == "100\n"
    assert box.out("ulimit -n", *POOL) == "200\n"


def memory_of(pid):
    with open(f"/proc/{pid}/mem", "rb", 0) as memory:
        for start, end in re.findall(r"^(\w+)-(\w+) rw", Path(f"/proc/{pid}/maps").read_text(), re.M):
            memory.seek(int(start, 16))
            yield memory.read(int(end, 16) - int(start, 16))


def test_an_idle_pool_holds_no_credential(user_service, lab):
    require_inspection()
    box, site = user_service.box, lab.site()
    starters, takers = "starters-secret-0123456789", "takers-secret-0123456789"
    pool = user_service.start_pool(*lab.flags, "--secret", f"TOKEN@{site.target}", env={"TOKEN": starters})

    def holders(text):
        return [pid for pid in family(pool["pid"]) if any(text.encode() in piece for piece in memory_of(pid))]

    assert holders(starters) == [] and holders(site.target) != []
    box.out(f'curl -sS -H "Authorization: Bearer $TOKEN" {site.url}', *POOL, env={"TOKEN": takers})
    assert [seen.headers["Authorization"] for seen in site.seen] == [f"Bearer {takers}"]
    wait_until_warm(user_service)
    wait_until(lambda: len(family(pool["pid"])) == 3)
    assert holders(takers) == []
    done = box.run(*POOL, "true")
    assert done.returncode == 125 and "TOKEN is not set" in done.stderr


def test_a_credentials_command_runs_at_the_take(user_service):
    box = user_service.box
    log = box.outside / "log"
    profile = f'[[credentials]]\nname = "T"\nhost = "a.test"\ncommand = "echo $WHO >> {log}; echo secret-0123456789"'
    user_service.start_pool("-p", box.write(box.outside / "p.toml", profile), env={"WHO": "starter"})
    assert not log.exists()
    box.out("true", *POOL, env={"WHO": "taker"})
    wait_until_warm(user_service)
    assert log.read_text() == "taker\n"


def test_denials_and_the_audit_record_are_those_of_run(user_service):
    user_service.start_pool()
    result = user_service.box.result(*POOL, "curl", "-s", "https://denied.test")
    assert hints(result) == ["--allow-net denied.test"] and "denied.test" in result["notices"]
    assert "denied.test" in user_service.ok("audit", "show", "--json", result["id"]).stdout


def test_options_that_conflict_with_the_pool_are_refused(user_service):
    box = user_service.box
    user_service.start_pool("--memory", "2G", "--timeout", "5m")
    for flags in (["--memory", "3G"], ["--pids", "none"], ["--allow-net", "a.test"], ["--rw", box.outside], ["-p", "medium"], ["--timeout", "6m"],
                  ["--max-output", "none"], ["--workspace", box.outside], ["--no-audit"]):
        result = box.result(*POOL, *flags, "echo", "ran")
        assert (result["exit_code"], result["stdout"]) == (125, "") and "conflicts" in result["error"]
        assert ("--profile" if flags[0] == "-p" else flags[0]) in result["notices"]
    assert box.out("echo ran", *POOL, "-p", "high", "--memory", "2G", "--timeout", "1m") == "ran\n"


@pytest.mark.parametrize("flags, cause", [(["--ro", "/no/such/path"], "/no/such/path"), (["--publish", "8000"], "--publish"),
                                          (["--max-size", "1"], "--max-size"), (["--size", "257"], "--size")])
def test_pool_start_reports_its_own_errors(user_service, flags, cause):
    done = user_service.box.agentbox("pool", "start", "p", "--size", "2", *flags)
    assert done.returncode == 125 and cause in done.stderr and user_service.pools() == []
    assert "no pool named p" in user_service.box.run(*POOL, "true").stderr


def test_the_timeout_counts_from_the_take(user_service):
    box = user_service.box
    user_service.start_pool("--timeout", "2s", size=2)
    assert box.result(*POOL, "sleep", "60")["reason"] == "timeout"
    assert box.out("echo older than the timeout", *POOL) and user_service.pool()["cold_starts"] == 0


def test_an_empty_pool_starts_cold_and_grows_and_then_shrinks(user_service):
    box = user_service.box
    pool = user_service.start_pool("--max-size", "2", "--idle", "1s", "-e", "FROM=pool")
    # With the pool stopped, all three takers are there before it can warm another.
    os.kill(pool["pid"], signal.SIGSTOP)
    try:
        takers = [box.start(*POOL, "printenv", "FROM") for _ in range(3)]
        wait_until(lambda: all("poll" in read(taker.pid, "wchan") for taker in takers))
    finally:
        os.kill(pool["pid"], signal.SIGCONT)
    grown = user_service.pool()
    assert [taker.communicate()[0] for taker in takers] == ["pool\n"] * 3
    assert grown["cold_starts"] >= 2 and grown["target"] == 2
    wait_until(lambda: user_service.pool()["target"] == 1)
    wait_until_warm(user_service)
    idle = set(family(pool["pid"])[1:])
    wait_until(lambda: not any(map(is_alive, idle)))
    wait_until(lambda: user_service.pool()["warm"] == 1)


@both_isolations
@pytest.mark.parametrize("ending", ["stop", "kill"])
@pytest.mark.guest
def test_a_pool_takes_its_sandboxes_with_it(service, profile, ending):
    box = service.box
    box.env["TMPDIR"] = str(box.outside)
    pool = service.start_pool("-p", profile, size=2)
    with box.start(*POOL, "sleep", service.mark) as taker:
        wait_until(lambda: len(service.sleepers()) == 2)  # the taker's command line holds the mark too
        processes = family(pool["pid"])
        if ending == "stop":
            service.ok("pool", "stop", "p")
            assert os.listdir(service.sockets) == []
        else:
            os.kill(pool["pid"], signal.SIGKILL)
            wait_until(lambda: not any(map(is_alive, processes)) and not os.listdir(box.outside), 60)
        assert not any(map(is_alive, processes)) and os.listdir(box.outside) == []
        assert taker.wait() == 137 and "the pool was stopped" in taker.stderr.read()
    assert service.start_pool()["warm"] == 1


def test_a_killed_taker_takes_its_command_with_it(user_service):
    user_service.start_pool()
    with user_service.box.start(*POOL, "sh", "-c", f"exec sleep {user_service.mark}") as taker:
        wait_until(user_service.sleepers)
        taker.kill()
    wait_until(lambda: not user_service.sleepers(), 60)


def test_a_pooled_command_has_a_terminal(service, shell):
    service.start_pool()
    shell.ask(f"{service.box.binary} run --pool p sh -c 'test -t 0 && echo up$?; exec sleep 60'", "up0")
    shell.type("\x03")
    shell.expect("host> ")
    assert "code 130" in shell.ask("echo code $?")


def test_many_pooled_runs_leak_nothing(user_service):
    require_inspection()
    pool = user_service.start_pool("--max-size", "4", size=4)["pid"]

    def run_many(count):
        with ThreadPoolExecutor(AT_ONCE) as threads:
            outputs = list(threads.map(lambda n: user_service.ok("run", *POOL, "echo", n).stdout, range(count)))
        assert outputs == [f"{n}\n" for n in range(count)]
        wait_until_warm(user_service)

    def footprints():
        """Of the pool, once only its four warm sandboxes are left."""
        found = len(family(pool)) == 1 + 2 * 4 and footprint_at_rest(pool)
        return found and [found]

    assert_no_leak(run_many, footprints, spare_descriptors=0, spare_kilobytes=128)


def start_rested_pool(service):
    """One whose idle check has seen files old enough that a take need not plan again."""
    service.start_pool()
    time.sleep(1.3)


@pytest.mark.parametrize("change, script, expected", [
    ("echo secret > .env", "cat .env plain", "plain\n"),
    ("ln -s project/keys ~/.ssh", "ls keys; cat plain", "plain\n"),
    ("printf '[user]\\nname = New\\n' 1<> ~/.gitconfig", "git config user.name", "New\n"),
    ("true", "ls keys; git config user.name", "id\nOld\n")])
def test_a_rested_pool_sees_a_change_just_before_the_take(user_service, change, script, expected):
    box = user_service.box
    box.write("plain", "plain\n")
    box.write("keys/id")
    box.write(box.home / ".gitconfig", "[user]\nname = Old\n")
    start_rested_pool(user_service)
    box.host(change)
    assert box.out(script, *POOL) == expected


@pytest.mark.parametrize("flags", [(), ("--timeout", "1m")])
def test_a_rested_pool_gives_the_takers_environment_and_records_its_policy(user_service, flags):
    box = user_service.box
    start_rested_pool(user_service)
    seen = []
    for pool in POOL, ():
        variables = box.out("tr '\\0' '\\n' < /proc/$$/environ | grep -v ^AGENTBOX_ID", *pool, *flags, env={"TZ": "Asia/Tokyo", "LANG": "C", "OTHER": "x"})
        seen.append(variables)
    assert seen[0] == seen[1] and "TZ=Asia/Tokyo" in seen[0]
    box.out("true", *POOL)
    log = (box.home / ".local/state/agentbox/audit.jsonl").read_text().splitlines()
    first, _, last = [record["policy_sha256"] for record in map(json.loads, log) if record["event"] == "start"]
    assert (first == last) == (not flags)
