"""The routes: each parses a request, calls the service and renders its answer."""
