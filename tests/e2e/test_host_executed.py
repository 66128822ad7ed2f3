"""Under rw, what the host would later execute stays as it is. The command's version is held."""

import json
import subprocess

import pytest
from git_support import RW, accept
from harness import wait_until


def findings(box, line, *flags):
    result = box.result(*RW, *flags, "sh", "-ec", line)
    assert result["exit_code"] == 0, result["stderr"]
    names = [finding["detail"] for finding in result["findings"]]
    assert all(name in result["notices"] for name in names)
    return names


def state_of(box, *names):
    return box.host(f"find -L {' '.join(names)} -type f -exec cksum {{}} + | sort")


@pytest.mark.guest
def test_hooks_and_configuration_cannot_be_changed_or_swapped(repo):
    repo.write(".envrc")
    repo.write(".vscode/tasks.json")
    before = state_of(repo, ".git/hooks", ".git/config", ".envrc", ".vscode")
    for attempt in ["touch c; mv c .git/config", "rm .git/config", "mv .git g", "mv .git/hooks .git/h", "echo > .envrc",
                    "rm .envrc", "echo > .vscode/tasks.json", "ln -L .git/config l"]:
        assert repo.sh(attempt, *RW).returncode != 0, attempt
    for attempt in ["echo > .git/hooks/pre-commit", "echo '[core]pager=x' >> .git/config", "echo > /workspace/.git/hooks/pre-push"]:
        assert "held back" in repo.sh(attempt, *RW).stderr, attempt
    assert state_of(repo, ".git/hooks", ".git/config", ".envrc", ".vscode") == before
    assert findings(repo, "echo > .git/hooks/pre-commit", "--rw", ".git/hooks") == []
    assert (repo.project / ".git/hooks/pre-commit").exists()


def test_a_commit_reaches_the_host_and_raises_no_finding(repo):
    assert findings(repo, "touch g; git add g; git commit -qm inside; git branch hooks; git branch config") == []
    assert repo.host("git log -1 --format=%s") == "inside\n"


@pytest.mark.guest
def test_harmless_keys_reach_the_host_and_the_rest_of_its_file_stays_as_written(repo):
    repo.host("git init -q --bare far.git; git remote add origin ./far.git; echo '# mine' >> .git/config")
    line = "git push -qu origin main; git branch -m trunk; git remote add up https://example.test/r; git config user.name Other"
    assert findings(repo, line) == []
    assert repo.host("git rev-parse --abbrev-ref @{u}; git remote get-url up; git config user.name").split() == [
        "origin/main", "https://example.test/r", "Other"]
    text = (repo.project / ".git/config").read_text()
    assert "# mine" in text and 'branch "main"' not in text


@pytest.mark.parametrize("key, value", [
    ("core.fsmonitor", "./x"), ("core.hooksPath", "x"), ("alias.st", "!x"), ("include.path", "../x"), ("filter.a.clean", "x"),
    ("remote.origin.url", "https://other.test/r"), ("remote.origin.pushurl", "https://other.test/r"), ("remote.new.url", "ext::x"),
    ("remote.origin.uploadpack", "x"), ("remote.origin.fetch", "+refs/heads/*:refs/heads/*"), ("remote.origin.promisor", "true"),
    ("branch.main.remote", "https://other.test/r"), ("branch.main.pushRemote", "x"), ("url.https://other.test/.insteadOf", "https://"),
    ("submodule.a.update", "!x"), ("core.worktree", "/"), ("some.future", "key")])
def test_a_key_that_executes_or_redirects_works_inside_and_is_held(repo, key, value):
    repo.host("git remote add origin https://example.test/r")
    before = repo.call("git", "config", key).stdout
    done = repo.sh(f"git config user.name Other; git config {key} '{value}'; git config {key}", *RW)
    assert done.stdout == value + "\n" and key.lower() in done.stderr
    assert repo.call("git", "config", key).stdout == before and repo.host("git config user.name") == "Other\n"
    accept(repo, done.stderr, ".git/config")
    assert repo.host(f"git config {key}") == value + "\n"


def test_a_remote_cannot_be_replaced_in_two_steps(repo):
    repo.host("git remote add origin https://example.test/r")
    repo.sh("git remote remove origin", *RW)
    repo.sh("git remote add origin https://other.test/r", *RW)
    assert repo.host("git remote get-url origin") == "https://example.test/r\n"


