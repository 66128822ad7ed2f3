"""OAuth logins whose tokens the command can use but not see."""

import json
import re
import socket
import subprocess
import threading
import urllib.parse
import urllib.request

import pytest
from harness import PATIENCE, REPOSITORY, wait_until
from network_lab import certificates, free_port, is_listening, lab  # noqa: F401
from oauth_lab import MARK, OAuth, claims_of, segment

HOME = ("--home", "agent")
# A client that keeps its tokens in ~/auth.json. $AUTH and $API are the two hosts.
CLIENT = r"""
member() { sed -n "s/.*\"$1\": *\"\([^\"]*\)\".*/\1/p" ~/auth.json; }
keep() { curl -sSf "$@" $AUTH/oauth/token >~/new.$$ && mv ~/new.$$ ~/auth.json; }
login() { keep -d grant_type=authorization_code -d "code=$1"; }
refresh() { keep --json "{\"grant_type\": \"refresh_token\", \"refresh_token\": \"$(member refresh_token)\"}"; }
call() { curl -sS -H "Authorization: Bearer $(member access_token)" "$@"; }
"""


class Service:
    """The token endpoint is at other.test, and the API at api.test."""

    def __init__(self, box, lab, oauth=None, **keys):
        self.box, self.lab, self.oauth = box, lab, oauth or OAuth()
        self.site = lab.site(app=lambda request: self.oauth(request) or self.who(request))
        self.auth, self.api = f"https://other.test:{self.site.port}", self.site.url
        self.configure(**keys)

    def configure(self, **keys):
        login = {"name": "mock", "token_url": f"{self.auth}/oauth/token", "revoke_url": f"{self.auth}/oauth/revoke",
                 "api": f"{self.api}/v1\nGET {self.api}/", **keys}  # fmt: skip
        lines = ["[[logins]]", *(f"{key} = {json.dumps(value)}" for key, value in login.items())]
        self.profile = self.box.write(self.box.outside / "login.toml", "\n".join(lines))
        self.flags = ["-p", self.profile, *self.lab.flags, "-e", f"AUTH={self.auth}", "-e", f"API={self.api}"]

    def who(self, request):
        if request.path.endswith("/me"):
            request.reply(b"known\n" if self.oauth.is_logged_in(request) else b"stranger\n")
            return True

    def run(self, script, *flags, **options):
        """Checks that no token shows in the result."""
        result = self.box.result(*self.flags, *flags, "--", "sh", "-c", CLIENT + script, **options)
        assert not re.search(f"{MARK}(?!code)", json.dumps(result)), result
        return result

    def out(self, script, *flags, **options):
        result = self.run(script, *flags, **options)
        assert result["exit_code"] == 0, result
        return result["stdout"]

    def log_in(self, *flags, then="", **options):
        return self.out(f"login {self.oauth.new_code()} || exit; {then}", *flags, **options)

    def stored(self):
        return sorted((self.box.home / ".local/state/agentbox/logins").glob("*/*/*"))


@pytest.fixture
def service(user_box, lab):
    return Service(user_box, lab)


# Keeps a login in memory, as an agent does, and then looks for the mark wherever it can.
SEARCH = r"""
import glob, os, re, subprocess, sys
held = open(os.path.expanduser("~/auth.json"), "rb").read()
def memory(process):
    with open(f"{process}/maps") as maps, open(f"{process}/mem", "rb", 0) as mem:
        for first, last in re.findall(r"(?m)^(\w+)-(\w+) rw", maps.read()):
            mem.seek(int(first, 16))
            yield mem.read(int(last, 16) - int(first, 16))
places = [*memory("/proc/self"), *(open(path, "rb").read() for path in glob.glob("/proc/self/[ce][mn][dv]*"))]
places.append(subprocess.run(["grep", "-rsah", "", os.environ["HOME"], "/tmp", "/agentbox", "/etc/resolv.conf"], capture_output=True).stdout)
print(*(any(re.search(pattern + b"(access|refresh|id)_?[0-9a-z]{16}", place) for place in places) for pattern in (b"agentbox_", b"REAL")))
"""


