"""The gate's listeners, rules, grants and limits."""

import hashlib
import json
import shlex
import socket
import subprocess

import pytest
from harness import require, wait_until
from network_lab import PRELUDE, CorporateProxy, Site, certificates, free_port, hints, is_listening, lab  # noqa: F401

ROUTES = {
    "proxy": "curl -sS",
    "tunnel": "curl -sS --proxytunnel",
    "socks": 'curl -sS --proxy "$AGENTBOX_SOCKS_PROXY"',
    "socks by address": 'curl -sS --proxy "socks5://${AGENTBOX_SOCKS_PROXY#*//}"',
    "name": "curl -sS --noproxy '*'",
}
STATUS = "curl -s -o /dev/null -w '%{http_code} ' --path-as-is"


def shell(box, script, *flags, **options):
    return box.result(*flags, "--", "sh", "-c", script, **options)


def python(box, code, *flags, **options):
    result = box.result(*flags, "--", "python3", "-c", PRELUDE + code, **options)
    assert result["exit_code"] == 0, result["stderr"]
    return result


@pytest.mark.parametrize("scheme", ["http", "https"])
@pytest.mark.parametrize("route", ROUTES)
def test_every_route_lets_through_only_what_a_rule_allows(box, lab, route, scheme):
    site = lab.site(scheme)
    command = f"{ROUTES[route]} -f {site.url}/"
    denied = shell(box, command, *lab.flags)
    assert denied["exit_code"] != 0 and not site.seen
    assert hints(denied)[0].startswith("--allow-net api.test")
    allowed = shell(box, command, *lab.flags, "--allow-net", site.target)
    assert (allowed["stdout"], allowed["denials"], allowed["notices"]) == ("hello\n", [], "")


def test_a_denial_is_a_403_one_line_and_a_counted_entry(box, lab):
    site = lab.site("http")
    result = shell(box, f"curl -si {site.url}/a {site.url}/b", *lab.pinned)
    hint = f"--allow-net {site.target}"
    assert result["stdout"].startswith("HTTP/1.1 403 Forbidden") and hint in result["stdout"]
    assert result["denials"] == [{"kind": "network", "target": site.target, "count": 2, "hint": hint}]
    assert result["notices"] == f"agentbox: denied {site.target}: no rule allows it; allow it with {hint}\n"


def test_a_flood_of_denials_is_bounded(user_box, lab):
    code = """
for i in range(1100):
    try: socket.gethostbyname(f"n{i}.test")
    except OSError: pass
"""
    result = python(user_box, code, *lab.dns_only)
    assert len(result["denials"]) == 1000 and len(result["notices"].splitlines()) == 22  # and the finding of a scan


def test_a_denied_name_is_never_looked_up(user_box, lab):
    site = lab.site("http")
    lab.dns.addresses = {"api.test": "127.0.0.1", "other.test": "127.0.0.1"}
    script = "; ".join(f"{curl} http://other.test:{site.port}/" for curl in ROUTES.values()) + f"; curl -s {site.url}"
    result = shell(user_box, script, *lab.dns_only, "--allow-net", site.target, "--allow-net", f"127.0.0.1:{site.port}")
    assert result["stdout"].endswith("hello\n") and len(site.seen) == 1
    assert set(lab.dns.seen) == {"api.test"}


def test_an_allowed_name_is_looked_up_with_no_search_domain(user_box, lab):
    flags = [*lab.dns_only, "--allow-net", "absent.test"]
    output = user_box.out("curl -s absent.test", *flags, env={"LOCALDOMAIN": "corp.test"})
    assert "cannot look up absent.test" in output and set(lab.dns.seen) == {"absent.test"}


def test_ipv6_is_reached_by_address_by_pin_and_as_a_host_port(user_box, lab):
    try:
        site = lab.site("http", address=("::1", 0))
    except OSError as error:
        pytest.skip(f"this host has no IPv6 loopback: {error}")
    by_address = f"curl -sf --noproxy '' 'http://[::1]:{site.port}'"
    denied = shell(user_box, by_address)
    assert not site.seen
    assert user_box.out(by_address, *shlex.split(hints(denied)[0])) == "hello\n"
    assert user_box.out(f"curl -s {site.url}", "--allow-net", site.target, "--resolve", "api.test=::1") == "hello\n"
    assert user_box.out(f"curl -s localhost:{site.port}", "--host-port", site.port) == "hello\n"