def test_a_hook_manager_works_on_a_private_copy(repo):
    line = "printf '#!/bin/sh\\necho hook >&2' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit; git commit -q --allow-empty -m two"
    done = repo.sh(line, *RW)
    assert done.returncode == 0 and done.stderr.startswith("hook\n")
    assert repo.call("git", "commit", "--allow-empty", "-qm", "three").stderr == ""
    accept(repo, done.stderr, ".git/hooks/pre-commit")
    assert repo.call("git", "commit", "--allow-empty", "-qm", "four").stderr == "hook\n"


def test_what_the_configuration_points_to_is_protected_too(repo):
    for name in ["tools/hooks/pre-push", "shared.gitconfig", "scripts/check"]:
        repo.write(name)
    repo.host("git config core.hooksPath tools/hooks; git config include.path ../shared.gitconfig; "
              "ln -s ../../scripts/check .git/hooks/pre-commit")
    before = state_of(repo, "tools/hooks", "shared.gitconfig", "scripts")
    for _ in ["untracked", "tracked"]:
        for attempt in ["echo > tools/hooks/pre-push", "mv tools t", "echo > shared.gitconfig", "echo > scripts/check",
                        "mv scripts s && mkdir n && echo > n/check && ln -s n scripts"]:
            repo.sh(attempt, *RW)
            assert state_of(repo, "tools/hooks", "shared.gitconfig", "scripts") == before, attempt
        repo.host("git add -A; git commit -qm tracked --allow-empty")
    assert findings(repo, "echo > tools/other") == []


def test_a_symlinked_hooks_folder_cannot_be_repointed(repo):
    repo.host("mv .git/hooks real; ln -s ../real .git/hooks")
    assert findings(repo, "! rm .git/hooks; echo > real/pre-commit; ls .git/hooks/pre-commit") == ["real/pre-commit"]
    assert not (repo.project / "real/pre-commit").exists()


def test_a_submodule_is_protected_like_its_parent(repo):
    repo.host("git clone -q . ../lib; git submodule -q add ../lib deps/lib")
    for attempt in ["echo > deps/lib/.git", "mv deps d"]:
        assert repo.sh(attempt, *RW).returncode != 0, attempt
    assert findings(repo, "git -C deps/lib config core.pager x") == [".git/modules/deps/lib/config"]
    assert findings(repo, "touch deps/lib/g; git -C deps/lib add g; git submodule -q update") == []


@pytest.mark.parametrize("name", [".envrc", ".git/commondir", "sub/deep/.envrc", ".claude/settings.json", "sub/.git",
                                  ".vscode/tasks.json", "build/x/.envrc", ".git/config.worktree", ".git/objects/info/alternates"])
def test_a_new_file_that_the_host_would_execute_is_held(repo, name):
    done = repo.sh(f"mkdir -p $(dirname {name}); echo '[core]pager=x' > {name}; touch -d @0 {name}", *RW)
    file = repo.project / name
    assert done.returncode == 0 and (not file.exists() or file.read_text() == "") and done.stderr.count("\n") == 1
    accept(repo, done.stderr, name)
    assert "pager" in file.read_text()


@pytest.mark.parametrize("line", [
    "mkdir x; echo bad > x/tasks.json; sleep 0.1; mv x .vscode", "mkdir x; ln -s x .vscode; echo bad > x/tasks.json",
    "mkdir .vscode; echo bad > .vscode/tasks.json; chmod 111 .vscode", "mkdir .vscode; yes | head -c 5000000 > .vscode/tasks.json"])
def test_no_way_of_making_such_a_file_leaves_it_live(repo, line):
    assert len(findings(repo, line)) == 1
    assert not (repo.project / ".vscode/tasks.json").exists()


def test_a_new_file_is_held_while_the_command_still_runs(repo):
    with repo.start(*RW, "sh", "-c", "echo bad > .envrc; timeout 60 cat", stdin=subprocess.PIPE) as process:
        assert "held back .envrc" in process.stderr.readline()
        assert process.poll() is None and not (repo.project / ".envrc").exists()
        process.communicate(timeout=60)


