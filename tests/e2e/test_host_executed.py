"""Under rw, what the host would later execute stays as it is, or is reported."""

import subprocess

import pytest
from harness import require

GIT = "git -c user.name=T -c user.email=t@example.test -c protocol.file.allow=always"
RW = ("-p", "medium")


@pytest.fixture
def repo(box):
    require("git")
    box.host(f"git init -q; {GIT} commit -q --allow-empty -m base")
    return box


def findings(box, line):
    result = box.result(*RW, "sh", "-ec", line)
    assert result["exit_code"] == 0, result["stderr"]
    names = [finding["detail"] for finding in result["findings"]]
    assert all(name in result["notices"] for name in names)
    return names


@pytest.mark.guest
def test_hooks_and_configuration_cannot_be_changed_or_swapped(repo):
    repo.write(".envrc")
    repo.write(".vscode/tasks.json")
    attempts = ["echo > .git/hooks/pre-commit", "echo >> .git/config", "touch c; mv c .git/config", "mv .git g",
                "mv .git/hooks .git/h", "echo > .envrc", "rm .envrc", "echo > .vscode/tasks.json", "ln .git/config l",
                "echo > /workspace/.git/hooks/pre-commit"]
    for attempt in attempts:
        assert repo.sh(attempt, *RW).returncode != 0, attempt
    repo.out("echo > .git/hooks/pre-commit", *RW, "--rw", ".git/hooks")


def test_a_commit_reaches_the_host_and_raises_no_finding(repo):
    assert findings(repo, f"touch f; git add f; {GIT} commit -qm inside; git branch hooks; git branch config") == []
    assert repo.host("git log -1 --format=%s") == "inside\n"


def test_what_the_configuration_points_to_is_protected_too(repo):
    for name in ["tools/hooks/pre-push", "shared.gitconfig", "scripts/check"]:
        repo.write(name)
    repo.host("git config core.hooksPath tools/hooks; git config include.path ../shared.gitconfig; "
              "ln -s ../../scripts/check .git/hooks/pre-commit")
    for attempt in ["echo > tools/hooks/pre-push", "mv tools t", "echo > shared.gitconfig", "echo > scripts/check"]:
        assert repo.sh(attempt, *RW).returncode != 0, attempt
    repo.out("echo > tools/other", *RW)


def test_a_symlinked_hooks_folder_cannot_be_repointed(repo):
    repo.host("mv .git/hooks real; ln -s ../real .git/hooks")
    assert repo.sh("rm .git/hooks || echo > real/pre-commit", *RW).returncode != 0
    repo.out("ls .git/hooks/", *RW)


def test_a_submodule_is_protected_like_its_parent(repo):
    repo.host(f"git clone -q . ../lib; {GIT} submodule -q add ../lib deps/lib")
    for attempt in ["echo >> .git/modules/deps/lib/config", "echo > deps/lib/.git", "mv deps d"]:
        assert repo.sh(attempt, *RW).returncode != 0, attempt
    repo.out("touch deps/lib/f; git -C deps/lib add f", *RW)


@pytest.mark.parametrize("name", [".envrc", ".git/commondir", "sub/deep/.envrc", ".claude/settings.json", "sub/.git"])
def test_a_new_file_that_the_host_would_execute_is_reported(repo, name):
    assert name in findings(repo, f"mkdir -p $(dirname {name}); echo x > {name}; touch -d @0 {name}")


def test_a_planted_bare_repository_is_reported(repo):
    assert findings(repo, "mkdir -p b/objects b/refs; touch b/HEAD b/config") == ["b/config"]


def test_a_worktree_writes_its_history_but_not_the_hooks(repo):
    side = repo.home / "side"
    repo.host(f"git worktree add -q {side}")
    repo.out(f"{GIT} commit -q --allow-empty -m side", *RW, cwd=side)
    assert repo.host("git log -1 --format=%s side") == "side\n"
    git = repo.project / ".git"
    for attempt in [f"echo > {git}/hooks/x", f"echo > {git}/worktrees/side/commondir", "echo > .git"]:
        assert repo.sh(attempt, *RW, cwd=side).returncode != 0, attempt


def test_a_git_file_that_nothing_points_back_to_shows_nothing(repo):
    repo.host("git worktree add -q ../side")
    for target in [".git", ".git/worktrees/side"]:
        forged = repo.write(repo.home / "forged/.git", f"gitdir: {repo.project}/{target}\n").parent
        assert repo.sh(f"cat {repo.project}/.git/HEAD", *RW, cwd=forged).returncode == 1
    repo.out(f"cat {repo.project}/.git/HEAD", *RW, cwd=repo.home / "side")


def test_a_command_cannot_edit_its_profile_or_forge_its_result(box):
    box.write("p.toml", 'extends = "medium"')
    done = box.sh("echo >> p.toml || rm r.json || echo > r.json", "-p", "p.toml", "--result", "r.json")
    assert done.returncode != 0 and '"reason":"exited"' in (box.project / "r.json").read_text()
    box.out("echo >> p.toml", *RW)


def test_a_repository_planted_among_dependencies_is_reported(repo):
    repo.folder("node_modules/a/b")
    assert "node_modules/a/b/.git/config" in findings(repo, "git clone -q . node_modules/a/b; git add node_modules/a/b")


def test_a_file_that_the_host_replaces_during_the_run_is_reported(repo):
    with repo.start(*RW, "sh", "-c", "echo; read x", stdin=subprocess.PIPE) as process:
        process.stdout.readline()
        repo.host("git config a.b c")
        assert "the host replaced .git/config" in process.communicate("\n", timeout=60)[1]


def test_committing_a_masked_file_as_empty_is_reported(repo):
    repo.write(".env.development", "A=1")
    repo.host(f"git add -A; {GIT} commit -qm tracked")
    assert findings(repo, "git status") == []
    assert findings(repo, f"{GIT} commit -qam emptied") == [".env.development"]


def test_a_configuration_that_includes_itself_does_not_stall_the_start(repo):
    repo.write(".git/config.worktree", "[include]\n" + "path = config.worktree\n" * 100)
    assert repo.out("echo ran", *RW) == "ran\n"
    repo.write(".git/config.worktree", "[include]\n" + "".join(f"path = {n}\n" for n in range(30_000)))
    assert "too many" in repo.run(*RW, "true").stderr
