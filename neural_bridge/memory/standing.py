"""The short pages that a model is always given: the owner card, the index and an agent's notes."""

import re
from pathlib import Path

from neural_bridge.home import Home
from neural_bridge.markdown import printable, without_front_matter
from neural_bridge.model import CLEAN, Labels

MAX_CHARACTERS = 1_500
"""Of each. Whatever follows is left to recall."""


def notes_path(home: Home, agent: str, labels: Labels = CLEAN) -> Path:
    return (home.private / "agents" if labels.private else home.notes) / agent / "notes.md"


def content(path: Path) -> str:
    """What a page says besides its title and comments."""
    try:
        text = without_front_matter(path.read_text("utf-8-sig", "replace"))
    except FileNotFoundError:
        return ""
    text = re.sub(r"<!--.*?(-->\n?|\Z)", "", text, flags=re.DOTALL).strip()
    return printable(re.sub(r"\A# .*", "", text).strip())


def standing(home: Home, agent: str = "", labels: Labels = CLEAN) -> str:
    """Private notes come only where the turn's `labels` are private anyway, so they cost no tap."""
    pages = {"About the owner": home.owner_card, "The team's wiki": home.index}
    pages |= {"Your notes": notes_path(home, agent)} if agent else {}
    pages |= {"Your private notes": notes_path(home, agent, labels)} if labels.private else {}
    texts = {title: content(path) for title, path in pages.items()}
    return "\n\n".join(f"## {title}\n\n{text[:MAX_CHARACTERS]}" for title, text in texts.items() if text)
