"""What comes out is untrusted. Each hold has its control: the same file arrives once it is named."""

import os

import pytest
from changes_support import both_modes, changes, findings, keep, kept_ids, outcome, report, tree
from harness import require

REPOSITORY = "mkdir -p .git/hooks .git/objects .git/refs scripts; : > .git/HEAD; : > .git/config"
TOKEN = "ghp_" + "a1B2c3D4e5F6" * 3

# What the host has, what the command does, the path that is held, and why.
HOLDS = [
    (REPOSITORY, "echo x > .git/hooks/pre-commit", ".git/hooks/pre-commit", "host_executed"),
    (REPOSITORY, "echo x > .git/config", ".git/config", "host_executed"),
    (REPOSITORY, "rm .git/config", ".git/config", "host_executed"),
    (
        f"{REPOSITORY}; printf '[core]\\nhooksPath = scripts\\n' > .git/config",
        "echo x > scripts/pre-push",
        "scripts/pre-push",
        "host_executed",
    ),
    (
        f"{REPOSITORY}; ln -s ../../scripts/check .git/hooks/pre-commit",
        "echo x > scripts/check",
        "scripts/check",
        "host_executed",
    ),
    ("mkdir .claude; ln -s ../setup .claude/settings.json", "echo x > setup", "setup", "host_executed"),
    (REPOSITORY, "mkdir .git/sequencer; echo x > .git/sequencer/todo", ".git/sequencer/todo", "host_executed"),
    ("ln -s setup .envrc", "echo x > setup", "setup", "host_executed"),
    ("mkdir -p a/b; ln -s ../../setup a/b/.envrc", "echo deep > setup", "setup", "host_executed"),
    ("mkdir sub", "echo x > sub/.envrc", "sub/.envrc", "host_executed"),
    ("mkdir sub", "echo 'gitdir: ../x' > sub/.git", "sub/.git", "host_executed"),
    ("mkdir -p x/objects x/refs; : > x/HEAD", "echo x > x/config", "x/config", "host_executed"),
    ("mkdir -p x/objects x/refs; : > x/config", "echo x > x/HEAD", "x/HEAD", "host_executed"),
    ("true", "mkdir .vscode; echo x > .vscode/tasks.json", ".vscode/tasks.json", "host_executed"),
    ("mkdir .claude", "echo x > .claude/settings.json", ".claude/settings.json", "host_executed"),
    ("true", "ln -s /etc/passwd link", "link", "escaping_symlink"),
    ("mkdir dir", "ln -s ../../outside dir/link", "dir/link", "escaping_symlink"),
    ("ln -s . here", "ln -s here/.. link", "link", "escaping_symlink"),
    ("ln -s /etc out", "ln -s out/passwd link", "link", "escaping_symlink"),
    ("echo KEY=1 > .env", "ln -s .env link", "link", "escaping_symlink"),
    ("true", "echo x > tool; chmod 4755 tool", "tool", "setuid"),
    ("true", "echo x > tool; chmod 2755 tool", "tool", "setuid"),
    ("true", "mkfifo pipe", "pipe", "special_file"),
    ("echo x > notes; chmod 600 notes", "chmod 644 notes", "notes", "wider_mode"),
    ("echo x > notes; chmod 600 notes", "echo y > new; mv new notes", "notes", "wider_mode"),
    ("mkdir -m 700 private", "chmod 711 private", "private", "wider_mode"),
    ("true", "echo x > open; chmod 666 open", "open", "wider_mode"),
]


@pytest.mark.parametrize("setup, script, path, reason", HOLDS, ids=[hold[1] for hold in HOLDS])
def test_a_dangerous_change_is_held_and_named_until_asked_for_by_path(user_box, setup, script, path, reason):
    box = user_box
    box.host(setup)
    before = tree(box.project)
    result = outcome(box, f"{script}; echo x > ordinary", "--apply")
    assert (reason, path) in findings(result) and f"held back {path}:" in result["notices"]
    assert tree(box.project) == {**before, "ordinary": ("file", 0o644, b"x\n")}
    changes(box, "apply", "last", ".")
    assert tree(box.project).get(path) == before.get(path)
    changes(box, "apply", "last", path)
    assert tree(box.project).get(path) != before.get(path)
    assert kept_ids(box) == []


