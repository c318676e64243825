version: 1
model: {frames: 1, hidden: 8}
trainer: {updates_per_step: 0.5, batch_size: 4, device: cpu}
