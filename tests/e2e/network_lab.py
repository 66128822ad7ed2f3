"""Servers on loopback for the gate to dial. Every name ends in .test, and only the lab's DNS is asked."""

import base64
import contextlib
import gzip
import hashlib
import http.server
import itertools
import socket
import socketserver
import ssl
import struct
import subprocess
import tempfile
import threading
import time
import urllib.parse
from collections import namedtuple
from pathlib import Path

import pytest
from harness import PATIENCE, WORKER, require

Seen = namedtuple("Seen", "method path headers body")
FIRST_PORT, PORTS_A_WORKER = 21000, 100
PORT_OFFSETS = itertools.cycle(range(0, PORTS_A_WORKER, 2))  # Vault also takes the port after its own

# For scripts inside the sandbox.
PRELUDE = """
import os, socket, ssl, sys, time, urllib.parse
socket.setdefaulttimeout(60)
def proxy():
    url = urllib.parse.urlsplit(os.environ["HTTP_PROXY"])
    return socket.create_connection((url.hostname, url.port))
def head(s):
    text = b""
    while not text.endswith(b"\\r\\n\\r\\n") and (byte := s.recv(1)):
        text += byte
    return text.decode()
def tunnel(target):
    s = proxy()
    s.sendall(f"CONNECT {target} HTTP/1.1\\r\\n\\r\\n".encode())
    assert " 200 " in head(s)
    return s
def tls(s, name):
    return ssl.create_default_context().wrap_socket(s, server_hostname=name)
def rest(s):
    return b"".join(iter(lambda: s.recv(65536), b""))
"""


class Threads(socketserver.ThreadingTCPServer):
    daemon_threads = True
    allow_reuse_address = True
    request_queue_size = 1024
    tls = None

    def __init__(self, address, handler):
        self.address_family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        super().__init__(address, handler)

    def finish_request(self, request, address):
        request.settimeout(PATIENCE)
        with contextlib.suppress(OSError):  # the gate cuts connections on purpose
            with self.tls.wrap_socket(request, server_side=True) if self.tls else request as connection:
                super().finish_request(connection, address)


