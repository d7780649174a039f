# For a Collector that you already run. It gives records a pipeline of their own, with a queue on disk:
#   otelcol-contrib --config yours.yaml --config collector-config/snippets/route-records.yaml
# A merge replaces lists, so this file sets none of yours. Add two names to them yourself:
#   file_storage/agent_capture  to service.extensions
#   filter/no_records           first among the processors of each logs pipeline
extensions:
  file_storage/agent_capture:
    directory: ${env:RECORDS_QUEUE_DIRECTORY:-/var/lib/otelcol/agent-capture}  # On a volume that outlives the process.
    create_directory: true
    directory_permissions: "0700"
    fsync: true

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
  otlp_http/agent_capture:
    endpoint: ${env:RECORDS_ENDPOINT:-http://127.0.0.1:5318}
    retry_on_failure:
      max_elapsed_time: 0s  # Never give up. The default does after five minutes, even with a queue on disk.
    sending_queue:
      storage: file_storage/agent_capture
      sizer: bytes
      queue_size: ${env:RECORDS_QUEUE_BYTES:-1073741824}

service:
  pipelines:
    logs/agent_capture:
      receivers: [otlp]
      # No batch processor: it would answer the sender while the records are still only in memory.
      processors: [filter/only_records, transform/verdicts_only]
      exporters: [otlp_http/agent_capture]
