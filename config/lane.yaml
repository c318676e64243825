# Follow the lane that a segmenter has labelled. See docs/labelling.md.
planner:
  collision_cost: 10.0    # at 1, a crash would cost no more than leaving the lane
  cues:
    drivable: {cost: 4.0, goal: 0.5}      # the floor is half of a level camera's frame
    lane_seen: {cost: 0.3, goal: 1}
    lane_offset: {cost: 1.0, goal: 0}
model:                    # `label apply` sets the same cues
  cues:
    drivable: {loss: cross_entropy, mirrored: same}
    lane_seen: {loss: cross_entropy, mirrored: same}
    lane_offset: {loss: huber, mirrored: opposite}
