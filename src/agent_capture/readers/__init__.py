"""What each telemetry vocabulary and framework means by its spans and log records."""
