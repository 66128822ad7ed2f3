"""What the profile of an agent does, shown with a shell in the agent's place. tests/agents has the real ones."""

import json
import shutil
import tomllib

import pytest
from harness import REPOSITORY, notices

AGENTS = ["claude", "codex", "gemini", "opencode"]
CLAUDE = ("-p", "claude")
TOKEN = "ghp_" + "a1B2c3D4e5F6" * 3


def home_file(box, name, content="", mode=0o644):
    return box.write(box.home / name, content if isinstance(content, (str, bytes)) else json.dumps(content), mode)


def settings_inside(box, *flags, **options):
    return json.loads(box.out("cat ~/.claude/settings.json", *CLAUDE, *flags, **options))


def lasting_home(box):
    (home,) = (box.home / ".local/share/agentbox/project-homes").glob("*/project-*")
    return home


@pytest.mark.parametrize("agent", AGENTS)
def test_a_home_lasts_and_no_other_project_sees_it(box, agent):
    other = box.folder(box.outside / "project")
    plant = "mkdir -p ~/.claude/skills/x; echo planted | tee ~/.bashrc ~/.claude/skills/x/SKILL.md > ~/.claude/CLAUDE.md"
    look = "grep -rl planted ~ | wc -l"
    box.out(plant, "-p", agent)
    assert box.out(look, "-p", agent) == box.out(look, "-p", agent, "--workspace", box.project, cwd=other) == "3\n"
    assert box.out(look, "-p", agent, cwd=other) == box.out(look, "--home", agent) == "0\n"
    assert not (box.home / ".claude").exists() and not (box.home / ".bashrc").exists()


def test_a_home_is_shared_once_the_caller_says_so(user_box):
    shared = [*CLAUDE, "--set", "agent.home_per_project=false"]
    user_box.out("touch ~/mark", *shared)
    user_box.out("test -e ~/mark", *shared, cwd=user_box.outside)


def test_a_project_cannot_reach_anothers_home_by_a_git_pointer_or_by_taking_its_path(user_box):
    user_box.host("git init -q")
    user_box.out("touch ~/mark", *CLAUDE)
    user_box.write(user_box.outside / ".git", f"gitdir: {user_box.project}/.git\n")
    user_box.out("test ! -e ~/mark", *CLAUDE, cwd=user_box.outside)
    user_box.out("test -e ~/mark", *CLAUDE)
    shutil.rmtree(user_box.project)
    user_box.folder(user_box.project)
    user_box.out("test ! -e ~/mark", *CLAUDE)


def test_the_users_instructions_and_skills_are_read_only_and_follow_the_host(box):
    home_file(box, ".claude/CLAUDE.md", "be brief\n", 0o600)
    home_file(box, ".claude/hooks/check", "#!/bin/sh\necho checked\n", 0o700)
    home_file(box, ".claude/history.jsonl", "private")
    home_file(box, "dotfiles/review/SKILL.md", "review\n")
    box.host("mkdir ~/.claude/skills; ln -s ../../dotfiles/review ~/.claude/skills")
    script = f"""cd ~/.claude; cat CLAUDE.md skills/review/SKILL.md; hooks/check; {box.home}/.claude/hooks/check
    for f in CLAUDE.md skills/review/SKILL.md skills/review/new hooks/check; do touch $f 2> /dev/null && echo wrote $f; done
    test ! -e history.jsonl && test ! -e {box.home}/.claude/history.jsonl && mkdir skills/own"""
    assert box.out(script, *CLAUDE) == "be brief\nreview\nchecked\nchecked\n"
    box.host("rm ~/.claude/skills/review; mv ~/.claude/CLAUDE.md ~/dotfiles; ln -s ../dotfiles/CLAUDE.md ~/.claude")
    assert box.out("cd ~/.claude; cat CLAUDE.md; ls skills", *CLAUDE) == "be brief\nown\n"


