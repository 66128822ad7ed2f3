"""Each run leaves a start and an end record, which hold no secret."""

import json
import os
import shlex
import signal
from datetime import datetime, timezone

import pytest
from audit_support import last_run, log_of, records, sha256, verify
from network_lab import certificates, lab  # noqa: F401

SECRET = "s3cr3t-Value-0123456789"


def test_a_run_is_recorded_before_it_starts_and_when_it_ends(box):
    began = datetime.now(timezone.utc).replace(microsecond=0)
    process = box.start("--", "sh", "-c", "echo $AGENTBOX_ID; read line; exit 3", stdin=-1, env={"TZ": "Asia/Tokyo"})
    run_id = process.stdout.readline().strip()
    [start] = records(box)
    assert process.communicate("\n") == ("", "")
    _, end = records(box)

    assert (start["version"], start["event"], start["id"], start["profile"]) == (1, "start", run_id, "high")
    assert start["command"] == ["sh", "-c", "echo $AGENTBOX_ID; read line; exit 3"]
    assert start["workspace"] == str(box.project)
    caller = start["caller"]
    assert (caller["uid"], caller["pid"], caller["parent_pid"]) == (box.uid, process.pid, os.getpid())
    assert began <= datetime.fromisoformat(start["time"]) <= datetime.now(timezone.utc)
    assert (end["event"], end["id"], end["reason"], end["exit_code"]) == ("end", run_id, "exited", 3)
    assert end["usage"]["wall_ms"] > 0 and "stdout" not in end
    assert log_of(box).stat().st_mode & 0o777 == 0o600


def test_the_policy_hash_is_that_of_profile_show(user_box):
    for flags in ([], ["--memory", "1G"]):
        user_box.run(*flags, "true")
        assert records(user_box)[-2]["policy_sha256"] == sha256(user_box.agentbox("profile", "show", *flags).stdout)


@pytest.mark.parametrize("profile", ["high", "low"])
def test_inline_code_and_scripts_are_hashed(box, profile):
    text = "#!/bin/sh\necho hello\n"
    box.write("tools/run.sh", text, 0o755)
    (box.project / "link.sh").symlink_to("tools/run.sh")

    def code(*command, **options):
        box.run("-p", profile, "--", *command, **options)
        return records(box)[-2]["code"]

    assert code("sh", "-ec", "echo 1", "name") == {"kind": "inline", "sha256": sha256("echo 1")}
    assert code("sh", "-e", "tools/run.sh") == {"kind": "script", "path": "tools/run.sh", "sha256": sha256(text)}
    assert code("./link.sh")["sha256"] == sha256(text)
    assert code("sh", box.project / "link.sh")["sha256"] == sha256(text)
    assert code("sh", "missing.sh")["sha256"] is None
    assert code("/bin/true") is None


def script_hash(box, name, *flags):
    box.run(*flags, "--", "sh", "-n", "-o", "no-such-option", name)
    return records(box)[-2]["code"]["sha256"]


@pytest.mark.parametrize("profile", ["high", "low"])
def test_hashing_a_script_reads_nothing_that_the_sandbox_could_not(user_box, profile):
    box = user_box
    private = box.write(box.outside / "private", "true")
    (box.project / "out.sh").symlink_to(private)
    os.mkfifo(box.project / "pipe.sh")
    for name in ("out.sh", private, "pipe.sh"):
        assert script_hash(box, name, "-p", profile) is None
    assert script_hash(box, private, "-p", profile, "--ro", box.outside) == sha256("true")


def test_a_symlink_does_not_get_a_masked_file_hashed(box):
    box.write(".env", "true")
    (box.project / "masked.sh").symlink_to(".env")
    (box.project / "here").symlink_to(".")
    for name in (".env", "masked.sh", "here/.env"):
        assert script_hash(box, name) is None
    box.write("open.sh", "true")
    assert script_hash(box, "here/open.sh") == sha256("true")


@pytest.mark.parametrize("profile", ["high", "low"])
@pytest.mark.parametrize("closed", ["other/job.sh", "other"])
def test_root_hashes_no_file_that_permissions_keep_from_its_sandbox(root_box, profile, closed):
    box = root_box
    script = box.write(box.outside / "other/job.sh", "true")
    flags = ["-p", profile, "--ro", box.outside]
    assert script_hash(box, script, *flags) == sha256("true")
    os.chown(box.outside / closed, 4242, 4242)
    (box.outside / closed).chmod(0o700)
    assert box.run(*flags, "cat", script).returncode == 1 and script_hash(box, script, *flags) is None


