"""--ssh and --sign with the real ssh, sshd, ssh-agent and git."""

from base64 import b64decode

import pytest
from harness import PATIENCE, wait_until
from processes import descendants, is_alive
from ssh_support import signatures, user_world, world  # noqa: F401


def logs_in(box, server, *flags):
    return box.sh(f"{server.login} echo in", *flags).stdout == "in\n"


def test_a_signed_commit_is_pushed_through_an_alias_and_the_key_stays_outside(world):
    box, key = world.box, world.key()
    server = world.server(key)
    server.host("git init -q --bare repo")
    box.env["SSH_AUTH_SOCK"] = world.agent(key)
    world.configure(f"Host forge\n HostName localhost\n Port {server.port}\n User git\nHost other\n User unrelated\n")
    world.know(f"unrelated.test {server.key}")
    box.host("ssh-keygen -qH; rm ~/.ssh/known_hosts.old")
    world.sign_with("~/.ssh/id_ed25519.pub")
    signers = box.write(box.outside / "signers", "dev@example.test " + key.with_suffix(".pub").read_text())
    box.host(f"git config --global gpg.ssh.allowedSignersFile {signers}; git config --global commit.gpgSign true")

    script = f"""git commit -q --allow-empty -m work && git verify-commit HEAD && git push -q forge:{server.project}/repo HEAD:refs/heads/new
        ! grep -rE 'unrelated|PRIVATE' /agentbox/ssh /etc/ssh ~"""
    result = box.result("-p", "medium", "--ssh", "forge", "--sign", "--", "sh", "-ec", script)
    assert (result["exit_code"], result["denials"], result["notices"]) == (0, [], ""), result
    assert server.host("git -C repo rev-parse new") == box.host("git verify-commit HEAD; git rev-parse HEAD")

    fingerprint = box.host(f"ssh-keygen -lf {key}.pub").split()[1]
    assert [(each["purpose"], each["target"], each["key"], each["id"]) for each in signatures(box)] == [
        ("sign", "git", fingerprint, result["id"]), ("ssh", server.grant, fingerprint, result["id"])]
    assert {(use["name"], use["count"]) for use in result["credentials"]} == {("sign", 1), ("ssh", 1)}
    assert box.agentbox("audit", "verify").returncode == 0


def test_a_host_that_is_reachable_but_not_granted_gets_no_login(user_world):
    box, key = user_world.box, user_world.key()
    granted, other = user_world.server(key), user_world.server(key)
    script = f"{other.login} -o StrictHostKeyChecking=no echo in"
    result = box.result("--ssh", granted.grant, "--allow-net", other.grant, "--", "sh", "-c", script)
    assert result["stdout"] == "" and [denial["hint"] for denial in result["denials"]] == ["--ssh HOST"]
    assert signatures(box) == [] and logs_in(box, other, "--ssh", granted.grant, "--ssh", other.grant)


def test_a_grant_with_a_user_is_for_that_user_alone(user_world):
    server = user_world.server(user_world.key())
    assert not logs_in(user_world.box, server, "--ssh", f"deploy@{server.grant}")
    assert logs_in(user_world.box, server, "--ssh", f"git@{server.grant}")


def test_a_forwarded_agent_offers_nothing(user_world):
    box, key = user_world.box, user_world.key()
    server = user_world.server(key)
    user_world.sign_with(key)
    assert box.out("ssh-add -L | wc -l", "--ssh", server.grant, "--sign") == "1\n"
    probe = "import os, socket; s = socket.socket(1); s.connect(os.environ['SSH_AUTH_SOCK']); s.send(bytes([0,0,0,1,11])); print(s.recv(99)[8])"
    result = box.result("--ssh", server.grant, "--sign", "--", *server.login.split(), "-A", f'python3 -c "{probe}"')
    assert result["stdout"] == "0\n" and [denial["target"] for denial in result["denials"]] == ["a forwarded connection"]


