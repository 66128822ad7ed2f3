"""--rootfs: an untrusted folder as the read-only root."""

import http.server
import os
import socket
import stat
import threading

import pytest
from harness import notices, require
from image_support import busybox, link, make_root, snapshot


@pytest.fixture
def root(box):
    return make_root(box)


def refused(box, *flags):
    done = box.run(*flags, "--", "/bin/sh", "-c", "echo ran")
    assert (done.returncode, done.stdout) == (125, ""), done.stderr
    return done.stderr


def test_a_single_static_shell_is_enough_and_its_folder_is_not_touched(box):
    root = box.outside / "lone"
    box.write(root / "sh", busybox(), 0o755)
    box.write("note", "from the project")
    before = snapshot(root)
    script = 'read -r a <note; read -r b <"$0/note"; echo "$a, $b"; echo x >~/f; echo x >/tmp/f; echo x >f'
    done = box.run("--rootfs", root, "--", "/sh", "-c", script, box.project)
    assert (done.returncode, done.stdout, notices(done.stderr)) == (0, "from the project, from the project\n", [])
    assert snapshot(root) == before


def test_the_hosts_system_and_toolchains_are_absent(box, root):
    box.write(box.home / ".local/bin/tool", "#!/bin/sh\n", 0o755)
    script = f"for p in /usr /etc/ld.so.cache {box.home}/.local/bin/tool; do test -e $p && echo there; done; :"
    assert box.out(script) == "there\n" * 3
    assert box.out(script, "--rootfs", root) == ""
    assert box.out("echo $PATH", "--rootfs", root).startswith("/usr/local/sbin:/usr/local/bin:/usr/sbin:")


def test_nothing_of_the_root_can_be_written(box, root):
    box.write(root / "etc/motd", "hello", 0o666)
    box.folder(root / "data").chmod(0o777)
    before = snapshot(root)
    script = "for p in /new /bin/new /etc/new /etc/motd /data/new; do echo x >$p && echo $p; done; chmod 0 /data; :"
    assert box.out(script, "--rootfs", root) == ""
    assert snapshot(root) == before
    assert box.out(script, "--rootfs", root, "--rw", f"{box.folder('d')}:/data") == "/data/new\n"


def test_a_root_in_a_writable_workspace_stays_read_only(box):
    root = make_root(box, box.project / "root")
    script = "touch beside && echo beside; touch root/bin/new && echo inside; :"
    assert box.out(script, "--rootfs", "root", "--workspace-mode", "rw") == "beside\n"
    assert not (root / "bin/new").exists()


def test_files_closed_to_others_are_the_commands_own(box, root):
    box.write(root / "opt/private/key", "mine", 0o600)
    (root / "opt/private").chmod(0o700)
    root.chmod(0o700)
    assert box.out('cat /opt/private/key; test -O /opt/private/key && test "$(id -u)" != 0', "--rootfs", root) == "mine"


def test_made_up_files_stand_beside_the_roots_own_etc(box, root):
    box.write(root / "etc/passwd", "theirs:x:1:1::/:/bin/sh\n")
    box.write(root / "etc/hosts/oddly/a/folder")
    link(box, root / "etc/resolv.conf", "/run/nowhere")
    link(box, root / "etc/linked", "settings/0")
    for number in range(300):  # more than one message can carry descriptors for
        box.write(root / f"etc/file{number}", str(number))
    box.write(root / "etc/settings/0", "deep")
    seen = box.out("cat /etc/passwd /etc/hosts /etc/resolv.conf /etc/file299 /etc/linked", "--rootfs", root)
    assert "theirs" not in seen and "/agentbox/home" in seen and "localhost" in seen and "nameserver" in seen
    assert seen.endswith("299deep")


