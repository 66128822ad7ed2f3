"""src/README.md is what a reviewer trusts, so it is held to the source."""

import re

from harness import REPOSITORY

SOURCE = REPOSITORY / "src"
README = (SOURCE / "README.md").read_text()


def rows_under(heading):
    section = README.split(f"## {heading}\n")[1].split("\n## ")[0]
    return [line.split("|")[1:-1] for line in section.splitlines() if line.startswith("| ")][1:]


def quoted(text):
    return re.findall(r"`([^`]+)`", text)


def test_each_promise_names_code_and_a_test_that_exist():
    code = "".join(path.read_text() for path in SOURCE.rglob("*.[ch]pp"))
    tests = "".join(f"{path.name}\n{path.read_text()}" for path in (REPOSITORY / "tests/e2e").glob("test_*.py"))
    for promise, kept_by, shown_by in rows_under("Each promise, where it is kept, and its test"):
        assert quoted(kept_by) and quoted(shown_by), promise
        assert [name for name in quoted(kept_by) if name not in code and not (SOURCE / name).exists()] == []
        assert [name for name in quoted(shown_by) if f"def test_{name}(" not in tests and f"{name}\n" not in tests] == []


def test_each_folder_includes_only_those_below_it_and_the_core_none():
    order = [quoted(row[0])[0].rstrip("/") for row in rows_under("Folders")]
    assert sorted(order) == sorted(path.name for path in SOURCE.iterdir() if path.is_dir()) and order[-1] == "core"
    for level, folder in enumerate(order):
        for path in (SOURCE / folder).rglob("*.[ch]pp"):
            assert set(re.findall(r'#include "(\w+)/', path.read_text())) <= set(order[level:]), path


def test_only_the_table_of_backends_tells_the_kinds_of_isolation_apart():
    naming = {str(path.relative_to(SOURCE)) for path in SOURCE.rglob("*.[ch]pp") if re.search(r"\bIsolation::", path.read_text())}
    assert {name for name in naming if not name.startswith("policy/")} == {"backends/backends.cpp"}
