"""Heavy imports, off the loop."""

import asyncio
import importlib
from concurrent.futures import ThreadPoolExecutor
from types import ModuleType

# Two threads that enter one package by different modules can each find the other's half loaded.
_ONE_AT_A_TIME = ThreadPoolExecutor(1, "loading")


async def load(module: str) -> ModuleType:
    return await asyncio.get_running_loop().run_in_executor(_ONE_AT_A_TIME, importlib.import_module, module)
