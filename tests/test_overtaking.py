"""A turn that begins again, because more was said while its process started."""

import asyncio

import pytest

from neural_bridge.core.draft import Draft
from neural_bridge.core.watch import Watch
from neural_bridge.errors import Overtaken
from neural_bridge.model import CLEAN, OWNER, Conversation, Message
from neural_bridge.store import Store

CHAT = Conversation.from_key("terminal:chat:")


def say(store, text):
    store.conversations.add(message := Message(CHAT, text, OWNER, text, CLEAN, 1e9))
    return store.jobs.add(message, "luna")


def test_the_beginning_of_a_paste_waits_for_its_rest(tmp_path):
    store = Store(tmp_path / "state.db")
    say(store, "one")
    watch = Watch(store.jobs.claim(["terminal"]), None, None, store, None, None)
    say(store, "two")
    with pytest.raises(Overtaken):
        watch.waited()

    store.gathering.hold([say(store, "a long paste")], 60)
    watch.waited()
    assert store.gathering.addressees(CHAT) == ["luna"]


async def test_the_first_try_s_typing_ends_too(tmp_path):
    store = Store(tmp_path / "state.db")
    draft = Draft(store.outbox.draft(store.jobs.get(say(store, "one"))))
    typing = [asyncio.create_task(asyncio.Event().wait()) for _ in range(2)]
    for each in typing:
        draft.begin(each)
    draft.stop_typing()
    assert all(each.cancelling() for each in typing)
