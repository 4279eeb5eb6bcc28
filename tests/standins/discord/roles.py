"""The guild's roles, as a bot lists and creates them."""

from . import payloads
from .call import Refused, check_length

MAX_ROLES = 250


def listing(call):
    if int(call.path["guild"]) != call.d.guild_id:
        raise Refused(10004)
    return payloads.roles(call.d)


def create(call):
    """A role gets everyone's permissions unless told otherwise, and never one that its maker lacks."""
    existing, body = listing(call), call.body()
    name = "new role" if body.get("name") is None else body["name"]
    permissions = payloads.EVERYONE if body.get("permissions") is None else int(body["permissions"])
    if not call.bot.manage_roles or permissions & ~(payloads.EVERYONE | payloads.granted(call.bot)):
        raise Refused(50013)
    check_length("name", name, 0, 100)
    if len(existing) >= MAX_ROLES:
        raise Refused(30005)
    return payloads.role(call.d.add_role(name, permissions, bool(body.get("mentionable"))))
