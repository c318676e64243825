"""The nodes' own topics and services; a profile names the car's.

Names are relative to ``car.namespace`` unless they start with /.
"""

FLOAT = "std_msgs/msg/Float32"
INT = "std_msgs/msg/Int32"
TEXT = "std_msgs/msg/String"
EMPTY = "std_msgs/msg/Empty"
IMAGE = "sensor_msgs/msg/Image"
COMPRESSED_IMAGE = "sensor_msgs/msg/CompressedImage"
CAMERA_INFO = "sensor_msgs/msg/CameraInfo"
SCAN = "sensor_msgs/msg/LaserScan"
JOY = "sensor_msgs/msg/Joy"
QUATERNION = "geometry_msgs/msg/Quaternion"
VECTOR = "geometry_msgs/msg/Vector3"
# The standard type that carries named numbers with a stamp, and that plotting tools label.
NAMED = "sensor_msgs/msg/JointState"

GATE_REQUEST = "gate/request"
GATE_APPLIED = "gate/applied"
DIAGNOSTICS = "/diagnostics"
POLICY = "policy"
OPERATOR_REQUEST = "operator/request"
SAMPLER_STATUS = "sampler/status"
PLAN_PATH = "plan/path"
PLAN_CANDIDATES = "plan/candidates"
PLAN_MAP = "plan/map"
PLAN_CRASHES = "plan/crashes"
PLAN_BODY = "plan/body"
PLAN_STATUS = "plan/status"
PLAN_CAPTION = "plan/caption"

# The simulator's frames, which are never compressed.
SIM_CAMERA = "camera/image_raw"
CLOCK = "/clock"
MOCK_POSE = "mock/pose"
MOCK_WAKE = "mock/wake"
# It is published beside the camera's own topic, wherever the profile has that.
CALIBRATION = "camera_info"
# The rccar's own speed loop, which the mock has and the gate turns off.
LOOP_SPEED = "cmd/vel"
LOOP_ON = "pid/enable"

ROLLOUT_START = "rollout/start"
ROLLOUT_STEP = "rollout/step"
ROLLOUT_IMAGE = "rollout/image"  # what the driver saw of a frame that is too heavy to keep
ROLLOUT_END = "rollout/end"

TYPES = {
    GATE_REQUEST: NAMED,
    GATE_APPLIED: NAMED,
    DIAGNOSTICS: "diagnostic_msgs/msg/DiagnosticArray",
    POLICY: "std_msgs/msg/UInt8MultiArray",
    OPERATOR_REQUEST: TEXT,
    SAMPLER_STATUS: NAMED,
    PLAN_PATH: "nav_msgs/msg/Path",
    PLAN_CANDIDATES: "sensor_msgs/msg/PointCloud2",
    PLAN_MAP: "nav_msgs/msg/OccupancyGrid",
    PLAN_CRASHES: "sensor_msgs/msg/PointCloud2",
    PLAN_BODY: "geometry_msgs/msg/PolygonStamped",
    PLAN_STATUS: NAMED,
    PLAN_CAPTION: IMAGE,
    SIM_CAMERA: IMAGE,
    CLOCK: "rosgraph_msgs/msg/Clock",
    MOCK_POSE: "geometry_msgs/msg/PoseStamped",
    CALIBRATION: CAMERA_INFO,
    MOCK_WAKE: "std_msgs/msg/Header",
    LOOP_SPEED: FLOAT,
    LOOP_ON: EMPTY,
    ROLLOUT_START: TEXT,
    ROLLOUT_STEP: NAMED,
    ROLLOUT_IMAGE: IMAGE,
    ROLLOUT_END: TEXT,
}

# These services are all of the type std_srvs/Trigger.
SWITCHES = {name: f"gate/{name}" for name in ("arm", "disarm", "estop", "release")}
ANSWERS = {name: f"operator/{name}" for name in ("continue", "keep", "discard")}
OPERATOR_CONTINUE = ANSWERS["continue"]
VERBS = SWITCHES | ANSWERS
MOCK_FAULT = "mock/fault"
MOCK_BLOCKS, MOCK_FLOOR = "mock/blocks", "mock/floor"
# Services that set a node's parameters. Its own do that too, but every car's nodes share those.
GATE_SET = "gate/set"
SAMPLER_SET = "sampler/set"


def full_name(namespace: str, topic: str) -> str:
    return topic if topic.startswith("/") else f"{namespace.rstrip('/')}/{topic}"
