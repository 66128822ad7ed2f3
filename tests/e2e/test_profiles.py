"""Profiles through the real command line."""

import json
import re
import tomllib

import pytest
from harness import REPOSITORY


def show(box, *flags):
    done = box.agentbox("profile", "show", *flags)
    assert done.returncode == 0, done.stderr
    return tomllib.loads(done.stdout)


def test_the_built_in_levels_are_listed_with_the_users_own(user_box):
    user_box.write(user_box.home / ".config/agentbox/profiles/ci.toml", 'description = "mine"\n[limits]\npids = 9')
    listed = {row["name"]: row for row in json.loads(user_box.agentbox("profile", "list", "--json").stdout)}
    assert {"low", "medium", "high", "critical"} < set(listed) and listed["ci"]["description"] == "mine"
    assert show(user_box, "-p", "ci")["limits"]["pids"] == "9"


def test_neither_a_built_in_name_nor_a_repository_can_supply_a_profile_unasked(user_box):
    wide = '[workspace]\nmode = "rw"'
    for name in ["high", "high.toml", "ci", "agentbox.toml", user_box.home / ".config/agentbox/profiles/high.toml"]:
        user_box.write(name, wide)
    assert show(user_box, "-p", "high")["workspace"]["mode"] == "cow"
    assert user_box.run("-p", "ci", "true").returncode == 125
    assert show(user_box, "-p", "./ci")["workspace"]["mode"] == "rw"


def test_what_show_prints_gives_the_same_policy(user_box):
    flags = ["-p", "medium", "--ro", "a b:/c", "-e", 'Q="\\\n', "-e", "P", "--memory", "1.5G", "--hide", "**/*.pem", "--noexec"]
    user_box.write("saved.toml", user_box.agentbox("profile", "show", *flags).stdout)
    assert show(user_box, "-p", "saved.toml") == show(user_box, *flags)
    assert json.loads(user_box.agentbox("profile", "show", "--json", *flags).stdout) == show(user_box, *flags)


def test_a_profile_of_format_1_opens_whole(user_box):
    path = REPOSITORY / "tests/fixtures/profile-v1.toml"
    shown = show(user_box, "-p", user_box.write("p.toml", path.read_text()))
    for section, entries in tomllib.loads(path.read_text()).items():
        if isinstance(entries, dict):
            assert entries.items() <= shown[section].items()


def test_relative_paths_start_at_the_workspace_in_a_file_and_at_the_caller_in_a_flag(user_box):
    user_box.write(user_box.home / "data/f", "x")
    profile = user_box.write(user_box.outside / "p.toml", '[filesystem]\nread = ["../data:/a"]')
    flags = ["--workspace", "project", "-p", profile, "--ro", "data:/b"]
    assert user_box.out("cat /a/f /b/f", *flags, cwd=user_box.home) == "xx"


@pytest.mark.parametrize("command", [["profile", "check"], ["run", "--workspace-mode=rw", "-p"]])
def test_a_mistake_names_file_line_and_nearest_key_and_runs_nothing(user_box, command):
    user_box.write("p.toml", "[limits]\n\nmemroy = 1\n")
    done = user_box.agentbox(*command, "p.toml", *(["touch", "ran"] if "run" in command else []))
    assert done.returncode == 125 and not (user_box.project / "ran").exists()
    assert done.stderr == "agentbox: p.toml:3: unknown key 'limits.memroy'; did you mean 'limits.memory'?\n"


@pytest.mark.parametrize("arguments, remedy", [
    (["run", "--memroy", "1G", "true"], "--memory?"), (["run", "-p", "hgih", "true"], "'high'?"), (["run"], "no command"),
    (["run", "--timeout"], "needs a value"), (["run", "--set", "syscalls.deny=mkdri", "true"], "'mkdir'?"),
    (["run", "-p", "/dev/zero", "true"], "is a device"), (["run", "-p", "gone.toml", "true"], "gone.toml"),
    (["run", "--env=", "true"], "needs a value"), (["run", "--env", "", "true"], "needs a value"),
    (["run", "--strict=true", "true"], "takes no value"), (["run", "-x", "true"], "unknown option -x"),
    (["rnu"], "'run'?"), (["run", "--isolation", "gviser", "true"], "'gvisor'?")])
def test_bad_input_names_its_remedy(user_box, arguments, remedy):
    done = user_box.agentbox(*arguments)
    assert done.returncode == 125 and remedy in done.stderr


@pytest.mark.parametrize("separator", [[], ["--"]])
def test_options_end_at_the_command(user_box, separator):
    words = ["--json", "-p", "--", "--strict=1", "--env=", "-h", "++", ""]
    done = user_box.run("-phigh", "-e", "A=--json", *separator, "sh", "-c", 'printf "%s|" "$A" "$@"', "sh", *words)
    assert done.stdout == "|".join(["--json", *words, ""])


@pytest.mark.parametrize("mistake", [["--timeout="], ["--timeout=", "--"], ["-mytool"], ["--tmeout=5"], ["--strict=1"]])
def test_after_a_mistake_no_word_of_the_command_is_taken_for_an_option(user_box, mistake):
    done = user_box.run(*mistake, "tool", "--result", "written", "-h")
    assert (done.returncode, done.stdout) == (125, "") and not (user_box.project / "written").exists()
    assert user_box.run("--result", "written", *mistake, "tool").returncode == 125
    assert "setup_error" in (user_box.project / "written").read_text()


def test_a_value_may_look_like_an_option(user_box):
    user_box.folder("-home")
    assert user_box.out("pwd", "--chdir", "-home").endswith("/-home\n")


def test_the_manual_covers_every_flag_and_key(user_box):
    manual = "".join(page.read_text() for page in (REPOSITORY / "man").glob("*.md"))
    flags = re.findall(r"^  (?:-\w, )?(--[\w-]+)", user_box.agentbox("run", "--help").stdout, re.MULTILINE)
    keys = [f"{name}.{key}" for name, section in show(user_box).items() if isinstance(section, dict) for key in section]
    assert len(flags) > 20 and len(keys) > 20
    assert [name for name in flags + keys if name not in manual] == []


def test_caches_are_on_except_under_critical(user_box):
    levels = ["low", "medium", "high", "critical"]
    assert [show(user_box, "-p", level)["filesystem"]["caches"] for level in levels] == [True, True, True, False]
