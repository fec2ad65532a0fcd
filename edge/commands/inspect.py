"""`inspect`: how the node reads one file."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edge.commands.options import Config, ModelFolder, open_pipeline, show_fields
from sonoeye_runtime.errors import SonoEyeError

if TYPE_CHECKING:
    from dicom_node.header import Header
    from sonoeye_runtime.scores import View


def inspect(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False)],
    frame_png: Annotated[Path | None, typer.Option(help="Save the first frame, whole.")] = None,
    input_png: Annotated[Path | None, typer.Option(help="Save what the model sees of it.")] = None,
    model: ModelFolder = None,
    config: Config = None,
) -> None:
    """Show how the node reads one file."""
    from pydicom.uid import UID

    from dicom_node.reading import Reader
    from edge.assessment.pipeline import as_png
    from edge.intake.files import scored_file
    from sonoeye_runtime.categories import AgeGroup
    from sonoeye_runtime.left_out import LeftOutError

    pipeline, reader = open_pipeline(config, model), Reader(file)
    image = scored_file(pipeline, file)
    header = image.header
    age = "not stated" if header.age is None else f"{header.age:.3g} years"
    fields: dict[str, object] = {
        "Class": UID(header.sop_class).name or "not stated",
        "Syntax": UID(header.syntax).name or "not stated",
        "Patient": header.exam.patient_id if header.exam else "no identity: nothing can be filed",
        "Eye": _eye(header, image.views[0]) if len(image.views) == 1 else "by view",
        "Age": f"{age} (group {AgeGroup.of(header.age)})",
        "Synthetic": "yes" if header.synthetic else "no",
    }
    first, count = None, 0
    try:
        for count, frame in enumerate(reader.frames(), 1):  # noqa: B007
            first = first or frame
    except LeftOutError as error:
        fields["Frames"] = f"none: {error}"
    if first:
        box, (rows, columns) = first.crop, first.pixels.shape[:2]
        source = "the tissue region" if box in reader.regions else "the pixels"
        fields["Frames"] = f"{reader.total_frames} of {columns} x {rows}; distinct scans: {count}"
        fields["Crop"] = f"{box.width} x {box.height} at ({box.left}, {box.top}), from {source}"
        size = pipeline.engine.bundle.manifest.preprocessing.image_size
        for path, pixels in {frame_png: first.pixels, input_png: first.model_input(size)}.items():
            if path:
                path.write_bytes(as_png(pixels))
    for view in image.views:
        scores, several = view.scores, len(image.views) > 1
        verdict = "usable" if scores.frames else "left out"
        verdict += f": {pipeline.words.left_out[scores.left_out]}" if scores.left_out else ""
        if several:
            fields[f"View {scores.pane}"] = f"{_eye(header, view)}, {verdict}"
        else:
            fields["Verdict"] = verdict
    show_fields(fields)
    if (frame_png or input_png) and not first:
        raise SonoEyeError("there is no frame to save")


def _eye(header: "Header", view: "View") -> str:
    if view.scores.overrules_header:
        return f"{view.eye} (conflict between {header.eye_source} and the screen)"
    return f"{view.eye} ({'the screen' if view.from_screen else header.eye_source})"
