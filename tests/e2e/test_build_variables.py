"""The caller's variables that choose how a project is built reach the command, unless they hold a secret."""

import pytest
from harness import require

ORDINARY = {
    "NODE_ENV": "production", "CI": "true", "CC": "x86_64-linux-gnu-gcc-12", "GOOS": "windows", "PYTHONHASHSEED": "4294967295",
    "CFLAGS": "-O2 -D_FORTIFY_SOURCE=2 -fstack-protector-strong -march=x86-64-v3", "RUSTFLAGS": "-C target-cpu=native",
}


@pytest.mark.parametrize("profile", ["high", "low"])
def test_well_known_build_variables_are_passed_on_and_no_others(box, profile):
    done = box.run("-p", profile, "env", env={**ORDINARY, "OTHER": "setting"})
    assert {f"{name}={value}" for name, value in ORDINARY.items()} < set(done.stdout.splitlines())
    assert "OTHER" not in done.stdout and done.stderr == ""


def test_a_flag_overrides_the_callers_value(user_box):
    assert user_box.out("echo $NODE_ENV", "-e", "NODE_ENV=test", env=ORDINARY) == "test\n"


@pytest.mark.parametrize("value", ["-O2 -DAPI_KEY=hunter2", "-DX=ghp_0123456789abcdefghijklmnopqrstuvwxyz",
                                   "-Ddb.pwd=hunter2", "--password hunter2", "-DURL=https://me:hunter2@db.test", "-DX=9f86d081884c7d659a2feaa0c55ad015"])
def test_a_value_that_may_hold_a_secret_stays_out_and_is_named(user_box, value):
    done = user_box.sh("echo $CFLAGS", env={"CFLAGS": value})
    assert done.stdout == "\n" and "-e CFLAGS" in done.stderr and value not in done.stderr
    granted = user_box.sh("echo $CFLAGS", "-e", "CFLAGS", env={"CFLAGS": value})
    assert (granted.stdout, granted.stderr) == (value + "\n", "")


@pytest.mark.parametrize("profile", ["high", "low"])
def test_a_search_path_is_passed_on(user_box, profile):
    user_box.write("src/mine.py", "print('found')")
    for path in ["src", f"/nowhere:{user_box.project}/src"]:
        done = user_box.python("import mine", "-p", profile, env={"PYTHONPATH": path, "PYTHONDONTWRITEBYTECODE": "1"})
        assert (done.stdout, done.stderr) == ("found\n", "")


@pytest.mark.parametrize("name, value", [("PYTHONPATH", "src:{}"), ("NODE_OPTIONS", "--no-warnings --require={}")])
def test_a_variable_that_leads_out_of_the_sandbox_earns_the_flag_that_shows_the_place(user_box, name, value):
    folder = user_box.folder(user_box.outside / "k3V9x2M7qA8zR5tW1yB6nC4d")  # not to be taken for a token
    env = {name: value.format(folder)}
    done = user_box.run("true", env=env)
    assert name in done.stderr and f"add --ro {folder}" in done.stderr
    granted = user_box.run("--ro", folder, "printenv", name, env=env)
    assert (granted.stdout, granted.stderr) == (env[name] + "\n", "")


@pytest.mark.parametrize("command", [["sh", "-c", "echo ${FLAVOUR:-plain}"], ["python3", "tool.py"], ["make", "-s"]], ids=" ".join)
def test_a_withheld_variable_that_the_command_refers_to_is_named(user_box, command):
    require(command[0])
    user_box.write("tool.py", "import os; print(os.getenv('FLAVOUR', 'plain'))  # no OTHER")
    user_box.write("Makefile", "FLAVOUR ?= plain\nall:\n\techo $(FLAVOUR)\n")
    env = {"FLAVOUR": "spicy", "OTHER": "x"}
    done = user_box.run(*command, env=env)
    assert done.stdout == "plain\n" and done.stderr.endswith("add -e FLAVOUR\n") and "spicy" not in done.stderr
    granted = user_box.run("-e", "FLAVOUR", *command, env=env)
    assert (granted.stdout, granted.stderr) == ("spicy\n", "")
    assert user_box.run(*command).stderr == ""


def test_a_command_that_refers_to_a_secret_is_not_recommended_its_value(user_box):
    done = user_box.sh("echo $DEPLOY_TOKEN $FLAVOUR", env={"DEPLOY_TOKEN": "hunter2", "FLAVOUR": "spicy"})
    assert done.stderr.endswith("add --secret DEPLOY_TOKEN@HOST -e FLAVOUR\n")
