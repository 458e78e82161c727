"""Charts as SVG: bars, with a panel for each case on one linear scale; and lines over time."""

from collections.abc import Mapping, Sequence
from html import escape

from .report import Spread, number

LABELS_WIDTH = 160
PANEL_WIDTH = 164
# What the longest bar leaves of its panel holds its figure.
BAR_WIDTH = 120
ROW_HEIGHT = 24
TOP = 76
ACCENT = "#1f6feb"
PLAIN = "#a5aeb8"
INK = "#1f2328"


def text(x: float, y: float, words: str, attributes: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {attributes}>{escape(words)}</text>'


def bar(left: float, middle: float, spread: Spread, scale: float, colour: str) -> list[str]:
    low, high = left + spread.low * scale, left + spread.high * scale
    return [
        f'<rect x="{left}" y="{middle - 8}" width="{spread.median * scale:.1f}" height="16" '
        f'fill="{colour}"/>',
        f'<path d="M{low:.1f} {middle}H{high:.1f}" stroke="{INK}"/>',
        text(high + 4, middle + 4, number(spread.median)),
    ]


def draw(title: str, note: str, panels: Mapping[str, Mapping[str, Spread]], accent: str) -> str:
    """Every panel has the same rows. The row named `accent` stands out."""
    names = list(next(iter(panels.values())))
    middles = {name: TOP + (row + 0.5) * ROW_HEIGHT for row, name in enumerate(names)}
    scale = BAR_WIDTH / max(spread.high for panel in panels.values() for spread in panel.values())
    width = LABELS_WIDTH + PANEL_WIDTH * max(len(panels), 3)
    bottom = TOP + ROW_HEIGHT * len(names)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{bottom + 12}" '
        f'viewBox="0 0 {width} {bottom + 12}" font-family="sans-serif" font-size="12" '
        f'fill="{INK}">',
        f"<title>{escape(title)}</title>",
        '<rect width="100%" height="100%" fill="white"/>',
        text(12, 24, title, 'font-size="15" font-weight="bold"'),
        text(12, 42, note),
        *(text(LABELS_WIDTH - 8, y + 4, name, 'text-anchor="end"') for name, y in middles.items()),
    ]
    for column, (heading, panel) in enumerate(panels.items()):
        left = LABELS_WIDTH + column * PANEL_WIDTH
        parts.append(text(left, TOP - 8, heading, 'font-weight="bold"'))
        parts.append(f'<path d="M{left} {TOP}V{bottom}" stroke="{PLAIN}"/>')
        for name, spread in panel.items():
            parts += bar(left, middles[name], spread, scale, ACCENT if name == accent else PLAIN)
    return "\n".join([*parts, "</svg>"]) + "\n"


def lines(title: str, panels: Mapping[str, Mapping[str, Sequence[float]]], seconds: float) -> str:
    """Each series has evenly spaced samples over `seconds`. The first stands out."""
    left, width, height, pitch = 48, 520, 140, 190
    colours = [ACCENT, "#2da44e", "#bf8700", "#cf222e"]
    size = (left + width + 110, 50 + pitch * len(panels))
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{size[0]}" height="{size[1]}" '
        f'viewBox="0 0 {size[0]} {size[1]}" font-family="sans-serif" font-size="12" fill="{INK}">',
        f"<title>{escape(title)}</title>",
        '<rect width="100%" height="100%" fill="white"/>',
        text(12, 24, title, 'font-size="15" font-weight="bold"'),
    ]
    for row, (heading, panel) in enumerate(panels.items()):
        top = 62 + row * pitch
        base = top + height
        peak = max(max(series) for series in panel.values())
        parts += [text(left, top - 10, heading, 'font-weight="bold"'),
                  f'<path d="M{left} {top}V{base}h{width}" stroke="{PLAIN}" fill="none"/>',
                  text(left - 6, top + 4, f"{peak:.0f}", 'text-anchor="end"'),
                  text(left - 6, base + 4, "0", 'text-anchor="end"'),
                  text(left + width, base + 16, f"{seconds:g} s", 'text-anchor="end"')]
        for index, (name, series) in reversed(list(enumerate(panel.items()))):
            points = " ".join(
                f"{left + width * (i + 1) / len(series):.1f},{base - height * value / peak:.1f}"
                for i, value in enumerate(series))
            parts += [f'<polyline points="{points}" fill="none" stroke="{colours[index]}" '
                      f'stroke-width="{2.5 if index == 0 else 1.2}"/>',
                      text(left + width + 12, top + 12 + 18 * index, name,
                           f'fill="{colours[index]}"')]
    return "\n".join([*parts, "</svg>"]) + "\n"
