"""No work is lost in silence, on either side."""

import os
import signal
import struct
import subprocess

import pytest
from changes_support import changes, keep, kept_ids, outcome, report, repository, store, tree, while_running
from harness import require

LINES = "".join(f"line {n}\n" for n in range(1, 21))


@pytest.mark.parametrize("path", ["main.py", "new.py", "dist/tracked.js", "logs/kept.txt"])
def test_a_discarded_source_is_named_on_stderr_and_in_the_result(box, path):
    for name in ["main.py", "dist/tracked.js"]:
        box.write(name)
    repository(box)
    box.write(".gitignore", "logs/*\n!kept.txt\n")
    script = f"mkdir logs build; echo x | tee build/made.js > {path}"
    assert f"discarded 1 change ({path}); add --keep" in box.sh(script).stderr
    assert outcome(box, script)["discarded"] == [{"path": path, "change": "modified" if path[0] in "md" else "added"}]


@pytest.mark.parametrize("path", ["local.toml", "notes/new.md", "src/build/x.py", "src/dist/x.py", "src/out/x.py", "bin/tool.sh"])
def test_a_discarded_file_that_is_only_ignored_or_lies_under_a_products_name_is_named(user_box, path):
    user_box.write(".gitignore", "local.toml\nnotes/\ndist/\nout/\n")
    user_box.write("local.toml", "old")
    user_box.write("src/main.py")
    repository(user_box)
    assert f"discarded 1 change ({path}); add --keep" in user_box.sh(f"mkdir -p $(dirname {path}); echo x > {path}").stderr


def test_a_discarded_folder_that_is_too_large_to_list_is_named(user_box):
    assert "discarded 1 change (data)" in user_box.sh("mkdir data; cd data; touch $(seq 60)", "--set", "changes.max_files=50").stderr


def test_a_conflict_under_a_products_name_stays_kept(user_box):
    user_box.write(".gitignore", "build/\n")
    user_box.write("src/build/x.py", "old")
    repository(user_box)
    keep(user_box, "echo theirs > src/build/x.py")
    user_box.write("src/build/x.py", "mine")
    changes(user_box, "apply", "last")
    assert "+theirs" in changes(user_box, "diff", "last").stdout


def test_discarded_build_products_are_not_mentioned(user_box):
    user_box.write(".gitignore", "\ufeff/out/\r\n**/web/coverage")
    user_box.write("web/package.json", "{}")
    repository(user_box)
    script = """
        mkdir -p out build web/dist web/coverage node_modules/x a/__pycache__
        touch out/x build/x.py web/dist/x.js web/coverage/x node_modules/x/index.js main.o a/__pycache__/x.pyc
        cp /bin/true program; touch .gitignore; git status > /dev/null
    """
    done = user_box.sh(script)
    assert (done.returncode, done.stderr) == (0, "")
    assert outcome(user_box, script)["discarded"] == []


@pytest.mark.parametrize(
    "limit, bulk",
    [
        ("changes.max_files=50", "mkdir node_modules; cd node_modules; seq 60 | xargs touch"),
        ("changes.max_files=50", "mkdir -p data/raw; cd data/raw; seq 60 | xargs touch"),
        ("changes.max_size=100K", "mkdir build; yes | head -c 40000 | tee build/a > build/b"),
    ],
)
def test_a_run_that_cannot_keep_all_keeps_the_sources(user_box, limit, bulk):
    script = f"mkdir src; yes | head -c 50000 > src/main.c; {bulk}"
    assert user_box.sh(script, "--apply", "--set", limit).returncode == 123
    assert "left out" in changes(user_box, "apply", "last", expect=1).stderr
    assert (user_box.project / "src/main.c").stat().st_size == 50000


@pytest.mark.parametrize("folder", ["build", "data"])
def test_a_store_with_little_space_takes_the_small_sources(user_box, folder):
    require("unshare")
    script = f"""
        mount -t tmpfs -o size=1m none {user_box.folder(store(user_box))}
        "$AGENTBOX" run --keep sh -c 'mkdir {folder}; yes | head -c 2000000 > {folder}/big; echo x > main.c' 2>&1 || true
        "$AGENTBOX" changes apply last main.c
    """
    output = user_box.host('unshare -Umc --keep-caps sh -ec "$SCRIPT"', env={"SCRIPT": script})
    assert "were kept: cannot keep" in output and list(tree(user_box.project)) == ["main.c"]


