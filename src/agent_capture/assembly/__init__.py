"""From a run's raw steps to its event, and from a model span to its turn."""
