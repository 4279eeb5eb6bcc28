"""The owner's user-level Claude Code skills. `--restricted` drops them, so they come back as a plugin."""

import os
import re
from pathlib import Path

from neural_bridge.home import Home

PLUGIN = "owner"
_NAME = re.compile(r"[\w][\w.-]*", re.ASCII)


def _source() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude").expanduser() / "skills"


def installed() -> dict[str, Path]:
    """Each skill's real folder, by name."""
    found = sorted(path.parent for path in _source().glob("*/SKILL.md"))
    return {folder.name: folder.resolve() for folder in found if _NAME.fullmatch(folder.name)}


def plugin(home: Home) -> Path:
    """A plugin that holds the skills and nothing else: no hooks, agents or servers."""
    folder = home.run / "skills-plugin"
    link, manifest = folder / "skills", folder / ".claude-plugin" / "plugin.json"
    if not (link.is_symlink() and link.readlink() == _source()):
        manifest.parent.mkdir(parents=True, exist_ok=True)
        manifest.write_text(f'{{"name": "{PLUGIN}"}}')
        link.unlink(missing_ok=True)
        link.symlink_to(_source())
    return folder
