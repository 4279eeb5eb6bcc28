"""Checks of each token, intent and permission. None polls or connects, so a running daemon is undisturbed."""

from functools import partial

from neural_bridge.doctor.findings import Check, Finding, Findings, Patient, State
from neural_bridge.errors import Fixable
from neural_bridge.loading import load
from neural_bridge.tokens import Token, find_tokens

_SETUP = "Run `neural-bridge setup`."


async def checks(patient: Patient) -> dict[str, Check]:
    found: dict[str, Check] = {}
    for platform, check in (("discord", _discord), ("telegram", _telegram)):
        tokens, problems = await find_tokens(platform, patient.roster.addressable())
        found[platform.title()] = partial(_platform, patient, platform, bool(tokens), problems)
        for agent, token in tokens.items():
            # As the daemon chooses who speaks for the agents that have no bot.
            default = patient.settings.default_agent
            speaks = agent == (default if default in tokens else next(iter(tokens)))
            for_others = speaks and any(each not in tokens for each in patient.roster.ids())
            found[f"{platform.title()} {agent}"] = partial(_naming, token, check(patient, token, for_others))
    return found


async def _naming(token: Token, findings: Findings) -> Findings:
    try:
        async for finding in findings:
            yield finding
    except Fixable as problem:
        raise Fixable(f"{problem} The token is `{token.source}`.") from problem


async def _platform(patient: Patient, platform: str, has_bots: bool, problems: list[str]) -> Findings:
    for problem in problems:
        yield State.FAIL, problem
    owners = getattr(patient.settings, platform).owner_ids
    if has_bots and not owners:
        cure = "Mend its section of config.yaml." if platform in patient.config.problems else _SETUP
        yield State.FAIL, f"Nobody is to be obeyed, so its bots do not start. {cure}"
    elif owners and not (has_bots or problems):
        yield State.FAIL, f"It has an owner in config.yaml, but no token is found. {_SETUP}"
    elif not (has_bots or problems):
        yield State.OFF, "No bot. `neural-bridge setup` adds one."


async def _discord(patient: Patient, token: Token, for_others: bool) -> Findings:
    await load("neural_bridge.transports.discord.portal")
    from neural_bridge.transports.discord.portal import portal

    wanted = patient.settings.discord.guild_id
    async with portal(token.value) as bot:
        found: list[Finding] = [(State.FAIL, obstacle) for obstacle in bot.obstacles()]
        invite = bot.invite(wanted, for_others=for_others)
        if not bot.reads_messages:
            found.append((State.FAIL, f"Its Message Content Intent is off. {_SETUP}"))
        if bot.public and not wanted:
            found.append((State.WARN, f"Anyone can add it to a server, and no `guild_id` is set. {_SETUP}"))
        if not (servers := [each for each in await bot.servers() if wanted in (None, each.id)]):
            found.append((State.FAIL, f"It is not in your server. Invite it: {invite}"))
        if len(servers) > 1 and patient.settings.discord.owner_only:
            risk = "`owner_only` lets it show private material in several servers"
            found.append((State.WARN, f"{risk}. Choose one with `neural-bridge setup --guild ID`."))
        for server in servers:
            if server.lacking:
                lacking = ", ".join(server.lacking)
                found.append((State.FAIL, f"In {server.name} it lacks {lacking}. Invite it again: {invite}"))
                continue
            if for_others and (lacking := ", ".join(server.lacking_for_others)):
                loss = "which give agents without a bot their own names and roles"
                found.append((State.WARN, f"It lacks {lacking}, {loss}. Invite it again: {invite}"))
            if not (channels := await bot.channels(server)):
                found.append((State.FAIL, f"It sees no channel in {server.name}. Let its role view one."))
            if limited := [f"{name} ({', '.join(lacks)})" for name, lacks in channels.items() if lacks]:
                state = State.FAIL if len(limited) == len(channels) else State.WARN
                where = "; ".join(limited[:5]) + f" and {len(limited) - 5} more" * (len(limited) > 5)
                found.append((state, f"It lacks permissions in {where}. Allow them where it should answer."))
        fine = f"{bot.name} can read and post in {', '.join(server.name for server in servers)}."
    for finding in found or [(State.OK, fine)]:
        yield finding


async def _telegram(patient: Patient, token: Token, _for_others: bool) -> Findings:
    await load("neural_bridge.transports.telegram.pairing")
    from neural_bridge.transports.telegram.pairing import account

    owners = patient.settings.telegram.owner_ids
    async with account(token.value) as bot:
        if await bot.has_webhook():
            raise Fixable("Another program's webhook takes its messages. Remove it, or make a new bot.")
        if owners and not await bot.may_write_to(owners[0]):
            finding = State.WARN, f"It cannot send you alerts. Open {bot.link} and press Start."
        else:
            groups = "" if bot.hears_groups else " For a Council group, turn off its Group Privacy."
            finding = State.OK, f"{bot.name} is logged in.{groups}"
    yield finding
