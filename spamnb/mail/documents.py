"""Extract the text of calendar invitations and RTF documents."""

import re
from contextlib import suppress

lazy from striprtf.striprtf import rtf_to_text

# RFC 5545, section 3.1: name, parameters (whose quoted values can contain ":"), ":", value.
_CALENDAR_PROPERTY = re.compile(
    r'\n(?:SUMMARY|DESCRIPTION|LOCATION|COMMENT|URL)(?:;(?:[^":\n]++|"[^"\n]*+")*+)?:(.*)',
    re.IGNORECASE | re.ASCII,
)
_CALENDAR_ESCAPES = (("\\\\", "\0"), ("\\n", "\n"), ("\\N", "\n"), ("\\", ""), ("\0", "\\"))
# The hexadecimal data of an embedded picture or object.
_RTF_BINARY_DATA = re.compile(r"[\s}][0-9a-fA-F]{64}[0-9a-fA-F\r\n]*+")
# One of thousands of parts gets a smaller limit, and is not worth the fixed cost of parsing.
_MIN_RTF_CHARACTERS = 100


def read_calendar(calendar: str) -> str:
    """Return the properties of an iCalendar object that a client displays. Other text is kept.

    >>> read_calendar("BEGIN:VCALENDAR\\nUID:1\\nSUMMARY;LANGUAGE=en:Lun\\n ch\\\\, noon")
    'Lunch, noon'
    """
    unfolded = calendar.replace("\r", "").replace("\n ", "").replace("\n\t", "")
    text = "\n".join(_CALENDAR_PROPERTY.findall(unfolded))
    for escape, character in _CALENDAR_ESCAPES:
        text = text.replace(escape, character)
    return text or ("" if "BEGIN:VCALENDAR" in calendar else calendar)


def read_rtf(rtf: str, max_length: int) -> tuple[str, bool]:
    """Return the text of `rtf`, and whether it had more than `max_length` characters of markup.

    >>> read_rtf(r"{\\rtf1{\\fonttbl{\\f0 Arial;}}Lun{\\b ch}}", 100)
    ('Lunch', False)
    """
    if max_length < _MIN_RTF_CHARACTERS:
        return rtf[:max_length], len(rtf) > max_length
    rtf = _RTF_BINARY_DATA.sub(lambda match: match[0][0], rtf)
    text = rtf[:max_length]
    with suppress(ValueError, LookupError):  # Malformed RTF is read as plain text.
        text = rtf_to_text(text, errors="replace").encode(errors="replace").decode()
    return text, len(rtf) > max_length
