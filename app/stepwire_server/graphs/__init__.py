"""The graphs that the service serves: how they are found, checked and driven."""
