"""What the command can read and write."""

import pytest
from harness import COW, require

guest = pytest.mark.guest
MODES = ["cow", "copy", "ro", "rw"]


def refusal(done):
    assert done.returncode == 125 and done.stdout == "", done.stderr
    return done.stderr


@guest
def test_a_host_file_is_unreadable_until_granted(box):
    secret = box.write(box.home / "notes/secret", "s", mode=0o600)
    assert box.run("cat", secret).returncode == 1
    assert box.out(f"cat {secret} ~/notes/secret", "--ro", "~/notes") == "ss"
    assert box.out("cat /data/secret /workspace/in/secret", "--ro", "~/notes:/data", "--ro", "../notes:/workspace/in") == "ss"
    assert not (box.project / "in").exists()


@guest
def test_a_host_folder_is_unwritable_until_granted(box):
    line = f"echo x > {box.outside}/f"
    assert box.sh(line, "--ro", box.outside).returncode != 0
    assert box.sh("touch /usr/f || touch /f || touch /etc/f").returncode != 0
    box.out(line, "--rw", box.outside)
    assert (box.outside / "f").stat().st_uid == box.uid


@guest
@pytest.mark.parametrize("mode, sees, may_write, lasts", [
    ("cow", True, True, False), ("copy", True, True, False), ("empty", False, True, False),
    ("ro", True, False, False), ("rw", True, True, True)])
def test_each_workspace_mode_keeps_its_word(box, mode, sees, may_write, lasts):
    file = box.write("f", "old\n", mode=0o600)
    result = box.result("--workspace-mode", mode, "sh", "-c", "cat f; echo new > f")
    assert result["workspace_mode"] == (COW if mode == "cow" else mode)
    assert (result["stdout"] == "old\n", result["exit_code"] == 0, file.read_text() == "new\n") == (sees, may_write, lasts)


@guest
def test_a_folder_can_be_removed_and_made_anew_on_any_kernel(box):
    box.write("d/e/old")
    assert box.out("rm -r d; mkdir d; touch d/new; ls d") == "new\n"


def test_a_copy_keeps_modes_times_links_and_holes(box):
    box.host("mkdir d; echo x > d/f; chmod 640 d/f; ln -s /nowhere d/l; truncate -s 8G sparse; touch -d @5 d/f d; chmod 500 d")
    line = "stat -c '%a %Y %s' d/f; stat -c '%a %Y' d; readlink d/l; stat -c %s sparse"
    assert box.out(line, "--workspace-mode", "copy") == box.host(line)


def test_the_workspace_is_at_both_paths(box):
    sub = box.folder("sub")
    assert box.out(f"pwd; echo x > {box.project}/f; cat /workspace/f") == f"{box.project}\nx\n"
    assert box.out("pwd", "-p", "medium") == f"{box.project}\n"
    assert box.out("pwd", "--workspace", box.project, cwd=sub) == f"{sub}\n"
    assert box.out("pwd", "--chdir", "sub") == f"{sub}\n"
    assert "--chdir" in refusal(box.run("--chdir", "missing", "pwd"))


def test_home_and_tmp_start_empty_each_time(box):
    for _ in range(2):
        assert box.out("find ~ /tmp /dev/shm -mindepth 1; touch ~/f /tmp/f /dev/shm/f") == ""


@guest
def test_a_named_home_lasts_and_is_reachable_by_no_other_run(box):
    box.out("echo kept > ~/f", "--home", "one")
    assert box.out("cat ~/f", "--home", "one") == "kept\n"
    assert box.out("ls -A ~", "--home", "two") == ""
    store = box.home / ".local/share/agentbox"
    assert store.stat().st_mode & 0o077 == 0
    assert box.out(f"ls -A {store}; ! mv {box.home}/.local {box.home}/moved", "--allow-sensitive", "--rw", "~") == ""
    assert "own state" in refusal(box.run("--allow-sensitive", "--ro", store / "homes", "true"))
    assert "not a name" in refusal(box.run("--home", "../x", "true"))


@guest
@pytest.mark.parametrize("mode", MODES)
def test_secret_files_are_masked_at_both_paths(box, mode):
    for name in [".env", ".env.local", ".netrc", "conf/real"]:
        box.write(name, "secret")
    box.write(".env.example", "sample")
    box.host("ln -s conf/real .env.production")
    line = f"for d in /workspace {box.project}; do cd $d; mv conf c; ln .env l; cat .env* .netrc */real l; done; true"
    assert set(box.sh(line, "--workspace-mode", mode).stdout.split("sample")) == {""}
    assert box.out("cat .env", "--workspace-mode", mode, "--set", "filesystem.mask_secrets=false") == "secret"
    assert box.out("cat .env .netrc", "--workspace-mode", mode, "--ro", ".env") == "secret"


