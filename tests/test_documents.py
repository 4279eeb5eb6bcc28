"""Each kind of file is read right, or refused with a reason."""

import io
import random
import subprocess
import sys
from datetime import date
from email import message_from_bytes, policy

import pytest

from neural_bridge import documents
from neural_bridge.children import Children
from neural_bridge.documents import MAX_BYTES, MAX_CHARACTERS, Document, limits
from neural_bridge.errors import Fixable
from neural_bridge.store import Store
from tests import samples

TEXT = "Café at 3 € — 회의 😀\nsecond line\n"
OLD_OFFICE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1".ljust(1024, b"\0")


@pytest.fixture
def read(tmp_path):
    store = Store(tmp_path / "store.db")

    async def read(name, data):
        (tmp_path / "download").write_bytes(data)
        return await documents.read(tmp_path / "download", name, Children(store.children))

    yield read
    assert store.children.all() == {}


@pytest.fixture
def refusal(read):
    async def refusal(name, data):
        with pytest.raises(Fixable) as caught:
            await read(name, data)
        sentence = str(caught.value)
        assert name not in sentence and ", so " in sentence and sentence.index(".") == len(sentence) - 1
        return sentence

    return refusal


def python(code):
    return subprocess.run([sys.executable, "-c", code], env={}, capture_output=True, text=True, timeout=30)


@pytest.mark.parametrize("kind", ["png", "jpeg", "gif", "webp"])
async def test_a_picture_is_told_by_its_content_and_must_be_whole(read, refusal, kind):
    data = samples.image(kind)
    assert await read("notes.docx", data) == Document("", f"image/{kind}")
    assert "damaged" in await refusal(f"cut.{kind}", data[:-40])


async def test_a_huge_picture_is_refused_before_it_is_decoded(refusal):
    assert "megapixels" in await refusal("a.gif", b"GIF89a\xff\xff\xff\xff" + samples.image("gif")[10:])


async def test_a_pdf_must_be_whole_open_and_short_enough(read, refusal):
    pypdf = pytest.importorskip("pypdf")
    assert pypdf.PdfReader(io.BytesIO(samples.pdf("a (b)")), strict=True).pages[0].extract_text() == "a (b)"
    assert await read("scan", samples.pdf("hi", pages=100)) == Document("", "application/pdf")
    assert "101 pages" in await refusal("a.pdf", samples.pdf("hi", pages=101))
    assert "damaged" in await refusal("a.pdf", samples.pdf("hi")[:300])
    for password in "secret", "":
        writer, file = pypdf.PdfWriter(clone_from=io.BytesIO(samples.pdf("hi"))), io.BytesIO()
        writer.encrypt(password, "owner")
        writer.write(file)
        assert "password" in await refusal("a.pdf", file.getvalue())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
async def test_text_reads_the_same_however_it_was_saved(read, encoding):
    for ending in "\n", "\r\n", "\r":
        text = "\ufeff" * (encoding == "utf-16-be") + TEXT.replace("\n", ending)
        assert await read("Makefile", text.encode(encoding)) == Document(TEXT)


async def test_awkward_text_is_not_mistaken_for_something_else(read):
    for text in "é", "# coding: latin-1\né", "\x1b[31mé\x1b[0m" * 9, "BMW\n", "PK is a key", "😀" * 150_000:
        assert (await read("a.log", text.encode())).text == text


async def test_word_and_powerpoint_give_markdown(read):
    assert await read("A.DOCX", samples.docx("Café & 회의\nTwo")) == Document("Café & 회의\n\nTwo")
    assert "<!-- Slide number: 2 -->\n# Two" in (await read("a.Pptx", samples.pptx("One\nTwo"))).text


async def test_a_workbook_keeps_its_values_exact(read):
    rows = [["zip", "sum", "day"], ["00501", 12345678.91, date(2026, 1, 5)], [], ["NA", None, "a|b"]]
    assert (await read("a.xlsx", samples.xlsx(rows))).text.splitlines() == [
        "## Sheet",
        "| zip | sum | day |",
        "| --- | --- | --- |",
        "| 00501 | 12345678.91 | 2026-01-05 |",
        "| NA |  | a\\|b |",
    ]


