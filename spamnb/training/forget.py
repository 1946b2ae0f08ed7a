"""`forget_sources`: remove the messages of some sources from a model."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from spamnb.errors import InputError
from spamnb.mail.folders import ErrorHandler
from spamnb.mail.plain_text import PlainText
from spamnb.mail.sources import read_source
from spamnb.models.classifier import StoredClassifier
from spamnb.models.examples import compute_digests
from spamnb.training.labelled_texts import TableOptions, read_text_table
lazy from spamnb.mail.wrappers import extract_attached_messages


class ForgetResult(NamedTuple):
    forgotten: int
    unknown: int


def forget_sources(
    model: StoredClassifier,
    sources: Sequence[str],
    table_options: TableOptions,
    is_attached: bool,
    on_error: ErrorHandler,
    on_notice: Callable[[str], object],
) -> ForgetResult:
    """Forget each message, or with `is_attached` those attached to it, and each row of a table."""
    with model.begin_read_transaction() as view:
        has_format_1_digests = view.has_format_1_digests
    texts: set[str] = set()
    messages: set[tuple[bytes, ...]] = set()  # the digests of each
    for source in sources:
        if text_table := read_text_table(source, table_options):
            texts.update(filter(str.strip, text_table.texts))
            for notice in text_table.table.notices:
                on_notice(notice)
        else:
            raws = _read_messages(source, is_attached, on_error)
            messages.update(compute_digests(raw, has_format_1_digests) for raw in raws)
    rows = {compute_digests(PlainText.from_text(text), has_format_1_digests) for text in texts}
    digest_tuples = messages | rows
    with model.begin_read_transaction() as view:
        records = view.layer.log.find_records({d for digests in digest_tuples for d in digests})
    # Copies of one message may differ in their format 1 digests, so the current one is counted.
    known_digests = {digests[0] for digests in digest_tuples if any(map(records.get, digests))}
    unknown_count = len({digests[0] for digests in digest_tuples} - known_digests)
    forgotten_count = model.forget_digests([digest for digests in messages for digest in digests])
    if texts and records:
        forgotten_count += model.forget_texts(texts)
    return ForgetResult(forgotten_count, unknown_count)


def _read_messages(source: str, is_attached: bool, on_error: ErrorHandler) -> Iterator[bytes]:
    for name, raw in read_source(source, on_error):
        if not is_attached:
            yield raw
        elif attached_messages := extract_attached_messages(raw):
            yield from attached_messages
        elif name == source:
            on_error(InputError(f"no mail in {name}: it has no attached message"))