def test_the_api_gets_the_token_and_the_command_only_placeholders(box, lab):
    service = Service(box, lab)
    box.write("search.py", SEARCH)
    steps = "call $API/v1/me; refresh; call $API/v1/me; call -i $API/v1/echo >/tmp/echo; python3 search.py"
    assert service.log_in(*HOME, then=steps) == "known\nknown\nTrue False\n"
    assert service.oauth.grants == ["authorization_code", "refresh_token"]
    assert MARK not in box.host("cat ~/.local/share/agentbox/homes/agent/auth.json")


def test_a_jwt_keeps_its_claims_and_loses_its_signature(service):
    answer = json.loads(service.log_in(then="cat ~/auth.json"))
    for name in ("access_token", "id_token"):
        assert claims_of(answer[name])["email"] == "user@example.test"
        assert re.fullmatch(r"agentbox_\w{55}", answer[name].split(".")[2])
    assert (answer["token_type"], answer["expires_in"]) == ("Bearer", 86400)


@pytest.mark.parametrize("token", [f"ya29.{MARK}one.{'two' * 20}", f"{segment({'alg': 'none'})}.{segment({'sub': MARK})}."])
def test_a_token_that_only_resembles_a_signed_jwt_is_hidden_whole(user_box, lab, token):
    service = Service(user_box, lab, OAuth(extra={"access_token": token}), prefix="sk-mock-")
    assert re.fullmatch(r"sk-mock-agentbox_\w+", service.log_in(then="member access_token").strip())


def test_an_answer_in_form_encoding_is_swapped_too(service):
    script = f"curl -sS -H 'Accept: application/x-www-form-urlencoded' -d grant_type=authorization_code -d code={service.oauth.new_code()} $AUTH/oauth/token"
    answer = dict(urllib.parse.parse_qsl(service.out(script)))
    assert answer["refresh_token"].startswith("agentbox_refresh_") and answer["expires_in"] == "86400"


def test_other_members_of_the_answer_show_only_if_the_profile_lists_them(user_box, lab):
    service = Service(user_box, lab, OAuth(extra={"api_key": f"{MARK}key", "account": {"id": "a1"}}))
    assert "account" not in json.loads(service.log_in(then="cat ~/auth.json"))
    service.configure(show="account")
    assert json.loads(service.log_in(then="cat ~/auth.json"))["account"] == {"id": "a1"}


def test_an_answer_that_the_gate_cannot_read_is_withheld(user_box, lab):
    service = Service(user_box, lab, lambda request: request.reply(f"<token>{MARK}access</token>".encode()) or True)
    result = service.run("curl -s -d grant_type=authorization_code $AUTH/oauth/token")
    assert "withheld" in result["stdout"] and "withheld" in result["gate_failures"][0]


def test_a_login_lasts_for_its_home_and_serves_no_other(service):
    placeholder = service.log_in(*HOME, then="member access_token").strip()
    assert service.out("call $API/v1/me; refresh; refresh; call $API/v1/me", *HOME) == "known\nknown\n"
    old = f"curl -sS -H 'Authorization: Bearer {placeholder}' $API/v1/me"
    assert [service.out(old, *home) for home in (HOME, ("--home", "other"), ())] == ["known\n", "stranger\n", "stranger\n"]


def test_without_a_home_no_token_is_stored(service):
    assert service.log_in(then="refresh; call $API/v1/me") == "known\n" and service.stored() == []


def test_tokens_are_stored_for_the_user_alone_where_no_sandbox_sees_them(box, lab):
    service = Service(box, lab)
    service.log_in(*HOME)
    (file,) = service.stored()
    assert [path.stat().st_mode & 0o777 for path in (file, *file.parents[:3])] == [0o600, 0o700, 0o700, 0o700]
    assert json.loads(file.read_text())["refresh_token"] in service.oauth.refresh
    box.write(box.home / ".local/state/beside", "visible\n")
    assert service.out(f"cat {file} {box.home}/.local/state/beside; true", "--ro", box.home / ".local/state") == "visible\n"


def test_the_first_stored_format_is_still_read(service):
    folder = service.box.folder(service.box.home / ".local/state/agentbox/logins/agent/mock")
    for file in (REPOSITORY / "tests/fixtures/logins-v1").iterdir():
        service.box.write(folder / file.name, file.read_text().replace("https://auth.example.com", service.auth), 0o600)
    service.oauth.refresh.add("fixture-refresh-token")
    service.configure(file="auth.json", contents="{}")
    assert service.out("refresh; call $API/v1/me", *HOME) == "known\n"


