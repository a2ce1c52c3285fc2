"""Jinja rendering with autoescaping."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

_ENVIRONMENT = Environment(
    loader=PackageLoader("ite_core.reporting"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render_template(template_name: str, **context: Any) -> str:
    """Render `templates/<template_name>`, escaping all values but `markupsafe.Markup`."""
    return _ENVIRONMENT.get_template(template_name).render(context)
