"""Random graphs that are built with LangGraph and run on the engine."""

from types import SimpleNamespace

import stepwire
from stepwire_langgraph import convert
from tests.engine.engines import langgraph
from tests.engine.sessions import Session


class ConvertedSession(Session):
    """Its nodes and its caller use LangGraph's names. Only the saver and the control are ours."""

    def __init__(self, scenario, saver=None):
        ours = {"InMemorySaver": stepwire.InMemorySaver, "RunControl": stepwire.RunControl}
        super().__init__(SimpleNamespace(**vars(langgraph()) | ours), scenario, saver)

    def build(self, saver):
        return convert(super().build(None), checkpointer=saver)
