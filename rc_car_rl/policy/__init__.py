"""The collision model, the planner, exploration and the policy file."""
