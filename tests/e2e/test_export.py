"""--export copies results out, by the rules of an apply."""

import pytest
from changes_support import both_modes, findings, outcome, tree
from harness import require


def file(content, mode=0o644):
    return ("file", mode, content)


@pytest.mark.guest
@both_modes
def test_a_folder_comes_out_as_the_command_saw_it_and_the_workspace_stays(box, mode):
    box.write("dist/old", "old")
    box.write("dist/gone")
    before = tree(box.project)
    script = "cd dist; rm gone; mkdir sub; printf new > sub/new; ln -s old link; chmod 0 sub/new sub"
    result = outcome(box, script, "--workspace-mode", mode, "--export", f"dist:{box.outside}/made/dist")
    assert result["notices"] == ""
    assert tree(box.outside / "made/dist") == {
        "old": file(b"old"),
        "link": ("symlink", "old"),
        "sub": ("folder", 0),
        "sub/new": file(b"new", 0),
    }
    assert {path.lstat().st_uid for path in box.outside.glob("made/*/*")} == {box.uid}
    assert tree(box.project) == before


def test_files_come_from_the_workspace_tmp_and_home(box):
    box.folder("sub")
    exports = ["a:renamed", f"/tmp/b:{box.outside}", f"~/c:{box.outside}/new/", "/workspace/d:../d"]
    flags = ["--workspace", box.project] + [word for export in exports for word in ("--export", export)]
    outcome(box, "printf a > a; printf b > /tmp/b; printf c > ~/c; printf d > ../d", *flags, cwd=box.project / "sub")
    assert tree(box.project) == {"sub": ("folder", 0o755), "sub/renamed": file(b"a"), "d": file(b"d")}
    assert tree(box.outside) == {"b": file(b"b"), "new": ("folder", 0o755), "new/c": file(b"c")}


def test_paths_in_a_profile_start_at_the_workspace(user_box):
    profile = user_box.write(user_box.outside / "p.toml", '[workspace]\nexport = ["a:b"]\n')
    outcome(user_box, "printf a > /workspace/a", "--profile", profile, "--chdir", "/tmp")
    assert tree(user_box.project) == {"b": file(b"a")}


@pytest.mark.parametrize("mode", ["empty", "ro", "rw"])
def test_it_works_with_the_other_workspace_modes(user_box, mode):
    user_box.write("a", "a")
    exports = ["--export", f"a:{user_box.outside}", "--export", f"/tmp/b:{user_box.outside}"]
    outcome(user_box, "test -e a || printf a > a; printf b > /tmp/b", "--workspace-mode", mode, *exports)
    assert tree(user_box.outside) == {"a": file(b"a"), "b": file(b"b")}


def test_it_replaces_files_and_removes_nothing(box):
    box.write(box.outside / "replaced", "old")
    box.write(box.outside / "other", "old")
    outcome(box, "mkdir out; printf new > out/replaced", "--export", f"out/:{box.outside}")
    assert tree(box.outside) == {"replaced": file(b"new"), "other": file(b"old")}


def test_it_goes_together_with_apply(user_box):
    outcome(user_box, "mkdir out; printf a > out/a; printf b > b", "--apply", "--export", "out:out")
    assert sorted(tree(user_box.project)) == ["b", "out", "out/a"]


def test_a_failed_commands_files_come_out_and_its_exit_code_stays(user_box):
    assert user_box.sh("printf x > log; exit 7", "--export", "log:log").returncode == 7
    assert tree(user_box.project) == {"log": file(b"x")}


def test_a_missing_file_fails_a_run_that_succeeded(user_box):
    result = user_box.result("--export", "report:report", "true")
    assert result["exit_code"] == 123 and "left nothing there" in result["error"]


def test_dangerous_files_are_held_and_named(box):
    script = """
        mkdir -p out/.git/hooks; cd out; touch .git/hooks/pre-commit .envrc plain setuid; chmod 4755 setuid
        ln -s ../beside up; ln -s /etc/passwd absolute; mkfifo pipe
    """
    result = outcome(box, script, "--export", f"out:{box.outside}")
    assert list(tree(box.outside)) == ["plain"]
    for name in [".git", ".envrc", "setuid", "up", "absolute", "pipe"]:
        assert f"held back {name}:" in result["notices"]
    assert ("setuid", f"{box.outside}/setuid") in findings(result)


def test_a_file_that_the_host_executes_comes_out_only_by_its_own_name(user_box):
    user_box.folder(".git/hooks")
    script = "mkdir /tmp/out; touch /tmp/out/pre-commit"
    outcome(user_box, script, "--export", "/tmp/out:.git/hooks")
    assert tree(user_box.project / ".git/hooks") == {}
    outcome(user_box, script, "--export", "/tmp/out/pre-commit:.git/hooks")
    assert list(tree(user_box.project / ".git/hooks")) == ["pre-commit"]


@pytest.mark.parametrize("script, path", [("ln -s {}/private result", "result"), ("ln -s {} dir", "dir/private")])
def test_a_symlink_in_the_sandbox_fetches_no_host_file(box, script, path):
    box.write(box.outside / "private", "private")
    assert box.sh(script.format(box.outside), "--export", f"{path}:result").returncode == 123
    assert tree(box.project) == {}


