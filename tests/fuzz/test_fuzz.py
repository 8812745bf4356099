import pytest

from tests.fuzz.seeds import SEEDS
from tests.support.dev import dev


@pytest.mark.parametrize("target", SEEDS)
def test_the_seeds_can_be_made(target, tmp_path):
    seeds = list(SEEDS[target](tmp_path))
    assert len(set(seeds)) > 1
    assert all(0 < len(seed) < 100_000 for seed in seeds)


@pytest.mark.slow
@pytest.mark.timeout(7200)
def test_ten_minutes_on_each_target_find_nothing():
    assert dev("fuzz").count("no finding") == len(SEEDS)
