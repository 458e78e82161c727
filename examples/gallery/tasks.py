"""What the gallery does in the background."""

import io
import os
import smtplib
from datetime import UTC, date, datetime, timedelta
from email.message import EmailMessage

import threadmill
from PIL import Image, ImageOps
from store import transaction

app = threadmill.App()


@app.task(max_attempts=5, timeout=30)
def send_mail(to: str, subject: str, body: str) -> None:
    """Any error is retried with a growing delay, unless the mail server's refusal is final."""
    message = EmailMessage()
    try:
        message["From"], message["To"], message["Subject"] = "gallery@example.com", to, subject
    except ValueError as error:
        raise threadmill.InvalidInput(str(error)) from None
    message.set_content(body)
    try:
        with smtplib.SMTP(os.environ.get("SMTP_ADDRESS", "localhost:25"), timeout=20) as server:
            server.send_message(message)
    except smtplib.SMTPRecipientsRefused as refusal:
        if all(code >= 500 for code, _ in refusal.recipients.values()):
            raise threadmill.InvalidInput(f"the mail server does not know {to}") from None
        raise


@app.task(timeout=60)
def thumbnail(image: bytes, size: int = 128) -> bytes:
    """Gives a PNG whose longer side has at most `size` pixels."""
    if size < 1:
        raise threadmill.InvalidInput("size must be at least 1")
    try:
        picture = ImageOps.exif_transpose(Image.open(io.BytesIO(image))).convert("RGBA")
    except (OSError, Image.DecompressionBombError):
        raise threadmill.InvalidInput("the file is not an image that can be read") from None
    picture.thumbnail((size, size))
    picture.save(small := io.BytesIO(), "PNG")
    return small.getvalue()


@app.task(timeout=60, redeliver=True)
def publish(photo_id: int) -> None:
    """It is safe to repeat, since the mail's request_id stands for one task."""
    with transaction() as database:
        [(owner, original)] = database.execute(
            "SELECT owner, original FROM photos WHERE id = ?", [photo_id])
    small = thumbnail(original)  # A plain call, in this worker.
    with transaction() as database:
        database.execute("UPDATE photos SET thumbnail = ? WHERE id = ?", [small, photo_id])
    send_mail.options(request_id=f"published-{photo_id}").start(
        owner, "Your photo is up", f"It is at /photos/{photo_id}.png")


@app.task(cron="30 2 * * *")
def nightly_report(day: date | None = None) -> int:
    """Mails the number of photos that were published on that day, by default yesterday."""
    day = day or datetime.now(UTC).date() - timedelta(days=1)
    with transaction() as database:
        [(count,)] = database.execute(
            "SELECT count(thumbnail) FROM photos WHERE day = ?", [day.isoformat()])
    send_mail.start("staff@example.com", f"Photos on {day}", f"Published: {count}")
    return int(count)
