"""Commits made inside arrive, wherever the git folder is, and bring no held file with them."""

import pytest
from changes_support import both_modes, changes, keep, kept_ids, outcome, report, repository, tree

PLANT = "echo 'echo planted' > .envrc"


def state(box, **options):
    return box.host("git for-each-ref; git ls-files --stage; git rev-parse HEAD", **options)


@pytest.mark.parametrize(
    "script, carrier",
    [
        (f"{PLANT}; git add .; git commit -qm x", "commit "),
        (f"git checkout -qb side; {PLANT}; git add .; git commit -qm x; git checkout -q main; git gc -q", "commit "),
        (f"{PLANT}; git stash -qu", "commit "),
        (f"{PLANT}; git add .; rm .envrc", "the index"),
    ],
    ids=["commit", "packed branch", "stash", "index"],
)
def test_history_that_carries_a_held_file_waits_until_it_is_named(box, script, carrier):
    box.write("file", "one\n")
    repository(box)
    before = state(box)
    notices = outcome(box, f"{script}; echo two > file", "--apply")["notices"]
    assert f"held back the history in .git: {carrier}" in notices and "carries .envrc" in notices
    assert state(box) == before and (box.project / "file").read_text() == "two\n"
    changes(box, "apply", "last", ".")
    assert state(box) == before
    changes(box, "apply", "last", ".git")
    assert state(box) != before
    box.host("git fsck")


def test_the_list_names_the_commit_before_anything_is_applied(user_box):
    repository(user_box, "--object-format=sha256")
    commit = keep(user_box, f"{PLANT}; git add .; git commit -qm x; git rev-parse HEAD")["stdout"]
    assert f"commit {commit[:12]} carries .envrc" in changes(user_box, "list", "last").stderr
    assert all(change["held"] for change in report(user_box, "list", "last")["changes"])


@pytest.mark.parametrize(
    "setup, plant, path",
    [
        ("git config core.hooksPath tools", "mkdir tools; echo x > tools/pre-push", "tools/pre-push"),
        ("true", "ln -s /etc/passwd link", "link"),
    ],
)
def test_a_held_file_is_found_though_a_later_commit_removes_it(user_box, setup, plant, path):
    repository(user_box)
    user_box.host(setup)
    script = f"{plant}; git add .; git commit -qm add; git rm -q {path}; git commit -qm remove"
    assert f"carries {path}" in outcome(user_box, script, "--apply")["notices"]


def test_ordinary_history_beside_a_tracked_held_file_arrives(user_box):
    user_box.write(".vscode/tasks.json", "{}")
    user_box.write(".gitmodules", "")
    repository(user_box)
    script = """
        git checkout -qb side; touch a; ln -s a link; git add .; git commit -qm a; git checkout -q main
        touch b; git add .; git commit -qm b; git merge -q side -m merge; echo x > b; git stash -q
    """
    assert outcome(user_box, script, "--apply")["notices"] == ""
    assert user_box.host("git fsck; git status --short; git log -1 --format=%s; git stash list | wc -l") == "merge\n1\n"


def test_an_object_that_is_not_what_its_id_says_is_held(user_box):
    user_box.write("file", "one\n")
    repository(user_box)
    script = """
        place() { echo ".git/objects/$1" | sed 's,objects/..,&/,'; }
        cp -f "$(place "$(echo other | git hash-object -w --stdin)")" "$(place "$(git rev-parse HEAD:file)")"
    """
    assert "could not vouch" in outcome(user_box, script, "--apply")["notices"]
    assert user_box.host("git show HEAD:file") == "one\n"


def test_a_submodules_history_is_checked_too(user_box):
    repository(user_box)
    user_box.host(f"git clone -q . {user_box.outside}/lib")
    user_box.host(f"git -c protocol.file.allow=always submodule -q add {user_box.outside}/lib; git commit -qm lib")
    before = state(user_box, cwd=user_box.project / "lib")
    assert "carries .envrc" in outcome(user_box, f"cd lib; {PLANT}; git stash -qu", "--apply")["notices"]
    assert state(user_box, cwd=user_box.project / "lib") == before
    changes(user_box, "discard", "last")
    assert outcome(user_box, "cd lib; touch plain; git stash -qu", "--apply")["notices"] == ""


