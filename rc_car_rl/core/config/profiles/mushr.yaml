# MuSHR, through a ROS 2 port or a bridge. It has no IMU here, so a flip shows only as being stuck.
version: 2
stack: mushr
namespace: /car
max_steer_rad: 0.34
max_speed_mps: 0.93      # their vesc.yaml clips at 3250 ERPM
least_mps: 0.26          # their driver sends no less than 920 ERPM
wheelbase_m: 0.3

commands:
  steer:
    topic: mux/ackermann_cmd_mux/input/navigation
    type: ackermann_msgs/AckermannDriveStamped
    field: drive.steering_angle
    unit: rad
  drive:
    topic: mux/ackermann_cmd_mux/input/navigation
    type: ackermann_msgs/AckermannDriveStamped
    field: drive.speed
    unit: m/s
  override: {topic: mux/ackermann_cmd_mux/input/safety}

# It has no heading, since the one in vesc/odom is worked out from the steering command.
sensors:
  camera: {topic: camera/color/image_raw, type: sensor_msgs/Image}
  speed: {topic: vesc/odom, type: nav_msgs/Odometry, field: twist.twist.linear.x, unit: m/s}
  bumper: {topic: push_button_state, type: std_msgs/Bool}
  scan: {topic: scan, type: sensor_msgs/LaserScan, front_m: 0.22, rear_m: 0.22, side_m: 0.14}

teleop:
  steer:
    topic: mux/ackermann_cmd_mux/input/teleop
    type: ackermann_msgs/AckermannDriveStamped
    field: drive.steering_angle
    unit: rad
  drive:
    topic: mux/ackermann_cmd_mux/input/teleop
    type: ackermann_msgs/AckermannDriveStamped
    field: drive.speed
    unit: m/s
  timeout_s: 0.2
executed_topic: mux/ackermann_cmd_mux/output

record:
  - {topic: mux/ackermann_cmd_mux/output, type: ackermann_msgs/AckermannDriveStamped}
