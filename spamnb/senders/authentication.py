"""SPF, DKIM and DMARC results, as the receiving side recorded them (RFC 8601).

Nothing is verified here, which would need DNS. A sender can write any header field, but only below
the Received field that records the message's entry into the user's hosts.
"""

import re
from collections.abc import Iterable
from enum import StrEnum

from spamnb.senders.domains import MAX_HOST_LENGTH, parse_domain

# Gmail writes Authentication-Results below its Received field, and an ARC copy above it.
_RESULT_FIELDS = (b"authentication-results", b"arc-authentication-results")
_MAX_RECEIVED_BYTES = 1000
_MAX_RESULTS_BYTES = 8000
_MAX_HOPS = 20

# These patterns are compiled on first use, since mail without results needs none of them.
_BY_CLAUSE = r"(?:^|[\s)])by\s+([\w.:-]*)"
_IP_ADDRESS = r"[\[(\s@](?:ipv6:)?(?:::ffff:)?(\d+\.\d+\.\d+\.\d+|[\da-f]*+:[\da-f]*+:)"
_PRIVATE_ADDRESS = r"127\.|10\.|192\.168\.|172\.(?:1[6-9]|2\d|3[01])\.|::|f[cde][\da-f]{2}:"
_RETRIEVAL_PROTOCOLS = ("lmtp", "imap", "pop3")
# The client chooses its HELO name, so only the name from reverse DNS identifies it.
_REVERSE_NAME = r"from \S+\s+\((?:\S+@)?([\w.-]+)\s+\[[^\]]*\]\)"
_EXIM_REVERSE_NAME = r"from ([\w.-]+)"
_MICROSOFT_DOMAINS = ("outlook.com", "office365.com")

# The sender controls parts of these, such as the local part of the envelope address.
_QUOTED_OR_COMMENT = r'"(?<!\\")(?:[^"\\]|\\.)*+"|\((?<!\\\()(?:[^()\\]|\\.)*+\)'
_RESULT = r";\s*+(spf|dkim|dmarc)\s*+=\s*+(\w+)([^;]*)"
_IDENTITY = r"\s(?:header\.(?:d|i|from)|smtp\.mailfrom)=(?:\S*@)?([\w.-]+)"


class Authentication(StrEnum):
    """What the receiving side's results say about the domain in From."""

    UNKNOWN = "unknown"  # no trusted result
    PASS = "pass"  # DMARC passed, or DKIM or SPF passed for that domain
    OTHER_DOMAIN = "other domain"  # DKIM or SPF passed, for another domain only
    INCONCLUSIVE = "inconclusive"  # such as a broken signature, which forwarding causes too
    FORGED = "forged"  # DMARC failed, or SPF failed and nothing passed for that domain


def check_authentication(fields: Iterable[tuple[bytes, bytes]], from_domain: str) -> Authentication:
    """Summarize the trusted results in `fields` for the registrable domain `from_domain`.

    >>> received = (b"received", b"from a.example.com ([192.0.2.1]) by mx.example.net")
    >>> results = (b"authentication-results", b"mx.example.net; dkim=pass header.d=example.com")
    >>> check_authentication([results, received], "example.com").value
    'pass'
    >>> check_authentication([received, results], "example.com").value
    'unknown'
    """
    values, has_received = _select_trusted_results(fields)
    if not values:
        return Authentication.UNKNOWN
    text = b";".join([b"", *values])[:_MAX_RESULTS_BYTES].lower().decode("latin-1")
    if "(" in text or '"' in text:
        text = re.sub(_QUOTED_OR_COMMENT, _replace_quoted_text, text)
    authentication = _summarize_results(text, from_domain)
    # Without a Received field the author of a result is unknown, but no sender plants a failure.
    if has_received or authentication is Authentication.FORGED:
        return authentication
    return Authentication.UNKNOWN


