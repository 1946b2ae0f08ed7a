"""Describe a sender by categorical features that name no particular sender.

Such features carry over from one mailbox to another. Each is a token "sender: COLUMN=VALUE". A
column whose header is absent has no token, and so counts for nothing. The starter learns what each
token is worth: nothing is scored here.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

from spamnb.mail.headers import Headers
from spamnb.mail.limits import MAX_FIELD_BYTES
from spamnb.mail.message import Message
from spamnb.senders.addresses import Address, parse_addresses
from spamnb.senders.authentication import Authentication
from spamnb.senders.domains import Domain, DomainKind, get_domain_kind, parse_domain
from spamnb.senders.sender import MAX_ADDRESS_FIELD_BYTES, Author, Sender

_MAX_LINK_HOSTS = 12
# The order of these identifies the sending program. The receiving side adds none of them.
_ORDERED_FIELDS = frozenset(
    b"from to reply-to subject date message-id mime-version content-type list-unsubscribe".split()
)
_ORIGINAL_TOP_LEVEL_DOMAINS = frozenset(["com", "net", "org", "edu", "gov", "mil", "int"])
_LISTED_KINDS = (DomainKind.POPULAR, DomainKind.ESTABLISHED)
_DOMAIN_VALUES = {
    DomainKind.POPULAR: "popular",
    DomainKind.ESTABLISHED: "established",
    DomainKind.FREE_MAIL: "free mail",
    DomainKind.SHARED: "shared",
}
# A feature means something else for a listed domain than for one that anyone can register.
_REPUTATIONS = {"popular": "listed", "established": "listed", "free mail": "free mail"}
# With these results, a sender does not inherit the reputation of the domain that it names.
_UNVERIFIED_RESULTS = (Authentication.FORGED, Authentication.OTHER_DOMAIN)

_WORD = re.compile(r"[a-z0-9]+")
_DEPARTMENT_WORD_LIST = """account accounts admin administrator alert bank billing customer
    department desk email helpdesk mail mailbox notification online postmaster security server
    service services support team webmail"""
_DEPARTMENT_WORDS = frozenset(_DEPARTMENT_WORD_LIST.split())
_DECORATION = re.compile(r"[_#~`^*$!]")
# Arrows and dingbats, and mathematical letters. As a character class they are slow to compile.
_DECORATIVE_RANGES = (range(0x2190, 0x2C00), range(0x1D400, 0x1D800))
_GENERATED_LOCAL_PART = re.compile(r".{25}|.*?(?:\d{3}|\d[a-z]+\d|[b-dfgj-np-tv-xz]{5})")
_SIGNING_DOMAIN = re.compile(rb"d=(?<![^;\s]d=)([\w.-]{1,253})")


def describe_sender(sender: Sender, message: Message) -> list[str]:
    """Return the categorical tokens of `message`, at most one for each column."""
    author, authentication = sender
    headers = message.headers
    recipient = _parse_first_address(headers.get(b"to", b"")[:MAX_ADDRESS_FIELD_BYTES])
    # A discussion list replaces the envelope, breaks signatures and may direct replies to itself.
    is_list_post = b"list-post" in headers
    tokens = []
    if b"in-reply-to" in headers or b"references" in headers:
        tokens.append("sender: thread=reply")
    elif b"message-id" in headers and message.subject[:3].lower() == "re:":
        tokens.append("sender: thread=reply to nothing")
    elif is_list_post:
        tokens.append("sender: thread=new on a list")
    if is_list_post and " via " in author.display_name:
        return tokens  # The list has put its own address in From, so that DMARC passes.
    reputation, author_tokens = _describe_author(author, authentication in _UNVERIFIED_RESULTS)
    tokens += author_tokens
    if message.links:
        tokens += _describe_links(message.links, author.domain, reputation)
    if b"to" in headers and (value := _describe_recipient(recipient, sender, message.subject)):
        tokens.append(f"sender: recipient={value}")
    reply_address = _parse_first_address(headers.get(b"reply-to", b"")[:MAX_ADDRESS_FIELD_BYTES])
    if reply_address and not (is_list_post and reply_address == recipient):
        tokens.append(f"sender: reply-to={_describe_reply_address(reply_address, author)}")
    if not is_list_post:
        tokens += _describe_transport(headers, sender, reputation)
    return tokens


def iterate_identity_tokens(sender: Sender, message: Message) -> Iterator[str]:
    """Yield the tokens that name this sender, which only the user's own model can learn."""
    author = sender.author
    if author.address.host and sender.authentication is not Authentication.FORGED:
        yield f"sender: address={author.address}"
        yield f"sender: address=@{author.domain.name}"
    for host in message.links[:_MAX_LINK_HOSTS]:
        yield f"link: {parse_domain(host).name}"
    field_names = b" ".join(filter(_ORDERED_FIELDS.__contains__, message.headers))
    yield f"header order: {field_names.decode()}"


