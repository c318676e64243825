version: 2
base: donkeycar
trim_rad: 0.05
least_mps: 0.3
motor_per_mps: 0.1
dead_motor: 0.1
dead_reverse_motor: 0.15
reverse: second_pulse
pwm: {address: 0x41, stop_us: 1550}
