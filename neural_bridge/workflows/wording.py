"""What workflows ask of agents, kept in briefs/, and the little that their forms and posts share."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from string import Template
from typing import Annotated

from pydantic import Field, WithJsonSchema

from neural_bridge.core.flow import Flow

Label = Annotated[str, Field(pattern=r"^\w.{0,49}$")]


def brief(name: str, **values: object) -> str:
    return (
        Template((Path(__file__).parent / "briefs" / f"{name}.md").read_text("utf-8"))
        .substitute(values)
        .strip()
    )


def one_of(choices: Iterable[str]) -> WithJsonSchema:
    """The CLI holds the model to it."""
    return WithJsonSchema({"type": "string", "enum": list(choices)})


def bullets(title: str, items: Sequence[str]) -> str:
    """A section to append, or nothing."""
    return (
        "\n".join([f"\n\n**{title}**", *(f"- {' '.join(item.split())}" for item in items)]) if items else ""
    )


async def destination(flow: Flow, repo: str) -> str:
    """A repository as a card names it, with the warning that a reply's card would give."""
    exposed = flow.labels.private and await flow.services.github.is_public(repo)
    return f"`{repo}`" + ", which is public, though this drew on private material" * exposed
