"""A Ray that differs from the installed one, in the processes where wattsweep starts it."""

import os

# The installed Ray's own agents need this function, so only wattsweep's processes lose it.
WITHOUT_OPTIONAL_HOOKS = "del ray._raylet.persist_port"

_SITECUSTOMIZE = """
import sys
if any("run_module('wattsweep.engines.ray." in word for word in sys.orig_argv):
    import ray
    {change}
"""


def altered_ray_env(folder, change):
    """The variables under which the statement `change` runs as soon as Ray is imported."""
    folder.mkdir(exist_ok=True)
    (folder / "sitecustomize.py").write_text(_SITECUSTOMIZE.format(change=change))
    return {"PYTHONPATH": os.pathsep.join(filter(None, [str(folder), os.getenv("PYTHONPATH")]))}
