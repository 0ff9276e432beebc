"""The superstep machine.

A call opens a `RunContext` over a `GraphSpec`, and makes a `Driver`. That alternates a
`PregelLoop`, which decides what runs, with a `PregelRunner`, which runs it. The decisions
themselves are the plain functions of `algo`. The modules' layers stand in pyproject.toml.
"""
