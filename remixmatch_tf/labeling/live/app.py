"""The routes behind the live page. They answer only the browser that has the secret address."""

import secrets
from collections.abc import Callable, Iterable, Sequence
from typing import Annotated, Any, Literal

import fastapi
import numpy as np
import pydantic
from fastapi.responses import FileResponse, HTMLResponse, RedirectResponse, Response
from starlette.exceptions import HTTPException

from remixmatch_tf.images import image_files
from remixmatch_tf.labeling import page
from remixmatch_tf.labeling.live import insight, learner
from remixmatch_tf.labeling.live.finish import Training
from remixmatch_tf.labeling.live.session import Session
from remixmatch_tf.labeling.live.table import is_answered
from remixmatch_tf.support import web
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.support.paths import as_text

_SMALL_SIDE = 240
_KEPT_BY_BROWSER = {"Cache-Control": "private, max-age=3600"}

Name = Annotated[str, pydantic.StringConstraints(max_length=200, pattern=r"^[^\x00-\x1f]*$")]


class Answer(pydantic.BaseModel):
    """One label or role, for some images."""

    ids: list[int]
    seen: list[str] | None = None
    """The labels that the page takes them to have. Another tab may have changed those."""
    label: Name = ""
    role: Literal["", "other", "skip"] = ""


class Renaming(pydantic.BaseModel):
    """As `Session.rename` takes it."""

    old: Name
    new: Name


