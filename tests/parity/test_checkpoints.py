"""Files written by the original code give the arrays that it computed from them."""

import numpy as np
import pytest
import torch

import hp_core as hp
from hp_core.checkpoints.rosinality import generator_names
from hp_core.models.projectors import projectors

FILES = [
    "nvidia_sg2.pkl",
    "nvidia_sg2_cond.pkl",
    "nvidia_sg3t.pkl",
    "nvidia_sg3r.pkl",
    "human_sg2.pkl",
    "human_sg3.pkl",
    "householder_sg3.pkl",
    "rosinality_train.pt",
    "rosinality_converted.pt",
    "householder_sg2.pt",
    "householder_sg2_swapped.pt",
]


def computed(checkpoint, given):
    """Every array of the original's that is not an input, but for those of projectors."""
    G, D = checkpoint.generator, checkpoint.discriminator
    z, c = given.pop("z"), given.pop("c", None)
    if "w_avg" in given:
        centre = given.pop("w_avg")
        if D is not None:  # training files store none
            G.mapping.w_avg.copy_(centre)
    ws, truncated = G.mapping(z, c), G.mapping(z, c, truncation_psi=0.7)
    layer = slice(None) if given["w"].ndim == 3 else 0
    yield from {"w": ws[:, layer], "w_psi07": truncated[:, layer]}.items()
    yield from {"img": G.synthesis(ws), "img_psi07": G.synthesis(truncated)}.items()
    yield "img_ws", G.synthesis(given.pop("ws"))
    if "d_img" in given:
        yield "d_logits", D(given.pop("d_img"), given.pop("d_c", None))
    if "transform" in given:
        G.synthesis.input.transform.copy_(given.pop("transform"))
        yield "img_transform", G.synthesis(ws)


def their_name(G, layer):
    if G.spec.architecture == "stylegan3":
        return f"synthesis.{layer}.affine"
    links = generator_names(len(G.spec.widths), 0).links
    return next(link.theirs for link in links if link.ours == f"synthesis.{layer}.affine.bias").removesuffix(".bias")


def span(columns):
    return columns @ columns.T


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", FILES)
def test_every_expected_array_is_reproduced(golden, name):
    path, swapped = golden / name, "swapped" in name
    expected = {key: torch.from_numpy(array) for key, array in np.load(path.with_suffix(".expected.npz")).items()}
    checkpoint = hp.load_checkpoint(path, factor_order="swapped" if swapped else None)
    G = checkpoint.generator
    arrays = dict(computed(checkpoint, expected))

    # The official factorisation takes U·S·V whatever the forward pass does.
    factorised = projectors(hp.load(path, factor_order="usv") if swapped else G)
    gain = G.w_dim**-0.5 if G.spec.architecture == "stylegan3" else 1
    for layer, projector in projectors(G).items():
        arrays[f"projector/{their_name(G, layer)}"] = projector.weight / gain
        if (key := f"directions/{their_name(G, layer)}") in expected:
            arrays[key], expected[key] = span(factorised[layer].frames()[1]), span(expected[key])

    assert arrays.keys() == expected.keys()
    torch.testing.assert_close(arrays, expected, rtol=0, atol=2e-4)
