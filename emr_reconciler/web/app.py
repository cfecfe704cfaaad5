"""The routes. Nothing here writes: the webhook only wakes the loop."""

import ipaddress
import re
from functools import partial
from urllib.parse import quote

from flask import Flask, Response, abort, render_template, request
from jinja2 import StrictUndefined
from werkzeug.exceptions import HTTPException

from emr_reconciler.errors import UserError
from emr_reconciler.reports.status import controller_errors
from emr_reconciler.times import iso, span
from emr_reconciler.web import pages
from emr_reconciler.web.view import View

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
PROMETHEUS_TEXT = "text/plain; version=0.0.4; charset=utf-8"


def create_app(view: View, loopback: bool) -> Flask:
    app = Flask(__name__)
    app.jinja_options = {"trim_blocks": True, "lstrip_blocks": True, "undefined": StrictUndefined}
    app.jinja_env.filters |= {
        "iso": iso,
        "span": span,
        "tone": pages.tone,
        "segment": partial(quote, safe=""),
    }

    @app.before_request
    def refuse_other_names() -> None:
        """Any web site can point its own name at 127.0.0.1, and its visitor's browser then lets it read us."""
        if loopback and request.endpoint != "webhook" and not _names_loopback(request.headers.get("Host", "")):
            abort(403, "this server is on loopback; reach it as localhost, or have your proxy send that Host header")

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    @app.errorhandler(HTTPException)
    def explain(error: HTTPException) -> Response:
        return _text(error.description or error.name, error.code or 500)

    def page(template: str, **values: object) -> str:
        # Links are relative, so that a proxy may put the page under any path.
        root = "../" * (request.environ.get("REQUEST_URI", request.path).partition("?")[0].count("/") - 1) or "./"
        shared = {"head": view.ledger.head, "vitals": view.vitals(), "now": view.clock.now(), "root": root}
        return render_template(template, **shared, **values)

    @app.get("/")
    def overview() -> str:
        query = request.args.get("q", "")
        show = request.args.get("show", "")
        return page("overview.html", overview=pages.overview(view, query, show), query=query, show=show)

    @app.get("/jobflows/<path:name>")
    def job_flow(name: str) -> str | tuple[str, int]:
        try:
            record = pages.named(view, name)
        except UserError as error:
            return page("missing.html", message=str(error)), 404
        return page("jobflow.html", detail=pages.detail(view, record))

    def probe(answer: str, status: int = 200) -> Response:
        """The first line is the answer. What else is wrong follows it, even if a restart would not mend that."""
        head = view.ledger.head
        error = view.vitals().error
        errors = [*(controller_errors(head) if head else ()), *([f"the last pass failed: {error}"] if error else ())]
        lines = [f"error: {each}" for each in dict.fromkeys(errors)]
        lines += [f"warning: {each}" for each in (head.warnings if head else ())]
        return _text("\n".join([answer, *lines]), status)

    @app.get("/healthz")
    def health() -> Response:
        stalled = view.vitals().stalled_for
        return probe(f"no pass has looked at EMR for {span(stalled)}", 503) if stalled else probe("ok")

    @app.get("/readyz")
    def readiness() -> Response:
        vitals = view.vitals()
        if not vitals.ready:
            return _text(f"not ready: {vitals.error or 'the first pass has not ended'}", 503)
        return probe("standing by" if vitals.standby else "ok")

    @app.get("/metrics")
    def metrics() -> Response:
        return Response(view.metrics(), content_type=PROMETHEUS_TEXT) if view.metrics else abort(404)

    @app.post("/webhook")
    def webhook() -> Response:
        if view.webhook is None:
            abort(404, "the webhook is off; set EMR_RECONCILER_WEBHOOK_SECRET or --webhook-secret-file")
        proofs = (request.headers.get(name, "") for name in ("X-Hub-Signature-256", "X-Gitlab-Token"))
        if not view.webhook.admits(request.get_data(), *proofs):
            abort(403, "neither X-Hub-Signature-256 nor X-Gitlab-Token matches the webhook's secret")
        view.webhook.wake()
        return _text("standing by; the leader fetches at its next poll" if view.vitals().standby else "woken", 202)

    return app


def _text(line: str, status: int = 200) -> Response:
    return Response(f"{line}\n", status, mimetype="text/plain")


def _names_loopback(host_header: str) -> bool:
    host = re.sub(r":\d+$", "", host_header).strip("[]").lower()
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
