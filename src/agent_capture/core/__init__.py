"""Plain data: events, records and limits. Nothing here imports OpenTelemetry."""
