"""Every stage, small."""

import csv
import json
import math
import shutil
import sys

import cv2
import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file
from torch.nn.functional import normalize
from transformers import (
    ChineseCLIPTextModel,
    Swinv2Config,
    Swinv2Model,
    VisionTextDualEncoderConfig,
    ViTImageProcessor,
)

from edge.export import export_labels
from engines.selection import open_engine
from sonoeye_runtime.bundle import PROBES, open_bundle
from sonoeye_runtime.categories import Eye
from sonoeye_runtime.verdict import Fitness, verdict
from sonoeye_training import progress
from sonoeye_training.datasets.layouts import load
from sonoeye_training.datasets.samples import DataError
from sonoeye_training.datasets.splits import single_fold, training_eyes
from sonoeye_training.encoder.batches import Batches
from sonoeye_training.encoder.checkpoint import read_checkpoint
from sonoeye_training.encoder.loop import Loop, check_gradients
from sonoeye_training.simulator.folder import simulate
from sonoeye_training.train import prepare, train
from tests.support.bench import Bench
from tests.support.scans import TUMOR, exam
from tests.support.tools import COMMAND, ROOT, free_port, run, sonoeye
from tests.support.training import (
    TINY_SWIN,
    TINY_TEXT,
    recipe_file,
    tiny_chinese_clip,
    tiny_recipe,
    tokenizer,
)


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    sum(simulate(folder := tmp_path_factory.mktemp("data"), 23, seed=8))
    return folder


def on_two_processes(*command):
    address = "--master-addr", "127.0.0.1", "--master-port", free_port()
    return run(
        sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", 2, *address, *command
    )


def test_pre_training_on_two_processes_runs_every_stage(data, tmp_path):
    recipe = recipe_file(tmp_path, tiny_recipe(text_encoder=tiny_chinese_clip(tmp_path / "clip")))
    done = on_two_processes(
        "--no-python", COMMAND, "train", data, "--out", tmp_path / "b", "--recipe", recipe
    )
    assert (
        done.stdout.count(
            "contrastive pre-training on reports; detector; prototypes; prompts and fusion"
        )
        == 1
    )
    manifest = open_bundle(tmp_path / "b").manifest
    assert (manifest.kind, manifest.training.prompts.keys()) == (
        "simulated",
        set(manifest.categories),
    )
    assert not (tmp_path / "b.work").exists()

    scored = sonoeye("evaluate", data, "--model", tmp_path / "b", "--out", tmp_path / "e")
    assert (json.loads(scored.stdout)["patients"], "only its test split" in scored.stderr) == (
        2,
        True,
    )


def test_two_processes_get_the_gradient_of_one_with_the_whole_batch():
    assert on_two_processes(ROOT / "tests/support/gathered_negatives.py").stdout.count("equal") == 2


def test_a_resumed_run_ends_as_an_unbroken_one_and_sees_no_held_out_image(
    data, tmp_path, monkeypatch
):
    dataset, recipe = load(data), tiny_recipe(epochs=2)
    fold = single_fold(dataset, training_eyes(dataset), 0.2, seed=0)
    taught, real = set(), Batches.batch

    def batch(self, bags, *more):
        taught.update(dataset.samples[bag.sample].patient for bag in bags)
        return real(self, bags, *more)

    def weights(name):
        (work := tmp_path / name).mkdir(exist_ok=True)
        detector = (trainer := prepare(dataset, recipe, work)).fine_tune(fold)
        return trainer.image.state_dict() | detector.state_dict()

    monkeypatch.setattr("sonoeye_training.train.try_export", lambda image: None)

    def save_and_stop(*arguments, save=Loop._save):
        save(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Loop, "_save", save_and_stop)
        with pytest.raises(KeyboardInterrupt):
            weights("broken")
    monkeypatch.setattr(Batches, "batch", batch)
    torch.testing.assert_close(weights("broken"), weights("whole"), atol=0, rtol=0)
    tested = {sample.patient for sample in dataset.samples if sample.split == "test"}
    held_out = {dataset.samples[eye[0]].patient for eye in fold.held_out}
    assert (len(taught) > 10, len(held_out), taught & (held_out | tested)) == (True, 4, set())


