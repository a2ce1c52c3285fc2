"""The HTML pages shown to a user who is not signed in."""

from html import escape

from starlette.responses import HTMLResponse

from ite_dashboard.clinic.clinic import RESEARCH_USE_NOTICE

SIGN_IN_PATH = "/sign-in"
_TEMPLATE = """<!doctype html><html lang="en"><meta charset="utf-8"><title>{title}</title>{refresh}
<meta name="viewport" content="width=device-width"><meta name="color-scheme" content="light dark">
<main style="font: 1.1rem/1.5 system-ui; max-width: 34rem; margin: 18vh auto; padding: 1rem">
<h1>{title}</h1><p>{text}</p><p><a href="{link}">Sign in</a></p><p><small>{notice}</small></p>
</main></html>"""


def render_signed_out(logout_url: str = "") -> HTMLResponse:
    """Navigate to `logout_url`, if given. CSP's form-action would block an HTTP redirect."""
    text = (
        "You signed out, were away for a while, or someone signed in again in this browser. "
        "The patient's values have been cleared."
    )
    refresh = f'<meta http-equiv="refresh" content="0;url={escape(logout_url)}">'
    return _render_page("Signed out", text, 200, refresh if logout_url else "")


def render_denied(user_name: str) -> HTMLResponse:
    text = f"{user_name} may not use this server. Ask its administrator, whose log says why."
    return _render_page("Not allowed", text, 403)


def render_rejected(reason: str) -> HTMLResponse:
    return _render_page("Not signed in", reason, 401)


def render_unavailable(reason: str) -> HTMLResponse:
    return _render_page("Sign-in is unavailable", reason, 503)


def _render_page(title: str, text: str, status: int, refresh: str = "") -> HTMLResponse:
    html = _TEMPLATE.format(
        title=title,
        text=escape(text),
        refresh=refresh,
        link=SIGN_IN_PATH,
        notice=RESEARCH_USE_NOTICE,
    )
    return HTMLResponse(html, status)
