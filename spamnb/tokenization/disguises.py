"""Restore the words that a reader sees in text disguised with Unicode, and name the disguises."""

import re

lazy import disarm

from spamnb.tokenization.normalization import HAN, SMALL_CAPITALS, CharacterMap, has_cjk

_SMALL_CAPITAL = f"[{''.join(SMALL_CAPITALS)}]"
_MIN_SMALL_CAPITALS = 3
# IPA's ɑ, ɡ and ɩ, Greek, Cyrillic, Armenian, Cherokee, Coptic and Lisu.
_LOOKALIKE = "[ɑɡɩ\u0370-\u058f\u13a0-\u13ff\u2c80-\u2cff\ua4d0-\ua4ff\uab70-\uabbf]"
_ZERO_WIDTH = "[\u034f\u180e\u200b-\u200f\u2060-\u2064\ufeff]"
_ZERO_WIDTH_IN_WORD = f"{_ZERO_WIDTH}(?<=[A-Za-z].){_ZERO_WIDTH}*+[A-Za-z]"
_STYLED_LETTER = "[\u24b6-\u24e9\U0001d400-\U0001d6a3\U0001f130-\U0001f189]"
_SUSPICIOUS_CHARACTER = "[\u202e{}]".format(
    "".join(pattern[1:-1] for pattern in (_SMALL_CAPITAL, _LOOKALIKE, _ZERO_WIDTH, _STYLED_LETTER))
)
_RIGHT_TO_LEFT_LETTER = "[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]"
# Unicode long had no small capital F or Q, so text generators substitute these.
_SMALL_CAPITAL_SUBSTITUTES = str.maketrans("ғǫϙԛ", "fqqq")

# An override ends at U+202C, or with its paragraph (Unicode Standard Annex 9).
_OVERRIDDEN_TEXT = "\u202e([^\u202c\n]*)\u202c?"
_WORD = r"[^\W\d_]+"
# Separators that Chinese prose does not put between the items of a list.
_WIDE_SEPARATORS = "\xa0\u3000·•★☆＊．｜／～"
_HAN_SEPARATOR = rf"(?:[ \t\xa0\u3000]{{1,3}}| ?[*._|/\\~+#=^`'{_WIDE_SEPARATORS}-] ?)"
_SPACED_HAN = rf"{HAN}(?<!{HAN}.)({_HAN_SEPARATOR}){HAN}(?:\1{HAN}(?!{HAN})){{%d,}}+(?!{HAN})"
# The same in the joined runs, where ASCII separators have become tabs. It is a quicker search.
_RUN_SEPARATOR = f"[\t{_WIDE_SEPARATORS}]"
_SPACED_HAN_RUNS = f"{_RUN_SEPARATOR}{HAN}(?:{_RUN_SEPARATOR}{{1,3}}+{HAN}){{2}}"


def remove_disguises(text: str, runs: str, disguises: set[str]) -> str:
    """Return `text` undisguised, and add the names of its disguises to `disguises`.

    `runs` holds its non-ASCII runs, joined by tabs. They select the checks: most texts need none.

    >>> disguises = set()
    >>> remove_disguises("frее \\u202ehsac", "ее\\t\\u202e", disguises), sorted(disguises)
    ('free cash', ['direction override', 'lookalike letters'])
    """
    if re.search(_SUSPICIOUS_CHARACTER, runs):
        if "\u202e" in runs:
            text = _apply_overrides(text, disguises)
        if re.search(_ZERO_WIDTH, runs) and re.search(_ZERO_WIDTH_IN_WORD, text):
            disguises.add("invisible characters")
        if re.search(_STYLED_LETTER * 3, runs):
            disguises.add("styled letters")
        if len(re.findall(_SMALL_CAPITAL, runs)) >= _MIN_SMALL_CAPITALS:
            disguises.add("small capitals")
            text = re.sub(_WORD, _fold_small_capitals, text)
        if re.search(_LOOKALIKE, runs):
            text = _fold_lookalikes(text, disguises)
    return _join_spaced_han(text, runs, disguises)


