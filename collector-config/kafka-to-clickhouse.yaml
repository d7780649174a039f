# Scale-out, second tier. Create the table with clickhouse/schema.sql, then run up to one of these per partition:
#   otelcol-contrib --config collector-config/kafka-to-clickhouse.yaml
receivers:
  kafka:
    brokers: ${env:KAFKA_BROKERS:-127.0.0.1:9092}  # Comma-separated.
    logs:
      topics: ["${env:KAFKA_TOPIC:-agent-capture-records}"]
    group_id: agent-capture-clickhouse
    initial_offset: earliest
    message_marking:
      after: true  # An offset is committed only once its records are in ClickHouse.
      on_permanent_error: true  # A message that is not OTLP is logged and passed over.
    error_backoff:
      enabled: true
      initial_interval: 1s
      max_interval: 30s
      multiplier: 2
      max_elapsed_time: 0s  # Never give up.

exporters:
  clickhouse:
    endpoint: ${env:CLICKHOUSE_ENDPOINT:-tcp://127.0.0.1:9000}
    username: ${env:CLICKHOUSE_USER:-default}
    password: ${env:CLICKHOUSE_PASSWORD:-""}
    database: agent_capture
    logs_table_name: records
    create_schema: false
    timeout: 30s
    connection_params: {wait_for_async_insert: "1"}  # Answer only once the rows are stored.
    # Kafka is the queue. One in memory here would lose records whose offsets are already committed.
    sending_queue: {enabled: false}
    retry_on_failure: {enabled: false}

service:
  pipelines:
    logs: {receivers: [kafka], exporters: [clickhouse]}
