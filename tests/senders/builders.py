"""Messages with chosen senders and authentication results."""

ENTRY_HOP = "Received: from out.example.org (out.example.org [203.0.113.9]) by mx.example.net"
SPAM_TEXT = (
    "Dear beneficiary, you have won the sum of $5,000,000 in our lottery. To claim your funds,"
    " kindly send your full name, bank details and telephone number urgently."
)


def make_results(result, domain):
    """Return a field in which SPF, DKIM and DMARC all have `result` for `domain`."""
    return (
        f"Authentication-Results: mx.example.net; spf={result} smtp.mailfrom={domain};"
        f" dkim={result} header.d={domain}; dmarc={result} header.from={domain}"
    )


def make_mail(author, *fields, above=(), subject="Urgent: claim your prize", text=SPAM_TEXT):
    """`above` are the fields that the receiving side added, and `fields` are the sender's."""
    lines = [*above, ENTRY_HOP, *fields, f"From: {author}", f"Subject: {subject}", "", text]
    return "\n".join(lines).encode()


def make_sent_mail(recipients, *fields, number=1):
    lines = ["From: Me <me@example.net>", f"To: {recipients}", *fields]
    lines += [f"Message-ID: <sent{number}@example.net>", "Subject: Hello", "", "See you soon."]
    return "\n".join(lines).encode()
