"""The native HTTP API. A route parses its request, calls `runs`, and renders the answer."""
