name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

env:
  ROS_AUTOMATIC_DISCOVERY_RANGE: LOCALHOST
  PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu

jobs:
  make-test:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        python: ["3.10", "3.12"]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: sudo apt-get install -y rsync libegl1 libgl1 libgl1-mesa-dri
      - run: make setup
      - run: .venv/bin/hf download facebook/dinov2-small config.json model.safetensors
      - name: make test, with loopback alone
        run: |
          sudo --preserve-env unshare --net bash -euc \
            "ip link set lo up; exec runuser --user $USER -- make test"

  colcon:
    runs-on: ubuntu-24.04
    container: ros:${{ matrix.ros }}
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        include:
          - ros: jazzy
          # These tests themselves need Jazzy's parameter client or its discovery range.
          - ros: humble
            left-out: gate task reach
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
        with:
          path: src/rc_car_rl
      - name: Install dependencies
        run: |
          apt-get update
          apt-get install -y python3-venv
          rosdep update --rosdistro ${{ matrix.ros }}
          rosdep install -y --from-paths src --ignore-src --rosdistro ${{ matrix.ros }}
          python3 -m venv --system-site-packages /opt/venv
          /opt/venv/bin/pip install --constraint src/rc_car_rl/constraints.txt "./src/rc_car_rl[test]" "scipy>=1.13"
          /opt/venv/bin/pip uninstall -y rc_car_rl
      - name: Build
        run: |
          source /opt/ros/${{ matrix.ros }}/setup.bash
          /opt/venv/bin/python -m colcon build
      - name: Test, with ros2 launch
        run: |
          source install/setup.bash
          if [ "$ROS_DISTRO" = humble ]; then export ROS_LOCALHOST_ONLY=1; fi
          ignored=()
          for name in ${{ matrix.left-out }}; do
            ignored+=(--ignore "src/rc_car_rl/test/ros/test_ros_$name.py")
          done
          # Ubuntu's Chromium is a snap, which no container runs. Without CI, its tests skip.
          # ROS's own pytest plug-ins don't load under our pytest.
          env -u CI PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 /opt/venv/bin/pytest -p pytest_timeout \
            "${ignored[@]}" src/rc_car_rl/test/ros
