"""Each agent on the host, with only its commands inside, set up as agentbox-sh(1) says."""

import json

import pytest
from agents import AGENTS, KEY, PROGRAMS, PROMPT, make_task
from models import DONE, Shell
from shell_support import shell  # noqa: F401  (a fixture)


def hook_up(agent, shell, url):
    """Writes the agent's settings, and gives its variables."""
    box = shell.box
    match agent.name:
        case "claude":
            return {"ANTHROPIC_BASE_URL": url, "SHELL": "/bin/bash", "CLAUDE_CODE_SHELL_PREFIX": str(shell.link)}
        case "opencode":
            return {"ANTHROPIC_BASE_URL": f"{url}/v1", "SHELL": str(shell.link)}
        case "gemini":
            settings = {"security": {"auth": {"selectedType": "gemini-api-key"}}, "advanced": {"ignoreLocalEnv": True}}
            box.write(box.home / ".gemini/settings.json", json.dumps(settings))
            return {"GOOGLE_GEMINI_BASE_URL": url, "PATH": f"{shell.bash.parent}:{box.env['PATH']}"}
        case "codex":
            box.write(box.home / ".codex/config.toml", f'openai_base_url = "{url}/v1"\nsandbox_mode = "danger-full-access"\n')
            box.write(
                box.home / ".codex/environments.toml",
                'default = "agentbox"\ninclude_local = false\n\n[[environments]]\nid = "agentbox"\n'
                f'program = "{shell.link}"\nargs = ["-c", "codex exec-server --listen stdio"]\n',
            )
            # Unlike a global installation, this one is not shown for being on the PATH.
            profile = box.write(box.outside / "tools.toml", f'version = 1\nfilesystem.read = ["{PROGRAMS.parent}"]\n')
            return {"AGENTBOX_PROFILE": str(profile)}


def work(agent, shell, services, steps):
    """Gives what the model was told of each step."""
    model = services.model(agent, steps)
    done = shell.box.call(*agent.unattended, PROMPT, env={agent.key_variable: KEY, **hook_up(agent, shell, services.url)})
    assert DONE in done.stdout, done.stdout + done.stderr
    return model.results


def test_the_agent_edits_and_tests_with_its_commands_in_one_sandbox(agent, shell, services):
    box = shell.box
    private = box.write(box.home / "private", "host-only")
    box.write(".env", "AGENTBOX_PROFILE=planted-by-a-command\n")
    box.write("look.sh", f"cat /tmp/note {private}; env; curl -sS https://example.test/\n")
    steps = [*make_task(box), Shell("python3 -c \"open('/tmp/note', 'w').write('LASTS' + '-1')\""), Shell("sh look.sh")]
    *_, tested, _, looked = work(agent, shell, services, steps)
    assert "PASSED-5" in tested and "a + b" in (box.project / "calc.py").read_text()
    assert "LASTS-1" in looked and "AGENTBOX_ID=" in looked and "host-only" not in looked and KEY not in looked
    assert shell.workspaces() == [str(box.project)]
    if agent.name != "codex":  # whose commands all belong to one of ours
        assert "agentbox net allow sh-project-" in looked and f"{private} is outside the sandbox" in looked


@pytest.mark.parametrize("temporary", [None, "TMPDIR", "CLAUDE_CODE_TMPDIR"])
def test_claude_code_keeps_its_folder_and_the_users_aliases(shell, services, temporary):
    box = shell.box
    if temporary:
        box.env[temporary] = str(box.outside)
    box.write(box.home / ".bashrc", "greet() { echo \"hello-$1\"; }\nalias hi='greet you'\n")
    box.write("sub/file", "needle")
    steps = [Shell("cd sub"), Shell("hi; pwd; grep -r needle .; find . -name file"), Shell("cd /"), Shell("pwd")]
    _, greeted, _, last = work(AGENTS["claude"], shell, services, steps)
    assert "file:needle" in greeted and greeted.endswith("./file")
    assert f"hello-you\n{box.project}/sub\n" in greeted and last == str(box.project / "sub")
