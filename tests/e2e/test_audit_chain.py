"""The chain holds under parallel runs, rotation and crashes, and shows each kind of tampering."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from audit_support import files_of, folder_of, last_run, log_of, problems, records, rehashed, sha256, verify
from harness import REPOSITORY

SMALL = ["--set", "audit.max_size=4k"]
FIXTURE = REPOSITORY / "tests/fixtures/audit-v1"


@pytest.fixture
def box(user_box):
    return user_box


def run_times(box, count, *flags):
    for number in range(count):
        assert box.run(*flags, "true", f"run-{number}").returncode == 0


def edit(box, change, file=None):
    file = file or log_of(box)
    lines = file.read_bytes().splitlines(keepends=True)
    file.write_bytes(b"".join(change(lines)))


@pytest.mark.parametrize("flags", [[], ["--set", "audit.max_size=16k", "--set", "audit.max_files=none"]])
def test_100_parallel_runs_leave_one_chain(box, flags):
    with ThreadPoolExecutor(100) as threads:
        results = list(threads.map(lambda _: box.result(*flags, "true"), range(100)))
    assert [result["degraded"] for result in results] == [box.result("--no-audit", "true")["degraded"]] * 100
    assert (verify(box)["ok"], verify(box)["records"]) == (True, 200)
    assert (len(files_of(box)) > 5) == bool(flags)

    previous = "0" * 64
    for seq, line in enumerate((line for file in files_of(box) for line in file.open("rb")), 1):
        record = json.loads(line)
        assert (record["seq"], record["prev"], rehashed(line)) == (seq, previous, line)
        previous = record["hash"]
    everything = records(box)
    for result in results:
        assert [record["event"] for record in everything if record["id"] == result["id"]] == ["start", "end"]


def altered(line):
    return line.replace(b"run-1", b"run-X")


@pytest.mark.parametrize(
    "change, expected",
    [
        pytest.param(lambda x: [*x[:2], altered(x[2]), *x[3:]], ("edited", 3), id="edited"),
        pytest.param(lambda x: [*x[:2], rehashed(altered(x[2])), *x[3:]], ("edited", 4), id="edited and rehashed"),
        pytest.param(lambda x: [*x[:5], x[5].replace(b"exited", b"memory")], ("edited", 6), id="last edited"),
        pytest.param(lambda x: x[:2] + x[4:], ("missing", 3), id="removed"),
        pytest.param(lambda x: x[2:], ("missing", 1), id="first removed"),
        pytest.param(lambda x: [*x[:2], x[3], x[2], *x[4:]], ("reordered", 4), id="swapped"),
        pytest.param(lambda x: [*x[:3], *x[2:]], ("reordered", 4), id="repeated"),
        pytest.param(lambda x: [*x[:2], b'{"event":"start"}\n', *x[2:]], ("malformed", 3), id="inserted"),
        pytest.param(lambda x: [*x[:5], x[5][:100] + b"\n"], ("malformed", 6), id="last mangled"),
        pytest.param(lambda x: [*x[:2], b"x" * (5 << 20) + x[2], *x[3:]], ("malformed", 3), id="huge line"),
    ],
)
def test_tampering_is_found_and_later_runs_do_not_hide_it(box, change, expected):
    run_times(box, 3)
    assert verify(box)["ok"]
    edit(box, change)
    assert expected in problems(box)
    run_times(box, 1)
    assert expected in problems(box)
    done = box.agentbox("audit", "verify")
    assert f"audit.jsonl:{expected[1]}: {expected[0]}: " in done.stdout and "intact" not in done.stdout


def test_only_a_kept_head_shows_a_cut_tail_or_a_rewritten_log(box):
    run_times(box, 2)
    head = verify(box)["head"]
    assert box.agentbox("audit", "verify").stdout == f"4 records, chain intact\nhead {head}\n"
    run_times(box, 1)
    assert problems(box, "--head", head) == []

    edit(box, lambda lines: lines[:2])
    assert problems(box) == [] and problems(box, "--head", head) == [("head", 2)]
    run_times(box, 2)
    assert problems(box) == [] and problems(box, "--head", head) == [("head", 4)]
    shutil.rmtree(folder_of(box))
    assert problems(box) == [] and problems(box, "--head", head) == [("head", 0)]


@pytest.mark.parametrize("kept", [1, 300, -2])
def test_a_torn_last_line_loses_no_earlier_record(box, kept):
    run_times(box, 2)
    *whole, last = log_of(box).read_bytes().splitlines(keepends=True)
    edit(box, lambda _: [*whole, last[:kept]])
    assert (verify(box)["ok"], verify(box)["torn"]) == (True, True)

    run_times(box, 1)
    assert log_of(box).read_bytes().startswith(b"".join(whole))
    torn = records(box)[3]
    assert (torn["event"], torn["bytes"], torn["sha256"]) == ("torn", len(last[:kept]), sha256(last[:kept]))
    assert (verify(box)["ok"], verify(box)["torn"], verify(box)["records"]) == (True, False, 6)


def test_a_log_that_an_editor_saved_reads_and_grows_like_a_clean_one(box):
    run_times(box, 2)
    edit(box, lambda lines: [b"\xef\xbb\xbf", b"\r\n".join(line.rstrip() for line in lines)])
    assert (verify(box)["ok"], verify(box)["torn"], verify(box)["records"]) == (True, False, 4)
    run_times(box, 1)
    assert (verify(box)["ok"], verify(box)["records"]) == (True, 6)
    assert len(box.agentbox("audit", "list").stdout.splitlines()) == 3


def test_rotation_drops_the_oldest_files_and_says_so_in_the_chain(box):
    run_times(box, 1, *SMALL)
    early_head = verify(box)["head"]
    run_times(box, 15, *SMALL, "--set", "audit.max_files=3")
    report = verify(box)
    assert report["ok"] and len(files_of(box)) == 3
    assert report["first_seq"] == records(box)[0]["seq"] > 2
    assert [record for record in records(box) if record["event"] == "drop"][-1]["through"] == report["first_seq"] - 1
    assert last_run(box)["start"]["command"] == ["true", "run-14"]
    assert "older than" in verify(box, "--head", early_head)["problems"][0]["detail"]


@pytest.mark.parametrize("index", [0, 1, 2])
def test_a_removed_file_is_not_taken_for_rotation(box, index):
    run_times(box, 13, *SMALL, "--set", "audit.max_files=3")
    files_of(box)[index].unlink()
    assert {kind for kind, _ in problems(box)} == {"missing"}


def test_a_crash_in_the_middle_of_rotation_does_not_break_the_chain(box):
    run_times(box, 1)
    log_of(box).rename(folder_of(box) / "audit.000001.jsonl")
    run_times(box, 1)
    assert (verify(box)["ok"], verify(box)["records"]) == (True, 4)


def test_appending_does_not_read_the_log(box):
    """The hole would take minutes to read."""
    run_times(box, 1)
    lines = log_of(box).read_bytes()
    with log_of(box).open("r+b") as log:
        log.seek(1 << 40)
        log.write(lines)
        log.flush()
        run_times(box, 1, "--set", "audit.max_size=none")
        assert [json.loads(line)["seq"] for line in log] == [3, 4]


def test_a_log_of_format_version_1_can_be_read_and_continued(box):
    for file in FIXTURE.iterdir():
        box.write(folder_of(box) / file.name, file.read_bytes())
    assert {record["event"] for record in records(box)} == {"start", "end", "drop", "torn"}
    report = verify(box)
    assert report["ok"] and report["head"] == "{seq}:{hash}".format(**records(box)[-1])
    assert last_run(box)["end"]["denials"][0]["hint"] == "--allow-net example.test"
    run_times(box, 1)
    assert problems(box, "--head", report["head"]) == []
