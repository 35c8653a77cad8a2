import polars as pl
import pytest
from click.testing import CliRunner

from online_markov.cli import main
from tests import needs


@pytest.fixture(scope="session")
def make(tmp_path_factory):
    """Runs `report` on a log of these columns, and gives the page's path."""
    needs.extra("plot", "plotly")

    def make(columns, *options, name="feed.csv"):
        folder = tmp_path_factory.mktemp("report")
        pl.DataFrame(columns).write_csv(folder / name)
        arguments = ["report", str(folder / name), "--out", str(folder / "page.html"), *options]
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.stderr
        return folder / "page.html"

    return make
