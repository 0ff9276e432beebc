"""What a thread keeps between runs, and how it is written and read.

A thread's namespace is a tree of checkpoints. Each is stored as what changed since its parent,
and is followed by records of the step that was planned from it: one outcome per task, and one of
the step's pending input. To a saver, all of them are opaque bytes.
"""
