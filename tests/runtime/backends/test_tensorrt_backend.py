"""What is particular to the TensorRT backend, on the stand-ins: its cache, memory and builds."""

import gc
import re
import sys
import threading
import time

import numpy as np
import pytest
import standin
from live_parts import wait_until
from onnx import TensorProto

from whitener_edge import Denoiser, Pipeline, WhitenerError
from whitener_edge.metrics import psnr
from whitener_edge.runtime.backends import cuda_driver


def opened(precision="int8", temporal=False):
    return Denoiser(backend="tensorrt", precision=precision, temporal=temporal)


def builds_for(machine, frame, precision="int8"):
    before = machine.counts["builds"]
    with opened(precision) as denoise:
        assert psnr(denoise(frame), frame) < 40
    return machine.counts["builds"] - before


def is_int8(graph):
    return any(tensor.data_type == TensorProto.INT8 for tensor in graph.initializer)


def test_an_engine_is_built_once_for_each_model_shape_version_and_gpu(machine, phantom):
    frame = phantom.noisy(0)
    assert builds_for(machine, frame) == 2  # one is for the self-check
    assert builds_for(machine, frame) == 0
    assert builds_for(machine, frame[:200]) == 1
    assert builds_for(machine, frame, "fp16") == 2
    assert machine.timings_loaded == [b"", *4 * [b"timings"]]
    machine.gpu_name = b"Another GPU"
    assert builds_for(machine, frame) == 2
    sys.modules["tensorrt"].__version__ = "11.4.0"
    assert builds_for(machine, frame) == 2


@pytest.mark.parametrize("fault", ["cut", "flipped", "empty", "swapped", "stale"])
def test_a_bad_cache_entry_is_built_again(machine, phantom, tmp_path, fault):
    builds_for(machine, phantom.noisy(0))
    files = sorted(tmp_path.glob("cache/engines/*.engine"))
    contents = [file.read_bytes() for file in files]
    for file, content, other in zip(files, contents, contents[::-1], strict=True):
        flipped = content[:-99] + bytes([content[-99] ^ 1]) + content[-98:]
        faults = {"cut": content[:-1], "flipped": flipped, "empty": b"", "swapped": other}
        file.write_bytes(faults.get(fault, content))
    if fault == "stale":
        machine.engine_tag = b"engine 2:"
    assert builds_for(machine, phantom.noisy(0)) == 2
    assert builds_for(machine, phantom.noisy(0)) == 0
    assert len(list(tmp_path.glob("cache/engines/*"))) == 3


def test_a_cache_that_cannot_be_written_only_costs_time(machine, phantom, tmp_path, caplog):
    (tmp_path / "cache").touch()
    assert builds_for(machine, phantom.noisy(0)) == 2
    assert "cannot write" in caplog.text


def test_nothing_is_allocated_or_built_for_a_frame_or_a_new_strength(machine, phantom):
    with opened(temporal=True) as denoise:
        stream = denoise.stream()
        stream(phantom.noisy(0))
        before = machine.counts.copy()
        for number in range(5):
            denoise.strength = 1 - number / 10
            stream(phantom.noisy(number))
        assert machine.counts - before == {"transfers": 10}


def test_a_jetson_and_a_frame_on_the_gpu_need_no_transfer(machine, phantom):
    with opened() as denoise:
        before = machine.counts["transfers"]
        denoise(standin.GpuArray(phantom.noisy(0)))
    machine.integrated = True
    with opened() as denoise:
        denoise(phantom.noisy(0))
    assert machine.counts["transfers"] == before


@pytest.mark.parametrize("is_jetson", [False, True])
def test_a_streams_state_is_used_where_it_is(machine, phantom, is_jetson):
    machine.integrated = is_jetson
    with opened(temporal=True) as denoise:
        stream, before = denoise.stream(), machine.counts.copy()
        for number in range(3):
            stream(phantom.noisy(number))
    used = machine.counts - before
    assert (used["device copies"], used["pinned"]) == (0, 3)  # the frame, the controls, the result


