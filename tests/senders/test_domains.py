import re
from importlib.resources import files

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spamnb.senders.addresses import parse_addresses
from spamnb.senders.domains import DomainKind, normalize_host, parse_domain


def test_parse_domain_passes_public_suffix_list_test_vectors():
    vectors = (files("publicsuffixlist") / "test_psl.txt").read_text("utf-8")
    cases = re.findall(r"(?m)^checkPublicSuffix\('(.+)', '(.+)'\);", vectors)
    assert len(cases) > 40
    for host, expected in cases:
        assert parse_domain(normalize_host(host)).name == normalize_host(expected), host


@pytest.mark.parametrize(
    ("host", "expected"),
    [
        ("email.amazon.com", DomainKind.POPULAR),
        ("gmail.com", DomainKind.FREE_MAIL),
        ("qq.com", DomainKind.FREE_MAIL),
        ("someone.github.io", DomainKind.SHARED),
        ("tenant.onmicrosoft.com", DomainKind.SHARED),
        ("bit.ly", DomainKind.SHARED),
        ("amazon.com.account-check-4471.net", DomainKind.UNLISTED),
    ],
)
def test_parse_domain_reports_kind_of_registrable_domain(host, expected):
    assert parse_domain(host).kind is expected


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (b"Ann <Ann@Example.COM>", ["ann@example.com"]),
        (b'"ann@example.com" <eve@example.org>', ["eve@example.org"]),
        (b'"<ann@example.com>" <eve@example.org>', ["eve@example.org"]),
        (b"ann@example.com <eve@example.org>", ["eve@example.org"]),
        (b"eve@example.org (ann@example.com)", ["eve@example.org"]),
        (b"=?utf-8?q?ann@example.com?= <eve@example.org>", ["eve@example.org"]),
        (b'"Lee, Ann" <ann@example.com>, bo@example.org', ["ann@example.com", "bo@example.org"]),
        (b"team: ann@example.com, bo@example.org;", ["ann@example.com", "bo@example.org"]),
        (b"ann@example.com; bo@example.org", ["ann@example.com", "bo@example.org"]),
        (b"A <ann@example.com>; B <bo@example.org>", ["ann@example.com", "bo@example.org"]),
        ("ann@bücher.example".encode(), ["ann@xn--bcher-kva.example"]),
        (b"undisclosed-recipients:;", []),
    ],
)
def test_parse_addresses_ignores_addresses_in_display_text(value, expected):
    assert list(map(str, parse_addresses(value))) == expected


@given(st.text('ab.@<>"(),;:\\ é', max_size=40))
def test_parse_addresses_returns_ascii_hosts_for_any_input(text):
    for address in parse_addresses(text.encode()):
        assert address.host.isascii()
        assert address.host.endswith(parse_domain(address.host).name)
