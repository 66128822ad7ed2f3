"""HTTP/2 through a gate that opens the connection: each rule, limit and secret holds for each stream."""

import hashlib
import json
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from harness import require, wait_until
from network_lab import PRELUDE, certificates, free_port, hints, is_listening, lab  # noqa: F401

SECRET = "real/secret+0123456789"
ENV = {"TOKEN": SECRET}

# A client that sends whatever it is told to, on one connection.
CLIENT = """
import h2.config, h2.connection, h2.events as events
class Client:
    def __init__(self, target):
        context = ssl.create_default_context(); context.set_alpn_protocols(["h2"])
        self.target, self.socket = target, context.wrap_socket(tunnel(target), server_hostname="api.test")
        config = h2.config.H2Configuration(validate_outbound_headers=False, normalize_outbound_headers=False, header_encoding="ascii")
        self.h2, self.status, self.body, self.ended, self.stalled = h2.connection.H2Connection(config), {}, {}, {}, set()
        self.h2.initiate_connection(); self.h2.increment_flow_control_window(1 << 30)
    def send(self, path, *fields, method="GET", authority=None, end=True):
        id = self.h2.get_next_available_stream_id()
        start = [(":method", method), (":scheme", "https"), (":authority", authority or self.target), (":path", path)]
        self.h2.send_headers(id, start + list(fields), end_stream=end); self.body[id] = b""
        return id
    def until(self, condition):
        while not condition():
            self.socket.sendall(self.h2.data_to_send())
            data = self.socket.recv(65536); assert data, "closed"
            for event in self.h2.receive_data(data):
                id = getattr(event, "stream_id", 0)
                if isinstance(event, events.ResponseReceived): self.status[id] = dict(event.headers)[":status"]
                if isinstance(event, events.StreamEnded): self.ended[id] = self.status[id]
                if isinstance(event, events.StreamReset): self.ended.setdefault(id, "reset")
                if isinstance(event, events.ConnectionTerminated): raise ConnectionError("goaway")
                if isinstance(event, events.DataReceived):
                    self.body[id] += event.data
                    if id not in self.stalled: self.h2.acknowledge_received_data(event.flow_controlled_length, id)
    def outcome(self, id):
        self.until(lambda: id in self.ended); return self.ended[id]
    def get(self, path, *fields, **options):
        return self.outcome(self.send(path, *fields, **options))
    def text(self, path):
        id = self.send(path); self.outcome(id); return self.body[id].decode()
"""


@pytest.fixture
def node_site(lab, tmp_path):
    require("node")

    def start(speaks):
        log = tmp_path / f"{speaks}.log"
        with log.open("w") as sink:
            lab.run("node", Path(__file__).with_name("http2_site.js"), speaks, cwd=lab.certificates, stdout=sink)
        wait_until(lambda: log.read_text().endswith("\n"))
        target = f"api.test:{int(log.read_text())}"
        url = f"{'http' if speaks == 'h2c' else 'https'}://{target}"
        return SimpleNamespace(target=target, url=url, seen=lambda: [json.loads(line) for line in log.read_text().splitlines()[1:]])

    return start


def client(box, lab, site, code, *flags):
    """Runs `code` with `c`, a Client, and the paths below /v1 allowed."""
    program = f"{PRELUDE}{CLIENT}\nc = Client('{site.target}')\n{code}"
    result = box.result(*lab.flags, "--allow-net", f"{site.url}/v1", *flags, "--", "/usr/bin/python3", "-c", program, env=ENV)
    assert result["exit_code"] == 0, result["stderr"]
    return result


def paths(site):
    return [seen["path"] for seen in site.seen()]


@pytest.mark.parametrize("speaks, versions", [("h1", "1.1 1.1 1.1 1.1"), ("h2", "2.0 2 2.0 1.1"), ("both", "2.0 2 1.1 1.1")])
def test_each_side_gets_the_version_that_it_would_without_the_gate_or_else_its_only_one(box, lab, node_site, speaks, versions):
    site = node_site(speaks)
    script = f"for flag in --http2 --http1.1; do curl -sS $flag -w ' %{{http_version}} ' {site.url}/version; done"
    assert box.out(script, *lab.flags, "--secret", f"TOKEN@{site.target}", env=ENV).split() == versions.split()


def test_a_server_that_speaks_only_http2_and_allows_few_streams_serves_every_client(user_box, lab, tmp_path):
    require("nghttpd")
    port = free_port()
    (tmp_path / "page").write_text("hello\n")
    lab.run("nghttpd", "-m", "2", "-a", "127.0.0.1", "-d", tmp_path, port, "site.key", "site.pem", cwd=lab.certificates)
    wait_until(lambda: is_listening(port))
    url = f"https://api.test:{port}/page"
    assert user_box.out(f"curl -sS --http1.1 {url} {url}; nghttp -m 50 {url}", *lab.flags, "--allow-net", url) == "hello\n" * 52