@pytest.mark.parametrize(
    "kind, isolation", [("folder", "namespace"), ("file", "namespace"), ("symlink", "namespace"), ("symlink", "gvisor")]
)
def test_the_roots_entries_do_not_displace_ours(box, root, kind, isolation):
    if isolation == "gvisor":
        require("runsc")
    target = box.write(box.outside / "target/planted").parent
    for name in ["proc", "sys", "dev", "tmp", "workspace", "agentbox", *(["etc", "var"] if kind != "folder" else [])]:
        if kind == "symlink":
            link(box, root / name, target)
        else:
            box.write(root / name / "planted" if kind == "folder" else root / name)
    box.write("note", "ours")
    before = snapshot(box.outside)
    script = """for d in /proc /sys /dev /tmp /workspace /agentbox /etc /var; do test ! -e $d/planted; done
                test -e /proc/self/status; test -c /dev/null; touch /tmp/a ~/a; test -s /etc/passwd; cat /workspace/note"""
    assert box.out("set -e;" + script, "--rootfs", root, "--isolation", isolation) == "ours"
    assert snapshot(box.outside) == before


def test_the_roots_symlinks_do_not_reach_the_host(box, root):
    secret = box.write(box.outside / "secret", "secret")
    link(box, root / "absolute", secret)
    link(box, root / "relative", "../secret")
    link(box, root / "bin/deep", "../../secret")
    link(box, root / "etc", "..")  # a folder that set-up looks into
    script = "cat /absolute /relative /bin/deep /etc/secret /bin/../../secret; :"
    assert box.out(script, "--rootfs", root) == ""
    assert box.out(script, "--rootfs", root, "--ro", secret) == "secret"


def test_grants_go_inside_the_roots_folders_and_below_its_symlinks(box, root):
    box.write(root / "usr/lib/theirs", "theirs ")
    box.write(root / "usr/share/replaced", "old ")
    link(box, root / "lib", "usr/lib")
    given = box.write(box.outside / "given", "given ")
    results = box.folder(box.outside / "results")
    before = snapshot(root)
    flags = ["--ro", f"{given}:/lib/given", "--ro", f"{given}:/usr/share/replaced", "--rw", f"{results}:/usr/lib/a/b"]
    script = "cat /lib/given /lib/theirs /usr/lib/theirs /usr/share/replaced; echo out >/usr/lib/a/b/file"
    assert box.out(script, "--rootfs", root, *flags) == "given theirs theirs given "
    assert (results / "file").read_text() == "out\n"
    assert snapshot(root) == before


def test_a_socket_goes_inside_the_roots_folders(box, root):
    box.write(root / box.outside.relative_to("/") / "theirs")
    path = box.outside / "service.sock"
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(path))
        box.own(path)
        assert box.out(f"test -S {path} && ls {box.outside}", "--rootfs", root, "--socket", path).split() == [
            "service.sock",
            "theirs",
        ]


def test_hide_takes_the_paths_that_the_command_sees(box, root):
    box.write(root / "etc/token", "a")
    box.write(root / "opt/app/key.pem", "b")
    script = "cat /etc/token /opt/app/key.pem; :"
    assert box.out(script, "--rootfs", root) == "ab"
    assert box.out(script, "--rootfs", root, "--hide", "/etc/token", "--hide", "/opt/*/*.pem") == ""


