"""The report's charts, as SVG."""

import io
import warnings
from collections import Counter
from collections.abc import Callable

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter

from streamnb.records import Array

from ...evaluation.display import printable
from ...evaluation.scores import OTHERS
from .history import History, Series

Histories = dict[str, History]
_STYLE = {
    "svg.fonttype": "none",  # the browser's fonts cover every script
    "svg.hashsalt": "streamnb",
    "text.parse_math": False,  # a class named $x$ is text
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
_MOST_TICKS, _MOST_CELLS = 30, 200


def svg(draw: Callable[[Axes], object], width: float = 5.6, height: float = 3.4) -> str:
    with mpl.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph")
        figure, text = Figure((width, height), layout="constrained"), io.StringIO()
        draw(figure.subplots())
        figure.savefig(
            text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
        )
    return text.getvalue()[text.getvalue().index("<svg") :]


def accuracy(axes: Axes, histories: Histories) -> None:
    history = _models(axes, histories, lambda series: series.rolling(series.sums["hits"]))
    series, classes = history.labelled, history.classes.sums
    majority = classes[max(classes, key=lambda name: (name != OTHERS, classes[name].sum()))]
    axes.plot(series.ends(), series.rolling(majority), "--", color="gray", label="majority")
    axes.plot(
        series.ends(),
        series.rolling(series.sums["repeats"]),
        ":",
        color="black",
        label="repeat last label",
    )
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    _legend(axes)


def log_loss(axes: Axes, histories: Histories) -> None:
    history = _models(axes, histories, _mean_loss)
    series, classes = history.labelled, history.classes.sums.values()
    losses = np.sum([counts * -np.log(counts.sum() / series.size) for counts in classes], 0)
    axes.plot(series.ends(), series.rolling(losses), "--", color="gray", label="class shares alone")
    axes.set_ylim(bottom=0)
    _legend(axes)


def calibration(axes: Axes, histories: Histories) -> None:
    for name, history in histories.items():
        events, confidence, hits = history.scores.calibration[:, history.scores.calibration[0] > 0]
        axes.plot(confidence / events, hits / events, marker="o", label=_short(name))
    axes.plot([0, 1], [0, 1], "--", color="gray", label="calibrated")
    axes.set(xlabel="probability given to the prediction", ylabel="share that were right")
    _legend(axes)


def unseen(axes: Axes, history: History) -> None:
    series = history.events
    axes.plot(series.ends(), series.rolling(series.sums["unseen"]))
    axes.set(xlabel="events", ylabel="events with a never-seen value", ylim=(0, None))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.yaxis.set_major_formatter(PercentFormatter(1))


def confusion(axes: Axes, history: History) -> None:
    cells, sizes = history.scores.confusion, Counter[str]()
    for (label, predicted), count in cells.items():
        sizes.update({label: count, **({predicted: 0} if predicted not in (None, label) else {})})
    names = [name for name, _ in sizes.most_common(_MOST_CELLS)]
    place, counts = {name: at for at, name in enumerate(names)}, np.zeros((len(names), len(names)))
    for (label, predicted), count in cells.items():
        if label in place and predicted in place:
            counts[place[label], place[predicted]] = count
    shares = counts / np.maximum([[sizes[name]] for name in names], 1)
    image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="none")
    axes.figure.colorbar(image, format=PercentFormatter(1), label="share of the label", shrink=0.8)
    if len(names) <= _MOST_TICKS:
        axes.set_xticks(range(len(names)), map(_short, names), rotation=45, ha="right")
        axes.set_yticks(range(len(names)), map(_short, names))
    for (row, column), size in np.ndenumerate(counts if len(names) <= 6 else counts[:0]):
        color = "white" if shares[row, column] > 0.5 else "black"
        axes.text(column, row, f"{size:,.0f}", ha="center", va="center", color=color)
    ranked = " (by rank, commonest first)" * (len(names) > _MOST_TICKS)
    axes.set(xlabel=f"prediction{ranked}", ylabel="label")


def _models(axes: Axes, histories: Histories, curve: Callable[[Series], Array]) -> History:
    """Plot each model's curve, and return one of the histories for the baselines."""
    for name, history in histories.items():
        axes.plot(history.labelled.ends(), curve(history.labelled), label=_short(name))
    axes.set_xlabel(f"labelled events (mean of the last {history.labelled.window:,})")
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    return history


def _mean_loss(series: Series) -> Array:
    losses, predicted = (series.rolling(series.sums[name]) for name in ("losses", "predicted"))
    return losses / np.where(predicted > 0, predicted, np.nan)


def _legend(axes: Axes) -> None:
    axes.figure.legend(loc="outside upper center", ncols=4)


def _short(name: str) -> str:
    return printable(name if len(name) <= 20 else f"{name[:19]}…")
