"""Training on a GPU, as far as that shows without one.

Torch's meta device stands in for it. That holds no numbers, so reading anything back from it fails.
"""

import copy
import logging
import shutil
import threading
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scans import LIDAR_CAR, SCAN
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from drives import quick_config
from rc_car_rl import RcCarError, rollout
from rc_car_rl.core.observation import SIDE, input_specs
from rc_car_rl.core.view import RANGE_BINS
from rc_car_rl.env.sim_env import SimEnv
from rc_car_rl.labelling import train as segmenting
from rc_car_rl.labelling.dataset import Outlines
from rc_car_rl.model import devices
from rc_car_rl.model.devices import CPU, faster_device
from rc_car_rl.replay.examples import Bootstrap, Examples
from rc_car_rl.run.directory import RunDir
from rc_car_rl.toolkit import student_training
from rc_car_rl.toolkit.student_training import LabelledDrive, StudentTrainer
from rc_car_rl.training import learner
from rc_car_rl.training.learner import Learner
from rc_car_rl.training.trainer import open_trainer

META, GO_ON = torch.device("meta"), threading.Event()
SMALL = "model.hidden=8", "student.hidden=8", "trainer.batch_size=2", "imitation.batch_size=8"
VALUE = "model.terminal_value=true", "model.discount=0.9", "trainer.target_first_update=2"
CUE = "model.cues={lane: {}}"
MODELS = {
    "range, in grey": ["model.encoder=range", "observation.colour=false", CUE],
    "grid": ["model.encoder=grid", *VALUE, "model.members=2"],
    "dense": ["model.encoder=dense"],
    "scan": [SCAN, LIDAR_CAR, CUE],
}


class NoCopyWaits(TorchFunctionMode):
    """Refuses each way of putting the host's numbers on the device that makes a GPU's host wait."""

    def __torch_function__(self, function, types, arguments=(), options=None):
        result = function(*arguments, **(options := options or {}))
        name = function.__name__
        if name in ("tensor", "as_tensor", "new_tensor"):
            assert not result.is_meta, f"{name} waits"
        if name == "to" and result.device != arguments[0].device:
            assert options.get("non_blocking"), "a copy waits"
        if name in ("__getitem__", "__setitem__") and arguments[0].is_meta:
            for index in arguments[1] if isinstance(arguments[1], tuple) else arguments[1:2]:
                is_mask = torch.is_tensor(index) and index.dtype == torch.bool
                assert not (is_mask or isinstance(index, list | np.ndarray)), "an index waits"
        return result


class OneDevice(TorchDispatchMode):
    """Refuses to mix devices, but for a single number, and to draw noise on the host."""

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        result = operator(*arguments, **(options or {}))
        tensors = [leaf for leaf in tree_leaves((arguments, options)) if torch.is_tensor(leaf)]
        if any(tensor.is_meta for tensor in tensors):
            assert all(t.is_meta or t.ndim == 0 for t in tensors), f"{operator} mixes devices"
        if torch.Tag.nondeterministic_seeded in operator.tags:
            assert tree_leaves(result)[0].is_meta, f"{operator} draws on the host"
        return result


@contextmanager
def never_waiting():
    with NoCopyWaits(), OneDevice():
        yield


@pytest.fixture
def generators(monkeypatch):
    """The meta device has no generator. This lists the devices of those that were asked for."""
    asked, kind = [], torch.Generator
    stand_in = SimpleNamespace(**vars(torch))
    stand_in.Generator = lambda device: asked.append(device) or kind()
    for module in (learner, segmenting):
        monkeypatch.setattr(module, "torch", stand_in)
    return asked


def batch_for(config):
    count, model, rng = config.trainer.batch_size, config.model, np.random.default_rng(0)
    inputs = {SIDE: np.ones(count, np.float32)}
    for name, spec in input_specs(config.observation).items():
        frames = (model.frames,) if spec.stacked else ()
        inputs[name] = rng.uniform(0, 9, (count, *frames, *spec.shape)).astype(spec.dtype)
    ones = partial(np.ones, dtype=np.float32)
    return Examples(
        inputs,
        ones((count, 1, model.horizon, 2)),
        {name: ones((count, 1, model.horizon)) for name in model.all_cues},
        ones((count, model.members)),
        Bootstrap(inputs, ones(count), ones(count)) if model.terminal_value else None,
        ones((count, config.observation.width, RANGE_BINS + 1)),
    )


