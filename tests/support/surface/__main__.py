"""Prints the surface of the source tree that it is given. To record a release:

git archive COMMIT | tar -x -C FOLDER
python -m tests.support.surface FOLDER > tests/fixtures/surface/VERSION.json
"""

import json
import os
import sys
import tempfile
from pathlib import Path


def main(tree):
    folders = ("core", "workloads", "agents", "analysis", "orchestrator")
    sys.path[:0] = [str(tree / folder) for folder in folders]
    import wattsweep
    from tests.support.surface import PARTS

    assert Path(wattsweep.__file__).is_relative_to(tree), wattsweep.__file__
    parts = []
    for name, describe in PARTS.items():
        with tempfile.TemporaryDirectory() as state, tempfile.TemporaryDirectory() as folder:
            os.environ["WATTSWEEP_STATE_DIR"] = state
            things = sorted(describe(Path(folder)).items())
        lines = ",\n".join(f"{json.dumps(thing)}: {json.dumps(about)}" for thing, about in things)
        parts.append(f'"{name}": {{\n{lines}\n}}')
    print("{\n" + ",\n".join(parts) + "\n}")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
