import pytest

from streamdrift.config.folders import MonitorFiles
from streamdrift.errors import ConfigError


def write(path, name, window="every: 1h"):
    settings = f"kafka: {{bootstrap.servers: here}}\ninput: {{numeric: [x]}}\nwindow: {{{window}}}"
    path.write_text(f"name: {name}\n{settings}")
    return path


def problems(files):
    return {file.name: file.problem for file in files}


def test_a_folder_stands_for_the_visible_yaml_files_directly_in_it(tmp_path):
    (tmp_path / "archive").mkdir()
    for file in ("b.yml", "a.yaml", ".c.yaml", "d.yaml.bak", "archive/e.yaml"):
        write(tmp_path / file, file.strip(".")[0])
    files = MonitorFiles([tmp_path])
    assert problems(files) == {"a": None, "b": None}
    assert not files.alone


def test_a_folder_without_monitors_and_a_wrong_file_by_itself_are_errors(tmp_path):
    with pytest.raises(ConfigError, match="holds no monitor file"):
        MonitorFiles([tmp_path])
    with pytest.raises(ConfigError, match="unknown key 'evry'"):
        MonitorFiles([write(tmp_path / "a.yaml", "a", "evry: 1h")])


def test_a_wrong_file_still_gives_its_name_and_brokers_and_can_be_mended(tmp_path):
    write(tmp_path / "a.yaml", "loans", "evry: 1h")
    (tmp_path / "b.yaml").write_bytes(b"\xff\x00")
    files = MonitorFiles([tmp_path])
    assert (files[0].name, files[0].address.kafka) == ("loans", {"bootstrap.servers": "here"})
    assert (files[1].name, files[1].address) == (str(tmp_path / "b.yaml"), None)
    for file in files:
        with pytest.raises(ConfigError):
            file.monitor()

    write(tmp_path / "b.yaml", "cards")
    assert files.reload(1).monitor().name == "cards"


@pytest.mark.parametrize("original", ["loans.yaml", "monitor.yaml"])
def test_a_copy_in_the_folder_does_not_displace_the_original_until_it_is_renamed(
    tmp_path, original
):
    write(tmp_path / original, "loans")
    copy = write(tmp_path / f"copy of {original}", "loans", "every: 5m")
    files = MonitorFiles([tmp_path])
    taken = f"{tmp_path / original} has a monitor named loans too. Rename one."
    assert problems(files) == {str(copy): taken, "loans": None}
    assert files.reload(0).problem == taken

    write(copy, "cards")
    files.reload(0)
    assert problems(files) == {"cards": None, "loans": None}
