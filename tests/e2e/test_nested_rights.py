"""A nested sandbox has at most the rights of the command that asked for it."""

import json
import os
import shlex
import signal

import pytest
from harness import PATIENCE, wait_until
from nesting_support import inner, outer_profiles, unique_seconds
from network_lab import certificates, lab  # noqa: F401
from processes import descendants, processes_with, status_of
from test_host_sockets import REACH, older_abi


def python(code):
    return shlex.join(["python3", "-c", code])


def test_it_sees_the_outers_unapplied_writes_and_only_what_is_granted_of_its_other_files(box):
    box.write("edited", "host\n")
    box.write("removed", "host\n")
    look = "ls; cat edited; cat /tmp/note $0/login; echo key=$KEY"
    script = f"""echo outer > edited; rm removed; echo note > /tmp/note; echo login > ~/login
    {inner(look)} $HOME; {inner(look, '--ro', '/tmp/note', '--ro', '~/login', '-e', 'KEY')} $HOME"""
    assert box.out(script, "-e", "KEY=k") == "edited\nouter\nkey=\nedited\nouter\nnote\nlogin\nkey=k\n"


@outer_profiles
@pytest.mark.parametrize("mode", ["cow", "rw"])
def test_no_inner_option_lifts_an_outer_mask(user_box, outer, mode):
    for name in [".env", "private/notes", "sub/plan"]:
        user_box.write(name, "KEY=secret\n")
    lift = ["--workspace-mode", mode, "--set", "filesystem.mask_secrets=false", "--allow-sensitive", "--ro", "sub:/sub"]
    script = inner("cat .env private/notes /sub/plan; echo ran", *lift)
    hidden = user_box.out(script, "-p", outer, "--hide", "private", "--hide", "sub/plan")
    assert "secret" not in hidden and hidden.endswith("ran\n")
    assert user_box.out(script, "-p", outer, "--set", "filesystem.mask_secrets=false").count("secret") == 3


def test_no_inner_option_shows_a_host_file_that_the_outer_lacks(box):
    file = box.write(box.outside / "data", "secret\n")
    box.write("link-target").with_name("link").symlink_to(file)
    ways = [["--ro", file], ["--rw", box.outside], ["--workspace", box.outside], ["--ro", f"/proc/1/root{file}"],
            ["--ro", "/", "--allow-sensitive"], ["--rootfs", f"/proc/self/exe/..{file}"], ["-p", "low", "--ro", file]]
    script = "; ".join(inner(f"cat {file} link", *flags) for flags in ways)
    assert "secret" not in box.sh(script).stdout
    assert box.sh(inner(f"cat {file}", *ways[0]), "--ro", file).stdout == "secret\n"


def test_what_the_outer_hides_in_proc_stays_hidden_from_the_inner_command_and_its_supervisor(user_box):
    script = f"{inner('cat /proc/version')}; agentbox run -p /proc/version true 2>&1"
    shown, hidden = (user_box.sh(script, *flags).stdout for flags in ([], ["--hide", "/proc/version"]))
    assert "Linux" in shown and "/proc/version:1" in shown
    assert "Linux" not in hidden and hidden != shown.split("\n", 1)[1]


def test_a_mask_that_the_outer_lays_later_ends_the_inner_run(user_box):
    user_box.write(".env", "KEY=old\n")
    script = inner("echo up; exec sleep 100", "-p", "medium", "--set", "filesystem.mask_secrets=false")
    with user_box.start("-p", "medium", "sh", "-c", f"{script}; echo $?") as run:
        assert run.stdout.readline() == "up\n"
        user_box.host("echo KEY=secret > new; mv new .env")
        output, errors = run.communicate(timeout=PATIENCE / 2)
    assert output == "137\n" and "the host changed a file that is masked" in errors


def test_inner_writes_reach_only_where_the_outers_do(box):
    box.host("git init -q .")
    folder = box.folder(box.outside / "data")
    write = f"echo x > {folder}/new; echo x > new; echo x > .git/hooks/pre-commit; rm -rf .git/hooks; true"
    script = inner(write, "-p", "medium", "--rw", folder, "--rw", ".git/hooks")
    script += f"; agentbox run --result {folder}/result --export /etc/passwd:{folder}/copy true"
    box.sh(script, "--workspace-mode", "ro", "--ro", folder)
    assert os.listdir(folder) == [] and os.listdir(box.project) == [".git"]
    box.sh(script, "-p", "medium", "--rw", folder)
    assert {"new", "result"} <= set(os.listdir(folder)) and (box.project / "new").exists()
    assert (box.project / ".git/hooks").is_dir() and not (box.project / ".git/hooks/pre-commit").exists()


