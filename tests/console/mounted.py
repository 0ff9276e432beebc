"""An application that has the service under a prefix."""

from contextlib import asynccontextmanager

from fastapi import FastAPI

from stepwire_server.app import create_app

agents = create_app()


@asynccontextmanager
async def lifespan(_):
    async with agents.state.service:
        yield


app = FastAPI(lifespan=lifespan)
app.mount("/team/agents", agents)
