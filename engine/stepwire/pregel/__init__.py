"""The superstep machine.

`Pregel` is a compiled graph. A call makes a `Driver`, which alternates a `PregelLoop`, that
decides what runs, with a `PregelRunner`, that runs it. The decisions themselves are the plain
functions of `algo`.
"""
