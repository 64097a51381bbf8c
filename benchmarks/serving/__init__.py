"""The parts of bench_serving."""
