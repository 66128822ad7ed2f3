"""`image pull`, against a registry that the test starts on loopback."""

import json
import re
import socket

import pytest
from harness import PATIENCE, require, wait_until
from image_support import file, layout_of, shell_members, tar, trees
from processes import processes_with

USERS = "me:$2b$04$abcdefghijklmnopqrstuuB/GrfUOm5dtrEiT8lcouu5XB5ftbWLi\n"  # bcrypt of "word"


@pytest.fixture
def box(user_box):
    """Not root, whose skopeo would keep a cache under /var."""
    user_box.env["XDG_RUNTIME_DIR"] = str(user_box.folder(user_box.top / "run"))
    return user_box


@pytest.fixture
def reference(box, request):
    """Of an image with two layers, stored in Docker's own manifest format."""
    require("skopeo", "docker-registry")
    settings = {
        "version": "0.1",
        "storage": {"filesystem": {"rootdirectory": str(box.folder(box.top / "registry"))}},
        "http": {"addr": "127.0.0.1:0"},
    }
    login = getattr(request, "param", None)
    if login:
        settings["auth"] = {"htpasswd": {"realm": "test", "path": str(box.write(box.top / "users", USERS))}}
    log = box.top / "registry.log"
    with open(log, "w") as output:
        configured = box.write(box.top / "registry.yml", json.dumps(settings))
        server = box.popen("timeout", 3 * PATIENCE, "docker-registry", "serve", configured, stdout=output, stderr=output)
    try:
        wait_until(lambda: "listening on" in log.read_text() or server.poll() is not None)
        name = re.search(r"listening on (127\.0\.0\.1:\d+)", log.read_text())[1] + "/team/app:1"
        layers = [tar(*shell_members(), file("a", "1"), file("b")), tar(file(".wh.b"), file("c", "2"))]
        source = layout_of(*layers, env=["FROM=registry"]).write(box)
        pushed = box.call("skopeo", "copy", "--dest-tls-verify=false", *([f"--dest-creds={login}"] if login else []),
                          "-fv2s2", f"oci:{source}", f"docker://{name}")
        assert pushed.returncode == 0, pushed.stderr
        yield name
    finally:
        server.terminate()
        server.wait()


def test_a_pulled_image_runs_under_its_reference_or_another_name(box, reference):
    done = box.agentbox("image", "pull", "--insecure", reference)
    assert done.returncode == 0, done.stderr
    assert box.out("cat /a /c; test ! -e /b && echo $FROM", "--image", reference) == "12registry\n"
    done = box.agentbox("image", "pull", "--insecure", "--json", "--name", "app", f"docker://{reference}")
    image = json.loads(done.stdout)["image"]
    assert (image["name"], image["source"]) == ("app", f"docker://{reference}")
    assert [sorted(path.name for path in tree.iterdir()) for tree in trees(box)] == [["record", "root"]] * 2


@pytest.mark.parametrize("reference", ["me:word"], indirect=True)
def test_logins_and_mirrors_apply(box, reference):
    registry = reference.split("/")[0]
    assert "skopeo login" in box.agentbox("image", "pull", "--insecure", reference).stderr
    box.host(f"skopeo login --tls-verify=false -u me -p word {registry}")
    box.write(box.home / ".docker/config.json", "{}")
    done = box.agentbox("image", "pull", "--insecure", reference)
    assert done.returncode == 0, done.stderr
    settings = f"""credential-helpers = ["mine"]
        [[registry]]
        location = "{registry}/moved"
        mirror = [{{location = "{registry}/team", insecure = true}}]"""
    box.write(box.home / ".config/containers/registries.conf", settings)
    box.write(box.home / ".local/bin/docker-credential-mine", """#!/bin/sh\necho '{"Username": "me", "Secret": "word"}'""", 0o755)
    box.host(f"rm {box.top}/run/containers/auth.json")
    done = box.agentbox("image", "pull", reference.replace("/team/", "/moved/"))
    assert done.returncode == 0, done.stderr


def test_the_signature_policy_applies(box, reference):
    require("gpg")
    env = {"GNUPGHOME": str(box.folder(box.top / "gpg"))}
    config = box.home / ".config/containers"
    box.write(config / "registries.d/a.yaml", f"default-docker:\n  sigstore: file://{box.outside}/signatures\n")
    box.host(f"gpg --batch --passphrase '' --quick-gen-key me@test rsa2048; gpg --export >{box.outside}/key", env=env)
    fingerprint = re.search(r"fpr:+(\w+)", box.host("gpg -k --with-colons", env=env))[1]
    signed = reference[:-1] + "2"
    try:
        box.host(f"skopeo copy --src-tls-verify=false --dest-tls-verify=false --sign-by {fingerprint} docker://{reference} docker://{signed}", env=env)
    finally:
        box.host("gpgconf --kill all", env=env)
    rule = {"type": "signedBy", "keyType": "GPGKeys", "keyPath": f"{box.outside}/key"}
    box.write(config / "policy.json", json.dumps({"default": [rule]}))
    assert "rejected" in box.agentbox("image", "pull", "--insecure", reference).stderr
    done = box.agentbox("image", "pull", "--insecure", signed)
    assert done.returncode == 0, done.stderr


def test_a_pull_that_fails_says_why_and_leaves_nothing(box, reference):
    for arguments, reason in [
        ([reference], "add --insecure"),
        (["--insecure", reference + "0"], "manifest unknown"),
        (["--insecure", "--max-size", "100K", reference], "--max-size"),
    ]:
        done = box.agentbox("image", "pull", *arguments)
        assert (done.returncode, trees(box)) == (125, []) and reason in done.stderr, done.stderr


@pytest.mark.parametrize("flags", [[], ["--noexec"]], ids=str)
def test_skopeo_starts_inside_a_sandbox(box, flags):
    """Nothing listens on the sandbox's own loopback."""
    require("skopeo")
    assert "connection refused" in box.sh("agentbox image pull 127.0.0.1:1/app", "--ro", "/etc/containers", *flags).stderr


def test_without_landlock_a_pull_works_and_says_so(box, reference):
    require("strace")
    hidden = ["strace", "-fqqo", "/dev/null", "-e", "inject=landlock_create_ruleset:error=ENOSYS"]
    done = box.call(*hidden, box.binary, "image", "pull", "--insecure", reference)
    assert done.returncode == 0 and "no Landlock" in done.stderr, done.stderr


def test_a_stalled_pull_shows_progress_and_takes_skopeo_along_when_killed(box):
    require("skopeo")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        name = f"127.0.0.1:{silent.getsockname()[1]}/stalled"
        with box.popen(box.binary, "image", "pull", name) as pulling:
            assert pulling.stderr.readline().startswith("agentbox: downloading: ")
            assert processes_with(f"docker://{name}")
            pulling.kill()
        wait_until(lambda: not processes_with(f"docker://{name}"), seconds=8)  # it would give up by itself later
    box.agentbox("image", "list")
    assert trees(box) == []


def test_without_skopeo_the_package_is_named(box):
    box.write("skopeo", "#!/bin/sh\n", 0o755)
    done = box.agentbox("image", "pull", "127.0.0.1:1/app", env={"PATH": f".:{box.outside}"})
    assert done.returncode == 125 and "install the package 'skopeo'" in done.stderr
