"""The data of a matplotlib figure, as the SDKs' `Chart` types have it."""

import functools
import re
import sys
from typing import Any, Optional

from .calls import Json

Artist = Any
Axes = Any
Axis = Any


def chart_of(figure: Any) -> Optional[Json]:
    panels = [axes for axes in figure.axes if axes.get_visible() and axes.get_label() != "<colorbar>"]
    if len(panels) <= 1:
        return chart_in(panels[0]) if panels else None
    title = figure._suptitle and figure._suptitle.get_text()
    return {"type": "superchart", "title": title, "elements": [chart_in(axes) for axes in panels]}


def record_box_plots(module: Any) -> None:
    """Once drawn, a box plot is only loose lines."""
    usual = module.Axes.bxp

    @functools.wraps(usual)
    def bxp(axes: Axes, *arguments: Any, **options: Any) -> Any:
        parts = usual(axes, *arguments, **options)
        axes._box_plots = [*getattr(axes, "_box_plots", []), parts]
        return parts

    module.Axes.bxp = bxp


def chart_in(axes: Axes) -> Json:
    title = axes.get_title() or axes.get_title("left") or axes.get_title("right") or None
    return {"title": title, **(content_of(axes) or {"type": "unknown", "elements": []})}


def content_of(axes: Axes) -> Optional[Json]:
    """Nothing for a mixture of kinds, which no type of the SDKs can hold."""
    if axes.name != "rectilinear" or axes.images:
        return None
    plots = [parts for parts in getattr(axes, "_box_plots", []) if set(parts["medians"]) & set(axes.lines)]
    if plots:
        return boxes(axes, plots)
    # Those of axhline and its kin are not in the data's coordinates.
    lines = [line for line in axes.lines if line.get_transform() == axes.transData]
    marks = [collection for collection in axes.collections if is_a(collection, "PathCollection")]
    if groups := [container for container in axes.containers if is_a(container, "BarContainer")]:
        return None if marks or not all(map(is_error_bar, lines)) else bars(axes, groups)
    if wedges := [patch for patch in axes.patches if is_a(patch, "Wedge")]:
        return None if lines or marks else pie(wedges)
    # seaborn adds empty bands, and empty lines for its legend.
    if axes.patches or any(other.get_paths() for other in axes.collections if other not in marks):
        return None
    lines = [line for line in lines if len(line.get_xydata())]
    if not marks:
        series = [(label_of(line, f"Line {n}"), zip(*line.get_data())) for n, line in enumerate(lines)]
        return points("line", axes, series)
    series = [(label_of(mark, f"Group {n}"), mark.get_offsets().tolist()) for n, mark in enumerate(marks)]
    return None if lines else points("scatter", axes, series)


def is_a(value: object, name: str) -> bool:
    return any(kind.__name__ == name for kind in type(value).__mro__)


def is_error_bar(line: Artist) -> bool:
    is_cap = line.get_linestyle() == "None" and line.get_marker() in ("_", "|")
    return is_cap or (len(line.get_xydata()) == 2 and any(one == other for one, other in line.get_xydata().T))


def label_of(artist: Artist, otherwise: str) -> str:
    label = str(artist.get_label() or "_")
    return otherwise if label.startswith("_") else label


def captions(across: Axis, along: Axis) -> Json:
    """Bars and boxes that lie on their side are described as if they stood, as E2B does it."""
    fields = {}
    for name, axis in (("x", across), ("y", along)):
        label = axis.get_label_text()
        unit = re.search(r"(?<=\s\()[^()]+(?=\))|(?<=\[)[^][]+(?=\])", label)
        fields.update({f"{name}_label": label or None, f"{name}_unit": unit and unit[0]})
    return fields


def points(kind: str, axes: Axes, series: list[tuple[str, Any]]) -> Json:
    chart: Json = {"type": kind, **captions(axes.xaxis, axes.yaxis)}
    for name, axis in (("x", axes.xaxis), ("y", axes.yaxis)):
        chart[f"{name}_scale"] = scale_of(axis)
        chart[f"{name}_ticks"] = [coordinate(axis, tick) for tick in axis.get_majorticklocs()]
        chart[f"{name}_tick_labels"] = tick_labels(axis)
    chart["elements"] = [
        {"label": label, "points": [[coordinate(axes.xaxis, x), coordinate(axes.yaxis, y)] for x, y in pairs]}
        for label, pairs in series
    ]
    return chart


