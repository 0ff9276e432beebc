"""Real servers that stop, die, ask for keys and forget."""

import asyncio
import signal

import pytest

from stepwire_client import ClientError


@pytest.mark.parametrize("reason", ["shutdown", "crash"])
async def test_a_stream_and_a_wait_outlast_the_server(connect, start_server, config, gate, reason):
    server = start_server(config=config)
    client = connect(server.url)

    def replace_server():
        if reason == "crash":
            server.kill()
        else:
            server.process.send_signal(signal.SIGTERM)
            server.wait_for_log("Draining")
        gate.touch()
        server.wait_for_exit()
        server.start()

    run = await client.start("held", {"value": str(gate)}, stream_mode="custom", durability="sync")
    waiting = asyncio.create_task(client.wait(run))
    events, replacing = [], None
    async for event in client.stream(run):
        events.append(event)
        if event.payload == "holding" and not replacing:
            replacing = asyncio.create_task(asyncio.to_thread(replace_server))
    await replacing

    redone = ["holding"] if reason == "crash" else []
    seen = [event.payload if event.mode == "custom" else event.mode for event in events]
    assert seen == ["before", "holding", "restart", *redone, "after", "end"]
    assert events[2].payload["reason"] == reason
    assert [event.id for event in events] == sorted({event.id for event in events})
    assert (await waiting).status == "success"


async def test_keys_and_expired_events(connect, start_server, config, monkeypatch):
    key = "0123456789abcdef"
    server = start_server(config=config, api_keys=f"ada:{key}", event_ttl_seconds=0.01)
    monkeypatch.setenv("STEPWIRE_API_KEY", f"{key}\n")
    with pytest.raises(ClientError) as refused:
        await connect(server.url, api_key="not-that-key").graphs()
    assert refused.value.status == 401

    client = connect(server.url)
    run = await client.run("echo", {"value": 1})
    with pytest.raises(ClientError) as expired:
        while [event async for event in client.stream(run)]:
            await asyncio.sleep(0.05)
    assert (expired.value.status, expired.value.code) == (410, "events_expired")
