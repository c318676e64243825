from manual import examples_in, train_with_stable_baselines


def test_the_toolkits_examples_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(examples_in("toolkit.md")), {})
    assert "(4, 51, 36, 64, 1) (4, 50, 1)" in capsys.readouterr().out
    assert (tmp_path / "paths.png").is_file()


def test_stable_baselines3_trains_on_the_simulator():
    train_with_stable_baselines('gymnasium.make("RcCarSim-v0")')