def test_a_build_that_failed_for_good_is_not_tried_at_the_next_start(machine, caplog):
    machine.build_error, machine.refuses = "Could not infer output types", is_int8
    assert Denoiser(temporal=False).info.precision == "fp16"
    attempts = machine.counts["attempts"]
    assert Denoiser(temporal=False).info.precision == "fp16"
    assert machine.counts["attempts"] == attempts
    assert "to try again" in caplog.text


def test_int8_is_built_with_fp32_scales_if_fp16_scales_are_refused(machine, phantom):
    machine.build_error = "Could not infer output types for operation: dequantize"
    machine.refuses = lambda graph: any(
        t.data_type == TensorProto.FLOAT16 for t in graph.initializer
    )
    assert builds_for(machine, phantom.noisy(0)) == 2
    attempts = machine.counts["attempts"]
    assert builds_for(machine, phantom.noisy(0)) == 0
    assert machine.counts["attempts"] == attempts


@pytest.mark.parametrize("broken", ["tensorrt", "pycuda.driver"])
@pytest.mark.parametrize("cause", ["raise ImportError('libnvdla.so')", "import libnvdla"])
def test_a_library_that_fails_to_load_is_not_called_missing(
    machine, monkeypatch, tmp_path, caplog, broken, cause
):
    file = tmp_path / f"{broken.replace('.', '/')}.py"
    file.parent.mkdir(exist_ok=True)
    file.write_text(cause)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys.modules["pycuda"], "__path__", [str(file.parent)], raising=False)
    monkeypatch.delitem(sys.modules, broken)
    assert Denoiser(temporal=False).info.device == "cpu"
    assert re.search(f"{broken} is installed, but does not load: .*libnvdla", caplog.text)


def test_a_gpu_that_this_user_may_not_open_gets_one_warning(machine, monkeypatch, caplog):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(standin.Driver, "cuInit", lambda *_: 801, raising=False)
    assert Denoiser(temporal=False).info.device == "cpu"
    assert caplog.text.count("render") == 1


def test_a_frame_with_only_dlpack_is_read_in_place(machine, phantom):
    class Tensor:
        def __init__(self, values):
            self.__dlpack__ = lambda stream: values.__dlpack__()
            self.__dlpack_device__ = lambda: (2, 0)

    frame, out = phantom.noisy(0)[3:, 7:], np.zeros((237, 313, 3), np.uint8)
    with opened() as denoise:
        denoise(Tensor(frame), Tensor(out))
        assert np.array_equal(out, denoise(frame))
        with pytest.raises(WhitenerError, match="out="):
            denoise(Tensor(frame))
        with pytest.raises(WhitenerError, match="contiguous"):
            denoise(Tensor(frame[::-1]), Tensor(out))


def test_a_cpu_backend_refuses_a_frame_on_the_gpu(denoise, phantom):
    with pytest.raises(WhitenerError, match=r"on the GPU.*cpu"):
        denoise(standin.GpuArray(phantom.noisy(0)))


def test_two_calls_are_on_the_gpu_at_once(machine, phantom):
    with opened() as denoise:
        both = threading.Barrier(2, timeout=20)
        machine.on_execute = both.wait
        other = threading.Thread(target=denoise, args=(phantom.noisy(1),))
        other.start()
        denoise(phantom.noisy(0))
        other.join()
    assert not both.broken


def test_memory_is_freed_under_the_context_on_any_thread(machine, phantom):
    denoise = opened(temporal=True)
    for height in range(20, 80, 10):
        denoise.stream()(phantom.noisy(0)[:height])
    closer = threading.Thread(target=denoise.close)
    closer.start()
    closer.join()
    gc.collect()
    assert machine.counts["leaked"] == 0
    assert machine.counts["freed"] == machine.counts["allocated"] > 0


def test_frames_pass_through_marked_while_an_engine_is_built(machine, phantom):
    with opened(temporal=True) as denoise:
        stream, frame = denoise.stream(wait=False), phantom.noisy(0)
        machine.may_build.clear()
        assert np.array_equal(stream(frame), frame)
        assert stream.passed_through
        machine.may_build.set()
        wait_until(lambda: stream(frame) is not None and not stream.passed_through)
        assert np.array_equal(stream(frame), denoise(frame))


