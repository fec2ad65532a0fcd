"""`reports ...`: labels from the reports that a clinic has already written."""

import getpass
import json
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edge.commands.options import Config, Json, settings_from, show

if TYPE_CHECKING:
    from sonoeye_runtime.clinic_reports.reading import Reading

app = typer.Typer(help="Labels from a clinic's own reports.", no_args_is_help=True)

Sheet = Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="CSV or .xlsx.")]
Column = Annotated[str | None, typer.Option(help="Its header, if that is not recognised.")]

_PHRASES_LISTED = 20


@app.command()
def read(
    sheet: Sheet,
    as_json: Json = False,
    report_column: Column = None,
    phrases: Annotated[
        Path | None,
        typer.Option(
            exists=True,
            dir_okay=False,
            help="In place of those in the settings, or beside the sheet.",
        ),
    ] = None,
    config: Config = None,
) -> None:
    """Print the labels that each row's report gives, and the phrases that cost the most labels."""
    from sonoeye_runtime.clinic_reports.reading import read_report
    from sonoeye_runtime.clinic_reports.site_phrases import SitePhrases
    from sonoeye_training.sheets.reports import read_reports, report_in

    phrases = phrases or settings_from(config).reports.phrases
    site_phrases = SitePhrases.load(phrases) if phrases else SitePhrases.beside(sheet)
    table = read_reports(sheet, _named(report=report_column))
    readings = [read_report(report_in(table, row), site_phrases) for row in table.rows]
    for row, reading in zip(table.rows, readings, strict=True):
        show(
            json.dumps({"eyes": reading.labels})
            if as_json
            else f"row {row.number}  {_line(reading)}"
        )
    print(*_summary(readings), sep="\n", file=sys.stderr)


@app.command("import")
def import_reports(
    sheet: Sheet,
    accession_column: Column = None,
    report_column: Column = None,
    patient_column: Column = None,
    check_patient: Annotated[
        bool, typer.Option(help="Leave out a row whose patient id is not its exam's.")
    ] = True,
    config: Config = None,
) -> None:
    """Attach a sheet's reports to the node's exams, by accession number."""
    from edge.store.clinic_reports import orders, store_sheet_reports
    from edge.store.database import Store
    from sonoeye_runtime.clinic_reports.reading import read_report
    from sonoeye_training.sheets.matching import COLUMNS, match_reports
    from sonoeye_training.sheets.reports import read_reports

    settings = settings_from(config)
    site_phrases = settings.reports.site_phrases()
    named = _named(accession=accession_column, report=report_column, patient_id=patient_column)
    table = read_reports(sheet, named, *COLUMNS)
    db = Store(settings.data_dir, create=False)
    matches = match_reports(table, orders(db), check_patient=check_patient)
    store_sheet_reports(db, matches.reports, f"{getpass.getuser()} (command line)")
    show(*(f"row {row} matched nothing: {reason}" for row, reason in matches.unmatched.items()))
    show(
        f"Rows: {len(table.rows)}. Matched nothing: {len(matches.unmatched)}. "
        f"Exams with a report from it: {len(matches.reports)}."
    )
    texts = (text for texts in matches.reports.values() for text in texts)
    print(f"Columns read: {', '.join(table.headers.values())}.", file=sys.stderr)
    print(*_summary([read_report(text, site_phrases) for text in texts]), sep="\n", file=sys.stderr)


def _named(**headers: str | None) -> dict[str, str]:
    return {column: header for column, header in headers.items() if header}


def _line(reading: "Reading") -> str:
    return "; ".join(
        f"{eye}: {', '.join(report.findings) or f'no label ({report.unclear})'}"
        for eye, report in reading.eyes.items()
    )


def _summary(readings: Sequence["Reading"]) -> list[str]:
    eyes = [eye for reading in readings for eye in reading.eyes.values()]
    labelled = sum(bool(eye.findings) for eye in eyes)
    lines = [
        f"Reports: {len(readings)}. Eyes labelled: {labelled}. Unclear: {len(eyes) - labelled}."
    ]
    if costs := Counter(phrase for eye in eyes for phrase in eye.unknown_phrases):
        lines.append(
            "Unknown phrases, by the labels that they cost. A phrases file can explain them:"
        )
        lines += [f"{count:6}  {phrase}" for phrase, count in costs.most_common(_PHRASES_LISTED)]
    return lines
