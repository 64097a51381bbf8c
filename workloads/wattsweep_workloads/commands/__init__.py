"""The user's own job: a command that wattsweep starts, or a server that already runs."""

from wattsweep_workloads.commands.command import Command, check_command
from wattsweep_workloads.commands.server import AttachedServer

__all__ = ["AttachedServer", "Command", "check_command"]
