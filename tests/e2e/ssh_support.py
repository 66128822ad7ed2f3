"""A caller with OpenSSH set up as developers have it, and servers on loopback for that caller."""

import glob
import os
import shutil
from contextlib import ExitStack

import pytest
from audit_support import records
from harness import ORDINARY_ID, Box, require, wait_until
from network_lab import free_port, is_listening


def give_account(box, name):
    """OpenSSH needs an account, and goes by its home and not by $HOME."""
    libraries = glob.glob("/usr/lib/*/libnss_wrapper.so") + glob.glob("/usr/lib*/libnss_wrapper.so")
    if not libraries:
        pytest.skip("libnss-wrapper is not installed")
    box.env.update(LD_PRELOAD=libraries[0],
                   NSS_WRAPPER_PASSWD=str(box.write(box.outside / "passwd", f"{name}:x:{box.uid}:{box.gid}::{box.home}:/bin/sh\n")),
                   NSS_WRAPPER_GROUP=str(box.write(box.outside / "group", f"{name}:x:{box.gid}:\n")))


class World:
    def __init__(self, box, cleanup):
        self.box, self.cleanup, self.servers = box, cleanup, 0
        give_account(box, "dev")
        self.dot_ssh = box.folder(box.home / ".ssh")
        self.known_hosts = box.write(self.dot_ssh / "known_hosts")

    def keep(self, process):
        self.cleanup.callback(process.communicate)
        self.cleanup.callback(process.terminate)
        return process

    def key(self, name="id_ed25519", options="-t ed25519", passphrase=""):
        self.box.host(f"ssh-keygen -q {options} -N '{passphrase}' -C dev -f {self.dot_ssh / name}")
        return self.dot_ssh / name

    def agent(self, *keys, name="agent"):
        """The socket of an agent that alone holds these keys."""
        socket = self.box.outside / name
        self.keep(self.box.popen("ssh-agent", "-D", "-a", socket)).stdout.readline()
        for key in keys:
            self.box.host(f"ssh-add {key}; rm {key}", env={"SSH_AUTH_SOCK": str(socket)})
        return str(socket)

    def configure(self, text):
        self.box.write(self.dot_ssh / "config", text, 0o600)

    def know(self, line):
        self.known_hosts.write_text(self.known_hosts.read_text() + line.strip() + "\n")

    def server(self, *keys, host_key="-t ed25519", certify="", settings="", is_known=True):
        """An sshd whose one user is git. `certify` is a command that is given the host's public key file."""
        self.servers += 1
        top = self.box.top / f"server{self.servers}"
        top.mkdir()
        server = Box(self.box.binary, top, os.getuid() or ORDINARY_ID)
        give_account(server, "git")
        server.port = free_port()
        server.host(f"ssh-keygen -q {host_key} -N '' -f host")
        server.key = (server.project / "host.pub").read_text()
        server.grant = f"localhost:{server.port}"
        server.login = f"ssh -o BatchMode=yes -p {server.port} git@localhost"
        if certify:
            self.box.host(f"{certify} {self.box.write(self.box.outside / 'host.pub', server.key)}")
            server.write("host-cert.pub", (self.box.outside / "host-cert.pub").read_text())
            settings += f"\nHostCertificate {server.project}/host-cert.pub"
        server.write("authorized", "".join(key.with_suffix(".pub").read_text() for key in keys))
        config = server.write("config", f"""ListenAddress 127.0.0.1:{server.port}
            HostKey {server.project}/host
            AuthorizedKeysFile {server.project}/authorized
            KexAlgorithms curve25519-sha256
            StrictModes no
            PidFile none
            PasswordAuthentication no
            {settings}\n""")
        daemon = self.keep(server.popen(shutil.which("sshd", path="/usr/sbin:/usr/bin"), "-D", "-E", top / "log", "-f", config))
        wait_until(lambda: daemon.poll() is not None or is_listening(server.port))
        assert daemon.poll() is None, (top / "log").read_text()
        if is_known:
            self.know(f"[localhost]:{server.port} {server.key}")
        return server

    def sign_with(self, key):
        self.box.host(f"""git config --global user.name Dev; git config --global user.email dev@example.test
            git config --global gpg.format ssh; git config --global user.signingKey '{key}'; git init -q""")


def make_world(box):
    require("ssh", "sshd", "git")
    with ExitStack() as cleanup:
        yield World(box, cleanup)
    wait_until(lambda: not list(box.home.glob(".local/state/agentbox/run/ssh-*")))


@pytest.fixture
def world(box):
    yield from make_world(box)


@pytest.fixture
def user_world(user_box):
    yield from make_world(user_box)


def signatures(box):
    return [record for record in records(box) if record["event"] == "signature"]
