"""An extension for Griffe, the library through which mkdocstrings reads the docstrings."""

from typing import Any

import griffe


class ParametersAsWritten(griffe.Extension):
    """Show the types in a docstring as they are written, and each parameter with its own default.

    Left to itself, Griffe reads a type such as `array, shape (a.size,)` as Python and respells it.
    It also gives parameters that share a line, such as `axis1, axis2`, the default of the first.
    """

    def on_object(self, *, obj: griffe.Object, **_: Any) -> None:
        if not (isinstance(obj, griffe.Function | griffe.Class) and obj.docstring):
            return
        # A docstring without a parent has no scope, so its types stay plain text. Its parameters
        # are compared with the signature by tests/test_docstrings.py.
        sections = griffe.Docstring(obj.docstring.value).parse("numpy", warn_missing_types=False)
        for section in sections:
            if isinstance(section, griffe.DocstringSectionParameters):
                for item in (item for item in section.value if item.name in obj.parameters):
                    parameter = obj.parameters[item.name]
                    item.value = parameter.default
                    item.annotation = item.annotation or parameter.annotation
        obj.docstring.parsed = sections
