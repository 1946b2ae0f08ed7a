import os
import re
import subprocess
import sys
from html import unescape

import pytest

from spamnb import SpamFilter
from spamnb.errors import SpamnbError
from spamnb.evaluation.report import validate_report_path
from spamnb.spam.decision import DecisionThresholds

SUBJECT = "</h3><script>document.title='ran'</script><img src=x.png> 发票"
LABELS = ("体育", "$5 & $x^$", "<i>财经")


def write_mislabelled_message(directory, label, true_label):
    """Write a mail under `label` with a body from `true_label`, and a word that no other has."""
    body = (directory / true_label / "0.eml").read_text().partition("\n\n")[2]
    (directory / label / "odd.eml").write_text(f"Subject: {SUBJECT}\n\n{body} unique", "utf-8")


@pytest.mark.parametrize("method", [[], ["--online"]])
def test_spam_report_is_private_and_explains_with_the_tested_model(
    run_command, write_set, tmp_path, method
):
    directory, report = write_set("set"), tmp_path / "report.html"
    write_mislabelled_message(directory, "ham", true_label="spam")
    report.write_text("previous report")
    report.chmod(0o644)
    run_command("evaluate", directory, "--report", report, *method)
    page = report.read_text("utf-8")
    assert report.stat().st_mode & 0o777 == 0o600
    assert sorted(os.listdir(tmp_path)) == ["report.html", "set"]
    assert re.findall("<h2>(.*?)</h2>", page)[:3] == ["ROC", "Scores", "Learning curve"]
    assert page.count("<svg") == 3
    assert "://" not in page
    first_error = page.split("<article>")[1]
    assert SUBJECT in unescape(first_error)
    assert '<span class="wrong"><bdi>bword' in first_error
    assert not re.search("<bdi>[^<]*unique", first_error)


def test_browser_shows_labels_and_subjects_as_text(cli, write_set, tmp_path, program):
    browser = [program("chromium"), "--headless", "--disable-background-networking"]
    browser += [f"--user-data-dir={tmp_path / 'profile'}", *["--no-sandbox"] * (os.getuid() == 0)]
    directory, report = write_set("set", LABELS), tmp_path / "report.html"
    write_mislabelled_message(directory, LABELS[0], true_label=LABELS[2])
    assert "Warning" not in cli("evaluate", directory, "--report", report).err
    dom = subprocess.check_output([*browser, "--dump-dom", report.as_uri()], timeout=120).decode()
    assert "<title>spamnb evaluation</title>" in dom
    assert not re.search("<(script|img|i)[ >]", dom)
    assert SUBJECT in map(unescape, re.findall("<h3>(.*?)</h3>", dom))
    assert set(LABELS) <= set(map(unescape, re.findall("<text[^>]*>(.*?)</text>", dom)))


def test_report_omits_roc_without_spam(run_command, write_set, tmp_path):
    test = write_set("test", ["ham"], message_count=1, seed=1)
    run_command("evaluate", write_set("set"), "--test", test, "--report", tmp_path / "r.html")
    assert (tmp_path / "r.html").read_text("utf-8").count("<svg") == 2


def test_report_never_overwrites_inputs_or_models(run_command, write_set, tmp_path):
    directory, model = write_set("set", message_count=3), tmp_path / "model.html"
    run_command("train", directory, "--model", model)
    (mail := directory / "spam/offer.html").write_text("<html>Buy now")
    for path, cause in ((mail, "is an input file"), (model, "is a model")):
        before = path.read_bytes()
        output = run_command("evaluate", directory, "--report", path, status=3)
        assert (cause in output.err, output.out, path.read_bytes()) == (True, "", before)


@pytest.mark.parametrize(
    ("name", "cause"),
    [("missing/r.html", "No such file"), ("notes.txt", "ends in .html"), ("d.html", "not a file")],
)
def test_unusable_report_path_is_refused(run_command, write_set, tmp_path, name, cause):
    (tmp_path / "d.html").mkdir()
    output = run_command("evaluate", write_set("set"), "--report", tmp_path / name, status=3)
    assert (cause in output.err, output.out) == (True, "")


@pytest.mark.parametrize("message_count", [5, 30])
def test_charts_use_the_thresholds_of_the_model(run_command, write_set, tmp_path, message_count):
    model, report = tmp_path / "m", tmp_path / "r.html"
    run_command("train", write_set("a", message_count=message_count), "--model", model)
    run_command("evaluate", write_set("b", seed=1), "--model", model, "--report", report)
    with SpamFilter(model) as spam_filter:
        thresholds = spam_filter.thresholds
    assert thresholds != DecisionThresholds()
    assert f"{thresholds.ham:.2f} and {thresholds.spam:.2f}." in report.read_text()


def test_missing_matplotlib_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(SpamnbError, match=r"spamnb\[report\]"):
        validate_report_path(tmp_path / "r.html")
