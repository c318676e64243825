# Any car that takes a Twist, and has odometry, an IMU and a camera.
version: 2
namespace: /
max_steer_rad: 0.4
max_speed_mps: 2
wheelbase_m: 0.33        # turns a steering angle into a yaw rate

commands:
  steer: {topic: cmd_vel, type: geometry_msgs/Twist, field: angular.z, unit: rad/s}
  drive: {topic: cmd_vel, type: geometry_msgs/Twist, field: linear.x, unit: m/s}

sensors:
  camera: {topic: image_raw, type: sensor_msgs/Image}
  speed: {topic: odom, type: nav_msgs/Odometry, field: twist.twist.linear.x, unit: m/s}
  heading: {topic: odom, type: nav_msgs/Odometry, field: pose.pose.orientation}
  acceleration: {topic: imu, type: sensor_msgs/Imu, field: linear_acceleration, unit: m/s2}