def _join_spaced_han(text: str, runs: str, disguises: set[str]) -> str:
    """If four Chinese characters in a row are separated alike, join all such sequences."""
    if not has_cjk(runs) or not re.search(_SPACED_HAN_RUNS, runs):
        return text
    matches = re.finditer(_SPACED_HAN % 2, text)
    separators = {match[1] for match in matches if not _is_between_words(match)}
    if not separators:
        return text
    disguises.add("spaced characters")
    return re.sub(
        _SPACED_HAN % 0,
        lambda match: match[0].replace(match[1], "") if match[1] in separators else match[0],
        text,
    )


def _is_between_words(match: re.Match[str]) -> bool:
    """Whether longer words surround the single characters, as in text that is already segmented."""
    start, end, width = *match.span(), len(match[1]) + 1
    context = match.string[max(start - width, 0) : start] + match.string[end : end + width]
    return re.fullmatch(rf"{HAN}\s+{HAN}", context) is not None


def _convert_to_latin(character: str) -> str:
    """Return the ASCII letter that `character` resembles (Unicode TS 39), or else `character`."""
    if not re.match(_LOOKALIKE, character):
        return character
    latin = disarm.normalize_confusables(character)
    return latin if latin.isascii() and latin.isalpha() else character


_LATIN_LETTERS = CharacterMap(_convert_to_latin)


def _apply_overrides(text: str, disguises: set[str]) -> str:
    """Reverse the text under each right-to-left override, unless it is Arabic or Hebrew."""

    def reverse_text(match: re.Match[str]) -> str:
        if not match[1].strip() or re.search(_RIGHT_TO_LEFT_LETTER, match[1]):
            return match[1]
        disguises.add("direction override")
        return match[1][::-1]

    return re.sub(_OVERRIDDEN_TEXT, reverse_text, text)


def _fold_small_capitals(word: re.Match[str]) -> str:
    if not re.search(_SMALL_CAPITAL, word[0]):
        return word[0]
    return word[0].translate(_SMALL_CAPITAL_SUBSTITUTES).translate(_LATIN_LETTERS)


def _fold_lookalikes(text: str, disguises: set[str]) -> str:
    """Fold the lines of `text` that imitate Latin words. Russian or Greek lines are unchanged."""
    visible_text = re.sub(f"{_ZERO_WIDTH}|\xad", "", text)
    if not re.search(f"{_LOOKALIKE}(?:[A-Za-z]|(?<=[A-Za-z].))", visible_text):
        return text
    lines = visible_text.split("\n")
    counts = [_count_lookalike_words(line) for line in lines]
    if not any(mixed_count > foreign_count for mixed_count, foreign_count in counts):
        return text
    disguises.add("lookalike letters")
    return "\n".join(
        re.sub(_WORD, _fold_lookalike_word, line)
        if not line.isascii() and (mixed_count > foreign_count or foreign_count == 0)
        else line
        for line, (mixed_count, foreign_count) in zip(lines, counts, strict=True)
    )


def _count_lookalike_words(line: str) -> tuple[int, int]:
    """Count the Latin words with lookalike letters, and the words that cannot be read as Latin."""
    mixed_count = foreign_count = 0
    for word in re.findall(_WORD, line) if not line.isascii() else ():
        if word.isascii() or not re.search(_LOOKALIKE, word):
            continue
        if not re.search("[A-Za-z]", word):
            # Any lookalike counts in a mixed word, but here only those identical in print.
            foreign_count += bool(word.strip("аеорсухіѕјԁһԛԝАВЕКМНОРСТХУІЅЈονΑΒΕΖΗΙΚΜΝΟΡΤΥΧ"))
        elif re.search(_LOOKALIKE, word.translate(_LATIN_LETTERS)):
            foreign_count += 1
        # A short symbol or an acronym with a suffix is no disguise: "kΩ", "TNFα", "SMSка".
        elif len(word) > 2 and (word.isupper() or not re.match("[A-Z]{2}", word)):
            mixed_count += 1
    return mixed_count, foreign_count


def _fold_lookalike_word(word: re.Match[str]) -> str:
    folded = word[0].translate(_LATIN_LETTERS)
    return word[0] if re.search(_LOOKALIKE, folded) else folded
