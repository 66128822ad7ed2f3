"""Opening TLS changes nothing else: clients get from an opened connection what they get from a closed one."""

import shlex
import socketserver
import subprocess

import pytest
from harness import PATIENCE, require
from image_support import link, make_root, snapshot
from nesting_support import inner
from network_lab import PRELUDE, CorporateProxy, certificates, hints, lab  # noqa: F401

SECRET = "real/secret+0123456789"
ENV = {"TOKEN": SECRET}
CHUNKS = b"2\r\nhi\r\n0\r\n\r\n"
LENGTH = b"Content-Length: 2\r\n\r\nhi"
OK = b"HTTP/1.1 200 OK\r\n"
REPLIES = {
    "plain": OK + LENGTH,
    "no-reason": b"HTTP/1.1 200\r\n" + LENGTH,
    "blank-reason": b"HTTP/1.1 200 \r\n" + LENGTH,
    "spaced-status": b"HTTP/1.1  200  OK\r\n" + LENGTH,
    "latin-reason": b"HTTP/1.1 200 \xe7a\x01 va\r\n" + LENGTH,
    "odd-status": b"HTTP/1.1 999 Mine\r\n" + LENGTH,
    "bare-lf": b"HTTP/1.1 200 OK\nX-Kept: a\nContent-Length: 2\n\nhi",
    "folded": OK + b"X-Kept: a\r\n " + b"b" * 5000 + b"\r\n" + LENGTH,
    "empty-value": OK + b"X-Other:\r\nX-Kept:a\r\n" + LENGTH,
    "utf8-value": OK + b"X-Kept: \xc3\xa9\r\n" + LENGTH,
    "control-value": OK + b"X-Other: a\x01b\r\n" + LENGTH,
    "odd-names": OK + b"X-Other : a\r\nX (y): b\r\n" + LENGTH,
    "odd-connection": OK + b"Connection: keep-alive; timeout=5\r\n" + LENGTH,
    "long-value": OK + b"X-Other: " + b"a" * 50_000 + b"\r\n" + LENGTH,
    "two-lengths": OK + b"Content-Length: 2\r\n" + LENGTH,
    "length-and-chunks": OK + b"Content-Length: 2\r\nTransfer-Encoding: chunked\r\n\r\n" + CHUNKS,
    "identity": OK + b"Transfer-Encoding: identity\r\n" + LENGTH,
    "old-chunks": b"HTTP/1.0 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n" + CHUNKS,
    "padded-chunks": OK + b"Transfer-Encoding: Chunked\r\n\r\n0002  \r\nhi\r\n0;x\r\n\r\n",
    "bare-lf-chunks": OK + b"Transfer-Encoding: chunked\r\n\r\n2\nhi\n0\n\n",
    "unframed": b"HTTP/1.0 200 OK\r\n\r\nhi",
    "too-long": OK + LENGTH + b"more",
    "interim": b"HTTP/1.1 100\r\n\r\nHTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" + OK + LENGTH,
    "no-content": b"HTTP/1.1 204\r\n\r\n",
    "not-modified": b"HTTP/1.1 304 Not Modified\r\nContent-Length: 9\r\n\r\n",
    "no-body": OK + b"Content-Length: 0\r\n\r\n",
    "large": OK + b"Content-Length: 300000\r\n\r\n" + b"a" * 300_000,
    "cut-body": OK + b"Content-Length: 300000\r\n\r\nhi",
    "cut-chunks": OK + b"Transfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n",
}


class Canned(socketserver.StreamRequestHandler):
    def handle(self):
        if request := b"".join(iter(lambda: self.rfile.readline().strip(), b"")):
            self.wfile.write(REPLIES[request.split()[1].decode().rsplit("/", 1)[1]])
            self.connection.unwrap()


def grants(site):
    """The first leaves TLS closed."""
    return [f"--allow-net={site.target}", f"--allow-net={site.url}/v1", f"--secret=TOKEN@{site.target}"]


def test_curl_sees_the_same_of_every_reply_that_it_accepts(user_box, lab):
    site = lab.site(handler=Canned)
    seen = "%{http_code} %header{x-kept}"
    script = f"""for name in {" ".join(REPLIES)}; do
    curl -s -o body -w "$name %{{exitcode}} {seen} " {site.url}/v1/$name | tr -s ' '; cksum < body; : > body; done"""
    env = {**ENV, "SSL_CERT_FILE": str(lab.ca)}  # each curl would load the distribution's whole bundle
    closed, *opened = (user_box.out(script, *lab.pinned, grant, env=env).splitlines() for grant in grants(site))
    assert [line.split()[0] for line in closed if line.split()[1] != "0"] == ["cut-body", "cut-chunks"]
    for lines in opened:
        assert [line[:80] for line in set(lines) ^ set(closed)] == []


