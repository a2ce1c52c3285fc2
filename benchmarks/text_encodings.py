"""Compare encoding detectors on short tables with few non-ASCII characters.

    python benchmarks/text_encodings.py

It compares those that are installed of chardet, charset-normalizer, faust-cchardet and
chardetng-py, each given the whole file, with ite_core's use of chardet.
Each file has 3 or 200 rows of numbers, and one or all of a language's words.
"""

# ruff: noqa: RUF001
import importlib.util
from collections import Counter
from collections.abc import Iterator
from itertools import product

import numpy as np

from ite_core.tables.encoding import detect_encoding

WORDS = {
    "cp1252": [
        ["Müller", "männlich", "Größe", "Köln", "Müller £5"],
        ["Décédé", "Témoin", "Âge", "François"],
        ["Niño", "Sí", "Muñoz", "Varón"],
        ["Não", "Óbito", "João", "Intervenção"],
        ["Søren", "Malmö", "Århus", "Kvinna på"],
        ["£1200", "356 €", "µmol/L", "37 °C", "kg/m²", "5 ± 2", "50–55"],
        ["5 µg", "1\u00a0200\u00a0€", "O’Brien", "“late”", "1½", "10³/µL", "–", "¥900", "5 à 9"],
        ["José", "Zoë", "García", "Björk", "Peña", "Renée", "Weiß", "café", "naïve", "Città"],
    ],
    "cp1250": [
        ["Mężczyzna", "Łódź", "Żyje", "Kraków śr"],
        ["Muž", "Žena", "Léčba", "Dvořák"],
        ["Nő", "Férfi", "Győr", "Kezelés"],
    ],
    "cp1251": [["Мужской", "Женский", "Да", "Плацебо"]],
    "cp1253": [["Άνδρας", "Γυναίκα", "Ναι"]],
    "cp1254": [["Kadın", "Hayır", "İlaç", "Yaş"]],
    "cp1255": [["זכר", "נקבה"]],
    "cp1256": [["ذكر", "أنثى"]],
    "cp1257": [["Vīrietis", "Mirė", "Šiaulių"]],
    "cp932": [["男性", "女性", "あり", "プラセボ"]],
    "gbk": [["男性", "女性", "对照组", "治疗组"]],
    "cp949": [["남성", "여성", "대조군"]],
    "mac-roman": [["Müller", "Décédé", "Niño"]],
}
HEADERS = ["id,n,x0,x1,y", "patient,name,age,weight,score"]


def iterate_detectors() -> Iterator[tuple[str, object]]:
    def import_if_installed(name):
        return importlib.util.find_spec(name) and importlib.import_module(name)

    yield "ite_core", lambda data: detect_encoding(data)[0]
    if chardet := import_if_installed("chardet"):
        yield "chardet", lambda data: chardet.detect(data)["encoding"]
        era = chardet.EncodingEra.MODERN_WEB
        yield "chardet, web era", lambda data: chardet.detect(data, encoding_era=era)["encoding"]
    if normalizer := import_if_installed("charset_normalizer"):
        yield "charset-normalizer", lambda data: normalizer.detect(data)["encoding"]
    if cchardet := import_if_installed("cchardet"):
        yield "faust-cchardet", lambda data: cchardet.detect(data)["encoding"]
    if chardetng := import_if_installed("chardetng_py"):
        yield "chardetng-py", lambda data: chardetng.detect(data, allow_utf8=True)


def generate_files() -> Iterator[tuple[str, str, bytes]]:
    """Yield (group name, text, encoded bytes) for each test file."""
    rng = np.random.default_rng(0)
    for encoding, languages in WORDS.items():
        for words, header, row_count in product(languages, HEADERS, (3, 200)):
            for cells in [*([word] + ["Smith"] * row_count for word in words), words * row_count]:
                numbers = rng.normal(60, 9, (row_count, 3)).round(1)
                lines = [f"{n},{cells[n]},{a},{b},{c}" for n, (a, b, c) in enumerate(numbers)]
                text = "\r\n".join([header, *lines])
                group = encoding if encoding in ("cp1252", "cp1250") else "other"
                yield group, text, text.encode(encoding)
                for unicode_encoding in ("utf-8", "utf-8-sig", "utf-16"):
                    yield unicode_encoding, text, text.encode(unicode_encoding)


def main() -> None:
    cases = list(generate_files())
    totals = Counter(group for group, _, _ in cases)
    for name, detect in iterate_detectors():
        correct_counts: Counter[str] = Counter()
        for group, text, data in cases:
            try:
                correct_counts[group] += data.decode(detect(data)).removeprefix("\ufeff") == text
            except LookupError, TypeError, UnicodeError:
                continue
        print(
            f"{name:20}", *(f"{group} {correct_counts[group]}/{n}" for group, n in totals.items())
        )


if __name__ == "__main__":
    main()