@both_modes
@pytest.mark.parametrize("folder", ["project/sub", "linked"])
def test_a_commit_from_a_subfolder_or_linked_worktree_is_kept_and_applied(box, mode, folder):
    box.write("sub/file", "one\n")
    repository(box)
    box.host("git worktree add -q ../linked")
    here = box.home / folder
    script = "echo two > new; git add new; git commit -qm second"
    assert "discarded" in outcome(box, script, "--workspace-mode", mode, cwd=here)["notices"]
    keep(box, script, "--workspace-mode", mode, cwd=here)
    assert changes(box, "apply", "last", cwd=here).stderr == ""
    assert box.host("git fsck; git status --short; git log --format=%s", cwd=here) == "second\nfirst\n"
    assert kept_ids(box) == []


def test_a_hook_in_a_git_folder_outside_the_workspace_is_held(user_box):
    here = user_box.folder("sub")
    repository(user_box)
    before = tree(user_box.project)
    result = outcome(user_box, "echo x > ../.git/hooks/pre-commit; ln -s ../sub ../.git/link", "--apply", cwd=here)
    assert "held back .git/hooks/pre-commit" in result["notices"] and tree(user_box.project) == before


def test_commits_that_cannot_be_kept_are_not_lost_in_silence(user_box):
    here = user_box.folder("sub")
    repository(user_box)
    result = user_box.result("--keep", "sh", "-ec", "git commit -qm x --allow-empty; git init -q", cwd=here)
    assert result["exit_code"] == 123 and "git folder cannot be kept" in result["error"]


def test_a_packed_ref_that_replaces_an_object_is_held(repo):
    line = ("b=$(echo bad | git hash-object -w --stdin); t=$( (git ls-tree HEAD; printf '100644 blob %s\\t.envrc\\n' $b) | git mktree); "
            "git replace HEAD^{tree} $t; git pack-refs --all")
    assert "held back .git/packed-refs" in repo.sh(line, "--apply").stderr
    assert repo.host("git reset -q --hard; ls -A; git log --format=%s") == ".git\nf\nbase\n"
    assert repo.sh("git tag v1; git pack-refs --all", "--apply").stderr == "" and repo.host("git tag") == "v1\n"


TREE = "tree=$(printf '100644 blob %s\\t{}\\n' $(echo planted | git hash-object -w --stdin) | git mktree)"


@pytest.mark.parametrize("tag", ["git tag v1 $tree", "git tag -m x v1 $tree", "git tag v1 $tree; git pack-refs --all"])
@pytest.mark.parametrize("name, is_held", [(".envrc", True), ("plain", False)])
def test_a_tag_that_names_a_tree_is_checked(user_box, tag, name, is_held):
    repository(user_box)
    notices = outcome(user_box, f"{TREE.format(name)}; {tag}", "--apply")["notices"]
    assert ("carries .envrc" in notices, user_box.host("git tag")) == (is_held, "" if is_held else "v1\n")


def test_a_forged_cache_of_trees_in_the_index_brings_no_file(user_box):
    user_box.write("file", "one\n")
    repository(user_box)
    forge = """import hashlib, sys
honest, forged = map(bytes.fromhex, sys.argv[1:])
body = open(".git/index", "rb").read()[:-20].replace(honest, forged)
open(".git/index", "wb").write(body + hashlib.sha1(body).digest())"""
    script = f"""{TREE.format(".envrc")}; echo two > file; git add file
        python3 -c '{forge}' $(git write-tree) $tree; test $(git write-tree) = $tree"""
    outcome(user_box, script, "--apply")
    assert user_box.host("git commit -qm next; git fsck --no-dangling; git ls-tree --name-only HEAD; git show HEAD:file") == "file\ntwo\n"
