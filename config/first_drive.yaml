# For a real car's first drives: slow, and no rollout starts until you say so.
version: 3
car:
  profile: rccar   # or f1tenth, mushr, cmd_vel, or your own file
action:
  min_speed_mps: 0.6
  max_speed_mps: 0.6
goal:
  speed_mps: 0.6
gate:
  max_speed_mps: 0.6
  max_motor: 0.25
reset:
  backup_motor: -0.14
  wait_for_operator: true
joystick:
  required: false        # true keeps the car still unless a gamepad is heard
  deadman_button: null   # with 5, which is RB on most pads, the car drives only while you hold it
