"""Our own bags with a chunk that expands past the limit, on every path into a run."""

import shutil
import struct
import threading
import tracemalloc
from functools import cache

import pytest
import zstandard

from drives import quick_config
from imports import take
from rc_car_rl import RcCarError, read_episode
from rc_car_rl.bags.files.compression import MAX_RECORD_BYTES
from rc_car_rl.bags.format import digest, mcap_of, read_summary
from rc_car_rl.bags.recover import recover
from rc_car_rl.replay.pools import Pools
from rc_car_rl.run import catalog, upload
from rc_car_rl.run.arrivals import Arrivals
from rc_car_rl.run.directory import RunDir, bags_in

SIZE = MAX_RECORD_BYTES + (1 << 20)
claims = pytest.mark.parametrize("claim", [SIZE, 1 << 60, 1000, 0])


@cache
def zeros():
    packer, block = zstandard.ZstdCompressor(1).compressobj(SIZE), bytes(1 << 20)
    return b"".join(packer.compress(block) for _ in range(SIZE >> 20)) + packer.flush()


def swollen(bag, claim):
    """Put such a chunk after the first, with a digest that matches, as if it was recorded so."""
    file, metadata = mcap_of(bag), bag / "metadata.yaml"
    data, before = file.read_bytes(), digest(file)
    first = data.index(b"\x04\0\0\0zstd") - 37
    at = first + 9 + struct.unpack_from("<Q", data, first + 1)[0]
    chunk = struct.pack("<16xQII4sQ", claim, 0, 4, b"zstd", len(zeros())) + zeros()
    file.write_bytes(data[:at] + struct.pack("<BQ", 6, len(chunk)) + chunk + data[at:])
    metadata.write_text(metadata.read_text().replace(before, digest(file)))
    return bag


def reasons_in(run):
    return [(bag / "reason.txt").read_text() for bag in bags_in(run.quarantine)]


@pytest.mark.slow
@claims
def test_it_is_refused_without_being_expanded(run, claim):
    bag = swollen(bags_in(run.bags)[0], claim)
    tracemalloc.start()
    with pytest.raises(RcCarError, match="limit is 256 MiB" if claim >= SIZE else "its size"):
        read_episode(bag)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < MAX_RECORD_BYTES // 8


@pytest.mark.slow
@pytest.mark.parametrize("claim", [SIZE, 1000])
def test_an_upload_of_it_goes_to_quarantine_and_is_not_sent_again(
    run, claim, tmp_path, monkeypatch
):
    home, count = RunDir(tmp_path / "home"), len(bags_in(run.bags))
    swollen(bags_in(run.bags)[0], claim)
    monkeypatch.setattr(upload, "verify", read_summary)  # a car with an earlier release
    for sent in (count, 0):
        uploader = upload.Uploader(run, str(home.path), lambda: False)
        uploader.upload()
        assert (uploader.sent, uploader.pending) == (sent, sent)
        Arrivals(home).take_whole_bags()
    pools = Pools(home, quick_config(), "owner")
    pools.refresh(threading.Event())
    assert (pools.catalog.totals["episodes"], len(reasons_in(home))) == (count - 1, 1)


@pytest.mark.slow
@pytest.mark.parametrize("was_listed", [False, True])
def test_one_that_a_run_holds_goes_to_quarantine(run, was_listed, monkeypatch):
    count = len(bags_in(run.bags))
    swollen(bags_in(run.bags)[0], SIZE)
    if was_listed:
        with monkeypatch.context() as earlier_release:
            earlier_release.setattr(catalog, "verify", read_summary)
            catalog.Catalog(run, quick_config(), "owner").refresh()
    pools = Pools(run, quick_config(), "owner")
    pools.refresh()
    assert pools.catalog.totals["episodes"] == count - 1
    assert ["limit is 256 MiB" in reason for reason in reasons_in(run)] == [True]


def test_an_upload_that_an_earlier_release_took_goes_to_quarantine_too(run, monkeypatch):
    bag, count = swollen(bags_in(run.bags)[0], SIZE), len(bags_in(run.bags))
    run.uploads.mkdir()
    bag.rename(run.uploads / bag.name)
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(catalog, "verify", read_summary)
        catalog.Catalog(run, quick_config(), "owner").refresh()
    pools = Pools(run, quick_config(), "owner")
    pools.refresh()
    assert pools.catalog.totals["episodes"] == count - 1
    assert ["limit is 256 MiB" in reason for reason in reasons_in(run)] == [True]


def test_ingest_puts_a_copy_in_quarantine_and_takes_the_rest(run, tmp_path):
    bag, out = swollen(bags_in(run.bags)[0], SIZE), RunDir(tmp_path / "out")
    report = take(run.bags, out.path)
    assert (report.loaded, [path for path, _ in report.skipped]) == (report.found - 1, [bag])
    assert ["limit is 256 MiB" in reason for reason in reasons_in(out)] == [True]


def test_zeros_after_a_power_cut_leave_our_own_steps_before_them(run, tmp_path):
    bag = max(bags_in(run.bags), key=lambda bag: read_summary(bag).steps)
    whole, data = read_episode(bag), mcap_of(bag).read_bytes()
    kept, steps = data[: data.rindex(b"\x04\0\0\0zstd")], []
    for tail in (b"", bytes(len(data))):
        copy = shutil.copytree(bag, tmp_path / f"tail of {len(tail)}")
        (copy / "metadata.yaml").unlink()
        mcap_of(copy).write_bytes(kept + tail)
        steps.append(recover(copy).steps)
        assert read_episode(copy).applied.tolist() == whole.applied[: steps[-1]].tolist()
    assert steps[0] == steps[1] > 0
