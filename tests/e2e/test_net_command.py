"""`agentbox net`: the rules of a running sandbox, changed from outside."""

import json
import os
import signal
import socket
import subprocess

import pytest
from harness import PATIENCE, wait_until
from network_lab import certificates, free_port, is_listening, lab  # noqa: F401

STATUS = "curl -so /dev/null -w %{http_code}"


class Running:
    """A run whose shell takes one line at a time."""

    def __init__(self, box, lab, *flags):
        self.box = box
        before = {each["id"] for each in listed(box)}
        self.process = box.start(*flags, "--", "sh", stdin=subprocess.PIPE)
        lab.keep(self.process)
        (self.id,) = wait_until(lambda: {each["id"] for each in listed(box)} - before)

    def send(self, line):
        print(f'echo "$({line})"', file=self.process.stdin, flush=True)

    def answer(self):
        return self.process.stdout.readline().strip()

    def out(self, line):
        self.send(line)
        return self.answer()

    def net(self, action, *words):
        return self.box.agentbox("net", action, self.id, *words)

    def change(self, action, rule):
        done = self.net(action, rule)
        assert (done.returncode, done.stdout, done.stderr) == (0, "", "")

    def refusal(self, action, rule):
        done = self.net(action, rule)
        assert done.returncode == 125
        return done.stderr

    def rules(self):
        return [(each["action"], each["rule"]) for each in json.loads(self.net("list", "--json").stdout)["rules"]]

    def end(self):
        print("exit", file=self.process.stdin, flush=True)
        self.process.wait(PATIENCE)
        return self.process.stderr.read()


def listed(box):
    return json.loads(box.agentbox("net", "list", "--json").stdout)["sandboxes"]


def events(box, id):
    return [(each["action"], each["rule"]) for each in json.loads(box.agentbox("audit", "show", id, "--json").stdout)["events"]]


def test_a_rule_holds_from_the_moment_that_it_is_given_and_is_in_the_audit_log(box, lab):
    site = lab.site()
    run = Running(box, lab, *lab.flags)
    both = f"{STATUS} {site.url}; {STATUS} --noproxy '*' {site.url}"
    assert run.out(both) == "000000"
    for action, status in [("allow", "200"), ("deny", "000"), ("allow", "200")]:
        run.change(action, site.target)
        assert run.out(both) == status * 2 and run.rules() == [(action, site.target)]
    run.end()
    assert events(box, run.id) == [(action, site.target) for action in ("allow", "deny", "allow")]
    assert f"rule            {site.target}" in box.agentbox("audit", "show", run.id).stdout
    assert box.agentbox("audit", "verify").returncode == 0
    assert listed(box) == [] and not list((box.home / ".local/state/agentbox/net").iterdir())


@pytest.mark.parametrize("flags", [(), ("--net", "none"), ("-p", "critical", "--isolation", "namespace")], ids=str)
def test_a_run_that_began_with_no_network_can_be_given_one(box, lab, flags):
    site = lab.site("http")
    run = Running(box, lab, *flags)
    url = f"http://localhost:{site.port}"
    assert run.out(f"{STATUS} {url}") == "000"
    run.change("allow", f"localhost:{site.port}")
    assert run.out(f"{STATUS} {url}") == "200"


def test_names_resolve_once_a_run_with_no_network_has_a_rule(user_box, lab):
    run = Running(user_box, lab, "--net", "none", *lab.dns_only)
    look_up = "python3 -c 'import socket, sys; print(socket.gethostbyname(sys.argv[1]))' 2>/dev/null"
    assert run.out(f"{look_up} api.test") == ""
    run.change("allow", "api.test")
    assert run.out(f"{look_up} api.test").startswith("127.77.") and run.out(f"{look_up} other.test") == ""


@pytest.mark.parametrize("rule", ["api.test", "127.0.0.0/8:{port}", "https://api.test:{port}/events"])
def test_a_deny_cuts_the_connections_that_it_covers_and_no_others(user_box, lab, rule):
    site, other = lab.site(), lab.site()
    spared = f"https://other.test:{other.port}"
    run = Running(user_box, lab, *lab.flags, "--allow-net", site.url, "--allow-net", f"GET {spared}")
    run.send(f"curl -sN {spared}/events >/tmp/spared 2>&1 &")
    run.answer()
    run.send(f"curl -sNo /tmp/cut {site.url}/events && echo whole || echo cut")
    wait_until(lambda: site.seen and other.seen)
    run.change("deny", rule.format(port=site.port))
    assert run.answer() == "cut"
    other.released.set()
    site.released.set()
    wait_until(lambda: run.out("grep -c second /tmp/spared") == "1")


