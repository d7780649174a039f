"""Every private access to the OpenTelemetry SDK, and every difference between its versions."""