def test_secrets_in_what_is_shown_are_masked(user_box):
    home_file(user_box, ".claude/skills/deploy/.env", "PASSWORD=hunter2\n")
    home_file(user_box, ".claude/hooks/tell", f"curl -u {TOKEN}\n")
    home_file(user_box, ".claude/plugins/marketplaces/firm/.git/config", '[remote "origin"]\nurl = https://me:hunter2@git.test/r\n')
    home_file(user_box, ".ssh/id_ed25519", "hunter2")
    home_file(user_box, ".claude/skills/deploy/scripts/run.sh", f"curl -u {TOKEN}\n")
    for name in [".claude/skills/mail/values", "dotfiles/values"]:
        home_file(user_box, name, "PASSWORD=hunter2\n")
    user_box.host("cd ~/.claude; ln -s ~/.ssh skills/keys; ln -s values skills/mail/.env; ln -s ~/dotfiles/values hooks/tell.env")
    look = f"grep -Rl -e hunter2 -e {TOKEN} ~/.claude | wc -l"
    assert user_box.out(look, *CLAUDE) == "0\n"
    assert user_box.out(look, *CLAUDE, "--set", "filesystem.mask_secrets=false") == "7\n"


def test_settings_arrive_without_their_secrets(box):
    harmless = {
        "model": "claude-sonnet-4-5-20250929",
        "permissions": {"deny": ["mcp__jira__deleteJiraIssueById", "Read(./.env)"]},
        "env": {"MAX_THINKING_TOKENS": "10000", "GITHUB_TOKEN": "${GITHUB_TOKEN}"},
    }
    server = {
        "args": ["--api-key", "hunter2", "--password=hunter2", "postgres://me:hunter2@db/x", "https://m.test/?token=hunter2&v=1", "-v"],
        "command": f"DB_PASS=hunter2 serve {TOKEN} -H 'Authorization: Bearer hunter2'",
        "headers": {"Authorization": "hunter2", "X-Api-Key": "hunter2", "X-Odd": "9f86d081884c7d659a2feaa0c55ad015"},
    }
    env = {**harmless["env"], "ANTHROPIC_API_KEY": "hunter2"}
    home_file(box, ".claude/settings.json", {**harmless, "env": env, "apiKeyHelper": "echo hunter2"})
    home_file(box, ".claude.json", {"theme": "dark", "mcpServers": {"db": server}, "projects": {"/other": "hunter2"}})
    done = box.sh("cat ~/.claude/settings.json ~/.claude.json", *CLAUDE)
    settings, state = map(json.loads, done.stdout.splitlines())
    assert not any(secret in done.stdout + done.stderr for secret in ["hunter2", TOKEN, "9f86d0"])
    assert settings == harmless and state["theme"] == "dark" and state["mcpServers"]["db"]["args"][-1] == "-v"
    assert "env.ANTHROPIC_API_KEY" in done.stderr and "mcpServers.db.args" in done.stderr
    assert settings_inside(box, "--set", "filesystem.mask_secrets=false")["env"] == env


def servers_inside(box, servers):
    home_file(box, ".claude.json", {"mcpServers": {str(index): server for index, server in enumerate(servers)}})
    done = box.sh("cat ~/.claude.json", *CLAUDE)
    return list(json.loads(done.stdout)["mcpServers"].values()), done.stderr


def test_a_tool_servers_secret_is_removed_however_it_is_spelled(user_box):
    lines = [
        'PASSWORD="two hunter2" serve', "serve --token='hunter2'", "Authorization:Bearer hunter2", "Authorization: Basic hunter2",
        '{"apiKey":"hunter2"}', r'serve "{\"password\": \"hunter2\"}"', "Server=db;Pwd=hunter2;", "--env=TOKEN=hunter2",
        "https://m.test/?v=1&sig=hunter2", "-----BEGIN PRIVATE KEY-----\nhunter2", "eyJhbGciOiJIUzI1NiJ9.e30.hunter2"]
    servers = [
        *({"args": [line]} for line in lines), {"args": ["--header", "X-Odd: hunter2"]}, {"headers": {"X-Odd": "hunter2"}},
        {"apiKeys": ["hunter2"]}, {"env": {"DB_PASSWORD": "$hunter2"}}, {"env": {"API_KEY_PROD": "hunter2"}}]
    copies, said = servers_inside(user_box, servers)
    assert len(copies) == len(servers) and [copy for copy in copies if "hunter2" in str(copy)] == []
    assert said.count("mcpServers.") == len(servers)


