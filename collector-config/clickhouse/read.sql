-- The last week's records with their feedback, as a record file, which `agent-capture` reads:
--   clickhouse-client --queries-file collector-config/clickhouse/read.sql > records.jsonl
-- A log body holds tool arguments, results and the conversation as JSON text, and a record file holds them as JSON.
WITH
    (object, left_out, as_text) -> arrayMap(
        field -> concat('"', field.1, '":', if(has(as_text, field.1) AND field.2 != 'null', JSONExtractString(field.2), field.2)),
        arrayFilter(field -> field.1 != left_out, JSONExtractKeysAndValuesRaw(object))
    ) AS members_of,
    arrayMap(
        call -> concat('{', arrayStringConcat(members_of(call, '', ['arguments', 'result']), ','), '}'),
        JSONExtractArrayRaw(body, 'toolCalls')
    ) AS calls,
    if(good IS NULL, '', concat(
        ',"feedback":{"runId":', JSONExtractRaw(body, 'invocationId'),
        ',"good":', if(good, 'true', 'false'),
        ',"time":"', formatDateTime(feedback_time, '%Y-%m-%dT%H:%i:%S.%fZ'), '"',
        if(comment = '', '', concat(',"comment":', toJSONString(comment))), '}'
    )) AS feedback
SELECT concat(
    '{', arrayStringConcat(members_of(body, 'toolCalls', ['conversation']), ','),
    ',"toolCalls":[', arrayStringConcat(calls, ','), ']', feedback, '}'
)
FROM agent_capture.runs
WHERE time >= now() - INTERVAL 7 DAY
ORDER BY time
FORMAT TSVRaw
