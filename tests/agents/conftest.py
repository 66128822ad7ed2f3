import pytest
from agents import AGENTS, Services, put_agents_on_path, require_private_network
from e2e.conftest import binary, make_box  # noqa: F401  (a fixture)
from network_lab import certificates, lab  # noqa: F401  (fixtures)


def pytest_sessionstart():
    require_private_network()


@pytest.fixture
def box(binary):
    """An ordinary user who has the four agents on the PATH."""
    for made in make_box(binary, "user"):
        put_agents_on_path(made)
        yield made


@pytest.fixture(params=AGENTS)
def agent(request):
    return AGENTS[request.param]


@pytest.fixture
def services(lab, tmp_path):
    return Services(lab, tmp_path)
