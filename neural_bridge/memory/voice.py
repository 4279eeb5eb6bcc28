"""The voice profile: how the owner writes, with quotes from their own words, if they opt in."""

import asyncio
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import Field

from neural_bridge.config import Settings
from neural_bridge.home import Home
from neural_bridge.memory.asking import quoted_in
from neural_bridge.memory.notes import one_line
from neural_bridge.memory.pipeline import Memory
from neural_bridge.memory.standing import content
from neural_bridge.memory.wiki import between_markers
from neural_bridge.model import CLEAN, OWNER, PRIVATE, Labels
from neural_bridge.model.turn import Lookup, Prompt, Reading
from neural_bridge.schema import Schema
from neural_bridge.store import Store

NAME = "voice_profile"
NEW_MESSAGES = 20
"""So many must have come before it is worth a model call."""
_READ = "voice.read"
_MESSAGES = 400
_CHARACTERS = 60_000


class _Trait(Schema):
    trait: str = Field(max_length=240)
    quotes: list[str] = Field(max_length=3)


class _Profile(Schema):
    traits: list[_Trait] = Field(max_length=15)


def _path(home: Home, labels: Labels) -> Path:
    return (home.private if labels.private else home.knowledge) / "voice.md"


def is_behind(store: Store) -> bool:
    return len(store.entries.after(store.marks.get(_READ, 0), NEW_MESSAGES, OWNER)) == NEW_MESSAGES


async def learn(home: Home, store: Store, memory: Memory) -> int:
    """Returns the number of traits. The team's page takes nothing private. If there is any, a second does."""
    async with memory.writing:
        newest = store.entries.newest(_MESSAGES, OWNER)
        said = [each for each in await memory.capture.read_back(newest) if not each.labels.outside]
        shared = [each.text for each in said if each.labels == CLEAN]
        traits = await _describe(shared, _path(home, CLEAN), memory)
        if len(shared) < len(said):
            traits = await _describe([each.text for each in said], _path(home, PRIVATE), memory)
        store.marks.set(_READ, newest[0].seq if newest else 0)
    return traits


async def _describe(messages: list[str], path: Path, memory: Memory) -> int:
    own, room = [], _CHARACTERS
    for text in dict.fromkeys(messages):
        if len(text) <= room:
            own.append(text)
            room -= len(text)
    traits = (await memory.asker.ask("voice", _Profile, messages=own)).traits if own else []
    lines = []
    for each in traits:
        if quotes := [quote for quote in each.quotes if any(quoted_in(quote, text) for text in own)]:
            lines += [f"- {one_line(each.trait)}", *(f"  - “{one_line(quote)}”" for quote in quotes)]
    if lines:
        await asyncio.to_thread(between_markers, path, "voice", lines, "# How the owner writes")
        await memory.recall.changed(path)
    return sum(line.startswith("-") for line in lines)


def lookup(home: Home, settings: Settings) -> Lookup:
    async def read(turn: Prompt, arguments: Mapping[str, Any]) -> Reading:
        for labels in (turn.conversation.labels, CLEAN):
            if profile := content(_path(home, labels)):
                return Reading(profile, labels)
        cure = f"It is made at night, after {NEW_MESSAGES} messages. Direct ones count only in direct chats."
        if not settings.memory.voice_profile:
            cure = "To have one kept, the owner sets `memory: {voice_profile: true}` in config.yaml."
        return Reading(f"There is no voice profile yet. {cure}", CLEAN)

    return Lookup(NAME, "How the owner writes, with quotes.", {"type": "object", "properties": {}}, read)
