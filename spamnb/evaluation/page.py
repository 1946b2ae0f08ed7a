"""The report: one HTML page that loads nothing and runs nothing."""

from collections.abc import Iterator
from html import escape

from spamnb.evaluation import charts
from spamnb.evaluation.metrics import Metrics
from spamnb.evaluation.report import Misclassification, ReportContent
from spamnb.evaluation.summary import TextGrid, build_summary_tables
from spamnb.spam.decision import VERDICTS

_MAX_TOKENS_PER_SIDE = 8
_HEAD = """<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>spamnb evaluation</title>
<style>
body { font: 15px/1.5 system-ui, sans-serif; color: #222; background: white;
       max-width: 56rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }
h2 { margin: 2rem 0 0 } h3, article p { margin: .3rem 0 } h3 { font-size: 1rem }
svg { max-width: 100%; height: auto }
.tables { display: flex; flex-wrap: wrap; gap: 1.5rem 3rem; align-items: start; overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .15rem .6rem; border-bottom: 1px solid #ddd; text-align: right }
th:first-child { text-align: left } th { font-weight: 600 }
article { border-top: 1px solid #ddd; padding: .6rem 0; overflow: hidden }
.quiet { color: #666 }
.wrong, .right { display: inline-block; margin: 1px; padding: 0 .4rem; border-radius: 3px }
.wrong { background: #fbe3e1 } .right { background: #e0edf8 }
</style>
<h1>spamnb evaluation</h1>"""


def render_page(title: str, metrics: Metrics, content: ReportContent) -> str:
    parts = [_HEAD, f"<p>{_escape_text(title, 1000)}</p>"]
    parts += ['<div class="tables">', *map(_render_table, build_summary_tables(metrics)), "</div>"]
    for heading, caption, chart in _render_charts(metrics, content):
        parts.append(f'<h2>{heading}</h2><p class="quiet">{caption}</p>{chart}')
    caption = "None."
    if content.misclassifications:
        caption = "The most confident errors. Red evidence led to the error; blue was against it."
    parts.append(f'<h2>Worst mistakes</h2><p class="quiet">{caption}</p>')
    parts += map(_render_misclassification, content.misclassifications)
    return "\n".join([*parts, "</html>\n"])


def _render_charts(metrics: Metrics, content: ReportContent) -> Iterator[tuple[str, str, str]]:
    """Yield the heading, caption and SVG of each chart."""
    evaluation, _, thresholds, online_evaluation = content
    if thresholds is None:
        caption = "A row for each true label. Errors lie off the diagonal."
        chart = charts.render_svg(charts.draw_confusion, metrics["confusion"])
        yield "Confusion matrix", caption, chart
        return
    if metrics["one_minus_roca_percent"] is not None:
        caption = "The two error rates at every possible threshold. Lower left is better."
        yield "ROC", caption, charts.render_svg(charts.draw_roc, evaluation, thresholds)
    caption = (
        f"The band lies between the thresholds of the last model tested, {thresholds.ham:.2f} and"
        f" {thresholds.spam:.2f}. The end bars include the scores beyond them."
    )
    yield "Scores", caption, charts.render_svg(charts.draw_scores, evaluation, thresholds)
    if online_evaluation is not None:
        caption = "Each message is classified, then learned. A point covers those since the last."
        chart = charts.render_svg(charts.draw_learning_curve, online_evaluation)
        yield "Learning curve", caption, chart


def _render_table(table: TextGrid) -> str:
    html = ""
    for heading, *cells in table:
        data = "".join(f"<td>{_escape_text(cell)}</td>" for cell in cells)
        html += f"<tr><th>{_escape_text(heading)}</th>{data}</tr>"
    return f"<table>{html}</table>"


def _render_misclassification(misclassification: Misclassification) -> str:
    sample, predicted_label, probability, message, evidence = misclassification
    event = "spam" if {sample.label, predicted_label} <= set(VERDICTS) else predicted_label
    summary = f"{sample.label}, predicted {predicted_label}; P({event}) = {probability:.4f}"
    name = _escape_text(sample.name, 1000)
    lines = [
        f"<h3>{_escape_text(message.subject)}</h3>" if message.subject else "",
        f'<p><b>{_escape_text(summary)}</b> <bdi class="quiet">{name}</bdi></p>',
        f'<p class="quiet">{_escape_text(message.text, 300)}</p>',
    ]
    for css_class, sign in (("wrong", 1), ("right", -1)):
        features = [(token, weight) for token, weight in evidence if sign * weight > 0]
        spans = (
            f'<span class="{css_class}"><bdi>{_escape_text(token, 60)}</bdi> {weight:+.2f}</span>'
            for token, weight in features[:_MAX_TOKENS_PER_SIDE]
        )
        lines.append(f"<p>{' '.join(spans)}</p>")
    return f"<article>{''.join(lines)}</article>"


def _escape_text(text: str, max_length: int = 200) -> str:
    """Return untrusted `text`, truncated, in a form that a browser only displays."""
    text = " ".join(text.split())
    printable_text = "".join(filter(str.isprintable, text[:max_length]))
    return escape(printable_text + "…" * (len(text) > max_length))
