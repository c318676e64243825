"""Recording rollouts as rosbags and reading them back."""
