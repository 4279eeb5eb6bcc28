"""`/recall`, `/remember` and `/forget`."""

from dataclasses import replace

from neural_bridge.actions.memory import Forget
from neural_bridge.core.flow import Flow
from neural_bridge.errors import Fixable
from neural_bridge.markdown import fenced
from neural_bridge.model import CLEAN, OWNER

_FOR_A_PHONE = 1_800
_MOST_LINES = 500


async def recall(flow: Flow) -> None:
    memory = flow.services.memory
    await memory.capture.run()
    found = await memory.recall.search(flow.text, _FOR_A_PHONE, private=flow.owner_alone_reads)
    words = [fenced(found.text) if found.text else "I remember nothing about that."]
    if found.withheld:
        words.append(
            f"Matches that drew on outside text: {found.withheld}. An agent can search those for you."
        )
    flow.tell("found", "\n".join(words))


async def remember(flow: Flow) -> None:
    """The owner's own word makes it the team's, even from a direct message."""
    if not flow.text:
        raise Fixable("There were no words to remember.")
    flow.store.entries.add(replace(flow.request, labels=CLEAN), OWNER)
    try:
        await flow.services.memory.capture.run()
    except OSError as error:
        raise Fixable(f"It is kept, but a daily log cannot be written: {error}") from error
    flow.tell("done", "✅ The whole team knows that now.")


async def forget(flow: Flow) -> None:
    matches = list(dict.fromkeys(await flow.services.memory.forgetting.matches(flow.text)))
    if not matches:
        flow.tell("nothing", "No line holds all of those words.")
        return
    if len(matches) > _MOST_LINES:
        raise Fixable(f"{len(matches):,} lines hold those words, and the most is {_MOST_LINES}. Add a word.")
    shown = [match for match in matches if flow.owner_alone_reads or not match.labels.private]
    if len(shown) < len(matches):
        raise Fixable("Some of the lines are private, so they cannot be shown here. Ask in a direct message.")
    for match in shown:
        flow.labels |= match.labels
    listed = "\n".join(map(str, shown))
    question = f"Forget {'this line' if len(shown) == 1 else f'these {len(shown)} lines'} for good?"
    flow.offer("card", question, [Forget(action="forget", words=flow.text, shown=listed)])
