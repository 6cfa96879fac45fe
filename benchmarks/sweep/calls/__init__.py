"""The tables of calls, one module for each area.

An expression runs in its module's namespace, so a name that looks unused may be one that it needs.
"""

from importlib import import_module

AREAS = {
    name: import_module(f"{__name__}.{name}")
    for name in ("products", "values", "structure", "layers", "exchange")
}
CALLS = {call.code: call for module in AREAS.values() for call in module.CALLS}
assert len(CALLS) == sum(len(module.CALLS) for module in AREAS.values()), "a call is listed twice"
AREA_OF = {call.code: name for name, module in AREAS.items() for call in module.CALLS}
