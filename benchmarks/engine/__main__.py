"""Prints, in Markdown, how many times faster than LangGraph the engine runs the same graphs."""

import argparse
import gc
import os
import platform
from functools import partial
from importlib.metadata import version
from itertools import product
from statistics import geometric_mean
from types import SimpleNamespace

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_stream_writer
from langgraph.graph import MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Send

import stepwire
from benchmarks.bytecode import compile_stepwire
from benchmarks.engine.cases import CASES, Kit, sends
from benchmarks.engine.operations import OPERATIONS
from benchmarks.engine.timing import Operation, Trial, best_times, import_time

LANGGRAPH = SimpleNamespace(
    InMemorySaver=InMemorySaver,
    MessagesState=MessagesState,
    Send=Send,
    StateGraph=StateGraph,
    ToolNode=ToolNode,
    get_stream_writer=get_stream_writer,
)
VARIANTS = list(product((False, True), repeat=2))
"""Whether there is a checkpointer, and whether the nodes and the call are async."""
HEADINGS = ["Sync", "Async", "Sync, checkpointer", "Async, checkpointer"]


def row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def heading(*cells: str) -> None:
    print()
    row(*cells)
    row("---", *["--:"] * (len(cells) - 1))


def race(name: str, trials: list, rounds: int, sample: float) -> tuple[float, str]:
    """How many times faster the first trial is than the second, and the cell that says so."""
    (ours, theirs), results = best_times(trials, rounds, sample)
    if results[0] != results[1]:
        raise SystemExit(f"{name}: the engines' results differ.")
    return theirs / ours, f"{ours * 1e3:.3g} / {theirs * 1e3:.3g} = **{theirs / ours:.1f}x**"


def compare(names: list[str], rounds: int, sample: float) -> None:
    heading("Stepwire / LangGraph, ms", *HEADINGS)
    ratios = []
    for name in names:
        cells = []
        for saved, is_async in VARIANTS:
            kits = Kit(stepwire, is_async), Kit(LANGGRAPH, is_async)
            trials = [Trial(CASES[name], kit, saved=saved) for kit in kits]
            ratio, cell = race(name, trials, rounds, sample)
            ratios.append(ratio)
            cells.append(cell)
        row(name, *cells)
    print(f"\nGeometric mean {geometric_mean(ratios):.1f}x; lowest {min(ratios):.1f}x.")


def compare_operations(names: list[str], rounds: int, sample: float) -> None:
    heading("Other work", "Stepwire / LangGraph, ms")
    for name in names:
        trials = [Operation(OPERATIONS[name], engine) for engine in (stepwire, LANGGRAPH)]
        row(name, race(name, trials, rounds, sample)[1])


def scale_sends(rounds: int, sample: float) -> None:
    heading("Stepwire, ms", *HEADINGS)
    cells = []
    for saved, is_async in VARIANTS:
        cases = [partial(sends, width=width) for width in (10_000, 1_000)]
        trials = [Trial(case, Kit(stepwire, is_async), saved=saved) for case in cases]
        (many, few), _ = best_times(trials, rounds, sample)
        cells.append(f"{many * 1e3:.3g} / {few * 1e3:.3g} = **{many / few:.1f}x**")
    row("10,000 / 1,000 Sends", *cells)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.engine", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="take fewer and shorter samples")
    parser.add_argument("--only", metavar="TEXT", help="run just the cases with this in their name")
    options = parser.parse_args()
    rounds, sample = (2, 0.02) if options.quick else (7, 0.1)
    compile_stepwire()
    gc.freeze()  # Collections between samples then skip what the imports left behind.
    print(
        f"Python {platform.python_version()}, LangGraph {version('langgraph')}, "
        f"{os.cpu_count()} cores. Best of {rounds} alternating samples."
    )
    for table, known in ((compare, CASES), (compare_operations, OPERATIONS)):
        if names := [name for name in known if (options.only or "") in name]:
            table(names, rounds, sample)
    if not options.only:
        scale_sends(rounds, sample)
        ours, theirs = (import_time(module, rounds) for module in ("stepwire", "langgraph.graph"))
        print(f"\nImport: {ours * 1e3:.0f} / {theirs * 1e3:.0f} ms = **{theirs / ours:.1f}x**.")


if __name__ == "__main__":
    main()
