"""Work outlives every ending but an explicit stop, and a killed supervisor leaves nothing live on the host."""

import json
import os
import re
import signal
import subprocess

import pytest
from git_support import accept
from harness import PATIENCE, wait_until
from mcp_support import serve  # noqa: F401
from processes import family, is_alive, status_of
from service_support import service, user_service, watchdogs  # noqa: F401


def kept(box):
    """The ids of the runs whose changes wait."""
    return [run["id"] for run in json.loads(box.agentbox("changes", "list", "--json").stdout)["runs"]]


def assert_work_is_kept(box, name="made"):
    assert not (box.project / name).exists()
    (run,) = kept(box)
    assert box.agentbox("changes", "apply", run).returncode == 0
    assert (box.project / name).read_text() == "work\n"


def kill(supervisor, how=os.kill):
    """Returns when nothing is left of it."""
    processes = family(supervisor)
    how(supervisor, signal.SIGKILL)
    wait_until(lambda: not any(map(is_alive, processes)))


def kill_run(box, script, *flags):
    """Kills the run's whole process group, as an agent's harness does. Gives what was said on stderr."""
    with box.start(*flags, "--", "sh", "-c", f"{script}; echo up; exec sleep 100", start_new_session=True) as run:
        assert run.stdout.readline() == "up\n"
        kill(run.pid, os.killpg)
        return run.stderr.read()


@pytest.mark.parametrize("ending", ["--idle", "--lifetime", "SIGTERM"])
def test_a_sandbox_that_nobody_stopped_keeps_its_changes(user_service, ending):
    is_limit = ending.startswith("--")
    sandbox = user_service.start(*[ending, "2s"] * is_limit)
    user_service.out("echo work > made")
    if not is_limit:
        os.kill(sandbox["pid"], signal.SIGTERM)
    wait_until(lambda: not is_alive(sandbox["pid"]))
    assert f"agentbox changes diff {sandbox['id']}" in user_service.exec("true").stderr
    assert_work_is_kept(user_service.box)


def test_stop_discards_and_says_what(user_service):
    user_service.start()
    user_service.out("echo work > main.c")
    assert re.search(r"discarded .*main\.c", user_service.ok("stop", "a").stderr)
    assert kept(user_service.box) == []


def test_a_background_job_is_not_idleness(user_service):
    sandbox = user_service.start("--idle", "1s")
    user_service.out("(sleep 2; echo work > made) > /dev/null 2>&1 &")
    wait_until(lambda: not is_alive(sandbox["pid"]))
    assert "idle limit" in user_service.exec("true").stderr
    assert_work_is_kept(user_service.box)


@pytest.mark.parametrize("flags", [[], ["--workspace-mode", "copy", "--apply"]], ids=["default", "copy-apply"])
def test_changes_outlive_a_killed_supervisor_and_the_next_client_hears_of_them(service, flags):
    sandbox = service.start(*flags)
    service.out(f"echo work > made; sleep {service.mark} > /dev/null 2>&1 &")
    processes = family(sandbox["pid"])
    os.kill(sandbox["pid"], signal.SIGKILL)
    wait_until(lambda: not is_alive(sandbox["pid"]))
    said = service.ok("stop", "a").stderr
    assert "supervisor was killed" in said and f"agentbox changes diff {sandbox['id']}" in said
    assert_work_is_kept(service.box)
    wait_until(lambda: not any(map(is_alive, processes)))
    assert os.listdir(service.sockets) == []


@pytest.mark.parametrize("mode", ["cow", "copy"])
def test_what_was_applied_before_the_kill_is_no_conflict(user_service, mode):
    box = user_service.box
    box.write("f", "one\n")
    sandbox = user_service.start("--workspace-mode", mode)
    user_service.out("echo two > f")
    user_service.ok("changes", "apply", "a")
    old = set(watchdogs(sandbox["pid"]))
    user_service.out("echo three > f")
    wait_until(lambda: not old & set(watchdogs(sandbox["pid"])))
    kill(sandbox["pid"])
    user_service.ok("changes", "apply", sandbox["id"])
    assert (box.project / "f").read_text() == "three\n"


def test_a_killed_sandboxs_change_does_not_undo_the_users_later_edit(user_service):
    box = user_service.box
    box.write("f", "1\n2\n3\n4\n5\n")
    sandbox = user_service.start()
    user_service.out("sed -i s/1/one/ f")
    old = set(watchdogs(sandbox["pid"]))
    user_service.out("true")
    wait_until(lambda: not old & set(watchdogs(sandbox["pid"])))
    box.write("f", "1\n2\n3\n4\nfive\n")
    kill(sandbox["pid"])
    user_service.ok("changes", "apply", "last")
    assert (box.project / "f").read_text() == "one\n2\n3\n4\nfive\n"


@pytest.mark.parametrize("flag", ["--keep", "--apply"])
def test_a_killed_run_keeps_what_it_was_to_keep_or_apply(box, flag):
    assert "kept 1 change" in kill_run(box, "echo work > made", flag)
    assert_work_is_kept(box)


