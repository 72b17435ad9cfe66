"""What a running TensorFlow Serving finds in the folder that it polls."""

import shutil
from pathlib import Path

import pytest
import tensorflow as tf
from google.protobuf import empty_pb2, unknown_fields
from tensorflow.core.framework import tensor_pb2

from remixmatch_tf.images.decoding import decode
from remixmatch_tf.images.preparation import Preparation
from remixmatch_tf.serving import tf_serving
from remixmatch_tf.serving.saved_model import stored_description

WARM_UP = "assets.extra/tf_serving_warmup_requests"


def versions(base):
    return sorted(int(path.name) for path in base.iterdir() if path.name.isdigit())


def fields(message):
    parsed = unknown_fields.UnknownFieldSet(empty_pb2.Empty.FromString(message))
    return {field.field_number: field.data for field in parsed}


def requests(folder):
    """Each signature's inputs, by the field numbers in the server's prediction_log.proto."""
    found = {}
    for record in tf.data.TFRecordDataset(str(folder / WARM_UP)).as_numpy_iterator():
        request = fields(fields(fields(record)[6])[1])
        entry = fields(request[2])
        value = tf.constant(tf.make_ndarray(tensor_pb2.TensorProto.FromString(entry[2])))
        found[fields(request[1])[3].decode()] = {entry[1].decode(): value}
    return found


@pytest.mark.slow
def test_each_export_is_a_higher_version_even_after_a_copy(export_dir, write_model, tmp_path):
    base, seen = Path(shutil.copytree(export_dir.parent, tmp_path / "0")), [1]
    assert versions(base) == seen
    for step in (1, 2):
        write_model(base / "1", step)
        first, highest = versions(base)
        assert (first, highest > seen[-1]) == (1, True)
        assert [stored_description(base / str(x))["step"] for x in (1, highest)] == [step] * 2
        assert len(list(base.iterdir())) == 2
        seen.append(highest)
        base = Path(shutil.copytree(base, tmp_path / str(step)))


def test_the_user_s_own_versions_are_kept_and_can_still_rise(export_dir, tmp_path):
    for name in ("1", "5"):
        shutil.copytree(export_dir, tmp_path / name)
    tf_serving.publish_version(export_dir, tmp_path / "6")
    tf_serving.publish_version(export_dir, tmp_path / "model")
    assert versions(tmp_path) == [1, 5]
    for name in ("1", "6"):
        before = versions(tmp_path)
        tf_serving.publish_version(export_dir, tmp_path / name)
        assert versions(tmp_path)[:-1] == before


def test_a_version_that_fails_half_way_is_never_seen(export_dir, tmp_path, monkeypatch):
    shutil.copytree(export_dir, tmp_path / "1")

    def half_copied(source, target, **_):
        target.mkdir()
        assert versions(tmp_path) == [1]
        raise KeyboardInterrupt

    monkeypatch.setattr(shutil, "copytree", half_copied)
    with pytest.raises(KeyboardInterrupt):
        tf_serving.publish_version(export_dir, tmp_path / "1")
    assert [path.name for path in tmp_path.iterdir()] == ["1"]


def test_the_model_answers_its_warm_up_requests(export_dir):
    signatures = tf.saved_model.load(str(export_dir)).signatures
    assert requests(export_dir).keys() == signatures.keys()
    for name, inputs in requests(export_dir).items():
        assert signatures[name](**inputs)["probabilities"].shape == (1, 3)


def test_the_warm_up_follows_the_preparation_unless_it_is_the_user_s(tmp_path):
    deep = Preparation((4, 4, 3), "pad", (100, 900), (4, 1), deep_only=True)
    tf_serving.write_warm_up(tmp_path, deep)
    assert decode(requests(tmp_path)["serving_default"]["image_bytes"][0], deep).shape == deep.shape
    tf_serving.write_warm_up(tmp_path, Preparation((4, 4, 1), bands=(7,)))
    assert list(requests(tmp_path)) == ["pixels"]
    (tmp_path / WARM_UP).write_bytes(b"mine")
    tf_serving.write_warm_up(tmp_path, deep)
    assert (tmp_path / WARM_UP).read_bytes() == b"mine"
