import functools
import os
import signal
import tracemalloc
from pathlib import Path

import pytest
import thresholds
from hypothesis import HealthCheck, note, settings
from hypothesis import strategies as st
from hypothesis.control import current_build_context

if thresholds.IN_FORCE:
    import kernel_marks

    thresholds.lower_all()
    kernel_marks.install()
else:
    collect_ignore = ["backends/cpu/routes"]

import sparsa

SEARCHING = "SPARSA_EXAMPLES" in os.environ
# Each further mix of thresholds compiles further variants of the kernels.
MIXES = st.just(0) | st.integers(1, 2**32 if SEARCHING else 3)

# Seeded, so that a run repeats. SPARSA_EXAMPLES=5000 searches further, with new draws each time.
settings.register_profile(
    "sparsa",
    max_examples=int(os.environ.get("SPARSA_EXAMPLES", 200)),
    derandomize=not SEARCHING,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("sparsa")
# A shell starts a background job with Ctrl-C ignored, which the tests of Ctrl-C would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)
pytest.register_assert_rewrite("oracle", "processes")


def pytest_configure(config):
    if os.environ.get("SPARSA_COVER_ROUTES") == "1":
        from route_coverage import RouteCoverage

        config.pluginmanager.register(RouteCoverage())


def pytest_collection_modifyitems(items):
    """With lowered thresholds, each example of a property also draws which of them are low."""
    if thresholds.IN_FORCE:
        handles = (getattr(getattr(item, "obj", None), "hypothesis", None) for item in items)
        for handle in {id(handle): handle for handle in handles if handle}.values():
            handle.inner_test = in_a_drawn_mix(handle.inner_test)


def in_a_drawn_mix(test):
    @functools.wraps(test)
    def wrapped(*args, **kwargs):
        number = current_build_context().data.draw(MIXES)
        note(f"thresholds.mix({number})")
        with thresholds.tuned(**thresholds.mix(number)):
            test(*args, **kwargs)

    return wrapped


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
