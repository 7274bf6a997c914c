"""The few kinds of element that the tabs share."""

import json
from collections.abc import Callable
from typing import Any

from nicegui import ui

from builder.report.templates import template


def button(text: str, on_click: Callable[[], Any]) -> ui.button:
    return ui.button(text, on_click=lambda: on_click()).props("outline no-caps dense").classes("plain")


def browser_button(text: str, call: str) -> ui.button:
    """It works while the server is out of reach."""
    return ui.button(text).props("outline no-caps dense").classes("plain").on("click", js_handler=f"() => {call}")


def in_browser(function: str, *arguments: Any) -> None:
    """Calls a function of static/page.js. Calls arrive in their order."""
    ui.run_javascript(f'import("/static/page.js").then(() => page.{function}(...{json.dumps(arguments)}))')


def markup() -> ui.html:
    """For our own templates and drawings, which have escaped all of users' text."""
    return ui.html(sanitize=False)


def rendered(macro: str, *arguments: Any) -> str:
    return str(getattr(template("parts.html", "builder.classroom.page").module, macro)(*arguments))


def slider(
    name: str, low: float, high: float, value: float, on_change: Callable[[], Any], step: float = 1
) -> ui.slider:
    with ui.element().classes("slider"):
        caption = ui.label()
        element = ui.slider(min=low, max=high, step=step, value=value, on_change=lambda: on_change())
        element.props(f'dense aria-label="{name}"')
        caption.bind_text_from(element, "value", lambda number: f"{name} {number:g}")
    return element