@pytest.mark.parametrize(
    ("norm", "loss_scale", "cause"),
    [(math.nan, None, "diverged"), (math.inf, 0.5, "overflow FP16")],
)
def test_a_run_that_can_learn_nothing_stops(norm, loss_scale, cause):
    check_gradients(math.inf, 32_768.0)  # the scaler is still finding its level
    with pytest.raises(DataError, match=cause):
        check_gradients(norm, loss_scale)


def test_progress_is_logged_when_there_is_no_terminal(monkeypatch, capsys):
    monkeypatch.setattr(progress, "LOG_SECONDS", 0)
    assert sum(progress.track(range(40), "Adding")) == 780
    assert "Adding: 50%, 0:00:00 left" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("backbone", "freeze"), [("timm/resnet18.a1_in1k", False), ("facebook/dinov2-small", True)]
)
def test_a_real_pretrained_backbone_is_adapted(data, tmp_path, backbone, freeze):
    recipe = tiny_recipe(
        swinv2=None,
        backbone=backbone,
        freeze=freeze,
        image_size=112,
        augmentations=1 if freeze else None,
    )
    bundle = train(data, tmp_path / "b", recipe)
    assert bundle.manifest.training.stages[0].startswith("frozen" if freeze else "fine-tuning")
    assert "Built in FP16" in sonoeye("model", "compile", bundle.folder, "--out", tmp_path).stdout


def test_a_checkpoint_in_the_authors_format_gives_equal_embeddings(data, tmp_path):
    torch.manual_seed(0)
    parts = torch.nn.ModuleDict(
        {
            "vision_model": Swinv2Model(Swinv2Config(**TINY_SWIN | {"num_channels": 3})),
            "text_model": ChineseCLIPTextModel(TINY_TEXT),
            "visual_projection": torch.nn.Linear(32, 24),
            "text_projection": torch.nn.Linear(16, 24),
        }
    ).eval()
    folder, processor = (
        tmp_path / "checkpoint",
        ViTImageProcessor(size={"height": 64, "width": 64}, image_mean=[0.4, 0.5, 0.6]),
    )
    VisionTextDualEncoderConfig.from_vision_text_configs(
        parts.vision_model.config, TINY_TEXT
    ).save_pretrained(folder)
    save_file(parts.state_dict() | {"logit_scale": torch.tensor(2.6)}, folder / "model.safetensors")
    processor.save_pretrained(folder / "image_processor")
    tokenizer().save_pretrained(folder / "tokenizer")

    sonoeye("model", "import", folder, data, "--out", tmp_path / "b")
    frames = np.load(tmp_path / "b" / PROBES)["frames"]
    pixels = processor([Image.fromarray(f).convert("RGB") for f in frames], return_tensors="pt")
    theirs = normalize(parts.visual_projection(parts.vision_model(**pixels).pooler_output), dim=-1)
    ours = open_engine(open_bundle(tmp_path / "b"), "cpu").encode(frames)["embedding"]
    assert ours == pytest.approx(theirs.detach().numpy(), abs=1e-4)
    pooled = parts.text_model(**tokenizer()(["视网膜脱离"], return_tensors="pt")).pooler_output
    text = read_checkpoint(folder)[1].eval()
    torch.testing.assert_close(
        text(["视网膜脱离"]), normalize(parts.text_projection(pooled), dim=-1)
    )


def stand_ins(folder, names, write):
    """A few different small pictures, linked under every name."""
    (folder / "few").mkdir()
    rng, suffix = np.random.default_rng(0), names[0][-4:]
    for number in range(8):
        write(
            str(folder / f"few/{number}{suffix}"),
            rng.integers(0, 256, (32, 32, 1), np.uint8).repeat(3, 2),
        )
    for number, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).hardlink_to(folder / f"few/{number % 8}{suffix}")