@pytest.mark.parametrize("mode", MODES)
def test_hide_masks_files_and_folders_at_any_depth(box, mode):
    for name in ["a/b/k.pem", "k.pem", "private/x"]:
        box.write(name, "secret")
    box.write("a/open", "open")
    line = "cat a/b/k.pem k.pem private/x a/open; true"
    assert box.out(line, "--workspace-mode", mode, "--hide", "**/*.pem", "--hide", "private") == "open"
    assert box.out(line, "--workspace-mode", mode).count("secret") == 3


def test_a_deny_beats_a_grant(box):
    secret = box.write(box.outside / "d/f", "secret")
    assert box.sh(f"cat {secret} /x/d/f", "--ro", secret, "--ro", f"{box.outside}:/x", "--hide", secret.parent).stdout == ""


@pytest.mark.parametrize("path", ["/", "~", "~/..", "~/.ssh", "~/.ssh/key", "~/link", "~/.config"])
def test_a_sensitive_grant_needs_its_flag(box, path):
    key = box.write(box.home / ".ssh/key", "k")
    box.write(box.home / ".config/gh/hosts.yml", "k")
    box.host("ln -s .ssh ~/link")
    target = box.home / ".config/gh/hosts.yml" if path == "~/.config" else key
    assert "--allow-sensitive" in refusal(box.run("--ro", path, "cat", target))
    assert box.out(f"cat {target}", "--ro", path, "--allow-sensitive") == "k"


def test_a_key_store_kept_in_the_workspace_is_masked(box):
    box.write("ssh/key", "k")
    box.host("ln -s project/ssh ~/.ssh")
    assert box.out("ls ssh") == ""
    assert box.out("ls ssh", "--allow-sensitive") == "key\n"


@pytest.mark.parametrize("start", ["home", "top", "/"])
def test_starting_from_home_or_above_shows_nothing(box, start):
    folder = getattr(box, start, start)
    done = box.sh("ls -A", cwd=folder)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (0, "", 1) and "workspace is empty" in done.stderr
    assert "project folder" in refusal(box.run("-p", "medium", "true", cwd=folder))


def test_the_home_folder_can_be_the_workspace_on_request(box):
    assert box.out("ls", "--allow-sensitive", cwd=box.home) == "project\n"


def test_a_symlink_in_the_workspace_redirects_nothing(box):
    secret = box.write(box.outside / "bin/secret", "secret", mode=0o755)
    box.host(f"ln -s {secret.parent} data; ln -s /usr/bin/cat .env; ln -s {box.outside} mount")
    assert "symlink" in refusal(box.run("--ro", "data", "true"))
    assert "symlink" in refusal(box.run("--ro", f"{box.folder(box.home / 'x')}:/workspace/mount/new", "true"))
    assert not (box.outside / "new").exists()
    done = box.sh(f"cat data/secret {secret}; echo ran | cat", env={"PATH": f"{box.project}/data:/usr/bin"})
    assert done.stdout == "ran\n"
    assert box.out("cat data/secret", "--ro", secret.parent) == "secret"


def test_no_mount_point_is_made_on_the_host(box):
    assert "change the host" in refusal(box.run("-p", "medium", "--ro", f"{box.outside}:/workspace/new", "true"))
    assert list(box.project.iterdir()) == []


def test_toolchains_come_read_only_and_without_credentials(box):
    box.write(box.home / ".cargo/bin/tool", "#!/bin/sh\ncat ~/.rustup/version", mode=0o755)
    box.write(box.home / ".rustup/version", "1")
    for name in [".cargo/credentials.toml", ".nvm/.npmrc", "other/.env", "other/notes"]:
        box.write(box.home / name, "secret")
    folders = [box.folder(box.home / name) for name in [".cargo/bin", ".nvm/versions/node/v1/bin", "other/bin", "."]]
    env = {"PATH": ":".join(map(str, folders)) + ":/usr/bin"}
    assert box.out(f"tool; grep -rs secret {box.home}; ! touch {folders[0]}/x", env=env) == "1"
    assert box.run("--set", "filesystem.toolchains=false", "tool", env=env).returncode == 127


def test_the_identity_comes_along_from_git_and_the_credentials_do_not(box):
    require("git")
    box.write(box.home / ".gitconfig", "\ufeff[user]\r\n\tname = N\r\n\tsigningkey = k\r\n[credential]\r\n\thelper = store")
    assert box.out("git config --global --list") == "user.name=N\n"


