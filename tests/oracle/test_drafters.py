"""Verification hides a wrong drafter, so each one's own logits are compared with a reference's."""

import subprocess
from dataclasses import replace

import numpy as np
import pytest

from tests.models.convert import gguf_values
from tests.models.drafters import DRAFTERS, write_drafter_folder, write_random_drafter
from tests.models.gguf_file import float_tensor, write_gguf
from tests.models.metadata import shape_metadata
from tests.models.parameters import parameters
from tests.oracle.cases import FIXTURES
from tests.oracle.drafter_cases import BLOCK_CASES, DRAFT_TOKENS, MTP_CASES, POSITIONS
from tests.oracle.test_adjustments import HYBRID, plain_weights, rotate, write
from tests.support.paths import built


def drafts(device, model, drafter):
    """Rows of position, step, token, chance and logits."""
    command = [
        built("tests/oracle/dump_drafts"),
        f"--model={model}",
        f"--drafter={drafter}",
        f"--device={device.kind}",
        f"--kernels={device.kernels}",
        f"--prompt={','.join(map(str, DRAFT_TOKENS))}",
    ]
    output = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    return np.frombuffer(output, np.float32).reshape(30, -1)


def assert_drafts(device, name, model, drafter=""):
    """On a GPU, rounding may swap a last candidate, or change a token and so the rest of its round."""
    reference = np.load(FIXTURES / f"{name}.npz")
    exact = device.kind == "cpu"
    parted = set()
    errors = []
    for position, step, token, chance, *values in drafts(device, model, drafter):
        if position in parted:
            continue
        at = POSITIONS.index(position), int(step)
        if token != reference["tokens"][at]:
            parted.add(position)
        assert chance == pytest.approx(reference["chances"][at], abs=1e-3 if exact else 1e-2)
        expected, logits = reference["logits"][at].astype(np.float32), np.array(values)
        if name in MTP_CASES and np.isnan(logits).all():
            continue
        assert (np.isfinite(expected) != np.isfinite(logits)).sum() <= (0 if exact else 2)
        both = np.isfinite(expected) & np.isfinite(logits)
        errors.append(np.linalg.norm(logits[both] - expected[both]) / np.linalg.norm(expected[both]))
    print(f"largest relative error of {len(errors)} rows: {max(errors):.2g}")
    assert len(parted) <= (0 if exact else 2)
    assert len(errors) >= len(POSITIONS) - len(parted)
    assert max(errors) <= (2e-3 if exact else 2e-2)


@pytest.mark.parametrize(
    ("name", "architecture"), [*((name, "dflash") for name in BLOCK_CASES), ("dspark-snr", "dspark")]
)
def test_block_drafters(device, tmp_path, name, architecture):
    case = BLOCK_CASES[name]
    model = case.target.write(tmp_path / "model")
    assert_drafts(device, name, model, case.write(tmp_path / "drafter.gguf", architecture))


@pytest.mark.parametrize("name", ["dflash", "dspark", "dflash2"])
def test_block_drafters_in_safetensors(device, tmp_path, name):
    case = BLOCK_CASES[name]
    drafter = write_drafter_folder(tmp_path / "drafter", case.drafter, case.weights())
    assert_drafts(device, name, case.target.write(tmp_path / "model"), drafter)


def test_a_speculator_counts_its_taps_from_the_embedding(cpu, tmp_path):
    case = BLOCK_CASES["dspark"]
    keys = {
        "architectures": ["DSparkDraftModel"],
        "target_layer_ids": None,
        "aux_hidden_state_layer_ids": [tap + 1 for tap in case.drafter.taps],
        "sample_from_anchor": True,
        "hidden_size": None,
        "transformer_layer_config": {"hidden_size": case.drafter.layers.hidden},
    }
    drafter = write_drafter_folder(tmp_path / "drafter", case.drafter, case.weights(), **keys)
    assert_drafts(cpu, "dspark", case.target.write(tmp_path / "model"), drafter / "model.safetensors")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"markov_head_type": "gated"}, "gated or recurrent Markov heads"),
        ({"rope_is_neox_style": False}, "interleaved RoPE"),
        ({"vocab_size": 32000}, "its vocabulary has 32000 tokens"),
        ({"target_layer_ids": [0, 2, 40]}, "does not suit a model of"),
        ({"architectures": ["Eagle3DraftModel"]}, "draft-eagle3, which iskra lacks"),
    ],
)
def test_safetensors_that_cannot_draft_are_refused_with_the_cause(cpu, tmp_path, capfd, changes, cause):
    case = BLOCK_CASES["dspark"]
    drafter = write_drafter_folder(tmp_path / "drafter", case.drafter, case.weights(), **changes)
    with pytest.raises(subprocess.CalledProcessError):
        drafts(cpu, case.target.write(tmp_path / "model"), drafter)
    assert cause in capfd.readouterr().err


@pytest.mark.parametrize("form", ["write", "write_gguf"])
def test_the_mtp_head(device, tmp_path, form):
    assert_drafts(device, "qwen35-mtp", getattr(MTP_CASES["qwen35-mtp"], form)(tmp_path / "model"))


@pytest.mark.parametrize("form", ["write", "write_gguf"])
@pytest.mark.parametrize("name", ["qwen35moe-mtp", "qwen3next-mtp"])
def test_an_mtp_head_with_experts(cpu, tmp_path, form, name):
    """A GPU's rounding would choose other experts now and then."""
    assert_drafts(cpu, name, getattr(MTP_CASES[name], form)(tmp_path / "model"))


def test_an_mtp_head_in_a_file_of_its_own(cpu, tmp_path):
    case = MTP_CASES["qwen35-mtp"]
    weights = case.weights()
    head = [
        float_tensor(parameter.name, gguf_values(case.shape, parameter, weights))
        for parameter in parameters(case.shape)
        if parameter.layer is None or parameter.mtp
    ]
    drafter = write_gguf(tmp_path / "mtp.gguf", shape_metadata(case.shape), head)
    model = replace(case, shape=replace(case.shape, mtp=False)).write_gguf(tmp_path / "model")
    assert_drafts(cpu, "qwen35-mtp", model, drafter)


def test_a_borrowed_embedding_and_head_keep_their_rotation(cpu, tmp_path):
    tiny = DRAFTERS["tiny-dflash"]
    shape = replace(tiny, layers=replace(tiny.layers, vocab=HYBRID.vocab))
    drafter = write_random_drafter(tmp_path / "drafter.gguf", shape, "F16")
    weights = plain_weights(HYBRID)
    plain = drafts(cpu, write(tmp_path / "plain.gguf", HYBRID, weights), drafter)
    rotated = write(tmp_path / "rotated.gguf", HYBRID, *rotate(HYBRID, weights, grouped=True))
    np.testing.assert_allclose(drafts(cpu, rotated, drafter), plain, atol=0.02)
