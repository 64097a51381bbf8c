"""Gives Slurm jobs and pods their profiles, and records them. See docs/rollout.md."""
