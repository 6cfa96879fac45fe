"""A missing extra names the command that installs it."""

import tomllib
from pathlib import Path

from processes import run

USES = {
    "cuda": "a.to_device('cuda')",
    "dask": "sparsa.dask",
    "hdf5": "sparsa.load('a.h5')",
    "jax": "a.to_jax()",
    "plot": "sparsa.spy(a)",
    "torch": "sparsa.torch",
}


def test_each_missing_extra_is_named():
    uses = [*USES.items(), ("torch", "a.to_torch()")]
    packages = {"pydata": "sparse", "tensorflow": "tensorflow", "paddle": "paddlepaddle"}
    expected = [f'".[{extra}]"' for extra, _ in uses] + [*packages.values()]
    uses += [(name, f"a.to_{name}()") for name in packages]
    missing = "dask", "h5py", "jax", "matplotlib", "paddle", "sparse", "tensorflow", "torch"
    printed = run(f"""
        import sys
        class Missing:
            def find_spec(self, name, *_):
                if name in {missing}:
                    raise ModuleNotFoundError(name=name)
        sys.meta_path.insert(0, Missing())
        import sparsa
        a = sparsa.eye(2)
        for _, use in {uses}:
            try:
                eval(use)
            except ModuleNotFoundError as error:
                print(error)
    """)
    commands = [line.partition("run: ")[2] for line in printed.splitlines()]
    assert commands == [f"pip install {name}" for name in expected]


def test_those_extras_exist():
    text = (Path(__file__).parents[2] / "pyproject.toml").read_text(encoding="utf-8")
    assert USES.keys() <= tomllib.loads(text)["project"]["optional-dependencies"].keys()
