"""The parts of bench_job_faults."""
