"""Drive the simulator with a policy from `rc-car-rl export POLICY --out FILE.onnx`.

ONNX Runtime alone chooses each action. The package is imported only for its simulator.
"""

import argparse
import json

import gymnasium
import numpy as np
import onnxruntime

import rc_car_rl

STATE = "collision", "heading", "speed", "steer", "motor"


def drive(session, env, seed):
    """Return a rollout's metres, and whether it crashed."""
    shapes = {port.name: port.shape for port in session.get_inputs()}
    outputs = [port.name for port in session.get_outputs()]
    sensor = "image" if "image" in shapes else "scan"
    observation, _ = env.reset(seed=seed)
    recent = [observation[sensor]] * shapes[sensor][0]  # oldest first
    memory = {"memory": np.zeros(shapes["memory"], np.float32)} if "memory" in shapes else {}
    metres, crashed, is_over = 0.0, False, False
    while not (crashed or is_over):
        recent = [*recent[1:], observation[sensor]]
        state = np.concatenate([observation[key] for key in STATE])
        inputs = {sensor: np.stack(recent), "state": state, "goal": observation["goal"], **memory}
        found = dict(zip(outputs, session.run(outputs, inputs), strict=True))
        if memory:
            memory = {"memory": found["next_memory"]}
        observation, _, crashed, is_over, _ = env.step(found["action"])
        metres += observation["speed"].item() * env.unwrapped.config.step_s
    return metres, crashed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", help="an exported policy")
    parser.add_argument("--rollouts", type=int, default=5)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(arguments.file, options)
    policy = json.loads(session.get_modelmeta().custom_metadata_map["rc_car_rl.policy"])
    made_for = [f"{key}={json.dumps(policy[key])}" for key in ("step_s", "observation", "action")]
    config = rc_car_rl.load_config(None, [*made_for, "max_rollout_steps=400", *arguments.set])
    with gymnasium.make("RcCarSim-v0", config=config) as env:
        for seed in range(arguments.rollouts):
            metres, crashed = drive(session, env, seed)
            print(f"rollout {seed + 1}: {metres:.1f} m, {'crashed' if crashed else 'no crash'}")


if __name__ == "__main__":
    main()
