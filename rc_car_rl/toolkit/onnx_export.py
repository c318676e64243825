"""A policy as an ONNX graph: one car's observation in, and its action out."""

import logging
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from onnxscript import opset18
from torch import Tensor, nn

from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.files import write_whole
from rc_car_rl.core.observation import HEADING, STEER, input_specs
from rc_car_rl.core.view import FURTHEST_M, RANGES_M
from rc_car_rl.driving.open_policy import PolicyFile, checked_driver, completed
from rc_car_rl.model.file import Policy, StudentPolicy, unpack_policy
from rc_car_rl.model.network import chance
from rc_car_rl.policy.planner import Planner
from rc_car_rl.policy.sequences import bounds
from rc_car_rl.run.directory import POLICY_KIND


class Ports(NamedTuple):
    """The shape of each input and output, by name."""

    inputs: dict[str, list[int]]
    outputs: dict[str, list[int]]


class _Planning(nn.Module):
    """It drives the cheapest of the planner's fixed sequences, as rated on the newest frames."""

    candidates: Tensor

    def __init__(self, policy: Policy, config: Config) -> None:
        super().__init__()
        self.model, self._task, self._limits = policy.model, config.planner, config.action
        self._sensor = "image" if policy.info.observation.has_camera else "scan"
        self.outputs = ["action", "risk", "path_m"]
        if policy.model.calibration:
            self.outputs += ["ranges_m"]
        planner = Planner(
            config, policy.info.model.horizon, may_stretch=policy.info.model.takes_any_horizon
        )
        self.register_buffer("candidates", torch.tensor(planner.fixed_candidates())[None])

    def forward(self, seen: Tensor, state: Tensor, goal: Tensor) -> tuple[Tensor, ...]:
        model, task, tried = self.model, self._task, self.candidates[0]
        sight = model.see({self._sensor: seen[None], "state": state[None]})
        prediction = model.predict(sight, self.candidates)
        cues = {
            name: (chance(said) if kind.loss == "cross_entropy" else said).mean(0)[0]
            for (name, kind) in model.config.all_cues.items()
            for said in [prediction.cues[name]]
        }
        dangers = model.danger(prediction)[:, 0]
        doubt = ((dangers - dangers.mean(0)) ** 2).mean(0).sqrt()
        locks = torch.cat((state[STEER].expand(len(tried), 1), tried[..., 0]), 1)
        locks = locks / self._limits.max_steer_rad
        off_course_rad = cues["heading"] - (goal[1] - state[HEADING])
        # These are the costs of policy/task.py, less that of circling, which needs a memory.
        by_step = (
            task.steer_cost * locks[:, 1:] ** 2
            + task.swerve_cost * (locks[:, 1:] - locks[:, :-1]) ** 2
            + task.takeover_cost * cues["takeover"]
            + task.speed_cost * (cues["speed"] - goal[0]) ** 2
            + task.unsure_cost * doubt[:, None] * cues["speed"]
            + task.heading_cost * (off_course_rad / 2).sin().abs()
            + sum(c.cost * (cues[name] - c.goal) ** 2 for name, c in task.cues.items() if c.cost)
        )
        costs = task.collision_cost * (dangers.mean(0) + task.pessimism * doubt) + by_step.mean(1)
        paths_m = torch.stack((prediction.track.x_m[0], prediction.track.y_m[0]), -1)
        best = costs.argmin()[None]
        found = [v[best][0] for v in (tried[:, 0, : self._limits.size], cues["collision"], paths_m)]
        if sight.ranges is not None:
            bins = (sight.ranges.exp().mean(0)[0].cumsum(1)[:, :-1] < 0.5).long().sum(1)
            found.append(state.new_tensor(np.append(RANGES_M, FURTHEST_M))[bins])
        return tuple(found)


class _Imitating(nn.Module):
    limits: Tensor

    def __init__(self, policy: StudentPolicy) -> None:
        super().__init__()
        self.student, action = policy.model, policy.info.action
        self.outputs = ["action", "std", *(["next_memory"] if policy.model.memory else [])]
        self.register_buffer("limits", torch.tensor(bounds(action)[:, : action.size]))

    def forward(
        self, image: Tensor, state: Tensor, goal: Tensor, memory: Tensor | None = None
    ) -> tuple[Tensor, ...]:
        inputs = {"image": image[None, None], "state": state[None, None], "goal": goal[None, None]}
        mean, std, after = self.student(inputs, None if memory is None else memory[None, None])
        found = mean[0, 0].clamp(self.limits[0], self.limits[1]), std[0, 0]
        return found if after is None else (*found, after[0, 0])


def export_onnx(source: PolicyFile, config: Config, out: Path) -> Ports:
    """Write the graph. A planning policy gets the costs and the candidates of ``config``."""
    config = completed(source, config)
    checked_driver(source, config)
    policy = unpack_policy(source.data)
    info = policy.info
    graph = _Planning(policy, config) if isinstance(policy, Policy) else _Imitating(policy)
    inputs = {
        name: torch.from_numpy(
            np.zeros(
                (policy.model.config.frames, *spec.shape) if spec.stacked else spec.shape,
                spec.dtype,
            )
        )
        for name, spec in input_specs(info.observation.for_the_network).items()
    }
    if "next_memory" in graph.outputs:
        inputs["memory"] = torch.zeros(policy.model.config.hidden)
    # The exporter talks at length of its own workings.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            graph.eval(),
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=graph.outputs,
            opset_version=opset18.version,
            custom_translation_table={torch.ops.prims.hypot.default: _hypot},
            dynamo=True,
            verbose=False,
        )
    assert program
    proto = program.model_proto
    for node in proto.graph.node:
        del node.metadata_props[:]  # which name this computer's files
    proto.metadata_props.add(key=POLICY_KIND, value=info.model_dump_json())
    write_whole(out, proto.SerializeToString())
    return Ports(
        *(
            {port.name: [d.dim_value for d in port.type.tensor_type.shape.dim] for port in ports}
            for ports in (proto.graph.input, proto.graph.output)
        )
    )


def _hypot(x: Any, y: Any) -> Any:
    return opset18.Sqrt(opset18.Add(opset18.Mul(x, x), opset18.Mul(y, y)))
