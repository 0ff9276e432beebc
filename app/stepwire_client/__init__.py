"""A client for the Stepwire service, blocking or async. It needs only httpx."""

from stepwire_client.blocking import Client
from stepwire_client.client import AsyncClient
from stepwire_client.errors import ClientError
from stepwire_client.models import (
    Event,
    Graph,
    Interrupt,
    Item,
    Options,
    PutOptions,
    ResumeOptions,
    Run,
    RunConfig,
    RunError,
    RunStatus,
    StartOptions,
    State,
    StreamMode,
    Task,
    Thread,
    ThreadStatus,
)

__all__ = [
    "AsyncClient",
    "Client",
    "ClientError",
    "Event",
    "Graph",
    "Interrupt",
    "Item",
    "Options",
    "PutOptions",
    "ResumeOptions",
    "Run",
    "RunConfig",
    "RunError",
    "RunStatus",
    "StartOptions",
    "State",
    "StreamMode",
    "Task",
    "Thread",
    "ThreadStatus",
]
