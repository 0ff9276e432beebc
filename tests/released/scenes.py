"""Brings threads into each state in which an upgrade may find them."""

from tests.support.server import PATIENCE, until

_TURNS = 4
_ALL_MODES = ["values", "updates", "messages", "custom", "checkpoints", "tasks", "debug"]
_RECORDING_ALL = {"stream_mode": _ALL_MODES, "subgraphs": True}
_OPTIONS = {
    "config": {
        "recursion_limit": 40,
        "max_concurrency": 3,
        "tags": ["urgent"],
        "configurable": {"plan": "gold"},
    },
    "context": {"locale": "nb"},
    "metadata": {"team": "sales"},
    "durability": "sync",
}
"""Those that both APIs spell alike."""


class Scenes:
    """The threads of one engine. A scene's thread is called `<engine>-<scene>`."""

    def __init__(self, server, gates, engine):
        self._server = server
        self._gates = gates
        self._engine = engine

    # Threads that have come to rest

    def chat(self):
        for turn in range(_TURNS):
            text = " ".join(f"Line {line} of turn {turn}." for line in range(30))
            input = {"messages": [{"role": "user", "content": text}]}
            self._run("chat", "chat", input, "success", metadata={"team": "care", "turn": turn})

    def values(self):
        self._run("values", "vault", {}, "interrupted")

    def subgraph(self):
        run = self._run("subgraph", "nested", {}, "interrupted", **_RECORDING_ALL)
        _expect(self._server.resume(run, resume="Ada"), "interrupted")

    def breakpoint(self):
        self._run("breakpoint", "line", {}, "interrupted", interrupt_before=["b"])

    def sends(self):
        self._run("sends", "fan", {}, "interrupted", interrupt_before=["work"], durability="exit")

    def forked(self):
        self._run("forked", "line", {}, "success")
        edit = {"values": {"log": ["edit"]}, "checkpoint_id": self._before("forked", "b")}
        self._server.post(f"/threads/{self._name('forked')}/state", edit)

    def forked_in_subgraph(self):
        """Only LangGraph's API sets the options `checkpoint_ns` and `extra`."""
        scene = "forked-in-subgraph"
        self._run(scene, "nested", {}, "interrupted")
        state = self._server.get(f"/langgraph/threads/{self._name(scene)}/state", subgraphs=True)
        checkpoint = state["tasks"][0]["state"]["checkpoint"]
        run = self._post_as_langgraph(scene, "nested", checkpoint=checkpoint, stream_subgraphs=True)
        _expect(self._server.wait(run), "interrupted")

    def failed(self):
        self._run("failed", "line", {}, "error", config={"configurable": {"fail_in": "b"}})

    def drained(self):
        run = self._hold("drained", "line", "b")
        self._server.post(f"/runs/{run['run_id']}/drain", {"reason": "closing time"})
        self.let_go("drained", "b")
        _expect(self._server.wait(run), "drained")

    def cancelled(self):
        run = self._hold("cancelled", "line", "b")
        _expect(self._server.post(f"/runs/{run['run_id']}/cancel", wait=PATIENCE), "cancelled")
        self.let_go("cancelled", "b")

    def queued(self):
        """Behind a question wait a command, and then an input with options."""
        run = self._hold("queued", "desk", "greet", {"question": "Refund?"})
        command = {"update": {"log": ["command"]}, "goto": {"node": "report", "input": {}}}
        self._post_as_langgraph("queued", "desk", command=command)
        self._submit("queued", "desk", {"log": ["input"]}, **_OPTIONS)
        self.let_go("queued", "greet")
        _expect(self._server.wait(run), "interrupted")

    def options(self):
        """A run with every option of the native API. Returns its request, which can be repeated."""
        self._run("options", "desk", {}, "success")
        body = {
            "graph": self._name("desk"),
            "thread_id": self._name("options"),
            "checkpoint_id": self._before("options", "greet"),
            "interrupt_before": ["report"],
            "interrupt_after": ["ask"],
            "timeout": 3600,
            "if_busy": "reject",
            **_RECORDING_ALL,
            **_OPTIONS,
        }
        headers = {"idempotency-key": self._name("key")}
        request = {"path": "/runs", "body": body, "headers": headers}
        _expect(self._server.wait(self._server.answer(**request)), "interrupted")
        return request

    # Threads that are left executing

    def crashed(self):
        """Of three Sends, two have their outcomes stored."""

        def finished():
            tasks = self._server.get(f"/threads/{self._name('crashed')}/state")["tasks"]
            return [task for task in tasks if task["result"]]

        self._hold("crashed", "fan", "work1")
        until(lambda: len(finished()) == 2)

    def crashed_twice(self):
        self._hold("crashed-twice", "line", "b")

    def suspended(self):
        return self._hold("suspended", "line", "b")

    def let_go(self, scene, node):
        self._gates.open(f"{self._name(scene)}/{node}")

    def _hold(self, scene, graph, node, input=None):
        """Start a run, and keep it inside that node. All the steps before it are stored."""
        gate = f"{self._name(scene)}/{node}"
        self._gates.shut(gate)
        run = self._submit(scene, graph, input or {}, durability="sync")
        self._gates.wait_for(gate)
        return run

    def _run(self, scene, graph, input, status, **options):
        return _expect(self._server.wait(self._submit(scene, graph, input, **options)), status)

    def _submit(self, scene, graph, input, **options):
        return self._server.submit(self._name(graph), input, thread_id=self._name(scene), **options)

    def _post_as_langgraph(self, scene, graph, **fields):
        body = {"assistant_id": self._name(graph), "stream_mode": ["updates"], **fields}
        return self._server.post(f"/langgraph/threads/{self._name(scene)}/runs", body)

    def _before(self, scene, node):
        """The id of the checkpoint from which that node ran."""
        history = self._server.get(f"/threads/{self._name(scene)}/history")["checkpoints"]
        return next(state["checkpoint_id"] for state in history if state["next"] == [node])

    def _name(self, name):
        return f"{self._engine}-{name}"


def _expect(run, status):
    assert run["status"] == status, run
    return run
