from glob import glob

from setuptools import find_packages, setup

PACKAGE = "rc_car_rl"
EXECUTABLES = [
    "mock_car",
    "safety_gate",
    "sampler",
    "trainer",
    "uploader",
    "serial_car",
    "pwm_car",
    "dashboard",
    "launch_facts",
]

setup(
    name=PACKAGE,
    version="0.1.0",
    description="An RC car that teaches itself to drive from its own camera and its own crashes",
    maintainer="The rc_car_rl project",
    maintainer_email="maintainers@rc-car-rl.invalid",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=find_packages(include=[PACKAGE, f"{PACKAGE}.*"]),
    package_data={
        PACKAGE: [
            "py.typed",
            "policy/start.safetensors",
            "core/config/profiles/*.yaml",
            "report/*.css",
            "report/*.html",
            "dashboard/page/*",
            "ros/fastdds.xml",
            "sim/mujoco/car.xml",
        ]
    },
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{PACKAGE}"]),
        (f"share/{PACKAGE}", ["package.xml"]),
        (f"share/{PACKAGE}/launch", glob("launch/*.launch.*")),
        (f"share/{PACKAGE}/config", glob("config/*.yaml") + glob("config/*.rviz")),
        # ROS looks for executables here, and pip and colcon put console scripts in bin/.
        (f"lib/{PACKAGE}", [f"scripts/{name}" for name in EXECUTABLES]),
    ],
    install_requires=[
        "cloudpickle>=2",
        "fastapi>=0.115,<1",
        "gymnasium>=1.0,<2",
        "jinja2>=3.1,<4",
        "lz4>=4,<5",
        "matplotlib>=3.7,<4",
        "mcap>=1.3,<2",
        "numba>=0.59,<1",
        "numpy>=1.26,<3",
        "onnx>=1.17,<2",
        "onnxscript>=0.5,<1",
        "opencv-python-headless>=4.8,<6",
        "pillow>=10.1",
        "pydantic>=2.5,<3",
        "pyserial>=3.5,<4",
        "pyyaml>=6,<7",
        "rich>=13",
        "rosbags>=0.10.11,<0.12",
        "safetensors>=0.4,<1",
        "smbus2>=0.4,<1",
        "tensorboard>=2.16,<3",
        "threadpoolctl>=3.5,<4",
        "torch>=2.6,<3",
        "typer>=0.19,<1",
        "uvicorn>=0.30,<1",
        "xxhash>=3,<5",
        "zstandard>=0.19,<1",
    ],
    extras_require={
        # A community build of Jazzy's rclpy, for machines with no ROS 2 installed.
        "ros": [
            "ros-rclpy[fastrtps]==7.1.6",
            "ros-diagnostic-msgs==5.3.6",
            "ros-geometry-msgs==5.3.6",
            "ros-nav-msgs==5.3.6",
            "ros-sensor-msgs==5.3.6",
            "ros-std-msgs==5.3.6",
            "ros-std-srvs==5.3.6",
        ],
        # Minari 0.5.3 can only store images as JPEG, which is lossy.
        "minari": [
            'minari[hdf5]>=0.5.4,<0.6; python_version >= "3.11"',
            'minari[hdf5]==0.5.2; python_version < "3.11"',
        ],
        "mujoco": ["mujoco>=3.17,<5"],
        "teacher": ["transformers>=4.48,<6"],
        "ray": ["ray>=2.40,<3"],
        "window": ["pygame-ce>=2.4,<3"],
        "benchmarks": ["stable-baselines3>=2.7,<3"],
        "test": [
            "hypothesis>=6",
            "onnxruntime>=1.18,<2",
            "playwright>=1.45",
            "pytest>=7",
            "pytest-timeout>=2",
            "pytest-xdist>=3",
            "scikit-learn>=1.3",
        ],
        "lint": ["import-linter>=2", "mypy>=1.10", "ruff>=0.6", "types-PyYAML", "types-pyserial"],
    },
    entry_points={
        "console_scripts": [
            f"rc-car-rl = {PACKAGE}.cli.main:main",
            *(f"{name} = {PACKAGE}.ros.executables:{name}" for name in EXECUTABLES),
        ]
    },
    zip_safe=False,
)
