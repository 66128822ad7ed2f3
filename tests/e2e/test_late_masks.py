"""What the host writes while a sandbox is running, under each isolation, and beside a busy command."""

import os
import subprocess
from contextlib import contextmanager

import pytest
from git_support import RW
from harness import require, wait_until
from test_masks import CI_CHECKOUT, HIDDEN, TOKEN, after_hosts_change, follows
from test_microvm import kernel, vm  # noqa: F401

MASKED = f"KEY={HIDDEN}\n"


@contextmanager
def named(box, *flags):
    done = box.agentbox("start", "--name", "n", "--lifetime", "9m", *flags, timeout=600)
    assert done.returncode == 0, done.stderr
    try:
        yield lambda line: box.agentbox("exec", "n", "sh", "-c", line)
    finally:
        box.agentbox("stop", "n")


@contextmanager
def running(box, line, *flags):
    """A command that goes on with `line` until its input ends."""
    with box.start(*flags, "sh", "-c", f"echo; {line}", stdin=subprocess.PIPE) as process:
        process.stdout.readline()
        yield process


def check_guest(box, *flags):
    box.write(".env", "KEY=old\n")
    box.folder("api")
    with named(box, *flags) as run:
        assert run("echo KEY=own > own.env; cat .env api/.env").stdout == MASKED
        box.host("sed -i s/old/secret/ .env; echo KEY=secret | tee api/.env plain")
        seen = run("cat .env api/.env /workspace/.env /workspace/api/.env plain own.env")
        assert seen.stdout == MASKED * 4 + "KEY=secret\nKEY=own\n", seen.stderr


@follows
@pytest.mark.parametrize("mode", ["cow", "rw"])
def test_gvisor_gets_masks_on_what_the_host_creates_or_replaces(box, mode):
    require("runsc")
    check_guest(box, "--isolation", "gvisor", "--workspace-mode", mode)


@pytest.mark.skipif(not os.environ.get("AGENTBOX_SLOW"), reason="an emulated guest is slow; set AGENTBOX_SLOW=1")
@pytest.mark.parametrize("mode", ["cow", "rw"])
def test_a_microvm_gets_masks_on_what_the_host_creates_or_replaces(user_box, vm, mode):  # noqa: F811
    check_guest(user_box, *vm, "--workspace-mode", mode)


def test_without_mounts_a_new_secret_ends_a_named_sandbox_before_its_next_command(repo):
    with named(repo, "-p", "low") as run:
        repo.host("echo KEY=tracked > t; git update-index --add --cacheinfo 100644,$(git hash-object -w t),.env.test; mv t .env.test")
        assert run("cat .env.test").stdout == "KEY=tracked\n"
        repo.write(".env", "KEY=secret\n")
        done = run("cat .env")
        assert (done.returncode, done.stdout) == (125, ""), done.stderr


def test_without_mounts_a_new_secret_ends_the_run_and_says_why(box):
    with running(box, "read x; cat .env", "-p", "low") as process:
        box.write(".env", "KEY=secret\n")
        assert process.wait(60) != 0 and process.stdout.read() == ""
        assert "cannot mask the new file .env" in process.stderr.read()


@pytest.mark.parametrize("isolation", ["namespace", "gvisor"])
def test_under_rw_the_hosts_new_secret_is_masked_beside_a_command_that_writes_much(box, isolation):
    if isolation == "gvisor":
        require("runsc")
    if box.host("stat -fc %T .").strip() not in ["ext2/ext3", "xfs", "btrfs", "f2fs"]:
        pytest.skip("this filesystem does not count each process's dirty pages")
    busy = f"""exec python3 -c 'import time
open("own.env", "w").write("KEY=own\\n"); time.sleep(0.2); print(flush=True)
for _ in range(1000):
    open("/tmp/log", "w").write("x" * 9999); time.sleep(0.01)
    try: text = open("api/.env").read()
    except OSError: text = ""
    if "{HIDDEN}" in text: break
print(text + open("own.env").read(), end="")'"""
    with running(box, busy, *RW, "--isolation", isolation) as process:
        process.stdout.readline()
        box.write("api/.env", "KEY=secret\n")
        assert process.stdout.read() == MASKED + "KEY=own\n"


def test_under_rw_a_file_with_a_services_token_is_masked_whoever_wrote_it(box):
    line = f"""echo KEY=own > own.env; echo KEY={TOKEN} > .env
               for i in $(seq 500); do grep -q {HIDDEN} .env && break; sleep 0.02; done; cat .env own.env"""
    done = box.sh(line, *RW)
    assert done.stdout == MASKED + "KEY=own\n" and "--ro .env" in done.stderr
    assert (box.project / ".env").read_text() == f"KEY={TOKEN}\n"


def test_a_token_that_the_host_adds_to_a_protected_file_is_masked(repo):
    repo.write(".claude/settings.local.json", "{}")
    name = ".claude/settings.local.json"
    assert after_hosts_change(repo, RW, f"echo {TOKEN} > {name}", name, f"cat {name}")[0] == HIDDEN + "\n"


@follows
def test_a_token_that_the_host_adds_to_gits_configuration_is_masked(repo):
    with named(repo) as run:
        repo.host(CI_CHECKOUT)
        assert run("git remote get-url origin; grep SECRET .git/config").stdout == "https://example.test/r\n"


def test_the_users_edit_of_tracked_settings_stays_and_its_token_stays_outside(repo):
    repo.host("mkdir .vscode; echo a | tee .vscode/settings.json .vscode/launch.json; git add .; git commit -qm settings")
    line = "for i in $(seq 500); do grep -q edited .vscode/settings.json && break; sleep 0.02; done; cat .vscode/*"
    with running(repo, line, *RW) as process:
        repo.host(f"echo {TOKEN} > .vscode/launch.json; echo edited > .vscode/settings.json")
        assert (process.stdout.read(), process.stderr.read()) == ("a\nedited\n", "")
    assert repo.host("cat .vscode/*") == f"{TOKEN}\nedited\n"


def test_touching_a_file_again_and_again_does_not_keep_it_on_the_host(repo):
    line = "echo bad > .envrc; echo; exec python3 -c 'import os, time\nfor _ in range(3000): os.utime(\".envrc\"); time.sleep(0.01)'"
    with running(repo, line, *RW) as process:
        process.stdout.readline()
        wait_until(lambda: not (repo.project / ".envrc").exists())
        assert "FileNotFoundError" in process.stderr.read()
