"""`agentbox cp` and `agentbox changes` on a sandbox that is alive."""

import json
import os

import pytest
from changes_support import both_modes, changes, repository, store, tree
from harness import require
from test_microvm import EMULATED, kernel  # noqa: F401


class Named:
    def __init__(self, box, *flags):
        self.box = box
        done = box.agentbox("start", "--name", "box", "--set", "limits.lifetime=5m", *flags)
        assert done.returncode == 0, done.stderr

    def out(self, script):
        done = self.box.agentbox("exec", "box", "--", "sh", "-ec", script)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def cp(self, source, destination, expect=0):
        done = self.box.agentbox("cp", source, destination)
        assert done.returncode == expect, done.stderr
        return done.stderr

    def listed(self, name="box"):
        report = json.loads(changes(self.box, "list", name, "--json").stdout)
        return {change["path"]: change["change"] for change in report["changes"]}


@pytest.fixture
def start():
    boxes = []
    yield lambda box, *flags: boxes.append(box) or Named(box, *flags)
    for box in boxes:
        box.agentbox("stop", "box")


@pytest.mark.parametrize("profile, place", [("high", "."), ("high", "/tmp"), ("medium", "."), ("low", "~")])
def test_a_folder_goes_in_and_comes_out_unchanged(box, start, profile, place):
    source = box.folder(box.outside / "data")
    box.write(source / "sub/tool", "#!/bin/sh\n", 0o755)
    box.write(source / os.fsdecode(b"odd\xff\n:name"), os.urandom(300_000), 0o600)
    box.folder(source / "empty")
    (source / "link").symlink_to("sub/tool")
    named = start(box, "-p", profile)
    named.cp(source, f"box:{place}")
    named.out(f"cd {place}/data; ./link; touch sub/tool; mkdir empty/mine; rmdir empty/mine")
    named.cp(f"box:{place}/data", box.outside / "back")
    assert tree(box.outside / "back") == tree(source)


def test_the_target_is_named_as_cp_names_it(user_box, start):
    box = user_box
    box.write(box.outside / "d/f", "x")
    named = start(box)
    for source, destination in [("d/f", ""), ("d/f", "g"), ("d/f", "new/"), ("d", "e"), ("d", "e"), ("d/.", "h/")]:
        named.cp(f"{box.outside}/{source}", f"box:{destination}")
    expected = ["e/d/f", "e/f", "f", "g", "h/f", "new/f"]
    assert named.out("find . -type f -printf '%P\n' | sort").split() == expected
    named.out("mkdir -p /tmp/d; echo x > /tmp/d/f")
    for source, destination in [("d/f", "."), ("d/f", "g"), ("d/f", "new/"), ("d", "e"), ("d", "e"), ("d/.", "h/")]:
        named.cp(f"box:/tmp/{source}", destination)
    assert sorted(name for name, entry in tree(box.project).items() if entry[0] == "file") == expected


@pytest.mark.parametrize("profile", ["low", "medium", "high"])
def test_masked_files_stay_masked_both_ways(box, start, profile):
    box.write(".env", "secret")
    box.write("plain", "text")
    key = box.write(box.home / ".ssh/id_rsa", "secret")
    named = start(box, "-p", profile)
    assert "masked" in named.cp("box:.env", box.outside / "env", expect=125)
    assert "masked" in named.cp("box:plain", ".env", expect=125)
    assert "masked" in named.cp(".env", "box:~/env", expect=125)
    assert "--allow-sensitive" in named.cp(key, "box:~/key", expect=125)
    named.cp("plain", "box:.env", expect=125 if profile == "low" else 0)  # at most into the stand-in
    named.cp("box:.", box.outside / "out")
    assert "left out" in named.cp(".", "box:~/in")
    assert named.out("ls -A ~/in") == "plain\n" and os.listdir(box.outside / "out") == ["plain"]
    assert (box.project / ".env").read_text() == "secret"


def test_a_copy_in_leaves_out_what_the_policy_hides_even_without_a_mask(user_box, start):
    box = user_box
    for name in ["key.pem", "plain"]:
        box.write(box.outside / "data" / name)
    granted = box.write(".env.test")
    named = start(box, "--hide", f"{box.outside}/data/*.pem", "--ro", granted, "--workspace-mode", "copy")
    box.write(".env")
    assert "key.pem" in named.cp(box.outside / "data/", "box:~/in")
    assert ".env:" in named.cp(".", "box:~/in")
    assert named.out("ls -A ~/in").split() == [".env.test", "plain"]


