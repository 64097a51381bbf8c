"""The energy of regions of code, measured from inside the process that runs them."""
