"""The peers, each with the settings that can be its fastest."""
