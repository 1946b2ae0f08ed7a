import tracemalloc
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spamnb.delivery.spamd.request import MAX_HEADER_BYTES, RequestError, parse_request

CHECK = b"CHECK SPAMC/1.5\r\n"
ZLIB = CHECK + b"Compress: zlib\r\n\r\n"


@given(st.binary(max_size=40), st.booleans())
def test_parse_request_completes_exactly_at_last_byte(message, is_compressed):
    body = zlib.compress(message) if is_compressed else message
    data = CHECK + b"Compress: zlib\r\n" * is_compressed
    data += b"User: bob\r\nContent-length: %d\r\n\r\n%b" % (len(body), body)
    assert all(parse_request(data[:end], at_eof=False) is None for end in range(len(data)))
    request = parse_request(data, at_eof=False)
    assert (request.command, request.version, request.message) == ("CHECK", 1.5, message)


def test_parse_request_reads_to_eof_without_content_length():
    data = b"HEADERS SPAMC/1.4\r\n\r\nSubject: a\n\nb\n"
    assert parse_request(data, at_eof=False) is None
    assert parse_request(data).message == b"Subject: a\n\nb\n"


def test_parse_request_accepts_any_case_bare_lf_and_extra_line_ending():
    request = parse_request(b"TELL SPAMC/1.3\nMESSAGE-CLASS:Spam\ncontent-Length: 2\n\nhi\r\n")
    assert (request.headers["message-class"], request.message) == ("spam", b"hi")


def test_parse_request_ignores_repeated_unknown_header_and_keeps_case_of_user():
    request = parse_request(CHECK + "X-Id: 1\r\nX-Id: 2\r\nUser: Ann 李\r\n\r\nhi".encode())
    assert (request.headers, request.message) == ({"user": "Ann 李"}, b"hi")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "ends inside"),
        (CHECK + b"User: bob\r\n", "ends inside"),
        (b"POST / HTTP/1.1\r\n\r\n", "not a spamd command"),
        (b"x" * MAX_HEADER_BYTES, "headers are over"),
        (CHECK + b"User: " + b"x" * MAX_HEADER_BYTES + b"\r\n\r\n", "headers are over"),
        (CHECK + b"no colon\r\n\r\n", "malformed"),
        (CHECK + b"Content-length: 1\r\nContent-length: 2\r\n\r\nhi", "repeated"),
        (CHECK + b"Content-length: -1\r\n\r\n", "not a number"),
        (CHECK + b"Content-length: \xb2\r\n\r\nhi", "not a number"),
        (CHECK + b"Content-length: " + b"9" * 5000 + b"\r\n\r\n", "not a number"),
        (CHECK + b"Content-length: 3\r\n\r\nhi", "3, but 2"),
        (CHECK + b"Content-length: 1\r\n\r\nhi", "1, but 2"),
        (CHECK + b"Compress: gzip\r\n\r\nhi", "only compression"),
        (ZLIB + b"hello", "damaged"),
        (ZLIB + zlib.compress(b"hello")[:-2], "one whole"),
        (ZLIB + zlib.compress(b"hello") * 2, "one whole"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_parse_request_names_cause_of_bad_request(data, cause):
    with pytest.raises(RequestError, match=cause):
        parse_request(data)


@pytest.mark.parametrize("suffix", [b"Content-length: 11\r\n\r\n", b"\r\n" + b"x" * 11])
def test_parse_request_rejects_large_message_before_eof(suffix):
    assert parse_request(CHECK + suffix, at_eof=False, max_bytes=11) is None
    with pytest.raises(RequestError, match="over the limit of 10"):
        parse_request(CHECK + suffix, at_eof=False, max_bytes=10)


def test_parse_request_limits_memory_when_decompressing():
    request_bytes = ZLIB + zlib.compress(bytes(50_000_000), 1)
    tracemalloc.start()
    try:
        with pytest.raises(RequestError, match="over the limit"):
            parse_request(request_bytes, max_bytes=1_000_000)
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()
