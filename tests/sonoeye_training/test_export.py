import copy

import numpy as np
import onnx
import pytest
import torch
from transformers import Swinv2Config, Swinv2Model

from engines.attention import without_attention
from engines.cpu import CpuGraph
from sonoeye_training.datasets.samples import DataError
from sonoeye_training.encoder.image import ImageEncoder
from sonoeye_training.export.graphs import TokenGraph, try_export, write_graph
from sonoeye_training.export.swinv2 import FoldedSwinV2, can_fold
from tests.support.training import TINY_SWIN


@pytest.mark.parametrize("qkv_bias", [True, False])
@torch.no_grad()
def test_a_folded_swinv2_gives_transformers_results_in_every_form(tmp_path, qkv_bias):
    torch.manual_seed(0)
    shape = {"embed_dim": 16, "depths": [2, 2, 2], "num_heads": [2, 4, 8], "window_size": 4}
    stock = Swinv2Model(Swinv2Config(image_size=64, qkv_bias=qkv_bias, **shape))
    for parameter in stock.parameters():
        parameter += 0.1 * torch.randn_like(parameter)  # or the biases would be zero
    image = ImageEncoder(stock, 64, [0.5] * 3, [0.2] * 3, 32)
    frames = torch.randint(256, (3, 64, 64), dtype=torch.uint8)
    frames[0] = 0
    assert can_fold(stock, 64)
    folded = copy.deepcopy(image)
    folded.backbone = FoldedSwinV2(folded.backbone)

    torch.testing.assert_close(folded(frames).tokens, image(frames).tokens, rtol=0, atol=1e-4)
    early = (encoder(frames).summary() for encoder in (folded, image))
    torch.testing.assert_close(*early, rtol=0, atol=1e-4)
    write_graph(TokenGraph(folded), frames, "frames", ("tokens",), fused := tmp_path / "fused.onnx")
    onnx.save(spelt_out := without_attention(onnx.load(fused)), tmp_path / "spelt-out.onnx")
    assert "Attention" not in {node.op_type for node in spelt_out.graph.node}
    for path in tmp_path.glob("*.onnx"):
        for count in (1, 3):
            found = CpuGraph(path, count).run(frames[:count].numpy())["tokens"]
            np.testing.assert_allclose(found, image(frames[:count]).tokens, atol=1e-4)


def test_a_backbone_that_does_not_export_is_refused_before_training():
    class Branching(Swinv2Model):
        def forward(self, pixel_values, **options):
            return super().forward(pixel_values * len(pixel_values.unique().tolist()), **options)

    config = Swinv2Config(**TINY_SWIN | {"use_absolute_embeddings": False, "image_size": 56})
    with pytest.raises(DataError, match="cannot be exported"):
        try_export(ImageEncoder(Branching(config), 64, [0.2], [0.25], 16))