@pytest.mark.parametrize("way", ["high", "low", "result", "descriptor"])
def test_it_writes_to_no_pipe_in_a_folder_that_the_outer_has_read_only(user_box, way):
    folder = user_box.folder(user_box.outside / "data")
    pipe = folder / "pipe"
    user_box.host(f"mkfifo {pipe}")
    by_descriptor = f"""import os
os.dup2(os.open("{pipe}", os.O_PATH), 9)
os.execvp("agentbox", ["agentbox", "run", "--result", "/dev/fd/9", "true"])"""
    ways = {"result": f"agentbox run --result {pipe} true", "descriptor": python(by_descriptor)}
    script = ways.get(way) or inner(f"echo x > {pipe}", "-p", way, "--rw", folder)
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as reader:
        done = user_box.sh(f"echo x > {pipe}; {script}", "--ro", folder)
        assert (done.returncode, reader.read()) == (125, b""), done.stderr
        user_box.out(script, "--rw", folder)
        assert reader.read()


def test_its_network_is_the_outers_gate_and_its_secrets_are_placeholders(user_box, lab):
    allowed, other = lab.site(), lab.site()
    fetch = f'echo "$TOKEN"; curl -sS -H "Authorization: $TOKEN" {allowed.url}; curl -sSk {other.url}'
    widest = ["--allow-net", allowed.target, "--allow-net", other.target, "--host-port", other.port]
    outer = [*lab.flags, "--secret", f"TOKEN@{allowed.target}"]
    env = {"TOKEN": "real-secret-0123456789"}
    script = inner(f"{fetch}; curl -sSk https://127.0.0.1:{other.port}; true", *widest, "-e", "TOKEN")
    script += "; " + inner(fetch, "--secret", f"TOKEN@{allowed.target}") + "; " + inner(fetch, "-e", "TOKEN")
    done = user_box.sh(script, *outer, env=env)
    assert done.stdout.count("hello") == 2 and "real-secret" not in done.stdout, done.stderr
    assert [request.headers["Authorization"] for request in allowed.seen] == [env["TOKEN"]] * 2 and other.seen == []
    control = "env -i PATH=$PATH " + inner(f"curl -sS {other.url}", "--allow-net", other.target)
    assert user_box.out(control, *outer, "--allow-net", other.target, env=env) == "hello\n"


@pytest.mark.parametrize("is_old", [False, True], ids=["landlock", "proxy"])
def test_it_reaches_no_host_socket_that_the_outer_cannot(user_box, lab, is_old):
    socket = user_box.project / "host.sock"
    lab.unix_echo(socket)
    reach = f"{python(REACH)} {socket}; echo ran"
    ways = [["-p", "medium"], ["-p", "medium", "--noexec"], ["--ro", socket], ["--socket", socket], ["-p", "low"]]
    script = "; ".join(inner(reach, *flags) for flags in ways)
    done = user_box.call(*(older_abi() if is_old else []), user_box.binary, "run", "-p", "medium", "sh", "-c", script)
    assert done.stdout == "ran\n" * 3 and done.stderr.count("a nested sandbox cannot") == 2, done.stderr
    assert user_box.out(reach, "--socket", socket) == f"{socket}\nran\n"


@pytest.mark.parametrize("profile", ["low", "high"])
def test_the_inner_command_cannot_ask_the_outer_supervisor(user_box, profile):
    reach = f"{python(REACH)} /agentbox/sockets/nesting /workspace/nesting 2>/dev/null; echo ran"
    script = inner(reach, "-p", profile, "--nested", "0", "--workspace", "/agentbox/sockets", "--workspace-mode", "ro")
    assert user_box.out(script) == "ran\n"
    assert user_box.out(reach) == "/agentbox/sockets/nesting\nran\n"


def test_neither_command_gets_user_namespaces_unless_the_outer_allows_them(user_box):
    attempt = "unshare -U true 2>/dev/null && echo unshared"
    allow = ["--set", "syscalls.allow=unshare"]
    script = f"{attempt}; {inner(attempt)}; {inner(attempt, '-p', 'low')}; {inner(attempt, *allow)}"
    done = user_box.sh(script)
    assert (done.returncode, done.stdout) == (125, "") and "only if the outer one does" in done.stderr
    assert user_box.out(script, *allow) == "unshared\n" * 2


