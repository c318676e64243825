# The Berkeley RC car, as serial_car drives it. Bags of format 1 are read with this profile.
version: 2
namespace: /rccar
max_steer_rad: 0.4
max_speed_mps: 20        # it takes a motor value, so gate.max_motor is its real limit
wheelbase_m: 0.33

commands:
  steer: {topic: cmd/steer, type: std_msgs/Float32, unit: share}
  drive: {topic: cmd/motor, type: std_msgs/Float32, unit: share}
  speed_loop_off: {topic: pid/disable, type: std_msgs/Empty}

sensors:
  camera: {topic: camera/image_raw/compressed, type: sensor_msgs/CompressedImage}
  speed: {topic: encoder/both, type: std_msgs/Float32, unit: m/s}
  heading: {topic: orientation/rpy, type: geometry_msgs/Vector3, field: z, unit: rad}
  steer: {topic: steer, type: std_msgs/Float32, unit: share}
  motor: {topic: motor, type: std_msgs/Float32, unit: share}
  acceleration: {topic: imu, type: geometry_msgs/Accel, field: linear, unit: m/s2, up: -z}
  battery: {topic: battery/a, type: std_msgs/Float32, unit: V}
  battery_low: {topic: battery/low, type: std_msgs/Int32}
  mode: {topic: mode, type: std_msgs/Int32, autonomous: 2, radio: 1}
  # Reliable, because a crash may be one message.
  collision: {topic: collision/all, type: std_msgs/Int32, qos: reliable}
  flip: {topic: collision/flip, type: std_msgs/Int32, qos: reliable}
  jolt: {topic: collision/jolt, type: std_msgs/Int32, qos: reliable}
  stuck: {topic: collision/stuck, type: std_msgs/Int32, qos: reliable}
  bumper: {topic: collision/bumper, type: std_msgs/Int32, qos: reliable}

record:
  - {topic: encoder/left, type: std_msgs/Float32}
  - {topic: encoder/right, type: std_msgs/Float32}
  - {topic: orientation/quat, type: geometry_msgs/Quaternion}
  - {topic: battery/b, type: std_msgs/Float32}
