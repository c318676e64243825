"""The networks, the loss and the policy file. This is where torch lives."""
