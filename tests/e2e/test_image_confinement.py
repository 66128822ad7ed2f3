"""What reads an image or a kernel's package is confined. test_image_pull.py has the real skopeo."""

import base64
import ctypes
import json
import lzma
import os
import re
import signal
import socket
import struct
import subprocess
import zlib

import pytest
from harness import PATIENCE, require, wait_until
from image_support import file, layout_of, tar
from processes import descendants, is_asleep, read, status_of
from test_guest_kernel import deb, files_of

# Stands in for a skopeo that a registry has taken over.
SKOPEO = """#!/usr/bin/python3
import json, os, socket, sys
def works(action):
    try: action()
    except OSError: return False
    return True
tries = dict(
    read=lambda: open("{home}/.ssh/key").read(),
    logins=lambda: open("{home}/.docker/config.json").read(),
    write=lambda: open("{home}/planted", "w"),
    store=lambda: os.mkdir("../../planted"),
    mode=lambda: os.chmod("{home}/.ssh/key", 0o666) or os.stat("{home}/.ssh/key").st_mode & 2 or os.stat(""),
    unix=lambda: socket.socket(socket.AF_UNIX).connect("{agent}"),
    signal=lambda: os.kill(os.getppid(), 0),
    variable=lambda: os.environ.get("TOKEN") or os.stat(""),
    staging=lambda: open("blob", "w"),
    network=lambda: socket.create_connection(("127.0.0.1", {port})),
)
names = [name for name, action in tries.items() if works(action)]
logins = json.load(open(os.environ["REGISTRY_AUTH_FILE"]))["auths"] if "REGISTRY_AUTH_FILE" in os.environ else dict()
sys.exit("could<%s> holds<%s>" % (" ".join(names), " ".join(k + "=" + v["auth"] for k, v in sorted(logins.items()))))
"""


@pytest.fixture
def skopeo(box):
    box.write(box.home / ".ssh/key", "secret", 0o600)
    logins = {name: {"auth": name[0]} for name in ["registry.test", "mirror.test", "other.test"]}
    box.write(box.home / ".docker/config.json", json.dumps({"auths": logins, "credHelpers": {"helped.test": "mine"}}))
    with socket.create_server(("127.0.0.1", 0)) as server, socket.socket(socket.AF_UNIX) as agent:
        agent.bind(str(box.outside / "agent"))
        agent.listen()
        box.own(box.outside / "agent")
        script = SKOPEO.format(home=box.home, agent=box.outside / "agent", port=server.getsockname()[1])
        yield box.write(box.home / ".local/bin/skopeo", script, 0o755)


def seen(done, what):
    found = re.search(what + "<(.*?)>", done.stderr)
    assert found, done.stderr
    return found[1].split()


def test_skopeo_reaches_only_its_staging_folder_and_the_network(box, skopeo):
    done = box.agentbox("image", "pull", "registry.test/app", env={"TOKEN": "secret"})
    assert seen(done, "could") == ["staging", "network"]
    unconfined = box.call("sh", "-c", "skopeo; :", env={"TOKEN": "secret"}, cwd=box.folder("a/b"))
    assert len(seen(unconfined, "could")) == 10


def test_skopeo_gets_only_the_logins_for_the_registry_and_its_mirrors(box, skopeo):
    def logins(reference):
        return seen(box.agentbox("image", "pull", reference), "holds")

    assert logins("registry.test/app") == ["registry.test=r"]
    assert logins("app") == []
    mirrors = '[[registry]]\nlocation = "registry.test"\n[[registry.mirror]]\nlocation = "mirror.test/cache"\n'
    box.write(box.home / ".config/containers/registries.conf", mirrors + '[[registry]]\nlocation = "other.test"\n')
    assert logins("registry.test/app") == ["mirror.test=m", "registry.test=r"]
    helper = """#!/bin/sh\nprintf '{"Username": "%s", "Secret": "%s"}' "$(cat)" "$(cat ~/.ssh/key)" """
    box.write(box.home / ".local/bin/docker-credential-mine", helper, 0o755)
    assert logins("helped.test/app") == ["helped.test=" + base64.b64encode(b"helped.test:secret").decode()]


