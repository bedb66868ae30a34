"""`export` of checkpoints and a user's own modules, and the torch backend's graphs on the CPU."""

import numpy as np
import pytest

torch = pytest.importorskip("torch", reason="needs the train extra")


from safetensors.torch import save_file
from torch import nn
from torch.nn import functional

from whitener_edge import Denoiser, WhitenerError
from whitener_edge.export import export
from whitener_edge.export.checkpoints import read_checkpoint
from whitener_edge.export.precisions import graphs_at_each_precision
from whitener_edge.export.tracing import trace
from whitener_edge.frames.blend import Blend
from whitener_edge.frames.pixel_layouts import BGR, GREY, RGB
from whitener_edge.frames.value_range import range_of
from whitener_edge.metrics import psnr
from whitener_edge.runtime.backends.onnx_runtime import open_session
from whitener_edge.runtime.backends.torch_graphs import TorchGraph, network_core
from whitener_edge.runtime.bundle import Bundle
from whitener_edge.runtime.graphs.frame_format import FrameFormat, controls_of
from whitener_edge.runtime.graphs.wrapping import wrap
from whitener_edge.runtime.manifest import SizeRule

pytestmark = pytest.mark.usefixtures("quick_calibration")


@pytest.fixture
def weights():
    return {name: torch.tensor(array) for name, array in Bundle("fast").weights().items()}


