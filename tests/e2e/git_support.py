"""A caller with git set up as developers have it."""

import re

import pytest
from harness import require

PROFILES = ["high", "medium"]
RW = ("-p", "medium")


@pytest.fixture
def dev(box):
    """Git knows the caller's name. The project is an empty folder."""
    require("git")
    box.write(box.home / ".gitconfig", "[user]\n\tname = Dev\n\temail = dev@example.test\n[init]\n\tdefaultBranch = main\n"
                                       '[protocol "file"]\n\tallow = always\n')
    return box


@pytest.fixture
def repo(dev):
    """The project is a repository with one commit."""
    dev.host("git init -q; echo a > f; git add f; git commit -qm base")
    return dev


def accept(box, notices, name):
    """Runs the command that a notice gives for one held file."""
    command = re.search(rf"`agentbox (changes apply \w+ \S*{re.escape(name)})`", notices)
    assert command, notices
    done = box.agentbox(*command[1].split())
    assert done.returncode == 0, done.stderr
