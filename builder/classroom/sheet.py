"""A practice sheet to print, with its answer key on a page of its own."""

from builder.classroom.marking import right_answer, working
from builder.classroom.questions import quiz
from builder.plan import Plan
from builder.report.templates import template


def sheet_html(plan: Plan, seed: int) -> str:
    return template("sheet.html", "builder.classroom").render(
        name=plan.config.name, seed=seed, quiz=quiz(plan, seed), right_answer=right_answer, working=working
    )
