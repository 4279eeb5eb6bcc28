"""The engine. It keeps a process for a while after its turn, since a follow-up is then ten times quicker."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from neural_bridge.children import Children
from neural_bridge.config import Settings
from neural_bridge.engine import skills, transcripts, unattended
from neural_bridge.engine.guard import Guard
from neural_bridge.engine.login import claude_environment
from neural_bridge.errors import Fixable, Overtaken
from neural_bridge.home import Home
from neural_bridge.loading import load
from neural_bridge.model import TO_OWNER, Conversation
from neural_bridge.model.turn import Answer, Lookup, Prompt, Watcher

if TYPE_CHECKING:
    from neural_bridge.engine.process import Process

_MAX_KEPT = 12
_Key = tuple[Conversation, str]


class ClaudeEngine:
    def __init__(self, home: Home, settings: Settings, lookups: Sequence[Lookup], children: Children) -> None:
        self._home = home
        self._settings = settings
        self._lookups = lookups
        self._children = children
        self._kept: dict[_Key, tuple[Process, asyncio.TimerHandle]] = {}
        self._in_use: WeakValueDictionary[_Key, asyncio.Lock] = WeakValueDictionary()
        self._busy: set[Process] = set()
        self._closing: dict[asyncio.Task[None], _Key] = {}
        self._env: dict[str, str] | None = None
        self._preparing = asyncio.Lock()

    def clear_up(self) -> None:
        """Remove the system prompts of processes that a crash left."""
        for left in self._home.run.glob("*.prompt"):
            left.unlink(missing_ok=True)

    async def preload(self) -> dict[str, str]:
        """Do what the first turn would wait for. The SDK takes most of a second to import."""
        async with self._preparing:
            if self._env is None:
                self._env, _ = await asyncio.gather(
                    claude_environment(self._settings.claude.auth),
                    load("neural_bridge.engine.process"),
                )
            return self._env

    async def answer(self, prompt: Prompt, watcher: Watcher) -> Answer:
        key = (prompt.conversation, prompt.agent.id)
        async with self._in_use.setdefault(key, asyncio.Lock()):
            process = await self._process(key, prompt)
            answer = await self._answer(key, process, prompt, watcher)
            self._keep(key, process)
        return answer

    async def prepare(self, prompt: Prompt) -> None:
        key = (prompt.conversation, prompt.agent.id)
        if (lock := self._in_use.setdefault(key, asyncio.Lock())).locked():
            return
        async with lock:
            process, ready = await self._process(key, prompt), False
            try:
                ready = await process.start()
            finally:
                if ready:
                    self._keep(key, process)
                else:
                    self._close(key, process)

    async def extract(self, name: str, system: str, text: str, form: str) -> Answer:
        env, key = await self.preload(), (TO_OWNER, name)
        from neural_bridge.engine.process import Process

        prompt = Prompt(
            TO_OWNER, unattended.agent(name, self._settings.memory.model), system, text, None, form=form
        )
        process = Process(
            prompt, self._home, Guard(self._home, prompt.agent, (), {}, ()), env, (), self._children
        )
        answer = await self._answer(key, process, prompt, unattended.Nobody())
        self._close(key, process)
        return answer

    async def erase(self, holds: Callable[[str], bool]) -> set[str]:
        # A process writes to its transcript as it exits.
        await self.close()
        found = await asyncio.to_thread(transcripts.holding, self._home, holds)
        for process in [each for each in self._busy if each.session in found]:
            # Its turn is tried again, in a fresh transcript.
            process.kill()
        for key in [key for key, (process, _) in self._kept.items() if process.session in found]:
            self._drop(key)
        await asyncio.gather(*self._closing)
        await asyncio.to_thread(transcripts.delete, self._home, found)
        return found

    async def _answer(self, key: _Key, process: Process, prompt: Prompt, watcher: Watcher) -> Answer:
        self._busy.add(process)
        try:
            async with asyncio.timeout(prompt.agent.timeout):
                return await process.answer(prompt, watcher, self._settings.claude.stall_timeout)
        except Overtaken:
            self._keep(key, process)
            raise
        except BaseException as error:
            self._close(key, process)
            if isinstance(error, Fixable):
                # The cure may be a login, which changes the environment that `claude` should get.
                self._env = None
            if isinstance(error, TimeoutError):
                raise Fixable(
                    f"{prompt.agent.display_name} was stopped after {prompt.agent.timeout:g} seconds. "
                    "Ask for a smaller piece, or raise `timeout` for this agent."
                ) from error
            raise
        finally:
            self._busy.remove(process)

    async def close(self) -> None:
        for key in list(self._kept):
            self._drop(key)
        await asyncio.gather(*self._closing)

    async def _process(self, key: _Key, prompt: Prompt) -> Process:
        if key in self._kept:
            if self._kept[key][0].serves(prompt):
                return self._take(key)
            self._drop(key)
        # A transcript has one writer at a time.
        if predecessors := [task for task, closing in self._closing.items() if closing == key]:
            await asyncio.wait(predecessors)
        env = await self.preload()
        from neural_bridge.engine.process import Process

        agent, installed = prompt.agent, await asyncio.to_thread(skills.installed)
        lookups = [lookup for lookup in self._lookups if lookup.everyones or lookup.name in agent.lookups]
        granted = {
            name: path for name, path in installed.items() if agent.skills is None or name in agent.skills
        }
        lookups += prompt.lookups
        guard = Guard(
            self._home, agent, lookups, granted, self._settings.web.private_hosts, prompt.connectors
        )
        return Process(prompt, self._home, guard, env, lookups, self._children)

    def _keep(self, key: _Key, process: Process) -> None:
        expiry = asyncio.get_running_loop().call_later(self._settings.claude.keep_process, self._drop, key)
        self._kept[key] = (process, expiry)
        if len(self._kept) > _MAX_KEPT:
            self._drop(next(iter(self._kept)))

    def _take(self, key: _Key) -> Process:
        process, expiry = self._kept.pop(key)
        expiry.cancel()
        return process

    def _drop(self, key: _Key) -> None:
        self._close(key, self._take(key))

    def _close(self, key: _Key, process: Process) -> None:
        task = asyncio.create_task(process.close())
        self._closing[task] = key
        task.add_done_callback(self._closing.pop)
