"""The rollout, the sampler, and switching and rolling back policies. None of it needs torch."""
