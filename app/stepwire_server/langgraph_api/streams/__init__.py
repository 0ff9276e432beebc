"""Views of a run's event log, one for each protocol that the clients speak."""
