"""Names and lists, made fit for a line of output."""

from collections.abc import Sequence


def some_of(names: Sequence[object], most: int = 3) -> str:
    """Such as "a, b, c and 12 more"."""
    listed = ", ".join(map(str, names[:most]))
    return f"{listed} and {len(names) - most:,} more" if len(names) > most else listed


def printable(text: str) -> str:
    """With a space for each control character, which a terminal, a shell or XML would act on."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


def shortened(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[: longest - 3]}..."


def short_uuid(gpu_uuid: str | None) -> str:
    """Enough of a UUID to tell GPUs apart, such as GPU-8f6e3a1c."""
    return (gpu_uuid or "")[:13].rstrip("-")
