"""Switch off each optional mechanism in turn, and see what it earns on real data.

Each module of this package is an area, and defines:

`SWITCHES`
    A mapping from a mechanism's name to the `mock.patch` that turns it off. Patch a name where it
    is used. A constant that a kernel reads is compiled in, so patch the kernel's caller instead.
`cases(panels, data)`
    Yields a name and a function without arguments for each case. The function fits, predicts and
    returns a positive loss. `panels` is a list of `benchmarks.panels.Panel`, and `data` the folder
    of public data, or None. Data is read here, once, and the functions run for each switch.
`GUARDS`, if any
    A mapping from a mechanism's name to the promise of the manual that it keeps, for those that
    stay although real data seldom needs them.
"""

import importlib
import pkgutil
from types import ModuleType


def areas() -> list[str]:
    return [each.name for each in pkgutil.iter_modules(__path__) if not each.name.startswith("_")]


def area(name: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{name}")
