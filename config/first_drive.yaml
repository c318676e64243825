# For a real car's first drives: slow, and no rollout starts until you say so.
version: 4
car:
  profile: rccar   # or another that ships, or your own file
  speed_mps: 0.6
reset:
  wait_for_operator: true
joystick:
  required: false        # true keeps the car still unless a gamepad is heard
  deadman_button: null   # with 5, which is RB on most pads, the car drives only while you hold it
