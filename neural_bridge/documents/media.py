"""Pictures and PDFs go to the model as they are. One that it refuses fails the turn, so they are checked."""

from pathlib import Path

from neural_bridge.documents.limits import DAMAGED, LOCKED, MAX_PAGES, MAX_PIXELS
from neural_bridge.errors import Fixable


def check_image(path: Path, kind: str) -> None:
    """Of an animation only the first frame is checked, which is all that the model sees."""
    from PIL import Image

    Image.MAX_IMAGE_PIXELS = None  # Checked below, with a reason.
    with Image.open(path, formats=[kind]) as image:
        if image.width * image.height > MAX_PIXELS:
            raise Fixable(f"It has more than {MAX_PIXELS // 10**6} megapixels, so send a smaller copy.")
        image.verify()  # The checksums. It leaves the image unusable, and decodes nothing.
    with Image.open(path, formats=[kind]) as image:
        image.draft(None, (1, 1))  # A JPEG is then read to its end at an eighth of its size.
        image.load()


def check_pdf(path: Path) -> None:
    from pypdf import PdfReader

    reader = PdfReader(path)
    if reader.is_encrypted:
        raise Fixable(LOCKED)
    if not reader.pages:
        raise Fixable(DAMAGED)
    if (pages := len(reader.pages)) > MAX_PAGES:
        raise Fixable(f"It has {pages} pages and the most is {MAX_PAGES}, so send the pages that matter.")
