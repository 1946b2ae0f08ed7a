"""Resolve the links that mail gateways rewrite, and extract the hosts of URLs."""

import re
from collections.abc import Iterable
from functools import cache
lazy from urllib.parse import unquote

_MAX_WRAPPER_DEPTH = 4
_MAX_WRAPPER_HOST_CHARACTERS = 250
# For each service: its host, and the syntax from the path to the end of the wrapped URL. Only
# known hosts count, or any link could name a reputable site in its query and pass for it.
_QUERY = r"[^\s?]{0,200}\?(?:[^\s&]{0,999}&){0,9}?%s=(?P<url>[^\s&<>\"]+)"
_WRAPPERS = {
    "safelinks.protection.outlook.com": _QUERY % "url",  # Microsoft Safe Links
    "safelinks.protection.office365.us": _QUERY % "url",
    "urldefense.proofpoint.com": _QUERY % "u",  # Proofpoint, versions 1 and 2
    "urldefense.com": r"v3/__(?P<url>\S+?)__;",  # Proofpoint, version 3
    "urldefense.us": r"v3/__(?P<url>\S+?)__;",
    "protect.checkpoint.com": r"v2/(?:r\d+/)?___(?P<url>\S+?)___",
    "url.avanan.click": r"v2/(?:r\d+/)?___(?P<url>\S+?)___",
    "linkprotect.cudasvc.com": _QUERY % "a",  # Barracuda
    "secure-web.cisco.com": r"[\w-]+/(?P<url>[^\s<>\"]+)",
    "trendmicro.com": _QUERY % "url",
    "protection.sophos.com": _QUERY % "d",  # Sophos and Mimecast give only the domain.
    "mimecast.com": _QUERY % "domain",
    "mimecastprotect.com": _QUERY % "domain",
    "clicktime.symantec.com": _QUERY % "u",
    "protect2.fireeye.com": _QUERY % "u",
    "www.google.com": "(?=url)" + _QUERY % "(?:q|url)",
    "l.facebook.com": _QUERY % "u",
}
_WRAPPER_HOST = (
    rf"(?:[\w-]{{1,63}}\.){{0,3}}?({'|'.join(map(re.escape, _WRAPPERS))})(?::443)?(?:/|(?=\?))"
)
_HOST = r"\n[\x00-\t\x0b- ]*+(?:https?:|ftp:)?[/\\]{2}(?:[^\s/\\?#]*@)?([\w.%-]{1,253})"


def unwrap_links(text: str) -> str:
    """Replace each wrapped link in `text` by the URL that it redirects to.

    >>> unwrap_links("See https://urldefense.com/v3/__https://example.net/a__;!!x$ today")
    'See https://example.net/a today'
    """
    for _ in range(_MAX_WRAPPER_DEPTH):
        # From the fastest search to the slowest, each on less text.
        start = text.find("/")
        if start < 0 or (start := text.find("://", max(start - 1, 0))) < 0:
            break
        end = text.rfind("/") + _MAX_WRAPPER_HOST_CHARACTERS
        if not _compile_wrapped_link().search(text, start, end):
            break
        previous_text, text = text, _compile_wrapped_link().sub(_unwrap_link, text)
        if text == previous_text:
            break
    return text


def extract_hosts(urls: Iterable[str]) -> list[str]:
    """Return the lower-case host of each absolute URL, after unwrapping.

    >>> extract_hosts(["https://bank.example@Evil.example:8/x", "mailto:a@b", "//cdn.example"])
    ['evil.example', 'cdn.example']
    """
    return re.findall(_HOST, unwrap_links("\n".join(["", *urls])).lower())


@cache
def _compile_wrapped_link() -> re.Pattern[str]:
    # The pattern starts at "://", as a literal prefix makes the search several times as fast.
    return re.compile(rf"://{_WRAPPER_HOST}([^\s<>\"]{{0,4000}})", re.ASCII)


def _unwrap_link(link: re.Match[str]) -> str:
    host, path = link.groups()
    match = re.match(_WRAPPERS[host], path)
    if not match:
        return link[0]
    url = match["url"]
    if path.startswith("v2/url"):  # Proofpoint's version 2 writes "%" as "-", and "/" as "_".
        url = url.replace("-", "%").replace("_", "/")
    return "://" + re.sub(r"^\w+:/+", "", unquote(url))
