"""Windows paths, spelled with slashes: `C:/proj/a.txt`, and `UNC:/server/share/a.txt` for a share."""

import re

from narrowgate.graph.base.errors import InvalidInput

_SHARES = "UNC:"
_DEVICE = re.compile(r"(?:con|prn|aux|nul|(?:com|lpt)[0-9¹²³]|conin\$|conout\$)", re.I)
_LONG_PREFIX = re.compile(r"^\\\\[?.]\\(?:(?=[A-Za-z]:)|(UNC)(?=\\))")
is_absolute = re.compile(r"(?:[A-Za-z]|UNC):(?:[/\\]|$)|\\\\").match


def canonical(path: str) -> str:
    """The one spelling of an absolute path, as Windows reads it. A `..` is left for the caller to refuse."""
    path = _LONG_PREFIX.sub(lambda prefix: _SHARES if prefix[1] else "", path)
    if path.startswith(("\\\\?\\", "\\\\.\\")):
        raise InvalidInput("it names a device")
    root, *written = re.split(r"[/\\]", _SHARES + path if path.startswith("\\") else path)
    segments = [each if each == ".." else _file_of(each) for each in written if each not in ("", ".")]
    if "" in segments or any(map(_DEVICE.fullmatch, segments)):
        raise InvalidInput("it has a segment that names a device, or no file")
    return "/".join([root.upper(), *segments])


def is_file_name(segment: str) -> bool:
    return not _DEVICE.fullmatch(segment)


def readings(path: str) -> list[str]:
    """Every name under which a ban may know the file."""
    root, *written = path.split("/")
    segments = list(map(_file_of, written))
    found = [[root, *segments], ["", *segments]]  # Windows reads /proj and //server/share too
    if root == _SHARES and len(segments) > 1 and re.fullmatch(r"[A-Za-z]\$", segments[1]):
        found += [[f"{segments[1][0]}:", *segments[2:]], ["", *segments[2:]]]  # the share of a whole drive
    return ["/".join(each) or "/" for each in found]


def _file_of(segment: str) -> str:
    """Windows drops dots and spaces at the end, and what follows a colon is a stream of the same file."""
    return segment.partition(":")[0].rstrip(". ")
