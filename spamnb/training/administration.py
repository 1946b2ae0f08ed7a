"""Describe, check, back up and restore a stored model of any kind."""

from contextlib import closing
from typing import Any

from spamnb.models.maintenance import verify_model
from spamnb.spam.ensemble import compute_starter_weight
from spamnb.storage.backup import copy_to_new_store, replace_contents
from spamnb.storage.layer import read_message_counts
from spamnb.storage.layer_table import list_users
from spamnb.storage.location import Location
from spamnb.storage.schema import FORMAT
from spamnb.storage.state import load_state
from spamnb.storage.store import open_store
from spamnb.training.models import TRAINABLE_KINDS, open_model, read_model_kind, validate_user

_NO_SPAM_MESSAGES = frozendict(ham=0, spam=0)


def describe_model(location: Location | None, user: str | None = None) -> dict[str, Any]:
    """Return the fields of `spamnb info`. With `user`, the counts are those of that layer."""
    kind = read_model_kind(location) or "spam"
    validate_user(kind, user)
    if kind not in TRAINABLE_KINDS:
        with closing(open_store(location)) as store:
            fields = {"path": store.location, "kind": kind, "format": FORMAT}
            fields["bytes"] = store.get_size()
            with store.begin_read_transaction() as transaction:
                return fields | {"messages": transaction.get_metadata("messages") or {}}
    with open_model(location, user) as model:
        fields = {"path": model.store.location, "kind": kind, "format": FORMAT}
        fields["bytes"] = model.store.get_size()
        with model.begin_read_transaction() as view:
            fields |= vars(view.settings)
            fields["dictionary"] = len(view.settings.dictionary.splitlines())
            fields["features"] = view.layer.counts.vocabulary_size
            message_counts = dict(sorted(view.layer.totals.message_counts.items()))
            if kind != "spam":
                return fields | {"messages": message_counts}
            fields["messages"] = {**_NO_SPAM_MESSAGES, **message_counts}
            fields["starter_share"] = round(compute_starter_weight(view), 4)
            if user is not None:
                fields["user"] = user
            elif user_count := len(list_users(view.layer.transaction)):
                fields["users"] = user_count
    return fields


def count_messages_by_user(location: Location | None) -> dict[str, dict[str, int]]:
    """Return the number of messages under each label, for each user who has a layer."""
    with open_model(location) as model, model.store.begin_read_transaction() as transaction:
        return {
            user: {**_NO_SPAM_MESSAGES, **read_message_counts(transaction, layer_id)}
            for user, layer_id in list_users(transaction).items()
        }


def check_model(location: Location | None, user: str | None = None) -> None:
    """Raise ModelError unless the model exists and is intact. `user` limits the recount."""
    with closing(open_store(location)) as store:
        store.verify_integrity()
    kind = read_model_kind(location) or "spam"
    validate_user(kind, user)
    if kind in TRAINABLE_KINDS:
        with open_model(location, user) as model:
            verify_model(model)
    else:
        load_state(location, kind)


def back_up_model(location: Location | None, target_location: Location) -> str:
    """Copy the model to a location that has none, and return that location's name."""
    with closing(open_store(location)) as source, closing(open_store(target_location)) as target:
        check_model(location)
        copy_to_new_store(source, target)
        return target.location


def restore_model(location: Location | None, source_location: Location) -> str:
    """Replace or create the model with a copy of another, and return the model's name."""
    with closing(open_store(source_location)) as source, closing(open_store(location)) as target:
        check_model(source_location)
        replace_contents(source, target)
        return target.location
