"""Cron in the owner's zone. A time that a change of the clocks skips or repeats fires once."""

from cronsim import CronSim, CronSimError

from neural_bridge.config import Owner
from neural_bridge.errors import Fixable
from neural_bridge.markdown import literal


def next_time(cron: str, after: float, owner: Owner) -> float:
    try:
        # In the repeated hour, a time that has passed can read as still to come.
        return next(at for time in CronSim(cron, owner.local(after)) if (at := time.timestamp()) > after)
    except (CronSimError, StopIteration) as error:
        raise Fixable(f"{literal(cron)} is not a cron expression that ever fires.") from error


def in_words(cron: str) -> str:
    words = CronSim(cron, Owner().local(0)).explain()
    return words[0].lower() + words[1:]


def day_and_time(moment: float, owner: Owner) -> str:
    local = owner.local(moment)
    return f"{local:%a} {local.day} {local:%b %Y, %H:%M}"
