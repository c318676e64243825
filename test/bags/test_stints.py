import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rc_car_rl.bags.stints import stints_of
from rc_car_rl.core.episode import ALSO_CRASHED, Intent, Pace, Step

PLAIN, RANDOM = Intent(), Intent(is_random=True)


def step(speed_mps=1.0, steer_rad=0.0, heading_rad=0.0, intent=PLAIN, version=1):
    state = np.array((0, heading_rad, speed_mps, steer_rad, np.sign(speed_mps)), np.float32)
    inputs = {"state": state, "goal": np.array((1, 0), np.float32)}
    return Step(inputs, policy_version=version, intent=intent, policy_id=f"{version:x}")


def count(steps, end="timeout", reason=""):
    return stints_of([step(), *steps], end, reason, step_s=0.25, wheelbase_m=0.33)


def test_each_policy_gets_its_own_metres_and_only_the_last_gets_the_crash():
    first, second = count([step()] * 40 + [step(version=2)] * 8, "collision")
    assert (first.policy_id, first.metres, first.net_m, first.crashes) == ("1", 10, 8.5, 0)
    assert (second.policy_id, second.metres, second.net_m, second.mishaps) == ("2", 2, 2, 1)


@pytest.mark.parametrize(
    ("last", "end", "reason", "counts"),
    [
        ([PLAIN], "takeover", "", (0, 1, 1)),
        ([PLAIN], "fault", "the battery is low", (0, 0, 0)),
        ([PLAIN], "shutdown", "", (0, 0, 0)),
        ([PLAIN], "takeover", ALSO_CRASHED, (1, 0, 1)),
        ([Intent(pace=Pace.STUCK)], "fault", "", (0, 0, 1)),
        ([Intent(pace=Pace.CHECKING)], "collision", "", (1, 0, 0)),
        ([RANDOM, PLAIN], "collision", "", (1, 0, 0)),
        ([RANDOM, PLAIN, PLAIN], "collision", "", (1, 0, 1)),
    ],
)
def test_an_ending_is_a_mishap_only_where_the_policy_is_to_blame(last, end, reason, counts):
    (stint,) = count([step()] * 20 + [step(intent=intent) for intent in last], end, reason)
    assert (stint.crashes, stint.takeovers, stint.mishaps) == counts


def test_steps_whose_crash_would_be_excused_earn_nothing_and_a_crawl_earns_less():
    (at_once,) = count([step()] * 5, "collision")
    assert (at_once.crashes, at_once.mishaps, at_once.net_m) == (1, 0, 0)
    assert count([step(intent=RANDOM), step()] * 40)[0].net_m == 0
    (crawl,) = count([step(0.5, intent=Intent(pace=Pace.LEARNING))] * 800)
    assert (crawl.metres, crawl.net_m) == pytest.approx((100, 49), abs=1)


@pytest.mark.parametrize(
    "steps",
    [
        [step(0.0)] * 400,
        [step(heading_rad=math.remainder(0.3 * n, math.tau)) for n in range(1, 400)],
        [step(steer_rad=0.4)] * 400,
        ([step(1.0)] * 4 + [step(-1.0)] * 4) * 50,
    ],
    ids=["stands", "circles", "circles with no heading sensor", "shuffles"],
)
def test_a_car_that_goes_nowhere_has_few_net_metres(steps):
    assert count(steps)[0].net_m < 20 < count([step()] * 400)[0].net_m


@given(
    st.lists(
        st.builds(
            step,
            st.floats(-3, 3),
            st.floats(-0.4, 0.4),
            st.floats(-3, 3),
            st.sampled_from([RANDOM, *(Intent(pace=pace) for pace in Pace)]),
            st.integers(0, 2),
        ),
        max_size=20,
    ),
    st.sampled_from(["collision", "takeover", "fault", "timeout"]),
)
def test_stints_share_out_the_steps_and_never_claim_more_than_was_driven(steps, end):
    stints = count(steps, end)
    assert [s.policy_version for s in stints for _ in range(s.steps)] == [
        each.policy_version for each in steps
    ]
    assert all(0 <= s.net_m <= s.fair_m + 1e-9 <= s.metres + 2e-9 for s in stints)
    assert not any(s.crashes or s.takeovers or s.mishaps for s in stints[:-1])
