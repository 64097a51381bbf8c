"""The power of the host: its CPUs and memory, or all of the node but its GPUs."""
