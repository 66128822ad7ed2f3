"""Random git and file commands give the same output and the same tree, bare and inside."""

import difflib
import os
import random
import shlex

import pytest
from harness import notices
from git_support import PROFILES

SEEDS = [int(os.environ["AGENTBOX_SEED"])] if "AGENTBOX_SEED" in os.environ else range(int(os.environ.get("AGENTBOX_SEEDS", 4)))
STEPS = 60
FOLDERS = ["src", "src/deep", "docs", "new", "a b"]
FILES = ["f", "twin", ".env.test", "x.log", "src/g", "src/deep/h", "docs/i", "new/j", "a b/k", "crlf.txt"]
BRANCHES = ["main", "next", "topic"]
FIXED_TIME = "export GIT_AUTHOR_DATE='@1700000000 +0000' GIT_COMMITTER_DATE='@1700000000 +0000'\n"
SETUP = FIXED_TIME + r"""
mkdir -p ~/.config/git; echo '*.log' > ~/.config/git/ignore; git config --global core.autocrlf input
git config --global alias.last 'log -1 --format=%H%an'
git init -q; mkdir -p src/deep docs .vscode; for f in f src/g src/deep/h docs/i .envrc .vscode/settings.json; do echo $f > $f; done
echo KEY=tracked > .env.test; git add -A; git commit -qm one
git switch -qc next; echo next | tee .envrc docs/i > .vscode/settings.json; git commit -qam two; git switch -q main
git init -q --bare .git/far.git; git remote add origin .git/far.git; ln f twin
"""
TREE = r"""
find . -path ./.git -prune -o -type d -printf '%p d %m\n' -o -printf '%p %y %m %n %l\n' | sort
find . -path ./.git -prune -o -type f -exec cksum {} + | sort
git for-each-ref; git ls-files -s; git stash list; git config --local --list | sort; git status --porcelain --branch
"""


def random_step(chance):
    file, other = map(shlex.quote, chance.sample(FILES, 2))
    folder, second = map(shlex.quote, chance.sample(FOLDERS, 2))
    branch = chance.choice(BRANCHES)
    number = chance.randrange(100)
    return chance.choice([
        f"echo {number} > {file}", f"echo {number} >> {file}", f"printf '{number}\\r\\n' > {file}", f"rm {file}", f"cp {file} {other}",
        f"mv {file} {other}", f"ln {file} {other}", f"ln -s {file} {other}", f"chmod {chance.choice([600, 644, 755])} {file}",
        f"sed -i s/1/one/ {file}", f"truncate -s {number} {file}", f"cat {file}", f"mkdir -p {folder}", f"rm -r {folder}",
        f"rmdir {folder}", f"perl -e 'rename $ARGV[0], $ARGV[1] or die $!' {folder} {second}", f"cp -a {folder} copy{number}",
        f"git mv {folder} {second}", f"git mv {file} {other}", f"git rm -q {file}", "git add -A", f"git add {file}",
        f"git commit -qam c{number}", f"git commit -qm c{number}", f"git switch -q {branch}", f"git switch -qc {branch}",
        f"git checkout -qf {branch}", f"git merge -q --no-edit {branch}", f"git rebase -q {branch} || git rebase --abort",
        "git stash -qu", "git stash pop -q", "git reset -q --hard", "git clean -qfd", "git status --porcelain", "git diff --stat",
        "git last", f"git tag t{number}", f"git branch -m b{number} && git branch -m {branch}", f"git push -qu origin {branch}",
        f"git remote add r{number} https://example.test/{number}", "git gc -q"])


@pytest.mark.parametrize("profile", PROFILES)
@pytest.mark.parametrize("seed", SEEDS)
def test_random_work_comes_out_the_same(dev, profile, seed):
    chance = random.Random(seed)
    steps = [random_step(chance) for _ in range(STEPS)]
    script = FIXED_TIME + "".join(f"echo {shlex.quote(step)}; ({step}) 2> /dev/null; echo $?\n" for step in steps) + TREE

    dev.host(SETUP)
    bare = dev.call("sh", "-c", script).stdout
    bare_tree = dev.host(TREE)
    dev.host(f"find . -mindepth 1 -delete\n{SETUP}")
    first_tree = dev.host(TREE)
    inside = dev.sh(script, "-p", profile)

    assert inside.stdout == bare, "".join(difflib.unified_diff(bare.splitlines(True), inside.stdout.splitlines(True), n=8))
    assert notices(inside.stderr) == []
    assert dev.host(TREE).splitlines() == (bare_tree if profile == "medium" else first_tree).splitlines()
