"""`agentbox why`, held against real runs."""

import contextlib
import json
import os
import shlex
import struct

import pytest
from image_support import link, make_root, snapshot
from network_lab import certificates, free_port, lab  # noqa: F401


def why(box, *arguments, **options):
    done = box.agentbox("why", "--json", *arguments, **options)
    assert done.returncode in (0, 1), done.stderr
    answer = json.loads(done.stdout)
    assert answer["allowed"] == (done.returncode == 0)
    return answer


def acl_that_lets_read(uid):
    entries = [(0x01, 6, -1), (0x02, 4, uid), (0x04, 0, -1), (0x10, 4, -1), (0x20, 0, -1)]  # owner, user, group, mask, other
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)


def furnish(box):
    """Files that each hold their own real path, and symlinks to them."""
    modes = {"plain": 0o644, "sub/own": 0o600, "sub/none": 0o000, "sub/key.pem": 0o644, ".env": 0o644}
    files = [box.write(name, f"<{box.project / name}>", mode) for name, mode in modes.items()]
    for path in (box.outside / "data/a", box.outside / "other", box.home / ".ssh/id", box.home / ".local/state/agentbox/x"):
        files.append(box.write(path, f"<{path}>"))
    links = {box.project / "out": box.outside / "data/a", box.project / "up": "../../outside/other", box.outside / "in": files[0]}
    for path, target in links.items():
        link(box, path, target)
    if os.getuid() == 0:
        for path in (box.outside / "data/foreign", box.project / "sub/foreign", box.outside / "data/shared"):
            files.append(box.write(path, f"<{path}>", 0o600))
            os.chown(path, 4343, 4343)
        with contextlib.suppress(OSError):  # a filesystem may lack ACLs
            os.setxattr(path, "system.posix_acl_access", acl_that_lets_read(box.uid))
        files.append(box.write(box.outside / "data/closed/a", f"<{box.outside}/data/closed/a>"))
        os.chown(files[-1].parent, 4343, 4343)
        files[-1].parent.chmod(0o700)
    return [*files, *links, "/etc/passwd", "/etc/shadow", "/etc/os-release", "/usr/lib/os-release"]


def read_inside(box, flags, paths):
    """The first line of each file that can be read."""
    script = 'for p; do line=; read -r line 2> /dev/null < "$p"; echo "$line"; done'
    done = box.run(*flags, "--", "sh", "-c", script, "sh", *paths)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


POLICIES = {
    "high": "",
    "process": "-p low --ro {outside}/data --hide sub/*.pem",
    "writable": "-p medium --rw {outside} --hide **/*.pem",
    "copy, moved": "--workspace-mode copy --ro {outside}/data:/mnt/data --ro {outside}/other:/etc/os-release",
    "empty": "--workspace-mode empty --ro {project}/sub --ro /etc/passwd",
    "home": "--allow-sensitive --ro {home} --workspace-mode ro --ro .env --hide {home}/project/sub",
    "rootfs": "--rootfs {outside}/root --ro {outside}/in",
}


@pytest.mark.parametrize("policy", POLICIES)
def test_the_answer_for_a_path_is_what_a_run_finds(box, policy):
    paths = furnish(box)
    make_root(box)
    flags = POLICIES[policy].format(outside=box.outside, project=box.project, home=box.home).split()
    answers = [why(box, *flags, "--path", path) for path in paths]
    assert {answer["allowed"] for answer in answers} == {True, False}

    real = [os.path.realpath(path) for path in paths]
    moved = [path.replace(f"{box.outside}/data", "/mnt/data") for path in real]
    places = [answer["inside"] or path for answer, path in zip(answers, paths)]
    lines = read_inside(box, flags, [*places, *real, *moved, "/etc/os-release"])
    for index, (answer, path) in enumerate(zip(answers, real)):
        is_ours = path.startswith(str(box.top))
        content = f"<{path}>" if is_ours else open(path).readline().strip() if os.access(path, os.R_OK) else None
        if answer["allowed"]:
            assert lines[index] == content, answer
        else:
            assert content not in (lines if is_ours else lines[index :: len(paths)][:3]), answer


@pytest.mark.parametrize("profile", ["high", "low"])
def test_each_flag_that_it_offers_for_a_path_works(box, profile):
    offered = 0
    for path in furnish(box)[:-4]:
        answer = why(box, "-p", profile, "--path", path)
        if answer["allowed"] or not (answer["hint"] or "").startswith("--"):
            continue
        offered += 1
        assert read_inside(box, ["-p", profile, *shlex.split(answer["hint"])], [path]) == [f"<{os.path.realpath(path)}>"], answer
    assert offered >= 5


def test_it_names_the_rule_and_the_layer_for_a_path(user_box):
    box = user_box
    data, other, pem = box.write(box.outside / "data/a"), box.write(box.outside / "other"), box.write("a.pem")
    profile = box.write(box.outside / "p.toml", f'[filesystem]\nread = ["{data.parent}"]\nhide = ["*.pem"]\n')
    for isolation in ("high", "low"):

        def cited(path, isolation=isolation):
            answer = why(box, "-p", isolation, "-p", profile, "--ro", other, "--hide", "x", "--path", path)
            return answer["allowed"], answer["rule"], answer["layer"]

        assert cited(data) == (True, f"filesystem.read = {data.parent}", f"{profile}:2")
        assert cited(other) == (True, f"filesystem.read = {other}", "--ro")
        assert cited(pem) == (False, "filesystem.hide = *.pem", f"{profile}:3")
        assert cited("/bin/sh") == (True, "the system folders", "built-in")
        assert cited(profile) == (False, "only what is granted is shown", "built-in")
        _, rule, layer = cited(box.write("plain"))
        assert rule.startswith("workspace.mode = ") and layer.startswith(f"{isolation}:")
    assert why(box, "--path", "absent")["reason"] == "the host has no such file"
    assert why(box, "--path", "/etc/passwd")["reason"] == "the sandbox has one of its own at that path"


