"""How a bot answers an interaction: one callback, then the interaction's webhook."""

from .call import Refused, invalid
from .drafts import Draft
from .world import ALLOW_USERS, COMMAND_RESPONSE, EPHEMERAL, LOADING, Message

MESSAGE, DEFERRED_MESSAGE, DEFERRED_UPDATE, UPDATE = 4, 5, 6, 7


class Responses:
    """The channel's permissions do not apply: a muted bot can still answer."""

    def __init__(self, discord):
        self.d = discord

    def acknowledge(self, call):
        tap = self.d.taps.get(call.path["token"])
        if not tap or tap.id != int(call.path["interaction"]):
            raise Refused(10062)
        if tap.acknowledged is not None:
            raise Refused(40060)
        if (age := tap.age) > self.d.acknowledge_window:
            raise Refused(10062)

        body = call.body()
        kind, data = body.get("type"), body.get("data") or {}
        if kind == MESSAGE:
            message = self._create(call, tap, data)
        elif kind == DEFERRED_MESSAGE:
            message = self._blank(tap, (data.get("flags") or 0) & EPHEMERAL | LOADING)
            message.write("")
            self._post(tap, message)
        elif kind == DEFERRED_UPDATE and tap.source:
            message = tap.source
        elif kind == UPDATE and tap.source:
            message = self._update(call, tap.source, data)
        else:
            raise invalid("type", "Not a response that this interaction takes.")
        tap.acknowledged, tap.original = age, message

        if not call.flag("with_response"):
            return None
        interaction = {
            "id": str(tap.id),
            "type": 3 if tap.source else 2,
            "response_message_id": str(message.id),
            "response_message_loading": bool(message.flags & LOADING),
            "response_message_ephemeral": message.ephemeral,
        }
        shown = {"message": call.show(message)} if kind in (MESSAGE, UPDATE) else {}
        return {"interaction": interaction, "resource": {"type": kind, **shown}}

    def follow_up(self, call):
        """The first one after a deferral fills it in, and is ephemeral only if the deferral was."""
        tap = self._tap(call)
        if tap.original.flags & LOADING and not tap.original.deleted:
            return call.show(self._update(call, tap.original, call.body()))
        return call.show(self._create(call, tap, call.body()))

    def fetch(self, call):
        return call.show(self._message(call))

    def edit(self, call):
        return call.show(self._update(call, self._message(call), call.body()))

    def delete(self, call):
        message = self._message(call)
        if message.ephemeral:
            message.deleted = True
        else:
            self.d.remove(message)

    def _tap(self, call):
        tap = self.d.taps.get(call.path["token"])
        if not tap or tap.age > self.d.token_lifetime:
            raise Refused(50027)
        if tap.acknowledged is None or tap.bot.id != int(call.path["application"]):
            raise Refused(10015)
        return tap

    def _message(self, call):
        tap, wanted = self._tap(call), call.path["message"]
        id = tap.original.id if wanted == "@original" else int(wanted)
        for message in tap.original, *tap.messages:
            if message.id == id and not message.deleted:
                return message
        raise Refused(10008)

    def _blank(self, tap, flags):
        source = tap.source
        message = Message(
            self.d.snowflakes.next(),
            tap.channel,
            tap.bot,
            reply_to=source if source and not source.ephemeral else None,
            type=None if source else COMMAND_RESPONSE,
            flags=flags,
        )
        message.tap = tap
        return message

    def _create(self, call, tap, body):
        draft = Draft(call, body, default_mentions=ALLOW_USERS)
        message = self._blank(tap, draft.flags & ~LOADING)
        draft.apply(message)
        self._post(tap, message)
        return message

    def _post(self, tap, message):
        tap.messages.append(message)
        if not message.ephemeral:
            self.d.publish(message)

    def _update(self, call, message, body):
        if message.deleted:
            raise Refused(10008)
        Draft(call, body, editing=message, default_mentions=ALLOW_USERS).apply(message)
        message.flags &= ~LOADING
        if not message.ephemeral:
            self.d.gateway.message_event("MESSAGE_UPDATE", message)
        return message
