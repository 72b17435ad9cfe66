"""`remixmatch serve`: TensorFlow Serving's routes, a plain upload, and a page to try it on."""

import threading
from pathlib import Path
from typing import Any

import fastapi
from fastapi.responses import HTMLResponse, JSONResponse
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException

from remixmatch_tf.images import file_reader
from remixmatch_tf.serving.server import protocol
from remixmatch_tf.serving.server.model import Model, Newest
from remixmatch_tf.support import pages, web
from remixmatch_tf.support.console import say
from remixmatch_tf.support.errors import UserError

MOST_BYTES = 64 * 2**20


def serve(path: Path, host: str, port: int) -> None:
    with web.listen(host, port) as listener, file_reader.libraries_quiet():
        newest, stop, address = Newest(path), threading.Event(), web.address_of(listener)
        say(f"Serving {path} at {address}/v1/models/{protocol.MODEL_NAME}")
        say(f"Drop a photo on {address}, or run: curl -F file=@photo.jpg {address}/predict")
        threading.Thread(target=newest.follow, args=[stop], daemon=True).start()
        try:
            web.run(make_app(newest), listener)
        finally:
            stop.set()


def make_app(newest: Newest) -> fastapi.FastAPI:
    app, page = web.new_app(), pages.render(__package__, "drop", ["drop.js"])

    def named(spec: str) -> Model:
        """`spec` is the model's name, perhaps with /versions/NUMBER."""
        model, name = newest.model, protocol.MODEL_NAME
        if spec not in (name, f"{name}/versions/{model.version}"):
            raise HTTPException(404, f"There is only {name}, in version {model.version}.")
        return model

    @app.get("/")
    def show_page() -> HTMLResponse:
        return HTMLResponse(page)

    @app.get("/v1/models/{spec:path}/metadata")
    def show_metadata(spec: str) -> JSONResponse:
        return JSONResponse(named(spec).metadata)

    @app.get("/v1/models/{spec:path}")
    def show_status(spec: str) -> JSONResponse:
        return JSONResponse(protocol.status(named(spec).version))

    @app.post("/v1/models/{spec:path}:predict")
    async def predict(spec: str, request: fastapi.Request) -> JSONResponse:
        model, body = named(spec), await _limited(request).body()

        def answer() -> JSONResponse:
            asked = protocol.PredictRequest.parse(body)
            return JSONResponse(asked.answer(model.classify(asked.images)))

        return await run_in_threadpool(answer)

    @app.post("/predict")
    async def predict_upload(request: fastapi.Request) -> JSONResponse:
        model, content = newest.model, await _uploaded(_limited(request))
        [outputs] = await run_in_threadpool(model.classify, [content])
        return JSONResponse(_plain(outputs, model))

    return app


def _limited(request: fastapi.Request) -> fastapi.Request:
    """The request, whose body is refused as soon as it is known to be too large."""
    too_large = HTTPException(413, f"A request may have {MOST_BYTES >> 20} MB. Send less at once.")
    if int(request.headers.get("content-length", 0)) > MOST_BYTES:
        raise too_large
    received = 0

    async def receive() -> Any:
        nonlocal received
        message = await request.receive()
        if (received := received + len(message.get("body", b""))) > MOST_BYTES:
            raise too_large
        return message

    return fastapi.Request(request.scope, receive)


async def _uploaded(request: fastapi.Request) -> bytes:
    """A form's only file, or else the body itself."""
    if not request.headers.get("content-type", "").startswith("multipart/"):
        return await request.body()
    async with request.form(max_files=1) as form:
        for value in form.values():
            if not isinstance(value, str):
                return await value.read()
    raise UserError("The form has no file. Send one, as `curl -F file=@photo.jpg` does.")


def _plain(outputs: dict[str, Any], model: Model) -> dict[str, Any]:
    """With the names of `predict`'s columns."""
    guess, odds = outputs["class_names"], outputs["probabilities"]
    return {
        "label": guess if outputs.get("accepted", True) else None,
        "confidence": max(odds),
        **{name: outputs[name] for name in ("familiarity", "unknown") if name in outputs},
        "guess": guess,
        "probabilities": dict(zip(model.predictor.class_names, odds, strict=True)),
    }
