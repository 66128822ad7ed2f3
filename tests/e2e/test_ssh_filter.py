"""The sandbox's ssh agent, asked directly for what ssh and git would never ask."""

import base64
import json
import os
import socket
import struct
import subprocess

from audit_support import log_of
from processes import children, read, status_of
from ssh_support import signatures, user_world  # noqa: F401
from test_gate_process import inject, needs_root

FAILURE, SIGNED = 5, 14
# Each conversation is a connection. Prints the number of each one's last answer.
CLIENT = """
import json, os, socket, sys
def talk(messages):
    with socket.socket(socket.AF_UNIX) as agent:
        agent.connect(os.environ["SSH_AUTH_SOCK"])
        for message in messages:
            agent.sendall(bytes.fromhex(message))
            answer = agent.recv(65536)
        return answer[4] if answer else None
print(json.dumps({name: talk(messages) for name, messages in json.load(sys.stdin).items()}))
"""


def string(*parts):
    return b"".join(struct.pack(">I", len(part)) + part for part in parts)


def blob(key):
    return base64.b64decode(key.with_suffix(".pub").read_text().split()[1])


def sign(key, data):
    return string(b"\x0d" + string(blob(key), data) + bytes(4))


def login(session, key, service=b"ssh-connection", host=None):
    method = b"publickey-hostbound-v00@openssh.com" if host else b"publickey"
    return (string(session) + b"\x32" + string(b"git", service, method) + b"\x01" + string(b"ssh-ed25519", blob(key))
            + (string(blob(host)) if host else b""))


def sshsig(namespace=b"git", digest=bytes(64)):
    return b"SSHSIG" + string(namespace, b"", b"sha512", digest)


def answers(box, conversations, *flags):
    script = json.dumps({name: [message.hex() for message in messages] for name, messages in conversations.items()})
    done = box.python(CLIENT, *flags, input=script)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_the_agent_signs_only_a_login_of_the_proven_session_or_a_git_object(user_world):
    box = user_world.box
    host, stranger, mine, signing = (user_world.key(name) for name in ["host", "stranger", "mine", "signing"])
    servers = user_world.agent(host, stranger, name="servers")
    box.env["SSH_AUTH_SOCK"] = user_world.agent(mine, signing)
    user_world.know(f"forge.test {host.with_suffix('.pub').read_text()}")
    user_world.configure(f"IdentitiesOnly yes\nIdentityFile {mine}\n")
    user_world.sign_with(f"{signing}.pub")
    session, other = b"s" * 32, b"o" * 32

    def bind(key=host, signer=host, signed=session, forwarding=b"\0"):
        with socket.socket(socket.AF_UNIX) as agent:
            agent.connect(servers)
            agent.sendall(sign(signer, signed))
            signature = agent.recv(4096)[9:]
        return string(b"\x1b" + string(b"session-bind@openssh.com", blob(key), session, signature) + forwarding)

    log_in = sign(mine, login(session, mine))
    granted = {
        "a login": [bind(), log_in],
        "a host-bound login": [bind(), sign(mine, login(session, mine, host=host))],
        "a commit": [sign(signing, sshsig())],
    }
    refused = {
        "no binding": [log_in],
        "an unknown host": [bind(stranger, stranger), log_in],
        "another key's proof": [bind(signer=stranger), log_in],
        "another session's proof": [bind(signed=other), log_in],
        "forwarding": [bind(forwarding=b"\1"), log_in],
        "a login behind forwarding": [bind(forwarding=b"\1"), bind(), log_in],
        "a second binding": [bind(), bind(stranger, stranger), log_in],
        "another session": [bind(), sign(mine, login(other, mine))],
        "another service": [bind(), sign(mine, login(session, mine, b"other"))],
        "another host in the request": [bind(), sign(mine, login(session, mine, host=stranger))],
        "another key in the request": [bind(), sign(mine, login(session, signing))],
        "more after the request": [bind(), sign(mine, login(session, mine) + b"x")],
        "a login with the signing key": [bind(), sign(signing, login(session, signing))],
        "a commit with the login key": [sign(mine, sshsig())],
        "a commit behind forwarding": [bind(forwarding=b"\1"), sign(signing, sshsig())],
        "another namespace": [sign(signing, sshsig(b"file"))],
        "a long digest": [sign(signing, sshsig(digest=bytes(65)))],
        "any bytes": [sign(signing, b"any")],
        "removing all keys": [string(b"\x13")],
        "locking": [string(b"\x16" + string(b"word"))],
        "another extension": [string(b"\x1b" + string(b"query"))],
        "an empty message": [string(b"")],
    }
    flags = ["--ssh", "forge.test", "--sign"]
    assert answers(box, {**refused, "an overlong message": [b"\xff" * 4], **granted}, *flags) == {
        **dict.fromkeys(refused, FAILURE), "an overlong message": None, **dict.fromkeys(granted, SIGNED)}
    assert len(signatures(box)) == len(granted) and len(box.host("ssh-add -l").splitlines()) == 2
    assert answers(box, granted, *flags[:2])["a commit"] == FAILURE
    assert answers(box, granted, "--sign")["a login"] == FAILURE