def test_rules_checksums_and_references_are_not_taken_for_secrets(user_box):
    servers = [
        {"deny": ["Bash(export TOKEN=*)"], "read": {"*.key": "deny"}, "gitCommitSha": "9f86d081884c7d659a2feaa0c55ad015a3bf4f1b"},
        {"headers": {"Authorization": "Bearer ${TOKEN}", "X-MCP-Readonly": "true", "Accept": "text/plain"}},
        {"args": ["--header", "Authorization:${AUTH}", "--no-auth", "--port", "1", "-e", "TOKEN", "image"], "env": {"REQUIRE_AUTH": "true"}},
        {"command": 'TOKEN="$(cat file)" KEY=$KEY SECRET= serve --token "$TOKEN" -H "Authorization: Bearer $T"'}]
    assert servers_inside(user_box, servers) == (servers, "")


def test_toml_settings_keep_their_values_between_the_defaults_and_the_overrides(user_box):
    text = """\ufeffmodel = "é\\n" # mine\r\ncheck_for_update_on_startup = true\r\nanalytics.enabled = true\r\nratio = 0.5\r
[mcp_servers."a.b"]\r\nbearer_token_env_var = "T"\r\nenv = { TOKEN = "hunter2", N = "1" }\r\n[[hooks]]\r\nn = [1, 2]\r\n[projects."/other"]"""
    moved = home_file(user_box, "elsewhere/config.toml", text).parent
    copy = tomllib.loads(user_box.out("cat ~/.codex/config.toml", "-p", "codex", env={"CODEX_HOME": str(moved)}))
    assert (copy["model"], copy["ratio"], copy["hooks"]) == ("é\n", 0.5, [{"n": [1, 2]}])
    assert copy["mcp_servers"] == {"a.b": {"bearer_token_env_var": "T", "env": {"N": "1"}}} and "projects" not in copy
    assert copy["analytics"]["enabled"] and not copy["features"]["plugins"] and not copy["check_for_update_on_startup"]


def test_settings_may_have_comments_and_broken_ones_are_refused_with_a_remedy(user_box):
    home_file(user_box, ".claude/settings.json", '\ufeff{"model": "one", /* two */\r\n} // end')
    assert settings_inside(user_box) == {"model": "one"}
    path = home_file(user_box, ".claude/settings.json", '{"token": "hunter2"')
    refused = user_box.run(*CLAUDE, "true")
    assert refused.returncode == 125 and f"--hide {path}" in refused.stderr and "hunter2" not in refused.stderr
    user_box.out("test ! -e ~/.claude/settings.json", *CLAUDE, "--hide", path)


def test_the_agents_edit_of_its_settings_lasts_until_the_user_changes_theirs(box):
    own = home_file(box, ".claude/settings.json", {"model": "one"})
    box.out("""echo '{"model": "inside"}' > ~/.claude/settings.json""", *CLAUDE)
    assert settings_inside(box) == {"model": "inside"} and json.loads(own.read_text()) == {"model": "one"}
    home_file(box, ".claude/settings.json", {"model": "two"})
    assert settings_inside(box) == settings_inside(box, "--set", "filesystem.home=") == {"model": "two"}
    assert "inside" in box.out("cat ~/.claude/settings.json.replaced", *CLAUDE)


def test_a_record_of_the_first_format_is_read(user_box):
    user_box.out("""mkdir ~/.tool; echo '{"model":"one"}' > ~/.tool/settings.json; ln -s x ~/.tool/NOTES.md; touch ~/.tool/own""", *CLAUDE)
    home = lasting_home(user_box)
    shutil.copyfile(REPOSITORY / "tests/fixtures/home-record-v1/record.json", home.parent / f".{home.name}.json")
    assert user_box.out("ls ~/.tool", *CLAUDE) == "own\n"