def test_a_named_sandbox_is_reached_by_its_name(user_box, lab):
    box, site = user_box, lab.site()
    assert box.agentbox("start", "--name", "work", *lab.flags).returncode == 0
    lab.cleanup.callback(box.agentbox, "stop", "work")
    assert box.agentbox("net", "allow", "work", site.url).returncode == 0
    assert box.agentbox("exec", "work", "curl", "-s", site.url).stdout == "hello\n"
    (sandbox,) = listed(box)
    assert sandbox["name"] == "work" and events(box, sandbox["id"]) == [("allow", site.url)]
    assert f"{sandbox['id']}  work" in box.agentbox("net", "list").stdout
    assert f"allow   {site.url}  agentbox net" in box.agentbox("net", "list", sandbox["id"][:4]).stdout


@pytest.mark.parametrize("mode", ["allowlist", "none"])
def test_a_port_is_published_while_the_sandbox_runs(user_box, lab, mode):
    port = free_port()
    run = Running(user_box, lab, "--net", mode)
    run.send("python3 -c \"import socket; s = socket.create_server(('127.0.0.1', 8000)); open('/tmp/up', 'w'); s.accept()[0].send(b'hi')\" >/dev/null &")
    run.answer()
    wait_until(lambda: run.out("ls /tmp/up 2>/dev/null"))
    assert not is_listening(port)
    run.change("publish", f"{port}:8000")
    with socket.create_connection(("127.0.0.1", port), PATIENCE) as connection:
        assert connection.recv(2) == b"hi"
    assert run.rules() == events(user_box, run.id) == [("publish", f"{port}:8000")]
    run.end()
    assert not is_listening(port)


def test_a_change_that_cannot_work_is_refused_and_changes_nothing(user_box, lab):
    taken, published = lab.site("http").port, free_port()
    run = Running(user_box, lab, "--deny-net", "*.test", "--host-port", taken, "--publish", f"{published}:8000")
    before = run.rules()
    for action, rule, cause in [
        ("allow", "not a host", "is not a host"),
        ("allow", "https://me:hunter2@api.example", "--secret"),
        ("allow", "api.test", "the deny rule '*.test'"),
        ("allow", "GET https://api.example/v1", "open TLS"),
        ("deny", "https://api.example/admin", "open TLS"),
        ("allow", "localhost:8000", "cannot lead out too"),
        ("allow", "localhost:61080", "the gate's own"),
        ("publish", "http", "not a port"),
        ("publish", f"{taken}:9000", "choose another"),
        ("publish", f"{free_port()}:61080", "leads out again"),
        ("publish", f"{free_port()}:{taken}", "leads out again"),
    ]:
        assert cause in run.refusal(action, rule)
    assert run.rules() == before and events(user_box, run.id) == []


def test_without_the_required_audit_log_only_a_deny_is_taken(user_box, lab):
    run = Running(user_box, lab, "--set", "audit.required=true")
    (user_box.home / ".local/state/agentbox/audit.jsonl").chmod(0o400)
    assert "requires the audit log" in run.refusal("allow", "api.test")
    denied = run.net("deny", "other.test")
    assert denied.returncode == 0 and "not in the audit log" in denied.stderr and run.rules() == [("deny", "other.test")]


# What `agentbox net allow ID api.test` sends, from a client that checks nothing.
RAW_CLIENT = """
import socket, struct, sys
body = b"\\0" + struct.pack("II", 1, 8) + b"api.test"
s = socket.socket(socket.AF_UNIX)
s.connect(sys.argv[1])
s.sendall(struct.pack("I", len(body)) + body)
print(s.recv(4096))
"""


