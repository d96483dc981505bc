"""A Vulkan device that can run the stages, and a compute pipeline on it. This module needs the `vulkan` binding."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import vulkan as vk

from splicer.support.errors import Inconclusive
from splicer.vulkan.engine import FIRST_IMAGE_BINDING, SUBGROUP_LANES

MATRICES = "VK_KHR_cooperative_matrix"
FP8 = "VK_EXT_shader_float8"
_FP8_FEATURES = 1000567000  # the binding predates them, and they have the shape of the matrices' features
_FULL_SUBGROUPS = 2  # a flag of a pipeline's stage, for which the binding has no name
_VERSION = vk.VK_MAKE_VERSION(1, 3, 0)
_HINT = "use `--device cpu`, or a driver for RDNA3, RDNA4 or an NVIDIA GPU with tensor cores"


@dataclass(frozen=True)
class Adapter:
    """What a physical device says of itself."""

    handle: Any
    name: str
    version: int
    is_radv: bool
    is_discrete: bool
    extensions: frozenset[str]
    lanes: range
    has_half_products: bool  # 16 x 16 x 16, of f16 into f32
    nanoseconds_a_tick: float

    def lacks(self, extensions: Sequence[str]) -> list[str]:
        lacking = [name for name in extensions if name not in self.extensions]
        if self.version < _VERSION:
            lacking.append("Vulkan 1.3")
        elif SUBGROUP_LANES not in self.lanes:
            lacking.append(f"subgroups of {SUBGROUP_LANES} (it has {self.lanes[0]} to {self.lanes[-1]})")
        if MATRICES in self.extensions and not self.has_half_products:
            lacking.append("16x16x16 products of f16 into f32")
        return lacking


class VulkanDevice:
    """All that it makes is destroyed when `cleanup` closes."""

    def __init__(self, cleanup: ExitStack) -> None:
        self.cleanup = cleanup
        application = vk.VkApplicationInfo(pApplicationName="splice", apiVersion=_VERSION)
        try:
            self.instance = vk.vkCreateInstance(vk.VkInstanceCreateInfo(pApplicationInfo=application), None)
            cleanup.callback(vk.vkDestroyInstance, self.instance, None)
            adapters = [self._describe(handle) for handle in vk.vkEnumeratePhysicalDevices(self.instance)]
        except vk.VkError:
            adapters = []
        if not adapters:
            raise Inconclusive("no Vulkan driver has a device here", code="no-vulkan", hint=_HINT)
        self.adapter = min(adapters, key=lambda each: (len(each.lacks([MATRICES])), not each.is_discrete))
        self.require([MATRICES])

    def require(self, extensions: Sequence[str]) -> None:
        if lacking := self.adapter.lacks(extensions):
            raise Inconclusive(f"{self.adapter.name} lacks {', '.join(lacking)}", code="no-vulkan", hint=_HINT)

    def open(self, extensions: Sequence[str], more_features: Any = None) -> None:
        self.require(extensions)
        families = vk.vkGetPhysicalDeviceQueueFamilyProperties(self.adapter.handle)
        self.family = next(i for i, each in enumerate(families) if each.queueFlags & vk.VK_QUEUE_COMPUTE_BIT)
        matrices = vk.VkPhysicalDeviceCooperativeMatrixFeaturesKHR
        chain = [matrices(pNext=more_features, cooperativeMatrix=True)]
        if FP8 in extensions:
            both = {"cooperativeMatrix": True, "cooperativeMatrixRobustBufferAccess": True}
            chain.append(matrices(sType=_FP8_FEATURES, pNext=chain[-1], **both))
        numbers = {"shaderFloat16": True, "shaderInt8": True, "vulkanMemoryModel": True}
        chain.append(vk.VkPhysicalDeviceVulkan12Features(pNext=chain[-1], **numbers))
        subgroups = {"subgroupSizeControl": True, "computeFullSubgroups": True, "maintenance4": True}
        chain.append(vk.VkPhysicalDeviceVulkan13Features(pNext=chain[-1], **subgroups))
        wanted = vk.VkDeviceCreateInfo(
            pNext=chain[-1],
            pQueueCreateInfos=[vk.VkDeviceQueueCreateInfo(queueFamilyIndex=self.family, pQueuePriorities=[1.0])],
            ppEnabledExtensionNames=list(extensions),
            pEnabledFeatures=vk.VkPhysicalDeviceFeatures(shaderInt16=True),
        )
        self.handle = vk.vkCreateDevice(self.adapter.handle, wanted, None)
        self.cleanup.callback(vk.vkDestroyDevice, self.handle, None)

    def create(self, kind: str, **fields: Any) -> Any:
        """Vulkan makes and destroys most kinds of object in the same way."""
        made = getattr(vk, f"vkCreate{kind}")(self.handle, getattr(vk, f"Vk{kind}CreateInfo")(**fields), None)
        self.cleanup.callback(getattr(vk, f"vkDestroy{kind}"), self.handle, made, None)
        return made

    def function(self, name: str) -> Callable[..., int]:
        """An extension's function, as C has it."""
        address: Callable[..., int] = vk.ffi.cast(
            f"PFN_{name}", vk.lib.vkGetInstanceProcAddr(self.instance, name.encode())
        )
        return address

    def listed(self, name: str, item: str, *arguments: Any) -> Any:
        """The array of structures that an extension's function fills."""
        count = vk.ffi.new("uint32_t *")
        self.function(name)(*arguments, count, vk.ffi.NULL)
        items = vk.ffi.new(f"{item}[]", count[0])
        for each in items:
            each.sType = getattr(vk, item)().sType
        self.function(name)(*arguments, count, items)
        return items

    def memory_for(self, needs: Any, flags: int) -> Any:
        types = vk.vkGetPhysicalDeviceMemoryProperties(self.adapter.handle)
        allowed = (i for i in range(types.memoryTypeCount) if needs.memoryTypeBits >> i & 1)
        index = next(i for i in allowed if types.memoryTypes[i].propertyFlags & flags == flags)
        wanted = vk.VkMemoryAllocateInfo(allocationSize=needs.size, memoryTypeIndex=index)
        memory = vk.vkAllocateMemory(self.handle, wanted, None)
        self.cleanup.callback(vk.vkFreeMemory, self.handle, memory, None)
        return memory

    @contextmanager
    def commands(self) -> Iterator[Any]:
        """A command buffer, which has run to its end when the block is left."""
        pool = self.create("CommandPool", queueFamilyIndex=self.family)
        wanted = vk.VkCommandBufferAllocateInfo(commandPool=pool, commandBufferCount=1)
        buffers = vk.vkAllocateCommandBuffers(self.handle, wanted)
        vk.vkBeginCommandBuffer(buffers[0], vk.VkCommandBufferBeginInfo())
        yield buffers[0]
        vk.vkEndCommandBuffer(buffers[0])
        queue = vk.vkGetDeviceQueue(self.handle, self.family, 0)
        vk.vkQueueSubmit(queue, 1, [vk.VkSubmitInfo(pCommandBuffers=[buffers[0]])], vk.VK_NULL_HANDLE)
        vk.vkQueueWaitIdle(queue)

    def _describe(self, handle: Any) -> Adapter:
        sizes = vk.VkPhysicalDeviceSubgroupSizeControlProperties()
        driver = vk.VkPhysicalDeviceDriverProperties(pNext=sizes)
        chained = vk.VkPhysicalDeviceProperties2(pNext=driver)
        vk.lib.vkGetPhysicalDeviceProperties2(handle, vk.ffi.addressof(chained))
        own = chained.properties
        extensions = frozenset(each.extensionName for each in vk.vkEnumerateDeviceExtensionProperties(handle, None))
        return Adapter(
            handle,
            vk.ffi.string(own.deviceName).decode(),
            own.apiVersion,
            is_radv=driver.driverID == vk.VK_DRIVER_ID_MESA_RADV,
            is_discrete=own.deviceType == vk.VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU,
            extensions=extensions,
            lanes=range(sizes.minSubgroupSize, sizes.maxSubgroupSize + 1),
            has_half_products=MATRICES in extensions and self._has_half_products(handle),
            nanoseconds_a_tick=own.limits.timestampPeriod,
        )

    def _has_half_products(self, handle: Any) -> bool:
        half = vk.VK_COMPONENT_TYPE_FLOAT16_KHR
        single = vk.VK_COMPONENT_TYPE_FLOAT32_KHR
        name = "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR"
        shapes = self.listed(name, "VkCooperativeMatrixPropertiesKHR", handle)
        offered = [(s.MSize, s.NSize, s.KSize, s.AType, s.BType, s.CType, s.ResultType) for s in shapes]
        return (16, 16, 16, half, half, single, single) in offered


