"""What a token alone can learn, for `setup` and `doctor`, and how the owner makes themselves known."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import telegram
from telegram import error as errors

from neural_bridge.errors import Fixable, Retryable
from neural_bridge.markdown import literal
from neural_bridge.network import untrusted
from neural_bridge.transports.telegram import bot


class Account:
    def __init__(self, client: telegram.Bot) -> None:
        self._client = client
        self.name = client.name
        self.link = client.link
        self.hears_groups = bool(client.can_read_all_group_messages)

    async def has_webhook(self) -> bool:
        return bool((await self._client.get_webhook_info()).url)

    async def may_write_to(self, user_id: int) -> bool:
        """A bot cannot begin a chat."""
        try:
            await self._client.get_chat(user_id)
        except (errors.BadRequest, errors.Forbidden):
            return False
        return True

    async def pair(self, code: str, seconds: float) -> tuple[int, str] | None:
        """The id and name of whoever first sends the code in a private chat."""
        deadline, offset = time.monotonic() + seconds, None
        while (left := deadline - time.monotonic()) > 0:
            for update in await self._client.get_updates(
                offset, timeout=min(bot.POLL_SECONDS, int(left) + 1), allowed_updates=["message"]
            ):
                offset, message = update.update_id + 1, update.message
                if not (message and message.from_user and message.chat.type == "private"):
                    continue
                if (message.text or "").upper().split() in ([code], ["/START", code]):
                    # Confirmed up to here, so that the daemon answers what follows and not the code.
                    await self._client.get_updates(offset, limit=1)
                    with suppress(errors.TelegramError):
                        await message.chat.send_message("Paired. Finish the setup on your computer.")
                    return message.from_user.id, literal(message.from_user.full_name)
        return None


@asynccontextmanager
async def account(token: str) -> AsyncIterator[Account]:
    try:
        async with bot.logged_in_with(token) as client:
            yield Account(client)
    except errors.InvalidToken:
        # Its text quotes the token.
        raise Fixable(
            "Telegram refused the token. Send /token to @BotFather, and give the new one to "
            "`neural-bridge setup`."
        ) from None
    except errors.Conflict as error:
        raise Fixable(
            "Another program is using this Telegram token, by polling or by a webhook. Stop it, or make "
            "a new bot with @BotFather."
        ) from error
    except errors.TelegramError as error:
        cure = untrusted(error) or "Check the connection, and try again."
        raise Retryable(f"Telegram cannot be reached ({literal(error.message)}). {cure}") from error