def tick_labels(axis: Axis) -> list[str]:
    return [str(label) for label in axis.get_major_formatter().format_ticks(axis.get_majorticklocs())]


def converter_of(axis: Axis) -> str:
    return type(axis.get_converter() if hasattr(axis, "get_converter") else axis.converter).__name__


def has_names(axis: Axis) -> bool:
    return is_a(axis.get_major_locator(), "FixedLocator") or "Category" in converter_of(axis)


def scale_of(axis: Axis) -> str:
    if re.search("Date|Period", converter_of(axis)):
        return "datetime"
    is_numeric = all(re.fullmatch(r"[-−+.,\d]*", label) for label in tick_labels(axis))
    if "Category" in converter_of(axis) or (axis.get_scale() == "linear" and has_names(axis) and not is_numeric):
        return "categorical"
    return str(axis.get_scale())


def coordinate(axis: Axis, value: Any) -> Any:
    if value is None or isinstance(value, str):
        return value
    if hasattr(value, "to_timestamp"):
        value = value.to_timestamp()
    if hasattr(value, "isoformat"):
        return value.isoformat()
    if type(value).__name__ == "datetime64":
        return str(value.astype("datetime64[s]"))
    if type(value).__name__ == "MaskedConstant":
        return None
    converter = converter_of(axis)
    if "Period" in converter:
        return coordinate(axis, sys.modules["pandas"].Period(ordinal=int(value), freq=axis.freq))
    return sys.modules["matplotlib.dates"].num2date(value).isoformat() if "Date" in converter else float(value)


def names_at(axis: Axis, positions: list[float]) -> list[str]:
    """The label of the nearest tick where ticks are names, and else the position itself."""
    ticks = list(zip(axis.get_majorticklocs(), tick_labels(axis)))
    is_fixed = has_names(axis)
    names = []
    for position in positions:
        distance, label = min(((abs(tick - position), label) for tick, label in ticks), default=(1, ""))
        value = coordinate(axis, position)
        names.append(label if is_fixed and distance <= 0.5 else value if isinstance(value, str) else f"{value:.12g}")
    return names


def bars(axes: Axes, groups: list[Any]) -> Json:
    is_lying = groups[0].orientation == "horizontal"
    across, along = (axes.yaxis, axes.xaxis) if is_lying else (axes.xaxis, axes.yaxis)
    elements = []
    for number, group in enumerate(groups):
        centres = [bar.get_bbox().get_points()[:, int(is_lying)].mean() for bar in group]
        for bar, label in zip(group, names_at(across, centres)):
            # A histogram's name is on its first bar.
            name = label_of(group, label_of(group[0], f"Group {number}"))
            value = float(bar.get_width() if is_lying else bar.get_height())
            elements.append({"label": label, "group": name, "value": value})
    return {"type": "bar", **captions(across, along), "elements": elements}


def pie(wedges: list[Artist]) -> Json:
    elements = [
        {"label": label_of(wedge, ""), "angle": round(float(abs(wedge.theta2 - wedge.theta1)), 4), "radius": wedge.r}
        for wedge in wedges
    ]
    return {"type": "pie", "elements": elements}


def boxes(axes: Axes, plots: list[dict[str, list[Artist]]]) -> Json:
    elements = []
    for parts in plots:
        for number, median in enumerate(parts["medians"]):
            # A median's line runs across the box.
            (left, _), (right, _) = median.get_xydata()
            column = 0 if left == right else 1
            across, along = (axes.xaxis, axes.yaxis) if column else (axes.yaxis, axes.xaxis)
            low, high = (parts["whiskers"][2 * number + side].get_xydata() for side in (0, 1))
            fliers = parts["fliers"][number].get_xydata()[:, column].tolist() if parts["fliers"] else []
            elements.append(
                {
                    "label": names_at(across, [low[0][1 - column]])[0],
                    "min": low[1][column],
                    "first_quartile": low[0][column],
                    "median": median.get_xydata()[0][column],
                    "third_quartile": high[0][column],
                    "max": high[1][column],
                    "outliers": fliers,
                }
            )
    return {"type": "box_and_whisker", **captions(across, along), "elements": elements}