def test_the_real_oculo_labels_give_a_bundle_that_says_what_it_lacks(public_data, tmp_path):
    folder = shutil.copytree(public_data / "ocular/oculo", tmp_path / "oculo")
    folder.chmod(0o700)
    ids = [
        row["image_id"] for row in csv.DictReader((folder / "data.csv").read_text().splitlines())
    ]
    with pytest.raises(DataError, match=r"row 2: there is no file 'images/1\.png'"):
        load(folder)
    stand_ins(folder, [f"images/{id}.png" for id in ids], cv2.imwrite)
    samples = load(folder).samples
    assert (len(samples), samples[0].findings) == (1630, ("mild_vitreous_opacity", "uncategorised"))
    manifest = train(folder, tmp_path / "b", tiny_recipe(freeze=True)).manifest
    assert (manifest.kind, len(manifest.findings)) == ("clinical", 7)
    # The stand-ins show nothing of their labels, and the verdict says so.
    assert manifest.validation.positive_eyes["retinal_detachment"] > 100
    assert verdict(manifest).fitness is Fitness.UNFIT
    assert (
        "silicone_oil, suprachoroidal_hemorrhage"
        in sonoeye("model", "show", tmp_path / "b").stdout.split("Lacks")[1]
    )


def test_the_real_erdes_labels_give_a_bundle_that_says_what_it_lacks(public_data, tmp_path):
    def write(name, picture):
        writer = cv2.VideoWriter(name, cv2.VideoWriter.fourcc(*"mp4v"), 25, (32, 32))
        writer.write(picture)
        writer.release()

    folder = shutil.copytree(public_data / "ocular/erdes", tmp_path / "erdes")
    folder.chmod(0o700)
    rows = (
        row for table in folder.glob("splits/*/*") for row in table.read_text().splitlines()[1:]
    )
    stand_ins(folder, sorted({f"clips/{row.split(',')[0]}" for row in rows}), write)
    assert len(load(folder).samples) == 5381
    manifest = train(folder, tmp_path / "b", tiny_recipe(freeze=True)).manifest
    assert manifest.findings == ["retinal_detachment", "posterior_vitreous_detachment"]
    assert len(manifest.cannot_rule_out) >= 16


def test_exported_reviews_train_a_bundle_that_is_simulated_by_one_synthetic_image(
    pipeline, tmp_path
):
    bench = Bench(tmp_path / "node", pipeline)
    for number in range(12):
        images = exam(f"P{number}", right=[TUMOR], left=[], seed=number)
        bench.reports_after(*images)
        for eye, findings in ((Eye.RIGHT, [TUMOR]), (Eye.LEFT, [])):
            bench.actions.review(bench.exam_id(f"P{number}"), eye, eye, findings, last_image=99)
    export_labels(bench.db, tmp_path / "export", "test")
    labels = tmp_path / "export/labels.csv"
    assert len(load(labels).samples) == 24
    labels.write_text(labels.read_text().replace(",yes", ",no"))  # the files still say so
    manifest = train(labels, tmp_path / "b", tiny_recipe()).manifest
    assert (manifest.kind, manifest.categories) == ("simulated", [TUMOR, "normal"])
    with pytest.raises(DataError, match="holds a bundle"):
        train(labels, tmp_path / "b", tiny_recipe())


def test_frames_that_the_node_leaves_out_neither_train_nor_validate(data, tmp_path, capsys):
    folder = shutil.copytree(data, tmp_path / "data")
    clean = train(folder, tmp_path / "clean", tiny_recipe(freeze=True)).manifest
    with (folder / "labels.csv").open("a") as labels:
        for number in range(10):
            cv2.imwrite(str(folder / f"{number}.png"), np.zeros((480, 640), np.uint8))
            labels.write(f"{number}.png,B{number},,,,retinal_tear,,,,val\n")
    manifest = train(folder, tmp_path / "b", tiny_recipe(freeze=True)).manifest
    assert manifest.validation.positive_eyes == clean.validation.positive_eyes
    assert manifest.training.images == clean.training.images
    assert "leave them out: blank 10." in capsys.readouterr().err


def test_a_backbone_that_cannot_be_had_is_named(data, tmp_path):
    with pytest.raises(DataError, match=r"nowhere.* cannot be loaded"):
        train(data, tmp_path / "b", tiny_recipe(swinv2=None, backbone=str(tmp_path / "nowhere")))
