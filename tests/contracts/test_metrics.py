"""What every registered metric must do."""

import pytest

from hp_core.checkpoints.step import import_model
from hp_core.data.dataset import dataset
from hp_core.directions.discover import DirectionSpec, discover
from hp_core.metrics.evaluation import METRICS, Evaluation, MetricSpec
from hp_core.metrics.score import Result
from hp_core.sampling.draws import population
from hp_core.steps import runner, shards
from hp_core.steps.job import fetch
from hp_core.steps.runtime import Runtime

SPEC = MetricSpec(features={"judge": "digits", "samples": 200}, paths={"samples": 12}, attributes={"samples": 12})
WITH_OWN_WEIGHTS = {"fid"}  # tests/parity/test_judges.py runs it on seeded weights


def score(metric, store, batch=None, seed=0):
    model, data = import_model("digits"), dataset("digits", limit=200)
    subject, directions = population(model, seed, data, ""), discover(model, DirectionSpec(count=2))
    (step,) = Evaluation((metric,), SPEC, subject, data, directions).scores()
    runtime = Runtime(store=str(store), device="cpu", batch=batch)
    work = runner.plan([step], runtime)
    runner.run([step], runtime)
    return Result.read(fetch(step, runtime)), len(work.pending)


@pytest.mark.parametrize("metric", sorted(set(METRICS) - WITH_OWN_WEIGHTS))
def test_batches_and_shards_change_a_result_by_rounding_only(metric, tmp_path, monkeypatch):
    whole, few_steps = score(metric, tmp_path / "whole")
    reseeded, _ = score(metric, tmp_path / "whole", seed=1)
    monkeypatch.setattr(shards, "MAX_SHARDS", 3)
    monkeypatch.setattr(shards, "math", type("Eager", (), {"floor": staticmethod(lambda ratio: 3)}))
    for batch in (1, 7):
        pieces, many_steps = score(metric, tmp_path / str(batch), batch)
        assert many_steps > few_steps
        assert pieces.value == pytest.approx(whole.value, rel=1e-2 if metric == "ppl" else 1e-4)
        assert (pieces.protocol, pieces.judge) == (whole.protocol, whole.judge)
    assert reseeded.value != whole.value and reseeded.protocol == whole.protocol
    assert "@" in whole.judge and f"n={whole.samples}" in whole.protocol
