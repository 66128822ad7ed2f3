"""A private registry on loopback, with a login, a path prefix and an authority of its own."""

import base64
import contextlib
import json
import urllib.parse

import pytest

TOKEN = "registry-token-0123456789"
BASIC = "Basic " + base64.b64encode(f"me:{TOKEN}".encode()).decode()
LOGINS = {TOKEN, f"Bearer {TOKEN}", BASIC}


class Registry:
    """Serves `files` below /team to whoever has the token, and accepts any upload from anyone."""

    def __init__(self, lab, scheme="https"):
        self.files = {}
        self.headers = {}
        self.redirects = {}
        self.answers = {}  # to other methods than GET and HEAD
        self.site = lab.site(scheme, app=self.serve)
        self.url = f"{self.site.url}/team"
        self.ca = lab.ca
        # The name has a loopback address, which no flag grants.
        lab.dns.addresses["api.test"] = "127.0.0.1"
        self.flags = lab.dns_only
        self.grant = ["--allow-net", self.site.target]

    def serve(self, request):
        path = urllib.parse.unquote(urllib.parse.urlsplit(request.path).path).removeprefix("/team/")
        if request.command not in ("GET", "HEAD"):
            request.reply(json.dumps(self.answers.get(path, {})).encode(), headers=[("Content-Type", "application/json")])
        elif request.headers["Authorization"] not in LOGINS:
            request.reply(b"", 401, [("WWW-Authenticate", 'Basic realm="team"')])
        elif path in self.redirects:
            request.reply(b"", 302, [("Location", self.redirects[path])])
        elif path in self.files:
            body = self.files[path]
            kind = "text/html" if path.endswith("/") else "application/json" if isinstance(body, dict) else "application/octet-stream"
            body = json.dumps(body) if isinstance(body, dict) else body
            headers = {"Content-Type": kind, "Cache-Control": "max-age=3600", "ETag": '"1"', **self.headers.get(path, {})}
            request.reply(body.encode() if isinstance(body, str) else body, headers=headers.items())
        else:
            request.reply(b"", 404)
        return True

    def add_folder(self, folder, below=""):
        self.files.update({below + str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*") if file.is_file()})

    def uploads(self):
        return [seen for seen in self.site.seen if seen.method not in ("GET", "HEAD") and "/security/" not in seen.path]

    def downloads(self, ending):
        return [seen for seen in self.site.seen if seen.method == "GET" and seen.path.endswith(ending)]


@pytest.fixture
def registry(lab):
    return Registry(lab)


def out_without_token(box, line, flags):
    """What `line` prints, in a sandbox that has the token neither in a variable nor in a file that was made for the tools."""
    search = "env; find /etc/apt /etc/pip.conf /etc/uv /etc/conda /.cargo /agentbox -type f -exec cat {} + 2>/dev/null | tr -cd '\\n -~'"
    seen, _, printed = box.out(f"{search}; echo =printed=; {line}", *flags).partition("=printed=\n")
    assert "api.test" in seen and TOKEN not in seen and BASIC.split()[1] not in seen
    return printed


def check_add_on(box, registry, profile, install, package, publish, prints="hello\n"):
    """What each add-on promises. `package` is how the path of the download ends."""
    flags = ["-p", profile, *registry.flags]
    assert box.out(install, *flags) == prints
    assert len(registry.downloads(package)) == 1
    assert out_without_token(box, install, flags) == prints
    assert len(registry.downloads(package)) == 1, "the second run has it cached"

    refused = box.result(*flags, "--", "sh", "-c", publish)
    assert refused["exit_code"] != 0 and registry.uploads() == []
    assert any(denial["target"].startswith(("PUT ", "POST ")) for denial in refused["denials"]), refused["stderr"]
    granted = box.sh(publish, *flags, *registry.grant)
    assert registry.uploads(), granted.stderr
    assert not any(seen.headers["Authorization"] in LOGINS for seen in registry.uploads()), "the user's token only downloads"


@contextlib.contextmanager
def etc_apt(box, folder):
    """Meanwhile, the box's agentbox finds `folder` at /etc/apt."""
    real = box.binary
    script = f'#!/bin/sh\nexec unshare -m sh -ec \'mount --bind {folder} /etc/apt; exec "$0" "$@"\' {real} "$@"\n'
    box.binary = str(box.write(box.outside / "agentbox", script, mode=0o755))
    try:
        yield
    finally:
        box.binary = real
