"""What every HTTP protocol shares: reading a request, answering it, and streaming."""
