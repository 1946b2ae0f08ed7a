import json
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spamnb import TextClassifier
from spamnb.errors import InputError, ModelError
from spamnb.features.extractor import EXTRACTOR_VERSION
from spamnb.mail.plain_text import PlainText, encode_rows
from spamnb.models.examples import Example
from spamnb.models.maintenance import verify_model
from spamnb.topics.model import TopicModel
from tests.texts import assert_same_probabilities, generate_overlapping_texts

FORMATS = Path(__file__).parent / "formats"
TABLES = Path(__file__).parents[1] / "cases" / "tables"
POSTS = {
    b"From: a@example.org\nSubject: Rockets\n\nLaunching to the moon in 1969": "space",
    b"Subject: Orbits\n\nThe rocket launched at dawn": "space",
    "Subject: 卫星\n\n火箭发射成功".encode(): "space",
    b"Subject: Final\n\nThe teams scored 3 goals!": "sport",
    "比赛的最后一分钟进球 goal".encode(): "sport",
    b"The bank launches shares": "money",
    b"Subject: Rates\n\nBanks raise rates at dawn": "money",
}
NEW_POSTS = [b"Subject: rockets\n\nlaunched", "进球了".encode(), b"banks", b"unheard of", b""]
words = st.sampled_from(["launch", "launched", "goals", "goal", "火箭", "进球", "42", "!"])
messages = st.lists(words, max_size=5).map(lambda tokens: " ".join(tokens).encode())


def assert_equals_fit(model, posts, new_posts, **parameters):
    expected = TextClassifier(**parameters).fit(list(posts), list(posts.values()))
    assert_same_probabilities(model.classify_many(new_posts), expected, new_posts)


@pytest.fixture
def path(tmp_path):
    with TopicModel(tmp_path / "topics.model") as model:
        model.partial_fit(POSTS, POSTS.values())
    return tmp_path / "topics.model"


def test_reopened_model_agrees_with_text_classifier(path):
    with TopicModel(path, must_exist=True) as model:
        labels = [verdict.label for verdict in model.classify_many(NEW_POSTS)]
        assert labels == ["space", "sport", "money", "space", "unsure"]
        assert_equals_fit(model, POSTS, NEW_POSTS)


@pytest.mark.parametrize("parameters", [{"textbook": True}, {"class_weight": "balanced"}])
def test_settings_agree_with_text_classifier(parameters):
    with TopicModel(":memory:", **parameters) as model:
        model.partial_fit(POSTS, POSTS.values())
        alpha = 1 if "textbook" in parameters else 0.05
        assert_equals_fit(model, POSTS, NEW_POSTS, alpha=alpha, **parameters)


@given(st.lists(st.tuples(messages, st.sampled_from(["space", "art", None])), max_size=8))
def test_any_history_equals_one_fit_on_remaining_posts(steps):
    posts = dict(POSTS)
    with TopicModel(":memory:") as model:
        model.partial_fit(posts, posts.values())
        for raw, label in steps:
            raw += b" %d" % len(raw)
            if label:
                model.learn(raw, label)
                posts[raw] = label
            else:
                assert model.forget(raw) == bool(posts.pop(raw, None))
        assert_equals_fit(model, posts, [*NEW_POSTS, *posts])


def test_forget_removes_a_label_and_finally_all_counts(path):
    with TopicModel(path) as model:
        remaining = {raw: label for raw, label in POSTS.items() if label != "space"}
        assert all(model.forget(raw) for raw in POSTS if raw not in remaining)
        assert_equals_fit(model, remaining, NEW_POSTS)
        assert all(map(model.forget, remaining))
        with model.begin_read_transaction() as view:
            assert len(view.layer.counts.table.merge_runs()) == 0
        with pytest.raises(ModelError, match="two labels"):
            model.classify(b"goal")


def test_explain_agrees_with_classify(path):
    message = b"From: b@c.org\nSubject: Rockets\n\nNo banks"
    with TopicModel(path) as model:
        verdict, words, evidence = model.explain(message)
        assert verdict == model.classify(message)
    assert (verdict.label, verdict.subject) == ("space", "Rockets")
    assert next(iter(verdict.probabilities.items())) == ("space", verdict.probability)
    assert words == ["rockets", "no", "banks"]
    assert dict(evidence)["subject:rockets"] > 0 > dict(evidence)["banks"]


