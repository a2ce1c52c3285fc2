import io
from dataclasses import replace

import docx

from ite_core.analysis import StudyAnalysis
from ite_core.cli.main import main
from ite_core.decision.population.economics import appraise
from ite_core.decision.study_results import AnalysisRequests, compute_study_results
from ite_core.reporting.sections.study import build_study_report
from ite_core.reporting.writers.word import render_docx


def read_table_cells(document):
    return [[[cell.text for cell in row.cells] for row in table.rows] for table in document.tables]


def test_docx_contains_every_table_and_escapes_text(case):
    trial = case()
    analysis, economics = StudyAnalysis(trial.model, trial.study), appraise(trial.model)
    results = compute_study_results(analysis, economics, requests=AnalysisRequests({"age": [60]}))
    report = build_study_report(trial.model, economics, results)
    document = docx.Document(io.BytesIO(render_docx(replace(report, title="<w:p>\x07 & co"))))
    tables = [
        section.table
        for chapter in report.chapters.values()
        for section in chapter
        if section.table is not None
    ]
    assert read_table_cells(document) == [
        [list(table.columns), *table.map(str).to_numpy().tolist()] for table in tables
    ]
    assert document.paragraphs[0].text == "<w:p> & co"
    assert any("age: Below 60" in row for table in read_table_cells(document) for row in table)


def test_report_command_selects_docx_by_extension(case, tmp_path):
    case().model.save(tmp_path / "m.ite")
    assert main(["report", str(tmp_path / "m.ite"), "--out", str(tmp_path / "report.docx")]) == 0
    assert ["Comparator", "Usual"] in read_table_cells(docx.Document(tmp_path / "report.docx"))[0]
