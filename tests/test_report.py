"""The HTML report and the notebook summary, read as a browser would read them."""

import base64
import re
import subprocess
import sys
import tracemalloc
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn import metrics
from sklearn.datasets import load_iris

from consensa import BlendClassifier, BlendRegressor, EnsembleClassifier, InputError, report
from consensa.panel import Sparse

HOSTILE = ["<script>alert(1)</script>", r"$\frac{$ & co", '"><img src=//x>', "{{7*7}}", "模型\x01"]


class Page(HTMLParser):
    """The tags, and by section the text and the cells of each table line."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.text, self.lines = [], {}, {}
        self._section, self._cell = "top", None
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        attrs = dict(attrs)
        self.tags.append((tag, attrs))
        self._section = attrs.get("id", self._section)
        if tag == "tr":
            self.lines.setdefault(self._section, []).append([])
        elif tag in ("td", "th"):
            self._cell = self.lines[self._section][-1]
            self._cell.append("")

    def handle_endtag(self, tag):
        if tag in ("td", "th"):
            self._cell = None

    def handle_data(self, data):
        self.text[self._section] = self.text.get(self._section, "") + data
        if self._cell is not None:
            self._cell[-1] += data

    def table(self, section):
        return {name: cells for name, *cells in self.lines[section][1:]}

    def picture_text(self):
        """Parsing also proves that each picture is well-formed SVG."""
        sources = [attrs["src"].partition(",")[2] for tag, attrs in self.tags if tag == "img"]
        roots = [ElementTree.fromstring(base64.b64decode(source)) for source in sources]
        return {node.text for root in roots for node in root.iterfind(".//{*}text")}


@pytest.fixture
def render(tmp_path):
    def render(blend, predictions, y=None):
        path = blend.report(predictions, y, path=tmp_path / "report.html")
        return Page(path.read_text(encoding="utf-8"))

    return render


def numbers(seed, rows=1200, names="abcd"):
    rng = np.random.default_rng(seed)
    y = rng.normal(50, 10, rows)
    return {name: y + rng.normal(0, 2 + k / 2, rows) for k, name in enumerate(names)}, y


def probabilities(seed, rows=1200, names="abc", classes=3):
    rng = np.random.default_rng(seed)
    y = rng.integers(classes, size=rows)
    noise = rng.normal(size=(len(names), rows, classes))
    return dict(zip(names, softmax(1.5 * (1.5 * np.eye(classes)[y] + noise), 2), strict=True)), y


def figure(cell):
    return float(cell.rstrip("%").replace(",", "")) / (100 if cell.endswith("%") else 1)


def test_a_broken_member_leads_the_verdict(render):
    blend = BlendRegressor().fit(*numbers(0))
    outputs, y = numbers(1)
    outputs["a"][700:] = 3.0
    page = render(blend, outputs, y)
    assert list(page.text)[:4] == ["top", "verdict", "performance", "members"]
    assert (
        page.text["verdict"]
        .strip()
        .startswith("The blend is healthy. One of 4 members is excluded.")
    )
    assert re.search(r"a is excluded: .*\(since row 70\d\)", page.text["verdict"])
    assert "the blend did better than its best member, b" in page.text["verdict"]
    assert re.fullmatch(r"7[0-2]\d to the end", page.lines["episodes"][1][2])
    band = next(
        attrs for tag, attrs in page.tags if (tag, attrs.get("class")) == ("rect", "excluded")
    )
    assert int(band["x"]) / 240 == pytest.approx(700 / 1200, abs=0.03)
    assert int(band["x"]) + int(band["width"]) == 240


def test_shares_and_coverage_match_explain(render):
    blend = BlendRegressor().fit(*numbers(0))
    outputs, _ = numbers(1)
    outputs["c"][300:600] = np.nan
    page = render(blend, outputs)
    shares = blend.explain(pd.DataFrame(outputs)).groupby("member")["share"].mean()
    for name, (status, share, _, answered, *_) in page.table("members").items():
        assert figure(share) == pytest.approx(shares[name], abs=0.0006)
        assert (status, answered) == ("healthy", "75.0%" if name == "c" else "100.0%")
    assert "healthy again: c" in page.text["verdict"]


def test_class_scores_agree_with_scikit_learn_and_skip_missing_labels(render):
    blend = BlendClassifier().fit(*probabilities(0))
    outputs, y = probabilities(1)
    table = render(blend, outputs, np.where(np.arange(1200) < 1000, y, np.nan)).table("scores")
    average = np.mean(list(outputs.values()), axis=0)
    for name, proba in (
        outputs | {"Blend": blend.predict_proba(outputs), "Plain average": average}
    ).items():
        proba, truth = proba[:1000] / proba[:1000].sum(1, keepdims=True), y[:1000]
        brier = np.square(proba - np.eye(3)[truth]).sum(axis=1).mean()
        error = metrics.zero_one_loss(truth, proba.argmax(1))
        expected = [1000, metrics.log_loss(truth, proba), brier, error]
        assert list(map(figure, table[name])) == pytest.approx(expected, rel=0.005)


def test_a_member_is_compared_on_the_rows_that_it_answered(render):
    blend = BlendRegressor(self_correct=False).fit(*numbers(0))
    outputs, y = numbers(1)
    outputs["a"][800:] = np.nan
    page = render(blend, outputs, y)
    ours = metrics.root_mean_squared_error(y[:800], blend.predict(outputs)[:800])
    theirs = metrics.root_mean_squared_error(y[:800], outputs["a"][:800])
    assert f"RMSE {ours:.4g} against {theirs:.4g}, on the 800 labelled rows" in page.text["verdict"]
    assert (
        page.table("scores")["a"][2]
        == f"{metrics.mean_absolute_error(y[:800], outputs['a'][:800]):.4g}"
    )
    assert "Health was not judged" in page.text["verdict"]


@pytest.mark.parametrize(
    ("method", "outcome"), [("mean", "did worse than"), ("best", "was level with")]
)
def test_the_verdict_admits_when_blending_does_not_help(render, method, outcome):
    outputs, y = numbers(0)
    outputs["a"] = y + (outputs["a"] - y) / 10
    verdict = render(BlendRegressor(method).fit(outputs, y), outputs, y).text["verdict"]
    assert f"the blend {outcome} its best member, a" in verdict
    assert "fitted on these rows" in verdict


def test_agreement_finds_the_copies_and_the_loner(render):
    outputs, _ = probabilities(0, names="abcd")
    outputs["c"], outputs["d"] = outputs["a"], np.roll(outputs["d"], 1, axis=0)
    page = render(BlendClassifier("mean").fit(outputs), outputs)
    assert "a and c are closest (0.0%)" in page.text["agreement"]
    assert "d stands furthest" in page.text["agreement"]
    assert f"{np.mean(outputs['a'].argmax(1) != outputs['b'].argmax(1)):.1%}" in page.picture_text()
    assert "scores" not in page.text
    assert "Without labels" in page.text["verdict"]


def test_confidence_is_set_against_the_fitted_thresholds(render):
    outputs, y = probabilities(0)
    outputs["c"] = np.roll(outputs["c"], 1, axis=0)
    blend = BlendClassifier("confidence", self_correct=False).fit(outputs, y)
    table = render(blend, outputs).table("confidence")
    for (name, proba), threshold in zip(outputs.items(), blend.method_.thresholds_, strict=True):
        ordered = np.sort(proba, axis=1)
        confidence = ordered[:, -1] - ordered[:, :-1].mean(axis=1)
        median, _, shown, above = table[name]
        expected = [np.median(confidence), threshold, np.mean(confidence > threshold)]
        assert [figure(median), figure(shown), figure(above)] == pytest.approx(expected, abs=0.0051)


def test_124_members_with_hard_labels_are_all_there_but_folded(render):
    rng = np.random.default_rng(0)
    y = rng.choice(["no", "yes"], 200)
    outputs = {f"m{k}": np.where(rng.random(200) < 0.4, rng.permutation(y), y) for k in range(124)}
    page = render(BlendClassifier("vote", self_correct=False).fit(outputs), outputs, y)
    assert page.table("members").keys() == outputs.keys() <= page.picture_text()
    assert "The other 112" in page.text["members"]
    assert "error rate" in page.text["verdict"]
    assert page.table("scores")["m0"][1:] == ["–", "–", f"{100 * np.mean(outputs['m0'] != y):.1f}%"]


def test_a_large_crowd_is_all_listed_but_not_all_drawn(tmp_path):
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=4_000)
    items = (np.sort(rng.choice(4_000, 30, replace=False)) for _ in range(700))
    given = {f"worker{k}": Sparse(own, truth[own], 4_000) for k, own in enumerate(items)}
    BlendClassifier(on_empty="missing").fit(given).report(given, path=tmp_path / "crowd.html")
    page = (tmp_path / "crowd.html").read_text(encoding="utf-8")
    assert set(re.findall(r"<th>(worker\d+)</th>", page)) == given.keys()
    assert (page.count('class="timeline"'), page.count("healthy throughout")) == (300, 400)


def test_names_stay_text_and_the_page_needs_nothing_else(render):
    outputs, y = probabilities(0, 300, HOSTILE, classes=2)
    y = np.array(["$a", "<b>$_$"])[y]
    blend = BlendClassifier().fit(outputs, y)
    with matplotlib.rc_context({"text.usetex": True}):  # a user's own settings do not leak in
        page = render(blend, outputs, y)
    assert page.table("members").keys() == set(HOSTILE)
    assert {*HOSTILE[:4], "模型?", "probability of <b>$_$"} <= page.picture_text()
    summary = Page(blend._repr_html_())
    assert summary.table("top").keys() == set(HOSTILE)
    for tag, attrs in page.tags + summary.tags:
        assert tag not in ("script", "link", "b")
        assert attrs.get("src", "data:").startswith("data:")


@pytest.mark.parametrize(
    "outputs",
    [
        {"a": [1.0]},
        {"a": [1.0, np.nan], "b": [np.nan, np.nan]},
        {"a": [np.nan, np.nan]},
        {"a": [1e300, 5.0, -1e300], "b": [5.0, 5.0, 5.0], "c": [5.0, 5.0, 5.0]},
        {name: [0.0] * 30 for name in "abcd"},
    ],
)
def test_degenerate_rows_give_a_page_without_nan(render, outputs):
    rows = np.array(list(outputs.values()))
    page = render(BlendRegressor().fit(*numbers(0)), outputs, np.zeros(rows.shape[1]))
    assert not re.search(r"\bnan\b", " ".join(page.text.values()) + str(page.tags))
    assert ("Nobody answered" in page.text["verdict"]) == np.isnan(rows).all(axis=0).any()


def test_a_stream_goes_on_from_its_state_and_keeps_its_settings(tmp_path):
    live = BlendRegressor().fit(*numbers(0)).live()
    outputs, _ = numbers(1)
    outputs["a"][:] = 3.0
    live.predict(outputs)
    page = Page(report.write(tmp_path / "r.html", live, outputs, title="<May>").read_text("utf-8"))
    assert "(since before these rows)" in page.text["verdict"]
    assert "<May>" in page.text["top"]
    assert (live.rows, live.on_empty) == (2400, "raise")


def test_bad_input_leaves_the_old_page_and_the_stream_alone(tmp_path):
    path = tmp_path / "report.html"
    path.write_text("old")
    outputs, y = probabilities(0)
    live = BlendClassifier().fit(outputs, y).live()
    with pytest.raises(InputError, match="y has 5 rows"):
        report.write(path, live, outputs, y[:5])
    for output in outputs.values():
        output *= 100
    with pytest.raises(InputError, match="'a'.*row 0"):
        report.write(path, live, outputs, y)
    assert (path.read_text(), list(tmp_path.iterdir()), live.rows) == ("old", [path], 0)


def test_memory_and_page_size_do_not_grow_with_the_rows(tmp_path):
    outputs, y = probabilities(0, 25_000, "abcd", classes=10)
    blend = BlendClassifier("mean", self_correct=False).fit(outputs, y)
    blend.report(outputs, path=tmp_path / "small.html")  # also loads Matplotlib
    large = {name: np.tile(proba, (10, 1)) for name, proba in outputs.items()}
    tracemalloc.start()
    blend.report(large, path=tmp_path / "large.html")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < sum(proba.nbytes for proba in large.values()) / 8
    assert (tmp_path / "large.html").stat().st_size < 1.2 * (tmp_path / "small.html").stat().st_size


def test_an_ensemble_reports_on_x_and_shows_its_weights_in_a_notebook(render):
    X, y = load_iris(return_X_y=True)
    model = EnsembleClassifier()
    assert "EnsembleClassifier" in model._repr_mimebundle_()["text/html"]
    scores = render(model.fit(X, y), X, y).table("scores")
    assert figure(scores["lda"][-1]) == pytest.approx(1 - model.estimators_[0].score(X, y))
    shown = Page(model._repr_mimebundle_()["text/html"]).table("top")
    weights = [figure(shown[name][0]) for name in model.members_]
    assert weights == pytest.approx(model.method_.weights_, abs=0.0006)


def test_the_report_loads_neither_scikit_learn_nor_at_first_matplotlib():
    code = "import sys, consensa.report; print({'sklearn', 'matplotlib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_a_shift_leads_and_estimates_need_no_labels(render):
    blend = BlendRegressor().fit(*numbers(0))
    outputs, y = numbers(1)
    page = render(blend, {name: output + 30 for name, output in outputs.items()})
    assert page.text["verdict"].strip().startswith("The blend is shifted.")
    assert (
        "blend, estimated" in page.picture_text() and "blend, measured" not in page.picture_text()
    )
    at_fit, estimated, measured = page.table("performance")["d"]
    true = np.abs(outputs["d"] - y).mean()
    assert (figure(at_fit), figure(estimated)) == pytest.approx((true, true), rel=0.1)
    assert measured == "–"


def test_the_share_accepted_is_shown_against_the_error(render):
    blend = BlendClassifier(max_error_rate=0.05).fit(*probabilities(0))
    outputs, y = probabilities(1)
    answer = blend.answer(outputs)
    error = np.mean((answer.prediction != y)[answer.accepted])
    text = render(blend, outputs, y).text["accepted"]
    assert f"accepted {answer.accepted.mean():.1%} of these rows, and {error:.1%} of" in text
