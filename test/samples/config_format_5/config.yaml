version: 5
seed: 0
minutes: null
step_s: 0.25
max_rollout_steps: 1200
car:
  profile: rccar
  speed_mps: null
  namespace: null
  max_steer_rad: null
  length_m: 0.5
  width_m: 0.28
  stale_s: 0.5
camera:
  calibration: null
  view_deg: 100.0
  exact: true
  tilt_deg: null
  height_m: null
  delay_s: null
  upside_down: null
  mirrored: null
observation:
  inputs:
  - camera
  width: 64
  height: 36
  colour: true
action:
  max_steer_rad: null
  min_speed_mps: null
  max_speed_mps: null
goal:
  speed_mps: null
  heading_rad: 0.0
reward:
  mode: speed
  collision_penalty: 1.0
reset:
  backup_s: 1.6
  backup_motor: null
  backup_steer: 0.8
  settle_s: 0.5
  upright_s: 1.0
  attempts: 4
  short_steps: 3
  wait_for_operator: false
  health_timeout_s: 30.0
gate:
  timeout_s: 0.4
  max_speed_mps: null
  max_motor: null
  motor_per_mps: null
  speed_kp: 0.05
  speed_ki: 0.1
  max_acceleration_mps2: 5.0
  max_reverse_s: 5.0
  max_reverse_m: 3.0
  max_reverse_mps: 1.0
  rear_clearance_m: 0.1
  min_battery_v: null
joystick:
  topic: joy
  required: false
  timeout_s: 0.5
  estop_button: 1
  release_button: 2
  takeover_button: 4
  disarm_button: 6
  arm_button: 7
  deadman_button: null
  steer_axis: 0
  speed_axis: 1
detect:
  jolt_mps2: null
  flip_mps2: null
  stuck_s: null
  flip_s: 0.5
  lift_deg: 40.0
  contact_m: 0.03
  frozen_camera: true
sampler:
  gentle: true
  random_steps: 200
  gaussian:
  - - 0
    - 0.2
  - - 7200
    - 0.05
  epsilon:
  - - 0
    - 0.3
  - - 2400
    - 0.1
  - - 7200
    - 0.02
  eval_every_steps: 1200
  eval_steps: 200
  min_free_mb: 100
  policy: null
planner:
  collision_cost: 1.0
  takeover_cost: 0.5
  steer_cost: 0.12
  swerve_cost: 0.02
  circling_cost: 0.15
  speed_cost: 0.2
  heading_cost: 0.0
  cues: {}
  pessimism: 0.0
  unsure_cost: 0.0
  method: shooting
  candidates: 128
  reach_m: 3.6
  margin_m: 0.1
  memory_m: 15.0
  brake: true
  brake_mps2: 2.5
  crawl_mps: null
  rounds: 3
  dropout_samples: 0
  budget_s: null
  frame_id: base_link
model:
  frames: 1
  horizon: 12
  hidden: 64
  encoder: null
  view_deg: null
  wheelbase_m: null
  delay_s: null
  cues: {}
  terminal_value: false
  discount: 1.0
  horizon_weighting: mean
  horizon_decay: 0.8
  members: 1
  dropout: 0.1
trainer:
  holdout_share: 0.1
  start_after_steps: 200
  updates_per_step: 0.5
  batch_size: 32
  capacity_steps: 2000000
  learning_rate: 0.002
  weight_decay: 0.1
  light_jitter: 0.15
  parallax_weight: 1.0
  label_horizon: null
  value_loss: cross_entropy
  double: true
  target_first_update: 200
  target_every_updates: 100
  publish_every_updates: 100
  init_policy: start
  device: auto
  threads: 1
teacher:
  enabled: true
  backbone: facebook/dinov2-small
  time_share: 0.5
  pictures: 1200
replay:
  mode: crashes
  crash_share: 0.3
  alpha: 0.6
  beta:
  - - 0
    - 0.4
  - - 3600
    - 1.0
  bootstrap: true
promotion:
  veto: true
  go_back: true
student:
  frames: 2
  hidden: 64
  recurrent: false
  sees_state: true
  sees_heading: false
imitation:
  updates: 1500
  batch_size: 64
  sequence_steps: 8
  learning_rate: 0.002
  mirror: true
  before_crash_s: 2.0
  labels: 6000
  rounds: 6
  beta:
  - - 0
    - 1.0
  - - 1
    - 0.3
  - - 3
    - 0.0
sim:
  backend: raycast
  world: null
  map: null
  camera: null
  photos: null
  flip_speed_mps: 2.0
  patience_s: 5.0
  wheelspin: false
  lane: false
  ros_domain: 77
faults:
  dropped_frames: 0.0
  frozen_frames: 0.0
  pulse: 0.0
  flip: 0.0
  stall: 0.0
  low_battery: 0.0
  takeover: 0.0
  wedge: 0.0
  duration_s: 4.0
