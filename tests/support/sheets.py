"""Labels files and workbooks to read."""

from openpyxl import Workbook

from sonoeye_training.datasets.layouts import load

CLEAN = """path,patient_id,eye,age,findings,split
a/1.png,007,right,61.5,retinal_detachment;silicone_oil,train
a/2.png,8,left,,normal,val
"""


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def loaded(folder, text):
    touch(folder, *(f"a/{number}.png" for number in (1, 2, 4, 5)))
    (folder / "labels.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return load(folder).samples


def workbook(rows):
    book = Workbook()
    for row in rows:
        book.active.append(row)
    return book
