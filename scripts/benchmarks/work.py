"""Ordinary work from start to end, against the same work with no sandbox."""

import os
import shlex
import subprocess
from pathlib import Path

from .bench import Bench, Command, bubblewrap
from .projects import commit_all, make_c_project, make_large_tree, make_python_project
from .turns import report, spawning, take_turns


def compare(bench: Bench, title: str, project: Path, command: Command, clean: str, rounds: int) -> None:
    os.chdir(project)
    launchers: dict[str, Command] = {
        "bare": [],
        "bubblewrap": bubblewrap(project),
        "high": bench.run(),
        "medium": bench.run("-p", "medium"),
    }
    if command[0] == "make":
        launchers["bubblewrap"] += ["--ro-bind", "/etc/alternatives", "/etc/alternatives"]
    trials = {
        name: spawning([*launcher, *command], lambda: subprocess.run(["sh", "-c", clean], check=True))
        for name, launcher in launchers.items()
    }
    report(title, take_turns(trials, bench.rounds(rounds), 0.2), "bare", {"high": 1.05})


def compare_pipes(bench: Bench) -> None:
    os.chdir(bench.folder("project"))
    launchers: dict[str, Command] = {"bare": [], "high": bench.run("--max-output", "none")}
    trials = {
        name: spawning(["bash", "-o", "pipefail", "-c", f"{shlex.join(launcher)} head -c 1G /dev/zero | cat"])
        for name, launcher in launchers.items()
    }
    report("1 GB through stdout", take_turns(trials, bench.rounds(11)), "bare", {"high": 1.1})


def run(bench: Bench) -> None:
    make_c_project(project := bench.folder("c"))
    compare(bench, "Compiling a C project", project, ["make", "-s"], "make -s clean", 7)

    make_python_project(project := bench.folder("python"))
    clean = "find . -name __pycache__ -prune -exec rm -r {} +"
    compare(bench, "python3 -m compileall", project, ["python3", "-m", "compileall", "-q", "."], clean, 7)

    make_large_tree(project := bench.folder("large"))
    commit_all(project)
    compare(bench, "git status in 100,000 files", project, ["git", "status", "-s"], "git status -s", 7)

    compare_pipes(bench)