@pytest.mark.parametrize(
    "attempt, outer, profile",
    [
        ("mkdir /tmp/d", ["--set", "syscalls.deny=mkdir", "--set", "syscalls.deny=mkdirat"], "high"),
        ("cp /bin/true /tmp/t && /tmp/t", ["--noexec"], "high"),
        ("cp /bin/true t && ./t", ["--noexec"], "high"),
        (python("import os; os.memfd_create('x')"), ["--noexec"], "high"),
        ("touch t && chmod u+s t", ["-p", "medium"], "high"),
        ("taskset -p 255 $$", ["--cpus", "1"], "medium"),
        ("head -c 2M /dev/zero > /tmp/f", ["--set", "limits.file_size=1M"], "high"),
    ],
    ids=["denied", "noexec-tmp", "noexec-workspace", "memfd", "setuid", "cpus", "file-size"],
)
def test_what_the_outer_refuses_the_inner_refuses_too(user_box, attempt, outer, profile):
    if "--cpus" in outer and len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs two CPUs")
    script = inner(f"({attempt}) > /dev/null && echo worked; echo ran", "-p", profile, "--cpus", "all")
    assert user_box.out(script, *outer) == "ran\n"
    assert user_box.out(script, "--cpus", "all") == "worked\nran\n"


def test_it_has_at_most_the_outers_programs(user_box):
    outer = [word for name in ["sh", "cat", "agentbox"] for word in ("--allow-command", name)]
    user_box.write("f", "read\n")
    use = "cat f; ls; true"
    swapped = ["--ro", "/usr/bin/ls:/usr/bin/cat"]
    script = "; ".join([inner(use), inner(use, "--allow-command", "sh"), inner(use, *swapped),
                        inner(use, "--allow-command", "sh", "--allow-command", "ls")])
    done = user_box.sh(script, *outer)
    assert done.stdout == "read\n" and done.stderr.count("only if the outer one does") == 2, done.stderr
    assert user_box.out(inner(use), *outer, "--allow-command", "ls") == "read\nf\n"


def test_a_request_for_more_is_refused_and_runs_nothing(user_box):
    profile = 'version = 1\n[[credentials]]\nname = "T"\nhost = "api.test"\n{}\n'
    user_box.write("command.toml", profile.format(f'command = "touch {user_box.project}/ran; echo secret-0123456789"'))
    user_box.write("revoke.toml", profile.format(f'revoke = "touch {user_box.project}/ran"'))
    approval = ["--set", f"approval.command=touch {user_box.project}/ran", "--set", "commands.deny_patterns=touch"]
    requests = [["-p", "./command.toml"], ["-p", "./revoke.toml"], approval, ["--ask"], ["--isolation", "gvisor"],
                ["-p", "critical"], ["--device", "/dev/null"], ["--gpu"], ["--set", "security.selinux_label=x"],
                ["--ssh", "api.test"], ["--sign"], ["-p", "npm"], ["-p", "claude"], ["-p", "codex"]]
    script = "; ".join(f"T=value-0123456789 agentbox run --json -p medium {shlex.join(flags)} touch ran" for flags in requests)
    results = [json.loads(line) for line in user_box.sh(script, "-p", "medium").stdout.splitlines()]
    assert [(each["exit_code"], "a nested sandbox" in each["error"]) for each in results] == [(125, True)] * len(requests)
    assert not (user_box.project / "ran").exists()
    user_box.run("-p", "./command.toml", "true")
    assert (user_box.project / "ran").exists()


def test_the_nested_supervisor_has_no_capability_and_the_outer_command_cannot_look_into_it(box):
    look = """import os, sys
for pid in sys.stdin.readline().split():
    for name in ["mem", "root/etc/passwd", "ns/user", "fd/0"]:
        try: os.close(os.open(f"/proc/{pid}/{name}", os.O_RDONLY)); print(pid, name)
        except OSError: pass"""
    script = f"{inner('echo up; exec sleep 100')} < /dev/null & {python(look)}"
    with box.start("sh", "-c", script, stdin=-1) as run:
        assert run.stdout.readline() == "up\n"
        statuses = [status for status in map(status_of, descendants(run.pid)) if status.get("State", "Z")[0] != "Z"]
        nested = [status for status in statuses if len(status["NSpid"].split()) > 2]
        client = next(each for each in statuses if each["Name"] == "agentbox")["NSpid"].split()[1]
        output = run.communicate(" ".join([client, *(each["NSpid"].split()[1] for each in nested)]) + "\n", PATIENCE)[0]
    assert [each["Name"] for each in nested].count("agentbox-nest") == 2
    for status in nested:
        assert (status["NoNewPrivs"], status["Seccomp"], status["Uid"].split()[0] != "0") == ("1", "2", True)
        assert status["Name"] == "agentbox-init" or int(status["CapPrm"], 16) == int(status["CapBnd"], 16) == 0
    assert {line.split()[0] for line in output.splitlines()} == {client}


