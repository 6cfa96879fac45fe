import os
import signal
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import sparsa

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
# A shell starts a background job with Ctrl-C ignored, which the tests of Ctrl-C would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)
pytest.register_assert_rewrite("oracle", "processes")


@pytest.fixture(scope="session")
def data_folder():
    """The folder of real data that SPARSA_DATA names."""
    if not os.environ.get("SPARSA_DATA"):
        pytest.skip("SPARSA_DATA is not set")
    return Path(os.environ["SPARSA_DATA"])


@pytest.fixture
def several_threads():
    """Three threads, whatever the machine has: an odd number, so that shares are uneven."""
    sparsa.set_num_threads(3)
    yield
    sparsa.set_num_threads(None)


@pytest.fixture
def peak_bytes():
    """A function that gives the most memory that a call holds at once, recycled blocks included."""

    def measure(call):
        sparsa.release_memory()
        tracemalloc.start()
        try:
            call()
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    return measure
