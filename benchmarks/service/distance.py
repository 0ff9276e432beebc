"""Puts the benchmark's own PostgreSQL behind a proxy that delays its answers, as a network does."""

import asyncio
import subprocess
import sys
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import uvloop


@contextmanager
def at_a_distance(postgres, round_trip_seconds):
    """Yields what makes databases, as `postgres` does. The proxy has a process of its own."""
    command = [sys.executable, "-m", __name__, str(postgres.port), str(round_trip_seconds)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as proxy:
        near, far = f":{postgres.port}/", f":{int(proxy.stdout.readline())}/"
        try:
            yield SimpleNamespace(
                create_database=lambda: postgres.create_database().replace(near, far)
            )
        finally:
            proxy.terminate()


async def _pass_on(reader, writer, delay):
    with suppress(ConnectionError):
        while data := await reader.read(2**20):
            await asyncio.sleep(delay)
            writer.write(data)
    writer.close()


async def _serve(port, delay):
    async def link(from_client, to_client):
        from_database, to_database = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(
            _pass_on(from_client, to_database, 0), _pass_on(from_database, to_client, delay)
        )

    server = await asyncio.start_server(link, "127.0.0.1", 0)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(_serve(int(sys.argv[1]), float(sys.argv[2])))
