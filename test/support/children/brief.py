"""`demo` and `learn` with a brief ending, for tests of what comes before it.

Scoring, filming and drawing take longer than a short run does. As a program, this is `rc-car-rl`.
Its imports are late because each of that program's workers imports it too.
"""

from functools import partial


def shorten_the_ending(set_attribute=setattr, *, draws=False):
    from rc_car_rl.cli import outcome
    from rc_car_rl.report import gallery, video

    set_attribute(outcome, "evaluate", partial(outcome.evaluate, episodes=4))
    set_attribute(video, "_FRAMES", 20)
    if not draws:
        set_attribute(gallery, "png_of", lambda *arguments: b"")


def learner():
    """Stands in for the job of `learn --seeds`, in a worker."""
    from rc_car_rl.cli import outcome

    shorten_the_ending()
    return outcome.learner()


if __name__ == "__main__":
    from rc_car_rl.cli.main import main

    shorten_the_ending(draws=True)
    main()
