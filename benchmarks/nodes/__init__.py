"""The parts of bench_nodes."""
