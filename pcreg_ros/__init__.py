"""Point cloud registration with no guess and no tuning. Importing this loads neither torch nor ROS."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pcreg_ros.registration.codes import Code
    from pcreg_ros.registration.registrar import Registrar, register
    from pcreg_ros.registration.result import Registration
    from pcreg_ros.registration.settings import Settings

__all__ = ["Code", "Registrar", "Registration", "Settings", "register"]

_MODULES = {
    "Code": "codes",
    "Registrar": "registrar",
    "register": "registrar",
    "Registration": "result",
    "Settings": "settings",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.registration.{_MODULES[name]}"), name)