def test_content_length_is_kept_and_stays_true_when_a_secret_is_replaced(user_box, lab):
    def padded_echo(request):
        request.reply(request.headers["Authorization"].encode().ljust(int(request.path[1:]), b"."))
        return True

    site = lab.site(app=padded_echo)
    script = f"""echo $TOKEN; for size in 100 1000000; do curl -sS -o body -H "Authorization: $TOKEN" \\
    -w '%header{{content-length}} %{{size_download}} ' {site.url}/$size; tr -d . < body; echo; done"""
    placeholder, short, long = user_box.out(script, *lab.flags, grants(site)[2], env=ENV).splitlines()
    size = str(100 - len(SECRET) + len(placeholder))
    assert short.split() == [size, size, placeholder]
    assert long.split() == ["1000000", "1000000", placeholder[: len(SECRET)]]


@pytest.mark.parametrize("framing", ["chunks", "length"])
@pytest.mark.parametrize("piece", ["tick1", '{"n":1}', "..."])
def test_a_stream_without_newlines_arrives_as_it_is_sent(user_box, lab, piece, framing):
    def stream(request):
        def pieces():
            yield piece.encode()
            yield b"early" if request.server.released.wait(PATIENCE) else b"stuck"

        if request.path == "/release":
            return False
        if framing == "chunks":
            request.reply_in_chunks(pieces())
        else:
            request.wfile.write(OK + b"Content-Length: %d\r\n\r\n" % (len(piece) + 5))
            request.wfile.writelines(pieces())
        return True

    site = lab.site(app=stream)
    script = f"curl -sN {site.url} | (head -c {len(piece)}; curl -s {site.url}/release; cat)"
    assert user_box.out(script, *lab.flags, grants(site)[2], env=ENV) == piece + "early"


def test_what_follows_an_echoed_secret_does_not_wait_for_what_the_secret_holds(user_box, lab):
    """SECRET has its first two characters in its middle too. A wait would tell that, and where."""

    def stream(request):
        def pieces():
            yield request.headers["Authorization"].encode() + b"......."
            yield b"early" if request.server.released.wait(PATIENCE / 2) else b"stuck"

        if request.path == "/release":
            return False
        request.reply_in_chunks(pieces())
        return True

    site = lab.site(app=stream)
    script = f"""echo $TOKEN; curl -sN -H "Authorization: $TOKEN" {site.url} |
    (head -c $((${{#TOKEN}} + 7)); curl -s {site.url}/release; cat)"""
    placeholder, output = user_box.out(script, *lab.flags, grants(site)[2], env=ENV).splitlines()
    assert output == placeholder + ".......early"


def test_compressed_grpc_messages_in_base64_are_withheld_where_a_secret_applies(user_box, lab):
    def web_text(request):
        fields = f"Content-Type: application/grpc-web-text\r\ngrpc-encoding: {request.path[1:]}\r\n"
        request.wfile.write(OK + fields.encode() + LENGTH)
        return True

    site = lab.site(app=web_text)
    output = user_box.out(f"curl -sS {site.url}/identity {site.url}/gzip", *lab.flags, grants(site)[2], env=ENV)
    assert output.startswith("hiagentbox: a response is withheld")


def test_a_registrys_token_that_the_gate_adds_cannot_be_fetched_in_ranges(user_box, lab):
    site = lab.site()
    env = {"PIP_INDEX_URL": f"https://me:token-0123456789@{site.target}/simple"}
    for flags in ["-p", "pypi"], [grants(site)[1].replace("/v1", "/simple")]:
        user_box.out(f"curl -sS -r 0-3 {site.url}/simple/a", *lab.flags, *flags, env=env)
    assert [("Authorization" in seen.headers, seen.headers["Range"]) for seen in site.seen] == [(True, None), (False, "bytes=0-3")]


def test_clients_that_read_only_the_systems_certificates_trust_the_gate(box, lab):
    require("wget", "/usr/lib/apt/apt-helper")
    site = lab.site()
    code = f"""import ssl, urllib.request as u
print(u.urlopen("{site.url}/v1", context=ssl.create_default_context(capath="/etc/ssl/certs")).read().decode(), end="")"""
    script = f"""set -e; bare="env -i https_proxy=$https_proxy"; $bare wget -qO- {site.url}/v1; $bare curl -sS {site.url}/v1
    $bare /usr/lib/apt/apt-helper -qq download-file {site.url}/v1 "$HOME/got" > /dev/null; cat "$HOME/got"
    $bare python3 -c {shlex.quote(code)}; grep -c BEGIN /etc/ssl/certs/ca-certificates.crt; ls /etc/ssl/certs | wc -l"""
    count = "grep -c BEGIN /etc/ssl/certs/ca-certificates.crt; ls /etc/ssl/certs | wc -l"
    before = [int(number) for number in box.out(count).split()]
    for added, grant in enumerate(grants(site)[:2], 1):  # the lab's authority, and then the gate's too
        assert box.out(script, *lab.flags, grant).split() == ["hello"] * 4 + [str(number + added) for number in before]