@pytest.mark.parametrize("kind", ["tarball", "layout", "package"])
def test_archives_are_parsed_by_processes_that_can_open_nothing(user_box, kind):
    require("strace")
    box = user_box
    arguments = {
        "tarball": lambda: ["image", "import", "a", box.write("a.tar", tar(file("f", "x")))],
        "layout": lambda: ["image", "import", "a", layout_of(tar(file("f", "x"))).write(box)],
        "package": lambda: ["kernel", "prepare", box.write("k.deb", deb(files_of()))],
    }[kind]()
    done = box.call("strace", "-ffqvo", box.outside / "trace", box.binary, *arguments)
    assert done.returncode == 0, done.stderr
    traces = [path.read_text() for path in box.outside.glob("trace.*")]
    parsers = [trace for trace in traces if re.search(r"seccomp\(SECCOMP_SET_MODE_FILTER.*= 0", trace)]
    assert len(parsers) >= 2
    for trace in parsers:
        assert "close_range(0" in trace and "SECCOMP_RET_ERRNO|0x1" in trace
        confined = re.split(r"seccomp\(SECCOMP_SET_MODE_FILTER.*= 0\n", trace)[-1]
        allowed = set(re.findall(r"^(\w+)\(.* = \d\w*$", confined, re.MULTILINE))
        assert allowed <= {"recvmsg", "sendmsg", "poll", "ppoll", "brk", "mmap", "mremap", "munmap", "futex", "setitimer"}, confined


@pytest.mark.parametrize("stall", ["asks", "emits"])
def test_a_parser_that_never_comes_to_an_end_fails_the_import(root_box, stall):
    def answer(piece):
        """As the parser frames a piece of its output. None asks for input."""
        body = b"\0" if piece is None else b"\1" + struct.pack("I", len(piece)) + piece
        return struct.pack("II", len(body) + 5, len(body)) + body + b"\0"

    with root_box.popen(root_box.binary, "image", "import", "a", "-", stdin=subprocess.PIPE) as importer:
        parser = wait_until(lambda: [pid for pid in descendants(importer.pid) if "parse-tar" in read(pid, "cmdline")], 20)[0]
        wait_until(lambda: status_of(parser)["Seccomp"] == "2" and is_asleep(status_of(parser)))
        assert re.search(r"address space +1\d{9} ", read(parser, "limits"))
        # The test stands in for the parser, on its socket.
        os.kill(parser, signal.SIGSTOP)
        handle, pidfd_getfd = os.pidfd_open(parser), 438
        with socket.socket(fileno=ctypes.CDLL(None).syscall(pidfd_getfd, handle, 3, 0)) as link:
            os.close(handle)
            entry = [answer(b"0\x00420\x008\x000\0f\0\0")] if stall == "emits" else []
            link.sendall(b"".join(entry) + answer(None if stall == "asks" else b"Cdata") * 100)
            errors = importer.communicate("", PATIENCE / 2)[1]
    assert importer.returncode == 125 and ("does not come to an end" in errors), errors


def test_an_archive_that_needs_too_much_memory_is_refused(user_box):
    def with_dictionary(code):
        """An xz file whose header asks for a dictionary of another size."""
        packed = bytearray(lzma.compress(tar(file("f", "x"))))
        packed[16] = code
        packed[20:24] = struct.pack("<I", zlib.crc32(packed[12:20]))
        return user_box.agentbox("image", "import", f"a{code}", user_box.write("a.tar.xz", bytes(packed)))

    megabytes_64, megabytes_1536 = 28, 37
    assert with_dictionary(megabytes_64).returncode == 0
    done = with_dictionary(megabytes_1536)
    assert done.returncode == 125 and "memory" in done.stderr


@pytest.mark.parametrize("flags", [[], ["-p", "low"], ["--noexec"]], ids=str)
def test_an_import_works_inside_a_sandbox(user_box, flags):
    user_box.write("a.tar", tar(file("f", "x")))
    assert "imported a" in user_box.out("agentbox image import a a.tar", *flags)
