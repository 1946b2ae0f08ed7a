"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from spamnb.errors import InputError
from spamnb.storage.location import IN_MEMORY, resolve_location


def parse_location(text: str | None) -> str | None:
    """The callback of every parameter that names a model. Returns an absolute path or a URL."""
    if text is None:
        return None
    if text in ("", IN_MEMORY):
        raise InputError(f"a model must be a file or a postgresql:// URL, got {text!r}")
    return resolve_location(text)


Sources = Annotated[
    list[str],
    typer.Argument(
        metavar="SOURCE...", help="A mail file, an mbox, a Maildir, a folder, or - for stdin."
    ),
]
Model = Annotated[
    str | None,
    typer.Option(
        "--model",
        envvar="SPAMNB_MODEL",
        metavar="PATH|URL",
        callback=parse_location,
        help="The model: a file, or a postgresql:// URL. The default is in your data directory.",
    ),
]
User = Annotated[
    str | None,
    typer.Option("--user", metavar="NAME", help="Use this person's layer over the site's model."),
]
Output = Annotated[
    Path | None,
    typer.Option("--output", metavar="FILE", help="Write a table: .csv, .tsv, .jsonl or .xlsx."),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, one object a line.")]
Jobs = Annotated[
    int | None, typer.Option("--jobs", min=1, help="Processes to use. The default is every core.")
]
TextColumn = Annotated[
    str | None,
    typer.Option("--text", metavar="COLUMN", help="Read a table, with its texts in this column."),
]
TextColumns = Annotated[
    list[str] | None,
    typer.Option(
        "--text", metavar="COLUMN", help="Read a table with texts in this column. May be repeated."
    ),
]
Sheet = Annotated[
    str | None, typer.Option("--sheet", metavar="NAME", help="Read this sheet of a workbook.")
]
TargetColumn = Annotated[
    str | None,
    typer.Option("--target", metavar="COLUMN", help="The labels: a name, or a position from 1."),
]
NoHeader = Annotated[bool, typer.Option("--no-header", help="The table's first row is data.")]
Trial = Annotated[
    bool,
    typer.Option("--trial", help="Add only X-Spamnb, and keep another filter's headers."),
]
Attached = Annotated[
    bool,
    typer.Option("--attached", help="Each mail is a report: use the mail attached to it instead."),
]
Topics = Annotated[
    bool,
    typer.Option(
        "--topics", help="Personal folders, such as Work, are the labels of a topic model."
    ),
]
