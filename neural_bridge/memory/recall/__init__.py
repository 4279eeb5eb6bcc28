"""Recall: the lines of the logs, the wiki and the owner's folders that bear on a message.

Its parts are imported on first use, since the plugin's hook has time for few of them.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from neural_bridge.memory.recall.packing import Recalled
    from neural_bridge.memory.recall.query import worth_recalling
    from neural_bridge.memory.recall.search import search_team
    from neural_bridge.memory.recall.service import Recall

__all__ = ["Recall", "Recalled", "search_team", "worth_recalling"]
_MODULES = {"Recall": "service", "Recalled": "packing", "search_team": "search", "worth_recalling": "query"}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(name)
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
