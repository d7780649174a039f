-- The last week's records as a record file, which `agent-capture` reads:
--   clickhouse-client --queries-file collector-config/clickhouse/read.sql > records.jsonl
-- A log body holds tool arguments and results as JSON text, and a record file holds them as JSON.
WITH
    (call, key) -> coalesce(JSONExtract(call, key, 'Nullable(String)'), 'null') AS json_in,
    arrayMap(
        call -> concat(
            '{"name":', JSONExtractRaw(call, 'name'), ',"error":', JSONExtractRaw(call, 'error'),
            ',"arguments":', json_in(call, 'arguments'), ',"result":', json_in(call, 'result'), '}'
        ),
        JSONExtractArrayRaw(Body, 'toolCalls')
    ) AS calls,
    arrayMap(
        field -> concat('"', field.1, '":', field.2),
        arrayFilter(field -> field.1 != 'toolCalls', JSONExtractKeysAndValuesRaw(Body))
    ) AS other_fields
SELECT concat('{', arrayStringConcat(other_fields, ','), ',"toolCalls":[', arrayStringConcat(calls, ','), ']}')
FROM agent_capture.records FINAL  -- FINAL hides the repeats that have not been merged yet.
WHERE Timestamp >= now() - INTERVAL 7 DAY
ORDER BY Timestamp
FORMAT TSVRaw