@pytest.mark.parametrize("workspace, path", [("linked", "a/hooks"), ("main/a", "hooks"), (".", "main/a/hooks")])
def test_configured_hooks_are_held_wherever_the_repository_is(user_box, workspace, path):
    require("git")
    user_box.host(
        """git init -q main; cd main; mkdir -p a/hooks; touch a/hooks/other; git add .; git config core.hooksPath a/hooks
        git -c user.name=a -c user.email=a@example.test commit -qm first; git worktree add -q ../linked"""
    )
    top = user_box.project / workspace
    result = outcome(user_box, f"touch {path}/pre-commit plain", "--apply", cwd=top)
    assert findings(result) == {("host_executed", f"{path}/pre-commit")}
    assert (top / "plain").exists() and not (top / path / "pre-commit").exists()


def test_a_file_renamed_to_a_path_that_was_left_out_is_not_deleted(user_box):
    user_box.write("data", "x" * 2000)
    assert user_box.run("--apply", "--set", "changes.max_size=1K", "mv", "data", "renamed").returncode == 123
    assert "held back data" in changes(user_box, "apply", "last", expect=1).stderr
    assert list(tree(user_box.project)) == ["data"]


def test_a_mode_that_lets_nobody_new_in_is_applied(user_box):
    user_box.host("touch tool secret; mkdir -m 500 own")
    result = outcome(user_box, "chmod +x tool; chmod 600 secret; chmod 700 own", "--apply")
    assert (result["notices"], kept_ids(user_box)) == ("", [])


def test_an_export_does_not_widen_the_mode_of_a_file_that_it_replaces(user_box):
    user_box.write(user_box.outside / "report", "old", 0o600)
    outcome(user_box, "echo new > report", "--export", f"report:{user_box.outside}/report")
    assert tree(user_box.outside) == {"report": ("file", 0o600, b"new\n")}


def test_naming_a_folder_releases_no_held_file_in_it(box):
    keep(box, "mkdir sub; touch sub/.envrc sub/plain")
    assert report(box, "apply", "last", "sub")["held"] == [{"path": "sub/.envrc", "reason": "host_executed"}]
    assert sorted(tree(box.project)) == ["sub", "sub/plain"]


def test_a_removed_repository_stays_whole_until_it_is_named(user_box):
    user_box.host(REPOSITORY)
    before = tree(user_box.project / ".git")
    outcome(user_box, "rm -r .git", "--apply")
    assert tree(user_box.project / ".git") == before
    changes(user_box, "apply", "last", ".git")
    assert not (user_box.project / ".git").exists()


def test_a_folder_stays_while_a_held_file_in_it_does(user_box):
    user_box.host("mkdir sub; touch sub/.envrc sub/plain")
    outcome(user_box, "rm -r sub; echo x > sub", "--apply")
    assert sorted(tree(user_box.project)) == ["sub", "sub/.envrc"]


def test_the_profile_in_use_is_held(user_box):
    user_box.write("box.toml", "")
    result = outcome(user_box, "echo 'strict = false' > box.toml", "--apply", "--profile", "./box.toml")
    assert findings(result) == {("host_executed", "box.toml")}
    assert (user_box.project / "box.toml").read_text() == ""


def test_symlinks_that_stay_inside_are_applied(box):
    result = outcome(box, f"mkdir -p a/b; ln -s ../../x a/b/up; ln -s a/b down; ln -s {box.project}/a whole", "--apply")
    assert (result["findings"], kept_ids(box)) == ([], [])
    assert os.readlink(box.project / "a/b/up") == "../../x"


def test_a_folder_swapped_for_a_symlink_on_the_host_leads_no_write_outside(box):
    box.write("dir/old", "old")
    box.write(box.outside / "old", "old")
    keep(box, "rm dir/old; echo x > dir/new")
    box.host(f"mv dir away; ln -s {box.outside} dir")
    assert "conflict at dir/new" in changes(box, "apply", "last", expect=1).stderr
    assert list(tree(box.outside)) == ["old"]
    box.host("rm dir; mv away dir")
    changes(box, "apply", "last")
    assert list(tree(box.project / "dir")) == ["new"]


