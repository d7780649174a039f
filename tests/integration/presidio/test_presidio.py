import json
import logging
import os
import runpy
import socket
import sys
from pathlib import Path

import pytest

import agent_capture
from agent_capture.redactors import Presidio, chain, mask
from tests.redactors.samples import record
from tests.support.pipeline import Pipeline

MODEL = os.environ["SPACY_MODEL"]


@pytest.fixture(scope="module", autouse=True)
def no_network():
    attempts = []

    def refuse(*arguments, **_):
        attempts.append(arguments)
        raise OSError("no network")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(socket, "getaddrinfo", refuse)
        patch.setattr(socket.socket, "connect", refuse)
        yield
    assert not attempts


@pytest.fixture(scope="module")
def presidio(no_network):
    return Presidio(MODEL)


def test_a_name_has_one_placeholder_in_all_parts(presidio):
    masked = presidio(
        record(
            "My name is Sarah Johnson and I live in Chicago. Order 48213 cost $59.99 on 2024-03-05.",
            "Thank you, Sarah Johnson.",
            {"query": "Sarah Johnson", "limit": 5},
        )
    )
    assert (
        masked.input_text == "My name is <PERSON_1> and I live in <LOCATION_1>. Order 48213 cost $59.99 on 2024-03-05."
    )
    assert masked.output_text == "Thank you, <PERSON_1>."
    assert masked.tool_calls[0].arguments == {"query": "<PERSON_1>", "limit": 5}


def test_streets_and_personal_fields_are_masked(presidio):
    masked = presidio(record("Ship it to 742 Evergreen Terrace, Apt 4B please.", result={"firstName": "xiomara"}))
    assert masked.input_text == "Ship it to <LOCATION_1> please."
    assert "xiomara" not in str(masked.to_json())


def test_ordinary_keys_keep_their_names(presidio):
    fields = dict.fromkeys(
        ("sku", "Sku", "eta", "carrier", "max", "orderId", "Georgia", "lat", "email", "Qty", "uri"), 1
    )
    result = {"row": fields, "text": json.dumps(fields), "Sarah Johnson": 2}
    masked = presidio(record("I am Max Miller.", result=result)).tool_calls[0].result
    assert list(masked) == ["row", "text", "<PERSON_2>"]
    assert masked["row"] == json.loads(masked["text"]) == fields


def test_a_long_text_is_read_whole(presidio):
    text = ("the parcel is late again " * 900)[:19_980] + ". I spoke to Sarah Johnson. Later I met David Miller."
    assert presidio.text(text).endswith("I spoke to <PERSON_1>. Later I met <PERSON_2>.")


def test_placeholders_of_an_earlier_redactor_stay(presidio):
    masked = chain(mask, presidio)(record("Please write to sarah@example.com and ask for David Miller."))
    assert masked.input_text == "Please write to <EMAIL_1> and ask for <PERSON_1>."


def test_other_entities_and_options_of_mask():
    redactor = Presidio(MODEL, entities=["PERSON", "NRP"], allow=["David Miller"], keys=["dob"])
    text = "Sarah Johnson and David Miller are Canadian (dob=1990-01-02)"
    assert redactor.text(text) == "<PERSON_1> and David Miller are <NRP_1> (dob=<SECRET_1>)"


def test_an_analyzer_of_your_own(presidio):
    redactor = Presidio(analyzer=presidio._analyzer, entities="LOCATION")
    assert redactor.text("Sarah Johnson lives in Chicago.") == "Sarah Johnson lives in <LOCATION_1>."


def test_a_missing_model_is_named_and_not_downloaded():
    with pytest.raises(ValueError, match="'en_core_web_lg' is not installed"):
        Presidio()


def test_an_unknown_entity_is_refused(presidio):
    with pytest.raises(ValueError, match=r"entities must be some of .*PERSON"):
        Presidio(analyzer=presidio._analyzer, entities=["PERSONS"])


def test_a_run_leaves_without_names_even_in_debug_logs(presidio, caplog):
    caplog.set_level(logging.DEBUG)
    pipeline = Pipeline(redactor=presidio)
    with agent_capture.invocation(
        "support", input="I am Sarah Johnson of 742 Evergreen Terrace.", tracer_provider=pipeline.tracer_provider
    ):
        pass
    assert [each.input_text for each in pipeline.records()] == ["I am <PERSON_1> of <LOCATION_1>."]
    pipeline.assert_no_leak("Johnson", "Evergreen")
    assert "johnson" not in caplog.text.lower() and "evergreen" not in caplog.text.lower()


def test_the_example_prints_what_it_says(monkeypatch, capsys):
    example = Path(__file__).parents[3] / "examples" / "presidio_redactor.py"
    monkeypatch.setattr(sys, "argv", ["", MODEL])
    runpy.run_path(str(example))
    assert "# " + capsys.readouterr().out == example.read_text().splitlines(keepends=True)[-1]
