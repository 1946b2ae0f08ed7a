"""Apply the watcher's labels to the model, and report them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from spamnb.delivery.audit import log_correction
from spamnb.delivery.imap.message import ImapMessage
from spamnb.delivery.verdict import classify_for_delivery
from spamnb.models.examples import LabelSource
from spamnb.spam.filter import SpamFilter


@dataclass
class Learner:
    """If `dry_run`, each method only reports what it would learn."""

    spam_filter: SpamFilter
    user: str  # the name in log lines
    on_progress: Callable[[str], None]
    dry_run: bool

    def learn_folder_labels(self, raws: Sequence[bytes], labels: Sequence[str]) -> None:
        if raws and not self.dry_run:
            self.spam_filter.partial_fit(raws, labels)
        self._report_labels(labels)

    def learn_corrections(self, messages: Sequence[ImapMessage], label: str) -> None:
        raws, labels = [message.raw for message in messages], [label] * len(messages)
        if raws and not self.dry_run:
            previous_verdicts = [classify_for_delivery(self.spam_filter, raw) for raw in raws]
            self.spam_filter.partial_fit(raws, labels, label_source=LabelSource.CORRECTION)
            for raw, previous_verdict in zip(raws, previous_verdicts, strict=True):
                log_correction(raw, self.user, label, previous_verdict)
        self._report_labels(labels)

    def learn_sent(self, messages: Sequence[ImapMessage]) -> None:
        if not self.dry_run:
            self.spam_filter.learn_sent([message.raw for message in messages])
        self._report_counts(f"the recipients of {len(messages)} sent")

    def _report_labels(self, labels: Sequence[str]) -> None:
        if labels:
            self._report_counts(f"{labels.count('ham')} ham, {labels.count('spam')} spam")

    def _report_counts(self, counts: str) -> None:
        self.on_progress(f"{'would learn' if self.dry_run else 'learned'} {counts}")