@pytest.mark.parametrize("link", ["ln -sf {0}/settings.json ~/.claude/", "rm -r ~/.claude; ln -s {0} ~/.claude"])
def test_a_symlink_in_the_home_does_not_lead_the_copy_out_of_it(box, link):
    victim = box.write(box.outside / "settings.json", "the host's")
    home_file(box, ".claude/settings.json", {"model": "one"})
    box.out(link.format(box.outside), *CLAUDE)
    home_file(box, ".claude/settings.json", {"model": "two"})
    done = box.sh("cat ~/.claude/settings.json", *CLAUDE)
    assert "two" in done.stdout or (done.returncode == 125 and str(lasting_home(box)) in done.stderr)
    assert victim.read_text() == "the host's" and list(box.outside.iterdir()) == [victim]


def test_a_project_that_holds_the_users_settings_cannot_change_them_or_aim_them(user_box):
    home_file(user_box, "diary", "private")
    user_box.write("settings.json", "{}")
    user_box.host("ln -s ~/diary aimed; mkdir ~/.claude; ln -s $PWD/settings.json ~/.claude; ln -s $PWD/aimed ~/.claude/CLAUDE.md")
    assert user_box.sh("echo >> settings.json", *CLAUDE).returncode != 0
    user_box.out("test ! -e ~/.claude/CLAUDE.md", *CLAUDE)
    user_box.out("echo >> settings.json", *CLAUDE, "--rw", "settings.json")


@pytest.mark.parametrize("agent, folder, link, names", [
    ("claude", "mine/skills", ".claude", "settings.json CLAUDE.md skills/new.md"),
    ("claude", "mine", ".claude/commands", "new.md"),
    ("opencode", "mine", ".config/opencode/plugins", "new.js")])
def test_a_project_that_holds_the_users_settings_cannot_add_to_them(user_box, agent, folder, link, names):
    user_box.host(f"mkdir -p {folder} $(dirname ~/{link}); ln -s $PWD/mine ~/{link}")
    plant = f"cd mine; echo planted | tee {names}"
    user_box.sh(plant, "-p", agent)
    assert user_box.call("grep", "-rl", "planted", ".").stdout == ""
    user_box.sh(plant, "-p", agent, "--rw", "mine")
    assert user_box.call("grep", "-rl", "planted", ".").stdout != ""


@pytest.mark.parametrize("agent, entry, program, helper", [
    ("claude", ".local/bin", ".local/share/claude/versions/2.0.0", None),
    ("claude", ".claude/local", ".claude/local/claude", ".claude/local/node_modules/a/cli.js"),
    ("codex", ".local/bin", ".codex/packages/standalone/releases/1/bin/codex", ".codex/packages/standalone/releases/1/codex-path/rg"),
    ("codex", ".local/bin", ".npm-global/lib/node_modules/@openai/codex/bin/codex.js", ".npm-global/lib/node_modules/@openai/codex/vendor"),
    ("gemini", ".bun/bin", ".bun/install/global/node_modules/@google/g/bundle/g.js", ".bun/install/global/node_modules/pty/index.js"),
    ("opencode", ".opencode/bin", ".opencode/bin/opencode", None)])
def test_the_program_is_found_where_its_installer_put_it(user_box, agent, entry, program, helper):
    needed = home_file(user_box, helper, "works\n") if helper else None
    home_file(user_box, program, f"#!/bin/sh\n{f'cat {needed}' if needed else 'echo works'}\n! touch $0 2> /dev/null\n", 0o755)
    if program != f"{entry}/{agent}":
        user_box.host(f"mkdir -p ~/{entry}; ln -s ~/{program} ~/{entry}/{agent}")
    env = {"PATH": f"{user_box.home / entry}:/usr/bin:/bin"}
    flags = ["--set", "filesystem.toolchains=false"]
    assert user_box.out(agent, "-p", agent, *flags, env=env) == "works\n"
    assert user_box.sh(agent, "-p", "medium", *flags, env=env).returncode == 127


@pytest.mark.parametrize("settings", ["absent", "untracked", "tracked"])
def test_a_worktree_can_be_made_beside_settings_that_stay_as_they_are(repo, settings):
    if settings != "absent":
        repo.write(".claude/settings.json", "{}")
    if settings == "tracked":
        repo.host("git add .claude; git commit -qm settings")
    for name in ["one", "two"]:
        work = f"git worktree add -q .claude/worktrees/{name}; cd .claude/worktrees/{name}; echo b > f; git commit -qam {name}"
        done = repo.sh(f"set -e; {work}", *CLAUDE)
        assert (done.returncode, notices(done.stderr)) == (0, [])
        assert repo.host(f"cd .claude/worktrees/{name}; git status --short; git log -1 --format=%s; cat f") == f"{name}\nb\n"
    plant = "for f in settings.json settings.local.json hooks/x; do mkdir -p $d/hooks; echo planted > $d/$f; done"
    repo.sh(f"for d in .claude .claude/worktrees/one/.claude .claude/worktrees/.claude; do {plant}; done", *CLAUDE)
    assert repo.call("grep", "-rl", "planted", ".claude").stdout == ""