@pytest.mark.parametrize("kind", ["-t rsa -b 2048", "-t ecdsa -b 256", "-t ecdsa -b 384", "-t ecdsa -b 521"])
def test_each_kind_of_key_works_for_the_host_and_the_user(user_world, kind):
    key = user_world.key("work", kind)
    server = user_world.server(key, host_key=kind)
    user_world.configure("IdentityFile %d/.ssh/work\n")
    user_world.sign_with(key)
    assert user_world.box.out(f"{server.login} true && git commit -q --allow-empty -m a && git cat-file -p HEAD | grep -c 'BEGIN SSH'",
                              "--ssh", server.grant, "--sign") == "1\n"


@pytest.mark.parametrize("options, is_good", [
    ("-h -n localhost", True), ("-h -n other.test", False), ("-h -n localhost -V -2d:-1d", False), ("-n localhost", None)])
def test_a_host_certificate_counts_only_if_it_is_valid_for_that_host(user_world, options, is_good):
    box, authority = user_world.box, user_world.key("authority")
    server = user_world.server(user_world.key(), certify=f"ssh-keygen -qs {authority} -I host {options}", is_known=False)
    user_world.know(f"@cert-authority [local*]:* {authority.with_suffix('.pub').read_text()}")
    # The command does not check the host, so that it is the filter which must.
    script = f"{server.login} {'' if is_good else '-o StrictHostKeyChecking=no'} echo in"
    result = box.result("--ssh", server.grant, "--", "sh", "-c", script)
    assert (result["stdout"], len(result["denials"])) == (("in\n", 0) if is_good else ("", 1))


def test_a_revoked_host_key_gets_no_login(user_world):
    server = user_world.server(user_world.key())
    user_world.know(f"@revoked * {server.key}")
    script = f"{server.login} -F none -o StrictHostKeyChecking=no echo in"
    result = user_world.box.result("--ssh", server.grant, "--", "sh", "-c", script)
    assert result["stdout"] == "" and result["denials"][0]["kind"] == "ssh"


def test_a_users_certificate_is_offered_with_its_key(user_world):
    key, authority = user_world.key(), user_world.key("authority")
    user_world.box.host(f"ssh-keygen -qs {authority} -I dev -n git {key}.pub")
    server = user_world.server(settings=f"TrustedUserCAKeys {authority}.pub")
    assert logs_in(user_world.box, server, "--ssh", server.grant)


def test_only_the_keys_that_the_callers_ssh_would_offer_are_offered(user_world):
    box, work, private = user_world.box, user_world.key("work"), user_world.key("private")
    server = user_world.server(private)
    user_world.configure(f"IdentityAgent {user_world.agent(work, private)}\nIdentitiesOnly yes\nIdentityFile {work}\n")
    assert box.sh(f"{server.login} -o IdentitiesOnly=no echo in", "--ssh", server.grant).stdout == ""
    box.host(f"git config --global core.sshCommand 'ssh -i {private}.pub'")
    assert logs_in(box, server, "--ssh", server.grant)


@pytest.mark.parametrize("order", [1, -1])
def test_the_key_that_comes_first_outside_comes_first_inside(user_world, order):
    box = user_world.box
    keys = sorted((user_world.key(name) for name in "ab"), key=lambda key: b64decode(key.with_suffix(".pub").read_text().split()[1]))
    server = user_world.server()
    server.write("authorized", "".join(f'command="echo {key.name}" {key.with_suffix(".pub").read_text()}' for key in keys))
    box.env["SSH_AUTH_SOCK"] = user_world.agent(*keys[::order])
    assert box.out(server.login, "--ssh", server.grant) == box.host(server.login) == keys[::order][0].name + "\n"


def test_a_key_that_the_agent_ties_to_a_host_still_works_there(user_world):
    box, key = user_world.box, user_world.key()
    server = user_world.server(key)
    user_world.know(f"tied {server.key}")
    box.env["SSH_AUTH_SOCK"] = user_world.agent()
    box.host(f"ssh-add -h tied {key}; rm {key}")
    assert logs_in(box, server, "--ssh", server.grant)


