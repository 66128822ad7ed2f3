"""Over random trees and random edits, keeping and then applying gives what running bare gives.

AGENTBOX_SEEDS=500 runs more seeds; a failure names its own.
"""

import os
import random
import shlex
from typing import NamedTuple

from changes_support import both_modes, changes, keep, report, tree
from harness import require

SEEDS = range(int(os.environ.get("AGENTBOX_SEEDS", "12")))
NAMES = ["a", "b", "c", "a.b", "d e", "-f", 'q"\\', "new\nline", "\u00e9\t", "\udcff"]


class Repertoire(NamedTuple):
    file_modes: list[str]
    folder_modes: list[str]
    link_prefix: str


ANYTHING = Repertoire(["644", "755", "600", "444", "0"], ["755", "700", "555", "0"], "")
READABLE = Repertoire(["644", "755", "600", "444"], ["755", "700", "555"], "")
# Git knows two modes, and cannot put a folder in place of a symlink that loops.
FOR_GIT = Repertoire(["644", "755"], ["755"], "elsewhere/")


def random_path(rng):
    # Few names, so that the edits often meet each other and the tree.
    return "./" + "/".join(rng.choice(NAMES[: rng.choice([3, 3, 10])]) for _ in range(rng.randint(1, 3)))


def random_content(rng):
    lines = "".join(rng.choice(["x", "y", "z", "", "\\r", "-- x"]) + "\\n" for _ in range(rng.randint(0, 30)))
    return shlex.quote(rng.choice([lines, lines, lines + "no newline", lines + "\\000\\377", ""]))


def random_edit(rng, repertoire):
    path, other = shlex.quote(random_path(rng)), shlex.quote(random_path(rng))
    folder = shlex.quote(os.path.dirname(shlex.split(path)[0]))
    edits = [
        f"mkdir -p {folder} && printf -- {random_content(rng)} > {path}",
        f"mkdir -p {folder} && printf -- {random_content(rng)} > {path}",
        f"printf -- {random_content(rng)} >> {path}",
        f"test -f {path} && sed -i {rng.randint(1, 20)}s/^/edited/ {path}",
        f"mkdir -p {path}",
        f"rm -rf {path}",
        f"rm -rf {path} && mkdir {path}",
        f"rm -rf {path} && echo was something else > {path}",
        f"rm -rf {path} && ln -s {repertoire.link_prefix}{other} {path}",
        f"test -f {path} && mv -T {path} {other}",
        # The overlay cannot rename a folder of the host's, so a copy is renamed.
        f"test ! -e moving && cp -RP {path} moving && rm -rf {path} && mv -T moving {other}",
        f"test -f {path} && truncate -s {rng.choice([0, 5, 200_000])} {path}",
        f"test -f {path} && true >> {path} && touch {path}",
        f"test -f {path} && chmod {rng.choice(repertoire.file_modes)} {path}",
        f"test -d {path} && chmod {rng.choice(repertoire.folder_modes)} {path}",
    ]
    # An edit that does not fit the tree fails, on both sides alike.
    return f"{{ {rng.choice(edits)}; }} 2> /dev/null || true"


def random_script(rng, length, repertoire):
    return "\n".join(random_edit(rng, repertoire) for _ in range(length))


def make_twins(box, seed, for_tree, for_edits):
    """Two equal trees and a script, which has been run bare in the second."""
    rng = random.Random(seed)
    project, bare = box.folder(f"{seed}/project"), box.folder(f"{seed}/bare")
    box.host(random_script(rng, 40, for_tree), cwd=project)
    box.host(f"cp -a . {bare}", cwd=project)
    script = random_script(rng, 40, for_edits)
    box.host(script, cwd=bare)
    return project, bare, script


def apply_all(box, run):
    """Random symlinks may loop and random modes may widen, and these are then held until they are named."""
    changes(box, "apply", run)
    rest = report(box, "list", run)["changes"]
    assert all(change["findings"][0] in ["escaping_symlink", "wider_mode"] for change in rest if change["held"])
    held = [change["path"].replace("\ufffd", "\udcff") for change in rest if change["held"]]
    if held:
        changes(box, "apply", run, "--", *held)


@both_modes
def test_keep_then_apply_gives_the_tree_of_a_bare_run(user_box, mode):
    total = 0
    for seed in SEEDS:
        project, bare, script = make_twins(user_box, seed, READABLE, ANYTHING)
        before, after = tree(project), tree(bare)
        result = keep(user_box, script, "--workspace-mode", mode, cwd=project)
        different = {path for path in before.keys() | after.keys() if before.get(path) != after.get(path)}
        assert {change["path"] for change in result["changes"]} == {
            path.replace("\udcff", "\ufffd") for path in different
        }, f"seed {seed}"
        apply_all(user_box, result["id"])
        assert tree(project) == after, f"seed {seed}"
        total += len(different)
    assert total > 5 * len(SEEDS)


def as_git_sees(top):
    return {
        path: (entry[1] & 0o100, entry[2]) if entry[0] == "file" else entry
        for path, entry in tree(top).items()
        if entry[0] != "folder"
    }


def test_git_applies_the_diff_and_gets_the_files_of_a_bare_run(user_box):
    require("git")
    for seed in SEEDS:
        project, bare, script = make_twins(user_box, seed, FOR_GIT, FOR_GIT)
        run = keep(user_box, script, cwd=project)["id"]
        paths = [change["path"].replace("\ufffd", "\udcff") for change in report(user_box, "list", run)["changes"]]
        patch = changes(user_box, "diff", run, "--", *paths, text=False).stdout
        # Git leaves folders that hold only folders, and then cannot put a file in their place.
        user_box.host("find . -mindepth 1 -type d -empty -delete", cwd=project)
        done = user_box.call("git", "apply", "--allow-empty", input=patch, text=False, cwd=project)
        assert done.returncode == 0, (seed, done.stderr)
        assert as_git_sees(project) == as_git_sees(bare), f"seed {seed}"
