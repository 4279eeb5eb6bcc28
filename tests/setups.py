"""The four ways to reach the team, behind one small interface, so that one test can run on them all."""

import re

from tests.world import THIRTEEN, until


def plain(text):
    return text.replace("**", "").replace("`", "").replace("\n\n", "\n").strip()


class Chat:
    """What Discord and Telegram have in common."""

    def __init__(self, world):
        self.world = world

    async def send(self, text, file=None):
        owners = "SELECT count(*) FROM messages WHERE author = 'owner'"
        before = self.world.sql(owners)
        message = await self.service.say(self.channel, text, files=[file] if file else [])
        await until(lambda: self.world.sql(owners) > before)
        return message

    async def tell(self, text, file=None):
        await self.send(text, file)
        await self.world.quiet()

    def posts(self):
        """Who said what, as the owner would tell from the sender or from the name above the text."""
        found = []
        for message in self.channel.messages:
            speaker, text = message.author, plain(message.content)
            first, _, rest = text.partition("\n")
            if speaker == "webhook":
                speaker = message.username.lower().replace(" ", "-")
            elif first.lower().replace(" ", "-") in [*THIRTEEN, "loid"]:
                speaker, text = first.lower().replace(" ", "-"), rest
            found += [(speaker, text)] if speaker != "owner" else []
        return found

    def files(self):
        return {
            name: data
            for each in self.channel.messages
            if each.author != "owner"
            for name, data in each.files.items()
        }

    def _with_button(self, label):
        return next(
            (each for each in self.channel.messages if label in [b.label for b in each.buttons]), None
        )

    async def press(self, label):
        await self.world.tap(await until(lambda: self._with_button(label)), label)


class ThirteenBots(Chat):
    async def start(self):
        self.service, self.channel = self.world.discord, self.world.discord.general
        return await self.world.start(*([] if self.service.bots else THIRTEEN))


class OneToken(Chat):
    async def start(self):
        discord = self.service = self.world.discord
        if not discord.bots:
            self.world.add_bots("social")
            discord.bots["social"].manage_webhooks = discord.bots["social"].manage_roles = True
            self.channel = discord.add_thread(discord.general, "work")
        return await self.world.start()


class Telegram(Chat):
    async def start(self):
        self.service = self.world.telegram
        if not self.service.bots:
            self.world.add_telegram_bots("luna", "loid")
        self.channel = self.service.dm("luna")
        return await self.world.start()


class Terminal:
    """A `chat` for each line, reading it from a pipe, beside a daemon."""

    def __init__(self, world):
        self.world = world
        self.runs = []

    async def start(self):
        return await self.world.start()

    async def send(self, text, file=None):
        if file:
            (self.world.folder / file[0]).write_bytes(file[1])
            text = f"/attach '{self.world.folder / file[0]}'\n{text}"
        self.runs.append(await self.world.spawn("chat", stdin=text + "\n"))

    async def tell(self, text, file=None):
        await self.send(text, file)
        for run in self.runs:
            await run.result()

    def posts(self):
        """As the outbox has them, provided that a terminal has printed each."""
        printed = "".join(run.out + run.err for run in self.runs)
        rows = self.world.sql("SELECT agent, text, final FROM outbox WHERE text != '' ORDER BY id")
        return [(agent, plain(text)) for agent, text, final in rows if text in printed or not final]

    def files(self):
        names = re.findall("📎 (.*)", "".join(run.out for run in self.runs))
        return {name: (self.world.home / "workspace" / name).read_bytes() for name in names}

    async def press(self, label):
        if label == "Stop":
            await self.tell("/stop")
        else:
            self.runs.append(await self.world.spawn("review", stdin=f"{label}\n"))
            await self.runs[-1].result()


SETUPS = [ThirteenBots, OneToken, Telegram, Terminal]
