"""What the owner does on Discord and Telegram. The model answers at once."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any

from neural_bridge.home import Home
from neural_bridge.memory.recall import search_team
from scripts.bench.homes import Words
from scripts.bench.voice import TEXT
from scripts.bench.wide.figures import Figures
from tests import samples
from tests.speech import voice_note
from tests.standins.model import actions, fill, say, use
from tests.test_backlog import CALL, DRAFT
from tests.test_squad import FRAMING, MEMBERS, REPORT
from tests.world import World, said, until

_AT_ONCE = ["/help", "/status", "/usage", "/inbox", "/schedules", "/agents", "/new"]
PATIENCE = 120


async def settle(world: World) -> None:
    """Seldom enough that looking takes no time from the daemon. The pause is for its log and its index."""
    busy = """SELECT 1 FROM jobs WHERE state != 'done'
              UNION ALL SELECT 1 FROM outbox WHERE final AND NOT delivered
              UNION ALL SELECT 1 FROM cards WHERE state = 'approved' """
    await until(lambda: not world.sql(busy), PATIENCE, 0.05)
    await asyncio.sleep(0.05)


class Chat:
    def __init__(self, world: World, figures: Figures, words: Words, discord: Any) -> None:
        self.world = world
        self.figures = figures
        self.words = words
        self.discord = discord
        self.telegram = world.telegram.dm("luna")

    def service(self, place: Any) -> Any:
        return self.world.telegram if place is self.telegram else self.world.discord

    async def shown(self, place: Any, act: Awaitable[Any], last: str = "") -> tuple[float, float]:
        """Seconds to the first sign of work, and to the last message, which has to hold `last`."""
        began, count = time.monotonic(), len(place.messages)

        def new() -> list[Any]:
            threads = (each for each in self.world.discord.channels.values() if hasattr(each, "parent"))
            messages = [*place.messages[count:], *(one for each in threads for one in each.messages)]
            ours = (each for each in messages if each.author != "owner" and each.versions[0][0] > began)
            return sorted(ours, key=lambda each: each.versions[0][0])

        await act
        await until(new, PATIENCE, 0.05)
        await settle(self.world)
        assert last in new()[-1].content and not new()[-1].content.startswith(("⚠️", "❌")), new()[-1].content
        first = min([new()[0].versions[0][0], *(at for at, _ in place.typing if at > began)])
        return first - began, new()[-1].versions[-1][0] - began

    async def typed(self, place: Any, text: str, last: str = "", **options: Any) -> tuple[float, float]:
        return await self.shown(place, self.service(place).say(place, text, **options), last)

    async def answer(self, place: Any, text: str, last: str = "", **options: Any) -> float:
        return (await self.typed(place, text, last, **options))[1]

    async def slash(self, name: str, last: str = "", **options: str) -> tuple[float, float]:
        """Seconds to Discord's acknowledgement, and to the last message."""
        discord, place = self.world.discord, self.discord
        act = asyncio.create_task(discord.slash(place, "senior-pm", name, **options))
        _, ended = await self.shown(place, act, last)
        return await until(lambda: act.result().acknowledged), ended

    async def approve(self, place: Any, last: str) -> tuple[float, float]:
        card = next(each for each in reversed(place.messages) if each.buttons)
        return await self.shown(place, self.service(place).press(card, "Approve"), last)

    async def tap(self, place: Any) -> float:
        retire = {"action": "retire_agent", "agent_id": "ux-designer"}
        self.world.model.script("recruiter", "Yes." + actions(retire))
        await self.answer(place, "@recruiter hi")
        _, ended = await self.approve(place, "✅")
        (self.world.home / "agents/ux-designer.retired").unlink()
        return ended

    async def stop(self, place: Any) -> float:
        self.world.model.script("luna", say(half := self.words.line(), asyncio.Event()))
        await self.service(place).say(place, "@luna go on")
        await until(lambda: half.split()[0] in "".join(said(place)[-1:]))
        return await self.answer(place, "/stop")

    async def on_both(self, name: str, measure: Callable[[Any], Awaitable[float]], runs: int = 0) -> None:
        async def both() -> list[float]:
            return [await measure(place) for place in (self.discord, self.telegram)]

        await self.figures.time(f"{name}: Discord / Telegram", both, runs)

    async def everyday(self) -> None:
        words, answer, on_both, many = self.words, self.answer, self.on_both, 3 * self.figures.runs
        await on_both("A conversation's first turn", lambda place: answer(place, "@luna hi"), 1)
        await on_both('A follow-up "hi"', lambda place: answer(place, "@luna hi"), many)
        await on_both("A follow-up with recall", lambda place: answer(place, f"@luna {words.line()}"), many)
        for text in _AT_ONCE:
            await on_both(f"`{text}`", partial(answer, text=text))
        await on_both("`/recall`", lambda place: answer(place, f"/recall {words.line()}"))
        await on_both("`/remember`", lambda place: answer(place, f"/remember {words.line()}", "✅"))
        await on_both("A card's tap, to its receipt", self.tap)
        await on_both("`/stop`", self.stop)
        await on_both("`/council`, two advisors", lambda place: answer(place, f"/council {words.line()}"))

    async def files(self) -> None:
        def document(place: Any) -> Awaitable[float]:
            pdf = samples.pdf(" ".join(self.words.some(9)), 10)
            return self.answer(place, "@luna read this", "Noted", files=[("plan.pdf", pdf)])

        spoken = partial(self.answer, text="", last="Noted", voice=voice_note(TEXT))
        await self.on_both("A ten-page PDF, to the answer", document, 1)
        await self.on_both("A 10-second voice note, to the answer, cold and then warm", spoken, 1)

    async def slashes(self) -> None:
        model, github, line = self.world.model, self.world.github, self.words.line

        def scripted(name: str, last: str, *steps: Any, **options: str) -> Awaitable[tuple[float, float]]:
            model.script("senior-pm", *steps)
            return self.slash(name, last, **options)

        def issue() -> str:
            return str(github.add_issue(line(), line()).number)

        def squad() -> Awaitable[tuple[float, float]]:
            for member in MEMBERS * 2:
                model.script(member, fill(reply=line(), agrees=True))
            return scripted("squad-discuss", "🔐", FRAMING, REPORT, topic=line())

        for _ in range(30):
            issue()
        triage, summary = fill(**CALL | {"specialist": ""}), fill(top=[], stuck=[], next_moves=["Go on"])
        await until(lambda: self.world.discord.bots["senior-pm"].commands)
        for name, measure in {
            "status": lambda: self.slash("status"),
            "recall": lambda: self.slash("recall", query=line()),
            "pm-task": lambda: scripted("pm-task", "🔐", fill(**DRAFT, questions=[]), request=line()),
            "triage": lambda: scripted("triage", "✅", triage, issue_number=issue()),
            "pm-summary": lambda: scripted("pm-summary", "Go on", summary),
            "close": lambda: self.slash("close", "Closed", issue_number=issue()),
            "squad-discuss": squad,
        }.items():
            await self.figures.time(f"Slash `/{name}`: acknowledged / done", measure)

    async def edit(self, vault: Path) -> float:
        """In place, as Obsidian saves. The hook's search sees the index as it stands, and prompts no look."""
        word, began = f"edit{self.words.random.getrandbits(40)}", time.monotonic()
        with (vault / "Home.md").open("a") as note:
            note.write(f"\nThe {word} is new.\n")
        await until(lambda: word in search_team(Home(self.world.home), word, 4000).text, PATIENCE, 0.1)
        return time.monotonic() - began

    async def prune(self) -> float:
        return await self.answer(self.discord, "/prune", "is removed")

    async def upkeep(self, vault: Path) -> None:
        time, place = self.figures.time, self.discord

        async def forget() -> tuple[float, float]:
            word = f"secret{self.words.random.getrandbits(40)}"
            await self.answer(self.telegram, f"/remember the {word}")
            return await self.typed(self.telegram, f"/forget {word}", "🔐")

        async def audit() -> float:
            self.world.model.script("librarian", use("mcp__team__vault"))
            took = await self.answer(place, "@librarian audit my notes", "Noted")
            assert "broken_links" in (seen := self.world.model.requests[-1].prompt), seen
            return took

        await time("An edit by hand, until it is recalled", partial(self.edit, vault), 1)
        await time("`/forget`: a sign of work / its card", forget, 1)
        await time(
            "`/forget`, from the tap: a sign of work / done", lambda: self.approve(self.telegram, "✅"), 1
        )
        await time("`/lint`: a sign of work / done", lambda: self.typed(place, "/lint", "Wiki lint"), 1)
        await time("The librarian's audit of the vault", audit, 1)
