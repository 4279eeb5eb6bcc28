"""From a token to a bot that obeys its owner."""

from __future__ import annotations

import asyncio
import re
import secrets
import time
from typing import TYPE_CHECKING

from neural_bridge import tokens
from neural_bridge.errors import Fixable, Retryable
from neural_bridge.service import control
from neural_bridge.setup.session import Session
from neural_bridge.transports import PLATFORMS

if TYPE_CHECKING:
    from neural_bridge.transports.discord.portal import Portal, Server

POLL_SECONDS = 2.0
# No letter that looks like a digit.
_CODE_ALPHABET = "ABCDEFGHJKMNPQRSTUVWXYZ23456789"
_TELEGRAM_TOKEN = re.compile(r"\d+:[\w-]+")


class Bots:
    def __init__(self, session: Session) -> None:
        self._session = session
        self.known: dict[tuple[str, str], tokens.Token] = {}
        """By platform and agent."""
        self.done: set[tuple[str, str]] = set()
        self._accepted: set[tuple[str, str]] = set()
        for platform in PLATFORMS:
            found, problems = asyncio.run(tokens.find_tokens(platform, session.roster.addressable()))
            self.known |= {(platform, agent): token for agent, token in found.items()}
            for problem in problems:
                session.say(f"⚠️ {problem}")

    def add(self, agent: str, pasted: str) -> None:
        """A token's shape tells its platform. It is stored once that platform has accepted it."""
        try:
            value = tokens.pasted(pasted, "").value
        except Fixable as error:
            raise Fixable("That has spaces or stray characters. Copy the token alone.") from error
        # Discord's have no colon, and it must not be sent one of Telegram's with a slip in it.
        platform = "telegram" if ":" in value else "discord"
        if platform == "telegram" and not _TELEGRAM_TOKEN.fullmatch(value):
            raise Fixable("A Telegram token is a number, a colon and a code. Copy it alone.")
        if platform == "discord" and re.fullmatch(r"\d*|[0-9a-f]{64}", value):
            raise Fixable("That is an application's id or public key. The token is on its Bot page.")
        for (_, other), token in self.known.items():
            if token.value == value and other != agent:
                raise Fixable(f"That is the token of {other}'s bot. Each agent needs a bot of its own.")
        try:
            self.connect(platform, agent, value)
        except (Fixable, Retryable):
            if (platform, agent) not in self._accepted:
                raise
            # Another token would not help, so it is not asked for.
            with self._session.step(f"{agent}'s bot"):
                raise

    def connect(self, platform: str, agent: str, token: str) -> None:
        self.done.add((platform, agent))
        self._accepted.discard((platform, agent))
        asyncio.run(self._discord(agent, token) if platform == "discord" else self._telegram(agent, token))

    def _keep(self, platform: str, agent: str, value: str) -> None:
        session, had = self._session, self.known.get((platform, agent))
        if not had or had.value != value:
            manager = control.installed(session.home)
            in_keyring = session.flags.keyring and not (manager and manager.starts_before_login)
            token = tokens.store_token(session.home, platform, agent, value, in_keyring=in_keyring)
            self.known[platform, agent], session.changed = token, True
            where = "as" if " in " in token.source else "in the keyring, as"
            session.say(f"✅ The token is stored {where} {token.source}.")
        self._accepted.add((platform, agent))

    async def _discord(self, agent: str, token: str) -> None:
        from neural_bridge.transports.discord.portal import portal

        session = self._session
        async with portal(token) as bot:
            session.say(f"✅ {agent}'s Discord bot is {bot.name}, which belongs to {bot.owner_name}.")
            # A later bot may come from another account, which that alone must not make an owner.
            if not session.settings.discord.owner_ids:
                session.add("discord", "owner_ids", bot.owner_id)
                session.say(f"✅ On Discord the team obeys {bot.owner_name} alone.")
            self._keep("discord", agent, token)
            with session.step(bot.name):
                if not bot.reads_messages:
                    await bot.allow_reading()
                    session.changed = True
                    session.say("✅ The Message Content Intent is turned on.")
            with session.step(bot.name):
                if obstacles := bot.obstacles():
                    raise Fixable(" ".join(obstacles))
                server = await self._server(bot, agent)
                session.put("discord", "guild_id", server.id)
                session.server = server.name
                if server.lacking:
                    raise Fixable(
                        f"It lacks {', '.join(server.lacking)}. Invite it again: {bot.invite(server.id)}"
                    )
                session.say(f"✅ {bot.name} is in {server.name}.")
                session.hints.setdefault("discord", f"In {server.name}, write: @{bot.name} hello")

    async def _server(self, bot: Portal, agent: str) -> Server:
        session, deadline = self._session, time.monotonic() + self._session.flags.wait
        wanted, invited = session.settings.discord.guild_id, False
        # One bot that may speak for the others is enough.
        alone = [name for platform, name in self.known if platform == "discord"] == [agent]
        link = bot.invite(wanted, for_others=alone or agent == session.settings.default_agent)
        while not (servers := [each for each in await bot.servers() if wanted in (None, each.id)]):
            if time.monotonic() >= deadline:
                raise Fixable(f"It is not in your server. Open this link, and run setup again: {link}")
            if not invited:
                session.say(f"\nOpen this link, and add {agent}'s bot to your server:\n\n{link}\n\nWaiting…")
            invited = True
            await asyncio.sleep(POLL_SECONDS)
        if len(servers) == 1:
            return servers[0]
        listed = {str(number): server for number, server in enumerate(servers, 1)}
        session.say("\n".join(f"  {number}. {each.name} ({each.id})" for number, each in listed.items()))
        while answer := session.ask("In which of these servers should the team work? Its number"):
            if answer in listed:
                return listed[answer]
        raise Fixable("It is in several servers. Choose one with `neural-bridge setup --guild ID`.")

    async def _telegram(self, agent: str, token: str) -> None:
        from neural_bridge.transports.telegram.pairing import account

        session = self._session
        async with account(token) as bot:
            session.say(f"✅ {agent}'s Telegram bot is {bot.name}.")
            self._keep("telegram", agent, token)
            if not session.settings.telegram.owner_ids:
                code = "".join(secrets.choice(_CODE_ALPHABET) for _ in range(8))
                if session.flags.wait:
                    session.say(
                        f"\nOpen this link and press Start, or send {code} to {bot.name}:\n\n"
                        f"{bot.link}?start={code}\n\nWaiting…"
                    )
                if not (owner := await bot.pair(code, session.flags.wait)):
                    session.unfinished.append(
                        f"{bot.name} is not paired. Run setup again, at a terminal or with `--wait SECONDS` "
                        "or `--telegram-owner ID`."
                    )
                    return
                session.add("telegram", "owner_ids", owner[0])
                session.say(f"✅ On Telegram the team obeys {owner[1]} alone.")
            elif not await bot.may_write_to(session.settings.telegram.owner_ids[0]):
                session.say(f"💡 Open {bot.link} and press Start. Until then it cannot write to you.")
            session.hints.setdefault("telegram", f"On Telegram, write to {bot.name}: {bot.link}")
