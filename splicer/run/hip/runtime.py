"""The few calls that are made into the HIP runtime, through AMD's binding, hip-python."""

import ctypes
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from splicer.launch import Image, Launch
from splicer.run.interface import Fault
from splicer.support.errors import Inconclusive, SpliceError

_CHANNEL_KINDS = {"f": "Float", "u": "Unsigned", "unorm": "Unsigned", "i": "Signed", "snorm": "Signed"}


@dataclass(frozen=True)
class AmdCard:
    number: int
    name: str
    architecture: str  # as `--target` names it
    shared_bytes: int  # the most LDS that a block can have
    most_blocks: tuple[int, ...]  # along each axis

    def __str__(self) -> str:
        return f"{self.name} ({self.architecture})"


@dataclass(frozen=True)
class CardArray:
    """An image's pixels, laid out as only the runtime knows."""

    handle: Any
    row_bytes: int
    rows: int


def no_gpu(reason: str, hint: str) -> SpliceError:
    return SpliceError(f"no AMD GPU can be used: {reason}", code="no-gpu", hint=hint)


class HipRuntime:
    """Nothing is freed: it lives in a process of its own, which ends after one job."""

    def __init__(self) -> None:
        try:
            from rocm.bindings import hip
        except ImportError:
            hint = 'install the extra `hip`, which is for Linux: `pip install ".[hip]"` in the clone'
            raise no_gpu("hip-python is not installed", hint) from None
        self._hip: Any = hip

    def cards(self) -> list[AmdCard]:
        try:
            status, count = self._hip.hipGetDeviceCount()
            if status or not count:
                hint = "check that amdgpu is loaded, and that you may open /dev/kfd (the group `render`)"
                raise no_gpu(f"the HIP runtime finds none ({status.name})", hint)
            return [self._card(number) for number in range(count)]
        except RuntimeError as error:  # how the binding reports a library or a function that is not there
            if "libamdhip64.so: cannot open" in str(error):
                hint = "install ROCm 6 or later, and set ROCM_PATH unless it is in /opt/rocm"
                raise no_gpu("the HIP runtime, libamdhip64.so, is not found", hint) from None
            hint = "it must be of ROCm 6 or later; its own libraries may need to be in LD_LIBRARY_PATH"
            raise no_gpu(f"the HIP runtime cannot be loaded: {error}", hint) from None

    def use(self, card: AmdCard) -> None:
        self._call("hipSetDevice", card.number)

    def load(self, code_object: bytes) -> Any:
        self._image = np.frombuffer(code_object, np.uint8)  # the runtime may read it again at the first launch
        return self._call("hipModuleLoadData", self._image.ctypes.data)

    def kernel(self, module: Any, name: str) -> Any:
        return self._call("hipModuleGetFunction", module, name.encode())

    def variable(self, module: Any, name: str) -> int | None:
        """Its address. The runtime knows none for a variable that the object does not export."""
        status, address, _ = self._hip.hipModuleGetGlobal(module, name.encode())
        return None if status else int(address)

    def allocate(self, size: int) -> int:
        return int(self._call("hipMalloc", max(1, size)))

    def upload(self, address: int, data: NDArray[np.uint8]) -> None:
        if data.size:
            self._call("hipMemcpyHtoD", address, data.ctypes.data, data.size)

    def download(self, address: int, size: int) -> NDArray[np.uint8]:
        data = np.empty(size, np.uint8)
        if size:
            self._call("hipMemcpyDtoH", data.ctypes.data, address, size)
        return data

    def copy(self, to: int, source: int, size: int) -> None:
        self._call("hipMemcpyDtoD", to, source, size)

    def allocate_array(self, image: Image) -> CardArray:
        pixel = image.pixel
        bits = {axis: pixel.bits if index < pixel.channels else 0 for index, axis in enumerate("xyzw")}
        kind = self._hip.hipChannelFormatKind[f"hipChannelFormatKind{_CHANNEL_KINDS[pixel.kind]}"]
        channels = self._hip.hipChannelFormatDesc(**bits, f=kind)
        handle = self._call("hipMallocArray", channels, image.width, image.height, self._hip.hipArraySurfaceLoadStore)
        return CardArray(handle, image.width * pixel.size, image.height)

    def upload_array(self, array: CardArray, data: NDArray[np.uint8]) -> None:
        extent = (array.row_bytes, array.rows, self._hip.hipMemcpyKind.hipMemcpyHostToDevice)
        self._call("hipMemcpy2DToArray", array.handle, 0, 0, data.ctypes.data, array.row_bytes, *extent)

    def download_array(self, array: CardArray) -> NDArray[np.uint8]:
        data = np.empty(array.row_bytes * array.rows, np.uint8)
        extent = (array.row_bytes, array.rows, self._hip.hipMemcpyKind.hipMemcpyDeviceToHost)
        self._call("hipMemcpy2DFromArray", data.ctypes.data, array.row_bytes, array.handle, 0, 0, *extent)
        return data

    def texture(self, array: CardArray, image: Image) -> int:
        hip = self._hip
        read_mode = "hipReadModeNormalizedFloat" if image.pixel.is_normalized else "hipReadModeElementType"
        sampling = hip.hipTextureDesc(
            filterMode=hip.hipTextureFilterMode[f"hipFilterMode{image.filter.title()}"],
            readMode=hip.hipTextureReadMode[read_mode],
            normalizedCoords=int(image.normalized),
        )
        # The binding has no property for the address modes, which are the structure's first member.
        address_mode = hip.hipTextureAddressMode[f"hipAddressMode{image.address.title()}"]
        (ctypes.c_int * 3).from_address(int(sampling))[:] = [address_mode] * 3
        return int(self._call("hipCreateTextureObject", self._resource(array), sampling, None))

    def surface(self, array: CardArray) -> int:
        return int(self._call("hipCreateSurfaceObject", self._resource(array)))

    def timed_launch(self, kernel: Any, launch: Launch, arguments: bytes) -> float:
        """In milliseconds, between two events on the GPU. The runtime adds the hidden arguments."""
        start = self._call("hipEventCreate")
        stop = self._call("hipEventCreate")
        block = _as_structure(arguments)
        shape = (*launch.grid, *launch.block, launch.shared)
        self._call("hipDeviceSynchronize")
        self._call("hipEventRecord", start, None)
        self._call("hipModuleLaunchKernel", kernel, *shape, None, None, (block,) if arguments else None)
        (status,) = self._hip.hipEventRecord(stop, None)
        if not status:
            (status,) = self._hip.hipEventSynchronize(stop)
        if status:
            raise Fault(f"`{launch.entry}` failed on the GPU: {status.name}", code="device-fault")
        return float(self._call("hipEventElapsedTime", start, stop))

    def _resource(self, array: CardArray) -> Any:
        resource = self._hip.hipResourceDesc(resType=self._hip.hipResourceType.hipResourceTypeArray)
        resource.res.array.array = array.handle
        return resource

    def _card(self, number: int) -> AmdCard:
        properties = self._call("hipGetDeviceProperties", number)
        name = properties.name or "an AMD GPU"
        architecture = properties.gcnArchName.partition(":")[0]
        return AmdCard(number, name, architecture, properties.sharedMemPerBlock, tuple(properties.maxGridSize))

    def _call(self, name: str, *arguments: object) -> Any:
        status, *results = getattr(self._hip, name)(*arguments)
        if status:
            hint = "check the launch against the GPU's limits, and that the GPU has memory free"
            raise Inconclusive(f"the HIP runtime refused {name}: {status.name}", code="device-error", hint=hint)
        return results[0] if results else None


def _as_structure(data: bytes) -> ctypes.Structure:
    """The binding would lay several arguments out by a rule of its own. One structure it copies as it is."""

    class PackedArguments(ctypes.Structure):
        _fields_ = (("data", ctypes.c_ubyte * len(data)),)

    return PackedArguments.from_buffer_copy(data)
