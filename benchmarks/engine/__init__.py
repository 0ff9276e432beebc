"""Times the engine beside LangGraph. Run it with `python -m benchmarks.engine`."""
