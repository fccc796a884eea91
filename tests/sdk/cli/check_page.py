"""The report's page in headless Chromium, for `./dev test-page`."""

import shutil

import onnx
import pytest
from playwright.sync_api import sync_playwright

from tests.programs import ROOT
from tests.text_models import TextModel

HOSTILE = "</pre><img src=x onerror=alert(1)><script>alert(1)</script>"


@pytest.fixture
def open_report(smelt, tmp_path):
    program = shutil.which("chromium") or shutil.which("google-chrome")
    assert program, "install Chromium, as with: apt-get install chromium"
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=program).new_page(offline=True)
        events = []
        for event in ("request", "console", "dialog", "pageerror"):
            page.on(event, events.append)

        def open_for(model):
            smelt("compile", model, "-o", tmp_path / "bundle", "--report", tmp_path / "report.html")
            page.goto((tmp_path / "report.html").as_uri())
            return page

        yield open_for
        assert len(events) == 1, "the page may ask for nothing but itself"


def test_the_page_shows_every_section(open_report):
    page = open_report(ROOT / "tools/demo.onnxtxt")
    titles = ["Summary", "Operators", "Passes", "Arena over time", "Kernels"]
    assert page.locator("h2").all_text_contents() == titles
    assert max(bar.bounding_box()["height"] for bar in page.locator(".memory rect").all()) > 100
    card = page.locator(".kernel", has_text="MatMul").first
    assert card.locator("rect.heavy").first.bounding_box()["width"] > 50
    code = card.locator("details", has_text="Code of")
    assert not code.locator("pre").is_visible()
    code.locator("summary").click()
    assert "tile_f32" in code.locator("pre").inner_text()


def test_names_stay_text(open_report, tmp_path):
    model = TextModel("g (float[N] x) => (float[N] y) { y = Exp(x) }").proto
    model.graph.node[0].name = HOSTILE
    onnx.save(model, tmp_path / "model.onnx")
    page = open_report(tmp_path / "model.onnx")
    assert page.locator("img, script").count() == 0
    assert HOSTILE in page.locator(".kernel pre").first.text_content()


def test_ten_thousand_nodes_make_a_small_page(open_report, tmp_path):
    layers = "".join(f"p{i} = MatMul(x{i}, w) x{i + 1} = Tanh(p{i}) " for i in range(5000))
    text = f"# weights: w\ng (float[N,4] x0, float[4,4] w) => (float[N,4] x5000) {{ {layers} }}"
    onnx.save(TextModel(text).proto, tmp_path / "model.onnx")
    page = open_report(tmp_path / "model.onnx")
    assert page.locator(".count").all_text_contents() == ["5000 steps"]
    assert page.locator("*").count() < 2000
