"""A run's life: accepted, ordered on its thread, dispatched, executed, recorded and followed."""
