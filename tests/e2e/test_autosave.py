"""A named sandbox's changes outlive a reboot, which to agentbox is the death of all its processes at once."""

import os
import signal
from contextlib import suppress

from changes_support import changes, kept_ids, store
from harness import REPOSITORY, wait_until
from processes import family, is_alive
from service_support import service, user_service  # noqa: F401

OFTEN = "--autosave", "50ms"


def wait_for_save(box, sandbox, text):
    def is_saved():
        with suppress(FileNotFoundError):
            return text.encode() in (store(box) / f".saved-{sandbox['id']}/run/content").read_bytes()

    wait_until(is_saved)


def reboot(sandbox):
    """Stops them all first, so that none sees another die."""
    stopped = set()
    while fresh := set(family(sandbox["pid"])) - stopped:
        for pid in fresh:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGSTOP)
        stopped |= fresh
    for pid in sorted(stopped, key=lambda pid: pid == sandbox["pid"]):
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not any(map(is_alive, stopped)))


def test_the_last_save_is_kept_when_every_process_is_killed(service):
    box = service.box
    box.write("old", "host\n")
    sandbox = service.start(*OFTEN)
    service.out("echo first > made; rm old")
    wait_for_save(box, sandbox, "first")
    service.out("(until [ -e go ]; do sleep 0.02; done; echo second > made; sleep 100) > /dev/null 2>&1 &")
    service.out("touch go")
    wait_for_save(box, sandbox, "second")
    assert kept_ids(box) == []
    reboot(sandbox)
    assert kept_ids(box) == [sandbox["id"]]
    changes(box, "apply", "last")
    assert (box.project / "made").read_text() == "second\n" and not (box.project / "old").exists()


def test_without_autosaves_nothing_is_written(user_service):
    sandbox = user_service.start("--autosave", "none")
    user_service.out("echo work > made")
    reboot(sandbox)
    assert kept_ids(user_service.box) == []


def test_the_end_replaces_the_save(user_service):
    box = user_service.box
    for ending in ("stop", "keep", "kill"):
        sandbox = user_service.start(*OFTEN)
        user_service.out("echo first > made")
        wait_for_save(box, sandbox, "first")
        user_service.out("echo second > made")
        if ending == "kill":
            processes = family(sandbox["pid"])
            os.kill(sandbox["pid"], signal.SIGKILL)
            wait_until(lambda: not any(map(is_alive, processes)))
        else:
            user_service.ok("stop", "a", *["--keep"] * (ending == "keep"))
        assert (sandbox["id"] in kept_ids(box)) == (ending != "stop")
        assert ending == "stop" or "+second" in box.agentbox("changes", "diff", sandbox["id"]).stdout
        assert not list(store(box).glob(".saved-*"))


def test_a_save_leaves_out_bulky_build_products_and_holds_what_the_host_would_run(user_service):
    box = user_service.box
    sandbox = user_service.start(*OFTEN)
    user_service.out("mkdir node_modules; head -c 40M /dev/zero > node_modules/big; echo x > .envrc; echo work > main.c")
    wait_for_save(box, sandbox, "work")
    reboot(sandbox)
    box.agentbox("changes", "apply", sandbox["id"])
    assert (box.project / "main.c").exists() and not (box.project / ".envrc").exists()
    assert not (box.project / "node_modules/big").exists()


def test_a_save_in_format_version_2_is_recovered(user_box):
    folder = store(user_box) / ".saved-fixturev02"
    user_box.write(folder / "lock")
    for file in (REPOSITORY / "tests/fixtures/changes-v2/fixturev02").iterdir():
        user_box.write(folder / "run" / file.name, file.read_bytes())
    assert kept_ids(user_box) == ["fixturev02"] and not folder.exists()


def test_a_run_refuses_the_flag(user_box):
    assert user_box.run(*OFTEN, "true").returncode == 125
