"""In a real project, a command gives the same result inside as outside, with no flag but the profile."""

import pytest
from git_support import PROFILES
from harness import notices, require

COMMIT = "git add -A; git commit -qm one"
START = f"git init -q; echo a > f; {COMMIT}"
MONOREPO = f"git init -q; mkdir -p pkg/web pkg/lib; echo w > pkg/web/f; echo l > pkg/lib/f; {COMMIT}"
TWO_BRANCHES = ("git init -q; mkdir -p $(dirname {0}); echo old > {0}; " + COMMIT +
                "; git switch -qc next; echo new > {0}; git commit -qam two; git switch -q main")

# name: (programs needed, set-up on the host, folder, line inside, its output)
WORK = {
    "pushing a branch and tracking it": (
        [], f"{START}; git init -q --bare far.git; git remote add origin ./far.git", ".",
        "git push -qu origin main > /dev/null; git rev-parse --abbrev-ref @{u}", "origin/main"),
    "a new remote and a renamed branch": (
        [], START, ".", "git remote add up ./there; git branch -m main trunk; git remote; git branch --show-current", "up\ntrunk"),
    "a submodule that is checked out inside": (
        [], f"git init -q lib; (cd lib; echo l > l; {COMMIT}); {START.replace('git add -A', 'git add f')}; "
        "git submodule -q add \"$PWD/lib\" dep; git commit -qm dep; git submodule -q deinit dep; rm -rf .git/modules", ".",
        "git submodule -q update --init; cat dep/l", "l"),
    "a new working tree": (
        [], f"git init -q; mkdir .vscode; echo e > .envrc; echo s > .vscode/settings.json; {COMMIT}", ".",
        "git worktree add -q wt; git -C wt status --porcelain; cat wt/.envrc", "e"),
    "a new repository and a clone": (
        [], START, ".", "git init -q one; git clone -q . two; git clone -qs . three; cat two/f three/f", "a\na"),
    "a branch with other editor settings": (
        [], TWO_BRANCHES.format(".vscode/settings.json"), ".",
        "git switch -q next; cat .vscode/settings.json; git status --porcelain", "new"),
    "a branch with another .envrc": (
        [], TWO_BRANCHES.format(".envrc"), ".", "git switch -q next; cat .envrc; git status --porcelain", "new"),
    "a branch with other hooks": (
        [], TWO_BRANCHES.format(".husky/pre-push") + "; git config core.hooksPath .husky", ".",
        "git switch -q next; cat .husky/pre-push; git status --porcelain", "new"),
    "a branch with other settings further down": (
        [], TWO_BRANCHES.format("app/.vscode/tasks.json"), ".", "git switch -q next; cat app/.vscode/tasks.json", "new"),
    "the host's path": ([], "pwd > where", ".", 'test "$(pwd -P)" = "$(cat where)"; echo same', "same"),
    "a tracked file with a secret's name": (
        [], f"git init -q; echo DB=postgres://u:p@db > .env.test; {COMMIT}", ".",
        "cat .env.test; git status --porcelain", "DB=postgres://u:p@db"),
    "commit -a beside a tracked .env": (
        [], f"echo KEY=abc > .env; {START}", ".", "echo b > f; git commit -qam two; git show --format= --name-only", "f"),
    "a tracked .env with edits of the user's": (
        [], f"echo KEY=abc > .env; {START}; echo KEY=new > .env", ".", "git stash -q; git stash pop -q; cat .env", "KEY=new"),
    "git from a package": (
        [], MONOREPO, "pkg/web", "git status --porcelain; echo x > f; git commit -qam two; git log --format=%s; cat ../lib/f",
        "two\none\nl"),
    "modules at the top of a monorepo": (
        ["node"], f"{MONOREPO}; mkdir -p node_modules/up; echo 'module.exports = 42' > node_modules/up/index.js", "pkg/web",
        """node -p 'require("up")'""", "42"),
    "a package of a linked working tree": (
        [], f"{MONOREPO}; git worktree add -q ../tree", "../tree/pkg/web", "echo x > f; git commit -qam two; git log --format=%s",
        "two\none"),
    "a sparse working tree": (
        [], f"{MONOREPO}; git worktree add -q ../tree; git -C ../tree sparse-checkout set pkg/web", "../tree",
        "echo 3 > pkg/web/f; git commit -qam two; ls pkg; git status --porcelain", "web"),
    "a sparse checkout that is set inside": ([], MONOREPO, ".", "git sparse-checkout set pkg/lib; ls pkg", "lib"),
    "a git folder that is kept elsewhere": (
        [], f"git init -q --separate-git-dir ~/store; touch f; {COMMIT}", ".",
        "git commit -q --allow-empty -m two; git log --format=%s", "two\none"),
    ".git as a symlink": (
        [], f"{START}; mv .git ../store.git; ln -s ../store.git .git", ".",
        "git commit -q --allow-empty -m two; git branch -m trunk; git log --format=%s trunk", "two\none"),
    "borrowed objects": (
        [], f"git init -q ../first; (cd ../first; echo a > f; {COMMIT}); git clone -qs ../first ../second; git clone -qs ../second .",
        ".", "git show HEAD:f", "a"),
    "a repository with SHA-256 ids": (
        [], f"git init -q --object-format=sha256; echo KEY=abc > .env; {COMMIT}", ".", "cat .env", "KEY=abc"),
    "a split index of version 4": (
        [], f"mkdir z; echo KEY=abc > z/.env; {START}; git update-index --index-version 4 --split-index", ".", "cat z/.env", "KEY=abc"),
    "the usual global ignore file": (
        [], "mkdir -p ~/.config/git; echo '*.private' > ~/.config/git/ignore; git init -q; touch a.private f", ".",
        "git add -A; git diff --cached --name-only", "f"),
    "a global ignore file of another name, beside a mask": (
        [], "echo '*.private' > ~/ig; git config --global core.excludesFile '~/ig'; git init -q; touch a.private f; echo K=v > .env",
        ".", "git add -A; git diff --cached --name-only", "f"),
    "an ignore file and an include that the repository names": (
        [], "echo '*.private' > ~/.gitignore-work; printf '[user]\\nemail = work@example.test\\n' > ~/.gitconfig-work; git init -q; "
        "git config core.excludesFile ~/.gitignore-work; git config include.path '~/.gitconfig-work'; touch a.private f", ".",
        f"{COMMIT}; git show --format=%ae --name-only", "work@example.test\n\nf"),
    "global attributes and line endings": (
        [], "mkdir -p ~/.config/git; echo '*.bin -text' > ~/.config/git/attributes; git config --global core.autocrlf input; "
        "git init -q; printf 'a\\r\\n' | tee t.txt > t.bin", ".", "git add . 2> /dev/null; git cat-file -s :t.txt; git cat-file -s :t.bin", "2\n3"),
    "an alias with quotes": (
        [], f"""git config --global alias.say '!f() {{ echo "a;b # $1"; }}; f'; {START}""", ".", "git say c", "a;b # c"),
    "LFS": (
        ["git-lfs"], f"git lfs install --skip-repo; git init -q; git lfs track '*.bin'; {COMMIT}", ".",
        "echo payload > m.bin; git add m.bin; git commit -qm two; git cat-file -p :m.bin | head -c 7", "version"),
    "an identity for this folder": (
        [], "printf '[user]\\nemail = work@example.test\\n' > ~/work; git config --global \"includeIf.gitdir:$PWD/.path\" '~/work'; git init -q",
        ".", "git commit -q --allow-empty -m one; git log --format=%ae; git -C /workspace config user.email",
        "work@example.test\nwork@example.test"),
    "an identity for a branch, and one for another folder": (
        [], "printf '[user]\\nname = B\\n' > ~/b; printf '[user]\\nemail = o@example.test\\n' > ~/o; git config --global "
        "'includeIf.onbranch:fix/**.path' b; git config --global 'includeIf.gitdir:~/other/.path' o; git init -q", ".",
        "git config user.name; git switch -qc fix/a; git config user.name; git config user.email", "Dev\nB\ndev@example.test"),
    "global hooks": (
        [], "mkdir ~/hooks; printf '#!/bin/sh\\necho signed-off >> $1' > ~/hooks/commit-msg; chmod +x ~/hooks/*; "
        "git config --global core.hooksPath '~/hooks'; git init -q", ".", "git commit -q --allow-empty -m one; git log --format=%B",
        "one\nsigned-off"),
    "global settings that are read and written": (
        [], "", ".", "git config --global user.name; git config --global a.b c; git config a.b", "Dev\nc"),
    "two names of one file": (
        [], "mkdir d; echo a > f; ln f d/g", ".", "echo b >> f; cat d/g; stat -c %h f; test f -ef d/g", "a\nb\n2"),
}


