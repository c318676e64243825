version: 1
base: cmd_vel
namespace: /buggy
commands:
  steer: {type: geometry_msgs/TwistStamped, field: twist.angular.z}
  drive: {type: geometry_msgs/TwistStamped, field: twist.linear.x}
sensors:
  camera: {topic: camera/compressed, type: sensor_msgs/CompressedImage}
  speed: {sign: -1}
  battery: {topic: battery, type: sensor_msgs/BatteryState, field: voltage, stale_s: 3}
teleop:
  steer: {topic: teleop, type: geometry_msgs/Twist, field: angular.z, unit: rad/s}
  drive: {topic: teleop, type: geometry_msgs/Twist, field: linear.x, unit: m/s}
