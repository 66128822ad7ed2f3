"""Reads and forges the audit log by its documented format, without agentbox's help."""

import hashlib
import json


def folder_of(box):
    return box.home / ".local/state/agentbox"


def log_of(box):
    return folder_of(box) / "audit.jsonl"


def files_of(box):
    return [*sorted(folder_of(box).glob("audit.*.jsonl")), log_of(box)]


def records(box):
    return [json.loads(line) for file in files_of(box) for line in file.read_bytes().splitlines()]


def sha256(data):
    return hashlib.sha256(data if isinstance(data, bytes) else data.encode()).hexdigest()


def rehashed(line):
    covered = line.rsplit(b',"hash":"', 1)[0]
    return covered + b',"hash":"%s"}\n' % sha256(covered).encode()


def verify(box, *flags):
    done = box.agentbox("audit", "verify", "--json", *flags)
    report = json.loads(done.stdout)
    assert done.returncode == (0 if report["ok"] else 1)
    return report


def problems(box, *flags):
    return [(problem["kind"], problem["line"]) for problem in verify(box, *flags)["problems"]]


def last_run(box):
    return json.loads(box.agentbox("audit", "show", "last", "--json").stdout)
