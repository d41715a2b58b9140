import pytest

from tests.readers.support import read

FILE = "labeled-data/007/CollectedData_s.csv"
IMAGES = {"labeled-data/007/a.png": None, "labeled-data/007/b.png": None}
ONE = """scorer,s,s,s,s
bodyparts,left ear,left ear,right ear,right ear
coords,x,y,x,y
labeled-data/007/a.png,10.5,20,,
labeled-data/007/b.png,,,,
"""
SEVERAL = """scorer,,,s,s,s,s,s,s,s,s,s,s
individuals,,,m2,m2,m2,m2,m1,m1,m1,m1,single,single
bodyparts,,,nose,nose,tail,tail,nose,nose,tail,tail,feeder,feeder
coords,,,x,y,x,y,x,y,x,y,x,y
labeled-data,007,a.png,1,2,3,4,,,7,8,9,9
labeled-data,007,b.png,,,,,5,6,,,,
"""


@pytest.mark.parametrize(
    "text",
    [
        ONE,
        ONE.replace("/", "\\"),
        "Mice of cage 3,,,,\n" + ONE,
        "scorer,s,s,s,s,s\nbodyparts,left ear,left ear,left ear,right ear,right ear\ncoords,x,y,likelihood,x,y\n"
        "labeled-data/007/a.png,10.5,20,,,\nlabeled-data/007/b.png",
        ONE.replace("/007/", "/renamed/"),
        ONE.replace(",,,,", ",NaN,NaN").replace("20,,", "20,nan,nan"),
        ONE.replace(",", ";").replace("10.5", "10,5"),
        "\ufeff" + ONE.replace("\n", "\r\n") + ",,,,\r\n",
    ],
)
def test_one_animal(tmp_path, text):
    found = read(tmp_path, {FILE: text} | IMAGES)
    assert (found.image_ids, list(map(len, found)), found.left_out) == (["a"], [1], {"frames that nobody labelled": 1})
    assert (found[0].keypoints.tolist(), found[0].visibility.tolist()) == ([[[10.5, 20], [0, 0]]], [[2, 0]])
    assert (found[0].width, found.skeleton.flip_pairs) == (80, ((0, 1),))


def test_a_joint_off_the_image_is_missing(tmp_path):
    found = read(tmp_path, {FILE: ONE.replace("20,,", "20,81,5")} | IMAGES)
    assert (found[0].visibility.tolist(), found.left_out["joints outside their image"]) == ([[2, 0]], 1)


def test_a_project_of_several_animals(tmp_path):
    files = {
        FILE: SEVERAL,
        "config.yaml": "skeleton:\n- [nose, tail]\n- [nose, feeder]",
        "training-datasets/iteration-0/set/CollectedData_s.csv": SEVERAL,
        "videos/007.csv": "scorer,n,n,n\nbodyparts,nose,nose,nose\ncoords,x,y,likelihood\n0,1,2,0.9",
    }
    found = read(tmp_path, files | IMAGES)
    assert (found.skeleton.names, found.skeleton.limbs) == (("nose", "tail"), ((0, 1),))
    assert found[0].keypoints.tolist() == [[[1, 2], [3, 4]], [[0, 0], [7, 8]]]
    assert [objects.track_ids.tolist() for objects in found] == [[0, 1], [1]]
    assert [found.value_names["individual"][code] for code in found[0].individual] == ["m2", "m1"]
    assert found.left_out == {"points of no animal": 1, "files of predictions, or merged copies": 2}


def test_joints_are_matched_by_name_between_files(tmp_path):
    other = ONE.replace("left", "x").replace("right", "left").replace("x ear", "right ear").replace("007", "008")
    found = read(tmp_path, {FILE: ONE, FILE.replace("007", "008"): other, "labeled-data/008/a.png": None} | IMAGES)
    assert [objects.visibility.tolist() for objects in found] == [[[2, 0]], [[0, 2]]]
    assert found.left_out == {"rows without an image": 1, "frames that nobody labelled": 1}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ONE.replace("10.5,20", "10.5,"), "line 4: left ear has only its x"),
        (ONE.replace("10.5", "ten"), "line 4: the x of left ear is 'ten'"),
        (ONE.replace("10.5,20,,", "10,5,20,5,3,5"), "line 4: it has more values"),
        (ONE.replace("right", "left"), "two columns are left ear x"),
        (ONE.replace("b.png", "a.png"), "already has a row"),
        (ONE.replace("coords", "axes"), "its header needs"),
        (ONE.replace(".png", ".jpg"), "Pass images=FOLDER"),
    ],
)
def test_a_fault_is_named(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, {FILE: text} | IMAGES)
