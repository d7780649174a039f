# Scale-out, first tier. After route-records.yaml, this sends that pipeline to Kafka instead:
#   otelcol-contrib --config yours.yaml --config collector-config/snippets/route-records.yaml \
#                   --config collector-config/snippets/records-to-kafka.yaml
exporters:
  kafka/agent_capture:
    brokers: ${env:KAFKA_BROKERS:-127.0.0.1:9092}  # Comma-separated.
    logs:
      topic: ${env:KAFKA_TOPIC:-agent-capture-records}
    producer:
      required_acks: all
      # Counted before compression. After it, a message of text fits a broker's default limit of 1 MiB.
      max_message_bytes: 1200000
      compression: zstd
    retry_on_failure:
      max_elapsed_time: 0s  # Never give up.
    sending_queue:
      storage: file_storage/agent_capture
      sizer: bytes
      queue_size: ${env:RECORDS_QUEUE_BYTES:-1073741824}
      batch:
        flush_timeout: 1s
        min_size: 500000
        max_size: 1150000  # Must stay above the largest record, 1 MiB by default: a larger one is dropped.

service:
  pipelines:
    logs/agent_capture:
      exporters: [kafka/agent_capture]
