"""Summaries and models as text for a terminal."""

from collections.abc import Iterable, Sequence
from typing import Any

_MOST_ROWS = 40


def printable(text: object) -> str:
    """A user's text can't move the cursor or start a new line."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def table(rows: Iterable[Sequence[object]], text_columns: Sequence[int] = (0,)) -> str:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join(
            cell.ljust(width) if at in text_columns else cell.rjust(width)
            for at, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in cells
    )


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.2%}"


def decimal(value: float | None) -> str:
    return "-" if value is None else f"{value:.4f}"


def summaries(by_model: dict[str, dict[str, Any]]) -> str:
    first = next(iter(by_model.values()))
    parts = [f"{counts(first)} in {first['seconds']:.2f} s"]
    if any(summary["labelled"] for summary in by_model.values()):
        parts.append(table(score_rows(by_model)))
    if len(by_model) == 1 and first["classes"]:
        parts.append(_capped(("class", "labelled", "precision", "recall"), class_rows(first)))
    by_kind: dict[str, list[str]] = {}
    for name, kind in first["features"].items():
        by_kind.setdefault(kind, []).append(name)
    parts.append("\n".join(f"{kind}: {_some(names)}" for kind, names in by_kind.items()))
    parts.append("\n".join(eviction_lines(by_model)))
    parts.append("\n".join(f"warning: {printable(message)}" for message in warnings(by_model)))
    return "\n\n".join(filter(None, parts))


def evictions(counts: dict[str, int]) -> str:
    listed = ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
    return listed and f"evicted {listed}, to stay within its limits"


def eviction_lines(by_model: dict[str, dict[str, Any]]) -> list[str]:
    lines = {name: evictions(summary["evictions"]) for name, summary in by_model.items()}
    return [f"{printable(name)} {line}" for name, line in lines.items() if line]


def warnings(by_model: dict[str, dict[str, Any]]) -> list[str]:
    """Each once, since most hold for every model."""
    messages = (one["message"] for summary in by_model.values() for one in summary["warnings"])
    return list(dict.fromkeys(messages))


def counts(summary: dict[str, Any]) -> str:
    rare = {"tombstones": summary["tombstones"], **summary.get("late_labels", {})}
    if summary["labelled"] and "late_labels" not in summary:
        rare["with the label missing"] = summary["events"] - summary["labelled"]
    rare["with no prediction yet"] = summary["no_prediction"]
    shown = {name: summary[name] for name in ("events", "labelled", "rejected")}
    shown |= {name: count for name, count in rare.items() if count}
    return ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in shown.items())


def score_rows(by_model: dict[str, dict[str, Any]]) -> list[list[str]]:
    first = next(iter(by_model.values()))
    measures = ["log_loss", *(["average_precision"] if "average_precision" in first else [])]
    rejects = (
        ["rejected"] if len({summary["rejected"] for summary in by_model.values()}) > 1 else []
    )
    rows = [["", "accuracy", *(name.replace("_", " ") for name in measures), *rejects]]
    for name, summary in by_model.items():
        figures = [decimal(summary[measure]) for measure in measures]
        rows.append(
            [name, percent(summary["accuracy"]), *figures, *(f"{summary[r]:,}" for r in rejects)]
        )
    for name, accuracy in first["baselines"].items():
        rows.append(
            [
                f"{name.replace('_', ' ')} (baseline)",
                percent(accuracy),
                *[""] * len(measures + rejects),
            ]
        )
    return rows


def class_rows(summary: dict[str, Any]) -> list[tuple[str, ...]]:
    classes = sorted(summary["classes"].items(), key=lambda item: -item[1]["labelled"])
    return [
        (name, f"{c['labelled']:,}", percent(c["precision"]), percent(c["recall"]))
        for name, c in classes
    ]


def description(model: dict[str, Any]) -> str:
    parameters = ", ".join(
        f"{name}={value!r}"
        for name, value in model["parameters"].items()
        if value not in (None, {}, [])
    )
    head = (
        f"{model['model']}({printable(parameters)})\n{model['n_learnt']:,} events learnt, "
        f"{model['values']:,} categories and tokens, {model['file_bytes']:,} bytes on disk"
    )
    classes = [
        (
            name,
            f"{count:,.6g}" if count < 1e5 else f"{count:,.0f}",
            ", ".join(model["telling"].get(name, [])),
        )
        for name, count in sorted(model["classes"].items(), key=lambda item: -item[1])
    ]
    features = [
        (
            name,
            f["kind"] + " (identifier)" * f["is_identifier"],
            f"{f['seen']:,}",
            f"{f['distinct']:,}" if f["distinct"] else "",
        )
        for name, f in model["features"].items()
    ]
    tables = [
        _capped(("class", "count", "most telling"), classes, (0, 2)),
        _capped(("feature", "kind", "seen", "distinct"), features, (0, 1)),
    ]
    return "\n\n".join([head, *tables])


def _capped(
    header: Sequence[str], rows: Sequence[Sequence[object]], text_columns: Sequence[int] = (0,)
) -> str:
    more = (
        f"\n... and {len(rows) - _MOST_ROWS:,} more: see --json" if len(rows) > _MOST_ROWS else ""
    )
    return table([header, *rows[:_MOST_ROWS]], text_columns) + more


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_ROWS:,} more" if len(names) > _MOST_ROWS else ""
    return printable(", ".join(names[:_MOST_ROWS])) + more