def test_an_applied_file_keeps_its_acl_and_extended_attributes(box):
    entries = [(1, 6, -1), (2, 6, 777), (4, 0, -1), (16, 6, -1), (32, 4, -1)]  # as in acl(5), with the kernel's tags
    wanted = {
        "user.origin": b"kept",
        "system.posix_acl_access": struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries),
    }
    file = box.write("file", "old")
    try:
        for name, value in wanted.items():
            os.setxattr(file, name, value)
    except OSError:
        pytest.skip("this filesystem has no ACLs or user attributes")
    outcome(box, "echo new > other; chmod 664 other; mv other file", "--apply")
    assert file.read_text() == "new\n"
    assert {name: os.getxattr(file, name) for name in wanted} == wanted


def test_names_of_one_file_stay_one_file(box):
    box.host("mkdir dir; echo old > a; ln a dir/b")
    assert outcome(box, "echo new >> a", "--apply")["notices"] == ""
    assert (box.project / "a").samefile(box.project / "dir/b") and (box.project / "a").read_text() == "old\nnew\n"
    assert "other hard links keep the old content of a" in outcome(box, "sed -i 1d a", "--apply")["notices"]


def run_around(box, edit_host, script, *flags):
    """The result of a run in which the host edits first, and the command writes afterwards."""
    with box.start(*flags, "--", "sh", "-ec", f"echo ready; read -r _; {script}", stdin=subprocess.PIPE) as running:
        assert running.stdout.readline() == "ready\n"
        box.host(edit_host)
        return running.communicate("\n", timeout=60)[1]


def test_a_file_that_the_host_deleted_does_not_come_back(user_box):
    for name in ["late", "early", "gone"]:
        user_box.write(name, LINES)
    repository(user_box)
    result = while_running(user_box, "sed -i 1d late; rm gone", lambda: user_box.host("rm late"), "--apply")
    assert "conflict at late" in result["notices"]
    assert "conflict at early" in run_around(user_box, "rm early", "echo x > early", "--apply")
    assert run_around(user_box, "touch unrelated", "echo x > fresh", "--apply") == ""
    assert sorted(os.listdir(user_box.project)) == [".git", "fresh", "gone", "unrelated"]


def test_a_binary_patch_applies_in_a_sha256_repository(user_box):
    user_box.write("image", b"\0old")
    repository(user_box, "--object-format=sha256")
    keep(user_box, r"printf '\0new' | tee image > added")
    user_box.host('"$AGENTBOX" changes diff last | git apply')
    assert (user_box.project / "image").read_bytes() == (user_box.project / "added").read_bytes() == b"\0new"


def test_a_run_that_met_its_disk_limit_is_kept_and_replaces_nothing(box):
    data = box.write("data.txt", "1234567\n" * 900_000)
    script = "sed s/1/one/ data.txt > t; mv t data.txt"
    result = box.result("--apply", "--disk", "4M", "--export", "data.txt:data.txt", "sh", "-c", script)
    assert result["exit_code"] == 123 and "disk limit" in result["notices"]
    assert data.stat().st_size == 7_200_000 and kept_ids(box) == [result["id"]]
    outcome(box, script, "--apply")
    assert data.stat().st_size == 9_000_000


def test_a_cancelled_run_is_kept_though_its_command_exits_with_0(user_box):
    script = "trap 'exit 0' TERM; touch half; echo ready; sleep 60 & wait"
    with user_box.start("--apply", "sh", "-c", script) as running:
        assert running.stdout.readline() == "ready\n"
        running.send_signal(signal.SIGTERM)
        assert "cancelled" in running.communicate(timeout=60)[1]
    assert (running.returncode, tree(user_box.project), len(kept_ids(user_box))) == (123, {}, 1)


@pytest.mark.parametrize("how", ['"$AGENTBOX" changes diff last | git apply', '"$AGENTBOX" changes apply last'])
def test_an_edit_that_the_user_makes_during_the_run_survives(box, how):
    require("git")
    file = box.write("dir/file", LINES)
    theirs = LINES.replace("line 18\n", "user\n")
    while_running(box, "sed -i 's/line 2$/command/' dir/file; sleep 0.3", lambda: file.write_text(theirs), "--keep")
    box.host(how)
    assert file.read_text() == theirs.replace("line 2\n", "command\n")


def test_a_patch_leaves_out_a_file_whose_base_is_unknown(user_box):
    user_box.write("file", LINES)
    run_around(user_box, "echo user >> file", "echo command | tee file > calm", "--keep")
    done = changes(user_box, "diff", "last", expect=1)
    assert "b/calm" in done.stdout and "-user" not in done.stdout and "host changed during the run" in done.stderr
    assert "-user" in changes(user_box, "diff", "last", "file").stdout


