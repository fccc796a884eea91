"""A decoder's cache stays on the GPU, and its tokens share their graphs."""

import itertools

import numpy as np
import pytest

from tests.bundles import step_kinds
from tests.decoders import FORMS, VOCABULARY, WINDOW, decoder, expected_logits
from tests.graphs import relative_error, saved
from tests.isolation import Failed
from tests.plugins.cuda.emulation import counter
from tests.text_models import reference_runner

TOKENS = np.random.default_rng(1).integers(0, VOCABULARY, 300).tolist()


@pytest.fixture
def start(gpu, load_on_gpu, tmp_path):
    """Loads a form, and returns what appends to a sequence and checks its logits."""

    def load(form, *flags, tolerance=1e-4, **settings):
        load_on_gpu(saved(decoder(form), tmp_path), *flags, **settings)
        gpu.call("start_sequence")

        def append(before, tokens, sequence=0):
            expected = expected_logits(before + tokens, WINDOW if form == "sliding" else None)
            assert relative_error(gpu.call("append", sequence, tokens), expected) < tolerance

        return append

    return load


def append_in_pieces(append, counts):
    ends = np.cumsum([0, *counts])
    for first, end in itertools.pairwise(ends):
        append(TOKENS[:first], TOKENS[first:end])


@pytest.mark.parametrize(
    ("form", "flags"), [*((form, ()) for form in FORMS), ("concat", ("-O0",)), ("gqa", ("-O0",))]
)
def test_appends_forks_and_truncations(gpu, start, form, flags):
    append = start(form, *flags)
    append_in_pieces(append, (3, 1, 1, 1, 7, 1))
    fork = gpu.call("start_sequence", 0)
    if form != "sliding":
        gpu.call("truncate", 0, 4)
        append(TOKENS[:4], [7, 8])
    with pytest.raises(Failed, match="out of range"):
        gpu.call("append", fork, [2, VOCABULARY])
    append(TOKENS[:14], [9], fork)


@pytest.mark.parametrize("precision", ["tf32", "f16"])
def test_a_cache_outgrows_its_memory(start, precision):
    append_in_pieces(start("concat", "--precision", precision, tolerance=2e-2), (250, 1, 1, 40, 1))


@pytest.mark.parametrize("form", ["concat", "gqa", "attention"])
def test_a_token_is_one_graph_and_no_cache_is_copied(gpu, start, tmp_path, form):
    append = start(form)
    append_in_pieces(append, (40, 1, 1, 1))
    names = ("instantiations", "replays", "library calls", "copied bytes", "edits")
    counters = [counter(gpu, name) for name in names]
    for length in range(43, 53):
        append(TOKENS[:length], [TOKENS[length]])
    made, replays, calls, copied, edits = (each() / 10 for each in counters)
    assert (made, replays, calls) == (0, 1, 0)
    assert copied < 1000  # Each of the four caches has 5,500.
    assert edits < len(step_kinds(tmp_path / "bundle"))


def test_tokens_go_on_when_a_graph_fails(start):
    append_in_pieces(start("concat", SPOILED_GRAPHS=1), (3, 1, 1, 1))


@pytest.mark.parametrize("form", ["concat", "gqa"])
def test_the_plain_loop_gives_every_output(load_on_gpu, tmp_path, form):
    model = decoder(form)
    run, reference = load_on_gpu(saved(model, tmp_path)), reference_runner(model)
    names = [value.name for value in model.graph.input]
    cache = {name: np.zeros((2, 2, 0, 16), np.float32) for name in names[-4:]}
    for first, end in ((0, 11), *[(11, 12)] * 3):
        feeds = cache | {
            "input_ids": np.random.default_rng().integers(0, VOCABULARY, (2, end - first)),
            "position_ids": np.tile(np.arange(first, end), (2, 1)),
            "attention_mask": np.ones((2, end), np.int64),
        }
        feeds = {name: feeds[name] for name in names}
        outputs = run(feeds)
        for pair in zip(outputs, reference(feeds), strict=True):
            assert relative_error(*pair) < 1e-4
        if first == 0:
            cache = dict(zip(cache, outputs[1:], strict=True))
