"""`SpamFilter`: classify mail, and learn from it."""

from collections.abc import Iterable, Sequence
from itertools import chain

import numpy as np

from spamnb.errors import InputError
from spamnb.features.matrix import CountMatrix, FeatureVector
from spamnb.mail.message import read_message
from spamnb.models.classifier import StoredClassifier, validate_message
from spamnb.models.examples import Example
from spamnb.models.view import ModelView, Settings
from spamnb.naive_bayes.probability import compute_sigmoid
from spamnb.results import Explanation, Verdict
from spamnb.spam.decision import MIN_MESSAGE_COUNT, DecisionThresholds
from spamnb.spam.ensemble import Predictions, predict_matrix
from spamnb.spam.features import MailExtractor, TokenizedMessages
from spamnb.spam.layers import get_thresholds
from spamnb.spam.reasons import list_reasons
from spamnb.spam.scoring import DEFAULT_ALPHA, LABELS
from spamnb.spam.starter import Starter
from spamnb.storage.layer import Layer
from spamnb.storage.location import Location
from spamnb.storage.training_log import MessageRecord
lazy from spamnb.senders.entries import (
    Entry,
    EntryKind,
    extract_sent_entries,
    normalize_sender_name,
)
lazy from spamnb.spam import learning
lazy from spamnb.spam.sender_rules import (
    RULE_REASONS,
    Rule,
    add_list_entries,
    find_new_entries,
    find_removable_entries,
    find_rules,
)

# The score of a verdict that a sender rule decides is at least this far from 0.
_RULE_LOG_ODDS = 10.0


class SpamFilter(StoredClassifier):
    """A stored spam model, which any number of processes may use at once.

    The default `path` is the command line's; ":memory:" is a model that is never saved. `user`
    selects that person's layer over the site's model. `starter`, `textbook`, `alpha` and
    `dictionary` (the text of a jieba user dictionary) apply to a new model, and are stored in it.

    >>> with SpamFilter(":memory:", starter=False) as spam:
    ...     spam.learn(b"Subject: Lunch\\n\\nNoon, at the usual place?", "ham")
    ...     spam.classify(b"Subject: Win\\n\\nClaim your prize").label
    Report(learned=1, relabelled=0, unchanged=0)
    'unsure'
    """

    kind = "spam"

    def __init__(
        self,
        path: Location | None = None,
        *,
        user: str | None = None,
        starter: bool = True,
        textbook: bool = False,
        alpha: float | None = None,
        dictionary: str = "",
        must_exist: bool = False,
    ) -> None:
        if alpha is None:
            alpha = 1.0 if textbook else DEFAULT_ALPHA
        settings = Settings(alpha, dictionary, textbook, starter and not textbook)
        super().__init__(path, settings, must_exist, user)

    @property
    def thresholds(self) -> DecisionThresholds:
        """The scores at which this model's verdict changes."""
        with self.begin_read_transaction() as view:
            return get_thresholds(view)

    def create_extractor(self, settings: Settings, version: int) -> MailExtractor:
        return MailExtractor(settings.textbook, settings.dictionary, version)

    def explain(self, message: bytes) -> Explanation:
        messages = [validate_message(message)]
        with self.begin_read_transaction() as view:
            batch = self._tokenize_messages(view, messages)
            matrix = batch.count_features()
            predictions = predict_matrix(view, matrix)
            [verdict] = _build_verdicts(view, messages, batch, predictions)
        names = [*map(batch.get_feature_names().__getitem__, matrix.entry_keys.tolist())]
        names.append(f"sender: rule={verdict.rule}")
        term_contributions = (term.compute_contributions(matrix) for term in predictions.terms)
        contributions = sum(term_contributions, np.zeros(len(matrix.entry_keys)))
        weights = np.append(contributions, verdict.score - predictions.scores[0])
        return Explanation.from_weights(verdict, batch.get_words(), names, weights)

    def classify_with_thresholds(self, message: bytes) -> tuple[Verdict, DecisionThresholds]:
        """Return the verdict on `message` and the model's thresholds, from one transaction."""
        with self.begin_read_transaction() as view:
            [verdict] = self._classify_batch(view, [validate_message(message)])
            return verdict, get_thresholds(view)

    def classify_rows(self, view: ModelView, rows: Sequence[FeatureVector]) -> list[Verdict]:
        """Classify extracted features, for evaluation: without sender rules or reasons."""
        scores, labels, *_ = predict_matrix(view, CountMatrix.from_rows(rows))
        return [
            *map(Verdict, labels, compute_sigmoid(scores).tolist(), scores.tolist(), strict=True)
        ]

    def classify_left_out(self, view: ModelView, examples: Sequence[Example]) -> list[Verdict]:
        """Classify learned `examples`, each by all the other messages and without the starter."""
        scores = learning.compute_example_scores(view, examples)
        labels, probabilities = get_thresholds(view).decide_labels(scores), compute_sigmoid(scores)
        return [*map(Verdict, labels, probabilities.tolist(), scores.tolist(), strict=True)]

    def learn_sent(self, messages: Iterable[bytes]) -> int:
        """Record whom the user wrote to in `messages`, and return how many of those were new.

        Mail from these correspondents, and replies to these messages, are then ham unless forged.
        Only hashes of the addresses and Message-IDs are stored, and no words are learned.
        """
        entries: set[Entry] = set()
        for message in messages:
            entries |= extract_sent_entries(read_message(validate_message(message)))
        with self.begin_read_transaction() as view:
            entries = find_new_entries(view.layer, entries)
        if entries:
            with self.begin_write_transaction() as view:
                view.layer.senders.insert_entries(entries)
        return sum(kind == EntryKind.SENT_MESSAGE for _, kind in entries)

    def allow_senders(self, *names: str) -> list[str]:
        """Pass mail from these addresses or domains unless it is forged. Return them as stored."""
        return self._add_to_list(names, EntryKind.ALLOW)

    def block_senders(self, *names: str) -> list[str]:
        """Label all mail from these addresses or domains as spam. Return them as stored."""
        return self._add_to_list(names, EntryKind.BLOCK)

    def remove_senders(self, *names: str) -> list[str]:
        """Remove names from both lists and from the correspondents. Return those found."""
        names_to_remove = [*map(normalize_sender_name, names)]
        with self.begin_read_transaction() as view:
            found = {name: find_removable_entries(view.layer, name) for name in names_to_remove}
        if any(found.values()):
            with self.begin_write_transaction() as view:
                view.layer.senders.delete_entries(chain.from_iterable(found.values()))
        return [name for name, entries in found.items() if entries]

    def list_senders(self) -> dict[str, str]:
        """Return "allow" or "block" for each address or domain on this layer's lists."""
        with self.begin_read_transaction() as view:
            return dict(view.layer.senders.list_names())

    def refresh_model(self, view: ModelView) -> None:
        learning.refresh_layer(view)

    def _add_to_list(self, names: Iterable[str], kind: EntryKind) -> list[str]:
        canonical_names = [*dict.fromkeys(map(normalize_sender_name, names))]
        with self.begin_write_transaction() as view:
            add_list_entries(view.layer, canonical_names, kind)
        return canonical_names

    def _classify_batch(self, view: ModelView, messages: Sequence[bytes]) -> list[Verdict]:
        batch = self._tokenize_messages(view, messages)
        return _build_verdicts(view, messages, batch, predict_matrix(view, batch.count_features()))

    def _tokenize_messages(self, view: ModelView, messages: Sequence[bytes]) -> TokenizedMessages:
        extractor = self.create_extractor(view.settings, view.extractor_version)
        return TokenizedMessages([*map(read_message, messages)], extractor, view.settings.starter)

    def _register_labels(self, layer: Layer, labels: Iterable[str]) -> None:
        for label in labels:
            if label not in LABELS:
                raise InputError(f"a spam model has the labels 'ham' and 'spam', not {label!r}")
        layer.totals.labels = list(LABELS)

    def _remove_counts(self, layer: Layer, records: Sequence[MessageRecord]) -> CountMatrix:
        learning.record_removal(layer, [record.id for record in records])
        return super()._remove_counts(layer, records)

    def _add_messages(
        self, view: ModelView, records: list[MessageRecord], rows: list[FeatureVector]
    ) -> None:
        learning.add_messages(view, records, rows)