def test_an_allowed_name_that_resolves_to_loopback_needs_a_grant(user_box, lab):
    site = lab.site("http")
    lab.dns.addresses = {"api.test": "127.0.0.1"}
    flags = [*lab.dns_only, "--allow-net", site.target]
    denied = shell(user_box, "; ".join(f"{curl} {site.url}" for curl in ROUTES.values()), *flags)
    assert hints(denied) == ["--resolve api.test=127.0.0.1"] and not site.seen
    assert user_box.out(f"curl -s {site.url}", *flags, *hints(denied)[0].split()) == "hello\n"


def test_public_mode_opens_the_web_ports_of_any_name(root_box, lab):
    try:
        lab.site("http", address=("127.0.0.91", 80))
    except OSError as error:
        pytest.skip(f"port 80 cannot be had: {error}")
    lab.dns.addresses = {"unpinned.test": "127.0.0.91"}
    other = lab.site("http", address=("127.0.0.91", 0))
    flags = [*lab.dns_only, "--net", "public", "--deny-net", "bad.test"]
    flags += ["--resolve", "api.test=127.0.0.91", "--resolve", "bad.test=127.0.0.91"]
    script = f"{STATUS} api.test; {STATUS} --noproxy '*' api.test; {STATUS} bad.test; {STATUS} unpinned.test; "
    assert root_box.out(script + f"{STATUS} {other.url}", *flags) == "200 200 403 403 403 "


def test_a_host_rule_carries_nothing_but_the_web(user_box, lab):
    echo = lab.echo()
    code = f"s = tunnel('{echo.target}'); s.sendall(b'raw\\n'); s.shutdown(1); print(rest(s))"
    denied = python(user_box, code, *lab.pinned, "--allow-net", f"https://{echo.target}")
    assert denied["stdout"] == "b''\n" and not any(echo.seen)
    assert python(user_box, code, *lab.pinned, *hints(denied)[0].split())["stdout"] == "b'got raw\\n'\n"


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_path_rule_holds_for_every_request_of_a_connection(user_box, lab, scheme):
    site = lab.site(scheme)
    flags = [*lab.flags, "--allow-net", f"GET {site.url}/v1", "--deny-net", f"{site.url}/v1/admin"]
    paths = ["/v10", "/v1/../x", "/v1/%2e%2e/x", "/v1/admin", "/v1//%61dmin"]
    script = "".join(f"{STATUS} {site.url}/v1/a -o /dev/null {site.url}{path}; " for path in paths)
    result = shell(user_box, script + f"{STATUS} -X DELETE {site.url}/v1/a", *flags)
    assert result["stdout"] == "200 403 " * len(paths) + "403 "
    assert {(seen.method, seen.path) for seen in site.seen} == {("GET", "/v1/a")}
    assert user_box.out(f"curl -s -X DELETE {site.url}/v1/a", *flags, *shlex.split(hints(result)[-1])) == "hello\n"


@pytest.mark.parametrize("route", ["proxy", "tunnel", "socks", "name"])
def test_a_host_field_that_differs_from_the_target_is_denied(user_box, lab, route):
    site = lab.site("http")
    script = f"{ROUTES[route]} -H 'Host: API.test.' {site.url}; {ROUTES[route]} -H 'Host: other.test' {site.url}"
    output = user_box.out(script, *lab.flags, "--allow-net", site.target)
    assert output.startswith("hello\n") and "its Host field names other.test" in output
    assert [seen.headers["Host"] for seen in site.seen] == ["api.test"]


def test_a_pipelined_request_for_another_host_is_denied(user_box, lab):
    site = lab.site("http")
    code = f"""
s = tunnel("{site.target}")
s.sendall(b"GET /1 HTTP/1.1\\r\\nHost: api.test\\r\\n\\r\\nGET /2 HTTP/1.1\\r\\nHost: other.test\\r\\n\\r\\n")
print(rest(s).decode())
"""
    output = python(user_box, code, *lab.flags, "--allow-net", site.target)["stdout"]
    assert "200 OK" in output and "403 Forbidden" in output and [seen.path for seen in site.seen] == ["/1"]


