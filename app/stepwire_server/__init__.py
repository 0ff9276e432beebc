"""The Stepwire service: runs graphs in the background, and keeps their runs and events in SQL."""
