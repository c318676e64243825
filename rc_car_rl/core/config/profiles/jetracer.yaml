# NVIDIA's JetRacer and Waveshare's JetRacer Pro, which have an ESC. Waveshare's AI kit has none.
base: donkeycar
wheelbase_m: 0.17
motor_per_mps: 0.07

# These are the pulses of NVIDIA's default gains.
pwm:
  bus: 1                 # a Jetson Nano's; the same pins are bus 7 on an Orin Nano
  frequency_hz: 50
  steer_channel: 0
  drive_channel: 1
  left_us: 1987.5
  right_us: 1012.5
  forward_us: 2100
  stop_us: 1500
  reverse_us: 900
