"""Brings threads and items from LangGraph's databases into the service's."""
