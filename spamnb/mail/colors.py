"""Parse CSS colors, and test whether two of them can be distinguished."""

import re
from functools import lru_cache
lazy import colorsys

lazy import webcolors

type Color = bytes  # Red, green and blue, or one of the first two constants.

TRANSPARENT = b""
UNKNOWN = b"?"
BLACK = b"\x00\x00\x00"
WHITE = b"\xff\xff\xff"

_MAX_INVISIBLE_DIFFERENCE = 20  # Per channel: #ebebeb on white is not legible, #ccc is.
_MAX_INVISIBLE_ALPHA = 0.05
_HEX_COLOR = re.compile(r"#([0-9a-f]{3,4}|[0-9a-f]{6}|[0-9a-f]{8})")
_NUMBER = r"[\s,/]*+(\d{1,9}(?:\.\d{1,20})?|\.\d{1,20})(%|deg|)(?![\d.])"
_COLOR_FUNCTION = rf"(rgb|hsl)a?\({_NUMBER * 3}(?:{_NUMBER})?\s*\)"


@lru_cache(maxsize=1024)
def parse_color(value: str) -> Color:
    """Parse a lower-case CSS color. Return UNKNOWN if `value` is unknown, or is translucent.

    >>> parse_color("#fa0").hex(), parse_color("rgb(100%, 0, 0)").hex()
    ('ffaa00', 'ff0000')
    """
    if match := _HEX_COLOR.fullmatch(value):
        digits = match[1] if len(match[1]) > 4 else "".join(digit * 2 for digit in match[1])
        channels = bytes.fromhex(digits + "ff")
        return _apply_alpha(channels[:3], channels[3] / 255)
    if value.isalpha():
        return _parse_color_name(value)
    if match := re.fullmatch(_COLOR_FUNCTION, value):
        return _parse_color_function(match)
    return UNKNOWN


def are_indistinguishable(foreground: Color, background: Color) -> bool:
    """Whether text in `foreground` is illegible on `background`."""
    if UNKNOWN in (foreground, background):
        return False
    pairs = zip(foreground, background, strict=False)  # TRANSPARENT has no channels.
    return all(abs(first - second) <= _MAX_INVISIBLE_DIFFERENCE for first, second in pairs)


def _parse_color_name(name: str) -> Color:
    if name == "transparent":
        return TRANSPARENT
    try:
        return bytes(webcolors.name_to_rgb(name))
    except ValueError:
        return UNKNOWN


def _parse_color_function(match: re.Match[str]) -> Color:
    function, *groups = match.groups()
    scales = (255, 255, 255, 1) if function == "rgb" else (360, 100, 100, 1)
    *values, alpha = (
        1.0 if number is None else min(float(number) / (100 if unit == "%" else scale), 1.0)
        for number, unit, scale in zip(groups[::2], groups[1::2], scales, strict=True)
    )
    if function == "hsl":
        hue, saturation, lightness = values
        values = list(colorsys.hls_to_rgb(hue, lightness, saturation))
    return _apply_alpha(bytes(round(255 * value) for value in values), alpha)


def _apply_alpha(color: Color, alpha: float) -> Color:
    if alpha <= _MAX_INVISIBLE_ALPHA:
        return TRANSPARENT
    return color if alpha >= 1 - _MAX_INVISIBLE_ALPHA else UNKNOWN
