"""The least that a durable server on Stepwire's libraries can do: commit a row, and answer.

python floor_app.py DATABASE_URL --host HOST --port PORT
"""

import argparse
import asyncio
import gc
import sqlite3
from contextlib import asynccontextmanager
from uuid import uuid4

gc.disable()

import sqlalchemy as sa  # noqa: E402
import uvicorn  # noqa: E402
from fastapi import FastAPI  # noqa: E402
from pydantic import BaseModel  # noqa: E402
from sse_starlette import EventSourceResponse  # noqa: E402

TABLE = "CREATE TABLE IF NOT EXISTS rows (id text PRIMARY KEY)"
INSERT = "INSERT INTO rows VALUES ($1)"


@asynccontextmanager
async def lifespan(app):
    url = sa.make_url(options.url)
    if url.drivername == "sqlite":
        database = sqlite3.connect(url.database, isolation_level=None, check_same_thread=False)
        database.executescript(f"PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; {TABLE}")
        app.state.commit = lambda own: asyncio.to_thread(database.execute, INSERT, {"1": own})
    else:
        import asyncpg

        database = await asyncpg.connect(options.url)
        await database.execute(TABLE)
        app.state.commit = lambda own: database.execute(INSERT, own)
    yield


app = FastAPI(lifespan=lifespan)


class Body(BaseModel):
    input: dict


@app.get("/ready")
async def ready():
    return {}


@app.post("/runs")
async def echo(body: Body):
    async def events():
        yield {"event": "values", "data": body.model_dump_json()}

    await app.state.commit(str(uuid4()))
    return EventSourceResponse(events())


parser = argparse.ArgumentParser()
for name in ("url", "--host", "--port"):
    parser.add_argument(name)
options = parser.parse_args()
uvicorn.run(app, host=options.host, port=int(options.port), access_log=False, ws="none")
