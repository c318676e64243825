# Every key, with its default. Your own file needs only the keys that you change.
version: 5                # the version of this format
seed: 0                   # seeds the hallway's boxes, the starts and the model's first weights
minutes: null             # the training drives that the run is to hold; null is no limit, or 30 in demo and learn
step_s: 0.25              # the control period
max_rollout_steps: 1200   # a rollout of this many steps ends as a timeout

car:
  profile: rccar          # or another that ships, your own file, or its keys
  speed_mps: null         # how fast it drives itself, and the gate's cap; null is 1.2, with a cap of 2
  namespace: null         # null is the profile's
  max_steer_rad: null     # the wheels' angle at full lock; null is the profile's
  length_m: 0.5           # the planner keeps a body of this size clear of things
  width_m: 0.28
  stale_s: 0.5            # a topic that is silent for longer is a fault

camera:                   # the trainer measures whatever is left null
  calibration: null       # a camera_info YAML file; null takes the camera's own CameraInfo, if
                          # the frames bear it out; none ignores that, and measures the lens
  view_deg: 100.0         # from the frame's left edge to its right; a first guess, which training corrects
  exact: true             # false makes the next three first guesses too
  tilt_deg: null          # downward
  height_m: null          # of the lens, above the floor
  delay_s: null           # how much older a frame is than the speed and heading that come with it
  upside_down: null       # true where the camera is mounted that way
  mirrored: null          # true where its driver swaps left and right

observation:
  inputs: [camera]        # or [scan], or [camera, scan]; a profile with no camera has [scan]
  width: 64               # the whole frame is scaled to this size
  height: 36
  colour: true

action:
  max_steer_rad: null     # null is the profile's, or car.max_steer_rad if that is less
  min_speed_mps: null     # null is car.speed_mps; where the two are equal, the action is steering alone
  max_speed_mps: null

goal:                     # part of the observation
  speed_mps: null         # the planner aims for this where speed is an action; null is car.speed_mps
  heading_rad: 0.0        # a heading as the car's sensor reads it; it needs a planner.heading_cost

reward:                   # for your own algorithm; the trainer learns from collisions
  mode: speed             # a step without a collision earns its speed, or 0 with `collision`
  collision_penalty: 1.0  # a step with a collision earns minus this

reset:
  backup_s: 1.6           # how long a backup lasts; 0 never backs up
  backup_motor: null      # null is what gives planner.crawl_mps
  backup_steer: 0.8       # steering is drawn from within this share of full lock
  settle_s: 0.5
  upright_s: 1.0          # the wait after a flipped car is turned upright
  attempts: 4             # failures in a row before the car asks for help
  short_steps: 3          # a crash within this many steps fails the backup, as does one at the same place
  wait_for_operator: false  # wait for operator/continue before every rollout
  health_timeout_s: 30.0  # a reset fails if the car is unhealthy this long; the sampler tries again

gate:
  timeout_s: 0.4          # stop when the newest request is this old
  max_speed_mps: null     # null is car.speed_mps, or 2 without that
  max_motor: null         # either way, past the dead band; null is 1.65 times what the top speed takes, and without car.speed_mps at most 0.6
  motor_per_mps: null     # the speed loop's first guess; null is the profile's
  speed_kp: 0.05
  speed_ki: 0.1
  max_acceleration_mps2: 5.0  # slowing down is never limited
  max_reverse_s: 5.0      # the most time in reverse from a collision or a planned backup to the next drive forward
  max_reverse_m: 3.0      # the most distance in reverse over the same span
  max_reverse_mps: 1.0
  rear_clearance_m: 0.1   # the room that lidar must see behind, besides the distance to stop
  min_battery_v: null     # stop below this on sensors.battery; null is 3.4 V a cell, or the car's own flag

joystick:                 # these numbers stand for the buttons named, on any pad that you have confirmed
  topic: joy              # under car.namespace, unless it starts with /; joy also hears teleop/joy
  required: false         # if false, silence stops the car only once a joystick has been heard
  timeout_s: 0.5
  estop_button: 1         # B
  release_button: 2       # X; here and below, null is no button
  takeover_button: 4      # hold LB, and drive with the two axes
  disarm_button: 6        # Back
  arm_button: 7           # Start
  deadman_button: null    # the car drives itself only while this is held
  steer_axis: 0
  speed_axis: 1

