"""Draws how much faster vtrain is on each workload, as an SVG file."""

import statistics
from html import escape


def bar_chart(title: str, ratios: dict[str, list[float]]) -> str:
    """A bar for each median, and a line across its range."""
    left, row, width = 280, 26, 760
    unit = (width - left - 60) / max(1, *(max(values) for values in ratios.values()))
    height = row * (len(ratios) + 3)
    parts = [
        f'<rect width="{width}" height="{height}" fill="white"/>',
        f'<text x="10" y="20" font-weight="bold">{escape(title)}</text>',
    ]
    for number, (name, values) in enumerate(ratios.items()):
        y, middle = row * (number + 2), statistics.median(values)
        least, most = left + unit * min(values), left + unit * max(values)
        parts += [
            f'<text x="{left - 8}" y="{y + 4}" text-anchor="end">{escape(name)}</text>',
            f'<rect x="{left}" y="{y - 9}" width="{unit * middle:.0f}" height="18" fill="#69b"/>',
            f'<path d="M{least:.0f} {y}H{most:.0f}" stroke="black"/>',
            f'<text x="{most + 6:.0f}" y="{y + 4}">{middle:.2f}x</text>',
        ]
    parts += [
        f'<path d="M{left + unit:.0f} {row + 8}V{height - row}" stroke="#c33"/>',
        f'<text x="{left + unit:.0f}" y="{height - 10}" text-anchor="middle">PyTorch</text>',
    ]
    style = f'viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="13"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {style}>', *parts, "</svg>", ""])
