"""One stage's buffers and images on a Vulkan device, and its dispatches."""

from statistics import median
from typing import Any

import numpy as np
import vulkan as vk
from numpy.typing import NDArray

from splicer.launch import Image
from splicer.launch.contents import contents
from splicer.vulkan.driver import StagePipeline, VulkanDevice
from splicer.vulkan.engine import Bindings, BoundImage

_NUMBER_FORMATS = {"f": "SFLOAT", "u": "UINT", "i": "SINT", "unorm": "UNORM", "snorm": "SNORM"}
_ADDRESS_MODES = {
    "clamp": vk.VK_SAMPLER_ADDRESS_MODE_CLAMP_TO_EDGE,
    "wrap": vk.VK_SAMPLER_ADDRESS_MODE_REPEAT,
    "mirror": vk.VK_SAMPLER_ADDRESS_MODE_MIRRORED_REPEAT,
    "border": vk.VK_SAMPLER_ADDRESS_MODE_CLAMP_TO_BORDER,
}
_EVERY_STAGE = vk.VK_PIPELINE_STAGE_ALL_COMMANDS_BIT
_ANY_ACCESS = vk.VK_ACCESS_MEMORY_READ_BIT | vk.VK_ACCESS_MEMORY_WRITE_BIT
_GENERAL = vk.VK_IMAGE_LAYOUT_GENERAL
_COLOUR = vk.VK_IMAGE_ASPECT_COLOR_BIT


class StageRun:
    def __init__(self, device: VulkanDevice, spirv: bytes, bound: Bindings, grid: tuple[int, int, int]) -> None:
        self._device = device
        self._grid = grid
        self._pipeline = StagePipeline(device, spirv, [each.is_storage for each in bound.images])
        self._buffers = [_DeviceBuffer(device, data) for data in (bound.parameters, bound.weights, bound.arena)]
        self._images = {each.name: _DeviceImage(device, each.image) for each in bound.images}
        self._set = self._descriptors(bound.images)

    def once(self) -> tuple[NDArray[np.uint8], dict[str, NDArray[np.uint8]]]:
        """The arena and the images after one dispatch on the launch's own contents."""
        arena = self._buffers[-1]
        with self._device.commands() as commands:
            for uploaded in self._buffers:
                uploaded.upload(commands)
            for image in self._images.values():
                image.upload(commands)
            _wait(commands)
            self._dispatch(commands)
            _wait(commands)
            arena.download(commands)
            for image in self._images.values():
                image.download(commands)
            _wait(commands)
        return arena.staging.read(), {name: image.staging.read() for name, image in self._images.items()}

    def median_seconds(self, repeats: int) -> float:
        """By the GPU's own clock, with no two dispatches overlapping."""
        device = self._device
        count = 2 * repeats
        pool = device.create("QueryPool", queryType=vk.VK_QUERY_TYPE_TIMESTAMP, queryCount=count)
        with device.commands() as commands:
            vk.vkCmdResetQueryPool(commands, pool, 0, count)
            for repeat in range(repeats):
                _wait(commands)
                vk.vkCmdWriteTimestamp(commands, vk.VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, pool, 2 * repeat)
                self._dispatch(commands)
                vk.vkCmdWriteTimestamp(commands, vk.VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, pool, 2 * repeat + 1)
        ticks = vk.ffi.new("uint64_t[]", count)
        vk.lib.vkGetQueryPoolResults(device.handle, pool, 0, count, 8 * count, ticks, 8, vk.VK_QUERY_RESULT_64_BIT)
        spans = [int(ticks[2 * repeat + 1] - ticks[2 * repeat]) for repeat in range(repeats)]
        return median(spans) * device.adapter.nanoseconds_a_tick * 1e-9

    def _dispatch(self, commands: Any) -> None:
        compute = vk.VK_PIPELINE_BIND_POINT_COMPUTE
        vk.vkCmdBindPipeline(commands, compute, self._pipeline.handle)
        vk.vkCmdBindDescriptorSets(commands, compute, self._pipeline.layout, 0, 1, [self._set], 0, None)
        vk.vkCmdDispatch(commands, *self._grid)

    def _descriptors(self, images: list[BoundImage]) -> Any:
        device = self._device
        kinds = self._pipeline.kinds
        sizes = [vk.VkDescriptorPoolSize(type=kind, descriptorCount=1) for kind in kinds]
        pool = device.create("DescriptorPool", maxSets=1, pPoolSizes=sizes)
        wanted = vk.VkDescriptorSetAllocateInfo(descriptorPool=pool, pSetLayouts=[self._pipeline.set_layout])
        descriptors = vk.vkAllocateDescriptorSets(device.handle, wanted)[0]
        described = [{"pBufferInfo": [buffer.description()]} for buffer in self._buffers]
        described += [{"pImageInfo": [self._images[each.name].description()]} for each in images]
        for number, (kind, fields) in enumerate(zip(kinds, described, strict=True)):
            write = vk.VkWriteDescriptorSet(
                dstSet=descriptors, dstBinding=number, descriptorCount=1, descriptorType=kind, **fields
            )
            vk.vkUpdateDescriptorSets(device.handle, 1, [write], 0, None)
        return descriptors


def _wait(commands: Any) -> None:
    barrier = vk.VkMemoryBarrier(srcAccessMask=_ANY_ACCESS, dstAccessMask=_ANY_ACCESS | vk.VK_ACCESS_HOST_READ_BIT)
    later = _EVERY_STAGE | vk.VK_PIPELINE_STAGE_HOST_BIT
    vk.vkCmdPipelineBarrier(commands, _EVERY_STAGE, later, 0, 1, [barrier], 0, None, 0, None)