@pytest.mark.parametrize("host_edit, code", [("3s/.*/user/", 0), ("2s/.*/user/", 1), ("2auser", 1)])
def test_edits_to_different_lines_are_merged_and_others_conflict(user_box, host_edit, code):
    file = user_box.write("file", LINES)
    keep(user_box, "sed -i 2s/.*/command/ file")
    user_box.host(f"sed -i '{host_edit}' file")
    theirs = file.read_text()
    assert report(user_box, "apply", "last", expect=code)["merged"] == ([] if code else ["file"])
    assert file.read_text() == (theirs if code else theirs.replace("line 2\n", "command\n"))


def test_conflicts_in_ignored_files_block_nothing(user_box):
    for name in ["state/db", "state/tracked", "__pycache__/a.pyc"]:
        user_box.write(name, "old")
    user_box.write(".gitignore", "state/\n__pycache__\n")
    repository(user_box)
    user_box.host("git add -f state/tracked")
    script = "echo {} | tee state/db state/tracked __pycache__/a.pyc"
    keep(user_box, script.format("ours") + " > source")
    user_box.host(script.format("theirs"))
    assert [each["path"] for each in report(user_box, "apply", "last", expect=1)["conflicts"]] == ["state/tracked"]
    done = report(user_box, "apply", "last", "--exclude", "state/tracked")
    assert (done["applied"], done["passed_over"]) == (["source"], ["__pycache__/a.pyc", "state/db"])
    assert (user_box.project / "state/db").read_text() == "theirs\n"
    assert [each["path"] for each in report(user_box, "list", "last")["changes"]] == ["state/db", "state/tracked"]


@pytest.mark.parametrize("when", ["during", "after"])
def test_git_status_on_the_host_does_not_block_a_commit(user_box, when):
    for name in ["file", "other"]:
        user_box.write(name, "one\n")
    repository(user_box)
    refresh, commit = "touch -d 2001-01-01 other; git status", "echo two > file; git commit -qam second"
    run_around(user_box, refresh if when == "during" else "true", commit, "--keep")
    user_box.host(refresh)
    changes(user_box, "apply", "last")
    assert user_box.host("git status --short; git log --format=%s") == "second\nfirst\n"


def test_stat_counts_lines_and_exclude_leaves_paths_out(user_box):
    user_box.write("file", LINES)
    keep(user_box, r"sed -i '1d;2s/.*/x/' file; printf '\0' > binary; mkdir a b; touch a/x b/x")
    stat = changes(user_box, "diff", "--stat", "last", "--exclude", "a", "--exclude=b").stdout
    assert [line.split() for line in stat.splitlines()] == [
        ["binary", "binary"],
        ["+1", "-2", "file"],
        ["+1", "-2", "in", "2", "files"],
    ]
    assert "mistyped" in changes(user_box, "apply", "last", "--exclude", "mistyped", expect=125).stderr
    changes(user_box, "apply", "last", "--exclude", "a", "--exclude", "binary")
    assert sorted(tree(user_box.project)) == ["b", "b/x", "file"]


def interrupt_apply(box, name):
    require("strace")
    keep(box, "touch a b c d")
    inject = f"inject=/^renameat2?$:signal={name}:when=2"
    return box.call("strace", "-qq", "-o", "/dev/null", "-e", inject, box.binary, "changes", "apply", "last")


def test_an_apply_finishes_on_sigterm(user_box):
    assert interrupt_apply(user_box, "TERM").returncode == 0
    assert (sorted(tree(user_box.project)), kept_ids(user_box)) == (["a", "b", "c", "d"], [])


def test_the_list_shows_an_apply_that_was_killed(user_box):
    keep(user_box, "touch untouched")
    assert interrupt_apply(user_box, "KILL").returncode == -signal.SIGKILL
    assert changes(user_box, "list").stdout.count("apply is unfinished") == 1
    assert [run["apply_unfinished"] for run in report(user_box, "list")["runs"]] == [False, True]
    changes(user_box, "apply", "last")
    assert "unfinished" not in changes(user_box, "list").stdout


def test_sources_in_a_folder_called_build_are_no_build_products(repo):
    repo.write("src/build/tracked.py")
    repo.host("git add src; git commit -qm two")
    draft = repo.write("src/build/draft.py", "1\n2\n3\n4\n5\n")
    assert "src/build/new.py" in repo.sh("echo x > src/build/new.py").stderr
    assert repo.sh("mkdir build; echo x > build/new.py").stderr == ""
    repo.out("sed -i s/1/one/ src/build/draft.py", "--keep")
    repo.host("sed -i s/5/five/ src/build/draft.py")
    assert repo.agentbox("changes", "apply", "last").returncode == 0 and draft.read_text() == "one\n2\n3\n4\nfive\n"
