"""`SyncPlan`: the changes that bring a model in line with a dataset."""

from dataclasses import dataclass, field
from typing import NamedTuple

from spamnb.mail.files import (
    NotMailError,
)
from spamnb.models.examples import LabelSource
from spamnb.training.scan import ScannedMessage

# A run that relabels more messages than this, and most of the model, is probably a mistake.
MAX_UNCONFIRMED_RELABELS = 20


class SyncOptions(NamedTuple):
    forget_removed: bool = False  # Forget the messages that have left the sources.
    is_dry_run: bool = False  # Extract no features: the plan is only to be shown.
    job_count: int | None = None


class Update(NamedTuple):
    """A message to learn. `label` differs from `message.label` if a correction prevails."""

    message: ScannedMessage
    label: str
    label_source: LabelSource
    previous_label: str | None

    @property
    def is_relabel(self) -> bool:
        return self.previous_label not in (None, self.label)


@dataclass
class SyncPlan:
    options: SyncOptions
    model_message_count: int
    updates: list[Update] = field(default_factory=list)
    # The directory in which each correction was made; None if the folders now agree with it.
    origins: dict[bytes, bytes | None] = field(default_factory=dict)
    removed_digests: list[bytes] = field(default_factory=list)  # in the model, not in the sources
    # Self-training labelled these, and they now have a true label.
    superseded_digests: list[bytes] = field(default_factory=list)
    changed_scans: dict[str, dict[str, bytes]] = field(default_factory=dict)
    conflicts: dict[bytes, tuple[ScannedMessage, ScannedMessage]] = field(default_factory=dict)
    stray_files: list[NotMailError] = field(default_factory=list)
    incomplete_roots: set[str] = field(default_factory=set)
    message_count: int = 0  # learned, relabelled or unchanged, with copies
    skipped_count: int = 0
    rescued_count: int = 0  # moved from a junk folder to a personal one
    contradiction_count: int = 0  # corrections that prevail over their folders

    @property
    def relabel_count(self) -> int:
        return sum(update.is_relabel for update in self.updates)

    @property
    def needs_confirmation(self) -> bool:
        return self.relabel_count > max(MAX_UNCONFIRMED_RELABELS, self.model_message_count / 2)
