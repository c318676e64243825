"""Every topic and its type. Names are relative to ``car.namespace`` unless they start with /."""

FLOAT = "std_msgs/msg/Float32"
INT = "std_msgs/msg/Int32"
TEXT = "std_msgs/msg/String"
EMPTY = "std_msgs/msg/Empty"
# The standard type that carries named numbers with a stamp, and that plotting tools label.
NAMED = "sensor_msgs/msg/JointState"

CAMERA = "camera/image_raw/compressed"
RAW_CAMERA = "camera/image_raw"
SPEED = "encoder/both"
STEER = "steer"
MOTOR = "motor"
ORIENTATION = "orientation/rpy"
MODE = "mode"
BATTERY_LOW = "battery/low"
COLLISION = "collision/all"
FLIP = "collision/flip"
COLLISIONS = (COLLISION, FLIP, "collision/jolt", "collision/stuck", "collision/bumper")

CMD_STEER = "cmd/steer"
CMD_MOTOR = "cmd/motor"
CMD_SPEED = "cmd/vel"
PID_ENABLE = "pid/enable"
PID_DISABLE = "pid/disable"

GATE_REQUEST = "gate/request"
GATE_APPLIED = "gate/applied"
POLICY = "policy"
OPERATOR_REQUEST = "operator/request"
OPERATOR_CONTINUE = "operator/continue"

CLOCK = "/clock"
MOCK_POSE = "mock/pose"
MOCK_WAKE = "mock/wake"

ROLLOUT_START = "rollout/start"
ROLLOUT_STEP = "rollout/step"
ROLLOUT_END = "rollout/end"

RADIO_MODE, AUTONOMOUS_MODE = 1, 2

SENSORS = {
    CAMERA: "sensor_msgs/msg/CompressedImage",
    STEER: FLOAT,
    MOTOR: FLOAT,
    MODE: INT,
    "encoder/left": FLOAT,
    "encoder/right": FLOAT,
    SPEED: FLOAT,
    "orientation/quat": "geometry_msgs/msg/Quaternion",
    ORIENTATION: "geometry_msgs/msg/Vector3",
    "imu": "geometry_msgs/msg/Accel",
    "battery/a": FLOAT,
    "battery/b": FLOAT,
    BATTERY_LOW: INT,
    **dict.fromkeys(COLLISIONS, INT),
}
COMMANDS = {
    CMD_STEER: FLOAT,
    CMD_MOTOR: FLOAT,
    CMD_SPEED: FLOAT,
    PID_ENABLE: EMPTY,
    PID_DISABLE: EMPTY,
}
TYPES = {
    **SENSORS,
    **COMMANDS,
    RAW_CAMERA: "sensor_msgs/msg/Image",
    GATE_REQUEST: NAMED,
    GATE_APPLIED: NAMED,
    POLICY: "std_msgs/msg/UInt8MultiArray",
    OPERATOR_REQUEST: TEXT,
    CLOCK: "rosgraph_msgs/msg/Clock",
    MOCK_POSE: "geometry_msgs/msg/PoseStamped",
    MOCK_WAKE: "std_msgs/msg/Header",
    ROLLOUT_START: TEXT,
    ROLLOUT_STEP: NAMED,
    ROLLOUT_END: TEXT,
}

# A step needs a message on each of these from after its action.
OBSERVED = (CAMERA, SPEED, STEER, MOTOR, ORIENTATION, *COLLISIONS, GATE_APPLIED)
# The car drives only while each of these is fresh.
REQUIRED = (*OBSERVED, MODE, BATTERY_LOW)


def full_name(namespace: str, topic: str) -> str:
    return topic if topic.startswith("/") else f"{namespace}/{topic}"
