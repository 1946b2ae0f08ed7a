"""Migrations between model formats. `MIGRATIONS[n]` converts format n to format n + 1."""

from spamnb.storage.layer_table import update_revision
from spamnb.storage.schema import build_create_statement
from spamnb.storage.transaction import SITE_LAYER, Transaction


def migrate_format_1(transaction: Transaction) -> None:
    """Move everything to the site layer, and sum each message's updates into one weight."""
    new_tables = ("metadata", "layers", "packed_counts", "messages", "retained", "senders", "scans")
    for statement in (
        "ALTER TABLE messages RENAME TO old_messages",
        "ALTER TABLE features RENAME COLUMN amounts TO entry_values",
        *map(build_create_statement, new_tables),
        "INSERT INTO metadata SELECT 0, name, json, checksum FROM facts",
        "INSERT INTO scans SELECT 0, path, label, sightings FROM places",
        """INSERT INTO messages
            SELECT id, 0, identity, label, origin IS NOT NULL, origin, 1 FROM old_messages""",
        """INSERT INTO retained SELECT 0, message,
            (SELECT total(weight) FROM lessons WHERE message = features.message),
            message IN (SELECT message FROM reserve), 0, length(keys) / 8 FROM features""",
        *(f"DROP TABLE {t}" for t in ("facts", "places", "old_messages", "lessons", "reserve")),
    ):
        transaction.execute(statement)
    update_revision(transaction, SITE_LAYER, None)
    if (totals := transaction.get_metadata("totals")) is None:
        return  # A saved estimator.
    labels = ["ham", "spam"] if transaction.get_kind() == "spam" else totals.get("labels", [])
    message_count = sum(totals["messages"].values())
    new_totals = {
        "labels": labels,
        "message_counts": totals["messages"],
        "version_counts": {"1": message_count} if message_count else {},
        "class_totals": [totals["amount"].get(label, 0.0) for label in labels],
        "class_weights": [totals["weight"].get(label, 0.0) for label in labels],
        "vocabulary_size": totals["vocabulary"],
        "change_count": totals.get("changes", 0),
    }
    transaction.set_metadata("totals", new_totals)
    if "line" in totals:
        slope, bias = totals["line"]
        transaction.set_metadata("calibration", {"slope": slope, "bias": bias})
    if "sharpness" in totals:
        calibration = {
            "inverse_temperature": totals["sharpness"],
            "labels": totals["calibrated_labels"],
        }
        transaction.set_metadata("calibration", calibration)


MIGRATIONS = frozendict({1: migrate_format_1})
