"""Transcripts, kept processes, and each way that `claude` fails."""

import asyncio
import shutil
import time
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from tests.standins.model import CUT, Refuse, Say, say, usage_limit, use
from tests.world import alive, said, until

TOO_LONG = Refuse(400, "invalid_request_error", "prompt is too long: 1250000 tokens > 1000000 maximum")


def turns(request):
    return sum(message["role"] == "assistant" for message in request.body["messages"])


async def test_a_transcript_continues_between_processes(world):
    world.model.script("luna", "Noted.")
    await world.cli("ask", "luna", "the code word is plum")

    await world.cli("ask", "luna", "what is it?")

    request = world.model.requests[-1]
    assert turns(request) == 1 and "plum" in request.transcript and "plum" not in request.prompt


async def test_a_process_is_kept_until_its_charter_changes_and_an_idle_daemon_has_none(world):
    world.configure(claude={"keep_process": 4})
    daemon, chat = await world.start("luna"), world.discord.dm("luna")
    processes = []
    for number in (1, 2, 3):
        if number == 3:
            (world.home / "agents/luna.md").write_text("---\nname: luna\n---\nSpeak like a pirate.")
        await world.discord.say(chat, "hi")
        await world.settled(jobs=number)
        processes += daemon.children()

    first, second, third = processes
    assert first == second != third
    assert "pirate" in world.model.requests[-1].system and turns(world.model.requests[-1]) == 2
    await until(lambda: not daemon.children())
    assert len(world.model.requests) == 3
    await until(lambda: not any((world.home / ".run").glob("*.prompt")))


@pytest.mark.parametrize("fault", ["deleted", "idle", "huge", "refused"])
async def test_a_lost_transcript_gets_one_fresh_start_from_a_summary(world, fault):
    world.model.script("luna", say("Noted the fruit.", input_tokens=150_000 if fault == "huge" else 100))
    await world.cli("ask", "luna", "the code word is plum")
    if fault == "deleted":
        shutil.rmtree(world.folder / "user/.claude/projects")
    elif fault == "idle":
        world.sql("UPDATE transcripts SET used_at = used_at - 30 * 86400")
    elif fault == "refused":
        world.model.otherwise = lambda request: TOO_LONG if turns(request) else "luna here."

    result = await world.cli("ask", "luna", "what is it?")
    fresh = world.model.requests[-1]
    world.model.otherwise = "Bye."
    await world.cli("ask", "luna", "thanks")

    assert (result.code, result.out) == (0, "luna here.\n")
    assert turns(fresh) == 0
    assert "<summary>" in fresh.prompt and "plum" in fresh.prompt and "Noted the fruit." in fresh.prompt
    assert turns(world.model.requests[-1]) == 1 and "<summary>" not in world.model.requests[-1].prompt


async def test_a_timeout_is_explained_and_keeps_the_transcript(world):
    await world.cli("ask", "luna", "the code word is plum")
    world.configure(agents={"luna": {"timeout": 3}})
    world.model.script("luna", say("So far", asyncio.Event()))

    result = await world.cli("ask", "luna", "think hard")
    world.configure(agents={})
    await world.cli("ask", "luna", "well?")

    assert (result.code, result.out) == (1, "So far …\n")
    assert "stopped after 3 seconds" in result.err and "`timeout`" in result.err
    request = world.model.requests[-1]
    assert turns(request) == 1 and "think hard" in request.prompt and "<summary>" not in request.transcript


async def test_a_stalled_stream_is_killed_and_tried_again(world):
    world.configure(claude={"stall_timeout": 4})
    world.model.script(
        "luna", say("Stuck", asyncio.Event()), say("Slow", 1.5, " but", 1.5, " steady", 1.5, ".")
    )
    daemon, chat = await world.start("luna"), world.discord.dm("luna")

    await world.discord.say(chat, "hi")
    await until(lambda: said(chat))
    [stuck] = daemon.children()
    await world.settled(jobs=1)

    assert said(chat) == ["Slow but steady."] and not alive(stuck)


async def test_a_process_that_dies_is_replaced(world):
    world.model.script("luna", say("Half", asyncio.Event()))
    daemon, chat = await world.start("luna"), world.discord.dm("luna")
    for number in (1, 2):
        await world.discord.say(chat, "hi")
        if number == 1:
            await until(lambda: said(chat))
            daemon.children()[0].kill()
        await world.settled(jobs=number)
        daemon.children()[0].kill()

    assert said(chat) == ["luna here."] * 2


async def test_a_usage_limit_parks_all_work_with_one_notice_and_resumes_by_itself(world):
    discord = world.discord
    world.use_subscription()
    world.configure(owner={"timezone": "Asia/Kathmandu"})
    channels = [discord.add_channel(f"room-{number}") for number in range(5)]
    await world.start("luna")
    await discord.say(channels[0], "@luna before")
    await world.settled(jobs=1)
    resets_at = int(time.time()) + 12
    world.model.otherwise = lambda _: usage_limit(resets_at) if time.time() < resets_at else "Back."

    for channel in channels[:4]:
        await discord.say(channel, "@luna hi")
    await until(lambda: any("usage limit" in text for channel in channels for text in said(channel)))
    late = await discord.say(channels[4], "@luna hi")
    await world.settled(jobs=6)

    [notice] = [
        text for channel in channels for text in said(channel) if "here." not in text and text != "Back."
    ]
    assert f"{datetime.fromtimestamp(resets_at, ZoneInfo('Asia/Kathmandu')):%H:%M}" in notice
    assert [said(channel)[-1] for channel in channels] == ["Back."] * 5
    assert late.reactions == [("luna", "⏳")]
    assert len(world.model.requests) <= 1 + 4 + 5
    assert sum(turns(request) for request in world.model.requests[-5:]) == 1