def test_connections_credentials_and_denials_are_recorded(user_box, lab):
    site = lab.site()
    script = f'for i in 1 2; do curl -sf -H "Authorization: $TOKEN" {site.url}/bytes?2560; done; curl -s other.test'
    user_box.sh(script + " >/dev/null", *lab.flags, "--secret", f"TOKEN@{site.target}", env={"TOKEN": SECRET}, text=False)
    end = last_run(user_box)["end"]
    [connection] = end["connections"]
    assert (connection["target"], connection["count"]) == (site.target, 2)
    assert connection["bytes_received"] > 2 * 2560 > connection["bytes_sent"] > 0
    assert end["credentials"] == [{"name": "TOKEN", "target": site.target, "count": 2}]
    assert [(denial["target"], denial["count"]) for denial in end["denials"]] == [("other.test:80", 1)]
    assert site.seen[0].headers["Authorization"] == SECRET and SECRET not in log_of(user_box).read_text()


@pytest.mark.parametrize(
    "flags, env, mark",
    [
        (["-e", f"SETTING={SECRET}"], {}, "[secret:SETTING]"),
        (["-e", "SETTING"], {"SETTING": SECRET}, "[secret:SETTING]"),
        ([], {"GITHUB_TOKEN": SECRET}, "[secret:GITHUB_TOKEN]"),
        (["--secret", "LOGIN@api.test"], {"LOGIN": SECRET}, "[secret:LOGIN]"),
        (["-p", "./fetched.toml"], {}, "[secret:FETCHED]"),
        (["-p", "./fetched.toml", "--ro", "/no/such/path"], {}, '"omitted_arguments":2'),
        (["-e", f"SETTING={SECRET}", "--memory", SECRET], {}, '"omitted_arguments":2'),
        (["-e", f"SETTING={SECRET}", "--set", "commands.deny_patterns=curl"], {}, "[secret:SETTING]"),
    ],
)
def test_no_secret_value_reaches_the_log(user_box, flags, env, mark):
    source = user_box.write(user_box.outside / "token", SECRET + "\n")
    user_box.write("fetched.toml", f'[[credentials]]\nname = "FETCHED"\nhost = "api.test"\nfile = "{source}"\n')
    user_box.sh(f"curl -s http://{SECRET}.test/ >{SECRET}", *flags, env=env)
    text = log_of(user_box).read_text()
    assert len(records(user_box)) == 2 and mark in text
    assert SECRET.lower() not in text.lower()


@pytest.mark.parametrize("secret", ["123456:Abc+def=Wxyz9", "AbcdefgH+/Wxyz9", "Abcdefg'Wxyz9", "AbcdWxyz9+?rest"])
def test_a_secret_is_found_however_agentbox_spells_it(user_box, lab, secret):
    site = lab.site("http")
    given = ["-e", f"X={secret}"]
    user_box.run(*given, "--set", "commands.deny_patterns=echo", "echo", secret)
    user_box.sh(f'curl -s "{site.url}/bot$X/send"', *given, *lab.flags, "--allow-net", f"GET {site.url}/open")
    for end in records(user_box)[1::2]:
        assert "[secret:X]" in end["denials"][0]["target"]
    assert "Wxyz9" not in log_of(user_box).read_text()


def test_an_argument_that_names_its_secret_is_left_out(user_box):
    user_box.run("env", f"API_TOKEN={SECRET}1", "sh", "-c", f"MYSQL_PWD={SECRET}2 true", f"--password={SECRET}3", "--name=ordinary")
    assert records(user_box)[0]["command"][1:] == [
        "API_TOKEN=[secret:API_TOKEN]", "sh", "-c", "MYSQL_PWD=[secret:MYSQL_PWD] true", "--password=[secret:--password]",
        "--name=ordinary"]


@pytest.mark.parametrize("line, recorded", [
    ("mysql -uroot -pPW db", "mysql -uroot -p[secret:login] db"),
    ("tool --password PW db", "tool --password [secret:--password] db"),
    ("tool --api-key 'PW; more' db", "tool --api-key '[secret:--api-key]' db"),
    ("tool --token=PW db", "tool --token=[secret:--token] db"),
    ("env PGPASSWORD=PW psql", "env PGPASSWORD=[secret:PGPASSWORD] psql"),
    ("curl -H 'Authorization: Bearer PW' -u me:PW x", "curl -H 'Authorization: [secret:Authorization]' -u [secret:login] x"),
    ("curl -H 'X-Api-Key: PW' 'x/?token=PW&page=2'", None),
    ("git -c 'http.extraHeader=Authorization: Basic PW' fetch", None),
    ("psql postgres://me:PW@db.test/a", "psql postgres://[secret:login]@db.test/a"),
    ("tool ghp_PW0123456789abcdefghijklmnopqrstuvwxyz", "tool [secret:token]"),
    ("tool eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.PW", "tool [secret:token]"),
    *[(line, line) for line in ["mkdir -pv a", "sort --key 2 a", "mysql -p db", "tool --password-stdin a --no-password b"]],
])
def test_a_secret_that_only_its_place_or_form_gives_away_is_left_out(user_box, line, recorded):
    line = line.replace("PW", "zq7")
    user_box.run("--trace", "/bin/true", *shlex.split(line))
    user_box.sh(f"exit; {line}")
    words, _, script, _ = records(user_box)
    assert "zq7" not in log_of(user_box).read_text()
    if recorded:
        assert (words["command"][1:], script["command"][2]) == (shlex.split(recorded), f"exit; {recorded}")


