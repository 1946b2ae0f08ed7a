"""Extract the text that a mail client displays for HTML or SVG, from a browser's parse tree."""

import re
from typing import NamedTuple

from turbohtml import CData, Element, Node, Text, parse

from spamnb.mail.cascade import collect_declarations
from spamnb.mail.limits import MAX_MARKUP_ITEMS
from spamnb.mail.links import extract_hosts
from spamnb.mail.visibility import Visibility, compute_visibility

# Inline and unknown elements must not split a word, so only these separate text.
_BLOCK_TAG_NAMES = """address article aside blockquote body button caption center dd details div
    dl dt fieldset figcaption figure footer form h1 h2 h3 h4 h5 h6 header hr legend li main marquee
    nav ol option p pre section select summary table td text textarea th tr ul"""
_BLOCK_TAGS = frozenset(_BLOCK_TAG_NAMES.split())
_UNRENDERED_TAGS = frozenset(
    ("datalist", "head", "iframe", "noembed", "noframes", "script", "style", "template", "title")
)
# A browser's own styles that stop hidden text from being inherited (for tables, in quirks mode).
_DEFAULT_STYLES = {"a": "color:#00e;", "table": "font-size:medium;"}
_MAX_DEPTH = 600  # Above the parser's own limit of 512, and below Python's recursion limit.
_WORD = re.compile(r"\w+")
_STYLE_SHEET_COST_PER_ITEM = 20
# A parser reopens unclosed formatting elements in every paragraph, which can multiply the size of
# the tree by 17. In a very large document they are renamed, to be ordinary inline elements.
_FORMATTING_TAG = r"</?(?=(?i:b|big|code|em|font|i|nobr|s|small|strike|strong|tt|u)[\s/>])"
_ITEMS_PER_REOPENING_TAG = 50
# Legitimate mail hides one short preview line: more text, or more fragments, is a disguise.
_MAX_PREVIEW_CHARACTERS = 150
_MAX_PREVIEW_FRAGMENTS = 8


class HtmlContent(NamedTuple):
    """The visible text of a document, the hosts that it refers to, and whether it hides filler."""

    text: str
    hosts: list[str]
    has_hidden_text: bool


def read_html(html: str, max_items: int = MAX_MARKUP_ITEMS) -> HtmlContent:
    """Parse `html`. `max_items` scales the limit on the work that its style sheets can cause.

    >>> read_html('l<b>oa</b><!-- x -->n <a href="http://Example.com/a">&#99;ash</a>').text.split()
    ['loan', 'cash']
    """
    max_tags = max_items // _ITEMS_PER_REOPENING_TAG
    if len(html) > len("<p>") * max_tags and html.count("<") > max_tags:
        html = re.sub(_FORMATTING_TAG, r"\g<0>x-", html)
    document = parse(html, positions=False, allow_declarative_shadow_roots=False)
    styles = collect_declarations(document, len(html), _STYLE_SHEET_COST_PER_ITEM * max_items)
    extractor = _TextExtractor(styles)
    extractor.add_children(document, Visibility(), depth=0)
    return HtmlContent(
        "".join(extractor.visible).replace("\xa0", " ").strip("\n"),
        extract_hosts(dict.fromkeys([link.url for link in document.links()])),
        _is_filler(extractor.hidden),
    )


class _TextExtractor:
    """Sorts the text of a tree into visible and hidden fragments, in one depth-first traversal."""

    def __init__(self, styles: dict[Element, str]) -> None:
        self._styles = styles
        self.visible: list[str] = []
        self.hidden: list[str] = []

    def add_children(self, parent: Node, inherited: Visibility, depth: int) -> None:
        visible, get_css = self.visible, self._styles.get
        fragments = visible if inherited.is_legible else self.hidden
        for node in parent:
            if type(node) is not Element:
                if type(node) is Text or type(node) is CData:
                    fragments.append(node.data)
                    if fragments is not visible and not inherited.is_tiny:
                        visible.append(" ")  # Invisible text still takes up space.
                continue
            tag = node.tag
            if tag in _UNRENDERED_TAGS:
                continue
            css = get_css(node, "") + (node.attr("style") or "")
            visibility = compute_visibility(inherited, css) if css else inherited
            if visibility and not visibility.is_legible and tag in _DEFAULT_STYLES:
                visibility = compute_visibility(inherited, _DEFAULT_STYLES[tag] + css)
            if visibility is None:
                self.hidden.append(node.text)
            elif depth == _MAX_DEPTH or (css and visibility.is_reversed):
                self._add_subtree(node, visibility)
            elif tag == "br":
                visible.append("\n\n")
            elif tag in _BLOCK_TAGS:
                visible.append("\n")
                self.add_children(node, visibility, depth + 1)
                visible.append("\n")
            elif tag != "img":
                self.add_children(node, visibility, depth + 1)
            elif not visibility.is_invisible:
                visible.append(_get_alternative_text(node))

    def _add_subtree(self, element: Element, visibility: Visibility) -> None:
        """Add all the text of `element` as visible, without evaluating its descendants."""
        if visibility.is_reversed:
            # The tokenizer applies the override, which a line break would end.
            self.visible.append("\u202e" + element.text.replace("\n", " ") + "\u202c")
        else:
            self.visible.append(" ".join(element.strings))


def _is_filler(hidden_fragments: list[str]) -> bool:
    """Whether there is more hidden text than the preview line that legitimate mail hides."""
    fragment_count = character_count = 0
    for fragment in filter(None, map(str.strip, hidden_fragments)):
        if words := _WORD.findall(fragment, 0, 3 * _MAX_PREVIEW_CHARACTERS):
            fragment_count += 1
            character_count += len(" ".join(words))
            if fragment_count > _MAX_PREVIEW_FRAGMENTS or character_count > _MAX_PREVIEW_CHARACTERS:
                return True
    return False


def _get_alternative_text(image: Element) -> str:
    """Return the `alt` text of `image`, unless it is a tracking pixel, too small to display any."""
    text = image.attr("alt")
    return f" {text} " if text and image.attr("width") not in ("0", "1") else ""
