"""Exact symbolic shapes for TorchScript, carried into ONNX.

Each name is imported when it is first used, so that the jobs on ONNX files need no torch.
"""

import importlib
import importlib.util
import pkgutil
from typing import TYPE_CHECKING

# In a checkout, the native modules lie in the build folder.
__path__ = pkgutil.extend_path(__path__, __name__)

from shapeprop._build import VERSION
from shapeprop.errors import Error, ModelError, ShapeWarning, UsageError
from shapeprop.installation import cmake_prefix_path, library_path, native_module, require_torch

__version__ = VERSION

_WITHOUT_TORCH = {
    "annotation": ["annotate"],
    "checking": ["Check", "check"],
    "deployment": ["Profile", "Repository", "triton_repository", "trtexec_profile"],
}
_WITH_TORCH = {
    "analysis": ["Analysis", "Constraint", "MissingRule", "Value", "analyze", "propagate_shapes"],
    "exporting": ["State", "Summary", "enabled", "export", "export_specs"],
    "generalization": ["free_sizes", "generalize"],
    "rules": ["register_rule"],
    "signatures": ["signature"],
    "specialization": ["specialize"],
    "verification": ["Verification", "verify"],
}
_HOMES = {name: home for home, names in (_WITHOUT_TORCH | _WITH_TORCH).items() for name in names}

if TYPE_CHECKING:
    from shapeprop.analysis import (
        Analysis,
        Constraint,
        MissingRule,
        Value,
        analyze,
        propagate_shapes,
    )
    from shapeprop.annotation import annotate
    from shapeprop.checking import Check, check
    from shapeprop.deployment import Profile, Repository, triton_repository, trtexec_profile
    from shapeprop.exporting import State, Summary, enabled, export, export_specs
    from shapeprop.generalization import free_sizes, generalize
    from shapeprop.rules import register_rule
    from shapeprop.signatures import signature
    from shapeprop.specialization import specialize
    from shapeprop.verification import Verification, verify
else:

    def __getattr__(name: str) -> object:
        if name in ("_native", "_rules"):
            return native_module(name)
        home = _HOMES.get(name, name)
        if (
            not home.isidentifier()
            or home.startswith("__")
            or not importlib.util.find_spec(f"{__name__}.{home}")
        ):
            raise AttributeError(f"module 'shapeprop' has no attribute {name!r}")
        if home in _WITH_TORCH:
            require_torch()
        module = importlib.import_module(f"{__name__}.{home}")
        return globals().setdefault(name, getattr(module, name) if name in _HOMES else module)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__all__ = [
    "Analysis",
    "Check",
    "Constraint",
    "Error",
    "MissingRule",
    "ModelError",
    "Profile",
    "Repository",
    "ShapeWarning",
    "State",
    "Summary",
    "UsageError",
    "Value",
    "Verification",
    "analyze",
    "annotate",
    "check",
    "cmake_prefix_path",
    "enabled",
    "export",
    "export_specs",
    "free_sizes",
    "generalize",
    "library_path",
    "propagate_shapes",
    "register_rule",
    "signature",
    "specialize",
    "triton_repository",
    "trtexec_profile",
    "verify",
]
