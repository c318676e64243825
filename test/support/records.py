"""Runs whose policies have a given record. Their bags are summaries with no steps."""

import yaml

from drives import quick_config, untrained_policy
from rc_car_rl.bags.format import METADATA_FILE, METADATA_ROOT, SUMMARY_KEY, Summary
from rc_car_rl.bags.stints import Stint
from rc_car_rl.core.files import write_whole
from rc_car_rl.model.file import pack_policy
from rc_car_rl.run.directory import RunDir, bags_in
from rc_car_rl.run.policies import id_of

CONFIG = quick_config("planner.candidates=8")


def new_run(folder):
    (run := RunDir(folder)).adopt(CONFIG, drives=True)
    return run


def promote(run, version, config=CONFIG):
    write_whole(run.policy_file(version), data := pack_policy(untrained_policy(config, version)))
    return data


def add_drive(run, policy, version, metres, end="timeout", progress=1.0, folder=None, **facts):
    """Add a rollout that this policy drove alone, and return its summary."""
    crashes, steps = int(end == "collision"), max(round(metres * 4), 1)
    stint = Stint(
        policy_id=id_of(policy),
        policy_version=version,
        steps=steps,
        metres=metres,
        fair_m=metres,
        net_m=metres * progress,
        crashes=crashes,
        mishaps=crashes,
    )
    number = len(bags_in(run.bags))
    usual = {"kind": "train", "simulated": False, "stints": [stint], "policy_versions": [version]}
    summary = Summary(
        id=f"{number:06d}",
        sha256=f"{number:064x}",
        steps_before=number,
        rescues=0,
        namespace="/rccar",
        step_s=0.25,
        max_steer_rad=0.4,
        end=end,
        steps=steps,
        metres=metres,
        **(usual | facts),
    )
    (bag := (folder or run.bags) / summary.id).mkdir(parents=True)
    metadata = {METADATA_ROOT: {"custom_data": {SUMMARY_KEY: summary.model_dump_json()}}}
    (bag / METADATA_FILE).write_text(yaml.safe_dump(metadata))
    return summary