def test_a_workspace_swapped_for_a_symlink_is_refused(box):
    run = keep(box, "touch file")["id"]
    box.host(f"mv project away; ln -s {box.outside} project", cwd=box.home)
    assert "workspace" in changes(box, "apply", run, expect=125).stderr
    assert tree(box.outside) == {}


@both_modes
def test_a_hosts_symlink_is_replaced_rather_than_followed(box, mode):
    box.write(box.outside / "file", "old")
    box.host(f"ln -s {box.outside} dir; ln -s {box.outside}/file file")
    outcome(box, "rm dir file; mkdir dir; echo new | tee file > dir/file", "--apply", "--workspace-mode", mode)
    assert tree(box.outside) == {"file": ("file", 0o644, b"old")}
    assert tree(box.project)["dir/file"] == tree(box.project)["file"] == ("file", 0o644, b"new\n")


def test_a_huge_sparse_file_is_left_out_and_the_rest_arrives(box):
    result = box.result("--apply", "sh", "-c", "truncate -s 1T huge; truncate -s 64M holes; echo x > small")
    assert result["exit_code"] == 123 and tree(box.project) == {}
    assert "left out huge" in changes(box, "apply", "last", expect=1).stderr
    assert sorted(path.name for path in box.project.iterdir()) == ["holes", "small"]
    assert sum(path.lstat().st_blocks for path in box.home.rglob("*")) * 512 < 1 << 20
    changes(box, "apply", "last", "huge", expect=1)
    assert not (box.project / "huge").exists()


def test_hard_links_count_in_full_against_the_size_limit(user_box):
    script = "yes | head -c 400000 > a; for name in b c d; do ln a $name; done"
    result = user_box.result("--keep", "--set", "changes.max_size=1M", "sh", "-c", script)
    assert findings(result) == {("too_large", "c"), ("too_large", "d")}


def test_a_very_deep_tree_is_cut_off(user_box):
    code = "import os\nfor _ in range(5000): os.mkdir('d'); os.chdir('d')"
    result = user_box.result("--apply", "python3", "-c", code)
    assert result["exit_code"] == 123 and findings(result) == {("too_deep", "/".join("d" * 129))}
    changes(user_box, "apply", "last", expect=1)
    assert len(tree(user_box.project)) == 128


def test_more_files_than_the_limit_are_refused_with_its_key(user_box):
    result = user_box.result("--apply", "--set", "changes.max_files=3", "touch", "a", "b", "c", "d")
    assert result["exit_code"] == 123 and "changes.max_files" in result["error"]
    assert tree(user_box.project) == {}
    assert report(user_box, "list", "last")["id"] == result["id"]
    outcome(user_box, "touch a b c d", "--apply", "--set", "changes.max_files=4")
    assert len(tree(user_box.project)) == 4


def test_long_paths_count_several_times_against_that_limit(user_box):
    flags = ["--keep", "--set", "changes.max_files=3"]
    assert user_box.run(*flags, "ln", "-s", "x/" * 500, "link").returncode == 123
    assert user_box.run(*flags, "ln", "-s", "x/", "link").returncode == 0


SUSPICIOUS = f"""
    cp /bin/true tool; echo '#!/bin/sh' > run; head -c 900 /dev/urandom | base64 > payload
    echo {TOKEN} > token; echo plain > plain
"""
FOUND = {("executable", "tool"), ("script", "run"), ("encoded", "payload"), ("secret", "token")}


def test_the_scan_reports_without_holding_and_never_repeats_a_secret(box):
    result = outcome(box, SUSPICIOUS, "--apply")
    assert findings(result) == FOUND and TOKEN not in str(result)
    assert len(tree(box.project)) == 5


def test_the_scan_runs_on_discarded_changes_too(user_box):
    assert findings(outcome(user_box, SUSPICIOUS)) == FOUND


def test_a_profile_key_turns_findings_into_holds(user_box):
    profile = user_box.write(user_box.outside / "hold.toml", "[changes]\nhold_findings = true\n")
    outcome(user_box, SUSPICIOUS, "--apply", "--profile", profile)
    assert list(tree(user_box.project)) == ["plain"]
    changes(user_box, "apply", "last", "token")
    assert sorted(tree(user_box.project)) == ["plain", "token"]