def _select_trusted_results(fields: Iterable[tuple[bytes, bytes]]) -> tuple[list[bytes], bool]:
    """Return the result fields above the entry hop, and whether there is any Received field."""
    trusted: list[bytes] = []
    pending: list[bytes] = []
    receiving_domains: set[str] = set()
    unchecked_hops: list[bytes] = []
    hop_count = 0
    for name, value in fields:
        if name == b"received":
            trusted += pending
            pending = []
            unchecked_hops.append(value)
            hop_count += 1
        elif name in _RESULT_FIELDS:
            # Hops are parsed only when a result lies below them, which saves most of the work.
            if hop_count > _MAX_HOPS or not all(
                _is_internal_hop(hop, receiving_domains) for hop in unchecked_hops
            ):
                break
            unchecked_hops.clear()
            pending.append(value)
    return (trusted, True) if hop_count else (pending, False)


def _is_internal_hop(received: bytes, receiving_domains: set[str]) -> bool:
    """Add a hop's receiver to `receiving_domains`, and return whether its client is among them."""
    text = received[:_MAX_RECEIVED_BYTES].lower().decode("latin-1")
    by_clause = _find_by_clause(text)
    if by_clause:
        receiving_domains.add(_get_host_domain(by_clause[1]))
    if not text.startswith("from"):
        return True
    if not by_clause:
        return False
    client = text[: by_clause.start() + 1]
    addresses = re.findall(_IP_ADDRESS, client)
    if addresses and all(re.match(_PRIVATE_ADDRESS, address) for address in addresses):
        return True
    protocol = re.search(r"\swith (\w+)", text[by_clause.end() :])
    if protocol and protocol[1].startswith(_RETRIEVAL_PROTOCOLS):
        return True
    # Microsoft records no reverse names between its hosts, and always adds results on entry.
    is_microsoft = _get_host_domain(by_clause[1]) in _MICROSOFT_DOMAINS
    is_first_name_verified = not addresses or "(exim " in text or is_microsoft
    name = re.match(_EXIM_REVERSE_NAME if is_first_name_verified else _REVERSE_NAME, client)
    if not name:
        return False
    is_local = name[1] == "localhost" and not addresses
    return is_local or _get_host_domain(name[1]) in receiving_domains


def _find_by_clause(text: str) -> re.Match[str] | None:
    """Skip the client's name and the comments, in which the client can write "by"."""
    start = len("from b") if text.startswith("from") else 0
    for match in re.compile(_BY_CLAUSE).finditer(text, start):
        end = match.start() + 1
        if text.count("(", 0, end) == text.count(")", 0, end):
            return match
    return None


def _get_host_domain(host: str) -> str:
    return parse_domain(host[-MAX_HOST_LENGTH:].rstrip(".")).name


def _replace_quoted_text(match: re.Match[str]) -> str:
    """Keep only the domain of a quoted address, and drop any other string or comment."""
    domain = match[0][0] == '"' and re.search(r'@[\w.-]+(?="$)', match[0])
    return domain[0] if domain else ""


def _summarize_results(text: str, from_domain: str) -> Authentication:
    outcomes = set()
    for method, result, properties in re.findall(_RESULT, text):
        identity = re.search(_IDENTITY, properties)
        is_aligned = _get_host_domain(identity[1]) == from_domain if identity else method == "dmarc"
        outcomes.add(f"aligned {method} {result}" if is_aligned else f"other {method} {result}")
    if "aligned dmarc pass" in outcomes:
        return Authentication.PASS
    if "aligned dmarc fail" in outcomes or "other dmarc fail" in outcomes:
        return Authentication.FORGED
    if "aligned dkim pass" in outcomes or "aligned spf pass" in outcomes:
        return Authentication.PASS
    if "aligned spf fail" in outcomes or "other spf fail" in outcomes:
        return Authentication.FORGED
    if "other dkim pass" in outcomes or "other spf pass" in outcomes:
        return Authentication.OTHER_DOMAIN
    return Authentication.INCONCLUSIVE if outcomes else Authentication.UNKNOWN
