"""Running a sequence of launches on an NVIDIA GPU, through the driver's API."""

import ctypes
import re
import time
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
from numpy.typing import NDArray

from splicer.launch import Image, Launch, Pointer, Surface, Texture
from splicer.launch.contents import contents
from splicer.ptx import Module
from splicer.run.arguments import checked_entry, parameter_block
from splicer.run.interface import Fault, Options, Outcome
from splicer.support.errors import Inconclusive, SpliceError
from splicer.support.files import encode

_LOG_BYTES = 8192
_CAPABILITY = "CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_"
_ARRAY_FORMATS = {
    "u": "UNSIGNED_INT{bits}",
    "i": "SIGNED_INT{bits}",
    "unorm": "UNORM_INT{bits}X{channels}",
    "snorm": "SNORM_INT{bits}X{channels}",
}


def run_on_gpu(module: Module, launches: Sequence[Launch], main: int, options: Options) -> Outcome:
    entries = [checked_entry(module, launch) for launch in launches]
    with ExitStack() as cleanup:
        gpu = _CudaGpu(cleanup)
        loaded = gpu.load(module)
        for launch in (launches[main], *launches):
            gpu.upload(launch)
        seconds = 0.0
        for entry, launch in zip(entries, launches, strict=True):
            block = parameter_block(entry, launch, gpu.value_of)
            seconds += gpu.launch(loaded, launch, block, list(entry.parameter_offsets.values()))
        return Outcome(gpu.download(), seconds=seconds, device=gpu.name)


def _for_gpu(module: Module, capability: int) -> bytes:
    """Libraries mark their PTX for the newest GPU, though most of it uses nothing new. The driver refuses what does."""

    def lowered(target: re.Match[str]) -> str:
        return target[0] if int(target[1]) <= capability else f"sm_{capability}"

    text = module.source.text
    end = module.header_end
    return encode(re.sub(r"\bsm_(\d{1,4})[a-z]?\b", lowered, text[:end]) + text[end:])


def _driver() -> Any:
    try:
        from cuda.bindings import driver
    except ImportError:
        hint = "install it with `pip install cuda-bindings`"
        raise SpliceError("`--device cuda` needs the cuda-bindings package", code="no-gpu", hint=hint) from None
    try:
        (status,) = driver.cuInit(0)
        reason = status.name if status else None
    except (RuntimeError, OSError):
        reason = "there is no driver"
    if reason:
        raise SpliceError(f"no NVIDIA GPU can be used: {reason}", code="no-gpu", hint="use `--device cpu`")
    return driver