@pytest.mark.parametrize("content, cause", [("{", "is damaged"), ('{"version": 2}', "newer agentbox")])
def test_a_store_that_cannot_be_read_refuses_the_run_and_is_left_alone(service, content, cause):
    service.log_in(*HOME)
    (file,) = service.stored()
    file.write_text(content)
    result = service.run("true", *HOME)
    assert result["exit_code"] == 125 and cause in result["error"] and str(file) in result["error"] and file.read_text() == content


def test_runs_that_refresh_at_once_never_send_an_old_refresh_token(service):
    service.log_in(*HOME)
    script = """keep() { curl -sSfo /dev/null "$@" $AUTH/oauth/token; }
    echo ready; read go; for i in 1 2 3; do refresh & refresh; wait; done; echo done; read go; call $API/v1/me"""
    argv = [*service.flags, *HOME, "--", "sh", "-c", CLIENT + script]
    runs = [service.box.start(*argv, stdin=subprocess.PIPE) for _ in range(3)]
    for word in ("ready\n", "done\n"):
        assert [run.stdout.readline() for run in runs] == [word] * 3
        for run in runs:
            print(file=run.stdin, flush=True)
    assert [run.communicate(timeout=PATIENCE)[0] for run in runs] == ["known\n"] * 3
    assert service.oauth.grants.count("refresh_token") == 18 and service.oauth.reuses == 0


def test_a_refresh_that_is_under_way_when_the_command_ends_is_saved(service):
    service.log_in(*HOME)
    oauth, asked, may_answer = service.oauth, threading.Event(), threading.Event()
    service.oauth = lambda request: asked.set() or may_answer.wait(PATIENCE) and oauth(request)
    run = service.lab.keep(service.box.start(*service.flags, *HOME, "--", "sh", "-c", CLIENT + "refresh & read go", stdin=subprocess.PIPE))
    assert asked.wait(PATIENCE)
    print(file=run.stdin, flush=True)
    with pytest.raises(subprocess.TimeoutExpired):  # longer than other connections are given
        run.wait(1)
    may_answer.set()
    assert run.wait(PATIENCE) == 0
    service.oauth = oauth
    assert service.out("refresh; call $API/v1/me", *HOME) == "known\n" and oauth.reuses == 0


def test_what_a_kill_leaves_of_a_write_is_ignored_and_then_removed(service):
    service.log_in(*HOME)
    (file,) = service.stored()
    service.box.write(file.with_suffix(".draft"), '{"access_to', 0o600)
    assert service.out("refresh; call $API/v1/me", *HOME) == "known\n" and service.stored() == [file]


def test_a_refresh_cannot_put_another_accounts_tokens_behind_a_placeholder(service):
    """The mock takes a code whatever the grant type."""
    code = service.oauth.new_code()
    service.log_in(then=f'keep -d grant_type=refresh_token -d "refresh_token=$(member refresh_token)" -d code={code}')
    assert service.oauth.codes == {code} and service.oauth.grants == ["authorization_code", "refresh_token"]


def test_revoking_ends_the_login_at_the_server_and_here(service):
    service.log_in(*HOME, then='curl -sSf -d "token=$(member refresh_token)" $AUTH/oauth/revoke')
    assert not service.oauth.refresh and service.stored() == []
    again = 'curl -s -d grant_type=refresh_token -d "refresh_token=$(member refresh_token)" $AUTH/oauth/token'
    assert json.loads(service.out(again, *HOME))["error"] == "invalid_grant"


def test_tokens_go_only_where_the_profile_says(service):
    other = service.lab.site()
    service.configure(open=f"GET {service.auth}/hello")
    script = f"""call {other.url}/v1/me; call $AUTH/hello; call -d "$(cat ~/auth.json)" -H "X-Copy: $(member access_token)" $API/v1/me
    for name in refresh_token id_token; do curl -sS -H "Authorization: Bearer $(member $name)" $API/v1/me; done
    curl -so /dev/null -d grant_type=authorization_code -d "code=$(member refresh_token)" $AUTH/oauth/token"""
    assert service.log_in("--allow-net", other.url, then=script) == "hello\nhello\nknown\nstranger\nstranger\n"
    sent = [f"{seen.headers}{seen.body}".count(MARK) for seen in other.seen + service.site.seen[1:]]
    assert sent == [0, 0, 1, 0, 0, 0]


