"""The gallery's unit tests. They need no server: each task runs in the test's own process."""

import io
import smtplib
from datetime import UTC, datetime
from unittest import mock

import pytest
import threadmill
from PIL import Image
from tasks import nightly_report, send_mail, thumbnail
from web import web


@pytest.fixture(autouse=True)
def inline(tmp_path, monkeypatch):
    monkeypatch.setenv("GALLERY_DATABASE", str(tmp_path / "gallery.db"))
    with threadmill.testing.inline() as run:
        yield run


@pytest.fixture(autouse=True)
def send():
    with mock.patch("smtplib.SMTP") as server:
        yield server.return_value.__enter__.return_value.send_message


def jpeg(width, height):
    Image.new("RGB", (width, height)).save(file := io.BytesIO(), "JPEG")
    return file.getvalue()


def upload(content):
    form = {"email": "a@example.com", "photo": (io.BytesIO(content), "photo.jpg")}
    return web.test_client().post("/photos", data=form).json


def test_an_upload_gets_a_thumbnail_and_its_owner_a_mail(send, inline):
    small = web.test_client().get(upload(jpeg(640, 480))["photo"]).data
    assert Image.open(io.BytesIO(small)).size == (128, 96)
    assert send.call_args.args[0]["To"] == "a@example.com"
    assert [task.handler for task in inline.tasks] == ["send_mail", "publish"]


def test_a_file_that_is_no_image_is_reported_to_its_sender(send):
    status = web.test_client().get(upload(b"text")["status"]).json
    assert status == {"state": "failed", "error": "the file is not an image that can be read"}
    send.assert_not_called()


def test_a_thumbnail_keeps_its_proportions():
    assert Image.open(io.BytesIO(thumbnail.run(jpeg(100, 200), size=10))).size == (5, 10)


def test_mail_is_retried_until_the_server_takes_it(send):
    send.side_effect = [ConnectionRefusedError(), ConnectionRefusedError(), None]
    task = send_mail.start("a@example.com", "Hello", "").status()
    assert (task.state, task.attempt_count) == ("succeeded", 3)


def test_mail_to_an_unknown_address_is_not_retried(send):
    send.side_effect = smtplib.SMTPRecipientsRefused({"a@example.com": (550, b"no such user")})
    with pytest.raises(threadmill.TaskFailed, match="does not know"):
        send_mail.run("a@example.com", "Hello", "")
    assert send.call_count == 1


def test_the_report_counts_the_photos_that_were_published(send):
    first_day = datetime.now(UTC).date()
    upload(jpeg(8, 8))
    upload(b"text")
    assert sum(nightly_report.run(day) for day in {first_day, datetime.now(UTC).date()}) == 1
    assert send.call_args.args[0]["To"] == "staff@example.com"
