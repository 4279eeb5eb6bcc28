"""Checks of the login, and the one real turn."""

import json
import os

from neural_bridge.doctor.findings import Findings, Patient, State
from neural_bridge.engine import login
from neural_bridge.errors import Fixable, UsageLimit
from neural_bridge.loading import load
from neural_bridge.markdown import literal

# A model may send this many characters at once.
_ONE_PIECE = 200


async def account(patient: Patient) -> Findings:
    env = await login.claude_environment(patient.settings.claude.auth)
    argv = [str(login.cli_path()), "auth", "status"]
    result = await patient.children.run(argv, env, patient.folder, timeout=30)
    if keys := [key for key in login.KEYS if env.get(key)]:
        pays = f"The key in {keys[0]} pays, by the token."
    elif result.code:
        raise Fixable(login.NO_LOGIN)
    else:
        status = json.loads(result.stdout)
        about = ", ".join(literal(status[key]) for key in ("email", "subscriptionType") if status.get(key))
        pays = f"Your login{f' ({about})' * bool(about)} pays."
        pays += " The API key is not used." * any(map(os.environ.get, login.KEYS))
    yield State.OK, f"{pays} Only a turn, as in `doctor --live`, shows that it is still good."


async def live(patient: Patient) -> Findings:
    await load("neural_bridge.engine.trial")
    from neural_bridge.engine import trial

    env = await login.claude_environment(patient.settings.claude.auth)
    model = patient.roster.get(patient.settings.default_agent).model
    try:
        outcome = await trial.run(patient.home, model, env, patient.children)
    except UsageLimit as limit:
        until = patient.settings.owner.local(limit.resets_at)
        raise Fixable(f"{limit} Try again after {until:%a %H:%M}.") from limit
    reinstall = "Reinstall Neural Bridge, so that it has the `claude` that it was tested with."
    yield State.OK, f"{model} answered, with no shell and no tool but those granted."
    if outcome.escapes:
        yield State.FAIL, f"The model could {' and '.join(outcome.escapes)}. Stop the daemon. {reinstall}"
    elif outcome.untried:
        yield (
            State.WARN,
            f"Not proven: the model did not try to {' or '.join(outcome.untried)}. Run it again.",
        )
    elif not outcome.drafted:
        yield (
            State.FAIL,
            f"The model could not write a draft. Check that {patient.home.workspace} is writable.",
        )
    else:
        yield State.OK, "It wrote a draft, and was kept from reading elsewhere and from writing in the wiki."
    if outcome.pieces > 1:
        yield (
            State.OK,
            f"Its text came in {outcome.pieces} pieces, the first after {outcome.first_text:.1f} s.",
        )
    elif outcome.characters < _ONE_PIECE:
        yield State.WARN, "Not proven: its answer was too short to show streaming. Run it again."
    else:
        yield State.FAIL, "Its text did not stream. Turn off buffering in any proxy on the way to Claude."
