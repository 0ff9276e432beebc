"""Runs users' graphs, away from the database, the clients and the loop that serves them."""
