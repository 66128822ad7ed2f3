"""A command of a named sandbox or a pool inherits from its caller what it would under `run`."""

import json
import os

import pytest
from service_support import service, user_service  # noqa: F401

SHOW = "umask; ulimit -Sn; ulimit -Hn; ulimit -t; ulimit -s; nice; ionice; grep -e SigIgn -e Cpus_allowed: /proc/$$/status"
CALLER = f"""umask 027; ulimit -Sn 200; ulimit -Hn 300; ulimit -t 500; ulimit -Ss 4096; trap '' HUP USR1
exec taskset -c {max(os.sched_getaffinity(0))} ionice -c 3 nice -n 3 "$AGENTBOX" """


@pytest.mark.parametrize("isolation", ["namespace", "process"])
def test_each_command_has_its_own_callers_settings(service, isolation):
    box = service.box
    flags = "--isolation", isolation, "--workspace-mode", "ro", "--cpus", "none"
    service.start(*flags, umask=0o002)
    service.start_pool(*flags, umask=0o002)
    expected = box.host(f"{CALLER} run {' '.join(flags)} -- sh -c '{SHOW}'")
    assert expected.startswith("0027\n200\n")
    for way in ("exec a", "run --pool p"):
        assert box.host(f"{CALLER} {way} -- sh -c '{SHOW}'") == expected
    assert service.out(SHOW) == box.out(SHOW, *flags)


def test_the_sandboxs_own_limit_holds_whatever_the_caller_has(user_service):
    user_service.start("--set", "limits.open_files=64")
    assert user_service.out("ulimit -Sn; ulimit -Hn") == "64\n64\n"


def test_a_caller_without_core_files_does_not_open_the_hosts_crash_handler(user_service):
    user_service.start()
    show = "grep 'core file' /proc/self/limits"
    assert user_service.box.host(f'ulimit -c 0; "$AGENTBOX" exec a -- {show}') == user_service.out(show)


def test_what_the_starter_gave_up_is_reported(user_service):
    user_service.box.host('nice -n 1 "$AGENTBOX" start --name a --lifetime 10m')
    assert any("lower priority" in line for line in user_service.result("true")["degraded"])
    niced = json.loads(user_service.box.host('nice -n 1 "$AGENTBOX" exec a --json true'))
    assert not any("lower priority" in line for line in niced["degraded"])