@pytest.mark.parametrize("profile", PROFILES)
@pytest.mark.parametrize("name", WORK)
def test_work_on_a_real_project_runs_silently(dev, profile, name):
    programs, setup, folder, line, expected = WORK[name]
    require(*programs)
    dev.host(setup)
    done = dev.run("-p", profile, "sh", "-ec", line, cwd=dev.project / folder)
    assert (done.returncode, done.stdout.strip()) == (0, expected), done.stderr
    assert notices(done.stderr) == []


@pytest.mark.parametrize("profile", PROFILES)
def test_the_same_work_runs_under_gvisor(user_box, profile):
    """One sandbox a case would take minutes, so this is one of each kind."""
    require("runsc", "git")
    box = user_box
    box.host("git config --global user.name D; git config --global user.email d@example.test; git config --global init.defaultBranch main")
    box.host(TWO_BRANCHES.format(".vscode/settings.json") + "; mkdir -p old/deep full/x; touch old/deep/f; git add old; git commit -qm old")
    box.write(".env", "KEY=secret\n")
    line = ("git remote add up ./there; git mv old new; git commit -qm moved; ls new/deep; ! mv -T new full; ls new; "
            "git switch -q next; cat .vscode/settings.json .env; git remote; git status --porcelain")
    done = box.run("-p", profile, "--isolation", "gvisor", "sh", "-ec", line)
    assert done.stdout.split() == ["f", "deep", "new", "KEY=hidden-by-agentbox", "up"], done.stderr
    assert [line.split(";")[-1] for line in notices(done.stderr)] == [" to show them, add --ro .env"]


