"""Reads the threads that an earlier release stored when it ran graphs on LangGraph's own loop.

Nothing writes this format any more. Each such thread is converted once.
"""