def test_a_run_that_is_killed_while_it_keeps_still_keeps_everything(user_box):
    store = user_box.home / ".local/state/agentbox/changes"
    with user_box.start("--keep", "--", "sh", "-c", "for i in $(seq 500); do echo $i > $i; done; echo work > made") as run:
        wait_until(lambda: run.poll() is not None or any(store.glob(".new-*-*")))
        run.kill()
        run.stderr.read()
    assert_work_is_kept(user_box)
    assert len(os.listdir(user_box.project)) == 501


@pytest.mark.parametrize("profile", ["medium", "low"])
def test_what_a_killed_run_planted_is_taken_back(box, profile):
    said = kill_run(box, "echo work > made; echo 'touch ran' > .envrc", "-p", profile, "--workspace-mode", "rw")
    assert (box.project / "made").exists() and not (box.project / ".envrc").exists()
    accept(box, said, ".envrc")
    assert (box.project / ".envrc").read_text() == "touch ran\n"


def test_a_killed_run_holds_its_hook_and_passes_on_its_harmless_settings(repo):
    said = kill_run(repo, "git config user.name Other; echo 'touch ran' > .git/hooks/pre-commit", "-p", "medium")
    assert repo.host("git config user.name") == "Other\n" and not (repo.project / ".git/hooks/pre-commit").exists()
    accept(repo, said, "pre-commit")
    assert (repo.project / ".git/hooks/pre-commit").exists()


@pytest.mark.parametrize("is_busy", [True, False])
def test_a_kill_takes_back_the_commands_files_and_not_those_that_the_user_wrote_between_commands(user_service, is_busy):
    box = user_service.box
    sandbox = user_service.start("-p", "medium")
    user_service.out("true")
    wait_until(lambda: not watchdogs(sandbox["pid"]))
    box.write(".envrc", "mine\n")
    if is_busy:
        with user_service.spawn("mkdir .vscode; echo {} > .vscode/tasks.json; echo up; exec sleep 100") as client:
            client.stdout.readline()
            kill(sandbox["pid"])
        assert not (box.project / ".vscode/tasks.json").exists()
        accept(box, user_service.exec("true").stderr, "tasks.json")
    else:
        kill(sandbox["pid"])
    assert (box.project / ".envrc").read_text() == "mine\n"


@pytest.mark.parametrize("is_killed", [True, False])
def test_a_secret_is_revoked_once_whether_or_not_the_run_is_killed(user_box, is_killed):
    revoked = user_box.outside / "revoked"
    profile = user_box.write(user_box.outside / "p.toml", '[[credentials]]\nname = "TOKEN"\nhost = "api.test"\n'
                             f'command = "echo minted-for-this-run"\nrevoke = "cat >> {revoked}"\n')
    if is_killed:
        kill_run(user_box, "true", "-p", profile)
    else:
        user_box.out("true", "-p", profile)
    assert revoked.read_text() == "minted-for-this-run"


@pytest.mark.parametrize("flags, count", [([], 0), (["--keep"], 1), (["-p", "medium"], 1), (["-p", "low"], 0), (["-p", "low", "--workspace-mode", "rw"], 1)], ids=str)
def test_a_watchdog_stands_only_where_it_has_work_and_holds_up_no_stream(user_box, flags, count):
    with user_box.start(*flags, "--", "sh", "-c", "echo up; cat", stdin=subprocess.PIPE) as run:
        run.stdout.readline()
        wait_until(lambda: len(watchdogs(run.pid)) == count, 10)
        found = watchdogs(run.pid)
        assert all(status_of(pid).get("NSsid", str(pid)) == str(pid) for pid in found)
        assert run.communicate("last words", timeout=PATIENCE)[0] == "last words"
    assert not any(map(status_of, found))


@pytest.mark.parametrize("ending", ["input", "client", "server", "supervisor"])
def test_an_mcp_sessions_changes_are_kept_however_it_ends(user_service, serve, ending):
    server = serve(user_service.box)
    server.sh("echo work > made")
    supervisor = user_service.sandboxes()[0]["pid"]
    processes = family(supervisor)
    if ending == "client":
        server.process.stdout.close()
    elif ending != "input":
        os.kill(server.process.pid if ending == "server" else supervisor, signal.SIGKILL)
    server.process.stdin.close()
    server.process.wait(PATIENCE)
    wait_until(lambda: not any(map(is_alive, processes)))
    assert_work_is_kept(user_service.box)


@pytest.mark.parametrize("setting", ["discard", "apply"])
@pytest.mark.parametrize("has_died", [True, False])
def test_mcp_discards_or_applies_only_when_told_to_and_its_client_is_alive(user_box, serve, setting, has_died):
    server = serve(user_box, "--set", f"workspace.on_exit={setting}")
    server.sh("echo work > made")
    if has_died:
        server.process.stdout.close()
    server.process.stdin.close()
    assert server.process.wait(PATIENCE) == 0
    if has_died:
        assert_work_is_kept(user_box)
    else:
        assert kept(user_box) == [] and (user_box.project / "made").exists() == (setting == "apply")