class StagePipeline:
    """A shader under the engine's bindings. `are_storage` tells of each image whether it is stored to."""

    def __init__(self, device: VulkanDevice, spirv: bytes, are_storage: Sequence[bool], flags: int = 0) -> None:
        self.kinds = [vk.VK_DESCRIPTOR_TYPE_STORAGE_BUFFER] * FIRST_IMAGE_BINDING
        for is_storage in are_storage:
            sampled = vk.VK_DESCRIPTOR_TYPE_COMBINED_IMAGE_SAMPLER
            self.kinds.append(vk.VK_DESCRIPTOR_TYPE_STORAGE_IMAGE if is_storage else sampled)
        compute = vk.VK_SHADER_STAGE_COMPUTE_BIT
        bindings = [
            vk.VkDescriptorSetLayoutBinding(binding=number, descriptorType=kind, descriptorCount=1, stageFlags=compute)
            for number, kind in enumerate(self.kinds)
        ]
        self.set_layout = device.create("DescriptorSetLayout", pBindings=bindings)
        self.layout = device.create("PipelineLayout", pSetLayouts=[self.set_layout])
        stage = vk.VkPipelineShaderStageCreateInfo(
            pNext=vk.VkPipelineShaderStageRequiredSubgroupSizeCreateInfo(requiredSubgroupSize=SUBGROUP_LANES),
            flags=_FULL_SUBGROUPS,
            stage=compute,
            module=device.create("ShaderModule", codeSize=len(spirv), pCode=spirv),
            pName="main",
        )
        wanted = vk.VkComputePipelineCreateInfo(flags=flags, stage=stage, layout=self.layout)
        self.handle = vk.vkCreateComputePipelines(device.handle, vk.VK_NULL_HANDLE, 1, [wanted], None)[0]
        device.cleanup.callback(vk.vkDestroyPipeline, device.handle, self.handle, None)