@pytest.mark.parametrize("speaks, flag", [("h2", "--http2"), ("h2", "--http1.1"), ("h2c", "--http2-prior-knowledge --noproxy '*'")])
def test_bodies_pass_whole_both_ways(user_box, lab, node_site, speaks, flag):
    site, size = node_site(speaks), 5_000_000
    curl = f"curl -sS {flag} {site.url}/v1"
    script = f"""set -e; {curl}/bytes?{size} > body; {curl}/digest -T body; {curl}/digest -T - < body; echo
    {curl}/bytes?7 -I | grep -i length; {curl}/empty -w '%{{http_code}}'; ! {curl}/cut > /dev/null"""
    digest = hashlib.sha256((b"0123456789\n" * size)[:size]).hexdigest()
    output = user_box.out(script, *lab.flags, "--allow-net", f"{site.url}/v1")
    assert output.lower().split() == [digest * 2, "content-length:", "7", "204"]


def test_an_http2_client_reaches_an_http1_server_with_many_streams_at_once(user_box, lab, node_site):
    require("nghttp")
    site = node_site("h1")
    script = f"""head -c 1000000 /dev/zero > body; nghttp -d body {site.url}/v1/digest; echo
    nghttp -m 20 {site.url}/v1/bytes?200000 | wc -c; nghttp -H 'cookie: a=1' -H 'cookie: b=2' {site.url}/v1/cookies"""
    output = user_box.out(script, *lab.flags, "--allow-net", f"{site.url}/v1")
    assert output.splitlines() == [hashlib.sha256(bytes(1000000)).hexdigest(), "4000000", "a=1; b=2"]


@pytest.mark.parametrize("speaks", ["h1", "h2"])
def test_the_rules_hold_for_each_stream_and_a_denial_ends_no_other(user_box, lab, node_site, speaks):
    site = node_site(speaks)
    code = """
streams = [c.send("/v1/a", ("x-http-method-override", "PUT")), c.send("/v2"), c.send("/v1/%2e%2e/x"), c.send("/v1/admin"),
           c.send("/v1/a", method="DELETE"), c.send("/v1/a", authority="other.test"), c.send("/v1/a", authority="api.test:1"),
           c.send("/v1/a", ("host", "other.test")), c.send("/v1/b", ("host", c.target))]
print(*map(c.outcome, streams))
"""
    result = client(user_box, lab, site, code, "--deny-net", f"{site.url}/v1/admin", "--deny-net", f"DELETE {site.url}")
    assert result["stdout"] == "200 403 403 403 403 403 400 400 200\n" and sorted(paths(site)) == ["/v1/a", "/v1/b"]
    assert f"--allow-net 'GET {site.url}/v2'" in hints(result) and "names other.test" in result["notices"]
    assert not any("x-http-method-override" in seen["headers"] for seen in site.seen())


def test_nothing_malformed_reaches_an_http1_server(user_box, lab, node_site):
    site = node_site("h1")
    code = """
cases = [("/v1/a HTTP/1.1\\r\\nx: y",), ("/v1/a b",), ("/v1/a", ("x", "y\\r\\nhost: other.test")), ("/v1/a", ("x: y", "z")),
         ("/v1/a", ("transfer-encoding", "chunked")), ("/v1/a", ("content-length", "5")), ("https://other.test/v1",),
         ("/v1/a", ("upgrade", "websocket")), ("/v1/a", *[("x", "y")] * 300), ("/v1/a", *[("x", "y" * 2000)] * 40)]
print(*(c.get(*case) for case in cases), c.get("/v1/a", method="GET /v2"), c.get("/v1/a", method="CONNECT"))
id = c.send("/v1/digest", ("content-length", "1"), method="POST", end=False)
c.h2.send_data(id, b"xGET /v2 HTTP/1.1\\r\\nHost: api.test\\r\\n\\r\\n", end_stream=True)
print(c.outcome(id), c.get("/v1/fine"))
"""
    assert client(user_box, lab, site, code)["stdout"].split() == ["reset"] * 8 + ["431"] * 2 + ["reset"] * 3 + ["200"]
    assert set(paths(site)) - {"/v1/digest"} == {"/v1/fine"}


def test_each_stream_counts_as_a_request_and_as_a_connection(user_box, lab, node_site):
    site = node_site("h2")
    counted = client(user_box, lab, site, "print(*(c.get('/v1') for _ in range(3)))", "--set", "limits.requests=2")
    assert counted["stdout"] == "200 200 403\n" and hints(counted) == ["--set limits.requests=4"]
    code = "held = [c.send('/v1/silent') for _ in range(2)]; print(c.get('/v1'))"
    crowded = client(user_box, lab, site, code, "--set", "limits.connections=2")
    assert crowded["stdout"] == "403\n" and hints(crowded) == ["--set limits.connections=4"]
    assert client(user_box, lab, site, code, *hints(crowded)[0].split())["stdout"] == "200\n"