@guest
@pytest.mark.parametrize("place", [".", "/tmp", "/dev/shm", "~"])
def test_noexec_stops_what_was_written_inside(box, place):
    line = f"cp /bin/true {place}/t && {{ {place}/t || /lib*/ld-linux*.so.? {place}/t; }}"
    assert box.sh(line, "--noexec").returncode != 0
    box.out(line)


def test_noexec_closes_memfd(box):
    code = "import os; f = os.memfd_create('x'); os.write(f, open('/bin/true', 'rb').read()); os.execve(f, ['x'], {})"
    assert box.python(code, "--noexec").returncode == 1
    assert box.python(code).returncode == 0


@guest
def test_no_setuid_file_can_be_left_on_the_host(box):
    code = """
import os
for make in (lambda: os.open('a', os.O_CREAT, 0o4755), lambda: os.mknod('b', 0o104755), lambda: os.chmod('c', 0o4755)):
    try: make(); print('made')
    except PermissionError: pass"""
    box.write("c")
    assert box.python(code, "-p", "medium").stdout == ""
    assert box.python(code).stdout == "made\n" * 3


@guest
def test_a_root_caller_lends_no_root(root_box):
    box = root_box
    assert box.sh("cat /etc/shadow").returncode == 1
    assert box.sh("cat /etc/shadow", "--ro", "/etc").stdout == ""
    assert box.out("cat /etc/shadow", "--ro", "/etc/shadow", "--allow-sensitive").startswith("root:")
    assert box.out("cat /proc/self/uid_map").split()[1] != "0"
    assert box.sh("touch g; chmod g+s g", "-p", "medium").returncode == 1
    assert ((box.project / "g").stat().st_uid, (box.project / "g").stat().st_gid) == (0, 0)


@pytest.mark.parametrize("mode", ["cow", "rw"])
def test_root_works_in_another_users_project_as_that_user(root_box, mode):
    root_box.host("echo a > f; chmod 700 . f; chown -R 4300:4301 .")
    assert root_box.out("echo b >> f; cat f", "--workspace-mode", mode) == "a\nb\n"


def test_root_that_cannot_stand_aside_says_so(user_box):
    done = user_box.call("unshare", "-Ur", user_box.binary, "run", "--json", "id", "-u")
    assert '"stdout":"1000\\n"' in done.stdout and '"root: ' in done.stdout


@pytest.mark.parametrize("flag, target", [("--rw", ".git/hooks"), ("--ro", ".env")])
def test_a_symlink_cannot_turn_a_grant_on_what_is_guarded(box, flag, target):
    box.host(f"mkdir -p .git/hooks; touch .env; ln -s {target} build")
    assert "name it directly" in refusal(box.run(flag, "build", "true"))
    box.out("true", flag, target)


def test_closing_a_folder_does_not_lift_its_masks(user_box):
    box = user_box
    box.write("s/key", "secret")
    box.write(".git/config")
    box.host("chmod 0 s .git")
    line = "chmod 700 s .git; cat s/key; echo x > .git/config"
    done = box.sh(line, "-p", "medium", "--hide", "s/key")
    assert done.returncode != 0 and done.stdout == ""
    box.host("chmod 311 .")
    assert "chmod u+rx" in refusal(box.run("true"))


def test_a_read_only_grant_in_a_writable_workspace_cannot_be_swapped(box):
    box.write("a/b/f")
    assert box.sh("mv a c", "-p", "medium", "--ro", "a/b").returncode == 1
    box.out("mv a c", "-p", "medium")


def test_root_starts_with_another_users_closed_folder_on_path(root_box):
    root_box.host("mkdir -p ../other/.nvm/bin; touch ../other/.nvm/.npmrc; chmod 750 ../other; chown -R 4300:4300 ../other")
    assert root_box.out("echo ran", env={"PATH": f"{root_box.home}/other/.nvm/bin:/usr/bin"}) == "ran\n"


def test_the_usual_data_folder_stays_closed_when_this_run_uses_another(box):
    stored = box.write(box.home / ".local/share/agentbox/kernel/manifest", "kept")
    share = box.home / ".local/share"
    elsewhere = {"XDG_DATA_HOME": str(box.outside)}
    box.sh(f"echo planted > {stored}; echo beside > {share}/other", "--rw", share, env=elsewhere)
    assert (stored.read_text(), (share / "other").read_text()) == ("kept", "beside\n")
