"""What `train` ends with and `model show` repeats: a bundle's figures, and the verdict on it."""

from typing import TYPE_CHECKING

from edge.commands.options import show, show_fields

if TYPE_CHECKING:
    from sonoeye_runtime.bundle import Bundle, Manifest


def describe(bundle: "Bundle") -> None:
    from sonoeye_runtime.categories import FINDINGS
    from sonoeye_runtime.verdict import verdict

    manifest = bundle.manifest
    checked, trained, known = manifest.validation, manifest.training, manifest.findings
    sensitivity, specificity = (
        "not measured" if share is None else f"{share:.1%}"
        for share in (checked.sensitivity, checked.specificity)
    )
    normal = checked.eyes - checked.abnormal_eyes
    fields = {
        "Bundle": f"{manifest.name} {manifest.version}, in {bundle.folder}",
        "Kind": "simulated: assesses synthetic images only" if manifest.simulated else "clinical",
        "Stages": "; ".join(trained.stages),
        "Data": f"{trained.images} images of {trained.patients} patients",
        "Screening": f"threshold {manifest.thresholds.screening:.3f}, set on "
        f"{checked.abnormal_eyes} abnormal of {checked.eyes} held-out eyes, "
        f"where sensitivity is {sensitivity} and specificity {specificity}"
        + (f"; AUC {checked.auc:.3f}" if checked.auc else ""),
        "Clears": checked.normal_cleared is not None
        and f"{checked.normal_cleared} of {normal} normal eyes, "
        f"and leaves {checked.inconclusive} of all {checked.eyes} inconclusive",
        "Rules out": ", ".join(manifest.rules_out) or "nothing",
        "Finds, but cannot rule out": ", ".join(n for n in known if n not in manifest.rules_out),
        "Lacks": ", ".join(name for name in FINDINGS if name not in known),
        "Tumor subtypes": ", ".join(manifest.tumor_subtypes),
        "Notes": " ".join(trained.notes),
    }
    show_fields({name: text for name, text in fields.items() if text})
    judged = verdict(manifest)
    show("", *_findings_table(manifest, judged.eyes_needed), "", str(judged))


def _findings_table(manifest: "Manifest", needed: dict[str, int]) -> list[str]:
    from sonoeye_runtime.categories import FINDINGS

    checked = manifest.validation
    columns = {
        "Held-out eyes": checked.positive_eyes,
        "Found": checked.found,
        "Called clear": checked.called_clear,
        "More eyes needed, at least": needed,
    }
    columns = {title: counts for title, counts in columns.items() if counts}
    width = max(map(len, FINDINGS))
    lines = ["  ".join(["Finding".ljust(width), *columns])]
    for name in FINDINGS:
        cells = (str(counts.get(name, "")).rjust(len(title)) for title, counts in columns.items())
        lines.append("  ".join([name.ljust(width), *cells]).rstrip())
    return lines
