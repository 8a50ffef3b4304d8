"""Parts of keys that sort the other way, for descending fields. Frozen.

Each character is swapped for one that is as far from the top as it was from the bottom. No result holds "#" or below.
"""

import re

from shardline.format.packing import packed_one, unpacked

LAST = "~"  # above every inverted character. It closes a text, which then sorts after those that go on
_LOW, _HIGH, _SUM = ord("$"), ord("z"), 0xA1
_INVERSE = {code: _SUM - code for code in range(_LOW, _HIGH + 1)}
_BACK = {inverted: code for code, inverted in _INVERSE.items()}
# A character past "z" takes a mark, below all of the above, and this many packed digits.
_WIDTHS = {"&": 2, "%": 3, "$": 4}
_WIDE = re.compile(r"([^\x00-z])")
_INVERTED_WIDE = re.compile(r"(&..|%...|\$....)")


def inverted(text: str) -> str:
    stretches = _WIDE.split(text)
    if len(stretches) == 1:
        return text.translate(_INVERSE)
    return "".join(_wide(ord(one)) if n % 2 else one.translate(_INVERSE) for n, one in enumerate(stretches))


def uninverted(text: str) -> str:
    return "".join(
        chr(64 ** _WIDTHS[one[0]] - 1 - unpacked(one[1:])) if n % 2 else one.translate(_BACK)
        for n, one in enumerate(_INVERTED_WIDE.split(text))
    )


def _wide(code: int) -> str:
    mark, width = next((mark, width) for mark, width in _WIDTHS.items() if code < 64**width)
    return mark + packed_one(64**width - 1 - code, width)
