"""The first operation imports Numba and compiles. Nothing that happens meanwhile spoils that."""

import ctypes
import os
import signal

import pytest
from processes import run

from sparsa.backends.cpu.runtime import objects
from sparsa.host import signals

PRELUDE = """
    import signal, threading
    from concurrent.futures import ThreadPoolExecutor
    import numpy as np
    import sparsa
    from processes import on_import, until_it_waits_for_a_module

    def product():
        return sparsa.csr([0, 2], [0, 1], [2.0, 3.0], (1, 2)) @ np.array([1.0, 10.0])
"""


@pytest.mark.parametrize(
    ("first", "second"),
    [("import numba", "product()"), ("product()", "from numba.typed import List")],
    ids=["after the other", "before the other"],
)
def test_the_first_operation_while_another_thread_imports_numba(first, second):
    script = f"""
        begun, main = threading.Event(), threading.get_ident()

        def linger():
            begun.set()
            until_it_waits_for_a_module(main)

        with on_import("numba._version", linger):
            other = ThreadPoolExecutor().submit(exec, {first!r}, globals())
            begun.wait()
            {second}
            other.result()
        print(product(), __import__.__name__)
    """
    assert run(PRELUDE, script) == "[32.] __import__"


def test_ctrl_c_during_the_first_import_is_raised_and_spoils_nothing():
    script = """
        with on_import("numba.core.decorators", lambda: signal.raise_signal(signal.SIGINT)):
            try:
                product()
            except KeyboardInterrupt:
                print("interrupted")
        print(product(), signal.getsignal(signal.SIGINT) is signal.default_int_handler)
    """
    assert run(PRELUDE, script).split() == ["interrupted", "[32.]", "True"]


@pytest.fixture
def own_handlers():
    """Handlers that raise for two signals, and the list of the signals that they have handled."""
    handled = []

    def handle(number, _):
        handled.append(number)
        raise TimeoutError

    before = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM)}
    yield handled
    for number, handler in before.items():
        signal.signal(number, handler)


def test_every_deferred_handler_runs_when_the_outermost_block_ends(own_handlers):
    with pytest.raises(TimeoutError), signals.deferred():
        with signals.deferred():
            signal.raise_signal(signal.SIGTERM)
            signal.raise_signal(signal.SIGINT)
        meanwhile = [*own_handlers]
    assert (meanwhile, own_handlers) == ([], [signal.SIGTERM, signal.SIGINT])


def test_a_handler_that_is_set_meanwhile_stays_and_can_call_the_one_before(own_handlers):
    with signals.deferred():
        before = signal.signal(signal.SIGINT, lambda *given: before(signal.SIGINT, None))
    with pytest.raises(TimeoutError):
        signal.raise_signal(signal.SIGINT)
    assert own_handlers == [signal.SIGINT]
    assert signal.getsignal(signal.SIGINT).__name__ == "<lambda>"


@pytest.mark.skipif(os.name != "posix", reason="there is no sigaction here")
def test_what_c_code_has_set_for_a_signal_stays(own_handlers):
    ctypes.CDLL(None).signal(signal.SIGTERM, ctypes.c_void_p(signal.SIG_IGN))
    with signals.deferred():
        pass
    signal.raise_signal(signal.SIGTERM)
    assert own_handlers == []


OFFSETS = [name for name in vars(objects) if name.isupper() and name != "HEAD"]


@pytest.mark.parametrize("offset", OFFSETS)
def test_the_check_of_object_layouts_notices_any_field_that_has_moved(monkeypatch, offset):
    objects.check()
    monkeypatch.setattr(
        objects, offset, getattr(objects, offset) + (1 if offset == "C_CONTIGUOUS" else 8)
    )
    with pytest.raises(RuntimeError, match=r"NumPy \S+ does not store the .* as they expect"):
        objects.check()


def test_no_kernel_runs_on_objects_that_are_laid_out_otherwise():
    script = """
        from sparsa.backends.cpu.runtime import objects
        objects.ARRAY_DATA += 8
        for _ in range(2):
            try:
                product()
            except RuntimeError as error:
                print("the data of an array" in str(error))
    """
    assert run(PRELUDE, script).split() == ["True", "True"]
