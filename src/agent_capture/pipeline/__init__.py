"""From a finished run to a delivered record: select, redact, truncate, deliver and count."""