@pytest.mark.parametrize("path", ["", "/v1"], ids=["closed", "opened"])
def test_a_server_name_that_differs_from_the_target_is_denied(user_box, lab, path):
    site = lab.site()
    code = f"""
for name in "api.test", "other.test":
    try: tls(tunnel("{site.target}"), name); print("agreed")
    except OSError: print("cut")
"""
    result = python(user_box, code, *lab.flags, "--allow-net", site.url + path)
    assert result["stdout"] == "agreed\ncut\n" and "its TLS hello names other.test" in result["notices"]


def test_a_closed_tunnel_needs_a_server_name(user_box, lab):
    site = lab.site()
    code = f"""
context = ssl.create_default_context(); context.check_hostname = False
try: context.wrap_socket(tunnel("{site.target}")); print("agreed")
except OSError: print("cut")
"""
    assert python(user_box, code, *lab.flags, "--allow-net", site.url)["stdout"] == "cut\n"
    assert python(user_box, code, *lab.flags, "--allow-net", site.target)["stdout"] == "agreed\n"


def test_malformed_and_ambiguous_requests_reach_no_server(user_box, lab):
    site = lab.site("http")
    start = f"POST {site.url}/ HTTP/1.1\r\nHost: api.test\r\n"
    cases = {
        start + "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n": "400",
        start + "Transfer-Encoding: gzip\r\n\r\n": "400",
        start + "Content-Length: 1\r\nContent-Length: 2\r\n\r\nab": "400",
        start + "Host: other.test\r\n\r\n": "400",
        start + "A: b\nHost: other.test\r\n\r\n": "400",
        start + "A: b\r\n" * 300 + "\r\n": "431",
        start + "A: " + "b" * 70_000 + "\r\n\r\n": "431",
        f"GET http://api.test@{site.target}/ HTTP/1.1\r\nHost: api.test\r\n\r\n": "400",
        "GET / HTTP/1.1\r\nHost: api.test\r\n\r\n": "400",
        "CONNECT api.test HTTP/1.1\r\n\r\n": "400",
        "\x00\x01\r\n\r\n": "400",
        start + "\r\n": "200",
    }
    code = "import json\nfor text in json.load(sys.stdin): s = proxy(); s.sendall(text.encode()); print(head(s)[9:12])"
    result = python(user_box, code, *lab.flags, "--allow-net", site.target, input=json.dumps(list(cases)))
    assert result["stdout"].split() == list(cases.values()) and len(site.seen) == 1


def test_a_request_may_arrive_a_byte_at_a_time(user_box, lab):
    site = lab.site("http")
    code = f"""
s = tunnel("{site.target}"); s.setsockopt(6, socket.TCP_NODELAY, 1)
for body in b"0\\r\\n\\r\\n", b"2\\r\\nhi\\r\\n0\\r\\n\\r\\n":
    for byte in b"POST / HTTP/1.1\\r\\nHost: api.test\\r\\nTransfer-Encoding: chunked\\r\\n\\r\\n" + body:
        s.send(bytes([byte])); time.sleep(0.001)
    print(head(s)[9:12]); s.recv(6)
"""
    assert python(user_box, code, *lab.flags, "--allow-net", site.target)["stdout"] == "200\n200\n"
    assert [seen.body for seen in site.seen] == [b"", b"hi"]


