from commands import ON_THE_CAR, RC_CAR_RL
from peers import children_of, is_alive, until
from rc_car_rl.cli.on_car import car
from rc_car_rl.setup.progress import Progress

MOCK = "car.profile=cmd_vel car.namespace=/buggy car.profile.commands.drive.sign=-1"


def test_setup_finds_a_car_moves_it_on_a_scripts_word_and_keeps_its_progress(
    start, running_mock, tmp_path
):
    mock = running_mock(set=MOCK)
    (answers := tmp_path / "answers.yaml").write_text(
        "scale: 1:10\non_blocks: yes\ngamepad: no\ngo: yes\n"
    )
    out = tmp_path / "my_car.yaml"
    setup = start([*ON_THE_CAR, *RC_CAR_RL, "setup", "--answers", answers, "--out", out])
    gate = until(lambda: next((i for c, i in children_of(setup).items() if "safety_gate" in c), 0))
    assert setup.wait(200) == 1
    assert "the answers have no turned" in setup.log
    assert "wheels: backward" in mock.log
    assert not is_alive(gate)
    assert not out.exists()
    assert Progress.read(tmp_path / "my_car.yaml.setup").config().car.namespace == "/buggy"


def test_car_finds_the_only_gate_with_no_config(start, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    gate = start("safety_gate", set="car.profile=cmd_vel car.namespace=/buggy", run_dir="blocks")
    until(lambda: "disarmed" in gate.log)
    car("arm")
    assert "the gate is armed" in capsys.readouterr().out
