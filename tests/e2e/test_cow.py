"""A cow workspace behaves like a plain folder, above all when a folder of the host's is renamed."""

import errno
import os

import pytest
from harness import COW, require
from service_support import service  # noqa: F401

pytestmark = pytest.mark.skipif(COW != "cow", reason="this kernel has no unprivileged overlay on tmpfs")

PRELUDE = """import ctypes, os, stat
libc = ctypes.CDLL(None, use_errno=True)
NOREPLACE, EXCHANGE = 1, 2
def rename(old, new, flags=0):
    print(ctypes.get_errno() if libc.renameat2(-100, old.encode(), -100, new.encode(), flags) else 0)
def show(path=".", with_times=False):
    status = os.lstat(path)
    facts = [path, oct(status.st_mode)] + ([status.st_mtime_ns] if with_times else [])
    if stat.S_ISLNK(status.st_mode):
        return print(*facts, os.readlink(path))
    if os.access(path, os.R_OK):
        facts += [(name, os.getxattr(path, name)) for name in sorted(os.listxattr(path))]
    print(*facts, open(path).read() if stat.S_ISREG(status.st_mode) else "")
    for name in sorted(os.listdir(path)) if stat.S_ISDIR(status.st_mode) else []:
        show(f"{path}/{name}", with_times)
"""
RENAME = "python3 -c 'import os, sys; os.rename(*sys.argv[1:])'"


def plant(box):
    for name in ["a/f", "a/deep/er/g", "a/odd \n name", "b/h", "file"]:
        box.write(name, name)
    box.host("mkdir empty a/void; ln -s f a/link; ln -s ../b a/out; ln -s a alias")


def bare(box, code):
    done = box.call("python3", "-c", PRELUDE + code)
    assert done.returncode == 0, done.stderr
    return done.stdout


def inside(box, code, *flags):
    result = box.result(*flags, "--", "python3", "-c", PRELUDE + code)
    assert (result["exit_code"], result["workspace_mode"]) == (0, "cow"), result["stderr"] + result["notices"]
    return result["stdout"]


CASES = {
    "plain": "rename('a', 'new')",
    "nested": "rename('a/deep/er', 'b/er'); rename('a/deep', 'deep'); rename('a', 'b/er/a')",
    "there and back": "rename('a', 'new'); rename('new', 'a')",
    "and made anew": "rename('a', 'new'); os.makedirs('a/deep')",
    "onto an empty folder": "rename('a', 'empty'); rename('b', 'empty/void')",
    "an empty folder": "rename('empty', 'new')",
    "onto a full folder": "rename('a', 'b')",
    "onto a file": "rename('a', 'file')",
    "into itself": "rename('a', 'a/deep/in')",
    "onto itself": "rename('a', 'a')",
    "noreplace": "rename('a', 'empty', NOREPLACE); rename('a', 'new', NOREPLACE)",
    "exchange": "rename('a', 'b', EXCHANGE)",
    "exchange with a file": "rename('file', 'a/deep', EXCHANGE)",
    "exchange with nothing": "rename('a', 'new', EXCHANGE)",
    "exchange with a child": "rename('a', 'a/deep', EXCHANGE)",
    "after edits": "os.remove('a/f'); os.mkdir('a/own', 0o500); open('a/deep/er/g', 'a').write('+'); rename('a', 'new')",
    "slashes and dots": "rename('./b/../a//', 'new/'); rename('b/.', 'c')",
    "through a symlink": "rename('alias/deep', 'new'); rename('alias', 'link')",
    "absolute": "rename(os.path.abspath('a'), os.path.abspath('new'))",
    "by descriptors": "os.rename('deep', 'new', src_dir_fd=os.open('a', 0), dst_dir_fd=os.open('b', 0))",
    "through proc": "rename(f'/proc/self/fd/{os.open(\"a\", 0)}/deep', '/proc/self/cwd/new')",
    "with a file open": "f = open('a/f', 'a'); rename('a', 'new'); f.write('+'); f.close()",
    "from threads": """from concurrent.futures import ThreadPoolExecutor
list(ThreadPoolExecutor(3).map(os.rename, ['a', 'b', 'empty'], ['x', 'y', 'z']))""",
}


@pytest.mark.parametrize("case", CASES)
def test_a_rename_gives_the_same_answer_and_the_same_applied_tree_as_on_the_host(box, case):
    plant(box)
    original = box.outside / "original"
    box.host(f"cp -a . {original}")
    code = CASES[case] + "\nshow()"
    seen, applied = inside(box, code, "--apply"), bare(box, "show()")
    box.project = original
    assert (seen, applied) == (bare(box, code), bare(box, "show()"))


