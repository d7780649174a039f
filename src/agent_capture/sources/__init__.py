"""Reading records and telemetry back from files. Nothing here needs the SDK."""
