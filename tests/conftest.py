import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# Seeded, so that a run repeats. SPARSA_EXAMPLES=5000 searches further, with new draws each time.
settings.register_profile(
    "sparsa",
    max_examples=int(os.environ.get("SPARSA_EXAMPLES", 200)),
    derandomize="SPARSA_EXAMPLES" not in os.environ,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("sparsa")
pytest.register_assert_rewrite("oracle")


@pytest.fixture(scope="session")
def data_folder():
    """The folder of real data that SPARSA_DATA names."""
    if not os.environ.get("SPARSA_DATA"):
        pytest.skip("SPARSA_DATA is not set")
    return Path(os.environ["SPARSA_DATA"])
