"""A guest that lies. A small program takes runsc's place, and says over the link what each test tells it to."""

import json
import shutil
import struct

import pytest
from harness import require
from test_microvm import with_mounts

MONITOR = """#define _GNU_SOURCE
#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <unistd.h>
#define SAY(bytes) write(0, bytes, sizeof bytes - 1)
static char heard[1 << 20];
int main(void) {{
    alarm(100);
    SAY({ready});
    for (long size = 0; !memmem(heard, size, "the-command", 11);) size += read(0, heard + size, sizeof heard - size);
    {deed};
    do SAY({words}); while ({repeats});
    pause();
}}"""


def message(kind, layout, *fields):
    body = struct.pack(f"<B{layout}", kind, *fields)
    return struct.pack("<IBI", 5 + len(body), 1, 0) + body


def waited(status, job=0):
    return message(9, "iIQQ18x", status, job, 0, 0)


READY = message(4, "I", 0)
SETUP_FAILED = message(7, "I4siIIB", 4, b"\033[2J", 0, 0, 0, 0)
EMPTIED = message(10, "QQQI18x", 0, 0, 0, 0)
STOPPED = 0x137F


@pytest.fixture
def run_with_guest(user_box):
    require("runsc", "cc")

    def literal(data):
        return '"' + "".join(f"\\{byte:o}" for byte in data) + '"'

    def run(words, *flags, deed="", repeats=False):
        text = MONITOR.format(ready=literal(READY), deed=deed, words=literal(words), repeats=int(repeats))
        user_box.host(f"cc -w -static -o {user_box.outside}/runsc {user_box.write(user_box.outside / 'm.c', text)}")
        mounts = f"mount --bind {user_box.outside}/runsc {shutil.which('runsc', path='/usr/local/bin:/usr/bin')}"
        done = with_mounts(user_box, mounts, "run", "--isolation=gvisor", "--json", *flags, "the-command")
        return {**json.loads(done.stdout), "notices": done.stderr}

    return run


def test_a_guest_that_only_claims_the_end_is_still_timed_and_measured(run_with_guest):
    assert run_with_guest(waited(7 << 8) + EMPTIED, "--timeout", "60")["exit_code"] == 7
    assert run_with_guest(waited(0), "--timeout", "1")["reason"] == "timeout"
    assert run_with_guest(waited(0), "--cpu-time", "0.2", repeats=True)["reason"] == "cpu_time"


def test_a_flood_of_reports_does_not_hold_up_the_timeout(run_with_guest):
    assert run_with_guest(waited(STOPPED) * 1000, "--timeout", "1", repeats=True)["reason"] == "timeout"


@pytest.mark.parametrize("words", [waited(0, job=5) + waited(0), SETUP_FAILED, b"\xff" * 12], ids=["job", "setup", "noise"])
def test_nothing_that_a_guest_says_hides_what_it_wrote(run_with_guest, words):
    deed = 'creat("/guest/workspace/.envrc", 0644)'
    result = run_with_guest(words + EMPTIED, "--workspace-mode=rw", deed=deed)
    assert "held back .envrc" in result["notices"] and "\033" not in result["notices"]


def test_the_monitor_can_make_namespaces_but_none_for_cgroups(run_with_guest):
    deed = "if (unshare(CLONE_NEWNS) != 0 || unshare(CLONE_NEWCGROUP) == 0) return 1"
    assert run_with_guest(waited(0) + EMPTIED, deed=deed)["exit_code"] == 0
