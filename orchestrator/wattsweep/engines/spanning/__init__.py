"""One job on several nodes.

Its agents and its keeper stay in the coordinator's process, as on one node. Each node runs a server
that holds the samplers and guards of its GPUs, and reports ten times a second.
"""
