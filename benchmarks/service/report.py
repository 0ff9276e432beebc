"""The figures as a table and as a chart, each beside the better peer's."""

from typing import NamedTuple

PEERS = ("Aegra", "langgraph dev")


class Row(NamedTuple):
    key: str
    title: str
    scale: float
    digits: int
    more_is_better: bool = False

    def advantage(self, results, name):
        """How many times better than the better peer, if both were measured."""
        peers = [results[peer][self.key] for peer in PEERS if results.get(peer, {}).get(self.key)]
        own = results[name][self.key]
        if name in PEERS or not peers:
            return None
        return own / max(peers) if self.more_is_better else min(peers) / own

    def text(self, figure):
        return f"{figure * self.scale:,.{self.digits}f}" if figure else "n/a"


ROWS = (
    Row("runs", "New thread and 5-step run, 32 clients (a second)", 1, 0, more_is_better=True),
    Row("events", "Custom events, 10 streams of 2,000 (a second)", 1, 0, more_is_better=True),
    Row("first", "Request to first event, idle (ms)", 1e3, 1),
    Row("turn", "Turn 200 of a chat (ms)", 1e3, 1),
    Row("stored", "Stored by that chat (MB)", 1e-6, 2),
    Row("start", "Start to ready (s)", 1, 2),
    Row("memory", "Idle memory (MiB)", 2**-20, 0),
)


def table(results):
    lines = []
    for row in (row for row in ROWS if all(row.key in own for own in results.values())):
        cells = [row.title]
        for name, figures in results.items():
            times = row.advantage(results, name)
            cells.append(row.text(figures[row.key]) + (f" (**{times:.1f}x**)" if times else ""))
        lines.append(cells)
    return markdown(["Work", *results], lines)


def markdown(header, rows):
    lines = [header, ["---"] + ["---:"] * (len(header) - 1), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def draw_chart(results, path):
    from matplotlib import pyplot

    pyplot.rcParams.update({"svg.fonttype": "none", "font.size": 9, "font.family": "sans-serif"})
    figure, panels = pyplot.subplots(4, 2, figsize=(10, 8), layout="constrained")
    for row, panel in zip(ROWS, panels.flat, strict=False):
        values = [figures[row.key] or 0 for figures in results.values()]
        colours = ["#9aa3af" if name in PEERS else "#3b5bdb" for name in results]
        bars = panel.barh(list(results), values, color=colours)
        panel.bar_label(bars, list(map(row.text, values)), padding=3)
        panel.set_title(
            f"{row.title}\n{'More' if row.more_is_better else 'Less'} is better", loc="left", size=9
        )
        panel.set(xticks=[], xlim=(0, max(values) * 1.2))
        panel.invert_yaxis()
        panel.spines[["top", "right", "bottom"]].set_visible(False)
    panels.flat[-1].remove()
    figure.savefig(path, metadata={"Date": None})
