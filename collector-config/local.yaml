# A complete Collector for one machine:
#   otelcol-contrib --config collector-config/local.yaml
# Records and feedback go to collector-output/records.jsonl, and all other telemetry to telemetry.jsonl beside it.
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:OTLP_GRPC_ADDRESS:-127.0.0.1:4317}
      http:
        endpoint: ${env:OTLP_HTTP_ADDRESS:-127.0.0.1:4318}

processors:
  # A filter drops what matches. Users' feedback goes with the records, and its standard event stays in your logs too.
  filter/only_records:
    log_conditions:
      - log.event_name != "agent_capture.record" and log.attributes["gen_ai.evaluation.name"] != "user_feedback"
  filter/no_records:
    log_conditions: [log.event_name == "agent_capture.record", log.event_name == "agent_capture.feedback"]
  # Other libraries may put a user's words on that event, and those have passed no redactor.
  transform/verdicts_only:
    log_statements:
      - conditions:
          - scope.name != "agent_capture" and log.attributes["gen_ai.evaluation.name"] == "user_feedback"
        statements:
          - keep_matching_keys(log.attributes, "^(event[.]name|gen_ai[.]evaluation[.](name|score[.](label|value)))$")
          - set(log.body, "")

exporters:
  file/records: &file
    path: ${env:OUTPUT_DIRECTORY:-collector-output}/records.jsonl
    append: true  # The default empties the file at each start.
    create_directory: true
    directory_permissions: "0700"
  file/telemetry:
    <<: *file
    path: ${env:OUTPUT_DIRECTORY:-collector-output}/telemetry.jsonl

service:
  pipelines:
    logs/records:
      receivers: [otlp]
      processors: [filter/only_records, transform/verdicts_only]
      exporters: [file/records]
    logs: {receivers: [otlp], processors: [filter/no_records], exporters: [file/telemetry]}
    traces: {receivers: [otlp], exporters: [file/telemetry]}
    metrics: {receivers: [otlp], exporters: [file/telemetry]}