@pytest.mark.guest
def test_modes_times_and_attributes_come_along(box):
    plant(box)
    box.host("mkfifo a/pipe; chmod 2750 a/void; chmod 4755 a/f; chmod 1777 a")
    for path in ["a", "a/deep", "a/f"]:
        try:
            os.setxattr(box.project / path, "user.note", path.encode())
        except OSError as error:
            pytest.skip(f"the test folder takes no attributes: {error}")
    box.host("chmod 555 a/deep a/deep/er; find . -exec touch -h -d 2001-02-03 {} +")
    before = bare(box, "show('a', True)")
    assert inside(box, "os.rename('a', 'new'); os.rename('new', 'a'); show('a', True)") == before
    assert bare(box, "show('a', True)") == before


def test_a_folder_that_is_closed_to_its_owner_comes_along(box):
    box.write("a/closed/f", "x")
    script = f"chmod 0 a/closed; {RENAME} a new; stat -c %a new/closed; chmod 700 new/closed; cat new/closed/f"
    assert box.out(script) == "0\nx"


def test_git_mv_is_a_rename_to_git(box):
    require("git")
    box.write("old/deep/f", "x")
    box.host("git init -q . && git add . && git -c user.name=a -c user.email=a@a.test commit -qm one")
    script = f"git mv old new && git status --porcelain && {RENAME} .git/objects .git/moved && ls -d .git/moved"
    assert box.out(script) == "R  old/deep/f -> new/deep/f\n.git/moved\n"


def test_a_folder_is_renamed_in_the_overlay_of_a_worktrees_git_folder(box):
    require("git")
    box.host("git init -q . && git -c user.name=a -c user.email=a@a.test commit -qm one --allow-empty")
    box.host("git branch topic/one && git worktree add -q ../tree")
    script = f"cd $(git rev-parse --git-common-dir)/refs/heads && {RENAME} topic theme && ls theme"
    assert box.out(script, cwd=box.home / "tree") == "one\n"


def test_node_renames_a_folder(user_box):
    require("node")
    user_box.write("a/f", "x")
    assert user_box.out("""node -e 'fs.promises.rename("a", "b").then(() => fs.renameSync("b", "c"))'; cat c/f""") == "x"


def test_a_static_program_renames_a_folder(user_box):
    require("cc")
    user_box.write("a/f", "x")
    user_box.write("m.c", '#include <stdio.h>\nint main(void) { return rename("a", "b"); }')
    user_box.host("cc -static m.c -o m")
    assert user_box.out("./m && cat b/f") == "x"


@pytest.mark.parametrize("flags", [[], ["--trace"], ["--allow-command=python3"], ["--rw", "../../outside"],
                                   ["--set", "syscalls.deny=mkdirat"]], ids=" ".join)
@pytest.mark.guest
def test_a_folder_is_renamed_under_other_options_and_through_the_alias(box, flags):
    plant(box)
    code = "rename('a', 'x'); rename('/workspace/b', '/workspace/y'); print(os.listdir('x/deep'), os.listdir('y'))"
    assert inside(box, code, *flags) == "0\n0\n['er'] ['h']\n"


def test_a_trace_names_the_rename_and_not_its_preparation(box):
    plant(box)
    files = box.result("--trace", "--", "mv", "a", "new")["files"]
    assert sorted(os.path.basename(file["path"]) for file in files if file["access"] == "write") == ["a", "new"]


def test_an_inner_sandbox_renames_a_folder_only_if_it_may_write(box):
    plant(box)
    inner = "agentbox run -p low"
    refusals = [f"{inner} {RENAME} a ro", f"{inner} --workspace-mode rw --trace --set syscalls.deny=renameat2 mv a denied"]
    script = f"{'; '.join(refusals)}; {inner} --workspace-mode rw {RENAME} b new; ls"
    assert box.out(script).split() == ["a", "alias", "empty", "file", "new"]


def test_a_named_sandbox_renames_folders_and_applies_them(service):
    plant(service.box)
    service.start()
    service.out(f"{RENAME} a new")
    assert service.out(f"{RENAME} b new/b; cat new/b/h new/f") == "b/ha/f"
    service.ok("changes", "apply", "a")
    assert service.box.host("ls; cat new/b/h").split() == ["alias", "empty", "file", "new", "b/h"]


def test_a_pooled_run_renames_a_folder(service):
    plant(service.box)
    service.start_pool()
    assert service.box.out(f"{RENAME} a new; cat new/f", "--pool", "p") == "a/f"


