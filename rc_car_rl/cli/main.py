"""The entry point of `rc-car-rl`."""

import gc
import os
import sys

import typer
from threadpoolctl import threadpool_limits

from rc_car_rl.cli import (
    dashboard,
    episodes,
    evaluation,
    export,
    free,
    imitation,
    ingest,
    inspection,
    label_frames,
    label_model,
    offline,
    on_car,
    policies,
    predict,
    profile,
    recording,
    report,
    rollouts,
    setup,
    simulate,
)
from rc_car_rl.cli.console import console, printable, start_logging
from rc_car_rl.core.errors import RcCarError, in_words, naming_what_is_missing

app = typer.Typer(
    help="Let an RC car teach itself to drive.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(simulate.demo)
app.command()(simulate.learn)
app.command()(simulate.pretrain)
app.command()(predict.predict)
app.command()(inspection.inspect)
app.command()(ingest.ingest)
app.command()(episodes.episodes)
app.command()(export.export)
app.command()(policies.policies)
app.command()(offline.train)
app.command("eval")(evaluation.evaluate)
app.command()(report.report)
app.command()(dashboard.dashboard)
app.command()(rollouts.rollout)
app.command()(rollouts.rollout_many)
app.command()(recording.collect)
app.command()(recording.playback)
app.command()(imitation.imitate)
app.command()(imitation.score)
app.command()(setup.setup)
app.command()(on_car.doctor)
app.command()(on_car.car)
app.command()(on_car.fault)
app.command()(offline.upload)
app.command()(free.free)
app.command()(offline.crashes)
app.add_typer(profile.app, name="profile")

label = typer.Typer(help="Teach it where to drive, from outlined frames.", no_args_is_help=True)
label.command()(label_frames.export)
label.command()(label_frames.masks)
label.command()(label_frames.dataset)
label.command()(label_model.train)
label.command()(label_model.review)
label.command()(label_model.apply)
app.add_typer(label, name="label")


def main() -> None:
    # The models are small: more threads only fight the other nodes and workers for cores.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    threadpool_limits(1, "blas")  # NumPy has read that variable already.
    gc.freeze()  # Neither a collection nor the exit then walks all that the imports made.
    start_logging()
    try:
        with naming_what_is_missing():
            app(prog_name="rc-car-rl")
    except (RcCarError, OSError) as error:
        console.print(printable(f"error: {in_words(error)}"), style="red")
        sys.exit(1)
