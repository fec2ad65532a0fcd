import json

from tests.support.sheets import workbook
from tests.support.tools import sonoeye


def lines(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_read_prints_a_line_a_row_and_the_phrases_that_cost_labels(tmp_path):
    sheet = tmp_path / "reports.csv"
    sheet.write_text(
        'id,Report\n1,"OD: retinal tear.\nOS: normal."\n2,PVD\n3,\n'
        "4,PVD. Dense Blutung.\n5,Blutung\n6,Amotio\n"
    )
    done = sonoeye("reports", "read", sheet, "--json")
    assert lines(done) == [
        {"eyes": {"right": ["retinal_tear"], "left": ["normal"]}},
        {"eyes": {"unknown": ["posterior_vitreous_detachment"]}},
        *[{"eyes": {}}] * 4,
    ]
    assert done.stderr.split()[-4:] == ["2", "blutung", "1", "amotio"]

    phrases = 'Blutung = "vitreous hemorrhage"\namotio = "retinal_detachment"'
    (tmp_path / "phrases.toml").write_text(phrases)
    assert sonoeye("reports", "read", sheet).stdout.splitlines()[-2:] == [
        "row 6  unknown: marked_vitreous_opacity",
        "row 7  unknown: retinal_detachment",
    ]
    (tmp_path / "phrases.toml").write_text('amotio = "ablatio"')
    refused = sonoeye("reports", "read", sheet, check=False)
    assert refused.returncode == 2
    assert "do not know 'ablatio'" in refused.stderr


def test_read_puts_a_workbooks_sections_together(tmp_path):
    rows = [
        ["三月"],
        ["檢查號", "超声所见", "超声提示"],
        [7, "玻璃体内见大量点状回声", "左眼玻璃体混浊"],
    ]
    workbook(rows).save(tmp_path / "ris.xlsx")
    done = sonoeye("reports", "read", tmp_path / "ris.xlsx", "--json")
    assert lines(done) == [{"eyes": {"left": ["marked_vitreous_opacity"]}}]
