"""The gallery's web app. It answers an upload at once, and leaves the work to a task."""

import flask
import threadmill
from flask.typing import ResponseReturnValue
from store import transaction
from tasks import publish

web = flask.Flask(__name__)
web.config["MAX_CONTENT_LENGTH"] = 20 << 20


@web.post("/photos")
def upload() -> ResponseReturnValue:
    owner, photo = flask.request.form["email"], flask.request.files["photo"].read()
    with transaction() as database:
        [(photo_id,)] = database.execute(
            "INSERT INTO photos (owner, original) VALUES (?, ?) RETURNING id", [owner, photo])
    handle = publish.start(photo_id)
    return {"photo": f"/photos/{photo_id}.png", "status": f"/uploads/{handle.id}"}, 202


@web.get("/uploads/<task_id>")
def status(task_id: str) -> ResponseReturnValue:
    try:
        task = publish.handle(task_id).status()
    except threadmill.Refused:
        flask.abort(404)
    # Any other failure's message is not meant for a visitor.
    return {"state": task.state, "error": task.message if task.reason == "INVALID_INPUT" else ""}


@web.get("/photos/<int:photo_id>.png")
def photo(photo_id: int) -> ResponseReturnValue:
    with transaction() as database:
        row = database.execute("SELECT thumbnail FROM photos WHERE id = ?", [photo_id]).fetchone()
    if not row or not row[0]:
        flask.abort(404)
    return flask.Response(row[0], mimetype="image/png")
