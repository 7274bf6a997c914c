"""What the front door hands out, as the text that the commands print."""

import io
from typing import Any

from builder.report.predictions import write_table
from builder.report.results import run_text, scores_text
from builder.report.summary import summary_text
from builder.report.tables import comparison_text

WIDTH = 120


def text_of(subject: Any) -> str:
    """By the name of its class, so that printing a plan imports nothing that a run needs."""
    match type(subject).__name__:
        case "Plan":
            return summary_text(subject, WIDTH)
        case "Run" | "RunFolder":
            return run_text(subject)
        case "Scores":
            return scores_text(subject, WIDTH)
        case "Comparison":
            return comparison_text(subject, WIDTH)
        case "Found" | "SearchOutcome":
            return str(subject.text())
        case "Reading":
            return str(subject.text(WIDTH))
        case "Predictions":
            text = io.StringIO()
            write_table(iter(subject), min((len(result.get("top", ())) for result in subject), default=0), text)
            return text.getvalue().rstrip()
        case "Outcome" if subject.comparison:
            return comparison_text(subject.comparison, WIDTH)
    return repr(subject)
