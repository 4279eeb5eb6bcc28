"""A bot's own messages in one Telegram chat."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import telegram
from telegram.error import BadRequest, ChatMigrated

from neural_bridge.errors import Fixable, Retryable
from neural_bridge.store.outbox import Part
from neural_bridge.transports.pages import LABELS, Page
from neural_bridge.transports.parts import Gone
from neural_bridge.transports.split import size
from neural_bridge.transports.telegram.bot import Bot
from neural_bridge.transports.telegram.groups import Groups
from neural_bridge.transports.telegram.render import render

_LIMIT = 4096
# A link preview would fetch a URL that a model wrote.
_NO_PREVIEW = telegram.LinkPreviewOptions(is_disabled=True)


def message_key(bot: str, chat_id: int | str, message_id: int) -> str:
    """Outside supergroups, each bot has its own numbers for a chat's messages."""
    return f"{bot} {chat_id} {message_id}"


class Chat:
    def __init__(self, channel: str, bot: Bot, groups: Groups, first_line: str = "") -> None:
        self.name = bot.agent
        chat_id, _, topic = channel.partition("/")
        self._id = groups.now(int(chat_id))
        self._where: dict[str, Any] = {
            "chat_id": self._id,
            "message_thread_id": int(topic) if topic else None,
        }
        self._bot = bot
        self._groups = groups
        self._first_line = first_line

    @contextmanager
    def _acting(self, what: str) -> Iterator[telegram.Bot]:
        with self._bot.acting(what) as client:
            try:
                yield client
            except ChatMigrated as moved:
                self._groups.moved(self._id, moved.new_chat_id)
                raise Retryable("The group has become a supergroup.") from moved

    def _number(self, message: str) -> int:
        _, chat_id, number = message.split()
        if int(chat_id) != self._id:
            # It stayed in the old group. In the supergroup its number is another message's.
            raise Gone
        return int(number)

    def render(self, markdown: str, progress: str) -> list[Page]:
        if not (markdown or progress):
            return []
        # A blank line, or a list or a table that comes first would be read as part of the name's paragraph.
        pages = [Page(*message) for message in render(self._first_line.replace("\n", "\n\n") + markdown)]
        if progress:
            line = f"{progress.replace('`', '')}…"
            fits = pages and size(pages[-1].text + line) + 2 <= _LIMIT
            last = pages.pop() if fits else Page("")
            before = f"{last.text}\n\n" if fits else ""
            italic = telegram.MessageEntity(telegram.MessageEntity.ITALIC, size(before), size(line))
            pages.append(Page(before + line, (*last.entities, italic)))
        return pages

    async def send(self, page: Page, nonce: str) -> str:
        with self._acting("post in that chat") as client:
            if page.file is None:
                sent = await client.send_message(
                    **self._where, **_content(page), disable_notification=page.silent
                )
            else:
                send = client.send_voice if page.file.voice else client.send_document
                file = telegram.InputFile(page.file.data, filename=page.file.name)
                caption: dict[str, Any] = {"caption": page.text, "caption_entities": page.entities}
                caption["message_thread_id"] = self._where["message_thread_id"]
                sent = await send(self._where["chat_id"], file, **caption)
        return message_key(self.name, self._id, sent.message_id)

    async def find(self, part: Part, taken: Callable[[str], bool]) -> str | None:
        """A bot cannot read history, and a send has no key. So one whose answer is lost may show twice."""
        return None

    async def edit(self, message: str, page: Page) -> None:
        with self._acting("post in that chat") as client:
            try:
                await client.edit_message_text(
                    chat_id=self._id, message_id=self._number(message), **_content(page)
                )
            except BadRequest as error:
                if "to edit not found" in error.message:
                    raise Gone from error
                if "not modified" not in error.message:
                    raise

    async def delete(self, message: str) -> None:
        # It is gone already, or too old for Telegram to delete.
        with suppress(Fixable, Gone), self._acting("delete a message") as client:
            await client.delete_message(self._id, self._number(message))

    async def typing(self) -> None:
        with self._acting("type") as client:
            await client.send_chat_action(action=telegram.constants.ChatAction.TYPING, **self._where)


def _content(page: Page) -> dict[str, Any]:
    buttons = [
        telegram.InlineKeyboardButton(LABELS[button], callback_data=str(button)) for button in page.buttons
    ]
    rows = [row for row in (buttons[:2], buttons[2:]) if row]
    keyboard = telegram.InlineKeyboardMarkup(rows) if rows else None
    return {
        "text": page.text,
        "entities": page.entities,
        "reply_markup": keyboard,
        "link_preview_options": _NO_PREVIEW,
    }
