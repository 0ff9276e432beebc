"""Light clients for the two APIs, with one interface."""

from uuid import uuid4

import orjson


class Client:
    def __init__(self, session, url):
        self.session = session
        self.url = url

    async def request(self, method, path, body=None):
        async with self._open(method, path, body, {}) as response:
            text = await response.read()
            assert response.ok, f"{response.status} {text[:500]}"
            return orjson.loads(text) if text else None

    async def frames(self, method, path, body, mode):
        """For each chunk that arrives, the data of its frames of that mode."""
        async with self._open(method, path, body, {"accept": "text/event-stream"}) as response:
            assert response.ok, await response.read()
            rest, wanted, event = b"", f"event: {mode}".encode(), b""
            async for chunk in response.content.iter_any():
                *lines, rest = (rest + chunk).split(b"\n")
                found = []
                for line in lines:
                    if line.startswith(b"event:"):
                        event = line.rstrip()
                    elif event == wanted and line.startswith(b"data:"):
                        found.append(orjson.loads(line[5:]))
                if found:
                    yield found

    def _open(self, method, path, body, headers):
        data = None if body is None else orjson.dumps(body)
        headers = headers | {"content-type": "application/json"}
        return self.session.request(method, self.url + path, data=data, headers=headers)


class NativeClient(Client):
    async def new_thread(self):
        return str(uuid4())  # Its first run makes it.

    async def run(self, thread, graph, input, **options):
        body = {"graph": graph, "input": input, "thread_id": thread, **options}
        return (await self.request("POST", "/runs?wait=600", body))["output"]

    async def stream(self, thread, graph, input, mode):
        body = {"graph": graph, "input": input, "thread_id": thread, "stream_mode": mode}
        async for batch in self.frames("POST", "/runs", body, mode):
            yield [data["payload"] for data in batch]


class LangGraphClient(Client):
    async def new_thread(self):
        return (await self.request("POST", "/threads", {}))["thread_id"]

    async def run(self, thread, graph, input):
        body = {"assistant_id": graph, "input": input}
        return await self.request("POST", f"/threads/{thread}/runs/wait", body)

    def stream(self, thread, graph, input, mode):
        body = {"assistant_id": graph, "input": input, "stream_mode": [mode]}
        return self.frames("POST", f"/threads/{thread}/runs/stream", body, mode)
