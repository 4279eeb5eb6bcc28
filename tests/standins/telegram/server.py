"""The stand-in as a test drives it: an owner, a stranger and any number of bots and groups."""

import re
import time
from http import HTTPStatus

from aiohttp import web

from ..faults import Faults
from ..serving import serve
from . import limits, payloads
from .limits import Refusal
from .methods import METHODS, Call
from .world import Bot, Chat, File, Message, Tap, User, units


class Telegram(Faults):
    """Nothing here waits for a client: what is said while nobody polls stays in `bot.pending`."""

    def __init__(self):
        super().__init__()
        self.base_url = None
        self.base_file_url = None

        self.rate_limits = False
        self.acknowledge_window = 15

        self.limited = 0
        self.requests = []  # (bot name, method)
        self.unknown = []  # (method, what was wrong)

        self.owner_id, self.stranger_id = 5_000_000_001, 5_000_000_002
        people = User("owner", self.owner_id), User("stranger", self.stranger_id)
        self.users = {user.id: user for user in people}
        self.bots = {}
        self.groups = {}  # By id.
        self.taps = {}  # By id.
        self.stopped = False
        self._dms = {}
        self._runner = None

    async def start(self):
        # Well above Telegram's limit, so that the refusal is Telegram's and not aiohttp's.
        app = web.Application(middlewares=[self.middleware], client_max_size=4 * limits.MAX_UPLOAD)
        app.router.add_post("/bot{token}/{method}", self._call)
        app.router.add_get("/file/bot{token}/{path:.+}", self._download)
        self.stopped = False
        self._runner, port = await serve(app, shutdown_timeout=0.2)
        origin = f"http://127.0.0.1:{port}"
        self.base_url, self.base_file_url = f"{origin}/bot", f"{origin}/file/bot"

    async def stop(self):
        self.stopped = True
        self.release_all()
        for bot in self.bots.values():
            bot.wake()
        if self._runner:
            runner, self._runner = self._runner, None
            await runner.cleanup()

    def fail(self, method, path_regex, status=500, after=False, times=1, headers=None, body=None):
        if body is None and status is not None:
            body = (limits.flood(1) if status == 429 else Refusal(status, HTTPStatus(status).phrase)).body
        return super().fail(method, path_regex, status, after, times, headers, body)

    def add_bot(self, name):
        bot = self.bots[name] = Bot(name, 7_000_000_001 + len(self.bots))
        return bot

    def add_group(self, name, supergroup=False):
        id = -(1_002_000_000_001 if supergroup else 4_000_000_001) - len(self.groups)
        group = self.groups[id] = Chat(id, "supergroup" if supergroup else "group", name)
        return group

    def add_topic(self, group):
        """A topic is known by the service message that opened it."""
        assert group.type == "supergroup", "Only a supergroup can be a forum"
        opening = Message(group, self.users[self.owner_id])
        group.topics[opening.id] = opening.topic = opening
        return opening

    def dm(self, bot_name, user_id=None):
        """The bot's private chat with that user, by default the owner."""
        bot, user = pair = self.bots[bot_name], self.users[user_id or self.owner_id]
        if pair not in self._dms:
            self._dms[pair] = Chat(user.id, "private", user.name, bot, user)
        return self._dms[pair]

    async def say(
        self,
        chat,
        text="",
        author=None,
        reply_to=None,
        quote=None,
        files=(),
        voice=None,
        forwarded=False,
        album=None,
        via_bot=False,
        topic=None,
        anonymous=False,
    ):
        """Post as a person, given by id. `quote` is part of `reply_to`, and `album` a media_group_id."""
        attached = [
            File("photo" if name.endswith(".jpg") else "document", name, data) for name, data in files
        ]
        if voice is not None:
            attached.append(File("voice", "voice.ogg", voice))
        assert len(attached) <= 1, "A message holds one file; an album is several messages"
        assert attached or text.strip(), "The app sends no blank message"
        assert units(text) <= limits.MAX_TEXT, "The app sends a longer text as several messages"
        assert not reply_to or reply_to.chat is chat, f"{reply_to} is in another chat"
        assert not quote or (reply_to and quote in reply_to.content), f"{quote!r} is not in {reply_to}"

        message = Message(chat, self._person(chat, author), attached[0] if attached else None, reply_to)
        message.quote, message.forwarded, message.album = quote, forwarded, album
        message.via_bot, message.topic, message.anonymous = via_bot, topic, anonymous
        message.write(text, payloads.typed_entities(text))
        chat.messages.append(message)
        self._publish("message", message)
        return message

    async def edit(self, message, text=None):
        """A person's edit or, with no text, the same update as a reaction can bring."""
        if text is not None:
            message.write(text, payloads.typed_entities(text))
        self._publish("edited_message", message, edit_date=int(time.time()))

    def upgrade(self, group, announced=True):
        """Returns the supergroup that it becomes. A bot that was away for a day hears nothing of it."""
        new = group.became = self.add_group(group.name, supergroup=True)
        for chat, news in (
            (new, {"migrate_from_chat_id": group.id}),
            (group, {"migrate_to_chat_id": new.id}),
        ):
            service = Message(chat, self.users[self.owner_id])
            service.anonymous = chat is new
            for bot in self.bots.values() if announced else ():
                bot.deliver("message", payloads.message(bot, service) | news)
        return new

    def _publish(self, kind, message, **extra):
        chat = message.chat
        for bot in [chat.bot] if chat.bot else self.bots.values():
            if chat.bot or not bot.privacy or aimed_at(bot, message):
                bot.deliver(kind, payloads.message(bot, message) | extra)

    async def press(self, message, button, user=None):
        """Press the button with that label, or a Button saved earlier, like a tap that beat an edit."""
        if isinstance(button, str):
            matches = [each for each in message.buttons if each.label == button]
            assert len(matches) == 1, f"Not exactly one {button!r} in {message.buttons}"
            assert not message.deleted, f"{message} is deleted"
            [button] = matches
        assert button.data, f"{button} sends no callback query"
        bot, person = message.user, self._person(message.chat, user)
        tap = Tap(str(9_000_000_001 + len(self.taps)), bot)
        self.taps[tap.id] = tap
        source = payloads.message(bot, message)
        if message.deleted:
            source = {"message_id": source["message_id"], "chat": source["chat"], "date": 0}
        query = {"id": tap.id, "from": payloads.user(person), "chat_instance": str(message.chat.id)}
        bot.deliver("callback_query", query | {"message": source, "data": button.data})
        return tap

    def _person(self, chat, id):
        person = self.users[id] if id else chat.user or self.users[self.owner_id]
        assert chat.user in (None, person), f"{chat} is someone else's"
        return person

    def _caller(self, request):
        return next((bot for bot in self.bots.values() if bot.token == request.match_info["token"]), None)

    async def _call(self, request):
        bot, name, form = self._caller(request), request.match_info["method"], await read_form(request)
        self.requests.append((bot and bot.name, name))
        try:
            if not bot or bot.revoked:
                raise Refusal(401, "Unauthorized")
            if name.lower() not in METHODS:
                self.unknown.append((name, "unknown method"))
                raise Refusal(404, "Not Found")
            if "parse_mode" in form:
                self.unknown.append((name, "parse_mode"))
                raise limits.bad("the stand-in takes entities, never parse_mode")
            result = await METHODS[name.lower()](Call(self, bot, request, form))
        except Refusal as refusal:
            return web.json_response(refusal.body, status=refusal.status)
        return web.json_response({"ok": True, "result": result})

    async def _download(self, request):
        bot = self._caller(request)
        self.requests.append((bot and bot.name, "download"))
        if not bot or bot.revoked or not (file := bot.downloads.get(request.match_info["path"])):
            return web.json_response(Refusal(404, "Not Found").body, status=404)
        return web.Response(body=file.data)


async def read_form(request):
    """As `request.post()`, which finds an upload gone once a hold or a fault has read the body."""
    if request.content_type != "multipart/form-data":
        return dict(await request.post())
    boundary = request.headers["Content-Type"].partition("boundary=")[2].encode()
    form = {}
    for part in (b"\r\n" + await request.read()).split(b"\r\n--" + boundary)[1:-1]:
        headers, _, data = part.partition(b"\r\n\r\n")
        given = dict(re.findall(r'; (name|filename)="([^"]*)"', headers.decode()))
        form[given["name"]] = (given["filename"], data) if "filename" in given else data.decode()
    return form


def aimed_at(bot, message):
    """Privacy mode's rule. A plain @mention does not pass it."""
    if message.reply_to and isinstance(message.reply_to.user, Bot):
        return message.reply_to.user is bot
    command = re.match(r"/\w+(?:@(\w+))?", message.content)
    if not command:
        return False
    if command[1]:
        return command[1].lower() == bot.username.lower()
    speakers = [each.user for each in message.chat.messages if isinstance(each.user, Bot)]
    return speakers[-1:] == [bot]