@pytest.mark.parametrize(
    "load, limit, reason",
    [
        (python("import time; x = b'x' * (150 << 20); time.sleep(1)"), ["--memory", "100M"], "memory"),
        ("head -c 150M /dev/zero > /tmp/f; sleep 1", ["--memory", "100M"], "memory"),
        ("timeout 3 sh -c 'while :; do :; done'; true", ["--cpu-time", "200ms"], "cpu_time"),
        ("sleep 100", ["--timeout", "1s"], "timeout"),
    ],
    ids=["memory", "scratch-as-memory", "cpu-time", "timeout"],
)
def test_what_it_uses_counts_towards_the_outers_limits(user_box, load, limit, reason):
    assert user_box.result(*limit, "sh", "-c", inner(load))["reason"] == reason
    assert user_box.result(*limit, "sh", "-c", inner("true"))["reason"] == "exited" or reason == "timeout"


def test_its_processes_count_towards_the_outers_limit(box):
    forks = """import os, time
for count in range(60):
    try: os.fork() or (time.sleep(60), os._exit(0))
    except BlockingIOError: break
print(count)"""
    script = inner(python(forks))
    assert int(box.out(script, "--pids", "30")) < 30 and box.out(script) == "59\n"


def test_it_gets_only_the_disk_that_the_outer_has_left(user_box):
    script = f"head -c $0 /dev/zero > /tmp/own; {inner('head -c 6M /dev/zero > /tmp/f && echo fits')}; true"
    outputs = [user_box.run("--disk", "10M", "sh", "-c", script, size).stdout for size in ["1M", "6M"]]
    assert outputs == ["fits\n", ""]


def test_it_is_killed_when_the_two_together_pass_the_outers_disk_limit(user_box):
    hold = inner("head -c 6M /dev/zero > /tmp/f; echo full; exec sleep 100")
    script = f"mkfifo /tmp/f; {hold} > /tmp/f & read full < /tmp/f; head -c 6M /dev/zero > /tmp/own; wait $!"
    result = user_box.result("--disk", "10M", "sh", "-c", script)
    assert (result["exit_code"], result["limits_reached"]) == (137, ["disk"]) and "passed the disk limit" in result["notices"]


@pytest.mark.parametrize("victim", ["client", "command", "supervisor"])
def test_it_ends_with_its_client_and_with_the_outer(box, victim):
    seconds = unique_seconds()
    daemon = inner(f"setsid sleep {seconds} & echo up; sleep 100")
    script = f'{daemon} < /dev/null & read order; [ "$order" = client ] && kill -9 $! && read order'
    with box.start("sh", "-c", script, stdin=-1) as run:
        assert run.stdout.readline() == "up\n"
        wait_until(lambda: processes_with(f"sleep\0{seconds}"))
        if victim == "supervisor":
            run.send_signal(signal.SIGKILL)
        else:
            print(victim, file=run.stdin, flush=True)
        if victim == "command":
            run.wait(PATIENCE)
            assert processes_with(f"sleep\0{seconds}") == []
        wait_until(lambda: not processes_with(f"sleep\0{seconds}"), 60)
        assert (run.poll() is None) == (victim == "client") or victim == "supervisor"


def test_their_number_is_bounded_at_any_depth_and_a_place_is_free_again_at_once(user_box):
    hold = f"mkfifo /tmp/f; {inner('echo up; exec sleep 100')} > /tmp/f & read up < /tmp/f"
    script = f"{hold}; {inner('echo second')}; {inner(inner('echo deep'))}; kill $!; wait; {inner('echo again')}"
    outputs = [user_box.sh(script, "--nested", count) for count in "123"]
    assert [done.stdout.split() for done in outputs] == [["again"], ["second", "again"], ["second", "deep", "again"]]
    assert "the limit of 1 nested sandboxes at once is reached" in outputs[0].stderr


def test_their_depth_is_bounded(user_box):
    user_box.write("deeper", "echo $1; agentbox run sh deeper $(($1 + 1))")
    done = user_box.run("sh", "deeper", "0")
    assert (done.returncode, done.stdout) == (125, "0\n1\n2\n3\n") and "is nested 3 deep" in done.stderr


def test_a_malformed_request_is_refused_and_the_next_one_served(user_box):
    send = """import socket, struct
for junk in [b"", b"\\xff" * 8, struct.pack("I", 3) + b"abc", struct.pack("I", 2) + b"\\x01\\x01"]:
    link = socket.socket(socket.AF_UNIX); link.connect("/agentbox/sockets/nesting")
    link.sendall(junk); link.shutdown(socket.SHUT_WR)
    answer = link.recv(4096)
    print(any(word in answer for word in [b"oversized", b"malformed", b"out of turn"]))"""
    assert user_box.out(f"{python(send)}; {inner('echo served')}").split() == ["False", "True", "True", "True", "served"]
