"""A compiled graph as plain data: all that a run needs to know of it."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from stepwire.cache import BaseCache
from stepwire.channels import Channel
from stepwire.checkpoints.saver import BaseCheckpointSaver
from stepwire.constants import END, ID_SEPARATOR, NS_SEPARATOR, START, Config, StreamMode
from stepwire.errors import InvalidGraphError
from stepwire.messages.forms import MessageForm, callers_form, form_named
from stepwire.spec.nodes import PregelNode, key_list
from stepwire.spec.outline import Outline
from stepwire.spec.tables import Tables

if TYPE_CHECKING:
    from stepwire.store import BaseStore

Checkpointer: TypeAlias = BaseCheckpointSaver | bool | None


def _unchanged(values: Any) -> Any:
    return values


class Dialect(NamedTuple):
    """How the engine speaks with the code of a graph that another library built."""

    adapt_input: Callable[[Any], Any]
    """Makes that library's `Command` the engine's."""
    adapt_error: Callable[[Exception], Exception]
    """Makes what a run raises something that the library's users can catch."""
    complete_config: Callable[[Any, Config], None]
    """Adds to an attempt's config what the library's functions look for."""
    relays: Callable[[Any], list[Any]]
    """Makes the callback handlers that those functions look for, for an attempt."""
    adapt_transformers: Callable[[Sequence[Any]], Sequence[Any]]
    """Makes that library's stream transformers fit for the engine's runs."""
    observer: Callable[[Any], Any]
    """Given a subgraph's run, what surrounds that, or None."""
    on_resume: Callable[[Any, str], Awaitable[None]]
    """Given a run and a checkpoint's id, says that the run goes on from there."""
    on_pause: Callable[[Any, str, str, Any], Awaitable[None]]
    """Given a root run, a checkpoint's id, the loop's status and the interrupts, says so."""
    logged_mistakes: set[Any]
    """Shared by its graphs, since that library's users may build one anew for each run."""


@dataclass(frozen=True, eq=False, kw_only=True)
class GraphSpec:
    tables: Tables
    input_channels: str | Sequence[str]
    output_channels: str | Sequence[str]
    stream_channels: str | Sequence[str]
    name: str = "LangGraph"
    stream_mode: StreamMode = "values"
    interrupt_before_nodes: Collection[str] = ()
    interrupt_after_nodes: Collection[str] = ()
    step_timeout: float | None = None
    checkpointer: Checkpointer = None
    store: BaseStore | None = None
    cache: BaseCache | None = None
    config: Config | None = None
    debug: bool | None = None
    stream_transformers: Sequence[Callable[[tuple[str, ...]], Any]] = ()
    message_form: MessageForm = field(default_factory=callers_form)
    context_schema: Any = None
    input_schema: Any = None
    """The class that describes the input. Without one, the input channels' types do."""
    output_schema: Any = None
    as_state: Callable[[Any], Any] = _unchanged
    """Makes values an instance of the state's class, for `version="v2"`."""
    as_output: Callable[[Any], Any] = _unchanged
    dialect: Dialect | None = None
    declared_outline: Callable[[], Outline] | None = None
    """The edges as they were added. Without it, they follow from who writes which channel."""

    @property
    def nodes(self) -> Mapping[str, PregelNode]:
        return self.tables.nodes

    @property
    def channels(self) -> Mapping[str, Channel]:
        return self.tables.channels

    def outline(self) -> Outline:
        if self.declared_outline:
            return self.declared_outline()
        writes: dict[str, Sequence[str]] = {START: key_list(self.input_channels)}
        writes |= {name: node.writes_to for name, node in self.nodes.items()}
        outline = Outline()
        for target, node in self.nodes.items():
            for source, channels in writes.items():
                if not set(node.triggers).isdisjoint(channels):
                    outline.add(source, target)
            if node.is_entrypoint:
                outline.add(target, END, conditional=True)
        return outline

    def at(self, ns: str, *, surely: bool = False) -> GraphSpec | None:
        """The subgraph of a namespace. A function that names one graph may have called another.

        With `surely`, only nodes that are themselves graphs count.
        """
        graph = self
        for part in ns.split(NS_SEPARATOR):
            if part and not part.isdigit():
                node = graph.nodes.get(part.partition(ID_SEPARATOR)[0])
                if not (node and node.subgraph) or (surely and not node.is_subgraph):
                    return None
                graph = node.subgraph.spec
        return graph

    def subgraphs(self, *, recurse: bool = False) -> Iterator[tuple[str, Any]]:
        """Each subgraph, as its users hold it, with the names of the nodes that lead to it."""
        for name, node in self.nodes.items():
            if node.subgraph and node.subgraph.spec is not self:
                yield name, node.subgraph
                for path, graph in node.subgraph.spec.subgraphs(recurse=True) if recurse else ():
                    yield f"{name}{NS_SEPARATOR}{path}", graph

    def validate(self) -> None:
        form_named(self.message_form)
        if not isinstance(self.checkpointer, Checkpointer):
            raise TypeError(
                f"Invalid checkpointer {type(self.checkpointer)}: pass one of Stepwire's savers, "
                "such as stepwire.InMemorySaver(), or True or False for a subgraph."
            )
        for keys in (self.input_channels, self.output_channels, self.stream_channels):
            for key in key_list(keys):
                if key not in self.channels:
                    raise InvalidGraphError(f"Channel {key!r} is not among the graph's `channels`.")
        for breakpoints in (self.interrupt_before_nodes, self.interrupt_after_nodes):
            for name in () if breakpoints == "*" else breakpoints:
                if name not in self.nodes:
                    raise InvalidGraphError(
                        f"Interrupt node `{name}` not found. Add the node, or drop the breakpoint."
                    )
