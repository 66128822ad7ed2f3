"""`agentbox profile learn`."""

import json
import os
import select
import tomllib

from harness import PATIENCE, require
from network_lab import certificates, lab  # noqa: F401


def learn(box, *arguments, approve="echo yes"):
    """The finished process, the profile as data, and the hints that were put to approval.command."""
    log = box.write(box.folder(box.top / "approver") / "questions")
    flags = ["--set", f'approval.command=q=$(cat); printf "%s\\n" "$q" >> {log}; {approve}'] if approve else []
    done = box.agentbox("profile", "learn", *flags, *arguments, start_new_session=True)
    assert done.returncode in (0, 1), done.stderr
    return done, tomllib.loads(done.stdout), [json.loads(line)["hint"] for line in log.read_text().splitlines()]


def test_a_build_that_needs_a_folder_and_a_host_gets_a_profile_that_runs_it(box, lab):  # noqa: F811
    require("make", "cc", "curl")
    site = lab.site("http")
    headers = box.outside / "include"
    for name in "abc":
        box.write(headers / f"{name}.h", f"#define {name.upper()} 0\n")
    box.write("app.c", "".join(f'#include "{name}.h"\n' for name in "abc") + "int main(void) { return A + B + C; }\n")
    box.write("Makefile", f"all:\n\tcc -I{headers} app.c -o app\n\tcurl -fsS {site.url}/ -o data\n\t./app\n\t@echo built\n")

    done, profile, asked = learn(box, "--resolve", "api.test=127.0.0.1", "--", "make")
    assert done.returncode == 0 and "built" not in done.stdout, done.stderr
    assert asked == [f"--ro {headers}", f"--allow-net {site.target}"]
    assert profile["filesystem"] == {"read": [str(headers)]} and profile["network"]["allow"] == [site.target]
    assert profile.keys() == {"version", "extends", "filesystem", "network"}
    assert f"# it connects to {site.target}" in done.stdout
    learned = box.write(box.outside / "learned.toml", done.stdout)
    assert box.run("-p", learned, "--", "make", "-s").stdout == "built\n"
    assert box.run("--", "make").returncode != 0 and not (box.project / "app").exists()


def test_a_command_that_works_gets_only_what_was_given(user_box):
    done, profile, asked = learn(user_box, "-p", "low", "--memory", "300M", "--", "echo", "noise")
    assert (done.returncode, asked) == (0, [])
    assert profile == {"version": 1, "extends": "low", "limits": {"memory": "300M"}}


def test_nothing_is_granted_without_a_yes(box):
    data = box.write(box.outside / "data", "the content")
    for approve in ("echo no", "false", None):
        done, profile, _ = learn(box, "--", "cat", data, approve=approve)
        assert done.returncode == 1 and "filesystem" not in profile and "# Incomplete" in done.stdout
        assert "the content" not in done.stderr and f"declined --ro {data}" in done.stderr


def test_the_person_at_the_terminal_is_asked(user_box):
    data = user_box.write(user_box.outside / "data")
    master, terminal = os.openpty()
    process = user_box.popen("setsid", "-c", user_box.binary, "profile", "learn", "--", "cat", data, stdin=terminal)
    screen = b""
    while process.poll() is None:
        if select.select([master], [], [], 0.2)[0]:
            screen += os.read(master, 4096)
        elif b"then Enter" in screen:
            os.write(master, b"y\n")  # what is typed too early is thrown away
    profile, _ = process.communicate(timeout=PATIENCE)
    os.close(master)
    os.close(terminal)
    assert str(data).encode() in screen and tomllib.loads(profile)["filesystem"] == {"read": [str(data)]}


def test_files_that_come_one_at_a_time_end_as_their_folder(user_box):
    for number in range(100):
        user_box.write(user_box.outside / f"data/{number}")
    data = user_box.outside / "data"
    _, profile, asked = learn(user_box, "--", "sh", "-ec", f"for n in $(seq 0 99); do : < {data}/$n; done")
    assert asked == [f"--ro {data}/0", f"--ro {data}"] and profile["filesystem"] == {"read": [str(data)]}


def test_a_declined_folder_is_asked_file_by_file(user_box):
    files = [str(user_box.write(user_box.outside / "data" / name)) for name in "ab"]
    _, profile, asked = learn(user_box, "--", "cat", *files, approve='case "$q" in *"and more"*) echo no;; *) echo yes;; esac')
    assert len(asked) == 3 and profile["filesystem"] == {"read": files}


def test_a_grant_that_turns_out_not_to_be_needed_is_dropped(user_box):
    needed, optional = (user_box.write(user_box.outside / name / "file") for name in ("needed", "optional"))
    _, profile, asked = learn(user_box, "--", "sh", "-c", f"cat {optional}; cat {needed}")
    assert len(asked) == 2 and profile["filesystem"] == {"read": [str(needed)]}


