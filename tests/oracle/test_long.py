"""Attention against transformers at a length that the other cases are far from."""

from dataclasses import replace

from tests.oracle.cases import LONG, LONG_TOKENS, PROMPT_TOKENS, TOKENS, random_tokens


def last_logits(device, case, folder):
    tokens = random_tokens(case.shape, LONG_TOKENS)
    return device.logits(case.write(folder), tokens, prompt=LONG_TOKENS - TOKENS + PROMPT_TOKENS)[-TOKENS:]


def test_a_long_context_matches_transformers(device, tmp_path):
    device.assert_close(LONG.reference(), last_logits(device, LONG, tmp_path / "m"))


def test_losing_the_keys_beyond_8192_is_caught(device, tmp_path):
    windowed = replace(LONG, shape=replace(LONG.shape, sliding_window=8192))
    logits = last_logits(device, windowed, tmp_path / "m")
    assert device.divergences(LONG.reference(), logits).min() > device.kl_limit
