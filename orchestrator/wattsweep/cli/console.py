"""A console on which names from users' files cannot act."""

import re
from collections.abc import Iterator

from rich.console import Console, ConsoleOptions, RenderableType
from rich.segment import Segment

# Control characters but for the tab and the line end, and those that turn the text's direction.
_ACTIVE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


class InertConsole(Console):
    """Styles still work, since rich adds their codes only after rendering."""

    def render(
        self, renderable: RenderableType, options: ConsoleOptions | None = None
    ) -> Iterator[Segment]:
        for segment in super().render(renderable, options):
            is_active = not segment.control and _ACTIVE.search(segment.text)
            yield segment._replace(text=_ACTIVE.sub("", segment.text)) if is_active else segment
