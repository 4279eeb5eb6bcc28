"""Memory's model calls. Each has a prompt in prompts/, gets its input as JSON and answers in a form."""

import json
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from neural_bridge.errors import Fixable
from neural_bridge.model.turn import Engine
from neural_bridge.store import Store

_Form = TypeVar("_Form", bound=BaseModel)


def quoted_in(quote: str, source: str) -> bool:
    """Word for word, however the lines break."""
    return bool(quote.strip()) and " ".join(quote.split()) in " ".join(source.split())


class Asker:
    def __init__(self, engine: Engine, store: Store) -> None:
        self._engine = engine
        self._usage = store.usage

    async def ask(self, name: str, form: type[_Form], **given: object) -> _Form:
        system = (Path(__file__).parent / "prompts" / f"{name}.md").read_text("utf-8")
        text = json.dumps(given, ensure_ascii=False)
        answer = await self._engine.extract(name, system, text, json.dumps(form.model_json_schema()))
        self._usage.add(f"memory ({name})", answer.tokens)
        try:
            return form.model_validate(answer.data)
        except ValidationError as invalid:
            raise Fixable(f"The model gave the {name} step no usable answer.") from invalid
