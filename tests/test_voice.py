"""Real Ogg/Opus notes through a real Whisper model."""

import pytest

from tests.speech import voice_note
from tests.standins.model import actions
from tests.world import said, until

WORDS = "Please remember to buy coffee and water the garden."


@pytest.fixture
def world(world, whisper):
    world.configure(voice={"model": str(whisper), "say_command": "espeak-ng --stdout"})
    world.add_telegram_bots("loid")
    return world


async def test_a_note_is_echoed_then_answered_in_text_and_in_kind_on_both_platforms(world):
    await world.start("luna")
    chats = [world.telegram.dm("loid"), world.discord.general]

    for chat in chats:
        await world.tell(chat, "", voice=voice_note(WORDS))
        await until(lambda chat=chat: chat.messages[-1].files)
        await world.tell(chat, "", voice=voice_note(""))

    for chat, request in zip(chats, world.model.requests, strict=True):
        echo, answer, _, silence = said(chat)
        assert echo.startswith("🎙️") and "garden" in echo.lower()
        assert f'<request from="owner">{echo.removeprefix("🎙️ ")}</request>' in request.prompt
        assert (answer, silence) == (f"{request.agent} here.", "🎙️ I heard nothing.")
        assert chat.messages[3].files["reply.ogg"].startswith(b"OggS")
    assert chats[0].messages[3].is_voice
    assert world.sql("SELECT DISTINCT substr(labels, 1, 5) FROM jobs") == [("owner",)]


async def test_a_forwarded_note_is_not_the_owners_word(world, gh):
    world.configure(agents={"loid": {"actions": ["create_issue"]}})
    world.model.script("loid", actions({"action": "create_issue", "title": "Coffee", "body": ""}))
    await world.start()

    await world.tell(world.telegram.dm("loid"), "", voice=voice_note(WORDS), forwarded=True)

    assert "garden" in world.model.requests[0].prompt.lower()
    assert world.github.issues() == [] and "🔐" in said(world.telegram.dm("loid"))[-1]


async def test_an_advisor_who_is_named_aloud_speaks_first(world):
    # A name that the smallest model hears right.
    world.configure(agents={"luna": {"display_name": "Garden"}})
    group = world.telegram.add_group("Council")
    await world.start()

    await world.tell(group, "", voice=voice_note(WORDS))

    assert [request.agent for request in world.model.requests] == ["luna", "loid"]
    assert "PASS" not in world.model.requests[0].prompt
