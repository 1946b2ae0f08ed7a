"""Write the manual's example inputs to the current directory: `maildir` or `workbook`."""

import json
import sys
from email.message import EmailMessage
from itertools import product
from pathlib import Path

import xlsxwriter

PROBLEMS = {
    "billing": ["I was charged twice", "The invoice is wrong", "Please refund my payment"],
    "delivery": ["The parcel has not arrived", "The courier left it outside", "Tracking is stuck"],
    "technical": ["The app crashes at login", "An error page appears", "The screen freezes"],
}
DETAILS = ["again", "since Monday", "and nobody answers", "for my last order", "today", "as before"]


def write_maildir() -> None:
    """A tenth of the spam is left in the inbox."""
    samples = Path(__file__).with_name("starter").glob("*.jsonl")
    lines = (line for path in sorted(samples) for line in path.read_text("utf-8").splitlines())
    for number, sample in enumerate(map(json.loads, lines)):
        message = EmailMessage()
        message["From"] = f"sender{number}@example.com"
        message["Subject"] = sample["subject"]
        message.set_content(sample["body"])
        folders = ["Maildir", "Maildir/.Archive", "Maildir", "Maildir/.Work"]
        if sample["label"] == "spam":
            folders = ["Maildir"] + ["Maildir/.Junk"] * 9
        path = Path(folders[number % len(folders)], "cur", f"{1_700_000_000 + number}.example:2,S")
        for name in ("cur", "new", "tmp"):
            path.parent.with_name(name).mkdir(parents=True, exist_ok=True)
        path.write_bytes(bytes(message))


def write_workbook() -> None:
    """The sheet Solved has one wrong label, and the sheet New has no labels."""
    solved = [
        [f"{problem} {detail}", team]
        for detail, team in product(DETAILS, PROBLEMS)
        for problem in PROBLEMS[team]
    ]
    solved.append(["The parcel has not arrived yet", "billing"])
    new = [["My invoice was charged twice"], ["Where is the courier with my parcel?"], ["Hello"]]
    with xlsxwriter.Workbook("tickets.xlsx") as workbook:
        for name, header, rows in (("Solved", ["text", "team"], solved), ("New", ["text"], new)):
            sheet = workbook.add_worksheet(name)
            sheet.write_row(0, 0, ["id", *header])
            for number, cells in enumerate(rows, 1):
                sheet.write_row(number, 0, [f"2026{number:014}", *cells])


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["maildir"]:
            write_maildir()
        case ["workbook"]:
            write_workbook()
        case _:
            sys.exit(__doc__)
