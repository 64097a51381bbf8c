"""Real GPUs, through NVML. Light to import, because the guard process must start quickly."""
