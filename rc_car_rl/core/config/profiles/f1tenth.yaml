# F1TENTH and RoboRacer, with usb_cam for a camera.
version: 2
namespace: /
max_steer_rad: 0.34
max_speed_mps: 5
wheelbase_m: 0.33

commands:
  steer: {topic: drive, type: ackermann_msgs/AckermannDriveStamped, field: drive.steering_angle, unit: rad}
  drive: {topic: drive, type: ackermann_msgs/AckermannDriveStamped, field: drive.speed, unit: m/s}

sensors:
  camera: {topic: image_raw, type: sensor_msgs/Image}
  speed:
    topic: odom
    type: nav_msgs/Odometry
    field: twist.twist.linear.x
    unit: m/s
    sign: 1              # -1 for the VESC drivers that report forward as negative
    hint: The VESC sends no odometry before its first command, so start the gate, which sends zeros.
  heading: {topic: odom, type: nav_msgs/Odometry, field: pose.pose.orientation}
  acceleration: {topic: sensors/imu/raw, type: sensor_msgs/Imu, field: linear_acceleration, unit: g}
  scan: {topic: scan, type: sensor_msgs/LaserScan, front_m: 0.15, rear_m: 0.38, side_m: 0.15}

teleop:
  steer: {topic: teleop, type: ackermann_msgs/AckermannDriveStamped, field: drive.steering_angle, unit: rad}
  drive: {topic: teleop, type: ackermann_msgs/AckermannDriveStamped, field: drive.speed, unit: m/s}
  timeout_s: 0.2
executed_topic: ackermann_cmd

record:
  - {topic: ackermann_cmd, type: ackermann_msgs/AckermannDriveStamped}
