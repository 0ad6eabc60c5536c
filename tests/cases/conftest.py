import pytest

from upliftrec.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        with pytest.raises(SystemExit) as stop:
            main(line.split())
        errors = capsys.readouterr().err
        assert stop.value.code == status, errors
        return errors

    return run
