"""A backup is a plain zip file of the home, with a manifest."""

from typing import Literal

from pydantic import BaseModel

MANIFEST = "neural-bridge-backup.json"


class Manifest(BaseModel):
    format: Literal[1]
    home: str
    at: float
