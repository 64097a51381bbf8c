"""Which Slurm job, pod or user has each GPU. See docs/accounting.md."""
