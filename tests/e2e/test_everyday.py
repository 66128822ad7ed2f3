"""Ordinary work runs with no flag but the profile."""

import pytest
from harness import notices, require

GIT = "git -c user.name=T -c user.email=t@example.test"

# name: (programs needed, set-up on the host, line inside, its output)
WORK = {
    "editing project files": ([], "printf 'a\\n' > f; mkdir d; touch d/x", "echo b >> f; mv d e; rm e/x; cat f; ls e", "a\nb"),
    "replacing a folder": ([], "mkdir -p out/old", "rm -r out && mkdir out && touch out/new && ls out", "new"),
    "links and renames across folders": (
        [], "", "mkdir a b; echo x > a/f; ln a/f b/hard; ln -s ../a/f b/soft; mv a/f b/moved; cat b/hard b/moved", "x\nx"),
    "archives keep modes and times": (
        [], "", "mkdir s t; echo x > s/f; chmod 751 s/f; touch -d @86400 s/f; tar c s | tar xp -C t; stat -c '%a %Y' t/s/f",
        "751 86400"),
    "scratch folders": (
        [], "", 'for d in ~ /tmp /dev/shm "$(mktemp -d)"; do mkdir -p "$d/c" && echo k > "$d/c/k" || exit; done; cat ~/c/k', "k"),
    "streams by name": (
        [], "", "echo 1 > /dev/stdout; echo 2 | cat /dev/stdin; bash -c 'cat <(echo 3)'; cat <<E\n4\nE", "1\n2\n3\n4"),
    "pipelines and jobs": ([], "", "sleep 5 & kill $!; wait; yes | head -n 2 | sort -u; mkfifo p; echo q > p & cat p", "y\nq"),
    "names of users and hosts": (
        [], "", 'test "$(whoami)" = "$USER" && id -gn > /dev/null && getent hosts localhost "$(hostname)" | wc -l', "2"),
    "process tools": (["ps"], "", "ps -o comm= -p $$; test $(nproc) -ge 1 && df . > /dev/null", "sh"),
    "make and cc": (
        ["cc", "make"], "echo 'int main(void){return 7;}' > m.c", "make -s -j2 m; ./m; echo $?", "7"),
    "threads under AddressSanitizer": (
        ["g++"], "printf '#include <pthread.h>\\nint main(){pthread_t t; pthread_create(&t,0,[](void*p){return p;},0);"
        "return pthread_join(t,0);}' > t.cc",
        "g++ -fsanitize=address t.cc && ASAN_OPTIONS=detect_leaks=0 ./a.out && echo ran", "ran"),
    "python workers": (
        ["python3"], "",
        "python3 -c 'import asyncio, multiprocessing as m; print(m.Pool(2).map(abs, [-3]), asyncio.run(asyncio.to_thread(len, \"ab\")))'",
        "[3] 2"),
    "python servers on localhost and a unix socket": (
        ["python3"], "",
        """python3 -c '
import socket as s
tcp = s.create_server(("localhost", 0)); s.create_connection(tcp.getsockname())
unix = s.socket(s.AF_UNIX); unix.bind("/tmp/u"); unix.listen(); s.socket(s.AF_UNIX).connect("/tmp/u")
print(s.if_nameindex()[0][1])'""", "lo"),
    "python terminals, certificates and time zones": (
        ["python3"], "",
        "python3 -c 'import os, ssl, time; time.localtime(); "
        "print(os.isatty(os.openpty()[1]), ssl.create_default_context().cert_store_stats()[\"x509\"] > 0)'", "True True"),
    "a virtual environment from the host": (
        ["python3"], "python3 -m venv --without-pip .env; printf '#!%s/.env/bin/python\\nimport sys; print(sys.prefix)' \"$PWD\" > t; chmod +x t",
        "./t | grep -c /.env$", "1"),
    "a tool in ~/.local/bin that links elsewhere": (
        [], "mkdir -p ~/.local/bin ~/apps/t/bin ~/apps/t/lib; echo own > ~/apps/t/lib/word; "
        "printf '#!/bin/sh\\ncat $(dirname $(realpath $0))/../lib/word' > ~/apps/t/bin/t; chmod +x ~/apps/t/bin/t; "
        "ln -s ~/apps/t/bin/t ~/.local/bin/t", "t", "own"),
    "node children, workers and WebAssembly": (
        ["node"], "",
        """node -e 'new (require("worker_threads").Worker)("1", {eval: true}); new WebAssembly.Memory({initial: 1});
        console.log(require("child_process").execSync("echo kid") + "")'""", "kid"),
    "npm scripts": (["npm"], """echo '{"scripts":{"go":"node -p 2+2"}}' > package.json""", "npm run -s go", "4"),
    "java": (
        ["java"], "echo 'class J { public static void main(String[] a) throws Exception {"
        " System.out.println(java.net.InetAddress.getLocalHost().isLoopbackAddress()); } }' > J.java", "java J.java", "true"),
    "maven": (["mvn"], "", "mvn -B -v | grep -c '^Java version'", "1"),
    "git with the identity from a symlinked dotfile": (
        ["git"], "mkdir ~/dot; printf '[user]\\n\\tname = \"A B\"\\n[include]\\n\\tpath = ~/dot/more\\n' > ~/dot/git; "
        "printf '[user]\\n\\temail = a@example.test\\n' > ~/dot/more; ln -s dot/git ~/.gitconfig; git init -q; touch f",
        "git add f && git commit -qm one && git switch -qc b && git gc -q && git log --format='%an %ae'", "A B a@example.test"),
    "git in a linked worktree": (
        ["git"], f"git init -q ../trunk; {GIT} -C ../trunk commit -q --allow-empty -m base; git -C ../trunk worktree add -q \"$PWD\" -b side",
        f"{GIT} commit -q --allow-empty -m two && git log --format=%s", "two\nbase"),
}


@pytest.mark.parametrize("profile", ["high", "medium"])
@pytest.mark.parametrize("name", WORK)
def test_ordinary_work_runs_silently(box, profile, name):
    programs, setup, line, expected = WORK[name]
    require(*programs)
    box.host(setup)
    done = box.sh(line, "-p", profile)
    assert (done.returncode, done.stdout.strip()) == (0, expected), done.stderr
    assert notices(done.stderr) == []


@pytest.mark.parametrize("profile", ["high", "low"])
def test_node_go_and_the_jvm_start_under_the_default_limits(user_box, profile):
    require("node", "go", "java")
    user_box.write("J.java", 'class J { public static void main(String[] a) { System.out.println("jvm"); } }')
    user_box.write("g.go", 'package main\nfunc main() { println("go") }')
    assert user_box.out("node -p 1+1; go run g.go 2>&1; java J.java", "-p", profile) == "2\ngo\njvm\n"


@pytest.mark.parametrize("mode", ["ro", "rw"])
def test_git_trusts_the_index_that_the_host_wrote(box, mode):
    require("git")
    box.host(f"git init -q; echo a > same; echo a > edited; touch -d 2020-01-01 same edited; git add .; {GIT} commit -qm one")
    box.write("edited", "b\n")
    assert box.out("git diff-files --name-only", "--workspace-mode", mode) == "edited\n"
