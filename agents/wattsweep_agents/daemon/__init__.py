"""The node's root service, through which users change their own GPUs. See docs/daemon.md."""
