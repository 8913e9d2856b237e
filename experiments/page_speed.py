"""Time the map page in headless Chromium, as a ratio to a bare plotly scatter of the same points.

python -m experiments.page_speed [--points 100000] [--repeats 2]

It needs playwright and Chromium. The points, sequences and neighbours are made up, since no kernel
runs in the page. Each time ends when the browser has drawn the result.
"""

import argparse
import shutil
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import plotly.graph_objects as go
from playwright.sync_api import sync_playwright
from scipy.spatial import KDTree

from mask_torch.plots.page.neighbors import Neighbors
from mask_torch.plots.page.render import render_page
from mask_torch.plots.page.steps import Steps

_TIMED = """async (n) => {
    const map = document.getElementById("map"), query = document.getElementById("query");
    const find = (value, shiftKey) => {
        query.value = value;
        query.oninput();
        query.onkeydown({ key: "Enter", shiftKey });
    };
    const start = performance.now();
    await (%s);
    await new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)));
    return (performance.now() - start) / 1000;
}"""
_ZOOM = "Plotly.relayout(map, { 'xaxis.range': [-40 - n, 40 + n] })"
_ACTIONS = {  # on the page, and the nearest thing on the bare scatter
    "zoom": (_ZOOM, _ZOOM),
    "find a point and show its neighbours": (
        "find(`s${500 + n}`, false)",
        "Plotly.restyle(map, { selectedpoints: [[n]] }, [0])",
    ),
    "select a tenth of the points": (
        "find(`label=${n}`, true)",
        "Plotly.restyle(map, { selectedpoints: "
        "map.data.map((trace, k) => (k === n ? Array.from(trace.x, (_, i) => i) : [])) })",
    ),
}


def pages(size: int) -> tuple[str, str]:
    """Ten classes of random walks with 50 steps and 3 channels."""
    rng = np.random.default_rng(0)
    labels = np.arange(size) % 10
    points = (rng.uniform(-30, 30, (10, 2))[labels] + 3 * rng.normal(size=(size, 2))).round(3)
    page = render_page(
        points.astype(np.float32),
        ids=[f"s{i}" for i in range(size)],
        steps=Steps(list(rng.normal(size=(size, 50, 3)).cumsum(axis=1)), "xyz"),
        columns={"label": labels},
        neighbors=Neighbors(*KDTree(points).query(points, range(2, 12))),
    )
    classes = [points[labels == label].T.tolist() for label in range(10)]
    bare = go.Figure([go.Scattergl(x=x, y=y, mode="markers", marker_size=3.5) for x, y in classes])
    ready = "document.body.dataset.ready = 'true'"
    return page, bare.to_html(div_id="map", post_script=ready, default_width="57%")


def measure(browser: Any, path: Path, side: int, repeats: int) -> dict[str, float]:
    tab = browser.new_page(viewport={"width": 1280, "height": 760})
    tab.set_default_timeout(300_000)
    start = time.perf_counter()
    tab.goto(path.as_uri())
    tab.wait_for_selector("body[data-ready]", state="attached")
    tab.evaluate(_TIMED % "null", 0)
    seconds = {"open": time.perf_counter() - start}
    for name, scripts in _ACTIONS.items():
        seconds[name] = min(tab.evaluate(_TIMED % scripts[side], n) for n in range(repeats))
    tab.close()
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=2)
    args = parser.parse_args()
    texts, times = pages(args.points), []
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for side, text in enumerate(texts):
            path = Path(folder, f"{side}.html")
            path.write_text(text, encoding="utf-8")
            times.append(measure(browser, path, side, args.repeats))
    print(f"| {args.points:,} points | the page | a bare scatter | ratio |\n|" + " --- |" * 4)
    page, bare = (len(text) / 1e6 for text in texts)
    print(f"| size | {page:.0f} MB | {bare:.0f} MB | {page / bare:.1f} |")
    for name in times[0]:
        page, bare = (own[name] for own in times)
        print(f"| {name} | {page:.2f} s | {bare:.2f} s | {page / bare:.1f} |")


if __name__ == "__main__":
    main()
