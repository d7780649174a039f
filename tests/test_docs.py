"""Every snippet in the manual runs, or is an excerpt of a file that another test runs."""

import json
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import jsonschema
import pytest

import agent_capture
from tests.support import runs
from tests.support.pipeline import Pipeline

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^(?:<!-- file: (\S+) -->\s*\n)?```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
SCHEMA = json.loads((ROOT / "docs/record.schema.json").read_text())


def blocks(wanted):
    return [
        pytest.param(source, code, id=f"{page.name}-{number}")
        for page in PAGES
        for number, (source, language, code) in enumerate(BLOCK.findall(page.read_text()), 1)
        if wanted(source, language)
    ]


@pytest.mark.parametrize(("source", "code"), blocks(lambda source, language: language == "python" and not source))
def test_a_snippet_runs(source, code, tmp_path):
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(("source", "code"), blocks(lambda source, language: source))
def test_an_excerpt_is_in_its_file(source, code):
    text = (ROOT / source).read_text()
    assert any(textwrap.indent(code, " " * depth) in text for depth in range(0, 13, 2))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)(?:#([^)]+))?\)", BLOCK.sub("", page.read_text())):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.+)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []


def test_the_api_page_names_every_export():
    page = (ROOT / "docs/api.md").read_text()
    assert [name for name in agent_capture.__all__ if f"`{name}" not in page] == ["__version__"]
    assert all(getattr(agent_capture, name) is not None for name in agent_capture.__all__)


@pytest.mark.parametrize("redactor", [None, runs.keep_all])
def test_records_follow_the_schema(redactor):
    pipeline = Pipeline(redactor=redactor, limits=agent_capture.Limits(max_record_bytes=4000))
    runs.run(pipeline.tracer())
    runs.run(pipeline.tracer(), question="long " * 2000, error=ValueError("no"))
    records = pipeline.records()
    assert len(records) == 2
    for record in records:
        jsonschema.validate(record.to_json(), SCHEMA)
        jsonschema.validate(record.to_log_body(), SCHEMA)


def test_the_documented_record_is_valid_and_the_schema_refuses_content_in_an_omitted_one():
    example = json.loads(BLOCK.search((ROOT / "docs/record-format.md").read_text())[3])
    jsonschema.validate(example, SCHEMA)
    assert agent_capture.CaptureRecord.from_json(example).to_json() == example
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({**example, "content": "omitted"}, SCHEMA)