class UNet(nn.Module):
    """The usual parts of a denoiser, none of them as `fast` has them."""

    def __init__(self, channels):
        super().__init__()
        torch.manual_seed(0)
        self.first = nn.Sequential(
            nn.Conv2d(channels, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU()
        )
        self.down = nn.Sequential(
            nn.MaxPool2d(2), nn.Conv2d(8, 8, 3, padding=2, dilation=2), nn.ReLU()
        )
        self.deep = nn.Sequential(
            nn.Conv2d(8, 8, 3, 2, 1, groups=8), nn.LeakyReLU(0.1), nn.ConvTranspose2d(8, 8, 2, 2),
            nn.Conv2d(8, 32, 1, bias=False), nn.PixelShuffle(2),
        )  # fmt: skip
        self.merge = nn.Conv2d(16, 8, 3, padding=1, padding_mode="reflect")
        self.last = nn.Conv2d(8, channels, 1)

    def forward(self, picture):
        fine = self.first(picture)
        coarse = self.down(fine)
        merged = self.merge(torch.cat([fine, functional.interpolate(coarse, scale_factor=2)], 1))
        return picture - 0.3 * self.last(torch.relu(merged + self.deep(coarse)))


@torch.no_grad()
def through(module, planes):
    result = module.eval()(torch.tensor(planes.copy()) / 255).clamp(0, 1)
    return (255 * result).round().numpy()


@pytest.mark.parametrize("channels", [3, 1])
def test_a_users_module_gives_its_own_picture_at_every_precision(
    tmp_path, phantom, rtx_build_if_here, channels
):
    module = UNet(channels)
    manifest = export(module, tmp_path / "mine")
    assert module.training
    assert manifest.size_rule.multiple == 4
    assert 8 < manifest.size_rule.reach < 24
    rtx_build_if_here(tmp_path / "mine")

    frame = phantom.noisy(0)
    rgb = frame.transpose(2, 0, 1)[::-1]
    expected = through(module, rgb.reshape(-1, channels, 240, 320)).reshape(rgb.shape)[::-1]
    assert psnr(expected, frame.transpose(2, 0, 1)) < 40
    for precision, close in (("fp32", 70), ("int8", 48)):
        denoise = Denoiser(tmp_path / "mine", precision=precision)
        assert psnr(denoise(frame).transpose(2, 0, 1), expected) > close
        assert denoise(frame[:37, :51, 1]).shape == (37, 51)
    with pytest.raises(WhitenerError, match=r"torch backend.*module of yours"):
        network_core(Bundle(tmp_path / "mine"), "fp16")


def test_layers_that_carry_the_picture_itself_end_up_in_float(tmp_path):
    """With no skip connection, 8 bits anywhere on the way would put steps into a deep ramp."""
    carrier = nn.Sequential(nn.Conv2d(3, 3, 1), nn.Conv2d(3, 3, 1))
    for layer, gain in zip(carrier, (2, 0.5), strict=True):
        nn.init.dirac_(layer.weight).data.mul_(gain)
        nn.init.zeros_(layer.bias)

    class Carried(UNet):
        def forward(self, picture):
            return super().forward(picture) - picture + self.carrier(picture)

    module = Carried(3)
    module.carrier = carrier
    floats = export(module, tmp_path / "mine").calibration["layers_in_float"]
    assert {"module.carrier.0", "module.carrier.1"} <= set(floats["int8-cpu"])
    assert "module.carrier.1" in floats["int8-tensorrt"]


def test_features_too_large_for_fp16_stay_in_fp32(tmp_path):
    module = UNet(3)
    with torch.no_grad():
        module.merge.weight *= 1e6
        module.last.weight /= 1e6
    export(module, tmp_path / "mine", precision="fp16")
    half = Bundle(tmp_path / "mine").core("fp16", "tensorrt").graph
    weights = {node.input[1] for node in half.node if node.op_type == "Conv"}
    assert "module.merge.weight" in weights
    assert "module.down.1.weight" not in weights


class Wrong(nn.Module):
    def __init__(self, forward):
        super().__init__()
        self.forward = forward


@pytest.mark.parametrize(
    ("module", "cause"),
    [
        (nn.Conv2d(3, 3, 3), "another shape"),
        (nn.Conv2d(4, 4, 1), "must take"),
        (Wrong(lambda x: (x, x)), "tuple"),
        (Wrong(lambda x: x / 0), "NaN"),
        (Wrong(lambda x: x if x.mean() > 0.5 else -x), "cannot export"),
        (Wrong(lambda x: x * 0.5), "no convolution"),
        ({"weight": 1}, "dict"),
    ],
)
def test_a_module_that_does_not_fit_is_refused(tmp_path, module, cause):
    with pytest.raises(WhitenerError, match=cause):
        export(module, tmp_path / "mine")
    assert not list(tmp_path.iterdir())


def test_a_scorer_goes_through_the_same_reduction(rtx_build):
    """MobileNet's parts: depthwise convolutions, hard swish, a squeeze and a linear head."""

    class Scorer(nn.Module):
        def __init__(self):
            super().__init__()
            torch.manual_seed(0)
            self.body = nn.Sequential(
                nn.Conv2d(3, 16, 3, 2, 1),
                nn.Hardswish(),
                nn.Conv2d(16, 16, 5, 2, 2, groups=16),
                nn.ReLU6(),
            )
            self.squeeze = nn.Sequential(
                nn.AdaptiveAvgPool2d(1), nn.Conv2d(16, 16, 1), nn.Hardsigmoid()
            )
            self.widen, self.head = nn.Conv2d(16, 32, 1), nn.Linear(32, 10)

        def forward(self, pixels):
            features = self.body(pixels.permute(0, 3, 1, 2))
            return self.head(self.widen(features * self.squeeze(features)).mean((2, 3)))

    core = trace(Scorer().eval(), SizeRule(block=1, multiple=4, reach=0))
    rng = np.random.default_rng(0)
    *examples, unseen = rng.random((13, 1, 32, 32, 3), np.float32)
    graphs = graphs_at_each_precision(
        core, "int8", examples, [], lambda *_: [], lambda *_: None
    ).graphs
    scores = [
        open_session(g, target=e.targets[0]).run(None, {"noisy": unseen})[0]
        for e, g in graphs.items()
    ]
    assert 0 < np.ptp(scores, axis=0).max() < 0.02 * np.ptp(scores[0])
    for entry, graph in graphs.items():
        if entry.file == "int8-cpu.onnx":
            assert [node.op_type for node in graph.graph.node].count("QLinearConv") == 4
            continue
        for side in graph.graph.input[0].type.tensor_type.shape.dim[1:3]:
            side.dim_value = 32
        assert rtx_build(graph)


def test_a_checkpoint_exports_to_the_same_picture(cli, tmp_path, weights, phantom):
    save_file(weights, tmp_path / "fast.safetensors")
    cli("export", "fast.safetensors", "--out", "new", "--precision", "fp32")
    new, old = (Denoiser(model, precision="fp32") for model in (tmp_path / "new", "fast"))
    assert np.array_equal(new(phantom.noisy(0)), old(phantom.noisy(0)))


def test_checkpoints_are_read_as_users_save_them(tmp_path, weights):
    prefixed = {f"module._orig_mod.{name}": tensor.double() for name, tensor in weights.items()}
    torch.save(weights, tmp_path / "a.pt")
    torch.save({"epoch": 3, "state_dict": prefixed, "optimizer": {}}, tmp_path / "b.ckpt")
    torch.save({"model": weights}, tmp_path / "c.pth")
    for path in [*tmp_path.iterdir(), Bundle("fast").folder / "weights.safetensors"]:
        read = read_checkpoint(path)[0].state_dict()
        assert all(torch.equal(read[name], tensor) for name, tensor in weights.items())


def test_the_format_that_torch_cannot_read_safely_is_named(tmp_path, weights):
    torch.save(weights, tmp_path / "old.pth", _use_new_zipfile_serialization=False)
    with pytest.raises(WhitenerError, match=r"format of torch 1\.5.*torch\.save"):
        read_checkpoint(tmp_path / "old.pth")


def test_a_checkpoint_never_runs_its_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    torch.save({"state_dict": Trap()}, tmp_path / "a.pt")
    with pytest.raises(WhitenerError, match="never runs its code"):
        export(tmp_path / "a.pt", tmp_path / "new")
    assert not (tmp_path / "ran").exists()


def test_a_cut_foreign_or_misshapen_checkpoint_is_refused(tmp_path, weights):
    save_file(weights, tmp_path / "cut")
    (tmp_path / "cut").write_bytes((tmp_path / "cut").read_bytes()[:-9])
    torch.save(UNet(3).state_dict(), tmp_path / "foreign")
    torch.save(weights | {"keep.bias": torch.zeros(3)}, tmp_path / "misshapen")
    for name, cause in (("cut", "damaged"), ("foreign", "in Python"), ("misshapen", r"keep\.bias")):
        with pytest.raises(WhitenerError, match=f"{name}.*{cause}"):
            export(tmp_path / name, tmp_path / "new")


@pytest.mark.parametrize(("precision", "close"), [("fp32", 70), ("fp16", 55)])
@pytest.mark.parametrize(
    "frames",
    [
        FrameFormat(37, 51, RGB, blend=True),
        FrameFormat(3, 2, GREY),
        FrameFormat(37, 51, BGR, "uint16", byte_pairs=True),
    ],
    ids=str,
)
def test_the_torch_backends_graph_gives_onnx_runtimes_picture(phantom, precision, close, frames):
    frame = phantom.noisy(0)[
        99 : 99 + frames.height, 99 : 99 + frames.width, : frames.model_channels
    ]
    frame = frame * np.uint16(257) if frames.deep else frame.copy()
    bundle, strength = Bundle("fast"), 0.5 if frames.blend else 1.0
    graph = wrap(network_core(bundle, precision), bundle.manifest.size_rule, frames, True)
    pixels = frame.view(np.uint8).reshape(frames.height, -1, 2) if frames.deep else frame
    values = range_of(frame)
    inputs = {
        "frame": pixels,
        "black": float(values.black),
        "span": float(values.span),
        "controls": controls_of(Blend(strength)),
    }
    result = TorchGraph(graph, "cpu")({name: torch.tensor(each) for name, each in inputs.items()})
    result = result["result"].contiguous().numpy().view(frame.dtype).reshape(frame.shape)
    exact = Denoiser(
        precision="fp32", strength=strength, channels="rgb" if frames.layout == RGB else "bgr"
    )
    assert psnr(result, exact(frame), np.iinfo(frame.dtype).max) > close - 10 * (frames.height == 3)