def test_the_gate_and_its_certificates_work(box, root):
    class Hello(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: 5\r\n\r\nhello")

    with http.server.HTTPServer(("127.0.0.1", 0), Hello) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        port = server.server_port
        flags = ["--rootfs", root, "--host-port", port, "--secret", "TOKEN@api.example.test"]
        script = f'wget -Y off -qO- http://127.0.0.1:{port}/; head -n1 "$SSL_CERT_FILE"'
        seen = box.out(script, *flags, env={"TOKEN": "a-long-enough-secret"})
        server.shutdown()
    assert seen == "hello-----BEGIN CERTIFICATE-----\n"


def test_messages_and_command_rules_speak_of_the_roots_files(box, root):
    box.write(root / "opt/other", busybox(), 0o755)
    missing = box.run("--rootfs", root, "git")
    assert missing.returncode == 127 and "not found in the root" in missing.stderr
    (denial,) = box.result("--rootfs", root, "--trace", "sh", "-c", "echo >/bin/new")["denials"]
    assert denial["target"] == "/bin/new" and "the root is read-only" in denial["hint"]
    script, flags = "(exec -a echo /opt/other ran); :", ["--rootfs", root, "--allow-command", "sh"]
    assert box.out(script, *flags) == ""
    assert box.out(script, *flags, "--allow-command", "/opt/other") == "ran\n"


def test_a_lasting_home_works(box, root):
    box.out("echo kept >~/file", "--rootfs", root, "--home", "mine")
    assert box.out("cat ~/file", "--rootfs", root, "--home", "mine") == "kept\n"


def test_the_roots_devices_and_setuid_bits_do_nothing(root_box):
    box, root = root_box, make_root(root_box)
    for node in [root / "zero", root / "bin/zero"]:
        os.mknod(node, stat.S_IFCHR, os.makedev(1, 5))
        node.chmod(0o666)
    assert box.out("for n in /zero /bin/zero /dev/zero; do head -c1 $n | wc -c; done", "--rootfs", root) == "0\n0\n1\n"
    mounts = [line.split() for line in box.out("cat /proc/mounts", "--rootfs", root).splitlines()]
    assert [{"ro", "nosuid", "nodev"} <= set(fields[3].split(",")) for fields in mounts if fields[1] == "/bin"] == [True]


def test_a_sensitive_folder_needs_the_flag(box):
    make_root(box, box.home)
    assert "is the home folder; add --allow-sensitive" in refused(box, "--rootfs", box.home)
    assert "is the whole filesystem" in refused(box, "--rootfs", "/")
    box.write(box.home / ".local/share/agentbox/homes/other/login", "secret")
    script = "cat /.local/share/agentbox/homes/other/login; echo ran"
    assert box.out(script, "--rootfs", box.home, "--allow-sensitive") == "ran\n"


def test_the_hosts_own_root_is_not_read_as_root(root_box):
    closed = root_box.write(root_box.outside / "closed", "secret", 0o600)
    root_box.write(root_box.home / ".local/share/agentbox/homes/a/file")
    (root_box.home / ".local").chmod(0o700)  # what must be masked lies where the sandbox cannot look
    script = f"cat {closed}; echo ran"
    assert root_box.out(script, "--rootfs", "/", "--allow-sensitive") == "ran\n"
    closed.chmod(0o644)
    assert root_box.out(script, "--rootfs", "/", "--allow-sensitive") == "secretran\n"


def test_what_cannot_be_a_root_is_refused_with_the_reason(box, root):
    link(box, box.project / "planted", root)
    state = box.write(box.home / ".local/share/agentbox/homes/a/file").parent
    for flags, reason in [
        (["--rootfs", "missing"], "not a folder"),
        (["--rootfs", root / "bin/busybox"], "agentbox image import"),
        (["--rootfs", box.folder("empty")], "is empty"),
        (["--rootfs", "planted"], "symlink in the workspace"),
        (["--rootfs", root, "--hide", box.outside], "lies in the hidden"),
        (["--rootfs", root, "--rw", root], "is also writable"),
        (["--rootfs", ".", "--workspace-mode", "rw"], "is also writable"),
        (["--rootfs", state], "own state"),
        (["--rootfs", "/sys"], "part of the kernel"),
        (["--rootfs", root, "--image", "a"], "keep one"),
        (["--rootfs", root, "-p", "low"], "--isolation namespace"),
        (["--image", "a", "-p", "low"], "--isolation namespace"),
        (["--image", "a"], "no image is named 'a'"),
        (["--image", "../a"], "not an image name"),
    ]:
        assert reason in refused(box, *flags)


def test_a_root_that_would_need_too_many_mounts_is_refused(user_box):
    root = make_root(user_box)
    crowded = user_box.write(root / "etc/file").parent
    for number in range(20_000):
        os.link(crowded / "file", crowded / str(number))
    assert "over 20000 entries" in refused(user_box, "--rootfs", root)
    crowded.rename(root / "elsewhere")
    assert user_box.out("cat /elsewhere/19999", "--rootfs", root) == ""
