"""The Stepwire service: runs graphs in the background, and keeps their runs and events in SQL."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stepwire_server.app import create_app
    from stepwire_server.model import Caller
    from stepwire_server.settings import Settings
    from stepwire_server.storage.sql_saver import SqlSaver

__all__ = ["Caller", "Settings", "SqlSaver", "create_app"]

_HOMES = {
    "Caller": "model",
    "Settings": "settings",
    "SqlSaver": "storage.sql_saver",
    "create_app": "app",
}


def __getattr__(name: str) -> Any:
    """Imported on first use, since the command line starts here and needs none of them for help."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
