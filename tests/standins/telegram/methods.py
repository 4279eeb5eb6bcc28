"""The Bot API's methods, as one bot calls them."""

import asyncio
import contextlib
import json
import re
import time
from pathlib import PurePath

from telegram.constants import ChatAction, ReactionEmoji

from . import limits, payloads
from .limits import Refusal, bad
from .world import File, Message, Poll, units

CONFLICT = "Conflict: terminated by other getUpdates request; make sure that only one bot instance is running"
NOT_MODIFIED = (
    "message is not modified: specified new message content and reply markup are exactly the same as "
    "a current content and reply markup of the message"
)
UPGRADED = "Bad Request: group chat was upgraded to a supergroup chat"
TOO_OLD = "query is too old and response timeout expired or query ID is invalid"
REACTIONS = {emoji.replace("\ufe0f", "") for emoji in ReactionEmoji}


class Call:
    def __init__(self, telegram, bot, request, form):
        self.telegram, self.bot, self.request, self.form = telegram, bot, request, form

    async def get_me(self):
        return payloads.user(self.bot) | {
            "can_join_groups": True,
            "can_read_all_group_messages": not self.bot.privacy,
            "supports_inline_queries": False,
        }

    async def get_updates(self):
        bot = self.bot
        bot.polls += 1
        if bot.conflict or bot.webhook:
            raise Refusal(409, CONFLICT)
        bot.allowed_updates = self._json("allowed_updates", bot.allowed_updates)
        offset = self._json("offset", 0)
        if offset < 0:
            del bot.pending[:offset]
        # An offset far beyond the last update is ignored, which is how ids can start afresh.
        elif offset <= bot.next_update_id + 10:
            bot.pending[:] = [update for update in bot.pending if update["update_id"] >= offset]

        bot.wake()
        poll = bot.poll = Poll(self.request)
        bot.polled_at = time.monotonic()
        if not bot.pending and not self.telegram.stopped:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(poll.woken.wait(), self._json("timeout", 0))
        if bot.poll is not poll:
            raise Refusal(409, CONFLICT)
        bot.poll = None
        if bot.revoked:
            raise Refusal(401, "Unauthorized")
        if bot.conflict:
            raise Refusal(409, CONFLICT)
        if self.request.transport is not None:
            bot.polled_at = time.monotonic()
        return bot.pending[: min(max(self._json("limit", 100), 1), 100)]

    async def get_webhook_info(self):
        waiting = len(self.bot.pending)
        return {"url": self.bot.webhook, "has_custom_certificate": False, "pending_update_count": waiting}

    async def get_chat(self):
        """A person who has never written to the bot is unknown to it."""
        chat = self._chat()
        if chat.user and not any(message.user is chat.user for message in chat.messages):
            raise bad("chat not found")
        gifts = ("unlimited_gifts", "limited_gifts", "unique_gifts", "premium_subscription")
        return {"id": chat.id, "type": chat.type, "accent_color_id": 0, "max_reaction_count": 11} | {
            "accepted_gift_types": dict.fromkeys((*gifts, "gifts_from_channels"), False)
        }

    async def delete_webhook(self):
        if self._json("drop_pending_updates"):
            self.bot.pending.clear()
        return True

    async def send_message(self):
        return self._send(None, *self._text())

    async def send_document(self):
        return self._send(self._upload("document"), *self._caption())

    async def send_voice(self):
        return self._send(self._upload("voice"), *self._caption())

    async def edit_message_text(self):
        message = self._own_message()
        if message.file:
            raise bad("there is no text in the message to edit")
        (content, entities), keyboard = self._text(), self._keyboard()
        self._spend(message.chat)
        if (content, entities, keyboard) == (message.content, message.entities, message.keyboard):
            raise bad(NOT_MODIFIED)
        message.write(content, entities, self._previews())
        message.keyboard = keyboard
        return payloads.message(self.bot, message)

    async def edit_message_reply_markup(self):
        message, keyboard = self._own_message(), self._keyboard()
        self._spend(message.chat)
        if keyboard == message.keyboard:
            raise bad(NOT_MODIFIED)
        message.keyboard = keyboard
        return payloads.message(self.bot, message)

    async def delete_message(self):
        message = self._message("delete")
        if message.user is not self.bot and message.chat.type != "private":
            raise bad("message can't be deleted")
        message.chat.messages.remove(message)
        message.deleted = True
        return True

    async def send_chat_action(self):
        chat = self._chat()
        if self.form.get("action") not in list(ChatAction):
            raise bad("wrong parameter action in request")
        chat.typing.append((time.monotonic(), self.bot.name))
        return True

    async def set_message_reaction(self):
        message = self._message("react")
        emoji = [reaction.get("emoji", "") for reaction in self._json("reaction", [])]
        if any(each.replace("\ufe0f", "") not in REACTIONS for each in emoji):
            raise bad("REACTION_INVALID")
        if len(emoji) > 1:
            raise bad("REACTIONS_TOO_MANY")
        others = [reaction for reaction in message.reactions if reaction[0] != self.bot.name]
        message.reactions[:] = others + [(self.bot.name, each) for each in emoji]
        return True

    async def answer_callback_query(self):
        tap, text = self.telegram.taps.get(self.form.get("callback_query_id")), self.form.get("text", "")
        if not tap or tap.bot is not self.bot or tap.acknowledged is not None:
            raise bad(TOO_OLD)
        if (waited := time.monotonic() - tap.at) > self.telegram.acknowledge_window:
            raise bad(TOO_OLD)
        if units(text) > 200:
            raise bad("MESSAGE_TOO_LONG")
        tap.acknowledged = waited
        if text:
            tap.private.append(text)
        return True

    async def set_my_commands(self):
        commands = self._json("commands", [])
        if len(commands) > 100:
            raise bad("BOT_COMMANDS_TOO_MUCH")
        for command in commands:
            if not re.fullmatch(r"[a-z0-9_]{1,32}", command["command"]):
                raise bad("BOT_COMMAND_INVALID")
            if not 0 < len(command["description"].strip()) <= 256:
                raise bad("BOT_COMMAND_DESCRIPTION_INVALID")
        self.bot.commands = [command["command"] for command in commands]
        return True

    async def get_file(self):
        file = self.bot.files.get(self.form.get("file_id"))
        if not file:
            raise bad("wrong file_id or the file is temporarily unavailable")
        if len(file.data) > limits.MAX_DOWNLOAD:
            raise bad("file is too big")
        folder = "voice" if file.kind == "voice" else file.kind + "s"
        suffix = ".oga" if file.kind == "voice" else re.sub(r"[^\w.]", "", PurePath(file.name).suffix)
        path = f"{folder}/file_{len(self.bot.downloads)}{suffix}"
        self.bot.downloads[path] = file
        return payloads.file(self.bot, file) | {"file_path": path}

    def _send(self, file, content, entities):
        chat, keyboard, original = self._chat(), self._keyboard(), None
        if reply := self._json("reply_parameters"):
            original = chat.find(self.bot, int(reply["message_id"]))
            if not original and not reply.get("allow_sending_without_reply"):
                raise bad("message to be replied not found")
        if (topic := self._json("message_thread_id")) and topic not in chat.topics:
            raise bad("message thread not found")
        self._spend(chat)
        message = Message(chat, self.bot, file, original)
        message.topic = chat.topics.get(topic)
        message.write(content, entities, previews=not file and self._previews())
        message.keyboard, message.silent = keyboard, self._json("disable_notification", False)
        chat.messages.append(message)
        return payloads.message(self.bot, message)

    def _json(self, name, default=None):
        return json.loads(self.form[name]) if name in self.form else default

    def _text(self):
        return limits.formatted(self.form.get("text", ""), self._json("entities", []))

    def _caption(self):
        return limits.formatted(self.form.get("caption", ""), self._json("caption_entities", []), True)

    def _keyboard(self):
        return limits.keyboard(self._json("reply_markup"))

    def _previews(self):
        return not self._json("link_preview_options", {}).get("is_disabled")

    def _upload(self, kind):
        given = self.form.get(kind)
        if not isinstance(given, tuple):
            if given not in self.bot.files:
                raise bad("wrong file identifier/HTTP URL specified")
            return self.bot.files[given]
        name, data = given
        if not data:
            raise bad("file must be non-empty")
        if len(data) > limits.MAX_UPLOAD:
            raise Refusal(413, "Request Entity Too Large")
        playable = data.startswith((b"OggS", b"ID3", b"\xff")) or data[4:8] == b"ftyp"
        return File(kind if playable else "document", name, data)

    def _chat(self):
        id = self.form.get("chat_id", "")
        id = int(id) if re.fullmatch(r"-?\d+", id) else None
        if id in self.telegram.users:
            return self.telegram.dm(self.bot.name, id)
        if id not in self.telegram.groups:
            raise bad("chat not found")
        if new := self.telegram.groups[id].became:
            raise Refusal(400, UPGRADED, migrate_to_chat_id=new.id)
        return self.telegram.groups[id]

    def _message(self, verb):
        message = self._chat().find(self.bot, self._json("message_id", 0))
        if not message:
            raise bad(f"message to {verb} not found")
        return message

    def _own_message(self):
        message = self._message("edit")
        if message.user is not self.bot:
            raise bad("message can't be edited")
        return message

    def _spend(self, chat):
        if not self.telegram.rate_limits:
            return
        budget = chat.budgets.setdefault(self.bot.name, limits.Budget(group=chat.type != "private"))
        if wait := budget.spend():
            self.telegram.limited += 1
            raise limits.flood(wait)


METHODS = {name.replace("_", ""): method for name, method in vars(Call).items() if not name.startswith("_")}
