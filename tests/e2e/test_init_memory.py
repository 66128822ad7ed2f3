"""No process inside a sandbox has ever held a secret, so none is left in the memory of init or a reaper."""

import json
import re

import pytest
from harness import wait_until
from processes import status_of
from service_support import family

FETCHED = "fetched-9f4c1b7e2a6d8035"
INHERITED = "inherited-5d2e8a1c7b3f9046"


def memory_of(pid):
    """All that is writable, with the heap's freed blocks and the stack's dead frames."""
    with open(f"/proc/{pid}/maps") as maps, open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for start, end in re.findall(r"^(\w+)-(\w+) rw", maps.read(), re.MULTILINE):
            memory.seek(int(start, 16))
            yield memory.read(int(end, 16) - int(start, 16))


def holders(supervisor, secret):
    """The names of the supervisor and of its init and reapers, each with whether it holds `secret`."""
    names = {pid: status_of(pid).get("Name") for pid in [supervisor, *family(supervisor)]}
    return {
        "supervisor" if pid == supervisor else name: any(secret.encode() in piece for piece in memory_of(pid))
        for pid, name in names.items()
        if pid == supervisor or name in ("agentbox-init", "agentbox-reaper")
    }


@pytest.fixture
def credential(root_box):
    source = root_box.write(root_box.outside / "token", FETCHED, mode=0o600)
    text = f'extends = "high"\n[[credentials]]\nname = "TOKEN"\nhost = "api.example"\nfile = "{source}"\n'
    return root_box.write(root_box.outside / "credential.toml", text)


def searched_while_running(box, argv, *secrets):
    script = "echo $TOKEN; read line"
    with box.popen(*argv, "sh", "-c", script, stdin=-1, stdout=-1, env={"OTHER": INHERITED}) as run:
        run.stdout.readline()
        found = [holders(run.pid, secret) for secret in secrets]
        run.communicate("\n")
    return found


@pytest.mark.parametrize("profile", ["high", "low"])
def test_init_holds_none_of_the_callers_variables(root_box, profile):
    [found] = searched_while_running(root_box, [root_box.binary, "run", "-p", profile], INHERITED)
    assert found == {"supervisor": True, "agentbox-init": False}


def test_an_init_that_replaces_the_first_holds_no_secret_that_was_fetched_meanwhile(root_box, credential):
    # A mount below the workspace rules an overlay out, which shows only once the first init has tried.
    root_box.folder("below")
    argv = ["unshare", "-m", "sh", "-c", 'mount -t tmpfs none below && exec "$@"', "sh", root_box.binary, "run"]
    report = root_box.outside / "result.json"
    found = searched_while_running(root_box, [*argv, "-p", credential, "--result", report], FETCHED, INHERITED)
    assert json.loads(report.read_text())["workspace_mode"] == "copy"
    assert found == [{"supervisor": True, "agentbox-init": False}] * 2


def test_a_named_sandboxs_init_and_reapers_hold_no_secret(root_box, credential):
    assert root_box.agentbox("start", "--name", "a", "-p", credential, env={"OTHER": INHERITED}).returncode == 0
    try:
        [sandbox] = json.loads(root_box.agentbox("ps", "--json").stdout)["sandboxes"]
        wait_until(lambda: "agentbox-reaper" in holders(sandbox["pid"], FETCHED))
        for secret in FETCHED, INHERITED:
            assert holders(sandbox["pid"], secret) == {"supervisor": True, "agentbox-init": False, "agentbox-reaper": False}
    finally:
        root_box.agentbox("stop", "a")
