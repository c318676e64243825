"""Training the driving model: the train loop, checkpoints, the veto and pretraining."""
