"""Connects a running server, its GPUs and whatever chooses their setting."""
