"""2,000 runs of the support example, under two workers and over two releases, give one issue for each cause."""

import json
import os
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

BUGS = ["unknown_carrier", "polling", "short_answers", "knives", "no_fallback"]
RELEASES = {"1.9.0": BUGS, "1.10.0": [*BUGS, "lower_case_ids"]}
CHATS = {
    "order": 400,
    "billing": 100,
    "lower_case_ids": 90,
    "unknown_carrier": 60,
    "polling": 50,
    "short_answers": 35,
    "knives": 15,
}
TITLES = {
    "outage": "support: ModelHTTPError",
    "lower_case_ids": "support: KeyError in find_order",
    "unknown_carrier": "support: KeyError in track_shipment",
    "polling": "support: tool_loop",
    "short_answers": "support: cut_answer",
    "knives": "support: refusal",
    "disliked": "support: bad feedback",
}


def python(*arguments, given=None):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("OTEL_")}
    done = subprocess.run([sys.executable, *arguments], input=given, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.splitlines()


def command(*arguments):
    return [json.loads(line) for line in python("-m", "agent_capture", *arguments, "--json")]


def play(store, version, steps):
    """Share the steps between two workers. Return the chats, each with its run id."""

    def work(own):
        run_ids = python(
            Path(__file__).with_name("worker.py"), store, version, *RELEASES[version], given=json.dumps(own)
        )
        chats = [step for step in own if "chat" in step]
        return [{**chat, "id": run_id, "release": version} for chat, run_id in zip(chats, run_ids, strict=True)]

    with ThreadPoolExecutor(2) as workers:
        return [chat for done in workers.map(work, [steps[::2], steps[1::2]]) for chat in done]


def test_each_cause_has_its_row_and_each_thumbs_down_its_record(tmp_path):
    store, chance = tmp_path / "captures", random.Random(0)

    def chats(counts):
        names = [name for name, count in counts.items() for _ in range(count)]
        return [{"chat": name, "user": f"user-{chance.randrange(300)}"} for name in chance.sample(names, len(names))]

    runs = play(store, "1.9.0", chats(CHATS))
    disliked = {run["id"] for run in chance.sample(runs, 117)}
    later = chats(CHATS) + [{"dislike": run_id} for run_id in sorted(disliked)]
    chance.shuffle(later)
    runs += play(store, "1.10.0", later[:400] + chats({"outage": 500}) + later[400:])
    assert len(runs) == 2000

    by_cause = {}
    for run in runs:
        if run["chat"] == "outage" or run["chat"] in RELEASES[run["release"]]:
            by_cause.setdefault(run["chat"], []).append(run)
        elif run["id"] in disliked:
            by_cause.setdefault("disliked", []).append(run)
    expected = {
        TITLES[cause]: (len(own), len({run["user"] for run in own}), own[0]["release"])
        for cause, own in by_cause.items()
    }
    rows = command("issues", store)
    assert len(rows) == len(TITLES)
    assert {
        row["title"].partition(" at ")[0]: (row["runs"], row["users"], row["releases"][0]) for row in rows
    } == expected

    records = command("list", store)
    assert {record["invocationId"][:32] for record in records if "feedback" in record} == disliked
    assert (
        sum(record["content"] == "redacted" for record in records if record.get("issue") == rows[0]["issue"]) == 2 * 20
    )
    assert not any("ada@example.com" in path.read_text() for path in store.rglob("*.jsonl"))