def test_an_rsa_key_never_signs_with_sha1(user_world):
    key = user_world.key(options="-t rsa -b 2048")
    user_world.sign_with(key)
    client = CLIENT.replace("answer[4] if answer else None", "answer[13:25].decode('latin-1')")
    done = user_world.box.python(client, "--sign", input=json.dumps({"no flags": [sign(key, sshsig()).hex()]}))
    assert json.loads(done.stdout) == {"no flags": "rsa-sha2-512"}


def test_an_agent_that_declines_is_named_and_leaves_no_record(user_world):
    box, key = user_world.box, user_world.key()
    box.env["SSH_AUTH_SOCK"] = user_world.agent(key)
    user_world.sign_with(f"{key}.pub")
    with box.start("--sign", "--", "sh", "-c", "echo up; read _; git commit --allow-empty -m a", stdin=subprocess.PIPE) as run:
        assert run.stdout.readline() == "up\n"
        box.host("ssh-add -D")
        assert "your ssh agent did not sign" in run.communicate("\n")[1]
    assert run.returncode != 0 and signatures(box) == []


def test_no_signature_goes_in_that_a_required_log_lacks(user_world):
    box = user_world.box
    user_world.sign_with(user_world.key())
    script = "git commit -qm a --allow-empty; echo $?; read _; git commit -qm b --allow-empty; echo $?"
    with box.start("--sign", "--set", "audit.required=true", "--", "sh", "-c", script, stdin=subprocess.PIPE) as run:
        assert run.stdout.readline() == "0\n"
        log_of(box).unlink()
        log_of(box).mkdir()
        output, errors = run.communicate("\n")
    assert output != "0\n" and "a signature is held back" in errors


@needs_root
def test_the_filter_can_open_nothing_and_its_end_stops_all_signing(user_world):
    box, key = user_world.box, user_world.key()
    user_world.sign_with(key)
    script = "ssh-add -l; read _; git commit --allow-empty -m a"
    with box.start("--sign", "--", "sh", "-c", script, stdin=subprocess.PIPE) as run:
        assert "ED25519" in run.stdout.readline()
        (pid,) = [pid for pid in children(run.pid) if read(pid, "cmdline") == "agentbox-ssh\0"]
        results, log = inject(pid, [(257, -100, str(key), os.O_RDONLY), (41, 1, 1), (59, "/bin/true"), (39,)])
        assert results == [-1, -1, -1, pid], log
        assert status_of(pid)["NoNewPrivs"] == "1" and read(pid, "environ") == ""
        os.kill(pid, 9)
        assert "the ssh filter has failed" in run.communicate("\n")[1]
    assert run.returncode != 0
