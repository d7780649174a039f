"""Redactors decide what a record keeps of a run's content. Without one, it keeps none."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from agent_capture.composing import handles_conversation
from agent_capture.core.record import default_redactor
from agent_capture.redactors.basic import chain, keep_all, keep_only, map_strings
from agent_capture.redactors.masks import Mask, mask
from agent_capture.redactors.presidio import Presidio

if TYPE_CHECKING:
    from agent_capture.settings import Redactor

__all__ = [
    "BUILT_IN",
    "Mask",
    "Presidio",
    "chain",
    "handles_conversation",
    "keep_all",
    "keep_only",
    "map_strings",
    "mask",
]

BUILT_IN: Mapping[str, Redactor] = {"mask": mask, "keep_all": keep_all, "omit": default_redactor}
"""The redactors that settings and the command line know by name."""