@pytest.mark.parametrize(
    ("response", "words", "tries"),
    [
        (Refuse(401, "authentication_error", "invalid x-api-key"), "refused the API key", 1),
        (Refuse(400, "invalid_request_error", "Your credit balance is too low"), "billing", 1),
        (Refuse(404, "not_found_error", "model: sonnet"), "no model `sonnet`", 1),
        (Refuse(400, "invalid_request_error", "odd request"), "odd request", 1),
        (TOO_LONG, "smaller pieces", 1),
        (Refuse(429, "rate_limit_error", "slow down", {"retry-after": "1"}), "too many requests", 3),
        (Refuse(529, "overloaded_error", "Overloaded"), "overloaded", 3),
        (Refuse(500, "api_error", "Internal"), "error 500", 3),
        (say("Part", 0.05, CUT), "connection to Claude failed", 3),
    ],
    ids=["key", "billing", "model", "other", "long", "429", "529", "500", "cut"],
)
async def test_each_failure_gets_its_own_plain_explanation(world, response, words, tries):
    world.env["CLAUDE_CODE_MAX_RETRIES"] = "0"
    world.constants["engine.failures.RATE_LIMIT_PAUSE"] = 0.1
    world.model.otherwise = response

    result = await world.cli("ask", "luna", "hi")

    assert (result.code, result.out) == (1, "")
    assert words in result.err and result.err.count("\n") == 1
    assert world.sql("SELECT attempts FROM jobs") == [(tries,)]


async def test_a_bad_key_fails_in_seconds_with_the_default_retries(world):
    world.model.otherwise = Refuse(401, "authentication_error", "invalid x-api-key")

    assert (await world.cli("ask", "luna", "hi")).code == 1
    assert len(world.model.requests) <= 4


@pytest.mark.parametrize("login", ["none", "lapsed"])
async def test_a_missing_login_names_the_cure(world, login):
    world.use_subscription()
    world.model.otherwise = Refuse(401, "authentication_error", "OAuth token has expired")
    if login == "none":
        del world.env["CLAUDE_CODE_OAUTH_TOKEN"]

    result = await world.cli("ask", "luna", "hi")

    assert (result.code, result.out) == (1, "") and "neural-bridge login" in result.err


async def test_an_overloaded_opus_falls_back_on_sonnet(world):
    overloaded = Refuse(529, "overloaded_error", "Overloaded")
    world.model.otherwise = lambda request: overloaded if "opus" in request.body["model"] else "Sonnet here."

    assert (await world.cli("ask", "research", "hi")).out == "Sonnet here.\n"


async def test_a_prompt_that_the_cli_will_not_send_is_explained(world):
    world.constants["core.routing.MAX_MESSAGE"] = 10_000_000

    result = await world.cli("ask", "luna", "-", stdin="word " * 1_500_000)

    assert result.code == 1 and "smaller pieces" in result.err
    assert world.model.requests == []


async def test_a_turn_that_runs_out_of_steps_says_so_and_can_continue(world):
    world.constants["engine.process._MAX_STEPS"] = 2
    world.model.script("luna", *[use("Read", file_path="plan.md")] * 2)

    result = await world.cli("ask", "luna", "go")
    await world.cli("ask", "luna", "continue")

    assert "limit of steps" in result.out
    assert turns(world.model.requests[-1]) >= 2


async def test_an_answer_continued_past_the_output_limit_has_no_seam(world):
    world.model.script("luna", Say(("The ans",), stop_reason="max_tokens"), "wer.")

    assert (await world.cli("ask", "luna", "go")).out == "The answer.\n"


async def test_a_long_usage_limit_is_probed_without_a_second_notice(world):
    world.use_subscription()
    world.constants["core.parking._PROBE_SECONDS"] = 0.5
    world.model.script("luna", *[usage_limit(int(time.time()) + 5 * 86400)] * 2)

    result = await world.cli("ask", "luna", "hi")

    assert (result.code, result.out) == (0, "luna here.\n") and result.err.count("usage limit") == 1


async def test_what_is_said_while_the_process_starts_joins_the_turn(world):
    daemon, discord, known = await world.start("luna"), world.discord, []

    def new_processes():
        return [child for child in daemon.claudes() if child not in known]

    # On a busy machine a process may be up before this test can hold it.
    for attempt in range(1, 9):
        await discord.say(channel := discord.add_channel("new"), "@luna one")
        known += await until(new_processes, every=0)
        known[-1].suspend()
        await world.heard(await discord.say(channel, "@luna two"))
        known[-1].resume()
        await world.settled(jobs=2 * attempt)
        if len(said(channel)) == 1:
            break

    request = world.model.requests[-1]
    assert request.prompt.count("<request") == 2 and "one" in request.prompt and "two" in request.prompt
    assert said(channel) == ["luna here."] and not new_processes()
    assert str(world.home / "workspace") in request.system and "Shell" not in request.transcript


async def test_the_owners_typing_starts_the_process_that_their_message_then_uses(world):
    discord = world.discord
    daemon = await world.start("luna")

    discord.start_typing(discord.general, discord.stranger_id)
    discord.start_typing(dm := discord.dm("luna"))
    [waiting] = await until(daemon.claudes)
    assert world.model.requests == []
    await world.tell(dm, "hi")

    assert said(dm) == ["luna here."] and daemon.children() == [waiting]
