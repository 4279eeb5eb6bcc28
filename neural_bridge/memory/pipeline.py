"""The memory of one home, for the process that holds its lock."""

import asyncio

from neural_bridge.agents import Roster
from neural_bridge.config import Settings
from neural_bridge.home import Home
from neural_bridge.memory.asking import Asker
from neural_bridge.memory.capture import Capture
from neural_bridge.memory.flush import Flush
from neural_bridge.memory.forgetting import Forgetting
from neural_bridge.memory.gate import Gate
from neural_bridge.memory.recall import Recall
from neural_bridge.model.turn import Engine
from neural_bridge.store import Store


class Memory:
    def __init__(self, home: Home, settings: Settings, roster: Roster, store: Store, engine: Engine) -> None:
        self.writing = asyncio.Lock()
        """Held from reading a source to storing what was made of it, so that forgetting misses nothing."""
        self.asker = Asker(engine, store)
        self.recall = Recall(home, settings, roster)
        self.capture = Capture(home, settings.owner, store, self.recall)
        self.flush = Flush(
            home, settings.owner, roster, store, self.capture, self.recall, self.asker, self.writing
        )
        self.gate = Gate(home, settings.owner, store, self.recall, self.asker, self.writing)
        self.forgetting = Forgetting(home, store, self.capture, self.recall, engine, self.writing)
