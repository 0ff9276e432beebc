"""The tables, and every query. Users' values are opaque bytes here."""
