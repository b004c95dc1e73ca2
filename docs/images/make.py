"""Remake the pictures in this folder: `python docs/images/make.py`. Needs Chromium on PATH."""

import sys
import tempfile
from io import BytesIO
from pathlib import Path

from PIL import Image

import bagwise as bw
from bagwise.datasets.digits import digit_bags
from bagwise.report import pages

HERE = Path(__file__).parent
sys.path.append(str(HERE.parents[1] / "tests"))
from browsing import chromium, opened  # noqa: E402
from tissue import spotted_slides  # noqa: E402


def save(browser, page, name, first, last):
    """The page from the top of the element `first` to the bottom of `last`, in 256 colours."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "page.html"
        path.write_text(page, encoding="utf-8")
        with opened(browser, path, device_scale_factor=1.5) as (tab, _):
            top, box = (tab.locator(part).first.bounding_box() for part in (first, last))
            start = max(top["y"] - 10, 0)
            height = box["y"] + box["height"] + 11 - start
            clip = {"x": 24, "y": start, "width": 1152, "height": height}
            shot = Image.open(BytesIO(tab.screenshot(full_page=True, clip=clip)))
    shot.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(HERE / name, optimize=True)


if __name__ == "__main__":
    digits, slides = digit_bags(), spotted_slides(count=48, side=100)
    result = bw.cross_validate(bw.BagClassifier(), digits.bags, digits.y, cv=5, return_models=True)
    model = bw.BagClassifier(random_state=0).fit(slides.bags[5:], slides.y[5:])
    unseen = bw.Dataset(slides.bags[1:4], coords=slides.coords[1:4])
    with chromium() as browser:
        save(browser, pages.demo_page(result, digits), "report.png", "body", "#curves")
        save(browser, pages.prediction_page(model, unseen), "heatmap.png", ".cards", ".cards")
