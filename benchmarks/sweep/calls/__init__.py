"""The tables of calls, one module for each area."""

from importlib import import_module

AREAS = {
    name: import_module(f"{__name__}.{name}")
    for name in ("products", "values", "structure", "layers", "exchange")
}
CALLS = {call.code: call for module in AREAS.values() for call in module.CALLS}
AREA_OF = {call.code: name for name, module in AREAS.items() for call in module.CALLS}