@pytest.mark.parametrize("profile", ["high", "low"])
def test_no_sandbox_can_change_the_rules(box, lab, profile):
    run = Running(box, lab)
    state = box.home / ".local/state"
    place = state / "agentbox/net" / run.id
    client = ["python3", "-c", RAW_CLIENT, place]
    flags = ["-p", profile, "--ro", state, "--ro", box.binary]
    # The second is planned with another state folder, as from a shell with other XDG variables.
    for env in ({}, {"XDG_STATE_HOME": str(box.outside), "HOME": str(box.outside)}):
        raw = box.run(*flags, "--", *client, env=env)
        assert raw.returncode == 1 or "more confined" in raw.stdout, raw
        inside = box.run(*flags, "-e", f"XDG_STATE_HOME={state}", "--", box.binary, "net", "allow", run.id, "api.test", env=env)
        assert inside.returncode == 125 and "sandbox" in inside.stderr
    assert box.run("--socket", place, "--allow-sensitive", "true").returncode == 125
    assert run.rules() == []
    assert box.call(*client).returncode == 0 and run.rules() == [("allow", "api.test")]


def test_a_process_in_another_user_namespace_is_not_served(user_box, lab):
    run = Running(user_box, lab)
    done = user_box.call("unshare", "-c", "python3", "-c", RAW_CLIENT, user_box.home / ".local/state/agentbox/net" / run.id)
    assert "no process more confined" in done.stdout and run.rules() == []


def test_a_killed_run_is_not_listed(user_box, lab):
    run = Running(user_box, lab)
    run.process.send_signal(signal.SIGKILL)
    run.process.wait()
    wait_until(lambda: listed(user_box) == [])
    assert "no running sandbox" in run.refusal("allow", "api.test")


def test_the_next_run_removes_the_socket_of_a_killed_one_and_of_no_other(user_box, lab):
    killed, alive = Running(user_box, lab), Running(user_box, lab)
    killed.process.send_signal(signal.SIGKILL)
    killed.process.wait()
    wait_until(lambda: len(listed(user_box)) == 1)
    folder = user_box.home / ".local/state/agentbox/net"
    for run in (killed, alive):
        os.utime(folder / run.id, (0, 0))
    lab.keep(user_box.start("--", "cat", stdin=subprocess.PIPE))
    wait_until(lambda: not (folder / killed.id).exists())
    assert alive.rules() == []


def test_a_run_that_cannot_be_reached_says_so(user_box, lab):
    user_box.run("true")
    folder = user_box.folder(user_box.home / ".local/state/agentbox/net")
    folder.chmod(0o755)
    run = lab.keep(user_box.start("--", "cat", stdin=subprocess.PIPE))
    assert f"cannot reach this sandbox: {folder} is not yours alone" in run.stderr.readline()


def test_a_list_of_rules_that_outgrows_the_sockets_buffer_arrives_whole(user_box, lab):
    rules = [f"{number}.{'.'.join(['a' * 60] * 3)}.test" for number in range(1500)]
    profile = user_box.write(user_box.outside / "many.toml", f"[network]\ndeny = {json.dumps(rules)}")
    assert Running(user_box, lab, "-p", profile, "--no-audit").rules() == [("deny", rule) for rule in rules]


def test_an_allow_rule_that_would_not_work_is_refused_or_reported(user_box, lab):
    narrow = Running(user_box, lab, "--deny-net", "https://api.test/admin")
    assert "open TLS" in narrow.refusal("allow", "api.test")
    login = '[[logins]]\nname = "mock"\ntoken_url = "https://api.test/token"\napi = "https://api.test/v1"'
    run = Running(user_box, lab, "-p", user_box.write(user_box.outside / "login.toml", login))
    assert "the login mock still take only" in run.net("allow", "https://api.test/v2").stderr
    run.change("allow", "other.test")


@pytest.mark.parametrize("words, cause", [((), "needs one of"), (("alow",), "'allow'"), (("deny", "x"), "ID RULE"), (("list", "a", "b"), "[ID]")])
def test_a_mistaken_command_line_says_what_to_write(user_box, words, cause):
    done = user_box.agentbox("net", *words)
    assert done.returncode == 125 and cause in done.stderr


def test_a_host_that_a_deny_rule_names_is_in_the_result_and_the_log_but_not_on_stderr(user_box, lab):
    script = "for host in api.test other.test; do curl -s http://$host; curl -s --noproxy '*' http://$host; done >/dev/null"
    result = user_box.result(*lab.dns_only, "--deny-net", "api.test", "--", "sh", "-c", script)
    assert "other.test" in result["notices"] and "api.test" not in result["notices"]
    logged = json.loads(user_box.agentbox("audit", "show", "last", "--json").stdout)["end"]["denials"]
    assert {"api.test", "api.test:80"} <= {each["target"] for each in result["denials"]} and logged == result["denials"]
