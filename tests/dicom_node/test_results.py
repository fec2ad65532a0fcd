import io
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest
from pydicom import dcmread

from dicom_node.header import read_header
from dicom_node.results.forms import Form
from edge.assessment.pipeline import Pipeline
from sonoeye_runtime.wording import load_wording
from tests.support.scans import (
    DETACHMENT,
    TUMOR,
    as_bytes,
    evidence,
    exam,
    said,
    save,
    scored_exams,
    uids,
    without_side,
)
from tests.support.tools import run, tool
from tests.support.validators import dciodvfy_errors, pixelmed_errors

REPORTS = (Form.SR, Form.IHE_SR)


def scored_of(pipeline, images, folder):
    (scored,) = scored_exams(pipeline, *save(images, folder))
    return scored


def opened(conclusion, *forms):
    return [dcmread(io.BytesIO(r.data)) for r in conclusion.results if r.form in (forms or Form)]


def following(conclusion, scored):
    cited = {result.form: result.reference for result in conclusion.results}
    later = scored.time + timedelta(hours=1)
    number = conclusion.revision.number + 1
    return replace(
        scored, revision_number=number, replaces=conclusion.revision, predecessors=cited, time=later
    )


def with_header_of(path, scored):
    """The simulated scans, filed as the real file would be."""
    with path.open("rb") as file:
        header = read_header(file)
    images = (replace(i, header=replace(header, eye=i.header.eye)) for i in scored.images)
    return replace(scored, key=header.exam, details=header.details, images=tuple(images))


def test_every_kind_of_result_is_valid_in_both_languages(pipeline, tmp_path):
    both = scored_of(
        pipeline,
        exam(
            right=[TUMOR],
            left=[DETACHMENT],
            PatientName="王^小东",
            SpecificCharacterSet="ISO_IR 192",
        ),
        tmp_path,
    )
    one_eyed = scored_of(pipeline, without_side(exam()), tmp_path)
    good, cut = exam(views=2)
    inconclusive = scored_of(pipeline, [good, as_bytes(cut)[:-999]], tmp_path)
    results = []
    for language in ("en", "zh"):
        speaking = Pipeline(pipeline.engine, load_wording(language))
        first = speaking.conclude(both, Form)
        revised, withdrawn = following(first, both), following(first, replace(both, images=()))
        later = [
            speaking.conclude(scored, Form)
            for scored in (one_eyed, inconclusive, revised, withdrawn)
        ]
        assert later[1].revision.assessment.status == "inconclusive"
        results += [result for conclusion in (first, *later) for result in conclusion.results]
    assert {result.form for result in results} == set(Form)
    for path in save([result.data for result in results], tmp_path / "results"):
        assert dciodvfy_errors(path) == []
    assert pixelmed_errors([r.data for r in results if r.form in REPORTS], tmp_path / "sr") == []


def test_every_real_header_yields_a_valid_report(pipeline, public_data, tmp_path):
    scored, reports = scored_of(pipeline, exam(), tmp_path), []
    for path in public_data.glob("scanners/*.dcm"):
        (result,) = pipeline.conclude(with_header_of(path, scored), [Form.SR]).results
        # A report must cite its study and images by their own UIDs, even where those are invalid.
        theirs = [dcmread(path).get(f"{level}InstanceUID") for level in ("Study", "Series", "SOP")]
        errors = dciodvfy_errors(save([result.data], tmp_path / "out")[0])
        assert [line for line in errors if not any(uid in line for uid in theirs)] == [], path.name
        assert dcmread(io.BytesIO(result.data)).StudyInstanceUID == dcmread(path).StudyInstanceUID
        reports.append(result.data)
    assert pixelmed_errors(reports, tmp_path / "sr") == []


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("gb18030", "Wang^XiaoDong=王^小东"),
        ("utf8", "Wang^XiaoDong=王^小東"),
        ("iso2022_jp", "ﾔﾏﾀﾞ^ﾀﾛｳ=山田^太郎=やまだ^たろう"),
        ("iso2022_kr", "Hong^Gildong=洪^吉洞=홍^길동"),
        ("iso2022_gb2312", "Zhang^XiaoDong=张^小东"),
    ],
)
def test_names_and_the_issuer_come_through_in_every_object(
    pipeline, public_data, tmp_path, name, expected
):
    source = dcmread(public_data / f"scanners/nonus_name_{name}.dcm")
    images = exam(right=[DETACHMENT], IssuerOfPatientID="St Elsewhere")
    images[0].SpecificCharacterSet = source.SpecificCharacterSet
    images[0].PatientName = source.get_item("PatientName").value
    results = opened(pipeline.conclude(scored_of(pipeline, images, tmp_path), Form))
    assert len(results) == 5
    for result in results:
        assert (str(result.PatientName), result.IssuerOfPatientID) == (
            expected,
            "St Elsewhere",
        )