def test_a_root_callers_file_under_a_system_grant_is_closed_to_the_stand_in(root_box):
    closed = next((path for path in ("/etc/.pwd.lock", "/etc/security/opasswd") if os.path.exists(path)), None)
    if not closed:
        pytest.skip("this /etc has no harmless file that only root can read")
    answer = why(root_box, "--ro", "/etc", "--path", closed)
    assert (answer["allowed"], answer["rule"]) == (False, "file permissions")
    assert root_box.run("--ro", "/etc", "--", "cat", closed).returncode == 1
    assert root_box.run("--ro", "/etc", *answer["hint"].split(), "--", "cat", closed).returncode == 0


NETWORKS = [
    "",
    "--allow-net {target}",
    "--allow-net '*.test:{port}' --deny-net {url}/a/b",
    "--allow-net 'GET {url}/a'",
    "--allow-net {target} --deny-net api.test",
    "--net public --allow-net other.test:{port}",
]


@pytest.mark.parametrize("scheme", ["http", "https"])
@pytest.mark.parametrize("network", NETWORKS)
def test_the_answer_for_a_url_is_what_the_gate_does(user_box, lab, scheme, network):  # noqa: F811
    site = lab.site(scheme)
    flags = [*lab.flags, *shlex.split(network.format(target=site.target, url=site.url, port=site.port))]
    requests = [("GET", "/"), ("GET", "/a/c?q"), ("POST", "/a"), ("GET", "/a/b/c"), ("GET", "/ab")]
    answers = [why(user_box, *flags, "--method", method, "--url", site.url + path) for method, path in requests]
    assert not site.seen and not lab.dns.seen
    script = "".join(f"curl -so /dev/null -X {method} -w '%{{http_code}} ' '{site.url}{path}';" for method, path in requests)
    assert [code == "200" for code in user_box.sh(script, *flags).stdout.split()] == [a["allowed"] for a in answers]


def test_it_names_the_rule_the_layer_and_the_flag_for_a_url(user_box):
    profile = user_box.write(user_box.outside / "p.toml", '[network]\nallow = ["*.test"]\ndeny = ["bad.test"]\n')

    def cited(url, *flags):
        answer = why(user_box, *flags, "--url", url)
        return answer["allowed"], answer["rule"], answer["layer"].split(":")[0] if "high" in answer["layer"] else answer["layer"], answer["hint"]

    assert cited("https://a.test/#x", "-p", profile) == (True, "network.allow = *.test", f"{profile}:2", None)
    assert cited("http://bad.test", "-p", profile) == (False, "network.deny = bad.test", f"{profile}:3", "remove --deny-net bad.test")
    assert cited("https://a.test:8443") == (False, "network.mode = allowlist", "high", "--allow-net a.test:8443")
    assert cited("https://a.test", "--net", "public") == (True, "network.mode = public", "--net", None)
    assert cited("http://localhost:81", "--host-port", "81") == (True, "network.host_ports = 81", "--host-port", None)
    assert cited("https://a.test", "--net", "none") == (False, "network.mode = none", "--net", "--net allowlist --allow-net a.test")
    assert cited("https://a.test", "-p", "low")[3] == "--isolation namespace --net allowlist --allow-net a.test"
    assert cited("http://10.1.2.3", "--net", "public")[::2] == (False, "built-in")


def test_asking_runs_no_credential_command_and_creates_nothing(box):
    secret = box.write("token", "value")
    credentials = f"""
        [[credentials]]
        name = "A"
        host = "a.test"
        command = "touch {box.outside}/ran; echo value"
        [[credentials]]
        name = "B"
        host = "b.test"
        file = "{secret}"
    """
    flags = ["-p", box.write(box.outside / "p.toml", credentials), "--home", "kept", "--publish", free_port()]
    before = snapshot(box.top)
    assert why(box, *flags, "--url", "https://a.test/")["rule"] == "credentials = A@a.test"
    assert "holds a credential" in why(box, *flags, "--path", secret)["reason"]
    assert snapshot(box.top) == before


def test_a_person_gets_plain_lines_with_odd_names_escaped(user_box):
    done = user_box.agentbox("why", "--path", user_box.write(user_box.outside / "a\x1b[2J"))
    assert done.returncode == 1 and "\x1b" not in done.stdout
    assert [line.split()[0] for line in done.stdout.splitlines()] == ["denied:", "reason:", "rule:", "layer:", "hint:"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "ask one question"),
        ("--path a --url http://a.test", "ask one question"),
        ("--url a.test", "write it as https://"),
        ("--url http://a.test --method get", "in capitals"),
        ("--ro /no/such --path a", "does not exist"),
    ],
)
def test_a_bad_question_exits_125_and_says_why(user_box, arguments, message):
    done = user_box.agentbox("why", *arguments.split())
    assert (done.returncode, done.stdout) == (125, "") and message in done.stderr
