"""The registrable domain of a host name, and what the public domain lists say about it."""

import re
from enum import IntEnum
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from spamnb.senders.domain_table import DomainTable

SUFFIXES_FILE = Path(__file__).with_name("suffixes.npy")
DOMAINS_FILE = Path(__file__).with_name("domains.npy")

MAX_HOST_LENGTH = 253  # RFC 1035
_MAX_SUFFIX_LABELS = 9  # more than any rule has, with one for the registrable domain


class SuffixRule(IntEnum):
    """The values of the suffix table, which is compiled from the Public Suffix List."""

    NONE = 0
    REGISTRY = 1  # co.uk
    PRIVATE = 2  # github.io
    EXCEPTION = 3  # !city.kobe.jp


class DomainKind(IntEnum):
    """The values of the domain table."""

    UNLISTED = 0
    ESTABLISHED = 1  # among the million most visited sites, in two rankings
    POPULAR = 2  # among the first 10,000 to 20,000
    FREE_MAIL = 3  # anyone can have an address there
    SHARED = 4  # anyone can have a subdomain or a short link there


class Domain(NamedTuple):
    name: str  # the registrable domain, such as "example.co.uk"
    label: str  # "example"
    suffix: str  # "co.uk"; empty if the host is under no public suffix
    kind: DomainKind


@lru_cache(maxsize=1 << 14)
def parse_domain(host: str) -> Domain:
    """Split a lower-case ASCII host name by the Public Suffix List's algorithm.

    >>> parse_domain("mail.bbc.co.uk")
    Domain(name='bbc.co.uk', label='bbc', suffix='co.uk', kind=<DomainKind.POPULAR: 2>)
    """
    labels = host.rsplit(".", _MAX_SUFFIX_LABELS)[-_MAX_SUFFIX_LABELS:]
    suffix_length, rule = _match_suffix(".".join(labels))
    labels = labels[-suffix_length - 1 :]
    name = ".".join(labels)
    kind = DomainKind.SHARED if rule == SuffixRule.PRIVATE else get_domain_kind(name)
    return Domain(name, labels[0], ".".join(labels[1:]) if rule else "", kind)


@lru_cache(maxsize=1 << 14)
def _match_suffix(host: str) -> tuple[int, int]:
    """Return the number of labels in the public suffix of `host`, and the rule that gives it."""
    suffixes, _ = _load_tables()
    parent = host.partition(".")[2]
    rule = suffixes.get_value(host) or _get_wildcard_rule(parent)
    if parent and not rule:
        return _match_suffix(parent)
    return host.count(".") + (rule != SuffixRule.EXCEPTION), rule


@lru_cache(maxsize=4096)  # Most hosts have one of a few parents, such as "com".
def _get_wildcard_rule(parent: str) -> int:
    return _load_tables()[0].get_value(f"*.{parent}")


def get_domain_kind(name: str) -> DomainKind:
    """Return the kind of the registrable domain `name`."""
    return DomainKind(_load_tables()[1].get_value(name))


def normalize_host(host: str) -> str:
    """Return `host` in lower case, with Punycode labels and without a final dot.

    >>> normalize_host("Bücher.Example.")
    'xn--bcher-kva.example'
    """
    host = host[-MAX_HOST_LENGTH:].lower().strip(".")
    if host.isascii():
        return host
    return re.sub(r"[^.]+", lambda match: _encode_label(match[0]), host)


def _encode_label(label: str) -> str:
    # The "idna" codec raises on invalid labels, and maps distinct domains ("ß", "ss") to one.
    return label if label.isascii() else "xn--" + label.encode("punycode").decode()


@cache
def _load_tables() -> tuple[DomainTable, DomainTable]:
    return DomainTable.from_file(SUFFIXES_FILE), DomainTable.from_file(DOMAINS_FILE)