def test_a_jump_host_needs_a_grant_of_its_own(user_world):
    box, key = user_world.box, user_world.key()
    jump, target = user_world.server(key), user_world.server(key)
    user_world.configure(f"""User git\nHostName localhost\nHost jump\n Port {jump.port}\nHost target\n Port {target.port}\n ProxyJump jump\n""")
    assert "add --ssh jump" in box.sh("true", "--ssh", "target").stderr
    assert box.out("ssh target echo in", "--ssh", "target", "--ssh", "jump") == "in\n"


def test_the_agent_for_a_key_file_ends_even_if_agentbox_is_killed(user_world):
    box = user_world.box
    server = user_world.server(user_world.key())
    with box.start("--ssh", server.grant, "--", "sh", "-c", f"{server.login} echo in; sleep 100") as run:
        assert run.stdout.readline() == "in\n"
        (path,) = box.home.glob(".local/state/agentbox/run/ssh-*/agent")
        client = "import socket; s = socket.socket(1); s.connect('agent'); print('open', flush=True); print(s.recv(1))"
        with box.popen("python3", "-c", client, cwd=path.parent) as connection:
            assert connection.stdout.readline() == "open\n"
            started = descendants(run.pid)
            run.kill()
            assert connection.communicate(timeout=PATIENCE)[0] == "b''\n"
    wait_until(lambda: not any(map(is_alive, started)) and not path.parent.exists())


@pytest.mark.parametrize("start, use, stop", [
    ("start --name work", "exec work", "stop work"), ("pool start work --size 1", "run --pool work", "pool stop work")])
def test_a_named_sandbox_or_a_pool_logs_in_for_each_command(user_world, start, use, stop):
    box = user_world.box
    server = user_world.server(user_world.key())
    box.host(f"$AGENTBOX {start} --ssh {server.grant}")
    try:
        assert box.host(f"for each in 1 2; do $AGENTBOX {use} -- {server.login} echo in; done") == "in\nin\n"
    finally:
        box.host(f"$AGENTBOX {stop}")
    assert len(signatures(box)) == 2


def test_what_cannot_work_is_refused_with_the_remedy(user_world):
    box = user_world.box
    server = user_world.server()

    def refusal(*flags):
        done = box.sh("echo ran", *flags)
        assert (done.returncode, done.stdout) == (125, "")
        return done.stderr

    assert "connect once from outside" in refusal("--ssh", "unknown.test")
    assert "ssh-add FILE" in refusal("--ssh", server.grant)
    assert "gpg.format ssh" in refusal("--sign")
    box.host("git config --global user.signingKey 0123456789ABCDEF")
    assert "OpenPGP" in refusal("--sign")
    key = user_world.key(options="-t ed25519 -a 1", passphrase="a passphrase")
    user_world.sign_with(key)
    assert f"`ssh-add {key}`" in refusal("--ssh", server.grant) and f"`ssh-add {key}`" in refusal("--sign")
    assert "--net allowlist" in refusal("--ssh", server.grant, "--net", "none")
    assert "--isolation namespace" in refusal("--sign", "-p", "low")
    user_world.configure("ProxyCommand false\n")
    assert "ProxyJump" in refusal("--ssh", server.grant)
    for written in ["-oProxyCommand=x", "a b", "host:0", "*.test", "git@host:me/repo", ""]:
        assert "[USER@]HOST[:PORT]" in refusal(f"--set=network.ssh={written}")


