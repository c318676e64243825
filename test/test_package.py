import os
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import rc_car_rl
from folders import ROOT


def test_the_installed_package_runs_outside_the_checkout_with_its_files_where_ros_looks(tmp_path):
    ignored = shutil.ignore_patterns(".*", "*.egg-info", "__pycache__", "build", "runs", "install")
    source, prefix = shutil.copytree(ROOT, tmp_path / "source", ignore=ignored), tmp_path / "prefix"
    install = "install --no-deps --no-index --no-build-isolation --ignore-installed --prefix"
    subprocess.run([sys.executable, "-m", "pip", *install.split(), prefix, source], check=True)
    shutil.rmtree(source)
    (package,) = prefix.glob("lib/*/site-packages/rc_car_rl")
    environment = {**os.environ, "PYTHONPATH": str(package.parent)}

    def output_of(*command):
        run = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True)
        return run.stdout + run.stderr

    assert str(package) in output_of(sys.executable, "-c", "import rc_car_rl; print(rc_car_rl)")
    assert "m per crash" in output_of(prefix / "bin/rc-car-rl", "eval", "random", "--episodes", "1")
    gate = output_of(prefix / "lib/rc_car_rl/safety_gate", "--ros-args", "-p", "set:=sed=1")
    assert "nearest valid key is seed" in gate
    shared = {str(file.relative_to(prefix / "share")) for file in prefix.glob("share/**/*")}
    assert {
        "ament_index/resource_index/packages/rc_car_rl",
        "rc_car_rl/package.xml",
        "rc_car_rl/launch/mock.launch.xml",
        "rc_car_rl/config/default.yaml",
    } <= shared
    version = ElementTree.parse(ROOT / "package.xml").findtext("version")
    assert version == rc_car_rl.__version__
    assert package.with_name(f"rc_car_rl-{version}.dist-info").is_dir()


def test_every_public_name_imports_and_is_in_the_manual():
    manual = (ROOT / "docs" / "python.md").read_text()
    for name in rc_car_rl.__all__:
        assert getattr(rc_car_rl, name).__name__ == name
        assert f"`{name}" in manual
