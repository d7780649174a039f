import pytest

from agent_capture.core.names import is_given_name, is_name


@pytest.mark.parametrize("text", ["get_order", "Agent.run", "tools/call", "3d-render", "_step(1)", "a" * 150])
def test_names_from_source_code_pass_both_tests(text):
    assert is_name(text) and is_given_name(text)


@pytest.mark.parametrize("text", ["Order Support", "客服", "Équipe de vente"])
def test_a_few_words_are_a_name_only_where_a_developer_gives_one(text):
    assert not is_name(text) and is_given_name(text)


@pytest.mark.parametrize(
    "text", ["", "ann@example.com", "file:///home/ann/cv.pdf", "where is my last order", "why?", "a\nb", "a" * 200]
)
def test_prose_and_addresses_are_never_names(text):
    assert not is_name(text) and not is_given_name(text)


@pytest.mark.parametrize("text", ["4111111111111111", "123-45-6789", "10.0.0.1"])
def test_a_number_is_no_name(text):
    assert not is_name(text)