def _allocated_buffer(device: VulkanDevice, size: int, memory_flags: int) -> tuple[Any, Any]:
    copies = vk.VK_BUFFER_USAGE_TRANSFER_SRC_BIT | vk.VK_BUFFER_USAGE_TRANSFER_DST_BIT
    buffer = device.create("Buffer", size=size, usage=copies | vk.VK_BUFFER_USAGE_STORAGE_BUFFER_BIT)
    memory = device.memory_for(vk.vkGetBufferMemoryRequirements(device.handle, buffer), memory_flags)
    vk.vkBindBufferMemory(device.handle, buffer, memory, 0)
    return buffer, memory


class _Staging:
    """Bytes that both the host and the GPU reach."""

    def __init__(self, device: VulkanDevice, data: bytes) -> None:
        visible = vk.VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | vk.VK_MEMORY_PROPERTY_HOST_COHERENT_BIT
        self.handle, memory = _allocated_buffer(device, len(data), visible)
        self._mapped = vk.vkMapMemory(device.handle, memory, 0, len(data), 0)
        self._mapped[:] = data

    def read(self) -> NDArray[np.uint8]:
        return np.frombuffer(self._mapped, np.uint8).copy()


class _DeviceBuffer:
    def __init__(self, device: VulkanDevice, data: bytes) -> None:
        self.staging = _Staging(device, data)
        self._size = len(data)
        self._handle, _ = _allocated_buffer(device, len(data), vk.VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT)

    def description(self) -> Any:
        return vk.VkDescriptorBufferInfo(buffer=self._handle, offset=0, range=self._size)

    def upload(self, commands: Any) -> None:
        vk.vkCmdCopyBuffer(commands, self.staging.handle, self._handle, 1, [vk.VkBufferCopy(size=self._size)])

    def download(self, commands: Any) -> None:
        vk.vkCmdCopyBuffer(commands, self._handle, self.staging.handle, 1, [vk.VkBufferCopy(size=self._size)])


class _DeviceImage:
    def __init__(self, device: VulkanDevice, image: Image) -> None:
        self.staging = _Staging(device, contents(image).tobytes())
        channels = "".join(f"{channel}{image.pixel.bits}" for channel in "RGBA"[: image.pixel.channels])
        pixel_format = getattr(vk, f"VK_FORMAT_{channels}_{_NUMBER_FORMATS[image.pixel.kind]}")
        extent = vk.VkExtent3D(image.width, image.height, 1)
        copies = vk.VK_IMAGE_USAGE_TRANSFER_SRC_BIT | vk.VK_IMAGE_USAGE_TRANSFER_DST_BIT
        self._handle = device.create(
            "Image",
            imageType=vk.VK_IMAGE_TYPE_2D,
            format=pixel_format,
            extent=extent,
            mipLevels=1,
            arrayLayers=1,
            samples=vk.VK_SAMPLE_COUNT_1_BIT,
            usage=copies | vk.VK_IMAGE_USAGE_SAMPLED_BIT | vk.VK_IMAGE_USAGE_STORAGE_BIT,
        )
        needs = vk.vkGetImageMemoryRequirements(device.handle, self._handle)
        memory = device.memory_for(needs, vk.VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT)
        vk.vkBindImageMemory(device.handle, self._handle, memory, 0)
        self._whole = vk.VkImageSubresourceRange(aspectMask=_COLOUR, levelCount=1, layerCount=1)
        self._view = device.create(
            "ImageView",
            image=self._handle,
            viewType=vk.VK_IMAGE_VIEW_TYPE_2D,
            format=pixel_format,
            subresourceRange=self._whole,
        )
        self._sampler = _sampler(device, image)
        layer = vk.VkImageSubresourceLayers(aspectMask=_COLOUR, layerCount=1)
        self._region = vk.VkBufferImageCopy(imageSubresource=layer, imageExtent=extent)

    def description(self) -> Any:
        return vk.VkDescriptorImageInfo(sampler=self._sampler, imageView=self._view, imageLayout=_GENERAL)

    def upload(self, commands: Any) -> None:
        barrier = vk.VkImageMemoryBarrier(
            dstAccessMask=_ANY_ACCESS, newLayout=_GENERAL, image=self._handle, subresourceRange=self._whole
        )
        vk.vkCmdPipelineBarrier(commands, _EVERY_STAGE, _EVERY_STAGE, 0, 0, None, 0, None, 1, [barrier])
        vk.vkCmdCopyBufferToImage(commands, self.staging.handle, self._handle, _GENERAL, 1, [self._region])

    def download(self, commands: Any) -> None:
        vk.vkCmdCopyImageToBuffer(commands, self._handle, _GENERAL, self.staging.handle, 1, [self._region])


def _sampler(device: VulkanDevice, image: Image) -> Any:
    """As in CUDA, coordinates in texels can neither wrap nor mirror."""
    filtering = vk.VK_FILTER_LINEAR if image.filter == "linear" else vk.VK_FILTER_NEAREST
    mode = _ADDRESS_MODES[image.address if image.normalized or image.address == "border" else "clamp"]
    return device.create(
        "Sampler",
        magFilter=filtering,
        minFilter=filtering,
        addressModeU=mode,
        addressModeV=mode,
        addressModeW=mode,
        unnormalizedCoordinates=not image.normalized,
    )
