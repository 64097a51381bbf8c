"""The checks of `wattsweep selftest`. The name is plural, as `wattsweep.selftest` is a function."""