def _build_verdicts(
    view: ModelView, messages: Sequence[bytes], batch: TokenizedMessages, predictions: Predictions
) -> list[Verdict]:
    min_message_count = min(map(view.get_message_count, LABELS))
    is_starter_only = view.settings.starter and min_message_count < MIN_MESSAGE_COUNT
    sender_weights = Starter.load().sender_weights if view.settings.starter else {}
    rows = zip(
        predictions.labels,
        compute_sigmoid(predictions.scores).tolist(),
        predictions.scores.tolist(),
        (predictions.scores - predictions.sender_scores).tolist(),
        batch.messages,
        batch.senders,
        batch.sender_tokens,
        strict=True,
    )
    verdicts = [
        Verdict(
            label,
            probability,
            score,
            message.subject,
            is_starter_only,
            message.truncated,
            reasons=list_reasons(label, content_score, sender, sender_tokens, sender_weights),
        )
        for label, probability, score, content_score, message, sender, sender_tokens in rows
    ]
    if not all(layer.senders.is_empty() for layer in view.layers):
        for row, rule in find_rules(view, messages, batch.messages, batch.senders).items():
            verdicts[row] = _apply_rule(verdicts[row], rule)
    return verdicts


def _apply_rule(verdict: Verdict, rule: Rule) -> Verdict:
    """Move the score with the label, since mail servers compare scores with a threshold."""
    sign = 1 if rule.label == "spam" else -1
    score = sign * max(sign * verdict.score, _RULE_LOG_ODDS)
    return verdict._replace(
        label=rule.label,
        probability=float(compute_sigmoid(np.array(score))),
        score=score,
        starter_only=False,
        reasons=(RULE_REASONS[rule],),
        rule=rule.value,
    )
