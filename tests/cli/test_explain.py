import pytest

from spamnb import SpamFilter
from spamnb.classification.evidence import sum_evidence
from spamnb.results import BIAS, Explanation, Verdict
from tests.conftest import ROOT

SAMPLE = ROOT / "corpora/samples/english-spam.eml"


def test_totals_add_up_to_the_score_and_are_printed(run_command, run_json):
    [explanation] = run_json("explain", SAMPLE)
    assert list(explanation["totals"]) == ["subject", "body", "headers", "sender", "bias"]
    assert sum(explanation["totals"].values()) == pytest.approx(explanation["score"])
    text = run_command("explain", SAMPLE).out
    assert all(f"{total:+.2f}  {part}\n" in text for part, total in explanation["totals"].items())
    assert f"Reason: {explanation['reasons'][0]}\n" in text


@pytest.mark.parametrize(
    ("part", "template"),
    [
        ("sender", "From: {0}@{0}.example\nSubject: hi\n\nnumber {1}"),
        ("headers", "From: a@b.example\nX-Mailer: {0} {0}mail\nSubject: hi\n\nnumber {1}"),
        ("body", "From: a@b.example\nSubject: hi\n\nnote: {0} {0}ly, number {1}"),
    ],
)
def test_totals_attribute_evidence_to_its_part(run_json, tmp_path, part, template):
    labels = ["ham", "spam"] * 20
    raws = [template.format(f"{label}my", n).encode() for n, label in enumerate(labels)]
    with SpamFilter(tmp_path / "m", starter=False) as spam_filter:
        spam_filter.partial_fit(raws, labels)
    raw = template.format("spammy", 99).encode()
    totals = run_json("explain", "-", "--model", tmp_path / "m", stdin=raw)[0]["totals"]
    assert totals[part] > 2 * max(abs(total) for name, total in totals.items() if name != part)


def test_evidence_is_grouped_by_its_field_name():
    names = [
        "subject: win",
        "win",
        "link: shop",
        ": ok",
        "from: ann",
        "sender: x=y",
        "to: bob",
        BIAS,
    ]
    explanation = Explanation(
        Verdict("ham", 0, 0), [], [(name, 2**index) for index, name in enumerate(names)]
    )
    expected = {"subject": 1, "body": 14, "headers": 64, "sender": 48, "bias": 128}
    assert sum_evidence(explanation) == expected


def test_explain_takes_a_row_by_number_or_by_name(run_command, run_json, topic_model, tmp_path):
    (table := tmp_path / "t.csv").write_text("id,text\n1,refund my invoice\n2,Subject: app error\n")
    options = ["--text", "text", "--model", topic_model]
    [explanation] = run_json("explain", table, "--row", 2, *options)
    assert (explanation["source"], explanation["label"]) == (f"{table}:2", "tech")
    assert explanation["score"] == pytest.approx(run_json("classify", table, *options)[1]["score"])
    assert list(explanation["totals"]) == ["text", "bias"]
    assert run_json("explain", f"{table}:2", *options) == [explanation]
    assert len(run_json("explain", table, *options)) == 2
    assert "For tech" in run_command("explain", table, "--row", 2, *options).out
    assert "has 2 rows" in run_command("explain", table, "--row", 3, *options, status=3).err
    assert "--text" in run_command("explain", table, "--row", 1, status=2).err
