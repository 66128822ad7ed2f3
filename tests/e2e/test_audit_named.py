"""Each command of a named sandbox or a pool is screened and recorded like a run of its own."""

import contextlib
import json

import pytest
from audit_support import last_run, log_of, records, sha256, verify
from harness import wait_until

SECRET = "s3cr3t-Value-0123456789"


@pytest.fixture
def box(user_box):
    return user_box


@contextlib.contextmanager
def named(box, *flags, **options):
    started = box.agentbox("start", "--name", "kept", *flags, **options)
    assert started.returncode == 0, started.stderr
    try:
        yield lambda *arguments, **more: box.agentbox("exec", *arguments, **more)
    finally:
        box.agentbox("stop", "kept")


def test_the_sandbox_and_each_command_have_their_own_records(box):
    box.write("job.sh", "exit 1\n")
    with named(box, "--set", "commands.deny_patterns=forbidden") as execute:
        [own] = records(box)
        execute("kept", "sh", "-c", "echo 'exit 2' >job.sh; curl -s first.test")
        assert [denial["target"] for denial in last_run(box)["end"]["denials"]] == ["first.test:80"]

        client = box.popen(box.binary, "exec", "kept", "sh", "job.sh", cwd=box.outside)
        client.communicate()
        run = last_run(box)
        assert (run["start"]["sandbox"], run["start"]["code"]["sha256"]) == (own["id"], sha256("exit 2\n"))
        assert (run["start"]["caller"]["pid"], run["start"]["caller"]["folder"]) == (client.pid, str(box.outside))
        assert (run["end"]["exit_code"], run["end"]["denials"]) == (2, [])
        assert execute("kept", "echo", "forbidden").returncode == 126
    assert (records(box)[-1]["id"], records(box)[-1]["event"]) == (own["id"], "end")
    assert (verify(box)["ok"], verify(box)["records"]) == (True, 8)


def test_a_later_commands_secrets_stay_out_of_the_log(box):
    with named(box, "--secret", "LOGIN@api.test", env={"LOGIN": "first-" + SECRET}) as execute:
        assert execute("kept", "echo", "first-" + SECRET).returncode == 125
        assert execute("-e", f"X=first-{SECRET}", "kept", "true").returncode == 125
        assert execute("-e", f"X={SECRET}", "kept", "echo", SECRET).returncode == 0
        assert execute("-e", f"X={SECRET}", "--memory", "100G", "kept", "echo", SECRET).returncode == 125
        assert execute("kept", "echo", SECRET, env={"API_KEY": SECRET}).returncode == 0
    assert len(records(box)) == 12 and SECRET not in log_of(box).read_text()


def test_one_commands_secret_stays_out_of_the_records_of_others(box):
    with named(box) as execute:
        execute("-e", f"X={SECRET}", "kept", "sh", "-c", "echo $X >$X")
        execute("kept", "sh", "-c", "curl -s $(cat s3*).test")
        assert last_run(box)["end"]["denials"][0]["target"] == "[secret:X].test:80"
    assert SECRET.lower() not in log_of(box).read_text().lower()


def test_a_command_approved_for_the_run_is_not_asked_about_again(box):
    with named(box, "--set", "commands.deny_patterns=risky", "--set", "approval.command=echo run") as execute:
        asked = [len(json.loads(execute("--json", "kept", "echo", word).stdout)["approvals"])
                 for word in ("risky", "risky", "riskyer")]
    assert asked == [1, 0, 1]


def test_a_pooled_run_is_recorded_and_an_idle_spare_is_not(box):
    assert box.agentbox("pool", "start", "warm", "--size", "1").returncode == 0
    try:
        result = box.result("--pool", "warm", "-e", f"X={SECRET}", "echo", SECRET)
    finally:
        box.agentbox("pool", "stop", "warm")
    wait_until(lambda: len(records(box)) >= 2)
    assert [record["id"] for record in records(box)] == [result["id"]] * 2
    assert records(box)[0]["command"] == ["echo", "[secret:X]"]
