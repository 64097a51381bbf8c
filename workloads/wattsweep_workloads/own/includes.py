"""Puts a CUDA file's own headers into it, and takes out those that only the host's code needs."""

import os
import re
from collections.abc import Callable, Sequence

from wattsweep_core.errors import InputError

_INCLUDE = re.compile(r'[ \t]*#[ \t]*include[ \t]*(?:<([^>]+)>|"([^"]+)")')
_BLOCK_COMMENT = re.compile(r'//[^\n]*|"(?:\\.|[^"\\\n])*"|/\*.*?\*/', re.S)
_GUARD = re.compile(r"#\s*pragma\s+once|#\s*ifndef\s+(\w+)\s*#\s*define\s+\1\b")
# The toolkit's headers that NVRTC can compile.
_FOR_DEVICE = re.compile(
    r"cuda_(?:fp\d+|bf16|pipeline\w*|awbarrier\w*)\.h|mma\.h|cuComplex\.h|math_constants\.h"
    r"|cooperative_groups(?:/\w+)?\.h|curand_kernel\.h|(?:cuda|nv|cub/(?:block|warp|thread))/.*"
)
_MOST_CHARACTERS = 16 * 2**20


class Includes:
    """`read` gives a file's text. Headers are looked for beside the file, then in `folders`."""

    def __init__(self, read: Callable[[str], str], folders: Sequence[str] = ()) -> None:
        self.left_out: list[str] = []  # the headers that were not found, as the file writes them
        self._read, self._folders = read, folders
        self._guarded: set[str] = set()
        self._characters = 0

    def splice(self, path: str, text: str, within: tuple[str, ...] = ()) -> str:
        """The compiler's messages still name each line as it stands in its own file."""
        self._characters += len(text)
        if self._characters > _MOST_CHARACTERS:
            raise InputError(f"The headers up to {path} are over 16 MiB.", "Include fewer.")
        within = (*within, os.path.realpath(path))
        lines = text.split("\n")
        bare = _BLOCK_COMMENT.sub(_without_block_comment, text).split("\n")
        for number, match in enumerate(map(_INCLUDE.match, bare)):
            if match is None or _FOR_DEVICE.fullmatch(name := match[1] or match[2]):
                continue
            beside = [os.path.dirname(path), os.path.dirname(within[0])]
            places = (os.path.join(folder, name) for folder in (*beside, *self._folders))
            found = next(filter(os.path.isfile, places), None)
            rest = lines[number][match.end() :]  # a comment may begin there
            if found is None:
                self.left_out.append(f"<{name}>" if match[1] else f'"{name}"')
                lines[number] = rest
            else:
                header = self._header(found, within)
                lines[number] = f"{header}\n{line_directive(path, number + 1)}\n{rest}"
        return "\n".join(lines)

    def _header(self, path: str, within: tuple[str, ...]) -> str:
        real = os.path.realpath(path)
        if real in within or real in self._guarded:
            return ""
        text = self._read(path)
        if _GUARD.search(text):
            self._guarded.add(real)
        text = re.sub(r"#[ \t]*pragma[ \t]+once", "", text)
        return f"{line_directive(path, 1)}\n{self.splice(path, text, within)}"


def line_directive(path: str, number: int) -> str:
    name = re.sub(r"[^\w.+ -]", "_", os.path.basename(path))
    return f'#line {number} "{name}"'


def _without_block_comment(match: re.Match[str]) -> str:
    return re.sub(r"[^\n]", " ", match[0]) if match[0].startswith("/*") else match[0]
