"""One bot's connection to Telegram."""

import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from datetime import timedelta
from typing import Any

import telegram
from telegram import error as errors

from neural_bridge.core.health import Health
from neural_bridge.errors import Fixable, Retryable
from neural_bridge.markdown import literal
from neural_bridge.network import untrusted
from neural_bridge.tokens import Token
from neural_bridge.transports import crew
from neural_bridge.transports.telegram.line import Line
from neural_bridge.workflows import MENU

log = logging.getLogger(__name__)

NAME = "telegram"
API_URL = "https://api.telegram.org/bot"
FILE_URL = "https://api.telegram.org/file/bot"
POLL_SECONDS = 25
# A poll that is this much overdue has hung, as one does when the machine has slept.
POLL_PATIENCE = 10
_UPDATES = ("message", "edited_message", "callback_query")


class Client(telegram.Bot):
    async def unparsed_updates(self, offset: int | None, wait: int) -> list[dict[str, Any]]:
        """`get_updates` fails for all, and logs their text, if Telegram has changed the shape of one."""
        asked = {"offset": offset, "timeout": wait, "allowed_updates": _UPDATES}
        found: list[dict[str, Any]] = await self._post("getUpdates", asked, read_timeout=wait + POLL_PATIENCE)
        return found


def _seconds(wait: int | timedelta) -> float:
    return wait.total_seconds() if isinstance(wait, timedelta) else wait


@asynccontextmanager
async def logged_in_with(token: str) -> AsyncIterator[Client]:
    async with Line(API_URL) as line, Client(token, API_URL, FILE_URL, line, line) as client:
        yield client


async def send_once(token: Token, owner: int, text: str) -> None:
    try:
        async with logged_in_with(token.value) as client:
            await client.send_message(owner, text, disable_web_page_preview=True)
    except (errors.BadRequest, errors.Forbidden, errors.InvalidToken) as error:
        raise Fixable("Telegram refused the message.") from error
    except errors.TelegramError as error:
        raise Retryable("Telegram cannot be reached.") from error


class Bot(crew.Bot):
    platform = "Telegram"
    longest_pause = 30

    def __init__(
        self,
        agent: str,
        token: Token,
        health: Health,
        heard: Callable[["Bot", telegram.Update], Awaitable[None]],
    ) -> None:
        super().__init__(agent, token, health)
        self.client: telegram.Bot | None = None
        self._heard = heard

    @property
    def logged_in(self) -> bool:
        return self.client is not None

    @contextmanager
    def acting(self, what: str) -> Iterator[telegram.Bot]:
        """The bot's client, with Telegram's errors translated. `what` follows "cannot"."""
        if self.client is None:
            raise Retryable(f"The bot of {self.agent} is not logged in.")
        try:
            yield self.client
        except errors.RetryAfter as error:
            raise Retryable("Telegram asks for a pause.", after=_seconds(error.retry_after)) from error
        # BadRequest is a kind of NetworkError, so it goes first.
        except (errors.BadRequest, errors.Forbidden, errors.ChatMigrated) as error:
            raise Fixable(f"The Telegram bot of {self.agent} cannot {what} ({error.message}).") from error
        except (errors.TelegramError, RuntimeError) as error:
            raise Retryable("Telegram cannot be reached.") from error

    async def connect(self) -> None:
        try:
            async with logged_in_with(self.token.value) as client:
                self.client = client
                self.tried.set()
                await self._introduce(client)
                await self._poll(client)
        except errors.InvalidToken as error:
            raise Fixable(
                f"Telegram refused the token of {self.agent}. Get a new one from @BotFather, put it in "
                f"`{self.token.source}`, and restart."
            ) from error
        finally:
            self.client = None

    async def _introduce(self, client: telegram.Bot) -> None:
        cure = (
            f"For a Council group, turn off Group Privacy for {self.agent}'s bot with @BotFather, then "
            "add it to the group again. Otherwise it hears only replies and commands there."
        )
        self._health.advise(
            f"Group Privacy {self.agent}", "" if client.bot.can_read_all_group_messages else cure
        )
        # Commands work as typed messages without the menu, and the next start tries again.
        with suppress(errors.TelegramError):
            await client.set_my_commands(
                [(name.replace("-", "_"), command.summary) for name, command in MENU.items()]
            )

    async def _poll(self, client: Client) -> None:
        """An update is confirmed, by a higher offset, only after it has been committed."""
        offset, healthy = None, False
        while True:
            try:
                # Until one has worked, a poll does not wait, so that `/status` learns of it at once.
                updates = await client.unparsed_updates(offset, POLL_SECONDS if healthy else 0)
                for update in updates:
                    await self._take(client, update)
            except errors.InvalidToken:
                raise
            except errors.TelegramError as error:
                self._failed(error)
            except Exception as error:  # noqa: BLE001 (it stays logged in, to carry the alert that it is deaf)
                why = literal(repr(error), 120)
                self.report("degraded", f"It cannot store a message ({why}), and hears no later one.")
            else:
                healthy = True
                self.report("connected")
                # No old offset is kept: after an idle week Telegram numbers its updates anew, maybe lower.
                offset = updates[-1]["update_id"] + 1 if updates else None
                continue
            await self.back_off(afresh=healthy)
            healthy = False

    async def _take(self, client: Client, unparsed: dict[str, Any]) -> None:
        try:
            update = telegram.Update.de_json(unparsed, client)
        except (TypeError, ValueError, LookupError, AttributeError) as error:
            # No later try would do better, and until it is confirmed it keeps out all the rest.
            log.error("%s's Telegram bot could not read an update: %r", self.agent, error)
            self._health.alert(
                f"The Telegram bot of {self.agent} could not read a message, and passed over it. If one of "
                "yours gets no answer, send it as plain text. Upgrading Neural Bridge may mend this.",
                f"in hour {time.time() // 3600}",
            )
        else:
            await self._heard(self, update)

    def _failed(self, error: errors.TelegramError) -> None:
        if not isinstance(error, errors.Conflict):
            cure = untrusted(error) or "It keeps trying."
            self.report("degraded", f"Telegram cannot be reached ({literal(error.message)}). {cure}")
            return
        problem = (
            f"Another program is using the Telegram token of {self.agent}, by polling or by a webhook, "
            "and takes its messages. Stop that program, or get a new token from @BotFather."
        )
        self.report("degraded", problem)
        self._health.alert(problem, f"{self.token.value} on day {time.time() // 86_400}")
