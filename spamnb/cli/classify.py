"""spamnb classify"""

import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Annotated, NamedTuple

import typer

from spamnb.classification.classifier import BatchClassifier, ClassifiedMessage, ClassifyOptions
from spamnb.cli import options
from spamnb.cli.output import (
    ErrorReporter,
    format_json_line,
    print_notice,
    sanitize_text,
    show_progress,
)
from spamnb.cli.verdicts import STARTER_NOTICE, format_runners_up, format_summary, format_verdict
from spamnb.results import Verdict
lazy from spamnb.classification import export
lazy from spamnb.classification.rows import TextRows, classify_rows
lazy from spamnb.classification.spam_move import SpamMover
lazy from spamnb.table_io.writing import write_csv, write_table
lazy from spamnb.training.labelled_texts import TableOptions

_SPAM_EXIT_STATUS = 1


def run_command(
    sources: options.Sources,
    model: options.Model = None,
    user: options.User = None,
    as_json: options.Json = False,
    only_labels: Annotated[
        list[str] | None,
        typer.Option("--only", metavar="LABEL", help="Keep only this label. May be repeated."),
    ] = None,
    output_path: options.Output = None,
    move_target: Annotated[
        str | None,
        typer.Option(
            "--move-spam", metavar="TARGET", help="Move spam into this directory or Maildir."
        ),
    ] = None,
    is_dry_run: Annotated[
        bool, typer.Option("--dry-run", help="With --move-spam: move nothing.")
    ] = False,
    use_exit_code: Annotated[
        bool, typer.Option("--exit-code", help="For one message: exit with 1 if it is spam.")
    ] = False,
    top_count: Annotated[
        int | None,
        typer.Option("--top", min=1, metavar="K", help="Topics: give the K likeliest labels."),
    ] = None,
    min_probability: Annotated[
        float | None,
        typer.Option(min=0, max=1, metavar="P", help="Topics: below P, the label is unsure."),
    ] = None,
    text_columns: options.TextColumns = None,
    sheet: options.Sheet = None,
    no_header: options.NoHeader = False,
    job_count: options.Jobs = None,
) -> None:
    """Print each message's label, probability and source.

    \b
    Examples:
      spamnb classify email.eml
      spamnb classify ~/Maildir archive.mbox.gz --only unsure
      spamnb classify ~/Maildir --move-spam ~/Maildir/.Junk --dry-run
      spamnb classify reviews.xlsx --text review --model reviews.model --output predicted.xlsx
    """
    if text_columns and (use_exit_code or move_target is not None or len(sources) > 1):
        raise typer.BadParameter("--text takes one table, and neither --exit-code nor --move-spam")
    if sheet is not None and not text_columns:
        raise typer.BadParameter("--sheet is for a table, which needs --text COLUMN")
    if is_dry_run and move_target is None:
        raise typer.BadParameter("--dry-run needs --move-spam")
    if move_target is not None and (use_exit_code or not move_target):
        raise typer.BadParameter("--move-spam takes a directory, and no --exit-code")
    errors = ErrorReporter()
    include_senders = not text_columns and bool(output_path or sys.stdout.isatty())
    classifier = BatchClassifier(
        ClassifyOptions(model, user, job_count, min_probability, top_count, include_senders),
        errors.report,
    )
    classifier.validate_labels(only_labels or ())
    if output_path:
        export.validate_destination(output_path, sources)
    top_count = min(top_count or 1, len(classifier.labels))
    printer = _Printer(as_json, output_path, only_labels or (), top_count)
    status = 0
    if text_columns:
        table_options = TableOptions(text_columns, None, not no_header, sheet)
        printer.print_rows(classifier, TextRows.from_file(sources[0], table_options))
    elif move_target:
        mover = SpamMover(move_target, is_dry_run, errors.report)
        printer.print_mail(mover.move_spam(classifier, sources), has_moves=True)
        for notice in mover.list_notices():
            print_notice(notice)
    elif use_exit_code:
        batches = list(islice(classifier.classify_sources(sources), 2))
        if sum(map(len, batches)) > 1:
            raise typer.BadParameter("--exit-code is for one message, but there are more")
        printer.print_mail(batches)
        status = _SPAM_EXIT_STATUS if batches and batches[0][0].verdict.label == "spam" else 0
    else:
        printer.print_mail(classifier.classify_sources(sources))
    errors.exit(status)


class _Printer(NamedTuple):
    """With `output_path`, standard output gets the verdicts only as JSON."""

    as_json: bool
    output_path: Path | None
    only_labels: Sequence[str]
    top_count: int

    def print_mail(
        self, batches: Iterable[list[ClassifiedMessage]], has_moves: bool = False
    ) -> None:
        messages = self._print_batches(batches, has_moves)
        if self.output_path:
            self._write_table(export.build_mail_table(messages, self.top_count, has_moves))
        for _ in messages:
            pass

    def print_rows(self, classifier: BatchClassifier, rows: TextRows) -> None:
        table = rows.table
        for notice in table.notices:
            print_notice(notice)

        def iterate_verdicts() -> Iterator[Verdict]:
            for message, cells in zip(classify_rows(classifier, rows), table.rows, strict=True):
                if self.as_json and self._is_selected(message):
                    fields = export.build_json_fields(message.name, message.verdict)
                    row = dict(zip(table.names, cells, strict=True))
                    print(format_json_line({**fields, "row": row}))
                yield message.verdict

        output = export.build_text_table(
            table, iterate_verdicts(), self.top_count, self.only_labels
        )
        if self.output_path:
            self._write_table(output)
        elif not self.as_json:
            write_csv(_TerminalWriter() if sys.stdout.isatty() else sys.stdout, *output)

    def _print_batches(
        self, batches: Iterable[list[ClassifiedMessage]], has_moves: bool
    ) -> Iterator[ClassifiedMessage]:
        """Print the selected messages, and yield them."""
        is_terminal, is_starter_only = sys.stdout.isatty(), False
        is_printed = self.as_json or not self.output_path
        with show_progress("Classifying", is_enabled=not (is_terminal and is_printed)) as advance:
            for batch in batches:
                is_starter_only = is_starter_only or any(m.verdict.starter_only for m in batch)
                messages = list(filter(self._is_selected, batch))
                if is_printed and messages:
                    lines = [self._format_message(m, is_terminal, has_moves) for m in messages]
                    print("\n".join(lines))
                advance(len(batch))
                yield from messages
        if is_starter_only and not (self.as_json or has_moves):
            print_notice(STARTER_NOTICE)

    def _format_message(
        self, message: ClassifiedMessage, is_terminal: bool, has_moves: bool
    ) -> str:
        name, verdict, sender, moved_to = message
        if self.as_json:
            fields = export.build_json_fields(name, verdict)
            return format_json_line({**fields, "moved_to": moved_to} if has_moves else fields)
        details = format_runners_up(verdict) if self.top_count > 1 else ""
        if is_terminal and (sender or verdict.subject):
            details += format_summary(sender, verdict.subject)
        return format_verdict(f"{name} -> {moved_to}" if moved_to else name, verdict, details)

    def _is_selected(self, message: ClassifiedMessage) -> bool:
        return not self.only_labels or message.verdict.label in self.only_labels

    def _write_table(self, table: export.OutputTable) -> None:
        if self.output_path:
            write_table(self.output_path, *table)
            print_notice(f"Wrote {self.output_path}")


class _TerminalWriter:
    def write(self, line: str, /) -> None:
        print(sanitize_text(line.removesuffix("\r\n")))
