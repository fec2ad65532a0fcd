"""The steps of docs/own-model.md, from an archive to a model that serves, as a user takes them."""

import csv
import json
import signal
from dataclasses import dataclass

import numpy as np

from sonoeye_training.simulator.reports import LANGUAGES, write_report
from tests.support.documents import as_pdf, as_sr
from tests.support.scans import as_bytes
from tests.support.tools import sonoeye, until


@dataclass
class Journey:
    printed: dict
    """What each command said."""
    validation: dict
    archived: int
    """The archive's objects before the first step."""
    archived_before_serving: int


def fill_archive(orthanc, exams, sheet):
    """`exams` are images with each eye's findings. Reports take turns as SR, PDF and sheet rows."""
    rows = [("Accession No", "MRN", "Report")]
    for number, (images, eyes) in enumerate(exams):
        first, rng = images[0], np.random.default_rng(number)
        text = write_report(eyes, LANGUAGES[number % 2], rng)
        if number % 3 == 2:
            rows.append((first.AccessionNumber, first.PatientID, text))
        else:
            images = [*images, (as_sr, as_pdf)[number % 3](first, text)]
        orthanc.upload(*map(as_bytes, images))
    with sheet.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)


def archive_to_serving(node, orthanc, sheet, *, export=(), train=(), seconds=90):
    printed, labels, bundle = {}, node.folder / "labels", node.folder / "clinic-1"

    def archived():
        return orthanc.http.get("/statistics").json()["CountInstances"]

    def validation():
        return json.loads(node.command("validation", "--json").stdout)

    def configure(**model):
        node.configure(orthanc.settings(), model={key: str(path) for key, path in model.items()})

    before = archived()
    orthanc.know(node)
    configure()
    node.start()
    printed["pull"] = node.command("pull", "--since", "2000-01-01").stdout
    printed["import"] = node.command("reports", "import", sheet).stdout
    node.settle(seconds)
    printed["export"] = node.command("exams", "export", labels, *export).stdout
    printed["train"] = sonoeye("train", labels, "--out", bundle, *train).stdout

    configure(candidate=bundle)
    node.process.send_signal(signal.SIGHUP)
    until(lambda: "with 0 stored exams to go" in node.http.get("/status").text, seconds)
    printed["validation"] = node.command("validation", "--out", node.folder / "scores").stdout
    journey = Journey(printed, validation(), before, archived())

    configure(path=bundle)
    node.stop()
    node.start()
    return journey
