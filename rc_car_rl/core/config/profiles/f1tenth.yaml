# F1TENTH and RoboRacer as f1tenth_system ships them, with usb_cam for a camera.
version: 2
stack: f1tenth
namespace: /
max_steer_rad: 0.34
max_speed_mps: 5
least_mps: 0.195         # the VESC ignores less than 900 ERPM
wheelbase_m: 0.33

commands:
  steer: {topic: drive, type: ackermann_msgs/AckermannDriveStamped, field: drive.steering_angle, unit: rad}
  drive: {topic: drive, type: ackermann_msgs/AckermannDriveStamped, field: drive.speed, unit: m/s}
  override: {topic: safety}    # config/f1tenth_mux.yaml gives their mux this input

sensors:
  camera: {topic: image_raw, type: sensor_msgs/Image}
  speed:
    topic: odom
    type: nav_msgs/Odometry
    field: twist.twist.linear.x
    unit: m/s
    sign: -1             # their vesc_to_odom reports forward as negative
    hint: The VESC sends no odometry before its first command, so start the gate, which sends zeros.
  # The heading in odom is no measurement: it is worked out from the steering command.
  heading: {topic: sensors/imu/raw, type: sensor_msgs/Imu, field: orientation}
  acceleration: {topic: sensors/imu/raw, type: sensor_msgs/Imu, field: linear_acceleration, unit: g}
  scan: {topic: scan, type: sensor_msgs/LaserScan, front_m: 0.15, rear_m: 0.38, side_m: 0.15}

teleop:
  steer: {topic: teleop, type: ackermann_msgs/AckermannDriveStamped, field: drive.steering_angle, unit: rad}
  drive: {topic: teleop, type: ackermann_msgs/AckermannDriveStamped, field: drive.speed, unit: m/s}
  timeout_s: 0.2
executed_topic: ackermann_cmd

record:
  - {topic: ackermann_cmd, type: ackermann_msgs/AckermannDriveStamped}
