"""The sampling loop and its sources, shared by `run` and the daemon.

The name is also a public function: `with counterd.recording(output) as block:` records the code
in the block, and leaves `block.verdict`. It takes the options of `counterd.record`.
"""

import sys
from importlib import import_module
from types import ModuleType


class _CallablePackage(ModuleType):
    """Importing any of its modules binds `counterd.recording` to the package, not the function."""

    def __call__(self, *arguments: object, **options: object) -> object:
        return import_module("counterd.blocks").recording(*arguments, **options)


sys.modules[__name__].__class__ = _CallablePackage
