# Several Collectors run at once here, and each would want port 8888 for its own metrics.
service:
  telemetry:
    metrics: {level: none}
