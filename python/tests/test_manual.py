import pytest
from manual import follow
from nodes import ROOT


@pytest.mark.parametrize("page", ["python.md", "how-to/astronomy-python.md"])
def test_a_page_runs_as_it_is_written(page):
    follow(ROOT / "docs" / page)
