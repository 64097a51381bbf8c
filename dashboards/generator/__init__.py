"""Builds the Grafana dashboards. `python -m dashboards.generator` rewrites dashboards/json/."""

from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from dashboards.generator import fleet, govern, gpu, owners, sweep

JSON_DIR = Path(__file__).parents[1] / "json"


def generate() -> dict[str, str]:
    """The text of each file, by its name."""
    encoder = JSONEncoder(sort_keys=True, indent=1)
    modules = {"fleet": fleet, "govern": govern, "gpu": gpu, "owners": owners, "sweep": sweep}
    return {
        f"{name}.json": encoder.encode(module.board().build()) + "\n"
        for name, module in modules.items()
    }
