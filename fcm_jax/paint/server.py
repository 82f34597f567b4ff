"""The page and its requests. Pictures go by their index, so no request names a path."""

import contextlib
import dataclasses
import io
import json
import logging
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import flask
import jax
import numpy as np
from PIL import Image
from werkzeug.serving import BaseWSGIServer, make_server

from fcm_jax import storage
from fcm_jax.errors import InputError, describe_error
from fcm_jax.inference.prediction import Cells
from fcm_jax.lightfield.palette import display_colours
from fcm_jax.lightfield.types import DataOptions
from fcm_jax.paint.folder import PaintedFolder
from fcm_jax.paint.session import Session
from fcm_jax.paint.teacher import Teacher
from fcm_jax.reporting.maps import disparity_image
from fcm_jax.runs import shipped
from fcm_jax.training.options import TrainOptions

_LONGEST_SIDE = 1024  # of a photograph's map on the page
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


@contextlib.contextmanager
def serving(
    path: Path, init_from: Path | None, read: DataOptions, port: int = 0
) -> Iterator[BaseWSGIServer]:
    """A server on loopback. It holds the folder against others, and works in the background."""
    logging.getLogger("werkzeug").setLevel(logging.WARNING)
    folder = PaintedFolder(path.expanduser().resolve(), read)
    start = init_from or Path(shipped.SMALL if jax.default_backend() == "cpu" else shipped.DEFAULT)
    busy = f"another `fcm paint` has {folder.root} open. Use its page, or stop it."
    with storage.locked(folder.inside(folder.root / ".fcm-paint.lock"), busy):
        with_views = False
        with contextlib.suppress(InputError, OSError):  # The page reports a broken picture.
            with_views = min(folder.read(0).light_field.shape[:2]) >= 3
        teacher = Teacher(TrainOptions(path, (str(path),), read=read, init_from=start), with_views)
        session = Session(folder, teacher)
        (worker := threading.Thread(target=session.work, daemon=True)).start()
        try:
            with make_server("127.0.0.1", port, _make_app(session), threaded=True) as server:
                yield server
        finally:
            session.is_closed = True
            worker.join()


def _make_app(session: Session) -> flask.Flask:
    app, folder, request = flask.Flask(__name__, "", "page"), session.folder, flask.request
    app.config["TRUSTED_HOSTS"] = ["127.0.0.1", "localhost"]
    app.add_url_rule("/", "page", lambda: app.send_static_file("index.html"))
    picture = f"/pictures/<int(max={len(folder.entries) - 1}):index>"

    @app.before_request
    def refuse_other_sites() -> None:
        if request.origin not in (None, f"http://{request.host}"):
            flask.abort(403)

    @app.after_request
    def add_headers(response: flask.Response) -> flask.Response:
        response.headers.update(_HEADERS)
        return response

    @app.errorhandler(InputError)
    @app.errorhandler(OSError)
    def explain(error: Exception) -> Any:
        return {"error": describe_error(error)}, 400

    @app.get("/folder")
    def describe_folder() -> Any:
        return {"root": str(folder.root), "names": [entry.name for entry in folder.entries]}

    @app.get("/status")
    def status() -> Any:
        state, is_final = session.state(), session.is_final()
        return {
            "version": str(hash((state, is_final))),
            "table": sorted(folder.table.items()),
            "mustConvert": folder.must_convert,
            "painted": [index for index, _ in state.checksums],
            "ready": list(session.thumbnails),
            "problems": session.problems.copy(),
            "training": None if is_final else session.progress,
        }

    @app.get(f"{picture}/thumbnail")
    def thumbnail(index: int) -> Any:
        return _jpeg(session.thumbnails.get(index) or flask.abort(404))

    @app.get(f"{picture}/view")
    def view(index: int) -> Any:
        """`row` and `column` count from the centre."""
        views = session.read(index).light_field
        grid, steps = views.shape[:2], [request.args.get(a, 0, int) for a in ("row", "column")]
        row, column = (min(max(n // 2 + k, 0), n - 1) for n, k in zip(grid, steps, strict=True))
        return _jpeg(Image.fromarray(views[row, column]))

    @app.get(f"{picture}/disparity")
    def disparity(index: int) -> Any:
        with session.lock:
            found = session.prediction(index).disparity
        return flask.abort(404) if found is None else _jpeg(disparity_image(found))

    @app.get(f"{picture}/map")
    def material_map(index: int) -> Any:
        """A line of JSON, then three planes of bytes: labels, their probability, and strokes."""
        with session.lock:
            now, found = status(), session.prediction(index, "center_only" in request.args)
            strokes, is_taught = session.labels[index].values, bool(session.model())
        scale = 1 if found.alignment else min(1, _LONGEST_SIDE / max(strokes.shape))
        size = [max(1, round(scale * length)) for length in strokes.shape[::-1]]
        if scale < 1:
            small = cv2.resize(found.view, size, interpolation=cv2.INTER_AREA)
            cells = Cells.over(small, found.cells.probabilities)
            found = dataclasses.replace(found, view=small, cells=cells, opaque=None)
        about = {
            "status": now,
            "size": size,
            "shape": session.read(index).light_field.shape,
            "classes": list(display_colours(found.classes).items()),
            "isTaught": is_taught,
            "hasDisparity": bool(found.alignment),
            "notes": [found.views_used, *found.notes],
            "canUndo": any(own == index for own, _ in session.history.copy()),
        }
        confidence = (255 * found.confidence_map.astype(np.float32)).astype(np.uint8)
        strokes = cv2.resize(strokes, size, interpolation=cv2.INTER_NEAREST_EXACT)
        planes = np.stack([found.labels, confidence, strokes]).tobytes()
        return f"{json.dumps(about)}\n".encode() + planes, {"Content-Type": "application/x-map"}

    @app.post("/actions/<any(paint, undo, name_class, convert, most_doubtful, save):name>")
    def act(name: str) -> Any:
        """The body holds the method's arguments by name."""
        method = folder.name_class if name == "name_class" else getattr(session, name)
        try:
            with session.lock:
                return {"result": method(**request.get_json())}
        except (LookupError, TypeError, ValueError, OverflowError, cv2.error) as error:
            return explain(error)

    return app


def _jpeg(image: Image.Image) -> flask.Response:
    image.save(file := io.BytesIO(), "JPEG", quality=92, subsampling=0)
    return flask.Response(file.getvalue(), mimetype="image/jpeg")
