"""The benchmark of every public name keeps up with the names."""

from pathlib import Path


def test_each_public_name_has_a_call_and_a_missing_one_is_named(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1])
    from benchmarks.sweep.calls import CALLS
    from benchmarks.sweep.coverage import uncovered

    assert uncovered(CALLS) == []
    assert uncovered(code for code in CALLS if "kron" not in code) == ["sparsa.kron"]
