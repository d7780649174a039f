CREATE DATABASE IF NOT EXISTS agent_capture;

-- The columns that the Collector's clickhouse exporter writes, keyed by record id so that repeats merge.
CREATE TABLE IF NOT EXISTS agent_capture.records
(
    Id String MATERIALIZED LogAttributes['log.record.uid'],
    -- Among repeats, the one with most attributes stays: a copy sent from a store has no token counts or service name.
    Detail UInt16 MATERIALIZED length(LogAttributes),
    Timestamp DateTime64(9, 'UTC'),
    TraceId String,
    SpanId String,
    TraceFlags UInt8,
    SeverityText LowCardinality(String),
    SeverityNumber UInt8,
    ServiceName LowCardinality(String),
    Body String CODEC(ZSTD(3)),
    ResourceSchemaUrl LowCardinality(String),
    ResourceAttributes Map(LowCardinality(String), String) CODEC(ZSTD(3)),
    ScopeSchemaUrl LowCardinality(String),
    ScopeName LowCardinality(String),
    ScopeVersion LowCardinality(String),
    ScopeAttributes Map(LowCardinality(String), String),
    LogAttributes Map(LowCardinality(String), String) CODEC(ZSTD(3))
)
ENGINE = ReplacingMergeTree(Detail)
PARTITION BY toDate(Timestamp)
ORDER BY Id
TTL toDate(Timestamp) + INTERVAL 30 DAY
SETTINGS ttl_only_drop_parts = 1;
