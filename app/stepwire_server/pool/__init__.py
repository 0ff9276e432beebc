"""The server's side of its executors: starts them, gives them work, and replaces them."""
