"""The service beside Aegra and `langgraph dev`, on the same graphs, in one run."""