def test_a_pipeline_counts_the_frames_that_a_build_let_through(machine):
    with opened() as denoise:
        machine.may_build.clear()
        with Pipeline("demo://", denoise, ["null"]) as live:
            wait_until(lambda: live.stats.frames_out >= 3)
            assert live.stats.passed_through >= 3
            machine.may_build.set()
            wait_until(lambda: live.stats.frames_out > live.stats.passed_through + 2)


def test_a_failed_build_gives_its_reason_and_does_not_end_a_pipeline(machine, phantom, caplog):
    with opened() as denoise:
        machine.build_error = "out of\nmemory"
        with pytest.raises(WhitenerError, match="cannot build an engine: out of memory"):
            denoise(phantom.noisy(0))
        with Pipeline("demo://", denoise, ["null"], frames=8) as live:
            live.wait()
    assert live.stats.passed_through == live.stats.frames_out > 0
    assert caplog.text.count("out of memory") == 1


def test_a_pipeline_recovers_from_a_build_that_failed_once(machine, monkeypatch):
    monkeypatch.setattr("whitener_edge.runtime.runners.programs._SECONDS_UNTIL_REBUILD", 0.1)
    with opened() as denoise:
        machine.build_error = "out of memory"
        with Pipeline("demo://", denoise, ["null"]) as live:
            wait_until(lambda: live.stats.backend_faults)
            machine.build_error = None
            wait_until(lambda: live.stats.status == "denoised")


def test_closing_gives_up_a_build(machine, phantom):
    with opened() as denoise:
        machine.may_build.clear()
        denoise.stream(wait=False)(phantom.noisy(0))
        wait_until(lambda: len(machine.timings_loaded) == 2)
    wait_until(lambda: machine.counts["cancelled"] == 1)


def test_a_wrong_picture_fails_the_self_check(machine, caplog):
    machine.spoil = lambda graph, result: result // 8 * 8 if is_int8(graph) else result
    with pytest.raises(WhitenerError, match=r"int8 on tensorrt.*wrong picture"):
        opened()
    assert Denoiser().info.precision == "fp16"
    assert "wrong picture" in caplog.text
    machine.spoil = lambda graph, result: result[..., ::-1]
    assert Denoiser().info.device == "cpu"


@pytest.mark.parametrize("slow", [True, False])
def test_auto_takes_int8_whatever_the_clock_says(machine, monkeypatch, slow):
    """The clock is the test's own: an engine takes one or two of its seconds."""
    clock = [0]

    def take_time(graph, result):
        clock[0] += 1 + (is_int8(graph) == slow)
        return result

    machine.spoil = take_time
    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])
    assert str(Denoiser().info) == "fast (int8, tensorrt on Stand-in GPU)"


def test_neither_library_is_touched_without_a_driver(machine, monkeypatch):
    monkeypatch.setattr(standin.Driver, "cuInit", lambda *_: 100, raising=False)
    for name in ("tensorrt", "pycuda.driver"):
        monkeypatch.setitem(sys.modules, name, object())
    assert cuda_driver._driver is standin.Driver
    assert Denoiser().info.device == "cpu"
    with pytest.raises(WhitenerError, match="no usable GPU"):
        opened()


@pytest.mark.parametrize(
    ("missing", "cause"), [("tensorrt", "TensorRT"), ("pycuda.driver", "pycuda")]
)
def test_a_missing_library_is_named_with_the_command_that_installs_it(
    machine, monkeypatch, missing, cause
):
    for name in (missing, "tensorrt_rtx"):
        monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(WhitenerError, match=rf"{cause}.*pip install.*\[tensorrt\]"):
        opened()


def test_an_old_tensorrt_is_refused(machine):
    sys.modules["tensorrt"].__version__ = "8.5.2.2"
    with pytest.raises(WhitenerError, match=r"8\.5.*10\.13"):
        opened()