def test_no_symlink_of_the_sandboxs_leads_a_copy_to_the_host(box, start):
    private = box.write(box.outside / "private", "secret")
    box.write("plain", "text")
    named = start(box, "-p", "medium")
    named.out(f"ln -s {private} file; ln -s {box.outside} folder")
    named.cp("box:file", box.home / "got", expect=1)
    named.cp("box:folder/private", box.home / "got", expect=125)
    for source, destination in [("plain", "box:file"), ("plain", "box:folder/private"), ("box:plain", "file"),
                                ("box:plain", "folder/private"), ("file", "box:/tmp"), ("folder/private", "box:/tmp")]:  # fmt: skip
        named.cp(source, destination, expect=125)
    assert private.read_text() == "secret" and not os.path.lexists(box.home / "got")


def test_a_sandbox_that_swaps_a_folder_for_a_symlink_gains_nothing(box, start):
    box.write(box.outside / "private/f", "secret")
    named = start(box)
    named.out(f"""mkdir -p top/d; echo own > top/d/f; ln -s {box.outside}/private top/link; cd top
    timeout 60 python3 -c 'import ctypes
while True: ctypes.CDLL(None).renameat2(-100, b"d", -100, b"link", 2)' > /dev/null &""")
    for attempt in range(15):
        box.agentbox("cp", "box:top", box.home / f"got{attempt}")
        assert "secret" not in box.agentbox("changes", "diff", "box").stdout
    assert "secret" not in str(tree(box.home))


def test_a_copy_out_holds_back_what_an_export_would(user_box, start):
    named = start(user_box)
    named.out("mkdir -p out/.git/hooks; cd out; touch fine suid .git/hooks/pre-commit; chmod u+s suid; mkfifo pipe")
    assert named.cp("box:out", ".").count("held back") >= 3
    assert [name for name, entry in tree(user_box.project).items() if entry[0] != "folder"] == ["out/fine"]


def test_a_copy_in_is_held_to_the_sandboxs_limits(user_box, start):
    big = user_box.write(user_box.outside / "big", b"x" * (3 << 20))
    named = start(user_box, "--disk", "1M")
    assert "--disk" in named.cp(big, "box:", expect=125)
    assert "Read-only" in named.cp(big, "box:/usr", expect=125)
    assert named.out("ls -A") == ""


@pytest.mark.parametrize(
    "arguments, cause",
    [(["a"], "one source"), (["a", "b"], "NAME:PATH"), (["x:a", "y:b"], "NAME:PATH"), (["none:a", "./b:c"], "agentbox ps")],
)
def test_a_wrong_copy_says_what_to_type(user_box, arguments, cause):
    done = user_box.agentbox("cp", *arguments)
    assert done.returncode == 125 and cause in done.stderr


@both_modes
def test_each_apply_brings_what_is_new_since_the_last(box, start, mode):
    box.write("old/edited", "1")
    box.write("old/deleted", "1")
    named = start(box, "--workspace-mode", mode)
    for script in [
        "echo 2 > old/edited; rm old/deleted; mkdir -p new/deep; echo 1 | tee new/deep/a new/deep/b; chmod 700 old",
        "true",
        "echo 3 > old/edited; echo back > old/deleted; echo 2 > new/deep/a; rm new/deep/b; touch new/deep/c",
        "mv new moved; printf 1 > old/edited",
        "rm -r moved old; echo file > old",
    ]:
        named.out(script)
        changes(box, "apply", "box")
        assert named.listed() == {}
        listing = "find . -mindepth 1 -printf '%P %y %m\n' | sort; find . -type f | sort | xargs cat"
        assert box.host(listing) == named.out(listing)
    assert [name for name in os.listdir(store(box)) if not name.startswith(".saved-")] == []


