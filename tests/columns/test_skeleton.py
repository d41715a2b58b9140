import pytest

from pix2seq_tok.columns import pairs_by_name


@pytest.mark.parametrize(
    ("names", "pairs"),
    [
        ("nose left_eye right_eye tailbase", ((1, 2),)),
        ("R_Ear L_Ear spine1 spine2 MidHip", ((1, 0),)),
        ("leftear rightear pawL pawR HL1 HR1 lhip rhip", ((0, 1), (2, 3), (4, 5), (6, 7))),
        ("head thorax abdomen", None),
        ("left_eye right_eye left_paw", None),
        ("left_eye right_eye paw1LH paw4RH", None),
        ("left_eye right_eye ear1 ear2", None),
        ("left_eye right_eye forepawA forepawB", None),
        ("left_eye right_eye Left_Eye", None),
    ],
)
def test_flip_pairs_are_all_known_or_none(names, pairs):
    assert pairs_by_name(names.split()) == pairs
