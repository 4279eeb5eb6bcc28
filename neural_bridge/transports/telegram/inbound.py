"""Hearing the owner on Telegram. A private chat is with one agent; a group is the Council."""

import asyncio
import difflib
import hashlib
import logging
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress

import telegram

from neural_bridge.errors import Fixable, Retryable
from neural_bridge.model import Attachment, Conversation, Form, Message, Post
from neural_bridge.transports import quotes
from neural_bridge.transports.crew import Background, Core, logins_tried
from neural_bridge.transports.telegram.bot import NAME, Bot
from neural_bridge.transports.telegram.chat import message_key
from neural_bridge.transports.telegram.groups import Groups

log = logging.getLogger(__name__)

# The app cuts a longer paste into messages of about this length.
_FULL_MESSAGE = 3_500
_File = (
    telegram.PhotoSize
    | telegram.Voice
    | telegram.VideoNote
    | telegram.Audio
    | telegram.Document
    | telegram.Video
)
_USERNAME = re.compile(r"(^/\w+)?@(\w+)")
_ANONYMOUS = (
    "⚠️ Telegram does not say who writes as an anonymous admin or as a channel, so the team ignores such "
    "messages. Write as yourself: turn off Remain Anonymous in your admin rights."
)


class Inbound:
    def __init__(self, core: Core, bots: Mapping[str, Bot], groups: Groups) -> None:
        self._core = core
        self._owners = core.settings.telegram.owner_ids
        self._bots = bots
        self._groups = groups
        self._background = Background()

    async def heard(self, bot: Bot, update: telegram.Update) -> None:
        if query := update.callback_query:
            self._background.start(_answer(bot, query.id, self._press(bot, query)))
        elif not (message := update.message or update.edited_message):
            return
        elif message.migrate_to_chat_id or message.migrate_from_chat_id:
            here = message.chat_id
            self._groups.moved(message.migrate_from_chat_id or here, message.migrate_to_chat_id or here)
        elif message.sender_chat:
            if _words(message) or message.effective_attachment:
                self._background.start(self._explain_silence(bot, message))
        elif message.from_user and message.from_user.id in self._owners:
            if message.chat.type != message.chat.PRIVATE:
                # It may name another of the bots, which is known only once that has logged in.
                await logins_tried(self._bots)
            (self._commit if update.message else self._edit)(bot, message)
        elif message.from_user and message.chat.type == message.chat.PRIVATE:
            log.info("Telegram user %s is not in `telegram.owner_ids`, and was ignored", message.from_user.id)

    def _press(self, bot: Bot, query: telegram.CallbackQuery) -> str | None:
        try:
            if query.from_user.id not in self._owners or not (query.message and query.data):
                raise Fixable("Only the owner can do this.")
            shown = message_key(bot.agent, query.message.chat.id, query.message.message_id)
            self._core.router.press(query.data, shown, by=f"telegram:{query.from_user.id}")
        except Fixable as refusal:
            return str(refusal)
        return None

    async def _explain_silence(self, bot: Bot, message: telegram.Message) -> None:
        """Once a group, which may be a stranger's. The outbox would bring a refused notice to the owner."""
        marks, told = self._core.store.marks, f"telegram.anonymous.{message.chat_id}"
        # A linked channel's own posts are nobody's attempt to be heard.
        if message.is_automatic_forward or not marks.set(told, 1):
            return
        topic = message.message_thread_id if message.is_topic_message else None
        try:
            with suppress(Fixable), bot.acting("post in that chat") as client:
                await client.send_message(message.chat_id, _ANONYMOUS, message_thread_id=topic)
        except Retryable:
            marks.set(told, 0)

    def _conversation(self, bot: Bot, message: telegram.Message) -> Conversation:
        if message.chat.type == message.chat.PRIVATE:
            return Conversation(NAME, str(message.chat_id), bot.agent)
        topic = f"/{message.message_thread_id}" if message.is_topic_message else ""
        return Conversation(NAME, f"{self._groups.was(message.chat_id)}{topic}")

    def _text(self, message: telegram.Message) -> str:
        # Only the owner's own words can name an agent or give a command.
        text = "" if _borrowed(message) else _USERNAME.sub(self._typed, _words(message))
        return "/help" if text.partition(" ")[0] == "/start" else text

    def _edit(self, bot: Bot, message: telegram.Message) -> None:
        """A reaction can come as one too, with the same words."""
        router, conversation, text = self._core.router, self._conversation(bot, message), self._text(message)
        identity, at = str(message.message_id), message.date.timestamp()
        if message.chat.type == message.chat.GROUP:
            # There it is known by its first words, which an edit does not repeat. It does keep their time.
            sent = self._core.store.conversations.owners_at(conversation, at)
            identity = next((sent[like] for like in difflib.get_close_matches(text, sent, 1, 0)), "")
        ours, edited = Message.owners(conversation, identity, text, at), message.edit_date or message.date
        if jobs := router.edit(ours, edited.timestamp()):
            self._background.start(_react(bot, message, "😴" if router.must_wait(jobs) else "👀"))

    def _commit(self, bot: Bot, message: telegram.Message) -> None:
        router, conversation, text = self._core.router, self._conversation(bot, message), self._text(message)
        speaker, post = self._replied_to(bot, message)
        attachments = [*_attachments(bot, message, own=True), *_quoted(bot, message, post)]
        if not (text or attachments):
            return
        agents = router.addressees(text, (post and post.agent) or speaker or conversation.bot)
        ours = Message.owners(conversation, _identity(message), text, message.date.timestamp(), post)
        gather = bool(message.media_group_id or _borrowed(message) or len(text) > _FULL_MESSAGE)
        if jobs := router.receive(ours, agents, attachments, council=not conversation.bot, gather=gather):
            # Telegram has no hourglass among its reactions.
            emoji = "😴" if router.must_wait(jobs) and not gather else "👀"
            self._background.start(_react(bot, message, emoji))

    def _agent(self, username: str | None) -> str | None:
        for bot in self._bots.values():
            if bot.client and username and bot.client.username.lower() == username.lower():
                return bot.agent
        return None

    def _typed(self, mention: re.Match[str]) -> str:
        """A bot's username as its agent's `@id`, and a command without the bot that the menu adds to it."""
        agent = self._agent(mention[2])
        return mention[0] if not agent else mention[1] or f"@{agent}"

    def _replied_to(self, bot: Bot, message: telegram.Message) -> tuple[str | None, Post | None]:
        """Whose bot wrote the message that this one replies to, and the post that it shows."""
        earlier = message.reply_to_message
        speaker = self._agent(earlier.from_user.username) if earlier and earlier.from_user else None
        if not (earlier and speaker):
            return None, None
        shared_numbers = speaker == bot.agent or message.chat.type == message.chat.SUPERGROUP
        key = message_key(speaker, message.chat_id, earlier.message_id)
        return speaker, self._core.store.parts.post_shown_by(key) if shared_numbers else None