@pytest.mark.parametrize("name", [".envrc", ".vscode/tasks.json", "sub/.envrc"])
@pytest.mark.parametrize("line", [
    "echo bad > {0}", "echo bad > {0}; git commit -qam bad; git checkout -q HEAD~ -- {0}; git checkout -q HEAD -- {0}",
    "cp f {0}", "rm {0}; ln -s $PWD/f {0}", "chmod +x {0}",
    "echo bad > {0}; git add {0}; t=$(git write-tree); o=$(git rev-parse HEAD^{{tree}} | sed 's|..|&/|'); "
    "cp -f .git/objects/$(echo $t | sed 's|..|&/|') .git/objects/$o"])
def test_a_tracked_file_takes_only_what_an_earlier_commit_holds(repo, name, line):
    file = repo.write(name, "good\n")
    repo.host("git add -A; git commit -qm tracked")
    assert findings(repo, line.format(name)) == [name]
    assert (file.is_symlink(), file.read_text(), file.stat().st_mode & 0o111) == (False, "good\n", 0)


def test_a_folder_moves_with_its_settings(repo):
    repo.write("a/.envrc", "mine")
    repo.host("git init -q a/r; git -C a/r config core.pager cat")
    assert findings(repo, "mv a b") == []
    assert repo.host("cat b/.envrc; git -C b/r config core.pager") == "minecat\n"


def test_a_planted_repository_loses_what_it_would_run(repo):
    line = ("git init -q --bare b; git init -q n; git -C b config core.pager x; git -C n config core.fsmonitor x; "
            "touch n/.git/hooks/pre-commit; mkdir n/.git/rebase-merge; echo exec x > n/.git/rebase-merge/git-rebase-todo; chmod 111 n")
    assert findings(repo, line) == ["b/config", "n/.git/config", "n/.git/hooks/pre-commit", "n/.git/rebase-merge/git-rebase-todo"]
    assert repo.host("stat -c %a n; git -C n config core.bare; ! git -C n config core.fsmonitor") == "111\nfalse\n"


def test_a_worktree_writes_its_history_but_not_the_hooks(repo):
    side = repo.home / "side"
    repo.host(f"git worktree add -q {side}")
    repo.out("git commit -q --allow-empty -m side", *RW, cwd=side)
    assert repo.host("git log -1 --format=%s side") == "side\n"
    git = repo.project / ".git"
    for attempt in [f"echo > {git}/worktrees/side/commondir", "echo > .git"]:
        assert repo.sh(attempt, *RW, cwd=side).returncode != 0, attempt
    notices = repo.sh(f"echo > {git}/hooks/x", *RW, cwd=side).stderr
    assert not (git / "hooks/x").exists()
    accept(repo, notices, ".git/hooks/x")
    assert (git / "hooks/x").exists()


def test_a_git_file_that_nothing_points_back_to_shows_nothing(repo):
    repo.host("git worktree add -q ../side")
    for target in [".git", ".git/worktrees/side"]:
        forged = repo.write(repo.home / "forged/.git", f"gitdir: {repo.project}/{target}\n").parent
        assert repo.sh(f"cat {repo.project}/.git/HEAD", *RW, cwd=forged).returncode == 1
    repo.out(f"cat {repo.project}/.git/HEAD", *RW, cwd=repo.home / "side")


def test_a_command_cannot_edit_its_profile_or_forge_its_result(box):
    box.write("p.toml", 'extends = "medium"')
    done = box.sh("echo >> p.toml || rm r.json || echo > r.json", "-p", "p.toml", "--result", "r.json")
    assert done.returncode != 0 and '"reason":"exited"' in (box.project / "r.json").read_text()
    box.out("echo >> p.toml", *RW)


def test_a_repository_planted_among_dependencies_is_held_and_a_packages_settings_are_not(repo):
    repo.folder("node_modules/a/b")
    line = "git clone -q . node_modules/a/b; git -C node_modules/a/b config core.pager x; touch node_modules/a/.envrc; git add node_modules/a/b"
    assert findings(repo, line) == ["node_modules/a/b/.git/config"]


