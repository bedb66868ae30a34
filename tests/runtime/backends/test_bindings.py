"""The stand-ins offer nothing that the real libraries lack, so the backend uses only real names."""

import inspect

import pytest
import standin

# The lean runtime is the part of TensorRT 10 and 11 that installs without the rest.
NOT_IN_LEAN = (
    "Builder", "BuilderFlag", "IBuilderConfig", "INetworkDefinition", "IOptimizationProfile",
    "IProgressMonitor", "ITimingCache", "NetworkDefinitionCreationFlag", "OnnxParser",
)  # fmt: skip


def public_names(offered):
    if not inspect.isclass(offered):
        return []
    return [name for name in getattr(offered, "__members__", vars(offered)) if name[0] != "_"]


def missing_from(library, offers):
    absent = [name for name in offers if not hasattr(library, name)]
    return absent or [
        f"{name}.{member}"
        for name, offered in offers.items()
        for member in public_names(offered)
        if not hasattr(getattr(library, name), member)
    ]


def real(module, source):
    return pytest.importorskip(module, reason=f"needs {source}", exc_type=ImportError)


@pytest.mark.parametrize("module", ["tensorrt", "tensorrt_rtx", "tensorrt_lean"])
def test_tensorrt_has_the_names(module):
    trt = real(module, module.replace("_", "-"))
    lean = module == "tensorrt_lean"
    offers = {n: each for n, each in standin.TENSORRT.items() if not (lean and n in NOT_IN_LEAN)}
    assert missing_from(trt, offers) == []
    signature = trt.IExecutionContext.execute_async_v3.__doc__.strip().splitlines()[0]
    assert "stream_handle" in signature
    assert signature.endswith("-> bool")


def test_pycuda_has_the_names():
    cuda = real("pycuda.driver", "pycuda, and a driver or its stub")
    assert missing_from(cuda, standin.PYCUDA) == []
    assert "mem_flags" in cuda.pagelocked_empty.__doc__
    assert hasattr(cuda.Stream, "handle")