def _identity(message: telegram.Message) -> str:
    """The same whichever bot hears it. In a basic group its number is not."""
    if message.chat.type != message.chat.GROUP:
        return str(message.message_id)
    files = [file.file_unique_id for _, file, _ in _files(message, own=True)]
    return hashlib.sha256(repr((message.date.timestamp(), _words(message), files)).encode()).hexdigest()[:20]


def _borrowed(message: telegram.Message) -> bool:
    """Whether someone else wrote it. What an inline bot such as @wiki writes is sent in the owner's name."""
    return bool(message.forward_origin or message.via_bot)


def _words(message: telegram.Message) -> str:
    """Its text or caption, with the addresses that hide behind words."""
    text = message.text or message.caption or ""
    links = [entity.url for entity in (*message.entities, *message.caption_entities) if entity.url]
    return "\n".join([text, *links]).strip()


def _files(message: telegram.Message, *, own: bool) -> Iterator[tuple[str, _File, Form]]:
    if message.photo:
        yield "photo.jpg", message.photo[-1], Form.FILE
    if note := message.voice or message.video_note:
        yield "the voice note", note, Form.VOICE if own else Form.AUDIO
    if file := message.audio or message.document or message.video:
        audio = message.audio or (file.mime_type or "").startswith("audio/")
        yield file.file_name or "the file", file, Form.AUDIO if audio else Form.FILE


def _attachments(bot: Bot, message: telegram.Message, *, own: bool) -> Iterator[Attachment]:
    if _borrowed(message):
        yield quotes.forwarded(_words(message))
    for name, file, form in _files(message, own=own and not _borrowed(message)):
        # A file's id works only for the bot that got it.
        yield Attachment(name, f"{bot.agent} {file.file_id}", file.file_size or 0, form)
    for other in filter(
        None, (message.sticker, message.location, message.contact, message.poll, message.dice)
    ):
        yield quotes.sent(type(other).__name__.lower(), _described(other))


def _quoted(bot: Bot, message: telegram.Message, post: Post | None) -> Iterator[Attachment]:
    """What a reply points at. The prompt shows a turn's own posts by itself, but not a selection of one."""
    earlier, ours = message.reply_to_message, bool(post and post.job)
    if earlier and earlier.forum_topic_created:
        return
    owners = bool(earlier and earlier.from_user == message.from_user and not _borrowed(earlier))
    if message.quote:
        # A card may show a repository's text, which its turn never read.
        yield quotes.replied_to(message.quote.text, labelled=(ours and not (post and post.card)) or owners)
    elif earlier and _words(earlier) and not (ours or _borrowed(earlier)):
        yield quotes.replied_to(_words(earlier), labelled=owners)
    if earlier and not ours:
        yield from _attachments(bot, earlier, own=False)


def _described(thing: telegram.TelegramObject) -> str:
    return str(thing.emoji) if isinstance(thing, telegram.Sticker) else thing.to_json()


async def _react(bot: Bot, message: telegram.Message, emoji: str) -> None:
    # Too short to notice, and long enough for the prompt to reach the model first.
    await asyncio.sleep(0.05)
    # The answer follows either way.
    with suppress(Fixable, Retryable), bot.acting("react") as client:
        await client.set_message_reaction(message.chat_id, message.message_id, emoji)


async def _answer(bot: Bot, query_id: str, refusal: str | None) -> None:
    # A press made while the daemon was down is too old to answer, and still counts.
    with suppress(Fixable, Retryable), bot.acting("answer a button") as client:
        await client.answer_callback_query(query_id, refusal)
