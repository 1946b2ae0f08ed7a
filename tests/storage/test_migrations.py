"""Never regenerate the files in formats/: spamnb 0.1 wrote them, as it wrote users' models."""

import json
import shutil
import sqlite3
from compression import zstd
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from spamnb.models.examples import compute_digests
from spamnb.storage import sqlite
from spamnb.storage.migrations import MIGRATIONS
from spamnb.storage.schema import FORMAT, TABLES
from spamnb.storage.state import load_state
from spamnb.training.administration import back_up_model, check_model
from spamnb.training.models import open_model
from tests.storage.helpers import PROBE, ROOT, create_trained_model, open_in_subprocess

FORMATS = Path(__file__).parent / "formats"


def unpack_model(name, directory):
    """Return the path of a format 1 model, and the record of what it learned and answered."""
    path = directory / f"{name}.model"
    path.write_bytes(zstd.decompress((FORMATS / f"1-{name}.model.zst").read_bytes()))
    return path, json.loads(zstd.decompress((FORMATS / f"1-{name}.json.zst").read_bytes()))


def query_file(path, query):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute(query).fetchall()


@pytest.fixture(params=["replays", "pruned", "textbook", "labels"])
def saved_model(request, tmp_path):
    return unpack_model(request.param, tmp_path)


def test_every_older_format_has_a_migration():
    assert list(MIGRATIONS) == list(range(1, FORMAT))


def test_migrated_model_gives_same_scores(saved_model, model_location):
    path, record = saved_model
    back_up_model(path, model_location)
    with open_model(model_location) as model:
        verdicts = model.classify_many(map(str.encode, record["probes"]))
    assert [verdict.score for verdict in verdicts] == pytest.approx(record["scores"], abs=1e-9)
    assert [verdict.label for verdict in verdicts] == record["labels"]


def test_migration_keeps_every_row_and_gives_current_schema(saved_model, tmp_path):
    path, _ = saved_model
    queries = [f"SELECT * FROM {table}" for table in ("counts", "stems", "features")]
    queries.append("SELECT id, label, origin FROM messages")
    expected_rows = [query_file(path, query) for query in queries]
    expected_scans = query_file(path, "SELECT * FROM places")
    check_model(path)
    assert [query_file(path, query) for query in queries] == expected_rows
    assert query_file(path, "SELECT path, label, records FROM scans") == expected_scans
    assert len(query_file(path, "SELECT * FROM retained")) == len(expected_rows[2])
    new_path = create_trained_model(tmp_path / "new.model", 1)
    for query in (
        "SELECT name FROM sqlite_schema WHERE type = 'table' OR sql NOT NULL ORDER BY name",
        *(f"PRAGMA table_info({table})" for table in TABLES),
    ):
        assert query_file(path, query) == query_file(new_path, query)


def test_migrated_model_recognizes_relabels_and_forgets_its_messages(saved_model):
    path, record = saved_model
    learned = {text.encode(): label for text, label in record["learned"].items()}
    with open_model(path) as model:
        assert {message: model.label_of(message) for message in learned} == learned
        message, label = next(iter(learned.items()))
        assert model.learn(message, min(set(learned.values()) - {label})).relabelled == 1
        check_model(path)
        digests = [digest for message in learned for digest in compute_digests(message, True)]
        assert model.forget_digests(digests) == len(learned)
    assert query_file(path, "SELECT * FROM counts UNION ALL SELECT * FROM stems") == []


@pytest.mark.parametrize(("file_mode", "directory_mode"), [(0o400, 0o700), (0o600, 0o500)])
def test_read_only_old_model_is_read_and_unchanged(
    tmp_path, unprivileged, file_mode, directory_mode
):
    path, record = unpack_model("replays", tmp_path)
    expected = path.read_bytes()
    path.chmod(file_mode)
    tmp_path.chmod(directory_mode)
    with open_in_subprocess(path, unprivileged) as evaluate:
        score = evaluate(f"model.classify({record['probes'][0].encode()}).score")
    assert score == pytest.approx(record["scores"][0], abs=1e-9)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], expected)


def test_interrupted_migration_leaves_old_format(tmp_path, monkeypatch):
    def migrate_then_fail(transaction):
        MIGRATIONS[1](transaction)
        raise KeyboardInterrupt

    path, _ = unpack_model("replays", tmp_path)
    expected = path.read_bytes()
    monkeypatch.setattr(sqlite, "MIGRATIONS", {1: migrate_then_fail})
    with pytest.raises(KeyboardInterrupt):
        open_model(path)
    assert path.read_bytes() == expected


def test_concurrent_openers_migrate_once(tmp_path):
    path, _ = unpack_model("pruned", tmp_path)
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(check_model, [path] * 6))


def test_old_version_with_open_connection_cannot_write_after_migration(tmp_path):
    path, _ = unpack_model("replays", tmp_path)
    with closing(sqlite3.connect(path)) as old_connection:
        # Version 0.1 reads this table in each transaction that follows another's write.
        assert old_connection.execute("SELECT * FROM facts").fetchall()
        with open_in_subprocess(path) as evaluate:
            evaluate(f"model.learn({PROBE}, 'spam').learned")
        with pytest.raises(sqlite3.OperationalError, match="no such table"):
            old_connection.execute("SELECT * FROM facts")
    check_model(path)


@pytest.mark.parametrize("name", ["spam", "topics", "table"])
def test_commands_give_recorded_results(name, tmp_path, cli):
    record = json.loads((FORMATS / f"1-{name}.json").read_bytes())
    path = shutil.copy(FORMATS / f"1-{name}.model", tmp_path)
    cli("model", "check", "--model", path)
    lines = cli(*record["command"], "--model", path, "--json", cwd=ROOT).out.splitlines()
    rows = list(map(json.loads, lines))
    assert [row["label"] for row in rows] == record["labels"]
    scores = [row.get("score") or row["probabilities"][row["label"]] for row in rows]
    assert scores == pytest.approx(record["scores"], abs=1e-9)


@pytest.mark.parametrize(
    "saved_path", sorted(ROOT.glob("tests/estimators/formats/1-*.model")), ids=lambda p: p.stem
)
def test_migration_keeps_saved_estimator_state(saved_path, tmp_path):
    path = shutil.copy(saved_path, tmp_path)
    [(state,)] = query_file(path, "SELECT json FROM facts WHERE name = 'state'")
    expected_arrays = query_file(path, "SELECT * FROM arrays")
    loaded = load_state(path, saved_path.stem.removeprefix("1-"))
    assert loaded.keys() == json.loads(json.loads(state)).keys()
    assert query_file(path, "SELECT * FROM arrays") == expected_arrays
