"""Neural Bridge: a personal AI team. Importing this package loads nothing else."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from neural_bridge.errors import Fixable, Retryable
    from neural_bridge.mesh.blocking import NeuralBridge
    from neural_bridge.mesh.bridge import AsyncNeuralBridge
    from neural_bridge.mesh.models import AgentHandoff, UniversalCapability

__all__ = ["AgentHandoff", "AsyncNeuralBridge", "Fixable", "NeuralBridge", "Retryable", "UniversalCapability"]

_MODULES = {
    "AgentHandoff": "mesh.models",
    "AsyncNeuralBridge": "mesh.bridge",
    "Fixable": "errors",
    "NeuralBridge": "mesh.blocking",
    "Retryable": "errors",
    "UniversalCapability": "mesh.models",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