def student_trainer(*keys):
    config = quick_config(*SMALL, *keys)
    (driven,) = rollout(SimEnv(config), "random", seeds=[0], max_steps=4)
    trainer, episode = StudentTrainer(config), driven.episode
    trainer.add([LabelledDrive(episode, episode.applied[:, :1], np.arange(len(episode)) > 0)])
    return trainer


def outlines():
    config = quick_config("observation={width: 16, height: 16}")
    images = np.random.default_rng(0).integers(256, size=(3, 16, 16, 3), dtype=np.uint8)
    return Outlines(config.observation, [SimpleNamespace(side="train")] * 3, images, images[..., 0])


def same(a, b):
    return all(map(torch.equal, a.state_dict().values(), b.state_dict().values()))


@pytest.mark.slow
@pytest.mark.parametrize(
    "fault",
    [
        lambda there: there.sum().item(),
        lambda there: there.cpu(),
        lambda there: there[there > 0],
        lambda there: there[[0, 1]],
        lambda there: there.new_tensor([1, 2]),
        lambda there: torch.ones(3).to(there),
        lambda there: there.copy_(torch.ones(3)),
        lambda there: torch.rand(3),
    ],
)
def test_the_stand_in_for_a_gpu_notices_each_kind_of_wait(fault):
    with pytest.raises((AssertionError, RuntimeError)), never_waiting():
        fault(torch.ones(3, device=META))


@pytest.mark.slow
@pytest.mark.parametrize("keys", MODELS.values(), ids=MODELS)
def test_a_learner_moves_to_the_chosen_device_and_never_waits_for_it(keys, monkeypatch, generators):
    config = quick_config(*SMALL, *keys, "trainer.device=auto")
    monkeypatch.setattr(learner, "faster_device", lambda rehearse: META)
    trained, batch = Learner(config), batch_for(config)
    trained.update(batch)
    with never_waiting():
        trained.update(batch)
    assert (trained.updates, generators[-1]) == (2, META)
    assert all(tensor.is_meta for tensor in trained.optimiser.state.values())


@pytest.mark.slow
def test_a_student_moves_to_the_chosen_device_and_never_waits_for_it(monkeypatch):
    monkeypatch.setattr(student_training, "faster_device", lambda rehearse: META)
    trainer = student_trainer("trainer.device=auto", "student.recurrent=true")
    trainer.update()
    with never_waiting():
        trainer.update()
    assert trainer.updates == 2


@pytest.mark.slow
def test_a_segmenters_update_never_waits_for_its_device(tmp_path, generators):
    trainer = segmenting._SegmenterTrainer(outlines(), quick_config(), tmp_path / "c", "", META)
    with never_waiting():
        trainer.update(9)
    assert generators == [META]


@pytest.mark.slow
def test_priorities_that_are_read_once_a_draw_teach_what_those_read_at_once_do(run, tmp_path):
    keys = *SMALL, "replay.mode=prioritised", "model.encoder=dense"
    config, models = run.load_config(None, [*keys, "trainer.publish_every_updates=50"]), []
    for is_eager in (False, True):
        own = RunDir(shutil.copytree(run.path, tmp_path / f"{is_eager}"))
        with open_trainer(own, config) as trainer:
            trainer.ingest(GO_ON)
            for _ in range(70):
                trainer.update()
                if is_eager:
                    trainer._take_outcomes()
        models.append(trainer.learner.model)
        assert len(set(trainer._batches._draws._priorities)) > 20
    assert same(*models)