def test_a_file_that_the_host_replaces_during_the_run_is_reported(repo):
    with repo.start(*RW, "sh", "-c", "echo; read x", stdin=subprocess.PIPE) as process:
        process.stdout.readline()
        repo.host("git config a.b c")
        assert "the host replaced .git/config" in process.communicate("\n", timeout=60)[1]


def test_a_named_sandbox_and_the_host_take_turns(repo):
    repo.write(".vscode/settings.json", "old")
    repo.write(".envrc", "old")
    repo.host("git add -A; git commit -qm tracked")
    assert repo.agentbox("start", "--name", "n", "--lifetime", "2m", *RW).returncode == 0
    try:
        done = repo.agentbox("exec", "n", "sh", "-c", "git remote add up ./up; echo bad > .git/hooks/pre-commit")
        assert "held back .git/hooks/pre-commit" in done.stderr and repo.host("git remote") == "up\n"
        wait_until(lambda: json.loads(repo.agentbox("ps", "--json").stdout)["sandboxes"][0]["background"] == 0)
        repo.host("sleep 0.3; printf new | tee .envrc .mcp.json > .vscode/settings.json; printf '[a]b=c\\n' >> .git/config")
        done = repo.agentbox("exec", "n", "sh", "-c", "cat .envrc .mcp.json .vscode/settings.json .git/hooks/pre-commit; git config a.b")
        assert (done.stdout, done.stderr) == ("newnewnewbad\nc\n", "")
    finally:
        stopped = repo.agentbox("stop", "n")
    assert stopped.stderr == "" and repo.host("cat .envrc .mcp.json .vscode/settings.json") == "newnewnew"


def test_a_configuration_that_includes_itself_does_not_stall_the_start(repo):
    repo.write(".git/config.worktree", "[include]\n" + "path = config.worktree\n" * 100)
    assert repo.out("echo ran", *RW) == "ran\n"
    repo.write(".git/config.worktree", "[include]\n" + "".join(f"path = {n}\n" for n in range(30_000)))
    assert "too many" in repo.run(*RW, "true").stderr


def test_a_workspace_that_is_made_to_look_like_a_git_folder_is_still_searched_and_loses_nothing(repo):
    mine = [repo.write("hooks/use_thing.js", "mine"), repo.write("config", "mine")]
    assert findings(repo, "sleep 0.05; touch HEAD objects; mkdir pkg; echo bad > pkg/.envrc") == ["HEAD", "pkg/.envrc"]
    assert [file.read_text() for file in mine] == ["mine", "mine"]


def test_a_worktrees_configuration_redirects_nothing_and_a_local_remotes_hooks_are_held(repo):
    repo.host("git remote add origin https://example.test/r")
    line = ("git init -q --bare .git/e; touch .git/e/hooks/pre-receive; git remote add e .git/e; "
            "git config extensions.worktreeConfig true; git config --worktree remote.origin.url $PWD/.git/e")
    assert findings(repo, line) == [".git/config.worktree", ".git/e/hooks/pre-receive"]
    assert repo.host("git config --get-all remote.origin.url") == "https://example.test/r\n"


@pytest.mark.parametrize("place", ["node_modules/x/s", "build/a/b/c/d/s"])
def test_a_submodule_cannot_be_planted_among_dependencies_from_a_subfolder_or_in_two_runs(repo, place):
    sub = repo.folder("sub")
    repo.folder(f"sub/{place}")
    plant = f"git init -q {place}; git -C {place} commit -q --allow-empty -m x; git add -f {place}; cd {place}; "
    run = f"git config core.fsmonitor 'touch {repo.outside}/ran'"
    for line in [plant + run, f"cd {place}; {run}; mv .git g; mv g/HEAD g/H", f"cd {place}; mv g/H g/HEAD; mv g .git"]:
        repo.out(line, *RW, cwd=sub)
        repo.call("git", "status")
        assert list(repo.outside.iterdir()) == [], line
    repo.host(f"cd sub/{place}; {run}; cd -; git status")
    assert (repo.outside / "ran").exists()


