"""Interpreters that the caller's variables or the project point to. What the project says is hostile."""

from pathlib import Path

import pytest

both_levels = pytest.mark.parametrize("profile", ["high", "medium"])
PYTHON = Path("/usr/bin/python3").resolve()
PLACES = {
    "uv": ".local/share/uv/python/cpython-3-linux-x86_64-gnu",
    "pyenv": ".pyenv/versions/3.99.1",
    "mise": ".local/share/mise/installs/python/3.99.1",
    "built by hand": "opt/python",
}


@pytest.fixture(autouse=True)
def bare_path(request):
    """No manager is on PATH."""
    for name in {"box", "user_box"} & set(request.fixturenames):
        request.getfixturevalue(name).env["PATH"] = "/usr/bin:/bin"


def install_python(box, place):
    prefix = box.home / place
    box.host(f"mkdir -p {prefix}/bin {prefix}/lib; cp {PYTHON} {prefix}/bin; ln -s {PYTHON.name} {prefix}/bin/python; "
             f"ln -s /usr/lib/{PYTHON.name} {prefix}/lib")
    return prefix


def install_conda(box, place):
    """Enough of one to be recognised, with something installed in it."""
    prefix = box.home / place
    box.write(prefix / "bin/python3", "#!/bin/sh\necho python\n", mode=0o755)
    for name in ["conda-meta/history", "lib/python3.99/os.py"]:
        box.write(prefix / name)
    box.write(prefix / "lib/python3.99/site-packages/corp.py", "secret")
    return prefix


def point_at(box, program):
    box.write(".venv/pyvenv.cfg", f"home = {program.parent}\n")
    box.host(f"mkdir -p .venv/bin; ln -sfn {program} .venv/bin/python")


def seen_under(box, folder):
    return box.out(f"find {folder} -mindepth 1 2>/dev/null; true")


@both_levels
@pytest.mark.parametrize("manager", PLACES)
def test_a_virtual_environment_runs_on_a_python_that_is_not_on_path(box, profile, manager):
    prefix = install_python(box, PLACES[manager])
    box.folder(box.home / ".pyenv/.git")
    box.host(f"{prefix}/bin/{PYTHON.name} -m venv --without-pip .venv")
    line = ".venv/bin/python -c 'import sys; print(6 * 7, sys.base_prefix)'"
    assert box.out(f"{line}; ! touch {prefix}/bin/x", "-p", profile) == box.host(line) == f"42 {prefix}\n"
    assert box.sh(line, "-p", profile, "--set", "filesystem.toolchains=false").returncode == 127


@pytest.mark.parametrize("place, options", [("env", ""), ("backend/.venv", ""), (".venv", "--copies"), (".tox/py", "")])
def test_an_environment_is_found_where_projects_keep_one(user_box, place, options):
    prefix = install_python(user_box, "opt/python")
    user_box.write("tox.ini")
    user_box.host(f"{prefix}/bin/{PYTHON.name} -m venv --without-pip {options} {place}")
    assert user_box.out(f"{place}/bin/python -c 'import sys; print(sys.base_prefix)'") == f"{prefix}\n"


@pytest.mark.parametrize("flags", [["-p", "low"], ["--home", "kept"]])
def test_the_interpreter_is_there_without_mounts_and_with_a_lasting_home(user_box, flags):
    prefix = install_python(user_box, "opt/python")
    user_box.host(f"{prefix}/bin/{PYTHON.name} -m venv --without-pip .venv")
    assert user_box.out(".venv/bin/python -c 'print(42)'", *flags) == "42\n"


def test_a_link_between_versions_is_kept(user_box):
    prefix = install_python(user_box, PLACES["mise"])
    user_box.host(f"ln -s {prefix.name} {prefix.parent}/latest")
    point_at(user_box, prefix.parent / "latest/bin/python")
    assert user_box.out(".venv/bin/python -c 'print(42)'") == "42\n"


@pytest.mark.parametrize("text", ["3.99.1\n", "\ufeff3.99\r\n", "3.99.1"])
def test_python_version_shows_that_version_alone(user_box, text):
    wanted, other = install_python(user_box, PLACES["pyenv"]), install_python(user_box, ".pyenv/versions/3.98.0")
    user_box.write(wanted / "envs/other-project/pyvenv.cfg")
    user_box.write(".python-version", text)
    assert user_box.out(f"{wanted}/bin/python -c 'print(42)'; test ! -e {other} -a ! -e {wanted}/envs") == "42\n"


@pytest.mark.parametrize("variable, program, mark", [
    ("JAVA_HOME", "bin/java", "release"), ("CONDA_PREFIX", "bin/python", "conda-meta/history"),
    ("VIRTUAL_ENV", "bin/python", "pyvenv.cfg"), ("GOROOT", "bin/go", "VERSION")])
def test_a_variable_of_the_callers_brings_its_toolchain(box, variable, program, mark):
    top = box.home / "tools/one"
    box.write(top / program, "#!/bin/sh\necho ran\n", mode=0o755)
    box.write(top / mark)
    box.write(top / ".condarc", "secret")
    assert box.out(f"${variable}/{program}; cat {top}/.condarc", env={variable: str(top)}) == "ran\n"
    assert box.out(f"echo ${variable}; test ! -e {top}", env={variable: str(top.parent)}) == "\n"