class LivePage:
    """`app` serves the page at /TOKEN/. `train_flags` gives the flags that Finish trains with."""

    def __init__(self, session: Session, train_flags: Callable[[], Sequence[str]]) -> None:
        self._session, self._train_flags = session, train_flags
        self.token, self.ticket = secrets.token_urlsafe(24), secrets.token_urlsafe(24)
        """The ticket leads to the page once. Other users can see a browser's command line."""
        self.training: Training | None = None
        self._page = page.render(session.table.path, ["live/live.js", "live/insight.js"])
        routes = fastapi.APIRouter(prefix="/{token}", dependencies=[fastapi.Depends(self._admit)])
        routes.get("/")(self.show_page)
        reading = self.state, self.screenful, self.review, self.split, self.progress, self.mistakes
        for shown in (*reading, self.map, self.picture, self.evidence, self.report):
            routes.get(f"/{shown.__name__}")(shown)
        for change in (self.answer, self.rename, self.undo, self.finish):
            routes.post(f"/{change.__name__}")(change)
        self.app = web.new_app()
        self.app.get("/open/{ticket}")(self._redeem)
        self.app.include_router(routes)

    def _admit(self, token: str, request: fastapi.Request) -> None:
        """Any port will do in the Host, since SSH may forward another."""
        host = request.headers.get("host", "")
        is_local = host.rsplit(":", 1)[0] in (web.LOOPBACK, "localhost")
        is_own_page = request.headers.get("origin", f"http://{host}") == f"http://{host}"
        if not (is_local and is_own_page and _is_same(token, self.token)):
            raise HTTPException(403, "Open the address that `remixmatch label` printed last.")

    def _redeem(self, ticket: str) -> RedirectResponse:
        if not _is_same(ticket, self.ticket):
            raise HTTPException(403, "Open the address that `remixmatch label` printed.")
        self.ticket = secrets.token_urlsafe(24)
        return RedirectResponse(f"/{self.token}/")

    def show_page(self) -> HTMLResponse:
        return HTMLResponse(self._page)

    def state(self) -> dict[str, Any]:
        session = self._session
        session.refresh()
        fit, heap = session.fit, session.heap
        accuracy = fit and fit.audit.accuracy(fit.standing)
        return {
            "classes": session.table.classes,
            "questions": self._images(session.questions()),
            "audit": [x | {"role": "audit"} for x in self._images(session.audit_questions())],
            "answered": len(session.answered()),
            "total": int(np.sum(~heap.is_unreadable)),
            "doing": heap.doing,
            "read": 1 - len(heap.unread) / len(heap.paths),
            "trouble": as_text(" ".join(session.troubles.values())),
            "hasModel": bool(fit and fit.standing.model),
            "isFitted": bool(fit and fit.version == session.version),
            "accuracy": fit and accuracy and {**accuracy._asdict(), "images": len(fit.audit.rows)},
            "skippedAudits": session.skipped_audits(),
            "canUndo": session.can_undo,
            "hasEvidence": insight.can_show_evidence(heap.backbone),
            "training": self.training and self.training.state(),
        }

    def answer(self, given: Answer) -> dict[str, Any]:
        if bool(given.label.strip()) == bool(given.role):
            raise UserError("Give either a label or a role.")
        places = list(map(self._checked, given.ids))
        self._session.refresh()
        now = [self._session.row(place).label for place in places]
        if any(x not in (y, given.label) for x, y in zip(now, given.seen or now, strict=False)):
            return self._after(places) | {"isOutdated": True}
        return self._after(self._session.answer(places, given.label.strip(), given.role))

    def rename(self, given: Renaming) -> dict[str, Any]:
        return self._after(self._session.rename(given.old, given.new.strip()))

    def undo(self) -> dict[str, Any]:
        return self._after(self._session.undo())

    def screenful(self, name: str) -> list[dict[str, Any]]:
        fit = self._session.fit or self._session.caught_up()
        is_open = fit.known.is_open.copy()
        is_open[list(self._session.answered())] = False  # the model may lag behind the answers
        return self._images(learner.screenful(is_open, fit.standing, name))

    def review(self) -> list[dict[str, Any]]:
        """Every answer: the suspected ones first, and then the newest."""
        fit, answered = self._session.fit, self._session.answered()
        doubts = insight.suspects(fit) if fit else {}
        doubts = {x: y for x, y in doubts.items() if x in answered and answered[x].label != y}
        images = self._images(dict.fromkeys([*doubts, *reversed(answered)]))
        return [image | {"suspicion": doubts.get(image["id"], "")} for image in images]

    def split(self, name: str) -> list[int]:
        heap, answered = self._session.heap, self._session.answered().items()
        rows = np.array([x for x, row in answered if row.label == name and heap.is_read[x]], int)
        return rows[insight.smaller_part(heap.features[rows])].tolist() if len(rows) > 1 else []

    def progress(self) -> dict[str, Any]:
        return insight.progress(self._session.caught_up(), list(self._session.answered()))

    def mistakes(self) -> list[dict[str, Any]]:
        fit = self._session.caught_up()
        rows = fit.audit.rows
        return self._images(
            rows[fit.standing.guesses(rows) != fit.audit.labels] if fit.standing.model else []
        )

    def map(self) -> list[dict[str, Any]]:
        dots = insight.dots(self._session.caught_up())
        return [image | {"at": dots[image["id"]]} for image in self._images(dots)]

    def picture(self, id: int, small: bool = False) -> Response:
        heap, side = self._session.heap, _SMALL_SIDE if small else page.LONGEST_SIDE
        file, kind = page.encoded(
            image_files.thumbnail(heap.paths[self._checked(id)], heap.reading, side)
        )
        return Response(file, media_type=kind, headers=_KEPT_BY_BROWSER)

    def evidence(self, id: int) -> Response:
        heap, standing = self._session.heap, self._session.caught_up().standing
        if not (heap.backbone and standing.model and insight.can_show_evidence(heap.backbone)):
            raise UserError("This needs a vision transformer, and labels of two classes.")
        [pixels] = image_files.read_images([heap.paths[self._checked(id)]], heap.reading)
        file, kind = page.encoded(
            insight.with_evidence(pixels, heap.backbone, standing.model, standing.logits[id])
        )
        return Response(file, media_type=kind, headers={"Cache-Control": "no-store"})

    def finish(self) -> dict[str, Any]:
        if not (self.training and self.training.is_running):
            self.training = Training(self._train_flags())
        return self.state()

    def report(self) -> FileResponse:
        if not (self.training and self.training.report):
            raise HTTPException(404, "There is no report yet. Finish first.")
        return FileResponse(self.training.report, headers={"Cache-Control": "no-store"})

    def _after(self, places: Iterable[int]) -> dict[str, Any]:
        return self.state() | {"changed": self._images(places)}

    def _checked(self, place: int) -> int:
        if not 0 <= place < len(self._session.heap.paths):
            raise HTTPException(404, "There is no such image.")
        return place

    def _images(self, places: Iterable[int]) -> list[dict[str, Any]]:
        session, images = self._session, []
        fit, classes = session.fit, set(session.table.classes)
        for place in map(int, places):
            row, guess = session.row(place), fit.standing.guess(place) if fit else ""
            if guess not in classes or (session.is_for_audit(place) and not is_answered(row)):
                guess = ""
            path = as_text(session.heap.paths[place])
            images.append(
                {"id": place, "path": path, "label": row.label, "role": row.role, "guess": guess}
            )
        return images


def _is_same(given: str, secret: str) -> bool:
    return secrets.compare_digest(given.encode(errors="replace"), secret.encode())