@both_modes
def test_an_edit_on_the_host_after_an_apply_is_never_lost(user_box, start, mode):
    box = user_box
    box.write("gone", "1")
    named = start(box, "--workspace-mode", mode)
    named.out("echo 1 > file; rm gone")
    changes(box, "apply", "box")
    box.write("file", "the user's")
    box.write("gone", "the user's")
    assert named.listed() == {}
    named.out("echo 22 > file")
    if mode == "cow":  # the command saw that version, so the conflict is with a later one
        box.write("file", "the user's next")
    before = tree(box.project)
    assert "conflict at file" in changes(box, "apply", "box", expect=1).stderr
    assert tree(box.project) == before and (box.project / "gone").read_text() == "the user's"


@both_modes
def test_stop_keeps_only_what_was_not_applied(box, start, mode):
    named = start(box, "--workspace-mode", mode, "--keep")
    named.out("echo 1 | tee once twice never")
    changes(box, "apply", "box", "once", "twice")
    named.out("echo 22 > twice")
    box.host("$AGENTBOX stop box")
    assert named.listed("last") == {"never": "added", "twice": "modified"}
    changes(box, "apply", "last")
    assert (box.project / "twice").read_text() == "22\n"


def test_a_sandbox_is_found_by_name_or_id(user_box, start):
    named = start(user_box)
    named.out("echo text > new")
    run_id = json.loads(user_box.host("$AGENTBOX ps --json"))["sandboxes"][0]["id"]
    assert named.listed() == named.listed(run_id) == named.listed(run_id[:6]) == {"new": "added"}
    assert "+text" in changes(user_box, "diff", run_id).stdout
    assert "agentbox stop box" in changes(user_box, "discard", "box", expect=125).stderr


def test_a_snapshot_is_of_one_moment_and_the_sandbox_goes_on(user_box, start):
    named = start(user_box)
    named.out("""timeout 100 python3 -c 'import itertools, os
for count in itertools.count(1):
    for name in ["a", "z"]:
        open("/workspace/next", "w").write("%d\\n" % count + "x" * (count % 999))
        os.rename("next", name)' > /dev/null &
    until [ -e z ]; do sleep 0.01; done""")
    for _ in range(3):
        lines = changes(user_box, "diff", "box", "a", "z").stdout.splitlines()
        first, last = (int(line) for line in lines if line[1:].isdigit())
        assert first - last in (0, 1)
        named.out(f'while [ "$(head -1 z)" -le {first} ]; do sleep 0.01; done')


def test_a_file_that_changes_unseen_after_its_scan_is_not_applied(user_box, start):
    named = start(user_box, "--set", "changes.hold_findings=true")
    named.out("""timeout 100 python3 -c 'import itertools, mmap, time
file = open("file", "w+b"); file.write(b"plain text " * 9000); file.flush()
view = mmap.mmap(file.fileno(), 0); view[:2] = b"pl"; open("ready", "w")
for count in itertools.count():
    view[:12] = b"%s%10d" % ([b"#!", b"pl"][count % 2], count); time.sleep(0.0005)' > /dev/null &
    until [ -e ready ]; do sleep 0.01; done""")
    starts = set()
    for _ in range(25):
        user_box.agentbox("changes", "apply", "box")
        if (user_box.project / "file").exists():
            starts.add((user_box.project / "file").read_text()[:2])
    assert starts == {"pl"}


@pytest.mark.parametrize("isolation", ["gvisor", "microvm"])
def test_a_guests_files_are_copied_and_applied_while_it_lives(user_box, start, isolation, request):
    box = user_box
    flags = ["--isolation", isolation]
    if isolation == "microvm":
        if not os.environ.get("AGENTBOX_SLOW"):
            pytest.skip("an emulated guest is slow to start programs; set AGENTBOX_SLOW=1")
        flags += [*EMULATED, "--set", f"microvm.kernel={request.getfixturevalue('kernel')}"]
    else:
        require("runsc")
    named = start(box, *flags)
    named.cp(box.write(box.outside / "given", "1\n"), "box:")
    changes(box, "apply", "box")
    named.out("echo 2 | tee -a given > /tmp/log")
    changes(box, "apply", "box")
    named.cp("box:/tmp/log", box.outside)
    assert ((box.project / "given").read_text(), (box.outside / "log").read_text()) == ("1\n2\n", "2\n")
    if isolation == "microvm":
        assert named.out("agentbox run -p low cat given") == "1\n2\n"


