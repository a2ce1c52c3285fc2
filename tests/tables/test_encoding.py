import pandas as pd
import pyreadstat
import pytest

from ite_core import read_table


@pytest.mark.parametrize("row_count", [2, 300, 20_000])
@pytest.mark.parametrize(
    ("word", "encoding"),
    [
        ("Müller", "cp1252"),
        ("Décédé", "cp1252"),
        ("Müller £5", "cp1252"),
        ("5 µg", "cp1252"),
        ("Łódź", "utf-16-le"),
        ("é", "utf-8"),
    ],
)
def test_single_non_ascii_word_in_last_row_is_decoded(word, encoding, row_count):
    text = "id,n,x0\n" + "1,Smith,0.5\n" * row_count + f"2,{word},1.5\n"
    table = read_table(text.encode(encoding))
    assert table.n.iloc[-1] == word
    assert ("notices" in table.attrs) == encoding.startswith("cp")


@pytest.mark.parametrize(
    ("word", "encoding"),
    [
        ("Мужской", "cp1251"),
        ("Γυναίκα", "cp1253"),
        ("Kadın", "cp1254"),  # noqa: RUF001
        ("プラセボ", "cp932"),
    ],
)
def test_column_in_other_code_page_is_decoded(word, encoding):
    table = read_table(("id,n,x0\n" + f"1,{word},0.5\n" * 300).encode(encoding))
    assert set(table.n) == {word}


@pytest.mark.parametrize(
    "data",
    [
        "n,x\nMüller,1\n".encode() + "Smith,£5\n".encode("cp1252"),
        "n,x\nMężczyzna,1\n".encode("cp1250"),
    ],
    ids=["mixed", "cp1250"],
)
def test_unsupported_encoding_gives_notice(data):
    assert "save the file as UTF-8" in read_table(data).attrs["notices"][0]


@pytest.mark.parametrize("encoded_name", [b"M\xfcller ", "Müller".encode()])
def test_transport_file_encoding_is_detected(tmp_path, encoded_name):
    pyreadstat.write_xport(pd.DataFrame({"n": ["Mueller", "Smith"]}), tmp_path / "a.xpt")
    data = (tmp_path / "a.xpt").read_bytes().replace(b"Mueller", encoded_name)
    assert read_table(data, name="a.xpt").n.tolist() == ["Müller", "Smith"]
