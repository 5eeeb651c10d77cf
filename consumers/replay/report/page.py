"""One self-contained page: no script, and nothing fetched."""

from collections.abc import Iterable, Sequence
from functools import partial
from html import escape

from streamnb import Model

from ...evaluation import display
from ..replay import Summary
from . import charts
from .history import History

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; margin: 2em auto; max-width: 72em; padding: 0 1em }
main { display: grid; gap: 0 2.5em;
       grid-template-columns: repeat(auto-fit, minmax(min(28em, 100%), 1fr)) }
section { min-width: 0 }
section.wide { grid-column: 1 / -1 }
h1 { margin-bottom: 0 }
h2 { font-size: 1.1em }
svg { width: 100%; height: auto }
.rows { max-height: 28em; overflow: auto }
table { border-collapse: collapse; width: 100%; font-size: 13px }
th { position: sticky; top: 0; background: white }
td, th { padding: .2em .5em; border-bottom: 1px solid #ddd; text-align: right }
.text { text-align: left; overflow-wrap: anywhere; min-width: 6em }
"""
_MOST_ROWS = 1000
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"


def page(
    title: str,
    models: dict[str, Model],
    summaries: dict[str, Summary],
    histories: dict[str, History],
) -> str:
    summary, history = next(iter(summaries.values())), next(iter(histories.values()))
    scored = {name: one for name, one in histories.items() if one.labelled.size}
    messages = [*display.warnings(summaries), *display.eviction_lines(summaries)]
    notes = "".join(f"<li>{_text(message)}</li>" for message in messages)
    sections = [_section("Warnings", f"<ul>{notes}</ul>", wide=True)] if notes else []
    if scored:
        header, *rows = display.score_rows(summaries)
        sections += [
            _section("Scores", _table(header, rows), wide=True),
            _section("Rolling accuracy", charts.svg(partial(charts.accuracy, histories=scored))),
            _section("Rolling log loss", charts.svg(partial(charts.log_loss, histories=scored))),
            _section("Calibration", charts.svg(partial(charts.calibration, histories=scored))),
        ]
    sections.append(
        _section("Never-seen values", charts.svg(partial(charts.unseen, history=history)))
    )
    for name, one in scored.items():
        of_model = f": {name}" * (len(models) > 1)
        matrix = charts.svg(partial(charts.confusion, history=one), height=4.2)
        sections.append(_section(f"Confusion matrix{of_model}", matrix))
        sections.append(
            _section(
                f"Classes and their most telling features{of_model}",
                _classes(models[name], summaries[name]),
            )
        )
    fields = [
        (name, kind, f"{history.unseen[name]:,}") for name, kind in summary["features"].items()
    ]
    reasons = [
        (*key, history.reject_examples[key], f"{count:,}")
        for key, count in history.rejects.most_common()
    ]
    sections.append(
        _section(
            "Fields", _table(("field", "kind", "never-seen values"), fields[:_MOST_ROWS], (0, 1))
        )
    )
    sections.append(
        _section(
            "Rejects",
            _table(("code", "field", "first example", "records"), reasons, (0, 1, 2))
            if reasons
            else "<p>None.</p>",
        )
    )
    return (
        f'<!doctype html><html lang="en"><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        f'<meta name="viewport" content="width=device-width">'
        f"<title>{_text(title)}</title><style>{_STYLE}</style>"
        f"<h1>{_text(title)}</h1><p>{_text(display.counts(summary))}</p><main>{''.join(sections)}</main></html>\n"
    )


def _classes(model: Model, summary: Summary) -> str:
    telling = model.telling_values()
    rows = [
        (*row, ", ".join(telling.get(row[0], [])))
        for row in display.class_rows(summary)[:_MOST_ROWS]
    ]
    return _table(("class", "labelled", "precision", "recall", "most telling"), rows, (0, 4))


def _section(heading: str, content: str, wide: bool = False) -> str:
    return f'<section class="{"wide" * wide}"><h2>{_text(heading)}</h2>{content}</section>'


def _table(
    header: Sequence[str], rows: Iterable[Sequence[str]], text_columns: Sequence[int] = (0,)
) -> str:
    def row(cells: Sequence[str], tag: str) -> str:
        marked = (
            f'<{tag} class="{"text" * (at in text_columns)}">{_text(cell)}</{tag}>'
            for at, cell in enumerate(cells)
        )
        return f"<tr>{''.join(marked)}</tr>"

    body = "".join(row(cells, "td") for cells in rows)
    return f'<div class="rows"><table>{row(header, "th")}{body}</table></div>'


def _text(text: str) -> str:
    return escape(display.printable(text))