def test_an_empty_workspace_is_listed_but_never_applied(user_box, start):
    named = start(user_box, "--workspace-mode", "empty")
    named.out("echo text > new")
    assert "+text" in changes(user_box, "diff", "box").stdout
    assert "agentbox cp" in changes(user_box, "apply", "box", expect=125).stderr
    assert os.listdir(user_box.project) == []


def test_an_edit_of_the_hosts_newer_version_is_no_conflict(user_box, start):
    box = user_box
    box.write("file", "one\n")
    named = start(box)
    for number in range(2):  # the second time, the file has been applied before
        box.host(f"echo host{number} >> file")
        named.out(f"echo sandbox{number} >> file")
        assert changes(box, "apply", "box").stderr == ""
    assert (box.project / "file").read_text() == "one\nhost0\nsandbox0\nhost1\nsandbox1\n"
    named.out("echo ours >> file")
    box.host("echo theirs >> file")
    assert "conflict at file" in changes(box, "apply", "box", expect=1).stderr


def test_an_edit_that_was_merged_is_not_undone_by_the_next_apply(user_box, start):
    box = user_box
    box.write("file", "a\nb\nc\nd\ne\n")
    named = start(box)
    named.out("sed -i s/a/A/ file")
    box.host("sed -i s/c/C/ file")
    changes(box, "apply", "box")
    assert named.listed() == {}
    named.out("sed -i s/e/E/ file")
    changes(box, "apply", "box")
    assert (box.project / "file").read_text() == "A\nb\nC\nd\nE\n"


def test_commits_from_a_subfolder_are_applied_and_checked_while_the_sandbox_lives(user_box, start):
    box = user_box
    box.write("sub/file", "one\n")
    repository(box)
    top, box.project = box.project, box.project / "sub"
    named = start(box)
    named.out("echo two > file; git commit -qam second")
    changes(box, "apply", "box")
    named.out("echo x > .envrc; git add .; git commit -qm third")
    assert "carries sub/.envrc" in changes(box, "apply", "box").stderr
    assert box.host("git status --short; git log --format=%s", cwd=top) == "second\nfirst\n"


@pytest.mark.parametrize(
    "limit, obstacle, flags, complaint",
    [
        ("changes.max_files=50", "mkdir extra; cd extra; seq 60 | xargs touch", [], "changes.max_files"),
        ("changes.max_size=1M", "truncate -s 2M extra", [], "extra cannot be kept"),
        ("changes.max_size=1M", "true", ["--export", "mistyped:../out"], "left nothing there"),
    ],
)
def test_a_stop_that_cannot_keep_refuses_and_the_sandbox_lives(user_box, start, limit, obstacle, flags, complaint):
    named = start(user_box, "--set", limit)
    named.out(f"echo work > file; {obstacle}")
    refused = user_box.agentbox("stop", "box", "--keep", *flags)
    assert refused.returncode == 125 and complaint in refused.stderr
    named.out("rm -rf extra")
    assert user_box.agentbox("stop", "box", "--keep").returncode == 0
    changes(user_box, "apply", "last")
    assert (user_box.project / "file").read_text() == "work\n"


def test_a_stop_that_cannot_write_to_the_store_leaves_the_sandbox_alive(user_box):
    require("unshare")
    user_box.folder(store(user_box))
    script = f"""
        mount -t tmpfs -o size=1m none {store(user_box)}; head -c 900000 /dev/zero > {store(user_box)}/filler
        trap '"$AGENTBOX" stop box 2> /dev/null || true' EXIT
        "$AGENTBOX" start --name box --set limits.lifetime=2m > /dev/null
        "$AGENTBOX" exec box -- sh -c 'yes | head -c 400000 > work'
        "$AGENTBOX" stop box --keep 2>&1 || true
        rm {store(user_box)}/filler; "$AGENTBOX" stop box --apply; wc -c < work
    """
    environment = {"SCRIPT": script, "XDG_RUNTIME_DIR": str(user_box.outside)}
    user_box.outside.chmod(0o700)
    output = user_box.host('unshare -Umc --keep-caps sh -ec "$SCRIPT"', env=environment)
    assert "No space left" in output and output.endswith("400000\n")
