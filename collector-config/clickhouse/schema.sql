CREATE DATABASE IF NOT EXISTS agent_capture;

-- The columns that the Collector's clickhouse exporter writes, keyed by record id so that repeats merge.
-- Feedback events land here too. The views below tell them from records.
CREATE TABLE IF NOT EXISTS agent_capture.records
(
    Id String MATERIALIZED coalesce(nullIf(LogAttributes['log.record.uid'], ''), concat(TraceId, SpanId, toString(Timestamp))),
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

-- Users' verdicts. `run_span` is empty for one that means all the runs of its trace.
CREATE OR REPLACE VIEW agent_capture.feedback AS
WITH
    lower(LogAttributes['gen_ai.evaluation.score.label']) AS label,
    toFloat64OrNull(LogAttributes['gen_ai.evaluation.score.value']) AS value,
    ScopeName = 'agent_capture' AND NOT mapContains(LogAttributes, 'agent_capture.any_span') AS is_exact
SELECT
    TraceId AS trace,
    -- Another library emits its event under any span. Unless that is a run's, it means the trace.
    if(is_exact OR (TraceId, SpanId) IN (
        SELECT TraceId, SpanId FROM agent_capture.records
        WHERE mapContains(LogAttributes, 'agent_capture.status') AND TraceId IN (
            SELECT TraceId FROM agent_capture.records WHERE LogAttributes['gen_ai.evaluation.name'] = 'user_feedback'
        )
    ), SpanId, '') AS run_span,
    Timestamp AS time,
    if(label IN ('good', 'bad'), label = 'good', coalesce(value, 0) = 1) AS good,
    -- Any other body has passed no redactor.
    if(ScopeName = 'agent_capture', Body, '') AS comment
FROM agent_capture.records
WHERE LogAttributes['gen_ai.evaluation.name'] = 'user_feedback' AND (label IN ('good', 'bad') OR value IN (0, 1));

-- Each record once, with its latest feedback and its issue. `good` is NULL without feedback, and `issue` without a fault.
CREATE OR REPLACE VIEW agent_capture.runs AS
WITH
    arrayFilter(verdict -> verdict.4 IN (SpanId, ''), verdicts) AS own_verdicts,
    arrayReverseSort(own_verdicts)[1] AS latest,
    coalesce(NOT good, has(JSONExtract(Body, 'reasons', 'Array(String)'), 'feedback')) AS is_disliked
SELECT
    Id AS id,
    Timestamp AS time,
    JSONExtractString(Body, 'agentName') AS agent,
    JSONExtractString(Body, 'status') AS status,
    JSONExtractString(Body, 'errorType') AS error_type,
    JSONExtractString(Body, 'errorSite') AS error_site,
    JSONExtract(Body, 'signals', 'Array(String)') AS signals,
    JSONExtractString(Body, 'release') AS release,
    JSONExtractString(Body, 'userHash') AS user_hash,
    if(empty(own_verdicts), NULL, toBool(latest.3)) AS good,
    latest.2 AS comment,
    latest.1 AS feedback_time,
    multiIf(
        mapContains(LogAttributes, 'agent_capture.issue'), LogAttributes['agent_capture.issue'],
        -- Runs with bad feedback and no other fault have one issue for each agent.
        is_disliked, lower(hex(substring(SHA256(concat(agent, '\0feedback')), 1, 6))),
        NULL
    ) AS issue,
    Body AS body
FROM agent_capture.records FINAL  -- FINAL hides the repeats that have not been merged yet.
LEFT JOIN (
    SELECT trace, groupArray((time, comment, good, run_span)) AS verdicts FROM agent_capture.feedback GROUP BY trace
) AS by_trace ON TraceId = by_trace.trace
WHERE mapContains(LogAttributes, 'agent_capture.status');
