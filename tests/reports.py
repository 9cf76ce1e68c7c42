"""Reports of notebooks that are made up on the spot."""

import nbformat
from bs4 import BeautifulSoup

from chla_helpers.cli import runner
from chla_helpers.cli.runner import write_report


def report_of(study, cells_by_name):
    """Runs one cell of code for each name, with `study` loaded, and gives the report's page."""
    start = f"import chla_helpers as ch\nstudy = ch.load_study({str(study.path)!r}, WORKSPACE)\n"
    with runner._kernel() as kernel:
        for name, code in cells_by_name.items():
            form = nbformat.v4.new_code_cell("", metadata={"tags": ["parameters"]})
            cell = nbformat.v4.new_code_cell(start + code)
            metadata = {"chla": {"heading": name}, "language_info": {"name": "python"}}
            metadata["kernelspec"] = {"name": "python3", "display_name": "", "language": "python"}
            notebook = nbformat.v4.new_notebook(cells=[form, cell], metadata=metadata)
            runner._execute(name, notebook, kernel, study, "")
    return BeautifulSoup(write_report(study, {}).read_text("utf-8"), "html.parser")