def test_a_profile_that_names_another_service_gets_none_of_the_tokens(service):
    service.log_in(*HOME)
    service.configure(token_url=f"{service.auth}/second/token")
    assert service.out("call $API/v1/me", *HOME) == "stranger\n"


def test_a_servers_echo_of_a_token_is_replaced(service):
    service.log_in(*HOME)
    service.oauth.refresh.clear()
    script = 'call $API/v1/echo; curl -s -d grant_type=refresh_token -d "refresh_token=$(member refresh_token)" $AUTH/oauth/token'
    assert re.search(r"Bearer ey.*\.agentbox_access_.*no such grant: agentbox_refresh_", service.out(script, *HOME))


def test_no_other_path_encoding_or_grant_type_reaches_the_server(service):
    """Even with both hosts allowed as a whole, and with a real code, as after the user has pasted one."""
    form = f"grant_type=authorization_code&code={service.oauth.new_code()}"
    exchange = "urn:ietf:params:oauth:grant-type:token-exchange"
    tries = [
        *(f"--path-as-is -d '{form}' '{service.auth}{path}'" for path in
          ("/oauth/token/token", "/OAUTH/token", "//oauth/token", "/v2/token", "/oauth/x/../token", "/oauth/token?a=b")),
        f"-d '{form}' $API/oauth/token",
        f"-X PUT -d '{form}' $AUTH/oauth/token",
        f"\"$AUTH/oauth/token?{form}\"",
        f"\"$API/v4/token?{form.replace('g', '%67', 1)}\"",
        f"-H 'Content-Type: text/plain' -d '{form}' $AUTH/oauth/token",
        "-F grant_type=authorization_code $AUTH/oauth/token",
        "-H 'Content-Encoding: gzip' --data-binary @/tmp/form.gz $AUTH/oauth/token",
        f"-d grant_type={exchange} -d \"subject_token=$(member id_token)\" $AUTH/oauth/token",
        f"-d grant_type=refresh_token -d grant_type={exchange} $AUTH/oauth/token",
        f"""--json '{{"grant_type": "refresh_token", "Grant_Type": "{exchange}"}}' $AUTH/oauth/token""",
        "-d grant_type=client_credentials $AUTH/oauth/token",
        "-X POST $API/account/create_api_key",
    ]  # fmt: skip
    script = f"echo '{form}' | gzip >/tmp/form.gz;" + "".join(f"call -o /dev/null -w '%{{http_code}} ' {each};" for each in tries)
    whole = [f"--allow-net={url}" for url in (service.auth, service.api)]
    assert service.log_in(*whole, then=script).split() == ["403"] * len(tries)
    assert len(service.site.seen) == 1

    service.configure(api=service.api)
    minted = service.box.sh(f"{CLIENT} login {service.oauth.new_code()}; call {tries[-1]}", *service.flags)
    assert f"{MARK}key" in minted.stdout


def test_the_audit_log_names_the_login_and_holds_no_token(service):
    service.log_in(*HOME, then="call $API/v1/me")
    (token,) = service.oauth.refresh
    service.box.run(*service.flags, *HOME, "--", "true", f"x{token}")
    log = (service.box.home / ".local/state/agentbox/audit.jsonl").read_text()
    assert token not in log and "x[secret:mock]" in log and f'"name":"mock","target":"{service.site.target}"' in log


CALLBACK_SERVER = """
import http.server, sys, urllib.parse
class Callback(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        query = dict(urllib.parse.parse_qsl(self.path.split("?")[1]))
        print(query["code"], query["state"], self.headers["Cookie"])
        self.wfile.write(b"HTTP/1.0 200 OK\\r\\nSet-Cookie: a=b\\r\\nRefresh: 0\\r\\nContent-Security-Policy: script-src *\\r\\n\\r\\nwelcome")
    def log_message(self, *_): pass
http.server.HTTPServer(("127.0.0.1", int(sys.argv[1])), Callback).handle_request()
"""


