"""The page's charts: the commonest values of each key, and the cost as traffic changes."""

from math import ceil, floor, log10

from markupsafe import Markup

from shardline.capacity.bill import Bill
from shardline.capacity.markup import tag
from shardline.capacity.sharding import KeyLoad
from shardline.catalog.model import qualified
from shardline.wording import counted, key_name, money, number, percent

_BARS = 6
_WIDTH, _HEIGHT = 860, 320
_LEFT, _RIGHT, _TOP, _BOTTOM = 84, 24, 24, 48


def skew_chart(key: KeyLoad) -> Markup:
    """A full bar is all of the items, so that charts can be compared."""
    bars = [
        tag(
            "div",
            tag("bdi", one.value, title=one.value),
            tag("span", tag("span", style=f"width:{one.share:.2%}"), class_="track"),
            tag("span", percent(one.share), class_="number"),
            class_="bar",
        )
        for one in key.top[:_BARS]
    ]
    caption = tag(
        "figcaption",
        tag("strong", qualified(key.name, key.index)),
        " by ",
        tag("bdi", key_name(key.partition)),
        f", {counted(key.values or 0, 'value')} ",
        tag("span", "hot", class_="badge warning") if key.hot else "",
    )
    return tag("figure", caption, *bars, class_="hot" if key.hot else "even")


def cost_chart(bill: Bill, currency: str) -> Markup:
    """Both axes are logarithmic, since the break-even is often far from the stated traffic."""
    costs = [max(cost, 0.01) for point in bill.curve for cost in (point.on_demand, point.autoscaled)]
    low = floor(log10(min(costs)))
    high = max(ceil(log10(max(costs))), low + 1)
    first, last = log10(bill.curve[0].traffic), log10(bill.curve[-1].traffic)
    base, end = _HEIGHT - _BOTTOM, _WIDTH - _RIGHT

    def x(traffic: float) -> float:
        return round(_LEFT + (log10(traffic) - first) / (last - first) * (end - _LEFT), 1)

    def y(cost: float) -> float:
        return round(base - (log10(max(cost, 0.01)) - low) / (high - low) * (base - _TOP), 1)

    def label(text: str, across: float, down: float, anchor: str = "middle") -> Markup:
        return tag("text", text, x=across, y=down, text_anchor=anchor)

    shapes = []
    for cost in (10.0**power for power in range(low, high + 1)):
        shapes += [tag("line", x1=_LEFT, x2=end, y1=y(cost), y2=y(cost), class_="grid")]
        shapes += [label(number(cost), _LEFT - 8, y(cost) + 4, "end")]
    for times in (10.0**power for power in range(ceil(first - 1e-9), floor(last + 1e-9) + 1)):
        shapes.append(label(f"{times:g}×", x(times), base + 18))
    shapes.append(label("Traffic, as a multiple of what is stated", (_LEFT + end) / 2, _HEIGHT - 6))
    marks = {"stated": 1.0} | ({"break-even": bill.break_even_traffic} if bill.break_even_traffic else {})
    for text, times in marks.items():
        shapes.append(tag("line", x1=x(times), x2=x(times), y1=_TOP - 4, y2=base, class_="mark"))
        shapes.append(label(text, x(times), _TOP - 10, "end" if times < max(marks.values()) else "start"))
    legend = []
    for kind, text, total, values in (
        ("on-demand", "On demand", bill.on_demand.total, [point.on_demand for point in bill.curve]),
        ("autoscaled", "Autoscaled", bill.autoscaled.total, [point.autoscaled for point in bill.curve]),
    ):
        points = " ".join(f"{x(p.traffic)},{y(cost)}" for p, cost in zip(bill.curve, values, strict=True))
        shapes += [
            tag("polyline", points=points, class_=kind),
            tag("circle", cx=x(1), cy=y(total), r=4, class_=kind),
        ]
        legend.append(tag("span", f"{text}: {money(total)}", class_=f"legend {kind}"))
    title = f"{currency} a month, on logarithmic axes"
    drawing = tag("svg", *shapes, viewBox=f"0 0 {_WIDTH} {_HEIGHT}", role="img", aria_label=title)
    return tag("figure", tag("figcaption", tag("strong", title), *legend), drawing)