class Site(http.server.BaseHTTPRequestHandler):
    """The last part of the path picks the behaviour. `server.app` may take a request first."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def read_body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while size := int(self.rfile.readline() or b"0", 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def reply(self, body, status=200, headers=(), reason=None):
        self.send_response(status, reason)
        for name, value in [*headers, ("Content-Length", len(body))]:
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def reply_in_chunks(self, pieces, trailer=b""):
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for piece in pieces:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
        self.wfile.write(b"0\r\n" + trailer + b"\r\n")

    def serve(self):
        self.body = self.read_body()
        self.server.seen.append(Seen(self.command, self.path, self.headers, self.body))
        if self.server.app and self.server.app(self):
            return
        url = urllib.parse.urlsplit(self.path)
        self.query = url.query
        self.login = self.headers.get("Authorization", "")
        getattr(self, "route_" + url.path.rsplit("/", 1)[-1], lambda: self.reply(b"hello\n"))()

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = serve

    def route_digest(self):
        self.reply(hashlib.sha256(self.body).hexdigest().encode())

    def route_bytes(self):
        self.reply(bytes(range(256)) * (int(self.query) // 256))

    def route_unframed(self):
        self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\nto the end\n")
        self.close_connection = True

    def route_events(self):
        def events():
            yield b"data: first\n\n"
            self.server.released.wait(PATIENCE)
            yield b"data: second\n\n"

        self.reply_in_chunks(events())

    def route_release(self):
        self.server.released.set()
        self.reply(b"")

    def route_echo(self):
        self.reply(self.login.encode(), headers=[("X-Echo", self.login)], reason=self.login)

    def route_drip(self):
        def letters():
            for letter in self.login:
                time.sleep(0.001)
                yield letter.encode()

        self.reply_in_chunks(letters(), trailer=f"X-Echo: {self.login}\r\n".encode())

    def route_gzip(self):
        halves = self.login[:12], self.login[12:] + " " * 200_000
        self.reply(b"".join(gzip.compress(half.encode()) for half in halves), headers=[("Content-Encoding", "gzip")])

    def route_brotli(self):
        self.reply(self.login[::-1].encode(), headers=[("Content-Encoding", "br")])

    def route_redirect(self):
        self.reply(b"", 302, [("Location", self.query)])

    def route_websocket(self):
        """Answers one short frame with its text and the login, in two fragments."""
        assert self.headers["Upgrade"] == "websocket"
        self.wfile.write(b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n")
        size, mask = self.rfile.read(2)[1] & 127, self.rfile.read(4)
        text = bytes(byte ^ mask[i % 4] for i, byte in enumerate(self.rfile.read(size))) + self.login.encode()
        first, second = text[:-3], text[-3:]
        self.wfile.write(bytes([1, len(first)]) + first + bytes([128, len(second)]) + second)
        self.close_connection = True


class Echo(socketserver.BaseRequestHandler):
    """Sends `server.greeting`, reads to the end, and only then answers with what it read."""

    def handle(self):
        self.request.sendall(self.server.greeting)
        data = b"".join(iter(lambda: self.request.recv(65536), b""))
        self.server.seen.append(data)
        with contextlib.suppress(BrokenPipeError):
            self.request.sendall(b"got " + data)


class CorporateProxy(Site):
    """Wants the login `server.login`, and sends every tunnel to the loopback port that it names."""

    def is_logged_in(self):
        self.server.seen.append(Seen(self.command, self.path, self.headers, b""))
        if self.headers["Proxy-Authorization"] == "Basic " + base64.b64encode(self.server.login).decode():
            return True
        self.reply(b"", 407)

    def do_GET(self):
        if self.is_logged_in():
            self.reply(f"proxied {self.path}\n{self.headers}".encode())

    def do_CONNECT(self):
        def pump(source, sink):
            with contextlib.suppress(OSError):
                while data := source.recv(65536):
                    sink.sendall(data)
                sink.shutdown(socket.SHUT_WR)

        if self.is_logged_in():
            with socket.create_connection(("127.0.0.1", int(self.path.rsplit(":", 1)[1]))) as server:
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
                threading.Thread(target=pump, args=(self.connection, server), daemon=True).start()
                pump(server, self.connection)
        self.close_connection = True


class Dns(socketserver.BaseRequestHandler):
    """Knows the names in `server.addresses`."""

    def handle(self):
        packet, channel = self.request
        labels, at = [], 12
        while packet[at]:
            labels.append(packet[at + 1 : at + 1 + packet[at]].decode())
            at += packet[at] + 1
        self.server.seen.append(".".join(labels))
        address = self.server.addresses.get(".".join(labels))
        record = b""
        if address and packet[at + 2] == 1:
            record = struct.pack("!HHHIH", 0xC00C, 1, 1, 60, 4) + socket.inet_aton(address)
        header = packet[:2] + struct.pack("!5H", 0x8180 if address else 0x8183, 1, bool(record), 0, 0)
        channel.sendto(header + packet[12 : at + 5] + record, self.client_address)


def free_port():
    """For a server that is told its port. No other test can take it meanwhile: the kernel hands out none so low,
    and each worker has its own."""
    for offset in itertools.islice(PORT_OFFSETS, PORTS_A_WORKER):
        port = FIRST_PORT + WORKER * PORTS_A_WORKER + offset
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    pytest.fail("every port of this worker is taken")


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def make_certificates(folder):
    """An authority, and a certificate from it for api.test, other.test and loopback."""
    common = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-days", "2"]
    for arguments in (
        "-subj /CN=lab -keyout ca.key -out ca.pem -addext keyUsage=keyCertSign",
        "-subj /CN=site -keyout site.key -out site.pem -CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE "
        "-addext subjectAltName=DNS:api.test,DNS:other.test,DNS:localhost,IP:127.0.0.1",
    ):
        subprocess.run(common + arguments.split(), cwd=folder, check=True, capture_output=True)


class Lab:
    def __init__(self, certificates, cleanup):
        self.certificates = certificates
        self.cleanup = cleanup
        self.ca = certificates / "ca.pem"
        self.dns = self.start(socketserver.UDPServer(("127.0.0.1", 0), Dns), addresses={})
        self.dns_only = ["--set", f"network.name_servers=127.0.0.1:{self.dns.port}"]
        self.pinned = [*self.dns_only, "--resolve", "*.test=127.0.0.1"]
        self.flags = [*self.pinned, "--ca-file", self.ca]

    def start(self, server, **attributes):
        vars(server).update(seen=[], port=server.server_address[1], **attributes)
        server.target = f"api.test:{server.port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        self.cleanup.callback(server.server_close)
        self.cleanup.callback(server.shutdown)
        return server

    def site(self, scheme="https", app=None, handler=Site, address=("127.0.0.1", 0)):
        server = Threads(address, handler)
        if scheme == "https":
            server.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            server.tls.load_cert_chain(self.certificates / "site.pem", self.certificates / "site.key")
        self.start(server, app=app, released=threading.Event())
        server.url = f"{scheme}://{server.target}"
        return server

    def echo(self, greeting=b""):
        return self.start(Threads(("127.0.0.1", 0), Echo), greeting=greeting)

    def unix_echo(self, path):
        server = socketserver.ThreadingUnixStreamServer(str(path), Echo)
        path.chmod(0o666)
        return self.start(server, greeting=b"")

    def run(self, *argv, **options):
        return self.keep(subprocess.Popen([str(a) for a in argv], stdin=subprocess.DEVNULL, **options))

    def keep(self, process):
        """Ends a process when the test does."""
        self.cleanup.callback(process.communicate)
        self.cleanup.callback(process.terminate)
        return process


@pytest.fixture(scope="session")
def certificates(binary):
    require("openssl", "curl")
    folder = Path(tempfile.mkdtemp(dir=Path(binary).parent))  # where any caller can reach it
    folder.chmod(0o755)
    make_certificates(folder)
    return folder


@pytest.fixture
def lab(certificates):
    with contextlib.ExitStack() as cleanup:
        yield Lab(certificates, cleanup)


def hints(result):
    return [denial["hint"] for denial in result["denials"]]