def test_an_activated_environment_brings_its_interpreter(user_box):
    prefix = install_python(user_box, "opt/python")
    environment = user_box.home / ".virtualenvs/one"
    user_box.host(f"{prefix}/bin/{PYTHON.name} -m venv --without-pip {environment}")
    assert user_box.out("$VIRTUAL_ENV/bin/python -c 'print(42)'", env={"VIRTUAL_ENV": str(environment)}) == "42\n"


def test_a_pointer_shows_no_folder_that_is_not_an_interpreter(box):
    folder = box.home / "documents"
    box.write(folder / "bin/python3", "#!/bin/sh\n", mode=0o755)
    box.write(folder / "lib/notes", "secret")
    point_at(box, folder / "bin/python3")
    box.write(".python-version", "../../documents\n")
    assert seen_under(box, folder) == ""
    box.write(folder / "lib/python3.99/os.py")
    seen = seen_under(box, folder)
    assert "os.py" in seen and "notes" not in seen


@pytest.mark.parametrize("sign", [".git/HEAD", "pyproject.toml", "package.json"])
def test_a_pointer_shows_no_interpreter_inside_another_project(box, sign):
    prefix = install_python(box, "other/tools/python")
    point_at(box, prefix / "bin/python")
    assert PYTHON.name in seen_under(box, box.home / "other")
    box.write(box.home / "other" / sign)
    assert seen_under(box, box.home / "other") == ""


@pytest.mark.parametrize("options", ["", "--copies"])
@pytest.mark.parametrize("plant", ["point", "link the folder"])
def test_a_pointer_shows_no_other_projects_environment(box, options, plant):
    other = box.home / "other/env"
    box.host(f"{PYTHON} -m venv --without-pip {options} {other}; touch {other}/lib/{PYTHON.name}/os.py")
    point_at(box, other / "bin/python") if plant == "point" else box.host(f"ln -s {other} .venv")
    assert seen_under(box, other) == ""
    assert "pyvenv.cfg" in box.out(f"ls {other}", "--ro", other)


def test_conda_lends_its_interpreter_but_not_its_packages_nor_an_environment_in_a_tree(box):
    base = install_conda(box, "miniforge3")
    box.folder(base / "condabin"), box.folder(base / "pkgs")
    for prefix in [base, install_conda(box, "miniforge3/envs/named")]:
        point_at(box, prefix / "bin/python3")
        assert box.out(f".venv/bin/python; grep -rs secret {base}; true") == "python\n"
    in_tree = install_conda(box, "other/env")
    point_at(box, in_tree / "bin/python3")
    assert seen_under(box, in_tree) == ""


def test_an_interpreters_own_symlinks_show_nothing(box):
    prefix = install_python(box, "opt/python")
    secret = box.write(box.home / "documents/notes", "secret")
    box.host(f"ln -s {secret.parent} {prefix}/lib/python3.98")
    point_at(box, prefix / "bin/python")
    line = f"cat {prefix}/lib/python3.98/notes || .venv/bin/python -c 'print(42)'"
    assert (box.out(line), box.out(line, "--ro", secret.parent)) == ("42\n", "secret")


def test_pointers_that_make_no_sense_stop_nothing(user_box):
    user_box.write(".venv/pyvenv.cfg", b"home = /" + b"\xff\0x/" * 3000)
    user_box.write("env/pyvenv.cfg", "home = /proc/self/root/dev\n")
    user_box.write(".python-version", "3" * 5000)
    user_box.host("mkdir .venv/bin env/bin; ln -s python .venv/bin/python; mkfifo .nvmrc; ln -s /dev/zero env/bin/python")
    assert user_box.sh("echo ran").stdout == "ran\n"


def test_only_the_start_of_a_pointer_is_read(user_box):
    program = install_python(user_box, PLACES["pyenv"]) / "bin/python"
    for text, status in [("3.99.1\n" + "3\n" * 500_000, 0), ("\n" * 5000 + "3.99.1\n", 1)]:
        user_box.write(".python-version", text)
        assert user_box.sh(f"test -e {program}").returncode == status


@pytest.mark.parametrize("manager, path", [(".local/share/mise", ""), (".asdf", "shims")])
def test_a_version_manager_comes_without_the_credentials_in_its_addresses(box, manager, path):
    top = box.home / manager
    box.write(".tool-versions")
    box.env["PATH"] += f":{box.folder(top / path)}" if path else ""
    for name in ["plugins/corp/.git/config", "plugins/corp/.git/logs/HEAD", "downloads/a/1/log", "installs/corp/.mise.backend"]:
        box.write(top / name, "url = https://me:hunter2@corp.test/a\n")
    box.write(top / "plugins/public/.git/config", "url = https://public.test/a\n")
    box.write(top / "plugins/corp/bin/exec-env", "plugin\n")
    assert box.out(f"grep -rh . {top} | sort") == "plugin\nurl = https://public.test/a\n"
