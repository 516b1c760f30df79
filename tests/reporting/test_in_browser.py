import shutil

import pytest

import diffstate as ds
from tests.helpers import HOSTILE, STIM, make_cells, make_hostile_cells

playwright = pytest.importorskip("playwright.sync_api")
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a report, and afterwards checks that the page neither complained nor asked for anything."""
    page, complaints, requests, path = browser.new_page(), [], [], tmp_path / "report.html"
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", complaints.append)
    page.on("request", lambda request: requests.append(request.url))

    def opened(result, **options):
        ds.report(result, path, **options)
        page.goto(path.as_uri())
        return page

    yield opened
    page.close()
    assert (complaints, requests) == ([], [path.as_uri()])


def genes(page):
    return page.locator("#hits tbody td:first-child").all_inner_texts()


def test_search_sort_and_gene_choice(show, cells):
    result = ds.compare(cells, **STIM)
    page, rows = show(result), result.table.query("cell_type == 'T'").nsmallest(20, "p_value")
    page.select_option("#cell-type", "T")
    assert genes(page) == list(rows["gene"])
    page.click("#hits th:has-text('log2 fold change')")
    assert genes(page)[0] == rows.nsmallest(1, "log2fc")["gene"].item()
    page.click("#hits th:has-text('log2 fold change')")
    assert genes(page)[0] == rows.nlargest(1, "log2fc")["gene"].item()
    page.fill("#search", "G0")
    assert genes(page) == ["g0"]
    page.click("#hits tbody tr")
    assert page.inner_text("#gene-name") == "g0 in T"
    points = page.locator("#gene circle title").all_text_contents()
    values = {level: [float(p.split()[-1]) for p in points if f"({level}," in p] for level in ("ctrl", "stim")}
    assert len(values["ctrl"]) == len(values["stim"]) == 4
    assert min(values["stim"]) > max(values["ctrl"]) + 1


def test_labels_stay_text(show):
    cells = make_hostile_cells()
    page = show(ds.compare(cells, **STIM), gene_sets={HOSTILE[0]: cells.var_names[:6]})
    assert set(page.locator("#cell-type option").all_text_contents()) == set(HOSTILE)
    page.locator("#overview a", has_text="</script>").click()
    assert page.inner_text("#gene-name").endswith(HOSTILE[0])
    assert "$g^$<i>" in genes(page)
    assert HOSTILE[0] in page.inner_text("#sets")
    assert page.locator("img").count() == 0


@pytest.mark.parametrize(
    "options",
    [
        {"condition": "age", "reference": None},
        {"reference": None, "contrasts": ["pairs", "joint(stim)"]},
        {"condition": "type", "reference": "B"},
        {"method": "ad-group"},
    ],
)
def test_every_kind_of_contrast_can_be_opened(show, options):
    page = show(ds.compare(make_cells(levels=("ctrl", "low", "high")), **STIM | options))
    for index in range(page.locator("#contrast option").count()):
        page.select_option("#contrast", index=index)
        assert page.inner_text("#direction")
        assert page.locator("#gene circle").count() >= 12
