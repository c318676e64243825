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
      - name: make test, with loopback alone
        run: |
          sudo --preserve-env unshare --net bash -euc \
            "ip link set lo up; exec runuser --user $USER -- make test"

  colcon:
    runs-on: ubuntu-24.04
    container: ros:jazzy
    timeout-minutes: 30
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
          rosdep update --rosdistro jazzy
          rosdep install -y --from-paths src --ignore-src --rosdistro jazzy
          python3 -m venv --system-site-packages /opt/venv
          /opt/venv/bin/pip install --constraint src/rc_car_rl/constraints.txt "./src/rc_car_rl[test]"
          /opt/venv/bin/pip uninstall -y rc_car_rl
      - name: Build
        run: |
          source /opt/ros/jazzy/setup.bash
          /opt/venv/bin/python -m colcon build
      - name: Test, with ros2 launch
        run: |
          source install/setup.bash
          # Ubuntu's Chromium is a snap, which no container runs. Without CI, its tests skip.
          env -u CI /opt/venv/bin/pytest src/rc_car_rl/test/ros
