import pytest
from browsing import chromium, chromium_path, opened

TASKS = ["binary", "multiclass", "multilabel", "regression"]
PAGES = [
    *((kind, task) for kind in ("evaluation", "prediction") for task in TASKS),
    ("comparison", "binary"),
    ("comparison", "regression"),
    ("slides", "binary"),
    ("slides", "multiclass"),
    ("clustering", ""),
    ("demo", ""),
]
OVERFLOWING = """() => [...document.querySelectorAll('html, .panel')]
    .filter(box => box.scrollWidth > box.clientWidth + 1).map(box => box.className)"""
BROKEN_PICTURES = "[...document.images].filter(image => !image.naturalWidth).length"


@pytest.fixture(scope="module")
def browser():
    pytest.importorskip("playwright", reason="needs Playwright: pip install playwright")
    if not chromium_path():
        pytest.skip("needs Chromium or Chrome on PATH")
    with chromium() as running:
        yield running


@pytest.mark.parametrize(("kind", "task"), PAGES)
def test_a_page_stands_alone_keeps_markup_as_text_and_fits(browser, made, tmp_path, kind, task):
    path = tmp_path / "report.html"
    path.write_text(made.page(kind, task), encoding="utf-8")
    with opened(browser, path) as (tab, faults):
        assert tab.locator("script, u, #made, img[src='x.png']").count() == 0
        assert kind == "demo" or made.id in tab.inner_text("body")
        assert tab.evaluate(BROKEN_PICTURES) == 0
        for width, media in ((1200, "screen"), (375, "screen"), (688, "print")):
            tab.set_viewport_size({"width": width, "height": 800})
            tab.emulate_media(media=media)
            assert tab.evaluate(OVERFLOWING) == [], f"at {width} px"
            assert tab.is_visible("h1")
    assert faults == []


def test_a_request_would_be_noticed(browser, tmp_path):
    path = tmp_path / "page.html"
    path.write_text('<img src="beside.png">')
    with opened(browser, path) as (_, faults):
        assert (tmp_path / "beside.png").as_uri() in faults