@pytest.mark.parametrize("hidden", ["a/deep/er/g", "a/deep"])
def test_a_rename_never_uncovers_a_hidden_path(box, hidden):
    plant(box)
    box.write("a/deep/er/g", "secret")
    script = f"{RENAME} a new; {RENAME} /workspace/a /workspace/new; {RENAME} a/deep deep; cat a/f; grep -r secret ."
    assert "secret" in box.sh(script).stdout
    done = box.sh(script, "--hide", hidden, "--apply")
    assert done.stdout == "a/f" and (box.project / "a/deep/er/g").read_text() == "secret"


def test_a_rename_that_does_not_fit_says_so_and_loses_nothing(box):
    for number in range(8):
        box.write(f"a/{number % 2}/{number}", "x" * 2**20)
    code = "rename('a', 'new'); print(os.listdir('.'), sum(len(open(f'a/{n % 2}/{n}').read()) for n in range(8)))"
    assert inside(box, code, "--disk", "4M", "--apply") == f"{errno.ENOSPC}\n['a'] {8 * 2**20}\n"
    assert inside(box, "rename('a', 'new')", "--disk", "16M") == "0\n"


def test_running_out_of_inodes_at_any_point_loses_nothing(user_box):
    plant(user_box)
    code = """import contextlib, io, itertools
def tree(path):
    with contextlib.redirect_stdout(io.StringIO()) as text:
        show(path)
    return text.getvalue()
before, fillers = tree('.'), []
with contextlib.suppress(OSError):
    for number in range(5000):
        os.mknod(f'/tmp/{number}')
        fillers.append(f'/tmp/{number}')
for failures in itertools.count():
    try:
        os.rename('a', 'new')
        break
    except OSError as error:
        assert error.errno == 28 and tree('.') == before, (error, tree('.'))
    os.remove(fillers.pop())
print(failures > 8, open('new/deep/er/g').read())"""
    assert inside(user_box, code, "--disk", "4M") == "True a/deep/er/g\n"


def test_a_signal_does_not_interrupt_a_long_rename(user_box):
    for number in range(3000):
        user_box.write(f"a/{number % 30}/{number}")
    # The signals start once the rename has been taken up, which a merged folder's single link shows.
    code = """import signal, threading
signal.signal(signal.SIGUSR1, lambda *_: None)
main, done, folder = threading.get_ident(), threading.Event(), os.open('a', 0)
def pester():
    while not done.wait(0.001):
        if os.fstat(folder).st_nlink == 1:
            signal.pthread_kill(main, signal.SIGUSR1)
threading.Thread(target=pester, daemon=True).start()
rename('a', 'new')
done.set()
print(sum(len(files) for _, _, files in os.walk('new')))"""
    assert inside(user_box, code) == "0\n3000\n"


@pytest.mark.parametrize("flags", [[], ["--trace"]], ids=" ".join)
@pytest.mark.guest
def test_a_new_hard_link_is_the_same_file_as_the_hosts_one_that_it_names(box, flags):
    plant(box)
    code = """before = os.stat('a').st_mtime_ns
for old, new in [('a/f', 'b/one'), ('b/one', 'b/two'), ('a/link', 'b/link')]:
    os.link(old, new, follow_symlinks=False)
    print(os.path.samestat(os.lstat(old), os.lstat(new)), os.lstat(old).st_nlink)
open('b/two', 'a').write('+')
print(os.stat('a').st_mtime_ns == before)
show()"""
    assert inside(box, code, *flags) == bare(box, code)


@pytest.mark.parametrize("mode", ["cow", "copy"])
def test_many_and_large_hard_links_of_the_hosts_stay_one_file(user_box, mode):
    user_box.host("truncate -s 33M large; ln large twin; mkdir a; cd a; touch $(seq 600); cp -al . ../b")
    script = "echo x >> large; cmp large twin; for f in a/*; do echo x >> $f; done; cat b/* | wc -l"
    assert user_box.out("set -e; " + script, "--workspace-mode", mode) == "600\n"


def test_hard_links_that_do_not_fit_are_named(user_box):
    user_box.host("truncate -s 3M large; ln large twin")
    assert ("hard links of" in user_box.run("--disk", "8M", "true").stderr) == (COW == "cow")
    assert user_box.run("--disk", "16M", "true").stderr == ""


def test_git_clones_the_project_into_itself(box):
    require("git")
    box.write("f", "x")
    box.host("git init -q . && git add . && git -c user.name=a -c user.email=a@a.test commit -qm one")
    assert box.out("git clone -q . one && git clone -q one two && cat two/f") == "x"


def test_a_rename_that_moves_nothing_leaves_a_shell_in_its_folder(box):
    plant(box)
    renames = "; ".join(f"{RENAME} ../a {target}" for target in ["../a", "../b", "../file", "deep/in", "/tmp/a"])
    assert box.out(f"cd a; {renames}; cat f") == "a/f"