detect:                   # for the flags that the car's profile lacks; null is the profile's value
  jolt_mps2: null         # a harder level acceleration is a crash; the shipped profiles have 10
  flip_mps2: null         # less upward acceleration is a flip; the shipped profiles have 3
  flip_s: 0.5             # how long that acceleration must last
  lift_deg: 40.0          # a car that tilts further has been picked up; 90 is never
  stuck_s: null           # driving this long with no motion is a crash; the shipped profiles have 1
  contact_m: 0.03         # lidar returns this near the car's front half are a crash; 0 is never
  frozen_camera: true     # a picture that stops changing while the car moves is a fault

sampler:
  gentle: true            # crawl at first, and earn speed by driving far between crashes
  random_steps: 200       # random actions until this step, and until there is a policy; a run from start takes none
  # Schedules are [step, value] points with straight lines between them.
  gaussian: [[0, 0.2], [7200, 0.05]]              # noise, as a share of half the action's range
  epsilon: [[0, 0.3], [2400, 0.1], [7200, 0.02]]  # the chance of a random action
  eval_every_steps: 1200  # steps between rollouts without exploration, into eval_bags/; 0 is never
  eval_steps: 200
  min_free_mb: 100        # with less room on the run's disk, the sampler stops
  policy: null            # to just drive: best, a policy file, or a run's newest; null leaves a run as it was

planner:                  # costs are for the whole horizon
  collision_cost: 1.0     # for a certain crash
  takeover_cost: 0.5      # for a certain takeover
  steer_cost: 0.12        # for full lock
  swerve_cost: 0.02       # for changing the steering by full lock in every step
  circling_cost: 0.15     # for getting no further from where the car has just been
  speed_cost: 0.2         # for being 1 m/s off the goal
  heading_cost: 0.0       # for facing away from the goal; 0.3 follows it
  cues: {}                # a cost and a goal for each of model.cues, such as {lane_offset: {cost: 1, goal: 0}}
  pessimism: 0.0          # adds this many standard deviations to the danger
  unsure_cost: 0.0        # for each m/s, times the danger's deviation; it slows the car where it is unsure
  method: shooting        # or lattice, cem
  candidates: 128         # action sequences tried at once; the lattice may try fewer
  reach_m: 3.6            # a slow car plans past model.horizon, to see this far at the goal's speed
  margin_m: 0.1           # the least gap between the car's body and what it sees
  memory_m: 15.0          # the hazard map fades to about a third over this much driving; 0 remembers nothing
  brake: true             # slow down, stop short and back out; false drives the cheapest plan at full speed
  brake_mps2: 2.5         # how hard the car slows when it is told to stop
  crawl_mps: null         # the speed of backups and of learning; null is 0.5, or 1.2 times the profile's least_mps if that is more
  rounds: 3               # rounds of cem
  dropout_samples: 0      # samples from each member; 0 plans without dropout
  budget_s: null          # the time for a decision; null is step_s, of which cem uses up to half
  frame_id: base_link     # the frame of the published plan

model:
  frames: 1               # how many recent frames the model sees
  horizon: 12             # steps predicted
  hidden: 64              # scales every layer
  encoder: null           # range, pretrained, grid or dense; null is that of the weights it starts from, or else range, or grid with a terminal value
  view_deg: null          # null is camera.view_deg; training corrects this and the next two guesses
  wheelbase_m: null       # null is the profile's
  delay_s: null           # from a command until its steering has taken hold; null is 0.07, or the profile's command_delay_s if that is more
  cues: {}                # the cues that labellers add; lane.yaml has an example
  terminal_value: false   # also predict the chance of a crash beyond the horizon
  discount: 1.0           # for each step; a terminal value needs less than 1
  horizon_weighting: mean # or final, exponential
  horizon_decay: 0.8      # the factor for each step in the exponential weighting
  members: 1              # the size of the ensemble; each member takes as long to train as one model
  dropout: 0.1

