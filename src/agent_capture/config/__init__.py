"""Settings from code, the declarative file and the environment, and the ways to switch capture on."""
