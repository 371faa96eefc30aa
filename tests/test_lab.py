from teachkit import lab


def test_lab_copies_what_is_missing_and_keeps_what_was_edited(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(lab, "PACKAGED", lab.CLONED)  # as if installed from a wheel
    folder = lab.prepare(None)
    start, second, *_ = sorted(folder.iterdir())
    start.write_text("mine")
    second.unlink()
    lab.prepare(None)
    assert (folder.name, start.name, start.read_text()) == ("teachkit-lessons", lab.START, "mine")
    assert second.read_bytes() == (lab.CLONED / second.name).read_bytes()