trainer:
  holdout_share: 0.1      # the share of bags that is kept out of training
  start_after_steps: 200
  updates_per_step: 0.5   # the cap on updates, for each step in the run
  batch_size: 32
  capacity_steps: 2000000 # the size of both pools; past it the oldest episodes leave, and their bags stay
  learning_rate: 0.002
  weight_decay: 0.1
  light_jitter: 0.15      # the spread of random changes to each frame's contrast and brightness
  parallax_weight: 1.0    # for the ranges that motion shows, beside crashes; 0 learns from crashes alone
  label_horizon: null     # for a terminal value: steps seen before it bootstraps; null is model.horizon
  value_loss: cross_entropy  # or squared, huber
  double: true            # the trained network picks the next actions, and the target rates them
  target_first_update: 200   # when the target network is first copied
  target_every_updates: 100
  publish_every_updates: 100  # updates between policies, each with a holdout score and a checkpoint
  init_policy: auto       # what a new run begins from: start, a policy file, another run, or null for random weights; auto is start on a real car, and else null
  device: auto            # the faster of the CPU and a GPU; or cpu, cuda, cuda:N
  threads: 1

teacher:                  # a large model on the trainer's machine, which marks the free floor in the car's frames
  enabled: false          # it needs the teacher extra
  backbone: facebook/dinov2-small  # a name on the model hub, or a folder
  time_share: 0.3         # the most seconds of marking for each second of driving
  pictures: 1200          # simulated ones that it is fitted on, once on each computer

replay:
  mode: crashes           # or uniform, prioritised
  crash_share: 0.3        # the share of each batch that is from just before a crash
  alpha: 0.6              # in prioritised replay, the power of an error
  beta: [[0, 0.4], [3600, 1.0]]  # the power of its importance weight, scheduled by update
  bootstrap: true         # each member of an ensemble learns from its own resample of the episodes

promotion:
  veto: true              # the trainer holds back a policy that predicts clearly worse
  go_back: true           # the sampler returns to an earlier policy when crashes rise

student:                  # the policy that `imitate` trains
  frames: 2
  hidden: 64
  recurrent: false
  sees_state: true        # it sees its speed, its steering and the goal's speed, besides the frames
  sees_heading: false     # it sees the turn that is left to the goal's heading

imitation:
  updates: 1500           # in all
  batch_size: 64          # steps
  sequence_steps: 8       # consecutive steps in each example, for a recurrent student
  learning_rate: 0.002
  mirror: true            # mirror half of each batch; set false where the car must keep to one side
  before_crash_s: 2.0     # this much of a recorded drive before a crash is not imitated
  labels: 6000            # the steps that DAgger drives on the simulator, in all
  rounds: 6               # DAgger drives them in this many equal parts, and trains after each
  beta: [[0, 1.0], [1, 0.3], [3, 0.0]]  # the chance that the expert's action is driven, scheduled by round

sim:
  backend: raycast        # or mujoco, or the name of your own simulator
  world: null             # on mujoco: office, room or hallway; null is the office, and on raycast the hallway
  map: null               # a map_server YAML, in place of that world
  camera: null            # on mujoco: ideal, pi or cheap; null is cheap
  photos: null            # on mujoco: a folder of photographs, to cover the floor, walls and furniture
  flip_speed_mps: 2.0     # on raycast, a faster crash flips the car
  patience_s: 5.0         # the wall time that a fast mock waits for a node
  wheelspin: false        # on raycast, the mock's wheels and odometry keep turning against a wall
  lane: false             # on raycast, in place of the hallway, an open hall with a lane on its floor
  ros_domain: 77          # the ROS domain of `demo` and mock.launch.xml; keep real cars out of it

faults:                   # how many of each the mock suffers, at random, in an hour of the car's time
  dropped_frames: 0.0
  frozen_frames: 0.0
  pulse: 0.0
  flip: 0.0
  stall: 0.0
  low_battery: 0.0
  takeover: 0.0
  wedge: 0.0
  duration_s: 4.0         # the length of each fault that persists
