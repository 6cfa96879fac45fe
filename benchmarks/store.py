"""The folder in which patterns and references are built once, for every worker to load."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from benchmarks.cases import Case
from benchmarks.check import Fingerprint, fingerprint
from benchmarks.inputs import Input
from benchmarks.operands import Array, Batch, Sparse, as_float64, outputs
from benchmarks.operations import OPERATIONS


@dataclass(frozen=True)
class Store:
    folder: Path

    def add_pattern(self, source: Input) -> None:
        if not (self.folder / source.name).exists():
            pattern = source.build()
            rows = pattern.rows if isinstance(pattern, Batch) else pattern
            self._save(source.name, shape=pattern.shape, indptr=rows.indptr, indices=rows.indices)

    def pattern(self, name: str) -> Sparse:
        shape = tuple(self._load(name, "shape").tolist())
        indptr, indices = self._load(name, "indptr"), self._load(name, "indices")
        arrays = (np.ones(len(indices), bool), indices, indptr)
        rows = sp.csr_array(arrays, shape=(len(indptr) - 1, shape[-1]))
        return rows if len(shape) == 2 else Batch(rows, shape)

    def add_reference(self, case: Case, pattern: Sparse) -> None:
        if not (self.folder / case.key).exists():
            operands = map(as_float64, case.operands(pattern))
            reference = OPERATIONS[case.operation].reference(*operands)
            fields = {
                f"{field}{n or ''}": array
                for n, output in enumerate(outputs(reference))
                for field, array in fingerprint(output)._asdict().items()
            }
            self._save(case.key, **fields)

    def reference(self, case: Case) -> list[Fingerprint]:
        """One for each output."""
        count = len(list((self.folder / case.key).glob("entries*.npy")))
        load = partial(self._load, case.key)
        return [
            Fingerprint(int(load(f"entries{n or ''}")), load(f"projection{n or ''}"))
            for n in range(count)
        ]

    def _save(self, name: str, **arrays: Any) -> None:
        # Renamed when complete, so that an interrupted run leaves nothing half built.
        draft = self.folder / f"{name}.draft"
        draft.mkdir(parents=True, exist_ok=True)
        for field, array in arrays.items():
            np.save(draft / f"{field}.npy", array)
        draft.rename(self.folder / name)

    def _load(self, name: str, field: str) -> Array:
        return np.asarray(np.load(self.folder / name / f"{field}.npy"))