async def test_an_email_gives_its_headers_body_and_the_names_of_its_attachments(read):
    data = samples.eml("Café", "At three €.", attachments=[("menü.pdf", b"%PDF")])
    assert (await read("a.EML", b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"))).text == (
        "From: sender@example.com\nTo: owner@example.com\nDate: Mon, 05 Jan 2026 09:30:00 +0000\n"
        "Subject: Café\nAttachments (not read): menü.pdf\n\nAt three €."
    )
    raw = "From: Café <a@example.com>\nSubject: 회의\n\nAt three €."
    assert (await read("a.eml", raw.encode())).text == raw


async def test_an_emails_body_is_found_wherever_it_is(read):
    markup = "<style>p {}</style><p>At <b>three</b></p>"
    assert (await read("a.eml", samples.eml("Hi", markup, "html"))).text.endswith("Hi\n\nAt **three**")
    for plain, shown in ("Plain", "Plain"), ("", "At **three**"):
        message = message_from_bytes(samples.eml("Hi", plain), policy=policy.default)
        message.add_alternative(markup, subtype="html")
        message.add_attachment(samples.png(), "image", "png", filename="a.png", disposition="inline")
        message.add_attachment("The rest", disposition="inline")
        assert (await read("a.eml", message.as_bytes())).text.endswith(f"a.png\n\n{shown}\n\nThe rest")


UNREADABLE = {
    "empty.txt": (lambda: b"", "empty"),
    "blank.txt": (lambda: b" \r\n", "no text"),
    "big.png": (lambda: samples.png().ljust(MAX_BYTES + 1), "20 MB"),
    "long.txt": (lambda: b"x" * (MAX_CHARACTERS + 1), "150,000"),
    "longer.txt": (lambda: b"x" * 10**7, "150,000"),
    "noise.bin": (lambda: random.Random(0).randbytes(4096), "binary"),
    "zeros.bin": (lambda: bytes(4096), "binary"),
    "cyrillic.txt": (lambda: "Привет, как дела? Это файл.".encode("cp1251"), "UTF-8"),
    "western.csv": (lambda: "piñata;£5".encode("cp1252"), "UTF-8"),
    "files.zip": (lambda: samples.zipped({"a.txt": "a"}), "archive"),
    "a.odt": (lambda: samples.docx("a"), "export it"),
    "clip.mp4": (lambda: b"\0\0\0\x18ftypmp42" + bytes(99), "video"),
    "photo.jpg": (lambda: b"\0\0\0\x18ftypheic" + bytes(99), "JPEG or PNG"),
    "old.doc": (lambda: OLD_OFFICE, "old Office"),
    "locked.xlsx": (lambda: OLD_OFFICE + "EncryptedPackage".encode("utf-16-le"), "password"),
    "page.pdf": (lambda: b"<html>Not found</html>", "damaged"),
    "cut.docx": (lambda: samples.docx("a")[:-50], "damaged"),
    "word.xlsx": (lambda: samples.docx("a"), "damaged"),
    "blank.xlsx": (lambda: samples.xlsx([]), "no text"),
    "long.docx": (lambda: samples.docx("word\n" * 50_000), "150,000"),
    "long.xlsx": (lambda: samples.xlsx([["x" * 1000]] * 200), "150,000"),
    "packed.pptx": (lambda: samples.zipped({"a": bytes(limits.MAX_UNPACKED_BYTES + 1)}), "100 MB"),
    "notes.eml": (lambda: b"no headers here", "damaged"),
    "long.eml": (lambda: samples.eml("Hi", "word\n" * 50_000), "150,000"),
    "tags.eml": (lambda: samples.eml("Hi", "<p>word</p>\n" * 50_000, "html"), "too long"),
    "locked.eml": (lambda: b"Subject: Hi\nContent-Type: application/pkcs7-mime\n\nAAAA", "encrypted"),
}


@pytest.mark.parametrize("name", UNREADABLE)
async def test_what_cannot_be_read_is_refused_with_its_reason(refusal, name):
    make, reason = UNREADABLE[name]
    assert reason in await refusal(name, make())


async def test_a_slow_conversion_is_ended(refusal, monkeypatch):
    monkeypatch.setattr(limits, "MAX_SECONDS", 0)
    assert "seconds" in await refusal("a.docx", samples.docx("a"))


def test_the_package_loads_no_parser_and_the_child_no_model():
    loaded = "; import sys; print([name for name in {} if sys.modules.get(name)])".format
    parsers = ["PIL", "charset_normalizer", "markitdown", "openpyxl", "pypdf"]
    assert python("import neural_bridge.documents" + loaded(parsers)).stdout == "[]\n"
    convert = "from neural_bridge.documents import office; office.from_html('a')"
    assert python(convert + loaded(["onnxruntime", "pandas"])).stdout == "[]\n"


def test_the_child_cannot_connect(tmp_path):
    (tmp_path / "a").write_bytes(samples.png())
    done = python(
        "import socket; from neural_bridge.documents import child;"
        "server = socket.create_server(('127.0.0.1', 0));"
        f"child.main('png', {str(tmp_path / 'a')!r});"
        "socket.socket().connect(server.getsockname())"
    )
    assert "PermissionError: A document is read without the network." in done.stderr
