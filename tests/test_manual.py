"""The manual says what the code does. The tests of the HTTP door run its curl commands."""

import re

import numpy as np
import pytest

from docs import generate_api, generate_coverage
from tests.support.forking import ForkedServer
from tests.support.manual import PAGES, ROOT, examples_in, needs_torch, run_examples


@pytest.fixture(scope="module")
def server():
    """One of its own, since examples leave names in the store."""
    with ForkedServer() as started:
        yield started


# The tests of the cluster run its page, since they have one.
@pytest.mark.parametrize(
    "page", [x for x in PAGES if examples_in(x) and x.stem != "cluster"], ids=lambda page: page.name
)
def test_the_examples_run_and_print_what_they_say(page, server, tmp_path):
    examples = [example for example in examples_in(page) if not needs_torch(example[0])]
    run_examples(page, examples, server, tmp_path)


@pytest.mark.parametrize("source", ["print(1 + 1)  # 3\n", ">>> 1 + 1\n3\n"])
def test_an_example_that_is_wrong_fails(source, server, tmp_path):
    with pytest.raises(AssertionError):
        run_examples(PAGES[0], [(source, 0)], server, tmp_path)


def test_the_api_reference_is_current():
    assert (ROOT / "docs/api.md").read_text() == generate_api.page() + "\n", "run `make docs`"


def test_links_lead_to_files():
    links = [
        (page, target)
        for page in PAGES
        for target in re.findall(r"\]\((?!https?:)([\w./-]+)[#)]", page.read_text())
    ]
    assert links
    assert [link for link in links if not (link[0].parent / link[1]).exists()] == []


@pytest.mark.skipif(not np.__version__.startswith("2.4."), reason="the table is of that release")
def test_the_table_of_coverage_is_current():
    assert generate_coverage.PAGE.read_text() == generate_coverage.page(), "run `make docs`"
