import pytest
from click.testing import CliRunner

from shardline.cli.main import main


@pytest.mark.parametrize(
    "command",
    [
        "split reading site=north site=south --shards 8",
        "load reading a.csv --set site=north --set site=south",
        "init a.csv --set site=north --set site=south",
        "plan --set site=north --set site=south",
    ],
)
def test_a_field_that_is_given_twice_is_refused_by_name(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(main, command)
    assert result.exit_code == 2
    assert "site is given twice" in result.stderr
