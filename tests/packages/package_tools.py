"""The tools that scripts/test-packages has installed."""

import contextlib
import ipaddress
import os
import shutil
import socket
from pathlib import Path

import pytest

TOOLS = Path(os.environ["AGENTBOX_PACKAGE_TOOLS"])
FOLDERS = [TOOLS / "node/node_modules/.bin", TOOLS / "python/bin", TOOLS / "gradle/bin"]


@pytest.fixture
def tools(root_box):
    """A caller with an empty home, who has every tool, and trusts what this machine does."""
    box = root_box
    box.env["PATH"] = ":".join(map(str, [*FOLDERS, Path(shutil.which("cargo")).parent, box.env["PATH"]]))
    box.env["RUSTUP_HOME"] = os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup"))
    box.env.update({name: value for name, value in os.environ.items() if name in ("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS")})
    box.with_tools = ["--ro", TOOLS, "--ro", Path(shutil.which("cargo")).parent]
    return box


def pins_for(*hosts):
    """Some machines reach the public registries through a cache, to whose private address their names lead."""
    addresses = {}
    for host in hosts:
        with contextlib.suppress(socket.gaierror):  # the machine's tools then do without it
            addresses[host] = socket.gethostbyname(host)
    return [f"--resolve={host}={address}" for host, address in addresses.items() if not ipaddress.ip_address(address).is_global]