def test_a_project_chooses_neither_the_key_nor_a_program(user_world):
    box, key, other = user_world.box, user_world.key(), user_world.key("other")
    server = user_world.server(key)
    user_world.sign_with(key)
    box.host(f"git config core.sshCommand 'touch {box.outside}/ran; ssh'")
    box.write("bin/ssh", f"#!/bin/sh\ntouch {box.outside}/ran\n", 0o755)
    box.out("true", "--ssh", server.grant, env={"PATH": f"{box.project}/bin:{box.env['PATH']}"})
    assert not (box.outside / "ran").exists()

    box.host(f"git config user.signingKey {other}")
    assert "includeIf" in box.sh("true", "--sign").stderr
    included = box.write(box.home / "work.gitconfig", f"[user]\nsigningKey = key::{other.with_suffix('.pub').read_text()}")
    box.host(f"git config --unset user.signingKey; git config --global includeIf.gitdir:{box.project}/.path {included}")
    offered = box.out("ssh-add -L", "--sign", "--net", "none", env={"SSH_AUTH_SOCK": user_world.agent(key, other)})
    assert offered.split()[:2] == other.with_suffix(".pub").read_text().split()[:2]


@pytest.mark.parametrize("spoil", ["echo '[' >> .git/config", "git config core.sshCommand $(printf %070000d 0)"])
def test_a_project_cannot_shake_off_the_setting_that_narrows_the_keys(user_world, spoil):
    box, deploy, private = user_world.box, user_world.key("deploy"), user_world.key("private")
    server = user_world.server(private)
    box.env["SSH_AUTH_SOCK"] = user_world.agent(deploy, private)
    assert logs_in(box, server, "--ssh", server.grant)
    box.host(f"git config --global core.sshCommand 'ssh -i {deploy} -o IdentitiesOnly=yes'; git init -q; {spoil}")
    done = box.sh(f"{server.login} echo in", "--ssh", server.grant)
    assert (done.returncode, done.stdout) == (125, "") and "cannot read the git settings" in done.stderr


@pytest.mark.parametrize("setting", [
    "git config --global core.sshCommand \"ssh -F $place/config\"",
    "git config --global include.path $place/gitconfig",
    "ln -s $place/config ~/.ssh/config",
    "echo UserKnownHostsFile $place/known_hosts > ~/.ssh/config",
    "echo IdentityFile $place/key > ~/.ssh/config",
    "git config --global user.signingKey $place/key",
    "git config --global user.signingKey ''; git config --global gpg.ssh.defaultKeyCommand \"cat $place/key.pub\"",
])
def test_the_callers_settings_may_not_leave_the_choice_to_a_file_of_the_projects(user_world, setting):
    box, key = user_world.box, user_world.key()
    user_world.know(f"forge.test {key.with_suffix('.pub').read_text()}")
    user_world.sign_with(key)
    box.env["SSH_AUTH_SOCK"] = user_world.agent(key)
    place = box.folder(box.outside / "settings")
    box.host(f"""place={place}; umask 077; cp ~/.ssh/known_hosts $place; ln -s {key}.pub $place/key.pub; touch $place/config
        git config -f $place/gitconfig core.sshCommand ssh; {setting}""")
    flags = ["--ssh", "forge.test", "--sign"]
    assert box.out("echo ran", *flags) == box.out("echo ran", *flags, cwd=box.home) == "ran\n"
    for exposure in ("--workspace", "--rw"):
        done = box.sh("echo ran", *flags, exposure, place)
        assert (done.returncode, done.stdout) == (125, "") and f"could change {place}/" in done.stderr


def test_a_link_in_the_project_brings_no_private_file_in(user_world):
    box, key = user_world.box, user_world.key()
    user_world.sign_with(key)
    box.host("echo listed > signers; ln -s $PWD/signers ~/signers; git config --global gpg.ssh.allowedSignersFile ~/signers")
    look = 'cat "$(git config gpg.ssh.allowedSignersFile)"'
    assert box.out(look, "--sign") == "listed\n"
    box.host(f"ln -sf {key} signers")
    assert box.sh(f"{look}; echo ran", "--sign").stdout == "ran\n"


def test_why_knows_the_port_that_an_alias_opens(user_world):
    box = user_world.box
    user_world.configure("Host forge\n HostName forge.test\n Port 443\n")
    assert box.agentbox("why", "--url", "https://forge.test").returncode == 1
    assert "--ssh" in box.host("$AGENTBOX why --ssh forge --url https://forge.test")
