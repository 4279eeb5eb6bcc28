"""The steps, in order."""

import asyncio
import sys
from functools import partial

from pydantic import ValidationError

from neural_bridge.children import Children
from neural_bridge.config import CheckIns, GitHub
from neural_bridge.engine import login, plugin
from neural_bridge.errors import Fixable, Retryable
from neural_bridge.github import access
from neural_bridge.github.client import Client
from neural_bridge.home import Home
from neural_bridge.markdown import as_id
from neural_bridge.schema import Schema
from neural_bridge.service import control
from neural_bridge.setup import importing
from neural_bridge.setup.bots import Bots
from neural_bridge.setup.session import Flags, Session
from neural_bridge.store import Store

_WHERE_TOKENS_ARE = """
The team needs one bot, on either platform.
  Discord:  https://discord.com/developers/applications > New Application > Bot > Reset Token
  Telegram: send /newbot to https://t.me/BotFather
"""
_CHECK_INS = {"morning": "07:30", "evening": "18:00"}


def run(home: Home, flags: Flags) -> bool:
    """Returns whether the owner wants the daemon in this terminal. Raises Fixable with what is left to do."""
    session = Session(home, flags)
    # A flag with a mistake stops it before anything has changed.
    agents = [session.roster.get(as_id(agent)).id for agent in flags.bots]
    repos = [_checked(GitHub, "repos", repo)[0] for repo in flags.repos]
    times = {when: _time(when, given) for when in _CHECK_INS if (given := getattr(flags, when))}
    if flags.guild:
        before = session.settings.discord
        if before.owner_only and before.guild_id not in (None, flags.guild):
            # That was said of another server.
            session.put("discord", "owner_only", False)
            session.say("💡 `owner_only` is off for the new server, unless you give `--owner-only`.")
        session.put("discord", "guild_id", flags.guild)
    for platform, owner in (("discord", flags.discord_owner), ("telegram", flags.telegram_owner)):
        if owner:
            session.add(platform, "owner_ids", owner)
    bots = Bots(session)
    if flags.earlier:
        importing.take(session, bots, flags.earlier)
    with session.step():
        _claude(session)
    _first_bots(session, bots, agents)
    for step in (
        _owner_only,
        partial(_github, repos=repos),
        partial(_further_bots, bots=bots),
        partial(_check_ins, times=times),
        _plugin,
        _service,
    ):
        with session.step():
            step(session)
    return _finish(session)


def _checked(schema: type[Schema], key: str, text: str) -> tuple[str, ...]:
    try:
        value = getattr(schema.model_validate({key: text}), key)
    except ValidationError as invalid:
        raise Fixable(invalid.errors()[0]["msg"].removeprefix("Value error, ")) from invalid
    if value == ():
        raise Fixable(f"`{text}` is empty. Give a value.")
    return value if isinstance(value, tuple) else (f"{value:%H:%M}",)


def _time(when: str, text: str) -> str:
    return _checked(CheckIns, when, text)[0]


def _claude(session: Session) -> None:
    if not asyncio.run(login.has_credentials(session.settings.claude.auth)) and not (
        session.confirm("Claude is not logged in. Log in now?", default=True) and login.log_in()
    ):
        raise Fixable(login.NO_LOGIN)
    session.say("✅ Claude has a login or a key.")


def _first_bots(session: Session, bots: Bots, agents: list[str]) -> None:
    for agent in agents:
        with session.step(f"{agent}'s bot"):
            if session.flags.interactive:
                _ask_for_token(session, bots, agent)
            elif not sys.stdin.isatty() and (line := sys.stdin.readline().strip()):
                bots.add(agent, line)
            else:
                raise Fixable("No token came. Pipe in one line for each `--bot`.")
    # The default agent's bot first, so that it is the one offered for a first answer.
    default = session.settings.default_agent
    for (platform, agent), token in sorted(bots.known.items(), key=lambda item: item[0][1] != default):
        if (platform, agent) not in bots.done:
            with session.step(f"{agent}'s {platform.title()} bot"):
                try:
                    bots.connect(platform, agent, token.value)
                except Fixable as problem:
                    if session.flags.interactive:
                        session.say(f"❌ {agent}'s bot: {problem}")
                    if not _ask_for_token(session, bots, agent):
                        raise
    if not bots.known and session.flags.interactive:
        session.say(_WHERE_TOKENS_ARE)
        _ask_for_token(session, bots, default)


def _ask_for_token(session: Session, bots: Bots, agent: str) -> bool:
    question = f"Paste the token for {session.roster.name(agent)} (it stays hidden; Enter skips)"
    return session.ask_until(question, partial(bots.add, agent), secret=True)


