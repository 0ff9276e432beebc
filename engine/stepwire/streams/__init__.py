"""The forms in which a run's events reach its caller, and how a node streams a reply."""
