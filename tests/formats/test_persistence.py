import io
import json
import struct
import tracemalloc
import zipfile

import numpy as np
import pytest
from small_models import METHODS, candidates, fitted, world

import upliftrec as ur
from upliftrec.persistence.classes import CLASSES, class_named
from upliftrec.persistence.modelfile import read_state, write_state

INDEX = "upliftrec.json"


def unpack(model, path):
    model.save(path)
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def pack(parts, path, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return path


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model"


@pytest.mark.parametrize("name", CLASSES)
def test_each_class_of_the_table_is_where_the_table_says(name):
    cls = class_named(name)
    assert f"{cls.__module__}:{cls.__qualname__}" == f"upliftrec.{CLASSES[name]}"


def test_values_come_back(path):
    state = {
        "a": (1, None, "é", -np.inf, np.float32(0.5)),
        "b": np.eye(2, 3).T,
        "c": np.zeros((0, 4), bool),
    }
    write_state(state, path)
    back = read_state(path)
    assert back["a"] == state["a"]
    assert np.array_equal(back["b"], state["b"]) and back["b"].flags.writeable
    assert (back["c"].shape, back["c"].dtype) == ((0, 4), bool)


def test_a_large_array_is_read_in_little_more_than_its_own_memory(path):
    array = np.arange(2_000_003)
    write_state(array, path)
    tracemalloc.start()
    back = read_state(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.array_equal(back, array) and peak < 1.2 * array.nbytes


def test_a_huge_directory_is_refused_before_it_is_listed(path):
    pack({INDEX: "{}"} | {f"{k:060000}": "" for k in range(90)}, path)
    with pytest.raises(ur.InputError, match="size of the directory"):
        ur.load(path)


def test_what_needs_pickle_is_not_saved(path):
    with pytest.raises(ur.InputError, match="no pickle"):
        write_state((np.array([object()]),), path)
    assert not path.exists()


@pytest.mark.parametrize("method", METHODS)
def test_a_loaded_model_serves_the_same(method, path):
    model = fitted(method)
    model.save(path)
    loaded = ur.load(path)
    assert loaded.recommend().equals(model.recommend())
    assert loaded.rerank(candidates()).equals(model.rerank(candidates()))
    assert loaded.effects().equals(model.effects())
    assert (loaded.settings, loaded.notes) == (model.settings, model.notes)


@pytest.mark.parametrize("method", METHODS)
def test_row_order_library_and_threads_leave_the_file_the_same(method, tmp_path):
    tables = (
        x.sample(fraction=1, shuffle=True, seed=1).to_pandas() for x in (world().log, world().items)
    )
    fitted(method).save(tmp_path / "a")
    ur.UpliftRec(method, threads=1).fit(ur.Log(*tables)).save(tmp_path / "b")
    ur.load(tmp_path / "b").save(tmp_path / "c")
    assert len({(tmp_path / name).read_bytes() for name in "abc"}) == 1


def test_each_kind_of_bad_file_is_named(path):
    parts = unpack(fitted("mtef"), path)
    whole, index = path.read_bytes(), json.loads(parts[INDEX])
    huge = (
        parts["0.npy"]
        .replace(b"'shape': (", b"'shape': (99999999999,")
        .replace(b" " * 12 + b"\n", b"\n")
    )
    directory = whole.rindex(b"PK\1\2")
    middle = whole.index(parts["0.npy"]) + len(parts["0.npy"]) - 1
    for content, message in [
        *((whole[:size], "truncated") for size in (0, 3, 40, len(whole) // 2, len(whole) - 1)),
        (b"user_id,item_id\n1,2\n", "not an UpliftRec model"),
        (pack({"other.npy": npy(1)}, path).read_bytes(), "not an UpliftRec model"),
        (pack({INDEX: '{"format": 1, "state": 5}'}, path).read_bytes(), "not an UpliftRec model"),
        (
            pack(parts | {INDEX: json.dumps(index | {"format": 99})}, path).read_bytes(),
            "newer format 99",
        ),
        (pack(parts | {INDEX: "[" * 100_000}, path).read_bytes(), "damaged"),
        (
            pack(
                parts | {INDEX: parts[INDEX].replace(b'"ragged"', b'"os.system"')}, path
            ).read_bytes(),
            "part called 'os.system'",
        ),
        (pack(parts | {"0.npy": huge}, path).read_bytes(), "claims the shape"),
        (pack(parts | {"0.npy": npy(np.array([{}]))}, path).read_bytes(), "array types"),
        (
            pack(parts | {"0.npy": npy(np.arange(3))}, path).read_bytes(),
            "inconsistent numbers of items",
        ),
        (pack(parts | {"0.npy": bytes(10**7)}, path, zipfile.ZIP_DEFLATED).read_bytes(), "claims"),
        (
            whole[: directory + 24] + struct.pack("<I", 2**32 - 2) + whole[directory + 28 :],
            "claims",
        ),
        (whole[:middle] + b"\1" + whole[middle + 1 :], "checksum"),
    ]:
        path.write_bytes(content)
        with pytest.raises(ur.InputError, match=message):
            ur.load(path)


def test_flipped_bytes_are_refused_or_harmless(path):
    fitted("mtef").save(path)
    whole, rng = path.read_bytes(), np.random.default_rng(0)
    refused = 0
    for place in np.r_[rng.integers(0, 4000, 60), rng.integers(-2000, 0, 60)]:
        changed = bytearray(whole)
        changed[place] ^= int(rng.integers(1, 256))
        path.write_bytes(changed)
        try:
            ur.load(path).save(path)
        except ur.InputError:
            refused += 1
        else:
            assert path.read_bytes() == whole
    assert refused > 60


def leaves(node):
    """Every place in a JSON document, as a container and a key."""
    for key, child in node.items() if isinstance(node, dict) else enumerate(node):
        yield node, key
        if isinstance(child, dict | list):
            yield from leaves(child)


def with_every_part():
    """A model of rewards with a context, crowding and missed interests, and what to serve it."""
    settings = {"users": 600, "items": 150, "categories": 5, "slates": 40, "churn": 0}
    shop = ur.simulate("blind", dose="fatigue", monotony=1, context=True, reward=True, **settings)
    model = ur.UpliftRec().fit(ur.Log(shop.log, shop.items, reward="reward", context="surface"))
    clicks = model.state.method.shared.clicks
    assert clicks.crowds and "missed interests" in clicks.findings
    return model, shop.candidates(20, [0, 299]), shop.log.filter(user_id=299)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("method", [*METHODS[:2], "dose with every part"])
def test_doctored_files_with_good_checksums_are_refused_or_still_serve(method, path):
    sound, offered, recent = (
        (fitted(method), None, None) if method in METHODS else with_every_part()
    )
    parts, rng = unpack(sound, path), np.random.default_rng(0)
    edits = [
        lambda x: x[:-1],
        lambda x: x[..., :-1],
        lambda x: x[None],
        lambda x: x * 0 - 7,
        lambda x: x + 10**6,
    ]
    doctored = [
        {name: npy(edit(np.atleast_1d(np.load(io.BytesIO(parts[name]))) * 1.0).astype(dtype))}
        for name in parts
        if name != INDEX
        for dtype in [np.load(io.BytesIO(parts[name])).dtype]
        for edit in edits
    ]
    for _ in range(120):
        index = json.loads(parts[INDEX])
        places = list(leaves(index))
        node, key = places[rng.integers(len(places))]
        node[key] = [None, -1, 10**12, "x", [], {"array": 1}][rng.integers(6)]
        doctored.append({INDEX: json.dumps(index)})
    refused = 0
    for change in doctored:
        try:
            model = ur.load(pack(parts | change, path))
            assert len(model.rerank_one(299, [1, 2, 149], [3, 2, 1]).item_ids) == 3
            assert len(model.recommend([0, 299], n=3)) <= 6
            if offered is not None:
                assert len(model.rerank(offered, 5, recent=recent, exclude="none")) == 10
                model.verdict(offered)
        except ur.InputError:
            refused += 1
    assert refused > len(doctored) / 2
