import pytest
from hypothesis import HealthCheck, settings

from tests.helpers import make_cells

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=25, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture
def cells():
    return make_cells()
