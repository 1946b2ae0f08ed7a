"""Time every command and library call on 1, 1,000 and 100,000 items, as whole processes."""

import csv
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir
from pathlib import Path

from benchmark_speed import SPAMNB, measure_command, write_mbox
from mail_corpora import create_parser, print_table

from spamnb import SpamFilter

ITEM_COUNTS = (1, 1_000, 100_000)
_MBOXES = "set/ham.mbox set/spam.mbox"
_TABLE = "texts.csv --text text"
COMMANDS = {
    "train": "train set --model spam.model",
    "train --sync": "train set --sync --model spam.model",
    "train --sent": "train --sent set/ham.mbox --model sent.model",
    "classify": f"classify {_MBOXES} --model spam.model",
    "classify --output": f"classify {_MBOXES} --model spam.model --output verdicts.xlsx",
    "explain": "explain one.eml --model spam.model",
    "sender block": "sender block example.org --model spam.model",
    "mislabelled": "mislabelled set",
    "model check": "model check --model spam.model",
    "model backup": "model backup copy.model --model spam.model",
    "model restore": "model restore spam.model --model copy.model",
    "forget": f"forget {_MBOXES} --model copy.model",
    "evaluate --folds 5": "evaluate set --folds 5",
    "evaluate --online": "evaluate set --online",
    "train --text": f"train {_TABLE} --target label --model topics.model",
    "classify --text": f"classify {_TABLE} --model topics.model",
    "table fit": "table fit rows.csv --no-header --model table.model",
    "table predict": "table predict rows.csv --no-header --model table.model",
    "table evaluate": "table evaluate rows.csv --no-header",
}
CALLS: dict[str, Callable[[SpamFilter, bytes], object]] = {
    "classify": SpamFilter.classify,
    "explain": SpamFilter.explain,
    "learn": lambda model, raw: model.learn(raw, "ham"),
    "forget": SpamFilter.forget,
}


def write_inputs(corpora: Path, item_count: int) -> list[bytes]:
    """Write Chinese SMS, joined in pairs so that no two are alike. Return 50 more, all ham."""
    with (corpora / "texts/zh-spam-sms/sample3.csv").open(encoding="utf-8") as file:
        sms = list(csv.reader(file))[1:]
    rows = [
        (sms[index % len(sms)][0], sms[index % len(sms)][1] + sms[index * 7 % (len(sms) - 1)][1])
        for index in range(item_count + 500)
    ]
    mails = [(label, f"Subject: {i}\n\n{text}\n".encode()) for i, (label, text) in enumerate(rows)]
    Path("set").mkdir()
    for name, code in (("ham", "0"), ("spam", "1")):
        messages = [raw for label, raw in mails[:item_count] if label == code]
        write_mbox(f"set/{name}.mbox", messages or [mails[-1][1]])
    Path("one.eml").write_bytes(mails[-1][1])
    with open("texts.csv", "w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("label", "text"), *rows[:item_count]])
    adult = (corpora / "tables/adult/adult.data").read_text().splitlines()[:-1]
    Path("rows.csv").write_text("\n".join((adult * 4)[:item_count]))
    return [raw for label, raw in mails[item_count:] if label == "0"][:50]


def measure_all(corpora: Path, item_count: int) -> dict[str, str]:
    new_messages, cells = write_inputs(corpora, item_count), {}
    for name, command in COMMANDS.items():
        try:
            seconds, peak_megabytes = measure_command(f"{SPAMNB} {command}")
            cells[f"`{name}`"] = f"{seconds:.2f} s, {peak_megabytes:.0f} MB"
        except subprocess.CalledProcessError:
            cells[f"`{name}`"] = "too few" if item_count == 1 else "FAILED"
    with SpamFilter("spam.model") as model:
        model.classify(new_messages[0])  # Loads the Chinese dictionary.
        for name, call in CALLS.items():
            start = time.perf_counter()
            for raw in new_messages:
                call(model, raw)
            mean_seconds = (time.perf_counter() - start) / len(new_messages)
            cells[f"`SpamFilter.{name}`, one message"] = f"{1000 * mean_seconds:.1f} ms"
    return cells


def main() -> None:
    corpora, columns = create_parser(__doc__).parse_args().corpora.resolve(), []
    for item_count in ITEM_COUNTS:
        with tempfile.TemporaryDirectory() as directory, chdir(directory):
            columns.append(measure_all(corpora, item_count))
    rows = [[name, *(column[name] for column in columns)] for name in columns[0]]
    print_table("Items, or messages in the model", [f"{count:,}" for count in ITEM_COUNTS], rows)


if __name__ == "__main__":
    main()