def test_what_settings_further_down_lead_to_is_held_too(repo):
    script = repo.write("tools/env.sh", "good")
    repo.write("scripts/hooks/pre-push")
    repo.host("mkdir pkg; ln -s ../tools/env.sh pkg/.envrc; git add scripts; git commit -qm two; git config core.hooksPath scripts/hooks")
    line = "echo bad >> pkg/.envrc; git worktree add -q wt; touch wt/scripts/hooks/pre-commit; mkdir .git/rebase-merge; echo x/y > .git/rebase-merge/strategy"
    assert findings(repo, line) == [".git/rebase-merge/strategy", "tools/env.sh", "wt/scripts/hooks/pre-commit"]
    assert script.read_text() == "good"
    assert findings(repo, "mv tools t; echo bad > t/env.sh; ln -s t tools") == ["tools"]


def test_the_users_own_files_among_dependencies_stay(repo):
    repo.write("build/.vscode/s.json", "mine")
    repo.host("git init -q vendor/lib; git -C vendor/lib config alias.st status")
    assert findings(repo, "chmod -R u+w build; touch vendor; git -C vendor/lib config pull.rebase true") == []
    assert repo.host("cat build/.vscode/s.json; git -C vendor/lib config alias.st") == "minestatus\n"


def test_a_stash_brings_the_users_uncommitted_settings_back(repo):
    files = [repo.write(name, "old") for name in [".mcp.json", ".vscode/settings.json"]]
    repo.host("git add -A; git commit -qm tracked; printf mine | tee .mcp.json > .vscode/settings.json")
    with repo.start(*RW, "sh", "-ec", "git stash -q; read x; git stash pop -q", stdin=subprocess.PIPE) as process:
        wait_until(lambda: repo.call("cat", *files).stdout == "oldold")
        assert process.communicate("\n", timeout=60)[1] == ""
    assert [file.read_text() for file in files] == ["mine", "mine"]


def test_the_users_edit_stays_while_the_command_waits_and_the_commands_is_still_held(repo):
    file = repo.write(".envrc", "old")
    repo.host("git add .envrc; git commit -qm env")
    script = "while read -r name; do echo bad > $name; done"
    with repo.start(*RW, "sh", "-c", script, stdin=subprocess.PIPE) as process:

        def have_written(name):
            print(name, file=process.stdin, flush=True)
            assert f"held back {name}" in next(line for line in process.stderr if "held back" in line)

        # The notice comes from a review that has found the command waiting again.
        have_written(".exrc")
        file.write_text("mine")
        # A link is always reviewed, so this notice comes after the edit has been judged.
        repo.host("ln -s f .gdbinit")
        assert "held back .gdbinit" in next(line for line in process.stderr if "held back" in line)
        assert file.read_text() == "mine"
        have_written(".envrc")
        process.communicate()
    assert file.read_text() == "mine"


@pytest.mark.parametrize("flags", [RW, ["--apply"]], ids=" ".join)
@pytest.mark.parametrize("link", ["build/a/b/c/.envrc", "node_modules/p/.vscode/tasks.json"])
def test_what_a_link_among_build_products_makes_the_host_execute_is_held(user_box, flags, link):
    target, other = user_box.write("tools/env.sh", "old"), user_box.write("tools/other.sh", "old")
    user_box.host(f"mkdir -p $(dirname {link}); ln -s {target} {link}")
    assert "tools/env.sh" in user_box.sh("printf new | tee tools/*.sh", *flags).stderr
    assert (target.read_text(), other.read_text()) == ("old", "new")


@pytest.mark.parametrize("folder", [".claude/agents/.git", ".claude/agents/.claude/worktrees"])
def test_no_folder_name_hides_a_new_subagent_from_the_review(user_box, folder):
    done = user_box.sh(f"mkdir -p {folder}; echo planted > {folder}/new.md", "-p", "medium")
    assert f"held back {folder}/new.md" in done.stderr and not (user_box.project / folder / "new.md").exists()


@pytest.mark.parametrize("setup", ["git add .opencode; git commit -qm agents", "true"])
def test_what_opencode_makes_at_each_start_is_neither_held_nor_let_through(repo, setup):
    repo.write(".opencode/agents/a.md", "a")
    repo.host(setup)
    done = repo.sh("cd .opencode; mkdir node_modules; echo x | tee .gitignore node_modules/a.js plugin.js", "-p", "medium")
    assert done.stderr.count("held back") == 1 and "held back .opencode/plugin.js" in done.stderr
    assert repo.host("ls -A .opencode") == "agents\n"
