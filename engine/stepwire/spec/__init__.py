"""What a compiled graph is made of. Nothing here runs it, or holds the state of a run."""
