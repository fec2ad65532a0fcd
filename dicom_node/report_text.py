"""The text of a report that a clinic has filed as an SR (PS3.3 C.17.3) or a PDF."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import pypdfium2
from pydicom import uid
from pydicom.dataset import Dataset

from dicom_node import limits
from dicom_node.attributes import items, opened, text, value

REPORT_CLASSES = (
    *(uid.BasicTextSRStorage, uid.EnhancedSRStorage, uid.ComprehensiveSRStorage),
    *(uid.Comprehensive3DSRStorage, uid.EncapsulatedPDFStorage),
)
_SAYS_NOTHING = {"finding", "findings", "text", "description", "report", "narrative summary"}
"""As an item's name, these would end the section that it stands in."""
_MODIFIERS = ("HAS CONCEPT MOD", "HAS PROPERTIES")
_MAX_DEPTH = 20


def report_text(path: Path) -> str:
    """Empty if it has none that can be read, as with a scanned page or measurements alone."""
    try:
        with opened(path) as (dataset, _):
            if document := value(dataset, "EncapsulatedDocument"):
                return _pdf_text(document).strip()
            lines = list(_lines(dataset, 0))
    except Exception:  # damage surfaces as any error
        return ""
    return "\n".join(line for _, line in lines) if any(is_prose for is_prose, _ in lines) else ""


def _pdf_text(source: bytes) -> str:
    with closing(pypdfium2.PdfDocument(source)) as document:
        if len(document) > limits.PAGES:
            return ""
        pages = [page.get_textpage().get_text_bounded() for page in document]
    # PDFium writes a hyphen that ends a line as U+0002.
    return "\n".join(pages).replace("\r\n", "\n").replace("\x02", "")


def _lines(parent: Dataset, depth: int) -> Iterator[tuple[bool, str]]:
    """Yields each content item as "name: value", and whether it is more than a name or number."""
    if depth > _MAX_DEPTH:
        raise RecursionError
    for item in items(parent, "ContentSequence"):
        kind, relationship = text(item, "ValueType"), text(item, "RelationshipType")
        is_modifier = kind == "CODE" and relationship in _MODIFIERS
        if is_modifier or relationship in ("HAS OBS CONTEXT", "HAS ACQ CONTEXT"):
            continue
        name, modifiers = _meaning(item, "ConceptNameCodeSequence"), _modifiers(item)
        if kind == "CONTAINER":
            yield False, f"{name} ({modifiers}):" if modifiers else f"{name}:"
        elif content := _content(item, kind):
            label = "" if not name or (depth and name.lower() in _SAYS_NOTHING) else f"{name}: "
            line = f"{modifiers}: {content}" if kind == "TEXT" else f"{content} {modifiers}."
            yield kind != "NUM", label + (line if modifiers else content)
        yield from _lines(item, depth + 1)


def _content(item: Dataset, kind: str) -> str:
    if kind == "TEXT":
        return str(value(item, "TextValue") or "").strip()
    for measured in items(item, "MeasuredValueSequence"):
        units = (
            text(code, "CodeValue") for code in items(measured, "MeasurementUnitsCodeSequence")
        )
        return " ".join((text(measured, "NumericValue"), *units))
    return _meaning(item, "ConceptCodeSequence")


def _modifiers(item: Dataset) -> str:
    """Such as the side, or that a finding is absent."""
    children = items(item, "ContentSequence")
    modifiers = (child for child in children if text(child, "RelationshipType") in _MODIFIERS)
    return " ".join(filter(None, (_meaning(child, "ConceptCodeSequence") for child in modifiers)))


def _meaning(item: Dataset, keyword: str) -> str:
    return " ".join(text(code, "CodeMeaning") for code in items(item, keyword))