def test_streams_past_the_limit_cannot_pile_up_behind_a_client_that_does_not_read(user_box, lab, node_site):
    code = """
clients = [c, Client(c.target)]
for c in clients:
    c.h2.update_settings({h2.settings.SettingCodes.INITIAL_WINDOW_SIZE: 0})
    streams = [c.send("/v2") for _ in range(250)]
    c.until(lambda: all(id in c.status or id in c.ended for id in streams)); print(len(c.status), len(c.ended))
"""
    result = client(user_box, lab, node_site("h2"), code, "--set", "limits.connections=4")
    assert result["stdout"].splitlines() == ["250 0", "10 240"]


def test_a_flood_of_streams_or_resets_ends_that_connection_alone(user_box, lab, node_site):
    site = node_site("h2")
    code = """
def flood(c, count, send):
    c.get("/v1/first")
    c.h2.remote_settings.max_concurrent_streams = 1 << 20; c.h2.remote_settings.acknowledge()
    for _ in range(count): send(c)
    try: print(c.get("/v1/last"))
    except (AssertionError, OSError): print("ended")
flood(c, 200, lambda c: c.h2.reset_stream(c.send("/v2")))
flood(Client(c.target), 3000, lambda c: c.h2.reset_stream(c.send("/v2")))
flood(Client(c.target), 300, lambda c: c.send("/v2", end=False))
print(Client(c.target).get("/v1/after"))
"""
    assert client(user_box, lab, site, code)["stdout"].split() == ["200", "ended", "ended", "200"]


@pytest.mark.parametrize("speaks", ["h1", "h2"])
def test_a_cancelled_stream_is_cancelled_at_the_server(user_box, lab, node_site, speaks):
    code = "id = c.send('/v1/silent'); c.until(lambda: id in c.status); c.h2.reset_stream(id); print(c.text('/v1/cancelled'))"
    assert client(user_box, lab, node_site(speaks), code)["stdout"] == "yes\n"


def test_a_stream_that_is_not_read_holds_its_server_back_and_stalls_no_other(user_box, lab, node_site):
    code = """
id = c.send("/v1/flood"); c.stalled.add(id); c.until(lambda: len(c.body[id]) == 65535)
print(len(c.text("/v1/bytes?2000000")), c.text("/v1/flooded"))
"""
    other, flooded = map(int, client(user_box, lab, node_site("h2"), code)["stdout"].split())
    assert other == 2_000_000 and flooded < 5 << 20


@pytest.mark.parametrize("speaks, flag", [("h2", "--http2"), ("h2", "--http1.1"), ("h2c", "--http2-prior-knowledge --noproxy '*'")])
def test_the_server_gets_the_secret_and_no_echo_shows_it(user_box, lab, node_site, speaks, flag):
    site = node_site(speaks)
    script = f"""echo $TOKEN; for route in echo drip gzip brotli; do
    curl -sS {flag} -D - -r 7-9 -H "Authorization: Bearer $TOKEN" {site.url}/$route; done"""
    result = user_box.result(*lab.flags, "--secret", f"TOKEN@{site.url}", "--", "sh", "-c", script, env=ENV)
    placeholder, output = result["stdout"].split("\n", 1)
    assert SECRET not in json.dumps(result) and output.count(f"Bearer {placeholder}") == 2 + 3 + 1 and "withheld" in output
    assert [(seen["headers"]["authorization"], seen["headers"].get("range")) for seen in site.seen()] == [(f"Bearer {SECRET}", None)] * 4


def test_an_http2_client_is_told_why_a_server_cannot_be_verified(user_box, lab, node_site):
    site = node_site("h2")
    done = user_box.sh(f"nghttp {site.url}; curl -s {site.url}", *lab.pinned, "--secret", f"TOKEN@{site.target}", env=ENV)
    assert done.stdout.count("--ca-file") == 2 and not site.seen()


