"""The API that LangGraph's clients speak."""

from fastapi import FastAPI

from stepwire_server.service import Service


def create_app(service: Service) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.state.service = service
    return app
