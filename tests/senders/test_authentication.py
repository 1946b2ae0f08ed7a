import pytest

from spamnb.mail.message import read_message
from spamnb.senders.sender import identify_sender
from tests.senders.builders import ENTRY_HOP, make_results

PASS, FAIL = make_results("pass", "example.org"), make_results("fail", "example.org")


def get_authentication(*fields):
    raw = "\n".join([*fields, "From: ann@mail.example.org", "Subject: Hello", "", "Text"])
    return identify_sender(read_message(raw.encode())).authentication


@pytest.mark.parametrize(
    ("results", "expected"),
    [
        ("dmarc=pass header.from=example.org", "pass"),
        ("dkim=pass header.d=News.Example.org", "pass"),
        ("dkim=fail header.d=example.org; dkim=pass header.i=@example.org", "pass"),
        ("spf=pass smtp.mailfrom=bounce@example.org", "pass"),
        ('spf=pass smtp.mailfrom="a+b=c@example.org"', "pass"),
        ("spf=fail smtp.mailfrom=example.org; dkim=pass header.d=example.org", "pass"),
        ("dkim=pass header.d=example.com", "other domain"),
        ("dkim=pass header.d=example.org.example.com", "other domain"),
        ("dkim=fail header.d=example.org", "inconclusive"),
        ("spf=none; dkim=none; dmarc=none", "inconclusive"),
        ("spf=temperror smtp.mailfrom=example.org", "inconclusive"),
        ("spf=fail smtp.mailfrom=example.org", "forged"),
        ("dkim=pass header.d=example.com; dmarc=fail header.from=example.org", "forged"),
        ("dmarc=fail (p=none; dmarc=pass) header.from=example.org", "forged"),
        ('spf=fail smtp.mailfrom="x; dmarc=pass "@example.com', "forged"),
        ("none", "unknown"),
    ],
)
def test_identify_sender_summarizes_trusted_results(results, expected):
    field = f"Authentication-Results: mx.example.net; {results}"
    assert get_authentication(field, ENTRY_HOP) == expected


@pytest.mark.parametrize(
    "internal_hop",
    [
        "by 2002:a59:c167:0:b0:4bc:e395:821d with SMTP id e7csp",
        "from localhost (localhost [127.0.0.1]) by mx.example.net (Postfix) with ESMTP",
        "from mx.example.net ([::1]) by store with LMTP id A",
        "from gateway (unknown [10.0.0.4]) by store.example.net",
        "from mx.example.net (mx.example.net [198.51.100.4]) by store.example.net",
        "from mx.example.net ([198.51.100.4]) by store.example.net with esmtp (Exim 4.98)",
        "from imap.example.com [198.51.100.4] by laptop with IMAP (fetchmail-6.4) for <me@laptop>",
        "from A.prod.outlook.com (2603:10b6:408:fe::8) by B.prod.outlook.com with Microsoft SMTP",
    ],
)
def test_identify_sender_trusts_results_below_internal_hop(internal_hop):
    assert get_authentication(f"Received: {internal_hop}", PASS, ENTRY_HOP) == "pass"


@pytest.mark.parametrize(
    "entry_hop",
    [
        "from out.example.org (out.example.org [203.0.113.9]) by mx.example.net",
        "from out.example.org by mx.example.net",
        "from out.example.org ([2001:db8::1]) by mx.example.net",
        # In the rest, the client's HELO name imitates an internal host.
        "from localhost (unknown [203.0.113.9]) by mx.example.net",
        "from a.example.net (out.example.org [203.0.113.9]) by mx.example.net",
        "from a.example.net ([203.0.113.9]) by mx.example.net",
        "from [127.0.0.1] (unknown [203.0.113.9]) by mx.example.net",
        "from [203.0.113.9] (helo=a.example.net) by mx.example.net with esmtp (Exim 4.98)",
        "from by (unknown [203.0.113.9]) by mx.example.net",
        "from a.example.net ([203.0.113.9]) (HELO by x) by mx.example.net",
        "from a (a.example.org [203.0.113.9]) (Client CN by example.org) by mx.example.net",
        'from a ([203.0.113.9]) by mx.example.net with esmtp (envelope-from <"a with lmtp"@b>)',
    ],
)
def test_identify_sender_ignores_results_below_entry_hop(entry_hop):
    planted_fields = [PASS, f"ARC-{PASS}", ENTRY_HOP]
    assert get_authentication(f"Received: {entry_hop}", *planted_fields) == "unknown"
    assert get_authentication(FAIL, f"Received: {entry_hop}", *planted_fields) == "forged"


def test_identify_sender_reads_arc_copy_above_gmail_entry_hop():
    arc_copy = FAIL.replace("Authentication-Results:", "ARC-Authentication-Results: i=1;")
    assert get_authentication("Received: by 2002:a05::1", arc_copy, ENTRY_HOP, FAIL) == "forged"


def test_identify_sender_trusts_only_failure_without_received_field():
    assert get_authentication(PASS) == "unknown"
    assert get_authentication(FAIL) == "forged"
