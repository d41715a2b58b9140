import numpy as np
import pytest

from pix2seq_tok import Box, Keypoints, Label, Marker, Noise, Objects, Polygon, Tokenizer, presets, training_batch
from tests.support import LAYOUTS, random_objects, tokenizer

SIZE = {"width": 9, "height": 9}
NOISY = Tokenizer([Box(), Label()], bins=1001, num_classes=4, noise=True)
ONE_BOX = Objects(boxes=[[400, 450, 600, 550]], labels=[2], width=1000, height=1000)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("side", ["left", "right"])
def test_targets_and_weights_are_shifted_together(layout, side):
    tok, images = tokenizer(layout), [random_objects(seed, seed, quads=layout == "quads") for seed in range(4)]
    batch = training_batch(tok, images, seeds=range(4), weights={"eos": 0.25}, pad_side=side)
    ids = tok.encode_batch(images, seeds=range(4), order="random", pad_side=side).ids
    assert np.array_equal(batch.inputs, ids[:, :-1])
    assert np.array_equal(batch.targets, ids[:, 1:])
    untaught = np.isin(batch.targets, [tok.pad_id, tok.bos_id])
    assert np.array_equal(batch.weights, np.where(batch.targets == tok.eos_id, 0.25, ~untaught))


def test_weights_go_by_role_where_ids_are_shared():
    """In Google's keypoints, box and joints share their ids, and so do EOS and PAD."""
    person = Objects(boxes=[[1, 1, 8, 8]], labels=[1], keypoints=[[[2, 2], [0, 0]]], visibility=[[2, 0]], **SIZE)
    weights = {"box": 0, "label": 0, "missing": 0.5, "eos": 0.25}
    batch = training_batch(presets.pix2seq_keypoints(count=2), [person], seeds=[0], weights=weights, padding=13)
    assert batch.weights.tolist() == [[0, 0, 0, 0, 0, 1, 1, 0.5, 0.5, 0.25, 0, 0]]


def test_a_prompt_has_no_loss_and_type_0():
    tok = Tokenizer([Polygon(vertices=3)], bins=10, prompt=[Marker("outline"), Box()])
    one = Objects(boxes=[[1, 2, 3, 4]], polygons=[[[(1, 2), (3, 2), (3, 4)]]], **SIZE)
    batch = training_batch(tok, [one], seeds=[0], prompts=[one])
    assert batch.ids.tolist() == [[13, 1, 2, 3, 4, 10, 1, 2, 3, 2, 3, 4, 11]]
    assert batch.weights.tolist() == [[0] * 5 + [1] * 7]
    assert batch.type_ids.tolist() == [[0] * 5 + [1] * 8]
    assert tok.encode_prompts([one]).ids.tolist() == [batch.ids[0, :6].tolist()]
    assert tok.decode(batch.ids[0], **SIZE).polygons[0][0].tolist() == [[1, 2], [3, 2], [3, 4]]


def test_keypoints_are_masked_in_the_inputs_alone_at_a_uniform_rate():
    tok = Tokenizer([Box(), Keypoints(50)], bins=10)
    person = Objects(boxes=[[1, 1, 8, 8]], keypoints=np.ones((1, 50, 2)), **SIZE)
    batch = training_batch(tok, [person] * 2000, seeds=range(2000), mask_keypoints=True)
    masked = batch.inputs == tok.vocab.missing
    assert not masked[:, :5].any()
    assert tok.vocab.missing not in batch.targets
    assert np.quantile(masked[:, 5:].mean(axis=1), [0.1, 0.5, 0.9]) == pytest.approx([0.1, 0.5, 0.9], abs=0.04)


def test_noise_fills_each_row_after_its_real_objects():
    images = [random_objects(seed, count) for seed, count in enumerate((3, 0, 12))]
    batch = training_batch(NOISY, images, seeds=[5, 6, 7], noise=Noise(total=8))
    targets, weights = batch.targets.reshape(3, 8, 5), batch.weights.reshape(3, 8, 5)
    for row, count in enumerate((3, 0, 8)):
        real = NOISY.encode(images[row], order="random", seed=5 + row, max_objects=8).ids[1:-1]
        assert targets[row, :count].ravel().tolist() == real.tolist()
        assert (targets[row, count:, 4] == NOISY.noise_id).all()
        assert weights[row].tolist() == [[1] * 5] * count + [[0, 0, 0, 0, 1]] * (8 - count)
        alone = training_batch(NOISY, [images[row]], seeds=[5 + row], noise=Noise(total=8))
        assert np.array_equal(alone.inputs[0], batch.inputs[row])
    assert (targets[..., :2] <= targets[..., 2:4]).all()
    coordinates = np.arange(39) % 5 != 4
    assert np.array_equal(batch.inputs[:, 1:][:, coordinates], batch.targets[:, :-1][:, coordinates])