@pytest.mark.parametrize("keys", MODELS.values(), ids=MODELS)
def test_a_loss_that_is_not_finite_changes_no_weight_and_is_reported_later(keys):
    config = quick_config(*SMALL, *keys)
    trained, batch = Learner(config), batch_for(config)
    trained.update(batch)
    assert trained.outcomes().surprises.shape == (1, 2)
    before = copy.deepcopy(trained.model)
    trained.update(replace(batch, weights=batch.weights * np.nan))
    assert same(trained.model, before)
    trained.update(batch)
    for _ in range(2):
        with pytest.raises(RcCarError, match="diverged"):
            trained.outcomes()


@pytest.mark.slow
def test_weights_that_diverged_are_never_saved(run, unmeasured):
    keys = *SMALL, "trainer.learning_rate=1e30", "trainer.parallax_weight=0"
    config = run.load_config(None, keys)
    with pytest.raises(RcCarError, match="diverged"), open_trainer(run, config) as trainer:
        trainer.ingest(GO_ON)
        for _ in range(5):
            trainer.update()
    assert not (run.checkpoint.exists() or run.newest_version())


class Machine:
    """A GPU's work takes its time only when it is waited for. Each first update is slow."""

    def __init__(self, monkeypatch, cpu_s, gpu_s):
        self.now_s, self._queued_s, self._each_s = 0.0, 0.0, {"cpu": cpu_s, "cuda": gpu_s}
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch.cuda, "synchronize", self._wait)

    def rehearse(self, device):
        extras_s = [5.0 * (device != CPU)]

        def update():
            self._queued_s += self._each_s[device.type] + (extras_s.pop() if extras_s else 0)
            if device == CPU:
                self._wait(device)

        return update

    def _wait(self, device):
        self.now_s, self._queued_s = self.now_s + self._queued_s, 0.0


@given(st.lists(st.integers(1, 5000), min_size=2, max_size=2, unique=True))
def test_auto_takes_the_device_whose_warm_updates_are_faster_and_says_so(caplog, times_ms):
    cpu_ms, gpu_ms = times_ms
    with pytest.MonkeyPatch.context() as patch, caplog.at_level(logging.INFO, "rc_car_rl"):
        machine = Machine(patch, cpu_ms / 1e3, gpu_ms / 1e3)
        chosen = faster_device(machine.rehearse, lambda: machine.now_s)
    assert chosen.type == ("cuda" if gpu_ms < cpu_ms else "cpu")
    assert f"{cpu_ms}.0 ms on the CPU, and {gpu_ms}.0 ms on the GPU" in caplog.messages[-1]
    assert machine.now_s < 5 + 2 + 3 * (cpu_ms + gpu_ms) / 1e3


def test_with_no_gpu_auto_times_nothing(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert faster_device(pytest.fail) == CPU


def test_a_gpu_without_the_memory_leaves_training_to_the_cpu(monkeypatch, caplog):
    def rehearse(device):
        if device != CPU:
            raise torch.cuda.OutOfMemoryError("CUDA out of memory.\nSee the manual.")
        return lambda: None

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert faster_device(rehearse) == CPU
    assert caplog.messages == ["training on the CPU, since the GPU failed: CUDA out of memory."]


def trained_learner(device, folder):
    config = quick_config(*SMALL, device)
    trained = Learner(config)
    for _ in range(2):
        trained.update(batch_for(config))
    assert len(trained.outcomes().losses) == 2
    return trained.averaged


def trained_student(device, folder):
    trainer = student_trainer(device)
    for _ in range(2):
        trainer.update()
    return trainer.policy({}).model


def trained_segmenter(device, folder):
    out = folder / f"{device}.safetensors"
    return segmenting.train_segmenter(outlines(), out, quick_config(device), 2, GO_ON).network


@pytest.mark.slow
@pytest.mark.parametrize("trained", [trained_learner, trained_student, trained_segmenter])
def test_timing_the_devices_leaves_no_trace_in_the_weights(trained, tmp_path, monkeypatch, caplog):
    plain = trained("trainer.device=cpu", tmp_path)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(devices, "_GPU", torch.device("cuda:99"))
    assert same(trained("trainer.device=auto", tmp_path), plain)
    assert caplog.text.count("since the GPU failed") == 1