def test_classify_rows_agrees_with_classify_many(path):
    with TopicModel(path) as model:
        extractor = model.create_extractor(model.settings, EXTRACTOR_VERSION)
        rows = pickle.loads(pickle.dumps(extractor)).extract_features(NEW_POSTS).split_rows()
        expected = [verdict._replace(subject="") for verdict in model.classify_many(NEW_POSTS)]
        with model.begin_read_transaction() as view:
            assert model.classify_rows(view, rows) == expected


def test_classify_left_out_equals_forgetting_up_to_temperature(path):
    def compute_margins(verdict):
        log_probs = np.log([verdict.probabilities[label] for label in ("money", "space", "sport")])
        return np.diff(log_probs) / np.ptp(log_probs)

    with TopicModel(path) as model:
        raw, label = list(POSTS.items())[1]
        [row] = model.create_extractor(model.settings, 2).extract_features([raw]).split_rows()
        with model.begin_read_transaction() as view:
            [left_out] = model.classify_left_out(view, [Example((), label, row)])
        model.forget(raw)
        np.testing.assert_allclose(compute_margins(left_out), compute_margins(model.classify(raw)))


def test_learn_unlabelled_agrees_with_text_classifier_and_is_idempotent():
    (texts, labels), (unlabelled, _) = (
        generate_overlapping_texts(dict.fromkeys("abc", size), seed=size) for size in (60, 40)
    )
    expected = TextClassifier().fit(texts, labels, unlabelled=unlabelled)
    messages = list(map(PlainText.from_text, [*unlabelled, texts[0]]))
    with TopicModel(":memory:") as model:
        model.partial_fit(encode_rows(texts, labels), labels)
        for _ in range(2):
            assert 90 < model.learn_unlabelled(messages) < 120
            assert_same_probabilities(model.classify_many(messages), expected, messages)
            verify_model(model)


def test_partial_fit_with_invalid_label_changes_nothing(path):
    with TopicModel(path) as model:
        with pytest.raises(InputError, match="non-empty string"):
            model.partial_fit([b"paint", b"song"], ["art", None])
        assert_equals_fit(model, POSTS, NEW_POSTS)


def test_classify_imports_no_heavy_library(path):
    program = (
        "import sys; from spamnb.topics.model import TopicModel;"
        "TopicModel(sys.argv[1]).explain('launching 火箭'.encode());"
        "print({'sklearn', 'scipy', 'nltk', 'jieba', 'pandas'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program, path]).strip() == b"set()"


def test_format_1_model_scores_as_before(tmp_path):
    expected = json.loads((FORMATS / "1-rows.json").read_bytes())
    path = shutil.copy(FORMATS / "1-rows.model", tmp_path)
    with TopicModel(path) as model:
        verdicts = model.classify_many(map(PlainText.from_text, expected))
    assert [[v.label, pytest.approx(v.score)] for v in verdicts] == list(expected.values())
    assert_same_probabilities(verdicts, TextClassifier.load(path), list(expected))


def test_format_1_model_recognizes_its_cells(tmp_path, run_command):
    path = shutil.copy(FORMATS / "1-rows.model", tmp_path)
    options = "--text", "text", "--target", "label", "--model", path
    with TopicModel(path) as model:
        assert model.label_of(PlainText.from_text("Name: Ann\nProblem: the rockets")) == "space"
    assert run_command("train", FORMATS / "1-rows.csv", *options).out.startswith("0 learned, 0 rel")
    with TopicModel(path) as model:
        verify_model(model)
        assert sum(model.messages.values()) == 21
        assert model.classify(PlainText.from_text("Ann")).probabilities["space"] > 0.4


def test_cells_that_look_like_headers_keep_their_words(tmp_path, run_command):
    options = "--text", "text", "--model", tmp_path / "teams.model"
    run_command("train", TABLES / "teams.csv", "--target", "team", *options)
    output = run_command("classify", TABLES / "forms.csv", *options, "--json").out
    assert [json.loads(line)["label"] for line in output.splitlines()] == ["tech"] * 8
