import io
from pathlib import Path

from pydicom import dcmread

from tests.support.scans import save
from tests.support.tools import need, run, tool

_PIXELMED = Path("/usr/share/java/pixelmed.jar")
_LIMITS = ("xpathExprOpLimit", "xpathExprGrpLimit", "xpathTotalOpLimit")


def dciodvfy_errors(path):
    """Debian's build predates Synthetic Data (0008,001C): that one line is exempt."""
    lines = run(tool("dciodvfy"), path, check=False).stderr.splitlines()
    assert lines
    return [line for line in lines if "Error" in line and "0x0008,0x001c" not in line]


def pixelmed_errors(reports, folder):
    """It checks the template only under the title 126000, so each is also given that title."""
    need(_PIXELMED.exists(), "PixelMed")
    retitled = [dcmread(io.BytesIO(data)) for data in reports]
    for title in (report.ConceptNameCodeSequence[0] for report in retitled):
        title.CodeValue, title.CodingSchemeDesignator = "126000", "DCM"
        title.CodeMeaning = "Imaging Measurement Report"
    paths = save([*reports, *retitled], folder)
    java = tool("java"), *(f"-Djdk.xml.{limit}=0" for limit in _LIMITS), "-cp", _PIXELMED
    output = run(*java, Path(__file__).with_name("ValidateReports.java"), *paths).stdout
    assert output.count("IOD validation complete") == len(paths)
    return [line for line in output.splitlines() if line.startswith("Error")]
