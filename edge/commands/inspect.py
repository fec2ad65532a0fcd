"""`inspect`: how the node reads one file."""

from pathlib import Path
from typing import Annotated

import typer

from edge.commands.options import Config, ModelFolder, open_pipeline, show_fields
from sonoeye_runtime.errors import SonoEyeError


def inspect(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False)],
    frame_png: Annotated[Path | None, typer.Option(help="Save the first frame, whole.")] = None,
    input_png: Annotated[Path | None, typer.Option(help="Save what the model sees of it.")] = None,
    model: ModelFolder = None,
    config: Config = None,
) -> None:
    """Show how the node reads one file."""
    from pydicom.uid import UID

    from dicom_node.reading import read_frames
    from edge.assessment.pipeline import as_png
    from edge.intake.files import scored_file
    from sonoeye_runtime.categories import AgeGroup
    from sonoeye_runtime.left_out import LeftOutError
    from sonoeye_runtime.preprocessing import model_input

    pipeline, reading = open_pipeline(config, model), None
    image = scored_file(pipeline, file)
    header, scores = image.header, image.views[0].scores
    age = "not stated" if header.age is None else f"{header.age:.3g} years"
    fields: dict[str, object] = {
        "Class": UID(header.sop_class).name or "not stated",
        "Syntax": UID(header.syntax).name or "not stated",
        "Patient": header.exam.patient_id if header.exam else "no identity: nothing can be filed",
        "Eye": f"{header.eye} ({header.eye_source})",
        "Age": f"{age} (group {AgeGroup.of(header.age)})",
        "Synthetic": "yes" if header.synthetic else "no",
    }
    try:
        reading = read_frames(file)
    except LeftOutError as error:
        fields["Frames"] = f"none: {error}"
    else:
        first, numbers = reading.frames[0], ", ".join(str(f.number) for f in reading.frames)
        box, (rows, columns) = first.crop, first.pixels.shape[:2]
        source = "the tissue region" if reading.cropped_by_region else "the pixels"
        fields["Frames"] = f"{reading.total_frames} of {columns} x {rows}; read: {numbers}"
        fields["Crop"] = f"{box.width} x {box.height} at ({box.left}, {box.top}), from {source}"
        size = pipeline.engine.bundle.manifest.preprocessing.image_size
        pictures = {frame_png: first.pixels, input_png: model_input(first.pixels, box, size)}
        for path, pixels in pictures.items():
            if path:
                path.write_bytes(as_png(pixels))
    used = "usable" if scores.frames else "left out"
    fields["Verdict"] = (
        f"{used}: {pipeline.words.left_out[scores.left_out]}" if scores.left_out else used
    )
    show_fields(fields)
    if (frame_png or input_png) and not reading:
        raise SonoEyeError("there is no frame to save")