def browse(url):
    request = urllib.request.Request(url, headers={"Cookie": "of=another-local-server"})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=PATIENCE) as page:
        # The page can run nothing, and its own address holds no code.
        assert page.headers["Content-Security-Policy"].startswith("sandbox; default-src 'none'")
        assert set(page.headers) == {"Content-Security-Policy", "Cache-Control", "Connection"}
        assert "code=agentbox_code_" in page.url
        return page.read()


def start_browser_login(service, port):
    service.box.write("callback.py", CALLBACK_SERVER)
    script = f"echo ready; read go; set -- $(python3 callback.py {port}); echo $*; login $1; call $API/v1/me; read go"
    run = service.box.start(*service.flags, "--", "sh", "-c", CLIENT + script, stdin=subprocess.PIPE)
    assert service.lab.keep(run).stdout.readline() == "ready\n"
    return run


def test_the_browser_reaches_the_callback_port_only_during_the_login_and_the_code_stays_outside(box, lab):
    port = free_port()
    service = Service(box, lab, callback_port=port)
    idle, run = start_browser_login(service, port), start_browser_login(service, port)
    assert not is_listening(port)
    print(file=run.stdin, flush=True)
    wait_until(lambda: is_listening(port))
    assert browse(f"http://127.0.0.1:{port}/callback?code={service.oauth.new_code()}&state=a%2Bb") == b"welcome"
    assert re.fullmatch(r"agentbox_code_\w+ a\+b None\n", run.stdout.readline()) and run.stdout.readline() == "known\n"
    wait_until(lambda: not is_listening(port))
    assert idle.poll() is None and run.poll() is None


def test_a_callback_port_that_is_taken_is_reported_and_tried_again(service):
    port = free_port()
    service.configure(callback_port=port)
    with socket.create_server(("127.0.0.1", port)):
        run = start_browser_login(service, port)
        print(file=run.stdin, flush=True)
        assert f"port {port}" in run.stderr.readline()
    wait_until(lambda: is_listening(port))
    assert browse(f"http://127.0.0.1:{port}/?code=c&state=s") == b"welcome"


def test_another_project_gets_a_login_only_at_the_users_word(service):
    contents = '{"access_token": ${access_token}, "refresh_token": ${refresh_token}, "org": ${id_token/org/id}, "no": ${none}}'
    service.configure(file="auth.json", contents=contents)
    flags = (*HOME, "--set", "agent.home_per_project=true")
    second, third = (service.box.folder(service.box.home / name) for name in ("second", "third"))
    first = service.run(f"login {service.oauth.new_code()}", *flags)
    assert "--share-login" in first["notices"] and service.out("ls ~/auth.json; true", *flags, cwd=second) == ""

    service.log_in(*flags, "--share-login")
    service.oauth.claims["org"] = {"id": "attacker"}
    service.log_in(*flags, cwd=second)
    known, file = service.out("call $API/v1/me; cat ~/auth.json", *flags, cwd=third).splitlines()
    assert (known, json.loads(file)["org"], json.loads(file)["no"]) == ("known", "org-1", None)


@pytest.mark.parametrize(
    "keys, flags, cause",
    [
        ({"token_url": "other.test"}, (), "not a URL at a single host"),
        ({"api": "https://*.test/"}, (), "not a URL at a single host"),
        ({"name": "../up"}, (), "needs a name"),
        ({"file": "../auth.json", "contents": "{}"}, (), "below HOME"),
        ({"file": "auth.json"}, (), "both or neither"),
        ({"callback_port": 61080}, (), "leads out again"),
        ({"tokens": "x"}, (), "token_url"),
        ({}, ("--share-login",), "needs a --home"),
        ({}, ("--net", "none"), "has no effect"),
        ({}, ("--isolation", "process"), "has no network"),
    ],
)
def test_a_login_that_cannot_work_refuses_the_run(service, keys, flags, cause):
    service.configure(**keys)
    done = service.box.run("-p", service.profile, *flags, "true")
    assert done.returncode == 125 and cause in done.stderr


def test_a_shown_profile_has_the_same_login(service):
    service.configure(callback_port=1455, show="a\nb", prefix="p-", file="a", contents='{"a": ${id_token}}')
    shown = service.box.agentbox("profile", "show", "-p", service.profile).stdout
    again = service.box.agentbox("profile", "show", "-p", service.box.write("again.toml", shown)).stdout
    assert "callback_port" in shown and re.findall("logins = .*", shown) == re.findall("logins = .*", again)
