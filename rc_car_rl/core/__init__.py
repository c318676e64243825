"""Config, episodes, the Car and Clock protocols, errors and whole files."""