GRPC_SERVER = """
import concurrent.futures, grpc, sys
def login(context): return dict(context.invocation_metadata()).get("authorization", "")
def echo(request, context):
    print(login(context), flush=True)
    context.send_initial_metadata([("first", login(context))]); context.set_trailing_metadata([("last", login(context))])
    return request + login(context).encode()
def packed(request, context):
    context.set_compression(grpc.Compression.Gzip)
    return request + login(context).encode()
def count(request, context):
    yield from (bytes(50_000) for _ in range(int(request)))
    context.abort(grpc.StatusCode.DATA_LOSS, "after the last")
methods = {
    "Echo": grpc.unary_unary_rpc_method_handler(echo),
    "Packed": grpc.unary_unary_rpc_method_handler(packed),
    "Missing": grpc.unary_unary_rpc_method_handler(lambda _, context: context.abort(grpc.StatusCode.NOT_FOUND, "no such thing")),
    "Count": grpc.unary_stream_rpc_method_handler(count),
    "Sum": grpc.stream_unary_rpc_method_handler(lambda requests, _: b"%d" % sum(map(len, requests))),
    "Chat": grpc.stream_stream_rpc_method_handler(lambda requests, _: (b"re" + each for each in requests)),
    "Early": grpc.stream_stream_rpc_method_handler(lambda requests, _: iter([next(requests)])),
}
server = grpc.server(concurrent.futures.ThreadPoolExecutor(), [grpc.method_handlers_generic_handler("lab.Api", methods)])
port = server.add_secure_port("127.0.0.1:0", grpc.ssl_server_credentials([[open(f"site.{x}", "rb").read() for x in ("key", "pem")]]))
server.start(); print(port, flush=True); server.wait_for_termination()
"""
GRPC_CLIENT = """
import grpc, os, queue, sys
channel = grpc.secure_channel(sys.argv[1], grpc.ssl_channel_credentials())
options = dict(timeout=60, metadata=[("authorization", os.getenv("TOKEN", ""))])
def show(call):
    try: print(call())
    except grpc.RpcError as error: print(error.code().name, error.details())
"""


@pytest.fixture
def grpc_site(lab):
    server = lab.run("/usr/bin/python3", "-c", GRPC_SERVER, cwd=lab.certificates, stdout=subprocess.PIPE, text=True)
    return SimpleNamespace(target=f"api.test:{int(server.stdout.readline())}", logins=server.stdout)


def grpc_calls(box, lab, site, code, *flags):
    result = box.result(*lab.flags, *flags, "--", "/usr/bin/python3", "-c", GRPC_CLIENT + code, site.target, env=ENV)
    assert result["exit_code"] == 0 and SECRET not in json.dumps(result), result["stderr"]
    return result["stdout"].splitlines()


@pytest.mark.parametrize("grant", ["--allow-net={}", "--allow-net=https://{}/lab.Api", "--secret=TOKEN@{}"], ids=["closed", "rule", "secret"])
def test_every_kind_of_grpc_call_works(user_box, lab, grpc_site, grant):
    code = """
show(lambda: channel.unary_unary("/lab.Api/Echo")(b"hi", timeout=60))
show(lambda: channel.unary_unary("/lab.Api/Missing")(b"", **options))
sizes = []
show(lambda: sizes.extend(map(len, channel.unary_stream("/lab.Api/Count")(b"100", **options)))); print(sum(sizes))
show(lambda: channel.stream_unary("/lab.Api/Sum")(iter([bytes(50_000)] * 100), **options))
turns = queue.Queue(); answers = channel.stream_stream("/lab.Api/Chat")(iter(turns.get, None), **options)
for word in b"al", b"", b"ad": turns.put(word); print(next(answers))
turns.put(None); print(list(answers), answers.code().name)
turns = queue.Queue(); turns.put(b"one")
show(lambda: list(channel.stream_stream("/lab.Api/Early")(iter(turns.get, None), **options))); turns.put(None)
"""
    expected = "b'hi'|NOT_FOUND no such thing|DATA_LOSS after the last|5000000|b'5000000'|b'real'|b're'|b'read'|[] OK|[b'one']"
    assert grpc_calls(user_box, lab, grpc_site, code, grant.format(grpc_site.target)) == expected.split("|")


def test_grpc_gets_the_secret_and_a_denied_call_gets_the_hint(user_box, lab, grpc_site):
    code = f"""
body, call = channel.unary_unary("/lab.Api/Echo").with_call(b">", **options)
assert dict(call.initial_metadata())["first"] == dict(call.trailing_metadata())["last"] == os.environ["TOKEN"]
assert body == b">" + os.environb[b"TOKEN"][:{len(SECRET)}], body
assert channel.unary_unary("/lab.Api/Packed")(bytes(9000), **options) == bytes(9000) + body[1:]
show(lambda: channel.unary_unary("/lab.Api/Missing")(b"", **options))
"""
    flags = ["--secret", f"TOKEN@{grpc_site.target}", "--deny-net", f"https://{grpc_site.target}/lab.Api/Missing"]
    (denial,) = grpc_calls(user_box, lab, grpc_site, code, *flags)
    assert denial.startswith("PERMISSION_DENIED agentbox: denied") and "remove --deny-net" in denial
    assert grpc_site.logins.readline() == SECRET + "\n"
