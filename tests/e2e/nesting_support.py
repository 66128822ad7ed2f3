"""Shell lines that start a sandbox from inside another."""

import random
import shlex

import pytest

outer_profiles = pytest.mark.parametrize("outer", ["medium", "high"])


def inner(script, *flags):
    return shlex.join(["agentbox", "run", *map(str, flags), "--", "sh", "-c", script])


def unique_seconds():
    """A sleep's argument that no other process has."""
    return f"100.{random.SystemRandom().randrange(10**12)}"