@pytest.mark.parametrize("scheme, path", [("http", ""), ("https", ""), ("https", "/v1")])
def test_bodies_pass_whole_in_every_framing(user_box, lab, scheme, path):
    site = lab.site(scheme)
    url, size = site.url + "/v1", 8 << 20
    script = f"""set -e
curl -sS {url}/bytes?{size} > body; sha256sum < body | cut -c-64
curl -sS -H 'Expect: 100-continue' --expect100-timeout 100 -T body {url}/digest; echo
curl -sS -T - {url}/digest < body; echo
curl -sS {url}/unframed; curl -sS -0 {url}/a; curl -sSI {url}/a {url}/b | grep -c 'Content-Length: 6'
"""
    digest = hashlib.sha256(bytes(range(256)) * (size // 256)).hexdigest() + "\n"
    assert user_box.out(script, *lab.flags, "--allow-net", site.url + path) == digest * 3 + "to the end\nhello\n2\n"


@pytest.mark.parametrize("grant", ["--allow-net={url}", "--allow-net={url}/v1", "--secret=T@{url}"])
def test_a_response_streams_before_it_ends(user_box, lab, grant):
    site = lab.site()
    script = f"curl -sN {site.url}/v1/events | (read line; echo $line; curl -s {site.url}/v1/release; cat)"
    output = user_box.out(script, *lab.flags, grant.format(url=site.url), env={"T": "some-token"})
    assert output == "data: first\n\ndata: second\n\n"


@pytest.mark.parametrize("greeting", [b"", b"220 ready\r\n"])
def test_raw_tcp_keeps_half_close_whoever_speaks_first(box, lab, greeting):
    echo = lab.echo(greeting)
    code = f"""
for s in tunnel("{echo.target}"), socket.create_connection(("api.test", {echo.port})):
    assert not {greeting} or s.recv(100) == {greeting}
    s.sendall(b"x" * 3_000_000); s.shutdown(socket.SHUT_WR); print(len(rest(s)))
"""
    assert python(box, code, *lab.pinned, "--allow-net", echo.target)["stdout"] == "3000004\n" * 2


def test_what_is_sent_just_before_exit_arrives(user_box, lab):
    echo = lab.echo()
    python(user_box, f"socket.create_connection(('localhost', {echo.port})).send(b'bye'); os._exit(0)", "--host-port", echo.port)
    wait_until(lambda: echo.seen == [b"bye"], 10)


@pytest.mark.parametrize("scheme, path", [("http", ""), ("https", "/v1")])
def test_a_websocket_upgrade_passes(user_box, lab, scheme, path):
    site = lab.site(scheme)
    code = f"""
s = tunnel("{site.target}")
if "{scheme}" == "https": s = tls(s, "api.test")
s.sendall(b"GET /v1/websocket HTTP/1.1\\r\\nHost: api.test\\r\\nConnection: Upgrade\\r\\nUpgrade: websocket\\r\\n\\r\\n")
print(head(s)[9:12]); s.sendall(b"\\x81\\x85\\0\\0\\0\\0hello"); print(rest(s))
"""
    result = python(user_box, code, *lab.flags, "--allow-net", site.url + path)
    assert result["stdout"] == "101\nb'\\x01\\x02he\\x80\\x03llo'\n"


def test_fields_that_would_get_round_a_path_rule_are_dropped(user_box, lab):
    site = lab.site("http")
    script = f"curl -s --http2 --proxytunnel -H 'X-Original-URL: /admin' -H 'X_HTTP_Method: PUT' -H 'X-Kept: 1' {site.url}/v1"
    assert user_box.out(script, *lab.flags, "--allow-net", site.url + "/v1") == "hello\n"
    assert set(site.seen[0].headers) == {"Host", "User-Agent", "Accept", "X-Kept"}


def test_http2_passes_through_a_closed_tunnel(user_box, lab):
    require("node")
    port = free_port()
    server = """const read = require("fs").readFileSync;
require("http2").createSecureServer({key: read("site.key"), cert: read("site.pem")}, (q, r) => r.end(q.httpVersion))
    .listen(+process.argv[1], "127.0.0.1")"""
    lab.run("node", "-e", server, port, cwd=lab.certificates)
    wait_until(lambda: is_listening(port))
    assert user_box.out(f"curl -sS --http2 https://api.test:{port}", *lab.flags, "--allow-net", f"api.test:{port}") == "2.0"


def test_the_commands_own_servers_need_no_rule(box):
    code = """
import http.server, subprocess, threading
for port in 1080, 3128, 8000, 8080:
    server = http.server.HTTPServer(("", port), http.server.SimpleHTTPRequestHandler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
for host in "localhost", "127.0.0.1", "127.0.0.2", "0.0.0.0", "app.localhost", socket.gethostname():
    subprocess.run(["curl", "-sSf", f"http://{host}:8080/"], check=True)
"""
    result = python(box, code)
    assert (result["denials"], result["notices"]) == ([], "")


def test_the_gates_own_listeners_are_not_taken_for_the_commands(user_box):
    code = "import socket, sys; socket.gethostbyname('api.test'); s = socket.create_server(('', 8000)); sys.stdin.read()"
    with user_box.start("--allow-net", "api.test", "--", "python3", "-c", code, stdin=subprocess.PIPE) as run:
        assert "port 8000 is open inside" in run.stderr.readline()


def test_a_host_port_is_the_only_way_to_the_hosts_loopback(box, lab):
    site, other = lab.site("http"), lab.site("http")
    direct, asked = f"curl -s localhost:{site.port}", f"curl -s --noproxy '' localhost:{site.port}"
    denied = shell(box, f"{direct}; {asked}")
    assert hints(denied) == [f"--host-port {site.port}"] and not site.seen
    script = f"{direct}; {asked}; curl -s localhost:{other.port}; curl -sf --noproxy '' 127.0.0.1:{other.port}; true"
    assert box.out(script, "--host-port", site.port) == "hello\n" * 2 and not other.seen


def test_a_url_rule_for_localhost_reaches_the_host(user_box, lab):
    site = lab.site("http")
    script = f"{STATUS} localhost:{site.port}/v1; {STATUS} 127.0.0.1:{site.port}/v1; {STATUS} localhost:{site.port}/v2"
    assert user_box.out(script, "--allow-net", f"http://localhost:{site.port}/v1") == "200 200 403 "


def test_a_published_port_is_reached_from_the_host(box, lab):
    port = free_port()
    code = """
server = socket.create_server(("127.0.0.1", 8000)); print("ready", flush=True)
s = server.accept()[0]; s.sendall(b"got " + rest(s))
"""
    with box.start("--publish", f"{port}:8000", "--", "python3", "-c", PRELUDE + code) as run:
        assert run.stdout.readline() == "ready\n"
        busy = box.run("--publish", port, "true")
        with socket.create_connection(("127.0.0.1", port), 60) as client:
            client.sendall(b"in")
            client.shutdown(socket.SHUT_WR)
            assert client.makefile("rb").read() == b"got in"
    assert run.returncode == 0 and not is_listening(port)
    assert busy.returncode == 125 and "--publish HOSTPORT:" in busy.stderr


def test_a_unix_socket_is_reached_only_once_granted(box, lab):
    path = box.outside / "service.sock"
    lab.unix_echo(path)
    code = PRELUDE + f"s = socket.socket(socket.AF_UNIX); s.connect('{path}'); s.send(b'x'); s.shutdown(1); print(rest(s))"
    assert box.python(code).returncode != 0
    granted = box.python(code, "--socket", path)
    assert granted.stdout == "b'got x'\n", granted.stderr


@pytest.mark.parametrize("mode", ["cow", "copy", "ro", "rw"])
def test_a_unix_socket_in_the_workspace_is_relayed_at_both_its_paths(box, lab, mode):
    path = box.folder("run") / "service.sock"
    lab.unix_echo(path)
    code = f"""
for path in "{path}", "/workspace/run/service.sock":
    s = socket.socket(socket.AF_UNIX); s.connect(path); s.send(b"x"); s.shutdown(1); print(rest(s))
"""
    result = python(box, code, "--workspace-mode", mode, "--socket", "run/service.sock")
    assert result["stdout"] == "b'got x'\n" * 2


def test_a_socket_that_gives_too_much_is_refused(user_box, lab):
    engine = user_box.outside / "docker.sock"
    lab.unix_echo(engine)
    (user_box.project / "app.sock").symlink_to(engine)
    assert "--allow-sensitive" in user_box.run("--socket", engine, "true").stderr
    assert "symlink out of the workspace" in user_box.run("--socket", "app.sock", "--allow-sensitive", "true").stderr
    assert user_box.run("--socket", engine, "--allow-sensitive", "true").returncode == 0


@pytest.mark.parametrize("proxy_scheme", ["http", "https"])
def test_the_callers_proxy_is_used_and_its_login_stays_outside(user_box, lab, proxy_scheme):
    site, proxy = lab.site(), lab.site(proxy_scheme, handler=CorporateProxy)
    proxy.login = b"me:p@ssword"
    url = f"{proxy_scheme}://me:p%40ssword@127.0.0.1:{proxy.port}"
    flags = [*lab.dns_only, "--ca-file", lab.ca, "-e", "HTTPS_PROXY", "--allow-net", site.url, "--allow-net", "other.test"]
    script = f"curl -sS {site.url}; curl -sS http://other.test/a; curl -s http://denied.test; env"
    output = user_box.out(script, *flags, env={"HTTPS_PROXY": url, "http_proxy": url})
    assert output.startswith("hello\nproxied http://other.test:80/a")
    assert "ssword" not in output and proxy.seen[1].headers["Proxy-Authorization"] not in output
    assert [seen.path for seen in proxy.seen] == [site.target, "http://other.test:80/a"]
    assert "Proxy-Authorization" not in site.seen[0].headers


def test_the_callers_proxy_does_not_lift_the_ban_on_addresses_and_no_proxy_holds(user_box, lab):
    site, proxy = lab.site("http"), lab.site("http", handler=CorporateProxy)
    proxy.login = b"a:b"
    lab.dns.addresses = {"api.test": "127.0.0.1"}
    env, flags = {"http_proxy": f"127.0.0.1:{proxy.port}"}, [*lab.dns_only, "--allow-net", site.target]
    assert user_box.out(f"{STATUS} {site.url}", *flags, env=env) == "403 " and not proxy.seen
    flags += ["--allow-net", f"127.0.0.1:{site.port}"]
    assert "answered 407" in user_box.out(f"curl -s {site.url}", *flags, env=env)
    assert user_box.out(f"curl -s {site.url}", *flags, env={**env, "no_proxy": "x.org, .test"}) == "hello\n"


@pytest.mark.parametrize("key", ["requests", "requests_per_minute"])
def test_requests_are_counted_inside_one_tls_connection(user_box, lab, key):
    site = lab.site()
    script, flags = f"curl -s '{site.url}/[1-4]'", [*lab.flags, "--allow-net", site.target]
    limited = shell(user_box, script, *flags, "--set", f"limits.{key}=2")
    assert len(site.seen) == 2 and hints(limited) == [f"--set limits.{key}=4"]
    assert user_box.out(script, *flags, *hints(limited)[0].split()) == "hello\n" * 4


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_the_limit_on_bytes_cuts_a_transfer(user_box, lab, scheme):
    site = lab.site(scheme)
    script, flags = f"curl -s {site.url}/bytes?1536000 | wc -c", [*lab.flags, "--allow-net", site.target]
    limited = shell(user_box, script, *flags, "--set", "limits.net_bytes=1M")
    assert 0 < int(limited["stdout"]) < 1 << 20 and hints(limited) == ["--set limits.net_bytes=2M"]
    assert user_box.out(script, *flags, *hints(limited)[0].split()) == "1536000\n"


def test_the_limit_on_bandwidth_is_shared_by_all_connections(user_box, lab):
    site = lab.site()
    script = f"for i in 1 2 3 4; do curl -s {site.url}/bytes?256000 & done | wc -c"
    result = shell(user_box, script, *lab.flags, "--allow-net", site.target, "--set", "limits.net_rate=1M")
    assert result["stdout"] == "1024000\n" and result["usage"]["wall_ms"] > 850


def test_a_raw_connection_counts_as_one_request(user_box, lab):
    echo = lab.echo(b"hi")
    code = f"print([socket.create_connection(('api.test', {echo.port})).recv(2) for _ in range(3)])"
    result = python(user_box, code, *lab.pinned, "--allow-net", echo.target, "--set", "limits.requests=2")
    assert result["stdout"] == "[b'hi', b'hi', b'']\n" and hints(result) == ["--set limits.requests=4"]


def test_connections_beyond_the_cap_are_closed(user_box, lab):
    echo = lab.echo(b"hi")
    code = f"held = [socket.create_connection(('localhost', {echo.port})) for _ in range(5)]; print([len(s.recv(2)) for s in held])"
    result = python(user_box, code, "--host-port", echo.port, "--set", "limits.connections=3")
    assert result["stdout"] == "[2, 2, 2, 0, 0]\n" and hints(result) == ["--set limits.connections=6"]


def test_an_abandoned_request_makes_room_at_the_cap(user_box, lab):
    site = lab.site("http")
    script = f"curl -so /dev/null -m 0.5 {site.url}/events; sleep 0.6; curl -sS {site.url}"
    flags = [*lab.pinned, "--allow-net", site.target, "--set", "limits.connections=1"]
    assert user_box.out(script, *flags) == "hello\n"
    site.released.set()


def test_five_hundred_connections_hold_at_once(user_box, lab):
    site = lab.site("http")
    code = f"""
held = [tunnel("{site.target}") for _ in range(500)]
for s in held: s.sendall(b"GET / HTTP/1.1\\r\\nHost: api.test\\r\\n\\r\\n")
print(sum(" 200 " in head(s) for s in held))
"""
    assert python(user_box, code, *lab.pinned, "--allow-net", site.target)["stdout"] == "500\n"


def test_clients_that_hang_up_at_any_point_leave_the_gate_serving(user_box, lab):
    plain, secure = lab.site("http"), lab.site()
    code = f"""
import struct
post = b"POST /echo HTTP/1.1\\r\\nHost: api.test\\r\\nTransfer-Encoding: chunked\\r\\n\\r\\n2\\r\\nhi\\r\\n0\\r\\n\\r\\n"
socks = b"\\5\\1\\0\\5\\1\\0\\3\\10api.test" + struct.pack("!H", {plain.port})
connect = b"CONNECT {plain.target} HTTP/1.1\\r\\n\\r\\n"
opened = lambda: tls(tunnel("{secure.target}"), "api.test")
context = ssl.create_default_context(); ssl.create_default_context = lambda: context
for start, text in (proxy, socks + post), (proxy, connect + post), (opened, post), (proxy, connect + b"\\26\\3\\1\\0\\4\\1\\0\\0\\0"):
    for size in range(len(text) + 1):
        with start() as s:
            s.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", size % 2, 0))
            s.sendall(text[:size])
s = opened(); s.sendall(post); print(head(s)[9:12])
"""
    flags = [*lab.flags, "--allow-net", plain.target, "--secret", f"T@{secure.target}"]
    result = python(user_box, code, *flags, env={"T": "some-token"})
    assert (result["stdout"], result["notices"]) == ("200\n", "")


def test_a_refusal_that_comes_before_the_body_reaches_the_client(user_box, lab):
    class Refuses(Site):
        def do_PUT(self):
            self.reply(b"too large", 413, [("Connection", "close")])

        def handle_expect_100(self):
            return True

    site = lab.site(handler=Refuses)
    script = f"head -c 5000000 /dev/zero > big; curl -sS --expect100-timeout 100 -T big {site.url}/v1/a"
    assert user_box.out(script, *lab.flags, "--allow-net", site.url + "/v1") == "too large"


def test_a_silent_connection_is_closed(user_box):
    assert python(user_box, "print(rest(proxy()))", "--set", "limits.net_idle=100ms")["stdout"] == "b''\n"


def test_an_unreachable_server_is_a_502_and_no_denial(user_box, lab):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        target = f"api.test:{closed.getsockname()[1]}"
        result = shell(user_box, f"curl -si {target}", *lab.pinned, "--allow-net", target)
    assert "502 Bad Gateway" in result["stdout"] and "Connection refused" in result["notices"] and not result["denials"]


def test_net_none_starts_nothing(box):
    script = "env | grep -ci proxy; cat /proc/net/tcp /proc/net/udp | grep -c :; true"
    assert box.out(script, "--net", "none") == "0\n0\n"
    assert box.out(script).split()[1] == "2"


@pytest.mark.parametrize(
    "flags, cause",
    [
        ("--net none --allow-net a.test", "--net allowlist"),
        ("-p low --host-port 8000", "--isolation namespace"),
        ("--allow-net *", "--net public"),
        ("--allow-net a.test:http", "1 to 65535"),
        ("--allow-net https://me:hunter2@a.test", "--secret"),
        ("--resolve a.test", "HOST=ADDRESS"),
        ("--publish 0", "not a port"),
        ("--publish 8000:61080", "leads out again"),
        ("--socket /etc/passwd", "not a socket"),
        ("--ca-file /etc/passwd", "PEM"),
        ("--ca-file missing.pem", "No such file"),
    ],
)
def test_a_setting_that_cannot_work_refuses_the_run(user_box, flags, cause):
    done = user_box.run(*flags.split(), "--", "true")
    assert done.returncode == 125 and cause in done.stderr and "hunter2" not in done.stderr


def test_add_on_profiles_add_their_hosts_and_change_nothing_else(user_box):
    def shown(*flags):
        return set(user_box.agentbox("profile", "show", "-p", "medium", *flags).stdout.splitlines())

    added, managers = sorted(line for line in shown("-p", "pypi", "-p", "github") - shown() if not line.startswith("#"))
    assert managers == 'managers = ["pypi"]'
    assert added.startswith("allow = ") and "pypi" in added and "github" in added
