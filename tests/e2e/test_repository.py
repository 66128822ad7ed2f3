"""The project is the repository, and no pointer in it leads anywhere else."""

import shutil
import subprocess

import pytest
from git_support import PROFILES, RW
from harness import REPOSITORY, wait_until


@pytest.fixture
def other(dev):
    """Another project of the caller's, and a git folder that is kept apart from a third."""
    dev.host("git init -q ../other; git init -q --separate-git-dir ~/apart ../third; "
             "for p in other third; do cd ../$p; echo private > f; git add f; git commit -qm private; done")
    return dev.home / "other"


def shown_of(box, *paths, cwd=None):
    return box.sh("ls -d " + " ".join(map(str, paths)), cwd=cwd or box.project).stdout.split()


@pytest.mark.parametrize("profile", [*PROFILES, "low"])
def test_the_rest_of_the_repository_is_read_only_and_masked(repo, profile):
    sub = repo.folder("sub")
    repo.write("api/.env", "KEY=secret")
    done = repo.sh("cat ../f ../api/.env; echo b > ../f", "-p", profile, cwd=sub)
    assert done.returncode != 0 and done.stdout.startswith("a\n") and "secret" not in done.stdout
    assert (repo.project / "f").read_text() == "a\n"


@pytest.mark.parametrize("profile, log", [("high", "base\n"), ("medium", "two\nbase\n")])
def test_the_git_folder_comes_in_the_workspaces_mode(repo, profile, log):
    repo.out("git commit -q --allow-empty -m two; echo x > ../.git/hooks/pre-commit", "-p", profile, cwd=repo.folder("sub"))
    assert repo.host("git log --format=%s") == log and not (repo.project / ".git/hooks/pre-commit").exists()


def test_an_explicit_workspace_is_shown_alone(repo):
    sub = repo.folder("sub")
    assert repo.sh("cat ../f || ls ../.git", "--workspace", ".", cwd=sub).stdout == ""
    assert repo.out("cat ../f", cwd=sub) == "a\n"


def test_a_repository_of_dotfiles_is_no_project(dev):
    dev.host("git init -q ~; echo private > ~/notes")
    assert shown_of(dev, dev.home / "notes", dev.home / ".git") == []


def test_a_repository_that_another_user_made_above_is_no_project(root_box):
    root_box.host("mkdir -p up/mine; git init -q up; touch up/f; chown 4300 up")
    assert shown_of(root_box, "../f", cwd=root_box.project / "up/mine") == []


HOSTILE = {
    "a .git file to another project": "echo gitdir: ~/other/.git > .git",
    "a .git symlink to another project": "ln -s ~/other/.git .git",
    "a .git file to a plain folder": "echo gitdir: ~/other > .git",
    "a .git symlink to the keys": "ln -s ~/.ssh .git",
    "a back pointer of the project's own": "mkdir -p worktrees/w; cp ~/other/.git/HEAD worktrees/w; echo $PWD/.git > worktrees/w/gitdir; "
                                           "echo ~/other/.git > worktrees/w/commondir; echo gitdir: worktrees/w > .git",
    "a common folder elsewhere": "git init -q; echo ~/other/.git > .git/commondir",
    "alternates that are no object store": "git init -q; mkdir -p ~/other/objects; printf '%s\\n' ~ ~/.ssh ~/other ~/other/.git "
                                           "~/other/objects > .git/objects/info/alternates",
    "objects as a symlink": "git init -q; rm -r .git/objects; ln -s ~/other/.git/objects .git/objects",
    "an ignore file and includes that are neither": "git init -q; git config core.excludesFile ~/other/f; git config include.path ~/.ssh/key; "
                                                    "git config --add include.path ~/other/.git/config",
}


@pytest.mark.parametrize("profile", PROFILES)
@pytest.mark.parametrize("name", HOSTILE)
def test_a_pointer_to_the_wrong_kind_of_folder_shows_nothing(dev, other, profile, name):
    key = dev.write(dev.home / ".ssh/key", "[user]\nname = private")
    dev.host(HOSTILE[name])
    line = f"cat {other}/f {other}/.git/HEAD {other}/.git/config {key}; ls {other}/.git/objects"
    assert dev.sh(line, "-p", profile).stdout == ""
    assert "private" in dev.sh(line, "-p", profile, "--ro", other).stdout


# name: (what leaves the pointer, the folder of the next run, what that would then see)
LEFT = {
    "a .git file": ("echo gitdir: {home}/apart > sub/.git", "sub", "apart/HEAD"),
    "a .git symlink": ("ln -s {home}/apart sub/.git", "sub", "apart/HEAD"),
    "alternates": ("echo {home}/other/.git/objects > .git/objects/info/alternates", ".", "other/.git/objects/pack"),
    "a new repository's alternates": ("git init -q sub; echo {home}/other/.git/objects > sub/.git/objects/info/alternates",
                                      "sub", "other/.git/objects/pack"),
}


@pytest.mark.parametrize("ending", ["exit", "kill"])
@pytest.mark.parametrize("name", LEFT)
def test_no_run_follows_a_pointer_that_a_sandbox_left(repo, other, name, ending):
    line, folder, target = LEFT[name]
    line, target = line.format(home=repo.home), repo.home / target
    repo.folder("sub")
    with repo.start(*RW, "sh", "-ec", f"{line}; echo; timeout 60 cat", stdin=subprocess.PIPE) as process:
        assert process.stdout.readline() == "\n"
        if ending == "kill":
            process.kill()
        process.communicate(timeout=60)
    assert shown_of(repo, target, cwd=repo.project / folder) == []
    # The same pointer from the user's hand is followed, once a run has ended well.
    repo.out("true", *RW)
    wait_until(lambda: repo.host(f"rm -rf sub/.git; {line}") == "" and shown_of(repo, target, cwd=repo.project / folder))


def test_a_sandbox_cannot_join_a_folder_of_projects_into_one(dev):
    dev.write("theirs/f")
    mine = dev.folder("mine")
    dev.out("git init -q", *RW)
    done = dev.sh("ls ../theirs", cwd=mine)
    assert done.stdout == "" and f"--workspace {dev.project}" in done.stderr
    wait_until(lambda: dev.host("git commit -q --allow-empty -m mine") == "" and shown_of(dev, "../theirs", cwd=mine))
    dev.out("git commit -q --allow-empty -m inside", *RW)
    assert shown_of(dev, "../theirs", cwd=mine) == ["../theirs"]


def test_a_pointer_that_is_not_followed_names_the_flag(dev, other):
    dev.host(HOSTILE["a .git file to another project"])
    assert f"--ro {other}/.git" in dev.sh("git log").stderr
    done = dev.sh("git log --format=%s", "--ro", other / ".git")
    assert (done.stdout, done.stderr) == ("private\n", "")


def test_records_of_version_1_are_obeyed(dev, other):
    """The log says that a run is still open, and the record that .env was tracked before any sandbox came."""
    dev.host("git init -q; echo KEY=a > .env; git add .env; echo KEY=b > .env; "
             "echo ~/other/.git/objects > .git/objects/info/alternates")
    for kind in ["writes", "projects"]:
        stored = dev.write(dev.home / f".local/state/agentbox/{kind}/{dev.project.stat().st_ino}")
        shutil.copyfile(REPOSITORY / "tests/fixtures/records-v1" / kind, stored)
    assert dev.sh(f"cat .env; ls {other}/.git/objects").stdout == "KEY=b\n"
