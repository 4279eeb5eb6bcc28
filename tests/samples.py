"""Small real files, made in memory."""

import io
from email.message import EmailMessage
from xml.sax.saxutils import escape
from zipfile import ZIP_DEFLATED, ZipFile

OPEN_XML = "http://schemas.openxmlformats.org"


def _saved(save, *arguments):
    file = io.BytesIO()
    save(file, *arguments)
    return file.getvalue()


def image(format, size=(64, 48)):
    from PIL import Image

    return _saved(Image.radial_gradient("L").resize(size).convert("RGB").save, format)


def png():
    return image("PNG")


def jpeg():
    return image("JPEG")


def pdf(text, pages=1):
    """Each page shows `text`, as far as Helvetica can."""
    shown = text.encode("cp1252", "replace").hex()
    stream = f"BT /F1 12 Tf 72 720 Td <{shown}> Tj ET"
    kids = " ".join(f"{5 + page} 0 R" for page in range(pages))
    resources = "/Resources << /Font << /F1 3 0 R >> >>"
    objects = [
        "<< /Type /Catalog /Pages 2 0 R >>",
        f"<< /Type /Pages /Kids [{kids}] /Count {pages} >>",
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding /WinAnsiEncoding >>",
        f"<< /Length {len(stream)} >>\nstream\n{stream}\nendstream",
        *[f"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 612 792] {resources} /Contents 4 0 R >>"] * pages,
    ]
    body, table, size = "%PDF-1.4\n", "0000000000 65535 f \n", len(objects) + 1
    for number, each in enumerate(objects, 1):
        table += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{each}\nendobj\n"
    trailer = f"trailer\n<< /Size {size} /Root 1 0 R >>\nstartxref\n{len(body)}\n%%EOF\n"
    return f"{body}xref\n0 {size}\n{table}{trailer}".encode()


def zipped(members):
    file = io.BytesIO()
    with ZipFile(file, "w", ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return file.getvalue()


def docx(text):
    """A paragraph for each line."""
    body = "".join(f"<w:p><w:r><w:t>{escape(line)}</w:t></w:r></w:p>" for line in text.splitlines())
    main = "application/vnd.openxmlformats-officedocument.wordprocessingml.document.main+xml"
    return zipped(
        {
            "[Content_Types].xml": f'<Types xmlns="{OPEN_XML}/package/2006/content-types">'
            '<Default Extension="rels" '
            'ContentType="application/vnd.openxmlformats-package.relationships+xml"/>'
            f'<Override PartName="/word/document.xml" ContentType="{main}"/></Types>',
            "_rels/.rels": f'<Relationships xmlns="{OPEN_XML}/package/2006/relationships">'
            f'<Relationship Id="rId1" Type="{OPEN_XML}/officeDocument/2006/relationships/officeDocument" '
            'Target="word/document.xml"/></Relationships>',
            "word/document.xml": f'<w:document xmlns:w="{OPEN_XML}/wordprocessingml/2006/main">'
            f"<w:body>{body}</w:body></w:document>",
        }
    )


def xlsx(rows):
    from openpyxl import Workbook

    workbook = Workbook()
    for row in rows:
        workbook.active.append(row)
    return _saved(workbook.save)


def pptx(text):
    """A slide for each line, with the line as its title."""
    from pptx import Presentation

    deck = Presentation()
    for line in text.splitlines():
        deck.slides.add_slide(deck.slide_layouts[5]).shapes.title.text = line
    return _saved(deck.save)


def eml(subject, body, subtype="plain", attachments=()):
    message = EmailMessage()
    message["From"], message["To"] = "sender@example.com", "owner@example.com"
    message["Date"], message["Subject"] = "Mon, 05 Jan 2026 09:30:00 +0000", subject
    message.set_content(body, subtype=subtype)
    for name, data in attachments:
        message.add_attachment(data, "application", "octet-stream", filename=name)
    return message.as_bytes()