def test_a_symlink_in_the_destination_leads_no_write_outside(box):
    box.write(box.outside / "file", "old")
    box.host(f"mkdir out; ln -s {box.outside} out/dir; ln -s {box.outside}/file out/file")
    assert box.sh("mkdir -p /tmp/out/dir; echo new > /tmp/out/dir/file", "--export", "/tmp/out:out").returncode == 123
    outcome(box, "mkdir /tmp/out; printf new > /tmp/out/file", "--export", "/tmp/out:out")
    assert tree(box.project)["out/file"] == file(b"new")
    assert tree(box.outside) == {"file": file(b"old")}


def test_a_symlink_planted_on_the_way_during_the_run_leads_no_write_outside(box):
    flags = ["--workspace-mode", "rw", "--export", "/tmp/file:out/file"]
    assert box.sh(f"touch /tmp/file; ln -s {box.outside} out", *flags).returncode == 123
    assert box.sh("touch /tmp/file", *flags).returncode == 125
    assert tree(box.outside) == {}
    box.host("rm out")
    outcome(box, "touch /tmp/file", *flags)
    assert (box.project / "out/file").exists()


@both_modes
def test_masked_files_are_neither_exported_nor_overwritten(box, mode):
    box.write(".env", "KEY=1")
    box.write("plain", "x")
    flags = ["--workspace-mode", mode, "--export", f".:{box.outside}", "--export", "/tmp/out/:."]
    outcome(box, "mkdir /tmp/out; echo evil > /tmp/out/.env", *flags)
    assert list(tree(box.outside)) == ["plain"]
    assert (box.project / ".env").read_text() == "KEY=1"
    outcome(box, "true", *flags[:4], "--set", "filesystem.mask_secrets=false")
    assert (box.outside / ".env").read_text() == "KEY=1"


def test_a_folder_in_place_of_a_file_cannot_spill_into_the_home_folder(user_box):
    done = user_box.sh("mkdir report; touch report/.bashrc", "--export", "report:~")
    assert done.returncode == 123 and "--allow-sensitive" in done.stderr
    assert not (user_box.home / ".bashrc").exists()
    outcome(user_box, "touch report", "--export", "report:~")
    assert (user_box.home / "report").exists()


def test_a_folder_or_symlink_in_place_of_a_file_touches_nothing_beside_it(user_box):
    user_box.write("main.c", "old")
    assert user_box.sh("mkdir /tmp/report; echo x > /tmp/report/main.c", "--export", "/tmp/report:.").returncode == 123
    assert user_box.sh("ln -s main.c /tmp/report", "--export", "/tmp/report:.").returncode == 123
    assert tree(user_box.project) == {"main.c": file(b"old")}


def test_size_count_and_depth_are_bounded(user_box):
    export = ["--export", f"/tmp:{user_box.outside}"]
    done = user_box.sh("cd /tmp; touch a b c", *export, "--set", "changes.max_files=2")
    assert done.returncode == 123 and "changes.max_files" in done.stderr
    assert tree(user_box.outside) == {}
    code = """import os
os.chdir('/tmp'); open('huge', 'w').truncate(1 << 40)
for _ in range(5000): os.mkdir('d'); os.chdir('d')"""
    done = user_box.python(code, *export)
    assert done.returncode == 123 and "left out huge" in done.stderr and "nested too deeply" in done.stderr
    assert len(tree(user_box.outside)) == 128


@pytest.mark.parametrize(
    "flags, cause",
    [
        (["--export", "nocolon"], "PATH:DEST"),
        (["--export", "a:"], "PATH:DEST"),
        (["--export", "/etc/passwd:out"], "not in the workspace"),
        (["--export", "../../etc:out"], "not in the workspace"),
        (["--export", ".env:out"], "masked"),
        (["--export", "a:.env"], "masked"),
        (["--export", "a:plain/below"], "not a folder"),
        (["--export", "a:locked/a"], "Permission denied"),
        (["--export", "a:b", "--profile", "low"], "--isolation namespace"),
    ],
)
def test_an_export_that_cannot_work_refuses_the_run(user_box, flags, cause):
    user_box.host("echo KEY=1 > .env; touch plain; mkdir -m 555 locked")
    done = user_box.sh("echo ran", *flags)
    assert (done.returncode, done.stdout) == (125, "") and cause in done.stderr


@pytest.mark.parametrize("call", ["fsync", "/^(linkat|renameat2?)$"])
def test_an_export_that_is_killed_leaves_no_temporary_file(user_box, call):
    require("strace")
    box = user_box
    run = [box.binary, "run", "--no-audit", "--export", f"out:{box.outside}/out", "sh", "-c", "mkdir out; cd out; touch a b c d"]
    done = box.call("strace", "-qq", "-o", "/dev/null", "-e", f"inject={call}:signal=KILL:when=3", *run)
    assert done.returncode == -9
    assert {path.name for path in (box.outside / "out").iterdir()} < set("abcd")
    assert box.call(*run).returncode == 0
    assert {path.name for path in (box.outside / "out").iterdir()} == set("abcd")