def _owner_only(session: Session) -> None:
    given = session.flags.owner_only
    unasked = session.settings.discord.guild_id and not session.is_set("discord", "owner_only")
    if given is None and not (unasked and session.flags.interactive):
        return
    question = (
        "\nIn a server that nobody else reads, agents may show your calendar, notes and direct messages.\n"
        f"Are you the only person who reads {session.server}?"
    )
    session.put("discord", "owner_only", session.confirm(question, given, default=False))


def _github(session: Session, repos: list[str]) -> None:
    def take(answer: str) -> None:
        for repo in _checked(GitHub, "repos", answer):
            client = Client([repo], None, Children(Store(session.home.database).children))
            try:
                asyncio.run(access.check(client, repo))
            except access.NoSuchRepository:
                raise
            except (Fixable, Retryable) as problem:
                # The name may well be right, so it is kept for when gh works.
                session.unfinished.append(f"GitHub: {problem}")
                session.say(f"⚠️ {repo} is saved, but the team cannot work in it yet. {problem}")
            else:
                session.say(f"✅ The team may work in {repo}.")
            session.add("github", "repos", repo)

    for repo in repos:
        with session.step("GitHub"):
            take(repo)
    if not (repos or session.settings.github.repos):
        session.ask_until("\nA GitHub repository for the team's issues, as owner/name (Enter skips)", take)


def _further_bots(session: Session, bots: Bots) -> None:
    def take(answer: str) -> None:
        _ask_for_token(session, bots, session.roster.get(as_id(answer)).id)

    if bots.known and session.flags.interactive:
        session.say(
            "\nOne bot speaks for the whole team. An agent needs its own only for direct messages.\n"
            f"The agents: {', '.join(session.roster.ids())}."
        )
        while session.ask_until("Add a Discord or Telegram bot for which agent? (Enter skips)", take):
            pass


def _check_ins(session: Session, times: dict[str, str]) -> None:
    def take(when: str, answer: str) -> None:
        times[when] = _time(when, answer)

    unset = not (times or session.settings.check_ins.model_fields_set)
    if (
        unset
        and session.hints
        and session.confirm("\nShould Luna check in with you each day?", default=False)
    ):
        for when, usual in _CHECK_INS.items():
            question = f"At what time in the {when}? (such as {usual}; Enter for none)"
            session.ask_until(question, partial(take, when))
    for when, time in times.items():
        session.put("check_ins", when, time)
        session.say(f"✅ The {when} check-in is at {time}, {session.settings.owner.zone} time.")


def _plugin(session: Session) -> None:
    given = session.flags.plugin
    if not (given or (given is None and session.flags.interactive)) or plugin.is_installed():
        return
    question = (
        "\nThe plugin brings the specialists to your own Claude Code, and lets the team recall what you\n"
        "type there. Install it?"
    )
    if session.confirm(question, given, default=False):
        plugin.install()
        session.say("✅ The plugin is installed.")


def _service(session: Session) -> None:
    given, manager = session.flags.service, control.manager_for(session.home)
    if given is None and manager.path.exists():
        stale = session.changed or control.unshared(session.home, session.settings)
        if control.daemon_lock(session.home).taken():
            given = bool(stale) and session.confirm("\nRestart the service with these changes?", default=True)
        else:
            given = session.confirm("\nThe service is not running. Start it?", default=True)
    elif given is None and not session.hints:
        return
    if session.confirm("\nKeep the team running in the background, from each login?", given, default=True):
        for line in control.install(manager):
            session.say(line if line.startswith("⚠") else f"✅ {line}")
        session.changed = False


def _finish(session: Session) -> bool:
    running = control.daemon_lock(session.home).taken()
    if running and session.changed:
        session.say("\n💡 The daemon that is running takes these changes when you restart it.")
    if session.unfinished:
        for hint in session.hints.values() if running else ():
            session.say(f"💡 {hint}")
        raise Fixable("\n".join(["\nStill to do:", *(f"- {each}" for each in session.unfinished)]))
    if not session.hints:
        session.say("\nWith no bot, the team works in the terminal: run `neural-bridge`.")
        session.say("To add one from a script, pipe its token to `neural-bridge setup --bot AGENT`.")
        return False
    # A daemon in this terminal would keep the service from starting.
    service = control.installed(session.home)
    here = not (running or service) and session.confirm("\nRun the team in this terminal now?", default=True)
    command = "service restart" if service else "run"
    start = "" if running or here else f" Start it with `neural-bridge {command}`."
    session.say(
        "\n".join([f"\nThe team is set up.{start}", *(f"  {hint}" for hint in session.hints.values())])
    )
    return here
