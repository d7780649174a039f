"""`Presidio`: all that `Mask` finds, and names and addresses in prose too. It needs the `presidio` extra."""

from __future__ import annotations

import importlib
from collections.abc import Iterable, Iterator
from typing import Any

from agent_capture.composing import text_set
from agent_capture.redactors.masking import Find
from agent_capture.redactors.masking.leaves import Leaves
from agent_capture.redactors.masks import Mask

# Models find towns, but seldom a street with its number.
_STREET = (
    r"\b[0-9]{1,6}[A-Za-z]? (?:[A-Z0-9][\w.'-]{0,24} ){1,4}"
    r"(?:Street|St|Avenue|Ave|Road|Rd|Boulevard|Blvd|Lane|Ln|Drive|Dr|Court|Ct|Place|Pl|Square|Terrace|Way|Parkway)\b"
    r"(?:\.?,? (?:Apt\.?|Suite|Unit|Flat) #?\w{1,6})?"
)
# spaCy refuses long texts, and takes much memory before that.
_CHUNK = 20_000
_OVERLAP = 200


class Presidio(Mask):
    """A `Mask` that also asks Microsoft Presidio. The model is loaded here, and nothing is ever downloaded.

    Args:
        model: An installed spaCy model's name, or its directory.
        entities: Presidio's names of what to mask. They become the placeholders' names.
        score_threshold: Presidio's least confidence, from 0 to 1.
        analyzer: Your own `AnalyzerEngine`, in place of `model`. Its first language is used.
        options: Those of `Mask`.
    """

    def __init__(
        self,
        model: str = "en_core_web_lg",
        *,
        entities: Iterable[str] = ("PERSON", "LOCATION"),
        score_threshold: float = 0.4,
        analyzer: Any = None,
        **options: Any,
    ) -> None:
        self._entities = sorted(text_set("entities", entities))
        super().__init__(**options)
        if not 0 <= score_threshold <= 1:
            raise ValueError(f"score_threshold must be from 0 to 1, not {score_threshold}")
        self._threshold = score_threshold
        self._analyzer = analyzer or _offline_analyzer(model)
        self._language = self._analyzer.supported_languages[0]
        known = sorted(self._analyzer.get_supported_entities(self._language))
        if not self._entities or not set(self._entities).issubset(known):
            raise ValueError(f"entities must be some of {', '.join(known)}")

    def _find(self, leaves: Leaves) -> list[Find]:
        # A model of language takes a field's name for a person's or a place's.
        return [*super()._find(leaves), *leaves.found_by(self._analyze, in_field_names=False)]

    def _analyze(self, text: str) -> Iterator[Find]:
        for offset in range(0, len(text), _CHUNK):
            chunk = text[offset : offset + _CHUNK + _OVERLAP]
            for found in self._analyzer.analyze(
                chunk, language=self._language, entities=self._entities, score_threshold=self._threshold
            ):
                yield offset + found.start, offset + found.end, found.entity_type


def _offline_analyzer(model: str) -> Any:
    """Return an `AnalyzerEngine` for an installed spaCy model, set up so that it downloads nothing."""
    try:
        presidio = importlib.import_module("presidio_analyzer")
    except ImportError as error:
        raise ImportError("Presidio needs the extra: install 'otel-agent-capture[presidio]'") from error
    try:
        # Presidio itself would download a missing model. Sentence structure is slow, and not needed.
        nlp = importlib.import_module("spacy").load(model, exclude=["parser"])
    except OSError as error:
        raise ValueError(f"the spaCy model {model!r} is not installed: python -m spacy download {model}") from error
    engine = presidio.nlp_engine.SpacyNlpEngine(
        [{"lang_code": nlp.lang, "model_name": model}], _ner_configuration(presidio)
    )
    engine.nlp = {nlp.lang: nlp}
    streets = presidio.PatternRecognizer(
        "LOCATION",
        supported_language=nlp.lang,
        patterns=[presidio.Pattern("street", _STREET, 0.6)],
        global_regex_flags=0,
    )
    # The other stock recognizers repeat what `Mask` does, and the one for e-mail downloads a list of domains.
    registry = presidio.RecognizerRegistry([streets], supported_languages=[nlp.lang])
    registry.add_nlp_recognizer(engine)
    return presidio.AnalyzerEngine(registry, engine, supported_languages=[nlp.lang])


def _ner_configuration(presidio: Any) -> Any:
    """Return Presidio's own defaults for spaCy, which map labels such as `FAC` to entities."""
    settings = presidio.nlp_engine.NlpEngineProvider().nlp_configuration["ner_model_configuration"]
    return presidio.nlp_engine.NerModelConfiguration.from_dict(settings)
