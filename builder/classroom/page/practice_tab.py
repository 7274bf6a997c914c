"""The network with its shapes and counts hidden, for the student to fill in."""

import hashlib
from collections import Counter
from functools import partial

from nicegui import ui

from builder.classroom.marking import Quantity, marked, random_network
from builder.classroom.page.widgets import button, in_browser
from builder.classroom.questions import Question, Quiz, input_text, quiz
from builder.classroom.sheet import sheet_html
from builder.plan import Node, Plan, plan_written
from builder.spec.loading import Written

QUANTITIES: dict[Quantity, str] = {"shape": "Output shape", "params": "Parameters"}
SOURCES = {"own": "This network", "random": "A new one"}
LARGEST_SEED = 999_999
NO_QUIZ = Quiz([], "The config has an error. The questions come back, with your answers, when it is mended.")


class PracticeTab:
    def __init__(self) -> None:
        self.own: Plan | None = None
        self.is_shown = False
        self.asked: object = None  # what the questions on the page were made from
        self.answers: dict[str, str] = {}  # by their questions' keys; the browser keeps them too
        self.is_right: dict[str, bool] = {}  # of those on the page
        with ui.element().classes("bar"):
            self.source = ui.toggle(SOURCES, value="own", on_change=lambda: self._choose())
            self.source.props("no-caps dense unelevated").classes("types")
            self.seed = ui.number("Seed", value=0, min=0, max=LARGEST_SEED, precision=0, on_change=self._choose)
            self.seed.props("dense outlined").classes("seed")
            self.sheet = button("Printable sheet", self.download)
            self.score = ui.label().classes("quiet").props("role=status")
        self.instructions = ui.label()
        self.questions = ui.element().classes("questions")
        ui.on("notes", lambda event: self._restore(event.args))

    def follow(self, plan: Plan | None) -> None:
        self.own = plan
        self.ask()

    def set_shown(self, is_shown: bool) -> None:
        self.is_shown = is_shown
        self.ask()

    def ask(self) -> None:
        """The questions are made only when they are seen, so that typing stays quick."""
        if not self.is_shown:
            return
        plan = self._plan()
        questions, instructions = quiz(plan, self._seed) if plan else NO_QUIZ
        self.instructions.text = f"{instructions} Enter checks an answer." if questions else instructions
        self.sheet.enabled = plan is not None
        keys = self._keys(questions)
        asked = keys, [(question.node.name, question.given_input) for question in questions]
        if asked == self.asked:
            return
        self.asked, self.is_right = asked, {}
        self.questions.clear()
        with self.questions:
            for question, key in zip(questions, keys, strict=True):
                self._add(question, key)
        self._show_score()

    def download(self) -> None:
        if plan := self._plan():
            ui.download.content(sheet_html(plan, self._seed), f"practice-{self._seed}.html")

    @property
    def _seed(self) -> int:
        return min(max(int(self.seed.value or 0), 0), LARGEST_SEED)

    def _plan(self) -> Plan | None:
        return self.own if self.source.value == "own" else plan_written(Written.of(random_network(self._seed)))

    def _choose(self) -> None:
        in_browser("note", "source", self.source.value)
        in_browser("note", "seed", str(self._seed))
        self.ask()

    def _restore(self, notes: dict[str, str]) -> None:
        self.answers, self.asked = notes | self.answers, None
        self.source.value = notes.get("source", "own")
        self.seed.value = int(notes.get("seed", 0))
        self.ask()

    def _keys(self, questions: list[Question]) -> list[str]:
        """A question stays the same while its words and its input do, whatever its layer is called by then."""
        times_asked: Counter[str] = Counter()
        keys = []
        for question in questions:
            words = f"{self.source.value}: {question.description} on {input_text(question.node)}"
            times_asked[words] += 1
            keys.append(hashlib.sha256(f"{words} {times_asked[words]}".encode()).hexdigest()[:16])
        return keys

    def _add(self, question: Question, key: str) -> None:
        with ui.element().classes("question"):
            with ui.element():
                ui.label(question.node.name).classes("file")
                ui.label(question.description)
                if question.given_input:
                    ui.label(f"Its input is {question.given_input}").classes("quiet")
            for quantity in QUANTITIES:
                self._add_box(question.node, quantity, f"{key}-{quantity}")

    def _add_box(self, node: Node, quantity: Quantity, key: str) -> None:
        with ui.element():
            answer = ui.input(QUANTITIES[quantity], value=self.answers.get(key, ""))
            answer.props("dense outlined autocomplete=off maxlength=80")
            answer.props["aria-label"] = f"{QUANTITIES[quantity]} of {node.name}"
            verdict = ui.label().classes("verdict").props("role=status")
        answer.on_value_change(lambda event: self.answers.update({key: event.value}))
        answer.on("update:value", js_handler=f"(text) => page.note('{key}', text)")
        mark = partial(self._mark, node, quantity, key, verdict)
        for event in ("keydown.enter", "blur"):
            answer.on(event, mark, args=[])
        mark()

    def _mark(self, node: Node, quantity: Quantity, key: str, shown: ui.label) -> None:
        answer = self.answers.get(key, "").strip()
        verdict = marked(node, quantity, answer)
        self.is_right[key] = verdict.is_right
        shown.text = f"{verdict.message}\n{verdict.working}".strip() if answer else ""
        shown.classes(replace="verdict right" if verdict.is_right else "verdict wrong")
        self._show_score()

    def _show_score(self) -> None:
        self.score.text = f"{sum(self.is_right.values())} of {len(self.is_right)} right" if self.is_right else ""
