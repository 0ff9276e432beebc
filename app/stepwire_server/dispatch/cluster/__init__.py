"""Many servers and workers on one PostgreSQL database. Needs the extra `postgres`."""
