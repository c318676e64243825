# A Donkeycar, as pwm_car drives it, with camera_ros or gscam. It has no sensor but its camera.
version: 2
namespace: /
max_steer_rad: 0.35
max_speed_mps: 3
wheelbase_m: 0.18
motor_per_mps: 0.08      # low, so that a car that nobody has measured errs towards standing still
reverse: second_pulse

# These are Donkeycar's own defaults, at 4.08 µs a tick: 460, 290, 500, 370 and 220.
pwm:
  bus: 1
  address: 0x40
  frequency_hz: 60
  steer_channel: 1
  drive_channel: 0
  left_us: 1876.8
  right_us: 1183.2
  forward_us: 2040
  stop_us: 1509.6
  reverse_us: 897.6

commands:
  steer: {topic: pwm/steer, type: std_msgs/Float32, unit: share}
  drive: {topic: pwm/drive, type: std_msgs/Float32, unit: share}

sensors:
  camera:
    topic: camera/image_raw/compressed
    type: sensor_msgs/CompressedImage
    hint: Start the camera, as with camera:=camera_ros on a Raspberry Pi or camera:=gscam on a Jetson.
  speed: null
  # pwm_car says here whether it obeys, or a car that stands for want of its board would seem stuck.
  mode:
    topic: pwm/mode
    type: std_msgs/Int32
    autonomous: 1
    hint: pwm_car sends this once it has armed the ESC. car.launch.xml starts it.