def test_noise_is_frozen():
    """Checkpoints' runs depend on these. They must never change."""
    assert training_batch(NOISY, [ONE_BOX], seeds=[1], noise=Noise(total=3)).inputs.tolist() == [
        [1001, 400, 450, 600, 550, 1005, 394, 452, 583, 557, 1008, 391, 450, 598, 551]
    ]


@pytest.mark.parametrize("chances", [(0, 0.5, 0.5), (0.5, 0.25, 0.25), (1, 0, 0)])
def test_class_corruption(chances):
    true, random, noise = chances
    classes = training_batch(NOISY, [ONE_BOX] * 8000, seeds=range(8000), noise=Noise(2, *chances)).inputs[:, 5]
    shares = np.bincount(classes - NOISY.vocab.class_start, minlength=5) / 8000
    assert shares == pytest.approx([random / 4, random / 4, true + random / 4, random / 4, noise], abs=0.02)


def test_the_mix_and_shapes_of_noise_boxes():
    batch = training_batch(NOISY, [ONE_BOX] * 1500, seeds=range(1500), noise=Noise(total=41))
    boxes = batch.targets.reshape(1500, 41, 5)[:, 1:, :4]
    moves, sizes = (boxes - ONE_BOX.boxes) / [200, 100, 200, 100], boxes[..., 2:] - boxes[..., :2]
    duplicate = (np.abs(moves) <= 0.105).all(axis=2)
    whole = (boxes > 0).all(axis=2) & (boxes < 1000).all(axis=2)
    shifted = ~duplicate & whole & (np.abs(sizes - [200, 100]) <= 1).all(axis=2)
    assert duplicate.mean() == pytest.approx(0.5, abs=0.025)
    assert duplicate.mean(axis=1).std() == pytest.approx(0.296, abs=0.02)  # their number is uniform on 0..40
    assert duplicate[:, 0].mean() == pytest.approx(duplicate[:, -1].mean(), abs=0.05)  # and they are shuffled in
    assert moves[duplicate].std() == pytest.approx(0.05 * 0.88, abs=0.002)  # redrawing beyond 2 narrows by 0.88
    assert shifted.mean() == pytest.approx(0.25 * 0.8 * 0.9, abs=0.015)  # the others are cut by an edge


def test_an_empty_image_gets_random_boxes():
    boxes = training_batch(NOISY, [ONE_BOX[:0]] * 200, seeds=range(200), noise=Noise()).targets.reshape(-1, 5)[:, :4]
    rng = np.random.default_rng(0)
    sizes = np.abs(rng.normal(0, 500, 10**5))
    sizes = sizes[sizes < 1000]
    centres = rng.uniform(0, 1000, len(sizes))
    expected = np.minimum(centres + sizes / 2, 1000) - np.maximum(centres - sizes / 2, 0)
    quantiles = [0.1, 0.5, 0.9]
    assert np.quantile(boxes[:, 2:] - boxes[:, :2], quantiles) == pytest.approx(np.quantile(expected, quantiles), abs=8)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: training_batch(NOISY, [], seeds=[], weights={"end_token": 1}), "role must be one of"),
        (lambda: training_batch(NOISY, [], seeds=[], weights={1002: 1}), "role must be one of"),
        (lambda: training_batch(tokenizer("boxes"), [], seeds=[], noise=Noise()), "noise=True"),
        (lambda: training_batch(tokenizer("pose", noise=True), [], seeds=[], noise=Noise()), "a Box and a Label"),
        (lambda: training_batch(NOISY, [], seeds=[], noise=Noise(), max_tokens=200), "501 tokens"),
        (lambda: training_batch(NOISY, [ONE_BOX], seeds=[0], prompts=["find"]), "no field for prompt"),
        (lambda: Noise(true_class=0.5), "add up to 1"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()
