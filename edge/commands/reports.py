"""`reports ...`: labels from the reports that a clinic has already written."""

import json
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edge.commands.options import Json, show

if TYPE_CHECKING:
    from sonoeye_training.reports.reading import Reading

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
        typer.Option(exists=True, dir_okay=False, help="By default phrases.toml beside the sheet."),
    ] = None,
) -> None:
    """Print the labels that each row's report gives, and the phrases that cost the most labels."""
    from sonoeye_training.reports.reading import read_report
    from sonoeye_training.reports.sheet import read_reports, report_in
    from sonoeye_training.reports.site_phrases import SitePhrases

    site_phrases = SitePhrases.load(phrases) if phrases else SitePhrases.beside(sheet)
    table = read_reports(sheet, {"report": report_column} if report_column else {})
    readings = [read_report(report_in(table, row), site_phrases) for row in table.rows]
    for row, reading in zip(table.rows, readings, strict=True):
        show(
            json.dumps({"eyes": reading.labels})
            if as_json
            else f"row {row.number}  {_line(reading)}"
        )
    print(*_summary(readings), sep="\n", file=sys.stderr)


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
        lines.append("Unknown phrases, by the labels that they cost. Explain them in phrases.toml:")
        lines += [f"{count:6}  {phrase}" for phrase, count in costs.most_common(_PHRASES_LISTED)]
    return lines
