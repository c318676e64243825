version: 1
base: rccar
command_delay_s: 0.08
executed_topic: cmd/executed
detect: {jolt_mps2: 14, flip_mps2: 2, stuck_s: 1.5}
