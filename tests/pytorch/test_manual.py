"""The pages whose examples need PyTorch."""

import pytest

from tests.support.manual import PAGES, examples_in, needs_torch, run_examples


@pytest.mark.parametrize(
    "page", [page for page in PAGES if needs_torch(page.read_text())], ids=lambda page: page.name
)
def test_the_examples_run_and_print_what_they_say(page, server, tmp_path):
    run_examples(page, examples_in(page), server, tmp_path)