def test_output_that_lasts_does_not_make_its_input_look_needless(user_box):
    source, out = user_box.write(user_box.outside / "in/source"), user_box.folder(user_box.outside / "out")
    script = f"test -s {out}/made || {{ echo ok | cat {source} - > ~/x && cp ~/x {out}/made; }}"
    done, profile, _ = learn(user_box, "--", "sh", "-c", script)
    assert profile["filesystem"] == {"read": [str(source)], "write": [str(out)]}, done.stderr


def test_secrets_are_never_proposed_even_with_allow_sensitive(box):
    names = (".ssh/id", ".aws/credentials", ".config/gh/hosts.yml", ".config/agentbox/profiles/x.toml", "project/.env")
    secrets = [box.write(box.home / name, "secret") for name in names]
    script = f"cat {' '.join(map(str, secrets))} /etc/shadow; ls {box.home}/.config; echo > {box.home}/new"
    for flags in ([], ["--allow-sensitive"]):
        done, profile, asked = learn(box, *flags, "--", "sh", "-c", script)
        assert (done.returncode, asked) == (1, []) and "read" not in profile.get("filesystem", {})
        assert f"not proposed: file {secrets[0]}" in done.stderr


def test_a_folder_that_holds_a_secret_file_is_not_proposed_whole(user_box):
    files = [user_box.write(user_box.outside / "app" / name) for name in ("a", "b", ".env")][:2]
    assert learn(user_box, "--", "cat", *files)[2] == [f"--ro {file}" for file in files]


def test_a_folder_that_is_wanted_itself_is_asked_for_with_a_warning_of_its_secret_file(user_box):
    folder = user_box.write(user_box.outside / "app/.env").parent
    done, _, _ = learn(user_box, "--", "ls", folder, approve="echo no")
    assert f"declined --ro {folder}: this would show the secret file .env too" in done.stderr


def test_keys_behind_a_symlink_or_of_another_user_are_never_proposed(box):
    key, nested, env = (box.write(box.outside / name) for name in ("dotfiles/work", "deep/token", "app/settings"))
    (box.folder(box.home / ".ssh") / "work").symlink_to(key)
    (box.folder(box.home / ".aws/sso") / "token").symlink_to(nested)
    (box.folder(box.outside / "other") / ".env").symlink_to(env)
    theirs, plain = (box.write(box.top / "neighbour" / name) for name in (".aws/credentials", "notes"))
    script = f"cat ~/.ssh/work {key} ~/.aws/sso/token {box.outside}/other/.env {theirs} {plain}"
    assert learn(box, "--", "sh", "-c", script, approve="echo no")[2] == [f"--ro {plain}"]
    assert learn(box, "--", "ls", key.parent, theirs.parents[1], approve="echo no")[2] == []


def test_names_from_the_sandbox_stay_text(user_box):
    quoted = user_box.write(user_box.outside / 'x/a"]\\ # it\'s')
    odd = user_box.write(user_box.outside / 'y/b\n[network]\nmode = "public"\x1b[2J')
    done, profile, asked = learn(user_box, "--", "sh", "-c", 'printf "\\033[2J"; cat "$0" "$1"', quoted, odd)
    assert len(asked) == 1 and profile == {"version": 1, "extends": "high", "filesystem": {"read": [str(quoted)]}}
    assert "\x1b" not in done.stdout + done.stderr


def test_programs_are_learned_once_the_list_is_begun(user_box):
    _, profile, _ = learn(user_box, "--allow-command", "sh", "--", "sh", "-c", "id && date")
    assert profile["commands"] == {"allow": ["sh", "id", "date"]}


def test_a_command_that_always_wants_more_is_given_up_on(user_box):
    for number in range(20):
        user_box.write(user_box.top / f"f{number}/file")
    script = f"for n in $(seq 0 19); do : < {user_box.top}/f$n/file; done"
    done, _, asked = learn(user_box, "--", "sh", "-c", script)
    assert (done.returncode, len(asked)) == (1, 15) and "reached its limit" in done.stderr


def test_json_holds_the_grants_and_the_profile(user_box):
    data = user_box.write(user_box.outside / "data")
    done = user_box.agentbox("profile", "learn", "--json", "--set", "approval.command=echo yes", "--", "cat", data)
    answer = json.loads(done.stdout)
    assert (answer["works"], answer["runs"]) == (True, 2)
    assert answer["grants"] == [{"key": "filesystem.read", "value": str(data), "reason": f"it reads {data}"}]
    assert tomllib.loads(answer["profile"])["filesystem"] == {"read": [str(data)]}


def test_a_refused_policy_or_no_command_exits_125_with_no_profile(user_box):
    for arguments, message in (([], "no command to learn from"), (["--ro", "/no/such", "true"], "does not exist")):
        done = user_box.agentbox("profile", "learn", *arguments)
        assert (done.returncode, done.stdout) == (125, "") and message in done.stderr
