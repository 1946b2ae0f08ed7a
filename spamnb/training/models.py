"""Open a stored model of any kind."""

from contextlib import closing
from typing import Any

from spamnb.errors import InputError, ModelError
from spamnb.models.classifier import StoredClassifier
from spamnb.spam.filter import SpamFilter
from spamnb.storage.location import Location, get_default_location
from spamnb.storage.store import open_database, open_store
lazy from spamnb.topics.model import TopicModel

TRAINABLE_KINDS = ("spam", "topics")  # Any other kind is a saved estimator.


def read_model_kind(location: Location | None) -> str | None:
    """Return the kind of the model at `location`, or None if there is none yet."""
    with closing(open_store(location)) as store:
        if not store.has_model():
            return None
        with store.begin_read_transaction() as transaction:
            return transaction.get_kind()


def open_model(location: Location | None, user: str | None = None) -> StoredClassifier:
    """Open an existing model. The default one need not exist: the starter then answers."""
    if location is None:
        return SpamFilter(user=user)
    return create_model(location, read_model_kind(location) or "spam", user, must_exist=True)


def create_model(
    location: Location | None, kind: str, user: str | None = None, **settings: Any
) -> StoredClassifier:
    """Open a model of this `kind`, which is created with `settings` if it does not exist."""
    if kind == "spam":
        return SpamFilter(location, user=user, **settings)
    validate_user(kind, user)
    if kind == "topics":
        return TopicModel(location or get_default_location(), **settings)
    reader = "spamnb table" if kind == "table" else f"{kind}.load in Python"
    name = open_database(location).name
    raise ModelError(f"{name} is a {kind} model, not one from `spamnb train`: use it with {reader}")


def validate_user(kind: str, user: str | None) -> None:
    if user is not None and kind != "spam":
        raise InputError(f"only a spam model has users, and this is a {kind} model")
