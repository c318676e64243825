"""The one config: its sections, car profiles, and loading both from YAML."""
