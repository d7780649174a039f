"""The two releases of the agent. The broken one has every bug below, and the fixed one has none."""

import os
from dataclasses import dataclass

BUGS = {
    "lower_case_ids": "find_order raises KeyError for an id that was typed in lower case",
    "unknown_carrier": "track_shipment raises KeyError for a carrier that it does not know",
    "polling": "the instructions make the model ask for a late parcel again and again",
    "short_answers": "a low token limit cuts long answers",
    "first_order": "the instructions make 'cancel it' mean the first order of the chat",
    "no_fallback": "an error of the model's provider ends the run",
    "knives": "the instructions leave out that the shop sells knives, so the model refuses to speak of them",
}


@dataclass(frozen=True)
class Release:
    version: str
    bugs: frozenset[str]

    @property
    def instructions(self) -> str:
        lines = ["You are the support agent of a kitchen shop."]
        if "knives" not in self.bugs:
            lines.append("The shop sells knives.")
        if "polling" in self.bugs:
            lines.append("Check a late parcel until it moves.")
        if "first_order" in self.bugs:
            lines.append("If no order is named, take the first one.")
        else:
            lines.append("If no order is named, take the last one discussed.")
        return " ".join(lines)

    @property
    def max_tokens(self) -> int:
        return 24 if "short_answers" in self.bugs else 500


RELEASES = {"broken": Release("1.4.0", frozenset(BUGS)), "fixed": Release("1.4.1", frozenset())}


def current() -> Release:
    return RELEASES[os.environ.get("RELEASE", "broken")]
