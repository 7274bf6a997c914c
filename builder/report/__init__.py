"""Results, laid out for people."""

from builder.support.shown import Shown


def _text_of(subject: object) -> str:
    from builder.report.views import text_of

    return text_of(subject)


def _html_of(subject: object) -> str:
    from builder.report.notebook import html_of  # it needs Matplotlib, which is slow to import

    return html_of(subject)


Shown.views.update(text=_text_of, html=_html_of)