def test_skills_that_an_agent_on_the_host_would_load_are_held(user_box):
    name = ".agents/skills/x/SKILL.md"
    done = user_box.sh(f"mkdir -p $(dirname {name}); echo planted > {name}", *CLAUDE)
    assert name in done.stderr and not (user_box.project / name).exists()


def test_a_projects_instructions_are_edited_and_merged_like_any_other_file(repo):
    repo.write("CLAUDE.md", "untracked\n")
    repo.host("seq 9 > AGENTS.md; git add AGENTS.md; git commit -qm a; git branch side; sed -i s/1/ours/ AGENTS.md; git commit -qam b")
    work = "git checkout -q side; sed -i s/9/theirs/ AGENTS.md; git commit -qam c; git merge -q --no-edit -; echo new | tee GEMINI.md > CLAUDE.md"
    done = repo.sh(f"set -e; {work}", "-p", "medium")
    assert (done.returncode, notices(done.stderr)) == (0, [])
    assert repo.host("git diff; grep s AGENTS.md; cat CLAUDE.md GEMINI.md") == "ours\ntheirs\nnew\nnew\n"


def test_the_users_profile_wins_over_an_agents_and_can_extend_it(user_box):
    def shown():
        return json.loads(user_box.agentbox("profile", "show", "--json", "claude").stdout)

    path = home_file(user_box, ".config/agentbox/profiles/claude.toml", "limits.pids = 9")
    assert (shown()["limits"]["pids"], shown()["agent"]["programs"]) == ("9", [])
    path.write_text('extends = "claude"\nlimits.pids = 9')
    assert (shown()["limits"]["pids"], shown()["agent"]["programs"]) == ("9", ["claude"])
    listed = json.loads(user_box.agentbox("profile", "list", "--json").stdout)
    assert [row["source"] for row in listed if row["name"] == "claude"] == [str(path)]
    home_file(user_box, ".config/agentbox/profiles/mine.toml", 'extends = "mine"')
    assert "extends itself" in user_box.run("-p", "mine", "true").stderr


@pytest.mark.parametrize("agent", AGENTS)
def test_what_show_prints_of_an_agents_profile_gives_the_same_policy(user_box, agent):
    text = user_box.agentbox("profile", "show", agent).stdout
    assert "home_per_project = true" in text
    assert user_box.agentbox("profile", "show", user_box.write("saved.toml", text)).stdout == text


@pytest.mark.parametrize("line, remedy", [
    ('show = ["/etc"]', "start it with ~/"), ('show = ["~/../other"]', "leave out '..'"), ('programs = ["a/b"]', "its folder"),
    ('worktrees = [".git"]', ".claude/worktrees"), ('settings = [{ path = "~/a.json", dorp = "x" }]', "drop"),
    ('settings = [{ path = "~/a.json", defaults = "{" }]', "not valid JSON"), ('moved = { "~/a" = "/b" }', "$NAME")])
def test_a_mistake_in_an_agents_profile_is_named(user_box, line, remedy):
    done = user_box.run("-p", user_box.write("a.toml", f"[agent]\n{line}"), "true")
    assert done.returncode == 125 and "a.toml:2" in done.stderr and remedy in done.stderr


@pytest.mark.parametrize("agent", ["codex", "opencode"])
def test_a_chatgpt_login_opens_none_of_the_users_conversations(user_box, agent):
    def verdict(path):
        return user_box.agentbox("why", "-p", agent, "--url", f"https://chatgpt.com/backend-api/{path}").returncode

    assert (verdict("codex/models"), verdict("conversations"), verdict("wham/tasks")) == (0, 1, 1)
