# Parameters for F1TENTH's own mux, to be given to its bringup_launch.py as mux_config.
# The gate's input outranks the gamepad's, so that the e-stop and the speed cap bind LB too.
ackermann_mux:
  ros__parameters:
    topics:
      # This timeout outlasts the 0.3 s that the watchdog takes to notice a frozen gate.
      gate: {topic: safety, timeout: 0.4, priority: 200}
      joystick: {topic: teleop, timeout: 0.2, priority: 100}
      navigation: {topic: drive, timeout: 0.2, priority: 10}
