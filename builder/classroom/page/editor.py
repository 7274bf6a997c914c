"""The editor and its bars. The browser owns the text: it reports it whole, and decides when the file replaces it."""

import json
from collections.abc import Callable

from nicegui import ui

from builder.classroom.page.document import Document, Problem
from builder.classroom.page.widgets import browser_button, button, in_browser
from builder.errors import InputError
from builder.plan import Plan
from builder.report.text import printable

WATCH_SECONDS = 0.15
MOST_PROBLEMS = 8
TOO_LONG = "the text is too long for this page; download it, and use another editor"


class Editor:
    def __init__(self, document: Document, on_plan: Callable[[Plan | None], None]) -> None:
        self.document, self.on_plan = document, on_plan
        self.text: str | None = document.saved_text  # as the browser last reported it; none if it is too long
        self.file_text = document.saved_text  # as it was last read
        self._build()
        ui.on("text", lambda event: self.follow_text(event.args))
        ui.on("base", lambda event: self._take_base(event.args))
        ui.on("save", lambda event: self.save(event.args))
        ui.on("draft", lambda event: self._offer_draft(event.args))
        self.watch = ui.timer(WATCH_SECONDS, self.follow_files, active=False)

    def _build(self) -> None:
        name = self.document.path.name
        with ui.element().classes("bar"):
            ui.label(printable(name)).classes("file")
            self.status = ui.label().classes("status").props("role=status")
            if self.document.is_writable:
                browser_button("Save", "page.save()")
            browser_button("Download", f"page.download({json.dumps(name)})")
        with ui.element().classes("bar draft").props("role=alert") as self.draft:
            self.draft_note = ui.label()
            browser_button("Restore the draft", "page.restoreDraft()")
            browser_button("Discard it", "page.discardDraft()")
        with ui.element().classes("bar conflict").props("role=alert") as self.conflict:
            ui.label("The file was changed elsewhere, and so was this text.")
            button("Load the file", lambda: in_browser("load", self.file_text))
            button("Keep mine", self.keep_mine)
        self.draft.visible = self.conflict.visible = False
        self.element = ui.codemirror(
            self.document.saved_text, language="YAML", theme="githubLight", indent="  ", line_wrapping=True
        )
        ui.label("To leave the editor by keyboard, press Escape and then Tab.").classes("quiet")
        self.problems = ui.element().classes("problems").props("role=alert")

    def start(self) -> None:
        self._calculate()
        in_browser("start", self.element.id, str(self.document.path.resolve()), self.document.saved_text)

    def follow_text(self, text: str | None) -> None:
        self.text = text
        self._calculate()
        self._show_status()
        self.watch.active = True  # the browser's side has started

    def follow_files(self) -> None:
        document = self.document
        if document.follow_extended_files():
            self._calculate()
        try:
            self.file_text = document.read()
        except InputError:  # a file is gone for a moment as some editors save it
            if self.status.text == "Saved":
                self._set_status("", "edited")
            return
        has_changed = self.file_text != document.saved_text
        is_in_the_way = self.text not in (document.saved_text, self.file_text)
        self.conflict.visible = has_changed and is_in_the_way
        if has_changed and not is_in_the_way:
            in_browser("follow", self.file_text)

    def keep_mine(self) -> None:
        self.document.saved_text = self.file_text
        in_browser("rebase", self.file_text)
        self._show_status()

    def save(self, text: str | None) -> None:
        try:
            if text is None:
                raise InputError(TOO_LONG)
            self.document.save(text)
        except InputError as error:
            self._set_status(f"Not saved: {error}", "failed")
        else:
            in_browser("rebase", text)
            self._set_status("Saved", "saved")

    def _take_base(self, text: str) -> None:
        self.document.saved_text = text
        if text == self.file_text:
            self.document.trust_extends()

    def _offer_draft(self, time: str) -> None:
        self.draft.visible = bool(time)
        self.draft_note.text = f"This browser kept a draft that you had not saved, from {time}."

    def _calculate(self) -> None:
        if self.text is None:
            plan, problems = None, [Problem(None, TOO_LONG)]
        else:
            plan, problems = self.document.calculated(self.text)
        self._show_problems(problems[:MOST_PROBLEMS])
        self.on_plan(plan)

    def _show_status(self) -> None:
        is_edited = self.text != self.document.saved_text
        self._set_status("Edited, and not saved" if is_edited else "", "edited")

    def _set_status(self, text: str, look: str) -> None:
        self.status.text = printable(text)
        self.status.classes(replace=f"status {look}")

    def _show_problems(self, problems: list[Problem]) -> None:
        messages = [(problem.line, printable(problem.message.replace("\n", " "))) for problem in problems]
        self.problems.clear()
        with self.problems:
            for line, message in messages:
                ui.label(f"Line {line}: {message}" if line else message)
        in_browser("mark", [(line, message) for line, message in messages if line])
