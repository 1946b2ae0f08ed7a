"""Collect the CSS declarations that apply to each element of an HTML document.

turbohtml's `computed_style` takes longer than all the rest of reading a message, and ignores
`@media` rules and attributes such as `bgcolor`.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

from turbohtml import Document, Element, SelectorSyntaxError
from turbohtml.cssom import StyleDeclaration, StyleSheet

from spamnb.mail.visibility import PROPERTIES, parse_style

_MAX_STYLE_SHEET_CHARACTERS = 200_000
_MAX_SELECTOR_CHARACTERS = 200
# The costs of matching, relative to testing one simple selector on one element.
_COMBINATOR_COST = 32
_COST_PER_CHARACTER = 1 / 16  # A selector can scan every attribute value.
_MATCH_COST = 50
_ATTRIBUTE_SELECTOR = "[hidden],[bgcolor],[background],[color],[size],[text],bdo"
_COMMENT = re.compile(r"/\*[^*]*+(?:\*(?!/)[^*]*+)*+(?:\*/)?")
_MEDIA_RULE = re.compile(r"@(?i:media)\b([^{};@]*+)\{((?:[^{}@]*+\{[^{}]*+\})*+)\s*+\}")
# Matching these takes time quadratic in the number of siblings.
_SLOW_SELECTOR = re.compile(r"has\(|nth-|-of-type|~|\\", re.IGNORECASE)
_TYPE_SELECTOR = re.compile(r"(?:^|[\s>+])[a-zA-Z]")

type _Rule = tuple[str, str]  # A selector and its declarations.


def collect_declarations(document: Document, length: int, max_cost: int) -> dict[Element, str]:
    """Return the CSS text that precedes each element's own `style`, in ascending precedence.

    Style sheets are ignored if matching them costs more than `max_cost`. `length` is the number
    of characters in the document.
    """
    styles = {
        element: _convert_attributes(element) for element in document.select(_ATTRIBUTE_SELECTOR)
    }
    for element, css in _match_style_sheets(document, length, max_cost):
        styles[element] = styles.get(element, "") + css
    return styles


def _convert_attributes(element: Element) -> str:
    """Return the CSS equivalent of the presentational attributes of `element`."""
    css = "" if element.attr("hidden") is None else "display:none;"
    tag = element.tag
    if tag in ("font", "x-font"):
        css += _convert_color("color", element.attr("color"))
        css += "font-size:medium;" if element.attr("size") else ""
    elif tag == "bdo":
        direction = "rtl" if (element.attr("dir") or "").lower() == "rtl" else "ltr"
        css += f"unicode-bidi:bidi-override;direction:{direction};"
    elif tag in ("td", "table", "tr", "body", "th", "tbody", "thead", "tfoot", "marquee"):
        css += _convert_color("background-color", element.attr("bgcolor"))
        css += "background-image:unknown;" if element.attr("background") else ""
        css += _convert_color("color", element.attr("text")) if tag == "body" else ""
    return css


def _convert_color(name: str, value: str | None) -> str:
    if not value:
        return ""
    match = re.fullmatch(r"\s*(?:#?([0-9a-fA-F]{6})|(#?\w{1,30}))\s*", value)
    return f"{name}:{'unknown' if match is None else match[2] or '#' + match[1]};"


def _match_style_sheets(
    document: Document, length: int, max_cost: int
) -> list[tuple[Element, str]]:
    """Return each element and rule that match, in ascending specificity."""
    sheet = "\n".join([element.text for element in document.iter_elements("style")])
    if not sheet or len(sheet) > min(_MAX_STYLE_SHEET_CHARACTERS, max_cost // _MATCH_COST):
        return []
    element_count = len(document.select("*"))
    matches: list[tuple[Element, str]] = []
    for selector, css in _parse_style_sheet(sheet):
        max_cost -= element_count * (1 + _COMBINATOR_COST * (len(selector.split()) - 1))
        max_cost -= int(length * _COST_PER_CHARACTER)
        try:
            elements = document.select(selector) if max_cost >= 0 else []
        except SelectorSyntaxError:
            continue
        max_cost -= len(elements) * (_MATCH_COST + len(css))
        if max_cost < 0:
            return []
        matches += [(element, css) for element in elements]
    return matches


@lru_cache(maxsize=64)  # A sender uses the same style sheet in every message.
def _parse_style_sheet(sheet: str) -> list[_Rule]:
    """Return the rules of `sheet` that can affect visibility, in ascending specificity."""
    rules: list[_Rule] = []
    sheet = _COMMENT.sub(" ", sheet).replace("<!--", " ").replace("-->", " ")
    groups = _MEDIA_RULE.split(sheet)  # Top-level rules, a query, its rules, top-level rules...
    for index in range(0, len(groups), 3):
        rules += _parse_rules(groups[index], is_conditional=False)
        if index + 2 < len(groups):
            query = groups[index + 1].lower().strip().removeprefix("only ")
            if query != "print":
                rules += _parse_rules(groups[index + 2], query not in ("screen", "all"))
    return sorted(rules, key=lambda rule: _compute_specificity(rule[0]))


def _parse_rules(text: str, is_conditional: bool) -> Iterator[_Rule]:
    for rule in StyleSheet(text).rules:
        if css := _serialize_declarations(rule.style, is_conditional):
            for selector in rule.selector_text.split(","):
                if len(selector) < _MAX_SELECTOR_CHARACTERS and not _SLOW_SELECTOR.search(selector):
                    yield selector, css


def _serialize_declarations(style: StyleDeclaration, is_conditional: bool) -> str:
    """Return the relevant declarations. A rule for some screens can reveal text, not hide it."""
    css = "".join(
        [
            f"{name}:{style[name]}{'!important' if style.important(name) else ''};"
            for name in style
            if name.lower() in PROPERTIES
        ]
    )
    if is_conditional and css:
        effect = parse_style(css)
        if effect.is_removed or effect.is_invisible or effect.is_tiny:
            return ""
        return re.sub(r"(color|background):[^;!]*", r"\1:unknown", css)
    return css


def _compute_specificity(selector: str) -> tuple[int, int, int]:
    class_count = selector.count(".") + selector.count("[") + selector.count(":")
    return selector.count("#"), class_count, len(_TYPE_SELECTOR.findall(selector))