@lru_cache(maxsize=4096)
def _describe_author(author: Author, is_unverified: bool) -> tuple[str, tuple[str, ...]]:
    """Return the reputation of the author's domain, and the tokens of the From field."""
    domain, local_part = author.domain, author.address.local_part
    domain_value = _describe_domain(domain)
    if is_unverified and domain_value in _REPUTATIONS:
        domain_value = "unlisted"
    reputation = _REPUTATIONS.get(domain_value, "unlisted")
    tokens = []
    if domain.suffix:
        tokens.append(f"sender: domain={domain_value}")
        if author.address.host != domain.name:
            tokens.append(f"sender: subdomain={reputation}")
    if name_value := _describe_display_name(author.display_name.lower(), domain):
        tokens.append(f"sender: name={name_value}, {reputation}")
    if _is_decorated(author.display_name):
        tokens.append("sender: name style=decorated")
    if len(domain.label) > 2 and domain.label in local_part:
        tokens.append("sender: local part=domain")
    # Numbers are ordinary in free mail addresses: at qq.com nearly all are numbers.
    elif reputation != "free mail" and _GENERATED_LOCAL_PART.match(local_part):
        tokens.append(f"sender: local part=generated, {reputation}")
    return reputation, tuple(tokens)


def _describe_domain(domain: Domain) -> str:
    if domain.kind:
        return _DOMAIN_VALUES[domain.kind]
    is_country = len(domain.suffix) == 2 or "." in domain.suffix
    is_old = is_country or not domain.suffix or domain.suffix in _ORIGINAL_TOP_LEVEL_DOMAINS
    return "unlisted" if is_old else "new suffix"


def _describe_display_name(name: str, domain: Domain) -> str:
    """Return how `name` relates to `domain`, or "" if it has no Latin letters to compare."""
    words = _WORD.findall(name)
    if not words:
        return ""
    joined_words, label = "".join(words), domain.label.replace("-", "")
    distinctive_words = {*words, joined_words} - _DEPARTMENT_WORDS
    if domain.kind is not DomainKind.FREE_MAIL and (
        label in words
        or (len(label) > 2 and label in joined_words)
        or any(len(word) > 3 and word in label for word in distinctive_words)
    ):
        return "matches domain"
    is_brand = get_domain_kind(f"{joined_words}.com") is DomainKind.POPULAR
    return "organization" if is_brand or not _DEPARTMENT_WORDS.isdisjoint(words) else "other"


def _is_decorated(name: str) -> bool:
    code_points = () if name.isascii() else map(ord, name)
    has_symbol = any(point in block for point in code_points for block in _DECORATIVE_RANGES)
    return has_symbol or bool(_DECORATION.search(name))


def _describe_recipient(recipient: Address | None, sender: Sender, subject: str) -> str:
    if not recipient:
        return "undisclosed"
    author, domain = sender.author, parse_domain(recipient.host)
    if sender.authentication is Authentication.PASS and domain.name == author.domain.name:
        return ""  # A note to self, or the domain's real administrator.
    if recipient == author.address:
        return "same as sender"
    # Phishing poses as the recipient's mail administrator, and knows nothing but the address.
    is_named = domain.suffix and domain.name in f"{author.display_name} {subject}".lower()
    return "domain in heading" if is_named and not domain.kind else ""


def _describe_reply_address(address: Address, author: Author) -> str:
    domain = parse_domain(address.host)
    if domain.kind is DomainKind.FREE_MAIL:
        return "same" if address == author.address else "other free mail"
    return "same" if domain.name == author.domain.name else "other domain"


def _describe_links(hosts: list[str], sender_domain: Domain, reputation: str) -> Iterator[str]:
    domains = list(map(parse_domain, hosts[:_MAX_LINK_HOSTS]))
    other_kinds = [domain.kind for domain in domains if domain.name != sender_domain.name]
    has_own_link = len(other_kinds) < len(domains)
    yield f"sender: own links={'some' if has_own_link else 'none'}, {reputation}"
    if other_kinds:
        listed_count = sum(map(other_kinds.count, _LISTED_KINDS))
        quantifier = (
            "all" if listed_count == len(other_kinds) else "some" if listed_count else "none"
        )
        yield f"sender: other links={quantifier} listed"


def _describe_transport(headers: Headers, sender: Sender, reputation: str) -> Iterator[str]:
    domain_name = sender.author.domain.name
    if sender.authentication is not Authentication.UNKNOWN:
        result = "pass" if sender.authentication is Authentication.PASS else "no pass"
        yield f"sender: authentication={result}, {reputation}"
    if b"list-unsubscribe-post" in headers:
        yield f"sender: unsubscribe=one click, {reputation}"
    # The local part of a bounce address differs in each message, which would defeat the cache.
    _, at_sign, host = headers.get(b"return-path", b"").partition(b"\n")[0].rpartition(b"@")
    if at_sign:
        is_same = _parse_host(host[:MAX_ADDRESS_FIELD_BYTES]).name == domain_name
        yield f"sender: return-path={'same' if is_same else 'other'} domain, {reputation}"
    if hosts := _SIGNING_DOMAIN.findall(headers.get(b"dkim-signature", b""), 0, MAX_FIELD_BYTES):
        names = {_parse_host(host).name for host in hosts}
        value = (
            "other" if domain_name not in names else "own" if len(names) == 1 else "own and other"
        )
        yield f"sender: signing domain={value}"


@lru_cache(maxsize=4096)
def _parse_first_address(value: bytes) -> Address | None:
    return next(iter(parse_addresses(value)), None)


@lru_cache(maxsize=4096)
def _parse_host(host: bytes) -> Domain:
    return parse_domain(host.strip(b"> .").lower().decode("latin-1"))
