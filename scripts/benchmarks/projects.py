"""The projects that the sections work on."""

import shutil
import subprocess
import sysconfig
from pathlib import Path

FUNCTION = """
int work_{unit}_{number}(const char* text) {{
    char buffer[64];
    int sum = {number};
    for (size_t i = 0; i < strlen(text); ++i) sum += snprintf(buffer, sizeof buffer, "%d", text[i] * sum);
    return sum + atoi(buffer);
}}
"""


def make_c_project(folder: Path) -> None:
    """24 files of 30 functions, for `make`."""
    for unit in range(24):
        functions = "".join(FUNCTION.format(unit=unit, number=number) for number in range(30))
        (folder / f"unit{unit}.c").write_text(f"#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n{functions}")
    (folder / "main.c").write_text("int main(void) { return 0; }\n")
    (folder / "Makefile").write_text(
        "CFLAGS = -O2\nmain: $(patsubst %.c,%.o,$(wildcard *.c))\nclean:\n\trm -f main *.o\n"
    )


def make_python_project(folder: Path) -> None:
    """Python's own library."""
    left_out = shutil.ignore_patterns("__pycache__", "test", "tests", "*.so", "*.a", "config-*", "site-packages")
    shutil.copytree(sysconfig.get_path("stdlib"), folder, ignore=left_out, dirs_exist_ok=True)


def make_large_tree(folder: Path) -> None:
    """100,000 files in 1,000 folders."""
    for number in range(1000):
        (folder / f"part{number}").mkdir()
        for file in range(100):
            (folder / f"part{number}/file{file}.txt").write_text(f"line {file}\n" * 50)


def commit_all(folder: Path) -> None:
    script = "git init -q && git add -A && git -c user.name=bench -c user.email=bench@example.test -c gc.auto=0 commit -qm all"
    # Git reads a file again and again until its index is newer by a clock tick.
    subprocess.run(["sh", "-c", f"sleep 1 && {script} && git status -s"], cwd=folder, check=True)
