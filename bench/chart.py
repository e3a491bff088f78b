"""The headline chart: how many times quicker fastlik is than the fastest peer of each case."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bench import machine
from bench.case import Row
from bench.report import PAGE, format_seconds, mean_of

_INK, _MUTED, _RULE, _BAR = "#1f2328", "#656d76", "#e6e9ed", "#1f6feb"
_NAMES = {"cross_entropy": "Cross-entropy", "gaussian_nll": "Gaussian NLL"}


def draw(rows: list[Row]) -> None:
    """Save one panel of bars per dtype."""
    dtypes = list(dict.fromkeys(row.spec.dtype for row in rows))
    labels = list(dict.fromkeys(map(_label, rows)))
    height = 1.5 + 0.3 * len(labels)
    figure = Figure((max(8, 2.6 + 3.9 * len(dtypes)), height), dpi=150, layout="constrained")
    figure.get_layout_engine().set(rect=(0.01, 0.01, 0.98, 0.99 - 0.8 / height))

    panels = figure.subplots(1, len(dtypes), sharex=True, sharey=True, squeeze=False)[0]
    for panel, dtype in zip(panels, dtypes, strict=True):
        _draw_panel(panel, [row for row in rows if row.spec.dtype == dtype], labels)
        panel.set_title(dtype, loc="left", fontsize=11, fontweight="bold", color=_INK)
    panels[0].set_yticks(range(len(labels)), labels, fontsize=9, color=_INK)
    panels[0].set(xlim=(0, 1.75 * max(1, *map(Row.lead, rows))), ylim=(len(labels) - 0.4, -0.6))

    title = (
        f"fastlik is {mean_of(map(Row.lead, rows)):.1f}x the speed of the fastest peer, "
        f"and {mean_of(row.lead('NumPy') for row in rows):.1f}x NumPy's"
    )
    subtitle = f"Geometric means over these cases. {machine.hardware()}."
    figure.text(0.015, 1 - 0.33 / height, title, fontsize=14, fontweight="bold", color=_INK)
    figure.text(0.015, 1 - 0.58 / height, subtitle, fontsize=9, color=_MUTED)
    figure.savefig(PAGE.parent / "images" / "headline.png")


def _label(row: Row) -> str:
    shape = " \N{MULTIPLICATION SIGN} ".join(f"{length:,}" for length in row.spec.shape)
    return f"{_NAMES.get(row.spec.family, row.spec.family)}{' + gradient' * row.spec.grad}, {shape}"


def _draw_panel(panel: Axes, rows: list[Row], labels: list[str]) -> None:
    for row in rows:
        end = row.lead(), labels.index(_label(row))
        panel.barh(end[1], end[0], height=0.66, color=_BAR)
        text = {"textcoords": "offset points", "va": "center"}
        ratio = panel.annotate(
            f"{end[0]:.1f}x", end, (4, 0), size=9, weight="bold", color=_INK, **text
        )
        detail = f"{row.fastest_peer}, {format_seconds(row.seconds(row.fastest_peer))}"
        detail = detail.replace(" us", " \N{MICRO SIGN}s")
        panel.annotate(detail, (1, 0.5), (5, 0), xycoords=ratio, size=7.5, color=_MUTED, **text)
    panel.axvline(1, color="white", linewidth=1)
    panel.set_xlabel("fastest peer's time / fastlik's", fontsize=8.5, color=_MUTED, loc="left")
    panel.tick_params(length=0)
    panel.tick_params("x", labelsize=8, labelcolor=_MUTED)
    panel.xaxis.set_major_formatter("{x:g}x")
    panel.spines[["top", "right", "left"]].set_visible(False)
    panel.spines["bottom"].set_color(_RULE)
