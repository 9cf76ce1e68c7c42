"""Cells that are run again, in other orders, or after a change to the form."""

import builtins
from collections import defaultdict

import nbformat
import pandas as pd
import pytest
from matplotlib.text import Text
from notebook_code import notebook_path
from refresh_notebooks import failed_checks

import chla_helpers as ch

SMALL = {"epochs": 5, "pop_size": 20, "steps": 10, "runs": 2, "repeats": 2}


class Kernel(dict):
    """A notebook's names. It notes which cells write each, and which are read across cells."""

    def __init__(self, number):
        super().__init__(__builtins__=builtins)
        cells = nbformat.read(notebook_path(number), 4).cells[2:]
        self.cells = [cell.source for cell in cells if cell.cell_type == "code"]
        self.writers, self.shared, self.running = defaultdict(list), set(), None

    def __setitem__(self, name, value):
        self.writers[name].append(self.running)
        super().__setitem__(name, value)

    def __getitem__(self, name):
        value = super().__getitem__(name)
        if self.writers[name][-1:] != [self.running]:
            self.shared.add(name)
        return value

    def run(self, cells):
        for self.running in cells:
            exec(self.running, self)

    def cells_from(self, text):
        return self.cells[next(n for n, cell in enumerate(self.cells) if text in cell) :]


@pytest.fixture
def saved(demo, monkeypatch):
    """What the cells save, by name: a figure's words and caption, a table, or a model's hash."""
    found, load = {}, ch.load_study

    def show(_, result, name, caption="", dpi=0):
        if isinstance(result, pd.DataFrame):
            found[name] = caption, result.to_csv()
        else:
            words = result.findobj(Text)
            found[f"{name}.png"] = caption, [each.get_text() for each in words]

    def save(_, table, name):
        found[name] = table.to_csv()
        return pd.DataFrame(table)

    def save_model(_, model, name):
        found[f"{name}.json"] = model.hash
        return demo.path

    for method in (show, save, save_model):
        monkeypatch.setattr(type(demo.out), method.__name__, method)
    study = load("demo", demo.workspace).with_settings(training=SMALL)
    monkeypatch.setattr(ch, "load_study", lambda *_: study)
    return found


@pytest.mark.parametrize("number", range(1, 11))
@pytest.mark.long
def test_cells_run_again_backwards_save_the_same(number, saved, demo):
    def pages():
        return [path.read_bytes() for path in demo.out.folder.glob("status.html")]

    kernel = Kernel(number)
    kernel.run(kernel.cells)
    first, page = dict(saved), pages()
    kernel.run(reversed(kernel.cells))
    assert first and saved == first and pages() == page
    assert [name for name in kernel.shared if len(set(kernel.writers[name])) > 1] == []

    # After any change to the form, no later cell can use what was made before it.
    made = {
        name
        for name in kernel
        if kernel.writers[name][-1:] not in ([], *[[c] for c in kernel.cells[:2]])
    }
    kernel.run(['WORKSPACE = "elsewhere"', kernel.cells[1]])
    left = [name for name in made & set(kernel) if not callable(kernel[name])]
    assert [name for name in left if name == "X" or not (name.isupper() or name[0] == "_")] == []


@pytest.mark.long
def test_a_map_by_hand_keeps_its_own_date(saved):
    kernel = Kernel(7)
    kernel.run(kernel.cells)
    first = saved["07_one_scene.png"]
    another = kernel.cells_from("chosen = ")[0].replace(".iloc[0]", ".iloc[5]")
    kernel.run([another, kernel.cells_from("07_one_scene")[0]])
    assert saved["07_one_scene.png"] == first and kernel["scene"].date not in first[0]


@pytest.mark.long
def test_a_network_keeps_its_name_when_the_form_changes(saved):
    kernel = Kernel(4)
    kernel.run(kernel.cells)
    first = dict(saved)
    assert "ch.tensorflow()" in kernel.cells[1]  # before any work that a restart would lose
    kernel.run(
        ['OPTIMIZER, ACTIVATION = "OriginalPSO", "sigmoid"', *kernel.cells_from("trained = ")]
    )
    assert saved == first and "SAEO-BP.json" in saved


@pytest.mark.long
def test_a_bloom_keeps_its_threshold_and_each_change_its_own_file(saved):
    kernel = Kernel(8)
    kernel.run(kernel.cells)
    first = dict(saved)
    kernel.run(["BLOOM_THRESHOLD = 30", *kernel.cells_from("maps = ")])
    assert saved == first and "15 µg/L" in saved["08_extent"][0]
    compared = (kernel["changes"].shared_clear >= 0.2).sum()
    assert sum(name.startswith("08_change_") for name in saved) == compared > 1


@pytest.mark.long
def test_a_status_page_from_a_notebook_links_to_no_earlier_report(saved, demo):
    (demo.out.folder / "notebooks").mkdir(exist_ok=True)
    kernel = Kernel(9)
    kernel.run([kernel.cells[0], "BLOOM_THRESHOLD = 30", *kernel.cells[1:]])
    page = (demo.out.folder / "status.html").read_text("utf-8")
    assert "Chance of 30 or more" in page and "report.html" not in page


@pytest.mark.parametrize("number", range(1, 11))
def test_stored_outputs_hold_no_failed_check_and_no_widget(number):
    assert failed_checks(nbformat.read(notebook_path(number), 4)) == []
    assert "jupyter.widget" not in notebook_path(number).read_text("utf-8")


def test_a_failed_check_is_noticed():
    printed = nbformat.v4.new_output("stream", text="Same as the package: False\n")
    cell = nbformat.v4.new_code_cell(outputs=[printed])
    assert failed_checks(nbformat.v4.new_notebook(cells=[cell])) == [0]