def test_an_images_certificates_are_added_to_and_its_files_stay_as_they_are(box, lab):
    root = make_root(box)
    box.write(root / "etc/ssl/certs/ca-certificates.crt", "the image's own")
    box.write(root / "etc/ssl/certs/other.pem", "kept\n")
    link(box, root / "etc/ssl/cert.pem", "certs/ca-certificates.crt")
    before = snapshot(root)
    script = "cd /etc/ssl; cat certs/other.pem cert.pem certs/ca-certificates.crt certs/*.0"
    output = box.out(script, "--rootfs", root, "--allow-net", "https://api.test/v1")
    authority = output[output.rindex("-----BEGIN") :]
    assert output == "kept\n" + f"the image's own\n{authority}" * 2 + authority and snapshot(root) == before


def test_an_intermediate_authority_can_be_the_one_that_is_trusted(user_box, lab):
    folder = user_box.outside
    common = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    for arguments in (
        f"-subj /CN=middle -keyout middle.key -out middle.pem -CA {lab.ca} -CAkey {lab.certificates}/ca.key",
        "-subj /CN=leaf -keyout leaf.key -out leaf.pem -CA middle.pem -CAkey middle.key -addext subjectAltName=DNS:api.test",
    ):
        subprocess.run(f"{common} {arguments}".split(), cwd=folder, check=True, capture_output=True)
    site, sibling = lab.site(), lab.site()
    site.tls.load_cert_chain(folder / "leaf.pem", folder / "leaf.key")
    flags = [*lab.pinned, "--ca-file", folder / "middle.pem", "--allow-net", f"{sibling.url}/v1"]
    for grant in grants(site):
        assert user_box.out(f"curl -sS {site.url}/v1", *flags, grant, env=ENV) == "hello\n"
    assert "cannot verify" in user_box.out(f"curl -sS {sibling.url}/v1", *flags)


def test_an_authority_that_the_caller_gives_to_one_client_is_not_lost(user_box, lab):
    site = lab.site()
    for grant in grants(site):
        assert user_box.out(f"curl -sS {site.url}/v1", *lab.pinned, grant, env={**ENV, "CURL_CA_BUNDLE": str(lab.ca)}) == "hello\n"


def test_the_trailers_of_a_request_pass_unless_a_rule_would_miss_them(user_box, lab):
    class Records(socketserver.StreamRequestHandler):
        def handle(self):
            parts = [b"".join(iter(lambda: self.rfile.readline().strip(), b"")) for _ in ("head", "body")]
            if parts[0]:
                self.server.seen.append(parts[1])
                self.wfile.write(OK + LENGTH)

    site = lab.site(handler=Records)
    code = f"""{PRELUDE}s = tls(tunnel("{site.target}"), "api.test")
s.sendall(b"PUT /v1 HTTP/1.1\\r\\nHost: api.test\\r\\nTransfer-Encoding: chunked\\r\\n\\r\\n0\\r\\nX-Sum: 1\\r\\n\\r\\n"); head(s)"""
    for flags in [grants(site)[0], "--set", "limits.requests=9"], [grants(site)[1]]:
        assert user_box.python(code, *lab.flags, *flags).returncode == 0
    assert site.seen == [b"0X-Sum: 1", b"0"]


def test_a_server_learns_that_its_client_has_left_a_silent_stream(user_box, lab):
    def wait_for_hang_up(request):
        if request.path == "/v1/after":
            request.reply(b"left" if request.server.released.wait(PATIENCE) else b"stuck")
        else:
            request.wfile.write(OK + b"\r\n")
            if request.rfile.read(1) == b"":
                request.server.released.set()
        return True

    site = lab.site(app=wait_for_hang_up)
    code = f"""{PRELUDE}import urllib.request as u
u.urlopen("{site.url}/v1").close(); print(u.urlopen("{site.url}/v1/after").read())"""
    assert user_box.python(code, *lab.flags, grants(site)[1]).stdout == "b'left'\n"