def test_code_does_not_leave_the_record_by_posing_as_a_password(user_box):
    line = 'A_KEY="%s" true mysql; true -pv --password "$(echo ran)"'
    user_box.sh(line % "zq7")
    assert records(user_box)[0]["command"][2] == line % "[secret:A_KEY]"


def test_a_login_in_a_url_is_left_out(user_box):
    user_box.run("echo", "https://user:hunter2@git.test/a@b")
    assert records(user_box)[0]["command"] == ["echo", "https://[secret:login]@git.test/a@b"]


def test_odd_and_huge_arguments_leave_valid_records_of_bounded_size(user_box):
    odd = os.fsdecode(b'\xff"\n\x1b[2J,"hash":"')
    assert user_box.run("true", odd, *["\x01" * 100_000] * 12).returncode == 0
    start = records(user_box)[0]
    assert start["command"][1] == '\ufffd"\n\x1b[2J,"hash":"'
    assert start["command"][2].endswith("more bytes]") and len(start["command"]) + start["omitted_arguments"] == 14
    assert log_of(user_box).stat().st_size < 1 << 20 and verify(user_box)["ok"]
    for action in (["list"], ["show", "last"]):
        shown = user_box.agentbox("audit", *action).stdout
        assert "[2J" in shown and "\x1b" not in shown and "\x01" not in shown


def test_refusals_and_failures_are_recorded(user_box):
    for flags, cause in [(["--ro", "/no/such/path"], "/no/such/path"), (["-p", "nonesuch"], "no profile is named")]:
        assert user_box.run(*flags, "true").returncode == 125
        run = last_run(user_box)
        assert run["start"]["command"] == ["true"]
        assert (run["end"]["reason"], run["end"]["exit_code"]) == ("setup_error", 125) and cause in run["end"]["error"]
    user_box.run("no-such-program")
    assert last_run(user_box)["end"]["exit_code"] == 127


def test_a_run_whose_supervisor_was_killed_has_no_end(user_box):
    process = user_box.start("--", "sh", "-c", "echo; sleep 60")
    process.stdout.readline()
    process.send_signal(signal.SIGKILL)
    process.communicate()
    assert last_run(user_box)["end"] is None and "no end" in user_box.agentbox("audit", "list").stdout


def test_list_and_show_find_runs(user_box):
    assert user_box.agentbox("audit", "list", "--json").stdout == "[]\n"
    assert "no run yet" in user_box.agentbox("audit", "show", "last").stderr
    ids = [user_box.result("sh", "-c", f"exit {code}")["id"] for code in range(3)]
    listed = json.loads(user_box.agentbox("audit", "list", "--json").stdout)
    assert [(run["id"], run["exit_code"]) for run in listed] == list(zip(ids, range(3)))
    [line] = user_box.agentbox("audit", "list", "--limit", "1").stdout.splitlines()
    assert line.startswith(ids[2]) and line.endswith("exit 2       sh -c 'exit 2'")
    assert last_run(user_box)["id"] == ids[2]
    shown = user_box.agentbox("audit", "show", ids[0][:7]).stdout
    assert "start (record 1)" in shown and "end (record 2)" in shown and "sh -c 'exit 0'" in shown


@pytest.mark.parametrize(
    "arguments, message",
    [
        ([], "needs one of list, show, verify"),
        (["verfy"], "did you mean 'verify'"),
        (["show"], "needs a run's id"),
        (["show", "ZZ"], "no run in the audit log has the id 'ZZ'"),
        (["list", "--limit", "0"], "not a number of runs"),
        (["verify", "--head", "7"], "SEQ:HASH"),
    ],
)
def test_a_mistake_names_its_remedy(user_box, arguments, message):
    done = user_box.agentbox("audit", *arguments)
    assert done.returncode == 125 and message in done.stderr
