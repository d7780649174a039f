"""What normal telemetry may keep. Pure decisions: applying them to SDK objects is the job of `sdk`."""
