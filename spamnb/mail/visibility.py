"""Compute from CSS declarations whether the text of an element is visible.

A value that is not understood leaves the text visible: reading filler does less harm than
dropping the real text.
"""

import math
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from turbohtml.cssom import StyleDeclaration

from spamnb.mail.colors import (
    BLACK,
    TRANSPARENT,
    UNKNOWN,
    WHITE,
    Color,
    are_indistinguishable,
    parse_color,
)

_SIZES = frozenset(("height", "max-height", "max-width"))
_OFFSETS = frozenset(("left", "top", "text-indent"))
_BACKGROUNDS = frozenset(("background", "background-color", "background-image"))
PROPERTIES = frozenset(
    {"display", "visibility", "opacity", "overflow", "position", "direction", "unicode-bidi"}
    | {"font", "font-size", "color", *_SIZES, *_OFFSETS, *_BACKGROUNDS}
)
_LENGTH = re.compile(r"(-?(?:\d{1,20}(?:\.\d*)?|\.\d+))([a-z%]*)")
_PIXELS_PER_UNIT = {"": 1, "px": 1, "pt": 4 / 3, "em": 16, "rem": 16, "%": 0.16}
_MAX_DECLARATION_CHARACTERS = 4_000
_MAX_ILLEGIBLE_FONT_PIXELS = 2
_MAX_INVISIBLE_OPACITY = 0.05
_OFFSCREEN_PIXELS = -900


class Visibility(NamedTuple):
    """The properties that an element's text, and its children, inherit."""

    is_legible: bool = True  # Derived from the other fields.
    is_invisible: bool = False
    is_tiny: bool = False
    is_reversed: bool = False  # Under a right-to-left override.
    foreground: Color = BLACK
    background: Color = WHITE


class Style(NamedTuple):
    """The effect of an element's own declarations. A field is None if it is inherited."""

    is_removed: bool = False  # No descendant can be visible.
    is_invisible: bool | None = None
    is_tiny: bool | None = None
    is_reversed: bool | None = None
    foreground: Color | None = None
    background: Color | None = None


_EMPTY_STYLE = Style()


def compute_visibility(parent: Visibility, css: str) -> Visibility | None:
    """Apply the declarations `css` to `parent`. Return None if no descendant can be visible.

    >>> compute_visibility(Visibility(), "color: #fefefe").is_legible
    False
    """
    style = parse_style(css if len(css) <= _MAX_DECLARATION_CHARACTERS else "background:unknown")
    return parent if style is _EMPTY_STYLE else _apply_style(parent, style)


@lru_cache(maxsize=8192)  # Messages repeat their styles, and those of their sender's template.
def parse_style(css: str) -> Style:
    declarations = StyleDeclaration.parse(css.lower())
    names = PROPERTIES.intersection(declarations)
    values = {name: value for name in names if (value := declarations[name]) != "inherit"}
    return _create_style(frozendict(values)) if values else _EMPTY_STYLE


@lru_cache(maxsize=4096)  # Most styles differ only in properties that cannot hide text.
def _create_style(values: Mapping[str, str]) -> Style:
    get = values.get
    return Style(
        _is_removed(values),
        get("visibility") in ("hidden", "collapse") if "visibility" in values else None,
        _is_tiny(get("font", ""), get("font-size", "")),
        get("direction") == "rtl" if "override" in get("unicode-bidi", "") else None,
        parse_color(values["color"]) if "color" in values else None,
        None if _BACKGROUNDS.isdisjoint(values) else _parse_background(values),
    )


@lru_cache(maxsize=4096)
def _apply_style(parent: Visibility, style: Style) -> Visibility | None:
    if style.is_removed:
        return None
    pairs = zip(style[1:], parent[1:], strict=True)
    fields: list[Any] = [inherited if value is None else value for value, inherited in pairs]
    is_invisible, is_tiny, _, foreground, background = fields
    is_hidden = is_invisible or is_tiny or are_indistinguishable(foreground, background)
    return Visibility(not is_hidden, *fields)


def _is_removed(values: Mapping[str, str]) -> bool:
    if values.get("display") == "none":
        return True
    if "opacity" in values and _convert_to_pixels(values["opacity"]) <= _MAX_INVISIBLE_OPACITY:
        return True
    if values.get("overflow") == "hidden" and any(
        _convert_to_pixels(values[name]) <= 0 for name in _SIZES.intersection(values)
    ):
        return True
    return not _OFFSETS.isdisjoint(values) and any(
        _convert_to_pixels(values.get(name, "")) <= _OFFSCREEN_PIXELS
        for name in (_OFFSETS if "position" in values else ("text-indent",))
    )


@lru_cache(maxsize=256)
def _is_tiny(font: str, font_size: str) -> bool | None:
    """Whether the font is too small to read. Return None if that depends on the parent's."""
    if font:
        return font.startswith(("0/", "0 ", "0px", "1px"))
    if _convert_to_pixels(font_size) <= _MAX_ILLEGIBLE_FONT_PIXELS:
        return True
    is_relative = font_size.endswith(("%", "em")) and not font_size.endswith("rem")
    return None if is_relative or not font_size else False


def _parse_background(values: Mapping[str, str]) -> Color | None:
    """Return the background color, UNKNOWN for an image or a conflict, or None if transparent."""
    layers = [values[name] for name in _BACKGROUNDS.intersection(values)]
    colors = {parse_color(layer) for layer in layers if layer != "none"} - {TRANSPARENT}
    return UNKNOWN if len(colors) > 1 else next(iter(colors), None)


def _convert_to_pixels(length: str) -> float:
    """Return the approximate size of a CSS `length` or number, or infinity if it is neither."""
    match = _LENGTH.fullmatch(length)
    return float(match[1]) * _PIXELS_PER_UNIT.get(match[2], 16) if match else math.inf