@pytest.mark.parametrize("name", [".vscode/settings.json", ".envrc", "app/.idea/misc.xml", ".husky/pre-push"])
def test_the_host_is_on_the_branch_that_was_checked_out_inside(dev, name):
    dev.host(TWO_BRANCHES.format(name) + "; git switch -q --orphan bare; git commit -q --allow-empty -m bare; git switch -q main")
    for branch, content in [("next", "new\n"), ("bare", None), ("main", "old\n")]:
        done = dev.run("-p", "medium", "git", "switch", "-q", branch)
        assert (done.returncode, notices(done.stderr)) == (0, []), done.stderr
        file = dev.project / name
        assert (file.read_text() if file.exists() else None, dev.host("git status --porcelain")) == (content, "")


ODD_CONFIG = ('\ufeff; comment\r\n[Core] Abbrev = 9 # nine\r\n\tflag\r\n[a.B]\r\nc =  "x  y" z\\\r\n  w\\t\\"\\\\ ; no\r\n'
              '[a "Q\\"\\\\ .z"]\r\nempty =\r\nlong-name = " # " \r\n[a.b]c=again')


def test_a_configuration_in_any_spelling_means_the_same_inside(dev):
    dev.write(dev.home / ".gitconfig", ODD_CONFIG)
    assert dev.out("git config --global --list -z") == dev.host("git config --global --list -z")


@pytest.mark.parametrize("profile", ["high", "medium", "low"])
def test_no_credential_of_gits_comes_along(dev, profile):
    dev.write(dev.home / ".gitconfig", """[user]
name = N
signingkey = SECRET
[credential "https://example.test"]
helper = "!echo password=SECRET"
[http "https://example.test/"]
extraHeader = X-Key: SECRET
[url "https://u:SECRET@example.test/"]
insteadOf = https://example.test/
[github]
token = SECRET
[sendemail]
smtpPass = SECRET
[alias]
up = push https://SECRET@example.test/r
# old = SECRET
[core]
excludesFile = ~/.netrc
[include]
path = ~/.aws/credentials
[includeIf "gitdir:~/elsewhere/"]
path = ~/other
""")
    for name in [".netrc", ".aws/credentials", "other"]:
        dev.write(dev.home / name, "[user]\nemail = SECRET\n")
    line = "git config --list; cat ~/.gitconfig /etc/gitconfig /agentbox/git/*"
    seen = dev.sh(line, "-p", profile).stdout
    assert "user.name=N" in seen and "SECRET" not in seen
    assert "SECRET" in dev.sh(line, "-p", profile, "--ro", "~/.gitconfig").stdout


def test_an_identity_in_the_environment_comes_along(repo):
    line = "git commit -q --allow-empty -m two; git log -1 --format='%an %ce'"
    assert repo.out(line, env={"GIT_AUTHOR_NAME": "Robot", "GIT_COMMITTER_EMAIL": "ci@example.test"}) == "Robot ci@example.test\n"


def test_a_user_who_signs_can_commit_and_is_told_of_it(repo):
    repo.host("git config --global commit.gpgsign true")
    done = repo.sh("git commit -q --allow-empty -m two", "-p", "medium")
    assert done.returncode == 0 and "unsigned" in done.stderr
    assert repo.sh("git status", "-p", "medium").stderr == ""


def test_a_repositorys_configuration_runs_nothing_on_the_host(repo):
    repo.write(".vscode/settings.json")
    repo.write(".env", "K=v")
    repo.host("git add .vscode; git commit -qm two")
    for key in ["core.fsmonitor", "core.pager", "core.alternateRefsCommand", "filter.x.clean", "alias.cat-file"]:
        repo.host(f"git config {key} 'touch {repo.outside}/ran'")
    repo.out("echo x > .vscode/settings.json", "-p", "medium")
    assert list(repo.outside.iterdir()) == []
    repo.host("git status")
    assert (repo.outside / "ran").exists()