@pytest.mark.parametrize("greeting", [b"", b"* OK ready\n"])
def test_another_protocol_over_tls_passes_under_a_request_limit_and_counts_as_one(user_box, lab, greeting):
    class Mail(socketserver.StreamRequestHandler):
        def handle(self):
            self.wfile.write(greeting)
            self.wfile.write(self.rfile.readline().upper())

    site = lab.site(handler=Mail)
    code = f"""{PRELUDE}
for _ in range(2):
    s = tls(tunnel("{site.target}"), "api.test")
    try: s.recv({len(greeting)}); s.sendall(b"a noop\\n"); print(rest(s))
    except OSError: print(b"")"""
    result = user_box.result(*lab.flags, grants(site)[0], "--set", "limits.requests=1", "--", "python3", "-c", code)
    assert result["stdout"] == "b'A NOOP\\n'\nb''\n" and hints(result) == ["--set limits.requests=2"]


WEBSOCKET_SERVER = """
import asyncio, ssl, websockets
async def echo(socket, *_):
    async for message in socket:
        await socket.send(socket.request_headers["Authorization"] if message == "login" else message)
async def main():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER); context.load_cert_chain("site.pem", "site.key")
    async with websockets.serve(echo, "127.0.0.1", 0, ssl=context, subprotocols=["chat"]) as server:
        print(server.sockets[0].getsockname()[1], flush=True); await asyncio.Future()
asyncio.run(main())
"""


def test_a_real_websocket_client_sees_the_same(user_box, lab):
    server = lab.run("/usr/bin/python3", "-c", WEBSOCKET_SERVER, cwd=lab.certificates, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    target = f"api.test:{int(server.stdout.readline())}"
    code = f"""
import asyncio, os, websockets
async def main():
    login = os.getenv("TOKEN", "none")
    async with websockets.connect("wss://{target}/v1", subprotocols=["chat"], extra_headers={{"Authorization": login}}) as socket:
        for message in "", "re", "é" * 200_000, os.urandom(300_000):
            await socket.send(message); assert await socket.recv() == message
        await socket.send(["in ", "pieces"]); await (await socket.ping(b"there?")); print(await socket.recv())
        await socket.send("login"); assert await socket.recv() == login
    print(socket.subprotocol, socket.close_code)
asyncio.run(main())
"""
    for grant in f"--allow-net={target}", f"--allow-net=https://{target}/v1", f"--secret=TOKEN@{target}":
        done = user_box.run(*lab.flags, grant, "--", "/usr/bin/python3", "-c", code, env=ENV)
        assert done.stdout == "in pieces\nchat 1000\n", done.stderr


@pytest.mark.parametrize("route", ["", "--noproxy '*'"])
def test_the_hint_for_a_secret_on_another_port_leads_to_success(user_box, lab, route):
    site = lab.site()
    command = [*lab.flags, "--secret", "TOKEN@api.test"], ["--", "sh", "-c", f'curl -s {route} -H "Authorization: $TOKEN" {site.url}']
    denied = user_box.result(*command[0], *command[1], env=ENV)
    assert not site.seen
    assert user_box.result(*command[0], *shlex.split(hints(denied)[0]), *command[1], env=ENV)["stdout"] == "hello\n"
    assert site.seen[0].headers["Authorization"] == SECRET


def test_a_nested_deny_rule_on_an_address_is_not_missed_by_a_name(user_box, lab):
    site = lab.site()
    runs = [inner(f"curl -s {site.url}", "--allow-net", site.target, "--deny-net", f"127.0.0.1:{port}") for port in (site.port, 1)]
    done = user_box.sh("; ".join(runs), *lab.flags, "--allow-net", site.target)
    assert done.stdout == "hello\n" and len(site.seen) == 1 and "move that rule to the outer sandbox" in done.stderr


def test_an_unusable_all_proxy_fails_only_what_would_go_through_it(user_box, lab):
    site, plain, proxy = lab.site(), lab.site("http"), lab.site("http", handler=CorporateProxy)
    proxy.login, lab.dns.addresses = b"a:b", {"other.test": "127.0.0.1"}
    flags = [*lab.dns_only, "--ca-file", lab.ca, "--allow-net", site.url]
    flags += ["--allow-net", f"other.test:{plain.port}", "--allow-net", f"127.0.0.1:{plain.port}"]
    env = {"all_proxy": f"socks5://127.0.0.1:{proxy.port}"}
    refused = user_box.run(*flags, "true", env=env)
    assert refused.returncode == 125 and "all_proxy does not name an HTTP proxy" in refused.stderr
    env["https_proxy"] = f"http://a:b@127.0.0.1:{proxy.port}"
    output = user_box.out(f"curl -sS {site.url} http://other.test:{plain.port}", *flags, env=env)
    assert output.startswith("hello\n") and "set http_proxy" in output and not plain.seen
