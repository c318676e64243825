"""A policy as an ONNX graph: one car's observation in, and its action out."""

import logging
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from onnxscript import opset18

from rc_car_rl.core.config.sections import Config
from rc_car_rl.core.files import write_whole
from rc_car_rl.core.observation import input_specs
from rc_car_rl.driving.open_policy import PolicyFile, checked_driver, completed
from rc_car_rl.model.file import Policy, unpack_policy
from rc_car_rl.model.whole_drivers import Imitating, Planning
from rc_car_rl.run.directory import POLICY_KIND


class Ports(NamedTuple):
    """The shape of each input and output, by name."""

    inputs: dict[str, list[int]]
    outputs: dict[str, list[int]]


def export_onnx(source: PolicyFile, config: Config, out: Path) -> Ports:
    """Write the graph. A planning policy gets the costs and the candidates of ``config``."""
    config = completed(source, config)
    checked_driver(source, config)
    policy = unpack_policy(source.data, config)
    info = policy.info
    graph = Planning(policy, config) if isinstance(policy, Policy) else Imitating(policy)
    inputs = {
        name: torch.from_numpy(
            np.zeros(
                (policy.model.config.frames, *spec.shape) if spec.stacked else spec.shape,
                spec.dtype,
            )
        )
        for name, spec in input_specs(info.observation.for_the_network).items()
    }
    if graph.memory_shape:
        inputs["memory"] = torch.zeros(graph.memory_shape)
    # The exporter talks at length of its own workings.
    for name in ("torch.onnx", "onnxscript"):
        logging.getLogger(name).setLevel(logging.ERROR)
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
