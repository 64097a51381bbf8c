"""Describes what users of wattsweep depend on, looking only where they can.

A part is a function that takes an empty folder and returns {thing: {property: value}}. Adding to
the product only adds things and properties, so `breaks` asks that the released ones are all there.
"""

from tests.support.surface import command_line, outputs, python_api

PARTS = {
    "python": python_api.describe,
    "commands": command_line.describe,
    "variables": command_line.variables,
    "json": outputs.json_documents,
    "stored": outputs.stored_run,
    "node": outputs.changed_node,
    "run page": outputs.run_page,
    "workloads": outputs.workloads,
    "chart": outputs.chart_values,
}


def breaks(released, today):
    """A line for each released thing that is gone, or has changed in a way that users notice."""
    found = []
    for thing, properties in released.items():
        if thing not in today:
            found.append(f"{thing} is gone")
            continue
        for name, then in properties.items():
            now = today[thing].get(name, "absent")
            # Asking less of the caller is the one change that is no break.
            holds = set(now) <= set(then) if name == "requires" else now == then
            if not holds:
                found.append(f"{thing}: {name} was {then!r} and is {now!r}")
    return found
