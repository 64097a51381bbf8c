"""What `wattsweep.region` rests on: its GPUs and its results."""
