"""Backup, restore, check, prune and reset, on every kind of store."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from spamnb import SpamFilter
from spamnb.errors import CorruptionError, InputError, ModelError
from spamnb.mail.digest import compute_message_digest
from spamnb.models.maintenance import prune_model
from spamnb.storage.store import open_store
from spamnb.topics.model import TopicModel
from spamnb.training.administration import back_up_model, check_model, restore_model
from tests.mails import make_labelled_messages, make_message
from tests.storage.helpers import (
    INITIAL_COUNTS,
    PROBE,
    compute_scores,
    create_trained_model,
    make_noise,
    open_in_subprocess,
    verify_and_count,
)


@pytest.fixture(params=["sqlite", "postgresql"])
def backup_location(request, tmp_path):
    if request.param == "sqlite":
        return str(tmp_path / "backups" / "copy.model")
    return request.getfixturevalue("postgresql").create_url()


def execute_statement(location, statement):
    with closing(open_store(location)) as store, store.begin_write_transaction() as transaction:
        transaction.execute(statement)


def count_features(model):
    with model.begin_read_transaction() as view:
        return view.layer.counts.vocabulary_size


def test_backup_and_restore_of_model_in_use_keep_scores(location, backup_location, cli):
    with SpamFilter(location) as site:
        ann = site.select_user("ann")
        ann.learn(PROBE, "ham")
        ann.block_senders("example.org")
        expected = [compute_scores(site), compute_scores(ann)]
        cli("model", "backup", backup_location, "--model", location)
        with SpamFilter(backup_location) as copy:
            assert [compute_scores(copy), compute_scores(copy.select_user("ann"))] == expected
            assert copy.select_user("ann").list_senders() == ann.list_senders()
        site.learn(PROBE, "ham")
        site.select_user("bob").learn(PROBE, "ham")
        assert compute_scores(site) != expected[0]
        with pytest.raises(FileExistsError):
            back_up_model(location, backup_location)
        cli("model", "restore", backup_location, "--model", location)
        assert [compute_scores(site), compute_scores(ann)] == expected
        assert site.select_user("bob").messages == {}
        site.learn(PROBE, "spam")
    assert verify_and_count(location) == {"ham": 30, "spam": 31}
    assert verify_and_count(backup_location) == INITIAL_COUNTS


def test_restore_is_atomic_beside_reader_and_writer(location, tmp_path):
    source = create_trained_model(tmp_path / "source", 40, start=100, textbook=True)
    with SpamFilter(location) as model, ThreadPoolExecutor(1) as pool:
        future, number = pool.submit(restore_model, location, source), 1000
        while not future.done():
            model.learn(make_message("spam", number := number + 1), "spam")
            with model.begin_read_transaction() as view:
                expected_count = 40 if view.settings.textbook else 30
                assert view.layer.log.count_messages()["ham"] == expected_count
        future.result()
    assert verify_and_count(location)["ham"] == 40


def test_restore_creates_missing_model(model_location, model_path):
    source = model_path.rename(model_path.with_name("source"))
    restore_model(model_location, source)
    assert verify_and_count(model_location) == INITIAL_COUNTS


def test_restore_refuses_invalid_source(location, tmp_path):
    with TopicModel(tmp_path / "topics") as model:
        model.learn(b"a rocket", "space")
    execute_statement(create_trained_model(tmp_path / "damaged", 5), "DELETE FROM counts")
    for name, cause in {"topics": "a spam model", "damaged": "damaged", "none": "no model"}.items():
        with pytest.raises(ModelError, match=cause):
            restore_model(location, tmp_path / name)
    assert verify_and_count(location) == INITIAL_COUNTS


def test_restore_repairs_missing_rows(location, tmp_path):
    back_up_model(location, tmp_path / "copy")
    execute_statement(location, "DELETE FROM metadata")
    restore_model(location, tmp_path / "copy")
    assert verify_and_count(location) == INITIAL_COUNTS


def test_restore_replaces_damaged_file_and_keeps_its_mode(model_path, trained_file):
    model_path.chmod(0o660)
    with open_in_subprocess(model_path) as evaluate:
        with model_path.open("r+b") as file:
            file.truncate(model_path.stat().st_size // 2)
        restore_model(model_path, trained_file)
        assert evaluate("model.messages") == verify_and_count(model_path) == INITIAL_COUNTS
    assert model_path.stat().st_mode & 0o777 == 0o660


def test_restore_never_overwrites_file_that_is_not_a_model(trained_file, tmp_path):
    (tmp_path / "notes").write_text("notes\n" * 99)
    with pytest.raises(ModelError, match="not a spamnb model"):
        restore_model(tmp_path / "notes", trained_file)
    assert (tmp_path / "notes").read_text() == "notes\n" * 99


@pytest.mark.parametrize(
    ("table", "key"),
    [
        ("packed_counts", "layer"),
        ("retained", "message"),
        ("features", "message"),
        ("messages", "id"),
    ],
)
def test_check_detects_missing_row_in_user_layer(model_location, table, key):
    create_trained_model(model_location, 2, textbook=True)
    for user in ("ann", "bob"):
        create_trained_model(model_location, 2, user=user)
    execute_statement(
        model_location, f"DELETE FROM {table} WHERE {key} = (SELECT max({key}) FROM {table})"
    )
    check_model(model_location, "ann")
    for user in (None, "bob"):
        with pytest.raises(CorruptionError):
            check_model(model_location, user)


def test_check_detects_missing_bucket(location):
    execute_statement(
        location, "DELETE FROM counts WHERE bucket = (SELECT min(bucket) FROM counts)"
    )
    with pytest.raises(CorruptionError, match="counts disagree"):
        check_model(location)


def test_reset_needs_confirmation(model_path, cli):
    for answer in (b"", b"n\n"):
        cli("model", "reset", "--model", model_path, stdin=answer, status=3)
    assert verify_and_count(model_path) == INITIAL_COUNTS
    cli("model", "reset", "--model", model_path, stdin=b"y\n")
    assert verify_and_count(model_path) == {}


def test_prune_shrinks_every_layer_and_forget_stays_exact(location):
    noise = make_noise(60)
    with SpamFilter(location) as site:
        models = [site, site.select_user("ann")]
        for model, labels in zip(models, (["ham", "spam"], ["spam", "ham"]), strict=True):
            model.partial_fit(noise, labels * 30)
        initial_size, initial_counts = site.store.get_size(), list(map(count_features, models))
        with pytest.raises(InputError, match="too small"):
            prune_model(site, 0)
        result = prune_model(site, initial_size / 2)
        assert initial_size / 4 < result.byte_count == site.store.get_size() <= initial_size / 2
        assert all(
            count_features(m) < count for m, count in zip(models, initial_counts, strict=True)
        )
        check_model(location)
        for model in reversed(models):
            messages = noise + make_labelled_messages(30)[0]
            model.forget_digests([compute_message_digest(message) for message in messages])
            assert (model.messages, count_features(model)) == ({}, 0)


def test_prune_of_user_leaves_site_unchanged(location, cli):
    with SpamFilter(location) as site:
        ann = site.select_user("ann")
        ann.partial_fit(make_noise(60), ["ham", "spam"] * 30)
        expected_scores, initial_count = compute_scores(site), count_features(ann)
        output = cli("model", "prune", "--user=ann", "--max-size=0.1", "--model", location).out
        assert output.startswith(f"Dropped {initial_count - count_features(ann)} features")
        assert 0 < count_features(ann) < initial_count
        assert compute_scores(site) == expected_scores
    check_model(location)
