"""The editor on one side, and the tabs that follow it on the other."""

from pathlib import Path

from nicegui import ui

from builder.classroom.page.document import Document
from builder.classroom.page.editor import Editor
from builder.classroom.page.network_tab import NetworkTab
from builder.classroom.page.picture_tab import PictureTab
from builder.classroom.page.practice_tab import PracticeTab
from builder.classroom.page.window_tabs import ActivationsTab, WindowTab
from builder.models import Model
from builder.plan import Plan

STATIC = Path(__file__).with_name("static")


class Page:
    def __init__(self, document: Document, run: Model | None) -> None:
        ui.add_css(STATIC / "page.css")
        ui.colors(primary="#1c64b0")
        with ui.element("main").classes("sides"):
            with ui.element("section").classes("config").props('aria-label="Config"'):
                editor = Editor(document, self.show)
            with ui.element("section").classes("views"):
                self._build_tabs(document, run)
        editor.start()

    def _build_tabs(self, document: Document, run: Model | None) -> None:
        names = ["Network", "Sliding window", "Activations", *(["Picture"] if run else []), "Practice"]
        with ui.tabs().props("no-caps dense align=left") as tabs:
            for name in names:
                ui.tab(name)
        with ui.tab_panels(tabs, value=names[0], animated=False):
            with ui.tab_panel("Network"):
                self.network = NetworkTab(document.zoo)
            with ui.tab_panel("Sliding window"):
                WindowTab()
            with ui.tab_panel("Activations"):
                ActivationsTab()
            if run:
                with ui.tab_panel("Picture"):
                    PictureTab(run)
            with ui.tab_panel("Practice"):
                self.practice = PracticeTab()
        tabs.on_value_change(lambda event: self.practice.set_shown(event.value == "Practice"))

    def show(self, plan: Plan | None) -> None:
        """There is none while the config has an error."""
        self.network.follow(plan)
        self.practice.follow(plan)
