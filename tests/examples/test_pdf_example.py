"""examples/pdf, with a real server and Poppler."""

import base64
import json
import shutil

from conftest import EXAMPLES
from programs import failure, output


def pdf_of(texts):
    """A PDF with one line of text on each page."""
    pages = " ".join(f"{4 + 2 * index} 0 R" for index in range(len(texts)))
    objects = ["<< /Type /Catalog /Pages 2 0 R >>",
               f"<< /Type /Pages /Kids [{pages}] /Count {len(texts)} >>",
               "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>"]
    for text in texts:
        content = f"BT /F 12 Tf 20 50 Td ({text}) Tj ET"
        objects += [f"<< /Type /Page /Parent 2 0 R /Contents {len(objects) + 2} 0 R "
                    "/MediaBox [0 0 200 100] /Resources << /Font << /F 3 0 R >> >> >>",
                    f"<< /Length {len(content)} >>\nstream\n{content}\nendstream"]
    body, table = "%PDF-1.4\n", "0000000000 65535 f \n"
    for number, each in enumerate(objects, 1):
        table += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{each}\nendobj\n"
    size = len(objects) + 1
    return (f"{body}xref\n0 {size}\n{table}trailer\n<< /Size {size} /Root 1 0 R >>\n"
            f"startxref\n{len(body)}\n%%EOF\n").encode()


def test_the_pages_are_read_by_children_and_merged_in_order(serve, installed_sdk, tmp_path):
    server = serve(None, ["--app", "pages:app", "--core-size", "2"],
                   cwd=shutil.copytree(EXAMPLES / "pdf", tmp_path / "pdf"),
                   env={"VIRTUAL_ENV": str(installed_sdk), "PATH": "/usr/bin"})

    def convert(pdf):
        arguments = {"pdf": base64.b64encode(pdf).decode(), "title": "Report"}
        return server.submit("convert", json.dumps(arguments).encode())
    numbers = range(1, 13)
    task = convert(pdf_of([f"Text {number}" for number in numbers]))
    assert json.loads(output(task)) == "# Report\n" + "".join(
        f"\n## Page {number}\n\nText {number}\n" for number in numbers)
    assert task.children.succeeded == 12
    assert failure(convert(b"plain text"))[0] == "INVALID_INPUT"
