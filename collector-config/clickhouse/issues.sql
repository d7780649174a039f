-- The last week's issues, largest first, with the ids and counts of `agent-capture issues`:
--   clickhouse-client --queries-file collector-config/clickhouse/issues.sql
SELECT
    issue,
    any(arrayStringConcat(arrayFilter(part -> part != '', [agent, status, error_type, error_site]), ' ')) AS cause,
    any(signals) AS sample_signals,
    count() AS runs,
    nullIf(uniqExactIf(user_hash, user_hash != ''), 0) AS users,
    countIf(NOT good) AS thumbs_down,
    min(time) AS firstSeen,
    max(time) AS lastSeen,
    -- In the order in which the issue appeared in them.
    arraySort(
        (name, since) -> since,
        minMapIf([release], [time], release != '').1,
        minMapIf([release], [time], release != '').2
    ) AS releases
FROM agent_capture.runs
WHERE issue IS NOT NULL AND time >= now() - INTERVAL 7 DAY
GROUP BY issue
ORDER BY runs DESC, issue
