"""Stored frames, datasets, segmenters and cues open in every later release."""

import json
import shutil

import numpy as np
import pytest
import torch

from commands import result_of
from folders import SAMPLES
from rc_car_rl.labelling.dataset import load_outlines
from rc_car_rl.labelling.segmenter import load_segmenter
from rc_car_rl.model.file import load_policy

# Never regenerate it: add another. The run that its frames name is gone.
SAMPLE = SAMPLES / "labels_format_1"
RECORDED = json.loads((SAMPLE / "recorded.json").read_text())
DATASET = SAMPLE / "dataset.safetensors"


def test_format_1_frames_give_the_dataset_that_they_gave(tmp_path, caplog):
    result_of("label", "masks", SAMPLE / "frames" / "simulator.json", "--out", tmp_path)
    out, config = tmp_path / "again.safetensors", SAMPLE / "run" / "config.yaml"
    result_of("label", "dataset", SAMPLE / "frames", tmp_path, "--out", out, "--config", config)
    assert "is gone" in caplog.text
    again, stored = load_outlines(out), load_outlines(DATASET)
    np.testing.assert_equal(vars(again), vars(stored))
    assert stored.masks.mean((1, 2)).tolist() == RECORDED["drivable"]


def test_a_format_1_segmenter_and_the_policy_of_its_cues_say_what_they_did():
    images = load_outlines(DATASET).images
    chances = load_segmenter(SAMPLE / "run" / "segmenter.safetensors").chances(images)
    assert chances.mean((1, 2)) == pytest.approx(RECORDED["chances"], abs=1e-4)
    model = load_policy(SAMPLE / "run" / "policies" / "v000001.safetensors").model
    sight = model.see({"image": torch.tensor(images[:1, None]), "state": torch.ones(1, 5) / 4})
    cues = model.predict(sight, torch.ones(1, 1, 12, 2) / 4).cues
    for name, values in RECORDED["cues"].items():
        assert cues[name].ravel().tolist() == pytest.approx(values, abs=1e-4)


def test_their_checkpoints_resume(tmp_path):
    shutil.copytree(SAMPLE, tmp_path, dirs_exist_ok=True)
    out = tmp_path / "stopped.safetensors"
    result_of("label", "train", DATASET, "--out", out, "--updates", 3)
    assert not out.with_suffix(".checkpoint").exists()
    assert load_segmenter(out).network.fine[1].num_batches_tracked == 3
    assert result_of("train", tmp_path / "run", "--updates", 1)["updates"] == 21