def test_the_report_opens_with_the_impression_and_is_coded(pipeline, tmp_path):
    images = exam(right=[], left=[DETACHMENT], views=2, AccessionNumber="A7")
    (report,) = opened(pipeline.conclude(scored_of(pipeline, images, tmp_path), Form), Form.SR)
    warning, headline, left, right, unverified = said(report)
    assert warning.startswith("SIMULATED")
    assert headline == "Eye-RADS 3, high-vision risk: prompt evaluation, same-day review."
    assert (left[:8], right[:9], "unverified" in unverified) == ("Left eye", "Right eye", True)
    assert said(report, "Eye-RADS") == ["EYERADS-3", "EYERADS-3", "EYERADS-1"]
    assert said(report, "Finding") == ["42059000"]
    assert said(report, "Age group") == ["40-59"]
    assert "Not a cleared medical device" in said(report, "Comment")[0]
    assert evidence(report) == uids(images)
    assert report.ReferencedRequestSequence[0].AccessionNumber == "A7"
    flags = report.CompletionFlag, report.VerificationFlag, report.PreliminaryFlag
    assert flags == ("COMPLETE", "UNVERIFIED", "PRELIMINARY")


def test_the_summary_comes_first_and_a_heatmap_cites_its_source(pipeline, tmp_path):
    normal, source = exam(right=[], left=[DETACHMENT])
    conclusion = pipeline.conclude(scored_of(pipeline, [normal, source], tmp_path), Form)
    assert conclusion.results[0].form is Form.SUMMARY
    summary, heatmap = opened(conclusion, Form.SUMMARY, Form.HEATMAPS)
    assert (summary.InstanceNumber, heatmap.InstanceNumber, heatmap.ImageLaterality) == (1, 2, "L")
    assert heatmap.SourceImageSequence[0].ReferencedSOPInstanceUID == source.SOPInstanceUID
    assert heatmap.Columns == source.Columns
    assert all(result.SyntheticData == "YES" for result in opened(conclusion))
    assert np.array_equal(summary.pixel_array[2, 2], [255, 214, 92])  # the simulated banner


def test_a_revision_names_its_predecessor_and_sorts_first(pipeline, tmp_path):
    scored = scored_of(pipeline, exam(), tmp_path)
    first = pipeline.conclude(scored, Form)
    second = pipeline.conclude(following(first, scored), Form)
    (old,), (new,) = opened(first, Form.SR), opened(second, Form.SR)
    cited = new.PredecessorDocumentsSequence[0].ReferencedSeriesSequence[0].ReferencedSOPSequence[0]
    assert (cited.ReferencedSOPInstanceUID, new.SeriesInstanceUID) == (
        old.SOPInstanceUID,
        old.SeriesInstanceUID,
    )
    assert any("replaces revision 1" in line for line in said(new))
    for form in (Form.SUMMARY, Form.PDF):
        assert opened(second, form)[0].SeriesNumber < opened(first, form)[0].SeriesNumber


@pytest.mark.parametrize(
    ("language", "words"), [("en", "Retinal detachment"), ("zh", "视网膜脱离")]
)
def test_the_pdf_holds_the_report_as_text(pipeline, tmp_path, language, words):
    speaking = Pipeline(pipeline.engine, load_wording(language))
    scored = scored_of(pipeline, exam(right=[DETACHMENT]), tmp_path)
    (document,) = opened(speaking.conclude(scored, [Form.PDF]))
    (tmp_path / "report.pdf").write_bytes(document.EncapsulatedDocument)
    text = run(tool("pdftotext"), tmp_path / "report.pdf", "-").stdout
    assert all(
        part in text for part in (words, "Eye-RADS 3", "SIMULATED", f"{scored.time:%Y-%m-%d}")
    )