class _CudaGpu:
    """The first GPU. All that is made on it is freed by `cleanup`, even after a fault."""

    def __init__(self, cleanup: ExitStack) -> None:
        self.driver = _driver()
        self.cleanup = cleanup
        device = self.call("cuDeviceGet", 0)
        self.name = self.call("cuDeviceGetName", 128, device).partition(b"\0")[0].decode()
        major, minor = (
            self.call("cuDeviceGetAttribute", getattr(self.driver.CUdevice_attribute, _CAPABILITY + part), device)
            for part in ("MAJOR", "MINOR")
        )
        self.capability = 10 * major + minor
        context = self.call("cuDevicePrimaryCtxRetain", device)
        cleanup.callback(self.driver.cuDevicePrimaryCtxRelease, device)
        self.call("cuCtxPushCurrent", context)
        cleanup.callback(self.driver.cuCtxPopCurrent)
        self.arrays: dict[str, NDArray[np.uint8]] = {}
        self.places: dict[str, Any] = {}  # a device pointer, or for an image a CUDA array
        self.images: dict[str, Image] = {}

    def call(self, name: str, *arguments: object) -> Any:
        status, *results = getattr(self.driver, name)(*arguments)
        if status:
            hint = "check the launch against the GPU's limits, and that the GPU is free"
            raise Inconclusive(f"the GPU's driver refused {name}: {status.name}", code="device-error", hint=hint)
        return results[0] if results else None

    def make(self, name: str, destroy: str, *arguments: object) -> Any:
        made = self.call(name, *arguments)
        self.cleanup.callback(getattr(self.driver, destroy), made)
        return made

    def load(self, module: Module) -> Any:
        log = bytearray(_LOG_BYTES)
        option = self.driver.CUjit_option
        names = [option.CU_JIT_ERROR_LOG_BUFFER, option.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES]
        text = np.frombuffer(_for_gpu(module, self.capability) + b"\0", np.uint8)
        status, loaded = self.driver.cuModuleLoadDataEx(text.ctypes.data, len(names), names, [log, len(log)])
        if status:
            reason = log.partition(b"\0")[0].decode(errors="replace").strip() or status.name
            message = f"the GPU's driver cannot compile {module.source.name}: {reason}"
            raise Inconclusive(message, code="device-error", hint="check the module's .version and .target")
        self.cleanup.callback(self.driver.cuModuleUnload, loaded)
        return loaded

    def upload(self, launch: Launch) -> None:
        for name, item in launch.memory.items():
            if name in self.arrays:
                continue
            data = self.arrays[name] = contents(item)
            if isinstance(item, Image):
                self.images[name] = item
                self.places[name] = self._array(item)
                self._copy_image(name, "src", "dst")
            else:
                self.places[name] = self.make("cuMemAlloc", "cuMemFree", max(1, data.size))
                self.call("cuMemcpyHtoD", self.places[name], data.ctypes.data, data.size)

    def download(self) -> dict[str, NDArray[np.uint8]]:
        for name, data in self.arrays.items():
            if name in self.images:
                self._copy_image(name, "dst", "src")
            else:
                self.call("cuMemcpyDtoH", data.ctypes.data, self.places[name], data.size)
        return self.arrays

    def value_of(self, field: Pointer | Texture | Surface) -> int:
        if isinstance(field, Pointer):
            return int(self.places[field.buffer]) + field.offset
        resource = self.driver.CUDA_RESOURCE_DESC()
        resource.resType = self.driver.CUresourcetype.CU_RESOURCE_TYPE_ARRAY
        resource.res.array.hArray = self.places[field.image]
        if isinstance(field, Surface):
            return int(self.make("cuSurfObjectCreate", "cuSurfObjectDestroy", resource))
        sampler = self._sampler(self.images[field.image])
        return int(self.make("cuTexObjectCreate", "cuTexObjectDestroy", resource, sampler, None))

    def launch(self, loaded: Any, launch: Launch, block: bytes, offsets: Sequence[int]) -> float:
        function = self.call("cuModuleGetFunction", loaded, launch.entry.encode())
        most_shared = self.driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        self.call("cuFuncSetAttribute", function, most_shared, launch.shared)
        data = ctypes.create_string_buffer(block)
        pointers = (ctypes.c_void_p * len(offsets))(*(ctypes.addressof(data) + offset for offset in offsets))
        parameters = ctypes.addressof(pointers) if offsets else 0
        start = time.perf_counter()
        self.call("cuLaunchKernel", function, *launch.grid, *launch.block, launch.shared, 0, parameters, 0)
        (status,) = self.driver.cuCtxSynchronize()
        if status:
            message = f"`{launch.entry}` failed on the GPU: {status.name}"
            hint = "`--device cpu` may name the line"
            raise Fault(message, code="device-fault", hint=hint)
        return time.perf_counter() - start

    def _array(self, image: Image) -> Any:
        pixel = image.pixel
        described = self.driver.CUDA_ARRAY3D_DESCRIPTOR()
        name = _ARRAY_FORMATS.get(pixel.kind) or ("HALF" if pixel.bits == 16 else "FLOAT")
        described.Format = getattr(self.driver.CUarray_format, f"CU_AD_FORMAT_{name.format(**vars(pixel))}")
        described.Width = image.width
        described.Height = image.height
        described.NumChannels = pixel.channels
        described.Flags = self.driver.CUDA_ARRAY3D_SURFACE_LDST
        return self.make("cuArray3DCreate", "cuArrayDestroy", described)

    def _sampler(self, image: Image) -> Any:
        driver = self.driver
        sampler = self.driver.CUDA_TEXTURE_DESC()
        sampler.addressMode = [getattr(driver.CUaddress_mode, f"CU_TR_ADDRESS_MODE_{image.address.upper()}")] * 3
        sampler.filterMode = getattr(driver.CUfilter_mode, f"CU_TR_FILTER_MODE_{image.filter.upper()}")
        if image.pixel.kind in ("u", "i"):
            sampler.flags |= driver.CU_TRSF_READ_AS_INTEGER
        if image.normalized:
            sampler.flags |= driver.CU_TRSF_NORMALIZED_COORDINATES
        return sampler

    def _copy_image(self, name: str, host: str, device: str) -> None:
        """`host` and `device` say which end of the copy each is: src or dst."""
        image = self.images[name]
        copy = self.driver.CUDA_MEMCPY2D()
        kinds = self.driver.CUmemorytype
        copy.WidthInBytes = image.width * image.pixel.size
        copy.Height = image.height
        for field, value in {
            f"{host}MemoryType": kinds.CU_MEMORYTYPE_HOST,
            f"{host}Host": self.arrays[name].ctypes.data,
            f"{host}Pitch": copy.WidthInBytes,
            f"{device}MemoryType": kinds.CU_MEMORYTYPE_ARRAY,
            f"{device}Array": self.places[name],
        }.items():
            setattr(copy, field, value)
        self.call("cuMemcpy2D", copy)
